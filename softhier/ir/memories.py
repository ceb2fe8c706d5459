"""In which of a cluster's memories the units work, and which engine does a statement."""

from dataclasses import replace

from softhier.errors import UnsupportedError
from softhier.ir.blocks import Leaf, Statement, Unit
from softhier.ir.program import Program
from softhier.ir.values import Access

CONTROL_THREAD = "control"
QUEUED_UNITS: tuple[Unit, ...] = ("mmu", "vector", "transposer", "mover")  # where the clusters have buffers


def is_copy(statement: Statement) -> bool:
    return statement.unit in ("dma", "mover") and bool(statement.reads)


def workplaces(program: Program, statement: Statement) -> dict[Access, str]:
    """Where each operand must lie. A copy over several routes is its last one, whose source must get there first."""
    machine, homes = program.machine, {access: program.memory_of(access) for access in statement.accesses}
    if statement.unit == "mmu" and machine.mmu:
        memories = machine.mmu.memories
        return dict(zip(statement.accesses, (memories.accumulator, memories.left, memories.right), strict=False))
    if statement.unit in ("vector", "transposer"):
        return dict.fromkeys(homes, machine.vector_memory if statement.unit == "vector" else "l1")
    if is_copy(statement):
        try:
            route = machine.route(homes[statement.reads[0]], homes[statement.target])
        except UnsupportedError as error:
            raise UnsupportedError(statement.source.annotate(str(error))) from None
        return homes | {statement.reads[0]: route[-2:][0]}
    if statement.unit == "scalar":
        return {access: home if home in ("l1", "hbm") else machine.vector_memory for access, home in homes.items()}
    return homes


def misplaced(program: Program, statement: Statement) -> dict[Access, str]:
    """The workplaces of those operands that lie elsewhere."""
    found = workplaces(program, statement) if program.machine.buffers else {}
    return {access: memory for access, memory in found.items() if memory != program.memory_of(access)}


def on_its_engine(program: Program, copy: Statement) -> Statement:
    """Of a copy that takes one route."""
    ends = {program.memory_of(access) for access in copy.accesses}
    return replace(copy, unit="dma" if "hbm" in ends or len(ends) == 1 else "mover")


def pipeline_of(program: Program, leaf: Leaf) -> str:
    if not isinstance(leaf, Statement) or leaf.unit not in QUEUED_UNITS:
        return CONTROL_THREAD
    return ">".join(map(program.memory_of, reversed(leaf.accesses))) if leaf.unit == "mover" else leaf.unit
