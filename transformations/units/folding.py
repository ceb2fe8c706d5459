"""Reduces along rows. Unless the units do that, strips are combined into a short vector, which is then folded."""

import math
from dataclasses import replace

import numpy as np

from softhier.arch import Machine
from softhier.ir.arrays import new_buffer, own
from softhier.ir.blocks import Axis, Statement
from softhier.ir.indices import ZERO, Index, modulo, quotient, substitute
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges, bounds, tighten
from softhier.ir.values import Access, Operation, identity, parts
from softhier.transformations.analysis.axes import runs_along
from softhier.transformations.cost.reductions import (
    FOLD_RADIX,
    FOLD_WIDTHS,
    fold_levels,
    reduction_cycles,
    unit_reduction_cycles,
)
from softhier.vector.lanes import Abilities


def is_for_units(machine: Machine, statement: Statement, kept: int, length: int) -> bool:
    """Whether they reduce its rows faster than any folding does. Scattered loads are better shared by all units."""
    row = statement.reduced_axes[-1].variable
    is_scattered = any(a.index[-1].has(row) and not runs_along(a, [row]) for a in statement.reads)
    if is_scattered and machine.vector and kept < machine.vector.units:
        return False
    dtype, reads = statement.value.dtype, len(statement.reads)
    operations = sum(isinstance(part, Operation) for part in set(parts(statement.value)))
    # With fewer rows than units, only a fold shares the operations out.
    reads += operations if machine.vector and kept < machine.vector.units else 0
    folding = reduction_cycles(machine, dtype, 2 + len(statement.reads), kept, length, is_row=True).min()
    return bool(unit_reduction_cycles(machine, statement, reads, kept, length) < folding)


def folded(
    program: Program, statement: Statement, ranges: Ranges, kept: list[Axis], row: Axis, is_row: bool
) -> list[Statement] | None:
    """If it is faster. `kept` has the one other axis with several points, or none."""
    dtype, count = statement.value.dtype, math.prod(bounds(axis.stop, ranges)[1] for axis in kept)
    assert statement.combine
    cycles = reduction_cycles(
        program.machine, dtype, 2 + len(statement.reads), count, bounds(row.stop, ranges)[1], is_row
    )
    if not (best := int(np.argmin(cycles))):
        return None
    width = FOLD_WIDTHS[best - 1]
    buffer = program.add_array("fold", new_buffer(program.machine.mesh.shape, dtype, (count * width,)))
    others, turn, lane = [axis for axis in statement.axes if axis != row], program.new_variable("turn"), row.variable

    def part(at: Index) -> Access:
        return own(buffer, (sum(width * axis.variable for axis in kept) + at,))

    def gathering(first: Index, planes: list[Axis], lanes: Index) -> Statement:
        moved = statement.with_indices(lambda index: substitute(index, {lane: first + lane}))
        return replace(moved, target=part(lane), axes=(*others, Axis(lane, ZERO, lanes), *planes))

    turns, rest = quotient(row.stop, width), tighten(modulo(row.stop, width), ranges)
    axes = (*statement.parallel_axes, Axis(lane, ZERO, ZERO + width))
    steps = [
        Statement(
            f"clear_{buffer}",
            part(lane),
            identity(statement.combine, dtype),
            axes,
            None,
            statement.source,
            statement.grid,
            when=statement.when,
        ),
        gathering(width * turn, [Axis(turn, ZERO, turns)], ZERO + width),
        *([gathering(width * turns, [], rest)] if rest != 0 else []),
    ]
    joining = replace(steps[0], name=f"join_{buffer}", combine=statement.combine)
    if count == 1 and Abilities.of(program.machine).can_reduce(statement.combine, dtype):
        whole = replace(joining, target=statement.target, value=program.read(part(lane)), axes=axes)
        return [*steps, whole]
    for width_left in fold_levels(width):
        axes = (*statement.parallel_axes, Axis(lane, ZERO, ZERO + width_left), Axis(turn, ZERO, ZERO + FOLD_RADIX - 1))
        steps.append(replace(joining, value=program.read(part(width_left * (turn + 1) + lane)), axes=axes))
    axes = (*statement.parallel_axes, Axis(turn, ZERO, ZERO + [width, *fold_levels(width)][-1]))
    return [*steps, replace(joining, target=statement.target, value=program.read(part(turn)), axes=axes)]
