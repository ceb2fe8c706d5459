"""Hands the simulator its machine and the contents of HBM, and takes back the results and the counters."""

import json
import math
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from softhier.arch import Machine
from softhier.errors import SimulationError
from softhier.sim.build import build_simulator

_EDGES = ["west", "north", "east", "south"]
_PAGE = 4096


@dataclass(frozen=True)
class HbmArray:
    controller: int
    offset: int
    shape: tuple[int, ...]
    dtype: str

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Counters:
    """What the simulator counted, over all clusters. docs/command-line.md defines each field."""

    cycles: int
    mmu_macs: int
    mmu_utilization: float
    vector_ops: int
    scalar_ops: int
    hbm_read_bytes: int
    hbm_write_bytes: int
    stream_bytes: int
    barriers: int
    memory_bytes: dict[str, int]
    l1_peak_bytes: int
    clusters_used: int


def simulate(
    code: str,
    machine: Machine,
    arrays: Mapping[str, HbmArray],
    inputs: Mapping[str, np.ndarray] | None,
    wanted: Sequence[str] = (),
) -> tuple[dict[str, np.ndarray], Counters]:
    """Runs the C program and gives the wanted arrays as they end up. Without `inputs`, it only takes the time."""
    executable = build_simulator(code)
    used = [
        max((a.end for a in arrays.values() if a.controller == c), default=0) for c in range(len(machine.controllers))
    ]
    starts = [sum(size // _PAGE + 1 for size in used[:count]) * _PAGE for count in range(len(used) + 1)]
    with tempfile.TemporaryDirectory(prefix="softhier-") as folder:
        description, image = Path(folder, "machine"), Path(folder, "hbm")
        description.write_text("\n".join(_machine_lines(machine, starts, used, timing_only=inputs is None)) + "\n")
        with image.open("w+b") as file:
            if inputs is not None:
                file.truncate(starts[-1])
            for name, values in (inputs or {}).items():
                file.seek(starts[arrays[name].controller] + arrays[name].offset)
                file.write(np.ascontiguousarray(values, dtype=arrays[name].dtype).data)

        done = subprocess.run([executable, description, image], capture_output=True, text=True, errors="replace")
        if done.returncode < 0:
            raise SimulationError(f"the simulated program crashed: {signal.strsignal(-done.returncode)}")
        if done.returncode:
            raise SimulationError(f"the simulator stopped: {done.stderr.strip()}")

        def fetch(array: HbmArray) -> np.ndarray:
            offset = starts[array.controller] + array.offset
            return np.fromfile(image, array.dtype, math.prod(array.shape), offset=offset).reshape(array.shape)

        return {name: fetch(arrays[name]) for name in wanted}, Counters(**json.loads(done.stdout))


def _machine_lines(machine: Machine, starts: Sequence[int], used: Sequence[int], timing_only: bool) -> Iterator[str]:
    yield f"timing_only {int(timing_only)}"
    for section, table in machine.model_dump().items():
        for key, value in table.items() if isinstance(table, dict) else ():
            if isinstance(value, int | float):
                yield f"{section}_{key} {value + 0}"
    for operand, entry in machine.mmu.formats.items() if machine.mmu else ():
        yield from (f"mmu_format {operand} {accumulator} {entry.rate}" for accumulator in entry.accumulators)
    for controller, start, size in zip(machine.controllers, starts, used, strict=False):
        yield f"controller {_EDGES.index(controller.edge)} {controller.nodes[0]} {controller.nodes[-1]} {start} {size}"
