"""Compares results element by element with those of the original SDFG on DaCe's CPU back end."""

from collections.abc import Mapping
from dataclasses import dataclass

import dace
import ml_dtypes
import numpy as np

from softhier.arguments import Arrays
from softhier.cpu import CpuProgram
from softhier.ir.values import is_inexact
from softhier.verification.tolerance import relative_tolerance

_MOST_PERTURBED_RUNS = 16


@dataclass(frozen=True)
class Comparison:
    max_error: float  # the largest absolute difference in any element
    tolerance: float  # relative to each element's own magnitude
    mismatch: str | None = None  # which element is wrong, if one is


class Reference:
    """`narrowed` is the original with the operands that were lowered on purpose, and gives the results then."""

    def __init__(self, original: dace.SDFG, sizes: Mapping[str, int], narrowed: dace.SDFG | None = None) -> None:
        self._program = CpuProgram(narrowed or original, sizes)
        self._tolerance = relative_tolerance(original, sizes)

    def compare(self, inputs: Arrays, actual: Arrays) -> Comparison:
        """An element may be off by the tolerance, and by as much as that change of the inputs moves it.

        The second part is what keeps cancellation from looking like an error, without one tolerance for a whole array.
        """
        expected = self._program(inputs)
        for name, wanted in expected.items():
            if name not in actual or actual[name].shape != wanted.shape:
                return Comparison(
                    np.inf, self._tolerance, f"{name} is missing or has another shape than {wanted.shape}"
                )
        with np.errstate(all="ignore"):
            errors = {name: _errors(wanted, actual[name]) for name, wanted in expected.items()}
            largest = max((float(error.max()) for error in errors.values()), default=0.0)
            allowed = {name: self._rounding(wanted, actual[name].dtype) for name, wanted in expected.items()}
            margins = dict(allowed)
            for run in range(_MOST_PERTURBED_RUNS + 1):
                if not (wrong := [name for name in errors if (errors[name] > margins[name]).any()]):
                    return Comparison(largest, self._tolerance)
                if run == _MOST_PERTURBED_RUNS or not self._tolerance:
                    break
                # Each change is also tried the other way round, so that every rounding near a tie is tipped over.
                random, sign = np.random.default_rng(run // 2), (-1) ** run
                moved = self._program({name: self._perturbed(array, random, sign) for name, array in inputs.items()})
                for name in wrong:
                    change = np.nan_to_num(_errors(expected[name], moved[name]), posinf=0)
                    margins[name] = np.maximum(margins[name], allowed[name] + change)

        name = wrong[0]
        excess = errors[name] - margins[name]
        at = np.unravel_index(np.argmax(excess), excess.shape)
        mismatch = (
            f"{name}[{', '.join(map(str, at))}] is {actual[name][at]}, but the original gives {expected[name][at]} "
            f"(allowed difference {margins[name][at]:.3g}); "
            f"{np.count_nonzero(excess > 0)} of {excess.size} elements differ"
        )
        return Comparison(largest, self._tolerance, mismatch)

    def _rounding(self, expected: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if not is_inexact(dtype.name):
            return np.zeros(expected.shape)
        magnitude = np.nan_to_num(np.abs(expected).astype(np.float64), posinf=0)
        # An element that happens to lie near zero went through values as large as its neighbours'.
        sample = magnitude.ravel()[:: 1 + magnitude.size // 100_000]
        small = np.quantile(sample[sample > 0], 0.25) if sample.any() else 0.0
        return self._tolerance * np.maximum(magnitude, max(small, float(ml_dtypes.finfo(dtype).smallest_normal)))

    def _perturbed(self, array: np.ndarray, random: np.random.Generator, sign: int) -> np.ndarray:
        if not is_inexact(array.dtype.name):
            return array
        return np.asarray(array * (1 + 2 * sign * self._tolerance * random.standard_normal(array.shape)))


def _errors(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Infinite where only one side is a finite number, and at least one where integers differ."""
    rounded = expected.astype(actual.dtype)
    difference = np.abs(actual.astype(np.result_type(actual, np.float64)) - expected)
    if not is_inexact(actual.dtype.name):
        return np.where(actual == rounded, 0, np.maximum(difference, 1))
    is_same_special = ~np.isfinite(actual) & ((actual == rounded) | (np.isnan(actual) & np.isnan(rounded)))
    return np.where(is_same_special, 0, np.nan_to_num(difference, nan=np.inf, posinf=np.inf))
