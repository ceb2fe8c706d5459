"""How long a unit takes for one tile. Sizes may be arrays of candidates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from softhier.arch import Machine
from softhier.ir.blocks import Statement
from softhier.ir.indices import Symbol, ceil_quotient
from softhier.ir.registers import full_value
from softhier.ir.values import Operation, Read, parts, size_of
from softhier.transformations.axes import runs_along
from softhier.transformations.step import NotApplicableError
from softhier.transformations.units.folding import reduction_cycles
from softhier.transformations.units.to_vector import check_vector_operations

Sizes = Mapping[Symbol, Any]


def mmu_cycles(machine: Machine, dtype: str, m: Any, n: Any, k: Any) -> Any:
    mmu = machine.mmu
    assert mmu is not None
    width, rows = mmu.columns * (mmu.pipeline + 1), m / ceil_quotient(m, mmu.rows)
    block = max(1, machine.l1.bytes_per_cycle // size_of(dtype))

    def part(depth: Any, swapped_rows: Any) -> Any:
        return np.maximum(ceil_quotient(depth, mmu.columns) * width / mmu.rate(dtype), depth + swapped_rows)

    full = ceil_quotient(k, block) - 1
    each = np.where(full, part(block, 2 * rows) + (full - 1) * part(block, rows), 0)
    each += part(k - full * block, np.where(full, 2, 3) * rows)
    return ceil_quotient(m, mmu.rows) * ceil_quotient(n, width) * each + mmu.startup_cycles + 3 * rows + width


def elementwise_cycles(machine: Machine, dtype: str, instructions: int, rows: Any, cols: Any) -> Any:
    if not (vector := machine.vector):
        return rows * cols * instructions * machine.scalar.load_cycles
    per_row = cols * size_of(dtype) / vector.bytes_per_cycle * vector.access_slowdown + 1
    return rows * instructions * per_row / vector.units + vector.startup_cycles


def statement_cycles(machine: Machine, statement: Statement, tile: Sizes) -> Any:
    """Off the matrix unit."""
    value, points = full_value(statement), math.prod(tile.values(), start=1.0)
    instructions = 1 + len({part for part in parts(value) if isinstance(part, Read | Operation)})
    try:
        check_vector_operations(statement, machine)
    except NotApplicableError:
        return points * instructions * machine.scalar.load_cycles
    assert machine.vector is not None
    names = [part.name for part in set(parts(value)) if isinstance(part, Operation)]
    instructions += sum((count - 1) * names.count(name) for name, count in machine.vector.routines.items())
    kept = math.prod((tile[axis.variable] for axis in statement.parallel_axes), start=1.0)
    if statement.reduced_axes:
        last = statement.parallel_axes[-1:]
        is_row = not any(runs_along(access, [axis.variable for axis in last]) for access in statement.reads)
        if is_row:
            return reduction_cycles(machine, value.dtype, instructions, kept, points / kept, is_row).min(axis=0)
    cols = tile[statement.parallel_axes[-1].variable]
    return elementwise_cycles(machine, value.dtype, instructions, points / cols, cols)
