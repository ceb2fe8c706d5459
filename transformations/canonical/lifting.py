"""Turns loops into maps where their iterations are proven independent, or only add to the same elements."""

import math
from dataclasses import replace

from dace import data

from softhier.ir.blocks import (
    Block,
    Blocks,
    Branch,
    Loop,
    Statement,
    accesses,
    free_variables,
    leaves,
    statements,
    with_accesses,
    with_statements,
    written_arrays,
)
from softhier.ir.indices import Symbol, split_affine
from softhier.ir.nests import add_axis, join_tiles, with_unit_step
from softhier.ir.program import Program
from softhier.ir.storage import shape_of
from softhier.ir.values import Access, Operation, Read, reads
from softhier.transformations.canonical.temporaries import is_private

_REORDERABLE = ("add", "mul", "min", "max")


def lift_loops(program: Program, blocks: Blocks, outer: frozenset[Symbol] = frozenset()) -> Blocks:
    """Lifts the innermost loops that can be, leaving those around them for when temporaries are inlined again."""
    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Loop | Branch):
            body = lift_loops(program, block.body, outer | {block.variable} if isinstance(block, Loop) else outer)
            if body == block.body and isinstance(block, Loop) and (lifted := _lifted(program, block, outer)):
                result += lifted
                continue
            block = replace(block, body=body)
        result.append(block)
    return tuple(result)


def _lifted(program: Program, loop: Loop, outer: frozenset[Symbol]) -> Blocks | None:
    if not all(isinstance(leaf, Statement) and leaf.grid is None for leaf in leaves(loop.body)):
        return None
    if len(loop.body) == 1 and isinstance(loop.body[0], Statement) and (joined := join_tiles(loop, loop.body[0])):
        whole = (_as_reduction(joined[0], joined[1].variable),)
        return whole if not _carried(whole, joined[1].variable, outer) else None

    loop = with_unit_step(loop)
    body = with_statements(loop.body, lambda statement: [_as_reduction(statement, loop.variable)])
    carried = _carried(body, loop.variable, outer)
    if not all(_can_expand(program, name, loop) for name in carried):
        return None
    # Temporaries that every iteration writes anew get an element for each.
    expanded = {name: _expanded_shape(program, name, loop) for name in carried}

    def expand(access: Access) -> Access:
        if access.data not in expanded:
            return access
        return Access(access.data, (loop.variable - loop.start, *access.index)[: len(expanded[access.data])])

    lifted = _with_axis(loop, with_accesses(body, expand))
    if lifted is not None:
        program.arrays |= {
            n: data.Array(program.arrays[n].dtype, shape, transient=True) for n, shape in expanded.items()
        }
    return lifted


def _as_reduction(statement: Statement, variable: Symbol) -> Statement:
    """`x = x + v`, where x stays in place along the variable, as `x += v`."""
    value = statement.value
    if statement.combine or statement.reduced_axes or variable in free_variables(statement.target.index):
        return statement
    if not isinstance(value, Operation):
        return statement
    if value.name == "sub":
        value = Operation("add", (value.operands[0], Operation("neg", value.operands[1:], value.dtype)), value.dtype)
    if value.name in _REORDERABLE:
        for old, change in (value.operands, value.operands[::-1]):
            if old == Read(statement.target, value.dtype) and all(
                a.data != statement.target.data for a in reads(change)
            ):
                return replace(statement, value=change, combine=value.name)
    return statement


def _carried(body: Blocks, variable: Symbol, outer: frozenset[Symbol]) -> list[str]:
    """The arrays through which one iteration may affect another."""
    return [name for name in sorted(written_arrays(body)) if not _is_independent(body, name, variable, outer)]


def _is_independent(body: Blocks, name: str, variable: Symbol, outer: frozenset[Symbol]) -> bool:
    touched = [access for access in accesses(body) if access.data == name]
    for indices in zip(*(access.index for access in touched), strict=True):
        parts = split_affine(indices[0], [variable])
        moves = parts is not None and variable in parts[0] and parts[0][variable].is_Integer
        if moves and len(set(indices)) == 1 and indices[0].free_symbols <= {variable, *outer}:
            return True
    writers = [statement for statement in statements(body) if statement.target.data == name]
    only_combined = len(touched) == len(writers) and {writer.combine for writer in writers} in [
        {op} for op in _REORDERABLE
    ]
    return only_combined and all(variable not in free_variables(access.index) for access in touched)


def _expanded_shape(program: Program, name: str, loop: Loop) -> tuple[int, ...]:
    shape = shape_of(program.arrays[name])
    is_scalar = shape == (1,) and not any(free_variables(a.index) for a in accesses(loop.body) if a.data == name)
    return (int(loop.stop - loop.start), *([] if is_scalar else shape))


def _can_expand(program: Program, name: str, loop: Loop) -> bool:
    if not (loop.stop - loop.start).is_Integer or not is_private(program, name, loop.body):
        return False
    arguments = sum(math.prod(shape_of(array)) for array in program.arrays.values() if not array.transient)
    return math.prod(_expanded_shape(program, name, loop)) <= arguments


def _with_axis(loop: Loop, blocks: Blocks) -> Blocks | None:
    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Statement):
            lifted: Block | None = add_axis(loop, block)
        else:
            assert isinstance(block, Loop | Branch)
            limits = [block.start, block.stop] if isinstance(block, Loop) else [block.condition]
            body = None if loop.variable in free_variables(limits) else _with_axis(loop, block.body)
            lifted = None if body is None else replace(block, body=body)
        if lifted is None:
            return None
        result.append(lifted)
    return tuple(result)
