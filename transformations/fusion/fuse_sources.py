import contextlib
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from softhier.errors import NotApplicableError
from softhier.ir.blocks import CONTROL, Block, Blocks, Compound, Fused, Loop, Statement
from softhier.ir.program import Program
from softhier.ir.ranges import bounds
from softhier.ir.rewriting import with_accesses
from softhier.ir.values import Access, size_of
from softhier.ir.walking import Path, Site, statements, written_arrays
from softhier.transformations.analysis.dependences import is_temporary, pop_fill
from softhier.transformations.analysis.products import suited_product
from softhier.transformations.analysis.windows import irregular_index
from softhier.transformations.canonical.canonicalize import canonicalize
from softhier.transformations.cost.domains import SHORTER, length_at
from softhier.transformations.cost.overheads import kernel_overhead, piece_overhead
from softhier.transformations.fusion.chosen_products import with_products_gathered
from softhier.transformations.fusion.grouped_products import with_products_grouped
from softhier.transformations.mapping.choice import Choice
from softhier.transformations.step import Step
from softhier.transformations.subgraphs.kernels import Kernel, stencil_at_start
from softhier.transformations.subgraphs.sources import (
    Gather,
    OperandSource,
    check_sources,
    gather_of,
    most_index_bytes,
    padding_of,
)

# Each reader of a padded array pads its own tiles, so with more readers the array is padded once in HBM.
_MOST_READERS = 4
# A kernel in a loop with fewer points is left for ToTasks, which does not take fused regions.
_LEAST_POINTS = 2**14


class FuseSources(Step):
    """Lets a kernel's loads pad or gather its operands, which then exist only in L1.

    Before, and after::

        p = 0                                   fused:
        p[1:-1] = x                                 p = 0;  p[1:-1] = x
        y[i] += p[i + r] * w[r]                     y[i] += p[i + r] * w[r]
        for i in range(n):  g[i] = x[at[i]]     fused:
        z = g @ w                                   for i in range(n):  g[i] = x[at[i]]
                                                    z = g @ w

    Bsp turns the first statements of such a region into the loads of each tile. Before that, a loop in which data
    chooses each iteration's matrices is rewritten as a few large products of gathered factors.
    """

    name = "fuse-sources"
    looks_for = "a padded or gathered operand"

    def transform(self, program: Program) -> int:
        canonicalize(program)
        grouped = with_products_grouped(program, program.body, {})
        if is_grouped := grouped != program.body:
            program.body = grouped
            canonicalize(program)
        program.body = with_products_gathered(program, program.body, {})
        changes = _Changes(program)
        for name, uses in list(program.uses.sites.items()):
            if is_temporary(program, name) and not any(
                site.is_in_task or getattr(site.leaf, "grid", None) for site in uses
            ):
                writers = [site for site in uses if getattr(site.leaf, "target", CONTROL).data == name]
                readers = [site for site in uses if site not in writers]
                if len(writers) == 2 and 0 < len(readers) <= _MOST_READERS:
                    changes.pad(name, writers[0], writers[1], readers)
                elif len(writers) == len(readers) == 1 and writers[0].binders:
                    changes.gather(writers[0], readers[0])
        program.body = changes.applied(program.body, ())
        return len(changes.sources) + is_grouped


def _transposes(copy: Statement) -> bool:
    """Whether the copy transposes. The DMA engine then moves single elements, which is too slow to repeat per tile."""
    along = copy.target.index[-1].free_symbols
    return bool(along) and any(along.isdisjoint(access.index[-1].free_symbols) for access in copy.reads)


