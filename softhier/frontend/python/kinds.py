"""The type of a number that may come from several paths through the program."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from softhier.frontend.library.operands import converted
from softhier.frontend.tensors.builder import NotStaticError
from softhier.frontend.tensors.scalars import is_python_number, python_type, value_of
from softhier.ir.values import Constant, Value, cast


@dataclass(frozen=True)
class Kind:
    """The type of a number."""

    dtype: str
    is_python: bool
    may_be_python: bool = False

    @classmethod
    def of(cls, number: Any) -> "Kind":
        if isinstance(number, Kind):
            return number
        return cls(value_of(number).dtype, is_python_number(number), getattr(number, "may_be_python", False))

    def __str__(self) -> str:
        return f"a Python {python_type(np.dtype(self.dtype)).__name__}" if self.is_python else self.dtype


def common_kind(name: str, numbers: list[Any]) -> Kind:
    """Python's numbers give way to NumPy's, and NumPy's only to wider ones of their own sort."""
    kinds = list(dict.fromkeys(map(Kind.of, numbers)))
    typed = sorted({kind.dtype for kind in kinds if not kind.is_python})
    weak = [np.zeros((), kind.dtype).item() for kind in kinds if kind.is_python]
    dtype = np.result_type(*typed, *weak)
    may_be_python = bool(typed) and any(kind.is_python or kind.may_be_python for kind in kinds)
    others = [np.dtype(other) for other in typed if other != dtype]
    if len(typed) > 1 and any(other.kind != dtype.kind or other.itemsize < 4 for other in others):
        raise NotStaticError(f"{name} is {' or '.join(typed)}, depending on the path taken: convert it to one type")
    return Kind(dtype.name, not typed, may_be_python and dtype.kind != "b")


def in_kind(number: Any, dtype: str) -> Value:
    try:
        value = converted(number, dtype) if is_python_number(number) else cast(value_of(number), dtype)
    except OverflowError:
        value = Constant(math.inf, dtype)
    if isinstance(value, Constant) and not np.isfinite(value.number) and np.isfinite(number):
        raise NotStaticError(
            f"a variable is {number} on one path, and of the type {dtype} on another, which cannot hold that"
        )
    return value
