"""Lengths that come from data, or that `up_to` leaves to run time."""

import json
import subprocess
import sys
from pathlib import Path

import dace
import numpy as np
import pytest

import softhier

from irregular import assert_as_numpy, softmax, values

S = dace.symbol("S")


@softhier.up_to(S=500)
def dense(x: dace.float32[S, 32], w: dace.float32[32, 32]):
    return np.maximum(x @ w, 0)


def test_one_compilation_serves_every_length():
    kernel, code = softhier.compile(dense), set()
    for rows in (0, 1, 77, 500):
        report = assert_as_numpy(dense, kernel, values(rows, 32), values(32, 32))
        assert report.mmu_macs == rows * 32 * 32
        code.add(kernel.code)
    assert len(code) == 1
    softhier.verify(dense, kernel)
    with pytest.raises(softhier.SoftHierError, match="S is 501, but the program takes it from 0 up to 500"):
        kernel(values(501, 32), values(32, 32))


def test_an_integer_argument_is_left_to_run_time_and_its_errors_have_their_line():
    @softhier.up_to(at=40)
    def append(cache, row, at):
        cache[at] = row
        return cache[: at + 1].sum(axis=0)

    kernel, cache = softhier.compile(append), values(40, 8)
    for at in (0, 39):
        assert_as_numpy(append, kernel, cache, values(8), at)
    with pytest.raises(softhier.SoftHierError, match=r"(?s)IndexError.*cache\[at\] = row"):
        kernel(cache, values(8), 40)
    np.testing.assert_array_equal(cache, values(40, 8))


def test_a_loop_that_runs_past_its_array_names_pythons_error():
    @softhier.up_to(count=200)
    def marked(x, count):
        for at in range(count):
            x[2, at] += 1

    kernel = softhier.compile(marked)
    for count in (51, 64, 200):
        with pytest.raises(softhier.SoftHierError, match=r"(?s)IndexError.*x\[2, at\] \+= 1"):
            kernel(values(64, 50), count)


@pytest.mark.parametrize("index", [-11, 10])
def test_an_index_is_checked_against_the_length_and_not_the_limit(index):
    @softhier.up_to(S=100)
    def picked(x: dace.float32[S], at: dace.int32[2]):
        return x[at]

    kernel = softhier.compile(picked)
    assert_as_numpy(picked, kernel, values(10), np.array([-10, 9], np.int32))
    with pytest.raises(softhier.SoftHierError, match=r"(?s)IndexError: an index from data is out of bounds.*x\[at\]"):
        kernel(values(10), np.array([0, index], np.int32))


@pytest.mark.parametrize(
    ("limits", "message"), [({"R": 5}, "R has a limit, but is no size"), ({"S": 0}, "must be a positive integer")]
)
def test_a_wrong_limit_is_refused(limits, message):
    with pytest.raises(softhier.SoftHierError, match=message):
        softhier.compile(softhier.up_to(**limits)(dense))


@pytest.mark.thorough
@pytest.mark.parametrize(("flags", "rows"), [([], 500), (["-D", "S=77"], 77)])
def test_the_command_runs_at_the_given_length_or_at_the_limit(flags, rows):
    Path("layer.py").write_text(
        "import dace\nimport softhier\nS = dace.symbol('S')\n\n@softhier.up_to(S=500)\n"
        "def dense(x: dace.float32[S, 32], w: dace.float32[32, 32]):\n    return x @ w\n"
    )
    command = [Path(sys.executable).with_name("softhier-opt"), "layer.py", "--json", *flags]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (report["verified"], report["mmu_macs"]) == (True, rows * 32 * 32)


@pytest.mark.thorough
def test_attention_reads_only_the_part_of_the_cache_that_is_in_use():
    def cached(q, keys, length):
        return softmax(q @ keys[: length[0]].T) @ keys[: length[0]]

    kernel, q, keys = softhier.compile(cached), values(4, 64), values(4096, 64)
    for length in (1, 1000, 4096):
        report = assert_as_numpy(cached, kernel, q, keys, np.array([length]))
        assert report.mmu_macs == 2 * 4 * length * 64
        assert report.hbm_read_bytes < 2 * keys[:length].nbytes + keys.nbytes / 4
