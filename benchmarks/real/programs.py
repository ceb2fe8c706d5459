"""The programs whose runs on the real SoftHier are recorded in this folder."""

import dace
import numpy as np

M, N, K, T = (dace.symbol(name) for name in "MNKT")
f16, f32 = dace.float16, dace.float32


@dace.program
def gemm(A: f16[M, K], B: f16[K, N], C: f16[M, N]):
    C[:] = A @ B


@dace.program
def integer_gemm(A: dace.int16[M, K], B: dace.int16[K, N], C: dace.int16[M, N]):
    C[:] = A @ B


@dace.program
def transposed_gemm(A: f16[K, M], B: f16[N, K], C: f16[M, N]):
    C[:] = A.T @ B.T


@dace.program
def jacobi(U: f32[M, N], V: f32[M, N]):
    for _ in range(T):
        V[1:-1, 1:-1] = 0.25 * (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:])
        U[1:-1, 1:-1] = 0.25 * (V[:-2, 1:-1] + V[2:, 1:-1] + V[1:-1, :-2] + V[1:-1, 2:])


@dace.program
def axpy(a: f32, x: f32[N], y: f32[N]):
    y[:] = a * x + y


@dace.program
def row_sums(x: f32[M, N]):
    return np.sum(x, axis=1)


@dace.program
def threshold(x: f32[N], y: f32[N]):
    y[:] = np.where(x > y, x, y * y)


@dace.program
def blend(x: f16[M, N], y: f16[M, N]):
    return np.maximum(0.5 * x + y * y, -y)
