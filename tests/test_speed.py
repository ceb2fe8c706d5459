"""Simulated cycles, which do not depend on the host. benchmarks/gemm.py has the large mesh too."""

import pytest

from softhier import load_machine
from softhier.execution import Executable
from softhier.report.machines import peak_rates

import layers
import programs
from helpers import finished


@pytest.mark.parametrize(
    ("arch", "m", "n", "k", "most"),
    [
        ("softhier-4x4", 512, 512, 512, 20_500),
        ("softhier-4x4", 1024, 1024, 1024, 141_000),
        ("softhier-4x4", 2048, 2048, 2048, 1_104_000),
        ("softhier-4x4", 64, 2048, 2048, 42_000),
        ("softhier-noc512", 1024, 1024, 1024, 30_500),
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


def timed(program, **sizes):
    return Executable(finished(program, **sizes)).run(None)[1]


def test_attention_keeps_the_matrix_units_busy_beside_the_vector_units():
    assert timed(layers.attention, M=2048, N=4096, K=128).mmu_utilization >= 0.75


@pytest.mark.parametrize("size", [512, 1000])
def test_bias_and_relu_add_little_to_a_product(size):
    sizes = dict.fromkeys("MNK", size)
    assert timed(programs.layer, **sizes).cycles <= 1.1 * timed(programs.matmul, **sizes).cycles


def test_buffers_keep_the_matrix_units_busy():
    assert timed(programs.matmul_half, arch="cube-8", M=1024, N=1024, K=1024).mmu_utilization >= 0.8


def test_products_without_a_matrix_unit_come_near_the_vector_units_bound():
    peak = peak_rates(load_machine("wafer-16x16"))["vector_ops"]["float32"]
    assert 0.7 * peak * timed(programs.matmul, arch="wafer-16x16", M=256, N=256, K=256).cycles <= 256**3


def test_streaming_comes_near_the_bandwidth_of_hbm():
    report = timed(programs.axpy, N=16_000_000)
    assert report.hbm_read_bytes + report.hbm_write_bytes >= 0.8 * 512 * report.cycles
