"""Padding exists only in L1, and a convolution is a product on the MMU however it is written."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from irregular import checked, values

SIDE, CHANNELS, FILTERS = 12, 32, 16
AROUND = (0, 0), (1, 1), (1, 1), (0, 0)


def by_windows(x, w):
    windows = sliding_window_view(np.pad(x, AROUND), (3, 3), axis=(1, 2))
    return np.maximum(np.einsum("nhwcrs,rscf->nhwf", windows, w), 0)


def by_shifted_products(x, w):
    padded, y = np.pad(x, AROUND), np.zeros((*x.shape[:3], FILTERS), x.dtype)
    for r in range(3):
        for s in range(3):
            y += padded[:, r : r + SIDE, s : s + SIDE] @ w[r, s]
    return y


def by_a_guard(x, w):
    y = np.zeros((*x.shape[:3], FILTERS), x.dtype)
    for i in range(SIDE):
        for j in range(SIDE):
            for r in range(3):
                for s in range(3):
                    if 0 <= i + r - 1 < SIDE and 0 <= j + s - 1 < SIDE:
                        y[:, i, j] += x[:, i + r - 1, j + s - 1] @ w[r, s]
    return y


@pytest.mark.sampled
@pytest.mark.parametrize("function", [by_windows, by_shifted_products, by_a_guard])
def test_a_convolution_writes_nothing_but_its_result(function):
    report = checked(function, values(2, SIDE, SIDE, CHANNELS), values(3, 3, CHANNELS, FILTERS))
    result = 2 * SIDE * SIDE * FILTERS
    assert report.mmu_macs == result * 9 * CHANNELS
    assert report.hbm_write_bytes <= 2 * 4 * result + 64


@pytest.mark.thorough
def test_a_guard_keeps_an_infinite_weight_away_from_the_border():
    w = values(3, 3, CHANNELS, FILTERS)
    w[0, 0, 3, 4] = np.inf
    checked(by_a_guard, values(2, SIDE, SIDE, CHANNELS), w)


def test_pooling_pads_with_its_own_constant():
    def pooled(x):
        windows = sliding_window_view(np.pad(x, AROUND, constant_values=-np.inf), (3, 3), axis=(1, 2))
        return windows[:, ::2, ::2].max(axis=(-2, -1))

    report = checked(pooled, values(2, SIDE, SIDE, CHANNELS) - 2)
    assert report.hbm_write_bytes == 4 * 2 * 6 * 6 * CHANNELS


def test_the_halves_of_a_long_row_need_no_window_around_both():
    def folded(x):
        return x[:200000] * x[200000:]

    assert checked(folded, values(400000)).hbm_read_bytes == 4 * 400000
