"""Applies a description whose supersteps are the iterations of a stencil. Its fields stay in L1 for a whole visit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from softhier.ir.arrays import Array
from softhier.ir.blocks import Barrier, Block, Blocks, Loop, Statement, only_if
from softhier.ir.indices import ALWAYS, ZERO, Condition, Symbol, below, equal, minimum, modulo
from softhier.ir.program import Program
from softhier.ir.rewriting import substituted, tidied
from softhier.ir.values import Access
from softhier.transformations.analysis.windows import window_variables
from softhier.transformations.bsp.frame import Cut, Frame
from softhier.transformations.bsp.stencil_schedule import StencilSchedule
from softhier.transformations.bsp.sweeps import Sweeps
from softhier.transformations.bsp.wiring import Wiring
from softhier.transformations.stencils.blocking import boxes_of
from softhier.transformations.subgraphs.boxes import Box, Offset, around, common, moved, without


class StencilWiring(Wiring):
    """The visits to HBM, the windows, and the loads and stores around the sweeps."""

    schedule: StencilSchedule

    def __init__(self, program: Program, schedule: StencilSchedule) -> None:
        super().__init__(program, schedule)
        self.stencil, self.blocking = schedule.stencil, schedule.blocking
        self.visit, self.round = program.new_variable("visit"), program.new_variable("window")
        team, *tile = schedule.compute
        self.frame = Frame(self.blocking, tile, team + self.blocking.teams * self.round)
        self.sweeps = Sweeps(self, schedule, self.frame)
        self.twins = {name: self._add_twin(name) for name in self.stencil.fields if self.blocking.has_twin(name)}

    def _add_twin(self, name: str) -> str:
        array = self.program.arrays[name]
        return self.program.add_array(f"{name.strip('_')}_twin", Array(array.dtype, array.shape))

    def blocks(self) -> Blocks:
        visits, results = self.blocking.visits, self.stencil.results
        loads = [block for name in self.stencil.fields for block in self._loads(name)]
        stores = [block for name in results for block in self._stores(name)]
        body = _repeated(self.round, range(self.blocking.rounds), (*loads, *self._iterations(), *stores))
        body = _repeated(self.visit, visits, (*body, *([Barrier()] if self.twins else [])))
        return self.folded(tidied(body, {**self.stencil.ranges, **self.schedule.ranges}))

    def _iterations(self) -> Blocks:
        loop, depth, body = self.stencil.loop, self.blocking.depth, self.sweeps.iteration()
        if loop is None:
            sweeps = body
        elif depth >= (self.stencil.iterations or 0):
            sweeps = (replace(loop, body=body),)
        else:
            done, left = depth * self.visit, self.stencil.iterations - depth * self.visit
            time = {loop.variable: loop.start + loop.step * (done + loop.variable)}
            sweeps = (Loop(loop.variable, ZERO, minimum(depth, left), substituted(body, time)),)
        return only_if(below(-1, self.visit), (*self.sweeps.prologue(), *sweeps))

    def _homes(self, name: str, is_store: bool) -> list[tuple[str, Condition]]:
        """Which array has the field in which visits."""
        if name not in self.twins:
            return [(name, ALWAYS)]
        parity = modulo(self.visit - self.blocking.visits.start + int(is_store), 2)
        return [(name, equal(parity, 0)), (self.twins[name], equal(parity, 1))]

    def _loads(self, name: str) -> Iterator[Block]:
        """What another cluster writes comes from that one, unless there are twins: it may be stored by now."""
        stencil, blocking, extended = self.stencil, self.blocking, self.sweeps.extended[name]
        for image, shift in boxes_of([blocking.images(name, at) for at in range(stencil.rank)]):
            constant = [image]
            if name in stencil.written:
                written = common(image, moved(stencil.hull(name), shift))
                constant = list(without(image, written))
                if not stencil.fields[name].is_fresh and (name in self.twins or not any(shift)):
                    part, wanted = extended if name in self.twins else self.schedule.block, blocking.loaded(name)
                    for array, when in self._homes(name, is_store=False):
                        yield from only_if(when, self._load(name, array, part, common(written, wanted), shift))
            for box in constant:
                if reads := [(at, found) for at, needed in blocking.needed(name) if all(found := common(needed, box))]:
                    part = around(moved(self.schedule.block, offset) for offset, _ in reads)
                    yield from self._load(name, name, part, around(found for _, found in reads), shift)

    def _load(self, name: str, array: str, part: Box, positions: Box, shift: Offset) -> list[Statement]:
        if not (cut := self.frame.cut(part, positions, window_variables(self.program, len(part)))):
            return []
        return [self._move(self.sweeps.local(name, cut.point), self._element(name, array, cut, shift), cut)]

    def _stores(self, name: str) -> Iterator[Block]:
        block, blocking = self.schedule.block, self.blocking
        names = window_variables(self.program, len(block))
        if cut := self.frame.cut(block, self.stencil.hull(name), names, blocking.first_core):
            is_due = equal(self.visit, blocking.visits[-1]) if self.stencil.fields[name].is_fresh else ALWAYS
            for array, when in self._homes(name, is_store=True):
                element = self._element(name, array, cut, (0,) * len(block))
                yield from only_if(when & is_due, [self._move(element, self.sweeps.local(name, cut.point), cut)])

    def _element(self, name: str, array: str, cut: Cut, shift: Sequence[int]) -> Access:
        places = zip(self.frame.position(cut.point), self.stencil.fields[name].box, shift, strict=True)
        return Access(array, tuple(at - span.start - by for at, span, by in places))

    def _move(self, target: Access, origin: Access, cut: Cut) -> Statement:
        like = replace(self.stencil.statements[0], grid=self.grid, when=cut.when)
        return self.program.copy(target, origin, cut.axes, like)


def _repeated(variable: Symbol, values: range, body: Blocks) -> Blocks:
    if len(values) == 1:
        return substituted(body, {variable: values[0]})
    return (Loop(variable, ZERO + values.start, ZERO + values.stop, body),)
