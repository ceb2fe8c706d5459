"""No output replaces an input of the run, or a file in an output folder that softhier did not write."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import softhier
from softhier.searching.request import Request
from softhier.sweeping.point import Point
from softhier_commands import opt, sweep

import programs

PROGRAM = """
import dace, numpy as np
from neighbour import FACTOR
OFFSET = np.load("offset.npy")
def twice(x: dace.float16[64]):
    x[:] = FACTOR * x + OFFSET
"""
FLOW = "from softhier.transformations.bsp.dataflows.direct import direct\n"
RUN = "p.py --arch m.toml --inputs in.npz "


@pytest.fixture(autouse=True)
def _inputs(_in_empty_folder):
    for name, text in {"p.py": PROGRAM, "neighbour.py": "FACTOR = 2", "flow.py": FLOW}.items():
        Path(name).write_text(text)
    Path("m.toml").write_text('extends = "base.toml"')
    Path("base.toml").write_text('extends = "softhier-4x4"')
    np.save("offset.npy", np.ones(64, np.float16))
    np.savez("in.npz", x=np.ones(64, np.float16))
    Path("link").symlink_to("p.py")
    Path("here").symlink_to(".")
    Path("loop").symlink_to("loop")
    Path("hard").hardlink_to("in.npz")
    os.mkfifo("pipe")
    yield
    sys.modules.pop("neighbour", None)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def invoke(flags, command=opt):
    return CliRunner().invoke(command.main, flags.split(), catch_exceptions=False)


@pytest.fixture
def refusal(monkeypatch):
    """Gives the message, once it has checked that no work was done and no file was changed."""

    def run(flags, command=opt):
        before = contents()
        with monkeypatch.context() as patch:
            patch.setattr(Request, "mapped", lambda *_: pytest.fail("it has started to compile"))
            patch.setattr(Point, "result", lambda *_: pytest.fail("it has started a point"))
            result = invoke(flags, command)
        assert (result.exit_code, contents()) == (1, before)
        return result.stderr

    return run


@pytest.mark.parametrize("flag", ["--outputs", "--trace", "--report"])
def test_no_output_replaces_an_input(flag, refusal):
    for name in ("p.py", "m.toml", "base.toml", "in.npz", "neighbour.py", "offset.npy", "link", "hard", "here/p.py"):
        assert "which this run reads" in refusal(f"{RUN} {flag} {name}"), name
    for flags in ("--dataflow flow.py:direct", "-p tile,bsp{dataflow=flow.py:direct}"):
        assert "which this run reads" in refusal(f"{RUN} {flags} {flag} flow.py")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--trace same --report here/same", "would replace one another"),
        ("-o out --outputs out/twice.c", "would replace one another"),
        ("-o out --outputs out", "would replace one another"),
        ("--export out --report out/kernel.c", "would replace one another"),
        ("--outputs pipe", "no ordinary file"),
        ("--outputs loop", "cannot write loop"),
    ],
)
def test_outputs_that_cannot_be_written(flags, message, refusal):
    assert message in refusal(RUN + flags)


FOLDERS = [
    (opt, f"{RUN} -o out", "twice.c"),
    (opt, f"{RUN} -o out", "twice.sdfgz"),
    (opt, f"{RUN} --export out", "include/softhier.h"),
    (opt, f"{RUN} --save-ir out", "00-bind.sdfgz"),
    (sweep, "p.py --vary mesh.x=4 --timing-only --store store -o out", "sweep.csv"),
]


@pytest.mark.sampled
@pytest.mark.parametrize(("command", "flags", "name"), FOLDERS, ids=[name for *_, name in FOLDERS])
def test_a_folders_file_is_replaced_only_if_it_is_as_softhier_left_it(command, flags, name, refusal):
    (path := Path("out", name)).parent.mkdir(parents=True)
    path.write_text("mine")
    assert "softhier did not write it" in refusal(flags, command)
    path.rename("out/notes")
    assert [invoke(flags, command).exit_code for _ in range(2)] == [0, 0]
    path.write_bytes(path.read_bytes() + b"tuned by hand")
    assert "has been changed since" in refusal(flags, command)
    assert Path("out/notes").read_text() == "mine"


def test_a_kept_graph_is_not_replaced_by_the_run_that_reads_it(refusal):
    assert invoke(f"{RUN} -o out").exit_code == 0
    assert "which this run reads" in refusal("out/twice.sdfgz -o out")


def test_a_named_output_is_replaced_and_a_link_to_it_stays():
    Path("old").write_text("an earlier result")
    Path("latest").symlink_to("old")
    assert invoke(f"{RUN} --outputs latest").exit_code == 0
    assert (Path("latest").is_symlink(), np.load("old")["x"][0]) == (True, 3)


def test_python_does_not_write_a_report_over_a_module(monkeypatch):
    monkeypatch.syspath_prepend(".")
    kernel = softhier.compile(programs.matmul, sizes={"M": 4, "N": 4, "K": 4})
    with pytest.raises(softhier.SoftHierError, match="which this run reads"):
        softhier.write_report(kernel, __import__("neighbour").__file__)


@pytest.mark.parametrize("name", ["lazy.py", "table.txt"])
def test_what_a_function_reads_when_it_runs_is_not_replaced(name, monkeypatch):
    monkeypatch.delitem(sys.modules, "lazy", raising=False)
    Path("flow.py").write_text(FLOW + "def mine(problem):\n    import lazy\n    return direct(problem)")
    Path("lazy.py").write_text("open('table.txt').close()")
    Path("table.txt").write_text("1 2 3")
    before, result = contents(), invoke(f"{RUN} --dataflow flow.py:mine --trace {name}")
    assert ("which this run reads" in result.stderr, contents()) == (True, before)
