"""The flags of softhier-machines."""

import click

from softhier_commands.flags import CONTEXT


@click.command(context_settings=CONTEXT)
@click.argument("arch", required=False, metavar="[NAME|FILE]")
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change one key of the machine.")
@click.option("--toml", "wants_toml", is_flag=True, help="Print the machine as a file that sets every key.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the table.")
@click.version_option(package_name="softhier")
def main(arch: str | None, changes: tuple[str, ...], wants_toml: bool, as_json: bool) -> None:
    """List the presets, or check one machine and print it with its peak rates."""
    from softhier.cli import machines

    machines.run(arch, changes, wants_toml, as_json)
