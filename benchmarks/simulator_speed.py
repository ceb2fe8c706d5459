"""How fast the simulator is, with all checks on, and how its cost grows.

Usage: python benchmarks/simulator_speed.py
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import time
from collections.abc import Callable
from functools import partial

import dace
import numpy as np

import softhier
from softhier.execution import Executable
from softhier.sim.build import build_simulator

M, N, K = (dace.symbol(name) for name in "MNK")


@dace.program
def product(A: dace.float16[M, K], B: dace.float16[K, N], C: dace.float16[M, N]):
    C[:] = A @ B


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least of several runs, the first of which fills the caches."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def with_arithmetic() -> None:
    print("| Product | Simulator (s) | NumPy float32, one thread (s) | Ratio |\n| --- | --- | --- | --- |")
    for size in (1024, 2048):
        a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, size, size)).astype(np.float16)
        kernel = softhier.compile(product, "softhier-4x4", sizes=dict.fromkeys("MNK", size))
        ours = seconds(partial(kernel, a, b, c))
        numpy = seconds(partial(np.matmul, a.astype(np.float32), b.astype(np.float32)), 5)
        print(f"| {size}^3 | {ours:.2f} | {numpy:.3f} | {ours / numpy:.1f} |")
    print(f"\nverify at 2048^3: {seconds(lambda: softhier.verify(product, kernel), 1):.1f} s\n")


def timed_only(k: int) -> str:
    start = time.perf_counter()
    options = {"dataflow": "cannon", "tile": (256, 256, 32)}
    sdfg = softhier.compile(product, "softhier-32x32", sizes={"M": 8192, "N": 8192, "K": k}, **options).sdfg
    compiling = time.perf_counter() - start
    executable = Executable(sdfg)
    build_simulator(executable.code)
    start = time.perf_counter()
    run = executable.simulate(None)
    running = time.perf_counter() - start
    cost = f"{running:.1f} | {1e9 * running / run.events:.0f} | {run.host_kib / 1024:.0f}"
    return f"| 8192 x 8192 x {k} | {compiling:.1f} | {run.events:,} | {cost} |"


def main() -> None:
    with_arithmetic()
    print("| Timing only, 32x32 | Compile (s) | Events | Simulate (s) | ns per event | Peak MiB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for k in (4096, 8192, 40960):
        print(timed_only(k), flush=True)


if __name__ == "__main__":
    main()
