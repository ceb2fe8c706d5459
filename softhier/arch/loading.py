"""Reading machines from presets and TOML files, with single keys changed."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from softhier.arch import flex
from softhier.arch.machine import FORMAT_VERSION, Machine
from softhier.errors import MachineError, suggestion

DEFAULT_PRESET = "generic-4x4"
_PRESETS = Path(__file__).with_name("presets")

Table = dict[str, Any]


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load_machine(
    arch: str | os.PathLike[str] | Machine = DEFAULT_PRESET, changes: Mapping[str, object] | None = None
) -> Machine:
    """A preset, a TOML file or a flex_cluster_arch.py as a machine, with `changes` such as `{"mesh.x": 8}` made."""
    if isinstance(arch, Machine):
        table, origin = arch.model_dump(), arch.name
    elif not isinstance(arch, str | os.PathLike):
        raise MachineError(f"a machine is a preset's name, a TOML file or a Machine, not {arch!r}")
    else:
        table, origin = _read(_locate(os.fspath(arch), Path()), ()), os.fspath(arch)
    for key, value in (changes or {}).items():
        for part in reversed(key.split(".")):
            value = {part: value}
        table = _merged(table, value)
    try:
        return Machine.model_validate(table)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        problems = [found for found in error.errors() if found["type"] == "extra_forbidden"] or error.errors()
        raise MachineError(f"{origin}: " + "; ".join(map(_explain, problems))) from None


def _locate(arch: str, folder: Path) -> Path:
    if arch in preset_names():
        return _PRESETS / f"{arch}.toml"
    if (folder / arch).is_file():
        return folder / arch
    raise MachineError(f"{arch} is neither a machine file nor a preset; {suggestion(arch, preset_names())}")


def _read(path: Path, extended_by: tuple[Path, ...]) -> Table:
    if path.resolve() in extended_by:
        raise MachineError(f"{path} extends itself")
    if path.suffix == ".py":
        real = _read(_PRESETS / "softhier-4x4.toml", ())
        return _merged(real, flex.table_of(flex.read_attributes(path), str(path)) | {"name": path.stem})
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise MachineError(f"{path} cannot be read as TOML in UTF-8: {error}") from None
    if table.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise MachineError(f"{path} has format {table['format']!r}, but this softhier reads format {FORMAT_VERSION}")
    table.setdefault("name", path.stem)
    if "extends" not in table:
        return table
    base = _locate(str(table.pop("extends")), path.parent)
    return _merged(_read(base, (*extended_by, path.resolve())), table)


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and changes is False:  # as in `vector = false`, since TOML has no null
        return None
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)[:1]):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, f"{prefix}{name}.")


def _explain(problem: Mapping[str, Any]) -> str:
    key, given = ".".join(str(part) for part in problem["loc"] if part != "[key]"), problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            while isinstance(given, dict) and len(given) == 1:
                ((inner, given),) = given.items()
                key += f".{inner}"
            return f"unknown key {key}; {suggestion(key, _keys(Machine))}"
        case "missing":
            return f'{key} is missing (set it, or start the file with extends = "{DEFAULT_PRESET}")'
        case "value_error":
            return (f"in {key}, " if key else "") + str(problem["ctx"]["error"])
    return f"{key} {problem['msg'].removeprefix('Input ')}, not {given!r}"
