"""What only DaCe defines, inside Python's rules, and the SDFGs that `softhier.to_sdfg` gives to DaCe."""

import dace
import numpy as np
import pytest
from dace.transformation.dataflow import MapTiling

import softhier
from softhier.errors import ArgumentError

from helpers import reloaded
from python_cases import small_kernel

M, N, T, S = (dace.symbol(name) for name in "MNTS")
f64, TAPS = dace.float64, np.array([0.25, np.inf, 2.0])
A = np.arange(20.0).reshape(4, 5) - 7


@dace.program
def shifted(x: f64[S + 1]):
    return x[1:] * S + T


@dace.program
def nested(a: f64[M, N]):
    return shifted(a[0], T=2), shifted(a[:, 0], T=N)


@dace.program
def tasklets(a: f64[M, N]):
    local, total = dace.define_local([M], f64), dace.define_local_scalar(f64)
    total[0] = 0

    @dace.map
    def first(i: _[0:M]):  # noqa: F821
        row << a[i, :]  # noqa: F821
        out >> local[i]  # noqa: F821
        out = fabs(row[0]) if row[1] > 0 else row[2]  # noqa: F821, F841

    for i in dace.map[0:M]:
        with dace.tasklet:
            term << local[i]  # noqa: F821
            added >> total(1, lambda x, y: x + y)  # noqa: F821
            added = term * term  # noqa: F821, F841
    return local, total


@dace.program
def reductions(a: f64[M, N]):
    rows = np.ones(M)
    dace.reduce(lambda x, y: x + y, a, rows, axis=1)
    return rows, dace.reduce(lambda x, y: max(x, y), a, identity=-99), dace.elementwise(lambda x: 2 * x, a[0])


@dace.program
def doubled(x: f64[S]):
    for i in range(S):
        x[i] *= 2


DOUBLED = doubled.to_sdfg()


@dace.program
def calls_a_graph(a: f64[M, N]):
    for i in range(M):
        DOUBLED(a[i, 1:])
    return a


@dace.program
def chooses(a: f64[M, N], how: dace.compiletime = "rows"):
    return a.sum(1 if how == "rows" else 0)


class Layer:
    def __init__(self):
        self.bias = A[0].copy()

    @dace.method
    def forward(self, a: f64[M, N]):
        return a + self.bias


FIRST = np.where(A[:, 1] > 0, abs(A[:, 0]), A[:, 2])
EXPECTED = {
    "nested": (nested, (A[0, 1:] * 4 + 2, A[1:, 0] * 3 + 5)),
    "tasklets": (tasklets, (FIRST, [FIRST @ FIRST])),
    "reductions": (reductions, (A.sum(1) + 1, [12], 2 * A[0])),
    "graph": (calls_a_graph, A * [1, 2, 2, 2, 2]),
    "compiletime": (chooses, A.sum(1)),
    "method": (Layer().forward, A + A[0]),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_daces_own_constructs(name):
    program, expected = EXPECTED[name]
    kernel = small_kernel(program)
    np.testing.assert_equal(kernel(A.copy()), expected)
    is_python = "the function in Python" in softhier.verify(program, kernel).compared
    assert is_python == (name in ("nested", "compiletime", "method"))


def test_a_compile_time_argument_is_compiled_in():
    np.testing.assert_equal(small_kernel(chooses)(A, "columns"), A.sum(0))


@dace.program
def everything(a: f64[M, N], b: f64[N, M], steps: dace.int64):
    h = np.tanh(a @ b / N)
    for _ in range(steps):
        old = h
        h = np.roll(h, 1, 0) / 2 + old[::-1]
        if h[0, 0] > 0:
            a[1:-1] += 1
    for i in range(N):
        b[i] += b[i - 1] * (i // 2)
    return h.reshape(-1)[1::2], np.minimum(a[0, :3], TAPS), a[np.argmax(b[0])]


def test_daces_own_call_runs_the_graph_at_any_sizes_also_after_its_transformations():
    sdfg = reloaded(softhier.to_sdfg(everything))
    assert sdfg.free_symbols == {"M", "N", "steps"}
    sdfg.simplify()
    assert sdfg.apply_transformations(MapTiling, {"tile_sizes": (2, 2)})
    compiled, random = sdfg.compile(), np.random.default_rng(0)
    for rows, cols, steps in ((4, 6, 3), (5, 3, 0)):
        a, b = random.uniform(-1, 1, (rows, cols)), random.uniform(-1, 1, (cols, rows))
        theirs = a.copy(), b.copy()
        everything.f.__globals__["N"] = cols
        try:
            wanted = everything.f(*theirs, steps)
        finally:
            everything.f.__globals__["N"] = dace.symbol("N")
        given = compiled(a=a, b=b, steps=steps, M=rows, N=cols)
        for pair in zip((*given, a, b), (*wanted, *theirs), strict=True):
            np.testing.assert_allclose(*pair, 1e-12)


def test_a_graph_with_symbols_refuses_the_sizes_for_which_it_would_be_wrong():
    sdfg = reloaded(softhier.to_sdfg(everything))
    softhier.verify(everything, softhier.compile(sdfg), M=3, N=4, steps=2)
    with pytest.raises(ArgumentError, match=r"test_dace.py:\d+: the graph holds only for sizes with .*N"):
        softhier.compile(sdfg, sizes={"M": 3, "N": 2, "steps": 1})


def test_checks_and_constants_survive_saving_and_daces_simplification():
    def guarded(x):
        assert x[0] > 0
        return x * TAPS

    sdfg = reloaded(softhier.to_sdfg(guarded, np.ones(3)))
    sdfg.simplify()
    kernel = softhier.compile(reloaded(softhier.compile(sdfg).sdfg))
    np.testing.assert_equal(kernel(np.ones(3)), TAPS)
    with pytest.raises(softhier.SoftHierError, match=r"test_dace.py:\d+: AssertionError"):
        kernel(np.zeros(3))


def test_a_graph_with_open_sizes_and_ends_from_data_is_bound_later():
    def heads(x: dace.float64[N], k: dace.int32[2]):
        return x[: k[0]].sum(), x[k[1] :].max(), x[x > 1].sum(), np.sort(x)[k[1]]

    x, k = np.array([3.0, 1, 4, 1, 5]), np.array([3, -2], np.int32)
    assert softhier.compile(softhier.to_sdfg(heads))(x=x, k=k) == heads(x, k)
