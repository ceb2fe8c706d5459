"""Whether the vector units can do a statement."""

from softhier.arch.machine import Machine
from softhier.errors import NotApplicableError
from softhier.ir.blocks import Statement
from softhier.ir.values import calls_library
from softhier.vector.jobs import instructions_along
from softhier.vector.lanes import Abilities


def check_vector_operations(statement: Statement, machine: Machine) -> None:
    units = Abilities.of(machine)
    # The C library's functions go wrong on GVSoC's cores, so there even a single value needs the vector units.
    if not statement.axes and not (units.has_quirks and calls_library(statement.value)):
        raise NotApplicableError("it handles one number at a time")
    instructions_along(statement, None, False, units)
