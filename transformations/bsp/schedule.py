"""A description's expressions, evaluated for every cluster and superstep of its grid."""

import functools
from collections.abc import Iterator

import numpy as np
import sympy

from softhier.errors import DescriptionError
from softhier.ir.indices import (
    COL,
    ROW,
    STEP,
    Condition,
    Index,
    NotAnIndexError,
    evaluate,
    every_point,
    from_dace,
    modulo,
    substitute,
    tighten,
)
from softhier.transformations.bsp.description import Coordinates, Description, Send

Place = tuple[int, ...]  # row, column and superstep


class Schedule:
    def __init__(self, description: Description) -> None:
        self.description = description
        self.steps = 1 if description.supersteps is None else description.supersteps
        self.shape = (*np.ravel(description.grid).tolist(), self.steps)
        if len(self.shape) != 3 or not all(isinstance(n, int | np.integer) and 0 < n <= 4096 for n in self.shape):
            raise self.error("its grid must be two positive integers, and its supersteps one")
        self.ranges = {name: (0, length - 1) for name, length in zip((ROW, COL, STEP), self.shape, strict=True)}
        self._points = every_point(self.ranges)

    def error(self, problem: str, place: Place | None = None) -> DescriptionError:
        where = f"cluster ({place[0]},{place[1]}), superstep {place[2]}: " if place else ""
        return DescriptionError(f"{self.description.name}: {where}{problem}")

    def indices(self, coordinates: Coordinates, count: int | None = None) -> tuple[Index, ...]:
        """With `count`, zeros fill in for the leading coordinates that are left out."""
        if count is not None and len(coordinates) > count:
            raise self.error(f"{tuple(coordinates)} has {len(coordinates)} coordinates, but there are {count} axes")
        names = {name.name: name for name in self.ranges}
        padded = [*[0] * ((count or 0) - len(coordinates)), *coordinates]
        try:
            return tuple(tighten(from_dace(sympy.sympify(part), names, self.ranges), self.ranges) for part in padded)
        except (NotAnIndexError, sympy.SympifyError) as error:
            raise self.error(f"{error} is not an integer expression in ROW, COL and STEP") from None

    def table(self, indices: tuple[Index, ...]) -> np.ndarray:
        """The values by row, column, superstep and coordinate."""
        table = np.zeros((*self.shape, len(indices)), dtype=np.int64)
        for position, index in enumerate(indices):
            table[..., position] = evaluate(index, self._points)
        return table

    def spans(self, count: int) -> list[int]:
        """How many tiles along each axis one round covers."""
        return [int(most) + 1 for most in self.table(self.indices(self.description.compute, count)).max(axis=(0, 1, 2))]

    def is_on_grid(self, peer: tuple[Index, ...]) -> Condition:
        inside = [bound for at, n in zip(peer, self.description.grid, strict=True) for bound in (at >= 0, at < n)]
        return tighten(sympy.And(*inside), self.ranges)

    def deliveries(self, send: Send) -> Iterator[tuple[Place, tuple[int, int]]]:
        """Each sender with its superstep, and the cluster that it reaches."""
        table = self.table(self.indices(send.to, 2))
        for place in np.ndindex(self.shape):
            row, col = map(int, table[place])
            if 0 <= row < self.shape[0] and 0 <= col < self.shape[1]:
                yield place, (row, col)

    def sender(self, send: Send) -> tuple[Index, ...]:
        """Whom a cluster receives from: `to`, solved for the position and then checked on the whole grid."""
        expected = np.full((*self.shape, 2), -1)
        for (row, col, step), receiver in self.deliveries(send):
            if expected[(*receiver, step)][0] >= 0:
                raise self.error(f"{send.operand} arrives from two clusters at once", (*receiver, step))
            expected[(*receiver, step)] = row, col
        for candidate in _inverses(self.indices(send.to, 2), self.description.grid):
            found = self.table(candidate)
            found[((found < 0) | (found >= self.description.grid)).any(axis=-1)] = -1
            if (found == expected).all():
                return candidate
        raise self.error(
            f"the senders of {send.operand} cannot be told from {send.to}: write it as a shift, with % or not"
        )


@functools.cache
def _inverses(to: tuple[Index, ...], grid: tuple[int, int]) -> list[tuple[Index, ...]]:
    unwrapped = [part.args[0] if isinstance(part, sympy.Mod) else part for part in to]
    here = sympy.symbols("row col", cls=sympy.Dummy)
    try:
        matrix, rest = sympy.linear_eq_to_matrix([a - b for a, b in zip(unwrapped, here, strict=True)], [ROW, COL])
    except ValueError:
        return []
    # A wrapped coefficient of N - 1 stands for -1.
    for position, part in enumerate(to):
        if isinstance(part, sympy.Mod):
            matrix[position, :] = matrix[position, :].applyfunc(
                lambda c, n=part.args[1]: c - n if c == n - 1 > 1 else c
            )
    if matrix.det() not in (1, -1):
        return []
    solved = [substitute(sympy.expand(part), dict(zip(here, (ROW, COL), strict=True))) for part in matrix.inv() * rest]
    choices = [(part, modulo(part, length)) for part, length in zip(solved, grid, strict=True)]
    return [(row, col) for row in choices[0] for col in choices[1]]
