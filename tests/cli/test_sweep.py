import csv
import json
import os
import signal
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import distributed
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from softhier.cli.variations import combinations
from softhier.errors import CapacityError
from softhier.plugins import plugins
from softhier.sdfg.cpu import CpuProgram
from softhier.searching.request import Request
from softhier.sweeping import point, runners
from softhier.sweeping.plot import write_plot
from softhier.sweeping.point import Point, Result
from softhier.sweeping.table import Row, on_the_front, write_csv
from softhier_commands import opt
from softhier_commands.sweep import main

from children import environment_with, wait_until, working_in

BIN = Path(sys.executable).parent
SAMPLES = Path(__file__).parents[2] / "samples"
AXPY = [str(SAMPLES / "axpy.py"), "--store", "store"]
TIMED = [*AXPY, "-DN=5000", "--timing-only"]


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def rows():
    with Path("sweep.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def stored(*arguments):
    """How many points the sweep finds in the store."""
    result = invoke(*arguments)
    assert result.exit_code == 0, result.stderr
    return int(result.stdout.split()[-4])


def test_each_point_is_mapped_anew_and_a_failure_is_a_row():
    result = invoke(*AXPY, "--vary", "l1.bytes=8 KiB,4100,0", "--vary", "N=100,90000")
    assert (result.exit_code, "sweeping: 100%" in result.stderr) == (0, True)
    found = rows()
    assert [(row["l1.bytes"], row["N"], row["status"], row["verified"]) for row in found] == [
        (size, length, *(("ok", "true") if size == "8192" else ("refused", "")))
        for size in ("8192", "4100", "0")
        for length in ("100", "90000")
    ]
    assert ("raise l1.bytes" in found[2]["reason"], "greater than 0" in found[4]["reason"]) == (True, True)
    alone = CliRunner().invoke(opt.main, [AXPY[0], "-DN=90000", "--set", "l1.bytes=8192", "--json"]).stdout
    assert [float(found[1][key]) for key in ("cycles", "energy_pj")] == [
        json.loads(alone)[key] for key in ("cycles", "energy_pj")
    ]
    assert imread("sweep.png").std() > 0


@pytest.mark.thorough
def test_only_the_same_content_is_answered_from_the_store(monkeypatch):
    Path("p.py").write_text(source := (SAMPLES / "axpy.py").read_text())
    Path("m.toml").write_text('extends = "generic-4x4"')
    command = ["p.py", *TIMED[1:], "--arch", "m.toml", "--vary", "mesh.x=2"]
    subprocess.run([BIN / "softhier-sweep", *command], check=True, capture_output=True)
    assert (stored(*command), stored(*command[:-1], "mesh.x=1,2")) == (1, 1)
    assert [stored(*command, *more) for more in (["--tile", "64"], ["--set", "energy.byte_hop_pj=1"])] == [0, 0]
    Path("m.toml").write_text('extends = "generic-4x4"\nmesh.y = 1')
    assert stored(*command) == 0
    Path("p.py").write_text(source.replace("a * x + y", "a * x - y"))
    assert stored(*command) == 0
    for entry in Path("store").iterdir():
        entry.write_text(entry.read_text()[:50])
    assert (stored(*command), stored(*command)) == (0, 1)
    monkeypatch.setattr(point, "code_fingerprint", lambda: "another release")
    assert stored(*command) == 0


def test_a_killed_process_loses_nothing_and_a_failure_is_not_stored(monkeypatch):
    result = Point.result

    def dying(self):
        marker = Path(f"died {self.machine.mesh.x}")
        if self.machine.mesh.x == 3 or not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result(self)

    with monkeypatch.context() as patch:
        patch.setattr(Point, "result", dying)
        invoke(*TIMED, "--vary", "mesh.x=1,3")
    assert [(row["status"], row["reason"]) for row in rows()] == [
        ("ok", ""),
        ("failed", "its process was ended by SIGKILL"),
    ]
    assert stored(*TIMED, "--vary", "mesh.x=1,3") == 1


@pytest.mark.thorough
def test_an_interrupted_sweep_resumes():
    command = [*TIMED, "--vary", "mesh.x=1,2,3,4,5,6", "-j1"]
    with subprocess.Popen([BIN / "softhier-sweep", *command], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any(Path("store").glob("*.json")))
        process.kill()
    assert not Path("sweep.csv").exists()
    assert 0 < stored(*command[:-1]) < 6
    assert {row["status"] for row in rows()} == {"ok"}


@pytest.fixture
def cluster(tmp_path_factory, tmp_path):
    """A scheduler's address, and two workers' processes. Each has a folder of its own."""
    processes, contact = [], tmp_path_factory.mktemp("contact") / "scheduler.json"

    def start(*arguments):
        command = [BIN / "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", contact]
        command += ["--dashboard-address", "127.0.0.1:0"]
        folder, environment = tmp_path_factory.mktemp("dask"), environment_with(tmp_path / "temporary")
        processes.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for name in "01":
            start("worker", "--no-nanny", "--nthreads", "1", "--name", f"worker{name}")
        with distributed.Client(scheduler_file=str(contact), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.thorough
@pytest.mark.usefixtures("_own_modules")
def test_dask_gives_the_local_results_although_a_worker_is_killed(cluster):
    client, workers = cluster
    write_dataflow()
    Path("p.py").write_text((SAMPLES / "axpy.py").read_text())
    command = ["p.py", "-DN=5000", "--timing-only", "--dataflow", "flow.py:mine", "--vary", "mesh.x=1,2,3"]
    remote = [BIN / "softhier-sweep", *command, "--store", "remote", "--scheduler", client.scheduler.address]
    with subprocess.Popen(remote, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: process.poll() is not None or all(client.processing().values()))
        workers[0].kill()
        assert "sweeping: 100%" in process.communicate()[1]
    found = rows()
    assert ({row["status"] for row in found}, len(client.nthreads())) == ({"ok"}, 1)
    assert stored(*command, "--store", "local") == 0
    assert rows() == found


def test_keys_can_vary_together():
    assert combinations(["a,b=1,2:3 KiB", 'c=[1,2],"x,y"']) == [
        {"a": a, "b": b, "c": c} for a, b in ((1, 1), (2, "3 KiB")) for c in ([1, 2], "x,y")
    ]


def test_the_front_is_taken_among_equal_sizes():
    def row(size, cycles, energy):
        return Row({"N": size}, {}, Result(status="ok", report={"cycles": cycles, "energy_pj": energy}))

    table = [
        row(1, 1, 9),
        row(1, 5, 5),
        row(1, 5, 5),
        row(1, 5, 6),
        row(2, 9, 9),
        Row({"N": 1}, {}, Result(status="failed")),
    ]
    assert on_the_front(table, ["cycles", "energy_pj"]) == [True, True, True, False, True, False]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r\n=1", " =1"])
def test_text_cannot_become_a_formula(text):
    write_csv(
        Path("sweep.csv"),
        [Row({}, {text: text, "low": -1}, Result(status="refused", reason=f"{text};{text}"))],
        [False],
    )
    (found,) = rows()
    escaped = "'" + text.strip()
    assert (found[escaped], found["low"], found["reason"].count("'")) == (escaped, "-1", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing is varied"),
        (["--vary", "mesh.x"], "cannot read --vary"),
        (["--vary", "l1.byte=1"], "did you mean l1.bytes"),
        (["--vary", "n=1"], "The program's sizes are N"),
        (["--vary", "N=1.5"], "needs integers"),
        (["--vary", "N=1", "--vary", "N=2"], "varied twice"),
        (["--vary", "N=1", "-DN=2"], "both varied and set"),
        (["--vary", "mesh.x,mesh.y=1:2:3"], "one value or 2"),
        (["--vary", "arch=cube8"], "did you mean cube-8"),
        (["--vary", "dataflow=suma"], "did you mean summa"),
        (["--vary", "N=1", "--axes", "cycles,energy"], "did you mean energy_pj"),
        (["--vary", "N=1", "--objective", "edp"], "belong to --search"),
        (["--vary", "N=1", "--scheduler", "nonsense://x"], "cannot reach a Dask scheduler"),
    ],
)
def test_bad_input_writes_nothing(arguments, message):
    result = invoke(*AXPY, *arguments)
    assert (result.exit_code, Path("sweep.csv").exists()) == (1, False)
    assert message in result.stderr


DIRECT = "from softhier.transformations.bsp.dataflows.direct import direct\n"
FLOW = """
from pathlib import Path
from near import direct
NOTE = Path(__file__).with_name("note.txt").read_text()
def mine(problem):
    import late
    Path(__file__).with_name("named.txt").read_text()
    return direct(problem)
"""


def write_dataflow():
    for name, text in {"flow.py": FLOW, "near.py": DIRECT, "late.py": "", "note.txt": "", "named.txt": ""}.items():
        Path(name).write_text(text)


@pytest.fixture
def _own_modules():
    yield
    for name in ("near", "late", "added"):
        sys.modules.pop(name, None)


@pytest.mark.thorough
@pytest.mark.usefixtures("_own_modules")
def test_an_edit_to_anything_that_a_dataflow_uses_is_seen():
    write_dataflow()
    Path("late.py").write_text("open(f'table{1 + 1}').close()\n")
    Path("table2").write_text("")
    command = [*TIMED, "--vary", "mesh.x=1", "--dataflow", "flow.py:mine"]
    assert (stored(*command), stored(*command)) == (0, 1)
    for name in ("near.py", "late.py", "note.txt", "named.txt", "table2"):
        Path(name).write_text(Path(name).read_text() + "# edited\n")
        assert stored(*command) == 0, name


@pytest.mark.thorough
@pytest.mark.usefixtures("_own_modules")
def test_an_edit_to_any_module_of_a_plug_in_is_seen(monkeypatch):
    Path("added").mkdir()
    Path("added/__init__.py").write_text(DIRECT)
    Path("added/part.py").write_text("")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(plugins("dataflows"), "mine", EntryPoint("mine", "added:direct", "softhier.dataflows"))
    command = [*TIMED, "--vary", "mesh.x=1", "--dataflow", "mine"]
    assert (stored(*command), stored(*command)) == (0, 1)
    Path("added/part.py").write_text("# edited")
    assert stored(*command) == 0


@pytest.mark.usefixtures("_own_modules")
def test_an_import_error_is_not_stored():
    write_dataflow()
    Path("late.py").write_text("import not_installed")
    invoke(*TIMED, "--vary", "mesh.x=1", "--dataflow", "flow.py:mine")
    assert (rows()[0]["status"], list(Path("store").iterdir())) == ("failed", [])


def test_a_stored_point_with_a_changed_digit_is_worked_out_again():
    command = [*TIMED, "--vary", "mesh.x=1"]
    stored(*command)
    (entry,), cycles = Path("store").iterdir(), rows()[0]["cycles"]
    entry.write_text(entry.read_text().replace(cycles, f"9{cycles}"))
    assert (stored(*command), rows()[0]["cycles"], stored(*command)) == (0, cycles, 1)


def test_a_killed_reference_is_not_stored(monkeypatch):
    monkeypatch.setattr(CpuProgram, "_call", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    invoke(*AXPY, "-DN=64", "--vary", "mesh.x=1")
    assert (rows()[0]["status"], "Killed" in rows()[0]["reason"], list(Path("store").iterdir())) == ("failed", True, [])


def test_a_refusal_is_stored_whatever_its_words(monkeypatch):
    def refusing(*_):
        raise CapacityError("the host of this array has crashed")

    monkeypatch.setattr(Request, "mapped", refusing)
    invoke(*TIMED, "--vary", "mesh.x=1")
    assert (rows()[0]["status"], len(list(Path("store").iterdir()))) == ("refused", 1)


def test_a_worker_names_the_library_that_differs():
    planned = json.dumps({"versions": point.versions() | {"sympy": "0.1"}})
    command = [sys.executable, "-m", "softhier.sweeping", str(os.getpid())]
    result = json.loads(subprocess.run(command, input=planned, capture_output=True, text=True, check=True).stdout)
    assert (result["status"], result["may_pass"]) == ("failed", False)
    assert result["reason"] == f"the worker has sympy {point.versions()['sympy']}, but the sweep has 0.1"


@pytest.mark.thorough
def test_dask_leaves_nothing_running_and_does_not_wait_for_ever(cluster, tmp_path, monkeypatch):
    client, workers = cluster
    temporary = tmp_path / "temporary"
    Path("p.py").write_text("import dace\ndef f(x: dace.float32[99]):\n    while x[0] < 9:\n        x[:] = x / 2")
    command = [
        "p.py",
        "--timing-only",
        "--vary",
        "mesh.x=1",
        "--store",
        "store",
        "--scheduler",
        client.scheduler.address,
    ]

    def is_clean():
        return not any(temporary.glob("softhier*")) and not any(map(is_points, working_in(temporary)))

    def is_points(line):
        return "softhier.sweeping" in line or "/proc/self/fd" in line

    for stops_workers in (False, True):
        with subprocess.Popen([BIN / "softhier-sweep", *command], stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: any("/proc/self/fd" in line for line in working_in(temporary)))
                for stopped in workers if stops_workers else [process]:
                    stopped.terminate()
                wait_until(is_clean, 20)
            finally:
                process.kill()
    monkeypatch.setattr(runners, "SECONDS_WITHOUT_WORKERS", 1)
    assert "has had no workers" in invoke(*command).stderr


def test_crowded_points_get_labels_with_leading_lines():
    places = [(1000, 1000), *((10 + at / 100, 10) for at in range(12))]
    results = [Result(status="ok", report={"cycles": x, "energy_pj": y}) for x, y in places]
    crowd = [Row({}, {"mesh.x": at}, result) for at, result in enumerate(results)]
    write_plot(Path("crowd.png"), "crowd", crowd, [False] * len(crowd), ("cycles", "energy_pj"))
    assert imread("crowd.png").std() > 0
