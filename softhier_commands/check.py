"""The flags of softhier-check."""

from pathlib import Path

import click

from softhier_commands.flags import CONTEXT, PATH


@click.command(context_settings=CONTEXT)
@click.argument("folder", type=PATH)
@click.option("--log", type=PATH, required=True, metavar="FILE", help="All that GVSoC printed.")
@click.option("--dump", type=PATH, required=True, metavar="FILE", help="The file dump_0 that the run wrote.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the table.")
@click.version_option(package_name="softhier")
def main(folder: Path, log: Path, dump: Path, as_json: bool) -> None:
    """Compare a run on SoftHier with the original SDFG, and its cycles with the predicted ones.

    FOLDER is what softhier-opt --export wrote.
    """
    from softhier.cli import check

    check.run(folder, log, dump, as_json)
