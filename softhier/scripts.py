"""Runs a user's Python file for the names that it defines."""

import contextlib
import runpy
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from softhier.errors import ArgumentError, Source

MODULE = "softhier_program"


def run_script(path: Path) -> dict[str, object]:
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return runpy.run_path(str(path), run_name=MODULE)
    except SyntaxError as error:
        raise ArgumentError(Source(error.filename, error.lineno or 0).annotate(f"SyntaxError: {error.msg}")) from None
    except (Exception, SystemExit) as error:
        raise ArgumentError(failure_in(str(path), error, "while loading the file")) from None


def failure_in(file: str, error: BaseException, when: str) -> str:
    """Names the last line of the file that the error came through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return Source(file, (lines[-1] if lines else 0) or 0).annotate(f"{type(error).__name__} {when}: {error}")


def names_in(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that a function names, also in its comprehensions and inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)
