"""The flags of softhier-opt, and its exit codes."""

from pathlib import Path
from typing import Any

import click

from softhier.cli.failing import fail, failing_cleanly
from softhier.cli.job import Job
from softhier.sim.launch import DEFAULT_MAX_CYCLES
from softhier.transformations.bsp.dataflows import DATAFLOWS

_PATH = click.Path(path_type=Path)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.argument("program", type=_PATH)
@click.option("-f", "function", metavar="NAME", help="The function to compile, if the file leaves a doubt.")
@click.option("-D", "definitions", metavar="SYMBOL=N", multiple=True, help="A size.")
@click.option(
    "--arch", metavar="NAME|FILE", help="A preset, a TOML file or a flex_cluster_arch.py.  [default: generic-4x4]"
)
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change one key of the machine.")
@click.option(
    "--dataflow", metavar="NAME|FILE.py:NAME", help=f"{', '.join(DATAFLOWS)}, or your own.  [default: the fastest]"
)
@click.option("--tile", metavar="M,N,K", help="One cluster's tile.  [default: the fastest]")
@click.option(
    "--time-depth", type=int, metavar="N", help="A stencil's iterations for each visit to HBM.  [default: the fastest]"
)
@click.option("--narrow", metavar="FORMAT", help="Lower products' factors to fp16, bf16, e4m3, e5m2 or int8.")
@click.option("--operands", metavar="A,B", help="The arrays that --narrow lowers.  [default: all matrix factors]")
@click.option("--scales", metavar="tensor|channel", help="What has one scale in an 8-bit format.  [default: tensor]")
@click.option("-p", "--pipeline", metavar="'STEP{OPTION=VALUE},...'", help="Run these steps instead of the usual ones.")
@click.option("--print-pipeline", is_flag=True, help="Also print the -p flag that replays this run.")
@click.option("--inputs", type=_PATH, metavar="F.npz", help="Arguments by name.  [default: seeded random values]")
@click.option("--outputs", type=_PATH, metavar="F.npz", help="Save every array argument and result after the run.")
@click.option("--timing-only", is_flag=True, help="Count cycles without the arithmetic and the comparison.")
@click.option(
    "--max-cycles",
    type=int,
    metavar="N",
    default=DEFAULT_MAX_CYCLES,
    show_default=True,
    help="Stop a run that takes longer.",
)
@click.option("--perturb", type=int, metavar="SEED", help="Add random delays, which must not change the results.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the table.")
@click.option("-o", "folder", type=_PATH, metavar="DIR", help="Keep the generated C and the transformed SDFG there.")
@click.option("--export", type=_PATH, metavar="DIR", help="Write an application for the real SoftHier there.")
@click.version_option(package_name="softhier")
def main(as_json: bool, print_pipeline: bool, **options: Any) -> None:
    """Compile PROGRAM for a many-core mesh, simulate it, and compare the results with the original's.

    PROGRAM is a .py file with @dace.program functions, or a .sdfg or .sdfgz file.
    """
    with failing_cleanly():
        outcome = Job(**options).run()
    if as_json:
        print(outcome.to_json())
    else:
        outcome.print_table(print_pipeline)
    if outcome.comparison and outcome.comparison.mismatch:
        fail(f"the results differ from the original's, so no file is written: {outcome.comparison.mismatch}")
