"""The nodes of the kernel tree. They are immutable: `dataclasses.replace` returns a changed copy."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from softhier.errors import Source
from softhier.ir import values
from softhier.ir.arrays import Grid
from softhier.ir.indices import ALWAYS, NEVER, ZERO, Condition, Expression, Index, Symbol
from softhier.ir.values import Access, Value

# A row mask and a column mask. A cluster's group consists of the clusters whose row and column agree with its own in
# all bits that the masks have set.
Group = tuple[int, int]
Unit = Literal["scalar", "vector", "mmu", "transposer", "dma", "mover"]
LoopRole = Literal["rolled", "running", "resident", "streaming"]
Change = Callable[[Any], Any]  # a function that changes an index or a condition
# The register through which data reaches control flow and indices. Each cluster has one. The statement right before a
# `Let` or a `While` must write it.
CONTROL = Access("__control", (ZERO,))
ENDLESS = 2**31 - 1  # the `stop` of a `While` that only its condition ends
FARTHEST = 2**61  # the greatest magnitude that a `Let` allows an index from data


@dataclass(frozen=True)
class Axis:
    """One dimension of a statement's iteration space. The variable runs from `start` up to, but excluding, `stop`."""

    variable: Symbol  # the variable that counts along the axis
    start: Index  # the first value
    stop: Index  # the value after the last
    tile: int | None = None  # the tile size, or None if the axis is not tiled
    outer_tiles: tuple[int, ...] = ()  # the sizes of larger tiles around that tile, the outermost first

    @property
    def tiles(self) -> tuple[int, ...]:
        """The tile sizes of all levels, from the outermost to the innermost. It is empty if the axis is not tiled."""
        return (*self.outer_tiles, self.tile) if self.tile else ()

    @functools.cached_property
    def extent(self) -> Index:
        """The number of points, `stop - start`."""
        return self.stop - self.start

    def with_indices(self, change: Change) -> "Axis":
        """Returns a copy with `change` applied to both bounds."""
        return Axis(self.variable, change(self.start), change(self.stop), self.tile, self.outer_tiles)


@dataclass(frozen=True)
class Statement:
    """Assigns `target = value` at every point of the axes, in any order. A statement with axes is a kernel.

    With `combine`, the statement is a reduction, and assigns `target = combine(target, value)`.
    """

    name: str  # the kernel's name, which stays the same through all steps
    target: Access  # the element that is written
    value: Value  # a `Read`, a `Constant`, a `Position` or an `Operation`
    axes: tuple[Axis, ...] = ()  # the iteration space
    combine: str | None = None  # a reduction's operation: add, mul, min, max, and, or, xor
    source: Source = field(default_factory=Source)  # the line of the user's program, for messages
    grid: Grid | None = None  # the rows and columns of clusters that run the statement; None until it is on the mesh
    unit: Unit = "scalar"  # scalar, vector, mmu, transposer, dma or mover
    when: Condition = ALWAYS  # selects the clusters of the grid that run the statement
    overwrites: Condition = NEVER  # where a product on the MMU starts from zero instead of the target's old value
    block_rows: int = 0  # for a product or a stencil on the vector units, the rows that a unit works on at a time
    anchor: int = field(default=0, compare=False, repr=False)  # identifies the SDFG node that the statement came from

    @functools.cached_property
    def reads(self) -> list[Access]:
        """The elements that `value` reads. The target's old value, which a reduction also reads, is not included."""
        return values.reads(self.value)

    @functools.cached_property
    def accesses(self) -> list[Access]:
        """The target and then the reads. A target that is the register CONTROL is left out."""
        return self.reads if self.target == CONTROL else [self.target, *self.reads]

    @functools.cached_property
    def array_names(self) -> frozenset[str]:
        """The arrays that the statement reads or writes."""
        return frozenset(access.data for access in self.accesses)

    @functools.cached_property
    def variables(self) -> list[Symbol]:
        """The variables of the axes."""
        return [axis.variable for axis in self.axes]

    @functools.cached_property
    def parallel_axes(self) -> tuple[Axis, ...]:
        """The axes whose variables appear in the target's index."""
        moving = free_variables(self.target.index)
        return tuple(axis for axis in self.axes if axis.variable in moving)

    @functools.cached_property
    def reduced_axes(self) -> tuple[Axis, ...]:
        """The axes whose variables do not appear in the target's index."""
        return tuple(axis for axis in self.axes if axis not in self.parallel_axes)

    @property
    def is_tiled(self) -> bool:
        """Whether some axis has a tile size. A statement without axes counts as tiled."""
        return not self.axes or any(axis.tile for axis in self.axes)

    def with_indices(self, change: Change) -> Self:
        """Returns a copy with `change` applied to every index, bound and condition."""
        axes = tuple(axis.with_indices(change) for axis in self.axes)
        value = values.with_indices(self.value, change)
        moved = replace(self, target=self.target.with_index(change), value=value, axes=axes, when=change(self.when))
        return moved if self.overwrites == NEVER else replace(moved, overwrites=change(self.overwrites))

    def with_accesses(self, change: Callable[[Access], Access]) -> Self:
        """Returns a copy with `change` applied to every access to memory."""
        target = CONTROL if self.target == CONTROL else change(self.target)
        return replace(self, target=target, value=values.with_accesses(self.value, change))


