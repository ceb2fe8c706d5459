"""Applies a description whose supersteps go through one kernel's tiles."""

import math
from dataclasses import replace

from softhier.ir import values
from softhier.ir.blocks import Axis, Block, Blocks, Branch, Loop, Pop, Push, Statement, substituted
from softhier.ir.indices import STEP, ZERO, Index, Symbol, ceil_quotient, maximum, minimum, modulo, substitute
from softhier.ir.nests import used_variables
from softhier.ir.program import Program
from softhier.ir.storage import own
from softhier.ir.values import Access
from softhier.transformations.bsp.description import Send
from softhier.transformations.bsp.schedule import Schedule
from softhier.transformations.bsp.subgraphs import Kernel
from softhier.transformations.bsp.wiring import Payload, Wiring
from softhier.transformations.memory.windows import Operand, Tile, window_variables


class KernelWiring(Wiring):
    def __init__(self, program: Program, kernel: Kernel, schedule: Schedule) -> None:
        super().__init__(program, schedule)
        self.kernel = kernel
        self.statement = replace(kernel.statement, grid=self.grid)
        self.rounds: list[Loop] = []
        self.tile: dict[Symbol, tuple[Index, Index]] = {}
        count = len(self.statement.axes)
        coordinates = schedule.indices(self.description.compute, count)
        for axis, coordinate, span in zip(self.statement.axes, coordinates, schedule.spans(count), strict=True):
            size = kernel.tile[axis.variable]
            if (rounds := ceil_quotient(kernel.extents[axis.variable], size * span)) > 1:
                self.rounds.append(Loop(program.new_variable(f"{axis.variable}_round"), ZERO, ZERO + rounds, ()))
                coordinate += span * self.rounds[-1].variable
            start = axis.start + size * coordinate
            self.tile[axis.variable] = start, maximum(0, minimum(size, axis.stop - start))

    def _tile_in(self, step: Index | int) -> Tile:
        return {
            name: (substitute(start, {STEP: step}), substitute(extent, {STEP: step}))
            for name, (start, extent) in self.tile.items()
        }

    def blocks(self) -> Blocks:
        sends = self.description.communication if self.schedule.steps > 1 else ()
        # The moves of each depth stand inside that many of the rounds' loops.
        before: list[list[Block]] = [[] for _ in range(len(self.rounds) + 1)]
        after: list[list[Block]] = [[] for _ in before]
        transfers: list[tuple[Push, Pop]] = []
        near: dict[tuple[Access, bool], Access] = {}
        fill = self.kernel.fill
        for hold in self.description.distribution:
            operand = self.kernel.find(hold.operand)[0]
            send = next((send for send in sends if self.kernel.find(send.operand)[0] == operand), None)
            capacity = math.prod(operand.lengths(self.kernel.tile))
            buffer = self.add_buffer(operand.data, (capacity,), slots=2 if send else 1)
            first = operand.window(self.program, self._tile_in(0))
            load = self.program.copy(first.local(buffer), first.element, first.axes, self.statement)
            moving = [
                depth + 1 for depth, loop in enumerate(self.rounds) if send or loop.variable in used_variables(load)
            ]
            depth = max(moving, default=0)
            if operand.is_target and fill:
                place, axes = self._run_of(buffer, first.size, ZERO)
                before[depth].append(replace(fill, name=f"fill_{buffer}", target=place, axes=axes, grid=self.grid))
                fill = None
            elif not operand.is_target or self.statement.combine:
                before[depth].append(load)
            if operand.is_target:
                after[depth].append(self.program.copy(first.element, first.local(buffer), first.axes, self.statement))
            current = operand.window(self.program, self.tile) if send else first
            slot = modulo(STEP, 2) if send else ZERO
            near |= {(access, operand.is_target): current.local(buffer, access, slot) for access in operand.accesses}
            if send:
                transfers.append(self._shift(send, operand, buffer, capacity))

        exchange = Branch(self.schedule.steps - 1 > STEP, self.exchange(transfers))
        body: Blocks = (self._compute(near), exchange, *self.synchronization)
        body = (
            (Loop(STEP, ZERO, ZERO + self.schedule.steps, body),)
            if self.schedule.steps > 1
            else substituted(body, {STEP: 0})
        )
        for depth in reversed(range(len(before))):
            body = (*before[depth], *body, *after[depth])
            body = (replace(self.rounds[depth - 1], body=body),) if depth else body
        return (fill, *body) if fill else body

    def _compute(self, near: dict[tuple[Access, bool], Access]) -> Statement:
        """The kernel's own statement on one tile, with its axes counted from zero."""
        point = {name: start + name for name, (start, _) in self.tile.items()}

        def on_tile(leaf: values.Value) -> values.Value:
            if isinstance(leaf, values.Read) and (leaf.access, False) in near:
                return self.program.read(near[leaf.access, False])
            return values.with_indices(leaf, lambda index: substitute(index, point))

        target = self.statement.target
        return replace(
            self.statement,
            target=near.get((target, True), target.with_index(lambda index: substitute(index, point))),
            value=values.with_leaves(self.statement.value, on_tile),
            axes=tuple(Axis(name, ZERO, extent) for name, (_, extent) in self.tile.items()),
        )

    def _run_of(self, buffer: str, length: Index, slot: Index) -> Payload:
        (element,) = window_variables(self.program, 1)
        return own(buffer, (element,), slot), (Axis(element, ZERO, length),)

    def _shift(self, send: Send, operand: Operand, buffer: str, capacity: int) -> tuple[Push, Pop]:
        """The checker has shown that the tile which arrives is the one that the next superstep computes with."""
        leaving, arriving = (
            self._run_of(buffer, operand.window(self.program, self._tile_in(step)).size, modulo(step, 2))
            for step in (STEP, STEP + 1)
        )
        return self.transfer(send, operand.data, [capacity], leaving, lambda sender: arriving)
