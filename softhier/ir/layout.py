"""How an array lies in HBM when it is not row-major behind one controller."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from softhier.ir.affine import ceil_quotient
from softhier.ir.indices import Symbol, variable
from softhier.ir.values import size_of

Coordinate = Any  # an index, or an array of integers

ALIGNMENT = 64  # bytes; SoftHier's preload images need it in HBM


def aligned(size: Any) -> Any:
    return ceil_quotient(size, ALIGNMENT) * ALIGNMENT


class Digit(BaseModel):
    """A block's coordinate in one dimension, divided by `run`."""

    model_config = ConfigDict(frozen=True)
    dimension: NonNegativeInt = 0
    run: PositiveInt = 1

    def of(self, block: Sequence[Coordinate]) -> Coordinate:
        return block[self.dimension] // self.run


class Share(BaseModel):
    """Controllers that take turns as a digit counts up. A digit of another dimension may move the turns on."""

    model_config = ConfigDict(frozen=True)
    first: NonNegativeInt
    count: PositiveInt
    digit: Digit = Digit()
    skew: Digit = Digit()
    skew_step: NonNegativeInt = 0

    def controller(self, block: Sequence[Coordinate]) -> Coordinate:
        return self.first + (self.digit.of(block) + self.skew_step * self.skew.of(block)) % self.count


class Layout(BaseModel):
    """The array is cut into blocks, and each lies row-major behind one controller.

    The sum of the digits `turns` picks one of the `shares` for a block. An index is counted from `shift` before
    the array's start, so that blocks can begin where tiles do.
    """

    model_config = ConfigDict(frozen=True)
    shape: tuple[PositiveInt, ...]
    element_bytes: PositiveInt
    block: tuple[PositiveInt, ...]
    shift: tuple[NonNegativeInt, ...]
    shares: tuple[Share, ...]
    turns: tuple[Digit, ...] = ()

    @classmethod
    def whole(cls, shape: tuple[int, ...], dtype: str, controller: int) -> "Layout":
        """Row-major, as one block."""
        shares = (Share(first=controller, count=1),)
        return cls(shape=shape, element_bytes=size_of(dtype), block=shape, shift=(0,) * len(shape), shares=shares)

    @property
    def counts(self) -> list[int]:
        """Of blocks, in each dimension."""
        return [
            ceil_quotient(n + shift, size) for n, shift, size in zip(self.shape, self.shift, self.block, strict=True)
        ]

    @property
    def pitch(self) -> int:
        """Elements from one block to the next."""
        return aligned(math.prod(self.block) * self.element_bytes) // self.element_bytes

    @property
    def controllers(self) -> list[int]:
        return [share.first + number for share in self.shares for number in range(share.count)]

    @property
    def length(self) -> int:
        """The elements to set aside behind each of them."""
        return self.pitch * max(math.prod(self._counts_in(share)) for share in self.shares)

    def _counts_in(self, share: Share) -> list[int]:
        counts, digit = self.counts, share.digit
        counts[digit.dimension] = min(
            counts[digit.dimension], ceil_quotient(counts[digit.dimension], digit.run * share.count) * digit.run
        )
        return counts

    def turn(self, block: Sequence[Coordinate]) -> Coordinate:
        """Which share has the block."""
        return sum(digit.of(block) for digit in self.turns) % len(self.shares)

    def start(self, share: Share, block: Sequence[Coordinate]) -> Coordinate:
        """The block's first element behind its controller, if it is that share's turn."""
        digit, own, counts = share.digit, list(block), self._counts_in(share)
        if share.count > 1:
            at = block[digit.dimension]
            own[digit.dimension] = at // (digit.run * share.count) * digit.run + at % digit.run
        return sum(self.pitch * math.prod(counts[dimension + 1 :]) * at for dimension, at in enumerate(own))

    def controllers_of(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        if len(self.shares) == 1:
            return self.shares[0].controller(blocks) + 0 * blocks[0]
        return np.choose(self.turn(blocks), [share.controller(blocks) for share in self.shares])

    def starts_of(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        return np.choose(self.turn(blocks), [self.start(share, blocks) for share in self.shares])

    def __str__(self) -> str:
        count = len(self.controllers)
        return f"blocks of {'x'.join(map(str, self.block))} behind {count} controller{'s' * (count > 1)}"


@functools.cache
def block_variables(rank: int) -> list[Symbol]:
    return [variable(f"block_{dimension}") for dimension in range(rank)]
