"""Split-K: each layer of the grid runs SUMMA on its share of the reduced axes, and the layers then add up."""

from collections.abc import Iterator

from softhier.ir.indices import STEP
from softhier.transformations.analysis.axes import Role
from softhier.transformations.bsp.dataflows.summa import panel
from softhier.transformations.bsp.description import K_TILES, Description, Hold, Reduce, coordinates
from softhier.transformations.bsp.problem import Problem


def split_k(problem: Problem) -> Iterator[Description]:
    (b, layer, i, j), s = coordinates(4), STEP
    grids = problem.grids(split_k=True)
    sequences = dict.fromkeys(
        (batch * rows * cols, layers, 1, 1) for batch, layers, rows, cols in grids if rows * cols > 1
    )
    for grid, flat in [*((grid, False) for grid in grids), *((grid, True) for grid in sequences)]:
        layers, rows, cols = grid[1:]
        k = s * layers + layer
        panels = {
            Role.LEFT: panel(Role.LEFT, (b, i, k), along=j, root=(layer + i + s) % cols),
            Role.RIGHT: panel(Role.RIGHT, (b, k, j), along=i, root=(j - s - rows // 2) % rows),
        }
        yield Description(
            name="split-k",
            grid=grid,
            distribution=[
                *(action for role, actions in panels.items() if role in problem.roles for action in actions),
                Hold(Role.ACCUMULATOR, (b, i, j)),
            ],
            supersteps=(K_TILES + layers - 1) // layers,
            compute=(b, i, j, k),
            flat=flat,
            collection=[Reduce(Role.ACCUMULATOR, along=[layer], root=[(i * cols + j) % layers])],
        )
