"""Cuts stores, and the last product before one, into strips of rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from softhier.arch import Machine
from softhier.ir.blocks import Axis, Block, Statement, on_grid
from softhier.ir.indices import ZERO, Index, Ranges, bounds, ceil_quotient, maximum, minimum, substitute
from softhier.ir.program import Program
from softhier.ir.storage import SLOT
from softhier.ir.values import size_of

_MOST_LAST_STRIPS = 4


def strip_of(statement: Statement, axis: Axis, height: int, number: Index) -> Statement:
    moved = statement.with_indices(lambda index: substitute(index, {axis.variable: axis.variable + height * number}))
    cut = replace(axis, stop=maximum(0, minimum(height, axis.stop - height * number)))
    return replace(moved, axes=tuple(cut if other == axis else other for other in statement.axes))


def strip_gain(machine: Machine, count: int, job_cycles: Any, store_cycles: Any) -> Any:
    """Of the store, all but the last strip hides behind the product. Each further job fills and drains the array."""
    assert machine.mmu is not None
    mmu = machine.mmu
    overhead = mmu.startup_cycles + 3 * mmu.rows + mmu.columns * (mmu.pipeline + 1) + 8 * machine.scalar.call_cycles
    hidden = np.minimum(job_cycles + (count - 1) * overhead, store_cycles) * (1 - 1 / count)
    return hidden - (count - 1) * overhead


def interleaved(program: Program, product: Block, store: Block, ranges: Ranges) -> list[Block] | None:
    """If the store takes the product's result: both in strips, so that one leaves while the next is computed."""
    machine = program.machine
    if not (isinstance(product, Statement) and isinstance(store, Statement) and machine.mmu):
        return None
    if (product.unit, store.unit) != ("mmu", "dma") or not store.reads or product.when != store.when:
        return None
    ranges = on_grid(ranges, product.grid)
    is_result = store.reads[0].data == product.target.data and store.reads[0].index[SLOT] == product.target.index[SLOT]
    if not is_result or [axis.stop for axis in store.axes] != [axis.stop for axis in product.axes[:2]]:
        return None
    m, n, k = (bounds(axis.stop, ranges)[1] for axis in product.axes)
    rate = machine.mmu.rows * machine.mmu.columns * machine.mmu.rate(program.type_of(product.reads[0].data))
    store_cycles = math.prod(product.grid or ()) * m * n * size_of(product.value.dtype) / machine.hbm_bytes_per_cycle
    blocks = ceil_quotient(m, machine.mmu.rows)
    counts = range(1, min(_MOST_LAST_STRIPS, blocks) + 1)
    count = max(counts, key=lambda count: strip_gain(machine, count, m * n * k / rate, store_cycles))
    height = ceil_quotient(blocks, count) * machine.mmu.rows
    jobs, stores = (
        [strip_of(whole, whole.axes[0], height, ZERO + number) for number in range(ceil_quotient(m, height))]
        for whole in (product, store)
    )
    return (
        [jobs[0], *(block for pair in zip(jobs[1:], stores, strict=False) for block in pair), stores[-1]]
        if count > 1
        else None
    )
