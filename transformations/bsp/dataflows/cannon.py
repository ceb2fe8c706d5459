"""Cannon's product: the operands start skewed, then move one cluster west and one south after each superstep.

On an oblong mesh, a round has as many supersteps as the least common multiple of the sides. A cluster then starts with
several tiles of an operand, and uses them up before the first that its neighbour sends.
"""

import math
from collections.abc import Iterator

from softhier.ir.indices import STEP
from softhier.transformations.analysis.axes import Role
from softhier.transformations.bsp.description import Description, Hold, Load, Send, coordinates
from softhier.transformations.bsp.problem import Problem


def cannon(problem: Problem) -> Iterator[Description]:
    (i, j), s = coordinates(2), STEP
    rows, cols = problem.mesh
    steps = math.lcm(rows, cols)
    lefts, rights = steps // cols, steps // rows
    k = (i * rights + j * lefts + s) % steps
    yield Description(
        name="cannon",
        grid=(rows, cols),
        distribution=[
            Load(Role.LEFT, tile=(i, k), when=s < lefts),
            Load(Role.RIGHT, tile=(k, j), when=s < rights),
            Hold(Role.ACCUMULATOR, tile=(i, j)),
        ],
        supersteps=steps,
        compute=(i, j, k),
        communication=[
            Send(Role.LEFT, to=(i, (j - 1) % cols), delay=lefts),
            Send(Role.RIGHT, to=((i - 1) % rows, j), delay=rights),
        ],
        collection=[Role.ACCUMULATOR],
    )
