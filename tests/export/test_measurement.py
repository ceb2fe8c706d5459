"""`recorded` holds what the small product printed and dumped in GVSoC."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from softhier_commands.check import main

RECORDED = Path(__file__).with_name("recorded")


def check(*flags, log=str, dump=str):
    """`log` and `dump` change the recorded texts."""
    identity = json.loads(Path("app/export.json").read_text())["id"]
    Path("log").write_text(log(re.sub(r"export \w+", f"export {identity}", (RECORDED / "log.txt").read_text())))
    Path("dump_0").write_text(dump((RECORDED / "dump_0").read_text()))
    return CliRunner().invoke(main, ["app", "--log", "log", "--dump", "dump_0", *flags], catch_exceptions=False)


def test_a_recorded_run_matches_exactly(small_product):
    empty, full = map(int, re.findall(r"is (\d+) ns", (RECORDED / "log.txt").read_text()))
    found = json.loads(check("--json").stdout)
    assert (found["verified"], found["max_error"], found["measured_cycles"]) == (True, 0, full - empty)
    assert found["predicted_cycles"] == json.loads(Path("app/export.json").read_text())["predicted_cycles"]
    table = check(dump=lambda text: text.replace("\n", "\r\n")).stdout
    assert all(
        words in table for words in ("measured cycles", "predicted cycles", "matches the results that the export")
    )


def test_an_export_of_format_1_is_compared_with_its_sdfg(small_product):
    record = json.loads(Path("app/export.json").read_text())
    del record["verified"]
    Path("app/export.json").write_text(json.dumps(record | {"format": 1}))
    assert "0, matches the original SDFG" in check().stdout


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dump": lambda text: re.sub(r"  0x\w{4}", "  0x5bf8", text, count=1)}, "C[0, 0] is 255"),
        ({"dump": lambda text: "\n".join(text.splitlines()[:20])}, "cut short"),
        ({"dump": lambda text: text.replace("  0x", "  0y", 1)}, "where a word"),
        ({"dump": lambda text: "hello"}, "is no dump"),
        ({"log": lambda text: text.splitlines()[0]}, "does not say that an exported program has finished"),
        ({"log": lambda text: text.splitlines()[-1]}, "lacks the lines of the performance counter"),
        ({"log": lambda text: text.replace("export ", "export 0")}, "is from the export"),
    ],
)
def test_a_wrong_or_damaged_run_fails(small_product, changes, message):
    result = check(**changes)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_later_format_is_refused(small_product):
    record = Path("app/export.json")
    record.write_text(record.read_text().replace('"format": 2', '"format": 3'))
    assert "later format" in check().stderr
