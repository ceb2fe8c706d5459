"""Writes a run's files, all of them or none."""

import contextlib
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from softhier.errors import ArgumentError
from softhier.ir.values import ML_FLOATS
from softhier.processes import scratch
from softhier.report.destinations import Destinations

Writer = Callable[[Path], object]


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As np.savez, which takes some names for its own options. Floats that the format cannot name are widened."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array.astype(np.float32) if array.dtype.name in ML_FLOATS else array)


def text_writer(text: str) -> Writer:
    return lambda path: path.write_text(text, "utf-8", "backslashreplace")


def write_files(writers: Mapping[Path, Writer], destinations: Destinations) -> None:
    """Each file is made beside its place, and only when all are complete do they replace what was there."""
    with contextlib.ExitStack() as stack:
        drafts, folders = {}, {}
        try:
            for path, write in writers.items():
                place = path.resolve()
                if place.parent not in folders:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    folders[place.parent] = stack.enter_context(scratch(place.parent)).folder
                drafts[path] = folders[place.parent] / place.name
                write(drafts[path])
            for path in writers:  # Much may have happened since the run began.
                destinations.check(path)
            destinations.record(drafts)
            for path, draft in drafts.items():
                draft.replace(path.resolve())
        except OSError as error:
            raise ArgumentError(f"cannot write {path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    destinations = Destinations()
    destinations.add_file(path)
    write_files({path: text_writer(text)}, destinations)
