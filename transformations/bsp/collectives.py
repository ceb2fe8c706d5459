"""Multicasts and reductions: in the network where it can reach the group, and as a binary tree of streams elsewhere."""

from dataclasses import replace

from softhier.ir.blocks import Blocks, Loop, Statement
from softhier.ir.indices import (
    ZERO,
    Condition,
    Index,
    below,
    digits,
    equal,
    modulo,
    negated,
    power_of_two,
    row_major,
)
from softhier.ir.storage import own
from softhier.ir.values import Operation, size_of
from softhier.transformations.bsp.description import Multicast, Reduce
from softhier.transformations.bsp.schedule import Schedule
from softhier.transformations.bsp.wiring import Payload, Transfer, Wiring


def reduces_in_network(schedule: Schedule, action: Reduce, statement: Statement) -> bool:
    can_combine = statement.combine in ("add", "max") and size_of(statement.value.dtype) == 2
    return (
        can_combine and schedule.machine.noc.reduction and schedule.has_credits and schedule.masks(action) is not None
    )


class Collective:
    """One action's groups. A member's distance counts from its root, and wraps around."""

    def __init__(self, wiring: Wiring, action: Multicast | Reduce, array: str, capacity: int) -> None:
        self.wiring, self.schedule, self.action = wiring, wiring.schedule, action
        self.array, self.capacity = array, capacity
        along = self.schedule.along(action)
        self.lengths, self.size = list(along.values()), self.schedule.group_size(action)
        self.root = self.schedule.member(action, action.root)
        self.rank = row_major(list(along), self.lengths)
        root_rank = row_major(self.schedule.indices(action.root, len(along)), self.lengths)
        self.is_root: Condition = equal(self.rank, root_rank)
        self.distance = modulo(self.rank - root_rank, self.size)

    def _member(self, further: Index) -> tuple[Index, ...]:
        """`further` is no less than minus the group's size."""
        at = dict(zip(self.action.along, digits(modulo(self.rank + further, self.size), self.lengths), strict=True))
        return tuple(at.get(name, name) for name in self.schedule.coordinates)

    def _levels(self) -> tuple[Loop, Index]:
        level = self.wiring.program.new_variable("level")
        return Loop(level, ZERO, ZERO + (self.size - 1).bit_length(), ()), power_of_two(level)

    def multicast(self, tile: Payload, when: Condition) -> Transfer | Loop:
        stream = self.wiring.add_stream(self.array, "stream", self.capacity)
        if masks := self.schedule.masks(self.action):
            sending, receiving = (tile, self.root, when & self.is_root), (tile, self.root, when & negated(self.is_root))
            push, pop = self.wiring.transfer(stream, sending, receiving)
            return replace(push, group=masks), pop
        levels, reach = self._levels()
        gives = when & below(self.distance, reach) & below(self.distance + reach, self.size)
        takes = when & below(reach - 1, self.distance) & below(self.distance, 2 * reach)
        transfer = self.wiring.transfer(stream, (tile, self._member(reach), gives), (tile, self._member(-reach), takes))
        return replace(levels, body=self.wiring.exchange([transfer]))

    def reduction(self, tile: Payload, statement: Statement) -> Blocks:
        """Leaves the total at the root."""
        wiring, program = self.wiring, self.wiring.program
        assert isinstance(self.action, Reduce)
        assert statement.combine
        if reduces_in_network(self.schedule, self.action, statement):
            stream = wiring.add_stream(self.array, "parts", self.capacity * (self.size - 1))
            ends = wiring.transfer(stream, (tile, self.root, negated(self.is_root)), (tile, self.root, self.is_root))
            return tuple(
                replace(end, group=self.schedule.masks(self.action), combine=statement.combine) for end in ends
            )
        total, axes = tile
        part = own(wiring.add_buffer(self.array, (self.capacity,), suffix="part"), (axes[0].variable,))
        levels, reach = self._levels()
        gives = equal(modulo(self.distance, 2 * reach), reach)
        takes = equal(modulo(self.distance, 2 * reach), 0) & below(self.distance + reach, self.size)
        stream = wiring.add_stream(self.array, "parts", self.capacity)
        transfer = wiring.transfer(
            stream, (tile, self._member(-reach), gives), ((part, axes), self._member(reach), takes)
        )
        value = Operation(statement.combine, (program.read(total), program.read(part)), statement.value.dtype)
        join = Statement(f"join_{part.data}", total, value, axes, None, statement.source, wiring.grid, when=takes)
        return (replace(levels, body=(*transfer, join)),)
