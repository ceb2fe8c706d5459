"""Makes an index of a number from data that a mask compares positions with, as in `np.arange(S) < length[0]`."""

from dataclasses import replace

from softhier.ir import values
from softhier.ir.arrays import CONTROL_ARRAY
from softhier.ir.blocks import CONTROL, Binder, Block, Blocks, Branch, Let, Statement, While, free_variables
from softhier.ir.folding import condition_in, folded, index_in
from softhier.ir.indices import ZERO, Comparison, Symbol, variable
from softhier.ir.operations import operate
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges, bounds
from softhier.ir.values import Position, Read, Value, cast
from softhier.ir.walking import inside, sites
from softhier.transformations.canonical.lets import is_control
from softhier.transformations.canonical.masked_products import is_large_product

_NUMBER = variable("__number")


def with_masks_from_data(program: Program, blocks: Blocks, ranges: Ranges) -> Blocks:
    """The Let takes in as many kernels as it can, so that their domains can depend on it."""
    result: list[Block] = []
    for at, block in enumerate(blocks):
        if isinstance(block, Statement) and (found := _with_an_index(program, block, ranges)):
            (control, let), start = found, at
            while start and isinstance(earlier := result[start - 1], Statement) and not earlier.grid:
                if earlier.target.data == control.reads[0].data:
                    break
                start -= 1
            body = (*result[start:], *let.body, *blocks[at + 1 :])
            if _has_large_product(program, body, ranges):
                program.arrays[CONTROL.data] = CONTROL_ARRAY
                return *result[:start], control, replace(let, body=body)
        if isinstance(block, Binder | Branch) and not isinstance(block, While):
            block = replace(block, body=with_masks_from_data(program, block.body, inside(ranges, block)))
        result.append(block)
    return tuple(result)


def is_made_of_indices(statement: Statement) -> bool:
    """Whether its value is an index or a test of indices, if one integer from data may count as an index too."""
    numbers = _numbers_in(statement)
    value = folded(statement.value, {number: _as_index(number, _NUMBER) for number in numbers[:1]})
    return bool(numbers and statement.axes) and (index_in(value) is not None or condition_in(value) is not None)


def _has_large_product(program: Program, blocks: Blocks, ranges: Ranges) -> bool:
    return any(
        isinstance(site.leaf, Statement) and is_large_product(site.leaf, program.machine, site.ranges, least_side=1)
        for site in sites(blocks, ranges)
    )


def _numbers_in(statement: Statement) -> list[Read]:
    """The integers that it reads, and that are the same at all its points."""
    return [
        part
        for part in values.parts(statement.value)
        if isinstance(part, Read) and part.dtype in ("int32", "int64") and part.access.data != statement.target.data
        if free_variables(part.access.index).isdisjoint(statement.variables)
    ]


def _as_index(number: Read, name: Symbol) -> Value:
    return cast(Position(name), number.dtype)


def _with_an_index(program: Program, statement: Statement, ranges: Ranges) -> tuple[Statement, Let] | None:
    """The number is held to the range in which it changes some test, since all beyond give what its ends do."""
    if not statement.axes or statement.grid or is_control(statement) or not (numbers := _numbers_in(statement)):
        return None
    number, name = numbers[0], program.new_variable("limit")
    tests, ends = dict[Value, Value](), list[int]()
    for part in values.parts(statement.value):
        test = folded(part, {number: _as_index(number, name)}) if part.dtype == "bool" else part
        if test != part and isinstance(condition := condition_in(test), Comparison):
            gap = condition.meaning[1]
            sign = gap.terms.get(name, 0)
            if abs(sign) == 1 and not (rest := name - sign * gap).has(name) and rest.has(*statement.variables):
                tests[part] = test
                ends += bounds(rest, inside(ranges, *statement.axes))
    if not tests:
        return None
    low, high = min(ends) - 1, max(ends) + 1
    held = operate("min", operate("max", cast(number, "int64"), low), high)
    masked = replace(statement, value=folded(statement.value, tests))
    return Statement("decide", CONTROL, held, source=statement.source), Let(
        name, ZERO + low, ZERO + high + 1, (masked,)
    )
