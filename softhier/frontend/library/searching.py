"""Sorting and searching. Sorts are stable, and put NaN last."""

from typing import Any

import numpy as np

from softhier.frontend.library.creation import full, zeros
from softhier.frontend.library.elementwise import astype, where
from softhier.frontend.library.indexing import take_along_axis
from softhier.frontend.library.joining import concatenate, stack
from softhier.frontend.library.operands import as_array, as_type, axis_of, finished, result_type
from softhier.frontend.library.positions import place_of
from softhier.frontend.library.reductions import any_, combined
from softhier.frontend.library.registry import Operand, call, implements, unsupported_option
from softhier.frontend.library.shapes import broadcast_to, flat, moveaxis, reshape
from softhier.frontend.tensors.arrays import Array
from softhier.frontend.tensors.builder import Point, builder
from softhier.frontend.tensors.scalars import (
    Scalar,
    condition_value,
    from_index,
    index_value,
    snapshot,
    truth_value,
    value_of,
)
from softhier.ir.indices import ZERO, Index, below
from softhier.ir.operations import operate, select
from softhier.ir.values import Constant, Value, cast, is_float

_MOST_COMPARED = 1024  # Up to this length, comparing all pairs on the vector units beats a scalar search.


def _precedes(x: Value, y: Value) -> Value:
    is_less = operate("lt", x, y)
    if not is_float(x.dtype):
        return is_less
    return operate("or", is_less, operate("and", operate("isnan", y), operate("eq", x, x)))


def _is_short(length: Index) -> bool:
    most = builder().greatest(length)
    return bool(most.is_constant and most <= _MOST_COMPARED)


def _cell(label: str, start: Any) -> Array:
    """An integer that the library's own loops can change."""
    cell = Array.empty(label, np.int64, ())
    cell[...] = start
    return cell


def _element(vector: Array, place: Any) -> Any:
    """For a place that is known to be within the vector."""
    value = value_of(place)
    return vector.load([builder().let(value, ZERO, builder().greatest(vector.lengths[0]) - 1)])


def _order_by_ranks(rows: Array) -> Array:
    """Each element's rank is the number of those that come before it."""
    pairs = broadcast_to(rows[..., None], (*rows.lengths, rows.lengths[-1]))
    last = (rows.ndim,)

    def comes_before(point: Point) -> Value:
        own, other = rows.at(point[:-1]), rows.at([*point[:-2], point[-1]])
        is_earlier = condition_value(below(point[-1], point[-2]))
        return select(is_earlier, operate("not", _precedes(own, other)), _precedes(other, own))

    ranks = combined("rank", "add", np.int32, pairs, last, comes_before)

    def place_if_ranked(point: Point) -> Value:
        has_rank = operate("eq", ranks.at([*point[:-2], point[-1]]), cast(index_value(point[-2]), "int32"))
        return select(has_rank, cast(index_value(point[-1]), "int32"), Constant(0, "int32"))

    return astype(combined("order", "add", np.int32, pairs, last, place_if_ranked), np.intp)


def _order_by_merging(rows: Array) -> Array:
    """Merges neighbouring runs, whose width doubles from pass to pass."""
    order, merged = (Array.empty(label, np.intp, rows.lengths) for label in ("order", "merged"))
    order.store(lambda point: index_value(point[-1]))
    length, most = from_index(rows.lengths[-1]), builder().greatest(rows.lengths[-1])
    with builder().loops(rows.lengths[:-1]) as outer:
        keys, old, new = (array.view(rows.lengths[-1:], lambda at: [*outer, *at]) for array in (rows, order, merged))
        with builder().loop(0, (int(most) - 1).bit_length() if most.is_constant else 31) as level:
            width = Scalar(snapshot(operate("shl", Constant(1, "int64"), index_value(level)), "width"))
            left, right = _cell("left", 0), _cell("right", 0)
            with builder().loop(0, rows.lengths[-1]) as at:
                start = from_index(at) // (2 * width) * (2 * width)
                middle, end = (call(np.minimum, start + runs * width, length).stored("end") for runs in (1, 2))
                left[...] = where(start == from_index(at), start, left)
                right[...] = where(start == from_index(at), middle, right)
                ours, theirs = (_element(old, call(np.minimum, side, length - 1)) for side in (left, right))
                is_later = Scalar(_precedes(_element(keys, theirs).value, _element(keys, ours).value))
                takes_left = (left < middle) & ((right >= end) | ~is_later)
                new[from_index(at)] = where(takes_left, ours, theirs)
                left += takes_left
                right += ~takes_left
            old.store(new.at)
    return order


