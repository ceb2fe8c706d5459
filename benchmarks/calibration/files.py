"""Runs the rows of a folder of measurements."""

import csv
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calibration import kernels, transfers, units
from calibration.experiment import Experiment, LeftOutError, Row

RECREATORS = {
    "redmule.csv": units.redmule,
    "dma_1d.csv": transfers.dma_1d,
    "dma_2d.csv": transfers.dma_2d,
    "dma_collective.csv": transfers.dma_collective,
    "vector.csv": units.vector,
    "dma_contention.csv": transfers.dma_contention,
    "barrier.csv": transfers.barrier,
    "scalar.csv": units.scalar,
    "overlap.csv": units.overlap,
    "gemm.csv": kernels.gemm,
}


@dataclass(frozen=True)
class Result:
    row: Row
    measured: float
    simulated: float
    error: float


def run_file(path: Path, every: int = 1) -> tuple[list[Result], Counter[str]]:
    """The results of its rows, or of every so many, and how many were left out for each reason."""
    experiments: list[tuple[Row, Experiment]] = []
    left_out: Counter[str] = Counter()
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in list(csv.DictReader(file))[::every]:
            try:
                experiments.append((row, RECREATORS[path.name](row)))
            except LeftOutError as reason:
                left_out[str(reason)] += 1

    def run(row: Row, experiment: Experiment) -> Result:
        simulated = experiment.simulated()
        return Result(row, experiment.measured, simulated, experiment.error(simulated))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda pair: run(*pair), experiments)), left_out


def summary(results: list[Result]) -> dict[str, float | None]:
    errors = [result.error for result in results]
    quantiles = {"median": 0.5, "p95": 0.95, "max": 1.0}
    return {"rows": len(errors)} | {
        name: float(np.quantile(errors, q)) if errors else None for name, q in quantiles.items()
    }
