"""Weight-stationary: each cluster keeps one tile of B while all of A streams past, and partial sums are added up."""

from collections.abc import Iterator

from softhier.transformations.analysis.axes import Role
from softhier.transformations.bsp.dataflows.summa import panel
from softhier.transformations.bsp.description import Description, Hold, Reduce, coordinates
from softhier.transformations.bsp.problem import Problem


def weight_stationary(problem: Problem) -> Iterator[Description]:
    b, k, i, j = coordinates(4)
    for grid in dict.fromkeys([*problem.grids(), *problem.grids(split_k=True)]):
        layers, rows, cols = grid[1:]
        yield Description(
            name="weight-stationary",
            grid=grid,
            distribution=[
                *panel(Role.RIGHT, (b, k, j), along=i, root=(j + rows // 2) % rows),
                *panel(Role.LEFT, (b, i, k), along=j, root=(k + i) % cols),
                Hold(Role.ACCUMULATOR, (b, i, j)),
            ],
            compute=(b, i, j, k),
            collection=[Reduce(Role.ACCUMULATOR, along=[k], root=[(i * cols + j + 1) % layers])],
            stationary=Role.RIGHT,
        )
