"""Heat spreading through a block, with seven points in each sweep."""

import dace

L, M, N, T = (dace.symbol(name) for name in "LMNT")
SIZES = {"L": 66, "M": 66, "N": 130, "T": 10}  # for what -D leaves open


@dace.program
def diffused(old: dace.float32[L, M, N], new: dace.float32[L, M, N]):
    new[1:-1, 1:-1, 1:-1] = 0.25 * old[1:-1, 1:-1, 1:-1] + 0.125 * (
        old[:-2, 1:-1, 1:-1]
        + old[2:, 1:-1, 1:-1]
        + old[1:-1, :-2, 1:-1]
        + old[1:-1, 2:, 1:-1]
        + old[1:-1, 1:-1, :-2]
        + old[1:-1, 1:-1, 2:]
    )


@dace.program
def heat3d(U: dace.float32[L, M, N], V: dace.float32[L, M, N]):
    for _ in range(T):
        diffused(U, V)
        diffused(V, U)
