"""Saves and loads a graph together with its model's weights."""

import os
from collections.abc import Callable
from pathlib import Path

import dace

from softhier.errors import ArgumentError
from softhier.processes import quietly
from softhier.sdfg.descriptors import is_weight
from softhier.sdfg.weights import read_weights, weights_file, write_weights


def graph_writers(sdfg: dace.SDFG, path: Path) -> dict[Path, Callable[[Path], object]]:
    """For each file, what writes it."""
    writers: dict[Path, Callable[[Path], object]] = {
        path: lambda draft: sdfg.save(str(draft), compress=path.suffix == ".sdfgz")
    }
    if any(map(is_weight, sdfg.arrays.values())):
        writers[weights_file(path)] = lambda draft: write_weights(sdfg, draft)
    return writers


def load_sdfg(file: str | os.PathLike[str]) -> dace.SDFG:
    """A saved graph. That of a model gets its weights from the file beside it, if there is one."""
    path = Path(file)
    try:
        with quietly():
            sdfg = dace.SDFG.from_file(str(path))
            sdfg.validate()
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ArgumentError(f"{path} is no valid SDFG ({cause}): save it again with sdfg.save()") from None
    if any(map(is_weight, sdfg.arrays.values())) and weights_file(path).is_file():
        read_weights(sdfg, weights_file(path))
    return sdfg
