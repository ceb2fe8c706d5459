"""Prints how good the cost model and the search are. Arguments choose among the tables: shapes, exhaustive, samples."""

import itertools
import math
import sys

import dace
import numpy as np
from common import mapping, print_head, print_row, product, sample

import softhier
from softhier.searching.finding import Goal, Search
from softhier.searching.space import Constraints
from softhier.transformations import DoubleBuffer, PlaceHbm

SHAPES = {
    ("softhier-4x4", "float16"): [
        *((256, 256, 256), (512, 512, 512), (1024, 1024, 1024), (64, 2048, 2048), (700, 1100, 900)),
        *((4096, 128, 128), (128, 128, 16384), (1025, 1025, 257), (333, 777, 3333), (2048, 2048, 64)),
        *((16, 4096, 1024), (257, 257, 4000)),
    ],
    ("generic-4x4", "float32"): [
        *((100, 100, 100), (301, 173, 259), (512, 512, 512), (1000, 40, 1000), (48, 3000, 500)),
        *((768, 3072, 256), (1, 2048, 2048), (931, 929, 127), (96, 96, 9000), (5000, 64, 300)),
    ],
    ("softhier-noc512", "float16"): [(1024, 1024, 1024), (128, 4096, 1024), (1500, 700, 2100), (4096, 512, 256)],
    ("cube-8", "float16"): [(512, 512, 512), (1000, 300, 700), (64, 2048, 1024), (200, 200, 5000)],
}
SMALL_SPACES = [
    ({"mesh.x": 4, "mesh.y": 4}, (256, 192, 320), Constraints(tile=(64, 48, 64))),
    ({"mesh.x": 2, "mesh.y": 2}, (32, 32, 24), Constraints("cannon")),
    ({"mesh.x": 4, "mesh.y": 2}, (300, 200, 500), Constraints(tile=(50, 100, 64))),
]


def searched(
    sdfg: dace.SDFG, machine: softhier.Machine, sizes: dict[str, int], objective: str, constraints: Constraints
) -> tuple[Search, float]:
    """With its seconds."""
    search = Search(sdfg, machine, sizes, Goal(objective), constraints)
    return search, search.winner(shows_progress=False).summary.seconds


def shapes() -> None:
    print_head("Machine", "M x N x K", "No flags", "Searched", "Slower by", "Model's error", "Runs", "Winner")
    errors, gaps, times = [], [], []
    for (arch, dtype), sizes in ((key, sizes) for key, listed in SHAPES.items() for sizes in listed):
        search, seconds = searched(product(dtype, *sizes), softhier.load_machine(arch), {}, "cycles", Constraints())
        usual, best, own = search.trials.usual.report, search.trials.best.report, np.abs(search.rankings[0].errors)
        errors += own.tolist()
        gaps.append(usual.cycles / best.cycles - 1)
        times.append(seconds)
        shares = (f"{share:.1%}" for share in (gaps[-1], np.median(own)))
        print_row(
            arch, " x ".join(map(str, sizes)), usual.cycles, best.cycles, *shares, len(search.trials.log), mapping(best)
        )
    print(f"\nThe model's error over {len(errors)} mappings: median {np.median(errors):.1%}, ", end="")
    print(f"90th percentile {np.percentile(errors, 90):.1%}.")
    print(
        f"No flags: median {np.median(gaps):.1%} slower, {sum(gap <= 0.05 for gap in gaps)} of {len(gaps)} within 5%."
    )
    print(f"A search takes {np.median(times):.0f} s at the median, and at most {max(times):.0f} s.")


def exhaustive() -> None:
    print_head(
        "Changes to generic-4x4", "M x N x K", "Fixed", "Mappings", "Their best", "Runs", "Searched", "Slower by"
    )
    for changes, sizes, constraints in SMALL_SPACES:
        given = product("float32", *sizes), softhier.load_machine(changes=changes), {}
        search, _ = searched(*given, "cycles", constraints)
        trials, (ranking,) = search.trials, search.rankings
        found, runs = trials.best.report.cycles, len(trials.log)
        pinned = [trials.usual.candidate.with_pins([ranking.part.pin(at)], True) for at in range(len(ranking.part))]
        every = [
            candidate.with_step(DoubleBuffer, DoubleBuffer(depth=depth)).with_step(PlaceHbm, PlaceHbm(layout=layout))
            for candidate, depth, layout in itertools.product(pinned, (0, 2), (None, "row-major"))
        ]
        trials.run(every, None)
        least = min(trial.cycles or math.inf for trial in trials.log.values())
        named = ", ".join(f"{key}={value}" for key, value in changes.items())
        print_row(
            named,
            " x ".join(map(str, sizes)),
            constraints.dataflow or f"tile {'x'.join(map(str, constraints.tile))}",
            len(every),
            least,
            runs,
            found,
            f"{found / least - 1:.1%}",
        )


def samples() -> None:
    print_head("Sample", "Objective", "Runs", "Seconds", "Cycles", "Searched", "Energy (uJ)", "Searched")
    cases = [("gemm", "energy"), *((name, "cycles") for name in ("axpy", "jacobi", "hdiff", "attention", "encoder"))]
    for name, objective in cases:
        sdfg, sizes = sample(name)
        search, seconds = searched(sdfg, softhier.load_machine(), sizes, objective, Constraints())
        reports = search.trials.usual.report, search.trials.best.report
        counts = *(report.cycles for report in reports), *(round(report.energy_pj / 1e6) for report in reports)
        print_row(f"{name}.py", objective, len(search.trials.log), round(seconds), *counts)


if __name__ == "__main__":
    for table in (shapes, exhaustive, samples):
        if table.__name__ in (sys.argv[1:] or [table.__name__]):
            table()
            print()
