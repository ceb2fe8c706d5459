"""Integer expressions over loop variables and mesh positions.

They are sympy expressions, but built by the constructors here: sympy's own take milliseconds for each Min, Max and Mod.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import dace
import numpy as np
import sympy
from dace import symbolic

Index: TypeAlias = sympy.Expr
Symbol: TypeAlias = sympy.Symbol
Condition: TypeAlias = sympy.logic.boolalg.Boolean
Ranges = Mapping[Symbol, tuple[int, int]]  # the least and the greatest value of each variable

ZERO, ONE, ALWAYS, NEVER = sympy.Integer(0), sympy.Integer(1), sympy.true, sympy.false
MOST_POINTS = 2**30  # A bound beyond this comes from data.
_MOST_TESTED_VALUES = 100_000


class NotAnIndexError(ValueError):
    """An expression is not made of integers and known variables."""


class OnlyAValueError(NotAnIndexError):
    """It calls a function that only tasklets have, such as `abs` or `&`. The message is that call, as Python."""


@functools.cache
def variable(name: str) -> Symbol:
    """The one symbol of this name. DaCe's symbols of equal name but different type would not cancel."""
    return dace.symbol(name)


ROW, COL, STEP = variable("mesh_row"), variable("mesh_col"), variable("superstep")


def _extreme(kind: type, terms: Iterable[Index | int]) -> Index:
    pick = min if kind is sympy.Min else max
    constants: dict[Index, Index] = {}  # Of terms that differ by a constant, only one matters.
    for term in map(sympy.sympify, terms):
        for part in extreme_terms(kind, term):
            constant, rest = part.as_coeff_Add()
            constants[rest] = pick(constants.get(rest, constant), constant)
    kept = [rest + constant for rest, constant in constants.items()]
    return kept[0] if len(kept) == 1 else kind(*kept, evaluate=False)


def extreme_terms(kind: Any, index: Index) -> list[Index]:
    """The terms of which `index` is the Min or Max; `Min(a, b) + c` has a + c and b + c."""
    summands = sympy.Add.make_args(index)
    extremes = [summand for summand in summands if isinstance(summand, kind)]
    if len(extremes) != 1:
        return [index]
    rest = index - extremes[0]
    return [term for argument in extremes[0].args for term in extreme_terms(kind, argument + rest)]


def minimum(*terms: Index | int) -> Index:
    return _extreme(sympy.Min, terms)


def maximum(*terms: Index | int) -> Index:
    return _extreme(sympy.Max, terms)


def modulo(dividend: Index | int, divisor: Index | int) -> Index:
    """Coefficients come out non-negative, so that C's % and Python's agree."""
    dividend, divisor = sympy.sympify(dividend), sympy.sympify(divisor)
    if divisor.is_Integer and divisor > 0:
        while inner := [term for term in dividend.as_coefficients_dict() if _is_modulo(term, divisor)]:
            dividend += dividend.as_coefficients_dict()[inner[0]] * (inner[0].args[0] - inner[0])
        dividend = sympy.Add(*(factor % divisor * term for term, factor in dividend.as_coefficients_dict().items()))
        if dividend.is_Integer:
            return dividend
    return sympy.Mod(dividend, divisor, evaluate=False)


def _is_modulo(term: Index, divisor: Index) -> bool:
    return isinstance(term, sympy.Mod) and term.args[1].is_Integer and term.args[1] % divisor == 0


def quotient(dividend: Index | int, divisor: Index | int) -> Index:
    """Rounds down."""
    dividend, divisor = sympy.sympify(dividend), sympy.sympify(divisor)
    if isinstance(dividend, symbolic.int_floor) and all(d.is_Integer and d > 0 for d in (divisor, dividend.args[1])):
        return quotient(dividend.args[0], dividend.args[1] * divisor)
    if dividend.is_Integer and divisor.is_Integer:
        return dividend // divisor
    # DaCe's own test for an exact division is fooled by Min and Max.
    if divisor.is_Integer and all(factor % divisor == 0 for factor in dividend.as_coefficients_dict().values()):
        return dividend / divisor
    return symbolic.int_floor(dividend, divisor, evaluate=False)


_SHIFT = type(symbolic.pystr_to_symbolic("1 << n"))


def power_of_two(exponent: Index | int) -> Index:
    exponent = sympy.sympify(exponent)
    return 2**exponent if exponent.is_Integer else _SHIFT(1, exponent)


def is_power_of_two(index: Index) -> bool:
    """Whether `power_of_two` made it, of a variable."""
    return isinstance(index, _SHIFT) and index.args[0] == 1


