"""Chooses dataflows and tiles by their estimates."""

import math
from collections.abc import Iterator

import numpy as np

from softhier.errors import ArgumentError, CapacityError, DescriptionError, UnsupportedError, suggestion
from softhier.ir.indices import Symbol, ceil_quotient
from softhier.ir.program import Program
from softhier.ir.storage import ALIGNMENT, aligned
from softhier.ir.values import size_of
from softhier.transformations.bsp.checker import check_machine
from softhier.transformations.bsp.dataflows import DATAFLOWS
from softhier.transformations.bsp.description import Description
from softhier.transformations.bsp.schedule import Schedule
from softhier.transformations.bsp.subgraphs import Kernel, Subgraph, TimeLoop
from softhier.transformations.memory.allocate_l1 import overflow
from softhier.transformations.step import NotApplicableError
from softhier.transformations.tiling.estimate import estimate

Tile = dict[Symbol, int]
_NEARLY_AS_FAST = 1.05  # Among mappings this close in cycles, the one with the least HBM traffic wins.


class Choice:
    """The dataflow that was asked for goes to every subgraph that it suits, and the others get their best."""

    def __init__(self, program: Program, wish: str | None) -> None:
        if wish is not None and wish not in DATAFLOWS:
            raise ArgumentError(f"there is no dataflow {wish}; {suggestion(wish, DATAFLOWS)}")
        self.program, self.wish = program, wish
        self._wish_was_met = False
        self._objections: list[str] = []

    def check_wish_was_met(self) -> None:
        if self.wish and self._objections and not self._wish_was_met:
            raise UnsupportedError(f"the dataflow {self.wish} suits no kernel. {self._objections[0]}")

    def descriptions(self, subgraph: Subgraph) -> list[Description]:
        if self.wish:
            try:
                wished = self._suitable(self.wish, subgraph)
                self._wish_was_met = True
                return wished
            except NotApplicableError as reason:
                self._objections.append(subgraph.statements[0].source.annotate(str(reason)))
                if isinstance(subgraph, TimeLoop) and self._suits(self.wish, Kernel(subgraph.statements[0], None, {})):
                    raise
        found, reasons = [], []
        for name in DATAFLOWS:
            try:
                found += self._suitable(name, subgraph)
            except NotApplicableError as reason:
                reasons.append(str(reason))
        if not found:
            raise NotApplicableError("; ".join(reasons))
        return found

    def _suits(self, dataflow: str, subgraph: Subgraph) -> bool:
        try:
            return bool(self._suitable(dataflow, subgraph))
        except NotApplicableError:
            return False

    def _suitable(self, dataflow: str, subgraph: Subgraph) -> list[Description]:
        is_kernel = isinstance(subgraph, Kernel)
        found = [d for d in DATAFLOWS[dataflow](subgraph, self.program) if is_kernel == (d.supersteps is not None)]
        if not found:
            raise NotApplicableError(
                f"{dataflow} is for {'a time loop over two-dimensional fields' if is_kernel else 'one kernel'}"
            )
        for description in found:
            try:
                check_machine(self.program, Schedule(description))
            except DescriptionError as error:
                raise NotApplicableError(str(error)) from None
            if isinstance(subgraph, Kernel):
                for hold in description.distribution:
                    subgraph.find(hold.operand)
            else:
                _check_fields_fit(self.program, subgraph, description)
        return found

    def best_description(self, subgraph: Subgraph) -> Description:
        """For the tile that the subgraph has."""
        found = self.descriptions(subgraph)
        if isinstance(subgraph, TimeLoop):
            return found[0]
        tile = {name: np.array([size]) for name, size in subgraph.tile.items()}
        best = _best(self.program, subgraph, [(description, tile) for description in found])
        return best[0] if best else found[-1]

    def best_tile(self, kernel: Kernel) -> Tile:
        found = self.descriptions(kernel)
        best = _best(self.program, kernel, [(description, _candidates(kernel, description)) for description in found])
        if best is None:
            smallest = estimate(self.program, kernel, found[-1], dict.fromkeys(kernel.extents, 1))
            problem = (
                f"even with tiles of one element, {overflow(self.program.machine, smallest.buffers)}: raise l1.bytes"
            )
            raise CapacityError(kernel.statement.source.annotate(problem))
        return best[1]


