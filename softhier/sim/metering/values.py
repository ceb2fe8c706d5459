"""Integers as an optimising compiler sees them: sums of multiples of terms, with the constants folded."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

KNOWN = -1  # the depth of what the compiler knows, as it does the counter of an unrolled loop

ADDRESS = "address"  # of a buffer's element, in bytes
SHARE = "share"  # a vector unit's, of the sizes of a job

_FOLDED: dict[str, Callable[[int, int], int]] = {
    "sh_min": min, "sh_max": max, "sh_div": operator.floordiv, "sh_mod": operator.mod, "/": operator.floordiv,
    "%": operator.mod, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq,
    "!=": operator.ne,
}  # fmt: skip
_DIVISIONS = ("sh_div", "sh_mod", "/", "%")


class Work(NamedTuple):
    """Instructions, by what they cost."""

    operators: int = 0
    products: int = 0
    divisions: int = 0

    def plus(self, other: "Work") -> "Work":
        return Work(*map(operator.add, self, other))


@dataclass(frozen=True)
class Term:
    """An operation that is not linear, or without operands a variable."""

    name: str
    operands: tuple["Sum", ...]
    depth: int  # of the innermost loop that changes it; 0 outside all
    is_counter: bool = False


@dataclass(frozen=True)
class Sum:
    terms: tuple[tuple[Term, int], ...] = ()  # each with its factor, in a fixed order
    constant: int = 0
    depth: int = field(default=KNOWN, compare=False)

    @staticmethod
    def of(terms: Iterable[tuple[Term, int]], constant: int = 0) -> "Sum":
        factors: Counter[Term] = Counter()
        for term, factor in terms:
            factors[term] += factor
        kept = sorted((pair for pair in factors.items() if pair[1]), key=lambda pair: (pair[0].depth, pair[0].name))
        return Sum(tuple(kept), constant, kept[-1][0].depth if kept else KNOWN)

    def times(self, factor: int) -> "Sum":
        return Sum.of(((term, own * factor) for term, own in self.terms), self.constant * factor)

    def plus(self, other: "Sum") -> "Sum":
        return Sum.of(self.terms + other.terms, self.constant + other.constant)


def variable(name: str, depth: int, is_counter: bool = False) -> Sum:
    return Sum.of([(Term(name, (), depth, is_counter), 1)])


def applied(name: str, *operands: Sum) -> Sum:
    match name, operands:
        case "+", (left, right):
            return left.plus(right)
        case "-", (left, right):
            return left.plus(right.times(-1))
        case ("*", (Sum(()) as factor, other)) | ("*", (other, Sum(()) as factor)):
            return other.times(factor.constant)
        case _, (Sum((), left), Sum((), right)) if name in _FOLDED and (right or name not in _DIVISIONS):
            return Sum(constant=int(_FOLDED[name](left, right)))
    return Sum.of([(Term(name, operands, max((operand.depth for operand in operands), default=KNOWN)), 1)])


def scaling(factor: int) -> Work:
    """Shifts and additions, if three of them do. Otherwise the factor is loaded, for a product."""
    size = abs(factor)
    digits = (size ^ 3 * size).bit_count()  # with negative ones, as in 7 = 8 - 1
    instructions = 2 * digits - 1 - size % 2
    return Work(instructions) if digits <= 3 else Work(2, 1)


def work_of(term: Term) -> Work:
    """Without that for its operands."""
    if not term.operands:
        return Work()
    if term.name == SHARE:
        return Work(20 if any(size.terms for size in term.operands[1:]) else 6)
    if term.name not in _DIVISIONS:
        return Work(0, 1) if term.name == "*" else Work(3 if term.name in ("sh_min", "sh_max", ADDRESS) else 1)
    divisor, rounds_down = term.operands[1], term.name.startswith("sh_")
    if not divisor.terms and divisor.constant.bit_count() == 1:
        return Work(1 if rounds_down else 2)
    if rounds_down and [(part.name, factor.bit_count()) for part, factor in divisor.terms] == [("<<", 1)]:
        return Work(2)
    # The back end multiplies by the reciprocal of a constant, but C's own operators use the divider.
    quotient = Work(4, 1) if rounds_down and not divisor.terms else Work(1, 0, 1)
    if term.name != "sh_mod":
        return quotient
    return quotient.plus(Work(1, 1) if divisor.terms else scaling(divisor.constant).plus(Work(1)))
