"""Whether the vector units can do a statement, and with which instructions."""

from softhier.arch.machine import Machine
from softhier.errors import NotApplicableError
from softhier.ir.blocks import Statement
from softhier.ir.strips import full_value
from softhier.ir.values import calls_library
from softhier.transformations.analysis.uniform import uniform_parts
from softhier.vector.jobs import instructions_for
from softhier.vector.lanes import Abilities, Instruction


def check_vector_operations(statement: Statement, machine: Machine) -> None:
    vector_instructions(statement, machine)


def vector_instructions(statement: Statement, machine: Machine) -> tuple[Instruction, ...]:
    units = Abilities.of(machine)
    # The C library's functions go wrong on GVSoC's cores, so there even a single value needs the vector units.
    if not statement.axes and not (units.has_quirks and calls_library(statement.value)):
        raise NotApplicableError("it gives a single value")
    uniform = frozenset(uniform_parts(statement) if statement.axes else ())
    if isinstance(found := instructions_for(full_value(statement), tuple(statement.variables), units, uniform), str):
        raise NotApplicableError(found)
    return found
