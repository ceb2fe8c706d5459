"""A run that goes on while Python does."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from softhier.arguments import Arrays
from softhier.execution import Report

Returned = Any  # whatever the function returns


class Launch:
    """The handle of a run. The caller's arrays change only in `wait`."""

    def __init__(self, run: Callable[[], tuple[Arrays, Report]], finish: Callable[[Arrays, Report], Returned]) -> None:
        thread = ThreadPoolExecutor(max_workers=1)
        self._running, self._finish, self._returned = thread.submit(run), finish, list[Returned]()
        thread.shutdown(wait=False)

    def done(self) -> bool:
        return self._running.done()

    def wait(self) -> Returned:
        """Does what a call does at its end: writes the arrays and gives the results, or raises the run's error."""
        if not self._returned:
            self._returned.append(self._finish(*self._running.result()))
        return self._returned[0]

    @property
    def report(self) -> Report:
        """It waits for the run."""
        return self._running.result()[1]
