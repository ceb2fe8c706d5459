"""What the commands say on standard error. Bad input ends them with one message, and no traceback."""

import contextlib
import io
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
    try:
        yield
    except SoftHierError as error:
        fail(str(error))
    except MemoryError:
        fail("the host is out of memory: choose smaller sizes, or use --timing-only")
