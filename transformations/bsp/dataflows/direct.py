"""No streams: the clusters share out the target's tiles, and each reads what it needs from HBM."""

from collections.abc import Iterator

from softhier.transformations.bsp.description import (
    Description,
    Hold,
    Role,
    coordinates,
)
from softhier.transformations.bsp.problem import Problem


def direct(problem: Problem) -> Iterator[Description]:
    b, _, i, j = coordinates(4)
    reduces = Role.ACCUMULATOR in problem.roles
    for grid in problem.grids():
        yield Description(
            name="direct",
            grid=grid,
            distribution=[Hold(Role.ACCUMULATOR, (b, i, j))] if reduces else [],
            compute=(b, i, j, 0) if reduces else (b, i, j),
            collection=[Role.ACCUMULATOR] if reduces else [],
        )
