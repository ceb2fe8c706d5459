import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from softhier import load_machine
from softhier.arch import preset_names
from softhier_commands.machines import main


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_the_presets_are_listed():
    assert [line.split()[0] for line in invoke().stdout.splitlines()[1:]] == preset_names()


def test_a_machine_prints_with_its_peak_rates():
    assert "1,024 multiply-adds a cycle: float64" in invoke("cube-8").stdout
    peaks = json.loads(invoke("cube-8", "--set", "mesh.y=4", "--json").stdout)["peaks_per_cycle"]
    assert (peaks["mmu_macs"]["float16"], peaks["link_bytes"]) == (16 * 512, 0)


@pytest.mark.parametrize("name", preset_names())
def test_a_machine_prints_as_a_file_that_reads_the_same(name):
    Path("copy.toml").write_text(invoke(name, "--toml", "--set", "description='a \"b\" \\ ü'").stdout, "utf-8")
    assert load_machine("copy.toml") == load_machine(name, {"description": 'a "b" \\ ü'})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cube8"], "did you mean cube-8"),
        (["--toml"], "name a preset"),
        (["cube-8", "--toml", "--json"], "drop one"),
        (["cube-8", "--set", "buffers.ub.byte=1"], "did you mean buffers.ub.bytes"),
    ],
)
def test_bad_input_is_one_message(arguments, message):
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_letters_that_the_locale_lacks_are_escaped():
    result = CliRunner(charset="ascii").invoke(main, ["cube-8", "--set", "description=für"], catch_exceptions=False)
    assert result.stdout.startswith("cube-8: f\\xfcr")
