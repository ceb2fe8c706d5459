"""Statements whose value is chosen by a short axis, as Stack leaves them."""

import functools
from dataclasses import replace

from softhier.ir.blocks import Axis, Statement
from softhier.ir.folding import folded, index_tests
from softhier.ir.indices import ALWAYS, NEVER, substitute
from softhier.ir.values import constant

MOST_PIECES = 4


@functools.lru_cache(maxsize=1024)
def pieces_along(statement: Statement) -> tuple[Axis, tuple[Statement, ...]] | None:
    """The axis that alone decides all conditions on indices, and the statement at each of its points."""
    for axis in statement.parallel_axes:
        if axis.extent.is_constant and 1 < axis.extent <= MOST_PIECES and (pieces := _pieces(statement, axis)):
            return axis, pieces
    return None


def _pieces(statement: Statement, axis: Axis) -> tuple[Statement, ...]:
    tests, others = index_tests(statement.value), tuple(other for other in statement.axes if other != axis)
    pieces = []
    for place in range(axis.extent) if tests and others else ():
        point = {axis.variable: axis.start + place}
        outcomes = {test: substitute(condition, point) for test, condition in tests.items()}
        if not set(outcomes.values()) <= {ALWAYS, NEVER}:
            return ()
        value = folded(statement.value, {test: constant(holds == ALWAYS, "bool") for test, holds in outcomes.items()})
        piece = replace(statement, value=value, axes=others)
        pieces.append(piece.with_indices(functools.partial(substitute, values=point)))
    return tuple(pieces)
