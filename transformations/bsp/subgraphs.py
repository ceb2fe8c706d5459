"""The parts of a program that a description applies to: one kernel, or a time loop of kernels."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from softhier.errors import suggestion
from softhier.ir.blocks import Axis, Block, Blocks, Branch, Loop, Statement, free_variables, inside
from softhier.ir.indices import Ranges, Symbol, bounds, ceil_quotient, substitute
from softhier.ir.program import Program
from softhier.ir.values import Access, Constant
from softhier.transformations.axes import Groups, K, M, N, groups_of
from softhier.transformations.bsp.description import Role
from softhier.transformations.memory.windows import Operand, check_affine, operands_of
from softhier.transformations.step import NotApplicableError

Box = tuple[range, ...]


@dataclass(frozen=True)
class Kernel:
    """A statement, with the one that gives its accumulator a constant start value if there is one."""

    statement: Statement
    fill: Statement | None
    ranges: Ranges

    @property
    def statements(self) -> tuple[Statement, ...]:
        return (self.statement,)

    @property
    def blocks(self) -> Blocks:
        return (self.fill, self.statement) if self.fill else (self.statement,)

    @functools.cached_property
    def operands(self) -> list[Operand]:
        return operands_of(self.statement, self.statement.reads)

    @functools.cached_property
    def groups(self) -> Groups:
        return groups_of(self.statement)

    @functools.cached_property
    def extents(self) -> dict[Symbol, int]:
        """The greatest of each axis."""
        return {axis.variable: max(1, bounds(axis.extent, self.ranges)[1]) for axis in self.statement.axes}

    @property
    def tile(self) -> dict[Symbol, int]:
        extents = self.extents
        return {axis.variable: min(axis.tile or 2**62, extents[axis.variable]) for axis in self.statement.axes}

    def tiled(self, sizes: Sequence[int]) -> "Kernel":
        return replace(self, statement=with_tile(self.statement, sizes))

    def tile_counts(self, tile: Mapping[Symbol, Any], groups: Groups | None = None) -> list[Any]:
        """Of each group of axes, for sizes that may be arrays of candidates."""
        return [
            math.prod(ceil_quotient(self.extents[name], tile[name]) for name in group)
            for group in groups or self.groups
        ]

    def role_of(self, operand: Operand) -> Role | None:
        groups, moving = self.groups, self.groups.touched_by(operand.variables)
        if operand.is_target:
            return Role.ACCUMULATOR if self.statement.combine else None
        if K in moving and N not in moving and (M in moving or not groups.m):
            return Role.LEFT
        return Role.RIGHT if K in moving and M not in moving and (N in moving or not groups.n) else None

    def find(self, name: str | Role) -> list[Operand]:
        """The operands that a description means."""
        if found := [operand for operand in self.operands if name in (operand.data, self.role_of(operand))]:
            if isinstance(name, str) and len(found) > 1:
                raise NotApplicableError(f"it uses {name} in several ways, so one tile cannot serve it")
            return found
        if isinstance(name, Role):
            raise NotApplicableError(f"it is no product, or it lacks {name}")
        raise NotApplicableError(f"it has no operand {name}; {suggestion(name, {o.data for o in self.operands})}")


@dataclass(frozen=True)
class TimeLoop:
    """A loop of kernels over two-dimensional fields, each of which reads its fields at constant offsets."""

    loop: Loop
    statements: tuple[Statement, ...]

    @classmethod
    def of(cls, loop: Loop) -> "TimeLoop":
        kernels = tuple(block for block in loop.body if isinstance(block, Statement) and block.grid is None)
        if len(kernels) < len(loop.body):
            raise NotApplicableError("the loop holds more than a sequence of kernels")
        found = cls(loop, kernels)
        for statement in kernels:
            limits = [end for axis in statement.axes for end in (axis.start, axis.stop)]
            if (
                len(statement.axes) != 2
                or statement.target.index != tuple(statement.variables)
                or free_variables(limits)
            ):
                raise NotApplicableError("not every kernel of the loop updates a fixed part of a two-dimensional array")
            for access in statement.reads:
                if _offset(access, statement) is None and (
                    access.data in found.written or free_variables(access.index) & set(statement.variables)
                ):
                    raise NotApplicableError(f"{access} is not at a constant offset from {statement.target}")
                if access.data == statement.target.data and access != statement.target:
                    raise NotApplicableError(f"{access} is read while {statement.target} is written")
        return found

    @property
    def blocks(self) -> Blocks:
        return (self.loop,)

    @property
    def written(self) -> list[str]:
        return list(dict.fromkeys(statement.target.data for statement in self.statements))

    def offsets(self, statement: Statement) -> list[tuple[str, tuple[int, ...]]]:
        """Each field that the statement touches, with the distance from the element that it writes."""
        found = ((access.data, _offset(access, statement)) for access in (*statement.reads, statement.target))
        return [(name, offset) for name, offset in found if offset is not None]

    @property
    def halos(self) -> dict[str, list[tuple[int, int]]]:
        """For each field and dimension: how far reads reach before and after the element that is written."""
        halos: dict[str, list[tuple[int, int]]] = {}
        for name, offset in (pair for statement in self.statements for pair in self.offsets(statement)):
            known = halos.get(name, [(0, 0)] * len(offset))
            halos[name] = [
                (max(before, -at), max(after, at)) for (before, after), at in zip(known, offset, strict=True)
            ]
        return halos

    def hull(self, field: str | None = None) -> Box:
        """Around all that is written, or all that is written of one field. The tiles are counted from its corner."""
        boxes = [box_of(statement.axes) for statement in self.statements if field in (None, statement.target.data)]
        return tuple(
            range(min(r.start for r in spans), max(r.stop for r in spans)) for spans in zip(*boxes, strict=True)
        )

    @property
    def tile(self) -> tuple[int, ...]:
        tiles = {tuple(axis.tile for axis in statement.axes) for statement in self.statements}
        if len(tiles) > 1:
            raise NotApplicableError("the kernels of the loop have different tiles")
        return tuple(min(size or len(span), len(span)) for size, span in zip(tiles.pop(), self.hull(), strict=True))


Subgraph = Kernel | TimeLoop


def with_tile(statement: Statement, sizes: Sequence[int]) -> Statement:
    return replace(
        statement, axes=tuple(replace(axis, tile=size) for axis, size in zip(statement.axes, sizes, strict=True))
    )


def box_of(axes: Iterable[Axis]) -> Box:
    return tuple(range(int(axis.start), int(axis.stop)) for axis in axes)


def _offset(access: Access, statement: Statement) -> tuple[int, ...] | None:
    if len(access.index) != len(statement.axes):
        return None
    offset = [index - name for index, name in zip(access.index, statement.variables, strict=True)]
    return tuple(map(int, offset)) if all(part.is_Integer for part in offset) else None


def replace_subgraphs(program: Program, change: Callable[[Subgraph], Blocks | None]) -> None:
    """Offers every subgraph that is not on the mesh yet. If a time loop is left alone, its kernels are offered."""
    program.body = _replaced(program.body, {}, change)


def _replaced(blocks: Blocks, ranges: Ranges, change: Callable[[Subgraph], Blocks | None]) -> Blocks:
    result: list[Block] = []
    for before, block, after in zip((None, *blocks), blocks, (*blocks[1:], None), strict=False):
        if isinstance(block, Statement) and block.grid is None:
            check_affine(block, block.accesses)
            if not _fills(block, after):
                kernel = Kernel(
                    block, before if isinstance(before, Statement) and _fills(before, block) else None, ranges
                )
                result += change(kernel) or kernel.blocks
        elif isinstance(block, Loop):
            whole = change(time_loop) if (time_loop := _as_time_loop(block)) else None
            result += whole or [replace(block, body=_replaced(block.body, inside(ranges, block), change))]
        else:
            result.append(
                replace(block, body=_replaced(block.body, ranges, change)) if isinstance(block, Branch) else block
            )
    return tuple(result)


def _as_time_loop(loop: Loop) -> TimeLoop | None:
    try:
        return TimeLoop.of(loop)
    except NotApplicableError:
        return None


def _fills(fill: Statement, reduction: Block | None) -> bool:
    """Whether it sets exactly the elements that the reduction then adds to."""
    if not isinstance(reduction, Statement) or not reduction.combine or reduction.grid or fill.grid:
        return False
    kept = reduction.parallel_axes
    if fill.combine or not isinstance(fill.value, Constant) or len(fill.axes) != len(kept):
        return False
    renamed = fill.target.with_index(
        lambda index: substitute(index, {a.variable: b.variable for a, b in zip(fill.axes, kept, strict=True)})
    )
    same_ranges = all((a.start, a.stop) == (b.start, b.stop) for a, b in zip(fill.axes, kept, strict=True))
    return same_ranges and renamed == reduction.target and all(a.data != fill.target.data for a in reduction.reads)
