"""Reads what the command line names: the program, its sizes, changes to the machine and input arrays."""

import io
import tomllib
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import dace
import numpy as np
from dace.frontend.python.parser import DaceProgram

from softhier.arch import Machine
from softhier.arguments import Signature
from softhier.cli.failing import note
from softhier.errors import ArgumentError, suggestion
from softhier.ir.storage import type_of
from softhier.ir.values import ML_FLOATS, size_of
from softhier.kernel.parsing import defaults_of, original_of, sdfg_of
from softhier.scripts import MODULE, run_script
from softhier.sim.launch import DEFAULT_MAX_CYCLES
from softhier.tile_tasks import TileKernel


@dataclass(frozen=True)
class Loaded:
    sdfg: dace.SDFG
    defaults: dict[str, object] = field(default_factory=dict)  # of the function's arguments
    sizes: dict[str, int] = field(default_factory=dict)  # from a dict named SIZES in its file
    function: DaceProgram | TileKernel | None = None

    def original(self, machine: Machine, sizes: Mapping[str, int]) -> dace.SDFG:
        return original_of(self.function or self.sdfg, self.sdfg, machine, sizes)


def load_program(path: Path, function: str | None) -> Loaded:
    if not path.is_file():
        raise ArgumentError(f"there is no file {path}: give a .py file with a @dace.program function, or a saved SDFG")
    if path.suffix in (".sdfg", ".sdfgz"):
        return Loaded(_load_graph(path))
    if path.suffix != ".py":
        raise ArgumentError(f"{path} is neither a .py nor a .sdfg or .sdfgz file")
    names = run_script(path.absolute())
    sizes = names.get("SIZES")
    programs = {name: value for name, value in names.items() if isinstance(value, DaceProgram | TileKernel)}
    program = _choose(path, programs, function)
    suggested = {str(name): value for name, value in sizes.items()} if isinstance(sizes, dict) else {}
    return Loaded(sdfg_of(program), defaults_of(program), suggested, program)


def _load_graph(path: Path) -> dace.SDFG:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sdfg = dace.SDFG.from_file(str(path))
            sdfg.validate()
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ArgumentError(f"{path} is no valid SDFG ({cause}): save it again with sdfg.save()") from None
    return sdfg


def _choose(
    path: Path, programs: Mapping[str, DaceProgram | TileKernel], function: str | None
) -> DaceProgram | TileKernel:
    if not programs:
        raise ArgumentError(f"{path} has no @dace.program function: put that decorator on the function to compile")
    if function is not None:
        if function not in programs:
            raise ArgumentError(f"{path} has no @dace.program {function}; {suggestion(function, programs)}")
        return programs[function]
    own = {name: found for name, found in programs.items() if found.f.__module__ == MODULE} or programs
    called = {name for found in own.values() for name in found.f.__code__.co_names}
    outermost = [name for name in own if name not in called] or list(own)
    if len(outermost) > 1:
        raise ArgumentError(f"{path} has several programs: choose one of {', '.join(outermost)} with -f NAME")
    return own[outermost[0]]


def grouped(options: Mapping[str, Any], **groups: Any) -> dict[str, Any]:
    """The flags that are fields of one of these dataclasses become one value under its name."""
    rest = {**options, "max_cycles": DEFAULT_MAX_CYCLES if options["max_cycles"] is None else options["max_cycles"]}
    made = {
        name: kind(**{found.name: rest.pop(found.name) for found in fields(kind) if found.name in rest})
        for name, kind in groups.items()
    }
    return rest | made


def _pairs(flag: str, texts: Iterable[str], example: str) -> Iterable[tuple[str, str]]:
    for text in texts:
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise ArgumentError(f"cannot read {flag} {text}: write it as in {flag} {example}")
        yield key, value


def parse_definitions(texts: Iterable[str]) -> dict[str, int]:
    sizes = {}
    for name, value in _pairs("-D", texts, "N=512"):
        try:
            sizes[name] = int(value)
        except ValueError:
            raise ArgumentError(f"-D {name} needs an integer, not {value}") from None
    return sizes


def parse_value(text: str) -> object:
    """TOML, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return {"true": True, "false": False}.get(text.lower(), text)


def parse_changes(texts: Iterable[str]) -> dict[str, object]:
    return {key: parse_value(value) for key, value in _pairs("--set", texts, "mesh.x=8")}


def chosen_sizes(
    signature: Signature, given: Mapping[str, object], defined: Mapping[str, int], suggested: Mapping[str, object]
) -> dict[str, int]:
    """Those of -D and of the given arrays, and then those that the program's file suggests."""
    names = signature.open_sizes | signature.bound_sizes.keys()
    for name in sorted(defined.keys() - names):
        note(f"-D {name} is ignored: the program has no such size")
    sizes = signature.sizes(given, {name: size for name, size in defined.items() if name in names})
    sizes = signature.sizes({name: suggested[name] for name in (names - sizes.keys()) & suggested.keys()}, sizes)
    if missing := sorted(names - sizes.keys()):
        flags = " ".join(f"-D {name}=64" for name in missing)
        raise ArgumentError(f"the program leaves {' and '.join(missing)} open: add a value, as in {flags}")
    return sizes


def _read_array(content: bytes, dtype: str) -> np.ndarray:
    """The format has no names for ml_dtypes' floats, so they come as bare bytes, or as wider floats to be rounded."""
    if dtype not in ML_FLOATS:
        return np.lib.format.read_array(io.BytesIO(content))
    # np.save writes a type for float8_e5m2 that np.load does not know.
    array = np.lib.format.read_array(io.BytesIO(content.replace(b"{'descr': '<f1'", b"{'descr': '|V1'", 1)))
    if array.dtype == np.dtype((np.void, size_of(dtype))):
        return array.view(dtype)
    return array.astype(dtype) if array.dtype.kind == "f" else array


def load_arrays(path: Path, signature: Signature) -> dict[str, np.ndarray]:
    types = {name: type_of(array) for name, array in signature.inputs.items()}
    try:
        with zipfile.ZipFile(path) as archive:
            names = {entry.removesuffix(".npy"): entry for entry in archive.namelist()}
            return {name: _read_array(archive.read(entry), types.get(name, "")) for name, entry in names.items()}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise ArgumentError(
            f"cannot read the inputs {path} ({cause}): write them with np.savez(file, A=A, ...)"
        ) from None
