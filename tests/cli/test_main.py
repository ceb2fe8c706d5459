import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import dace
import numpy as np
import pytest
from click.testing import CliRunner

import softhier
from softhier.cli.loading import load_arrays
from softhier.errors import ArgumentError
from softhier.report.saving import write_arrays
from softhier.scripts import run_script
from softhier.verification import Check, Comparison
from softhier_commands.opt import main

SAMPLES = Path(__file__).parents[2] / "samples"
COMMAND = str(Path(sys.executable).with_name("softhier-opt"))
GEMM = [str(SAMPLES / "gemm.py"), "-DM=20", "-DN=24", "-DK=28"]
HEADER = "import dace\nN = dace.symbol('N')\n"
DOUBLE = "@dace.program\ndef {name}(file: dace.float32[N]):\n    file[:] = 2 * file\n"


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def report(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.thorough
@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_each_sample_runs_without_flags_and_leaves_nothing_behind(sample):
    done = subprocess.run([COMMAND, sample], capture_output=True, text=True)
    complaints = [line for line in done.stderr.splitlines() if not line.startswith("simulating:")]  # on a busy host
    assert (done.returncode, complaints) == (0, [])
    verdict = "the same tile tasks on the CPU" if "tasks" in sample.stem else "matches the function in Python"
    for expected in (f"{sample.name}:", "cycles", "16 clusters used", "HBM traffic", verdict):
        assert expected in done.stdout
    assert list(Path().iterdir()) == []


def test_inputs_give_the_sizes_and_outputs_hold_every_array():
    a, b = np.ones((5, 7), np.float32), np.ones((7, 3), np.float32)
    np.savez("in.npz", A=a, B=b)
    assert report(GEMM[0], "--inputs", "in.npz", "--outputs", "out")["sizes"] == {"M": 5, "N": 3, "K": 7}
    np.testing.assert_equal(dict(np.load("out")), {"A": a, "B": b, "C": a @ b})


def test_timing_only_gives_the_same_counts():
    full, timed = report(*GEMM), report(*GEMM, "--timing-only")
    assert (full["verified"], timed["verified"]) == (True, None)
    assert {key for key in full if full[key] != timed[key]} == {"verified", "max_error", "tolerance", "compared_with"}


@pytest.mark.thorough
def test_the_kept_graph_and_the_printed_pipeline_both_replay_the_run():
    first = report(*GEMM, "--dataflow", "cannon", "--tile", "3,4,5", "--set", "mesh.x=3", "-o", "kept")
    assert sorted(path.name for path in Path("kept").glob("[!.]*")) == ["gemm.c", "gemm.sdfgz"]
    assert any(isinstance(array, dace.data.Stream) for array in dace.SDFG.from_file("kept/gemm.sdfgz").arrays.values())
    assert report("kept/gemm.sdfgz")["cycles"] == first["cycles"]
    flag = invoke(*GEMM, "--dataflow", "cannon", "--tile", "3,4,5", "--print-pipeline").stdout.splitlines()[-1]
    assert report(*GEMM, "--set", "mesh.x=3", *shlex.split(flag)) == first


def test_a_pipeline_may_pin_a_chain():
    Path("p.py").write_text(
        "import dace\nimport numpy as np\n"
        "def centred(x: dace.float32[64, 48]):\n    return x - np.sum(x, axis=1, keepdims=True)\n"
    )
    steps = "fuse,pin{kernel=compute_sum dataflow=rows tile=2,48},tile,bsp,memory-moves,allocate-l1,place-hbm,"
    steps += "synchronize"
    result = report("p.py", "-f", "centred", "-p", steps)
    assert (result["verified"], result["kernels"][0]["tile"]) == (True, [2, 48])


def test_a_pipeline_that_stops_early_is_verified_on_the_cpu_and_says_so():
    result = invoke(*GEMM, "-p", "tile,bsp{dataflow=cannon}", "--json")
    assert "runs on the host's CPU" in result.stderr
    assert [json.loads(result.stdout)[key] for key in ("verified", "cycles")] == [True, None]


def test_odd_file_names_prints_and_unused_sizes():
    Path("2 [b]my-program.py").write_text(HEADER + "print('hello')\n" + DOUBLE.format(name="double"))
    result = invoke("2 [b]my-program.py", "-DN=9", "-DQ=1", "--outputs", "out.npz")
    assert result.exit_code == 0
    assert "2 [b]my-program.py:6" in result.stdout
    assert "hello" not in result.stdout
    assert "-D Q is ignored" in result.stderr
    assert np.load("out.npz")["file"].shape == (9,)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (None, "", "there is no file p.py"),
        ("x = 1", "", "has no function"),
        ("def f(:", "", "p.py:1: SyntaxError"),
        ("\nimport nowhere", "", "p.py:2: ModuleNotFoundError"),
        (HEADER + DOUBLE.format(name="f").replace("2 *", "two *"), "-DN=1", "p.py:5: NameError"),
        (HEADER + "@dace.program\ndef f(x):\n    return x", "", "the argument x has no type"),
        (HEADER + DOUBLE.format(name="f") + DOUBLE.format(name="g"), "", "choose one of f, g with -f"),
        (HEADER + DOUBLE.format(name="first"), "-f frist", "did you mean first?"),
        *(
            (HEADER + DOUBLE.format(name="f"), flags, message)
            for flags, message in [
                ("", "-D N="),
                ("-DN=many", "needs an integer"),
                ("-DN=-1", "no length may be negative"),
                ("-DN=4 --set mesh", "--set mesh.x=8"),
                ("-DN=4 --arch nowhere.toml", "neither a machine file nor a preset"),
                ("-DN=4 --tile 2 -p tile", "takes its dataflow, tile and time depth as options"),
                ("-DN=4 --inputs p.py", "np.savez"),
                ("-DN=4 --inputs wrong.npz", "has dtype float64"),
                ("-DN=4 --timing-only", "no --outputs"),
                ("-DN=4 -o p.py", "no writable folder"),
            ]
        ),
    ],
)
def test_bad_input_gets_a_message_and_loses_nothing(text, flags, message):
    if text is not None:
        Path("p.py").write_text(text)
    write_arrays(Path("wrong.npz"), {"file": np.zeros(4)})
    Path("out.npz").write_text("precious")
    result = invoke("p.py", *flags.split(), "--outputs", "out.npz")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert Path("out.npz").read_text() == "precious"


