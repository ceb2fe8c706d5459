"""Compares the simulator with cycle counts that were measured on the real SoftHier model."""

import json
import sys
from pathlib import Path

import click

from calibration.files import RECREATORS, run_file, summary


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the errors as fractions.")
@click.option("--worst", default=0, metavar="N", help="List each file's N worst rows on standard error.")
def main(folder: Path, as_json: bool, worst: int) -> None:
    paths = [folder / name for name in RECREATORS if (folder / name).is_file()]
    if not paths:
        raise click.ClickException(f"{folder} holds none of {', '.join(RECREATORS)}")
    table = {}
    for path in paths:
        try:
            results, left_out = run_file(path)
        except (KeyError, ValueError) as error:
            raise click.ClickException(f"{path} has a column or a value that is not understood: {error}") from None
        table[path.name] = summary(results) | {"left_out": dict(left_out)}
        for result in sorted(results, key=lambda found: -found.error)[:worst]:
            row = ",".join(value[:24] for value in result.row.values())
            print(
                f"{path.name} {result.error:6.1%}  {result.simulated:g} for {result.measured:g}  {row}", file=sys.stderr
            )
    if as_json:
        print(json.dumps(table, indent=2))
        return
    print("| File | Rows | Median | 95th percentile | Worst | Left out |\n| --- | --- | --- | --- | --- | --- |")
    for name, entry in table.items():
        errors = " | ".join(f"{entry[key]:.1%}" if entry["rows"] else "" for key in ("median", "p95", "max"))
        reasons = "; ".join(f"{count}: {reason}" for reason, count in entry["left_out"].items())
        print(f"| {name} | {entry['rows']} | {errors} | {reasons} |")


if __name__ == "__main__":
    main()
