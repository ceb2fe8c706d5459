"""Python's rules for names, views, numbers, control flow and objects."""

import collections
import dataclasses
import functools
import math

import numpy as np
import pytest

import softhier
from softhier.ir.blocks import Loop
from softhier.ir.walking import nested, statements
from softhier.sdfg.reading import read_program
from softhier.transformations import Bind

from python_cases import assert_same_as_python, small_kernel

V, M = np.array([3.0, -1, 4, 1, -5, 9]), np.arange(12, dtype=np.float32).reshape(3, 4) - 5
CASES = {}


def case(*arguments):
    def register(function):
        CASES[function.__name__] = function, arguments
        return function

    return register


@case(V)
def rebinding_keeps_the_old_array(x):
    h = x * 2
    skip = h
    h = np.maximum(h, 0)
    x = x - x.mean()
    return h + skip, x


@case(V)
def a_numbers_class_can_be_asked_for(x):
    total, seen = 0, np.zeros(6)
    for i, element in enumerate(x):
        seen[i] = hasattr(total, "dtype")
        total = element * 10 if isinstance(total, int) else total + element
    return total, seen


@case(np.array([100, 5], np.int8), np.array([3, 1], np.float16))
def a_python_number_on_a_path_that_is_not_taken_changes_nothing(k, h):
    flag = True
    for i in range(2):
        k[i], flag = flag + flag, k[i] > 0
    return max(k[0] * 50, 0) * 2, 1 / max(h[0], 1e-12), min(h[1], 1e9), np.array([max(h[0], 0), h[1]])


@case(np.array([2**53 + 1, -2, 3]))
def integers_from_data_compare_exactly_and_step_either_way(k):
    total = 0
    for step in k[1:]:
        for i in range(4 - step, step, step):
            total += i
    return int(k[0]) > float(k[0]), int(k[0]) == 2.0**53, total


@case(np.array([0, -2, 0], np.int16))
def one_loops_result_decides_the_next(k):
    top, turns = True, 0
    while turns < 2:
        turns += 1
        top = top + 1
        top = k.max()
    while turns < 5 and not top:
        turns += 1
    return turns


@case(M)
def empty_arrays_are_sorted(x):
    x[:0, 1].sort()
    return np.sort(x[:, :0]), np.argsort(x[:0], axis=0), x[:0][:, np.argsort(x[0])]


@case(M)
def views_write_through_and_copies_do_not(x):
    row, turned, flat, gapped = x[1], x.T, x.reshape(-1), x[:, ::3].reshape(-1)
    row += 1
    turned[0] = 7
    flat[-1] = gapped[0] = 99
    x[[0, 2]][0] = 5
    return gapped, x / x[:, :1]


@case(np.asfortranarray(M))
def the_callers_order_decides_what_is_a_view(x):
    x.reshape(-1)[0] = 50
    x.T.ravel()[1] = 60


@case(V)
def functions_of_functions(x):
    step = np.vectorize(lambda value: 0 if value < 0 else value / 2, otypes=[float])
    return step(x), np.apply_along_axis(lambda row: row[::-1].cumsum(), 0, x.reshape(2, 3))


@case(V, V * 0)
def swapped_arguments_in_a_loop(u, v):
    for _ in range(5):
        v[1:-1] = (u[2:] + u[:-2]) / 2
        u, v = v, u
    return u


@case(V, V * 0)
def swapped_until_converged(u, v):
    while True:
        v[:] = u / 2
        u, v = v, u
        if np.abs(u).max() < 0.4:
            return u - v


@case(V)
def three_arrays_rotate(x):
    old, now, new = x.copy(), x * 2, np.zeros(6)
    for _ in range(7):
        new[:] = now - old / 2
        old, now, new = now, new, old
    return old, now


@case(M)
def numbers_take_the_type_of_their_value(x):
    total, step, count = 0, 1, 0
    for row in x:
        total += row[1]
        step = step / 2
        count += row[0] > 0
    return total, step, count, x * step, np.where(x > 0, x, -np.inf) / math.sqrt(x.shape[1])


@case(V)
def first_iterations_differ(x):
    previous, total = None, 0
    for i in range(5):
        if previous is not None:
            total = total + previous * x[i : i + 2]
        previous = x[i : i + 2] + i
    return total, i


@case(V)
def jumps(x):
    for i in range(6):
        if x[i] < 0:
            continue
        for j in range(i):
            if x[j] > x[i]:
                break
        else:
            x[i] += 100
        if x[i] == 1:
            return i, j
    return -1, -1


@case(V)
def values_of_and_and_or(x):
    k = int(x[3])
    return x[1] or 2.0 * x[0], k - 1 and 7, k < 6 and x[k] < 0 < x[k + 1], 10 // k if k else 0


