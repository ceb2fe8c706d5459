"""Hard inputs for element-wise operations, and errors in units of the last place."""

import numpy as np

import softhier
from softhier.ir.walking import statements

REAL = "softhier-4x4"


def hard_values(dtype, count=4096, seed=0):
    """The type's special values, random bits, and moderate numbers, in a random order."""
    rng, kind = np.random.default_rng(seed), np.dtype(dtype)
    if kind.kind == "b":
        return rng.random(count) < 0.5
    if kind.kind == "f":
        info = np.finfo(kind)
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 8, 100, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
        special = np.array([*sizes, *(-size for size in sizes)], kind)
        moderate = (rng.uniform(-1, 1, count) * rng.choice([1e-3, 1, 1, 5, 100], count)).astype(kind)
    else:
        info = np.iinfo(kind)
        special = np.array([info.min, info.min + 1, info.max, info.max // 2 + 1, 0, 1, 2, 31, 32], kind)
        moderate = rng.integers(-40, 40, count).astype(kind)
    anything = rng.integers(0, 256, count * kind.itemsize, np.uint8).view(kind)
    with np.errstate(invalid="ignore"):
        anything = anything * kind.type(1)  # Signalling NaNs become quiet.
    return np.choose(rng.choice(3, count, p=[0.3, 0.4, 0.3]), [rng.choice(special, count), moderate, anything])


def on_scalar_cores(kernel):
    """The statements that have more than one point."""
    return [s.name for s in statements(kernel.latest.executable.program.body) if s.unit == "scalar" and s.axes]


def on_vector_units(function, *arguments):
    """Its results on the calibrated machine, where no element may be left to a scalar core."""
    kernel = softhier.compile(function, REAL)
    results = kernel(*arguments)
    assert not on_scalar_cores(kernel)
    return results


def last_places(found, exact):
    """The errors. Where the rounded exact value is NaN or infinite, anything else is infinitely far off."""
    with np.errstate(all="ignore"):
        rounded, largest = exact.astype(found.dtype), np.finfo(found.dtype).max
        step = np.spacing(np.minimum(np.abs(rounded), largest / 2 * 1.5)).astype(np.float64)
        is_same = (found == rounded) | (np.isnan(found) & np.isnan(rounded))
        # Infinity comes next after the largest number.
        near = np.where(np.isinf(found), np.sign(found) * (float(largest) + step), found)
        near = np.where(np.isinf(found) & (np.abs(exact) < largest / 2), found, near)
        errors = np.where(is_same & ~np.isfinite(rounded), 0, np.abs(near - exact) / step)
    return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
