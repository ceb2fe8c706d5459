"""Indices, conditions and scalar values as C expressions."""

from collections.abc import Callable, Mapping

import sympy
from dace.symbolic import int_floor

from softhier.codegen.text import Lines, literal, type_name
from softhier.ir.indices import Condition, Index, Ranges, bounds, is_power_of_two
from softhier.ir.values import USER_PREFIX, Access, Constant, Position, Read, Value


class Indices:
    """Prints indices at one place in the code, and declares a constant there for each long subexpression."""

    def __init__(self, code: Lines, ranges: Ranges) -> None:
        self.code, self.ranges = code, ranges

    def __call__(self, index: Index | int, name: str | None = None) -> str:
        """`name` is for the constant, in case the index deserves one."""
        index = sympy.sympify(index)
        if index in self.code.names:
            return self.code.names[index]
        is_clamp = isinstance(index, sympy.Min | sympy.Max)
        if is_clamp or (name and index.has(sympy.Mod, int_floor)):
            return self.code.declare(index, name or "length", self._spelled(index))
        return self._spelled(index)

    def _spelled(self, index: Index) -> str:
        if index.is_Integer:
            return str(index)
        if index.is_Add:
            # Positive terms first, the large steps before the small ones.
            terms = sorted(
                index.args,
                key=lambda t: (t.could_extract_minus_sign(), t.is_Integer, -abs(t.as_coeff_Mul()[0]), str(t)),
            )
            rest = (
                f" - {self(-term)}" if term.could_extract_minus_sign() else f" + {self(term)}" for term in terms[1:]
            )
            return self(terms[0]) + "".join(rest)
        if index.is_Mul:
            return "-" + self._factor(-index) if index.args[0] == -1 else " * ".join(map(self._factor, index.args))
        if is_power_of_two(index):
            return f"(1 << {self._factor(index.args[1])})"
        if index.is_Pow:
            return " * ".join([self._factor(index.base)] * int(index.exp))
        if isinstance(index, sympy.Min | sympy.Max):
            first, *others = (
                self._nested(part) for part in sorted(index.args, key=lambda part: (not part.is_Integer, str(part)))
            )
            for other in others:
                first = f"sh_{type(index).__name__.lower()}({first}, {other})"
            return first
        dividend, divisor = index.args
        sign, function = ("%", "sh_mod") if isinstance(index, sympy.Mod) else ("/", "sh_div")
        if self._is_call(index):
            return f"{function}({self(dividend)}, {self(divisor)})"
        dividend -= min(0, bounds(dividend, self.ranges)[0]) // divisor * divisor
        return f"{self._factor(dividend, of_division=True)} {sign} {self._factor(divisor, of_division=True)}"

    def _is_call(self, division: Index) -> bool:
        """C's own operators round towards zero, and a divider is slow, so they serve only as shifts and masks."""
        dividend, divisor = division.args
        is_shift = divisor.is_Integer and int(divisor).bit_count() == 1
        return not is_shift or (isinstance(division, int_floor) and bounds(dividend, self.ranges)[0] < 0)

    def _nested(self, index: Index) -> str:
        return (
            self._spelled(index)
            if isinstance(index, sympy.Min | sympy.Max) and index not in self.code.names
            else self(index)
        )

    def _factor(self, index: Index, of_division: bool = False) -> str:
        text = self(index)
        is_compound = index.is_Add or isinstance(index, sympy.Mod | int_floor) or (of_division and bool(index.args))
        is_call = isinstance(index, sympy.Mod | int_floor) and self._is_call(index)
        return f"({text})" if is_compound and not is_call and not text.isidentifier() else text

    def condition(self, condition: Condition) -> str:
        if isinstance(condition, sympy.And | sympy.Or):
            parts = [
                f"({self.condition(p)})" if isinstance(p, sympy.And | sympy.Or) else self.condition(p)
                for p in condition.args
            ]
            return (" && " if isinstance(condition, sympy.And) else " || ").join(sorted(parts))
        if isinstance(condition, sympy.Not):
            return f"!({self.condition(condition.args[0])})"
        constant, rest = (condition.lhs - condition.rhs).as_coeff_Add()
        added = sympy.Add(*(term for term in sympy.Add.make_args(rest) if not term.could_extract_minus_sign()))
        relation = condition.func(added, added - rest - constant, evaluate=False)
        if added == 0:
            relation = condition.func(constant, -rest, evaluate=False).reversed
        return f"{self(relation.lhs)} {relation.rel_op} {self(relation.rhs)}"


def scalar(
    value: Value, load: Callable[[Access], str], index: Callable[[Index], str], names: Mapping[Value, str]
) -> str:
    """An expression of type sh_value. `names` has the parts that have been computed already."""
    if value in names:
        return names[value]
    if isinstance(value, Constant):
        return literal(value)
    if isinstance(value, Read):
        return load(value.access)
    if isinstance(value, Position):
        return f"sh_integer({index(value.index)})"
    operands = ", ".join(scalar(operand, load, index, names) for operand in value.operands)
    given = type_name(value.operands[0].dtype)
    if value.name.startswith(USER_PREFIX):
        return f"sh_apply(&sh_{value.name}, {given}, {operands}{', sh_real(0)' * (3 - len(value.operands))})"
    if value.name == "cast":
        return f"sh_cast({type_name(value.dtype)}, {given}, {operands})"
    if value.name == "select":
        return f"sh_select({operands})"
    return f"sh_{'unary' if len(value.operands) == 1 else 'binary'}(SH_{value.name.upper()}, {given}, {operands})"