def check_fits(program: Program, kernel: Kernel, description: Description) -> None:
    found = estimate(program, kernel, description, kernel.tile)
    if found.fits:
        return
    best = _best(program, kernel, [(description, _candidates(kernel, description))])
    remedy = f"a tile that fits is {_show(best[1])}" if best else "no tile fits, so raise l1.bytes"
    problem = f"with the tile {_show(kernel.tile)}, {overflow(program.machine, found.buffers)}; {remedy}"
    raise CapacityError(kernel.statement.source.annotate(problem))


def _show(tile: Tile) -> str:
    return ",".join(map(str, tile.values()))


def _check_fields_fit(program: Program, subgraph: TimeLoop, description: Description) -> None:
    buffers = {
        str(hold.operand): aligned(
            math.prod(size + sum(halo) for size, halo in zip(subgraph.tile, hold.halo, strict=True))
            * size_of(program.type_of(str(hold.operand)))
        )
        for hold in description.distribution
    }
    scalars = sum(len(kernel.accesses) - len(subgraph.offsets(kernel)) for kernel in subgraph.statements)
    buffers["scalars"] = scalars * ALIGNMENT
    if sum(buffers.values()) + aligned(program.machine.l1.reserved_bytes) > program.machine.l1.bytes:
        raise NotApplicableError(f"to keep its fields on the mesh, {overflow(program.machine, buffers)}")


def _best(
    program: Program, kernel: Kernel, options: list[tuple[Description, dict[Symbol, np.ndarray]]]
) -> tuple[Description, Tile] | None:
    """Each description's fastest tile, and of those the best. None if nothing fits."""
    finalists = []
    for description, tiles in options:
        found = estimate(program, kernel, description, tiles)
        cycles, traffic = np.broadcast_arrays(
            np.atleast_1d(np.where(found.fits, found.cycles, np.inf)), found.hbm_bytes
        )
        if np.isfinite(cycles[at := int(np.argmin(cycles))]):
            finalists.append(
                (cycles[at], traffic[at], description, {name: int(sizes[at]) for name, sizes in tiles.items()})
            )
    if not finalists:
        return None
    limit = _NEARLY_AS_FAST * min(finalist[0] for finalist in finalists)
    return min((found for found in finalists if found[0] <= limit), key=lambda found: (found[1], found[0]))[2:]


def _candidates(kernel: Kernel, description: Description) -> dict[Symbol, np.ndarray]:
    """All combinations of likely sizes. The units take three axes, one of them reduced; the others get 1."""
    statement = kernel.statement
    reduced = statement.reduced_axes
    wide = [
        *statement.parallel_axes[-2 if reduced else -3 :],
        *sorted(reduced, key=lambda a: kernel.extents[a.variable])[-1:],
    ]
    spans = Schedule(description).spans(len(statement.axes))
    choices = [
        sorted(set(_sizes(kernel.extents[axis.variable], span))) if axis in wide else [1]
        for axis, span in zip(statement.axes, spans, strict=True)
    ]
    grids = np.meshgrid(*(np.array(sizes, dtype=float) for sizes in choices), indexing="ij")
    return {name: grid.ravel() for name, grid in zip(statement.variables, grids, strict=True)}


def _sizes(extent: int, span: int) -> Iterator[int]:
    """Those that divide the extent evenly into some number of rounds, and the round numbers just above them."""
    rounds = 1
    while (size := ceil_quotient(extent, span * rounds)) > 1:
        yield from (size, min(extent, ceil_quotient(size, 16) * 16), min(extent, 2 ** size.bit_length() // 2))
        rounds = max(rounds + 1, rounds * 4 // 3)
    yield 1
