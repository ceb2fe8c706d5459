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
from dace.frontend.python.replacements.utils import broadcast_to
from dace.libraries.standard.nodes import Reduce
from dace.sdfg.nodes import MapExit
from dace.subsets import Range
from dace.transformation.dataflow import RedundantArray

from softhier.ir.storage import dace_type, type_of
from softhier.ir.values import ML_FLOATS, is_float, is_inexact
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
_INTEGER_ARITHMETIC = "Add", "Sub", "Mult", "FloorDiv", "Mod", "USub"
_METHODS = {(kind, name): found for kind in ("Array", "View") for name, found in REDUCTIONS.items()}
_METHODS |= {(kind, FLIP): Replacements.get("numpy.flip") for kind in ("Array", "View")}


def _keeps_types(can_be_applied: Callable[..., bool]) -> Callable[..., bool]:
    """For `ints[:] = np.sum(floats, axis=1)`, DaCe would make the sum a view of `ints`, and so skip the cast.

    Likewise, `wide[:] = bytes + bytes` would not wrap.
    """

    def check(match: RedundantArray, state: dace.SDFGState, *others: Any, **options: Any) -> bool:
        is_cast = match.in_array.desc(state.sdfg).dtype != match.out_array.desc(state.sdfg).dtype
        producers = state.predecessors(match.in_array)
        is_reduced = any(isinstance(node, Reduce) for node in producers)
        wraps = not is_inexact(type_of(match.in_array.desc(state.sdfg))) and any(
            isinstance(node, MapExit) for node in producers
        )
        return not (is_cast and (is_reduced or wraps)) and can_be_applied(match, state, *others, **options)

    return check


def _with_all_symbols(parse_subprogram: Callable[..., Any]) -> Callable[..., Any]:
    """DaCe fails on a map that follows a temporary whose length was a variable of an earlier loop."""

    def parse(visitor: ProgramVisitor, *others: Any, **options: Any) -> Any:
        symbols = {str(name): name for array in visitor.sdfg.arrays.values() for name in array.free_symbols}
        with mock.patch.object(visitor, "globals", symbols | dict(visitor.globals)):
            return parse_subprogram(visitor, *others, **options)

    return parse


def _broadcasting(add_update: Callable[..., Any]) -> Callable[..., Any]:
    """DaCe gets `matrix -= row` and `matrix -= column[:, None]` wrong, so the operand is given the target's shape."""

    def add(visitor: ProgramVisitor, node: Any, read: Any, written: Any, operand: Any, op: str, *picks: Any) -> Any:
        arrays = visitor.sdfg.arrays
        (name, part), (target, span) = (end if isinstance(end, tuple) else (end, None) for end in (operand, written))
        if isinstance(name, str) and name in arrays and not any(picks):
            whole = Range.from_array(arrays[name])
            part, lengths = part or whole, (span or Range.from_array(arrays[target])).size()
            own = [at for at, length in enumerate(part.size()) if length != 1 or part == whole]
            lengths = lengths if len(lengths) == len(own) else [length for length in lengths if length != 1]
            sizes = [part.size()[at] for at in own]
            repeats = len(own) < len(lengths) or any(a == 1 != b for a, b in zip(sizes, lengths, strict=False))
            if repeats and len(own) <= len(lengths) and part.num_elements() != 1:
                broadcast_to(lengths, sizes)  # which refuses shapes that do not fit
                operand = _repeated(visitor, name, part, own, lengths)
        return add_update(visitor, node, read, written, operand, op, *picks)

    return add


