"""Reading machines from presets and TOML files, with single keys changed."""

import functools
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast, get_args

from pydantic import BaseModel, ValidationError

from softhier.arch import flex
from softhier.arch.components import Scratchpad
from softhier.arch.energy import PRICE_KINDS, EnergyTable
from softhier.arch.machine import FORMAT_VERSION, Machine
from softhier.errors import MachineError, UnknownKeyError, suggestion
from softhier.plugins import load_plugin, plugin_error, plugins

DEFAULT_PRESET = "generic-4x4"
_PRESETS = Path(__file__).with_name("presets")

# Finds a size with a unit but no quotes, as in `bytes = 384 KiB`. That is not valid TOML, but people type it.
_BARE_SIZE = re.compile(r"""("[^"\n]*"|'[^'\n]*'|#.*)|(?<==)[ \t]*([0-9][0-9_.]*[ \t]*[KMGTkmgt]?[iI]?[Bb])\b""")

Table = dict[str, Any]
Layer = tuple[str, Table]  # a file's name, and what it sets


def preset_names() -> list[str]:
    return sorted({*(path.stem for path in _PRESETS.glob("*.toml")), *plugins("presets")})


def load_machine(
    arch: str | os.PathLike[str] | Machine = DEFAULT_PRESET, changes: Mapping[str, object] | None = None
) -> Machine:
    """Reads and validates a machine.

    `arch` is a preset's name, the path of a TOML file or of SoftHier's `flex_cluster_arch.py`, or a `Machine`.
    `changes` maps dotted keys to new values, as in `{"mesh.x": 8, "l1.bytes": "1 MiB"}`. The value False removes a
    unit, as in `{"vector": False}`.

    Raises MachineError if the machine cannot be read or is not valid. The message names the file and the key.
    """
    if isinstance(arch, Machine):
        layers = [(arch.name, arch.model_dump())]
    elif not isinstance(arch, str | os.PathLike):
        raise MachineError(f"a machine is a preset's name, a TOML file or a Machine, not {arch!r}")
    else:
        layers = _read(_locate(os.fspath(arch), Path()), ())
    origin = layers[-1][0]
    for key, value in (changes or {}).items():
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append((f"{origin}, as changed", cast(Table, value)))
    table = functools.reduce(_merged, (table for _, table in layers))
    try:
        return Machine.model_validate({key: value for key, value in table.items() if not _is_absent(key, value)})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        unknown = [error_details for error_details in error.errors() if error_details["type"] == "extra_forbidden"]
        if not unknown and (unit := _unit_from_nothing(layers, error)):
            raise MachineError(
                f"{layers[-1][0]}: the machine has no {unit}, so one key of it cannot be changed. Start from a "
                f"machine that has one, or set all of its keys: `softhier-machines {DEFAULT_PRESET} --toml` lists them"
            ) from None
        by_file: dict[str, list[str]] = {}
        for problem in unknown or error.errors():
            by_file.setdefault(_culprit(layers, problem), []).append(_explain(problem))
        message = "\n".join(f"{name}: {'; '.join(texts)}" for name, texts in by_file.items())
        raise (UnknownKeyError if unknown else MachineError)(message) from None


def _culprit(layers: list[Layer], problem: Mapping[str, Any]) -> str:
    """Names the file to blame for a problem: the last one that sets its key, or the longest prefix of that key."""
    key = problem["loc"] or re.split(r"[. ]", str(problem["ctx"]["error"]))[:1]

    def depth(table: Any, parts: Sequence[object]) -> int:
        return 1 + depth(table[parts[0]], parts[1:]) if parts and isinstance(table, dict) and parts[0] in table else 0

    own = [layer for layer in layers if layer[0] not in preset_names()] or layers
    return max(reversed(own), key=lambda layer: depth(layer[1], key))[0]


def _unit_from_nothing(layers: Sequence[Layer], error: ValidationError) -> str | None:
    """Finds a unit that one layer has removed, and of which a later layer sets only some keys."""
    incomplete = (str(problem["loc"][0]) for problem in error.errors() if problem["type"] == "missing")
    return next((unit for unit in incomplete if any(table.get(unit) is False for _, table in layers)), None)


def _locate(arch: str, folder: Path) -> Path:
    if arch in preset_names():
        if (own := _PRESETS / f"{arch}.toml").is_file():
            return own
        if not isinstance(added := load_plugin("presets", arch), str | os.PathLike) or not Path(added).is_file():
            raise plugin_error("presets", arch, "is no path of a machine file")
        return Path(added)
    if (folder / arch).is_file():
        return folder / arch
    raise MachineError(f"{arch} is neither a machine file nor a preset; {suggestion(arch, preset_names())}")


def _read(path: Path, extended_by: tuple[Path, ...]) -> list[Layer]:
    """Gives the layers of a machine file: first the files that it extends, and then the file itself."""
    if path.resolve() in extended_by:
        raise MachineError(f"{path} extends itself")
    if path.suffix == ".py":
        real = _read(_PRESETS / "softhier-4x4.toml", ())
        table = flex.table_of(flex.read_attributes(path), str(path))
        return [*real, (str(path), table | {"name": path.stem, "description": ""})]
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(_BARE_SIZE.sub(lambda found: found[1] or f' "{found[2]}"', text))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise MachineError(f"{path} cannot be read as TOML in UTF-8: {error}") from None
    if type(table.get("format", FORMAT_VERSION)) is not int:
        raise MachineError(f"{path}: format must be a whole number without quotes, as in `format = {FORMAT_VERSION}`")
    if table.get("format", FORMAT_VERSION) not in range(1, FORMAT_VERSION + 1):
        raise MachineError(
            f"{path} has format {table['format']!r}, but this softhier reads formats 1 to {FORMAT_VERSION}"
        )
    layer = path.stem if path.parent == _PRESETS else str(path), {"name": path.stem, "description": ""} | table
    if "extends" not in table:
        return [layer]
    try:
        base = _locate(str(layer[1].pop("extends")), path.parent)
    except MachineError as error:
        raise MachineError(f"{path}: in extends, {error}") from None
    return [*_read(base, (*extended_by, path.resolve())), layer]


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and changes is False:  # as in `vector = false`, since TOML has no null
        return None
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    merged = base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _is_absent(key: str, value: object) -> bool:
    """Whether the entry only says that an optional unit is missing, as `mmu = false` does where none is inherited."""
    return value is False and key in Machine.model_fields and Machine.model_fields[key].default is None


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)[:1]):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, f"{prefix}{name}.")


def _keys_beside(location: Sequence[object]) -> list[str]:
    if len(location) == 3 and location[0] == "buffers":
        return list(_keys(Scratchpad, f"buffers.{location[1]}."))
    if PRICE_KINDS[1] in location:
        return list(_keys(EnergyTable, ".".join(map(str, location[:-2])) + "."))
    return ["extends", *_keys(Machine)]


def _explain(problem: Mapping[str, Any]) -> str:
    key, given = ".".join(str(part) for part in problem["loc"] if part not in ("[key]", *PRICE_KINDS)), problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            while isinstance(given, dict) and len(given) == 1:
                ((inner, given),) = given.items()
                key += f".{inner}"
            return f"unknown key {key}; {suggestion(key, _keys_beside(problem['loc']))}"
        case "missing":
            return f'{key} is missing (set it, or start the file with extends = "{DEFAULT_PRESET}")'
        case "value_error":
            return (f"in {key}, " if key else "") + str(problem["ctx"]["error"])
    return f"{key} {problem['msg'].removeprefix('Input ')}, not {given!r}"
