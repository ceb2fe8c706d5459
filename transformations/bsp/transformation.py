from collections.abc import Sequence
from dataclasses import replace

from dace.properties import Property

from softhier.errors import ArgumentError, DescriptionError
from softhier.ir.blocks import Blocks, Statement
from softhier.ir.program import Program
from softhier.ir.rewriting import tidied, with_statements
from softhier.ir.target import Remark
from softhier.ir.values import Constant
from softhier.ir.walking import statements
from softhier.transformations.bsp.chain_wiring import ChainWiring
from softhier.transformations.bsp.checker import check_kernel, check_machine, check_stencil
from softhier.transformations.bsp.dataflows.rows import rows
from softhier.transformations.bsp.description import Description
from softhier.transformations.bsp.kernel_wiring import KernelWiring
from softhier.transformations.bsp.schedule import Schedule
from softhier.transformations.bsp.stencil_wiring import StencilWiring
from softhier.transformations.bsp.subgraphs import Kernel, Subgraph, part_name, replace_subgraphs
from softhier.transformations.bsp.supply import KernelSchedule
from softhier.transformations.bsp.wishes import name_of
from softhier.transformations.canonical.canonicalize import canonicalize
from softhier.transformations.canonical.lets import is_control
from softhier.transformations.fusion.chain import Chains
from softhier.transformations.fusion.estimate import chosen_plan
from softhier.transformations.step import NotApplicableError, Step
from softhier.transformations.tiling.choice import Choice, check_epilogue, check_fits
from softhier.transformations.tiling.stencil_model import stencil_model


class Bsp(Step):
    """Puts tiled kernels on the mesh as a BSP description says, with arrays of streams between the clusters.

    Before::

        for ti, tj, tk in map(tiles):
            for i, j, k in map(tile):  C[i, j] += A[i, k] * B[k, j]

    After, with Cannon's description, each line being a map over the clusters::

        A_l1[0], B_l1[0], C_l1 = this cluster's first tiles
        for s in range(4):
            for i, j, k in map(tile):  C_l1[i, j] += A_l1[s % 2][i, k] * B_l1[s % 2][k, j]
            if s < 3:
                push A_l1[s % 2] west, push B_l1[s % 2] south
                pop A_l1[(s + 1) % 2], pop B_l1[(s + 1) % 2]
        this cluster's tile of C = C_l1

    The tiles may come from Tile or from DaCe's MapTiling. Loops around all this take the tiles that one round
    does not reach, and tiles at a ragged edge are smaller or empty. The description is checked first.
    """

    name = "bsp"
    looks_for = "a kernel that is not yet on the mesh"
    dataflow = Property(
        dtype=object, default=None, allow_none=True, desc="A name, path.py:NAME or a function; the fastest if absent"
    )
    description = Property(dtype=Description, default=None, allow_none=True, desc="A Description of your own")
    time_depth = Property(dtype=int, default=0, desc="A stencil's iterations for each visit to HBM; the fastest if 0")

    def transform(self, program: Program) -> int:
        canonicalize(program)
        choice = Choice(program, self.dataflow, self.time_depth)
        mapped: list[Subgraph | Chains] = []
        errors: list[DescriptionError] = []

        def offer(subgraph: Subgraph | Chains) -> Blocks | None:
            try:
                if not all(statement.is_tiled for statement in subgraph.statements):
                    raise NotApplicableError("it is not tiled: apply Tile or DaCe's MapTiling first")
                if isinstance(subgraph, Chains):
                    blocks = _chained(program, subgraph, bool(self.dataflow or self.description))
                else:
                    blocks = _applied(
                        program, subgraph, self.description or choice.of(subgraph).best_description(subgraph)
                    )
            except (NotApplicableError, DescriptionError) as reason:
                if isinstance(reason, DescriptionError):
                    errors.append(reason)
                for statement in subgraph.statements:
                    self.declined.append(statement.source.annotate(str(reason)))
                return None
            mapped.append(subgraph)
            return blocks

        replace_subgraphs(program, offer)
        choice.check_wishes_were_met()
        if self.dataflow and errors:
            raise errors[0]
        if self.dataflow and program.body and not mapped and not self.declined:
            raise ArgumentError(
                f"every kernel is on the mesh, so none can take {name_of(self.dataflow)}: start from the original"
            )
        if self.description and not mapped:
            reasons = "; ".join(self.declined) or "no kernel is left to map"
            raise errors[0] if errors else DescriptionError(f"{self.description.name} applies nowhere: {reasons}")
        decisions = [found for found in statements(program.body) if is_control(found) and found.grid is None]
        mesh = program.machine.mesh.shape  # Every cluster must know which way the program goes on.
        program.body = with_statements(program.body, lambda s: [replace(s, grid=mesh) if s in decisions else s])
        program.target.remarks |= {found.name: Remark(dataflow="replicated") for found in decisions}
        program.body = tidied(program.body, {})
        return len(mapped) + len(decisions)


