"""Refuses work that the real SoftHier's units cannot do."""

from typing import Any

from softhier.arch import Machine
from softhier.arch.flex import attributes_of
from softhier.errors import NotApplicableError
from softhier.ir.blocks import Statement
from softhier.ir.program import Program
from softhier.ir.values import ML_FLOATS, Operation, calls_library, parts, size_of
from softhier.vector.jobs import strip_function, types_of
from softhier.vector.lanes import Abilities, Instruction

REAL = "softhier-4x4"
_LARGEST_MMU_SIDE = 65535


def check_unit(program: Program, statement: Statement, lengths: list[int], real: Machine) -> None:
    assert real.mmu is not None
    assert real.transposer is not None
    if narrow := {part.dtype for part in parts(statement.value)}.intersection(ML_FLOATS):
        raise NotApplicableError(f"the GVSoC back end has no {min(narrow)}. Use float16")
    dtype = program.type_of(statement.accesses[-1].data) if statement.accesses else statement.value.dtype
    if statement.unit == "mmu" and not real.mmu.takes(dtype, statement.value.dtype):
        raise NotApplicableError(
            f"RedMulE cannot add products of {dtype} to {statement.value.dtype}. "
            f"It takes {', '.join(real.mmu.formats)}, each with sums of the same type. "
            f"Use one of those, or --arch {REAL}, which gives the product to other units"
        )
    if statement.unit == "mmu" and max(lengths) > _LARGEST_MMU_SIDE:
        raise NotApplicableError(
            f"RedMulE takes sizes up to {_LARGEST_MMU_SIDE}, not {max(lengths)}. Choose a smaller --tile"
        )
    if statement.unit == "transposer" and size_of(dtype) > real.transposer.largest_element_bytes:
        raise NotApplicableError(
            f"the transpose engine does not take {dtype}. Use --arch {REAL}, which does without it"
        )
    if statement.unit == "scalar" and (calls_library(statement.value) or "gcd" in _names(statement)):
        raise NotApplicableError(
            "it would need the C library, whose floating-point functions go wrong on GVSoC's cores. "
            f"With --arch {REAL}, the vector units have all but the remainders and gcd, for float16 and float32"
        )
    if statement.unit == "vector":
        attributes: dict[str, Any] = attributes_of(program.machine)
        if (last := attributes["num_core_per_cluster"] - 1) in attributes["spatz_attaced_core_list"]:
            raise NotApplicableError(
                f"core {last} is busy with the DMA, and cannot run a vector unit too. Raise num_core_per_cluster"
            )
        units = Abilities.of(real)
        if Abilities.of(program.machine) == units:
            return
        for step in strip_function(statement, program.machine).steps:
            if lacking := _lacking(step.instruction, units):
                raise NotApplicableError(
                    f"SoftHier's vector units have no {lacking}. Use --arch {REAL}, which makes do with what they have"
                )


def _names(statement: Statement) -> set[str]:
    return {part.name for part in parts(statement.value) if isinstance(part, Operation)}


def _lacking(instruction: Instruction, units: Abilities) -> str | None:
    name, dtype = instruction.name, instruction.dtype
    if formats := set(types_of(instruction)) - units.formats:
        return formats.pop()
    if name == "reduce":
        name = (
            f"{instruction.detail}"
            if units.can_reduce(str(instruction.detail), dtype)
            else f"reducing {instruction.detail}"
        )
    is_plain = name in ("load", "store", "fill", "first", "copy", "shorten")
    return None if is_plain or units.has(name, dtype) else f"{name} for {dtype}"
