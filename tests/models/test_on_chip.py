import copy

import numpy as np
import pytest

import softhier
from softhier.errors import ProgramError
from softhier.sim.image import Image


def step(w, state, x, at):
    state += x @ w
    return state[at[0]]


@pytest.fixture
def placed(monkeypatch):
    """The shapes of the arrays that the host lays out in HBM."""
    shapes, write = [], Image.write
    monkeypatch.setattr(Image, "write", lambda *given: shapes.append(given[1].shape) or write(*given))
    return shapes


def integers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


W, X, AT = integers(200, 96), integers(200), np.array([5])


def test_weights_and_state_are_laid_out_once(placed):
    (w, state), kernel = softhier.on_chip([W, np.zeros(96, np.float32)]), softhier.compile(step)
    for turn in range(1, 4):
        assert kernel(w, state, X, AT) == turn * (X @ W)[5]
        np.testing.assert_array_equal(state, turn * X @ W)
    assert [placed.count(shape) for shape in (W.shape, (96,), X.shape)] == [1, 1, 3]


def test_a_kernel_sees_other_weights_and_what_another_has_written():
    state, wanted = softhier.on_chip(np.zeros(96, np.float32)), 0
    weights = [softhier.on_chip(W), softhier.on_chip(-2 * W), 3 * W]
    kernels = [softhier.compile(step), softhier.compile(step)]
    for turn in np.random.default_rng(0).integers(0, 6, 14):
        kernels[turn % 2](weights[turn % 3], state, X, AT)
        wanted = wanted + X @ weights[turn % 3]
        np.testing.assert_array_equal(state, wanted)


def test_a_failed_call_leaves_the_state_as_it_was():
    (w, state), kernel = softhier.on_chip([W, np.zeros(96, np.float32)]), softhier.compile(step)
    kernel(w, state, X, AT)
    with pytest.raises(ProgramError, match="IndexError"):
        kernel(w, state, X, np.array([500]))
    kernel(w, state, X, AT)
    np.testing.assert_array_equal(state, 2 * X @ W)


def test_launches_write_the_state_in_their_order():
    (w, state), kernel = softhier.on_chip([W, np.zeros(96, np.float32)]), softhier.compile(step)
    launches = [kernel.launch(w, state, X, AT) for _ in range(3)]
    assert [launch.wait() for launch in launches] == [turn * (X @ W)[5] for turn in (1, 2, 3)]


def test_a_copy_of_a_kernel_has_its_own_hbm():
    (w, state), kernel = softhier.on_chip([W, np.zeros(96, np.float32)]), softhier.compile(step)
    kernel(w, state, X, AT)
    for own in (copy.deepcopy(kernel), kernel):
        own(w, state, X, AT)
    np.testing.assert_array_equal(state, 3 * X @ W)


def test_python_cannot_change_what_is_on_the_chip():
    given = W.copy()
    w = softhier.on_chip({"w": given})["w"]
    given[:] = 0
    np.testing.assert_array_equal(w, W)
    with pytest.raises(ValueError, match="WRITEABLE"):
        w.flags.writeable = True
