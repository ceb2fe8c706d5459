from dataclasses import replace

import sympy

from softhier.ir.blocks import Axis, Statement
from softhier.ir.indices import ZERO, Ranges, split_affine
from softhier.ir.program import Program
from softhier.ir.storage import flat_index
from softhier.ir.values import Access, Operation, cast
from softhier.transformations.products import mmu_factors
from softhier.transformations.step import NotApplicableError
from softhier.transformations.units.unit_step import UnitStep, is_single, with_only


class ToMmu(UnitStep):
    """Replaces a map that multiplies two dense tiles by a matrix-unit node, and marks its buffers' purposes.

    Before::

        for i, j, p in map(0:m, 0:n, 0:k):  C_l1[i * n + j] += A_l1[i * k + p] * B_l1[p * n + j]

    After::

        mmu(m, n, k): C_l1 += A_l1 @ B_l1       # accumulator, left, right

    A purpose that was set by hand with `set_purpose` is kept; where it contradicts the product, the pass declines.
    """

    name = "to-mmu"

    def take(self, program: Program, statement: Statement, ranges: Ranges) -> Statement:
        left, right = mmu_factors(statement, program.machine)
        *batch, m, n = statement.parallel_axes
        (k,) = statement.reduced_axes
        if not all(is_single(axis, ranges) for axis in batch):
            raise NotApplicableError("its tile holds several products: tile the leading axes by 1")
        operands = {
            "left": (left.access, m, k),
            "right": (right.access, k, n),
            "accumulator": (statement.target, m, n),
        }
        assert program.machine.mmu is not None
        for purpose, (access, rows, cols) in operands.items():
            if (memory := getattr(program.machine.mmu.memories, purpose)) != "l1":
                raise NotApplicableError(
                    f"the MMU takes its {purpose} operand from {memory}, which is not supported yet"
                )
            if (marked := program.arrays[access.data].location.get("purpose", purpose)) != purpose:
                raise NotApplicableError(f"{access.data} is marked as {marked}, but this product uses it as {purpose}")
            if not _is_dense(program, access, rows, cols, ranges):
                raise NotApplicableError(f"its {purpose} operand, {access.data}, is transposed or has gaps")
        for purpose, (access, _, _) in operands.items():
            program.arrays[access.data].location["purpose"] = purpose
        dtype = statement.value.dtype
        product = Operation("mul", (cast(left, dtype), cast(right, dtype)), dtype)
        return with_only(replace(statement, value=product, unit="mmu"), (m, n, k))


def _is_dense(program: Program, access: Access, rows: Axis, cols: Axis, ranges: Ranges) -> bool:
    steps, _ = split_affine(flat_index(program.arrays[access.data], access), (rows.variable, cols.variable)) or (
        {},
        ZERO,
    )
    wanted = {rows: cols.stop, cols: 1}
    return all(
        is_single(axis, ranges) or sympy.expand(steps.get(axis.variable, ZERO) - step) == 0
        for axis, step in wanted.items()
    )
