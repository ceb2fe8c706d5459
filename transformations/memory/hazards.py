"""Finds where a cluster must wait for its engines, or for all other clusters, by running the program without data."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sympy

from softhier.ir.blocks import Barrier, Blocks, Branch, Grant, Loop, Message, Pop, Push, Site, Statement, Wait, sites
from softhier.ir.indices import COL, ROW, Condition, Index, Symbol, evaluate, split_affine
from softhier.ir.overlap import Touch, overlap_between, overlap_on_a_cluster
from softhier.ir.program import Program
from softhier.ir.storage import SLOT, address_of, has_credits, is_buffer, shape_of, stored_bytes

Path = tuple[int, ...]
_LONGEST_FOLLOWED_LOOP = 64  # In longer ones, a branch on the loop's variable counts as both taken and not.


@dataclass(frozen=True, eq=False)
class _Use:
    touch: Touch
    writes: bool
    awaited_by: Wait | Barrier | None  # None for the scalar core, which is done when it goes on


_Run = tuple[_Use, int | None]  # a use, and its slot if that is known


@dataclass(frozen=True)
class _State:
    unfinished: frozenset[_Run] = frozenset()
    since_barrier: frozenset[_Run] = frozenset()

    def __or__(self, other: "_State") -> "_State":
        return _State(self.unfinished | other.unfinished, self.since_barrier | other.since_barrier)


class _NewBarrierError(Exception):
    """A barrier was added at a place that the run has passed already."""


class Hazards:
    """`waits` and `barriers` say what has to stand before the block at each path, the end of the program included."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.waits: dict[Path, set[Wait]] = defaultdict(set)
        self.barriers: set[Path] = set()
        self._uses = {site.path: self._uses_at(site) for site in sites(program.body)}
        self._period = math.lcm(*(shape_of(array)[SLOT] for array in program.arrays.values() if is_buffer(array)))
        self._collide = functools.cache(self._collide_on_a_cluster)
        self._race = functools.cache(self._race_between_clusters)
        while not self._is_settled():
            pass

    def _is_settled(self) -> bool:
        before = sum(map(len, self.waits.values()))
        try:
            end = self._run(self.program.body, (), _State(), {}, None)
            self._finish((len(self.program.body),), end, end.unfinished)
        except _NewBarrierError:
            self.waits.clear()  # The barrier may have made some of them needless.
            return False
        return before == sum(map(len, self.waits.values()))

    def _uses_at(self, site: Site) -> list[_Use]:
        leaf = site.leaf
        if isinstance(leaf, Statement):
            wait = None if leaf.unit == "scalar" else Wait(unit=leaf.unit)
            return [_Use(Touch(site, access), access is leaf.target, wait) for access in leaf.accesses]
        if isinstance(leaf, Push):
            return [_Use(Touch(site, leaf.tile), False, Wait(unit="dma"))]
        if isinstance(leaf, Message):
            arrival = Wait(stream=leaf.stream) if has_credits(self.program.arrays[leaf.stream]) else Barrier()
            return [_Use(Touch(site, leaf.tile), True, None if isinstance(leaf, Grant) else arrival)]
        return []

    def _run(
        self, blocks: Blocks, outer: Path, state: _State, values: Mapping[Symbol, int], exact: Symbol | None
    ) -> _State:
        """`values` are right modulo the period of the slots, and the one of the variable `exact` is right outright."""
        for position, block in enumerate(blocks):
            path = (*outer, position)
            if path in self.barriers or isinstance(block, Barrier):
                state = self._pass_barrier(path, state)
            if isinstance(block, Loop):
                state = self._run_loop(block, path, state, values)
            elif isinstance(block, Branch):
                taken = _decide(block.condition, exact, values[exact] if exact else 0)
                if taken is not False:
                    after = self._run(block.body, path, state, values, exact)
                    state = after if taken else state | after
            elif isinstance(block, Statement | Message):
                state = self._run_leaf(path, state, values)
        return state

    def _run_loop(self, loop: Loop, path: Path, state: _State, values: Mapping[Symbol, int]) -> _State:
        if not (loop.start.is_Integer and loop.stop.is_Integer):
            while (more := state | self._run(loop.body, path, state, values, None)) != state:
                state = more
            return state
        iterations = range(int(loop.start), int(loop.stop), loop.step)
        is_innermost = not _has_loop(loop.body)
        exact = loop.variable if is_innermost and len(iterations) <= _LONGEST_FOLLOWED_LOOP else None
        seen: list[tuple[int, _State]] = []
        for number, value in enumerate(iterations):
            if not exact and (key := (number % self._period, state)) in seen:  # From here on, the states repeat.
                start = seen.index(key)
                return seen[start + (len(iterations) - start) % (number - start)][1]
            seen.append((number % self._period, state))
            state = self._run(loop.body, path, state, {**values, loop.variable: value}, exact)
        return state

    def _run_leaf(self, path: Path, state: _State, values: Mapping[Symbol, int]) -> _State:
        runs = frozenset((use, self._slot(use, values)) for use in self._uses[path])
        for run in runs:
            for earlier in state.since_barrier:
                if self._race(earlier[0], run[0]) and _share_slot(earlier, run):
                    self._add_barrier(earlier[0].touch.site.path, path)
        in_the_way = [
            earlier
            for earlier in state.unfinished
            if any(
                _same_unit(earlier[0], run[0]) or (_share_slot(earlier, run) and self._collide(earlier[0], run[0]))
                for run in runs
            )
        ]
        state = self._finish(path, state, in_the_way)
        started = {run for run in runs if run[0].awaited_by}
        return _State(state.unfinished | started, state.since_barrier | runs)

    def _finish(self, path: Path, state: _State, runs: Iterable[_Run]) -> _State:
        for use, _ in runs:
            if isinstance(use.awaited_by, Wait):
                self.waits[path].add(use.awaited_by)
            else:
                self._add_barrier(use.touch.site.path, path)
        return _State(
            frozenset(run for run in state.unfinished if run[0].awaited_by not in self.waits[path]), state.since_barrier
        )

    def _pass_barrier(self, path: Path, state: _State) -> _State:
        self._finish(path, state, [run for run in state.unfinished if isinstance(run[0].awaited_by, Wait)])
        return _State()

    def _add_barrier(self, earlier: Path, later: Path) -> None:
        """Before the later leaf, but outside every loop and branch that the earlier one is not in."""
        shared = next(
            (depth for depth, (a, b) in enumerate(zip(earlier, later, strict=False)) if a != b), len(later) - 1
        )
        place = later[: shared + 1]
        if self._is_message(place):  # A tile lands when it is pushed, so the pushes of an exchange come after it too.
            while self._is_message((*place[:-1], place[-1] - 1)):
                place = (*place[:-1], place[-1] - 1)
        # If that barrier stands already, the two meet again in a later iteration of a loop inside it.
        self.barriers.add(
            next(
                found
                for found in (place, *(later[:n] for n in range(shared + 1, len(later) + 1)))
                if found not in self.barriers
            )
        )
        raise _NewBarrierError

    def _is_message(self, path: Path) -> bool:
        return any(isinstance(use.touch.site.leaf, Message) for use in self._uses.get(path, []))

    def _slot(self, use: _Use, values: Mapping[Symbol, int]) -> int | None:
        access = use.touch.access
        if not self.program.in_l1(access):
            return None
        slots = shape_of(self.program.arrays[access.data])[SLOT]
        count = _slot_count(access.index[SLOT], slots)
        return evaluate(count, values) % slots if count is not None and count.free_symbols <= values.keys() else None

    def _collide_on_a_cluster(self, a: _Use, b: _Use) -> bool:
        first, second = a.touch.access, b.touch.access
        if not (a.writes or b.writes) or self.program.in_l1(first) != self.program.in_l1(second):
            return False
        if first.data == second.data:
            return not self.program.in_l1(first) or overlap_on_a_cluster(*(_in_any_slot(use.touch) for use in (a, b)))
        return self.program.in_l1(first) and self._share_bytes(first.data, second.data)

    def _share_bytes(self, *buffers: str) -> bool:
        arrays = [self.program.arrays[name] for name in buffers]
        starts = [(address_of(array) or (None, 0))[1] for array in arrays]
        return max(starts) < min(start + stored_bytes(array) for start, array in zip(starts, arrays, strict=True))

    def _race_between_clusters(self, earlier: _Use, later: _Use) -> bool:
        if isinstance(later.touch.site.leaf, Pop) and later.awaited_by == Barrier():
            return self._collide(
                earlier, later
            )  # Without credits, only a barrier tells the sender that the place is free.
        if self.program.in_l1(later.touch.access) or earlier.touch.access.data != later.touch.access.data:
            return False
        return (earlier.writes or later.writes) and overlap_between(earlier.touch, later.touch, (ROW, COL))


