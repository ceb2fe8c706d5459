"""What SoftHier's vector units build from integer arithmetic gives NumPy's very results."""

import itertools

import numpy as np
import pytest
from lanes import hard_values, on_vector_units

import softhier

FLOATS = ["float16", "float32"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
WIDE = ["int64", "uint64"]


def comparisons(x, y):
    return x < y, x <= y, x > y, x >= y, x == y, x != y, x > 0, x < 0, x >= 2, x == 1


def choices(x, y):
    return np.where(x < y, x, y * y), np.where(x > 1, 3, y), np.where((x > 0) & ~(y > 0), x, 7), np.abs(x), -x


def extremes(x, y):
    return np.maximum(x, y), np.minimum(x, y), np.maximum(x, 0), np.clip(x, 1, 6)


def arithmetic(x, y):
    return x + y, x - y, x * y, 5 - x, x & y, x | 12, x ^ y, ~x, x << 3, x >> 1, x >> 5


def divisions(x, y):
    return x // y, x % y, x // 7, x % 8, x << y, x >> y


def classes(x, y):
    return np.isnan(x), np.isinf(x), np.isfinite(x), np.signbit(np.where(x == x, x, y != y)), np.sign(x), np.fmax(x, y)


def logic(x, y):
    return x & y, x | ~y, x ^ y, x == y, np.where(x, y, ~y), np.maximum(x, y), x < y


def of_rows(x, y):
    x, y = x.reshape(64, -1), y.reshape(16, -1)
    return x.max(axis=1), y.min(axis=1), (x > 1).any(axis=1), (x != 1).all(axis=1), (y > 0).sum(axis=1), y.max()


def positions(x, y):
    x, y = x.reshape(128, -1), y.reshape(-1, 64)
    row, col = np.arange(len(y))[:, None], np.arange(64)
    return np.triu(x, -3), np.where(row // 8 == col // 8, y, 0), np.where((row + col) % 3 == 0, y, 1), y.argmax(axis=1)


CASES = [
    *itertools.product([comparisons, choices, extremes, of_rows], FLOATS + INTEGERS + WIDE),
    *itertools.product([arithmetic], INTEGERS + WIDE),
    *itertools.product([divisions], INTEGERS),
    *itertools.product([classes, positions], FLOATS),
    (logic, "bool"),
]


def check(function, *arguments):
    with np.errstate(all="ignore"):
        wanted = function(*arguments)
    for found, right in zip(on_vector_units(function, *arguments), wanted, strict=True):
        np.testing.assert_array_equal(found, right, strict=True)


def arguments_for(function, dtype):
    x, y = hard_values(dtype), hard_values(dtype, seed=1)
    if function is of_rows and dtype in FLOATS:  # Some rows are to have no NaN.
        x[:2000], y[:2000] = np.nan_to_num(x[:2000]), np.nan_to_num(y[:2000])
    return x, y


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        case if case[1] in ("float16", "int64", "bool") else pytest.param(*case, marks=pytest.mark.sampled)
        for case in CASES
    ],
)
def test_operations(function, dtype):
    check(function, *arguments_for(function, dtype))


def conversions(x, *fitting):
    return [given.astype(dtype) for given, dtype in zip(fitting, INTEGERS + WIDE, strict=True)] + [
        x.astype(dtype) for dtype in (*FLOATS, bool)
    ]


def convertible(dtype):
    """NumPy leaves open what a float becomes that the integer type cannot hold."""
    x = hard_values(dtype)
    if dtype in WIDE:
        x[x.astype(np.float64) ** 2 >= 2.0**64] &= np.array(-1 << 44).astype(dtype)  # These are rounded twice.
    if dtype not in FLOATS:
        return [x] * 9
    limits = [np.iinfo(kind) for kind in INTEGERS + WIDE]
    return [
        x,
        *(np.where((x.astype(float) >= float(to.min)) & (x.astype(float) < float(to.max)), x, 0) for to in limits),
    ]


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint16", "int32", "uint32", *WIDE, "bool"])
def test_conversions(dtype):
    check(conversions, *(x.copy() for x in convertible(dtype)))


def test_narrowing_rounds_ties_to_even():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    halves[-1] = 65536
    ties = (halves[1:] + halves[:-1]) / 2
    check(lambda x: [x.astype(np.float16)], np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)]))


def test_the_sign_of_either_zero_is_plus_zero():
    def program(x):
        return np.sign(x)

    assert not np.signbit(on_vector_units(program, np.array([-0.0, 0.0, 3] * 8, np.float16))).any()


def test_a_short_last_axis_makes_no_short_strips():
    def program(q):
        return (q[..., None] >> np.array([0, 2, 4, 6], np.uint8)) & 3

    q = np.random.default_rng(0).integers(256, size=(128, 256), dtype=np.uint8)
    kernel = softhier.compile(program, "softhier-4x4")
    assert np.array_equal(kernel(q), program(q))
    assert kernel.report.cycles < 5000


def test_a_running_sum_of_any_length_uses_the_mesh():
    def program(x):
        return np.cumsum(x, axis=-1)

    x = np.random.default_rng(0).integers(-99, 99, (32, 2001)).astype(np.float32)
    kernel = softhier.compile(program, "softhier-4x4")
    assert np.array_equal(kernel(x), program(x))
    assert kernel.report.cycles < 30_000
