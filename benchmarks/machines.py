"""Prints how near programs come to the peak of machines unlike SoftHier, and what narrowing saves."""

import math
from pathlib import Path

import dace
import numpy as np
from gemm import print_head, print_row

import softhier
from softhier.cli.loading import load_program
from softhier.execution import Executable
from softhier.kernel.compiling import transformed
from softhier.pipeline import default_pipeline
from softhier.report.machines import peak_rates
from softhier.transformations import Narrow

SAMPLES = Path(__file__).parents[1] / "samples"
PRODUCTS = [
    *(("cube-8", dtype, size) for dtype, size in (("float16", 1024), ("float16", 2048), ("float32", 1024))),
    *(("wafer-16x16", dtype, size) for dtype, size in (("float32", 128), ("float32", 256), ("float32", 1024))),
    ("wafer-16x16", "float16", 512),
]
NARROWINGS = [("bf16", ""), ("fp16", ""), ("e4m3", "tensor"), ("int8", "tensor"), ("int8", "channel")]


def product(dtype: str, size: int) -> dace.SDFG:
    matrix = getattr(dace, dtype)[size, size]

    @dace.program
    def gemm(A: matrix, B: matrix):
        return A @ B

    return gemm.to_sdfg()


def timed(sdfg: dace.SDFG, machine: softhier.Machine, sizes: dict[str, int]) -> softhier.Report:
    return Executable(transformed(sdfg, machine, sizes, default_pipeline())).run(None)[1]


def main() -> None:
    print_head("Machine", "Program", "Cycles", "Of the peak")
    for arch, dtype, size in PRODUCTS:
        machine = softhier.load_machine(arch)
        cycles = timed(product(dtype, size), machine, {}).cycles
        peaks = peak_rates(machine)
        peak = peaks["mmu_macs"][dtype] if machine.mmu else peaks["vector_ops"]["float32"]  # the type of the sums
        print_row(arch, f"{size}^3 in {dtype}", cycles, f"{math.pow(size, 3) / peak / cycles:.1%}")
    for name in ("attention.py", "encoder.py"):
        loaded = load_program(SAMPLES / name, None)
        report = timed(loaded.sdfg, softhier.load_machine("cube-8"), loaded.sizes)
        print_row("cube-8", name, report.cycles, f"{report.mmu_utilization:.1%}")

    print()
    print_head("Product", "Format", "Scales", "Cycles before", "After", "Error")
    for size in (512, 2048):
        factors = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
        for name, scales in NARROWINGS:
            kernel = softhier.compile(product("float32", size), narrow=Narrow(format=name, scales=scales))
            kernel(*factors)
            found = kernel.report.narrowing
            print_row(
                f"{size}^3", name, scales, found.cycles_before, kernel.report.cycles, f"{found.relative_error:.2%}"
            )


if __name__ == "__main__":
    main()
