"""The functions that SoftHier's vector units lack, against NumPy in float64."""

import dace
import numpy as np
import pytest
import scipy.special
from lanes import hard_values, last_places, on_vector_units

import softhier

# In float32, as docs/vector-units.md has them.
BOUNDS = {
    0: "rint floor ceil trunc copysign",
    1: "sqrt exp2 cbrt",
    2: "tanh log expm1 sinh cosh arctan arctan2 hypot",
    3: "log2 log10 log1p arcsinh arccosh arctanh arcsin arccos sin cos",
    4: "tan",
}


def errors_of(function, *arguments):
    def program(*operands):
        return function(*operands)

    found = on_vector_units(program, *arguments)
    with np.errstate(all="ignore"):
        exact = function(*(argument.astype(np.float64) for argument in arguments))
    are_zero = (found == 0) & (exact == 0)
    assert np.array_equal(np.signbit(found[are_zero]), np.signbit(exact[are_zero]))
    return last_places(found, exact)


@pytest.mark.sampled
@pytest.mark.parametrize(("name", "bound"), [(name, most) for most in BOUNDS for name in BOUNDS[most].split()])
@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=pytest.mark.sampled)])
def test_a_function_is_within_its_bound(name, bound, dtype):
    function = getattr(np, name)
    if dtype == np.float16:
        bound = 0.8 if name == "tanh" else min(bound, 0.51)
    assert errors_of(function, *(hard_values(dtype, seed=n) for n in range(function.nin))).max() <= bound


def test_a_power_errs_by_at_most_its_exponent():
    base, exponent = hard_values(np.float32, 1 << 14), hard_values(np.float32, 1 << 14, 1)
    assert np.all(errors_of(np.power, base, exponent) <= 2 + np.nan_to_num(np.abs(exponent.astype(float))))


def test_erf():
    assert errors_of(scipy.special.erf, hard_values(np.float32)).max() <= 3


def test_exact_results_are_exact():
    def program(x):
        return np.sqrt(x * x), np.log2(np.exp2(x - 150)), np.cbrt(x * x * x), np.hypot(3 * x, 4 * x)

    x = np.arange(1, 251, dtype=np.float32)
    assert np.array_equal(on_vector_units(program, x), [x, x - 150, x, 5 * x])


def test_verify_accepts_a_last_digit_that_cancellation_lays_bare():
    def gelu(x: dace.float32[64, 256]):
        return 0.5 * x * (1 + np.tanh(0.79788456 * (x + 0.044715 * x**3)))

    assert softhier.verify(gelu, softhier.compile(gelu, "softhier-4x4")) < 1e-6
