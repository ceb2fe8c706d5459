"""Groups the iterations of a loop by the matrix that data chooses for each, so that every matrix is read once.

`for t: y[t] = x[t] @ w[route[t]]` becomes one product for each matrix of w, with the rows that have chosen it.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace

from softhier.ir import values
from softhier.ir.affine import digits, row_major
from softhier.ir.arrays import Array
from softhier.ir.blocks import Axis, Binder, Block, Blocks, Branch, Let, Loop, Statement, free_variables
from softhier.ir.indices import ZERO, Index, Symbol, substitute
from softhier.ir.operations import operate
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges
from softhier.ir.rewriting import substituted
from softhier.ir.values import Access, Position, cast, constant, identity, size_of
from softhier.ir.walking import accesses, inside, statements, written_arrays
from softhier.transformations.analysis.dependences import as_update, fills, is_local, is_temporary, tell_apart
from softhier.transformations.analysis.windows import irregular_index, window_variables
from softhier.transformations.canonical.lets import is_control
from softhier.transformations.cost.overheads import kernel_overhead
from softhier.transformations.subgraphs.sources import gather_of

_KERNELS_OF_A_GROUP = 6  # roughly how many kernels a group takes, counting its gather and its scatter


@dataclass(frozen=True)
class _Nest:
    """Loops around a Let, whose variable chooses the matrix. `body` has the statements of one iteration."""

    loops: list[Loop]
    control: Statement
    let: Let
    body: list[Statement]

    @property
    def counters(self) -> list[Symbol]:
        return [loop.variable for loop in self.loops]

    @functools.cached_property
    def fills(self) -> dict[Statement, Statement]:
        """Maps each reduction of the body to its fill."""
        return {later: fill for fill, later in itertools.pairwise(self.body) if fills(fill, later)}

    @property
    def lengths(self) -> list[int]:
        return [int(loop.stop) for loop in self.loops]


def with_products_grouped(program: Program, blocks: Blocks, ranges: Ranges) -> Blocks:
    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Loop) and (nest := _nest_of(block)) and _can_be_grouped(program, nest, ranges):
            result += _Grouping(program, nest, ranges).blocks()
        elif isinstance(block, Statement) and (found := _with_its_gather(program, result, block, ranges)):
            del result[found[0]]
            result += _Grouping(program, found[1], ranges).blocks()
        elif isinstance(block, Binder | Branch):
            result.append(replace(block, body=with_products_grouped(program, block.body, inside(ranges, block))))
        else:
            result.append(block)
    return tuple(result)


def _nest_of(loop: Loop) -> _Nest | None:
    loops = [loop]
    while len(loops[-1].body) == 1 and isinstance(inner := loops[-1].body[0], Loop):
        loops.append(inner)
    if not all(own.start == 0 and own.step == 1 and own.stop.is_constant for own in loops):
        return None
    match loops[-1].body:
        case (*before, Statement() as control, Let() as let) if is_control(control) and let.start == 0:
            body = [block for block in (*before, *let.body) if isinstance(block, Statement) and not block.grid]
            return _Nest(loops, control, let, body) if len(body) == len(before) + len(let.body) else None
    return None


def _with_its_gather(
    program: Program, before: list[Block], product: Statement, ranges: Ranges
) -> tuple[int, _Nest] | None:
    """Sees a product with a stack of gathered matrices as a loop.

    Gives the gather's position and that loop, or None.
    """
    for factor in product.reads if product.combine == "add" and not product.grid else ():
        if not is_temporary(program, factor.data) or program.uses.counts[factor.data] != 2:
            continue
        at = next((at for at, block in enumerate(before) if factor.data in written_arrays([block])), None)
        if at is None or not (gather := gather_of(before[at])) or not (nest := _nest_of(gather.loop)):
            continue
        point = dict(zip(gather.copy.target.index, factor.index, strict=True))
        stacked: dict[Index, Axis] = {axis.variable: axis for axis in product.axes}
        axes = [stacked.pop(point[name], None) for name in nest.counters]
        is_whole = [axis and (axis.start, axis.stop) for axis in axes] == [(0, length) for length in nest.lengths]
        origins = {access.data for statement in statements(gather.blocks) for access in statement.reads}
        if not is_whole or len(nest.body) > 1 or origins & written_arrays([*before[at:], product]):
            continue
        chosen = gather.copy.reads[0].with_index(lambda index, point=point: substitute(index, point))  # type: ignore[misc]
        one = product.with_accesses(lambda access, factor=factor, chosen=chosen: chosen if access == factor else access)  # type: ignore[misc]
        loops = [replace(loop, variable=axis.variable) for loop, axis in zip(nest.loops, axes, strict=True) if axis]
        (control,) = statements(substituted([nest.control], {name: point[name] for name in nest.counters}))
        nest = _Nest(loops, control, nest.let, [replace(one, axes=tuple(stacked.values()))])
        if _can_be_grouped(program, nest, ranges, passes=3):  # The stack is read, written and read again.
            return at, nest
    return None


def _locals_of(program: Program, nest: _Nest, ranges: Ranges) -> set[str]:
    inner = inside(ranges, *nest.loops, nest.let)
    return {name for name in written_arrays(nest.body) if is_local(program, name, tuple(nest.body), inner)}


def _pays(program: Program, nest: _Nest, passes: int) -> bool:
    """Whether grouping saves more cycles of reading matrices than the groups' kernels cost.

    Without groups, each iteration's matrices pass to or from HBM `passes` times.
    """
    machine, turns, groups = program.machine, math.prod(nest.lengths), int(nest.let.stop)
    written = written_arrays(nest.body)

    def is_of_the_iteration(access: Access) -> bool:
        return access.data in written or not free_variables(access.index).isdisjoint(nest.counters)

    # Without a factor of the iteration's own, as in `table[ids] @ w`, the chosen rows already form one matrix.
    products = (s for s in nest.body if s.combine == "add" and any(map(is_of_the_iteration, s.reads)))
    size = sum(
        size_of(program.type_of(access.data)) * program.arrays[access.data].size // groups
        for product in products
        for access in product.reads
        if nest.let.variable in access.index and not is_of_the_iteration(access)
    )
    saved = (passes * turns - groups) * size / machine.hbm_bytes_per_cycle
    return saved > groups * _KERNELS_OF_A_GROUP * kernel_overhead(machine)


def _can_be_grouped(program: Program, nest: _Nest, ranges: Ranges, passes: int = 1) -> bool:
    """Whether grouping pays, and the iterations may run in any order."""
    if not _pays(program, nest, passes):
        return False
    counters = set(nest.counters)
    local, written = _locals_of(program, nest, ranges), written_arrays(nest.body)
    if not written.isdisjoint(access.data for access in nest.control.reads):
        return False
    body = [as_update(statement) for statement in nest.body if statement not in nest.fills.values()]
    for statement in body:
        name = statement.target.data
        ends = [end for axis in statement.axes for end in (axis.start, axis.stop)]
        positions = [part.index for part in values.parts(statement.value) if isinstance(part, Position)]
        if not counters.isdisjoint(free_variables(positions)) or not all(end.is_constant for end in ends):
            return False
        for access in statement.accesses:
            moving = [index for index in access.index if index.has(*counters)]
            if any(index.has(*statement.variables) for index in moving) or (moving and access.data in local):
                return False
        is_apart = all(tell_apart([statement.target], counter, ranges) for counter in counters)
        is_only_use = sum(access.data == name for access in accesses(body)) == 1
        only_adds = statement.combine == "add" and statement not in nest.fills
        is_free = name in local or (is_only_use and (only_adds or is_apart))
        if irregular_index(statement) or not is_free:
            return False
    return True


class _Grouping:
    """Rewrites a nest group by group. Each iteration gets a row of temporaries, so Canonicalize can make kernels."""

    def __init__(self, program: Program, nest: _Nest, ranges: Ranges) -> None:
        self.program, self.nest, self.room = program, nest, math.prod(nest.lengths)
        self.local = _locals_of(program, nest, ranges)
        self.group = program.new_variable(f"{nest.let.variable}_group")
        self.count, self.row = (program.new_variable(f"{self.group}_{name}") for name in ("count", "row"))
        self.counts = program.add_array("counts", Array("int64", (int(nest.let.stop),)))
        self.members = program.add_array("members", Array("int32", (int(nest.let.stop), self.room)))
        self.gathers: dict[Access, tuple[str, Block]] = {}
        self.scatters: list[Block] = []

    def blocks(self) -> Blocks:
        nest, program = self.nest, self.program
        rows = Loop(self.row, ZERO, self.count, tuple(own for given in nest.body for own in self._on_rows(given)))
        gathers = (loop for _, loop in self.gathers.values())
        work = substituted((*gathers, rows, *self.scatters), {nest.let.variable: self.group})
        counting = replace(nest.control, value=program.read(Access(self.counts, (self.group,))))
        group = (counting, Let(self.count, ZERO, ZERO + self.room + 1, work))
        return *self._listing(), Loop(self.group, ZERO, nest.let.stop, group)

    def _listing(self) -> Blocks:
        nest, program, place = self.nest, self.program, self.program.new_variable(f"{self.group}_place")
        count, member = Access(self.counts, (nest.let.variable,)), Access(self.members, (nest.let.variable, place))
        number = cast(Position(row_major(nest.counters, nest.lengths) + ZERO), "int32")
        noting = (
            replace(nest.control, value=program.read(count)),
            Let(place, ZERO, ZERO + self.room, (replace(nest.control, target=member, value=number),)),
            replace(nest.control, target=count, value=operate("add", program.read(count), 1)),
        )
        blocks: Blocks = nest.control, replace(nest.let, body=noting)
        for loop in reversed(nest.loops):
            blocks = (replace(loop, body=blocks),)
        for name in (self.counts, self.members):
            axes = self._axes(program.arrays[name].shape)
            target = Access(name, tuple(axis.variable for axis in axes))
            blocks = replace(nest.control, target=target, value=constant(0, program.type_of(name)), axes=axes), *blocks
        return blocks

    def _axes(self, lengths: tuple[int, ...]) -> tuple[Axis, ...]:
        names = window_variables(self.program, len(lengths))
        return tuple(Axis(name, ZERO, ZERO + length) for name, length in zip(names, lengths, strict=True))

    def _for_each_member(self, statement: Statement) -> Loop:
        """A loop that runs the statement for each row of the group, with the counters of that row's iteration."""
        member = self.program.new_variable(f"{self.group}_member_{len(self.gathers) + len(self.scatters)}")
        read = self.program.read(Access(self.members, (self.group, self.row)))
        counters = dict(zip(self.nest.counters, digits(member, self.nest.lengths), strict=True))
        let = Let(member, ZERO, ZERO + self.room, substituted([statement], counters))
        return Loop(self.row, ZERO, self.count, (replace(self.nest.control, value=cast(read, "int64")), let))

    def _gathered(self, access: Access, like: Statement) -> Access:
        """Redirects the access to a gathered copy, which holds all of each dimension that the counters do not index."""
        program, shape = self.program, self.program.arrays[access.data].shape
        kept = [at for at, index in enumerate(access.index) if not index.has(*self.nest.counters)]
        if len(kept) == len(shape):
            return access
        axes = self._axes(tuple(shape[at] for at in kept))
        point: dict[int, Index] = {at: axis.variable for at, axis in zip(kept, axes, strict=True)}
        origin = Access(access.data, tuple(point.get(at, index) for at, index in enumerate(access.index)))
        if origin not in self.gathers:
            array = Array(program.type_of(access.data), (self.room, *(shape[at] for at in kept)))
            name = program.add_array(f"{access.data.strip('_')}_rows", array)
            copy = Statement(
                "gather", Access(name, (self.row, *point.values())), program.read(origin), axes, source=like.source
            )
            self.gathers[origin] = name, self._for_each_member(copy)
        return Access(self.gathers[origin][0], (self.row, *(access.index[at] for at in kept)))

    def _on_rows(self, statement: Statement) -> list[Statement]:
        program, is_local = self.program, statement.target.data in self.local
        if not is_local and statement in self.nest.fills.values():
            return []
        fill, statement = self.nest.fills.get(statement), statement if is_local else as_update(statement)
        value = values.with_accesses(statement.value, lambda access: self._gathered(access, statement))
        if is_local:
            return [replace(statement, value=value)]
        axes = statement.parallel_axes
        array = Array(value.dtype, (self.room, *(int(axis.extent) for axis in axes)))
        name = program.add_array(f"{statement.target.data.strip('_')}_rows", array)
        result = Access(name, (self.row, *(axis.variable - axis.start for axis in axes)))
        scatter = replace(statement, value=program.read(result), axes=axes, combine=None if fill else statement.combine)
        self.scatters.append(self._for_each_member(scatter))
        if not statement.combine or not statement.reduced_axes:
            return [replace(statement, target=result, value=value, combine=None)]
        first = fill.value if fill else identity(statement.combine, value.dtype)
        start = replace(statement, target=result, value=first, axes=axes, combine=None)
        return [start, replace(statement, target=result, value=value)]
