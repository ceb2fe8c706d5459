"""Random programs on every preset, shrunk and with its memories wired anew."""

import re
from pathlib import Path

import pytest
import random_programs
import random_stencils

from softhier.arch import preset_names

PRESETS = list(enumerate(preset_names()))


@pytest.mark.sampled
@pytest.mark.parametrize("first_seed", [100, 10200], ids=["program", "layer"])
@pytest.mark.parametrize(("number", "preset"), PRESETS)
def test_random_programs(number, preset, first_seed, tmp_path):
    random_programs.check(first_seed + number, tmp_path, preset)


@pytest.mark.sampled
@pytest.mark.parametrize(("seed", "preset"), [*PRESETS, (5, "cube-8")])
def test_random_stencils(seed, preset, tmp_path):
    random_stencils.check(seed, tmp_path, preset)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", [*range(5), *range(10000, 10005)])
def test_random_programs_with_buffers(seed, tmp_path):
    random_programs.check(seed, tmp_path, "cube-8")


def test_no_pass_emitter_rule_or_simulator_code_names_a_preset():
    root = Path(__file__).parents[1]
    files = [
        path for folder in ("transformations", "codegen", "softhier/runtime") for path in (root / folder).rglob("*")
    ]
    quoted = re.compile("|".join(f'"{name}"' for name in preset_names()))
    sources = [path for path in files if path.suffix in (".py", ".c", ".h")]
    assert sources
    assert [path.name for path in sources if quoted.search(path.read_text())] == []
