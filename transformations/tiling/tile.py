from collections.abc import Sequence

from dace.properties import ListProperty, Property

from softhier.errors import ArgumentError
from softhier.ir.blocks import Blocks
from softhier.ir.program import Program
from softhier.transformations.bsp.subgraphs import Kernel, Subgraph, part_name, replace_subgraphs
from softhier.transformations.canonical.canonicalize import canonicalize
from softhier.transformations.fusion.chain import Chains
from softhier.transformations.fusion.estimate import chosen_plan
from softhier.transformations.stencils.stencil import Stencil
from softhier.transformations.step import NotApplicableError, Step
from softhier.transformations.tiling.choice import Choice, check_fits


class Tile(Step):
    """Cuts each kernel into tiles that one cluster's L1 holds, as DaCe's MapTiling would.

    Before::

        for i in map(0:1000):  y[i] = 2 * x[i]

    After `Tile(sizes=[64])`::

        for tile_i in map(0:1000:64):
            for i in map(tile_i:min(tile_i + 64, 1000)):  y[i] = 2 * x[i]

    Without sizes, a cost model chooses them for the dataflow. All kernels of a stencil get the same tile.
    Kernels that are tiled already are left alone. A fused chain is taken apart if sizes or a dataflow are given.
    """

    name = "tile"
    looks_for = "a kernel without tiles"
    sizes = ListProperty(element_type=int, default=[], desc="Positive tile sizes, for kernels with that many axes")
    dataflow = Property(dtype=object, default=None, allow_none=True, desc="The dataflow to size the tiles for")
    time_depth = Property(dtype=int, default=0, desc="The time depth to size a stencil's tiles for")

    def transform(self, program: Program) -> int:
        if any(size < 1 for size in self.sizes):
            raise ArgumentError(f"tile sizes must be positive, not {','.join(map(str, self.sizes))}")
        canonicalize(program)
        choice = Choice(program, self.dataflow, self.time_depth)
        ranks: list[int] = []

        def offer(subgraph: Subgraph | Chains) -> Blocks | None:
            if isinstance(subgraph, Chains):
                plan = chosen_plan(subgraph, is_taken_apart=bool(self.sizes or self.dataflow))
                ranks.extend([0] * bool(plan and not subgraph.tile))
                return subgraph.tiled(plan.tile) if plan else None
            if any(statement.is_tiled and statement.axes for statement in subgraph.statements):
                return subgraph.blocks if all(statement.is_tiled for statement in subgraph.statements) else None
            if not any(statement.axes for statement in subgraph.statements):
                return None
            own, sizes = choice.of(subgraph), self._sizes_for(program, subgraph)
            try:
                blocks = (
                    _stencil(subgraph, own, sizes) if isinstance(subgraph, Stencil) else _kernel(subgraph, own, sizes)
                )
            except NotApplicableError as reason:
                self.declined.append(subgraph.statements[0].source.annotate(str(reason)))
                return None
            ranks.extend(len(statement.axes) for statement in subgraph.statements)
            return blocks

        replace_subgraphs(program, offer)
        choice.check_wishes_were_met()
        if self.sizes and len(self.sizes) not in ranks:
            have = (
                f"the kernels have {' or '.join(map(str, sorted(set(ranks))))} axes"
                if ranks
                else "no kernel is left to tile"
            )
            raise ArgumentError(f"the tile {','.join(map(str, self.sizes))} has {len(self.sizes)} sizes, but {have}")
        return len(ranks)

    def _sizes_for(self, program: Program, subgraph: Subgraph) -> Sequence[int]:
        if not (pinned := program.target.pins.get(name := part_name(subgraph))) or not pinned.tile:
            return self.sizes
        if isinstance(subgraph, Kernel) and len(pinned.tile) != len(subgraph.extents):
            raise ArgumentError(
                f"the tile of {name} has {len(pinned.tile)} sizes, but it has {len(subgraph.extents)} axes"
            )
        return pinned.tile


def _kernel(kernel: Kernel, choice: Choice, sizes: Sequence[int]) -> Blocks:
    if len(sizes) != len(kernel.statement.axes):
        return kernel.tiled(list(choice.best_tile(kernel).values())).blocks
    tiled = kernel.tiled(sizes)
    check_fits(choice.program, tiled, choice.best_description(tiled))
    return tiled.blocks


def _stencil(stencil: Stencil, choice: Choice, sizes: Sequence[int]) -> Blocks:
    return choice.best_schedule(stencil.tiled(sizes) if len(sizes) == stencil.rank else stencil).stencil.blocks
