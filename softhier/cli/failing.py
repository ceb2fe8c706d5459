"""What the commands say on standard error. Bad input ends them with one message, and no traceback."""

import contextlib
import io
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

import click

from softhier.errors import SoftHierError


def note(text: str) -> None:
    click.echo(f"note: {text}", err=True)


def fail(message: str) -> NoReturn:
    click.echo(f"error: {message}", err=True)
    sys.exit(1)


@contextlib.contextmanager
def failing_cleanly() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # As an exception, so that the children and the temporary files are gone by the time the command ends.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What a user's files print must not mix with the results.
            yield
    except SoftHierError as error:
        fail(str(error))
    except MemoryError:
        fail("the host is out of memory: choose smaller sizes, or use --timing-only")
    finally:
        signal.signal(signal.SIGTERM, before)
