import random

import numpy as np
import pytest
import sympy

from softhier.ir import indices
from softhier.ir.symbolic import python_code

RANGES = {indices.variable("a"): (0, 5), indices.variable("b"): (-3, 4)}
POINTS = indices.every_point(RANGES)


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
        low, high = indices.bounds(index, RANGES)
        assert low <= values.min()
        assert values.max() <= high
        for rewritten in (index, indices.tighten(index, RANGES)):
            assert (indices.evaluate(rewritten, POINTS) == values).all()
        assert indices.substitute(index, dict(zip(RANGES, (2, -1), strict=True))) == values[2, 2]


def test_a_clamp_that_cannot_matter_goes():
    a, _ = RANGES
    assert indices.tighten(indices.maximum(0, indices.minimum(8, 48 - 8 * a)), RANGES) == 8
    assert indices.tighten(indices.maximum(0, indices.minimum(8, 45 - 8 * a)), RANGES) == indices.minimum(8, 45 - 8 * a)


def test_a_remainder_never_has_a_negative_coefficient():
    a, _ = RANGES
    assert python_code(indices.modulo(-a - 1, 4).args[0]) == python_code(sympy.sympify(3 * a + 3))


@pytest.mark.parametrize("seed", range(3))
def test_remainders_of_remainders_keep_their_values_in_sympy(seed):
    rng = random.Random(seed)
    for _ in range(100):
        index, values = rng.choice(list(POINTS.items()))
        for _ in range(3):
            factor, offset, divisor = rng.randint(-5, 5), rng.choice([0, 0, 1, -2]), rng.randint(2, 9)
            index, values = (factor * index + offset) % divisor, (factor * values + offset) % divisor
        assert (indices.evaluate(index, POINTS) == values).all()
