"""One point of a sweep: all that its result depends on, and how that is worked out."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import json
import tempfile
from pathlib import Path
from typing import Any, Literal

import dace
import numpy as np
from pydantic import BaseModel

import softhier
from softhier.arch import Machine
from softhier.arguments import Signature
from softhier.errors import SoftHierError, ToolchainError
from softhier.execution import Executable
from softhier.ir.target import find_target
from softhier.kernel.parsing import typed
from softhier.kernel.verifying import Verifier
from softhier.pipeline import format_pipeline
from softhier.plugins import plugins
from softhier.searching.request import Request
from softhier.sim import Settings

FORMAT_VERSION = 1  # of stored results, and of the CSV
_DECIDING_LIBRARIES = "dace", "numpy", "sympy", "networkx", "ml_dtypes"


class Result(BaseModel):
    format: Literal[1] = 1
    status: Literal["ok", "refused", "mismatch", "failed"]  # The last is the host's fault, or softhier's.
    reason: str = ""
    verified: bool | None = None
    report: dict[str, Any] = {}


@functools.cache
def code_fingerprint() -> str:
    """Of softhier's sources, so that no change to a pass or to the simulator is answered from the store."""
    root = Path(softhier.__file__).parent
    folders = root, root / "transformations", root / "codegen"  # The last two may be links.
    files = {
        path.relative_to(root) for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".c", ".h")
    }
    digest = hashlib.sha256(repr(list(map(importlib.metadata.version, _DECIDING_LIBRARIES))).encode())
    for path in sorted(files):
        digest.update(f"{path}\0".encode() + (root / path).read_bytes())
    return digest.hexdigest()


def plugin_source(dataflow: str | None) -> str | None:
    module = dataflow and (found := plugins("dataflows").get(dataflow)) and importlib.import_module(found.module)
    return inspect.getsource(module) if module else None


def graph_text(sdfg: dace.SDFG) -> str:
    """The same in every process, which DaCe's random identifiers are not."""

    def stable(entries: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in entries if key not in ("guid", "hash") or not isinstance(value, str)}

    return json.dumps(json.loads(dace.serialize.dumps(sdfg.to_json()), object_pairs_hook=stable))


class Point(BaseModel):
    """It names no file, so any host can work it out."""

    code: str
    graph: str
    defaults: dict[str, str]  # the function's, each as the text of a NumPy type and its bytes
    machine: Machine
    sizes: dict[str, int]
    request: Request
    dataflow_source: str | None  # of the file that the request's dataflow is in
    plugin_source: str | None = None  # of the module that it is in, if a package adds it
    timing_only: bool
    max_cycles: int

    @property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def result(self) -> Result:
        if (self.code, self.plugin_source) != (code_fingerprint(), plugin_source(self.request.dataflow)):
            return Result(
                status="failed", reason="the worker has other versions of softhier, its plug-ins or libraries"
            )
        try:
            with tempfile.TemporaryDirectory(prefix="softhier-") as folder:
                return self._run(Path(folder))
        except (ToolchainError, MemoryError, OSError) as error:
            return Result(status="failed", reason=str(error) or "the host is out of memory")
        except SoftHierError as error:
            is_hosts = "crashed" in str(error) or "the host" in str(error)
            return Result(status="failed" if is_hosts else "refused", reason=str(error))
        except Exception as error:
            return Result(status="failed", reason=f"{type(error).__name__} in softhier: {error}")

    def _run(self, folder: Path) -> Result:
        request, original = self.request, dace.SDFG.from_json(json.loads(self.graph))
        if self.dataflow_source is not None and request.dataflow:
            (folder / "dataflow.py").write_text(self.dataflow_source, "utf-8")
            request = dataclasses.replace(
                request, dataflow=f"{folder}/dataflow.py:{request.dataflow.rpartition(':')[2]}"
            )
        original.symbols.update(
            {name: dace.int64 for name in self.sizes if name not in original.arrays and not find_target(original)}
        )
        given = {name: _decoded(text) for name, text in self.defaults.items() if name not in self.sizes}
        mapped = request.mapped(original, self.machine, self.sizes, given, self.max_cycles, 1, False)
        pipeline = format_pipeline(mapped.steps).replace(request.dataflow or "", self.request.dataflow or "")
        executable = Executable(mapped.sdfg, pipeline)
        signature, settings = Signature(mapped.sdfg), Settings(self.max_cycles)
        if self.timing_only:
            inputs = signature.made_up(given, self.sizes) if executable.needs_values else None
            return Result(status="ok", report=dataclasses.asdict(executable.run(inputs, settings)[1]))
        verifier = Verifier(typed(original, (), given), original, mapped.sdfg, self.sizes)
        outputs, report = executable.run(verifier.inputs, settings)
        if mismatch := verifier.compare(mapped.sdfg, settings, outputs).mismatch:
            return Result(status="mismatch", reason=mismatch, verified=False)
        return Result(status="ok", verified=True, report=dataclasses.asdict(report))


def encoded(value: object) -> str:
    array = np.asarray(value)
    return json.dumps([array.dtype.name, array.shape, array.tobytes().hex()])


def _decoded(text: str) -> np.ndarray:
    dtype, shape, content = json.loads(text)
    return np.frombuffer(bytes.fromhex(content), dtype).reshape(shape)
