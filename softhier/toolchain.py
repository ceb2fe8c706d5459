"""The host's compilers, and the cache of what they build."""

import hashlib
import os
import platform
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from softhier.errors import ToolchainError

_COMPILERS = {"C": ("CC", ("cc", "gcc", "clang")), "C++": ("CXX", ("c++", "g++", "clang++"))}


def find_compiler(language: str) -> list[str]:
    """The command that compiles "C" or "C++": the one named by CC or CXX, or else the first on the PATH."""
    variable, usual = _COMPILERS[language]
    if chosen := shlex.split(os.environ.get(variable, "")):
        if not shutil.which(chosen[0]):
            raise ToolchainError(
                f"{variable} names the {language} compiler {chosen[0]}, which does not exist: "
                f"install it (apt install g++) or unset {variable}"
            )
        return chosen
    for name in usual:
        if path := shutil.which(name):
            return [path]
    raise ToolchainError(f"no {language} compiler found: install gcc and g++ (apt install g++, dnf install gcc-c++)")


def cache_root() -> Path:
    if chosen := os.environ.get("SOFTHIER_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "softhier"


def cached(kind: str, content: Iterable[str], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for this content. It is built at most once, and appears whole or not at all."""
    # Code is tuned for the host's processor, and a home folder may be shared between hosts.
    key = hashlib.sha256("\0".join([platform.node(), platform.machine(), *content]).encode()).hexdigest()[:24]
    entry = cache_root() / kind / key
    if entry.is_dir():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=entry.parent))
    except OSError as error:
        raise ToolchainError(
            f"cannot write the cache {cache_root()} ({error.strerror}): set SOFTHIER_CACHE to a writable folder"
        ) from None
    try:
        build(draft)
        try:
            draft.rename(entry)
        except OSError:
            if not entry.is_dir():  # Otherwise a concurrent run finished the same entry first.
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return entry
