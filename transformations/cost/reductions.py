"""How long the vector units take to reduce rows: on their own, or by folding strips."""

from typing import Any

import numpy as np

from softhier.arch.machine import Machine
from softhier.ir.blocks import Statement
from softhier.ir.layout import ALIGNMENT
from softhier.ir.values import size_of
from softhier.transformations.cost.overheads import start_cycles
from softhier.vector.lanes import Abilities

FOLD_WIDTHS, FOLD_RADIX = (8, 32, 128, 512, 2048), 4


def most_bytes(machine: Machine) -> int:
    """Of the short vectors."""
    return max(ALIGNMENT, machine.l1.bytes // 64 // ALIGNMENT * ALIGNMENT)


def _overhead(machine: Machine) -> float:
    """Each job of a fold needs the result of the one before, so the control thread both waits and starts."""
    assert machine.vector is not None
    return machine.vector.startup_cycles + 2 * start_cycles(machine)


def _job_cycles(machine: Machine, planes: Any, rows: Any, cols: Any, beats_each: float, accesses: int) -> Any:
    vector = machine.vector
    assert vector is not None
    share = np.ceil(rows * cols / vector.units)
    length = np.minimum(share, cols)
    return planes * share / length * accesses * np.maximum(vector.access_cycles, length * beats_each) + _overhead(
        machine
    )


def reduction_cycles(machine: Machine, dtype: str, accesses: int, kept: Any, length: Any, is_row: bool) -> Any:
    """By candidate width, the first being no folding. `is_row` says whether the reduced elements lie side by side."""
    assert machine.vector is not None
    dense = size_of(dtype) / machine.vector.bytes_per_cycle
    cycles = [_job_cycles(machine, length, 1, kept, 1 if is_row else dense, accesses)]
    for width in FOLD_WIDTHS:
        total = _job_cycles(machine, length / width, kept, width, dense if is_row else 1, accesses) + 2 * _overhead(
            machine
        )
        total += sum(_job_cycles(machine, FOLD_RADIX - 1, kept, part, dense, 3) for part in fold_levels(width))
        total += _job_cycles(machine, [width, *fold_levels(width)][-1], 1, kept, 1, 3)
        cycles.append(
            np.where((kept * width * size_of(dtype) <= most_bytes(machine)) & (width <= length), total, np.inf)
        )
    return np.array(np.broadcast_arrays(*cycles))


def unit_reduction_cycles(machine: Machine, statement: Statement, instructions: float, kept: Any, length: Any) -> Any:
    """If each unit reduces whole rows itself, after that many loads and operations."""
    vector, dtype = machine.vector, statement.value.dtype
    assert vector is not None
    if not statement.combine or not Abilities.of(machine).can_reduce(statement.combine, dtype):
        return np.inf
    beats = np.ceil(length * size_of(dtype) / vector.bytes_per_cycle)
    each = np.maximum(vector.access_cycles, beats * vector.access_slowdown) + instructions * beats
    return np.ceil(kept / vector.units) * (each + vector.access_cycles) + _overhead(machine)


def fold_levels(width: int) -> list[int]:
    return [width // FOLD_RADIX, *fold_levels(width // FOLD_RADIX)] if width > FOLD_WIDTHS[0] else []
