"""Splits an axis that runs through several dimensions of an array, as those of a reshaped view do."""

from dataclasses import replace

from softhier.ir.affine import row_major
from softhier.ir.arrays import Array
from softhier.ir.blocks import Axis, Leaf, Statement
from softhier.ir.indices import (
    ZERO,
    Add,
    Division,
    Index,
    Integer,
    Mod,
    Mul,
    Quotient,
    modulo,
    quotient,
    substitute,
    sum_of,
    variable,
)
from softhier.ir.program import Program, unused_name
from softhier.ir.ranges import Ranges, tighten
from softhier.ir.rewriting import with_accesses
from softhier.ir.values import Access
from softhier.ir.walking import inside, statements
from softhier.transformations.analysis.dependences import is_temporary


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
    if isinstance(index, Add | Mul):
        return index.with_args([_divided_out(part, ranges) for part in index.args])
    if not isinstance(index, Division) or not index.args[1].is_constant:
        return index
    dividend, divisor = _divided_out(index.args[0], ranges), index.args[1]
    whole = sum_of(part // divisor for part in dividend.summands if part.factors[0] % divisor == 0)
    rest = dividend - divisor * whole
    return tighten(modulo(rest, divisor) if isinstance(index, Mod) else whole + quotient(rest, divisor), ranges)


def _cut(statement: Statement) -> tuple[Axis, int] | None:
    """An axis, and after how many of its steps an index wraps."""
    axes: dict[Index, Axis] = {
        axis.variable: axis for axis in statement.axes if axis.start == 0 and axis.stop.is_constant
    }
    indices = (index for access in statement.accesses for index in access.index)
    for division in (division for index in indices for division in sorted(index.find(Division), key=str)):
        for term, factor in division.args[0].terms.items():
            if term in axes and isinstance(division.args[1], Integer) and int(division.args[1]) % factor == 0:
                axis, length = axes[term], int(division.args[1]) // factor
                if 1 < length < int(axis.stop) and axis.stop % length == 0:
                    return axis, length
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
        program.arrays[name] = Array(array.dtype, (array.size,))


def _is_divided(access: Access) -> bool:
    return any(index.find(Quotient) for index in access.index)


def _flat(program: Program, access: Access) -> Access:
    index = row_major(access.index, program.arrays[access.data].shape)
    while rests := [found for found in index.terms if isinstance(found, Mod)]:
        (dividend, divisor), factor = rests[0].args, index.terms[rests[0]]
        index += factor * (dividend - divisor * quotient(dividend, divisor) - rests[0])
    return Access(access.data, (index,))
