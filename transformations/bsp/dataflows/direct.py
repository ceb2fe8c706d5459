"""No streams: the clusters share out the target's tiles, and each reads what it needs from HBM."""

import itertools
from collections.abc import Iterator

from softhier.ir.indices import COL, ROW
from softhier.ir.program import Program
from softhier.transformations.bsp.description import Description, Hold, Role
from softhier.transformations.bsp.subgraphs import Kernel, Subgraph


def direct(subgraph: Subgraph, program: Program) -> Iterator[Description]:
    if not isinstance(subgraph, Kernel):
        return
    statement = subgraph.statement
    rows, cols = program.machine.mesh.shape
    parallel = range(len(statement.parallel_axes))
    over_two_axes = [{a: ROW, b: COL} for a, b in itertools.permutations(parallel, 2)]
    over_one_axis = [{a: ROW * cols + COL} for a in parallel]
    for spread in [*over_two_axes, *over_one_axis] or [{}]:
        tile = [spread.get(axis, 0) for axis in parallel]
        yield Description(
            name="direct",
            grid=(rows, cols) if spread else (1, 1),
            distribution=[Hold(Role.ACCUMULATOR, tile)] if statement.combine else [],
            compute=(*tile, *[0] * len(statement.reduced_axes)),
            collection=[Role.ACCUMULATOR] if statement.combine else [],
        )
