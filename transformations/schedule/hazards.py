"""Finds where a cluster must wait for its engines, or for all other clusters, by running the program without data."""

import bisect
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from softhier.ir.arrays import SLOT
from softhier.ir.blocks import (
    Barrier,
    Block,
    Blocks,
    Branch,
    Compound,
    Fused,
    Let,
    Loop,
    Message,
    Pop,
    Statement,
    Task,
    Wait,
    While,
)
from softhier.ir.indices import Symbol
from softhier.ir.memories import QUEUED_UNITS
from softhier.ir.program import Program
from softhier.ir.target import Place
from softhier.ir.walking import Path, Site, nested, sites
from softhier.transformations.schedule.batches import is_batch
from softhier.transformations.schedule.conflicts import (
    JobAccess,
    SlotAccess,
    accesses_at,
    collide_on_a_cluster,
    may_overtake,
    need_same_unit,
    race_between_clusters,
    share_slot,
)
from softhier.transformations.schedule.iterations import kinds_of_iterations, value_if_known
from softhier.transformations.schedule.local_barriers import places_with_barriers


@dataclass(frozen=True)
class _State:
    unfinished: frozenset[SlotAccess] = frozenset()
    since_barrier: frozenset[SlotAccess] = frozenset()
    # The part of `since_barrier` that no local barrier has followed.
    since_local_barrier: frozenset[SlotAccess] = frozenset()

    def __or__(self, other: "_State") -> "_State":
        return _State(*map(operator.or_, vars(self).values(), vars(other).values()))


class _NewBarrierError(Exception):
    """Restarts the analysis at `place`, where a barrier was added before a block that had been reached already."""

    def __init__(self, place: Path) -> None:
        self.place = place


