"""What holds a program's data: arrays in HBM, buffers in the clusters' own memories, and streams between those."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from softhier.ir.affine import row_major
from softhier.ir.indices import COL, ROW, ZERO, Index
from softhier.ir.layout import Layout, aligned
from softhier.ir.values import Access, is_complex, size_of

Grid = tuple[int, int]  # rows and columns of clusters
Purpose = Literal["left", "right", "accumulator"]
Origin = Literal["argument", "result", "constant", "stack", "temporary"]

PARTS = ("real", "imag")  # of a complex array, as NumPy names them
SLOT = 2  # A buffer is indexed by row, column and slot, and then by the position in the slot.
# A failed check leaves its number in this array, and the program runs on. The host then raises the check's error.
FAILURE = "__failure"


@dataclass(frozen=True)
class ComplexPart:
    """Marks an array as the real or the imaginary part of a complex argument or result."""

    whole: str
    name: str


@dataclass(frozen=True)
class Array:
    """It lies in HBM. The host fills arguments and constants, and reads arguments and results.

    A stack holds one argument or constant of each of several equal layers.
    """

    dtype: str
    shape: tuple[Any, ...]  # integers, but indices while the front end reads a function with open sizes
    origin: Origin = "temporary"
    is_scalar: bool = False  # The caller passes a number for it.
    part: ComplexPart | None = None
    slice_of: tuple[str, int] | None = None  # the stack in which the host places it, and where
    purpose: Purpose | None = None  # for the matrix unit
    memory: str = "hbm"
    offset: int | None = None  # in bytes, once it has a place
    controller: int = 0  # of the HBM, if it lies behind one
    layout: Layout | None = None  # None if it lies row-major behind one controller
    is_weight: bool = False  # It is a constant of a model, whose values the graph does not hold.

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape in one memory."""
        return self.shape

    @property
    def size(self) -> int:
        """Its elements in one memory."""
        return math.prod(self.stored_shape)

    @functools.cached_property
    def stored_bytes(self) -> int:
        return aligned(self.size * size_of(self.dtype))

    @property
    def controllers(self) -> list[int]:
        return self.layout.controllers if self.layout else [self.controller]

    @functools.cached_property
    def end(self) -> int:
        """The offset after its last byte, in its memory or behind each of its controllers."""
        return (self.offset or 0) + (
            self.layout.length * self.layout.element_bytes if self.layout else self.stored_bytes
        )

    @property
    def is_given(self) -> bool:
        """Whether it has values when the program starts."""
        return self.origin in ("argument", "constant", "stack")

    @property
    def is_interface(self) -> bool:
        """Whether the host needs it in HBM, even if nothing uses it. A complex array lies there as its two parts."""
        return self.origin != "temporary" and not is_complex(self.dtype) and not self.slice_of

    def flat_index(self, access: Access) -> Index:
        """The element's distance from the array's start in one memory, if that lies row-major."""
        return row_major(access.index[-len(self.stored_shape) :], self.stored_shape)


@dataclass(frozen=True)
class Buffer(Array):
    """Each cluster has its own copy, in L1 or in another of its memories, with a slot for each tile that it holds."""

    memory: str = "l1"
    is_reserved: bool = False  # It keeps its bytes for the whole program.
    is_versioned: bool = False  # Each tile in it is read only after it has been written whole.

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.shape[SLOT:]

    @property
    def slots(self) -> int:
        return int(self.shape[SLOT])

    def with_slots(self, slots: int) -> "Buffer":
        return replace(self, shape=(*self.shape[:SLOT], slots, *self.shape[SLOT + 1 :]))


@dataclass(frozen=True)
class Stream:
    """A FIFO for each cluster to receive from. It takes no L1: a tile lands where it is popped."""

    dtype: str
    capacity: int  # in elements
    has_credits: bool  # Without them, barriers tell the sender that the tile's place is free.


CONTROL_ARRAY = Array("int64", (1,))  # declares CONTROL


def new_buffer(mesh: Grid, dtype: str, slot_shape: tuple[int, ...], slots: int = 1, **attributes: Any) -> Buffer:
    return Buffer(dtype, tuple(map(int, (*mesh, slots, *slot_shape))), **attributes)


def own(buffer: str, position: tuple[Index, ...], slot: Index = ZERO) -> Access:
    """An element of the running cluster's copy of a buffer."""
    return Access(buffer, (ROW, COL, slot, *position))


def share_bytes(first: Array, second: Array) -> bool:
    """Whether they lie over one another, in whole or in part."""
    if first.memory != second.memory or set(first.controllers).isdisjoint(second.controllers):
        return False
    return max(first.offset or 0, second.offset or 0) < min(first.end, second.end)
