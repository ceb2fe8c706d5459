"""Horizontal diffusion with a flux limiter, as in weather models. Its three temporaries never leave L1."""

import dace
import numpy as np

M, N, T = (dace.symbol(name) for name in "MNT")
SIZES = {"M": 388, "N": 388, "T": 10}  # for what -D leaves open


@dace.program
def hdiff(U: dace.float32[M, N], coefficient: dace.float32[M, N]):
    for _ in range(T):
        laplacian = 4 * U[1:-1, 1:-1] - (U[2:, 1:-1] + U[:-2, 1:-1] + U[1:-1, 2:] + U[1:-1, :-2])
        down = laplacian[1:, 1:-1] - laplacian[:-1, 1:-1]
        flux_down = np.where(down * (U[2:-1, 2:-2] - U[1:-2, 2:-2]) > 0, 0, down)
        across = laplacian[1:-1, 1:] - laplacian[1:-1, :-1]
        flux_across = np.where(across * (U[2:-2, 2:-1] - U[2:-2, 1:-2]) > 0, 0, across)
        outflow = flux_down[1:] - flux_down[:-1] + flux_across[:, 1:] - flux_across[:, :-1]
        U[2:-2, 2:-2] -= 0.02 * coefficient[2:-2, 2:-2] * outflow
