"""What the library remembers about how an array was filled, until something writes to it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from softhier.frontend.tensors.arrays import Array
from softhier.frontend.tensors.builder import builder


@dataclass
class Origin:
    result: Array
    operands: list[Array]
    time: int = field(default_factory=lambda: builder().now())

    @property
    def can_be_repeated(self) -> bool:
        """Whether the operands would give the same result here."""
        is_unchanged = all(operand.buffer.written_at < self.time for operand in self.operands)
        return is_unchanged and self.result.buffer.home is builder().region


class Cast(Origin):
    """The result is its operand in another type."""


@dataclass
class Product(Origin):
    """The result is a sum of products whose type NumPy has chosen."""

    repeat: Callable[[np.dtype], Array] | None = None  # computes it again, for another type


def as_rounded_product(array: Array, dtype: np.dtype) -> Array | None:
    """NumPy's product of bfloat16 or 8-bit floats is float32. If it is rounded to the factors' type right away, it
    becomes a product in that type, which is all that some matrix units have."""
    origin = array.buffer.origin
    if not isinstance(origin, Product) or not origin.repeat or origin.result is not array or array.dtype == dtype:
        return None
    is_named = builder().storage[array.buffer.name].is_named
    are_alike = all(operand.dtype == dtype for operand in origin.operands)
    return origin.repeat(dtype) if are_alike and origin.can_be_repeated and not is_named else None
