import dace
import numpy as np
import pytest

import softhier
from softhier.pipeline import default_pipeline, parse_pipeline
from softhier.transformations import DeferDivision

from helpers import after, assert_works

ROWS, LENGTH, WIDTH = 512, 300, 32
real, half = dace.float32, dace.float16


def softmax(s):
    weights = np.exp(s - np.max(s, axis=1, keepdims=True))
    return weights / np.sum(weights, axis=1, keepdims=True)


@dace.program
def in_singles(s: real[ROWS, LENGTH], v: real[LENGTH, WIDTH]):
    return softmax(s) @ v


@dace.program
def in_halves(s: half[ROWS, LENGTH], v: half[LENGTH, WIDTH]):
    return softmax(s) @ v


@dace.program
def transposed(s: real[ROWS, LENGTH], v: real[LENGTH, WIDTH]):
    return (v.T @ softmax(s).T).T


@dace.program
def weights_wanted(s: real[ROWS, LENGTH], v: real[LENGTH, WIDTH]):
    shares = softmax(s)
    return shares @ v, shares


@dace.program
def by_something_else(s: real[ROWS, LENGTH], v: real[LENGTH, WIDTH]):
    weights = np.exp(s - np.max(s, axis=1, keepdims=True))
    return weights / (np.sum(weights, axis=1, keepdims=True) * 1e-3) @ v


@dace.program
def wide_values(s: real[ROWS, LENGTH], v: real[LENGTH, LENGTH]):
    return softmax(s) @ v


def is_deferred(kernel):
    return any(own.name.endswith("undivided") for own in kernel.report.kernels)


@pytest.mark.sampled
@pytest.mark.parametrize(("program", "tolerance"), [(in_singles, 1e-5), (in_halves, 3e-3), (transposed, 1e-5)])
def test_hard_scores_and_large_values_give_what_numpy_gives(program, tolerance):
    dtype = np.float16 if program is in_halves else np.float32
    random = np.random.default_rng(0)
    s, v = random.uniform(-2, 2, (ROWS, LENGTH)), random.uniform(500, 1000, (LENGTH, WIDTH)).astype(dtype)
    s[0], s[1], s[2, 7], s[3, 9], s[4, :-1], s[5] = 0, -np.inf, np.inf, np.nan, -np.inf, 1e4 * s[5]
    kernel, s = softhier.compile(program), s.astype(dtype)
    with np.errstate(all="ignore"):
        wanted = softmax(s.astype(np.float64)) @ v
    np.testing.assert_allclose(kernel(s, v), wanted, tolerance)
    assert is_deferred(kernel)


def test_the_graph_works_after_it():
    assert_works(in_halves, after("defer-division", in_halves))


@pytest.mark.sampled
@pytest.mark.parametrize("step", ["defer-division", "running-form{block=64}"])
def test_a_row_without_weights_gives_zeros(step):
    def attend(s, v, length):
        scores = s[:, : length[0]]
        weights = np.exp(scores - np.max(scores, axis=1, keepdims=True, initial=-np.inf))
        return weights / np.sum(weights, axis=1, keepdims=True) @ v[: length[0]]

    kernel = softhier.compile(attend, pipeline=[*parse_pipeline(step), *default_pipeline()])
    s, v = np.ones((ROWS, LENGTH), np.float32), np.ones((LENGTH, WIDTH), np.float32)
    for length, wanted in ((0, 0), (70, 1)):
        np.testing.assert_allclose(kernel(s, v, np.array([length])), np.full((ROWS, WIDTH), wanted), 1e-6)


@pytest.mark.parametrize(
    ("program", "arch", "reason"),
    [
        (in_halves, "softhier-4x4", "cannot sum float16 in float32"),
        (weights_wanted, "generic-4x4", "needs the quotients"),
        (by_something_else, "generic-4x4", "something else than their sum"),
        (wide_values, "generic-4x4", "half the work"),
    ],
)
def test_it_says_why_it_declines(program, arch, reason):
    step = DeferDivision()
    assert not step.apply_pass(after("canonicalize", program, arch), {})
    assert reason in step.why_idle()
