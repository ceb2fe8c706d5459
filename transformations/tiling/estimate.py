"""What a kernel would cost with a description and a tile. It serves to choose, and is never reported.

Tile sizes are arrays of candidates, and so are the results.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from softhier.ir.blocks import statements
from softhier.ir.indices import ceil_quotient
from softhier.ir.program import Program, unused_name
from softhier.ir.storage import aligned
from softhier.ir.values import Operation, Read, size_of
from softhier.transformations.axes import BATCH, K, M, N
from softhier.transformations.bsp.collectives import reduces_in_network
from softhier.transformations.bsp.description import K_TILES, Description
from softhier.transformations.bsp.subgraphs import Kernel
from softhier.transformations.bsp.supply import KernelSchedule
from softhier.transformations.memory.strips import strip_gain
from softhier.transformations.products import suited_product
from softhier.transformations.tiling.demand import Demand, can_be_near, demands, group_links, tree_levels
from softhier.transformations.tiling.shapes import Tiles, candidate_tiles, dense_order, wide_axes
from softhier.transformations.tiling.unit_costs import elementwise_cycles, mmu_cycles, statement_cycles

_SHARPNESS = 6
SAMPLE_K_TILES = 8  # A description's supersteps are taken to be like those that it has for this many.


@dataclass(frozen=True)
class Estimate:
    cycles: np.ndarray
    hbm_bytes: np.ndarray
    buffers: dict[str, Any]  # the least bytes of L1 with which it runs
    fits: np.ndarray
    keeps_stationary: np.ndarray  # whether the operand that the description wants to stay does


class Model:
    """Of one description for one kernel."""

    def __init__(self, program: Program, kernel: Kernel, description: Description) -> None:
        self.program, self.machine, self.kernel, self.description = program, program.machine, kernel, description
        machine = program.machine
        self.schedule = schedule = KernelSchedule(description, program.machine, kernel, SAMPLE_K_TILES)
        self.bandwidth = machine.hbm_bytes_per_cycle
        channels = machine.hbm.channels
        beside = (channels.west + channels.east) / sum(channels.model_dump().values()) * self.bandwidth
        self.far_bandwidth = self.bandwidth - beside + min(beside, 2 * machine.noc.link_bytes)
        self.demands = demands(schedule)
        self.are_near = [can_be_near(schedule, demand) for demand in self.demands]
        self.product = suited_product(kernel.statement, program.machine)
        self.busy_steps = int(schedule.active.sum(axis=0).max())
        self.runs_through_k = K_TILES in getattr(description.supersteps, "free_symbols", ())
        self.spans = [*schedule.spans[:K], max(1, schedule.spans[K] // (self.busy_steps if self.runs_through_k else 1))]

    def candidates(self) -> Tiles:
        return candidate_tiles(
            self.kernel, self.machine, self.product, [1, 1, 1, self.spans[K]] if self.description.flat else self.spans
        )

    def estimate(self, tiles: Tiles) -> Estimate:
        return _Run(self, tiles).estimate()

    @functools.cached_property
    def duties(self) -> list[np.ndarray]:
        """What one cluster may have to load and to push of each operand at the same time, for each depth of fetching."""
        found = []
        for ahead in (0, 1):
            tables = [
                table for d in self.demands for table in (np.roll(d.loads, -ahead * bool(d.hops), axis=0), d.pushes)
            ]
            duties = np.stack(tables, axis=-1).reshape(-1, len(tables)).astype(int)
            found.append(duties[np.unique(duties @ 64 ** (np.arange(len(tables)) % 10), return_index=True)[1]])
        return found

    @functools.cached_property
    def packed_sides(self) -> list[tuple[int, bool, tuple[int, int]]]:
        """The factors that ToMmu will pack: the size of an element, whether they are only transposed, and their groups."""
        if not self.product:
            return []
        wide, engine, found = wide_axes(self.kernel, self.product), self.machine.transposer, []
        for side, (rows, cols) in ((self.product.left, (M, K)), (self.product.right, (K, N))):
            order, size = dense_order(self.kernel, side, wide[rows] + wide[cols]), size_of(side.dtype)
            if order != [*wide[rows], *wide[cols]]:
                has_engine = engine is not None and size <= engine.largest_element_bytes
                found.append((size, has_engine and order == [*wide[cols], *wide[rows]], (rows, cols)))
        return found


@dataclass(frozen=True)
class _Flow:
    """One operand's tiles on their way."""

    demand: Demand
    bytes: Any
    fetches: Any  # how many times the clusters turn to another tile
    hbm_bytes: Any  # in all of those
    hbm_cycles: Any
    load_cycles: Any  # of one tile, on an idle machine
    push_cycles: Any


