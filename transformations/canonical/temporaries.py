"""Gets rid of the temporary arrays and scalars that the front end puts between operations."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from softhier.ir import values
from softhier.ir.blocks import CONTROL, Block, Blocks, Branch, Compound, Let, Statement, free_variables
from softhier.ir.defining import covers_whole, overwrites
from softhier.ir.folding import index_in
from softhier.ir.indices import equal, substitute
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges
from softhier.ir.rewriting import with_accesses, with_statements
from softhier.ir.spans import lie_apart
from softhier.ir.values import Access, Operation, Read
from softhier.ir.walking import accesses, inside, statements, written_arrays
from softhier.transformations.analysis.dependences import is_temporary, value_at
from softhier.transformations.analysis.masks import is_mask
from softhier.transformations.analysis.products import factors_of
from softhier.transformations.canonical.data_masks import is_made_of_indices

# A scalar that takes only these operations is inlined even if several kernels then compute it.
_CHEAP = frozenset({"add", "sub", "mul", "div", "neg", "cast"})
_MOST_READS = 31  # A vector job takes 32 operands, so a statement with more would go to the scalar core.
_LARGEST_VALUE = 400  # Inlining stops at this many nodes, because a value that is used twice doubles with each step.


def is_private(program: Program, name: str, blocks: Sequence[Block], counts: Counter[str] | None = None) -> bool:
    """Whether `blocks` begin by writing all of this temporary, and nothing else in the program touches it.

    If they are not part of `program.body` as it is, `counts` must give each array's accesses in the changed program.
    """
    if not is_temporary(program, name):
        return False
    if _count_accesses(blocks)[name] != (counts or program.uses.counts)[name]:
        return False
    first = next(block for block in blocks if any(access.data == name for access in accesses([block])))
    while isinstance(first, Let):
        first = next(block for block in first.body if any(access.data == name for access in accesses([block])))
    return overwrites(program, first, name)


def inline_temporaries(program: Program, sizes: Ranges | None = None) -> None:
    """Replaces reads of temporaries by their values where that adds little work.

    `sizes` has the open symbols' ranges.
    """
    readers = Counter(name for statement in statements(program.body) for name in {a.data for a in statement.reads})
    program.body = _inlined(program, program.body, sizes or {}, readers)
    drop_unread_temporaries(program)


def drop_unread_temporaries(program: Program) -> None:
    """Removes the writes to temporaries that no result needs, even if other such temporaries read them."""
    sources: dict[str, set[str]] = defaultdict(set)
    for statement in statements(program.body):
        sources[statement.target.data].update(access.data for access in statement.reads)
    pending = [name for name in sources if not is_temporary(program, name)]
    needed = set(pending)
    while pending:
        pending += (new := sources.get(pending.pop(), set()) - needed)
        needed |= new
    if dead := sources.keys() - needed:
        program.body = _without_writes_to(dead, program.body)


def with_scalars_inlined(program: Program, blocks: Blocks, ranges: Ranges) -> Blocks:
    """Inlines the scalars that only these blocks use, so that each cluster computes them for itself."""
    scalars = {
        statement.target.data for statement in statements(blocks) if program.arrays[statement.target.data].size == 1
    }
    own = {name for name in scalars if is_private(program, name, blocks)}
    inlined = _inlined(program, blocks, ranges, Counter(), own) if own else blocks
    return _without_writes_to(own - {a.data for statement in statements(inlined) for a in statement.reads}, inlined)


def _without_writes_to(names: set[str], blocks: Blocks) -> Blocks:
    return with_statements(blocks, lambda statement: [] if statement.target.data in names else [statement])


def _inlined(
    program: Program,
    blocks: Blocks,
    ranges: Ranges,
    readers: Counter[str],
    only: set[str] | None = None,
    copies: Sequence[Statement] = (),
) -> Blocks:
    """Inlines temporaries in the blocks. `copies` are copy statements that still hold when the blocks begin.

    If `only` is given, just those temporaries are inlined, even where that repeats their work.
    """
    result: list[Block] = []
    available = {copy.target.data: copy for copy in copies}  # the statements whose value would still be the same here
    for block in blocks:
        # An else branch runs only if its if branch has not, so it starts with the same copies.
        if not (result and _are_alternatives(result[-1], block)):
            copies = [known for known in available.values() if not known.axes and isinstance(known.value, Read)]
        if isinstance(block, Compound):
            inner, kept = inside(ranges, block), copies if isinstance(block, Let | Branch) else ()
            block = replace(block, body=_inlined(program, block.body, inner, readers, only, kept))
        elif isinstance(block, Statement) and block.grid is None:
            for name in dict.fromkeys(access.data for access in block.reads if access.data in available):
                if name in only if only else _is_no_more_work(available[name], block, readers[name]):
                    block = with_inlined(available[name], block, ranges) or block
        result.append(block)

        written = written_arrays([block])
        available = {name: known for name, known in available.items() if written.isdisjoint(known.array_names)}
        if isinstance(block, Statement) and block.grid is None and not block.combine:
            name = block.target.data
            if is_temporary(program, name) and all(access.data != name for access in block.reads):
                available[name] = block
    return tuple(result)


def _are_alternatives(first: Block, second: Block) -> bool:
    """Whether the blocks are the two sides of a test of data."""
    if not isinstance(first, Branch) or not isinstance(second, Branch):
        return False
    names = first.condition.free_symbols
    return any((first.condition, second.condition) == (equal(name, 1), equal(name, 0)) for name in names)


def _is_no_more_work(producer: Statement, consumer: Statement, readers: int) -> bool:
    uses = [access for access in consumer.reads if access.data == producer.target.data]
    computed_once = len(uses) == 1 and set(consumer.variables) <= free_variables(uses[0].index)
    # A cluster computes a few operations on scalars faster than it could get the result from another cluster.
    is_cheap = not producer.axes and all(
        getattr(part, "name", "add") in _CHEAP for part in values.parts(producer.value)
    )
    # An index may be part of a mask. Inlining a mask is cheap, because most tiles run without it.
    is_index = len(producer.axes) > 1 and index_in(producer.value) is not None
    if is_index or is_mask(producer.value) or is_made_of_indices(producer):
        is_cheap |= not _is_a_factor(uses, consumer)
    return (
        not isinstance(producer.value, Operation) or is_cheap or (computed_once and (readers == 1 or not producer.axes))
    )


def _is_a_factor(uses: list[Access], consumer: Statement) -> bool:
    """Whether one of the uses is a factor of what may be a matrix product."""
    factors = factors_of(consumer.value) if consumer.combine == "add" and len(consumer.axes) > 2 else ()
    return any(isinstance(factor, Read) and factor.access in uses for factor in factors)


def with_inlined(producer: Statement, consumer: Statement, ranges: Ranges) -> Statement | None:
    """The consumer with the producer's value in place of each read of its result.

    None if that is unsafe or too large.
    """
    uses = [access for access in consumer.reads if access.data == producer.target.data]
    found = {use: value_at(producer, use, consumer.axes, ranges) for use in uses}
    inlined = {use: value for use, value in found.items() if value is not None}
    if len(inlined) < len(uses):
        return None
    # A map's points run in any order, so only the element that a point itself writes is sure to hold its old value.
    of_target = {
        read for value in inlined.values() for read in values.reads(value) if read.data == consumer.target.data
    }
    at_risk = {read for read in of_target if not lie_apart(read, consumer.axes, consumer.target, consumer.axes, ranges)}
    if consumer.axes and at_risk and (consumer.reduced_axes or at_risk != {consumer.target}):
        return None
    value = values.with_leaves(consumer.value, lambda v: inlined.get(v.access, v) if isinstance(v, Read) else v)
    if sum(1 for _ in values.parts(value)) > _LARGEST_VALUE:
        return None
    if len(set(values.reads(value))) > max(_MOST_READS, len(set(consumer.reads))):
        return None
    # A model's report should name the layer that computes, such as a pooling, and not one that only pads or transposes.
    only_copies = isinstance(consumer.value, Read) and not consumer.combine and isinstance(producer.value, Operation)
    names_producer = not consumer.source.file or (only_copies and producer.source.is_node)
    return replace(consumer, value=value, source=producer.source if names_producer else consumer.source)


def write_through(program: Program) -> None:
    """Computes a temporary that ends up being copied to an array directly in that array."""
    program.body = _written_through(program, program.body, _count_accesses(program.body), runs_once=True)


def _count_accesses(blocks: Sequence[Block]) -> Counter[str]:
    return Counter(access.data for access in accesses(blocks))


def _written_through(program: Program, blocks: Blocks, counts: Counter[str], runs_once: bool = False) -> Blocks:
    """Does the work of `write_through`.

    `counts` has each array's accesses in the whole program, and is kept up to date.
    """
    result: list[Block] = []
    for block in blocks:
        if isinstance(block, Compound):
            block = replace(block, body=_written_through(program, block.body, counts))
        elif isinstance(block, Statement) and (direct := _without_copy(program, result, block, counts, runs_once)):
            counts.subtract(_count_accesses([*result, block]))
            counts.update(_count_accesses(direct))
            result = direct
            continue
        result.append(block)
    return tuple(result)


def _without_copy(
    program: Program, before: list[Block], copy: Statement, counts: Counter[str], runs_once: bool
) -> list[Block] | None:
    """The blocks `before` writing straight to the copy's target, or None if the copy is needed.

    With `runs_once`, the temporary holds no values from an earlier iteration, so it may be written in pieces.
    """
    if copy.combine or copy.grid or copy.target == CONTROL or copy.reduced_axes or not isinstance(copy.value, Read):
        return None
    origin = copy.value.access
    if not covers_whole(program, copy, origin) or not set(copy.variables) <= set(origin.index):
        return None
    is_own = (
        is_temporary(program, origin.data) and 1 < counts[origin.data] == _count_accesses([*before, copy])[origin.data]
    )
    if not is_own or not (runs_once or is_private(program, origin.data, [*before, copy], counts)):
        return None
    first = next(at for at, block in enumerate(before) if any(a.data == origin.data for a in accesses([block])))
    if any(access.data == copy.target.data for access in accesses(before[first:])):
        return None

    def redirect(access: Access) -> Access:
        point = dict(zip(origin.index, access.index, strict=False))
        return copy.target.with_index(lambda index: substitute(index, point)) if access.data == origin.data else access

    return list(with_accesses(before, redirect))
