"""A dataflow of your own: softhier-opt samples/ring.py --dataflow samples/ring.py:ring"""

import dace

from softhier.transformations import STEP, Description, Hold, Load, Problem, Role, Send, coordinates

M, N, K = (dace.symbol(name) for name in "MNK")
SIZES = {"M": 1000, "N": 128, "K": 1024}


@dace.program
def gemm(A: dace.float32[M, K], B: dace.float32[K, N], C: dace.float32[M, N]):
    C[:] = A @ B


def ring(problem: Problem) -> Description:
    """All clusters form one ring. Each owns some rows of C, and the panels of B go round."""
    count = problem.machine.mesh.clusters
    (p,) = coordinates(1)
    k = (p + STEP) % count
    return Description(
        name="ring",
        grid=(count,),
        distribution=[
            Load(Role.LEFT, tile=(p, k)),
            Hold(Role.RIGHT, tile=(p, 0)),
            Hold(Role.ACCUMULATOR, tile=(p, 0)),
        ],
        supersteps=count,
        compute=(p, 0, k),
        communication=[Send(Role.RIGHT, to=((p - 1) % count,))],
        collection=[Role.ACCUMULATOR],
    )
