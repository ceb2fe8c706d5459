"""Recognises matrix products by what a statement computes and how it indexes, whatever the program looked like."""

from softhier.arch import Machine
from softhier.ir.blocks import Statement, free_variables
from softhier.ir.indices import Symbol, split_affine
from softhier.ir.values import Access, Operation, Read, Value, is_float, size_of
from softhier.transformations.step import NotApplicableError


def product_operands(statement: Statement) -> tuple[list[Access], list[Access]]:
    """If the last three axes are a product's m, n and k: the reads that do not move with n, and with m."""
    if len(statement.reduced_axes) != 1 or len(statement.parallel_axes) < 2 or statement.combine is None:
        raise NotApplicableError("it is no reduction over one axis into a matrix")
    m, n = (axis.variable for axis in statement.parallel_axes[-2:])
    k = statement.reduced_axes[0].variable
    left, right = (
        [access for access in statement.reads if free_variables(access.index) & {m, n, k} == wanted]
        for wanted in ({m, k}, {k, n})
    )
    if not left or not right:
        raise NotApplicableError("it does not pair the rows of one matrix with the columns of another")
    return left, right


def product_factors(statement: Statement) -> tuple[Read, Read]:
    """The left and the right factor, if the statement adds up their products and does nothing else."""
    left, right = product_operands(statement)
    value = _before_widening(statement.value) if is_float(statement.value.dtype) else statement.value
    if statement.combine == "add" and isinstance(value, Operation) and value.name == "mul":
        factors = [_before_widening(operand) for operand in value.operands]
        for a, b in (factors, factors[::-1]):
            if isinstance(a, Read) and isinstance(b, Read) and a.access in left and b.access in right:
                return a, b
    raise NotApplicableError("it does not add up plain products of two elements")


def _before_widening(value: Value) -> Value:
    if isinstance(value, Operation) and value.name == "cast":
        (narrow,) = value.operands
        if is_float(narrow.dtype) == is_float(value.dtype) and size_of(narrow.dtype) < size_of(value.dtype):
            return narrow
    return value


def mmu_factors(statement: Statement, machine: Machine) -> tuple[Read, Read]:
    """As `product_factors`, if the machine's matrix unit takes their format."""
    left, right = product_factors(statement)
    accumulator = statement.value.dtype
    if machine.mmu is None:
        raise NotApplicableError(f"{machine.name} has no MMU")
    if left.dtype != right.dtype or not machine.mmu.takes(left.dtype, accumulator):
        raise NotApplicableError(
            f"the MMU of {machine.name} cannot add {left.dtype} times {right.dtype} to {accumulator}; "
            f"it takes {', '.join(machine.mmu.formats)}"
        )
    return left, right


def _is_matrix(access: Access, rows: Symbol, cols: Symbol) -> bool:
    moving = [split_affine(index, (rows, cols)) for index in access.index if index.free_symbols & {rows, cols}]
    return [parts and parts[0] for parts in moving] == [{rows: 1}, {cols: 1}]


def suits_mmu(statement: Statement, machine: Machine) -> bool:
    """Whether a statement that is not yet on the mesh will reach the matrix unit."""
    try:
        left, right = mmu_factors(statement, machine)
    except NotApplicableError:
        return False
    m, n, k = statement.variables[-3:]
    return _is_matrix(left.access, m, k) and _is_matrix(right.access, k, n)
