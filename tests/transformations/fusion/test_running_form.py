"""Compares the running form with NumPy in float64, on scores that are hard for it."""

import dace
import numpy as np
import pytest

import softhier
from softhier.ir.blocks import Loop
from softhier.pipeline import default_pipeline
from softhier.sdfg.reading import read_program
from softhier.transformations import RunningForm

import layers
from helpers import after, assert_works, compile_and_run, machine

M, N, K = (dace.symbol(name) for name in "MNK")
real, half = dace.float32, dace.float16
ROWS, LENGTH, BLOCK = 6, 100, 16


@dace.program
def divided_last(s: real[M, N], v: real[N, K]):
    peak = np.max(s, axis=1, keepdims=True)
    weights = np.exp(s - peak)
    total = np.sum(weights, axis=1, keepdims=True)
    return weights @ v / total, total, peak


@dace.program
def divided_first(s: real[M, N], v: real[N, K]):
    weights = np.exp((s - np.max(s, axis=1, keepdims=True)) / 2)
    shares = weights / np.sum(weights, axis=1, keepdims=True)
    return np.where(s < 90, shares, 0) @ v, shares


@dace.program
def log_sum_exp(s: real[M, N], v: real[N, K]):
    peak = np.max(s, axis=1)
    return peak + np.log(np.sum(np.exp(s - peak[:, None]), axis=1)), v * 1


@dace.program
def in_halves(s: half[M, N], v: half[N, K]):
    weights = np.exp(s - np.max(s, axis=1, keepdims=True))
    return weights / np.sum(weights, axis=1, keepdims=True) @ v


def scores(kind):
    s, at = np.random.default_rng(0).uniform(-1, 1, (ROWS, LENGTH)), np.arange(LENGTH)
    changes = {
        "rising": s + 3 * at,
        "falling": s - 3 * at,
        "would overflow": 1e4 * s,
        "would vanish": s - 1e4,
        "far apart": 3e38 * s,
        "equal": 0 * s,
        "first blocks masked": np.where(at < 50, -np.inf, s),
        "last blocks masked": np.where(at > 20, -np.inf, s),
        "a row masked": np.where(np.arange(ROWS)[:, None] == 2, -np.inf, s),
        "an infinity": np.where((at == 40) & (s > 0), np.inf, s),
        "not a number": np.where((at == 40) & (s > 0), np.nan, s),
    }
    return changes[kind] if kind else list(changes)


def with_block(program, arch=None, **sizes):
    pipeline = [RunningForm(block=BLOCK), *default_pipeline()]
    assert any(
        isinstance(b, Loop) for b in read_program(after(f"running-form{{block={BLOCK}}}", program, **sizes)).body
    )
    return softhier.compile(program, arch, sizes=sizes, pipeline=pipeline)


@pytest.mark.sampled
@pytest.mark.parametrize("program", [divided_last, divided_first, log_sum_exp], ids=lambda program: program.name)
def test_hard_scores_give_what_whole_rows_give(program):
    kernel = with_block(program, M=ROWS, N=LENGTH, K=3)
    v = np.random.default_rng(1).uniform(-1, 1, (LENGTH, 3)).astype(np.float32)
    for kind in scores(None):
        s = scores(kind).astype(np.float32)
        with np.errstate(all="ignore"):
            wanted = program.f(s.astype(np.float64), v.astype(np.float64))
        for found, exact in zip(kernel(s, v), wanted, strict=True):
            np.testing.assert_allclose(found.reshape(exact.shape), exact, 2e-6, 1e-6, err_msg=kind)


@pytest.mark.sampled
@pytest.mark.parametrize("arch", ["generic-4x4", "softhier-4x4"])
def test_float16_sums_do_not_overflow_before_they_are_divided(arch):
    s, v = np.zeros((ROWS, 512), np.float16), np.full((512, 4), 1000, np.float16)
    s[1, :100] = -np.inf
    kernel = with_block(in_halves, arch, M=ROWS, N=512, K=4)
    np.testing.assert_allclose(kernel(s, v), 1000, 2e-2)
    assert kernel.report.scalar_ops < s.size


def test_the_loop_takes_in_the_product_that_gives_the_scores():
    sdfg = after("running-form{block=32}", layers.attention, M=20, N=100, K=8)
    assert max(array.total_size for array in sdfg.arrays.values() if array.transient) == 20 * 32
    assert_works(layers.attention, sdfg)


def test_it_is_chosen_for_long_rows_only():
    for length, is_chosen in ((300, False), (6000, True)):
        assert bool(RunningForm().apply_pass(after("", layers.attention, M=2048, N=length, K=64), {})) == is_chosen


@pytest.mark.thorough
def test_rows_beyond_all_of_l1_store_no_scores():
    report = compile_and_run(layers.attention, machine(mesh__x=2, mesh__y=1, l1__bytes=24000), M=256, N=7001, K=16)
    assert report.hbm_write_bytes == 256 * 16 * 4


@dace.program
def squared(s: real[M, N]):
    weights = np.exp(s - np.max(s, axis=1, keepdims=True))
    return np.sum(weights * weights, axis=1)


@dace.program
def offset(s: real[M, N]):
    return np.sum(np.exp(s - np.max(s, axis=1, keepdims=True)) + 1, axis=1)


@dace.program
def negative_scale(s: real[M, N]):
    return np.sum(np.exp((s - np.max(s, axis=1, keepdims=True)) * -2), axis=1)


@dace.program
def of_other_scores(s: real[M, N], t: real[M, N]):
    return np.sum(np.exp(t - np.max(s, axis=1, keepdims=True)), axis=1)


@dace.program
def entropy(s: real[M, N]):
    gaps = s - np.max(s, axis=1, keepdims=True)
    return np.sum(np.exp(gaps) * gaps, axis=1)


@dace.program
def down_the_columns(s: real[M, N]):
    return np.sum(np.exp(s - np.max(s, axis=1, keepdims=True)), axis=0)


@pytest.mark.parametrize(
    "program",
    [squared, offset, negative_scale, of_other_scores, entropy, down_the_columns],
    ids=lambda found: found.name,
)
def test_sums_that_are_not_proportional_are_declined(program):
    step = RunningForm(block=8)
    assert step.apply_pass(after("", program, M=20, N=50), {}) is None
    assert "nothing adds up exp(x - max(x))" in step.declined[0]


def test_a_negative_block_is_refused():
    with pytest.raises(softhier.SoftHierError, match="must be positive"):
        RunningForm(block=-1).apply_pass(after("", layers.softmax, M=4, N=9), {})
