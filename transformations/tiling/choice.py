"""Chooses dataflows and tiles by their estimates."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from softhier.errors import ArgumentError, CapacityError, DescriptionError, UnsupportedError
from softhier.ir.indices import Symbol
from softhier.ir.program import Program
from softhier.ir.target import Pinned
from softhier.transformations.bsp.checker import check_kernel, check_machine
from softhier.transformations.bsp.checker.kernels import check_axes_exist
from softhier.transformations.bsp.dataflows import DATAFLOWS
from softhier.transformations.bsp.description import Description, Role
from softhier.transformations.bsp.problem import MOST_GRIDS, Dataflow, Problem
from softhier.transformations.bsp.stencil_schedule import StencilSchedule
from softhier.transformations.bsp.subgraphs import Kernel, Subgraph, part_name
from softhier.transformations.bsp.supply import KernelSchedule
from softhier.transformations.bsp.wishes import Wish, dataflow_for, name_of
from softhier.transformations.memory.allocate_l1 import overflow
from softhier.transformations.stencils.stencil import Stencil
from softhier.transformations.step import NotApplicableError
from softhier.transformations.tiling.estimate import estimate
from softhier.transformations.tiling.model import SAMPLE_K_TILES, Model
from softhier.transformations.tiling.shapes import Tiles
from softhier.transformations.tiling.stencil_model import StencilModel, preferred_schedule, stencil_model

Tile = dict[Symbol, int]
Option = Model | StencilModel
_UNSUITED = "has no description for"
_NEARLY_AS_FAST = 1.01  # Among mappings this close in cycles, the one with the least HBM traffic wins.


@dataclass(frozen=True)
class Mapping:
    description: Description
    tile: Tile
    cycles: float
    hbm_bytes: float
    keeps_stationary: bool


class Choice:
    """The dataflow that was asked for goes to every subgraph that it suits, and the others get their best."""

    def __init__(
        self,
        program: Program,
        wish: Wish | None,
        time_depth: int = 0,
        pinned: Pinned | None = None,
        most_grids: int = MOST_GRIDS,
    ) -> None:
        if time_depth < 0:
            raise ArgumentError(f"the time depth must be positive, not {time_depth}")
        self.program, self.time_depth = program, time_depth or None
        self.wish = None if wish is None else (name_of(wish), dataflow_for(wish))
        self._pinned, self._most_grids = pinned or Pinned(), most_grids
        self._for_pinned: dict[str, Choice] = {}
        self._wish_was_met = False
        self._objections: list[str] = []
        self._has_stencil, self._why_no_stencil = False, "no stencil with a time loop is left to map"

    def of(self, subgraph: Subgraph) -> "Choice":
        """A pin takes the place of what was asked of all."""
        if not (pinned := self.program.target.pins.get(name := part_name(subgraph))):
            return self
        if name not in self._for_pinned:
            self._for_pinned[name] = Choice(self.program, pinned.dataflow or None, pinned.time_depth, pinned)
        return self._for_pinned[name]

    def check_wishes_were_met(self) -> None:
        for choice in self._for_pinned.values():
            choice.check_wishes_were_met()
        if self.time_depth and not self._has_stencil:
            raise UnsupportedError(f"nothing can take the time depth {self.time_depth}: {self._why_no_stencil}")
        if self.wish and self._objections and not self._wish_was_met:
            raise UnsupportedError(f"the dataflow {self.wish[0]} suits no kernel. {self._objections[0]}")

    def _options(self, subgraph: Subgraph) -> list[Option]:
        if self.wish:
            try:
                wished = self._suitable(*self.wish, subgraph)
                self._wish_was_met = True
                return wished
            except NotApplicableError as reason:
                self._objections.append(subgraph.statements[0].source.annotate(str(reason)))
                if isinstance(subgraph, Stencil) and self._suits(*self.wish, Kernel(subgraph.statements[0], None, {})):
                    raise
        found, reasons = [], []
        for name, dataflow in DATAFLOWS.items():
            try:
                found += self._suitable(name, dataflow, subgraph)
            except NotApplicableError as reason:
                reasons.append(str(reason))
        if not found:
            raise NotApplicableError(next((reason for reason in reasons if _UNSUITED not in reason), reasons[0]))
        return found

    def objections_to(self, subgraph: Subgraph) -> dict[str, str]:
        """Why each built-in dataflow that does not suit it does not."""
        found = {}
        for name, dataflow in DATAFLOWS.items():
            try:
                self._suitable(name, dataflow, subgraph)
            except NotApplicableError as reason:
                found[name] = str(reason).replace(f"{name} {_UNSUITED}", f"it {_UNSUITED}")
        return found

    def _suits(self, name: str, dataflow: Dataflow, subgraph: Subgraph) -> bool:
        try:
            return bool(self._suitable(name, dataflow, subgraph))
        except NotApplicableError:
            return False

    def _suitable(self, name: str, dataflow: Dataflow, subgraph: Subgraph) -> list[Option]:
        is_kernel = isinstance(subgraph, Kernel)
        found: list[Option] = []
        reason = NotApplicableError(f"{name} {_UNSUITED} {'such a kernel' if is_kernel else 'a stencil'}")
        for _, description in self._descriptions(name, dataflow, subgraph):
            try:
                if is_kernel == (description.supersteps is not None):
                    found.append(self._checked(description, subgraph, is_trusted=dataflow in DATAFLOWS.values()))
            except NotApplicableError as objection:
                reason = objection
        if not found:
            raise reason
        return found

    def _descriptions(self, name: str, dataflow: Dataflow, subgraph: Subgraph) -> list[tuple[int, Description]]:
        """Each with its number among those of its grid, or 0 if it is the only one."""
        pinned = self._pinned
        given = list(dataflow(Problem(self.program, subgraph, self.time_depth, pinned.grid, self._most_grids)))
        grids = [tuple(description.grid) for description in given]
        changes: dict[str, Any] = {"stationary": Role(pinned.stationary)} if pinned.stationary else {}
        found = [
            (number * (grids.count(grid) > 1), replace(description, **changes))
            for at, (grid, description) in enumerate(zip(grids, given, strict=True))
            if pinned.grid in ((), grid) and pinned.variant in (0, number := grids[: at + 1].count(grid))
        ]
        if given and not found:
            shown = " or ".join(",".join(map(str, grid)) for grid in dict.fromkeys(grids))
            problem = f"no variant {pinned.variant}" if pinned.grid in ((), *grids) else f"only the grid {shown}"
            raise NotApplicableError(f"{name} has {problem}")
        return found

    def pinned_models(self, kernel: Kernel) -> Iterator[tuple[Pinned, Model]]:
        """Every description that suits it, with the pin that selects that."""
        is_wished = self.wish is not None and self._suits(*self.wish, kernel)
        for name, dataflow in [self.wish] if self.wish and is_wished else DATAFLOWS.items():
            for variant, description in self._descriptions(name, dataflow, kernel):
                with contextlib.suppress(NotApplicableError):
                    if description.supersteps is not None:
                        model = self._checked(description, kernel, is_trusted=dataflow in DATAFLOWS.values())
                        assert isinstance(model, Model)
                        yield Pinned(dataflow=name, grid=tuple(description.grid), variant=variant), model

    def _checked(self, description: Description, subgraph: Subgraph, is_trusted: bool) -> Option:
        """Bsp checks the one that it applies. A user's is checked here too, since a wrong one has no estimate."""
        machine = self.program.machine
        if isinstance(subgraph, Stencil):
            option: Option = stencil_model(self.program, subgraph, description)
        else:
            if not is_trusted:
                k_tiles = None if subgraph.statement.is_tiled else SAMPLE_K_TILES
                check_kernel(KernelSchedule(description, machine, subgraph, k_tiles))
            for operand in filter(None, [description.stationary, *(part.operand for part in description.distribution)]):
                subgraph.find(operand)
            check_epilogue(subgraph, description)
            option = Model(self.program, subgraph, description)
            check_axes_exist(option.schedule)
        try:
            check_machine(option.schedule)
        except DescriptionError as error:
            raise NotApplicableError(str(error)) from None
        return option

    def _models(self, kernel: Kernel) -> list[Model]:
        return [found for found in self._options(kernel) if isinstance(found, Model)]

    def best_schedule(self, stencil: Stencil) -> StencilSchedule:
        """With the stencil's tile, or with the best if it has none."""
        objections = len(self._objections)
        try:
            models = [found for found in self._options(stencil) if isinstance(found, StencilModel)]
        except NotApplicableError as reason:
            self._why_no_stencil = stencil.statements[0].source.annotate(str(reason))
            raise
        self._has_stencil |= stencil.loop is not None
        meets_wish = bool(self.wish) and len(self._objections) == objections
        return preferred_schedule(models, is_wanted=meets_wish or bool(self.time_depth))

    def best_description(self, subgraph: Subgraph) -> Description:
        """For the tile that the subgraph has."""
        if isinstance(subgraph, Stencil):
            return self.best_schedule(subgraph).description
        models = self._models(subgraph)
        best = _best([(model, _only(subgraph.tile)) for model in models])
        return (best or models[0]).description

    def best_mapping(self, kernel: Kernel) -> Mapping | None:
        """None if no tile fits."""
        return _best([(model, model.candidates()) for model in self._models(kernel)])

    def best_tile(self, kernel: Kernel) -> Tile:
        if best := self.best_mapping(kernel):
            return best.tile
        needed = _overflow(self._models(kernel)[0], dict.fromkeys(kernel.extents, 1))
        raise CapacityError(
            kernel.statement.source.annotate(f"even with tiles of one element, {needed}: raise l1.bytes")
        )


