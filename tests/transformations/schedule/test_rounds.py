"""Chains with several rounds: the rows that each round takes, and the pipeline that runs on into the next."""

import random

import dace
import numpy as np
import pytest

from softhier.execution import Executable
from softhier.ir.blocks import Fused
from softhier.ir.indices import COL
from softhier.ir.walking import sites, statements
from softhier.pipeline import default_pipeline, parse_pipeline
from softhier.sdfg.converter import Converter
from softhier.sdfg.reading import read_program
from softhier.transformations import Pin

import layers
from helpers import after, assert_works, finished, machine, run, simulate, with_steps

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


@pytest.mark.thorough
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


@dace.program
def centred_product(a: real[M, K], b: real[K, N]):
    c = a @ b
    return c - np.sum(c, axis=1, keepdims=True)


@pytest.mark.parametrize(("rows", "second_clusters_first"), [(64, 32), (72, 8)])
def test_a_chain_after_a_product_takes_bands_of_rows_if_they_are_equal(rows, second_clusters_first):
    arch = machine(**MACHINES["two clusters"])
    converter = Converter(after("canonicalize", centred_product, arch, M=rows, N=40, K=16))
    fill, product, *chain = converter.program.body
    converter.program.body = (fill, product, Fused(tuple(chain)))
    pin = Pin(kernel="compute_sum", dataflow="rows", grid=[1, 1, 2], tile=[8, 40])
    sdfg = with_steps(converter.sdfg, [pin, *parse_pipeline("tile,bsp")])
    (store,) = (own for own in statements(read_program(sdfg).body) if own.target.data == "__return")
    assert store.target.index[0].terms[COL] == second_clusters_first
    run(centred_product, sdfg)
