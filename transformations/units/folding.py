"""Reduces along rows. Unless the units do that, strips are combined into a short vector, which is then folded."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from softhier.arch import Machine
from softhier.ir.arrays import new_buffer, own
from softhier.ir.blocks import Axis, Statement
from softhier.ir.indices import ZERO, Index, modulo, quotient, substitute
from softhier.ir.layout import ALIGNMENT
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges, bounds, tighten
from softhier.ir.values import Access, identity, is_float, size_of
from softhier.transformations.axes import runs_along

_WIDTHS, _RADIX = (8, 32, 128, 512, 2048), 4
_JOB_CYCLES = 100


def most_bytes(machine: Machine) -> int:
    """Of the short vectors."""
    return max(ALIGNMENT, machine.l1.bytes // 64 // ALIGNMENT * ALIGNMENT)


def _job_cycles(machine: Machine, planes: Any, rows: Any, cols: Any, beats_each: float, accesses: int) -> Any:
    vector = machine.vector
    assert vector is not None
    share = np.ceil(rows * cols / vector.units)
    length = np.minimum(share, cols)
    return planes * share / length * accesses * np.maximum(vector.access_cycles, length * beats_each) + _JOB_CYCLES


def reduction_cycles(machine: Machine, dtype: str, accesses: int, kept: Any, length: Any, is_row: bool) -> Any:
    """By candidate width, the first being no folding. `is_row` says whether the reduced elements lie side by side."""
    assert machine.vector is not None
    dense = size_of(dtype) / machine.vector.bytes_per_cycle
    cycles = [_job_cycles(machine, length, 1, kept, 1 if is_row else dense, accesses)]
    for width in _WIDTHS:
        total = _job_cycles(machine, length / width, kept, width, dense if is_row else 1, accesses) + 2 * _JOB_CYCLES
        total += sum(_job_cycles(machine, _RADIX - 1, kept, part, dense, 3) for part in _levels(width))
        total += _job_cycles(machine, [width, *_levels(width)][-1], 1, kept, 1, 3)
        cycles.append(
            np.where((kept * width * size_of(dtype) <= most_bytes(machine)) & (width <= length), total, np.inf)
        )
    return np.array(np.broadcast_arrays(*cycles))


def unit_reduction_cycles(machine: Machine, dtype: str, instructions: int, kept: Any, length: Any) -> Any:
    """If each unit reduces whole rows itself, after that many loads and operations."""
    vector = machine.vector
    assert vector is not None
    if "reduce" not in vector.operations(is_float(dtype)):
        return np.inf
    beats = np.ceil(length * size_of(dtype) / vector.bytes_per_cycle)
    each = np.maximum(vector.access_cycles, beats * vector.access_slowdown) + instructions * beats
    return np.ceil(kept / vector.units) * (each + vector.access_cycles) + _JOB_CYCLES


def is_for_units(machine: Machine, statement: Statement, kept: int, length: int) -> bool:
    """Whether they reduce its rows faster than any folding does. Scattered loads are better shared by all units."""
    row = statement.reduced_axes[-1].variable
    is_scattered = any(a.index[-1].has(row) and not runs_along(a, [row]) for a in statement.reads)
    if is_scattered and machine.vector and kept < machine.vector.units:
        return False
    dtype, reads = statement.value.dtype, len(statement.reads)
    folding = reduction_cycles(machine, dtype, 2 + reads, kept, length, is_row=True).min()
    return bool(unit_reduction_cycles(machine, dtype, reads, kept, length) < folding)


def _levels(width: int) -> list[int]:
    return [width // _RADIX, *_levels(width // _RADIX)] if width > _WIDTHS[0] else []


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
    width = _WIDTHS[best - 1]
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
    for width_left in _levels(width):
        axes = (*statement.parallel_axes, Axis(lane, ZERO, ZERO + width_left), Axis(turn, ZERO, ZERO + _RADIX - 1))
        steps.append(replace(joining, value=program.read(part(width_left * (turn + 1) + lane)), axes=axes))
    axes = (*statement.parallel_axes, Axis(turn, ZERO, ZERO + [width, *_levels(width)][-1]))
    return [*steps, replace(joining, target=statement.target, value=program.read(part(turn)), axes=axes)]
