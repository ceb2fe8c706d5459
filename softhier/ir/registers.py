"""A vector node's expression as a sequence of instructions, whose intermediate values stay in registers."""

from collections import Counter
from dataclasses import dataclass, replace

from softhier.ir.blocks import Statement, free_variables
from softhier.ir.values import COMMUTATIVE, USER_PREFIX, Operation, Position, Read, Value, is_float, parts, reads

REGISTERS = OPERANDS = 32  # as softhier.h has them
FACTOR_SETS = 3  # of a product by blocks: this plane's, the next one's, and the last one's, which is still being read
_FREE_REGISTERS = 4  # Strips get shorter only at each power of two beyond this.
_Form = tuple[Value, tuple[Value, ...], Value | None]
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"} | {name: name for name in COMMUTATIVE}


@dataclass(frozen=True)
class Instruction:
    """Puts `value` into a register. A scalar operand, or a value that is the same all along a strip, needs none."""

    value: Value
    register: int
    sources: tuple[int, ...] = ()
    scalar: Value | None = None


def full_value(statement: Statement) -> Value:
    """What the statement stores, with the target's old value in it if it is combined."""
    if statement.combine is None:
        return statement.value
    dtype = statement.value.dtype
    return Operation(statement.combine, (Read(statement.target, dtype), statement.value), dtype)


def varies_along_strip(value: Value, statement: Statement) -> bool:
    """A strip may run through several rows, so any axis does as data."""
    counts = any(isinstance(part, Position) and part.index.has(*statement.variables) for part in parts(value))
    return counts or any(statement.axes[-1].variable in free_variables(access.index) for access in reads(value))


def reduces_strips(job: Statement) -> bool:
    """Whether a vector node combines the elements of each row into one."""
    return bool(job.combine) and job.axes[-1].stop != 1 and job.axes[-1] in job.reduced_axes


def instructions(statement: Statement) -> list[Instruction]:
    """In order; the last one leaves the result, or what is to be reduced."""
    order: dict[Value, _Form] = {}

    def visit(value: Value) -> None:
        if value in order:
            return
        form = _with_scalar_last(value, statement)
        for operand in form[1]:
            visit(operand)
        order[value] = form

    visit(statement.value if reduces_strips(statement) else full_value(statement))
    steps = list(order.items())
    fewest = register_count(_assigned(steps, 0))
    return _assigned(steps, max(_FREE_REGISTERS, 2 ** (fewest - 1).bit_length()))


def _assigned(steps: list[tuple[Value, _Form]], spare: int) -> list[Instruction]:
    """Of the first `spare` registers, a load takes the one idle for longest, so that it waits for no reader."""
    uses = Counter(operand for _, (_, operands, _) in steps for operand in operands)
    held: dict[Value, int] = {}
    last_use: dict[int, int] = {}
    result = []
    for time, (value, (spelled, operands, scalar)) in enumerate(steps):
        sources = tuple(held[operand] for operand in operands)
        uses.subtract(operands)
        held = {kept: register for kept, register in held.items() if uses[kept]}
        free = sorted(set(range(max(spare, len(held) + 1))) - set(held.values()))
        if sources or not spare:
            held[value] = next((register for register in sources if spare and register in free), free[0])
        else:
            held[value] = min(free, key=lambda register: last_use.get(register, -1))
        last_use |= dict.fromkeys((*sources, held[value]), time)
        result.append(Instruction(spelled, held[value], sources, scalar))
    return result


def _with_scalar_last(value: Value, statement: Statement) -> _Form:
    """The value as the unit computes it, the operands that must be in registers, and the one that need not."""
    if not isinstance(value, Operation) or not varies_along_strip(value, statement):
        return value, (), None
    # SoftHier's units get the sign of a scalar wrong when they compare integers with it.
    needs_registers = value.name in ("min", "max") and not is_float(value.dtype)
    if len(value.operands) == 2 and not needs_registers and not value.name.startswith(USER_PREFIX):
        first, second = value.operands
        if not varies_along_strip(second, statement):
            return value, (first,), second
        if not varies_along_strip(first, statement) and value.name in _MIRRORED:
            return Operation(_MIRRORED[value.name], (second, first), value.dtype), (second,), first
    return value, value.operands, None


def factor_of(job: Statement) -> Statement:
    """Of a product by blocks: what is worked out once in each plane, for all rows."""
    assert isinstance(job.value, Operation)
    return replace(job, value=job.value.operands[1], combine=None, block_rows=0)


def registers_of(job: Statement) -> int:
    if job.block_rows:
        return FACTOR_SETS * registers_of(factor_of(job)) + job.block_rows
    return register_count(instructions(job))


def register_count(program: list[Instruction]) -> int:
    return 1 + max(instruction.register for instruction in program)


def types_used(statement: Statement) -> set[str]:
    return {part.dtype for part in parts(full_value(statement))}
