import random
import re

import pytest

from softhier import SoftHierError
from softhier.transformations import Tile

import programs
from helpers import after, compile_and_run, machine


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(10))
def test_any_product_on_any_mesh(seed):
    rng = random.Random(seed)
    arch = machine(
        mesh__x=rng.randint(1, 5),
        mesh__y=rng.randint(1, 5),
        l1__bytes=rng.choice([6000, 393216]),
        noc__flow_control=rng.random() < 0.5,
    )
    m, n, k = (rng.choice([1, rng.randint(2, 9), rng.randint(10, 90)]) for _ in range(3))
    tile = rng.choice([(), [rng.randint(1, 9) for _ in range(3)]])
    report = compile_and_run(programs.matmul, arch, rng.choice([None, "cannon", "direct"]), tile, M=m, N=n, K=k)
    assert report.mmu_macs == m * n * k
    assert report.l1_peak_bytes <= arch.l1.bytes


def test_a_tile_that_overflows_l1_is_refused_with_one_that_fits():
    arch, sizes = machine(l1__bytes=16384), {"M": 200, "N": 200, "K": 200}
    sdfg = after("", programs.matmul, arch, **sizes)
    before = sdfg.to_json()
    with pytest.raises(SoftHierError) as refusal:
        Tile(sizes=[50, 40, 30], dataflow="cannon").apply_pass(sdfg, {})
    assert "33728 bytes of L1 (A 12032, B 9600, C 8000, runtime 4096), but a cluster has 16384" in str(refusal.value)
    assert sdfg.to_json() == before
    offered = map(int, re.search(r"a tile that fits is (\d+),(\d+),(\d+)", str(refusal.value)).groups())
    compile_and_run(programs.matmul, arch, "cannon", list(offered), **sizes)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("tile{sizes=4,4}", "has 2 sizes, but the kernels have 1 axes"),
        ("tile{sizes=0}", "must be positive"),
        ("tile{dataflow=canon}", "did you mean cannon?"),
        ("tile{dataflow=cannon}", "cannon suits no kernel"),
    ],
)
def test_options_that_do_not_suit_the_program_are_refused(pipeline, message):
    with pytest.raises(SoftHierError) as refusal:
        after(pipeline, programs.axpy, N=100)
    assert message in str(refusal.value)
