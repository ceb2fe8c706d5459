"""The language of BSP descriptions. Their expressions are in ROW and COL, a cluster's position, and STEP."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from softhier.ir.indices import Index

Coordinates = Sequence[Index | int]


class Role(enum.Enum):
    """Names an operand by what it does, for descriptions that fit any program."""

    LEFT = "left"  # of a product; its tiles are numbered (m, k)
    RIGHT = "right"  # (k, n)
    ACCUMULATOR = "accumulator"  # the target of a reduction; (m, n)

    def __str__(self) -> str:
        return f"the {self.value} operand"


@dataclass(frozen=True)
class Hold:
    """Before the first superstep, each cluster gets this tile of the operand.

    `halo` adds that many elements before and after the tile in each dimension; it is for time loops.
    """

    operand: str | Role
    tile: Coordinates
    halo: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Send:
    """After computing, each cluster sends the operand to the cluster `to`, unless that is outside the grid.

    Without `part`, the whole tile goes and takes the place of the receiver's. With it, only these index ranges
    go, counted from the tile's corner, and update the same elements in the receiver's halo.
    """

    operand: str | Role
    to: tuple[Index | int, Index | int]
    part: Sequence[range] = ()
    name: str = "stream"  # The stream is named after the array and this.


@dataclass(frozen=True, kw_only=True)
class Description:
    """A dataflow: which cluster works on which tile in which superstep, and how the tiles get there.

    Tiles are numbered within one round. A kernel with more tiles than `compute` reaches takes several rounds.
    An operand that the distribution leaves out is read from HBM in every superstep.
    """

    name: str
    grid: tuple[int, int]  # rows and columns of the clusters that take part
    distribution: Sequence[Hold] = ()
    supersteps: int | None = 1  # None: the iterations of the program's own time loop
    compute: Coordinates  # the tile of the kernel's last axes: those of the target, then the reduced ones
    communication: Sequence[Send] = ()
    synchronize: bool | None = None  # a barrier in each superstep, or the streams' credits; None: as the machine can
    collection: Sequence[str | Role] = ()  # the operands that are written back at the end
