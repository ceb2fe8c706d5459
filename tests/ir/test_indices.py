import random

import dace
import numpy as np
import pytest
import sympy
from dace.sdfg.type_inference import infer_iteration_symbol_type
from dace.symbolic import pystr_to_symbolic

from softhier.ir import indices
from softhier.ir.ranges import bounds, evaluate, every_point, greatest, tighten
from softhier.ir.symbolic import from_dace, python_code, to_sympy
from softhier.sdfg.map_bounds import typeable

RANGES = {indices.variable("a"): (0, 5), indices.variable("b"): (-3, 4)}
NAMES = {name.name: name for name in RANGES}
POINTS = every_point(RANGES)


def draw(rng, depth):
    """An index, and its values computed apart from it."""
    if depth == 0:
        name, factor, offset = rng.choice(list(RANGES)), rng.randint(-4, 4), rng.randint(-9, 9)
        return factor * name + offset, factor * POINTS[name] + offset
    (x, xs), (y, ys), n = draw(rng, depth - 1), draw(rng, rng.randrange(depth)), rng.randint(1, 5)
    return rng.choice(
        [
            (x + y, xs + ys),
            (x * y, xs * ys),
            (indices.minimum(x, y), np.minimum(xs, ys)),
            (indices.maximum(x, y, n), np.maximum(np.maximum(xs, ys), n)),
            (indices.modulo(x, n), xs % n),
            (indices.quotient(x, n), xs // n),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_rewriting_an_index_keeps_its_values(seed):
    rng = random.Random(seed)
    for _ in range(60):
        index, values = draw(rng, 3)
        low, high = bounds(index, RANGES)
        assert low <= values.min()
        assert values.max() <= greatest(index, RANGES) <= high
        for rewritten in (index, tighten(index, RANGES)):
            assert (evaluate(rewritten, POINTS) == values).all()
        assert indices.substitute(index, dict(zip(RANGES, (2, -1), strict=True))) == values[2, 2]


def test_a_clamp_that_cannot_matter_goes():
    a, _ = RANGES
    assert tighten(indices.maximum(0, indices.minimum(8, 48 - 8 * a)), RANGES) == 8
    assert tighten(indices.maximum(0, indices.minimum(8, 45 - 8 * a)), RANGES) == indices.minimum(8, 45 - 8 * a)


def test_a_remainder_never_has_a_negative_coefficient():
    a, _ = RANGES
    assert indices.modulo(-a - 1, 4).args[0] is 3 * a + 3


@pytest.mark.parametrize("seed", range(3))
def test_remainders_of_remainders_keep_their_values_through_dace(seed):
    rng = random.Random(seed)
    for _ in range(100):
        index, values = rng.choice(list(POINTS.items()))
        for _ in range(3):
            factor, offset, divisor = rng.randint(-5, 5), rng.choice([0, 0, 1, -2]), rng.randint(2, 9)
            index, values = (factor * index + offset) % divisor, (factor * values + offset) % divisor
        for spelled in (index, python_code(index), to_sympy(index), pystr_to_symbolic(python_code(index))):
            assert (evaluate(from_dace(spelled, NAMES, RANGES), POINTS) == values).all()


@pytest.mark.parametrize("seed", range(2))
def test_dace_finds_the_type_of_any_bound_that_we_write(seed):
    rng, (a, b) = random.Random(seed), RANGES
    ragged = [indices.minimum(8, 40 - 16 * name) for name in (a, b, a + b)]
    for index in (ragged[0] * ragged[1], ragged[2], *(draw(rng, 1)[0] for _ in range(30))):
        bound = typeable(to_sympy(index))
        assert from_dace(bound, NAMES, RANGES) == index
        for part in (*bound.atoms(sympy.Mul), bound):  # The parts are in sympy's cache when the whole is asked for.
            assert infer_iteration_symbol_type(part, symbols=dict.fromkeys(NAMES, dace.int32)) in (
                dace.int32,
                dace.int64,
            )
