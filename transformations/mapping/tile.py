from collections.abc import Sequence

from dace.properties import ListProperty, Property

from softhier.errors import ArgumentError, NotApplicableError
from softhier.ir.blocks import Blocks
from softhier.ir.program import Program
from softhier.sdfg.glancing import Glance
from softhier.transformations.mapping.chain_estimate import chosen_plan
from softhier.transformations.mapping.choice import Choice
from softhier.transformations.mapping.places import chains_on_their_part
from softhier.transformations.step import KernelStep
from softhier.transformations.subgraphs.chain import Chains
from softhier.transformations.subgraphs.kernels import Kernel, Subgraph, part_name, replace_subgraphs
from softhier.transformations.subgraphs.local import canonicalize_at
from softhier.transformations.subgraphs.stencil import Stencil


class Tile(KernelStep):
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

    def rules_out(self, kernel: Glance) -> str | None:
        if kernel.is_start_value:
            return "this map only sets the start value of the reduction that follows it: pass the reduction's map"
        return "it is tiled already" if kernel.is_tiled or kernel.is_on_mesh else None

    def transform(self, program: Program) -> int:
        if any(size < 1 for size in self.sizes):
            raise ArgumentError(f"tile sizes must be positive, not {','.join(map(str, self.sizes))}")
        canonicalize_at(program, self.anchor)
        choice = Choice(program, self.dataflow, self.time_depth)
        ranks: list[int] = []  # the number of axes of each kernel that gets tiled, and 0 for a chain

        def offer(subgraph: Subgraph | Chains) -> Blocks | None:
            if not self.is_selected(*subgraph.statements):
                return None
            if isinstance(subgraph, Chains):
                subgraph = chains_on_their_part(subgraph)
                if not (plan := chosen_plan(subgraph, is_taken_apart=bool(self.sizes or self.dataflow))):
                    return None
                tiled = subgraph.tiled(plan.tile)
                if not subgraph.tile:
                    ranks.append(0)
                    # Choose again, since another way to cut the chain may reach the same tile with widths that were not
                    # tried.
                    plan = chosen_plan(Chains(subgraph.program, tiled, subgraph.ranges), is_taken_apart=False) or plan
                    program.target.kernel(part_name(subgraph)).mapping = plan.mapping
                return tiled
            if any(statement.is_tiled and statement.axes for statement in subgraph.statements):
                return subgraph.blocks if all(statement.is_tiled for statement in subgraph.statements) else None
            if not any(statement.axes for statement in subgraph.statements):
                return None
            try:
                blocks = _tiled(subgraph, choice.of(subgraph), self._sizes_for(program, subgraph))
            except NotApplicableError as reason:
                self.declined.append(subgraph.statements[0].source.annotate(str(reason)))
                return None
            own_ranks = [len(statement.axes) for statement in subgraph.statements]
            program.target.kernel(part_name(subgraph)).has_given_tile = (
                bool(self.sizes) and len(self.sizes) in own_ranks
            )
            ranks.extend(own_ranks)
            return blocks

        replace_subgraphs(program, offer)
        choice.check_requests_were_met()
        if self.sizes and len(self.sizes) not in ranks:
            raise ArgumentError(self._why_unused(ranks))
        return len(ranks)

    def _why_unused(self, ranks: Sequence[int]) -> str:
        tile = f"the tile {','.join(map(str, self.sizes))}"
        if not ranks:
            return f"{tile} cannot be used, since no kernel is left to tile"
        sizes = "1 size" if len(self.sizes) == 1 else f"{len(self.sizes)} sizes"
        return f"{tile} has {sizes}, but the kernels have {' or '.join(map(str, sorted(set(ranks))))} axes"

    def _sizes_for(self, program: Program, subgraph: Subgraph) -> Sequence[int]:
        if not (pinned := program.target.pin_of(name := part_name(subgraph))) or not pinned.tile:
            return self.sizes
        if isinstance(subgraph, Kernel) and len(pinned.tile) != len(subgraph.extents):
            raise ArgumentError(
                f"the tile of {name} has {len(pinned.tile)} sizes, but it has {len(subgraph.extents)} axes"
            )
        return pinned.tile


def _tiled(subgraph: Subgraph, choice: Choice, sizes: Sequence[int]) -> Blocks:
    """Tiles the subgraph with the given sizes.

    The cost model chooses instead unless there is one size for each axis.
    """
    if isinstance(subgraph, Stencil):
        mapping, schedule = choice.best_for_stencil(subgraph.tiled(sizes) if len(sizes) == subgraph.rank else subgraph)
        choice.store(subgraph, mapping)
        return schedule.stencil.blocks
    are_given = len(sizes) == len(subgraph.statement.axes)
    mapping = choice.best_or_refuse(subgraph.tiled(sizes) if are_given else subgraph).mapping
    choice.store(subgraph, mapping)
    return subgraph.tiled(sizes if are_given else mapping.tile).blocks