class Hazards:
    """Finds the `waits` and `barriers` that must stand before the block at each path, and at the program's end.

    Each barrier is paired with the place whose clusters meet at it, or with None for the whole mesh.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.waits: dict[Path, set[Wait]] = defaultdict(set)
        self.barriers: set[tuple[Path, Place | None]] = set()
        self._places = places_with_barriers(program)
        self._place_of = functools.cache(self._place_around)
        self._uses = {site.path: accesses_at(program, site) for site in sites(program.body)}
        self._ranges = {id(scope): site.ranges for site in sites(program.body) for scope in site.scopes}
        self._next_transfers = self._rows_of_transfers()
        # For a leaf's accesses: whether each earlier one is in their way. The analysis meets each pair many times.
        self._verdicts: dict[frozenset[SlotAccess], dict[SlotAccess, bool]] = {}
        self._queued = {Wait(unit) for unit in QUEUED_UNITS if program.machine.buffers}  # Events order these units.
        self._loops: set[Path] = set()
        loops = (block for block in nested(program.body) if isinstance(block, Loop) and id(block) in self._ranges)
        self._batches = {id(loop) for loop in loops if is_batch(program, loop, self._ranges[id(loop)])}
        self._kinds = functools.cache(kinds_of_iterations)
        self._collide = functools.cache(functools.partial(collide_on_a_cluster, program))
        self._race = functools.cache(functools.partial(race_between_clusters, program))
        self._has_barrier_streams = not all(stream.has_credits for stream in program.streams.values())
        self._changes = 0  # The number of waits added so far.
        self._paths = sorted({path[:n] for path in self._uses for n in range(1, len(path) + 1)})
        end = self._run(program.body, (), _State(), {})
        self._finish((len(program.body),), end, [run for run in end.unfinished if isinstance(run[0].awaited_by, Wait)])
        if any(run[0].awaited_by == Barrier() for run in end.unfinished):
            self.barriers.add(((len(program.body),), None))

    def _rows_of_transfers(self) -> dict[Path, list[JobAccess]]:
        """Maps the first of several consecutive transfers outside tasks to the uses of the transfers after it."""
        rows: dict[Path, list[JobAccess]] = {}
        for (is_transfer, _), row in itertools.groupby(sites(self.program.body), _kind_of_row):
            first, *others = row
            if is_transfer and not first.is_in_task:
                rows[first.path] = [use for site in others for use in self._uses[site.path]]
        return rows

    def _run(self, blocks: Blocks, outer: Path, state: _State, values: Mapping[Symbol, int]) -> _State:
        """Follows the blocks from `state`, adds the waits and barriers that they need, and gives the state after them.

        `values` has a representative iteration of each loop. Only an expression in a single loop variable is evaluated.
        """
        before = [state]  # The state before each block so far.
        while len(before) <= len(blocks):
            path = (*outer, len(before) - 1)
            try:
                run = self._run_block if outer else self._settle
                before.append(run(blocks[path[-1]], path, before[-1], values))
            except _NewBarrierError as added:
                if added.place[:-1] != outer:
                    raise
                del before[added.place[-1] + 1 :]  # Resume at the barrier: nothing before it changes.
                self._drop_waits(added.place, path)
        return before[-1]

    def _settle(self, block: Block, path: Path, state: _State, values: Mapping[Symbol, int]) -> _State:
        """Repeats an outermost block until no more waits are added. A new barrier may make earlier waits needless."""
        while True:
            changes, barriers = self._changes, len(self.barriers)
            after = self._run_block(block, path, state, values)
            if len(self.barriers) > barriers:
                self._drop_waits(path, path)
            elif self._changes == changes or not isinstance(block, Compound):
                return after

    def _drop_waits(self, first: Path, last: Path) -> None:
        """Forgets the waits before and inside the blocks from the path `first` to the path `last`."""
        for path in self._within(first, last):
            self.waits.pop(path, None)

    def _within(self, first: Path, last: Path) -> list[Path]:
        start, stop = (bisect.bisect_left(self._paths, path) for path in (first, (*last[:-1], last[-1] + 1)))
        return self._paths[start:stop]

    def _run_block(self, block: Block, path: Path, state: _State, values: Mapping[Symbol, int]) -> _State:
        if (path, None) in self.barriers or isinstance(block, Barrier):
            state = self._pass_barrier(path, state)
        for place in (place for place in self._places if (path, place) in self.barriers):
            state = self._pass_local_barrier(path, state, place)
        if isinstance(block, Task):
            self._loops.add(path)
            inner = (use for at in self._within(path, path) for use in self._uses.get(at, ()))
            self._check_races(path, state, [(use, None) for use in inner])
            state = self._finish(path, state, [])
            return state | self._run(block.body, path, state, values)
        if isinstance(block, Wait):
            return replace(state, unfinished=frozenset(run for run in state.unfinished if run[0].awaited_by != block))
        if isinstance(block, Let | Fused):
            return self._run(block.body, path, state, values)
        if id(block) in self._batches:
            return self._run_leaf(path, state, values)
        if isinstance(block, Loop | While):
            self._loops.add(path)
            return self._run_loop(block, path, self._finish(path, state, []), values)
        if isinstance(block, Branch):
            parts = [value_if_known(part, values) for part in block.condition.conjuncts]
            if False in parts:
                return state
            after = self._run(block.body, path, state, values)
            return state | after if None in parts else after
        return self._run_leaf(path, state, values) if isinstance(block, Statement | Message) else state

    def _run_loop(self, loop: Loop | While, path: Path, state: _State, values: Mapping[Symbol, int]) -> _State:
        _, last = self._ranges[id(loop)][loop.variable] if id(loop) in self._ranges else (0, 0)
        if (kinds := self._kinds(loop, loop.stop.constant if loop.stop.is_constant else last + 1)) is None:
            if loop.start.is_constant and loop.stop.is_constant and isinstance(loop, Loop):
                state = self._run(loop.body, path, state, values)
            while (more := state | self._run(loop.body, path, state, values)) != state:
                state = more
            return state
        # The number of barriers is in the key, so that a new barrier invalidates the cache.
        step = functools.cache(
            lambda value, before, barriers: self._run(loop.body, path, before, {**values, loop.variable: value})
        )
        reached = {state}
        for value in kinds:
            state = step(value, state, len(self.barriers))
            reached.add(state)
        if loop.stop.is_constant:
            return state
        # The loop may end after any iteration. Wait for its unfinished jobs right after it; otherwise its next run
        # would have to wait for every slot.
        state = functools.reduce(operator.or_, reached)
        own = [run for run in state.unfinished if run[0].touch.site.path[: len(path)] == path]
        awaited = [run for run in own if isinstance(run[0].awaited_by, Wait) and run[0].awaited_by not in self._queued]
        return self._finish((*path[:-1], path[-1] + 1), state, awaited)

    def _check_races(self, path: Path, state: _State, runs: Iterable[SlotAccess]) -> None:
        for run in runs:
            if run[0].awaited_by == Barrier() or not self.program.in_l1(run[0].touch.access):
                racing = [
                    found for found in state.since_barrier if self._race(found[0], run[0]) and share_slot(found, run)
                ]
                place = self._place_of(run[0].clusters) if racing else None
                if place and all(self._place_of(use.clusters) == place for use, _ in racing):
                    racing = [found for found in racing if found in state.since_local_barrier]
                else:
                    place = None
                if racing:
                    self._add_barrier(max(use.touch.site.path for use, _ in racing), path, place)

    def _place_around(self, clusters: frozenset[tuple[int, int]]) -> Place | None:
        return next((place for place in self._places if all(place.has(*cluster) for cluster in clusters)), None)

    def _run_leaf(self, path: Path, state: _State, values: Mapping[Symbol, int]) -> _State:
        uses = self._uses.get(path) or [use for at in self._within(path, path) for use in self._uses.get(at, ())]
        runs = frozenset((use, self._slot(use, values)) for use in uses)
        if not any(use.touch.site.is_in_task for use, _ in runs):
            self._check_races(path, state, runs)
        verdicts = self._verdicts.setdefault(runs, {})
        for earlier in state.unfinished - verdicts.keys():
            verdicts[earlier] = earlier[0].awaited_by not in self._queued and any(
                need_same_unit(earlier[0], run[0])
                or may_overtake(earlier[0], run[0])
                or (share_slot(earlier, run) and self._collide(earlier[0], run[0]))
                for run in runs
            )
        in_the_way = [earlier for earlier in state.unfinished if verdicts[earlier]]
        # If a run of transfers depends on a task's store, wait before the run, so that no wait splits it.
        in_the_way += [
            earlier
            for earlier in state.unfinished
            if earlier[0].touch.site.is_in_task
            and earlier[0].awaited_by == Wait(unit="dma")
            and any(self._collide(earlier[0], use) for use in self._next_transfers.get(path, ()))
        ]
        state = self._finish(path, state, in_the_way)
        started = {run for run in runs if run[0].awaited_by}
        may_race = {run for run in runs if self._has_barrier_streams or not self.program.in_l1(run[0].touch.access)}
        return _State(
            state.unfinished | started,
            state.since_barrier | may_race,
            state.since_local_barrier | may_race if self._places else frozenset(),
        )

    def _finish(self, path: Path, state: _State, runs: Iterable[SlotAccess]) -> _State:
        awaited = set(self.waits[path])
        for use, _ in runs:
            if isinstance(use.awaited_by, Wait):
                awaited.add(use.awaited_by)
                # Wait before the outermost loop that did not start the job, so that the wait is not repeated.
                loops = (
                    path[:n]
                    for n in range(1, len(path))
                    if path[:n] in self._loops and use.touch.site.path[:n] != path[:n]
                )
                # A stream's wait stays inside a pipelined loop, whose first loads can then overlap the arrival.
                waits = self.waits[
                    path if use.awaited_by.stream and self._follows_a_prologue(path) else next(loops, path)
                ]
                self._changes += use.awaited_by not in waits
                waits.add(use.awaited_by)
            else:
                self._add_barrier(use.touch.site.path, path)
        if not awaited:
            return state
        return replace(state, unfinished=frozenset(run for run in state.unfinished if run[0].awaited_by not in awaited))

    def _follows_a_prologue(self, path: Path) -> bool:
        loops = self._uses[path][0].touch.site.loops if self._uses.get(path) else ()
        return bool(loops) and loops[-1].start.is_constant and bool(loops[-1].start < 0)

    def _pass_barrier(self, path: Path, state: _State) -> _State:
        self._finish(path, state, [run for run in state.unfinished if isinstance(run[0].awaited_by, Wait)])
        return _State()

    def _pass_local_barrier(self, path: Path, state: _State, place: Place) -> _State:
        own = {run for run in state.unfinished | state.since_local_barrier if self._place_of(run[0].clusters) == place}
        state = self._finish(path, state, own & state.unfinished)
        return replace(state, since_local_barrier=state.since_local_barrier - own)

    def _add_barrier(self, earlier: Path, later: Path, part: Place | None = None) -> None:
        """Adds a barrier before the later leaf, outside every loop and branch that does not hold the earlier leaf."""
        shared = next(
            (depth for depth, (a, b) in enumerate(zip(earlier, later, strict=False)) if a != b), len(later) - 1
        )
        place = later[: shared + 1]
        while self._are_one_exchange(before := (*place[:-1], place[-1] - 1), place):
            place = before  # A tile lands when it is pushed, so the barrier must precede the whole exchange.
        # If a barrier stands there already, the conflict is between iterations of an inner loop: go further in.
        places = (place, *(later[:n] for n in range(shared + 1, len(later) + 1)))
        # A local barrier is made of messages, which must not separate a test of data from the block that it decides.
        part = None if any(isinstance(scope, Let | While) for scope in self._scopes_from(later, shared)) else part
        place = next(found for found in places if (found, part) not in self.barriers)
        self.barriers.add((place, part))
        raise _NewBarrierError(place)

    def _scopes_from(self, path: Path, depth: int) -> Iterator[Block]:
        """Yields the blocks that enclose the path, from the outermost in, without the first `depth` of them."""
        blocks = self.program.body
        for at, position in enumerate(path):
            if position < len(blocks):
                yield from blocks[position : position + 1] if at >= depth else ()
                blocks = getattr(blocks[position], "body", ())

    def _are_one_exchange(self, *paths: Path) -> bool:
        first, second = (next((use.touch.site.leaf for use in self._uses.get(path, [])), None) for path in paths)
        return isinstance(first, Message) and isinstance(second, Pop if isinstance(first, Pop) else Message)

    def _slot(self, use: JobAccess, values: Mapping[Symbol, int]) -> int | None:
        access = use.touch.access
        return value_if_known(access.index[SLOT], values) if self.program.in_l1(access) else None


def _kind_of_row(site: Site) -> tuple[bool, tuple[int, ...]]:
    return isinstance(site.leaf, Statement) and site.leaf.unit == "dma", tuple(map(id, site.scopes))
