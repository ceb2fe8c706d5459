import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from softhier.ir.arrays import Array
from softhier.ir.blocks import Axis, Binder, Block, Blocks, Branch, Fused, Statement
from softhier.ir.indices import ZERO, Symbol, substitute
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges
from softhier.ir.values import Access, identity
from softhier.ir.walking import accesses, inside, statements
from softhier.transformations.analysis.dependences import pieces_of
from softhier.transformations.canonical.canonicalize import canonicalize
from softhier.transformations.cost.overheads import kernel_overhead
from softhier.transformations.fusion.options import Options, cost_of, is_open, replace_in
from softhier.transformations.step import Step
from softhier.transformations.subgraphs.chain import conflicts
from softhier.transformations.subgraphs.directions import directions_of
from softhier.transformations.subgraphs.local import canonical_alone

_LEAST_KERNELS = 4  # Sharing pays only if a pass over the array takes longer than the overheads of this many kernels.
_FURTHEST = 12  # Readers are looked for within this many pieces of the first, which bounds the time for choosing.
# The heights of blocks that are tried, besides one block for each cluster.
_BLOCKS_OF_ROWS = 32, 64


class SharePasses(Step):
    """Lets kernels that read the same large array share one pass over it, even if they sum along different axes.

    Before, and after::

        x = A @ u                               fused, for each block b of rows:
        y = v @ A                                   x[b] = A[b] @ u;  parts[b] = v[b] @ A[b]
                                                y = sum(parts, axis=0)

    The kernels between the two come along if they go through the same rows, as in `f(A @ u) @ A`.
    """

    name = "share-passes"
    looks_for = "kernels that read the same large array"

    def transform(self, program: Program) -> int:
        canonicalize(program)
        self._count = 0
        program.body = self._visit(program, program.body, {})
        return self._count

    def _visit(self, program: Program, blocks: Blocks, ranges: Ranges) -> Blocks:
        result: list[Block] = []
        for is_run, group in itertools.groupby(blocks, lambda block: isinstance(block, Statement) and is_open(block)):
            if is_run:
                result += self._in_a_run(program, list(pieces_of(tuple(group))), ranges)
            else:
                result += [
                    replace(own, body=self._visit(program, own.body, inside(ranges, own)))
                    if isinstance(own, Binder | Branch)
                    else own
                    for own in group
                ]
        return tuple(result)

    def _in_a_run(self, program: Program, pieces: list[Blocks], ranges: Ranges) -> Iterator[Block]:
        largest = [_dominant(program, statements(piece)[-1]) for piece in pieces]
        first = done = 0
        while first < len(pieces):
            later = range(first + 1, min(len(pieces), first + _FURTHEST))
            stops = [at + 1 for at in later if largest[first] and largest[at] == largest[first]]
            for stop in reversed(stops):
                # The neighbouring pieces are estimated too, since the readers could be fused with them instead.
                ends = max(done, first - _FURTHEST), first, stop, stop + _FURTHEST
                parts = [tuple(itertools.chain(*pieces[start:end])) for start, end in itertools.pairwise(ends)]
                if shared := self._shared(program, parts, largest[first] or "", ranges):
                    yield from shared
                    first = done = stop
                    break
            else:
                yield from pieces[first]
                first += 1

    def _shared(self, program: Program, parts: list[Blocks], array: str, ranges: Ranges) -> Blocks | None:
        """Rewrites the middle one of the three parts to share a pass over the array. None unless that is faster."""
        earlier, blocks, later = parts
        directions = directions_of(program, blocks, ranges)
        rows = {access.index[0] for access in accesses(directions.blocks) if access.data == array}
        row = rows.pop()
        if rows or row not in directions.free or not directions.extents[row].is_constant:
            self.declined.append(
                statements(blocks)[-1].source.annotate(f"the kernels go through {array} in different ways")
            )
            return None
        assert isinstance(row, Symbol)
        length, candidates = int(directions.extents[row]), []
        for height in dict.fromkeys([length // program.machine.mesh.clusters, *_BLOCKS_OF_ROWS]):
            trial = program.trial()
            if not 1 < height < length or not (
                split := _in_blocks(trial, statements(directions.blocks), row, length, height)
            ):
                continue
            before, shared, after = split
            replace_in(trial, blocks, (*before, *shared, *after))
            shared = canonical_alone(trial, shared, ranges)  # Estimate the form that the later steps will see.
            trial.body = program.body
            replace_in(trial, blocks, (*before, *shared, *after))
            options = Options(trial)
            if whole := options.fused([shared], ranges):
                cost = whole.cost * (whole.allowance or 1) + cost_of(
                    [*options.best((*earlier, *before), ranges), *options.best((*after, *later), ranges)]
                )
                candidates.append((cost, trial, (*before, Fused(shared), *after)))
        if candidates:
            cost, trial, rewritten = min(candidates, key=lambda candidate: candidate[0])
            if cost < _cost_apart(program, parts, array, ranges):
                program.arrays, self._count = trial.arrays, self._count + 1
                return rewritten
        self.declined.append(statements(blocks)[-1].source.annotate("one pass is estimated to be no faster"))
        return None


def _cost_apart(program: Program, parts: list[Blocks], array: str, ranges: Ranges) -> float:
    """The cost of the three parts if the middle one's kernels each pass over the array."""
    cost = cost_of(Options(program).best(tuple(itertools.chain(*parts)), ranges))
    # Costs count traffic a second time, for its energy. Take that off, so that sharing has to win in cycles.
    passes = sum(_dominant(program, statement) == array for statement in statements(parts[1]))
    return cost - (passes - 1) * program.arrays[array].stored_bytes / program.machine.hbm_bytes_per_cycle


def _dominant(program: Program, statement: Statement) -> str | None:
    """The array that makes up most of what the kernel reads, if a pass over it takes long."""
    machine, sizes = program.machine, {read.data: program.arrays[read.data].stored_bytes for read in statement.reads}
    name = max(sizes, key=sizes.__getitem__, default=None)
    if not name or not all(axis.extent.is_constant for axis in statement.axes) or 2 * sizes[name] < sum(sizes.values()):
        return None
    points = math.prod(int(axis.extent) for axis in statement.axes)
    is_one_pass = points == program.arrays[name].size and len(program.arrays[name].shape) > 1
    is_long = sizes[name] / machine.hbm_bytes_per_cycle > _LEAST_KERNELS * kernel_overhead(machine)
    return name if is_one_pass and is_long else None


def _in_blocks(
    program: Program, given: list[Statement], row: Symbol, length: int, height: int
) -> tuple[Blocks, Blocks, Blocks] | None:
    """Splits the statements into those before the pass, the pass in whole blocks of rows, and those after it.

    The result is None if a statement that reads a matrix needs a sum over all rows first.
    """
    block, count = program.new_variable("block"), length // height
    blocks = Axis(block, ZERO, ZERO + count)
    before, shared, after, totals = (list[Statement]() for _ in range(4))
    for statement in given:
        axis = next((axis for axis in statement.axes if axis.variable == row), None)
        # A statement that needs a sum over all rows has to wait until after the pass.
        if conflicts(tuple(totals), (statement,)) or not axis:
            is_late = bool(conflicts((*shared, *totals), (statement,)))
            if axis and any(program.arrays[a.data].size > length and len(a.index) > 1 for a in statement.reads):
                return None
            (after if is_late else before).append(statement)
            totals += [statement] * is_late
            continue
        axes = (replace(axis, stop=ZERO + height) if own is axis else own for own in statement.axes)
        own = replace(
            statement.with_indices(lambda index: substitute(index, {row: height * block + row})), axes=(blocks, *axes)
        )
        if axis in statement.reduced_axes:
            assert statement.combine
            kept, dtype = statement.parallel_axes, statement.value.dtype
            shape = (count, *(int(other.extent) for other in kept))
            name = program.add_array(f"{statement.target.data.strip('_')}_parts", Array(dtype, shape))
            part = Access(name, (block, *(other.variable for other in kept)))
            shared.append(
                Statement("fill", part, identity(statement.combine, dtype), (blocks, *kept), source=statement.source)
            )
            own = replace(own, target=part)
            after.append(replace(statement, value=program.read(part), axes=(*kept, blocks)))
            totals.append(after[-1])
        shared.append(own)
        if count * height < length:  # The rows that fill no whole block follow the pass.
            axes = (replace(axis, start=ZERO + count * height) if other is axis else other for other in statement.axes)
            after.append(replace(statement, axes=tuple(axes)))
    return tuple(before), tuple(shared), tuple(after)
