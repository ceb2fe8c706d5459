"""Chains with several rounds, whose pipeline runs on from one round into the next."""

import random

import dace
import numpy as np
import pytest

from softhier.execution import Executable
from softhier.ir.blocks import Fused
from softhier.ir.walking import sites, statements
from softhier.pipeline import default_pipeline
from softhier.sdfg.converter import Converter
from softhier.sdfg.reading import read_program
from softhier.transformations import Pin

import layers
from helpers import after, assert_works, finished, machine, simulate, with_steps

H, M, N, K = (dace.symbol(name) for name in "HMNK")
real = dace.float32
MACHINES = {
    "two clusters": {"mesh__x": 2, "mesh__y": 1},
    "no multicast": {"mesh__x": 2, "mesh__y": 2, "noc__multicast": False},
    "no flow control": {"mesh__x": 2, "mesh__y": 2, "noc__flow_control": False},
    "small L1": {"mesh__x": 2, "mesh__y": 1, "l1__bytes": 49152},
}
FREE_TESTS = {"control__loop_cycles": 0, "control__operator_cycles": 0}  # Then it pays even for the smallest tiles.


@dace.program
def normed_mlp(x: real[M, K], gate: real[K, N], up: real[K, N], down: real[N, K]):
    h = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-5)
    x += np.tanh(h @ up) * (h @ gate) @ down


@dace.program
def mlp_for_each_head(x: real[H, M, K], up: real[H, K, N], down: real[H, N, K], scale: real[H, K]):
    y = np.tanh(x @ up) @ down
    return y * scale[:, None, :], np.sum(y, axis=2)


def chained(program, arch, tile, **sizes):
    """Finished, as one chain with that tile of rows and columns. The estimates would keep such small kernels apart."""
    converter = Converter(after(f"canonicalize,running-form{{block={tile[1]}}}", program, arch, **sizes))
    converter.program.body = (Fused(converter.program.body),)
    first = next(own.name for own in statements(converter.program.body) if own.reads)
    return with_steps(converter.sdfg, [Pin(kernel=first, dataflow="rows", tile=list(tile)), *default_pipeline()])


def loops_around_products(sdfg):
    return max(len(site.loops) for site in sites(read_program(sdfg).body) if getattr(site.leaf, "unit", "") == "mmu")


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(24))
def test_random_chains_give_the_originals_results(seed):
    choose = random.Random(seed)
    program = choose.choice([layers.attention, layers.heads, layers.gated_mlp, normed_mlp, mlp_for_each_head])
    arch = machine(**choose.choice(list(MACHINES.values())), **FREE_TESTS)
    tile = choose.choice([8, 16]), choose.choice([16, 32])
    sizes = {"M": choose.randint(70, 150), "N": choose.randint(tile[1] + 1, 9 * tile[1]), "K": choose.choice([16, 24])}
    sizes |= {"H": choose.randint(2, 5)} if program in (layers.heads, mlp_for_each_head) else {}
    simulate(program, chained(program, arch, tile, **sizes))


def test_heads_rows_and_keys_become_one_loop_that_dace_can_run():
    arch = machine(**MACHINES["two clusters"], **FREE_TESTS)
    sdfg = chained(layers.heads, arch, (16, 32), H=3, M=70, N=150, K=16)
    assert loops_around_products(sdfg) == 1
    simulate(layers.heads, sdfg)
    assert_works(layers.heads, sdfg)


def test_rounds_stay_apart_where_the_control_thread_is_the_limit():
    sdfg = chained(layers.attention, machine(**MACHINES["two clusters"]), (8, 32), M=83, N=190, K=24)
    assert loops_around_products(sdfg) == 2


@pytest.mark.thorough
def test_attention_over_many_rounds_keeps_the_mmus_busy():
    sdfg = finished(layers.heads, "softhier-4x4", H=2, M=4096, N=4096, K=128)
    assert loops_around_products(sdfg) == 1
    assert Executable(sdfg).run(None)[1].mmu_utilization > 0.9
