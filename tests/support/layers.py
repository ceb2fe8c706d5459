"""The layers that the tests of fusion share."""

import dace
import numpy as np

H, M, N, K, T = (dace.symbol(name) for name in "HMNKT")
real, half = dace.float32, dace.float16


@dace.program
def softmax(x: real[M, N]):
    weights = np.exp(x - np.max(x, axis=1, keepdims=True))
    return weights / np.sum(weights, axis=1, keepdims=True)


@dace.program
def layer_norm(x: real[M, N], gain: real[N]):
    centred = x - np.mean(x, axis=1, keepdims=True)
    return centred / np.sqrt(np.mean(centred * centred, axis=1, keepdims=True) + 1e-5) * gain


@dace.program
def mlp(x: real[M, K], up: real[K, N], bias: real[N], down: real[N, K]):
    return x + np.maximum(x @ up + bias, 0) @ down


@dace.program
def gated_mlp(x: real[M, K], gate: real[K, N], up: real[K, N], down: real[N, K]):
    opening = x @ gate
    return (opening / (1 + np.exp(-opening)) * (x @ up)) @ down


@dace.program
def attention(q: real[M, K], k: real[N, K], v: real[N, K]):
    scores = q @ k.T * 0.125
    weights = np.exp(scores - np.max(scores, axis=1)[:, None])
    return weights @ v / np.sum(weights, axis=1)[:, None]


@dace.program
def heads(q: half[H, M, K], k: half[H, N, K], v: half[H, N, K]):
    scores = np.einsum("hid,hjd->hij", q, k) * 0.125
    weights = np.exp(scores - np.max(scores, axis=2, keepdims=True))
    return weights / np.sum(weights, axis=2, keepdims=True) @ v


@dace.program
def symmetric_part(A: real[M, K], B: real[K, M]):
    whole = A @ B
    return whole + whole.T


@dace.program
def recurrence(X: real[M, M], W: real[M, M]):
    for _ in range(T):
        X[:] = np.tanh(X @ W * 0.1)
