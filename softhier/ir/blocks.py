"""An SDFG's structure as a tree of plain values.

A pass reads this view from the graph, changes it and writes it back. It holds nothing that the graph does not.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeGuard

from softhier.errors import Source
from softhier.ir import values
from softhier.ir.indices import (
    ALWAYS,
    COL,
    NEVER,
    ROW,
    ZERO,
    Condition,
    Index,
    Ranges,
    Symbol,
    bounds,
    narrowed,
    substitute,
    tighten,
)
from softhier.ir.values import Access, Value

Grid = tuple[int, int]
Group = tuple[int, int]  # the clusters whose row and column have the own one's bits wherever these masks have a one
Unit = Literal["scalar", "vector", "mmu", "transposer", "dma", "mover"]
Change = Callable[[Index], Index]
# The one way from data to control flow: a register of each cluster, written right before a Let or a While reads it.
CONTROL = Access("__control", (ZERO,))


@dataclass(frozen=True)
class Axis:
    """One dimension of a map."""

    variable: Symbol
    start: Index
    stop: Index
    tile: int | None = None

    @property
    def extent(self) -> Index:
        return self.stop - self.start

    def with_indices(self, change: Change) -> "Axis":
        return replace(self, start=change(self.start), stop=change(self.stop))


@dataclass(frozen=True)
class Statement:
    """`target = value` at every point of the axes, in any order; with `combine`, `target = target <combine> value`."""

    name: str
    target: Access
    value: Value
    axes: tuple[Axis, ...] = ()
    combine: str | None = None
    source: Source = field(default_factory=Source)
    grid: Grid | None = None  # the clusters that run it, once it is on the mesh
    unit: Unit = "scalar"
    when: Condition = ALWAYS  # which of those clusters do
    overwrites: Condition = NEVER  # where a product on the MMU starts from zero, and not from the target's old value
    block_rows: int = 0  # of a product on the vector units: how many rows' sums stay in registers at a time

    @functools.cached_property
    def reads(self) -> list[Access]:
        """Without the target's old value, which `combine` reads."""
        return values.reads(self.value)

    @property
    def accesses(self) -> list[Access]:
        """Those to memory."""
        return self.reads if self.target == CONTROL else [self.target, *self.reads]

    @property
    def variables(self) -> list[Symbol]:
        return [axis.variable for axis in self.axes]

    @property
    def parallel_axes(self) -> tuple[Axis, ...]:
        """Those along which the target moves."""
        moving = free_variables(self.target.index)
        return tuple(axis for axis in self.axes if axis.variable in moving)

    @property
    def reduced_axes(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis not in self.parallel_axes)

    @property
    def is_tiled(self) -> bool:
        return not self.axes or any(axis.tile for axis in self.axes)

    def with_indices(self, change: Change) -> Self:
        axes = tuple(axis.with_indices(change) for axis in self.axes)
        value = values.with_indices(self.value, change)
        moved = replace(self, target=self.target.with_index(change), value=value, axes=axes, when=change(self.when))
        return moved if self.overwrites == NEVER else replace(moved, overwrites=change(self.overwrites))

    def with_accesses(self, change: Callable[[Access], Access]) -> Self:
        target = CONTROL if self.target == CONTROL else change(self.target)
        return replace(self, target=target, value=values.with_accesses(self.value, change))


@dataclass(frozen=True)
class Message:
    """One cluster's end of a transfer through a stream: where `when` holds, a tile goes to or comes from `peer`.

    With `group`, a push reaches all other members. With `combine` too, all others push to the one that pops, and the
    network combines their tiles with its own.
    """

    stream: str
    tile: Access
    axes: tuple[Axis, ...]
    peer: tuple[Index, Index]
    when: Condition
    grid: Grid
    landing: Access | None = None  # of a push, once it is known: the tile's place at the receiver
    group: Group | None = None
    combine: str | None = None

    @property
    def accesses(self) -> list[Access]:
        return [self.tile, self.landing] if self.landing else [self.tile]

    def with_indices(self, change: Change) -> Self:
        moved = self.with_accesses(lambda access: access.with_index(change))
        axes = tuple(axis.with_indices(change) for axis in self.axes)
        return replace(moved, axes=axes, peer=(change(self.peer[0]), change(self.peer[1])), when=change(self.when))

    def with_accesses(self, change: Callable[[Access], Access]) -> Self:
        return replace(self, tile=change(self.tile), landing=change(self.landing) if self.landing else None)


class Push(Message):
    """Appends the tile to the peer's stream."""


