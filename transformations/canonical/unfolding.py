"""Splits an axis that runs through several dimensions of an array, as those of a reshaped view do."""

import math
from dataclasses import replace

import sympy
from dace import data
from dace.symbolic import int_floor

from softhier.ir.blocks import Axis, Leaf, Statement, inside, statements, with_accesses
from softhier.ir.indices import ZERO, Index, Ranges, modulo, quotient, row_major, substitute, tighten, variable
from softhier.ir.program import Program, unused_name
from softhier.ir.storage import shape_of
from softhier.ir.values import Access
from softhier.transformations.canonical.temporaries import is_temporary


def unfolded(program: Program, leaf: Leaf, ranges: Ranges) -> Leaf:
    """`A[x // 5, x % 5]` for x below 20 becomes `A[x, y]`."""
    if not isinstance(leaf, Statement) or leaf.grid or any(axis.tile for axis in leaf.axes):
        return leaf
    while True:
        known = inside(ranges, *leaf.axes)
        leaf = leaf.with_indices(lambda index, known=known: _divided_out(index, known))  # type: ignore[misc]
        if not (cut := _cut(leaf)):
            return leaf
        axis, length = cut
        taken = {*program.arrays, *program.target.sizes, *map(str, known)}
        inner = Axis(variable(unused_name(axis.variable.name, taken)), ZERO, ZERO + length)
        both = {axis.variable: length * axis.variable + inner.variable}
        at = leaf.axes.index(axis)
        axes = (*leaf.axes[:at], Axis(axis.variable, ZERO, axis.stop // length), inner, *leaf.axes[at + 1 :])
        leaf = replace(leaf.with_indices(lambda index, both=both: substitute(index, both)), axes=axes)  # type: ignore[misc]


def _divided_out(index: Index, ranges: Ranges) -> Index:
    """Takes the multiples of each divisor out of its dividend."""
    if index.is_Add or index.is_Mul:
        return index.func(*(_divided_out(part, ranges) for part in index.args))
    if not isinstance(index, sympy.Mod | int_floor) or not index.args[1].is_Integer:
        return index
    dividend, divisor = _divided_out(index.args[0], ranges), index.args[1]
    terms = dividend.as_coefficients_dict().items()
    whole = sum((factor // divisor * term for term, factor in terms if factor % divisor == 0), ZERO)
    rest = dividend - divisor * whole
    return tighten(modulo(rest, divisor) if isinstance(index, sympy.Mod) else whole + quotient(rest, divisor), ranges)


def _cut(statement: Statement) -> tuple[Axis, int] | None:
    """An axis, and after how many of its steps an index wraps."""
    axes = {axis.variable: axis for axis in statement.axes if axis.start == 0 and axis.stop.is_Integer}
    indices = (index for access in statement.accesses for index in access.index)
    for division in (found for index in indices for found in sorted(index.atoms(sympy.Mod, int_floor), key=str)):
        for term, factor in division.args[0].as_coefficients_dict().items():
            length = division.args[1] / factor
            if term in axes and length.is_Integer and 1 < length < axes[term].stop and axes[term].stop % length == 0:
                return axes[term], int(length)
    return None


def flatten_temporaries(program: Program) -> None:
    """A temporary that is still read as `A[x // 5, x % 5]` gets one dimension, so that this becomes `A[x]`."""
    found = [(statement, access) for statement in statements(program.body) for access in statement.accesses]
    names = {
        a.data
        for _, a in found
        if _is_divided(a) and not _is_divided(_flat(program, a)) and is_temporary(program, a.data)
    }
    names -= {access.data for statement, access in found if statement.grid}
    program.body = with_accesses(program.body, lambda a: _flat(program, a) if a.data in names else a)
    for name in names:
        array = program.arrays[name]
        program.arrays[name] = data.Array(array.dtype, (math.prod(shape_of(array)),), transient=True)


def _is_divided(access: Access) -> bool:
    return any(index.has(int_floor) for index in access.index)


def _flat(program: Program, access: Access) -> Access:
    index = row_major(access.index, shape_of(program.arrays[access.data]))
    while rests := [found for found in index.as_coefficients_dict() if isinstance(found, sympy.Mod)]:
        (dividend, divisor), factor = rests[0].args, index.as_coefficients_dict()[rests[0]]
        index += factor * (dividend - divisor * quotient(dividend, divisor) - rests[0])
    return Access(access.data, (index,))
