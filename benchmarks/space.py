"""Prints each program's cycles with and without the step that it shows, and a product's with several dataflows."""

import dace
import numpy as np
from common import SAMPLES, print_head, print_row, product, timed

import softhier
from softhier.execution import Executable
from softhier.pipeline import default_pipeline

T, W, N = (dace.symbol(name) for name in "TWN")
f16, f32, f64 = dace.float16, dace.float32, dace.float64


@dace.program
def layers(x: f16[T, W], w: f16[8, W, W]):
    for layer in range(8):
        x = np.maximum(x @ w[layer], 0)
    return x


@dace.program
def residual_blocks(x: f16[T, W], up: f16[4, W, 4 * W], down: f16[4, 4 * W, W]):
    for layer in range(4):
        x = x + np.maximum(x @ up[layer], 0) @ down[layer]
    return x


@dace.program
def four_products(a: f32[N, N], b: f32[N, N], c: f32[N, N], d: f32[N, N]):
    return a @ b, b @ c, c @ d, d @ a


@dace.program
def gauss_seidel(U: f64[N, N]):
    for i in range(1, N):
        for j in range(1, N):
            U[i, j] = 0.5 * U[i, j] + 0.25 * (U[i - 1, j] + U[i, j - 1])


@dace.program
def edit_distance(a: dace.int32[N], b: dace.int32[N]):
    d = np.zeros((N + 1, N + 1), np.int32)
    d[:, 0] = d[0] = np.arange(N + 1)
    for i in range(1, N + 1):
        for j in range(1, N + 1):
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
    return d[N, N]


@dace.program
def elimination(A: f32[N, N]):
    for k in range(N - 1):
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])


@dace.program
def cholesky(A: f64[N, N]):
    for i in range(N):
        for j in range(i):
            A[i, j] = (A[i, j] - A[i, :j] @ A[j, :j]) / A[j, j]
        A[i, i] = np.sqrt(A[i, i] - A[i, :i] @ A[i, :i])


@dace.program
def both_ways(A: f64[N, N], u: f64[N], v: f64[N]):
    return A @ u, v @ A


@dace.program
def powers(A: f32[N, N], X: f32[N, N]):
    for _ in range(6):
        Y = A @ X
        X[:] = Y / np.max(np.abs(Y))


NARROW = {"hbm.channel_bytes_per_cycle": 4}
CASES = [
    ("Eight float16 layers of width 256, 16,384 rows", layers, {"T": 16384, "W": 256}, {}, ["pipeline"]),
    ("The same with a 16th of the HBM's rate", layers, {"T": 16384, "W": 256}, NARROW, ["pipeline"]),
    ("Four residual blocks of width 128, 8,192 rows", residual_blocks, {"T": 8192, "W": 128}, {}, ["pipeline"]),
    ("Four products of 48 x 48", four_products, {"N": 48}, {}, ["side-by-side"]),
    ("A Gauss-Seidel sweep, 1024 x 1024", gauss_seidel, {"N": 1024}, {}, ["wavefront", "reorder-loops", "cyclic"]),
    ("Edit distance, 1000 x 1000", edit_distance, {"N": 1000}, {}, ["wavefront", "reorder-loops", "cyclic"]),
    ("Gaussian elimination, 512 x 512", elimination, {"N": 512}, {}, ["cyclic"]),
    ("Cholesky row by row, 400 x 400", cholesky, {"N": 400}, {}, ["reorder-loops", "cyclic"]),
    ("`A @ u` and `v @ A`, 4000 x 4000", both_ways, {"N": 4000}, {}, ["share-passes"]),
    ("Six steps of a power iteration, 256 x 256", powers, {"N": 256}, {}, ["align"]),
]
DATAFLOWS = {
    "SUMMA": "summa",
    "Cannon": "cannon",
    "Fox": f"{SAMPLES}/dataflows/fox.py:fox",
    "Ring": f"{SAMPLES}/dataflows/reduce_scatter.py:ring",
    "2.5D": f"{SAMPLES}/dataflows/two_and_a_half_d.py:layered",
}


def cycles(program: object, sizes: dict[str, int], changes: dict[str, object], without: list[str]) -> int:
    steps = [step for step in default_pipeline() if step.name not in without]
    kernel = softhier.compile(program, softhier.load_machine("generic-4x4", changes), sizes=sizes, pipeline=steps)
    return Executable(kernel.sdfg).run(None)[1].cycles


def print_steps() -> None:
    print_head("Program", "Step", "Cycles without", "Cycles with")
    for title, program, sizes, changes, steps in CASES:
        print_row(title, f"`{steps[0]}`", *(cycles(program, sizes, changes, without) for without in (steps, [])))


def print_dataflows() -> None:
    print_head("M, N and K", *DATAFLOWS)
    machine = softhier.load_machine("softhier-4x4")
    for size in (512, 1024):
        pipelines = (default_pipeline(dataflow) for dataflow in DATAFLOWS.values())
        print_row(size, *(timed(product("float16", size, size, size), machine, {}, own).cycles for own in pipelines))


if __name__ == "__main__":
    print_steps()
    print()
    print_dataflows()
