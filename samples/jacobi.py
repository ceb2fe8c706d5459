"""Jacobi relaxation. Each cluster keeps a block of both grids in L1, and only the blocks' borders travel.

With `--dataflow direct`, every sweep goes through HBM instead.
"""

import dace

M, N, T = (dace.symbol(name) for name in "MNT")
SIZES = {"M": 512, "N": 512, "T": 20}  # for what -D leaves open


@dace.program
def jacobi(U: dace.float32[M, N], V: dace.float32[M, N]):
    for _ in range(T):
        V[1:-1, 1:-1] = 0.25 * (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:])
        U[1:-1, 1:-1] = 0.25 * (V[:-2, 1:-1] + V[2:, 1:-1] + V[1:-1, :-2] + V[1:-1, 2:])
