"""Writes a case as an application for GVSoC, and reads what its run has left."""

import json
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

import softhier
from softhier.arguments import Arrays
from softhier.execution import Executable
from softhier.export import application_files
from softhier.export.addresses import parts_of
from softhier.export.judging import faults_to_mend, judge_of
from softhier.export.limits import check_exportable
from softhier.export.record import INPUTS
from softhier.kernel.parsing import typed
from softhier.sim.image import Image

from real.drawing import Case
from real.records import RecordedRun

_UNMEASURED = "unmeasured.json"


def export(case: Case, seed: int | None, folder: Path) -> tuple[Executable, Arrays]:
    """Gives the program and its inputs."""
    program = typed(case.function, case.arguments, case.constants)
    variant = softhier.compile(case.function, case.machine, **case.options).variant_for(program)
    executable = variant.executable
    check_exportable(executable.program, executable.code, executable.arrays)
    sizes = executable.signature.bound_sizes
    inputs = executable.signature.complete(program.given(sizes), sizes)
    report = executable.run(inputs if executable.needs_values else None)[1]
    judge = judge_of(variant.original, variant.sdfg, executable, inputs)
    to_mend = faults_to_mend(executable, inputs, report, None, judge)

    (folder / "include").mkdir(parents=True, exist_ok=True)
    files = application_files(variant.original, variant.sdfg, executable, inputs, report.cycles, to_mend)
    for name, write in files.items():
        write(folder / name)
    np.savez(folder / INPUTS, allow_pickle=False, **inputs)
    hbm_bytes = max(array.end for array in executable.arrays.values())
    integers = _integers(executable, inputs) if executable.needs_values else []
    run = RecordedRun(seed, case.kind, case.title, case.machine, executable.code, hbm_bytes + 64, integers)
    (folder / _UNMEASURED).write_text(json.dumps(asdict(run)))
    return executable, inputs


def _integers(executable: Executable, inputs: Arrays) -> list[tuple[int, int, str]]:
    """No drawn program decides anything by its floats."""
    image = Image(len(executable.program.machine.controllers), executable.arrays.values())
    image.create()
    kept = {name: values for name, values in executable.placed(inputs).items() if values.dtype.kind in "iu"}
    for name, values in kept.items():
        image.write(executable.arrays[name], values)
    parts = parts_of(executable.arrays[name] for name in kept)
    return [(at, offset, image.part(at, offset, size).tobytes().hex()) for at, offset, size in parts]


def measured(folder: Path) -> RecordedRun:
    """The folder also holds GVSoC's run.log and dump_0. Raises ValueError unless they match the original program."""
    command = ["softhier-check", folder, "--log", folder / "run.log", "--dump", folder / "dump_0", "--json"]
    check = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if check.returncode:
        raise ValueError(check.stderr.strip())
    run = RecordedRun(**json.loads((folder / _UNMEASURED).read_text()))
    return replace(run, cycles=json.loads(check.stdout)["measured_cycles"])
