"""The flags of softhier-opt, and its exit codes."""

from typing import Any

import click

from softhier.cli.failing import fail, failing_cleanly
from softhier.cli.flags import CONTEXT, PATH, mapping_flags, with_request
from softhier.cli.job import Job


@click.command(context_settings=CONTEXT)
@click.argument("program", type=PATH)
@mapping_flags
@click.option("-p", "--pipeline", metavar="'STEP{OPTION=VALUE},...'", help="Run these steps instead of the usual ones.")
@click.option("--print-pipeline", is_flag=True, help="Also print the -p flag that replays this run.")
@click.option("--inputs", type=PATH, metavar="F.npz", help="Arguments by name.  [default: seeded random values]")
@click.option("--outputs", type=PATH, metavar="F.npz", help="Save every array argument and result after the run.")
@click.option("--perturb", type=int, metavar="SEED", help="Add random delays, which must not change the results.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the table.")
@click.option("-o", "folder", type=PATH, metavar="DIR", help="Keep the generated C and the transformed SDFG there.")
@click.option("--export", type=PATH, metavar="DIR", help="Write an application for the real SoftHier there.")
@click.version_option(package_name="softhier")
def main(as_json: bool, print_pipeline: bool, **options: Any) -> None:
    """Compile PROGRAM for a many-core mesh, simulate it, and compare the results with the original's.

    PROGRAM is a .py file with @dace.program functions, or a .sdfg or .sdfgz file.
    """
    with failing_cleanly():
        outcome = Job(**with_request(options)).run()
    if as_json:
        print(outcome.to_json())
    else:
        outcome.print_table(print_pipeline or outcome.search is not None)
    if outcome.comparison and outcome.comparison.mismatch:
        fail(f"the results differ from the original's, so no file is written: {outcome.comparison.mismatch}")
