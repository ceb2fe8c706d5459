"""Numbers that are not known when compiling: loop variables, open sizes, and single elements of data."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from softhier.errors import UnsupportedError
from softhier.frontend.tensors.builder import builder, is_settled
from softhier.frontend.tensors.operators import Traced
from softhier.ir.blocks import FARTHEST
from softhier.ir.indices import ALWAYS, MOST_POINTS, NEVER, ZERO, And, Comparison, Condition, Index, Integer, index_of
from softhier.ir.operations import operate
from softhier.ir.proofs import extreme
from softhier.ir.values import (
    COMPARISON_NAMES,
    COMPLEX_TYPES,
    TYPES,
    Constant,
    Operation,
    Position,
    Read,
    Value,
    cast,
    constant,
    is_inexact,
    parts,
)

PYTHON_TYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_MOST_REPEATED = 8  # An expression with more nodes than this is stored, and not repeated at each use.
_MOST_VALUES = 2  # the most known values that the alternatives of one class keep


@dataclass(frozen=True)
class Alternative:
    """What a number is on some paths through the program: its class, and its value if that is known."""

    kind: type
    number: Any = None

    @property
    def is_python(self) -> bool:
        return self.kind in PYTHON_TYPES

    @property
    def example(self) -> Any:
        return self.kind(1) if self.number is None else self.number


def summarized(alternatives: Iterable[Alternative], own: type) -> tuple[Alternative, ...]:
    """Returns the alternatives whose class is not `own`, without duplicates.

    If a class has many values, the values are forgotten, so that the readings of a loop converge.
    """
    values: dict[type, dict[str, Any]] = {}
    for alternative in alternatives:
        if alternative.kind is not own:
            values.setdefault(alternative.kind, {})[repr(alternative.number)] = alternative.number
    result = []
    for kind in sorted(values, key=str):
        known = values[kind]
        if own in PYTHON_TYPES or "None" in known or "nan" in known or len(known) > _MOST_VALUES:
            result.append(Alternative(kind))
        else:
            result += [Alternative(kind, known[text]) for text in sorted(known)]
    return tuple(result)


class Scalar(Traced):
    """A Python number or a NumPy scalar. Its value reads only cells that are written once, so it never changes.

    A Scalar has `alternatives` if its type depends on the path taken, as for `total` after `total = 0` and a loop.
    """

    def __init__(
        self,
        value: Value,
        is_python: bool = False,
        condition: Condition | None = None,
        alternatives: tuple[Alternative, ...] = (),
    ) -> None:
        self.value, self.is_python, self.condition, self.alternatives = value, is_python, condition, alternatives

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.value.dtype)

    def stored(self, label: str) -> "Scalar":
        """Returns the same number, computed into a cell now, so that later uses do not repeat the work."""
        if not isinstance(self.value, Operation) or self.condition is not None or exact_index(self.value) is not None:
            return self
        # A small expression in arguments and sizes is not stored, so that its checks can move out of all loops.
        if self.is_python and is_settled(self.value) and sum(1 for _ in parts(self.value)) <= _MOST_REPEATED:
            return self
        return Scalar(snapshot(self.value, label), self.is_python, alternatives=self.alternatives)


def snapshot(value: Value, label: str) -> Value:
    cell = builder().new_cell(label, value.dtype)
    builder().emit(cell.access, value)
    if "int" in value.dtype:
        builder().spans[cell.access.data] = span_of(value)
    return cell


def span_of(value: Value) -> tuple[int, int]:
    """Returns the least and the greatest value that an integer or a bool may have."""
    limits = (0, 1) if value.dtype == "bool" else (int(np.iinfo(value.dtype).min), int(np.iinfo(value.dtype).max))
    least, greatest = unwrapped_span_of(value) or limits
    return (least, greatest) if limits[0] <= least and greatest <= limits[1] else limits


def unwrapped_span_of(value: Value) -> tuple[int, int] | None:
    """Returns the bounds that an integer would have if nothing overflowed, or None if they are not known."""
    if isinstance(value, Constant):
        return int(value.number.real), int(value.number.real)
    if isinstance(value, Read):
        return builder().spans.get(value.access.data)
    if isinstance(value, Position):
        least, greatest = builder().least(value.index), builder().greatest(value.index)
        sizes = dict.fromkeys(least.free_symbols | greatest.free_symbols, (ZERO, ZERO + MOST_POINTS))
        return int(extreme(least, sizes, -1)), int(extreme(greatest, sizes, 1))
    operands = value.operands[1:] if value.name == "select" else value.operands
    if any(is_inexact(operand.dtype) for operand in operands):
        return None
    spans = [span_of(operand) for operand in operands]
    ends = [end for span in spans for end in span]
    match value.name:
        case "add" | "sub" | "mul":
            ends = [getattr(operator, value.name)(a, b) for a in spans[0] for b in spans[1]]
        case "neg" | "abs" | "floordiv" | "shr" | "not":
            ends = [sign * (abs(end) + 1) for end in spans[0] for sign in (-1, 1)]
        case "mod":
            ends = [0, *spans[1]]
        case "and" if any(least >= 0 for least, _ in spans):
            ends = [0, min(greatest for least, greatest in spans if least >= 0)]
        case "or" | "xor" if min(ends) >= 0:
            ends = [0, 2 ** max(ends).bit_length() - 1]
        case "shl" if min(ends) >= 0 and spans[1][1] < 64:
            ends = [0, spans[0][1] << spans[1][1]]
        case "pow" if min(ends) >= 0 and spans[1][1] < 64:
            ends = [0, max(1, spans[0][1]) ** spans[1][1]]
        case "cast" | "select" | "min" | "max":
            pass
        case _:
            return None
    return min(ends), max(ends)


def type_name(dtype: Any) -> str:
    """Returns the name of a type, or refuses a type that the chip lacks."""
    name = np.dtype(dtype).name
    if name not in (*TYPES, *COMPLEX_TYPES):
        raise UnsupportedError(f"the type {name} is not supported: use bool, an integer, a float or a complex type")
    return name


def is_number(value: object) -> bool:
    return isinstance(value, Scalar) or is_static_number(value)


def is_static_number(value: object) -> bool:
    return isinstance(value, bool | int | float | complex | np.generic) and not isinstance(value, str | bytes)


def is_python_number(value: object) -> bool:
    if isinstance(value, Scalar):
        return value.is_python
    return isinstance(value, bool | int | float | complex) and not isinstance(value, np.generic)


def python_type(dtype: np.dtype) -> type:
    return type(np.zeros((), dtype).item())


def class_of(number: Any) -> type:
    if not isinstance(number, Scalar):
        return type(number)
    return python_type(number.dtype) if number.is_python else number.dtype.type


def value_of(number: Any) -> Value:
    """Returns the kernel tree's value for a number, in the number's own type."""
    if isinstance(number, Scalar):
        return number.value
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        raise UnsupportedError(f"the integer {number} needs more than 64 bits: use a float, or np.uint64")
    return constant(number, type_name(np.asarray(number).dtype))


def from_index(index: Index | int) -> Any:
    """Returns the index as a Python integer, which is a Scalar unless the index is constant."""
    index = index_of(index)
    return int(index) if index.is_constant else Scalar(Position(index), is_python=True)


def from_condition(condition: Condition) -> "bool | Scalar":
    """Returns the condition as a Python bool, which is a Scalar unless the outcome can be proven."""
    if builder().holds(condition):
        return True
    return False if builder().holds(~condition) else Scalar(condition_value(condition), True, condition)


def index_value(index: Index) -> Value:
    return Constant(int(index), "int64") if index.is_constant else Position(index)


def condition_value(condition: Condition) -> Value:
    if condition in (ALWAYS, NEVER):
        return Constant(bool(condition), "bool")
    if isinstance(condition, Comparison):
        return Operation(COMPARISON_NAMES[condition.relation], tuple(map(index_value, condition.args)), "bool")
    name = "and" if isinstance(condition, And) else "or"
    return operate(name, *map(condition_value, condition.args))


def exact_index(value: Value) -> Index | None:
    """Returns the value as an index if it needs no data, and else None."""
    if isinstance(value, Position):
        return value.index
    if "int" not in value.dtype:
        return None
    if isinstance(value, Constant):
        return Integer(int(value.number.real))
    if not isinstance(value, Operation) or value.dtype not in ("int32", "int64"):
        return None
    terms: list[Any] = [exact_index(operand) for operand in value.operands]
    if any(term is None for term in terms):
        return None
    if value.name in ("cast", "neg"):
        return terms[0] if value.name == "cast" else -terms[0]
    if value.name in ("add", "sub"):
        return terms[0] + terms[1] if value.name == "add" else terms[0] - terms[1]
    if value.name == "mul" and any(term.is_constant and abs(term) < 2**15 for term in terms):
        return terms[0] * terms[1]
    return None


def integer_value(number: Any) -> Value:
    """Returns the value of anything that Python accepts as an index, and raises Python's TypeError for all else."""
    if isinstance(number, Index):
        return index_value(number)
    if isinstance(number, Traced) and not isinstance(number, Scalar) and number.ndim == 0:
        number = number[()]
    if not isinstance(number, Scalar):
        return Constant(number.__index__() if hasattr(number, "__index__") else range(number).stop, "int64")
    if number.dtype.kind not in "iu" and not (number.is_python and number.dtype.kind == "b"):
        raise TypeError(f"'{number.dtype}' object cannot be interpreted as an integer")
    return number.value


def as_index(number: Any, label: str = "n") -> Index:
    """Returns an integer of any kind as an index. An integer from data becomes the variable of a Let."""
    value = integer_value(number)
    if (index := exact_index(value)) is not None:
        return index
    least, greatest = span_of(value)
    return builder().let(value, ZERO + max(least, -FARTHEST), ZERO + min(greatest, FARTHEST), label)


def truth_value(number: Any) -> Value:
    return cast(value_of(number), "bool")