class _Run:
    """Follows DoubleBuffer: it fetches as far ahead as L1 has room for, and overlaps stores if room is left."""

    def __init__(self, model: Model, tiles: Tiles) -> None:
        self.model, self.machine, self.kernel, self.tiles = model, model.machine, model.kernel, tiles
        machine, kernel = self.machine, self.kernel
        self.axes = model.schedule.axes
        # As the description shares out the axes, and as the matrix unit takes them.
        self.tile, self.job = (
            [math.prod((tiles[name] for name in group), start=1.0) for group in groups]
            for groups in (self.axes, kernel.groups)
        )
        self.sizes = kernel.tile_counts(dict.fromkeys(tiles, 1), self.axes)
        self.counts = kernel.tile_counts(tiles, self.axes)
        self.rounds = [ceil_quotient(count, span) for count, span in zip(self.counts, model.spans, strict=True)]
        self.k_steps = self.rounds[K] * (1 if model.runs_through_k else model.busy_steps)
        self.outputs = self.rounds[BATCH] * self.rounds[M] * self.rounds[N]
        self.steps = self.outputs * self.k_steps
        self.latency = (
            machine.hbm.latency_cycles
            + machine.hbm.wake_cycles
            + 2 * machine.dma.startup_cycles
            + sum(machine.mesh.shape)
        )
        *self.reads, self.target = map(self._flow, model.demands)

    def _flow(self, demand: Demand) -> _Flow:
        model, machine, operand = self.model, self.machine, demand.operand
        *outer, row = [1, *operand.lengths(self.tiles)]
        rows, row_bytes = math.prod(outer), row * size_of(model.program.type_of(operand.data))
        size, moving = rows * row_bytes, self.axes.touched_by(operand.variables)
        if self._lies_tile_by_tile(demand):
            rows, row_bytes = 1, size
        turns, fetches, filled = 1, 1, 1
        for group in model.schedule.round_order:
            count = self.k_steps if group == K else self.rounds[group]
            turns = turns * count
            if group in moving:
                fetches = np.where(count > 1, turns, fetches)
                filled = filled * self.sizes[group] / (self.rounds[group] * model.spans[group] * self.tile[group])
        each = demand.loads.sum() / model.busy_steps if K in moving else demand.loads.sum(axis=1).max()
        if operand.is_target:
            each = math.prod(model.spans[:K])
        elif not moving:
            each = model.schedule.folding.count
        hbm, link = machine.hbm, machine.noc.link_bytes
        fetched = rows * ceil_quotient(row_bytes, hbm.access_bytes) * hbm.access_bytes
        controller = hbm.channels_per_controller * hbm.channel_bytes_per_cycle
        alone = np.maximum(
            rows * np.maximum(machine.dma.row_cycles, row_bytes / link), fetched / controller * self._readers(demand)
        )
        moved = fetches * each * filled
        return _Flow(demand, size, fetches, moved * size, moved * fetched / model.bandwidth, alone, size / link)

    def _readers(self, demand: Demand) -> Any:
        """How many clusters read the same tile at a time, and so queue at one controller."""
        model, moving = self.model, self.kernel.groups.touched_by(demand.operand.variables)
        if demand.operand.is_target or not model.description.flat:
            at = np.argmax(demand.loads.sum(axis=1))
            tiles = model.schedule.tiles[at][demand.loads[at]][:, moving]
            return 1 if demand.operand.is_target else len(tiles) / max(1, len(set(map(tuple, tiles.tolist()))))
        across, at_once = self.kernel.tile_counts(self.tiles)[N], model.spans[BATCH]
        return np.maximum(1, at_once / across) if N in moving else np.minimum(across, at_once)

    def _lies_tile_by_tile(self, demand: Demand) -> bool:
        """PlaceHbm can suit an array to one way of cutting it."""
        operand = demand.operand
        others = [
            found
            for found in statements(self.model.program.body)
            if found.name != self.kernel.statement.name and found.reads
        ]
        is_shared = any(access.data == operand.data for found in others for access in found.accesses)
        return not is_shared and all(not d.spread and list(d.steps.values()) in ([], [1]) for d in operand.dimensions)

    def _job_cycles(self, tile: list[Any]) -> Any:
        machine, product = self.machine, self.model.product
        if not product:
            return statement_cycles(machine, self.kernel.statement, self.tiles) * math.prod(tile) / math.prod(self.tile)
        m, n = (self.job if self.model.description.flat else tile)[M:K]
        return mmu_cycles(machine, product.left.dtype, m, n, tile[K])

    def _work(self) -> tuple[Any, Any]:
        """The busiest cluster's computation in all, and its last job. The last round of a group may be a short one."""
        variants = []
        for group, names in enumerate(self.axes):
            count = self.k_steps if group == K else self.rounds[group]
            rest = self.sizes[group] - (self.rounds[group] - 1) * self.model.spans[group] * self.tile[group]
            is_even = len(names) != 1 or (group == K and self.model.busy_steps > 1 and not self.model.runs_through_k)
            variants.append(
                [(count, self.tile[group])]
                if is_even
                else [(count - 1, self.tile[group]), (1, np.minimum(rest, self.tile[group]))]
            )
        total = job = 0
        for parts in itertools.product(*variants):
            job = self._job_cycles([size for _, size in parts])
            total = total + job * math.prod(count for count, _ in parts)
        return total, job

    def _packing(self) -> tuple[list[Any], Any, Any]:
        """Its buffers' bytes, its time in each superstep, and the time that it takes from the matrix unit."""
        machine, sizes, cycles, stolen = self.machine, [], 0, 0
        for element, is_transposed, (rows, cols) in self.model.packed_sides:
            sizes.append(element * self.job[rows] * self.job[cols])
            lines = 2 * sizes[-1] / machine.l1.bytes_per_cycle
            by_unit = 4 * self.job[rows] * self.job[cols] / (machine.vector.units * 3 if machine.vector else 0.5)
            cycles = cycles + (self.job[rows] + self.job[cols] + lines if is_transposed else by_unit)
            stolen = stolen + lines * is_transposed
        return sizes, cycles, stolen

    def _reduction(self) -> tuple[Any, Any]:
        """Its time for one tile, and the bytes of its buffer."""
        schedule, statement, target = self.model.schedule, self.kernel.statement, self.target
        if not (action := schedule.reduction):
            return 0, 0
        transfer = target.push_cycles * max(1, *group_links(schedule, action)) + self.latency
        if reduces_in_network(schedule, action, statement):
            return transfer, 0
        dtype = statement.value.dtype
        join = Operation(
            "add",
            (
                Read(statement.target, dtype),
                statement.value if isinstance(statement.value, Read) else Read(statement.reads[0], dtype),
            ),
            dtype,
        )
        adding = elementwise_cycles(self.machine, join, 1, target.bytes / size_of(dtype))
        return tree_levels(schedule, action) * (transfer + adding), target.bytes

    def _hbm_cycles(self, reads: list[Any], stores: Any) -> Any:
        """For these shares of each operand's traffic."""
        each = [
            flow.hbm_cycles * share for flow, share in zip((*self.reads, self.target), (*reads, stores), strict=True)
        ]
        far = sum(cycles for cycles, is_near in zip(each, self.model.are_near, strict=True) if not is_near)
        return np.maximum(sum(each), far * self.model.bandwidth / self.model.far_bandwidth)

    def _supply_cycles(self, ahead: int, stores: Any) -> Any:
        """For one superstep's tiles. Unless loads are a superstep ahead, a multicast waits for its own."""
        shares = [flow.fetches / self.steps for flow in self.reads]
        hbm = self._hbm_cycles([1 / self.steps] * len(self.reads), stores)
        duties = self.model.duties[ahead]
        loading, pushing = (
            [
                sum(
                    duty[2 * at + kind] * share * (flow.push_cycles if kind else flow.load_cycles)
                    for at, (flow, share) in enumerate(zip(self.reads, shares, strict=True))
                )
                for duty in duties
            ]
            for kind in (0, 1)
        )
        links = [
            sum(
                share * flow.push_cycles * flow.demand.links[way]
                for flow, share in zip(self.reads, shares, strict=True)
            )
            for way in (0, 1)
        ]
        if any(flow.demand.hops for flow in self.reads) and not ahead:
            return _most(hbm, *loading) + _most(*pushing, *links) + 2 * self.latency
        reading = (
            hbm
            * self.machine.hbm.channel_bytes_per_cycle
            * sum(self.machine.hbm.channels.model_dump().values())
            / self.machine.noc.link_bytes
            / sum(self.machine.mesh.shape)
        )
        engines = [load + push for load, push in zip(loading, pushing, strict=True)]
        return _most(hbm, *engines, *(link + reading for link in links)) + self.latency * any(
            flow.demand.pushes.any() for flow in self.reads
        )

    def estimate(self) -> Estimate:
        machine, model, target = self.machine, self.model, self.target
        packs, packing, stolen = self._packing()
        reducing, part_bytes = self._reduction()
        buffers: dict[str, Any] = {}
        for flow in (*self.reads, target):
            buffers[unused_name(flow.demand.operand.data, buffers)] = aligned(flow.bytes * flow.demand.slots)
        for name, size in [*(("packed", size) for size in packs), *[("part", part_bytes)] * bool(np.any(part_bytes))]:
            buffers[unused_name(name, buffers)] = aligned(size)
        room = machine.l1.bytes - aligned(machine.l1.reserved_bytes) - sum(buffers.values())

        def spare(flow: _Flow, ahead: int) -> Any:
            wanted = 1 + bool(flow.demand.hops) * ahead + bool(packs) * ahead if flow.demand.slots == 1 else bool(packs)
            return aligned(flow.bytes) * np.minimum(wanted, flow.fetches - 1)

        shallow, deep = (
            sum(spare(flow, ahead) for flow in self.reads) + sum(packs) * (self.steps > 1) for ahead in (0, 1)
        )
        for_target = (aligned(target.bytes) + part_bytes * 0) * (self.outputs > 1)
        overlaps_stores = room >= shallow + for_target
        left = room - for_target * overlaps_stores

        is_loaded = bool(self.kernel.statement.combine and not self.kernel.fill)
        store = _most(self._hbm_cycles([0] * len(self.reads), 1 / self.outputs), target.load_cycles) + self.latency
        start_value = (
            store if is_loaded else target.bytes / machine.l1.bytes_per_cycle * bool(self.kernel.statement.combine)
        )
        stores = (1 + is_loaded) / self.steps * (1 - 1 / self.outputs) * overlaps_stores
        work, last_job = self._work()
        received = sum(flow.bytes * flow.fetches for flow in self.reads) / machine.l1.bytes_per_cycle
        control = machine.scalar.call_cycles * (8 + 8 * sum(bool(flow.demand.pushes.any()) for flow in self.reads))
        barrier = 0 if model.schedule.has_credits or not model.schedule.has_streams else machine.noc.barrier_cycles * 2
        work = (
            work
            + self.steps * (stolen + 4 * machine.scalar.call_cycles + barrier)
            + received * (machine.mmu.conflict_share if machine.mmu and model.product else 0)
        )
        work = (
            _most(work, self.steps * (packing + control))
            + (self.outputs - 1) * target.bytes / machine.l1.bytes_per_cycle
        )

        near, far = self._supply_cycles(0, stores), self._supply_cycles(1, stores)
        first = self._first_tiles() + packing
        later = self.steps - 1
        supply = np.where(
            left >= deep, far, near + packing * any(flow.demand.hops for flow in self.reads)
        ) + reducing * overlaps_stores * (self.outputs - 1) / np.maximum(1, later)
        overlapped = _blended(work + self._bursts(work / self.steps), later * supply + last_job * (later > 0))
        cycles = first + np.where(room >= shallow, overlapped, work + later * (near + packing + self.latency))
        cycles = cycles + (reducing + store + start_value) * np.where(overlaps_stores, 1, self.outputs)
        cycles = cycles + (model.schedule.steps - model.busy_steps) * (first * self.outputs / 2 + supply)

        if model.product and not model.schedule.reduction:
            gains = [
                strip_gain(machine, count, last_job, store) * (self.job[M] >= count * machine.mmu.rows)
                for count in (2, 4)
            ]
            cycles = cycles - _most(0, *gains)

        traffic = sum(flow.hbm_bytes for flow in self.reads) + (1 + is_loaded) * target.hbm_bytes
        keeps = (self.k_steps == 1) | (model.description.stationary is None)
        shape = np.shape(cycles) or (1,)
        return Estimate(
            *(np.broadcast_to(values, shape) for values in (cycles, traffic)),
            buffers,
            *(np.broadcast_to(values, shape) for values in (room >= 0, keeps)),
        )

    def _burst(self, flow: _Flow) -> Any:
        """How much longer than on average the HBM is busy for the operand in its busiest superstep."""
        loads = flow.demand.loads.sum(axis=1)
        return loads.max() * self.model.busy_steps / max(1, loads.sum())

    def _first_tiles(self) -> Any:
        hbm = self._hbm_cycles([self._burst(flow) / flow.fetches for flow in self.reads], 0)
        shared = [flow for flow in self.reads if flow.demand.hops]
        alone = sum(flow.load_cycles for flow in self.reads if not flow.demand.hops)
        loading = _most(hbm, alone, *(flow.load_cycles for flow in shared))
        return (
            loading
            + self.latency
            + _most(
                0, *(flow.push_cycles * max(flow.demand.hops, *flow.demand.links) + self.latency for flow in shared)
            )
        )

    def _bursts(self, job: Any) -> Any:
        """The stalls where all of a round's loads fall into few of its supersteps."""
        burst = max((self._burst(flow) for flow in self.reads), default=1)
        hbm = self._hbm_cycles([burst / self.steps] * len(self.reads), 0)
        return np.maximum(0, hbm + self.latency - job) * np.maximum(0, self.steps / burst - 1) * (burst > 1.5)


def _blended(work: Any, supply: Any) -> Any:
    """The greater, and more where they are close: transfers never go quite evenly."""
    return (work**_SHARPNESS + supply**_SHARPNESS) ** (1 / _SHARPNESS)


def _most(*values: Any) -> Any:
    return functools.reduce(np.maximum, values)
