"""Turns integers and slices into places within a dimension, by Python's rules for negative and excessive ones."""

from typing import Any

import sympy

from softhier.frontend.library.creation import trip_count
from softhier.frontend.library.operands import shape_text
from softhier.frontend.library.python_numbers import remainder
from softhier.frontend.tensors.arrays import require
from softhier.frontend.tensors.builder import NotStaticError, builder
from softhier.frontend.tensors.scalars import Scalar, condition_value, exact_index, index_value, integer_value, span_of
from softhier.ir.indices import ZERO, Index, compare, indicator, maximum, minimum
from softhier.ir.operations import operate, select
from softhier.ir.values import Value, cast


def place_of(value: Value, length: Index) -> Index:
    """Where an integer index points."""
    index = exact_index(value)
    if index is None:
        return _place_from_data(value, length)
    problem = (
        f"IndexError: index {shape_text([index])[1:-2]} is out of bounds for a length of {shape_text([length])[1:-2]}"
    )
    if builder().assumes(compare(sympy.Ge, index, 0)):
        require(compare(sympy.Lt, index, length), problem)
        return index
    if builder().holds(compare(sympy.Lt, index, 0)):
        require(compare(sympy.Ge, index + length, 0), problem)
        return index + length
    is_within = builder().assumes(compare(sympy.Ge, index, -length) & compare(sympy.Lt, index, length))
    wrapped = remainder(index, length) if is_within else None
    return _place_from_data(value, length) if wrapped is None else wrapped


def _place_from_data(value: Value, length: Index) -> Index:
    if span_of(value)[0] < 0:
        value, whole = cast(value, "int64"), index_value(length)
        from_the_end = operate("add", value, whole)
        value = select(operate("and", operate("lt", value, 0), operate("ge", from_the_end, 0)), from_the_end, value)
    room = builder().greatest(length)
    if room == 0:
        builder().check(condition_value(sympy.false), "IndexError: an empty dimension has no element to index")
        return ZERO
    place = builder().let(value, ZERO, room - 1)
    if span_of(value)[0] < 0 or (room - 1 - span_of(value)[1]).is_nonnegative is not True:
        builder().subscripts.add(place)
    if room != length:
        require(compare(sympy.Lt, place, length), "IndexError: an index from data is out of bounds")
    return place


def places_of(piece: slice, length: Index) -> tuple[Index, int, Index]:
    """The first place of a slice, its step, and how many places it has."""
    if isinstance(piece.step, Scalar):
        raise NotStaticError("a slice's step must be known when compiling: index with np.arange(...) * step instead")
    step = 1 if piece.step is None else piece.step.__index__()
    if step == 0:
        raise ValueError("slice step cannot be zero")
    least, greatest = (ZERO, length) if step > 0 else (ZERO - 1, length - 1)
    first, last = (least, greatest) if step > 0 else (greatest, least)
    start, start_value = (first, None) if piece.start is None else _end(piece.start, length, least, greatest)
    if piece.stop is None:
        return start, step, trip_count(start, last, step)
    stop, stop_value = _end(piece.stop, length, least, greatest, not_below=start_value if step > 0 else None)
    if start_value is not None and stop_value is not None and step == 1:
        return start, step, stop - start
    return start, step, trip_count(start, stop, step)


def _end(
    given: Any, length: Index, least: Index, greatest: Index, not_below: Value | None = None
) -> tuple[Index, Value | None]:
    """One end of a slice, and its value if that comes from data."""
    value = integer_value(given)
    index = exact_index(value)
    if index is not None and not any(map(_is_from_data, index.free_symbols - length.free_symbols)):
        return _clamped(index, length, least, greatest), None
    if index is not None and builder().holds(compare(sympy.Ge, index, 0) & compare(sympy.Le, index, greatest)):
        return index, None
    wide = cast(value, "int64")
    if span_of(value)[0] < 0:
        wide = operate(
            "max", select(operate("lt", wide, 0), operate("add", wide, index_value(length)), wide), index_value(least)
        )
    wide = operate("min", wide, index_value(greatest))
    wide = wide if not_below is None else operate("max", wide, not_below)
    return builder().let(wide, least, builder().greatest(greatest), "end"), wide


def _is_from_data(symbol: Index) -> bool:
    return any(
        abs(number) >= 2**30
        for end in (builder().least(symbol), builder().greatest(symbol))
        for number in end.atoms(sympy.Integer)
    )


def _clamped(index: Index, length: Index, least: Index, greatest: Index) -> Index:
    assumes = builder().assumes
    if builder().holds(compare(sympy.Lt, index, 0)) or (
        index.could_extract_minus_sign() and assumes(compare(sympy.Lt, index, 0))
    ):
        return index + length if assumes(compare(sympy.Ge, index + length, least)) else maximum(index + length, least)
    if assumes(compare(sympy.Ge, index, 0)):
        return index if assumes(compare(sympy.Le, index, greatest)) else minimum(index, greatest)
    return minimum(maximum(index + length * indicator(compare(sympy.Lt, index, 0)), least), greatest)
