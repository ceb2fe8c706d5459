"""Hands the simulator its machine and the contents of HBM, and takes back the results and the counters."""

import contextlib
import functools
import json
import operator
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, get_args

import numpy as np

from softhier.arch import Machine
from softhier.arch.components import Compression, Sparsity
from softhier.arch.energy import Statistic
from softhier.arch.machine import MOST_BUFFERS
from softhier.errors import ArgumentError, BadIndexError, CycleLimitError, HostError, SimulationError
from softhier.processes import file_in_memory, path_of
from softhier.sim.build import build_simulator
from softhier.sim.hbm import Hbm
from softhier.sim.image import HbmArray, Image
from softhier.sim.ledger import Actions, Ledger
from softhier.sim.timeline import Timeline, Wanted

_EDGES = ["west", "north", "east", "south"]
_ERRORS = {3: BadIndexError, 4: HostError, 5: CycleLimitError}  # by the simulator's exit code
DEFAULT_MAX_CYCLES = 10**10


@dataclass(frozen=True)
class Counters:
    """What the simulator counted, over all clusters. docs/command-line.md defines each field."""

    cycles: int  # from the launch until the last result is in HBM
    mmu_macs: int  # multiply-adds on the matrix units
    mmu_utilization: float  # the share of the matrix units' peak that those reach
    vector_ops: int  # operations on data elements, on the vector units
    scalar_ops: int  # the same, on the scalar cores
    hbm_read_bytes: int  # read from HBM
    hbm_write_bytes: int  # written to HBM
    stream_bytes: int  # delivered from one cluster to another
    barriers: int  # that each cluster passed
    memory_bytes: dict[str, int]  # read and written, by memory
    l1_peak_bytes: int  # the most that any cluster needs
    clusters_used: int  # that computed anything
    actions: Actions  # the counts that energy follows from


@dataclass(frozen=True)
class Settings:
    max_cycles: int = DEFAULT_MAX_CYCLES
    perturb: int | None = None  # the seed of random delays, which must not change any result
    progress: Callable[[int], None] | None = None  # is given the simulated cycle each second
    timeline: Wanted | None = None

    def __post_init__(self) -> None:
        for name, value, least in (("max_cycles", self.max_cycles, 1), ("perturb", self.perturb or 0, 0)):
            if not isinstance(value, int | np.integer) or not least <= value < 2**62:
                raise ArgumentError(f"{name} must be an integer from {least} up to 2^62, not {value!r}")


class KernelTime(NamedTuple):
    cycles: int  # of the cluster that spent most on the kernel
    clusters: int  # that computed for it
    unit_cycles: int  # that the units of all those worked for it


@dataclass(frozen=True)
class Run:
    arrays: dict[str, np.ndarray]
    counters: Counters
    timer_cycles: int  # from sh_start_timer() to sh_stop_timer()
    events: int
    met_faults: int  # those of RedMulE that have changed a number, one bit for each, if the C has asked for any
    host_kib: int  # the simulator's peak memory
    profile: list[KernelTime]
    ledgers: list[Ledger]  # of each part, after one for what belongs to none
    timeline: Timeline | None


def simulate(
    code: str,
    machine: Machine,
    arrays: Mapping[str, HbmArray],
    hbm: Hbm | None,
    wanted: Sequence[str] = (),
    settings: Settings | None = None,
    kernel_of_line: Sequence[int] = (),
    costs: Mapping[str, int] | None = None,
    part_of_kernel: Sequence[int] = (),
) -> Run:
    """Runs the C program and gives the wanted arrays as they end up. Without an `hbm`, it only takes the time.

    `costs` has the instructions of the program's own operations. Kernels and parts count from 1.
    """
    routines: dict[Any, int] = dict(machine.vector.routines.items()) if machine.vector else {}
    settings, controllers = settings or Settings(), len(machine.controllers)
    image = hbm.image if hbm else Image(controllers, arrays.values())
    with contextlib.ExitStack() as stack:
        # None of the files has a name, so nothing is left of them if this process is killed.
        program = stack.enter_context(file_in_memory(build_simulator(code)))
        description = stack.enter_context(tempfile.TemporaryFile())
        memory = hbm.file if hbm else stack.enter_context(tempfile.TemporaryFile())
        recorded = stack.enter_context(tempfile.TemporaryFile())
        lines = [
            *_machine_lines(machine, image.starts, image.used),
            *(
                f"input {at} {array.offset} {array.end}"
                for array in arrays.values()
                if array.is_input
                for at in array.controllers
            ),
            *(f"routine {name} {count}" for name, count in {**routines, **(costs or {})}.items()),
            *(f"kernel_of_line {number}" for number in kernel_of_line),
            *(f"part_of_kernel {number}" for number in part_of_kernel),
            f"timing_only {int(hbm is None)}",
            f"cycle_limit {settings.max_cycles}",
            f"perturbation {-1 if settings.perturb is None else settings.perturb}",
            *(settings.timeline.lines() if settings.timeline else ()),
        ]
        path_of(description).write_text("\n".join(lines) + "\n")
        try:
            counts = _run((program, description, memory, recorded), settings.progress)
        except SimulationError as fault:
            fault.cells = {name: image.read(arrays[name]).item() for name in wanted if arrays[name].shape == (1,)}
            raise
        ledgers, timeline = list(map(Ledger.of, counts.pop("ledgers"))), None
        if settings.timeline:
            timeline = Timeline.read(path_of(recorded), settings.timeline, machine.mesh.clusters, len(ledgers))
        of_run = {name: counts.pop(name) for name in ("timer_cycles", "events", "met_faults", "host_kib")}
        of_run["profile"] = [KernelTime(*own) for own in counts.pop("profile")]
        results = {name: image.read(arrays[name]) for name in wanted}
        return Run(results, _counters(machine, counts, ledgers), ledgers=ledgers, timeline=timeline, **of_run)


