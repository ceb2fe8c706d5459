"""Statements with a short axis, each point of which is better a job of its own."""

import functools
from dataclasses import replace

from softhier.ir.blocks import Axis, Statement, free_variables
from softhier.ir.folding import folded, index_tests
from softhier.ir.indices import ALWAYS, NEVER, substitute
from softhier.ir.values import constant

MOST_PIECES = 4
_LEAST_STRIP = 8  # elements, for which further jobs are worth their start


@functools.lru_cache(maxsize=1024)
def pieces_along(statement: Statement) -> tuple[Axis, tuple[Statement, ...]] | None:
    """That axis, and the statement at each of its points.

    It either decides all conditions on indices, as Stack leaves them, or would make the strips as short as it is.
    """
    for axis in statement.parallel_axes if len(statement.axes) > 1 else ():
        if not axis.extent.is_constant or not 1 < axis.extent <= MOST_PIECES:
            continue
        is_wanted = index_tests(statement.value) or _shortens_strips(statement, axis)
        if is_wanted and (pieces := _pieces(statement, axis)):
            return axis, pieces
    return None


def _shortens_strips(statement: Statement, axis: Axis) -> bool:
    """Unless a strip can run on into the next row, because each operand moves with both axes or with neither."""
    before, last = statement.axes[-2:]
    if axis != last or (before.extent.is_constant and before.extent < _LEAST_STRIP):
        return False
    both = {before.variable, last.variable}
    return any(len(both & free_variables(access.index)) == 1 for access in statement.accesses)


def _pieces(statement: Statement, axis: Axis) -> tuple[Statement, ...]:
    tests, others = index_tests(statement.value), tuple(other for other in statement.axes if other != axis)
    pieces = []
    for place in range(axis.extent):
        point = {axis.variable: axis.start + place}
        outcomes = {test: substitute(condition, point) for test, condition in tests.items()}
        if not set(outcomes.values()) <= {ALWAYS, NEVER}:
            return ()
        value = folded(statement.value, {test: constant(holds == ALWAYS, "bool") for test, holds in outcomes.items()})
        piece = replace(statement, value=value, axes=others)
        pieces.append(piece.with_indices(functools.partial(substitute, values=point)))
    return tuple(pieces)
