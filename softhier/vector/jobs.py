"""The instructions and the registers of a statement that is a vector job."""

import functools
from dataclasses import dataclass

from softhier.arch import Machine
from softhier.errors import NotApplicableError
from softhier.ir.blocks import Statement
from softhier.ir.indices import Index
from softhier.ir.strips import factor_of, full_value, reduces_strips, varies_along_strip
from softhier.ir.values import Access, Operation, Position, Value, calls_library, size_of
from softhier.vector.allocation import Allocated, allocated, register_count
from softhier.vector.lanes import Abilities, Instruction
from softhier.vector.selection import Selection

REGISTERS = OPERANDS = 32  # as softhier.h has them
FACTOR_SETS = 3  # of a product by blocks: this plane's, the next one's, and the last one's, which is still being read


@dataclass(frozen=True)
class StripFunction:
    """Of a product by blocks, the steps are those that leave its factor in the last one's register."""

    steps: list[Allocated]
    registers: int
    widest: str  # of the types in its registers
    packs: bool


def strip_function(job: Statement, machine: Machine) -> StripFunction:
    return _strip_function(job, Abilities.of(machine))


@functools.lru_cache(maxsize=256)
def _strip_function(job: Statement, units: Abilities) -> StripFunction:
    def is_scalar(value: Value) -> bool:
        is_for_lanes = units.has_quirks and isinstance(value, Operation) and calls_library(value)
        return not varies_along_strip(value, job) and not is_for_lanes

    selection = Selection(units, job.variables, is_scalar)
    if job.block_rows:
        results = [selection.lanes(factor_of(job)).in_register()]
    elif job.combine and reduces_strips(job):
        results = selection.reduce(job.target, job.combine, job.value)
    else:
        results = selection.store(job.target, full_value(job))
    instructions = selection.needed_for(*results)
    steps = allocated(instructions)
    registers = register_count(steps)
    if job.block_rows:  # With GVSoC's quirks, one more holds the scale.
        registers = FACTOR_SETS * registers + job.block_rows + units.has_quirks
    types = sorted(dtype for instruction in instructions for dtype in types_of(instruction))
    packs = any(is_packing(instruction, units) for instruction in instructions)
    return StripFunction(steps, registers, max(types, key=size_of), packs)


@functools.lru_cache(maxsize=4096)
def instructions_for(
    value: Value, variables: tuple[Index, ...], units: Abilities, uniform: frozenset[Value]
) -> tuple[Instruction, ...] | str:
    """What computing and storing the value takes before it is known where the strips run, or why the units cannot."""

    def is_scalar(part: Value) -> bool:
        is_outside = isinstance(part, Position) and not part.index.has(*variables)
        return part in uniform or is_outside

    selection = Selection(units, variables, is_scalar)
    try:
        return tuple(selection.needed_for(*selection.store(Access("", ()), value)))
    except NotApplicableError as reason:
        return str(reason)


def types_of(instruction: Instruction) -> list[str]:
    return [instruction.dtype, *([str(instruction.detail)] if instruction.name == "cast" else [])]


def is_packing(instruction: Instruction, units: Abilities) -> bool:
    """Whether it narrows its elements by way of L1."""
    is_narrowing = size_of(types_of(instruction)[-1]) < size_of(instruction.dtype)
    return is_narrowing and not units.has("cast", instruction.dtype)
