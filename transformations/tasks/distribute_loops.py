from dataclasses import replace

from softhier.ir.blocks import CONTROL, Binder, Block, Blocks, Branch, Let, Loop, Statement
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges
from softhier.ir.strips import full_value
from softhier.ir.values import Access, Operation
from softhier.ir.walking import accesses, inside, statements, written_arrays
from softhier.transformations.analysis.dependences import as_update, is_local
from softhier.transformations.analysis.footprint import free_bytes
from softhier.transformations.canonical.canonicalize import canonicalize
from softhier.transformations.cost.domains import SHORTER
from softhier.transformations.fusion.groups import pieces_of
from softhier.transformations.step import Step
from softhier.transformations.subgraphs.chain import conflicts
from softhier.transformations.tasks.fission import handed_on, has_large_product, split, turns_of
from softhier.transformations.tasks.scatters import as_gather
from softhier.transformations.tasks.sharing import is_sliced

_PIPELINE_SHARE = 1 / 4  # of L1, which a product loads before its first job and stores after its last
_HBM_SHARE = 1 / 16  # for the arrays that get a copy for each iteration


class DistributeLoops(Step):
    """Gives each product in a loop over groups a loop of its own, where data says how large each group is.

    Before, and after::

        for e in range(8):                          for e in range(8):  a[e] = x[rows[e]]
            h = x[rows[e]] @ up[e]                  for e in range(8):  h[e] = a[e] @ up[e]
            y[rows[e]] += h @ down[e]               for e in range(8):  z[e] = h[e] @ down[e]
                                                    for t, e:  if t in rows[e]:  y[t] += z[e, its place]

    DoubleBuffer can then fetch one group's tiles while the group before it is multiplied. What hands values on from
    one iteration to the next goes last. Large groups stay as they are, since they gain less than fusion would.
    """

    name = "distribute-loops"
    looks_for = "a loop over small groups of rows whose products could overlap"

    def transform(self, program: Program) -> int:
        canonicalize(program)
        self._count = 0
        program.body = self._visit(program, program.body, {})
        return self._count

    def _visit(self, program: Program, blocks: Blocks, ranges: Ranges) -> Blocks:
        result: list[Block] = []
        for block in blocks:
            if isinstance(block, Loop) and (loops := _distributed(program, block, ranges)):
                self._count += 1
                result += loops
            elif isinstance(block, Binder | Branch):
                result.append(replace(block, body=self._visit(program, block.body, inside(ranges, block))))
            else:
                result.append(block)
        return tuple(result)


def _distributed(program: Program, loop: Loop, ranges: Ranges) -> Blocks | None:
    match loop.body:
        case (Statement() as control, Let() as let) if loop.step == 1 and turns_of(loop, ranges) > 1:
            inner = inside(ranges, loop, let)
        case _:
            return None
    if conflicts((control,), let.body) or any(statement.grid for statement in statements(let.body)):
        return None
    written = written_arrays(let.body) - {CONTROL.data}
    local = {name for name in written if is_local(program, name, let.body, inner)}
    carried = {name for name in written - local if not is_sliced(loop.body, name, loop.variable, inside(ranges, loop))}
    free, ordered = _free_and_ordered(let.body, carried)
    arrays = dict(program.arrays)
    early, ordered = _with_terms_first(program, ordered, local, {*carried, *written_arrays(ordered)})
    local |= written_arrays(early)
    parts = _around_products(program, (*free, *early), inner) + [ordered] * bool(ordered)
    products = sum(has_large_product(program, part, inner) for part in parts)
    expanded = handed_on(parts) & local
    is_free = len(parts) > 1 and not has_large_product(program, ordered, inner)
    if not is_free or not _pays(program, products, expanded, turns_of(loop, ranges)):
        program.arrays = arrays
        return None
    *loops, last = split(program, loop, [(control, replace(let, body=part)) for part in parts], expanded, ranges)
    assert isinstance(last, Loop)
    return *loops, *(as_gather(program, last, local - expanded, ranges) or (last,))


def _free_and_ordered(blocks: Blocks, carried: set[str]) -> tuple[Blocks, Blocks]:
    """The second are those that touch a carried array, or have to follow a block that does."""
    free: Blocks = ()
    ordered: Blocks = ()
    for piece in _pieces(blocks):
        if any(access.data in carried for access in accesses(piece)) or conflicts(ordered, piece) - {CONTROL.data}:
            ordered += piece
        else:
            free += piece
    return free, ordered


def _with_terms_first(program: Program, ordered: Blocks, local: set[str], late: set[str]) -> tuple[Blocks, Blocks]:
    """Of `g += gate * z`, where only g is `late`: a statement for the term, which a product's epilogue can take."""
    early: list[Block] = []
    rest: list[Block] = []
    for block in ordered:
        if isinstance(block, Statement) and block.target.data in local and not block.reduced_axes:
            update = as_update(block)
            if update.combine and isinstance(update.value, Operation) and late.isdisjoint(a.data for a in update.reads):
                array = replace(program.arrays[block.target.data], dtype=update.value.dtype)
                term = Access(program.add_array("term", array), block.target.index)
                early.append(replace(update, target=term, combine=None))
                block = replace(block, value=full_value(replace(update, value=program.read(term))), combine=None)
        rest.append(block)
    return tuple(early), tuple(rest)


def _pieces(blocks: Blocks) -> list[Blocks]:
    """A Let or a While stays with the statement that decides it."""
    pieces: list[Blocks] = []
    for piece in pieces_of(blocks):
        if pieces and getattr(pieces[-1][-1], "target", None) == CONTROL:
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return pieces


def _around_products(program: Program, blocks: Blocks, ranges: Ranges) -> list[Blocks]:
    """Each product with the element-wise statements after it. Other neighbours stay together if they are alike."""
    parts: list[Blocks] = []
    kind = ""
    for piece in _pieces(blocks):
        finishes = all(isinstance(block, Statement) and not block.reduced_axes for block in piece)
        own = "rows" if any(statement.axes for statement in statements(piece)) else "single values"
        if has_large_product(program, piece, ranges):
            parts, kind = [*parts, piece], "product"
        elif kind == own or (kind == "product" and finishes):
            parts[-1] += piece
        else:
            parts, kind = [*parts, piece], own
    return parts


def _pays(program: Program, products: int, expanded: set[str], turns: int) -> bool:
    """Whether the products' starts and ends move more bytes than a group of a usual size hands on through HBM."""
    machine, size = program.machine, sum(program.arrays[name].stored_bytes for name in expanded)
    hidden = products * _PIPELINE_SHARE * free_bytes(machine) * machine.mesh.clusters
    return hidden > 2 * size * min(SHORTER[-1], 1 / turns) and turns * size <= _HBM_SHARE * machine.hbm.bytes
