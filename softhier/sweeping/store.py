"""Finished points, by their content."""

import os
import tempfile
from pathlib import Path

from softhier.errors import ArgumentError
from softhier.sweeping.point import Point, Result


class Store:
    """Several sweeps may share it at a time."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise ArgumentError(f"cannot write {folder} ({error.strerror}): name another folder with --store") from None
        self.folder = folder

    def get(self, point: Point) -> Result | None:
        """None for a damaged entry too."""
        try:
            return Result.model_validate_json((self.folder / f"{point.key}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def put(self, point: Point, result: Result) -> None:
        """A failure says nothing about the point, so that is tried again the next time."""
        if result.status == "failed":
            return
        try:
            with tempfile.NamedTemporaryFile("wb", dir=self.folder, suffix=".draft", delete=False) as draft:
                draft.write(result.model_dump_json().encode())
                os.fchmod(draft.fileno(), self.folder.stat().st_mode & 0o666)
            Path(draft.name).replace(self.folder / f"{point.key}.json")
        except OSError as error:
            raise ArgumentError(f"cannot write to {self.folder}: {error.strerror}") from None
