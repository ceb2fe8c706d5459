"""Finds the lines at which a program's floats become wider than its inputs, as they do in NumPy by accident."""

from collections import Counter

from softhier.errors import Source
from softhier.ir.blocks import Statement
from softhier.ir.program import Program
from softhier.ir.values import Operation, is_float, parts, size_of
from softhier.ir.walking import statements
from softhier.sdfg.notes import Widening

_MOST_ORIGINS = 4


def widenings(program: Program) -> dict[str, list[Widening]]:
    """For each line that computes with widened values: where they became wide. The program is as it was written.

    The front end keeps some float16 sums in float32 and rounds their results. Users cannot change that, so a float32
    value counts only once another line reads it.
    """
    if not (narrow := _format_of_inputs(program)):
        return {}
    of_arrays, of_lines = dict[str, list[Widening]](), dict[str, list[Widening]]()
    makers = _makers(program, narrow)
    for statement in statements(program.body):
        line, formats = str(statement.source), {part.dtype for part in parts(statement.value) if is_float(part.dtype)}
        if size_of(wide := max(formats, key=size_of, default=narrow)) <= size_of(narrow):
            continue
        origins = [origin for access in statement.reads for origin in of_arrays.get(access.data, ())]
        stays_wide = statement.value.dtype == wide
        if not origins and _widens(statement, narrow):
            cause = makers.get(statement.source, statement.source)
            origins = [Widening(source=str(cause), code=cause.text, narrow=narrow, wide=wide)]
        if stays_wide:
            _add(of_arrays, statement.target.data, origins)
        for origin in origins:
            if origin.wide == "float64" or (origin.source != line and not statement.source.is_node):
                _add(of_lines, line, [origin])
                _add(of_lines, origin.source, [origin])
    return of_lines


def _makers(program: Program, narrow: str) -> dict[Source, Source]:
    """For each line that uses a wide array that was not made from floats: the line that made the array.

    Such arrays come from np.zeros or the like, or from dividing integers.
    """
    made, makers = dict[str, Source](), dict[Source, Source]()
    for statement in statements(program.body):
        value, source = statement.value, statement.source
        floats = [access.data for access in statement.reads if is_float(program.type_of(access.data))]
        if is_float(value.dtype) and size_of(value.dtype) > size_of(narrow) and made.keys() >= set(floats):
            made.setdefault(statement.target.data, made[floats[0]] if floats else source)
        for access in statement.accesses:
            if made.get(access.data, source) != source and made[access.data].file:
                makers.setdefault(source, made[access.data])
    return makers


def _add(table: dict[str, list[Widening]], key: str, origins: list[Widening]) -> None:
    """Keeps the first few, so that a long program does not take quadratic time."""
    table[key] = list(dict.fromkeys([*table.get(key, ()), *origins]))[:_MOST_ORIGINS]


def _format_of_inputs(program: Program) -> str | None:
    """The format of most arguments, and the narrower of two. Sizes may be open, so arrays count by dimensions."""
    votes = Counter[str]()
    for array in program.arrays.values():
        if array.origin == "argument" and is_float(array.dtype):
            votes[array.dtype] += sum(length != 1 for length in array.shape)
    return max(votes, key=lambda dtype: (votes[dtype], -size_of(dtype)), default=None)


def _widens(statement: Statement, narrow: str) -> bool:
    casts = (part for part in parts(statement.value) if isinstance(part, Operation) and part.name == "cast")
    return any(
        cast.operands[0].dtype == narrow and is_float(cast.dtype) and size_of(cast.dtype) > size_of(narrow)
        for cast in casts
    )