def compare(kind: type, left: Index | int, right: Index | int) -> Condition:
    """`kind` is a relation such as sympy.Eq."""
    difference = sympy.sympify(left - right)
    if difference.is_Integer:
        return kind(difference, 0)
    constant, rest = sympy.sympify(left).as_coeff_Add()  # So that `i + 1 < 8` and `i < 7` are the same condition.
    return kind(rest, right - constant, evaluate=False) if rest != 0 else kind(left, right, evaluate=False)


def equal(left: Index | int, right: Index | int) -> Condition:
    return compare(sympy.Eq, left, right)


def below(left: Index | int, right: Index | int) -> Condition:
    return compare(sympy.Lt, left, right)


def within(index: Index | int, stop: Index | int) -> Condition:
    """The condition `0 <= index < stop`."""
    return compare(sympy.Ge, index, 0) & below(index, stop)


def negated(condition: Condition) -> Condition:
    if isinstance(condition, sympy.And | sympy.Or):
        return (sympy.Or if isinstance(condition, sympy.And) else sympy.And)(*map(negated, condition.args))
    return condition.negated if condition.is_Relational else ~condition


def split_condition(condition: Condition, variables: Iterable[Symbol]) -> tuple[Condition, Condition]:
    """The parts of a conjunction that test nothing but these variables, and the others."""
    parts, known = sympy.And.make_args(condition), set(variables)
    settled = [part for part in parts if part.free_symbols <= known]
    return sympy.And(*settled), sympy.And(*(part for part in parts if part not in settled))


def indicator(condition: Condition) -> Index:
    """1 where the condition holds and 0 elsewhere, in plain arithmetic."""
    if isinstance(condition, sympy.And | sympy.Or):
        return (minimum if isinstance(condition, sympy.And) else maximum)(*map(indicator, condition.args))
    if isinstance(condition, sympy.Not):
        return 1 - indicator(condition.args[0])
    if not condition.is_Relational:
        return ONE if condition else ZERO
    gap = condition.lhs - condition.rhs
    distance = maximum(gap, -gap)
    margins = {"==": 1 - distance, "!=": distance, "<": -gap, "<=": 1 - gap, ">": gap, ">=": 1 + gap}
    return maximum(0, minimum(1, margins[condition.rel_op]))


