"""What the tests share: applying steps, and checking that each leaves a graph that works."""

import contextlib
import copy
import functools
import tempfile
from pathlib import Path

import dace
import numpy as np

import softhier
from softhier.arguments import Signature
from softhier.errors import TooSlowError
from softhier.execution import Executable
from softhier.execution.limits import least_cycles
from softhier.ir.target import Phase
from softhier.ir.text import format_program
from softhier.ir.walking import leaves, statements
from softhier.kernel.parsing import typed
from softhier.pipeline import apply_step, default_pipeline, parse_pipeline
from softhier.sdfg.converter import Converter
from softhier.sdfg.cpu import CpuProgram
from softhier.sdfg.reading import read_program
from softhier.sim import Settings
from softhier.transformations import Bind
from softhier.verification import FunctionReference, GraphReference
from softhier.verification.comparison import Trial
from softhier.verification.plain_python import NotPythonError
from softhier.verification.references import in_declared_types, results_of_graph
from softhier.verification.tolerance import roundings


@functools.cache
def _parsed(program):
    return softhier.to_sdfg(program)


def original(program):
    return copy.deepcopy(_parsed(program))


def machine(arch="generic-4x4", **changes):
    """With two underscores for a key's dot: `machine(mesh__x=2)`."""
    return softhier.load_machine(arch, {key.replace("__", "."): value for key, value in changes.items()})


def after(pipeline, program, arch="generic-4x4", **sizes):
    """The program's SDFG after binding and the steps of the pipeline's text."""
    return with_steps(original(program), [Bind(arch=arch, sizes=sizes), *parse_pipeline(pipeline)])


def with_steps(sdfg, steps):
    """Changes the SDFG as a pipeline does, and checks that it then says exactly what the kernel tree does."""
    converter = Converter(sdfg)
    for step in steps:
        apply_step(step.optional(), converter)
    if converter.program.target.phase == Phase.FINISHED:
        assert format_program(converter.program) == softhier.format_ir(converter.sdfg)
    return converter.sdfg


def reloaded(sdfg):
    with tempfile.TemporaryDirectory() as folder:
        sdfg.save(str(Path(folder, "graph.sdfgz")), compress=True)
        return dace.SDFG.from_file(str(Path(folder, "graph.sdfgz")))


def largest_tolerance(program, sizes):
    return max(rounding.tolerance for rounding in roundings(_parsed(program), sizes).values())


def mismatch(program, sdfg, inputs, outputs, sizes=None):
    """Of one run, with the function in Python, or with its graph if Python cannot run it in half a second."""
    sizes, function = sizes or Signature(sdfg).bound_sizes, typed(program).function
    rounding = roundings(_parsed(program), sizes)
    trial = None
    with contextlib.suppress(TooSlowError, NotPythonError):
        trial = function and Trial("", inputs, FunctionReference(function, sizes, 0.5), rounding)
    trial = trial or Trial("", inputs, GraphReference(_parsed(program), sizes), rounding)
    return trial.mismatch(results_of_graph(sdfg, in_declared_types(sdfg, outputs)))


def assert_works(program, sdfg):
    """It validates, survives save and load, and gives the original's results on DaCe's CPU back end."""
    sdfg.validate()
    loaded = reloaded(sdfg)
    loaded.validate()
    assert read_program(loaded).body == read_program(sdfg).body
    sizes = Signature(sdfg).bound_sizes
    inputs = Signature(sdfg).made_up({}, sizes)
    assert mismatch(program, sdfg, inputs, CpuProgram(loaded, sizes)(inputs)) is None


def run(program, sdfg):
    """Finishes the SDFG, runs it on the simulator, compares with the original, and gives the report."""
    return simulate(program, with_steps(copy.deepcopy(sdfg), default_pipeline()))


def simulate(program, sdfg):
    """Also checks that random delays change no bit, and that a run without arithmetic counts the same."""
    sizes = Signature(sdfg).bound_sizes
    inputs = Signature(sdfg).made_up({}, sizes)
    executable = Executable(sdfg)
    outputs, report = executable.run(inputs)
    assert mismatch(program, sdfg, inputs, outputs) is None
    np.testing.assert_equal(executable.run(inputs, Settings(perturb=report.cycles))[0], outputs)
    assert executable.run(None)[1] == report
    assert least_cycles(executable.program) <= report.cycles
    return report


def finished(program, arch="generic-4x4", dataflow=None, tile=(), **sizes):
    return with_steps(original(program), [Bind(arch=arch, sizes=sizes), *default_pipeline(dataflow, tile)])


def compile_and_run(program, *choices, **more):
    return simulate(program, finished(program, *choices, **more))


def kernels(sdfg):
    return [statement for statement in statements(read_program(sdfg).body) if statement.unit != "dma"]


def count(sdfg, kind):
    return sum(isinstance(leaf, kind) for leaf in leaves(read_program(sdfg).body))
