import json
import math
import random
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import softhier
from softhier.execution import Executable
from softhier.sdfg.reading import read_program
from softhier.searching import finding
from softhier.searching.space import Constraints, parts_of
from softhier.transformations import DoubleBuffer

import layers
import programs
from helpers import after, machine, run

SMALL = machine(mesh__x=2, mesh__y=2, l1__bytes=40_000)
CASES = {
    "product": (programs.matmul, {"M": 70, "N": 90, "K": 40}),
    "stencil": (programs.jacobi, {"M": 200, "N": 150, "T": 4}),
    "chain": (layers.attention, {"M": 64, "N": 48, "K": 16}),
}


@pytest.fixture(autouse=True)
def _few_trials_in_any_time(monkeypatch):
    monkeypatch.setattr(finding, "_TRIALS_PER_SECOND", 5 / 3600)


@pytest.mark.sampled
@pytest.mark.parametrize("case", CASES)
def test_any_mapping_of_the_space_is_followed_and_right(case):
    program, sizes = CASES[case]
    rng = random.Random(case)
    for _ in range(3):
        sdfg = after("canonicalize,fuse", program, SMALL, **sizes)
        part = parts_of(read_program(sdfg), Constraints(), math.inf)[-1]
        family = rng.randrange(len(part.families))
        pin = part.pin(rng.choice(np.flatnonzero(part.family == family)))
        pin.apply_pass(sdfg, {})
        (kernel,) = (found for found in run(program, sdfg).kernels if found.name == part.name)
        assert kernel.dataflow == pin.dataflow
        assert case == "chain" or list(kernel.tile) == pin.tile


@pytest.mark.sampled
@pytest.mark.parametrize(("objective", "case"), [("energy", "product"), ("cycles", "stencil"), ("edp", "chain")])
def test_the_winner_is_the_best_of_the_trials_and_its_pipeline_replays(objective, case):
    program, sizes = CASES[case]
    found = softhier.search(program, SMALL, sizes=sizes, objective=objective, budget=3600)
    trials = [trial for trial in found.summary.trials if trial.cycles]
    score = finding.OBJECTIVES[objective]
    assert any("pin{" in trial.pipeline for trial in trials)
    assert score(found.report.cycles, found.report.energy_pj) == min(score(t.cycles, t.energy_pj) for t in trials)
    replayed = softhier.compile(program, SMALL, sizes=sizes, pipeline=found.pipeline)
    assert replayed.code == found.kernel.code
    assert Executable(replayed.sdfg, found.pipeline).run(None)[1] == found.report


@pytest.mark.thorough
def test_what_the_user_has_fixed_stays():
    program, sizes = CASES["product"]
    found = softhier.search(program, SMALL, sizes=sizes, dataflow="summa", tile=(16, 16, 8), budget=3600)
    pinned = [trial.pipeline for trial in found.summary.trials if "pin{" in trial.pipeline]
    assert pinned
    assert all("dataflow=summa" in text and "tile=16,16,8" in text for text in pinned)


def test_without_time_the_usual_mapping_wins():
    x, y = np.ones((2, 100), np.float32)
    found = softhier.search(programs.axpy, arguments={"a": 2.0, "x": x, "y": y}, budget=1e-3)
    assert (len(found.summary.trials), found.summary.ran_out_of_time, y[0]) == (1, True, 1)
    found.kernel(2.0, x, y)
    assert y[0] == 3


def test_a_wrong_winner_is_an_error(monkeypatch):
    def without_its_last_store(self, program):
        program.body = program.body[:-1]
        return 1

    monkeypatch.setattr(DoubleBuffer, "transform", without_its_last_store)
    with pytest.raises(softhier.MismatchError):
        softhier.search(programs.axpy, sizes={"N": 100}, budget=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "enrgy"}, "did you mean energy"),
        ({"budget": math.nan}, "positive number of seconds"),
        ({"workers": 0}, "positive integer"),
        ({"sizes": {}}, "does not follow from the arguments"),
        ({"dataflow": lambda problem: []}, "path.py:NAME"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(softhier.SoftHierError, match=message):
        softhier.search(programs.axpy, **{"sizes": {"N": 9}} | options)


@pytest.mark.thorough
def test_the_printed_flag_replays_in_another_process():
    sample = Path(__file__).parents[2] / "samples/gemm.py"
    command = [Path(sys.executable).with_name("softhier-opt"), sample, "-DM=70", "-DN=90", "-DK=200"]
    searched = subprocess.run([*command, "--search", "--budget", "15"], capture_output=True, text=True, check=True)
    flag = shlex.split(searched.stdout.splitlines()[-1])
    replayed = json.loads(subprocess.run([*command, *flag, "--json"], capture_output=True, check=True).stdout)
    assert ["cycles", f"{replayed['cycles']:,}"] in map(str.split, searched.stdout.splitlines())
    assert "searching" in searched.stderr
