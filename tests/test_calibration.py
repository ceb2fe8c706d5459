"""A quick sample of the rows measured on the real SoftHier; benchmarks/calibrate.py runs them all."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from calibrate import main
from calibration.files import run_file, summary

MEASUREMENTS = Path(__file__).parents[1] / "benchmarks/measurements"


@pytest.mark.parametrize(
    ("name", "every", "median", "p95"),
    [
        ("redmule.csv", 7, 0.005, 0.10),
        ("dma_1d.csv", 13, 0.03, 0.12),
        ("dma_2d.csv", 7, 0.03, 0.12),
        ("dma_collective.csv", 5, 0.03, 0.12),
        ("vector.csv", 3, 0.03, 0.12),
        ("dma_contention.csv", 5, 0.05, 0.20),
        ("barrier.csv", 2, 0.25, 0.25),
        ("scalar.csv", 2, 0.25, 0.25),
        ("overlap.csv", 3, 0.03, 0.03),
    ],
)
def test_the_simulator_is_within_its_targets(name, every, median, p95):
    found = summary(run_file(MEASUREMENTS / name, every)[0])
    assert found["median"] <= median
    assert found["p95"] <= p95


def test_whole_kernels_with_full_tiles_are_within_eight_percent():
    results = run_file(MEASUREMENTS / "gemm.csv")[0]
    full = [result for result in results if int(result.row["tile_M"]) >= 128]
    assert len(full) == 9
    assert max(result.error for result in full) <= 0.08
    assert max(result.error for result in results) <= 0.10


def test_the_script_reads_the_files_that_a_folder_holds():
    shutil.copy(MEASUREMENTS / "overlap.csv", ".")
    printed = json.loads(CliRunner().invoke(main, [".", "--json"]).stdout)
    assert list(printed) == ["overlap.csv"]
    assert printed["overlap.csv"]["rows"] == 20
