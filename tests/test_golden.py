"""The text of each step's graph, and the C, against files that `pytest --update-golden` writes."""

from pathlib import Path

import pytest

import softhier
from softhier.ir.text import format_program
from softhier.kernel.compiling import converted
from softhier.pipeline import default_pipeline

import programs
from helpers import machine, original, reloaded

CASES = {
    "cannon": (programs.matmul, machine(), {"M": 70, "N": 64, "K": 64}, ("cannon", (18, 16, 16))),
    "halo": (programs.jacobi, machine(mesh__x=2, mesh__y=2), {"M": 18, "N": 18, "T": 3}, ("halo", (9, 9))),
    "cube": (programs.matmul, machine("cube-8"), {"M": 64, "N": 128, "K": 64}, ("direct", (32, 32, 32))),
}


@pytest.mark.parametrize("case", CASES)
def test_each_step_gives_the_known_text(case, request):
    program, arch, sizes, choices = CASES[case]
    texts = []

    def watch(step, stage, has_changed):
        if step.name in ("canonicalize", "bsp", "synchronize"):
            assert softhier.format_ir(reloaded(stage.sdfg)) == format_program(stage.program)
            texts.append(f"# after {step.name}\n{format_program(stage.program)}")

    sdfg = converted(original(program), arch, sizes, default_pipeline(*choices), watch).sdfg
    text, path = "\n".join([*texts, softhier.generate_c(sdfg)]), Path(__file__).parent / "golden" / f"{case}.txt"
    if request.config.getoption("--update-golden"):
        path.write_text(text)
    assert text == path.read_text()
