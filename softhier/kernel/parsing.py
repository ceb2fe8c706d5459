"""Gets the SDFG of a user's program."""

import contextlib
import copy
import inspect
import io
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias
from unittest import mock

import dace
import numpy as np
from dace.frontend.common.op_repository import Replacements
from dace.frontend.python import astutils
from dace.frontend.python.newast import ProgramVisitor
from dace.frontend.python.parser import DaceProgram
from dace.frontend.python.replacements import linalg
from dace.libraries.standard.nodes import Reduce
from dace.transformation.dataflow import RedundantArray

from softhier.errors import ArgumentError, Source, UnsupportedError
from softhier.kernel.einsum import einsum_as_map
from softhier.kernel.reductions import REDUCTIONS
from softhier.kernel.stepped_slices import FLIP, with_flips

Program: TypeAlias = DaceProgram | dace.SDFG
_FUNCTIONS = {
    "numpy.einsum": einsum_as_map,
    "numpy.matmul": linalg._matmult,  # DaCe knows it only as `@`.
    **{f"numpy.{name}": replacement for name, replacement in REDUCTIONS.items()},
}
_METHODS = {(kind, name): found for kind in ("Array", "View") for name, found in REDUCTIONS.items()}
_METHODS |= {(kind, FLIP): Replacements.get("numpy.flip") for kind in ("Array", "View")}


def _keeps_types(can_be_applied: Callable[..., bool]) -> Callable[..., bool]:
    """For `ints[:] = np.sum(floats, axis=1)`, DaCe would make the sum a view of `ints`, and so skip the cast."""

    def check(match: RedundantArray, state: dace.SDFGState, *others: Any, **options: Any) -> bool:
        is_cast = match.in_array.desc(state.sdfg).dtype != match.out_array.desc(state.sdfg).dtype
        is_reduced = any(isinstance(node, Reduce) for node in state.predecessors(match.in_array))
        return not (is_cast and is_reduced) and can_be_applied(match, state, *others, **options)

    return check


def _with_all_symbols(parse_subprogram: Callable[..., Any]) -> Callable[..., Any]:
    """DaCe fails on a map that follows a temporary whose length was a variable of an earlier loop."""

    def parse(visitor: ProgramVisitor, *others: Any, **options: Any) -> Any:
        symbols = {str(name): name for array in visitor.sdfg.arrays.values() for name in array.free_symbols}
        with mock.patch.object(visitor, "globals", symbols | dict(visitor.globals)):
            return parse_subprogram(visitor, *others, **options)

    return parse


def lacks_annotations(program: Program) -> list[str]:
    if isinstance(program, dace.SDFG):
        return []
    if not isinstance(program, DaceProgram):
        raise ArgumentError(f"expected a @dace.program function or an SDFG, not {type(program).__name__}")
    return [name for name, found in program.signature.parameters.items() if found.annotation is inspect.Parameter.empty]


def defaults_of(program: Program) -> dict[str, object]:
    """The default values of the annotated arguments."""
    if isinstance(program, dace.SDFG):
        return {}
    return {name: value for name, value in program.default_args.items() if name not in lacks_annotations(program)}


def sdfg_of(program: Program, examples: Mapping[str, object] | None = None) -> dace.SDFG:
    """A graph of our own to change. Arguments without a type annotation take their types from the examples."""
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
            mock.patch.dict(Replacements._rep, _FUNCTIONS),
            mock.patch.dict(Replacements._method_rep, _METHODS),
            mock.patch.object(astutils, "function_to_ast", with_flips(astutils.function_to_ast)),
            mock.patch.object(ProgramVisitor, "_parse_subprogram", _with_all_symbols(ProgramVisitor._parse_subprogram)),
            mock.patch.object(RedundantArray, "can_be_applied", _keeps_types(RedundantArray.can_be_applied)),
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
