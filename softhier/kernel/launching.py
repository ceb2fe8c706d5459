"""A run that goes on while Python does."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import numpy as np

from softhier.arguments import Arrays
from softhier.errors import SimulationError
from softhier.execution import Report

Returned = Any  # whatever the function returns
Progress = Callable[[int], None]
_UNFINISHED: list["Launch"] = []  # those that have yet to write their arrays, the oldest first


class Launch:
    """The handle of a run. The caller's arrays change only in `wait`, or when another call needs them."""

    def __init__(
        self,
        run: Callable[[Progress], tuple[Arrays, Report]],
        finish: Callable[[Arrays, Report], Returned],
        written: list[np.ndarray],
    ) -> None:
        self._running, self._finish, self._returned = Future[tuple[Arrays, Report]](), finish, list[Returned]()
        self._written, self._is_interrupted, self._finishing = written, False, threading.Lock()
        if written:
            _UNFINISHED.append(self)
        # As a daemon, it does not keep Python from ending, and the simulator ends with it.
        threading.Thread(target=self._run, args=(run,), daemon=True).start()

    def _run(self, run: Callable[[Progress], tuple[Arrays, Report]]) -> None:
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
                if self in _UNFINISHED:
                    _UNFINISHED.remove(self)
        return self._returned[0]

    @property
    def report(self) -> Report:
        """It waits for the run."""
        return self._outcome()[1]


def wait_for_writers(arrays: Iterable[object]) -> None:
    """Calls take effect in the order in which they were made, as if each launch had been a plain call."""
    given = [array for array in arrays if isinstance(array, np.ndarray)]
    for launch in list(_UNFINISHED):
        if any(np.shares_memory(array, written) for array in given for written in launch._written):
            launch.wait()
