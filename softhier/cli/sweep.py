"""The flags of softhier-sweep, and its exit codes."""

import textwrap
from pathlib import Path
from typing import Any

import click

from softhier.cli.failing import fail, failing_cleanly
from softhier.cli.flags import CONTEXT, PATH, mapping_flags, with_request
from softhier.cli.sweep_job import SweepJob
from softhier.execution.energy import show_energy
from softhier.report.outcome import print_table
from softhier.sweeping.table import Row, show_value

_MOST_LINES = 40  # Beyond that, only the front is printed.


@click.command(context_settings=CONTEXT)
@click.argument("program", type=PATH)
@click.option(
    "--vary",
    "variations",
    metavar="KEY=V1,V2,...",
    multiple=True,
    help="A key of the machine, a size, arch, dataflow, tile, narrow or objective. "
    "KEY1,KEY2=A1:A2,B1:B2 varies several together.",
)
@mapping_flags
@click.option(
    "-o", "folder", type=PATH, default=Path(), metavar="DIR", help="Where sweep.csv and sweep.png go.  [default: here]"
)
@click.option("--axes", default="cycles,energy_pj", metavar="X,Y", show_default=True, help="Of the plot and the front.")
@click.option("--store", type=PATH, metavar="DIR", help="Where finished points are kept.  [default: in the cache]")
@click.option("-j", "--jobs", type=int, metavar="N", help="Local processes.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
@click.version_option(package_name="softhier")
def main(**options: Any) -> None:
    """Map PROGRAM anew for every combination of the varied values, and write a CSV and a plot with the Pareto front.

    A sweep that is interrupted goes on where it stopped.
    """
    with failing_cleanly():
        job = SweepJob(**with_request(options))
        swept = job.run()
    pairs = list(zip(swept.rows, swept.front, strict=True))
    shown = [(row, is_on_it) for row, is_on_it in pairs if is_on_it or len(pairs) <= _MOST_LINES]
    head, *labels = _aligned(swept.rows[0], [row for row, _ in shown])
    lines = [(head, ""), *zip(labels, (_outcome(*pair) for pair in shown), strict=True)]
    statuses = [row.result.status for row in swept.rows]
    counts = f"{len(pairs)} points, {statuses.count('ok')} with a result, {swept.stored} from the store"
    print_table(swept.title, lines)
    print(f"Wrote {' and '.join(map(str, job.files))}: {counts}")
    if "mismatch" in statuses:
        fail(f"the results of {statuses.count('mismatch')} points differ from the original's")
    if "ok" not in statuses:
        fail(f"no point has a result: {swept.rows[0].result.reason}")


def _aligned(example: Row, rows: list[Row]) -> list[str]:
    """A line with the varied keys, and one with each row's values."""
    table = [[*example.design, *example.sizes]]
    table += [[show_value(*entry) for entry in (*row.design.items(), *row.sizes.items())] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)) for line in table]


def _outcome(row: Row, is_on_the_front: bool) -> str:
    if (result := row.result).status != "ok":
        return f"{result.status}: {textwrap.shorten(result.reason, 120)}"
    counts = f"{result.report['cycles']:,} cycles, {show_energy(result.report['energy_pj'])}"
    return counts + ", on the Pareto front" * is_on_the_front
