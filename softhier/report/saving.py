"""Writes a run's files, all of them or none."""

import contextlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from softhier.errors import ArgumentError
from softhier.ir.values import ML_FLOATS

Writer = Callable[[Path], object]


def check_writable(path: Path) -> None:
    """Finds out before a long run what would otherwise show at its end."""
    if path.is_dir():
        raise ArgumentError(f"cannot write {path}: it is a folder")
    existing = next(folder for folder in path.parents if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ArgumentError(f"cannot write {path}: {existing} is no writable folder")


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As np.savez, which takes some names for its own options. Floats that the format cannot name are widened."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array.astype(np.float32) if array.dtype.name in ML_FLOATS else array)


def text_writer(text: str) -> Writer:
    return lambda path: path.write_text(text, "utf-8", "backslashreplace")


def write_files(writers: Mapping[Path, Writer]) -> None:
    """Each file is made beside its place, and only when all are complete do they replace what was there."""
    with contextlib.ExitStack() as stack:
        drafts = {}
        try:
            for path, write in writers.items():
                check_writable(path)
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent)), path.name)
                write(drafts[path])
            for path, draft in drafts.items():
                draft.replace(path)
        except OSError as error:
            raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