def _counters(machine: Machine, counts: dict[str, Any], ledgers: Sequence[Ledger]) -> Counters:
    actions = functools.reduce(operator.add, (ledger.actions for ledger in ledgers))
    at_peak = sum(ledger.mmu_peak_cycles for ledger in ledgers) / machine.mesh.clusters
    return Counters(
        **counts,
        mmu_macs=sum(actions.mmu_macs.values()),
        mmu_utilization=at_peak / max(1, counts["cycles"]),
        scalar_ops=actions.scalar_ops,
        memory_bytes=actions.memory_bytes,
        actions=actions,
    )


def _run(files: Sequence[IO[bytes]], progress: Callable[[int], None] | None) -> dict[str, Any]:
    """The first file is the executable, and the others are its arguments."""
    command, inherited = list(map(path_of, files)), [file.fileno() for file in files]
    with file_in_memory() as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, pass_fds=inherited) as process:
            line = ""
            try:
                for line in process.stdout or ():
                    if progress and line.startswith("cycle "):
                        progress(int(line.split()[1]))
            except BaseException:
                process.kill()  # Ctrl-C in a notebook reaches only this process.
                process.wait()
                raise
        complaint = path_of(log).read_text(errors="replace").strip()
    if process.returncode < 0:
        raise HostError(f"the simulated program crashed: {signal.strsignal(-process.returncode)}")
    if process.returncode:
        raise _ERRORS.get(process.returncode, SimulationError)(f"the simulator stopped: {complaint}")
    return json.loads(line)


def _machine_lines(machine: Machine, starts: Sequence[int], used: Sequence[int]) -> Iterator[str]:
    for section, table in machine.model_dump(exclude={"flex", "energy", "area"}).items():
        for key, value in table.items() if isinstance(table, dict) else ():
            if isinstance(value, int | float):
                yield f"{section}_{key} {value + 0}"
    numbers = {name: number for number, name in enumerate(machine.scratchpads)} | {"hbm": 1 + MOST_BUFFERS}
    for name, memory in machine.scratchpads.items():
        yield f"memory {name} {memory.bytes} {memory.bytes_per_cycle} {memory.reserved_bytes}"
    yield from (f"route {numbers[source]} {numbers[destination]}" for source, destination in machine.routes)
    yield from (f"mmu_{purpose} {numbers[memory]}" for purpose, memory in (machine.mmu.memories if machine.mmu else ()))
    yield f"vector_memory {numbers[machine.vector_memory]}"
    yield f"mmu_sparsity {get_args(Sparsity).index(machine.mmu.sparsity) if machine.mmu else 0}"
    yield f"dma_compression {get_args(Compression).index(machine.dma.compression)}"
    for action, table in machine.energy_tables.items():
        kind, _, subject = action.partition(".")
        which, statistic = (
            numbers[subject] if kind == "memory_byte" else subject,
            get_args(Statistic).index(table.statistic),
        )
        points = " ".join(f"{at} {pj}" for at, pj in zip(table.at, table.pj, strict=True))
        yield f"energy_table {kind} {which} {action} {statistic} {len(table.at)} {points}"
    for operand, entry in machine.mmu.formats.items() if machine.mmu else ():
        yield from (f"mmu_format {operand} {accumulator} {entry.rate}" for accumulator in entry.accumulators)
    for controller, start, size in zip(machine.controllers, starts, used, strict=False):
        yield f"controller {_EDGES.index(controller.edge)} {controller.nodes[0]} {controller.nodes[-1]} {start} {size}"
