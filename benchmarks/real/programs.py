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


@dace.program
def dense(X: f16[M, K], W: f16[K, N], bias: f16[N]):
    return np.maximum(X @ W + bias, 0)


@dace.program
def mlp(X: f16[M, K], up: f16[K, N], down: f16[N, K]):
    return np.maximum(X @ up, 0) @ down


@dace.program
def softmax(x: f32[M, N]):
    weights = np.exp(x - np.max(x, axis=1)[:, None])
    return weights / np.sum(weights, axis=1)[:, None]


@dace.program
def blur(U: f32[M, N], V: f32[M, N]):
    for _ in range(T):
        V[1:-1, 1:-1] = 0.2 * (U[:-2, :-2] + U[2:, 2:] + U[2:, :-2] + U[:-2, 2:] + U[1:-1, 1:-1])
        U[1:-1, 1:-1] = V[1:-1, 1:-1]


@dace.program
def running_sums(x: f32[M, N]):
    for i in range(M):
        for j in range(1, N):
            x[i, j] += x[i, j - 1]


@dace.program
def attention(q: f16[M, K], k: f16[N, K], v: f16[N, K]):
    scores = q @ k.T * 0.125
    weights = np.exp(scores - np.max(scores, axis=1, keepdims=True))
    return weights @ v / np.sum(weights, axis=1, keepdims=True)


@dace.program
def row_maxima(x: f32[M, N], y: f32[M]):
    for i in range(M):
        y[i] = np.max(x[i, : i + 1])
