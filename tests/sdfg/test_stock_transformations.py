"""A graph that one of DaCe's own transformations has changed is understood or refused, at every stage."""

import copy
import itertools
import warnings

import dace
import pytest
from dace.transformation import dataflow, interstate
from dace.transformation.passes.pattern_matching import match_patterns
from dace.transformation.transformation import PatternTransformation

import softhier
from softhier.execution import Executable
from softhier.kernel.compiling import converted
from softhier.pipeline import default_pipeline
from softhier.sdfg.cpu.running import CpuProgram

import programs
from helpers import after, machine, mismatch

ARCH = machine(mesh__x=2, mesh__y=2)
CASES = {
    "product": (programs.matmul, "tile{sizes=4,4,4}", "bsp{dataflow=cannon}", {"M": 10, "N": 9, "K": 17}),
    "layer": (programs.layer, "fuse?,tile", "bsp", {"M": 10, "N": 9, "K": 7}),
    "stencil": (programs.jacobi, "tile", "bsp{dataflow=halo}", {"M": 12, "N": 11, "T": 3}),
}
LATER = ["memory-moves,to-mmu?,to-vector?", "double-buffer?,allocate-l1,place-hbm,synchronize"]
LEFT_OUT = {
    "MapUnroll",
    "GPUTransformLocalStorage",
}  # One gives thousands of kernels, and the CPU cannot judge the other.
STOCK = {
    name: kind
    for module in (dataflow, interstate)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, PatternTransformation) and name not in LEFT_OUT
}


def changed_graphs(sdfg, kind, most):
    """Those that DaCe itself finds valid."""
    with (
        warnings.catch_warnings(action="ignore"),
        dace.config.set_temporary("optimizer", "match_exception", value=False),
    ):
        for number in range(most):
            trial = copy.deepcopy(sdfg)
            try:
                (match,) = itertools.islice(match_patterns(trial, kind), number, number + 1)
                graph = trial.cfg_list[match.cfg_id]
                match.apply(graph.node(match.state_id) if match.state_id >= 0 else graph, graph.sdfg)
                trial.validate()
            except Exception:
                return
            yield trial


def outcome(program, sdfg):
    """A wrong result counts only if DaCe has kept the graph's meaning."""
    try:
        executable = Executable(converted(sdfg, ARCH, {}, default_pipeline()))
    except softhier.SoftHierError:
        return "refused"
    inputs = executable.signature.made_up({}, executable.signature.bound_sizes)
    try:
        problem = mismatch(program, sdfg, inputs, executable.run(inputs)[0])
    except softhier.SoftHierError as error:
        problem = error
    if problem is None:
        return "understood"
    if "never written" in str(problem):
        return "refused"
    on_the_cpu = CpuProgram(sdfg, executable.signature.bound_sizes)(inputs)
    return "broken by DaCe" if mismatch(program, sdfg, inputs, on_the_cpu) else f"misread: {problem}"


@pytest.mark.thorough
@pytest.mark.parametrize("stage", range(5))
@pytest.mark.parametrize("case", CASES)
def test_each_is_understood_or_refused(case, stage):
    program, *steps, sizes = CASES[case]
    sdfg = after(",".join([*steps, *LATER][:stage]), program, ARCH, **sizes)
    outcomes = {
        (name, number): outcome(program, changed)
        for name, kind in STOCK.items()
        for number, changed in enumerate(changed_graphs(sdfg, kind, most=2))
    }
    assert "understood" in outcomes.values()
    assert {key: text for key, text in outcomes.items() if text.startswith("misread")} == {}