class Pop(Message):
    """Moves the first tile of the cluster's own stream into place."""


class Grant(Message):
    """Tells the peer that the place of the next popped tile is free."""


@dataclass(frozen=True)
class Wait:
    """For all that the cluster has started on a unit, or has popped from a stream."""

    unit: Unit | None = None
    stream: str | None = None


@dataclass(frozen=True)
class Event:
    """Orders the jobs of two pipelines: `mmu`, `vector`, `transposer`, a mover such as `l1>l0a`, or `control`."""

    pipeline: str
    number: Index


class Signal(Event):
    """From here on, the event stands for all that the pipeline has been given."""


class Await(Event):
    """The pipeline's later jobs wait for what the event stands for."""


@dataclass(frozen=True)
class Barrier:
    pass


@dataclass(frozen=True)
class Loop:
    variable: Symbol
    start: Index
    stop: Index
    body: tuple["Block", ...]
    step: int = 1  # positive


@dataclass(frozen=True)
class While(Loop):
    """A loop that also ends if CONTROL is zero before an iteration."""


@dataclass(frozen=True)
class Let(Loop):
    """Runs once, with CONTROL's value for its variable. It is a fault if that is outside the range."""


@dataclass(frozen=True)
class Task(Loop):
    """Each cluster of a grid runs the body on its own, where loops and branches may differ between the clusters.

    It holds no message and no barrier, and no cluster touches in HBM what another writes. Its loop is over the rows.
    """

    cols: int = 1

    @classmethod
    def on(cls, grid: Grid, body: Iterable["Block"]) -> "Task":
        return cls(ROW, ZERO, ZERO + grid[0], tuple(body), cols=grid[1])

    @property
    def grid(self) -> Grid:
        return int(self.stop), self.cols


@dataclass(frozen=True)
class Fused(Loop):
    """Runs once. Its kernels are to go on the mesh together, and to hand their results on in L1."""


@dataclass(frozen=True)
class Branch:
    condition: Condition
    body: tuple["Block", ...]


Leaf = Statement | Message | Wait | Event | Barrier
Block = Leaf | Loop | Branch
Blocks = tuple[Block, ...]


@dataclass(frozen=True)
class Site:
    """A leaf and what stands around it."""

    leaf: Leaf
    path: tuple[int, ...]  # its position in each enclosing body
    loops: tuple[Loop, ...]
    condition: Condition
    ranges: Ranges  # of the loops' variables and the mesh position


def free_variables(indices: Iterable[Index]) -> set[Symbol]:
    return {symbol for index in indices for symbol in index.free_symbols}


def inside(ranges: Ranges, *dimensions: Loop | Axis) -> dict[Symbol, tuple[int, int]]:
    """The ranges with those of more loops or axes added. One that never runs counts as running once."""
    result = dict(ranges)
    for dimension in dimensions:
        result |= {COL: (0, dimension.cols - 1)} if isinstance(dimension, Task) else {}
        low = bounds(dimension.start, result)[0]
        result[dimension.variable] = low, max(low, bounds(dimension.stop, result)[1] - 1)
    return result


def on_grid(ranges: Ranges, grid: Grid | None) -> dict[Symbol, tuple[int, int]]:
    return {**ranges, ROW: (0, grid[0] - 1), COL: (0, grid[1] - 1)} if grid else dict(ranges)


def sites(blocks: Iterable[Block], ranges: Ranges | None = None) -> Iterator[Site]:
    """Every leaf, in program order."""
    for position, block in enumerate(blocks):
        outer = ranges or {}
        if isinstance(block, Loop):
            for site in sites(block.body, inside(outer, block)):
                yield replace(site, path=(position, *site.path), loops=(block, *site.loops))
        elif isinstance(block, Branch):
            for site in sites(block.body, outer):
                yield replace(site, path=(position, *site.path), condition=block.condition & site.condition)
        else:
            yield Site(block, (position,), (), ALWAYS, on_grid(outer, getattr(block, "grid", None)))


def leaves(blocks: Iterable[Block]) -> Iterator[Leaf]:
    for block in blocks:
        yield from leaves(block.body) if isinstance(block, Loop | Branch) else [block]


def nested(blocks: Iterable[Block]) -> Iterator[Loop | Branch]:
    """Every block that has a body, the outer ones first."""
    for block in blocks:
        if isinstance(block, Loop | Branch):
            yield block
            yield from nested(block.body)


def is_counted(block: Block) -> TypeGuard[Loop]:
    """Whether it is a plain loop, which runs for every value in its range."""
    return type(block) is Loop


