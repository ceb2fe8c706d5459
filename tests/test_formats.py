"""bfloat16, float16 and the 8-bit floats, compared with ml_dtypes."""

import dace
import ml_dtypes
import numpy as np
import pytest

import softhier
from softhier.sdfg.cpu import CpuProgram

from helpers import largest_tolerance, machine

M, N, K = (dace.symbol(name) for name in "MNK")
FORMATS = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float16"]
UNITS = {"vector": machine(), "scalar": machine(vector=False)}

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def bits(array):
    """With one code for every NaN."""
    return np.where(np.isnan(array), np.nan, array).astype(array.dtype).view(f"u{array.itemsize}")


def every_value(name):
    size = np.dtype(name).itemsize
    return np.arange(256**size).astype(f"u{size}").view(name)


def hard_to_round(name, wide):
    """Every number of the format, every tie between two, their neighbours, and what lies beyond."""
    values = every_value(name).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    values = np.concatenate([[2 * values[0] - values[1]], values, [2 * values[-1] - values[-2]]])
    ties = ((values[1:] + values[:-1]) / 2).astype(wide)
    specials = [np.inf, -np.inf, np.nan, -0.0, 1e38, -1e-42]
    return np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), specials]).astype(
        wide
    )


def rounding(name, wide):
    narrow, given = getattr(dace, name), getattr(dace, wide)

    @dace.program
    def round_all(x: given[N], y: narrow[N], back: given[N]):
        y[:] = x.astype(narrow)
        back[:] = y

    return round_all


@pytest.mark.parametrize(("unit", "wide"), [("vector", "float32"), ("vector", "float64"), ("scalar", "float32")])
@pytest.mark.parametrize("name", FORMATS)
def test_casts_round_bit_for_bit_as_ml_dtypes(name, unit, wide):
    x = hard_to_round(name, wide)
    y, back = np.zeros(len(x), name), np.zeros_like(x)
    kernel = softhier.compile(rounding(name, wide), UNITS[unit])
    kernel(x, y, back)
    np.testing.assert_array_equal(bits(y), bits(x.astype(name)))
    np.testing.assert_array_equal(back, x.astype(name).astype(wide))
    assert {found.unit for found in kernel.report.kernels} == {unit}


@pytest.mark.parametrize("name", FORMATS)
def test_the_reference_rounds_casts_as_ml_dtypes(name):
    x = hard_to_round(name, "float32")
    found = CpuProgram(softhier.to_sdfg(rounding(name, "float32")), {"N": len(x)})({"x": x})
    np.testing.assert_array_equal(found["back"], x.astype(name).astype(np.float32))


@pytest.mark.sampled
@pytest.mark.parametrize("name", FORMATS)
def test_arithmetic_is_rounded_after_each_operation(name):
    narrow = getattr(dace, name)

    @dace.program
    def arithmetic(x: narrow[N], y: narrow[N]):
        return x + y, x * y - x, -x / y, np.sqrt(np.abs(x)) * 0.3, np.maximum(x, y), x < y

    values = every_value(name)
    x, y = np.random.default_rng(0).choice(values, (2, 60000))
    *results, smaller = softhier.compile(arithmetic)(x, y)
    wanted = [x + y, x * y - x, -x / y, np.sqrt(np.abs(x)) * np.array(0.3).astype(name)]
    for found, expected in zip(results, wanted, strict=False):
        assert found.dtype == name
        np.testing.assert_array_equal(bits(found), bits(expected))
    np.testing.assert_array_equal(results[-1].astype(float), np.maximum(x.astype(float), y.astype(float)))
    np.testing.assert_array_equal(smaller, x.astype(float) < y.astype(float))


def widening_product(name):
    narrow = getattr(dace, name)

    @dace.program
    def product(A: narrow[M, K], B: narrow[K, N], C: dace.float32[M, N]):
        for i, j, k in dace.map[0:M, 0:N, 0:K]:
            C[i, j] += dace.float32(A[i, k]) * dace.float32(B[k, j])

    return product


@pytest.mark.sampled
@pytest.mark.parametrize("arch", ["generic-4x4", "cube-8", "wafer-16x16"])
@pytest.mark.parametrize("name", FORMATS[:3])
def test_products_have_wide_sums(name, arch):
    narrow, random = getattr(dace, name), np.random.default_rng(1)

    @dace.program
    def product(A: narrow[M, K], B: narrow[K, N]):
        return A @ B

    # Small integers, so that every order of summing gives the same in float32.
    A, B = (random.integers(-2, 3, shape).astype(name) for shape in ((37, 700), (700, 45)))
    exact, C = A.astype(np.float32) @ B.astype(np.float32), np.zeros((37, 45), np.float32)
    kernel = softhier.compile(product, arch)
    np.testing.assert_array_equal(
        kernel(A, B).astype(float), (exact if name != "float16" else exact.astype(name)).astype(float)
    )
    assert kernel.report.mmu_macs == 37 * 700 * 45 * (arch != "wafer-16x16")
    softhier.verify(product, kernel)
    softhier.compile(widening_product(name), arch)(A, B, C)
    np.testing.assert_array_equal(C, exact)


@pytest.mark.parametrize("name", FORMATS)
def test_narrow_inputs_that_are_only_widened_loosen_no_tolerance(name):
    sizes = {"M": 8, "N": 8, "K": 100}
    assert largest_tolerance(widening_product(name), sizes) < 1e-5
    assert largest_tolerance(rounding(name, "float32"), {"N": 8}) >= ml_dtypes.finfo(name).eps


@pytest.mark.sampled
@pytest.mark.parametrize("name", FORMATS[:3])
def test_reductions_and_functions_match_the_original(name):
    narrow = getattr(dace, name)

    @dace.program
    def rows(x: narrow[M, N], scale: narrow):
        return np.sum(x, axis=1), np.max(x, axis=0), np.min(x), np.mean(x + 2), np.exp(x * scale), np.where(x > 0, x, 0)

    x = np.random.default_rng(2).uniform(-1, 1, (9, 700)).astype(name)
    kernel = softhier.compile(rows)
    sums, peaks, least, mean, *_ = kernel(x, 0.5)
    np.testing.assert_array_equal(sums, x.astype(np.float64).sum(axis=1).astype(name))
    np.testing.assert_array_equal(peaks, x.max(axis=0))
    assert (least, mean) == (x.min(), 2)
    softhier.verify(rows, kernel, x=x)


def test_softhiers_own_mmu_takes_e5m2():
    @dace.program
    def product(A: dace.float8_e5m2[40, 64], B: dace.float8_e5m2[64, 50]):
        return (A @ B).astype(A.dtype)

    kernel = softhier.compile(product, "softhier-4x4")
    softhier.verify(product, kernel)
    kernel(np.ones((40, 64), "float8_e5m2"), np.ones((64, 50), "float8_e5m2"))
    assert kernel.report.mmu_macs == 40 * 50 * 64
