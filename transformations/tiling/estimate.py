"""What a kernel would cost with a description and a tile. It serves to choose, and is never reported.

Tile sizes may be arrays of candidates, and then so are the results.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from softhier.arch import Machine
from softhier.ir.blocks import Statement
from softhier.ir.indices import Symbol, ceil_quotient
from softhier.ir.program import Program
from softhier.ir.registers import full_value
from softhier.ir.storage import aligned
from softhier.ir.values import Operation, Read, parts, size_of
from softhier.transformations.bsp.description import Description
from softhier.transformations.bsp.schedule import Schedule
from softhier.transformations.bsp.subgraphs import Kernel
from softhier.transformations.products import mmu_factors, suits_mmu
from softhier.transformations.step import NotApplicableError
from softhier.transformations.units.to_vector import check_vector_operations

Sizes = Mapping[Symbol, Any]


@dataclass(frozen=True)
class Estimate:
    cycles: Any
    hbm_bytes: Any
    buffers: dict[str, Any]  # the least bytes of L1 with which it runs
    fits: Any


def estimate(program: Program, kernel: Kernel, description: Description, tile: Sizes) -> Estimate:
    machine, statement, schedule = program.machine, kernel.statement, Schedule(description)
    spans = dict(zip(statement.variables, schedule.spans(len(statement.axes)), strict=True))
    tiles = {name: ceil_quotient(extent, tile[name]) for name, extent in kernel.extents.items()}
    rounds = {name: ceil_quotient(tiles[name], spans[name]) for name in tiles}
    clusters = math.prod(np.minimum(tiles[axis.variable], spans[axis.variable]) for axis in statement.parallel_axes)
    all_rounds = math.prod(rounds.values(), start=1.0)
    target_rounds = math.prod((rounds[axis.variable] for axis in statement.parallel_axes), start=1.0)
    held = [kernel.find(hold.operand)[0] for hold in description.distribution]
    sent = [kernel.find(send.operand)[0] for send in description.communication] if schedule.steps > 1 else []

    buffers: dict[str, Any] = {}
    spare_for_reads = spare_for_target = load = store = shift = hbm_bytes = 0
    for operand in kernel.operands:
        *outer, row = [1, *operand.lengths(tile)]
        rows, row_bytes = math.prod(outer), row * size_of(program.type_of(operand.data))
        label = f"{operand.data} again" if operand.data in buffers else operand.data
        while label in buffers:
            label += "'"
        buffers[label] = aligned(rows * row_bytes * (2 if operand in sent else 1))
        transfer = _transfer_cycles(machine, clusters, rows, row_bytes)
        if operand.is_target:
            store = transfer * (2 if statement.combine and not kernel.fill else 1)
            spare_for_target = buffers[label] * (target_rounds > 1)
            hbm_bytes += rows * row_bytes * clusters * target_rounds
        elif operand.variables:
            loads = 1 if operand in held else schedule.steps
            load += transfer * loads
            shift += rows * row_bytes / machine.noc.link_bytes if operand in sent else 0
            spare_for_reads += 0 if operand in sent else buffers[label] * (all_rounds * loads > 1)
            hbm_bytes += rows * row_bytes * clusters * all_rounds * loads

    room = machine.l1.bytes - aligned(machine.l1.reserved_bytes) - sum(buffers.values())
    compute = _compute_cycles(statement, machine, tile)
    latency = machine.hbm.latency_cycles + 2 * machine.dma.startup_cycles + sum(machine.mesh.shape)
    passing = (schedule.steps - 1) * np.maximum(compute, shift + latency)
    stores_overlap = room >= spare_for_reads + spare_for_target
    moves = load + latency + np.where(stores_overlap, store * target_rounds / all_rounds, 0)
    last = np.where(room >= spare_for_reads, np.maximum(compute, moves), compute + moves)
    cycles = (
        load
        + all_rounds * passing
        + (all_rounds - 1) * last
        + compute
        + store * np.where(stores_overlap, 1, target_rounds)
    )
    return Estimate(cycles, hbm_bytes, buffers, room >= 0)


def _transfer_cycles(machine: Machine, clusters: Any, rows: Any, row_bytes: Any) -> Any:
    """For that many clusters to move a tile each through one controller."""
    hbm = machine.hbm
    links = len(machine.controllers[0].nodes) * machine.noc.link_bytes
    bandwidth = min(hbm.channels_per_controller * hbm.channel_bytes_per_cycle, links)
    fetched = ceil_quotient(row_bytes, hbm.access_bytes) * hbm.access_bytes
    alone = rows * np.maximum(machine.dma.row_cycles, ceil_quotient(row_bytes, machine.noc.link_bytes))
    return np.maximum(alone, clusters * rows * fetched / bandwidth)


def _compute_cycles(statement: Statement, machine: Machine, tile: Sizes) -> Any:
    control = 8 * machine.scalar.call_cycles  # A tile takes about this many starts and waits.
    if machine.mmu and suits_mmu(statement, machine):
        mmu, dtype = machine.mmu, mmu_factors(statement, machine)[0].dtype
        m, n, k = (tile[name] for name in statement.variables[-3:])
        width, rows = mmu.columns * (mmu.pipeline + 1), np.minimum(m, mmu.rows)
        array = ceil_quotient(k, mmu.columns) * width / mmu.rate(dtype)
        memory = k + rows * (2 + ceil_quotient(k * size_of(dtype), machine.l1.bytes_per_cycle))
        blocks = ceil_quotient(m, mmu.rows) * ceil_quotient(n, width)
        return blocks * np.maximum(array, memory) + 3 * rows + width + control

    value = full_value(statement)
    instructions = 1 + len({part for part in parts(value) if isinstance(part, Read | Operation)})
    points = math.prod(tile.values(), start=1.0)
    try:
        check_vector_operations(statement, machine)
    except NotApplicableError:
        return points * instructions * machine.scalar.load_cycles + control
    assert machine.vector is not None
    vector, cols = machine.vector, tile[statement.parallel_axes[-1].variable]
    per_row = cols * size_of(value.dtype) / vector.bytes_per_cycle * vector.access_slowdown + 1
    return points / cols * instructions * per_row / vector.units + vector.startup_cycles + control
