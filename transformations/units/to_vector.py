from dataclasses import replace

from softhier.arch import Machine
from softhier.arch.machine import Vector
from softhier.ir import registers
from softhier.ir.blocks import Axis, Statement
from softhier.ir.indices import ONE, ZERO, Ranges
from softhier.ir.program import Program
from softhier.ir.values import COMPARISONS, Operation, Position, Value, is_float
from softhier.transformations.step import NotApplicableError
from softhier.transformations.units.uniform import uniform_parts, with_uniform_parts_first
from softhier.transformations.units.unit_step import UnitStep, is_single, with_only


class ToVector(UnitStep):
    """Replaces a map around an element-wise tasklet by a vector node, whose intermediate values stay in registers.

    Before::

        for i, j in map(0:m, 0:n):  V_l1[i + 1, j + 1] = 0.5 * (U_l1[i, j + 1] + U_l1[i + 2, j + 1])

    After::

        vector(1 plane, m rows, n columns): V_l1 = 0.5 * (U_l1 + U_l1)      # each operand with its own offset

    One reduced axis can be the planes, which each unit goes through in order. Apply ToMmu first, or products
    end up here.
    """

    name = "to-vector"

    def take(self, program: Program, statement: Statement, ranges: Ranges) -> list[Statement]:
        check_vector_operations(statement, program.machine)
        *first, statement = with_uniform_parts_first(program, statement)
        parallel, reduced = (
            [axis for axis in axes if not is_single(axis, ranges)]
            for axes in (statement.parallel_axes, statement.reduced_axes)
        )
        parallel = parallel or list(statement.parallel_axes[-1:])
        if len(reduced) > 1 or len(parallel) + len(reduced) > 3 or (reduced and not statement.combine):
            raise NotApplicableError("its tile has more than three axes, or more than one that is reduced")
        spare = [Axis(program.new_variable(name), ZERO, ONE) for name in ("plane", "line")]
        planes = reduced or parallel[:-2] or spare[:1]
        vectorized = with_only(replace(statement, unit="vector"), (*planes, *[spare[1], *parallel][-2:]))
        needed = registers.register_count(registers.instructions(vectorized))
        if needed > registers.REGISTERS or len(set(statement.accesses)) > registers.OPERANDS:
            raise NotApplicableError(f"it needs more than {registers.REGISTERS} registers or operands")
        return [*first, vectorized]


def check_vector_operations(statement: Statement, machine: Machine) -> None:
    if machine.vector is None:
        raise NotApplicableError(f"{machine.name} has no vector unit")
    if machine.vector.memory != "l1":
        raise NotApplicableError(f"the vector unit works in {machine.vector.memory}, which is not supported yet")
    if not statement.parallel_axes:
        raise NotApplicableError("it gives a single value")
    _check_value(registers.full_value(statement), machine.vector, uniform_parts(statement))


def _check_value(value: Value, vector: Vector, uniform: list[Value]) -> None:
    if isinstance(value, Position) and value not in uniform:
        raise NotApplicableError("it uses a loop index as data")
    if isinstance(value, Operation) and value not in uniform:
        name, dtype = "compare" if value.name in COMPARISONS else value.name, value.operands[-1].dtype
        if name not in (vector.float_operations if is_float(dtype) else vector.integer_operations):
            raise NotApplicableError(f"the vector unit has no {name} for {dtype}")
        for operand in value.operands:
            _check_value(operand, vector, uniform)
    if value.dtype not in vector.formats:
        raise NotApplicableError(f"the vector unit has no {value.dtype}")