def test_a_damaged_graph_is_refused():
    Path("g.sdfgz").write_text("{}")
    assert "no valid SDFG" in invoke("g.sdfgz").stderr


def test_a_mismatch_exits_non_zero_and_writes_no_file(monkeypatch):
    monkeypatch.setattr(Check, "compare", lambda *_: Comparison(1.0, 0.1, "C[0, 0] is wrong"))
    result = invoke(*GEMM, "--json", "--outputs", "out.npz", "-o", "kept")
    assert (result.exit_code, json.loads(result.stdout)["verified"]) == (1, False)
    assert "C[0, 0] is wrong" in result.stderr
    assert list(Path().iterdir()) == []


def test_a_missing_compiler_gets_one_line():
    environment = {key: value for key, value in os.environ.items() if key not in ("CC", "CXX")} | {"PATH": "."}
    done = subprocess.run([COMMAND, *GEMM], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "install gcc and g++" in done.stderr


def test_a_cycle_limit_and_a_perturbation():
    assert "higher --max-cycles" in invoke(*GEMM, "--max-cycles", "10").stderr
    plain, perturbed = report(*GEMM), report(*GEMM, "--perturb", "1")
    assert perturbed["verified"]
    assert perturbed["cycles"] > plain["cycles"]


def test_a_dataflow_loads_from_a_file_and_its_pipeline_replays():
    ring = [str(SAMPLES / "ring.py"), "-DM=40", "-DN=9", "-DK=50"]
    found = report(*ring, "--dataflow", f"{ring[0]}:ring")
    assert (found["kernels"][0]["dataflow"], found["stream_bytes"]) == ("ring", 15 * 50 * 9 * 4)
    assert report(*ring, "-p", found["pipeline"]) == found


@pytest.mark.parametrize(
    ("wish", "text", "message"),
    [
        ("none.py:flow", "", "there is no file none.py"),
        ("own.py", "", "path.py:NAME"),
        ("own.py:flow", "def flows(problem): pass", "did you mean flows"),
        ("own.py:flow", "flow = 3", "must be a Description"),
        ("own.py:flow", "def flow(problem):\n    return problem.mush", "own.py:3: AttributeError in the dataflow"),
        ("own.py:flow", "def flow(problem): return [3]", "must give Descriptions"),
        (
            "own.py:flow",
            "flow = Description(name='odd', grid=(2,), compute=(0, 0, 0))",
            "odd: cluster (1), superstep 0",
        ),
    ],
)
def test_a_faulty_dataflow_file_is_refused(wish, text, message):
    Path("own.py").write_text(f"from softhier.transformations import Description\n{text}\n")
    result = invoke(*GEMM, "--dataflow", wish)
    assert result.exit_code == 1
    assert message in result.stderr


def test_narrowing_reports_its_error_beside_its_cycles():
    exact = report(*GEMM)
    narrow = report(*GEMM, "--narrow", "int8", "--scales", "channel")
    assert (exact["narrowing"], narrow["verified"]) == (None, True)
    assert narrow["narrowing"]["cycles_saved"] == exact["cycles"] - narrow["cycles"]
    assert 1e-3 < narrow["narrowing"]["relative_error"] < 2e-2
    assert "belong to --narrow" in invoke(*GEMM, "--scales", "channel").stderr


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("is_rounded", [True, False])
def test_files_hold_floats_that_numpy_cannot_name(name, is_rounded):
    Path("twice.py").write_text(HEADER + DOUBLE.format(name="twice").replace("float32", name).replace("file", "x"))
    values = np.linspace(-3, 3, 11, dtype=np.float32)
    np.savez("in.npz", x=values.astype(name) if is_rounded else values)
    report("twice.py", "--inputs", "in.npz", "--outputs", "out.npz")
    np.testing.assert_equal(np.load("out.npz")["x"], 2 * values.astype(name).astype(np.float32))


@pytest.mark.parametrize(("saved", "declared"), [("float8_e5m2", "float8_e4m3fn"), ("float8_e4m3fn", "float8_e5m2")])
def test_one_8_bit_format_is_not_taken_for_the_other(saved, declared):
    Path("twice.py").write_text(HEADER + DOUBLE.format(name="twice").replace("float32", declared).replace("file", "x"))
    np.savez("in.npz", x=np.arange(4.0).astype(saved))
    assert f"but the program takes {declared}" in invoke("twice.py", "--inputs", "in.npz").stderr


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_inputs_give_a_message_or_the_same_values(save):
    save("in.npz", x=(values := np.arange(40.0)))
    whole, refused = Path("in.npz").read_bytes(), 0
    for at in range(len(whole)):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            Path("in.npz").write_bytes(content)
            try:
                assert all(np.array_equal(array, values) for array in load_arrays(Path("in.npz"), {}).values())
            except ArgumentError:
                refused += 1
    assert refused > len(whole)


def test_arguments_may_have_any_letters():
    source = "def f(\u03b1: dace.float32, \u6570: dace.float32[N], alpha: dace.float32, \u03bd: dace.int64):\n"
    source += "    for \u03b9 in range(\u03bd):\n        \u6570[:] += \u03b1 * alpha\n"
    Path("p.py").write_text(HEADER + source, "utf-8")
    arguments = {"\u03b1": np.float32(2), "\u6570": np.zeros(4, np.float32), "alpha": np.float32(5)}
    np.savez("in.npz", **arguments)
    assert report("p.py", "-D\u03bd=3", "--inputs", "in.npz", "--outputs", "out.npz")["verified"]
    assert np.load("out.npz")["\u6570"].tolist() == [30] * 4
    function = run_script(Path("p.py").absolute())["f"]
    (kernel := softhier.compile(function))(**arguments, **{"\u03bd": 2})
    assert (arguments["\u6570"].tolist(), softhier.verify(function, kernel) < 1e-5) == ([20] * 4, True)


def test_a_format_in_quotes_is_explained():
    Path("m.toml").write_text('format = "1"\nextends = "generic-4x4"')
    assert "without quotes, as in `format = 2`" in invoke(*GEMM, "--arch", "m.toml").stderr
