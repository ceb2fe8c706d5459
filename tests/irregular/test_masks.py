"""Conditions on indices: the results are NumPy's, and the tiles that they hide cost nothing."""

from dataclasses import replace

import numpy as np
import pytest

import softhier
from softhier.transformations import K_TILES, STEP, Description, Hold, Role, coordinates

from helpers import machine
from irregular import assert_as_numpy, checked, softmax, values

SIZE = 256
TRIANGLE = np.tril(np.ones((SIZE, SIZE), np.float32))
ADDED = np.where(TRIANGLE > 0, 0, -np.inf).astype(np.float32)
ONE_CLUSTER = machine(mesh__x=1, mesh__y=1, l1__bytes=60000)


def left_triangle(a, b):
    return np.tril(a) @ b


def triangular_result(a, b):
    return np.triu(a @ b, 3)


def constant_triangle(a, b):
    return TRIANGLE @ b


def bounded_loop(a, b):
    c = np.zeros_like(a)
    for i in range(SIZE):
        for j in range(i + 1):
            c[i, j] = a[i] @ b[:, j]
    return c


def slices_from_the_diagonal(a, b):
    c = np.zeros_like(a)
    for i in range(SIZE):
        c[i, i:] = a[:, i] @ a[:, i:]
        c[i:, i] = c[i, i:]
    return c


def rows_that_change_later(a, b):
    for i in range(SIZE):
        b[i] += a[i + 1 :, i] @ b[i + 1 :]


def guarded_band(a, b):
    c = np.zeros_like(a)
    for i in range(SIZE):
        for k in range(SIZE):
            if abs(i - k) <= 8:
                c[i] += a[i, k] * b[k]
    return c


def sliced_band(a, b):
    c = np.zeros_like(a)
    for i in range(SIZE):
        low, high = max(0, i - 8), min(SIZE, i + 9)
        c[i] = a[i, low:high] @ b[low:high]
    return c


def by_positions(q, k):
    at = np.arange(SIZE)
    return softmax(np.where(at[:, None] >= at, q @ k.T / 16, -np.inf)) @ k


def by_a_constant(q, k):
    return softmax(q @ k.T / 16 + ADDED) @ k


def by_listed_places(q, k):
    scores = q @ k.T / 16
    scores[np.triu_indices(SIZE, 1)] = -np.inf
    return softmax(scores) @ k


def by_blocks(q, k):
    block = np.arange(SIZE) // 64
    return softmax(np.where(block[:, None] == block, q @ k.T / 16, -np.inf)) @ k


PRODUCTS = [left_triangle, triangular_result, constant_triangle, bounded_loop, slices_from_the_diagonal]
PRODUCTS += [rows_that_change_later, guarded_band, sliced_band]
ATTENTION = [by_positions, by_a_constant, by_listed_places, by_blocks]


@pytest.mark.sampled
@pytest.mark.parametrize("function", [*PRODUCTS, *ATTENTION])
def test_the_mmu_does_little_more_than_what_is_not_hidden(function):
    report = checked(function, values(SIZE, SIZE), values(SIZE, SIZE)[::-1].copy(), arch=ONE_CLUSTER)
    assert 0 < report.mmu_macs < 0.76 * SIZE**3 * (2 if function in ATTENTION else 1)


def test_rows_that_an_earlier_iteration_has_changed_keep_their_order():
    def substitution(a, b):
        for i in range(SIZE):
            b[i] -= a[i, :i] @ b[:i] / SIZE

    checked(substitution, values(SIZE, SIZE), values(SIZE, 32))


@pytest.mark.sampled
@pytest.mark.parametrize("function", [guarded_band, sliced_band, rows_that_change_later])
def test_a_guard_keeps_an_infinity_out_of_the_rows_that_it_hides_it_from(function):
    b = values(SIZE, SIZE)
    b[100, 5] = np.inf
    checked(function, values(SIZE, SIZE), b)


def test_an_infinity_in_a_skipped_tile_does_not_count_and_a_visible_one_does():
    a, b = values(SIZE, SIZE), values(SIZE, SIZE)
    clean, b[-1, 5] = left_triangle(a, b), np.inf
    result = softhier.compile(left_triangle, ONE_CLUSTER)(a, b)
    np.testing.assert_allclose(result[0], clean[0], atol=1e-5)
    assert np.isinf(result[-1, 5])


@pytest.mark.thorough
@pytest.mark.parametrize("hidden", [-np.inf, -20])
def test_rows_that_are_all_hidden_and_masks_that_scores_outweigh(hidden):
    def attention(q, k):
        return softmax(q @ k.T + np.triu(np.full((300, 200), hidden, q.dtype), -100)) @ k

    checked(attention, values(300, 32, scale=3), values(200, 32, scale=3), arch=ONE_CLUSTER)


@pytest.mark.thorough
def test_a_mask_follows_a_length_from_data():
    def padded(q, k, length):
        return softmax(np.where(np.arange(len(k)) < length[0], q @ k.T, -np.inf)) @ k

    kernel, q, k = softhier.compile(padded, ONE_CLUSTER), values(32, 32), values(2048, 32)
    work = {n: assert_as_numpy(padded, kernel, q, k, np.array([n])).mmu_macs for n in (-5, 0, 1, 300, 2048, 2**40)}
    assert work[300] < work[2048] / 3


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_sum_of_a_position_and_data_that_wraps_around_gives_no_wrong_mask(dtype):
    def windowed(a, reach):
        at = np.arange(128, dtype=dtype)
        return np.where(at <= at[:, None] + reach[0], a, 0) @ a

    kernel, most = softhier.compile(windowed), np.iinfo(dtype).max
    for reach in (-most, 5, most - 127, *[most] * (dtype == np.int32)):
        assert_as_numpy(windowed, kernel, values(128, 128), np.array([reach], dtype))
    if dtype == np.int64:
        with pytest.raises(softhier.SoftHierError, match=r"(?s)an index from data is .*at <= at"):
            kernel(values(128, 128), np.array([most - 126]))


def test_attention_over_a_single_key_in_float16():
    def attention(q, k):
        return softmax(q @ k.T) @ k

    checked(attention, values(8, 16, dtype=np.float16), values(1, 16, dtype=np.float16))


def test_a_description_may_leave_out_only_the_tiles_that_are_empty():
    def lower_half(a, b, c):
        c[:] = np.where(np.tri(SIZE, dtype=bool), a @ b, c)

    i, j = coordinates(2)
    lower = Description(
        name="lower",
        grid=(4, 4),
        distribution=[Hold(Role.ACCUMULATOR, (i, j))],
        supersteps=K_TILES,
        compute=(i, j, STEP),
        active=j <= i,
        collection=[Role.ACCUMULATOR],
    )
    arrays = values(SIZE, 32), values(32, SIZE), values(SIZE, SIZE)
    report = assert_as_numpy(lower_half, softhier.compile(lower_half, dataflow=lower, tile=(64, 64, 32)), *arrays)
    assert report.mmu_macs == 10 * 64 * 64 * 32
    with pytest.raises(softhier.SoftHierError, match=r"nobody computes tile \(1,0,0\)"):
        softhier.compile(lower_half, dataflow=replace(lower, active=j >= i), tile=(64, 64, 32))(*arrays)
    with pytest.raises(softhier.SoftHierError, match=r"nobody computes tile \(0,1,0\)"):  # in the second round
        softhier.compile(lower_half, dataflow=lower, tile=(32, 32, 32))(*arrays)
