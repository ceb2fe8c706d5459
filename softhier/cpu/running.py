"""Compiles an SDFG with DaCe, outside the working directory, and runs it where a crash harms nobody."""

import contextlib
import math
import mmap
import os
import re
import shutil
import signal
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import dace
import numpy as np
from dace import data
from dace.codegen import codegen, compiler
from dace.config import set_temporary

from softhier.cpu.lowering import OVERFLOW, UNDERFLOW, lower_to_cpu
from softhier.cpu.meaning import read_before_overwriting, start_extremes_at_infinity, use_numpy_arithmetic
from softhier.cpu.narrow_floats import widen_narrow_floats
from softhier.cpu.preparation import (
    bind_sizes,
    cast_in_maps,
    expand_library_nodes,
    pass_complex_scalars_by_pointer,
    pass_kept_arrays,
    rename_for_cpp,
)
from softhier.errors import SimulationError, SoftHierError, ToolchainError
from softhier.ir.notes import FAILURE, NO_FAILURE, constant_arrays, notes_of
from softhier.toolchain import cache_root, cached, find_compiler

# DaCe's default flags trade rounding for speed.
_FLAGS = "-march=native -fno-math-errno -ffp-contract=off -fwrapv -w"
_FAILURES = {
    OVERFLOW: "a stream overflowed",
    UNDERFLOW: "a tile was popped from an empty stream",
    -signal.SIGFPE: "it divides an integer by zero, so choose inputs without zeros there",
}


class CpuProgram:
    """An SDFG of any stage, compiled for the host. Narrow floats are computed in float32."""

    def __init__(self, sdfg: dace.SDFG, sizes: Mapping[str, int]) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._sdfg = lower_to_cpu(sdfg)
            self._sdfg.name = "program"
            self._constants, self._notes = constant_arrays(self._sdfg), notes_of(self._sdfg)
            pass_kept_arrays(self._sdfg)
            self._renamed = rename_for_cpp(self._sdfg)
            cast_in_maps(self._sdfg)
            widen_narrow_floats(self._sdfg)
            self._by_pointer = pass_complex_scalars_by_pointer(self._sdfg)
            try:
                read_before_overwriting(self._sdfg)
                start_extremes_at_infinity(self._sdfg)
                expand_library_nodes(self._sdfg)
                use_numpy_arithmetic(self._sdfg)
                bind_sizes(self._sdfg, {self._renamed.get(name, name): value for name, value in sizes.items()})
                self._compiled = compiler.load_precompiled_sdfg(_build(self._sdfg), self._sdfg)
            except SoftHierError:
                raise
            except Exception as error:
                raise ToolchainError(f"DaCe cannot compile {sdfg.name} for the CPU: {str(error)[-1500:]}") from error

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Every array argument and result, as it ends up. The inputs stay as they are."""
        inputs = {**self._constants, **inputs}
        original = {new: old for old, new in self._renamed.items()}
        arguments: dict[str, object] = {}
        arrays = {}
        for name, descriptor in self._sdfg.arglist().items():
            given = inputs.get(original.get(name, name))
            if isinstance(descriptor, data.Scalar):
                arguments[name] = descriptor.dtype.type(inputs[original.get(name, name)].item())
                continue
            arguments[name] = arrays[original.get(name, name)] = shared = _shared_array(descriptor)
            shared[...] = 0 if given is None else given

        with warnings.catch_warnings(), set_temporary("compiler", "allow_view_arguments", value=True):
            warnings.simplefilter("ignore")  # The child runs C++ only, so other threads' locks do not matter.
            prepared = self._compiled.construct_arguments(**arguments)
            if (child := os.fork()) == 0:
                try:
                    self._compiled.fast_call(*prepared)
                    os._exit(0)
                finally:
                    os._exit(1)
        if code := _wait_for(child):
            cause = _FAILURES.get(code, signal.strsignal(-code) if code < 0 else f"exit code {code}")
            raise SimulationError(f"the program failed on DaCe's CPU back end: {cause}")
        self._notes.raise_failure(arrays.pop(FAILURE, np.array(NO_FAILURE)).item())
        arrays = {name: array for name, array in arrays.items() if name not in self._constants}
        return {name: array for name, array in arrays.items() if self._renamed.get(name, name) not in self._by_pointer}


def _wait_for(child: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except BaseException:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        raise


def _shared_array(descriptor: data.Array) -> np.ndarray:
    shape, strides = (list(map(int, lengths)) for lengths in (descriptor.shape, descriptor.strides))
    dtype = np.dtype(descriptor.dtype.type)
    elements = max(
        math.prod(shape), 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    )
    memory = mmap.mmap(-1, elements * dtype.itemsize)
    return np.ndarray(shape, dtype, memory, strides=[stride * dtype.itemsize for stride in strides])


def _build(sdfg: dace.SDFG) -> Path:
    executable = find_compiler("C++")[0]
    sdfg.fill_scope_connectors()
    objects = codegen.generate_code(sdfg, validate=False)
    for item in objects:  # In a view's strides, DaCe spells the base of `2**k` as a floating-point number.
        item.code = re.sub(r"\bipow\((\d+)\.0,", r"ipow(\1L,", item.code)

    def build(folder: Path) -> None:
        with _build_settings(executable):
            compiler.generate_program_folder(sdfg, objects, str(folder), folder_mode="production")
            compiler.configure_and_compile(str(folder), sdfg.name, folder_mode="production")

    return cached("cpu", [dace.__version__, executable, _FLAGS, *(item.clean_code for item in objects)], build)


@contextlib.contextmanager
def _build_settings(executable: str) -> Iterator[None]:
    """DaCe looks for cmake and ninja on the PATH, but they came with it into an environment that may not be active."""
    tools = [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
    changed = {
        "PATH": os.pathsep.join(tools),
        "DACE_BUILD_CACHE_DIR": os.environ.get("DACE_BUILD_CACHE_DIR") or str(cache_root() / "dace"),
    }
    before = {name: os.environ.get(name) for name in changed}
    os.environ.update(changed)
    try:
        with (
            set_temporary("compiler", "cpu", "args", value=_FLAGS),
            set_temporary("compiler", "cpu", "executable", value=shutil.which(executable)),
        ):
            yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            if value is not None:
                os.environ[name] = value
