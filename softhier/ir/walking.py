"""Traverses the kernel tree without changing it."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from softhier.ir.affine import split_condition
from softhier.ir.arrays import Grid
from softhier.ir.blocks import Axis, Binder, Block, Branch, Compound, Fused, Leaf, Loop, Message, Statement, Task
from softhier.ir.indices import ALWAYS, COL, ROW, Condition, Symbol
from softhier.ir.ranges import Ranges, bounds, evaluate, every_point
from softhier.ir.values import Access

Path = tuple[int, ...]  # a block's position in each enclosing body, the outermost first


@dataclass(frozen=True)
class Site:
    """A leaf of the tree, with the loops, tasks and conditions around it."""

    leaf: Leaf
    path: Path  # the leaf's position in each enclosing body
    scopes: tuple[Binder | Task, ...]  # the enclosing loops, Lets and tasks, the outermost first
    condition: Condition  # the conjunction of the enclosing branches' conditions
    ranges: Ranges  # the ranges of the scopes' variables, and of ROW and COL

    @property
    def loops(self) -> tuple[Loop, ...]:
        return tuple(scope for scope in self.scopes if isinstance(scope, Loop))

    @property
    def binders(self) -> tuple[Binder, ...]:
        return tuple(scope for scope in self.scopes if not isinstance(scope, Task))

    @property
    def is_in_task(self) -> bool:
        return any(isinstance(scope, Task) for scope in self.scopes)

    @property
    def clusters(self) -> frozenset[tuple[int, int]]:
        """The row and column of each cluster that may run the leaf. The leaf must be a statement or a message."""
        assert isinstance(self.leaf, Statement | Message)
        return _clusters_where(self.condition, self.leaf.when, self.leaf.grid or (1, 1))


@functools.lru_cache(maxsize=4096)
def _clusters_where(around: Condition, own: Condition, grid: Grid) -> frozenset[tuple[int, int]]:
    holds = evaluate(split_condition(around & own, [ROW, COL])[0], every_point(on_grid({}, grid)))
    return frozenset((row, col) for row, col in np.argwhere(np.broadcast_to(holds, grid)).tolist())


def inside(ranges: Ranges, *entered: Compound | Axis) -> dict[Symbol, tuple[int, int]]:
    """Returns the ranges with the variables of these blocks or axes added. An empty loop counts as running once."""
    result = dict(ranges)
    for block in entered:
        if isinstance(block, Task):
            result = on_grid(result, block.grid)
        elif not isinstance(block, Branch | Fused):
            low = bounds(block.start, result)[0]
            result[block.variable] = low, max(low, bounds(block.stop, result)[1] - 1)
    return result


def on_grid(ranges: Ranges, grid: Grid | None) -> dict[Symbol, tuple[int, int]]:
    return {**ranges, ROW: (0, grid[0] - 1), COL: (0, grid[1] - 1)} if grid else dict(ranges)


def sites(blocks: Iterable[Block], ranges: Ranges | None = None) -> Iterator[Site]:
    """Yields a `Site` for each leaf, in program order. A leaf is a block without a body.

    A site has the `leaf`, the `loops` around it, the `condition` of the branches around it, and the `ranges` of the
    variables there.
    """
    return _sites(blocks, (), (), ALWAYS, ranges or {})


def _sites(
    blocks: Iterable[Block], outer: tuple[int, ...], scopes: tuple[Binder | Task, ...], when: Condition, ranges: Ranges
) -> Iterator[Site]:
    for position, block in enumerate(blocks):
        path = (*outer, position)
        if isinstance(block, Branch):
            yield from _sites(block.body, path, scopes, when & block.condition, ranges)
        elif isinstance(block, Fused):
            yield from _sites(block.body, path, scopes, when, ranges)
        elif isinstance(block, Compound):
            yield from _sites(block.body, path, (*scopes, block), when, inside(ranges, block))
        else:
            yield Site(block, path, scopes, when, on_grid(ranges, getattr(block, "grid", None)))


def leaves(blocks: Iterable[Block]) -> Iterator[Leaf]:
    for block in blocks:
        if isinstance(block, Compound):
            yield from leaves(block.body)
        else:
            yield block


def nested(blocks: Iterable[Block]) -> Iterator[Compound]:
    """Yields every block that has a body, the outer blocks first."""
    for block in blocks:
        if isinstance(block, Compound):
            yield block
            yield from nested(block.body)


def statements(blocks: Iterable[Block]) -> list[Statement]:
    """Returns the statements in the blocks, at any depth, in program order."""
    result: list[Statement] = []
    for block in blocks:  # A generator would be slower, and every step calls this function very often.
        if isinstance(block, Statement):
            result.append(block)
        elif isinstance(block, Compound):
            result += statements(block.body)
    return result


def accesses(blocks: Iterable[Block]) -> list[Access]:
    result: list[Access] = []
    for block in blocks:
        if isinstance(block, (Statement, Message)):
            result += block.accesses
        elif isinstance(block, Compound):
            result += accesses(block.body)
    return result


def written_arrays(blocks: Iterable[Block]) -> set[str]:
    return {statement.target.data for statement in statements(blocks)}
