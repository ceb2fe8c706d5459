"""Simulated cycles, which do not depend on the host. benchmarks/gemm.py has the large mesh too."""

import pytest

from softhier import load_machine
from softhier.execution import Executable
from softhier.report.machines import peak_rates

import layers
import layers_on_softhier
import programs
from helpers import finished


@pytest.mark.parametrize(
    ("arch", "m", "n", "k", "most"),
    [
        ("softhier-4x4", 512, 512, 512, 20_400),
        ("softhier-4x4", 1024, 1024, 1024, 138_600),
        ("softhier-4x4", 2048, 2048, 2048, 1_091_000),
        ("softhier-4x4", 64, 2048, 2048, 38_200),
        ("softhier-noc512", 1024, 1024, 1024, 30_500),
        ("softhier-32x32", 64, 2112, 7168, 20_500),
    ],
)
def test_products_beat_the_hand_written_kernels(arch, m, n, k, most):
    assert Executable(finished(programs.matmul_half, arch, M=m, N=n, K=k)).run(None)[1].cycles <= most


@pytest.mark.parametrize(("m", "n", "k"), [(16384, 256, 256), (128, 128, 65536), (1111, 999, 1001)])
def test_tall_deep_and_odd_products_keep_the_matrix_units_busy(m, n, k):
    assert (
        Executable(finished(programs.matmul_half, "softhier-4x4", M=m, N=n, K=k)).run(None)[1].mmu_utilization >= 0.88
    )


@pytest.mark.parametrize("case", layers_on_softhier.CASES[:3], ids=lambda case: case[0])
def test_norms_and_activations_are_as_near_one_pass_as_the_readme_says(case):
    report, floor = layers_on_softhier.report_and_floor(*case[1:])
    assert report.cycles <= 3.3 * floor


def test_attention_on_softhier_is_as_busy_as_the_readme_says():
    report, _ = layers_on_softhier.report_and_floor("softhier-4x4", layers_on_softhier.attention, [(2, 4096, 128)] * 3)
    assert report.mmu_utilization > 0.9


def timed(program, **sizes):
    return Executable(finished(program, **sizes)).run(None)[1]


def test_attention_keeps_the_matrix_units_busy_beside_the_vector_units():
    assert timed(layers.attention, M=2048, N=4096, K=128).mmu_utilization >= 0.9


@pytest.mark.parametrize("size", [512, 1000])
def test_bias_and_relu_add_little_to_a_product(size):
    sizes = dict.fromkeys("MNK", size)
    assert timed(programs.layer, **sizes).cycles <= 1.1 * timed(programs.matmul, **sizes).cycles


def test_buffers_keep_the_matrix_units_busy():
    assert timed(programs.matmul_half, arch="cube-8", M=1024, N=1024, K=1024).mmu_utilization >= 0.95


def test_products_without_a_matrix_unit_come_near_the_vector_units_bound():
    peak = peak_rates(load_machine("wafer-16x16"))["vector_ops"]["float32"]
    assert 0.8 * peak * timed(programs.matmul, arch="wafer-16x16", M=256, N=256, K=256).cycles <= 256**3


def test_streaming_comes_near_the_bandwidth_of_hbm():
    report = timed(programs.axpy, N=16_000_000)
    assert report.hbm_read_bytes + report.hbm_write_bytes >= 0.9 * 512 * report.cycles
