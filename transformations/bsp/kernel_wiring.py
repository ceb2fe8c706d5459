"""Applies a description whose supersteps go through one kernel's tiles."""

import math
from dataclasses import replace

from softhier.ir import values
from softhier.ir.affine import ceil_quotient, digits, indicator
from softhier.ir.arrays import own
from softhier.ir.blocks import Axis, Block, Blocks, Loop, Statement, free_variables
from softhier.ir.indices import (
    ALWAYS,
    STEP,
    ZERO,
    Index,
    Symbol,
    all_of,
    any_of,
    below,
    maximum,
    minimum,
    modulo,
    substitute,
)
from softhier.ir.program import Program
from softhier.ir.rewriting import substituted
from softhier.ir.values import Access
from softhier.ir.walking import statements
from softhier.transformations.analysis.axes import K
from softhier.transformations.analysis.windows import Operand, Tile, Window, window_variables
from softhier.transformations.bsp.assembly import Assembly
from softhier.transformations.bsp.clipping import clipped, meets, unless_empty
from softhier.transformations.bsp.collectives import Collective
from softhier.transformations.bsp.description import Load, Send
from softhier.transformations.bsp.supply import KernelSchedule, Supply
from softhier.transformations.bsp.wiring import Payload, Transfer, Wiring, guarded, on_tile
from softhier.transformations.subgraphs.domain import kernel_domain, within_bounds, worth_clipping


