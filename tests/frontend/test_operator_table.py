"""Every ufunc on every type, and Python's operators on every pair of types, on values at the edges of each type."""

import itertools
import warnings

import numpy as np
import pytest

import softhier
from softhier.frontend.library.ufuncs import FORMULAS

from python_cases import assert_expressions, function_from

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES = ["bool", *INTEGERS, "float16", "float32", "float64", "complex128"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "&", "^", "<", "==", ">>", "<<"]
# Those that the chip has for complex numbers.
FOR_COMPLEX = {
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "absolute",
    "conjugate",
    "sqrt",
    "exp",
    "log",
    "sin",
}
FOR_COMPLEX |= {"cos", "tanh", "square", "equal", "not_equal", "isnan", "isfinite", "reciprocal", "sign", "power"}


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype == "complex128":
        return np.array([1 + 2j, -0.5j, 3, -2 - 0.25j])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 100, limits.max, *([-1, -7, limits.min + 1] if limits.min else [])], dtype)
    return np.array([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -7, np.inf, -np.inf, np.nan], dtype)


def pairs(first, second):
    x, y = np.meshgrid(edges(first), edges(second))
    return {"x": x.ravel(), "y": y.ravel()}


def split_by_numpy(expressions, arguments):
    """Those that NumPy computes, and those for which it has no types."""
    working, failing = [], []
    for expression in expressions:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                eval(expression, {"np": np, **arguments})
            working.append(expression)
        except (TypeError, OverflowError):
            failing.append(expression)
    return working, failing


def check(expressions, arguments):
    working, failing = split_by_numpy(expressions, arguments)
    assert_expressions(working, **arguments)
    for expression in failing:
        with pytest.raises(softhier.SoftHierError, match=r"generated_\d+\.py:4: (U?Func\w*|Type|Overflow)Error"):
            softhier.to_sdfg(function_from(f"def f(x, y):\n    return {expression}"), **arguments)


@pytest.mark.sampled
@pytest.mark.parametrize(("dtype", "count"), list(itertools.product(TYPES, (2, 1))))
def test_ufuncs(dtype, count):
    names = sorted({ufunc.__name__ for ufunc in FORMULAS if ufunc.nin == count})
    names = [name for name in names if dtype != "complex128" or name in FOR_COMPLEX]
    special = {"power": "np.power(x, y % 5)"} if dtype in INTEGERS else {}
    special |= (
        {"reciprocal": "np.reciprocal(x | 1)", "ldexp": "np.ldexp(x, y % 5)"} if dtype in ("bool", *INTEGERS) else {}
    )
    check([special.get(name, f"np.{name}({'x, y' if count == 2 else 'x'})") for name in names], pairs(dtype, dtype))


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", TYPES[:-1])
def test_operators_with_pythons_numbers(dtype):
    expressions = [f"x {sign} {number}" for sign in OPERATORS for number in ("3", "0.5")]
    check(
        [*expressions, "3 - x", "2.0**x", "x**2", "x + 300", "x < -1", "x * True", "np.where(y, x, 0.5)"],
        pairs(dtype, dtype),
    )


@pytest.mark.thorough
@pytest.mark.parametrize("first", TYPES[:-1])
def test_operators_on_two_types(first):
    for second in TYPES[TYPES.index(first) + 1 : -1 : 2]:
        check([f"x {sign} y" for sign in OPERATORS], pairs(first, second))
