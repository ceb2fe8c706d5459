"""Simulated cycles, which do not depend on the host. benchmarks/gemm.py has the large mesh too."""

import pytest

from softhier.execution import Executable

import programs
from helpers import finished


@pytest.mark.parametrize(
    ("arch", "m", "n", "k", "most"),
    [
        ("softhier-4x4", 512, 512, 512, 20_500),
        ("softhier-4x4", 1024, 1024, 1024, 141_000),
        ("softhier-4x4", 2048, 2048, 2048, 1_104_000),
        ("softhier-4x4", 64, 2048, 2048, 42_000),
        ("softhier-noc512", 1024, 1024, 1024, 30_000),
        ("softhier-32x32", 64, 2112, 7168, 20_500),
    ],
)
def test_products_beat_the_hand_written_kernels(arch, m, n, k, most):
    assert Executable(finished(programs.matmul_half, arch, M=m, N=n, K=k)).run(None)[1].cycles <= most


@pytest.mark.parametrize(("m", "n", "k"), [(16384, 256, 256), (128, 128, 65536), (1111, 999, 1001)])
def test_tall_deep_and_odd_products_keep_the_matrix_units_busy(m, n, k):
    assert (
        Executable(finished(programs.matmul_half, "softhier-4x4", M=m, N=n, K=k)).run(None)[1].mmu_utilization >= 0.85
    )
