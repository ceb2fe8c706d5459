import dataclasses
import json

import dace
import pytest

import softhier

import layers
import programs
from helpers import machine


def test_the_alternatives_are_there_although_a_dataflow_was_asked_for():
    kernel = softhier.compile(programs.matmul, sizes=dict.fromkeys("MNK", 512), dataflow="systolic")
    (found,) = softhier.explain(kernel).kernels
    estimates = {alternative.dataflow: alternative.estimated_cycles for alternative in found.alternatives}
    assert (found.code, found.chosen.split()[0]) == ("C[:] = A @ B", "systolic")
    assert estimates["summa"] < estimates["systolic"]
    assert estimates["systolic"] == pytest.approx(int(found.chosen.split()[-2].replace(",", "")), rel=0.15)
    assert "halo" in found.unsuited


def test_a_step_that_declines_has_its_reason_at_its_kernel():
    @dace.program
    def two(x: dace.float64[100], y: dace.float32[100]):
        y[:] = y + 1
        x[:] = x * x

    explanation = softhier.explain(softhier.compile(two, "softhier-4x4"))
    single, double = ({found.step: found.reason for found in own.declined} for own in explanation.kernels)
    assert (single.get("to-vector"), double["to-vector"]) == (None, "the vector unit has no float64")
    assert f"test_explanation.py:{two.f.__code__.co_firstlineno + 3} compute_x: x[:] = x * x" in str(explanation)
    assert "keep-sums" in json.loads(json.dumps(dataclasses.asdict(explanation)))["idle"]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("program", "arch", "sizes", "dataflows", "unsuited"),
    [
        (programs.jacobi, machine(), {"M": 99, "N": 99, "T": 4}, {"halo", "overlapped"}, "summa"),
        (layers.attention, machine(), {"M": 256, "N": 64, "K": 32}, {"rows"}, None),
        (programs.matmul, machine("cube-8"), dict.fromkeys("MNK", 64), {"direct"}, "cannon"),
    ],
)
def test_stencils_chains_and_other_machines(program, arch, sizes, dataflows, unsuited):
    first = softhier.explain(softhier.compile(program, arch, sizes=sizes)).kernels[0]
    assert dataflows <= {alternative.dataflow for alternative in first.alternatives}
    assert unsuited in (first.unsuited or [None])