@dataclass(frozen=True)
class Message:
    """One cluster's end of a transfer through a stream. Where `when` holds, a tile goes to or comes from `peer`.

    With a `group`, a push reaches all other members of the group. With `combine` as well, all other members push to the
    one member that pops, and the network combines their tiles with that member's tile.
    """

    stream: str  # the name of the stream
    tile: Access  # the element of a buffer that is sent or received at each point of the axes
    axes: tuple[Axis, ...]  # the axes of the tile
    peer: tuple[Index, Index]  # the row and the column of the cluster at the other end
    when: Condition  # selects the clusters of the grid that take part
    grid: Grid  # the rows and columns of clusters that run the block
    landing: Access | None = None  # for a push, where the tile goes at the receiver, once that is known
    # For a multicast or a reduction, a row mask and a column mask. The members' rows and columns agree in the bits that
    # the masks have set, so (0, 0) is the whole mesh.
    group: Group | None = None
    combine: str | None = None  # the operation of a reduction in the network

    @property
    def accesses(self) -> list[Access]:
        """The tile, and the landing if it is known."""
        return [self.tile, self.landing] if self.landing else [self.tile]

    def with_indices(self, change: Change) -> Self:
        """Returns a copy with `change` applied to every index, bound and condition."""
        moved = self.with_accesses(lambda access: access.with_index(change))
        axes = tuple(axis.with_indices(change) for axis in self.axes)
        return replace(moved, axes=axes, peer=(change(self.peer[0]), change(self.peer[1])), when=change(self.when))

    def with_accesses(self, change: Callable[[Access], Access]) -> Self:
        """Returns a copy with `change` applied to the tile and to the landing."""
        return replace(self, tile=change(self.tile), landing=change(self.landing) if self.landing else None)


class Push(Message):
    """Sends a tile to the cluster `peer` through a stream, from each cluster for which `when` holds."""


class Pop(Message):
    """Receives the next tile of a stream from the cluster `peer`, on each cluster for which `when` holds."""


class Grant(Message):
    """Gives the sender `peer` a credit: the buffer into which the next tile will be popped is free."""


@dataclass(frozen=True)
class Wait:
    """Waits for all jobs that the cluster has started on a unit, or for all tiles that it has popped from a stream."""

    unit: Unit | None = None  # the unit to wait for
    stream: str | None = None  # the stream to wait for


@dataclass(frozen=True)
class Event:
    """A numbered event, which orders the jobs of two pipelines. A pipeline is a unit with a queue of jobs."""

    pipeline: str  # `mmu`, `vector`, `transposer`, `control`, or a mover such as `l1>l0a`
    number: Index  # the number of the event


class Signal(Event):
    """Makes the event stand for all jobs that the pipeline has been given so far. A pipeline is a unit's job queue."""


class Await(Event):
    """Makes the pipeline's later jobs wait for the jobs that the event stands for. See `Signal`."""


@dataclass(frozen=True)
class Barrier:
    """Makes the clusters wait for one another."""


@dataclass(frozen=True)
class Loop:
    """Runs its body for each value of `range(start, stop, step)`, in order."""

    variable: Symbol  # takes each value in turn
    start: Index  # the first value
    stop: Index  # the end, which is left out
    body: "Blocks"  # what each iteration runs
    step: int = 1  # must be positive
    # A hint for later steps, which changes no result.
    # `rolled`: the iterations were consecutive layers, and are mapped as those layers would be.
    # `running`: the loop is a running softmax, in which an iteration leaves a row unchanged if its last maximum finds
    # only minus infinity in that row.
    # `resident`: the loop's buffers have their slots already, and keep their tiles between iterations.
    # `streaming`: as `resident`, and streams also order the loop's loads and stores, so that those need no barrier.
    role: LoopRole | None = None

    @property
    def keeps_its_tiles(self) -> bool:
        """Whether the loop's buffers keep their tiles from one iteration to the next."""
        return self.role in ("resident", "streaming")


@dataclass(frozen=True)
class While:
    """A loop that counts as `Loop` does, but that also ends if CONTROL is zero before an iteration."""

    variable: Symbol
    start: Index
    stop: Index
    body: "Blocks"
    step: int = 1


@dataclass(frozen=True)
class Let:
    """Runs its body once, with the value of CONTROL for its variable. This is how data becomes an index.

    A value outside `range(start, stop)` is a fault at run time.
    """

    variable: Symbol
    start: Index
    stop: Index
    body: "Blocks"


@dataclass(frozen=True)
class Branch:
    """Runs its body if a condition on indices holds. There is no `else`."""

    condition: Condition
    body: "Blocks"


@dataclass(frozen=True)
class Task:
    """Runs its body on each cluster of a grid independently, so loops and branches may differ between clusters.

    The body holds no message and no barrier. No cluster accesses an element in HBM that another cluster writes.
    """

    grid: Grid
    body: "Blocks"


@dataclass(frozen=True)
class Fused:
    """Asks `Tile` and `Bsp` to map the kernels in its body as one, with their intermediate results in L1.

    The block changes no result.
    """

    body: "Blocks"


Leaf = Statement | Message | Wait | Event | Barrier
Binder = Loop | While | Let  # the blocks that declare a variable
Compound = Binder | Branch | Task | Fused  # the blocks that have a body
Block = Leaf | Compound
Blocks = tuple[Block, ...]


def free_variables(expressions: Iterable[Expression]) -> set[Symbol]:
    return {symbol for expression in expressions for symbol in expression.free_symbols}


def head_variables(block: Compound) -> set[Symbol]:
    """Returns the variables on which the block's bounds or its condition depend."""
    if isinstance(block, Binder):
        return free_variables([block.start, block.stop])
    return set(block.condition.free_symbols) if isinstance(block, Branch) else set()


def only_if(condition: Condition, blocks: Iterable[Block]) -> Blocks:
    """Returns the blocks inside a branch, or the blocks themselves if the condition always holds."""
    return tuple(blocks) if condition == ALWAYS else (Branch(condition, tuple(blocks)),)
