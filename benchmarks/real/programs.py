"""The programs that drawing.py gives sizes. They take their types and shapes from their arguments."""

import numpy as np


def gemm(a, b):
    return a @ b


def transposed_gemm(a, b):
    return a.T @ b.T


def dense(x, weights, bias):
    return np.maximum(x @ weights + bias, 0)


def residual(x, weights, skip):
    return x @ weights * 0.5 + skip


def mlp(x, up, down):
    return np.maximum(x @ up, 0) @ down


def matvec(a, x):
    return a @ x


def vecmat(x, a):
    return x @ a


def axpy(x, y):
    y[:] = 1.5 * x + y


def blend(x, y):
    return np.maximum(0.5 * x + y * y, -y)


def threshold(x, y):
    return np.where(x > y, x, y * y)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def silu(x):
    return x / (1 + np.exp(-x))


def log(x):
    return np.log(x * x + 1)


def rms_norm(x, gain):
    return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 0.001) * gain


def layer_norm(x, gain):
    centred = x - np.mean(x, axis=1, keepdims=True)
    return centred / np.sqrt(np.mean(centred * centred, axis=1, keepdims=True) + 0.001) * gain


def softmax(x):
    weights = np.exp(x - np.max(x, axis=1, keepdims=True))
    return weights / np.sum(weights, axis=1, keepdims=True)


def attention(q, k, v):
    scores = q @ k.T * 0.125
    weights = np.exp(scores - np.max(scores, axis=1, keepdims=True))
    return weights @ v / np.sum(weights, axis=1, keepdims=True)


def transpose(x, y):
    y[:] = x.T


def rope(x, cos, sin, y):
    y[:, 0::2] = x[:, 0::2] * cos - x[:, 1::2] * sin
    y[:, 1::2] = x[:, 0::2] * sin + x[:, 1::2] * cos


def convolution(image, weights, y):
    height, width = y.shape
    y[:] = sum(weights[i, j] * image[i : i + height, j : j + width] for i in range(3) for j in range(3))


def convolution_layer(image, weights, y):
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = np.sum(image[i : i + 3, j : j + 3, :, None] * weights, axis=(0, 1, 2))


def pooling(x):
    return np.maximum(np.maximum(x[0::2, 0::2], x[0::2, 1::2]), np.maximum(x[1::2, 0::2], x[1::2, 1::2]))


def jacobi(u, v, steps):
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[1:-1, 1:-1] = 0.25 * (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:])


def blur(u, v, steps):
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.2 * (u[:-2, :-2] + u[2:, 2:] + u[2:, :-2] + u[:-2, 2:] + u[1:-1, 1:-1])
        u[1:-1, 1:-1] = v[1:-1, 1:-1]


def row_sums(x):
    return np.sum(x, axis=1)


def column_maxima(x):
    return np.max(x, axis=0)


def dot(x, y):
    return np.sum(x * y)


def running_sums(x):
    for i in range(x.shape[0]):
        for j in range(1, x.shape[1]):
            x[i, j] += x[i, j - 1]


def row_maxima(x, y):
    for i in range(x.shape[0]):
        y[i] = np.max(x[i, : i + 1])


def embedding(table, tokens):
    return table[tokens]


def histogram(values, counts):
    for i in range(values.shape[0]):
        counts[values[i]] += 1


def chosen_rows(x, flags):
    for i in range(x.shape[0]):
        if flags[i] > 0:
            x[i] = x[i] * x[i] + 1


def halvings(values, counts):
    for i in range(values.shape[0]):
        while values[i] > 1:
            values[i] //= 2
            counts[i] += 1


def recurrence(x, y):
    for i in range(1, x.shape[0]):
        y[i] = y[i - 1] * x[i - 1] + x[i]


def polynomial(x, y):
    return (x * y + 3) * x - y