def _repeated(visitor: ProgramVisitor, name: str, part: Range, own: list[int], shape: Sequence[Any]) -> str:
    """The dimensions `own` of the part go along the last ones of the shape."""
    point = [f"__at{dimension}" for dimension in range(len(shape))]
    whole, _ = visitor.sdfg.add_transient(
        f"{name}_repeated", shape, visitor.sdfg.arrays[name].dtype, find_new_name=True
    )
    moving = {at: step for at, step in zip(own[::-1], point[::-1], strict=False) if part.size()[at] != 1}
    index = ", ".join(f"{first} + ({step}) * {moving.get(at, 0)}" for at, (first, _, step) in enumerate(part))
    visitor._add_state("repeat").add_mapped_tasklet(
        "repeat",
        {at: f"0:{length}" for at, length in zip(point, shape, strict=True)},
        {"__in": dace.Memlet(f"{name}[{index}]")},
        "__out = __in",
        {"__out": dace.Memlet(f"{whole}[{', '.join(point)}]")},
        external_edges=True,
    )
    return str(whole)


def _typing_integers(result_type: Callable[..., Any]) -> Callable[..., Any]:
    """DaCe takes the product of a bool or a uint8 and an int32 to be unsigned, and `-x` to be signed."""

    def find(arguments: Sequence[Any], operator: str | None = None) -> Any:
        dtype, casts = result_type(arguments, operator)
        given = [np.dtype(found.dtype.type) for found in arguments if isinstance(found, dace.data.Data)]
        numbers = [found for found in arguments if isinstance(found, int | np.integer | np.bool_)]
        if not given or len(given + numbers) < len(arguments) or not isinstance(dtype, dace.typeclass):
            return dtype, casts
        if operator not in _INTEGER_ARITHMETIC or any(own.kind not in "biu" for own in given):
            return dtype, casts
        wanted = np.result_type(*given, *numbers)
        if wanted.kind in "iu" and not all(np.iinfo(wanted).min <= n <= np.iinfo(wanted).max for n in numbers):
            wanted = np.dtype("int64")  # NumPy refuses such a number.
        if wanted == dtype.type or (wanted.kind == "b" and operator not in ("Add", "Mult")):
            return dtype, casts
        casts = [operators.cast_str(dace_type(wanted.name))] * len(arguments)
        return dace_type(wanted.name), casts if len(casts) > 1 else casts[0]

    return find


def _knowing_narrow_floats(result_type: Callable[..., Any]) -> Callable[..., Any]:
    """DaCe takes bfloat16 and the 8-bit floats for unsigned integers, so float16 stands in for them."""

    def find(arguments: Sequence[Any], operator: str | None = None) -> Any:
        types = [type_of(found) if isinstance(found, dace.data.Data) else None for found in arguments]
        if not set(types) & set(ML_FLOATS):
            return result_type(arguments, operator)
        half = dace.data.Array(dace.float16, (1,))
        dtype, casts = result_type(
            [half if own in ML_FLOATS else a for a, own in zip(arguments, types, strict=True)], operator
        )
        if not isinstance(dtype, dace.typeclass) or not is_float(np.dtype(dtype.type).name):
            return dtype, casts
        numbers = (found for found in arguments if isinstance(found, np.generic))
        wanted = np.result_type(*filter(None, types), *numbers).name
        return dace_type(wanted), [None if own == wanted else f"dace.{wanted}" for own in types]

    return find


@contextlib.contextmanager
def mended_front_end() -> Iterator[None]:
    wrappers: list[tuple[Any, str, Callable[[Any], Any]]] = [
        (astutils, "function_to_ast", with_flips),
        (ProgramVisitor, "_parse_subprogram", _with_all_symbols),
        (ProgramVisitor, "_add_aug_assignment", _broadcasting),
        (RedundantArray, "can_be_applied", _keeps_types),
        (operators, "result_type", _typing_integers),
        (operators, "result_type", _knowing_narrow_floats),
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(Replacements._rep, _FUNCTIONS))
        stack.enter_context(mock.patch.dict(Replacements._method_rep, _METHODS))
        for owner, name, wrap in wrappers:
            stack.enter_context(mock.patch.object(owner, name, wrap(getattr(owner, name))))
        yield
