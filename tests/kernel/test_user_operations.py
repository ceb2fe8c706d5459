import dace
import numpy as np
import pytest

import softhier

from helpers import after, assert_works, compile_and_run, reloaded

N = dace.symbol("N")


@softhier.vector_operation(c="x > 0 ? x : slope * expm1(x)", cost=40)
def elu(x, slope):
    below = slope * (np.exp(x) - 1)
    return np.where(x > 0, x, below)


@softhier.vector_operation(c="x + 1", cost=1)
def mistaken(x):
    return x + 2


@dace.program
def layer(x: dace.float32[3, N], bias: dace.float32[N]):
    return elu(x + bias, 0.5) * elu(x, bias)


@dace.program
def with_mistake(x: dace.float32[N]):
    x[:] = mistaken(x)


def test_an_operation_runs_on_the_vector_units_at_its_cost():
    report = compile_and_run(layer, N=40_000)
    assert (report.vector_ops, report.scalar_ops) == (4 * 120_000, 0)
    assert report.cycles > 2 * 40 * 120_000 * 4 / (16 * 4 * 32)


def test_it_agrees_with_the_function_itself():
    x, bias = np.linspace(-2, 2, 30, dtype=np.float32).reshape(3, 10), np.linspace(0, 1, 10, dtype=np.float32)
    np.testing.assert_allclose(softhier.compile(layer)(x, bias), layer.f(x, bias), atol=1e-6)


def test_the_graph_holds_all_of_it():
    assert_works(layer, reloaded(after("tile,bsp,memory-moves,to-vector", layer, N=50)))
    without_vectors = "tile,bsp,memory-moves,allocate-l1,place-hbm,synchronize"
    softhier.verify(layer, softhier.compile(layer, sizes={"N": 50}, pipeline=without_vectors))


def test_c_that_differs_from_the_reference_is_found():
    with pytest.raises(softhier.MismatchError):
        softhier.verify(with_mistake, softhier.compile(with_mistake, sizes={"N": 9}))


def test_a_reference_that_cannot_be_read_is_refused():
    def looping(x):
        while x > 1:
            x = x / 2
        return x

    with pytest.raises(softhier.SoftHierError, match="cannot take looping as a reference: `while"):
        softhier.vector_operation(c="x", cost=1)(looping)
