"""Prints how near programs come to the peak of machines unlike SoftHier, and what narrowing saves."""

import math

import numpy as np
from common import print_head, print_row, product, sample, timed

import softhier
from softhier.pipeline import default_pipeline
from softhier.report.machines import peak_rates
from softhier.transformations import Narrow

PRODUCTS = [
    *(("cube-8", dtype, size) for dtype, size in (("float16", 1024), ("float16", 2048), ("float32", 1024))),
    *(("wafer-16x16", dtype, size) for dtype, size in (("float32", 128), ("float32", 256), ("float32", 1024))),
    ("wafer-16x16", "float16", 512),
]
NARROWINGS = [("bf16", ""), ("fp16", ""), ("e4m3", "tensor"), ("int8", "tensor"), ("int8", "channel")]


def main() -> None:
    print_head("Machine", "Program", "Cycles", "Of the peak")
    for arch, dtype, size in PRODUCTS:
        machine = softhier.load_machine(arch)
        cycles = timed(product(dtype, size, size, size), machine, {}, default_pipeline()).cycles
        peaks = peak_rates(machine)
        peak = peaks["mmu_macs"][dtype] if machine.mmu else peaks["vector_ops"]["float32"]  # the type of the sums
        print_row(arch, f"{size}^3 in {dtype}", cycles, f"{math.pow(size, 3) / peak / cycles:.1%}")
    for name in ("attention", "encoder"):
        sdfg, sizes = sample(name)
        report = timed(sdfg, softhier.load_machine("cube-8"), sizes, default_pipeline())
        print_row("cube-8", f"{name}.py", report.cycles, f"{report.mmu_utilization:.1%}")

    print()
    print_head("Product", "Format", "Scales", "Cycles before", "After", "Error")
    for size in (512, 2048):
        arrays = np.random.default_rng(0).standard_normal((3, size, size), np.float32)
        for name, scales in NARROWINGS:
            kernel = softhier.compile(product("float32", size, size, size), narrow=Narrow(format=name, scales=scales))
            kernel(*arrays)
            found = kernel.report.narrowing
            print_row(
                f"{size}^3", name, scales, found.cycles_before, kernel.report.cycles, f"{found.relative_error:.2%}"
            )


if __name__ == "__main__":
    main()
