"""The one rule for where a run may write: never over one of its inputs, nor over somebody else's file in a folder."""

import contextlib
import fcntl
import hashlib
import io
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from softhier.errors import ArgumentError
from softhier.scripts import imported_files

# In each output folder: the SHA-256 and the name of each file that softhier wrote there.
RECEIPT = ".softhier-written"


class Destinations:
    """`inputs` are the files that the run has read, and may still grow. Python's modules count too."""

    def __init__(self, inputs: Collection[Path] = ()) -> None:
        self._inputs = inputs
        self._folders: dict[Path, Path | None] = {}  # by file; None if the user has named the file itself
        self._places: dict[Path, Path] = {}  # The same files, by their paths without links.

    def add_file(self, path: Path | None) -> None:
        """One that the user has named, and so wants replaced."""
        if path:
            self._add(path, None)

    def add_folder(self, folder: Path | None, names: Iterable[str]) -> None:
        """For files whose names softhier chooses."""
        if folder:
            if (receipt := folder / RECEIPT).is_symlink() or (receipt.exists() and not receipt.is_file()):
                raise ArgumentError(f"cannot write {receipt}: it is no ordinary file")
            for path in (folder / name for name in names):
                if self._folders.get(path) != folder:
                    self._add(path, folder)

    def _add(self, path: Path, folder: Path | None) -> None:
        try:
            place = path.resolve()
            self._folders[path] = folder
            self.check(path)
        except (OSError, RuntimeError) as error:  # The second is a loop of links.
            raise ArgumentError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
        for other_place, other in self._places.items():
            if place.is_relative_to(other_place) or other_place.is_relative_to(place):
                raise ArgumentError(f"the outputs {other} and {path} would replace one another: rename one of them")
        self._places[place] = path

    def check(self, path: Path) -> None:
        place, folder = path.resolve(), self._folders[path]
        existing = next(parent for parent in place.parents if parent.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise ArgumentError(f"cannot write {path}: {existing} is no writable folder")
        if not path.exists():
            return
        if not path.is_file():
            raise ArgumentError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'no ordinary file'}")
        own = _identity(path)
        if read := next((other for other in (*self._inputs, *imported_files()) if _identity(other) == own), None):
            remedy = "name another folder" if folder else "name another file"
            raise ArgumentError(f"{path} would replace {read}, which this run reads: {remedy}")
        if folder and not self._is_ours(path, folder):
            raise ArgumentError(
                f"{path} would be replaced, but softhier did not write it, or it has been changed since: "
                "move it away, or name another folder"
            )

    def check_all(self) -> None:
        for path in self._folders:
            self.check(path)

    def _is_ours(self, path: Path, folder: Path) -> bool:
        with contextlib.suppress(OSError), io.FileIO(folder / RECEIPT) as receipt:
            return not path.is_symlink() and _line(path, folder, path) in receipt.readall().splitlines()
        return False

    def record(self, drafts: Mapping[Path, Path]) -> None:
        """Before the drafts are moved to their places, so that an interruption leaves no file unaccounted for."""
        for folder in {folder for path in drafts if (folder := self._folders[path])}:
            new = [_line(path, folder, draft) for path, draft in drafts.items() if self._folders[path] == folder]
            descriptor = os.open(folder / RECEIPT, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            with os.fdopen(descriptor, "r+b") as receipt:
                with contextlib.suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(receipt, fcntl.LOCK_EX)
                kept = [line for line in receipt.read().splitlines() if _still_holds(line, folder)]
                receipt.seek(0)
                receipt.writelines(line + b"\n" for line in dict.fromkeys([*kept, *new]))
                receipt.truncate()


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all links to a file."""
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _line(path: Path, folder: Path, content: Path) -> bytes:
    with io.FileIO(content) as file:  # Unlike `open`, this does not make the file an input of the run.
        return os.fsencode(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.relative_to(folder)}")


def _still_holds(line: bytes, folder: Path) -> bool:
    path = folder / os.fsdecode(line.partition(b"  ")[2])
    with contextlib.suppress(OSError, ValueError):
        return path.is_file() and _line(path, folder, path) == line
    return False
