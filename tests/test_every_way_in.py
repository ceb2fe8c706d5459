"""Each sample, at small sizes, through each way of using softhier."""

import csv
import json
from pathlib import Path

import dace
import numpy as np
import pytest
from click.testing import CliRunner

import softhier
from softhier.cli.loading import load_program
from softhier_commands import opt, sweep

from helpers import reloaded

SAMPLES = Path(__file__).parents[1] / "samples"
SIZES = {
    "attention": {"QUERIES": 64, "KEYS": 128, "HEAD": 16},
    "axpy": {"N": 5000},
    "encoder": {"TOKENS": 16, "HEADS": 2, "HEAD": 8, "HIDDEN": 32},
    "fdtd": {"M": 40, "N": 40, "T": 2},
    "gemm": {"M": 64, "N": 64, "K": 64},
    "hdiff": {"M": 36, "N": 36, "T": 2},
    "heat3d": {"L": 10, "M": 10, "N": 18, "T": 2},
    "jacobi": {"M": 40, "N": 40, "T": 2},
    "ring": {"M": 64, "N": 32, "K": 64},
    "ring_tasks": {"N": 4},
    "summa_tasks": {"M": 64, "N": 64, "K": 64, "DEPTH": 16},
}


def test_no_sample_is_left_out():
    assert SIZES.keys() == {path.stem for path in SAMPLES.glob("*.py")}


def invoke(command, *arguments):
    return CliRunner().invoke(command.main, list(map(str, arguments)), catch_exceptions=False)


def report(*arguments):
    result = invoke(opt, *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def swept(*arguments):
    result = invoke(sweep, *arguments, "--vary", "mesh.x=4", "--store", "store")
    assert result.exit_code == 0, result.stderr
    with Path("sweep.csv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["status"], row["verified"]) == ("ok", "true")
    return int(row["cycles"])


@pytest.mark.thorough
@pytest.mark.parametrize("name", sorted(SIZES, key=lambda name: name != "axpy"))
def test_every_way_in_gives_the_same_cycles(name):
    path, sizes = SAMPLES / f"{name}.py", SIZES[name]
    flags = path, *(f"-D{size}={value}" for size, value in sizes.items())
    first = report(*flags, "--save-ir", "ir", "--report", "page.html", "--trace", "trace.json", "--explain")
    assert first["verified"]
    assert f"{first['cycles']:,}" in Path("page.html").read_text()
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    assert swept(*flags) == first["cycles"]

    loaded = load_program(path, None).program
    program, is_mapped_by_hand = loaded.function.program if loaded.function else loaded.program, not loaded.function
    kernel = softhier.compile(program, sizes=sizes)
    softhier.verify(program, kernel)
    assert kernel.latest.executable.run(None)[1].cycles == first["cycles"]

    for saved in sorted(Path("ir").glob("*.sdfgz")):
        assert report(saved, "--timing-only")["cycles"] == first["cycles"], saved
    assert report(saved)["verified"]

    searched = invoke(opt, *flags, "--search", "--budget", "3", "--json")
    if is_mapped_by_hand:
        assert "has one mapping" in searched.stderr
    else:
        assert json.loads(searched.stdout)["verified"]
        assert json.loads(searched.stdout)["cycles"] <= first["cycles"]
        softhier.to_sdfg(program).save("open.sdfgz", compress=True)
        assert swept("open.sdfgz", *flags[1:])

    assert report(*flags, "--arch", "softhier-4x4", "--export", "application")["verified"]
    assert Path("application/kernel.c").read_text().count("softhier-4x4") == 1


@dace.program
def reductions(x: dace.float32[8, 32], h: dace.float16[8, 32], k: dace.int8[8, 32]):
    return np.max(x, axis=1), np.sum(h, axis=1), np.min(h), np.max(k), np.any(k > 0, axis=0)


@pytest.mark.thorough
@pytest.mark.parametrize("graph", [softhier.to_sdfg, type(reductions).to_sdfg], ids=["ours", "DaCe's"])
def test_a_saved_graph_with_reductions_is_swept(graph):
    reloaded(graph(reductions)).save("saved.sdfg")
    assert swept("saved.sdfg") == report("saved.sdfg")["cycles"]
