"""The function that a vector node runs on each strip."""

from collections.abc import Mapping

import numpy as np

from softhier.codegen.expressions import scalar
from softhier.codegen.text import Lines, type_name
from softhier.ir.arrays import SLOT
from softhier.ir.blocks import Statement
from softhier.ir.indices import Index
from softhier.ir.registers import (
    FACTOR_SETS,
    Instruction,
    factor_of,
    instructions,
    reduces_strips,
    registers_of,
    varies_along_strip,
)
from softhier.ir.values import USER_PREFIX, Access, Operation, Position, Read, Value


def operands_of(statement: Statement) -> list[Access]:
    return list(dict.fromkeys([*statement.reads, statement.target]))


def print_strip_function(code: Lines, name: str, statement: Statement, buffers: Mapping[str, str]) -> None:
    with code.block(f"static void {name}(SH_STRIP)\n{{"):
        count = 0 if statement.block_rows else registers_of(statement)
        registers = [code.name(number, f"v{number}") for number in range(count)]
        operands = {
            access: code.name(access, buffers[access.data] + _suffix(access, statement))
            for access in operands_of(statement)
        }
        code.wrapped("enum { ", list(operands.values()), " };")
        if statement.block_rows:
            _print_block(code, statement, operands)
        else:
            _print_strip(code, statement, registers, operands)


def _print_strip(code: Lines, statement: Statement, registers: list[str], operands: Mapping[Access, str]) -> None:
    program = instructions(statement)
    code.wrapped("enum { ", [*registers, "sh_registers"], " };")
    for instruction in program:
        _print_instruction(code, instruction, statement, registers, operands)
    result = operands[statement.target], registers[program[-1].register]
    if statement.combine and reduces_strips(statement):
        code.call("sh_vreduce_into", f"SH_{statement.combine.upper()}", type_name(statement.value.dtype), *result)
    else:
        code.call("sh_vstore", *result)


def _print_block(code: Lines, job: Statement, operands: Mapping[Access, str]) -> None:
    """The next plane's factor is loaded, into another set of registers, while this one's is multiplied."""
    assert isinstance(job.value, Operation)
    factor, count = factor_of(job), registers_of(factor_of(job))
    program, (plane, row, sums) = instructions(factor), (code.name(name, name) for name in ("plane", "row", "sums"))
    this, following = (
        [f"{at} % {FACTOR_SETS}" + f" + {FACTOR_SETS * n}" * bool(n) for n in range(count)]
        for at in (plane, f"({plane} + 1)")
    )
    rows = f"for (sh_int {row} = 0; {row} < sh_vrows(); {row}++) {{"

    def work_ahead(steps: list[Instruction]) -> None:
        with code.block(f"if ({plane} + 1 < sh_vplanes()) {{"):
            code.call("sh_vseek", f"{plane} + 1", 0)
            for instruction in steps:
                _print_instruction(code, instruction, factor, following, operands)

    code.add(f"enum {{ {sums} = {FACTOR_SETS * count}, sh_registers = {sums} + {job.block_rows} }};")
    with code.block(rows):
        code.call("sh_vseek", 0, row)
        code.call("sh_vload", f"{sums} + {row}", operands[job.target])
    with code.block(f"for (sh_int {plane} = -1; {plane} < sh_vplanes(); {plane}++) {{"):
        work_ahead(program[:1])
        with code.block(f"for (sh_int {row} = 0; {plane} >= 0 && {row} < sh_vrows(); {row}++) {{"):
            code.call("sh_vseek", plane, row)
            scale = _once(job.value.operands[0], operands)
            code.call(
                "sh_vfma_scalar", type_name(job.value.dtype), f"{sums} + {row}", this[program[-1].register], scale
            )
        if program[1:]:
            work_ahead(program[1:])
    with code.block(rows):
        code.call("sh_vseek", 0, row)
        code.call("sh_vstore", operands[job.target], f"{sums} + {row}")


def _once(value: Value, operands: Mapping[Access, str]) -> str:
    return scalar(value, lambda access: f"sh_vfirst({operands[access]})", str, {})


def _suffix(access: Access, statement: Statement) -> str:
    """Tells the accesses of one buffer apart by their distance from the corner that they have together."""
    siblings = {
        other: [index.constant for index in other.index[SLOT + 1 :]]
        for other in operands_of(statement)
        if other.data == access.data
    }
    distances = siblings[access] - np.min(list(siblings.values()), axis=0)
    return "".join(f"_{distance}" for distance in distances) if len(siblings) > 1 else ""


def _print_instruction(
    code: Lines, instruction: Instruction, statement: Statement, registers: list[str], operands: Mapping[Access, str]
) -> None:
    value, result = instruction.value, registers[instruction.register]
    sources = [registers[source] for source in instruction.sources]
    if isinstance(value, Read) and varies_along_strip(value, statement):
        code.call("sh_vload", result, operands[value.access])
    elif isinstance(value, Position):
        code.call("sh_vindex", result, list[Index](statement.variables).index(value.index))
    elif not isinstance(value, Operation) or not sources:
        code.call("sh_vfill", type_name(value.dtype), result, _once(value, operands))
    elif value.name == "cast":
        code.call("sh_vcast", type_name(value.dtype), type_name(value.operands[0].dtype), result, *sources)
    elif value.name.startswith(USER_PREFIX):
        code.call("sh_vapply", f"&sh_{value.name}", type_name(value.dtype), result, *(sources * 3)[:3])
    elif value.name == "select":
        code.call("sh_vselect", type_name(value.dtype), result, *sources)
    else:
        operation = f"SH_{value.name.upper()}", type_name(value.operands[0].dtype), result, *sources
        if instruction.scalar:
            code.call("sh_vscalar", *operation, _once(instruction.scalar, operands))
        else:
            code.call("sh_vunary" if len(sources) == 1 else "sh_vbinary", *operation)