def statements(blocks: Iterable[Block]) -> list[Statement]:
    return [leaf for leaf in leaves(blocks) if isinstance(leaf, Statement)]


def accesses(blocks: Iterable[Block]) -> list[Access]:
    return [access for leaf in leaves(blocks) if isinstance(leaf, Statement | Message) for access in leaf.accesses]


def written_arrays(blocks: Iterable[Block]) -> set[str]:
    return {statement.target.data for statement in statements(blocks)}


def rewrite(blocks: Iterable[Block], change: Callable[[Leaf, Ranges], Iterable[Block]], ranges: Ranges) -> Blocks:
    """Replaces each leaf by what `change` makes of it, given the ranges of the variables there."""
    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Loop | Branch):
            inner = inside(ranges, block) if isinstance(block, Loop) else ranges
            result.append(replace(block, body=rewrite(block.body, change, inner)))
        else:
            result += change(block, on_grid(ranges, getattr(block, "grid", None)))
    return tuple(result)


def with_leaves(blocks: Iterable[Block], change: Callable[[Leaf], Iterable[Block]]) -> Blocks:
    result: list[Block] = []
    for block in blocks:
        result += (
            [replace(block, body=with_leaves(block.body, change))]
            if isinstance(block, Loop | Branch)
            else change(block)
        )
    return tuple(result)


def with_statements(blocks: Iterable[Block], change: Callable[[Statement], Iterable[Block]]) -> Blocks:
    return with_leaves(blocks, lambda leaf: change(leaf) if isinstance(leaf, Statement) else [leaf])


def with_accesses(blocks: Iterable[Block], change: Callable[[Access], Access]) -> Blocks:
    return with_leaves(
        blocks, lambda leaf: [leaf.with_accesses(change) if isinstance(leaf, Statement | Message) else leaf]
    )


def only_if(condition: Condition, blocks: Iterable[Block]) -> Blocks:
    return tuple(blocks) if condition == ALWAYS else (Branch(condition, tuple(blocks)),)


def substituted(blocks: Iterable[Block], replacements: Mapping[Symbol, Index | int]) -> Blocks:
    def change(index: Index) -> Index:
        return substitute(index, replacements)

    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Loop):
            body = substituted(block.body, replacements)
            block = replace(block, start=change(block.start), stop=change(block.stop), body=body)
        elif isinstance(block, Branch):
            block = Branch(change(block.condition), substituted(block.body, replacements))
        elif isinstance(block, Statement | Message):
            block = block.with_indices(change)
        result.append(block)
    return tuple(result)


def renamed_variables(blocks: Iterable[Block], names: Mapping[Symbol, Symbol]) -> Blocks:
    """Where they are used, and in the loops and axes that they belong to."""

    def declared(block: Block) -> Block:
        if isinstance(block, Loop | Branch):
            block = replace(block, body=tuple(map(declared, block.body)))
        if isinstance(block, Loop):
            return replace(block, variable=names.get(block.variable, block.variable))
        if isinstance(block, Statement):
            return replace(
                block, axes=tuple(replace(a, variable=names.get(a.variable, a.variable)) for a in block.axes)
            )
        return block

    return tuple(map(declared, substituted(blocks, names)))


def tidied(blocks: Iterable[Block], ranges: Ranges) -> Blocks:
    """The same program with its indices tightened, and without what never runs or always does."""
    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Loop):
            if bounds(block.stop - block.start, ranges)[1] > 0 and (body := tidied(block.body, inside(ranges, block))):
                result.append(replace(block, body=body))
        elif isinstance(block, Branch):
            condition = tighten(block.condition, ranges)
            if condition != ~ALWAYS and (body := tidied(block.body, narrowed(ranges, condition))):
                result += body if condition == ALWAYS else [Branch(condition, body)]
        elif isinstance(block, Statement | Message):
            result += _tidied_leaf(block, on_grid(ranges, block.grid))
        else:
            result.append(block)
    return tuple(result)


def _tidied_leaf(leaf: Statement | Message, ranges: Ranges) -> Blocks:
    when = tighten(leaf.when, ranges)
    ranges = inside(narrowed(ranges, when), *leaf.axes)
    leaf = replace(replace(leaf, when=ALWAYS).with_indices(lambda index: tighten(index, ranges)), when=when)
    is_empty = isinstance(leaf, Statement) and any(bounds(axis.extent, ranges)[1] <= 0 for axis in leaf.axes)
    return () if when == ~ALWAYS or is_empty else (leaf,)  # An empty message still has its peer.
