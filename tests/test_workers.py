import multiprocessing
import os
import signal
import sys
import time

from softhier.workers import Lost, forked


def test_a_process_that_dies_takes_only_its_own_item():
    def square(number):
        if number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    assert dict(forked(square, range(4), 2)) == {0: 0, 1: 1, 2: Lost(-signal.SIGKILL), 3: 9}


def test_the_deadline_ends_what_still_runs():
    assert list(forked(time.sleep, [3600, 3600, 3600], 2, time.monotonic() + 0.2)) == []
    assert multiprocessing.active_children() == []


def test_a_worker_that_is_stopped_inside_a_finalizer_prints_nothing(capfd):
    class Slow:
        def __del__(self):
            time.sleep(30)

    def work(_):
        sys.unraisablehook = sys.__unraisablehook__  # pytest has put its own in.
        Slow()

    assert list(forked(work, [0], 1, time.monotonic() + 0.5)) == []
    assert capfd.readouterr().err == ""
