"""Whether the vector units have the operations and the formats that a statement needs."""

from softhier.arch.machine import Machine, Vector
from softhier.errors import NotApplicableError
from softhier.ir import registers
from softhier.ir.blocks import Statement
from softhier.ir.values import COMPARISONS, USER_PREFIX, Operation, Position, Value, is_float
from softhier.transformations.analysis.uniform import uniform_parts


def check_vector_operations(statement: Statement, machine: Machine) -> None:
    if machine.vector is None:
        raise NotApplicableError(f"{machine.name} has no vector unit")
    if not statement.axes:
        raise NotApplicableError("it gives a single value")
    _check_value(registers.full_value(statement), machine.vector, uniform_parts(statement))


def _check_value(value: Value, vector: Vector, uniform: list[Value]) -> None:
    if isinstance(value, Position) and value not in uniform and "index" not in vector.integer_operations:
        raise NotApplicableError("it uses a loop index as data, and the vector unit has no index")
    if isinstance(value, Operation) and value not in uniform:
        name, dtype = "compare" if value.name in COMPARISONS else value.name, value.operands[-1].dtype
        known = (*vector.operations(is_float(dtype)), *vector.routines)
        if name not in known and not name.startswith(USER_PREFIX):
            raise NotApplicableError(f"the vector unit has no {name} for {dtype}")
        for operand in value.operands:
            _check_value(operand, vector, uniform)
    if value.dtype not in vector.formats:
        raise NotApplicableError(f"the vector unit has no {value.dtype}")
