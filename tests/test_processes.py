"""Nothing outlives a signal, and threads do not disturb one another."""

import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dace
import numpy as np
import pytest

import softhier

import programs
from children import environment_with, wait_until, working_in

BIN = Path(sys.executable).parent
ENDLESS = """
import dace, numpy as np, softhier
def spin(x: dace.float32[4096]):
    while x[0] < 100:
        x[:] = np.sin(x)
if __name__ == "__main__":
    softhier.compile(spin).launch(np.zeros(4096, np.float32)).wait()
"""
SIMULATOR = "/proc/self/fd"
# The command, and a part of a command line with how many processes have it once the work is under way.
COMMANDS = {
    "simulator": ("softhier-opt p.py --timing-only", SIMULATOR, 1),
    "reference": ("softhier-opt p.py --verify-each", "softhier-opt", 2),
    "compiler": ("softhier-opt p.py --timing-only", "cc1", 1),
    "sweep": ("softhier-sweep p.py --timing-only --vary mesh.x=1,2 -j2 --store store", SIMULATOR, 2),
    "launch": ("python p.py", SIMULATOR, 1),
}


@pytest.mark.sampled
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.parametrize("busy", COMMANDS)
def test_no_child_and_no_temporary_folder_outlives_a_signal(busy, number, tmp_path):
    (line, part, count), temporary = COMMANDS[busy], tmp_path / "temporary"
    Path("p.py").write_text(ENDLESS)
    name, *arguments = line.split()
    environment = environment_with(temporary) | ({"SOFTHIER_CACHE": "cache"} if busy == "compiler" else {})

    def accept_interrupts():  # A shell's background jobs ignore them.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [BIN / name, *arguments], env=environment, stderr=subprocess.DEVNULL, preexec_fn=accept_interrupts
    ) as process:
        try:
            wait_until(
                lambda: process.poll() is not None or sum(part in line for line in working_in(temporary)) >= count
            )
            assert process.poll() is None
            process.send_signal(number)
            assert process.wait(30)
        finally:
            process.kill()
    wait_until(lambda: not working_in(temporary) and not any(temporary.iterdir()), 10)


def test_threads_compile_and_verify_without_changing_the_process():
    Path("flow.py").write_text(
        "import time\ntime.sleep(0.1)\nfrom softhier.transformations.bsp.dataflows.direct import *"
    )
    before, shared = (sys.stdout, list(warnings.filters), sys.argv[0]), softhier.compile(programs.matmul)

    def work(length):
        Path(f"{length}.py").write_text(Path("flow.py").read_text())
        a, c = np.ones((length, length), np.float32), np.zeros((2, length, length), np.float32)
        own = softhier.compile(programs.matmul, dataflow=f"{length}.py:direct")
        own(a, a, c[0])
        shared(a, a, c[1])
        return (c == length).all() and softhier.verify(programs.matmul, own) < 1e-5

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, (4, 5, 6)))
    assert (sys.stdout, warnings.filters, sys.argv[0]) == before


def add_to_part(x: dace.float32[8], start: np.int64):
    x[start : start + 2] += 1


def test_calls_on_one_array_take_effect_in_their_order():
    kernel, x = softhier.compile(add_to_part), np.zeros(16, np.float32)
    handles = [kernel.launch(x[:8], 0), kernel.launch(x[8:], 0)]
    assert not x.any()
    handles += [kernel.launch(x[:8], 1), kernel.launch(x[1:9], 1)]
    kernel(x[:8], 3)
    for handle in reversed(handles):
        handle.wait()
    np.testing.assert_array_equal(x, [1, 2, 2, 2, 1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0])


def test_calls_from_several_threads_lose_no_write():
    kernel, x = softhier.compile(add_to_part), np.zeros(8, np.float32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda turn: kernel.launch(x, 0).wait() if turn % 2 else kernel(x, 0), range(20)))
    assert x[0] == 20


def test_a_failed_launch_holds_up_no_later_call():
    x = np.zeros(8, np.float32)
    failing = softhier.compile(add_to_part, max_cycles=1).launch(x, 0)
    softhier.compile(add_to_part)(x, 0)
    with pytest.raises(softhier.SoftHierError, match="limit"):
        failing.wait()
    assert x[0] == 1
