"""The function that a vector node runs on each strip."""

from collections.abc import Mapping

import numpy as np

from softhier.codegen.expressions import scalar
from softhier.codegen.text import Lines, type_name
from softhier.ir.blocks import Statement
from softhier.ir.registers import Instruction, instructions, reduces_strips, register_count, varies_along_strip
from softhier.ir.storage import SLOT
from softhier.ir.values import USER_PREFIX, Access, Operation, Position, Read, Value


def operands_of(statement: Statement) -> list[Access]:
    return list(dict.fromkeys([*statement.reads, statement.target]))


def print_strip_function(code: Lines, name: str, statement: Statement, buffers: Mapping[str, str]) -> None:
    program = instructions(statement)
    with code.block(f"static void {name}(SH_STRIP)\n{{"):
        registers = [code.name(number, f"v{number}") for number in range(register_count(program))]
        operands = {
            access: code.name(access, buffers[access.data] + _suffix(access, statement))
            for access in operands_of(statement)
        }
        code.wrapped("enum { ", list(operands.values()), " };")
        code.wrapped("enum { ", [*registers, "sh_registers"], " };")
        for instruction in program:
            _print_instruction(code, instruction, statement, registers, operands)
        result = operands[statement.target], registers[program[-1].register]
        if statement.combine and reduces_strips(statement):
            code.call("sh_vreduce_into", f"SH_{statement.combine.upper()}", type_name(statement.value.dtype), *result)
        else:
            code.call("sh_vstore", *result)


def _suffix(access: Access, statement: Statement) -> str:
    """Tells the accesses of one buffer apart by their distance from the corner that they have together."""
    siblings = {
        other: [int(index.as_coeff_Add()[0]) for index in other.index[SLOT + 1 :]]
        for other in operands_of(statement)
        if other.data == access.data
    }
    distances = siblings[access] - np.min(list(siblings.values()), axis=0)
    return "".join(f"_{distance}" for distance in distances) if len(siblings) > 1 else ""


def _print_instruction(
    code: Lines, instruction: Instruction, statement: Statement, registers: list[str], operands: Mapping[Access, str]
) -> None:
    def once(value: Value) -> str:
        return scalar(value, lambda access: f"sh_vfirst({operands[access]})", str)

    value, result = instruction.value, registers[instruction.register]
    sources = [registers[source] for source in instruction.sources]
    if isinstance(value, Read) and varies_along_strip(value, statement):
        code.call("sh_vload", result, operands[value.access])
    elif isinstance(value, Position):
        code.call("sh_vindex", result, statement.variables.index(value.index))
    elif not isinstance(value, Operation) or not sources:
        code.call("sh_vfill", type_name(value.dtype), result, once(value))
    elif value.name == "cast":
        code.call("sh_vcast", type_name(value.dtype), type_name(value.operands[0].dtype), result, *sources)
    elif value.name.startswith(USER_PREFIX):
        code.call("sh_vapply", f"&sh_{value.name}", type_name(value.dtype), result, *(sources * 3)[:3])
    elif value.name == "select":
        code.call("sh_vselect", type_name(value.dtype), result, *sources)
    else:
        operation = f"SH_{value.name.upper()}", type_name(value.operands[0].dtype), result, *sources
        if instruction.scalar:
            code.call("sh_vscalar", *operation, once(instruction.scalar))
        else:
            code.call("sh_vunary" if len(sources) == 1 else "sh_vbinary", *operation)
