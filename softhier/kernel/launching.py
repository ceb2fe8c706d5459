"""A run that goes on while Python does."""

import contextlib
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any

import numpy as np

from softhier.arguments import Arrays
from softhier.errors import SimulationError
from softhier.execution import Report

Returned = Any  # whatever the function returns
Progress = Callable[[int], None]
Run = Callable[[Progress], tuple[Arrays, Report]]
_UNFINISHED: list["Launch"] = []  # those that have yet to write their arrays
_CLAIMING = threading.Lock()


class Launch:
    """The handle of a run. The caller's arrays change only in `wait`, or when another call needs them.

    Making one finishes the earlier runs that write to its arrays, so calls take effect in the order of their start.
    """

    def __init__(self, arrays: Arrays, written: Collection[str], finish: Callable[[Arrays, Report], Returned]) -> None:
        self._running, self._finish, self._returned = Future[tuple[Arrays, Report]](), finish, list[Returned]()
        self._written = [array for name, array in arrays.items() if name in written]
        self._is_interrupted, self._finishing = False, threading.Lock()
        while earlier := self._claim(arrays):
            with contextlib.suppress(Exception):  # Its own handle raises that, and its arrays are as they were.
                earlier.wait()

    def _claim(self, arrays: Arrays) -> "Launch | None":
        """Gives a run that has to finish first, if there is one."""
        with _CLAIMING:
            for launch in _UNFINISHED:
                if any(np.shares_memory(own, other) for own in arrays.values() for other in launch._written):
                    return launch
            if self._written:
                _UNFINISHED.append(self)
        return None

    def start(self, prepare: Callable[[], Run], in_background: bool) -> None:
        """`prepare` takes what it needs from the caller's arrays."""
        try:
            run = prepare()
            if in_background:  # As a daemon, it does not keep Python from ending, and the simulator ends with it.
                threading.Thread(target=self._run, args=(run,), daemon=True).start()
            else:
                self._run(run)
        except BaseException as error:
            self._running.set_exception(error)
            self.wait()

    def _run(self, run: Run) -> None:
        try:
            self._running.set_result(run(self._go_on))
        except BaseException as error:
            self._running.set_exception(error)

    def _go_on(self, cycle: int) -> None:
        if self._is_interrupted:
            raise SimulationError(f"the run was interrupted in cycle {cycle:,}")

    def _outcome(self) -> tuple[Arrays, Report]:
        try:
            return self._running.result()
        except KeyboardInterrupt:
            self._is_interrupted = True
            raise

    def done(self) -> bool:
        return self._running.done()

    def wait(self) -> Returned:
        """Does what a call does at its end: writes the arrays and gives the results, or raises the run's error."""
        with self._finishing:
            try:
                if not self._returned:
                    self._returned.append(self._finish(*self._outcome()))
            finally:
                with _CLAIMING:
                    _UNFINISHED[:] = [launch for launch in _UNFINISHED if launch is not self]
        return self._returned[0]

    @property
    def report(self) -> Report:
        """It waits for the run."""
        return self._outcome()[1]
