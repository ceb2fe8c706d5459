"""What is certain to pass a limit is refused before the run, and what may not end is stopped."""

import re
import resource
import subprocess
import sys
from pathlib import Path

import dace
import numpy as np
import pytest

import softhier
from softhier.errors import CycleLimitError
from softhier.execution.limits import least_cycles
from softhier.verification import references

import programs
from helpers import original

SAMPLES = Path(__file__).parents[2] / "samples"


def under_caps(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    command = [Path(sys.executable).with_name("softhier-opt"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.sampled
@pytest.mark.parametrize("flags", ["", "--timing-only", "--verify-each", "--search"])
def test_too_many_iterations_are_refused_with_the_figure(flags):
    message = under_caps(SAMPLES / "jacobi.py", "-DT=1000000000", *flags.split())
    assert re.search(r"at least [\d,]{15,} cycles, but its limit is 10,000,000,000", message)


@pytest.mark.thorough
def test_arrays_beyond_the_hosts_memory_are_refused_before_they_are_made():
    assert "the arrays have 5.215 GiB, so this run needs" in under_caps(SAMPLES / "axpy.py", "-DN=700000000")


def test_the_floor_is_near_the_cycles_and_refuses_nothing_that_fits():
    a, c = np.ones((2, 512, 512), np.float32)
    kernel = softhier.compile(programs.matmul)
    kernel(a, a, c)
    cycles = kernel.report.cycles
    assert cycles / 2 < least_cycles(kernel.latest.executable.program) <= cycles
    softhier.compile(programs.matmul, max_cycles=cycles)(a, a, c)
    with pytest.raises(CycleLimitError, match="would take at least"):
        softhier.compile(programs.matmul, max_cycles=cycles // 2)(a, a, c)


@dace.program
def endless(x: dace.float32[100]):
    while x[0] < 100:
        x[:] = x * 0.5


@pytest.mark.parametrize("graph", [original, type(endless).to_sdfg])
def test_the_reference_stops_an_endless_loop(graph):
    with pytest.raises(CycleLimitError, match="it is endless, or needs a higher --max-cycles"):
        softhier.verify(graph(endless), softhier.compile(endless, max_cycles=100_000))


def test_inputs_are_found_on_which_a_loop_ends(monkeypatch):
    def doublings(x: dace.float32[8]):
        turns = 0
        while x.min() < 4:
            x *= 2
            turns += 1
        return turns

    monkeypatch.setattr(references, "SECONDS", 0.2)
    verdict = softhier.verify(doublings, softhier.compile(doublings, max_cycles=100_000))
    assert verdict.compared.startswith("the function in Python, on positive values")


def test_a_length_given_as_a_question_mark_follows_from_the_call():
    def outer(x: dace.float32["?"], y: dace.float32["?"]):  # noqa: F722
        return x[:, None] * y

    x, y = np.arange(3, dtype=np.float32), np.arange(5, dtype=np.float32)
    np.testing.assert_array_equal(softhier.compile(outer)(x, y), np.outer(x, y))
    graph = dace.SDFG("open")
    graph.add_array("x", ["?"], dace.float32)
    with pytest.raises(softhier.SoftHierError, match=r'x has a length that is given as "\?"'):
        softhier.compile(graph)
