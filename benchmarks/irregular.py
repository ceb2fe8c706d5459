"""Prints the cycles of programs with masks, padding, lengths from data and gathers, beside their floors."""

from collections.abc import Callable, Iterator

import dace
import numpy as np
from common import print_head, print_row
from numpy.lib.stride_tricks import sliding_window_view

import softhier

RNG = np.random.default_rng(0)
Case = tuple[str, Callable[..., object], tuple[object, ...], float, float]  # with its multiply-adds and its bytes


def made_up(*shape: int, dtype: type = np.float16, scale: float = 1) -> np.ndarray:
    return (RNG.uniform(-1, 1, shape) * scale).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def windowed(q, k, v, width):
    row, col = np.arange(q.shape[1])[:, None], np.arange(k.shape[1])
    return softmax(np.where((col <= row) & (col > row - width), q @ k.mT * 0.088, -np.inf)) @ v


def over_a_cache(q, k, v, used):
    return softmax(q @ k[:, : used[0]].mT * 0.088) @ v[:, : used[0]]


def ragged(q, k, v, used):
    for b in range(len(q)):
        q[b] = softmax(q[b] @ k[b, : used[b]].T * 0.125) @ v[b, : used[b]]


def convolution(x, w):
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), axis=(1, 2))
    return np.maximum(np.einsum("nyxcrs,rscf->nyxf", windows, w), 0)


def guarded(x, w, y):
    for f, i, j, c, r, s in dace.map[0 : len(y), 0 : y.shape[1], 0 : y.shape[2], 0 : len(x), 0:3, 0:3]:
        if 2 * i + r > 0 and 2 * j + s > 0:
            y[f, i, j] += w[f, c, r, s] * x[c, 2 * i + r - 1, 2 * j + s - 1]


def triangle(a, b):
    return np.tril(a) @ b


def sparse_blocks(a, b, c, present):
    for i in range(len(present)):
        for k in range(len(present)):
            if present[i, k]:
                c[i] += a[i, k] @ b[k]


def by_expert(x, top, gates, up, down):
    y = np.zeros_like(x)
    for e in range(len(up)):
        tokens, slots = np.nonzero(top == e)
        y[tokens] += gates[tokens, slots, None] * (np.maximum(x[tokens] @ up[e], 0) @ down[e])
    return y


def by_token(x, top, gates, up, down):
    y = np.zeros_like(x)
    for t in range(len(x)):
        for slot in range(top.shape[1]):
            e = top[t, slot]
            y[t] += gates[t, slot] * (np.maximum(x[t] @ up[e], 0) @ down[e])
    return y


def top_eight(x):
    return np.argsort(x)[:, -8:]


def whole_sort(x):
    return np.sort(x)


def running_sum(x):
    return np.cumsum(x)


def positive(x):
    return np.nonzero(x > 0)


def cases() -> Iterator[Case]:
    heads = tuple(made_up(8, 4096, 128) for _ in range(3))
    for label, width in (("Causal attention", 4096), ("A window of 1,024 keys", 1024)):
        scores = np.minimum(np.arange(1, 4097), width).sum()
        yield f"{label}, 8 x 4096 x 128", windowed, (*heads, width), 8 * 2 * 128 * scores, 0
    cache = made_up(8, 4, 128), made_up(8, 8192, 128), made_up(8, 8192, 128), np.array([7000])
    yield "7,000 of 8,192 cached keys, 8 x 4 x 128", over_a_cache, cache, 0, 8 * 7000 * 128 * 4
    used = RNG.integers(1, 513, 64)
    batch = made_up(64, 8, 64), made_up(64, 512, 64), made_up(64, 512, 64), used
    yield "64 sequences of up to 512 keys", ragged, batch, 0, used.sum() * 64 * 4
    layer = made_up(8, 28, 28, 128), made_up(3, 3, 128, 128, scale=0.05)
    yield "Padded 3 x 3 convolution, 8 x 28 x 28 x 128", convolution, layer, 8 * 784 * 9 * 128 * 128, 0
    layer = made_up(64, 56, 56), made_up(128, 64, 3, 3, scale=0.05), made_up(128, 28, 28)
    yield "Guarded, stride 2, channels first, 64 x 56 x 56", guarded, layer, 784 * 9 * 64 * 128, 0
    yield "Triangle times matrix, 1024", triangle, (made_up(1024, 1024), made_up(1024, 1024)), 1024 * 1025 * 512, 0
    present = RNG.permutation(np.arange(256) < 64).reshape(16, 16)
    blocks = made_up(16, 16, 128, 128), made_up(16, 128, 1024), made_up(16, 128, 1024), present
    yield "A quarter of 16 x 16 blocks of 128", sparse_blocks, blocks, 64 * 128 * 128 * 1024, 0
    top = np.argsort(RNG.random((256, 8)))[:, :2].copy()
    for label, function, dtype in (("by expert", by_expert, np.float32), ("by token", by_token, np.float16)):
        weights = (made_up(8, *shape, dtype=dtype, scale=0.05) for shape in ((512, 1024), (1024, 512)))
        layer = made_up(256, 512, dtype=dtype), top, made_up(256, 2, dtype=dtype), *weights
        yield f"Top 2 of 8 experts, {label}, {dtype.__name__}", function, layer, 512 * 2 * 512 * 1024, 0
    for label, function, shape in (
        ("Top 8", top_eight, (8, 32000)),
        ("Sort", whole_sort, (65536,)),
        ("Running sum", running_sum, (100000,)),
        ("nonzero", positive, (100000,)),
    ):
        x = made_up(*shape, dtype=np.float32)
        yield f"{label} of {' x '.join(map(str, shape))} float32", function, (x,), 0, x.nbytes


def main() -> None:
    machine = softhier.load_machine()
    print_head("Program", "Cycles", "Floor", "Ratio")
    for label, function, arguments, products, size in cases():
        kernel = softhier.compile(function, machine)
        kernel(*arguments)
        peak = machine.mesh.clusters * machine.mmu.rows * machine.mmu.columns
        floor = max(products / peak / machine.mmu.rate(arguments[0].dtype.name), size / machine.hbm_bytes_per_cycle)
        print_row(label, kernel.report.cycles, round(floor), f"{kernel.report.cycles / floor:.1f}")


if __name__ == "__main__":
    main()
