"""What a tasklet computes, as a typed tree. Types are NumPy's names, and every conversion is an explicit cast."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from softhier.ir.indices import Index

# NumPy knows them by name once ml_dtypes is imported.
ML_FLOATS = tuple(np.dtype(kind).name for kind in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16))
NARROW_FLOATS = (*ML_FLOATS, "float16")
TYPES = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *(*NARROW_FLOATS, "float32", "float64"),
)
COMPARISON_NAMES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
COMPARISONS = frozenset(COMPARISON_NAMES.values())
COMPLEX_TYPES = ("complex64", "complex128")  # These occur in values only until `split_complex` has run.
BINARY_FUNCTIONS = frozenset({"atan2", "hypot", "copysign", "fmod"})
REAL_FUNCTIONS = BINARY_FUNCTIONS | {
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "floor", "ceil", "rint", "trunc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
}
_ON_ANY_CORE = {"sqrt", "floor", "ceil", "rint", "trunc", "copysign"}
USER_PREFIX = "user_"  # of the operations that users have registered
REORDERABLE = ("add", "mul", "min", "max", "and", "or", "xor")
COMMUTATIVE = frozenset({"add", "mul", "min", "max", "and", "or", "xor", "eq", "ne"})
# For these operations, the low bits of the result depend only on the low bits of the operands.
_WRAPPING = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor"})


@dataclass(frozen=True)
class Access:
    """One element of an array: the array's name, and an index for each of its dimensions."""

    data: str  # the name of the array
    index: tuple[Index, ...]  # one index for each dimension

    def with_index(self, change: Callable[[Index], Index]) -> "Access":
        """Returns a copy with `change` applied to the index of each dimension."""
        return Access(self.data, tuple(map(change, self.index)))

    def __str__(self) -> str:
        return f"{self.data}[{', '.join(map(str, self.index))}]"


@dataclass(frozen=True, eq=False)
class Constant:
    """A value that is a number. `dtype` is NumPy's name for its type."""

    number: float | int | complex
    dtype: str

    # Constants are compared by their text, so that 0.0 and -0.0 differ and NaN equals itself.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


@dataclass(frozen=True)
class Read:
    """A value that is read from an element of an array. `Program.read` makes one with the array's type."""

    access: Access
    dtype: str


@dataclass(frozen=True)
class Position:
    """A value that is an index used as data, such as `i` in `y[i] = x[i] * i`."""

    index: Index
    dtype: str = "int64"


@dataclass(frozen=True)
class Operation:
    """A value that is computed from other values. `operate` builds one with the necessary casts.

    The arithmetic is `add`, `sub`, `mul`, `div`, `floordiv`, `mod`, `pow`, `gcd`, `neg`, `abs`, `min` and `max`. The
    logic is `and`, `or`, `xor`, `not`, `shl` and `shr`. The comparisons are `eq`, `ne`, `lt`, `le`, `gt` and `ge`.
    Functions have their names in C, such as `sqrt`, `exp` and `atan2`. There are also `select` and `cast`.
    """

    name: str  # one of the above
    operands: tuple["Value", ...]  # for `select`: the condition, the value if true, and the value if false
    dtype: str  # the type of the result


Value = Constant | Read | Position | Operation


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_complex(dtype: str) -> bool:
    return dtype in COMPLEX_TYPES


def is_inexact(dtype: str) -> bool:
    return is_float(dtype) or is_complex(dtype)


def largest(dtype: str) -> float:
    """Returns the largest finite number of a real type."""
    return float(ml_dtypes.finfo(dtype).max if is_float(dtype) else np.iinfo(dtype).max)


def part_type(dtype: str) -> str:
    """Returns the type of the real part of a number of this type."""
    return np.zeros(0, dtype).real.dtype.name


@functools.cache
def size_of(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def constant(number: float | int | complex, dtype: str) -> Constant:
    with np.errstate(all="ignore"):
        given = np.array(number)
        return Constant((given if dtype in (*COMPLEX_TYPES, "bool") else given.real).astype(dtype).item(), dtype)


def identity(combine: str, dtype: str) -> Constant:
    """Returns the neutral element of a reduction."""
    if combine not in ("min", "max"):
        return constant({"mul": 1, "and": -1}.get(combine, 0), dtype)
    if "int" in dtype:
        return Constant(int(np.iinfo(dtype).max if combine == "min" else np.iinfo(dtype).min), dtype)
    if dtype == "bool":
        return constant(combine == "min", dtype)
    end = np.inf if np.isinf(constant(np.inf, dtype).number) else largest(dtype)  # float8_e4m3fn has no infinity.
    return constant(end if combine == "min" else -end, dtype)


def cast(value: Value, dtype: str) -> Value:
    if value.dtype == dtype:
        return value
    if isinstance(value, Constant):
        return constant(value.number, dtype)
    if isinstance(value, Operation):
        narrows_integer = "int" in dtype and "int" in value.dtype and size_of(dtype) <= size_of(value.dtype)
        if narrows_integer and value.name in _WRAPPING:
            return Operation(value.name, tuple(cast(operand, dtype) for operand in value.operands), dtype)
        if value.name == "cast" and _holds_every_value(value.dtype, value.operands[0].dtype):
            return cast(value.operands[0], dtype)
    return Operation("cast", (value,), dtype)


def _holds_every_value(wide: str, narrow: str) -> bool:
    return bool(np.can_cast(narrow, wide)) and size_of(wide) > size_of(narrow)


def parts(value: Value) -> Iterator[Value]:
    """Yields all subexpressions of the value, each operand before its operation, and the value itself last."""
    if isinstance(value, Operation):
        for operand in value.operands:
            yield from parts(operand)
    yield value


def calls_library(value: Value) -> bool:
    """Returns whether a scalar core would need a function of the C library to compute the value."""
    names = {part.name for part in parts(value) if isinstance(part, Operation) and is_float(part.dtype)}
    return not names.isdisjoint((REAL_FUNCTIONS | {"pow", "mod", "floordiv"}) - _ON_ANY_CORE)


def repeated_parts(value: Value) -> list[Value]:
    """Returns the reads and operations whose result is used more than once, each operand before its operation."""
    distinct = dict.fromkeys(parts(value))
    uses = Counter(operand for part in distinct if isinstance(part, Operation) for operand in part.operands)
    return [part for part in distinct if uses[part] > 1 and isinstance(part, Read | Operation)]


def reads(value: Value) -> list[Access]:
    """Returns the distinct elements that the value reads."""
    return list(dict.fromkeys(part.access for part in parts(value) if isinstance(part, Read)))


def with_leaves(value: Value, change: Callable[[Value], Value]) -> Value:
    if not isinstance(value, Operation):
        return change(value)
    operands = tuple(with_leaves(operand, change) for operand in value.operands)
    return cast(operands[0], value.dtype) if value.name == "cast" else Operation(value.name, operands, value.dtype)


def with_accesses(value: Value, change: Callable[[Access], Access]) -> Value:
    return with_leaves(value, lambda leaf: Read(change(leaf.access), leaf.dtype) if isinstance(leaf, Read) else leaf)


def with_indices(value: Value, change: Callable[[Index], Index]) -> Value:
    def moved(leaf: Value) -> Value:
        if isinstance(leaf, Read):
            return Read(leaf.access.with_index(change), leaf.dtype)
        return Position(change(leaf.index)) if isinstance(leaf, Position) else leaf

    return with_leaves(value, moved)
