"""DaCe's Python front end, mended where it would not give NumPy's results. The changes hold only while we parse."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import dace
import numpy as np
from dace.frontend.common.op_repository import Replacements
from dace.frontend.python import astutils
from dace.frontend.python.newast import ProgramVisitor
from dace.frontend.python.replacements import linalg, operators
from dace.libraries.standard.nodes import Reduce
from dace.transformation.dataflow import RedundantArray

from softhier.ir.storage import dace_type
from softhier.kernel.einsum import einsum_as_map
from softhier.kernel.reductions import REDUCTIONS
from softhier.kernel.stepped_slices import FLIP, with_flips


def _outer(visitor: ProgramVisitor, sdfg: dace.SDFG, state: dace.SDFGState, a: str, b: str) -> str:
    return einsum_as_map(visitor, sdfg, state, "i,j->ij", a, b)


_FUNCTIONS = {
    "numpy.einsum": einsum_as_map,
    "numpy.matmul": linalg._matmult,  # DaCe knows it only as `@`.
    "numpy.outer": _outer,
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


def _with_columns(add_update: Callable[..., Any]) -> Callable[..., Any]:
    """For `matrix -= column[:, None]`, DaCe would drop the axis of length one and subtract a row."""

    def add(visitor: ProgramVisitor, node: Any, read: Any, written: Any, operand: Any, *others: Any) -> Any:
        arrays = visitor.sdfg.arrays
        (name, part), (target, span) = (end if isinstance(end, tuple) else (end, None) for end in (operand, written))
        if isinstance(name, str) and name in arrays and part in (None, dace.subsets.Range.from_array(arrays[name])):
            shape, lengths = arrays[name].shape, span.size() if span else list(arrays[target].shape)
            lengths = lengths if len(lengths) == len(shape) else [length for length in lengths if length != 1]
            repeats = [own == 1 != length for own, length in zip(shape[::-1], lengths[::-1], strict=False)]
            if any(repeats) and any(own != 1 for own in shape) and len(shape) <= len(lengths):
                operand = _repeated(visitor, name, lengths[-len(shape) :])
        return add_update(visitor, node, read, written, operand, *others)

    return add


def _repeated(visitor: ProgramVisitor, name: str, shape: Sequence[Any]) -> str:
    array, point = visitor.sdfg.arrays[name], [f"__at{dimension}" for dimension in range(len(shape))]
    whole, _ = visitor.sdfg.add_transient(f"{name}_repeated", shape, array.dtype, find_new_name=True)
    index = ", ".join("0" if length == 1 else at for at, length in zip(point, array.shape, strict=True))
    visitor._add_state("repeat").add_mapped_tasklet(
        "repeat",
        {at: f"0:{length}" for at, length in zip(point, shape, strict=True)},
        {"__in": dace.Memlet(f"{name}[{index}]")},
        "__out = __in",
        {"__out": dace.Memlet(f"{whole}[{', '.join(point)}]")},
        external_edges=True,
    )
    return str(whole)


def _mixing_signs(result_type: Callable[..., Any]) -> Callable[..., Any]:
    """DaCe takes the product of a uint8 and an int32 to be unsigned."""

    def find(arguments: Sequence[Any], operator: str | None = None) -> Any:
        dtype, casts = result_type(arguments, operator)
        given = [np.dtype(found.dtype.type) for found in arguments if isinstance(found, dace.data.Data)]
        is_mixed = sorted(found.kind for found in given) == ["i", "u"] and isinstance(dtype, dace.typeclass)
        if is_mixed and np.dtype(dtype.type).kind == "u":
            wanted = np.result_type(*given).name
            return dace_type(wanted), [f"dace.{wanted}"] * len(arguments)
        return dtype, casts

    return find


@contextlib.contextmanager
def mended_front_end() -> Iterator[None]:
    wrappers: list[tuple[Any, str, Callable[[Any], Any]]] = [
        (astutils, "function_to_ast", with_flips),
        (ProgramVisitor, "_parse_subprogram", _with_all_symbols),
        (ProgramVisitor, "_add_aug_assignment", _with_columns),
        (RedundantArray, "can_be_applied", _keeps_types),
        (operators, "result_type", _mixing_signs),
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(Replacements._rep, _FUNCTIONS))
        stack.enter_context(mock.patch.dict(Replacements._method_rep, _METHODS))
        for owner, name, wrap in wrappers:
            stack.enter_context(mock.patch.object(owner, name, wrap(getattr(owner, name))))
        yield
