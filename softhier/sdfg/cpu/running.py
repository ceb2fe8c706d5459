"""Runs an SDFG on DaCe's CPU back end, in a child process so that a crash does not end the caller."""

import ctypes
import math
import mmap
import signal
from collections.abc import Mapping

import dace
import numpy as np
from dace import data

from softhier.errors import CycleLimitError, HostError, SimulationError, SoftHierError, ToolchainError, TooSlowError
from softhier.ir.arrays import FAILURE
from softhier.processes import file_in_memory, path_of, quietly, run_forked
from softhier.sdfg.cpu.building import build_library, generate_cpp
from softhier.sdfg.cpu.endless import ENDLESS, MOST_TURNS, count_turns
from softhier.sdfg.cpu.library_nodes import expand_library_nodes
from softhier.sdfg.cpu.loop_order import put_columns_innermost
from softhier.sdfg.cpu.meaning import read_before_overwriting, start_extremes_at_infinity, use_numpy_arithmetic
from softhier.sdfg.cpu.narrow_floats import widen_narrow_floats
from softhier.sdfg.cpu.preparation import (
    bind_sizes,
    cast_in_maps,
    pass_complex_scalars_by_pointer,
    pass_kept_arrays,
    rename_for_cpp,
)
from softhier.sdfg.expansion import OVERFLOW, UNDERFLOW, lower_to_cpu
from softhier.sdfg.map_bounds import make_bounds_typeable
from softhier.sdfg.notes import NO_FAILURE, constant_arrays, notes_of
from softhier.sdfg.weights import weights_of

# These signals point to the host and not to the program. C++ aborts when it runs out of memory.
_HOSTS_SIGNALS = signal.SIGKILL, signal.SIGTERM, signal.SIGABRT, signal.SIGBUS
_LONGEST_LOOP = 2**31 - 2  # A loop's counter has 32 bits.
_FAILURES = {
    OVERFLOW: "a stream overflowed",
    UNDERFLOW: "a tile was popped from an empty stream",
    -signal.SIGFPE: "it divides an integer by zero, so choose inputs without zeros there",
}


class CpuProgram:
    """An SDFG of any stage, compiled for the host. Narrow floats are computed in float32.

    A run stops with an error if a `while` loop, or a loop with a `break`, runs more than `most_turns` times.
    """

    def __init__(self, sdfg: dace.SDFG, sizes: Mapping[str, int], most_turns: int | None = None) -> None:
        self._most_turns = min(most_turns or _LONGEST_LOOP, _LONGEST_LOOP)
        with quietly():
            self._sdfg = lower_to_cpu(sdfg)
            self._sdfg.name = "program"
            self._constants, self._notes = constant_arrays(self._sdfg) | weights_of(sdfg), notes_of(self._sdfg)
            pass_kept_arrays(self._sdfg)
            self._renamed = rename_for_cpp(self._sdfg)
            cast_in_maps(self._sdfg)
            widen_narrow_floats(self._sdfg)
            self._by_pointer = pass_complex_scalars_by_pointer(self._sdfg)
            try:
                read_before_overwriting(self._sdfg)
                start_extremes_at_infinity(self._sdfg)
                expand_library_nodes(self._sdfg)
                put_columns_innermost(self._sdfg)
                use_numpy_arithmetic(self._sdfg)
                bind_sizes(self._sdfg, {self._renamed.get(name, name): value for name, value in sizes.items()})
                count_turns(self._sdfg)
                make_bounds_typeable(self._sdfg)
                code, self._parameters = generate_cpp(self._sdfg), self._sdfg.arglist()
                self._symbols = [name for name in self._sdfg.init_signature(for_call=True).split(", ") if name]
            except SoftHierError:
                raise
            except Exception as error:
                raise ToolchainError(f"DaCe cannot compile {sdfg.name} for the CPU: {str(error)[-1500:]}") from error
        self._library = build_library(code)

    def __call__(self, inputs: Mapping[str, np.ndarray], seconds: float = 0) -> dict[str, np.ndarray]:
        """Runs the program, and returns the final values of its array arguments and results.

        The inputs are not changed. `seconds` limits the CPU time, and zero means no limit.
        """
        inputs = {**self._constants, **inputs}
        original = {new: old for old, new in self._renamed.items()}
        arguments: dict[str, object] = {}
        arrays = {}
        for name, descriptor in self._parameters.items():
            given = inputs.get(original.get(name, name))
            if isinstance(descriptor, data.Scalar):
                arguments[name] = np.ctypeslib.as_ctypes_type(descriptor.dtype.type)(
                    inputs[original.get(name, name)].item()
                )
                continue
            arrays[original.get(name, name)] = shared = _shared_array(descriptor)
            arguments[name] = ctypes.c_void_p(shared.ctypes.data)
            shared[...] = 0 if given is None else given

        code = run_forked(lambda: self._call(arguments), seconds)
        if code == -signal.SIGPROF:
            raise TooSlowError
        if code == ENDLESS:
            raise CycleLimitError(
                f"a loop runs more than {self._most_turns:,} times, and so passes the limit of cycles: "
                "it is endless, or needs a higher --max-cycles"
            )
        if code:
            cause = _FAILURES.get(code, signal.strsignal(-code) if code < 0 else f"exit code {code}")
            kind = HostError if -code in _HOSTS_SIGNALS else SimulationError
            raise kind(f"the program failed on DaCe's CPU back end: {cause}")
        self._notes.raise_failure(arrays.pop(FAILURE, np.array(NO_FAILURE)).item())
        arrays = {name: array for name, array in arrays.items() if name not in self._constants}
        return {name: array for name, array in arrays.items() if self._renamed.get(name, name) not in self._by_pointer}

    def _call(self, arguments: Mapping[str, object]) -> None:
        with file_in_memory(self._library) as file:
            library = ctypes.CDLL(str(path_of(file)))
        ctypes.c_int64.in_dll(library, MOST_TURNS).value = self._most_turns
        initialize = library["__dace_init_program"]
        initialize.restype = ctypes.c_void_p
        state = ctypes.c_void_p(initialize(*(arguments[name] for name in self._symbols)))
        library["__program_program"](state, *arguments.values())


def _shared_array(descriptor: data.Array) -> np.ndarray:
    shape, strides = (list(map(int, lengths)) for lengths in (descriptor.shape, descriptor.strides))
    dtype = np.dtype(descriptor.dtype.type)
    elements = max(
        math.prod(shape), 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    )
    memory = mmap.mmap(-1, elements * dtype.itemsize)
    return np.ndarray(shape, dtype, memory, strides=[stride * dtype.itemsize for stride in strides])
