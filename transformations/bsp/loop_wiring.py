"""Applies a description whose supersteps are the iterations of a time loop. The fields stay in L1 throughout."""

import math
from collections.abc import Sequence
from dataclasses import replace

from softhier.ir.blocks import Axis, Block, Blocks, Statement
from softhier.ir.indices import ZERO, Index, Symbol, maximum, minimum, substitute
from softhier.ir.program import Program
from softhier.ir.storage import own, shape_of
from softhier.ir.values import Access
from softhier.transformations.bsp.description import Send
from softhier.transformations.bsp.schedule import Schedule
from softhier.transformations.bsp.subgraphs import TimeLoop, box_of
from softhier.transformations.bsp.wiring import Payload, Transfer, Wiring
from softhier.transformations.canonical.temporaries import is_private
from softhier.transformations.memory.windows import window_variables

Position = dict[Symbol, Index]  # of another cluster


class LoopWiring(Wiring):
    def __init__(self, program: Program, subgraph: TimeLoop, schedule: Schedule) -> None:
        super().__init__(program, schedule)
        self.subgraph = subgraph
        self.block = [range(size) for size in subgraph.tile]
        coordinates = schedule.indices(self.description.compute, len(self.block))
        self.corner = [
            span.start + size * at for span, size, at in zip(subgraph.hull(), subgraph.tile, coordinates, strict=True)
        ]
        self.extended = {
            str(hold.operand): [
                range(-before, size + after)
                for size, (before, after) in zip(subgraph.tile, hold.halo or [(0, 0)] * len(self.block), strict=True)
            ]
            for hold in schedule.held
        }
        self.buffers = {name: self.add_buffer(name, tuple(map(len, box))) for name, box in self.extended.items()}

    def _clipped(
        self,
        part: Sequence[range],
        limits: Sequence[range],
        position: Position | None = None,
        names: Sequence[Symbol] = (),
    ) -> tuple[list[Index], tuple[Axis, ...]]:
        """What lies within the limits of a part of some cluster's block: a point of the whole array, and its axes."""
        point, axes = [], []
        for name, span, limit, corner in zip(
            names or window_variables(self.program, len(part)), part, limits, self.corner, strict=True
        ):
            corner = substitute(corner, position or {})
            start, stop = maximum(span.start, limit.start - corner), minimum(span.stop, limit.stop - corner)
            point.append(corner + start + name)
            axes.append(Axis(name, ZERO, maximum(0, stop - start)))
        return point, tuple(axes)

    def _local(self, field: str, point: Sequence[Index]) -> Access:
        spans = zip(point, self.corner, self.extended[field], strict=True)
        return own(self.buffers[field], tuple(at - corner - span.start for at, corner, span in spans))

    def blocks(self) -> Blocks:
        like = replace(self.subgraph.statements[0], grid=self.grid)
        loads, stores = [], []
        for field, box in self.extended.items():
            if not is_private(self.program, field, self.subgraph.loop.body):
                point, axes = self._clipped(box, [range(length) for length in shape_of(self.program.arrays[field])])
                loads.append(self.program.copy(self._local(field, point), Access(field, tuple(point)), axes, like))
            if field in self.description.collection:
                point, axes = self._clipped(self.block, self.subgraph.hull(field))
                stores.append(self.program.copy(Access(field, tuple(point)), self._local(field, point), axes, like))

        transfers = [(send.operand, self._update(send)) for send in self.schedule.sends]
        body: list[Block] = []
        for statement in self.subgraph.statements:
            body.append(self._compute(statement))
            if exchange := self.exchange([pair for field, pair in transfers if field == statement.target.data]):
                body += [*exchange, *self.synchronization]
        return self.folded([*loads, replace(self.subgraph.loop, body=tuple(body)), *stores])

    def _compute(self, statement: Statement) -> Statement:
        point, axes = self._clipped(self.block, box_of(statement.axes), names=statement.variables)
        fields = {
            access
            for access in statement.accesses
            if any(index.free_symbols & set(statement.variables) for index in access.index)
        }
        at = dict(zip(statement.variables, point, strict=True))
        moved = {access.with_index(lambda index: substitute(index, at)) for access in fields}
        on_block = statement.with_indices(lambda index: substitute(index, at))
        local = on_block.with_accesses(
            lambda access: self._local(access.data, access.index) if access in moved else access
        )
        return replace(local, axes=axes, grid=self.grid)

    def _update(self, send: Send) -> Transfer:
        field = str(send.operand)

        def part_of(position: Position) -> Payload:
            point, axes = self._clipped(send.part, self.subgraph.hull(field), position)
            return self._local(field, point), axes

        stream = self.add_stream(field, send.name, math.prod(map(len, send.part)))
        origin, pops = self.schedule.origin(send)
        arriving = part_of(dict(zip(self.schedule.coordinates, origin, strict=True)))
        return self.transfer(stream, self.sending(send, part_of({})), (arriving, origin, pops))
