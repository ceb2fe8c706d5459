"""Sorting, the top k, listing and running sums."""

import numpy as np
import pytest

import softhier

from irregular import checked, values


def with_oddities(*shape):
    x = np.round(values(*shape, scale=50))
    x[..., ::7], x[..., 1::11], x[..., 2::13] = np.nan, np.inf, -np.inf
    return x


def test_a_long_sort_is_stable_puts_nan_last_and_needs_no_scalar_core():
    def both(x):
        return np.argsort(x, kind="stable"), np.sort(x[:, :1025])

    report = checked(both, with_oddities(3, 1500))
    assert report.scalar_ops < report.vector_ops / 1000


@pytest.mark.thorough
@pytest.mark.parametrize("count", [0, 1, 2, 3, 1024, 1025])
def test_a_sort_whose_length_is_data(count):
    def first(x, n):
        return np.sort(x[: n[0]])

    checked(first, with_oddities(2000), np.array([count]))


def largest(x):
    order = np.argsort(x, kind="stable")
    return order[:, ::-1][:, :5]


def smallest(x):
    return np.sort(x)[:, :5], np.argsort(-x, kind="stable")[:, 3]


@pytest.mark.sampled
@pytest.mark.parametrize("function", [largest, smallest])
def test_the_top_k_needs_no_sort(function):
    x = with_oddities(4, 3000)
    x[1, 2:] = np.nan
    assert checked(function, x).vector_ops < 400 * x.size


def test_the_end_of_a_sort_is_still_a_view():
    def changed(x):
        order = np.argsort(x, kind="stable")
        top = order[-3:]
        before = top + 0
        order[-1] = -7
        return before, top + 0

    checked(changed, values(1100))


def in_place(x, keep):
    count = 0
    for i in range(len(x)):
        if keep[i]:
            x[count] = 2 * x[i]
            count += 1
    return x[:count] + 0


def selected(x, keep):
    return x[keep], *np.nonzero(keep.reshape(50, -1))


@pytest.mark.sampled
@pytest.mark.parametrize("share", [0.4, 0, 1])
@pytest.mark.parametrize("function", [in_place, selected])
def test_all_clusters_share_a_compaction(function, share):
    report = checked(function, values(5000), values(5000, 1)[:, 0] < 2 * share - 1)
    assert max(kernel.clusters for kernel in report.kernels if kernel.name.startswith("decide")) == 16
    assert report.cycles < 6.5 * 5000


def test_a_compaction_that_reads_its_own_entries_stays_in_order():
    def running(x, keep):
        count = 2
        for i in range(len(x) - 2):
            if keep[i]:
                x[count] = x[i] + 1
                count += 1

    checked(running, values(3000), values(3000, 1)[:, 0] < 0.9)


def test_a_compaction_that_overflows_is_an_error():
    def too_many(x, y):
        count = 0
        for i in range(len(x)):
            if x[i] > 0:
                y[count] = x[i]
                count += 1

    y = np.zeros(100, np.float32)
    with pytest.raises(softhier.SoftHierError, match=r"(?s)IndexError.*y\[count\] = x\[i\]"):
        softhier.compile(too_many)(values(3000), y)
    assert not y.any()


def test_a_reduction_of_chosen_elements_lists_nothing():
    def statistics(x):
        chosen = x[x > 0.5]
        return chosen.mean(), chosen.max(), np.sum(x[x < -2])

    assert checked(statistics, values(100, 100)).scalar_ops < 1000


def test_long_running_sums_are_exact_for_integers():
    def running(k, x):
        return np.cumsum(k), np.maximum.accumulate(x)

    checked(running, np.arange(10007) % 17 - 8, np.where(np.arange(700) == 600, np.nan, values(700)))


@pytest.mark.sampled
@pytest.mark.parametrize(("order", "dtype"), [(70, np.float64), (96, np.complex128)])
def test_cholesky_by_panels_reads_only_the_lower_triangle(order, dtype):
    def factor(a):
        return np.linalg.cholesky(a)

    root = values(order, order).astype(dtype) * (1 + 1j if dtype == np.complex128 else 1)
    a = root @ root.conj().T + np.eye(order)
    a[np.triu_indices(order, 1)] = 1e30
    kernel = softhier.compile(factor)
    np.testing.assert_allclose(kernel(a), factor(a), atol=1e-9)
    a[-1, -1] = -1
    with pytest.raises(softhier.SoftHierError, match="not positive definite"):
        kernel(a)
