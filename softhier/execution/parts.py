"""Brings together what the compiler and the simulator know about each part of a run."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from softhier.arch import Machine
from softhier.execution.advice import Circumstances
from softhier.execution.profile import reported_kernels, reported_parts
from softhier.execution.roofline import Roofline, bounds_of, roofline, vector_bytes_per_cycle
from softhier.ir.arrays import Array
from softhier.ir.blocks import CONTROL, Leaf, Statement
from softhier.ir.program import Program
from softhier.ir.ranges import bounds
from softhier.ir.values import Operation, is_float, parts, size_of
from softhier.ir.walking import sites
from softhier.sdfg.notes import Widening
from softhier.sim import Run
from softhier.sim.ledger import Ledger
from softhier.transformations.analysis.products import needs_the_mmu


@dataclass(frozen=True)
class PartRun:
    """Kernels that ran as one, and what they took."""

    kernels: list[Statement]
    unit_cycles: list[int]  # that the units worked for each kernel
    ledger: Ledger
    layers: int  # the equal layers that it stands for in a loop
    floor: float
    weight_bytes: list[int]  # of each of a model's constants that it loads
    roofline: Roofline
    widenings: list[Widening]

    @functools.cached_property
    def main(self) -> Statement:
        return _main(self.kernels, self.unit_cycles)

    @property
    def kernel_cycles(self) -> list[tuple[Statement, float]]:
        """Fused kernels overlap, so each gets a share of the part's cycles by the time that units worked for it."""
        weights = self.unit_cycles if any(self.unit_cycles) else [1] * len(self.kernels)
        each = self.ledger.elapsed_cycles / sum(weights)
        return [(kernel, each * weight) for kernel, weight in zip(self.kernels, weights, strict=True)]


def format_of(kernel: Statement) -> str:
    """That of a product's factors on the MMU. Otherwise it is the widest that the kernel computes in, floats first."""
    values = [part for part in parts(kernel.value) if kernel.unit != "mmu" or not getattr(part, "operands", ())]
    return max((part.dtype for part in values), key=lambda dtype: (is_float(dtype), size_of(dtype)))


def why_slow(program: Program, kernel: Statement) -> str | None:
    """The reasons why the kernel is on no faster unit, or on one cluster."""
    declined, steps = program.target.kernels[kernel.name].declined, []
    if kernel.unit in ("scalar", "vector") and _sums_products(kernel):
        steps.append("to-mmu")
    if kernel.unit == "scalar":
        steps.append("to-vector")
    reasons = [declined.get("to-tasks"), declined.get("bsp")]
    reasons += [declined.get(step, f"{step} was not applied") for step in steps]
    return "; ".join(filter(None, reasons)) or None


def _sums_products(kernel: Statement) -> bool:
    multiplies = any(isinstance(part, Operation) and part.name == "mul" for part in parts(kernel.value))
    return multiplies and kernel.combine == "add" and len(kernel.reads) > 1


def parts_of_run(
    program: Program,
    run: Run,
    widenings: Mapping[str, list[Widening]],
    served: Sequence[tuple[Leaf | None, int]],
) -> list[PartRun]:
    """`served` has each line of the C: its node, and the number of the kernel that it works for."""
    kernels, groups, layers = reported_kernels(program), reported_parts(program), _layers(program)
    unit_cycles = {name: time.unit_cycles for name, time in zip(kernels, run.profile, strict=True)}
    interface = _interface_arrays(program, served)
    found = []
    for names, ledger in zip(groups.values(), run.ledgers[1:], strict=True):
        own, working = [kernels[name] for name in names], [unit_cycles[name] for name in names]
        main = _main(own, working)
        wide = [widening for widening in widenings.get(str(main.source), ()) if widening.wide == format_of(main)]
        scalar = [kernel for kernel in own if kernel.unit == "scalar"]
        reason = why_slow(program, max(scalar, key=lambda kernel: unit_cycles[kernel.name])) if scalar else None
        # A program of one part spends all its cycles on it. In other programs, waiting for other parts does not count.
        cycles = run.counters.cycles if len(groups) == 1 else min(ledger.times["spent"].most, ledger.active_cycles)
        has_given_tile = any(program.target.kernels[name].has_given_tile for name in names)
        known = Circumstances(wide, reason, has_given_tile, program.target.is_kept_row_major)
        limits = roofline(program.machine, ledger, names, cycles, known)
        arrays = [program.arrays[name] for name in set().union(*(interface[name] for name in names))]
        floor = _floor(program.machine, ledger, _bytes(arrays), main)
        weights = [_bytes([array]) for array in arrays if array.origin in ("constant", "stack")]
        found.append(PartRun(own, working, ledger, layers[main.name], floor, weights, limits, wide))
    return found


def _main(kernels: list[Statement], unit_cycles: list[int]) -> Statement:
    """The kernel that the part is named after: its largest product on the MMU, or else the one with the most work.

    A kernel that only reads an index comes last, so that a gather has its table's format.
    """
    working = zip(kernels, unit_cycles, strict=True)
    return max(working, key=lambda own: (own[0].unit == "mmu", own[0].target != CONTROL, own[1]))[0]


def _layers(program: Program) -> dict[str, int]:
    """By kernel: the turns of the loops that the step Roll has made around it."""
    return {
        site.leaf.name: math.prod(
            bounds(loop.stop - loop.start, site.ranges)[1] for loop in site.loops if loop.role == "rolled"
        )
        for site in sites(program.body)
        if isinstance(site.leaf, Statement)
    }


def _interface_arrays(program: Program, served: Sequence[tuple[Leaf | None, int]]) -> dict[str, set[str]]:
    """By kernel: the arguments, weights and results that are loaded or stored for it."""
    names = list(reported_kernels(program))
    arrays: dict[str, set[str]] = {name: set() for name in names}
    for leaf, number in served:
        if isinstance(leaf, Statement) and number > 0:
            used = (access.data for access in leaf.accesses if not program.in_l1(access))
            arrays[names[number - 1]].update(name for name in used if program.arrays[name].is_interface)
    return arrays


def _bytes(arrays: Sequence[Array]) -> int:
    return sum(array.size * size_of(array.dtype) for array in arrays)


def _floor(machine: Machine, ledger: Ledger, interface_bytes: int, main: Statement) -> float:
    """The longer of the arithmetic at the units' peak, and one pass over the arguments and results at the HBM's peak.

    Temporaries, padding and tiles that are read again do not count, since another mapping could do without them.
    """
    scalar_ops, dtype = ledger.actions.scalar_ops, format_of(main)
    moving = min(interface_bytes, ledger.actions.memory_bytes["hbm"]) / machine.hbm_bytes_per_cycle
    computing = scalar_ops / machine.mesh.clusters
    if machine.vector:
        computing = (ledger.vector_operation_bytes + scalar_ops * size_of(dtype)) / vector_bytes_per_cycle(machine)
    if main.unit != "mmu" and machine.mmu and (product := needs_the_mmu(main, machine)):
        # Another mapping could give the product to the MMUs.
        macs = (sum(ledger.actions.vector_ops.values()) + scalar_ops) / 2
        peak = machine.mesh.clusters * machine.mmu.rows * machine.mmu.columns * machine.mmu.rate(product.left.dtype)
        computing = min(computing, macs / peak)
    return max(moving, computing, bounds_of(machine, ledger)["mmu"])
