"""What rewiring a kernel and rewiring a time loop share: buffers, streams and the exchange of tiles."""

import math
from collections.abc import Callable, Iterable

from softhier.ir.blocks import Axis, Barrier, Blocks, Pop, Push
from softhier.ir.indices import COL, ROW, Index, Symbol
from softhier.ir.program import Program
from softhier.ir.storage import new_buffer, new_stream
from softhier.ir.values import Access
from softhier.transformations.bsp.description import Send
from softhier.transformations.bsp.schedule import Schedule

Position = dict[Symbol, Index]
HERE: Position = {ROW: ROW, COL: COL}
Payload = tuple[Access, tuple[Axis, ...]]


class Wiring:
    def __init__(self, program: Program, schedule: Schedule) -> None:
        self.program, self.schedule = program, schedule
        self.description = schedule.description
        self.grid = (int(self.description.grid[0]), int(self.description.grid[1]))
        chosen = self.description.synchronize
        self.has_barriers = not program.machine.noc.flow_control if chosen is None else chosen

    def add_buffer(self, array: str, slot_shape: tuple[int, ...], slots: int = 1) -> str:
        buffer = new_buffer(self.program.machine.mesh.shape, self.program.type_of(array), slot_shape, slots)
        if purpose := self.program.arrays[array].location.get("purpose"):
            buffer.location["purpose"] = purpose
        return self.program.add_array(f"{array.strip('_')}_l1", buffer)

    def transfer(
        self, send: Send, array: str, shape: Iterable[int], leaving: Payload, arriving: Callable[[Position], Payload]
    ) -> tuple[Push, Pop]:
        """Both ends of a new stream. `arriving` gives the tile's place here, for the position of its sender."""
        descriptor = new_stream(
            self.program.machine.mesh.shape, self.program.type_of(array), math.prod(shape), not self.has_barriers
        )
        if not send.name.isidentifier():
            raise self.schedule.error(f"a stream's name must be an identifier, not {send.name!r}")
        stream = self.program.add_array(f"{array.strip('_')}_{send.name}", descriptor)
        to, origin = self.schedule.indices(send.to, 2), self.schedule.sender(send)
        landing = arriving({ROW: origin[0], COL: origin[1]})
        return (
            Push(stream, *leaving, (to[0], to[1]), self.schedule.is_on_grid(to), self.grid),
            Pop(stream, *landing, (origin[0], origin[1]), self.schedule.is_on_grid(origin), self.grid),
        )

    @staticmethod
    def exchange(transfers: list[tuple[Push, Pop]]) -> Blocks:
        return (*(push for push, _ in transfers), *(pop for _, pop in transfers))

    @property
    def synchronization(self) -> Blocks:
        wanted = self.description.synchronize or (self.has_barriers and self.description.communication)
        return (Barrier(),) if wanted else ()
