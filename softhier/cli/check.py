"""softhier-check: the verdict on a run of an exported program on the real SoftHier."""

import json
from pathlib import Path

from softhier.cli import loading
from softhier.cli.failing import fail, failing_cleanly
from softhier.execution import Executable
from softhier.export import Record, read_measurement, record
from softhier.export.judging import judge_of
from softhier.report.outcome import FORMAT_VERSION, print_table, verdict_fields, verdict_rows
from softhier.verification import Comparison


def run(folder: Path, log: Path, dump: Path, as_json: bool) -> None:
    with failing_cleanly():
        kept = Record.read(folder)
        original, sdfg = (
            loading.load_program(folder / name, None).program.declaration
            for name in (record.ORIGINAL, record.TRANSFORMED)
        )
        executable = Executable(sdfg)
        sizes, measured = executable.signature.bound_sizes, read_measurement(executable, kept.id, log, dump)
        inputs = executable.signature.complete(
            loading.load_arrays(folder / record.INPUTS, executable.signature.inputs), sizes
        )
        unchanged = {
            name: inputs[name]
            for name in executable.signature.outputs
            if name not in measured.outputs and name in inputs
        }
        # The SDFG rounds narrow floats less often than the function that the export has compared with.
        if kept.has_verified(measured.outputs):
            comparison = Comparison(0, 0, None, "the results that the export has verified", "bit for bit")
        else:
            comparison = judge_of(original, sdfg, executable, inputs)(unchanged | measured.outputs)
    error = kept.predicted_cycles / max(1, measured.cycles) - 1
    if as_json:
        cycles = {
            "measured_cycles": measured.cycles,
            "predicted_cycles": kept.predicted_cycles,
            "prediction_error": error,
        }
        print(json.dumps({"format": FORMAT_VERSION, **verdict_fields(comparison), **cycles}, indent=2))
    else:
        rows = [
            ("measured cycles", f"{measured.cycles:,}"),
            ("predicted cycles", f"{kept.predicted_cycles:,} ({error:+.1%})"),
        ]
        print_table(
            f"{original.name} on the real {executable.program.machine.name}", [*rows, *verdict_rows(comparison)]
        )
    if comparison.mismatch:
        fail(f"the results differ from the original's: {comparison.mismatch}")
