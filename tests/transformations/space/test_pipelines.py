import dace
import numpy as np
import pytest

import softhier
from softhier.codegen import generate_c
from softhier.errors import ArgumentError

from helpers import after, assert_works, compile_and_run, finished, machine, run

T, W, H, L, B = (dace.symbol(name) for name in "TWHLB")
f16, f32 = dace.float16, dace.float32


@dace.program
def equal_layers(x: f32[T, W], w: f32[L, W, W]):
    for layer in range(L):
        x = np.maximum(x @ w[layer], 0) / 4
    return x


@dace.program
def half_layers(x: f16[T, W], w: f16[L, W, W]):
    for layer in range(L):
        x = np.maximum(x @ w[layer], 0) / 4
    return x


@dace.program
def unequal_layers(x: f32[T, W], w1: f32[W, H], b1: f32[H], w2: f32[H, H], w3: f32[H, 10]):
    return np.tanh(np.maximum(x @ w1 + b1, 0) @ w2 / H) @ w3


@dace.program
def residual_blocks(x: f32[B, T, W], gain: f32[L, W], up: f32[L, W, H], down: f32[L, H, W]):
    y = 0.5 * x
    for layer in range(L):
        normed = y / np.sqrt(np.mean(y * y, axis=-1, keepdims=True) + 0.1) * gain[layer]
        y = y + np.tanh(normed @ up[layer]) @ down[layer] / H
    return y


@dace.program
def gated(x: f32[T, W], gate: f32[H, W], up: f32[H, W], down: f32[W, H]):
    hidden = np.tanh(x @ gate.T) * (x @ up.T)
    return hidden @ down.T + x, hidden


@dace.program
def classifier(x: f32[T, W], w1: f32[W, H], w2: f32[H, W]):
    scores = np.tanh(x @ w1) @ w2 / H
    weights = np.exp(scores - np.max(scores, axis=1, keepdims=True))
    return weights / np.sum(weights, axis=1, keepdims=True)


@dace.program
def in_place(x: f32[T, W], w: f32[L, W, W]):
    for layer in range(L):
        x[:] = np.tanh(x @ w[layer])


@dace.program
def again_and_again(x: f32[T, W], w1: f32[W, H], w2: f32[H, W]):
    while np.max(np.abs(x)) > 0.01:
        x[:] = np.tanh(x @ w1) @ w2 / (4 * H)


@dace.program
def mixing_rows(x: f32[T, T], w: f32[T, T]):
    return w @ np.tanh(x @ w).T.copy()[::-1]


SIZES = {"T": 203, "W": 40, "H": 100, "L": 3, "B": 3}


def sizes_of(program, **changes):
    used = softhier.to_sdfg(program).free_symbols
    return {name: size for name, size in (SIZES | changes).items() if name in used}


def is_pipelined(report):
    return {kernel.dataflow for kernel in report.kernels if kernel.unit == "mmu"} == {"pipeline"}


PROGRAMS = [equal_layers, unequal_layers, residual_blocks, gated, classifier, in_place, again_and_again]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_the_rows_stream_through_the_layers(program):
    assert is_pipelined(compile_and_run(program, "generic-4x4", "pipeline", **sizes_of(program)))


@pytest.mark.sampled
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
@pytest.mark.parametrize(
    "changes",
    [{"mesh__x": 3, "mesh__y": 5}, {"noc__flow_control": False}, {"noc__multicast": False}, {"l1__bytes": 36000}],
    ids=str,
)
def test_pipelines_run_on_other_machines(program, changes):
    assert is_pipelined(compile_and_run(program, machine(**changes), "pipeline", **sizes_of(program)))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("program", "clusters"),
    [(unequal_layers, "3,7,1"), (residual_blocks, "3,2"), (gated, "2,3,4"), (classifier, "4,2,1")],
    ids=lambda given: getattr(given, "name", given),
)
def test_a_stage_shares_out_its_columns(program, clusters):
    sdfg = after(f"pipeline{{rows=32 clusters={clusters}}}", program, **sizes_of(program, T=70))
    assert_works(program, sdfg)
    assert is_pipelined(run(program, sdfg))


def test_weights_and_rows_pass_the_hbm_once():
    report = compile_and_run(half_layers, "softhier-4x4", "pipeline", T=512, W=64, L=8)
    assert report.hbm_read_bytes == 2 * (512 * 64 + 8 * 64 * 64)
    assert report.hbm_write_bytes == 2 * 512 * 64
    assert report.stream_bytes >= 7 * 2 * 512 * 64
    assert report.barriers == 0
    (pipeline,) = report.pipelines
    assert 8 * 32 * 64 * 64 / 512 < pipeline.latency_cycles < report.cycles  # A block passes eight MMUs in turn.
    assert pipeline.result_bytes_per_cycle == pytest.approx(2 * 512 * 64 / report.cycles, rel=0.05)


def test_an_update_in_place_needs_no_barrier_and_a_wide_stage_reads_its_rows_once():
    report = run(in_place, after("pipeline{clusters=3}", in_place, T=203, W=100, L=4))
    assert (report.barriers, report.hbm_read_bytes) == (0, 4 * (203 * 100 + 4 * 100 * 100))


def test_the_code_does_not_grow_with_the_number_of_layers():
    small = machine(l1__bytes=120000)  # for one layer's weights
    graphs = (finished(equal_layers, small, "pipeline", T=1024, W=128, L=count) for count in (8, 16))
    lengths = [len(generate_c(sdfg).splitlines()) for sdfg in graphs]
    assert lengths[1] <= lengths[0]


def test_more_layers_than_clusters_share_the_stages():
    assert is_pipelined(compile_and_run(equal_layers, machine(mesh__x=2, mesh__y=2), "pipeline", T=100, W=32, L=12))


def test_it_is_chosen_only_where_it_is_faster():
    narrow = machine(hbm__channel_bytes_per_cycle=1)
    for rows, is_chosen in ((8192, True), (64, False)):
        sdfg = finished(half_layers, narrow, T=rows, W=256, L=8)
        assert ("streaming" in softhier.format_ir(sdfg)) == is_chosen


@pytest.mark.parametrize(
    ("program", "sizes", "reason"),
    [(mixing_rows, {"T": 64}, "share the rows"), (equal_layers, {"T": 64, "W": 1024, "L": 8}, "do not fit")],
)
def test_a_request_that_cannot_be_met_is_refused_with_the_reason(program, sizes, reason):
    with pytest.raises(ArgumentError, match=reason):
        softhier.compile(program, dataflow="pipeline", sizes=sizes)
