"""How an array lies in HBM when it is not row-major behind one controller."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from dace import data
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, ValidationError

from softhier.errors import ArgumentError
from softhier.ir.indices import ZERO, Index, Symbol, ceil_quotient, evaluate, modulo, quotient, row_major, variable
from softhier.ir.storage import aligned, shape_of


class Digit(BaseModel):
    """A block's coordinate in one dimension, divided by `run`."""

    model_config = ConfigDict(frozen=True)
    dimension: NonNegativeInt = 0
    run: PositiveInt = 1

    def of(self, block: Sequence[Index]) -> Index:
        return quotient(block[self.dimension], self.run)


class Share(BaseModel):
    """Controllers that take turns as a digit counts up."""

    model_config = ConfigDict(frozen=True)
    first: NonNegativeInt
    count: PositiveInt
    digit: Digit = Digit()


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
    def whole(cls, array: data.Data, controller: int) -> "Layout":
        """Row-major, as one block."""
        shape, shares = shape_of(array), (Share(first=controller, count=1),)
        return cls(shape=shape, element_bytes=array.dtype.bytes, block=shape, shift=(0,) * len(shape), shares=shares)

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

    def turn(self, block: Sequence[Index]) -> Index:
        return modulo(sum((digit.of(block) for digit in self.turns), ZERO), len(self.shares))

    def place(self, share: Share, block: Sequence[Index]) -> tuple[Index, Index]:
        """The block's controller and its first element there, if it is that share's turn."""
        digit, own = share.digit, list(block)
        if share.count > 1:
            at = block[digit.dimension]
            own[digit.dimension] = quotient(at, digit.run * share.count) * digit.run + modulo(at, digit.run)
        return share.first + modulo(digit.of(block), share.count), self.pitch * row_major(own, self._counts_in(share))

    def places(self, blocks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """As `place`, for arrays of coordinates."""
        names = block_variables(len(self.shape))
        values = dict(zip(names, blocks, strict=True))
        turn = np.broadcast_to(evaluate(self.turn(names), values), np.shape(blocks[0]))
        found = [[evaluate(index, values) for index in self.place(share, names)] for share in self.shares]
        return np.choose(turn, [pair[0] for pair in found]), np.choose(turn, [pair[1] for pair in found])

    def __str__(self) -> str:
        count = len(self.controllers)
        return f"blocks of {'x'.join(map(str, self.block))} behind {count} controller{'s' * (count > 1)}"


@functools.cache
def block_variables(rank: int) -> list[Symbol]:
    return [variable(f"block_{dimension}") for dimension in range(rank)]


def layout_of(descriptor: data.Data) -> Layout | None:
    if "layout" not in descriptor.location:
        return None
    try:
        layout = Layout.model_validate_json(descriptor.location["layout"])
    except ValidationError as error:
        raise ArgumentError(f"the SDFG's record of an array's layout is damaged: {error}") from None
    if (layout.shape, layout.element_bytes) != (shape_of(descriptor), descriptor.dtype.bytes):
        raise ArgumentError("an array's layout was made for another shape or type: apply place-hbm again")
    return layout
