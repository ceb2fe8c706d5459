"""Cannon's product: the operands start skewed, then move one cluster west and one south after each superstep."""

from collections.abc import Iterator

from softhier.ir.indices import COL, ROW, STEP
from softhier.ir.program import Program
from softhier.transformations.bsp.description import Description, Hold, Role, Send
from softhier.transformations.bsp.subgraphs import Subgraph


def cannon(subgraph: Subgraph, program: Program) -> Iterator[Description]:
    i, j, s = ROW, COL, STEP
    n = min(program.machine.mesh.shape)  # the largest square of the mesh
    yield Description(
        name="cannon",
        grid=(n, n),
        distribution=[
            Hold(Role.LEFT, tile=(i, (i + j) % n)),
            Hold(Role.RIGHT, tile=((i + j) % n, j)),
            Hold(Role.ACCUMULATOR, tile=(i, j)),
        ],
        supersteps=n,
        compute=(i, j, (i + j + s) % n),
        communication=[Send(Role.LEFT, to=(i, (j - 1) % n)), Send(Role.RIGHT, to=((i - 1) % n, j))],
        collection=[Role.ACCUMULATOR],
    )