class _Changes:
    """Collects the changes to a program.

    `sources` has the sources to put before the reader at each path, and `dropped` the paths of the blocks to remove.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sources: dict[Path, list[OperandSource]] = defaultdict(list)
        self.renamed: dict[Path, dict[str, str]] = defaultdict(dict)
        self.dropped: set[Path] = set()

    def _block_at(self, path: Path) -> list[Block]:
        """The block at the path, preceded by the blocks around it from the outermost in."""
        blocks, body = [], self.program.body
        for position in path:
            blocks.append(body[position])
            body = getattr(body[position], "body", ())
        return blocks

    def _is_open(self, site: Site) -> bool:
        statement = site.leaf
        assert isinstance(statement, Statement)
        if statement.is_tiled or irregular_index(statement) or (statement.reduced_axes and not statement.combine):
            return False
        *around, _ = self._block_at(site.path)
        loops = [block for block in around if isinstance(block, Loop)]
        is_stencil = bool(loops) and stencil_at_start(self.program, (loops[-1],), site.ranges) is not None
        is_small = (
            bool(loops) and math.prod(bounds(axis.extent, site.ranges)[1] for axis in statement.axes) < _LEAST_POINTS
        )
        return not (is_stencil or is_small or any(isinstance(block, Fused) for block in around))

    def _is_steady(self, names: Iterable[str], first: Path, reader: Path) -> bool:
        """Whether the reader follows `first` in the same body, and nothing writes these arrays until it has ended."""
        last = reader[: len(first)]
        writers = (
            s.path
            for name in names
            for s in self.program.uses.sites[name]
            if getattr(s.leaf, "target", CONTROL).data == name
        )
        return (
            first[:-1] == last[:-1] and first < last and not any(first < path[: len(first)] <= last for path in writers)
        )

    def pad(self, name: str, fill: Site, writer: Site, readers: list[Site]) -> None:
        """Lets each reader pad the array in its own loads.

        A writer that is no plain copy stays, and only the fill goes.
        """
        program, inner = self.program, writer.leaf
        assert isinstance(inner, Statement)
        if (
            writer.path in self.sources
            or fill.path[:-1] != writer.path[:-1]
            or any(access.data == name for access in inner.reads)
            or inner.combine
        ):
            return
        if not all(self._is_open(site) and self._is_steady([name], writer.path, site.path) for site in readers):
            return
        origins = {access.data for access in inner.reads}
        is_bypassed = all(self._is_steady(origins, writer.path, site.path) for site in readers)
        is_bypassed &= padding_of(program, fill.leaf, inner) is not None and not _transposes(inner)
        copy = inner if is_bypassed else replace(inner, value=program.read(inner.target))
        paddings = []
        for site in readers:
            own = program.add_array(f"{name}_padded", program.arrays[name])
            pair = (replace(s, target=Access(own, s.target.index)) for s in statements([fill.leaf, copy]))
            if not (padding := padding_of(program, *pair)) or not self._suits(padding, site):
                return
            paddings.append(padding)
        for site, padding in zip(readers, paddings, strict=True):
            self.sources[site.path].append(padding)
            self.renamed[site.path][name] = padding.copy.target.data
        self.dropped |= {fill.path, writer.path} if is_bypassed else {fill.path}

    def gather(self, writer: Site, reader: Site) -> None:
        program, path = self.program, writer.path[: len(reader.path)]
        assert isinstance(reader.leaf, Statement)
        product = suited_product(reader.leaf, program.machine)
        if not product or not self._is_open(reader) or not (gather := gather_of(self._block_at(path)[-1])):
            return
        origins = {access.data for statement in statements(gather.blocks) for access in statement.reads}
        fits = 8 * sum(gather.index_counts(reader.ranges)) <= most_index_bytes(program.machine)
        if (
            fits
            and self._is_steady(origins, path, reader.path)
            and self._suits(gather, reader)
            and self._pays(gather, reader)
        ):
            self.sources[reader.path].append(gather)
            self.dropped.add(path)

    def _pays(self, gather: Gather, reader: Site) -> bool:
        """Whether gathering in the reader's loads is faster than a task that gathers first.

        Each cluster that loads a tile starts a transfer for each row of the tile, whereas a task shares the rows out.
        """
        program, machine, statement = self.program, self.program.machine, reader.leaf
        assert isinstance(statement, Statement)
        apart, choice = Kernel(statement, None, reader.ranges), Choice(program, None)
        lengths = [length_at(SHORTER[0], axis.extent, reader.ranges) for axis in gather.choosing.axes]
        size = math.prod(length_at(1, axis.extent, reader.ranges) for axis in gather.copy.axes) * size_of(
            gather.copy.value.dtype
        )
        each = max(2 * size / machine.hbm_bytes_per_cycle, 2 * piece_overhead(machine) / machine.mesh.clusters)
        with contextlib.suppress(NotApplicableError):
            if (fused := choice.best(replace(apart, sources=(gather,)))) and (plain := choice.best(apart)):
                return bool(fused.cycles < plain.cycles + kernel_overhead(machine) + math.prod(lengths) * each)
        return False

    def _suits(self, source: OperandSource, reader: Site) -> bool:
        """Whether the reader can take the source, which must not read an array that another change removes."""
        assert isinstance(reader.leaf, Statement)
        gone = written_arrays(self._block_at(path)[-1] for path in self.dropped)
        with contextlib.suppress(NotApplicableError):
            check_sources([*self.sources.get(reader.path, ()), source], reader.leaf, ())
            return reader.path not in self.dropped and gone.isdisjoint(a.data for a in source.copy.reads)
        return False

    def applied(self, blocks: Blocks, outer: Path) -> Blocks:
        result: list[Block] = []
        for position, block in enumerate(blocks):
            path = (*outer, position)
            if path in self.sources:
                names = self.renamed[path]
                kernel = with_accesses([block], lambda a, names=names: Access(names.get(a.data, a.data), a.index))  # type: ignore[misc]
                fill = filter(None, [pop_fill(result, block)])
                result.append(Fused((*(own for source in self.sources[path] for own in source.blocks), *fill, *kernel)))
            elif path not in self.dropped:
                result.append(
                    replace(block, body=self.applied(block.body, path)) if isinstance(block, Compound) else block
                )
        return tuple(result)