def ceil_quotient(dividend: Any, divisor: Any) -> Any:
    """Rounds up. For integers and arrays of them."""
    return -(-dividend // divisor)


_CONSTRUCTORS: dict[type, Callable[..., Index]] = {
    sympy.Min: minimum,
    sympy.Max: maximum,
    sympy.Mod: modulo,
    symbolic.int_floor: quotient,
    **{kind: functools.partial(compare, kind) for kind in (sympy.Eq, sympy.Ne, sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge)},
}


_FUNCTIONS = (
    *(sympy.Mod, symbolic.int_floor, symbolic.int_ceil, symbolic.CMod, symbolic.int32, symbolic.int64),
    *(symbolic.AND, symbolic.OR, _SHIFT),
)


def _rebuilt(expression: sympy.Basic, arguments: Iterable[sympy.Basic]) -> sympy.Basic:
    if is_power_of_two(expression):
        return power_of_two(list(arguments)[1])
    return _CONSTRUCTORS.get(type(expression), expression.func)(*arguments)


def substitute(expression: sympy.Basic, values: Mapping[Symbol, Index | int]) -> sympy.Basic:
    """Replaces all the variables at once, in an index or a condition."""
    if expression.is_Symbol:
        return sympy.sympify(values.get(expression, expression))
    if expression.free_symbols.isdisjoint(values):
        return expression
    return _rebuilt(expression, [substitute(argument, values) for argument in expression.args])


def from_dace(expression: Any, names: Mapping[str, Index], ranges: Ranges) -> sympy.Basic:
    """An index or a condition from any of DaCe's spellings of it, with each symbol replaced by its entry in `names`."""
    if isinstance(expression, symbolic.SymExpr):
        expression = expression.expr
    expression = symbolic.pystr_to_symbolic(expression)
    if isinstance(expression, symbolic.TypedConstant):
        expression = sympy.sympify(expression.value)
    if expression.is_Float and float(expression).is_integer():  # DaCe spells the base of some powers so.
        expression = sympy.Integer(expression)
    if expression.is_Symbol and expression.name in names:
        return names[expression.name]
    if expression.is_Integer or expression in (sympy.true, sympy.false):
        return expression
    if isinstance(expression, sympy.floor | sympy.ceiling):
        dividend, divisor = (
            from_dace(part, names, ranges) for part in sympy.together(expression.args[0]).as_numer_denom()
        )
        return quotient(dividend, divisor) if isinstance(expression, sympy.floor) else -quotient(-dividend, divisor)
    if not expression.args:
        raise NotAnIndexError(str(expression))
    if isinstance(expression, sympy.Function) and not isinstance(expression, _FUNCTIONS):
        if (code := symbolic.symstr(expression)) not in names:
            raise OnlyAValueError(code)
        return names[code]

    parts = [from_dace(argument, names, ranges) for argument in expression.args]
    if isinstance(expression, symbolic.int_floor):
        return quotient(*parts)
    if isinstance(expression, symbolic.int_ceil):
        return quotient(parts[0] + parts[1] - 1, parts[1])
    if isinstance(expression, symbolic.CMod) and bounds(parts[0], ranges)[0] >= 0:
        return modulo(*parts)
    if isinstance(expression, symbolic.int32 | symbolic.int64):
        return parts[0]
    if isinstance(expression, symbolic.AND | symbolic.OR):
        return (sympy.And if isinstance(expression, symbolic.AND) else sympy.Or)(*map(as_condition, parts))
    if isinstance(expression, sympy.Pow) and parts[1].is_Integer and parts[1] > 0:
        return parts[0] ** parts[1]
    if isinstance(expression, sympy.Pow) and parts[0] == 2 and bounds(parts[1], ranges)[0] >= 0:
        return power_of_two(parts[1])
    if isinstance(expression, sympy.Pow) or (isinstance(expression, _SHIFT) and parts[0] != 1):
        raise NotAnIndexError(str(expression))
    if type(expression) in _CONSTRUCTORS or type(expression) in _EVALUATORS:
        return _rebuilt(expression, parts)
    raise NotAnIndexError(str(expression))


def as_condition(expression: sympy.Basic) -> Condition:
    is_number = isinstance(expression, sympy.Expr)
    return sympy.Ne(expression, 0) if is_number else expression


def bounds(index: Index, ranges: Ranges) -> tuple[int, int]:
    """A least and a greatest value; they are reached if each variable stands in the expression only once."""
    if index.is_Integer:
        return int(index), int(index)
    if index.is_Symbol:
        return ranges[index]
    lows, highs = zip(*(bounds(argument, ranges) for argument in index.args), strict=True)
    if index.is_Add:
        return sum(lows), sum(highs)
    if isinstance(index, sympy.Min | sympy.Max):
        pick = min if isinstance(index, sympy.Min) else max
        return pick(lows), pick(highs)
    if is_power_of_two(index):
        return 2 ** max(0, lows[1]), 2 ** max(0, highs[1])
    if index.is_Pow:
        lows, highs = lows[:1] * lows[1], highs[:1] * lows[1]
    if index.is_Mul or index.is_Pow:
        corners = [1]
        for low, high in zip(lows, highs, strict=True):
            corners = [corner * factor for corner in (min(corners), max(corners)) for factor in (low, high)]
        return min(corners), max(corners)
    if lows[1] <= 0:
        raise NotAnIndexError(f"{index}, whose divisor may not be positive")
    if isinstance(index, sympy.Mod):
        return 0, highs[1] - 1
    corners = [dividend // divisor for dividend in (lows[0], highs[0]) for divisor in (lows[1], highs[1])]
    return min(corners), max(corners)


def greatest(index: Index, ranges: Ranges) -> int:
    """As the upper one of `bounds`, but it sees what cancels between a Min or Max and the terms added to it."""
    for kind, pick in ((sympy.Max, max), (sympy.Min, min)):
        if (terms := extreme_terms(kind, index)) != [index]:
            return pick(greatest(term, ranges) for term in terms)
    return bounds(index, ranges)[1]


def tighten(expression: sympy.Basic, ranges: Ranges) -> sympy.Basic:
    """The same value within `ranges`, without the clamps, remainders and comparisons that cannot matter there."""
    if not expression.args:
        return expression
    parts = [tighten(argument, ranges) for argument in expression.args]
    if isinstance(expression, sympy.Min | sympy.Max):
        sign = 1 if isinstance(expression, sympy.Min) else -1
        for index in reversed(range(len(parts))):
            others = parts[:index] + parts[index + 1 :]
            if any(bounds(sign * (parts[index] - other), ranges)[0] >= 0 for other in others):
                parts = others
    elif isinstance(expression, sympy.Mod | symbolic.int_floor) and parts[1].is_Integer:
        low, high = (bound // int(parts[1]) for bound in bounds(parts[0], ranges))
        if low == high:
            return parts[0] - low * parts[1] if isinstance(expression, sympy.Mod) else sympy.Integer(low)
    elif expression.is_Relational:
        low, high = bounds(parts[0] - parts[1], ranges)
        outcomes = {expression.func(value, 0) for value in (low, high, min(max(low, 0), high))}
        if len(outcomes) == 1:
            return outcomes.pop()
    return _rebuilt(expression, parts)


_EVALUATORS: dict[type, Callable[..., Any]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Pow: operator.pow,
    sympy.Min: np.minimum,
    sympy.Max: np.maximum,
    sympy.Mod: operator.mod,
    symbolic.int_floor: operator.floordiv,
    _SHIFT: operator.lshift,
    sympy.And: np.logical_and,
    sympy.Or: np.logical_or,
    sympy.Not: np.logical_not,
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
}


def evaluate(expression: sympy.Basic, values: Mapping[Symbol, Any]) -> Any:
    """The value for integers, or for arrays of them that broadcast together."""
    if expression.is_Symbol:
        return values[expression]
    if not expression.args:
        return int(expression) if expression.is_Integer else bool(expression)
    parts = [evaluate(argument, values) for argument in expression.args]
    apply = _EVALUATORS[type(expression)]
    return functools.reduce(apply, parts) if len(parts) > 1 else apply(parts[0])


def narrowed(ranges: Ranges, condition: Condition) -> Ranges:
    """The ranges where the condition holds, as far as its parts test one variable each."""
    result = dict(ranges)
    for part in sympy.And.make_args(condition):
        if len(part.free_symbols) == 1:
            (name,) = part.free_symbols
            low, high = result[name]
            values = np.arange(low, high + 1) if high - low < _MOST_TESTED_VALUES else np.array([], dtype=int)
            if len(allowed := values[evaluate(part, {name: values})]):
                result[name] = int(allowed[0]), int(allowed[-1])
    return result


def digits(number: Index, lengths: Sequence[int]) -> list[Index]:
    """Its coordinates in a row-major array. The first is not wrapped, so a number beyond the array stays beyond it."""
    quotients = [quotient(number, math.prod(lengths[at + 1 :])) for at in range(len(lengths))]
    return [*quotients[:1], *map(modulo, quotients[1:], lengths[1:])]


def row_major(coordinates: Sequence[Any], lengths: Sequence[Any]) -> Any:
    """The inverse of `digits`."""
    return sum((at * math.prod(lengths[place + 1 :]) for place, at in enumerate(coordinates)), ZERO)


def every_point(ranges: Ranges) -> dict[Symbol, np.ndarray]:
    """For `evaluate`: all combinations of the variables' values, with one array dimension for each variable."""
    grids = np.meshgrid(*(np.arange(low, high + 1) for low, high in ranges.values()), indexing="ij")
    return dict(zip(ranges, grids, strict=True))


def split_affine(index: Index, variables: Iterable[Symbol]) -> tuple[dict[Symbol, Index], Index] | None:
    """The non-zero coefficient of each variable and the rest, or None if the index is not affine in them."""
    wanted = set(variables)
    if index.free_symbols.isdisjoint(wanted):
        return {}, index
    if index.is_Symbol:
        return {index: ONE}, ZERO
    parts = [split_affine(argument, wanted) for argument in index.args]
    affine = [part for part in parts if part is not None]
    if len(affine) < len(parts):
        return None
    if index.is_Add:
        used = dict.fromkeys(name for coefficients, _ in affine for name in coefficients)
        sums = {name: sympy.Add(*(coefficients.get(name, 0) for coefficients, _ in affine)) for name in used}
        return {name: total for name, total in sums.items() if total != 0}, sympy.Add(*(rest for _, rest in affine))
    varying = [part for part in affine if part[0]]
    if index.is_Mul and len(varying) == 1:
        factor = sympy.Mul(*(rest for coefficients, rest in affine if not coefficients))
        return {name: factor * value for name, value in varying[0][0].items()}, factor * varying[0][1]
    return None


def affine_parts(index: Index, variables: Iterable[Symbol]) -> tuple[dict[Symbol, Index], Index]:
    """As `split_affine`, for an index that is known to be affine."""
    parts = split_affine(index, variables)
    if parts is None:
        raise NotAnIndexError(f"{index}, which is not affine")
    return parts