def _applied(program: Program, subgraph: Subgraph, description: Description) -> Blocks:
    if isinstance(subgraph, Kernel) == (description.supersteps is None):
        raise NotApplicableError(
            f"{description.name} is for {'a stencil' if isinstance(subgraph, Kernel) else 'one kernel'}"
        )
    time_depth = None
    if isinstance(subgraph, Kernel):
        blocks, tile = _wired(program, subgraph, description), tuple(subgraph.tile.values())
    else:
        schedule = stencil_model(program, subgraph, description).schedule
        check_machine(schedule)
        check_stencil(schedule)
        blocks, tile = StencilWiring(program, schedule).blocks(), subgraph.tile
        time_depth = schedule.blocking.depth if subgraph.loop and schedule.blocking.is_blocked else None
    for statement in subgraph.statements:
        own = tile[: len(statement.axes)] if isinstance(subgraph, Kernel) else tile
        program.target.remarks[statement.name] = Remark(
            dataflow=description.name, tile=own, time_depth=time_depth, part=part_name(subgraph)
        )
    _note_fusion(program, subgraph.statements if isinstance(subgraph, Kernel) else ())
    return blocks


def _chained(program: Program, chains: Chains, is_taken_apart: bool) -> Blocks:
    if not (plan := chosen_plan(chains, is_taken_apart)):
        if is_taken_apart:
            raise NotApplicableError("a chain has a dataflow of its own, so it is taken apart")
        raise NotApplicableError("no block of the fused kernels' rows fits L1 with their tile")
    schedule = Schedule(rows(plan.grid, program.machine.has_links), program.machine)
    check_machine(schedule)
    working = [
        pair for pair in zip(chains.statements, chains.renamed, strict=True) if not isinstance(pair[0].value, Constant)
    ]
    for statement, renamed in working:
        tile = tuple(plan.tile.get(name, chains.extents[name]) for name in renamed.variables)
        program.target.remarks[statement.name] = Remark(
            dataflow=schedule.description.name, tile=tile, part=part_name(chains)
        )
    _note_fusion(program, [statement for statement, _ in working])
    return ChainWiring(plan.holdings, schedule, plan.tile).blocks()


def _note_fusion(program: Program, together: Sequence[Statement]) -> None:
    for statement in together[1:]:
        program.target.remarks[statement.name].fused_with = together[0].name


def _wired(program: Program, kernel: Kernel, description: Description) -> Blocks:
    schedule = KernelSchedule(description, program.machine, kernel)
    check_epilogue(kernel, description)
    check_machine(schedule)
    check_kernel(schedule)
    check_fits(program, kernel, description)
    blocks = KernelWiring(program, schedule).blocks()
    if not kernel.fill or description.collection:
        return blocks
    # The accumulator is not held, so its start value goes through HBM.
    choice, fill = Choice(program, None), Kernel(kernel.fill, None, kernel.ranges)
    fill = fill if fill.statement.is_tiled else fill.tiled(list(choice.best_tile(fill).values()))
    return (*_applied(program, fill, choice.best_description(fill)), *blocks)
