"""Prints the cycles that exported kernels took on the real SoftHier, beside those that the simulator predicts today."""

import csv
import re
import statistics
from dataclasses import dataclass
from pathlib import Path

from common import print_head, print_row

from softhier import load_machine
from softhier.sim import HbmArray, simulate

RECORDED = Path(__file__).with_name("real")
_ARRAY_BYTES = 1 << 24  # in each controller; more than any of these kernels uses


@dataclass(frozen=True)
class RecordedRun:
    """A row of runs.csv. Its C is kept too, so the row holds when the compiler changes."""

    kernel: str
    machine: str
    arguments: str  # of softhier-opt, for real/programs.py unless they name a file
    cycles: str
    softhier_own: str
    tuned: str

    def predicted(self) -> int:
        machine = load_machine(self.machine)
        arrays = {str(at): HbmArray(at, 0, (_ARRAY_BYTES,), "uint8", True) for at in range(len(machine.controllers))}
        return simulate((RECORDED / f"kernels/{self.kernel}.c").read_text(), machine, arrays, None).counters.cycles

    def error(self) -> float:
        return self.predicted() / int(self.cycles) - 1


def recorded_runs() -> list[RecordedRun]:
    with (RECORDED / "runs.csv").open() as file:
        return [RecordedRun(**row) for row in csv.DictReader(file)]


def main() -> None:
    runs = recorded_runs()
    print_head("Kernel", "Sizes", "Measured", "Predicted", "Error", "SoftHier's own", "Tuned")
    for run in runs:
        words = re.findall(r"(?:-f|--dataflow) (\S+)", run.arguments) + [run.machine] * (run.machine != runs[0].machine)
        sizes = " x ".join(re.findall(r"[MNK]=(\d+)", run.arguments)) + "".join(
            re.findall(r"(?<=-D) T=\d+", run.arguments)
        )
        measured, own, tuned = (int(cycles) if cycles else "" for cycles in (run.cycles, run.softhier_own, run.tuned))
        print_row(", ".join(words), sizes, measured, run.predicted(), f"{run.error():+.1%}", own, tuned)
    errors = [abs(run.error()) for run in runs]
    print(f"\nMedian {statistics.median(errors):.1%}, worst {max(errors):.1%}")


if __name__ == "__main__":
    main()
