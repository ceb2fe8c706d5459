"""Prints how far today's simulator is from the cycles that exported kernels took on the real SoftHier.

To record more runs: `export` some seeds, run each folder in GVSoC, leave run.log and dump_0 in it, and `record` them.
"""

import statistics
from collections.abc import Sequence
from pathlib import Path

import click
from common import print_head, print_row

from real import exporting
from real.drawing import PRODUCT, drawn
from real.records import CALIBRATION, FRESH, SHORT_CYCLES, RecordedRun, read_runs, write_runs


def print_errors(runs: Sequence[RecordedRun]) -> None:
    errors = [(run, run.error()) for run in runs]
    kinds = {kind: {kind} for kind in sorted({run.kind for run in runs} - {PRODUCT})}
    print_head("Kind", "Runs", "Median error", f"Worst above {SHORT_CYCLES:,} cycles", "Worst below")
    for name, members in {"products on the MMU": {PRODUCT}, "all others": set(kinds), **kinds}.items():
        own = [(run.cycles, error) for run, error in errors if run.kind in members]
        lengths = ([error for cycles, error in own if (cycles > SHORT_CYCLES) == is_long] for is_long in (True, False))
        worst = (f"{max(found, key=abs):+.1%}" if found else "" for found in lengths)
        print_row(name, len(own), f"{statistics.median(abs(error) for _, error in own):.1%}", *worst)


def print_runs(runs: Sequence[RecordedRun]) -> None:
    print_head("Kernel", "Machine", "Measured", "Predicted", "Error", "SoftHier's own", "Tuned")
    for run in runs:
        compared = run.softhier_own or "", run.tuned or ""
        print_row(run.title, run.machine, run.cycles, run.predicted, f"{run.error():+.1%}", *compared)


@click.group(invoke_without_command=True, help=__doc__)
@click.option("--each", is_flag=True, help="Prints every run.")
@click.pass_context
def main(context: click.Context, each: bool) -> None:
    if context.invoked_subcommand:
        return
    for title, path in (("Fresh", FRESH), ("Calibration", CALIBRATION)):
        runs = read_runs(path)
        print(f"{title}\n")
        print_errors(runs)
        if listed := [run for run in runs if each or run.seed is None]:
            print()
            print_runs(listed)
        print()


@main.command()
@click.argument("folder", type=Path)
@click.argument("seeds", type=int, nargs=-1)
def export(folder: Path, seeds: Sequence[int]) -> None:
    """Writes an application for each seed."""
    for seed in seeds:
        exporting.export(drawn(seed), seed, folder / str(seed))


@main.command()
@click.argument("file", type=Path)
@click.argument("folders", type=Path, nargs=-1)
def record(file: Path, folders: Sequence[Path]) -> None:
    """Checks the runs' results, and writes the runs to a file."""
    write_runs(file, [exporting.measured(folder) for folder in folders])


if __name__ == "__main__":
    main()
