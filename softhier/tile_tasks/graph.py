"""What a kernel's function has said: tasks in loops, and the order between them."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from softhier.errors import Source, TileTaskError
from softhier.ir.blocks import Statement
from softhier.ir.indices import NEVER, Condition, Index, Symbol
from softhier.ir.values import Position, parts
from softhier.tile_tasks.views import Need, View


@dataclass(frozen=True)
class Job:
    """A barrier, if it is nothing else."""

    verb: str
    read: tuple[View, ...] = ()
    written: tuple[View, ...] = ()
    needs: tuple[Need, ...] = ()

    @property
    def views(self) -> tuple[View, ...]:
        return *self.written, *self.read

    @property
    def indices(self) -> list[Index]:
        """All that may differ between clusters and iterations."""
        return [index for view in self.views for index in (*view.corner, view.slot, *view.shape)]


@dataclass(frozen=True, kw_only=True)
class Work(Job):
    """What one cluster does on its own."""

    statement: Statement
    starts_anew: Condition = NEVER  # of a product: where it starts from zero

    @property
    def indices(self) -> list[Any]:
        as_data = (part.index for part in parts(self.statement.value) if isinstance(part, Position))
        return [*super().indices, self.starts_anew, *as_data]


@dataclass(frozen=True, kw_only=True)
class Messaging(Job):
    """A send or a receive."""

    peer: tuple[Index, ...]
    tag: Hashable

    @property
    def indices(self) -> list[Index]:
        return [*super().indices, *self.peer]


@dataclass(frozen=True, kw_only=True)
class Multicast(Job):
    """`root` has the root's value for each coordinate in which a group's clusters differ."""

    root: tuple[tuple[Symbol, Index], ...]

    @property
    def indices(self) -> list[Index]:
        return [*super().indices, *(at for _, at in self.root)]


@dataclass(eq=False)
class Item:
    source: Source
    loops: tuple["Scope", ...]  # around it, from the kernel itself in
    position: int  # in the last of them

    def error(self, problem: str) -> TileTaskError:
        return TileTaskError(self.source.annotate(problem))

    def within(self, scope: "Scope") -> "Item":
        """The item of that scope that is this one, or holds it."""
        return (*self.loops, self)[len(scope.loops) + 1]


@dataclass(eq=False)
class TileTask(Item):
    job: Job
    when: Condition

    def __str__(self) -> str:
        return f"the {self.job.verb} at {self.source}"


@dataclass(eq=False)
class Scope(Item):
    """A loop. The kernel itself is one that runs once."""

    variable: Symbol
    count: int
    items: list[Item] = field(default_factory=list)

    def __str__(self) -> str:
        return f"the loop at {self.source}"

    @property
    def tasks(self) -> Iterator[TileTask]:
        for item in self.items:
            yield from item.tasks if isinstance(item, Scope) else [item] if isinstance(item, TileTask) else []


class Edge(NamedTuple):
    """`after` waits for `before`, as it was `distance` iterations earlier of the loops that both are in."""

    before: TileTask
    after: TileTask
    distance: int

    @property
    def scope(self) -> Scope:
        return [ours for ours, theirs in zip(self.before.loops, self.after.loops, strict=False) if ours is theirs][-1]
