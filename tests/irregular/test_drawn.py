import pytest
import random_programs

import softhier
from softhier.pipeline import default_pipeline
from softhier.scripts import run_script
from softhier.transformations import Bind

from helpers import machine, reloaded

SEEDS = range(random_programs.FIRST_IRREGULAR, random_programs.FIRST_IRREGULAR + 13)  # one of each kind


@pytest.mark.sampled
@pytest.mark.parametrize("seed", [*SEEDS, *(seed + 13 for seed in SEEDS)])
def test_random_irregular_programs(seed, tmp_path):
    random_programs.check(seed, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [*SEEDS, 22061])
def test_random_irregular_programs_with_buffers(seed, tmp_path):
    random_programs.check(seed, tmp_path, "cube-8")


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [*SEEDS, 20026])
def test_the_graph_works_between_the_steps(seed, tmp_path):
    drawn = random_programs.draw(seed)
    (path := tmp_path / "drawn.py").write_text(drawn.source)
    function = run_script(path)["drawn"]
    sdfg = softhier.to_sdfg(function, **drawn.inputs())
    for step in (Bind(arch=machine(mesh__x=2, mesh__y=2)), *default_pipeline()):
        if step.apply_pass(sdfg, {}) and step.name in ("split-compactions", "fuse", "bsp", "synchronize"):
            softhier.verify(function, reloaded(sdfg), **drawn.inputs())
