"""Maxwell's equations on a staggered grid: three fields that are updated in place, and a source along one edge."""

import dace

M, N, T = (dace.symbol(name) for name in "MNT")
SIZES = {"M": 512, "N": 512, "T": 20}  # for what -D leaves open


@dace.program
def fdtd(Ex: dace.float32[M, N + 1], Ey: dace.float32[M + 1, N], Hz: dace.float32[M, N], source: dace.float32[T]):
    for t in range(T):
        Ey[0, :] = source[t]
        Ey[1:-1, :] -= 0.5 * (Hz[1:, :] - Hz[:-1, :])
        Ex[:, 1:-1] -= 0.5 * (Hz[:, 1:] - Hz[:, :-1])
        Hz[:] -= 0.7 * (Ex[:, 1:] - Ex[:, :-1] + Ey[1:, :] - Ey[:-1, :])
