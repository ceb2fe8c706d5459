"""The code behind a user's dataflow: what a worker must be sent, and what it must have installed."""

import ast
import contextlib
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from softhier.plugins import plugins
from softhier.scripts import recording_reads
from softhier.transformations.bsp.wishes import reload_dataflow

LIBRARIES = "dace", "numpy", "sympy", "networkx", "ml_dtypes"  # whose versions can change a result


class Sources(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    files: dict[str, bytes] = {}  # the dataflow's own, and those that it uses from its folder, by their paths there
    packages: dict[str, str] = {}  # the checksum of each package that it imports from elsewhere
    data: dict[str, str] = {}  # the checksum of each file that it reads from elsewhere

    def unpack(self, folder: Path) -> None:
        """Also forgets the modules that were imported from the originals, which may have been other versions."""
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        own = {Path(name).parts[0].removesuffix(".py") for name in self.files if name.endswith(".py")}
        for module in [module for module in sys.modules if module.partition(".")[0] in own - _known_modules()]:
            del sys.modules[module]


def sources_of(dataflow: str | None) -> Sources:
    if dataflow is None:
        return Sources()
    with recording_reads() as read:
        reload_dataflow(dataflow)
    if plugin := plugins("dataflows").get(dataflow):
        root, waiting, packages = None, [], [plugin.module.partition(".")[0]]
    elif file := dataflow.rpartition(":")[0]:
        root, waiting, packages = Path(file).absolute().parent, [Path(file).absolute()], []
    else:
        return Sources()

    sources, seen = Sources(), _known_modules()
    while waiting or packages:
        if waiting:
            path = waiting.pop()
            packages += _imports_of(path)
            if root and path.is_relative_to(root):
                sources.files[str(path.relative_to(root))] = path.read_bytes()
        elif (package := packages.pop()) not in seen and (found := _files_of(package)):
            seen.add(package)
            if not (root and (root / package in found[0].parents or found[0].parent == root)):
                sources.packages[package] = checksum_of(package)
                if _is_installed(found[0]) and not (plugin and plugin.module.partition(".")[0] == package):
                    continue
            waiting += found
    for path in sorted(path for path in read if path.is_file() and not _is_installed(path)):
        if root and path.is_relative_to(root) and ".." not in path.relative_to(root).parts:
            sources.files[str(path.relative_to(root))] = path.read_bytes()
        else:
            sources.data[str(path)] = hashlib.sha256(path.read_bytes()).hexdigest()
    return Sources(**{name: dict(sorted(table.items())) for name, table in sources})


def checksum_of(package: str) -> str:
    return checksum(path.read_bytes() for path in _files_of(package))


def checksum(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in contents)).hexdigest()


def _known_modules() -> set[str]:
    return {*sys.stdlib_module_names, *LIBRARIES, "softhier"}


def _is_installed(path: Path) -> bool:
    return any(path.is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))


def _files_of(package: str) -> list[Path]:
    """None if it cannot be imported."""
    with contextlib.suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(package)) and spec.submodule_search_locations:
            return [path for folder in spec.submodule_search_locations for path in sorted(Path(folder).rglob("*.py"))]
        return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []
    return []


def _imports_of(path: Path) -> Iterator[str]:
    """Also those inside functions, which have not run yet."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
