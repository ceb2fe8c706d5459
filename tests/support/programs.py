"""The programs that the tests share."""

import dace
import numpy as np

M, N, K, L, T = (dace.symbol(name) for name in "MNKLT")


@dace.program
def matmul(A: dace.float32[M, K], B: dace.float32[K, N], C: dace.float32[M, N]):
    C[:] = A @ B


@dace.program
def matmul_half(A: dace.float16[M, K], B: dace.float16[K, N], C: dace.float16[M, N]):
    C[:] = A @ B


@dace.program
def matmul_map(A: dace.float32[M, K], B: dace.float32[K, N], C: dace.float32[M, N]):
    for i, j, k in dace.map[0:M, 0:N, 0:K]:
        C[i, j] += A[i, k] * B[k, j]


@dace.program
def matmul_loops(A: dace.float64[M, K], B: dace.float64[K, N], C: dace.float64[M, N]):
    for i in range(M):
        for j in range(N):
            C[i, j] = 0
            for k in range(K):
                C[i, j] = C[i, j] + A[i, k] * B[k, j]


@dace.program
def jacobi(U: dace.float32[M, N], V: dace.float32[M, N]):
    for _ in range(T):
        V[1:-1, 1:-1] = 0.25 * (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:])
        U[1:-1, 1:-1] = 0.25 * (V[:-2, 1:-1] + V[2:, 1:-1] + V[1:-1, :-2] + V[1:-1, 2:])


@dace.program
def axpy(a: dace.float32, x: dace.float32[N], y: dace.float32[N]):
    y[:] = a * x + y


@dace.program
def layer(x: dace.float32[M, K], w: dace.float32[K, N], bias: dace.float32[N]):
    return np.maximum(x @ w + bias, 0)
