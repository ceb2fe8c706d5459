"""Prints the cycles of float16 products, compiled with no flags, beside those of hand-written kernels."""

import math
import time

from common import mapping, print_head, print_row, product

import softhier
from softhier.execution import Executable
from softhier.pipeline import default_pipeline
from softhier.transformations import Bind
from softhier.transformations.cost.units import mmu_cycles

# The machine, the sizes, and the cycles in GVSoC of SoftHier's own best kernel and of one that we tuned.
COMPARED = [
    ("softhier-4x4", (512, 512, 512), 21_710, 19_305),
    ("softhier-4x4", (1024, 1024, 1024), 147_490, 137_503),
    ("softhier-4x4", (2048, 2048, 2048), 1_160_983, None),
    ("softhier-4x4", (64, 2048, 2048), 116_001, 36_777),
    ("softhier-noc512", (1024, 1024, 1024), 54_361, 27_214),
    ("softhier-32x32", (8192, 8192, 8192), None, None),
    ("softhier-32x32", (64, 2112, 7168), None, None),
]
OTHER_SHAPES = [
    *(
        ("softhier-4x4", sizes)
        for sizes in ((16384, 256, 256), (100_000, 96, 96), (128, 128, 65536), (1000, 1000, 1000))
    ),
    *(("softhier-4x4", sizes) for sizes in ((1111, 999, 1001), (931, 929, 927), (1025, 1025, 1025), (333, 777, 3333))),
    *(("softhier-4x4", sizes) for sizes in ((257, 257, 16000), (4096, 4096, 64))),
    ("softhier-noc512", (4096, 4096, 4096)),
    *(("softhier-32x32", sizes) for sizes in ((5000, 5000, 5000), (12747, 2236, 2888), (2686, 2562, 16410))),
]
CHOOSING_STEPS = ("tile", "bsp", "place-hbm")


def measured(arch: str, sizes: tuple[int, ...]) -> tuple[softhier.Report, dict[str, float]]:
    """The report, and each step's seconds."""
    sdfg, seconds = product("float16", *sizes), {}
    for step in (Bind(arch=arch), *default_pipeline()):
        start = time.perf_counter()
        step.apply_pass(sdfg, {})
        seconds[step.name] = time.perf_counter() - start
    return Executable(sdfg).run(None)[1], seconds


def one_job_utilization(arch: str, sizes: tuple[int, ...]) -> float:
    """What one matrix unit would reach if the whole product were one job in its L1."""
    machine = softhier.load_machine(arch)
    return math.prod(sizes) / (machine.mmu.rows * machine.mmu.columns) / mmu_cycles(machine, "float16", *sizes)


def main() -> None:
    measured("softhier-4x4", (64, 64, 64))  # sympy's and DaCe's first calls are slow.
    print_head(
        "Machine",
        "M x N x K",
        "SoftHier's own",
        "Tuned",
        "Ours",
        "MMU busy",
        "Mapping",
        "Choosing (s)",
        "All steps (s)",
    )
    for arch, sizes, own, tuned in COMPARED:
        report, seconds = measured(arch, sizes)
        times = (f"{total:.1f}" for total in (sum(seconds[name] for name in CHOOSING_STEPS), sum(seconds.values())))
        print_row(
            arch,
            " x ".join(map(str, sizes)),
            own,
            tuned,
            report.cycles,
            f"{report.mmu_utilization:.1%}",
            mapping(report),
            *times,
        )
    print()
    print_head("Machine", "M x N x K", "MMU busy", "As one job", "Mapping")
    for arch, sizes in OTHER_SHAPES:
        report = measured(arch, sizes)[0]
        shares = (f"{share:.1%}" for share in (report.mmu_utilization, one_job_utilization(arch, sizes)))
        print_row(arch, " x ".join(map(str, sizes)), *shares, mapping(report))


if __name__ == "__main__":
    main()
