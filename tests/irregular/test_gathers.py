"""Products whose rows or matrices data chooses."""

import numpy as np
import pytest

import softhier

from irregular import assert_as_numpy, checked, softmax, values

EXPERTS, TOKENS, WIDTH = 4, 200, 256
ROUTE = np.random.default_rng(0).choice([0, 1, -1], TOKENS)  # Nobody chooses the third.


def by_lists(x, route, w):
    y = np.zeros_like(x)
    for e in range(EXPERTS):
        (rows,) = np.nonzero(route % EXPERTS == e)
        y[rows] += x[rows] @ w[e]
    return y


def by_masks(x, route, w):
    y = np.zeros_like(x)
    for e in range(EXPERTS):
        mine = route % EXPERTS == e
        y[mine] = x[mine] @ w[e]
    return y


def token_by_token(x, route, w):
    y = np.zeros_like(x)
    for t in range(TOKENS):
        y[t] = np.tanh(x[t] @ w[route[t]])
    return y


def straight_into_y(x, route, w):
    y = np.ones_like(x)
    for t in range(TOKENS):
        y[t] = x[t] @ w[route[t]]
    return y


def by_gathered_matrices(x, route, w):
    return np.einsum("td,tdf->tf", x, w[route])


@pytest.mark.sampled
@pytest.mark.parametrize("function", [token_by_token, by_lists, by_masks, straight_into_y, by_gathered_matrices])
def test_the_tokens_of_an_expert_share_its_matrix(function):
    x, w = values(TOKENS, WIDTH), values(EXPERTS, WIDTH, WIDTH, scale=0.1)
    report = checked(function, x, ROUTE, w)
    assert report.mmu_macs == TOKENS * WIDTH * WIDTH
    assert report.hbm_read_bytes < TOKENS * w[0].nbytes / 10


def test_rows_of_a_small_table_are_not_grouped_but_multiplied_as_one_matrix():
    def looked_up(table, ids, w):
        return table[ids] @ w

    ids = np.arange(2048, dtype=np.int32) * 7 % 4
    report = checked(looked_up, values(4, 1024), ids, values(1024, 32, scale=0.1))
    assert report.mmu_macs == 2048 * 1024 * 32


@pytest.mark.thorough
def test_a_matrix_that_nobody_chose_is_not_read():
    def grouped(x, route, w):
        for e in range(len(w)):
            x[route == e] = x[route == e] @ w[e]

    kernel, x, w = softhier.compile(grouped), values(TOKENS, WIDTH), values(EXPERTS, WIDTH, WIDTH, scale=0.1)
    assert assert_as_numpy(grouped, kernel, x, np.full(TOKENS, -1), w).hbm_read_bytes < w[0].nbytes
    assert assert_as_numpy(grouped, kernel, x, ROUTE, w).hbm_read_bytes > 2 * w[0].nbytes


@pytest.mark.thorough
def test_grouping_keeps_the_error_of_an_index_that_is_too_large():
    with pytest.raises(softhier.SoftHierError, match=r"(?s)IndexError.*is 4.*w\[route\[t\]\]"):
        softhier.compile(token_by_token)(values(TOKENS, WIDTH), ROUTE + 3, values(EXPERTS, WIDTH, WIDTH))


@pytest.mark.thorough
def test_iterations_that_depend_on_one_another_are_not_grouped():
    def in_turn(x, route, w):
        for t in range(1, TOKENS):
            x[t] = np.tanh(x[t - 1] @ w[route[t]] + x[t])

    checked(in_turn, values(TOKENS, WIDTH), ROUTE, values(EXPERTS, WIDTH, WIDTH, scale=0.05))


def by_a_table(a, present, b, c):
    for i in range(3):
        for k in range(5):
            if present[i, k]:
                c[64 * i : 64 * i + 64] += a[64 * i : 64 * i + 64, 64 * k : 64 * k + 64] @ b[64 * k : 64 * k + 64]


@pytest.mark.parametrize("arch", ["generic-4x4", pytest.param("cube-8", marks=pytest.mark.thorough)])
def test_only_the_blocks_that_are_present_are_multiplied(arch):
    present = np.array([[1, 0, 0, 1, 1], [0] * 5, [0, 1, 0, 0, 0]], bool)
    report = checked(by_a_table, values(192, 320), present, values(320, 256), values(192, 256), arch=arch)
    assert report.mmu_macs == 4 * 64 * 64 * 256


@pytest.mark.parametrize("arch", ["cube-8", pytest.param("generic-4x4", marks=pytest.mark.thorough)])
def test_gathered_pages_and_the_other_factor_have_buffers_of_their_own(arch):
    def scores(q, pages, table):
        return np.einsum("bhd,btd->bht", q, pages[table].reshape(len(q), -1, 128))

    q, pages = values(16, 8, 128, dtype=np.float16), values(64, 32, 128, dtype=np.float16)
    report = checked(scores, q, pages, np.random.default_rng(0).integers(0, 64, (16, 32)), arch=arch)
    assert report.hbm_write_bytes == 2 * 16 * 8 * 1024


def test_a_task_multiplies_on_the_mmu():
    def ragged(q, k, lengths):
        for b in range(len(q)):
            q[b] = softmax(q[b] @ k[b, : lengths[b]].T) @ k[b, : lengths[b]]

    lengths = np.random.default_rng(0).integers(1, 101, 64)
    report = checked(ragged, values(64, 8, 32), values(64, 100, 32), lengths)
    assert report.mmu_macs == 2 * 8 * 32 * lengths.sum()
    assert {(kernel.dataflow, kernel.clusters) for kernel in report.kernels if kernel.unit == "mmu"} == {("task", 16)}


def test_a_task_that_fetches_ahead_does_not_read_past_its_last_index():
    def chosen(x, w, at):
        for i in range(len(x)):
            x[i] = x[i] @ w[at[i]]

    arguments = values(70, 32, 64), values(100, 64, 64), np.arange(70) - 30
    kernel = softhier.compile(chosen, perturb=1)
    assert_as_numpy(chosen, kernel, *arguments)
    assert "w_l1: float32[2," in softhier.format_ir(kernel.sdfg)


def test_scattered_rows_keep_their_order():
    def scatter(y, z, at, rows):
        y[at] = rows
        np.add.at(z, at, rows)

    at = np.random.default_rng(0).integers(-20, 20, 300)
    report = checked(scatter, values(2000, 256), values(2000, 256), at, values(300, 256))
    assert {kernel.clusters for kernel in report.kernels if kernel.unit != "dma"} == {16}