@case(V)
def tuples_and_dicts_are_carried(x):
    best, state = (x[0], 0), {"sum": x[:2] * 0, "count": 0}
    for i in range(1, 5):
        if x[i] < best[0]:
            best = x[i], i
        state = {"sum": state["sum"] + x[i : i + 2], "count": state["count"] + 1}
    return best, state


@case(V)
def lists_grow(x):
    norms, states = [], [x]
    for _ in range(12):
        x = np.tanh(x)
        norms.append(float(x @ x))
        states.append(x + states[-1] / 2)
    return np.array(norms), np.stack(states, 1), norms[3], [x[i] * i for i in range(3)]


@case(V)
def a_list_holds_arrays_and_not_their_values(x):
    kept = []
    for _ in range(10):
        x += 1
        kept.append(x)
    return np.array(kept)


@case(V)
def an_array_of_zeros_changes_in_a_loop(x):
    seen = np.zeros(2)
    for i in range(6):
        if seen[0] > 3:
            x[i] = seen[0]
        seen[0] += abs(x[i])


Pair = collections.namedtuple("Pair", "weight bias")
TAPS = np.array([1.0, -2.0, 0.5])


@dataclasses.dataclass
class Scale:
    factor: float

    def __call__(self, x):
        return self.factor * x


class Dense:
    def __init__(self, pair):
        self.weight, self.bias = pair

    @property
    def width(self):
        return len(self.bias)

    def forward(self, x):
        return x @ self.weight + self.bias / self.width


class Rectified(Dense):
    def forward(self, x):
        self.last = np.maximum(super().forward(x), 0)
        return self.last


@case(M, [Pair(M.T, M[:, 0]), Pair(M, M[0])], {"gain": np.float32(2), "scale": Scale(0.5)})
def objects_closures_and_containers(x, layers, options):
    def twice(function, *, times=2):
        return lambda value: functools.reduce(lambda v, _: function(v), range(times), value)

    for layer in map(Rectified, layers):
        x = layer.forward(x)
    layers[0].bias[...] += TAPS.astype(np.float32)
    return {"y": twice(options["scale"])(x) * options["gain"], "none": None, "last": [layer.last]}


class Momentum:
    def __init__(self, like):
        self.velocity, self.steps = np.zeros_like(like), 0

    def step(self, gradient):
        self.steps += 1
        if gradient[0] > 0.5:
            self.velocity = 0.5 * self.velocity + gradient
        self.last = self.velocity / self.steps
        return self.last


@case(V)
def attributes_and_entries_are_carried(x):
    optimizer, weights, state = Momentum(x), [x, x * 2], {"loss": 0.0}
    for _ in range(30):
        before = list(weights)
        for at, weight in enumerate(weights):
            weights[at] = weight - optimizer.step(weight)
        state["loss"] += (before[0] - weights[0]) @ x
    return weights, state, optimizer.steps, optimizer.last, before[:1] + weights[1:]


@case(np.zeros((3, 0)), np.array(2.5))
def empty_arrays_and_arrays_without_dimensions(x, cell):
    cell += 1
    return x @ x.T, x.sum(1), x * 2, np.concatenate([x[0], [cell]]), cell[...]


@pytest.mark.parametrize("name", CASES)
def test_it_is_what_python_gives(name):
    assert_same_as_python(CASES[name][0], *CASES[name][1])


@pytest.mark.parametrize(
    "name", ["swapped_arguments_in_a_loop", "three_arrays_rotate", "lists_grow", "attributes_and_entries_are_carried"]
)
def test_loops_stay_loops(name):
    sdfg = softhier.to_sdfg(CASES[name][0], *CASES[name][1])
    Bind().apply_pass(sdfg, {})
    body = read_program(sdfg).body
    assert sum(type(block) is Loop for block in nested(body)) == 1
    assert len(statements(body)) < 60


def test_a_kernel_is_compiled_again_only_for_other_types_shapes_or_constants():
    def scaled(x, factor):
        return x * factor

    kernel = small_kernel(scaled)
    graphs = []
    for arguments in ((V, np.float64(2)), (V + 1, np.float64(3)), (V, 2.0), (V, 3.0), (V[:2], 3.0), (V * 2, 3.0)):
        np.testing.assert_array_equal(kernel(*arguments), scaled(*arguments))
        graphs.append(kernel.sdfg)
    assert [graphs.index(graph) for graph in graphs] == [0, 0, 2, 3, 4, 3]


def test_a_bound_method_sees_its_objects_arrays_as_they_are_at_each_call():
    layer = Dense((M.T.copy(), M[:, 0].copy()))
    kernel = small_kernel(layer.forward)
    for _ in range(2):
        np.testing.assert_allclose(kernel(M), layer.forward(M), 1e-6)
        layer.weight = layer.weight * 2