class KernelWiring(Wiring):
    """If the target is not held, `blocks` leaves the kernel's fill to the caller."""

    schedule: KernelSchedule

    def __init__(self, program: Program, schedule: KernelSchedule) -> None:
        super().__init__(program, schedule)
        self.kernel = kernel = schedule.kernel
        self.statement = replace(kernel.statement, grid=self.grid)
        self.domain = kernel_domain(program, kernel)
        self.assembly = Assembly(program, kernel.sources, self.statement, kernel.ranges)
        self.rounds: list[Loop] = []
        self.summing: Loop | None = None  # that of the rounds which goes through the reduced axes
        numbers: dict[Symbol, Index] = {}
        for group in schedule.round_order:
            names, number, span = schedule.axes[group], schedule.compute[group], schedule.spans[group]
            counts = [ceil_quotient(kernel.extents[name], kernel.tile[name]) for name in names]
            if (rounds := ceil_quotient(math.prod(counts), span)) > 1:
                self.rounds.append(Loop(program.new_variable(f"{names[-1]}_round"), ZERO, ZERO + rounds, ()))
                number += span * self.rounds[-1].variable
                self.summing = self.rounds[-1] if group == K else None
            numbers |= zip(names, digits(number, counts), strict=False)
        self.tile: dict[Symbol, tuple[Index, Index]] = {}
        for axis in self.statement.axes:
            size = kernel.tile[axis.variable]
            start = axis.start + size * numbers[axis.variable]
            self.tile[axis.variable] = start, maximum(0, minimum(size, axis.stop - start))

    def _window(self, operand: Operand, step: Index | int) -> Window:
        tile: Tile = {
            name: (substitute(start, {STEP: step}), substitute(extent, {STEP: step}))
            for name, (start, extent) in self.tile.items()
        }
        return operand.window(self.program, tile)

    def blocks(self) -> Blocks:
        # What stands inside that many of the rounds' loops. The last entry is the superstep's own.
        before: list[list[tuple[Supply, str]]] = [[] for _ in range(len(self.rounds) + 2)]
        near: dict[tuple[Access, bool], Access] = {}
        for supply in (*self.schedule.supplies, *self._own_loads()):
            operand, stays = supply.operand, self.schedule.stays(supply)
            buffer = self.add_buffer(operand.data, (self._capacity(supply),), supply.slots)
            window = self._window(supply.operand, 0 if stays else STEP)
            used = free_variables([*window.element.index, *(axis.stop for axis in window.axes)])
            moving = [depth + 1 for depth, loop in enumerate(self.rounds) if loop.variable in used]
            before[max(moving, default=0) if stays else -1].append((supply, buffer))
            slot = modulo(STEP, supply.slots)
            near |= {(access, operand.is_target): window.local(buffer, access, slot) for access in operand.accesses}

        arriving = self._distribution(before[-1], STEP)
        shifts = [self._shift(send, supply, buffer) for supply, buffer in before[-1] for send in supply.sends]
        has_work = self.schedule.condition(self.description.active) & meets(
            self.domain.terms, self.tile, self.kernel.tile
        )
        compute = guarded(on_tile(self.statement, self.tile, near), has_work)
        body: Blocks = (*arriving, *compute, *self.exchange(shifts), *self.synchronization)
        steps = Loop(STEP, ZERO, ZERO + self.schedule.steps, body)
        # A tile that travels needs every superstep, also those in which nobody computes with it.
        body = (steps if self.schedule.sends else self._clipped(steps, [], is_summing=True),)
        body = body if steps.stop > 1 else substituted(steps.body, {STEP: 0})
        for depth in reversed(range(len(self.rounds) + 1)):
            reads = [(supply, buffer) for supply, buffer in before[depth] if not supply.operand.is_target]
            for supply, buffer in before[depth]:
                body = self._around(body, supply, buffer) if supply.operand.is_target else body
            body = (*substituted(self._distribution(reads, 0), {STEP: 0}), *body)
            if depth:
                loop = self.rounds[depth - 1]
                body = (self._clipped(replace(loop, body=body), [*self.rounds[depth:], steps], loop is self.summing),)
        extents = (axis.extent for axis in self.statement.parallel_axes)
        return unless_empty(extents, self.folded((*self.assembly.first, *body)), self.kernel.ranges)

    def _clipped(self, loop: Loop, inner: list[Loop], is_summing: bool) -> Loop:
        """A loop through the terms of a sum follows their domain, and any other that of the results."""
        domain, statement = worth_clipping(self.domain, self.kernel), self.statement
        terms = domain.terms & within_bounds(statement.axes if statement.reduced_axes else ())
        results = domain.results & within_bounds(statement.parallel_axes)
        is_live, is_stored = (self.anywhere(meets(own, self.tile, self.kernel.tile), inner) for own in (terms, results))
        if not is_summing or not statement.reduced_axes:
            return clipped(loop, is_stored)
        # The results of a round may have to be stored even though it has no terms.
        of_round = [
            part for part in is_live.conjuncts if not part.has(loop.variable) and part not in is_stored.conjuncts
        ]
        loop = clipped(loop, is_live)
        return replace(loop, stop=loop.stop * indicator(all_of(*of_round))) if self.rounds else loop

    def _own_loads(self) -> list[Supply]:
        """For the operands that the description leaves out, and that MemoryMoves would not load as they are wanted."""
        supplied = [supply.operand for supply in self.schedule.supplies]
        return [
            Supply(operand, [], [Load(operand.data, (), self.description.active)])
            for operand in self.kernel.operands[:-1]
            if (operand.order is not None or self.kernel.source_of(operand)) and operand not in supplied
        ]

    def _capacity(self, supply: Supply) -> int:
        return math.prod(supply.operand.lengths(self.kernel.tile))

    def _run_of(self, supply: Supply, buffer: str, step: Index | int) -> Payload:
        """The checker has shown that a tile which arrives is the one that its superstep computes with."""
        (element,) = window_variables(self.program, 1)
        return own(buffer, (element,), modulo(step, supply.slots)), (
            Axis(element, ZERO, self._window(supply.operand, step).size),
        )

    def _distribution(self, supplies: list[tuple[Supply, str]], step: Index | int) -> Blocks:
        loads: list[Block] = []
        stages: list[list[Transfer | Loop]] = [
            [] for _ in range(max((len(s.multicasts) for s, _ in supplies), default=0))
        ]
        for supply, buffer in supplies:
            window = self._window(supply.operand, step)
            place = window.local(buffer, slot=modulo(step, supply.slots))
            if supply.loads:
                when = any_of(*(self.schedule.condition(load.when) for load in supply.loads))
                loads += self.assembly.load(supply.operand, window, place, when, self.kernel.tile)
            for stage, action in zip(stages, supply.multicasts, strict=False):
                groups = Collective(self, action, supply.operand.data, self._capacity(supply))
                stage.append(groups.multicast(self._run_of(supply, buffer, step), self.schedule.condition(action.when)))
        for stage in stages:
            loads += self.exchange(found for found in stage if not isinstance(found, Loop))
            loads += [loop for loop in stage if isinstance(loop, Loop)]
        return tuple(loads)

    def _shift(self, send: Send, supply: Supply, buffer: str) -> Transfer:
        stream = self.add_stream(supply.operand.data, send.name, self._capacity(supply) * (send.depth or send.delay))
        in_time = below(STEP, self.schedule.steps - send.delay)
        leaving, to, pushes = self.sending(send, self._run_of(supply, buffer, STEP))
        origin, pops = self.schedule.origin(send)
        arriving = self._run_of(supply, buffer, STEP + send.delay)
        return self.transfer(stream, (leaving, to, pushes & in_time), (arriving, origin, pops & in_time))

    def _around(self, body: Blocks, supply: Supply, buffer: str) -> Blocks:
        """Starts the target's tile before the body, and collects it afterwards."""
        statement, fill, window = self.statement, self.kernel.fill, self._window(supply.operand, 0)
        run = self._run_of(supply, buffer, 0)
        finish = self._finish(buffer, window)
        if not statement.combine:
            return (*body, *finish)
        neutral = values.identity(statement.combine, statement.value.dtype)
        clear = Statement(f"fill_{buffer}", run[0], neutral, run[1], None, statement.source, self.grid)
        load = self.program.copy(window.local(buffer), window.element, window.axes, statement)
        start = replace(clear, value=fill.value) if fill else load
        if not (reduction := self.schedule.reduction):
            return (start, *body, *finish)
        groups = Collective(self, reduction, supply.operand.data, self._capacity(supply))
        is_root = substitute(groups.is_root, {STEP: 0})
        counts_once = start.value != neutral and (not fill or statement.combine in ("add", "mul"))
        others = [replace(clear, name=f"clear_{buffer}", when=~is_root)] if counts_once else []
        joining = substituted(groups.reduction(run, statement), {STEP: 0})
        return (
            *others,
            replace(start, when=is_root if others else ALWAYS),
            *body,
            *joining,
            *(replace(step, when=is_root) for step in finish),
        )

    def _finish(self, buffer: str, window: Window) -> list[Statement]:
        """What takes the target's tile to HBM, by way of the epilogue."""
        program, epilogue = self.program, self.kernel.epilogue
        if not epilogue:
            return [program.copy(window.element, window.local(buffer), window.axes, self.statement)]

        def buffer_for(operand: Operand) -> str:
            return self.add_buffer(operand.data, (math.prod(operand.lengths(self.kernel.tile)),))

        loads = []
        near: dict[tuple[Access, bool], Access] = {}
        for operand in epilogue.loads:
            box, place = self._window(operand, 0), buffer_for(operand)
            loads.append(program.copy(box.local(place), box.element, box.axes, self.statement))
            near |= {(access, False): box.local(place, access) for access in operand.accesses}
        buffers = {self.statement.target.data: buffer} | {
            operand.data: buffer_for(operand) for operand in epilogue.own_targets
        }
        tile, work, stores = {axis.variable: self.tile[axis.variable] for axis in self.statement.parallel_axes}, [], {}
        for statement in (self.statement, *epilogue.statements):
            target = statement.target
            box, place = self._window(epilogue.targets[target.data], 0), buffers[epilogue.places[target.data]]
            near[target, True] = box.local(place, target)
            if statement is not self.statement:
                work += statements(substituted([on_tile(replace(statement, grid=self.grid), tile, near)], {STEP: 0}))
            near[target, False] = near[target, True]
            stores[target.data] = program.copy(box.element, box.local(place), box.axes, self.statement)
        return [*loads, *work, *(stores[name] for name in epilogue.stored)]