@implements(np.argsort)
def argsort(a: Operand, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    array = flat(a) if axis is None else as_array(a)
    if array.dtype.kind == "c":
        raise unsupported_option("sorting", "complex numbers", "sort by np.abs or by the real part")
    axis = axis_of(array, axis or 0)
    rows = moveaxis(array, axis, -1)
    order = _order_by_ranks(rows) if _is_short(rows.lengths[-1]) else _order_by_merging(rows)
    return order if axis == array.ndim - 1 else call(np.copy, moveaxis(order, -1, axis), "C")


@implements(np.sort)
def sort(a: Operand, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    return take_along_axis(as_array(a), argsort(a, axis), axis)


@implements(np.partition)
def partition(a: Operand, kth: Any, axis: int | None = -1) -> Array:
    """NumPy leaves the order on both sides of `kth` open, so the sorted array is one of its results."""
    return take_along_axis(as_array(a), argpartition(a, kth, axis), axis)


@implements(np.argpartition)
def argpartition(a: Operand, kth: Any, axis: int | None = -1) -> Array:
    order = argsort(a, axis)
    for place in kth if isinstance(kth, tuple | list) else [kth]:
        place_of(value_of(place), order.lengths[axis or 0])
    return order


@implements(np.lexsort)
def lexsort(keys: Operand) -> Array:
    first, *others = keys
    order = argsort(first)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order)))
    return order


@implements(np.nonzero)
def nonzero(a: Operand) -> tuple[Array, ...]:
    """The results' length is data. They have room for one more element, which each step may write to."""
    array = as_array(a)
    if not array.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed")
    room, count = builder().greatest(array.count), _cell("count", 0)
    places = [Array.empty("places", np.intp, [room + 1]) for _ in array.lengths]
    with builder().loops(array.lengths) as point:
        at = builder().let(value_of(count[()]), ZERO, room)
        for vector, coordinate in zip(places, point, strict=True):
            vector.view((), lambda _: [at])[...] = from_index(coordinate)
        count += Scalar(truth_value(array.load(point)))
    length = ZERO if room == 0 else builder().let(value_of(count[()]), ZERO, room, "count")
    return tuple(vector.view([length], lambda point: point) for vector in places)


@implements(np.flatnonzero)
def flatnonzero(a: Operand) -> Array:
    return nonzero(flat(a))[0]


@implements(np.argwhere)
def argwhere(a: Operand) -> Array:
    return stack(nonzero(a), -1)


@implements(np.searchsorted)
def searchsorted(a: Operand, v: Operand, side: str = "left") -> Any:
    if side not in ("left", "right") or as_array(a).ndim != 1:
        raise ValueError("np.searchsorted takes a vector, and 'left' or 'right' as its side")
    kind = result_type(as_array(a), as_array(v))
    table, wanted = as_type(as_array(a), kind), as_type(as_array(v), kind)

    def is_passed(entry: Value, value: Value) -> Value:
        return _precedes(entry, value) if side == "left" else operate("not", _precedes(value, entry))

    if _is_short(table.count):
        pairs = broadcast_to(wanted[..., None], (*wanted.lengths, table.count))
        counts = combined(
            "place", "add", np.int32, pairs, (wanted.ndim,), lambda at: is_passed(table.at(at[-1:]), pairs.at(at))
        )
        return finished(astype(counts, np.intp))
    result, most = Array.empty("place", np.intp, wanted.lengths), builder().greatest(table.count)
    with builder().loops(wanted.lengths) as point:
        low, high = _cell("low", 0), _cell("high", table.shape[0])
        with builder().loop(0, int(most).bit_length() if most.is_constant else 31):
            middle = (low + high) // 2
            entry = _element(table, call(np.minimum, middle, table.shape[0] - 1))
            goes_up = (low < high) & Scalar(is_passed(value_of(entry), value_of(wanted.load(point))))
            low[...], high[...] = where(goes_up, middle + 1, low), where(goes_up, high, middle)
        result.view((), lambda _: point)[...] = low
    return finished(result)


@implements(np.digitize)
def digitize(x: Operand, bins: Operand, right: bool = False) -> Any:
    edges = as_array(bins)
    is_ascending = call(np.all, edges[1:] >= edges[:-1])
    builder().check(truth_value(is_ascending), "np.digitize is supported only for ascending bins: reverse them")
    return searchsorted(edges, x, "left" if right else "right")


@implements(np.isin)
def isin(element: Operand, test_elements: Operand, *, invert: bool = False) -> Array:
    is_there = as_array(any_(as_array(element)[..., None] == flat(test_elements), -1))
    return as_array(~is_there) if invert else is_there


@implements(np.unique)
def unique(ar: Operand, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    values = flat(ar)
    order = argsort(values)
    ordered, is_new = values[order], full(values.lengths, True)
    later, earlier = ordered[1:], ordered[:-1]
    is_new[1:].store(lambda at: _precedes(earlier.at(at), later.at(at)))
    (starts,) = nonzero(is_new)
    results = [ordered[starts], *([order[starts]] if return_index else [])]
    if return_inverse:
        inverse = zeros(values.lengths, np.intp)
        inverse[order] = call(np.cumsum, is_new) - 1
        results.append(reshape(inverse, as_array(ar).lengths))
    if return_counts:
        ends = concatenate([starts, [values.shape[0]]])
        results.append(ends.view(starts.lengths, lambda at: [at[0] + 1]) - starts)
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.unique_values)
def unique_values(x: Operand) -> Array:
    return unique(x)


def _register_unique(function: Any, *options: bool) -> None:
    kind = type(function(np.zeros(1)))

    def implementation(x: Operand) -> Any:
        return kind(*unique(x, *options))

    implements(function)(implementation)


_register_unique(np.unique_counts, False, False, True)
_register_unique(np.unique_inverse, False, True, False)
_register_unique(np.unique_all, True, True, True)
