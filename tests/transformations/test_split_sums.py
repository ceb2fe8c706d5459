import numpy as np
import pytest

import softhier


def product(a, b):
    return a @ b


def added(a, b, c):
    c += a @ b


def positive(*shape):
    return np.random.default_rng(shape).uniform(0, 1, shape).astype(np.float16)


@pytest.mark.parametrize("terms", [20011, 65536])
def test_a_long_sum_on_a_truncating_mmu_is_within_one_percent(terms):
    a, b = positive(20, terms), positive(terms, 24)
    found = softhier.compile(product, "softhier-4x4", dataflow="summa")(a, b)
    np.testing.assert_allclose(found, a.astype(float) @ b.astype(float), rtol=0.01)


def test_the_parts_are_added_to_what_the_target_holds():
    a, b, c = positive(20, 17000), positive(17000, 24), positive(20, 24) * 4000
    wanted = c + a.astype(float) @ b.astype(float)
    softhier.compile(added, "softhier-4x4")(a, b, c)
    np.testing.assert_allclose(c, wanted, rtol=0.01)
