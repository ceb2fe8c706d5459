"""Each step leaves a graph that works, also after DaCe's simplify()."""

import copy
import itertools

import pytest

from softhier.pipeline import default_pipeline
from softhier.transformations import Bind, Tile

import programs
from helpers import after, assert_works, machine, original, run, simulate

CASES = {
    "ragged-cannon": (programs.matmul, machine(), "cannon", (4, 3, 2), {"M": 37, "N": 13, "K": 19}),
    "cannon-with-barriers": (
        programs.matmul_loops,
        machine(noc__flow_control=False, mesh__x=3),
        "cannon",
        (5, 5, 2),
        {"M": 14, "N": 17, "K": 11},
    ),
    "halo": (programs.jacobi, machine(), "halo", (), {"M": 21, "N": 15, "T": 3}),
    "through-hbm": (programs.jacobi, machine(mesh__x=2, mesh__y=1), "direct", (4, 5), {"M": 12, "N": 15, "T": 2}),
    "element-wise": (programs.axpy, machine(), None, (7,), {"N": 303}),
    "two-kernels": (programs.layer, machine(), None, (), {"M": 20, "N": 33, "K": 9}),
    "buffers": (
        programs.layer,
        machine("cube-8", buffers__l0a__bytes=1024, buffers__ub__bytes=2048),
        None,
        (20, 24, 16),
        {"M": 50, "N": 130, "K": 41},
    ),
    "no-mmu": (programs.matmul, machine("wafer-16x16", mesh__x=3, mesh__y=2), None, (), {"M": 20, "N": 33, "K": 19}),
}


@pytest.mark.sampled
@pytest.mark.parametrize("case", CASES)
def test_every_step_leaves_a_graph_that_works(case):
    program, arch, dataflow, tile, sizes = CASES[case]
    sdfg = after("", program, arch, **sizes)
    assert_works(program, sdfg)
    for step in default_pipeline(dataflow, tile):
        if step.apply_pass(sdfg, {}):
            assert_works(program, sdfg)
    simulate(program, sdfg)


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES)
def test_simplify_between_steps_changes_no_result(case):
    program, arch, dataflow, tile, sizes = CASES[case]
    sdfg = after("", program, arch, **sizes)
    for step in default_pipeline(dataflow, tile):
        step.apply_pass(sdfg, {})
        if step.name in ("bsp", "double-buffer", "synchronize"):
            simplified = copy.deepcopy(sdfg)
            simplified.simplify()
            run(program, simplified)
    assert_works(program, simplified)


def test_every_step_applies_as_a_dace_transformation():
    sdfg, sizes = original(programs.matmul), {"M": 20, "N": 30, "K": 40}
    assert sdfg.apply_transformations(Tile) == 0
    assert sdfg.apply_transformations(Bind, {"sizes": sizes}) == 1
    assert sdfg.apply_transformations(Tile, {"sizes": [4, 4, 4]}) == 1
    later = itertools.dropwhile(lambda step: step.name != "bsp", default_pipeline())
    applied = {step.name: sdfg.apply_transformations_repeated(type(step)) for step in later}
    idle = "specialize-masks", "to-vector", "keep-sums", "place-buffers", "transfers"
    assert applied == dict.fromkeys(applied, 1) | dict.fromkeys(idle, 0)
    assert simulate(programs.matmul, sdfg).kernels[0].tile == (4, 4, 4)
