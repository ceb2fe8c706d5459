"""Gets the SDFG of a user's program."""

import contextlib
import copy
import inspect
import io
import re
import warnings
from collections.abc import Mapping
from typing import TypeAlias

import dace
import numpy as np
from dace.frontend.python.parser import DaceProgram

from softhier.arch import Machine
from softhier.errors import ArgumentError, Source, UnsupportedError
from softhier.kernel.front_end import mended_front_end
from softhier.tile_tasks import TileKernel

Program: TypeAlias = DaceProgram | dace.SDFG | TileKernel


def lacks_annotations(program: Program) -> list[str]:
    if isinstance(program, dace.SDFG | TileKernel):
        return []
    if not isinstance(program, DaceProgram):
        raise ArgumentError(f"expected a @dace.program function or an SDFG, not {type(program).__name__}")
    return [name for name, found in program.signature.parameters.items() if found.annotation is inspect.Parameter.empty]


def defaults_of(program: Program) -> dict[str, object]:
    """The default values of the annotated arguments."""
    if not isinstance(program, DaceProgram):
        return {}
    return {name: value for name, value in program.default_args.items() if name not in lacks_annotations(program)}


def original_of(program: Program, sdfg: dace.SDFG, machine: Machine, sizes: Mapping[str, int]) -> dace.SDFG:
    """What the steps start from, and their results are compared with. `sdfg` is the one of `sdfg_of`."""
    return program.to_sdfg(machine, sizes) if isinstance(program, TileKernel) else sdfg


def sdfg_of(program: Program, examples: Mapping[str, object] | None = None) -> dace.SDFG:
    """A graph of our own to change. Arguments without a type annotation take their types from the examples.

    That of tile tasks only has their arguments, until `original_of` is given a machine and sizes.
    """
    if isinstance(program, TileKernel):
        return program.declaration()
    if untyped := [
        name for name in lacks_annotations(program) if name not in {*(examples or {}), *program.default_args}
    ]:
        raise ArgumentError(
            f"the argument {untyped[0]} has no type: annotate it, as in {untyped[0]}: dace.float32[M, N]"
        )
    if isinstance(program, dace.SDFG):
        return copy.deepcopy(program)

    # DaCe would take an example's strides for the array's, a default value for a constant, and the module's name,
    # which need be no identifier, for part of the SDFG's.
    typed = {
        n: np.array(v, order="C") if isinstance(v, np.ndarray) and v.ndim else v for n, v in (examples or {}).items()
    }
    function = program.f
    module, defaults, printed = function.__module__, program.default_args, io.StringIO()
    try:
        function.__module__ = None
        program.default_args = {name: defaults[name] for name in defaults.keys() - defaults_of(program).keys()}
        with (
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(printed),
            warnings.catch_warnings(),
            mended_front_end(),
        ):
            warnings.simplefilter("ignore")
            return program.to_sdfg(**(typed if lacks_annotations(program) else {}))
    except Exception as error:
        lines = re.findall(r'File "([^"]+)", line (\d+)', f"{error}\n{printed.getvalue()}")
        code = function.__code__
        source = Source(lines[0][0], int(lines[0][1])) if lines else Source(code.co_filename, code.co_firstlineno)
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise UnsupportedError(source.annotate(f"DaCe cannot parse {function.__name__}: {cause}")) from error
    finally:
        function.__module__, program.default_args = module, defaults
