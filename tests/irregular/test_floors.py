"""Simulated cycles of irregular programs, against their multiply-adds at the MMUs' peak."""

import dace
import numpy as np
import pytest

import softhier

from irregular import checked, values

PEAK = 8192  # multiply-adds of float16 in a cycle


def guarded(x, w, y):
    for f, i, j, c, r, s in dace.map[0 : len(y), 0 : y.shape[1], 0 : y.shape[2], 0 : len(x), 0:3, 0:3]:
        if 2 * i + r > 0 and 2 * j + s > 0:
            y[f, i, j] += w[f, c, r, s] * x[c, 2 * i + r - 1, 2 * j + s - 1]


def sparse_blocks(a, b, c, present):
    for i in range(len(present)):
        for k in range(len(present)):
            if present[i, k]:
                c[i] += a[i, k] @ b[k]


def halves(*shape):
    return values(*shape, dtype=np.float16, scale=0.1)


@pytest.mark.thorough
def test_weights_are_laid_out_for_the_product_and_not_for_its_rare_fallback():
    kernel = softhier.compile(guarded)
    kernel(halves(64, 56, 56), halves(128, 64, 3, 3), halves(128, 28, 28))
    assert kernel.report.cycles < 2.5 * 28 * 28 * 9 * 64 * 128 / PEAK


@pytest.mark.thorough
def test_sparse_blocks_go_straight_into_their_product():
    present = np.random.default_rng(0).permutation(np.arange(256) < 64).reshape(16, 16)
    a, b, c = halves(16, 16, 128, 128), halves(16, 128, 1024), halves(16, 128, 1024)
    report = checked(sparse_blocks, a, b, c, present)
    assert report.cycles < 1.5 * 64 * 128 * 128 * 1024 / PEAK
