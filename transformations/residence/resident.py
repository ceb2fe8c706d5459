"""Keeps one array in L1. Each load gets a buffer with all of its boxes, and every store updates those buffers."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from softhier.errors import NotApplicableError
from softhier.ir.arrays import new_buffer
from softhier.ir.blocks import Binder, Block, Blocks, Compound, Let, Statement, While, only_if
from softhier.ir.indices import ALWAYS, all_of, equal
from softhier.ir.program import Program
from softhier.ir.values import size_of
from softhier.ir.walking import Path, Site, accesses
from softhier.transformations.residence.patterns import Pattern, is_fixed
from softhier.transformations.residence.redistribution import Redistribution


class ResidentArray:
    """The plan for keeping one array in L1. Raises NotApplicableError if the array cannot stay."""

    def __init__(self, program: Program, name: str, uses: list[Site]) -> None:
        self.program, self.name = program, name
        self.patterns = [Pattern(program, site, a) for site in uses for a in accesses([site.leaf]) if a.data == name]
        self.writers = [pattern for pattern in self.patterns if pattern.is_store]
        self.loads = [pattern for pattern in self.patterns if not pattern.is_store]
        if any(pattern.is_optional for pattern in self.loads):
            raise NotApplicableError("data decides whether it is loaded")
        self.readers = {pattern.key: pattern for pattern in self.loads}
        self.is_wanted = program.arrays[name].origin != "temporary"  # whether the array must end up in HBM
        self.updates = {
            writer: [Redistribution(program, writer, self.readers[key]) for key in self._read_after(writer)]
            for writer in self.writers
        }
        for writer in self.writers:
            self._check_writer(writer)
        first = self.patterns[0]
        self.is_fetched = not (
            first.is_store and first.other_conditions == ALWAYS and all(map(is_fixed, first.site.binders))
        )
        self.is_fetched |= first.elements < program.arrays[name].size or len(self._beside(first)) > 0

    def _read_after(self, writer: Pattern) -> Iterable[bytes]:
        """The keys of the other patterns that are loaded after the writer, or in the same outermost loop."""
        later = (
            p
            for p in self.loads
            if p.site.path > writer.site.path or (p.site.binders and p.site.path[0] == writer.site.path[0])
        )
        return dict.fromkeys(pattern.key for pattern in later if pattern.key != writer.key)

    def _beside(self, writer: Pattern) -> list[Pattern]:
        """The other patterns inside the loop that moves the writer's box."""
        outer = writer.loops[:1]
        return [p for p in self.patterns if p is not writer and any(a is b for a in outer for b in p.site.binders)]

    def _check_writer(self, writer: Pattern) -> None:
        """Raises unless the writer's loops always write all of its boxes, undisturbed by other patterns.

        Other clusters get the boxes only after those loops.
        """
        if np.count_nonzero(writer.meets(writer)) > len(writer.rows):
            raise NotApplicableError("its tiles overlap")
        if any(pattern.key != writer.key for pattern in self._beside(writer)):
            raise NotApplicableError("it is read in other tiles while it is being written")
        inner = writer.site.binders[self._depth(writer) :]
        if not all(map(is_fixed, inner)) or (inner and writer.other_conditions != ALWAYS):
            raise NotApplicableError("some of its tiles are not always written")

    @staticmethod
    def _depth(pattern: Pattern) -> int:
        """How many loops stand outside the loops that move the pattern's box."""
        loops = pattern.site.binders
        return next((at for at, loop in enumerate(loops) if any(loop is other for other in pattern.loops)), len(loops))

    def _idle_loops(self, writer: Pattern) -> list[Binder]:
        """The loops whose last iteration overwrites the earlier stores, so that only the last must store to HBM."""
        outer = writer.site.binders[: self._depth(writer)]
        return list(outer) if all(map(is_fixed, outer)) and writer.other_conditions == ALWAYS else []

    def _needs_no_copy(self, pattern: Pattern) -> bool:
        """Whether the node's existing buffer can keep the array. For a load, nothing else may write that buffer."""
        writes = (
            leaf.target if isinstance(leaf, Statement) else getattr(leaf, "tile", None)
            for leaf in (site.leaf for site in self.program.uses.sites[pattern.near.data])
        )
        is_kept = pattern.is_store or sum(getattr(access, "data", "") == pattern.near.data for access in writes) == 1
        return pattern.is_its_own_home and is_kept and sum(other.key == pattern.key for other in self.patterns) == 1

    @property
    def bytes(self) -> int:
        shapes = {pattern.key: pattern.shape for pattern in self.patterns}
        return sum(map(math.prod, shapes.values())) * size_of(self.program.type_of(self.name))

    @property
    def gain(self) -> float:
        """The estimated gain in cycles.

        HBM traffic counts once for its energy, and again for its time unless a loop hides it.
        """
        machine, size = self.program.machine, size_of(self.program.type_of(self.name))

        def far(pattern: Pattern) -> float:
            weight = 1 if pattern.loops else 2
            return weight * pattern.elements * size / machine.hbm_bytes_per_cycle + 2 * machine.hbm_latency

        gain = sum(
            pattern.repeats * (far(pattern) - 2 * math.prod(pattern.shape) * size / machine.l1.bytes_per_cycle)
            for pattern in self.patterns
        )
        gain -= sum(map(far, self.readers.values())) * self.is_fetched
        for writer, updates in self.updates.items():
            gain -= writer.repeats * sum(update.cycles for update in updates)
            gain -= far(writer) * (1 if self._idle_loops(writer) else writer.repeats) * self.is_wanted
        return gain

    def applied(self) -> list[Blocks]:
        """Gives a replacement for each of the program's outermost blocks, and adds the new buffers to the program."""
        program = self.program
        self._homes: dict[bytes, str] = {}
        for pattern in self.patterns:
            if self._needs_no_copy(pattern):
                self._homes[pattern.key] = pattern.near.data
            elif pattern.key not in self._homes:
                buffer = new_buffer(pattern.mesh, program.type_of(self.name), pattern.shape)
                self._homes[pattern.key] = program.add_array(f"{self.name.strip('_')}_home", buffer)
        self._nodes = {pattern.site.path: pattern for pattern in self.patterns}
        body = [self._rewritten(block, (position,)) for position, block in enumerate(program.body)]
        start = self.patterns[0].site.path[0]
        start -= isinstance(program.body[start], Let | While)  # Begin at the statement that decides the block.
        fetches = [self._fetch(pattern) for pattern in self.readers.values()] if self.is_fetched else []
        body[start] = (*itertools.chain(*fetches), *body[start])
        return body

    def _fetch(self, reader: Pattern) -> Blocks:
        place = reader.place(self._homes[reader.key], reader.access.index)
        blocks: Blocks = (replace(reader.move, name=f"fetch_{place.data}", target=place, when=reader.when),)
        for loop in reversed(reader.loops):
            blocks = (replace(loop, body=blocks),)
        return blocks

    def _rewritten(self, block: Block, path: Path) -> Blocks:
        result: list[Block]
        if isinstance(block, Compound):
            body = (self._rewritten(inner, (*path, position)) for position, inner in enumerate(block.body))
            result = [replace(block, body=tuple(itertools.chain(*body)))]
        else:
            result = list(self._moves(self._nodes[path])) if path in self._nodes else [block]
        for writer, updates in self.updates.items():
            is_around = path == writer.site.path[: len(path)]
            if is_around and (block is writer.loops[0] if writer.loops else path == writer.site.path):
                for update in updates:
                    result += update.blocks(self._homes[writer.key], self._homes[update.reader.key])
        return tuple(result)

    def _moves(self, pattern: Pattern) -> Iterator[Block]:
        place = pattern.place(self._homes[pattern.key], pattern.access.index)
        if place.data != pattern.near.data:
            yield pattern.move.with_accesses(lambda access: place if access == pattern.access else access)
        if pattern.is_store and self.is_wanted:
            is_last = all_of(*(equal(loop.variable, loop.stop - 1) for loop in self._idle_loops(pattern)))
            yield from only_if(is_last, [replace(pattern.move, value=self.program.read(place))])
