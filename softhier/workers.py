"""Runs a function on many items at a time. Each item has a process of its own, which can die or be stopped alone."""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeVar, cast

from softhier.processes import die_with, quietly

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Lost:
    """Takes the place of the result of a process that died."""

    exit_code: int

    def __str__(self) -> str:
        if self.exit_code < 0:
            return f"its process was ended by {signal.Signals(-self.exit_code).name}"
        return f"its process ended with the status {self.exit_code}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def forked(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, deadline: float | None = None
) -> Generator[tuple[Item, Result | Lost], None, None]:
    """Yields each item with the function's result, in the order in which they finish.

    Items that are not done by `deadline`, a value of time.monotonic(), are dropped.
    """
    waiting, running = list(items)[::-1], dict[Connection, tuple[Item, BaseProcess]]()
    try:
        while (waiting or running) and (deadline is None or time.monotonic() < deadline):
            while waiting and len(running) < workers:
                reader, process = _started(function, waiting[-1])
                running[reader] = waiting.pop(), process
            for ready in wait(list(running), deadline and max(0, deadline - time.monotonic())):
                item, process = running[reader := cast(Connection, ready)]
                result = _received(reader, process)
                del running[reader]
                yield item, result
    finally:
        for _, process in running.values():
            process.terminate()
        for reader, (_, process) in running.items():
            process.join(1)
            process.kill()
            process.join()
            reader.close()


def _started(function: Callable[[Item], object], item: Item) -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("fork")  # A fresh interpreter would take seconds to import DaCe.
    with quietly():  # Python warns of forking beside NumPy's threads, which is harmless here.
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=_serve, args=(function, item, os.getpid(), writer))
        process.start()
        writer.close()
    return reader, process


def _serve(function: Callable[[Item], object], item: Item, parent: int, writer: Connection) -> None:
    die_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles an interrupt, and ends its workers.
    signal.signal(signal.SIGTERM, _exit)
    try:
        writer.send(function(item))
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def _exit(*_: object) -> None:
    """Exits by an exception, which lets the worker end its own children first."""
    # Inside a finalizer, Python would print the exception and go on. The parent then kills the worker.
    sys.unraisablehook = lambda _: None
    sys.exit(1)


def _received(reader: Connection, process: BaseProcess) -> "Result | Lost":
    with reader:
        try:
            result = reader.recv()
        except (EOFError, OSError):
            process.join()
            return Lost(process.exitcode or 0)
    process.join()
    return cast("Result", result)