def _has_loop(blocks: Blocks) -> bool:
    return any(isinstance(block, Loop) or (isinstance(block, Branch) and _has_loop(block.body)) for block in blocks)


def _in_any_slot(touch: Touch) -> Touch:
    index = touch.access.index
    return Touch(touch.site, type(touch.access)(touch.access.data, index[SLOT + 1 :]))


def _same_unit(earlier: _Use, later: _Use) -> bool:
    """The matrix unit and the vector units take one job at a time."""
    return earlier.awaited_by == later.awaited_by and later.awaited_by in (Wait(unit="mmu"), Wait(unit="vector"))


def _share_slot(a: _Run, b: _Run) -> bool:
    return a[0].touch.access.data != b[0].touch.access.data or a[1] is None or b[1] is None or a[1] == b[1]


@functools.cache
def _slot_count(slot: Index, slots: int) -> Index | None:
    """An affine expression whose remainder is the slot, so that the slots repeat with each loop variable."""
    count = slot.args[0] if isinstance(slot, sympy.Mod) and slot.args[1] == slots else slot
    return count if split_affine(count, count.free_symbols) else None


@functools.cache
def _decide(condition: Condition, variable: Symbol | None, value: int) -> bool | None:
    """Whether the condition holds, if the one variable settles that."""
    parts = sympy.And.make_args(condition)
    known = [bool(evaluate(part, {variable: value})) for part in parts if part.free_symbols <= {variable}]
    return False if not all(known) else True if len(known) == len(parts) else None
