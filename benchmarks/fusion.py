"""Prints the cycles and the HBM traffic of layers, with and without the steps that keep data on the chip."""

import dace
import numpy as np
from common import print_head, print_row, sample, timed

import softhier
from softhier.pipeline import default_pipeline
from softhier.transformations import DeferDivision, Fuse, KeepOnChip, RunningForm

H, M, N, K, T = (dace.symbol(name) for name in "HMNKT")
real, half = dace.float32, dace.float16


@dace.program
def product(x: real[M, K], w: real[K, N]):
    return x @ w


@dace.program
def dense_relu(x: real[M, K], w: real[K, N], bias: real[N]):
    return np.maximum(x @ w + bias, 0)


@dace.program
def softmax(x: real[M, N]):
    weights = np.exp(x - np.max(x, axis=1, keepdims=True))
    return weights / np.sum(weights, axis=1, keepdims=True)


@dace.program
def layer_norm(x: real[M, N], gain: real[N], bias: real[N]):
    centred = x - np.mean(x, axis=1, keepdims=True)
    return centred / np.sqrt(np.mean(centred * centred, axis=1, keepdims=True) + 1e-5) * gain + bias


@dace.program
def mlp(x: real[M, K], up: real[K, N], down: real[N, K]):
    return np.maximum(x @ up, 0) @ down


@dace.program
def gated_mlp(x: real[M, K], gate: real[K, N], up: real[K, N], down: real[N, K]):
    opening = x @ gate
    return (opening / (1 + np.exp(-opening)) * (x @ up)) @ down


@dace.program
def heads(q: half[H, M, K], k: half[H, M, K], v: half[H, M, K]):
    scores = np.einsum("hid,hjd->hij", q, k) * 0.088
    weights = np.exp(scores - np.max(scores, axis=2, keepdims=True))
    return weights @ v / np.sum(weights, axis=2, keepdims=True)


@dace.program
def power_iteration(A: real[M, M], x: real[M]):
    for _ in range(T):
        y = A @ x
        x[:] = y / np.sqrt(np.sum(y * y))


@dace.program
def symmetric_part(A: real[M, K], B: real[K, M]):
    whole = A @ B
    return whole + whole.T


def print_case(sdfg: dace.SDFG, sizes: dict[str, int], arch: str = "generic-4x4") -> None:
    without = [
        step for step in default_pipeline() if not isinstance(step, RunningForm | DeferDivision | Fuse | KeepOnChip)
    ]
    fused, apart = (timed(sdfg, softhier.load_machine(arch), sizes, steps) for steps in (default_pipeline(), without))
    print_row(
        sdfg.name.removeprefix("__main___") + ("" if arch == "generic-4x4" else f" on {arch}"),
        ", ".join(f"{name}={size}" for name, size in sizes.items()),
        *(f"{report.cycles:,}" for report in (apart, fused)),
        *(f"{report.hbm_read_bytes + report.hbm_write_bytes:,}" for report in (apart, fused)),
        f"{fused.mmu_utilization:.1%}",
    )


def main() -> None:
    print_head("Program", "Sizes", "Cycles apart", "Fused", "HBM bytes apart", "Fused", "MMU busy")
    for name in ("encoder", "attention"):
        print_case(*sample(name))
    for arch, count in (("generic-4x4", 1), ("softhier-32x32", 64)):
        print_case(softhier.to_sdfg(heads), {"H": count, "M": 4096, "K": 128}, arch)
    for program, sizes in (
        (product, {"M": 512, "N": 512, "K": 512}),
        (dense_relu, {"M": 512, "N": 512, "K": 512}),
        (mlp, {"M": 1024, "N": 1024, "K": 256}),
        (mlp, {"M": 128, "N": 1024, "K": 256}),
        (gated_mlp, {"M": 1024, "N": 1024, "K": 256}),
        (softmax, {"M": 4000, "N": 1000}),
        (layer_norm, {"M": 4000, "N": 768}),
        (power_iteration, {"M": 1000, "T": 10}),
        (symmetric_part, {"M": 512, "K": 256}),
    ):
        print_case(softhier.to_sdfg(program), sizes)


if __name__ == "__main__":
    main()
