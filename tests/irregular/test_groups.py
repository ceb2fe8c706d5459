"""Loops over groups of rows whose sizes are data."""

import numpy as np
import pytest

import softhier
from softhier.pipeline import default_pipeline

from irregular import assert_as_numpy, values

TOKENS, WIDTH, HIDDEN, GROUPS, MOST = 120, 256, 256, 5, 150
SIZES = np.array([40, 0, 150, 1, 33])
LISTS = np.random.default_rng(0).integers(-TOKENS, TOKENS, (GROUPS, MOST))  # with rows that a group names twice


def add(y, z, rows, h, e):
    y[rows] += h


def overwrite(y, z, rows, h, e):
    y[rows, 1:] = h[:, :-1]


def blend(y, z, rows, h, e):
    y[rows] = 0.5 * y[rows] - h * z[e, : len(rows), :1]


def keep_apart(y, z, rows, h, e):
    z[e, : len(rows)] = h


def add_each(y, z, rows, h, e):
    np.add.at(y, rows, h / 4)


def from_other_rows(y, z, rows, h, e):
    y[rows] = y[rows[::-1]] + h


def read_back(y, z, rows, h, e):
    y[rows] *= h
    z[e, : len(rows)] = y[rows]


def layer(finish):
    def experts(x, y, z, up, down, lists, sizes):
        for e in range(len(up)):
            rows = lists[e, : sizes[e]]
            finish(y, z, rows, np.tanh(x[rows] @ up[e]) @ down[e], e)

    return experts


def arguments(sizes=SIZES):
    weights = values(GROUPS, WIDTH, HIDDEN, scale=0.06), values(GROUPS, HIDDEN, WIDTH, scale=-0.05)
    return values(TOKENS, WIDTH), values(TOKENS, WIDTH, scale=-0.9), values(GROUPS, MOST, WIDTH), *weights, LISTS, sizes


@pytest.mark.thorough
def test_one_pipeline_runs_through_all_groups():
    function = layer(add)
    kernel = softhier.compile(function, perturb=1)
    apart = softhier.compile(function, pipeline=[s for s in default_pipeline() if s.name != "distribute-loops"])
    ours, theirs = (assert_as_numpy(function, own, *arguments()) for own in (kernel, apart))
    assert ours.mmu_macs == theirs.mmu_macs == 2 * SIZES.sum() * WIDTH * HIDDEN
    assert ours.barriers < GROUPS < theirs.barriers
    assert assert_as_numpy(function, kernel, *arguments(0 * SIZES)).mmu_macs == 0


@pytest.mark.thorough
@pytest.mark.parametrize("finish", [overwrite, blend, keep_apart, add_each, from_other_rows, read_back])
def test_what_the_groups_hand_on_keeps_its_order(finish):
    assert_as_numpy(layer(finish), softhier.compile(layer(finish), perturb=1), *arguments())


@pytest.mark.thorough
def test_groups_on_a_machine_with_buffers():
    assert_as_numpy(layer(add), softhier.compile(layer(add), "cube-8", perturb=1), *arguments())


@pytest.mark.thorough
def test_a_group_waits_for_the_rows_of_the_one_before():
    function = layer(add)

    def in_place(y, z, up, down, lists, sizes):
        function(y, y, z, up, down, lists, sizes)

    assert_as_numpy(in_place, softhier.compile(in_place, perturb=1), *arguments()[1:])


@pytest.mark.thorough
def test_a_size_that_the_loop_changes_is_not_read_ahead():
    def shrinking(z, up, out, sizes):
        for e in range(GROUPS - 1):
            out[e, : sizes[e]] = z[e, : sizes[e]] @ up[e]
            sizes[e + 1] = sizes[e] // 2

    _, _, z, up, *_ = arguments()
    assert_as_numpy(shrinking, softhier.compile(shrinking), z, up, 0 * z, SIZES)
