"""No streams: the clusters share out the target's tiles, and each reads what it needs from HBM."""

from collections.abc import Iterator

from softhier.transformations.analysis.axes import Role
from softhier.transformations.bsp.description import Description, Hold, coordinates
from softhier.transformations.bsp.problem import Problem


def direct(problem: Problem) -> Iterator[Description]:
    b, _, i, j = coordinates(4)
    reduces = Role.ACCUMULATOR in problem.roles
    # Dealt out in one sequence, tiles can be shared evenly where no grid fits their rows and columns.
    sequence = [((problem.machine.mesh.clusters, 1, 1, 1), True)] if Role.LEFT in problem.roles else []
    for grid, flat in [*((grid, False) for grid in problem.grids()), *sequence]:
        yield Description(
            name="direct",
            grid=grid,
            distribution=[Hold(Role.ACCUMULATOR, (b, i, j))] if reduces else [],
            compute=(b, i, j, 0) if reduces else (b, i, j),
            flat=flat,
            collection=[Role.ACCUMULATOR] if reduces else [],
        )
