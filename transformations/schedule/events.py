"""Orders the jobs of a cluster's pipelines by events, so that the control thread can run ahead of them."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from softhier.ir.arrays import SLOT, share_bytes
from softhier.ir.blocks import Await, Binder, Event, Message, Push, Signal, Statement, Task
from softhier.ir.indices import COL, ROW, ZERO, Index, modulo
from softhier.ir.memories import CONTROL_THREAD, pipeline_of
from softhier.ir.program import Program
from softhier.ir.walking import Path, Site, sites

_SPARE = ZERO  # The number of the event for a signal that is awaited at once.
_MOST_SLOTS = 4  # A buffer with more slots has one event for all of them, to keep the events few.


@dataclass(frozen=True)
class _Use:
    site: Site
    pipeline: str
    slot: Index
    writes: bool

    def may_precede(self, other: "_Use") -> bool:
        in_one_loop = self.site.scopes and other.site.scopes and self.site.scopes[0] is other.site.scopes[0]
        return self.pipeline not in (CONTROL_THREAD, other.pipeline) and bool(
            self.site.path < other.site.path or in_one_loop
        )


class Events:
    """Finds the signals and awaits that must stand `before` and `after` the block at each path.

    A slot has an event for each pipeline that uses it. A job that reuses the bytes of another buffer first waits until
    the pipelines that used those bytes have finished all their jobs.
    """

    def __init__(self, program: Program) -> None:
        self.program, self._count = program, 1
        self.before: dict[Path, list[Event]] = defaultdict(list)
        self.after: dict[Path, list[Event]] = defaultdict(list)
        self._uses: dict[str, list[_Use]] = defaultdict(list)
        for site in sites(program.body) if program.machine.buffers else ():
            leaf = site.leaf
            for access in filter(program.in_l1, leaf.accesses) if isinstance(leaf, Statement | Message) else ():
                writes = access is leaf.target if isinstance(leaf, Statement) else not isinstance(leaf, Push)
                self._uses[access.data].append(_Use(site, pipeline_of(program, leaf), access.index[SLOT], writes))
        self._follow_other_buffers()
        for name, uses in self._uses.items():
            self._follow_slots(program.arrays[name].shape[SLOT], uses)

    def _follow_slots(self, slots: int, uses: list[_Use]) -> None:
        if slots > _MOST_SLOTS or not all(map(_has_one_slot, uses)):
            slots = 1
        firsts: dict[str, int] = {}
        for earlier, later in itertools.product(uses, repeat=2):
            if (earlier.writes or later.writes) and earlier.may_precede(later):
                if earlier.pipeline not in firsts:
                    firsts[earlier.pipeline], self._count = self._count, self._count + slots
                event = Await(later.pipeline, firsts[earlier.pipeline] + modulo(later.slot, slots))
                _add(self.before[later.site.path], event)
        for use in (use for use in uses if use.pipeline in firsts):
            _add(self.after[use.site.path], Signal(use.pipeline, firsts[use.pipeline] + modulo(use.slot, slots)))

    def _follow_other_buffers(self) -> None:
        """Makes each write wait for earlier uses of the same bytes by other buffers. Reads follow a write anyway."""
        arrays, waiting = self.program.arrays, defaultdict[tuple[Path, str], set[str]](set)
        for name, uses in self._uses.items():
            others = [other for other in self._uses if other != name and share_bytes(arrays[name], arrays[other])]
            for later in (use for use in uses if use.writes):
                earlier = [use for other in others for use in self._uses[other] if use.may_precede(later)]
                for pipeline in {use.pipeline for use in earlier}:
                    place = self._outside_loops(later.site, [use.site for use in earlier if use.pipeline == pipeline])
                    waiting[place, pipeline].add(later.pipeline)
        for (place, pipeline), followers in sorted(waiting.items()):
            self.before[place] += [Signal(pipeline, _SPARE), *(Await(name, _SPARE) for name in sorted(followers))]

    def _outside_loops(self, site: Site, others: list[Site]) -> Path:
        """The path of the outermost loop around the site that holds none of `others`, or else of the site itself."""
        body = self.program.body
        for depth, position in enumerate(site.path, start=1):
            if isinstance(body[position], Binder | Task) and all(
                other.path[:depth] != site.path[:depth] for other in others
            ):
                return site.path[:depth]
            body = getattr(body[position], "body", ())
        return site.path


def _has_one_slot(use: _Use) -> bool:
    """Whether the use has the same slot on all clusters and for all elements."""
    return use.slot.free_symbols <= use.site.ranges.keys() - {ROW, COL}


def _add(events: list[Event], event: Event) -> None:
    events += [event] * (event not in events)
