"""Refuses work that the real SoftHier's units cannot do."""

from typing import Any

from softhier.arch import Machine
from softhier.arch.flex import attributes_of
from softhier.errors import NotApplicableError
from softhier.ir.blocks import Statement
from softhier.ir.program import Program
from softhier.ir.registers import reduces_strips
from softhier.ir.values import ML_FLOATS, REAL_FUNCTIONS, Operation, is_float, parts, size_of
from softhier.transformations.analysis.vector_support import check_vector_operations

REAL = "softhier-4x4"
_LARGEST_MMU_SIDE = 65535
_LIBRARY_FUNCTIONS = (REAL_FUNCTIONS | {"pow", "mod", "floordiv", "gcd"}) - {"sqrt", "floor", "ceil"}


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
    operations = (part for part in parts(statement.value) if isinstance(part, Operation))
    operations = (part for part in operations if is_float(part.dtype) or part.name == "gcd")
    if statement.unit == "scalar" and (called := {part.name for part in operations} & _LIBRARY_FUNCTIONS):
        raise NotApplicableError(
            f"{min(called)} would need the C library, whose floating-point functions go wrong on GVSoC's cores. "
            "The vector units have exp for float16 and float32, in statements of plain arithmetic: "
            "use that, or pass the values in"
        )
    if statement.unit == "vector" and reduces_strips(statement):
        raise NotApplicableError(f"the GVSoC back end has no reduce. Use --arch {REAL}, which folds rows instead")
    if statement.block_rows:
        raise NotApplicableError(f"the GVSoC back end has no fma. Use --arch {REAL}, which multiplies and adds instead")
    if statement.unit == "vector":
        attributes: dict[str, Any] = attributes_of(program.machine)
        if (last := attributes["num_core_per_cluster"] - 1) in attributes["spatz_attaced_core_list"]:
            raise NotApplicableError(
                f"core {last} is busy with the DMA, and cannot run a vector unit too. Raise num_core_per_cluster"
            )
        try:
            check_vector_operations(statement, real)
        except NotApplicableError as reason:
            raise NotApplicableError(
                f"on SoftHier, {reason}. Use --arch {REAL}, which gives that to the scalar cores"
            ) from None
