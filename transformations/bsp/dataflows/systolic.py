"""Systolic: A enters at the west edge and B at the south edge, and both move on by one cluster in each superstep."""

from collections.abc import Iterator

from sympy import Eq

from softhier.ir.indices import STEP
from softhier.transformations.analysis.axes import Role
from softhier.transformations.bsp.description import K_TILES, Description, Hold, Load, Send, coordinates
from softhier.transformations.bsp.problem import Problem


def systolic(problem: Problem) -> Iterator[Description]:
    (i, j), (rows, cols) = coordinates(2), problem.mesh
    k = STEP - i - j
    active = (k >= 0) & (k < K_TILES)
    yield Description(
        name="systolic",
        grid=(rows, cols),
        distribution=[
            Load(Role.LEFT, tile=(i, k), when=active & Eq(j, 0)),
            Load(Role.RIGHT, tile=(k, j), when=active & Eq(i, 0)),
            Hold(Role.ACCUMULATOR, tile=(i, j)),
        ],
        supersteps=K_TILES + rows + cols - 2,
        compute=(i, j, k),
        active=active,
        communication=[Send(Role.LEFT, to=(i, j + 1), when=active), Send(Role.RIGHT, to=(i + 1, j), when=active)],
        collection=[Role.ACCUMULATOR],
    )
