"""Watches the processes and the temporary files that a command leaves."""

import contextlib
import os
import time

import psutil


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def environment_with(temporary):
    """`working_in` finds each process that inherits it, also one whose parent has gone."""
    temporary.mkdir(exist_ok=True)
    return os.environ | {"TMPDIR": str(temporary)}


def working_in(temporary):
    """The command lines of those processes."""
    lines = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            line = " ".join(process.cmdline())
            if str(temporary) in process.environ().get("TMPDIR", "") + line:
                lines.append(line)
    return lines
