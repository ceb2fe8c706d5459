"""Each machine is made to have one bottleneck, and the report must name it."""

import pytest

from softhier.execution import Executable

import programs
from helpers import finished, machine

CUBE = {"M": 1024, "N": 1024, "K": 1024}


def roofline(program, arch, dataflow=None, tile=(), **sizes):
    (found,) = Executable(finished(program, arch, dataflow, tile, **sizes)).run(None)[1].rooflines
    return found


def test_the_bounds_are_the_counts_at_the_peak_rates():
    product, stream = roofline(programs.matmul, machine(), **CUBE), roofline(programs.axpy, machine(), N=4_000_000)
    assert (product.bound, product.bounds["mmu"], product.bounds["vector"]) == ("mmu", 1024**3 / 4096, 0)
    assert product.fraction == product.bounds["mmu"] / product.cycles
    assert stream.bounds["hbm"] == pytest.approx(3 * 16e6 / 512, rel=1e-3)
    assert stream.bounds["vector"] == 3 * 16e6 / (16 * 4 * 32)
    assert ("MMUs limit" in product.limit, "HBM's bandwidth" in stream.limit) == (True, True)


@pytest.mark.parametrize(
    ("program", "changes", "choices", "sizes", "limit"),
    [
        (programs.axpy, {"hbm__latency_cycles": 2000}, (), {"N": 4_000_000}, "Too few bytes are in flight"),
        (programs.axpy, {"vector": False}, (), {"N": 100_000}, "scalar cores"),
        (programs.axpy, {}, (), {"N": 100}, "too short"),
        (programs.axpy, {"control__job_cycles": 500}, (None, (64,)), {"N": 100_000}, "control thread"),
        (
            programs.matmul,
            {"noc__link_bytes": 4, "noc__outstanding_flits": 1024},
            ("cannon", (64, 64, 64)),
            CUBE,
            "busiest link",
        ),
        (programs.matmul, {}, ("direct", (128, 128, 64)), {"M": 128, "N": 256, "K": 4096}, "Only 2 of 16 clusters"),
        (programs.matmul, {}, ("summa", (33, 33, 256)), {"M": 528, "N": 528, "K": 1024}, "multiples of 32 x 32"),
    ],
)
def test_the_limit_is_named(program, changes, choices, sizes, limit):
    found = roofline(program, machine(**changes), *choices, **sizes)
    assert limit in found.limit
    assert 0 < found.fraction <= 1


def test_a_stencils_stages_share_one():
    assert len(roofline(programs.jacobi, machine(), M=200, N=200, T=5).kernels) == 2