def check_epilogue(kernel: Kernel, description: Description) -> None:
    if kernel.epilogue and not description.collection:
        raise NotApplicableError(f"{description.name} does not hold the accumulator, so nothing can finish it in L1")


def check_fits(program: Program, kernel: Kernel, description: Description) -> None:
    model = Model(program, kernel, description)
    if estimate(model, _only(kernel.tile)).fits[0]:
        return
    best = _best([(model, model.candidates())])
    remedy = f"a tile that fits is {_show(best.tile)}" if best else "no tile fits, so raise l1.bytes"
    problem = f"with the tile {_show(kernel.tile)}, {_overflow(model, kernel.tile)}; {remedy}"
    raise CapacityError(kernel.statement.source.annotate(problem))


def _only(tile: Tile) -> Tiles:
    return {name: np.array([size], dtype=float) for name, size in tile.items()}


def _overflow(model: Model, tile: Tile) -> str:
    buffers = estimate(model, _only(tile)).buffers
    return overflow(model.machine, {name: int(np.max(size)) for name, size in buffers.items()})


def _show(tile: Tile) -> str:
    return ",".join(map(str, tile.values()))


def fastest(model: Model, tiles: Tiles) -> Mapping | None:
    """Of the tiles that fit, and if any can, of those that keep the stationary operand."""
    found = estimate(model, tiles)
    allowed = found.fits & found.keeps_stationary
    if not (allowed := allowed if allowed.any() else found.fits).any():
        return None
    at = int(np.argmin(np.where(allowed, found.cycles, np.inf)))
    tile = {name: int(sizes[at]) for name, sizes in tiles.items()}
    return Mapping(model.description, tile, found.cycles[at], found.hbm_bytes[at], found.keeps_stationary[at])


def _best(options: list[tuple[Model, Tiles]]) -> Mapping | None:
    finalists = [found for model, tiles in options if (found := fastest(model, tiles))]
    finalists = [found for found in finalists if found.keeps_stationary] or finalists
    limit = _NEARLY_AS_FAST * min((found.cycles for found in finalists), default=0)
    close = [found for found in finalists if found.cycles <= limit]
    return min(close, key=lambda found: (round(found.hbm_bytes), round(found.cycles)), default=None)
