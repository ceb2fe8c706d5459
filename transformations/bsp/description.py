"""The language of BSP descriptions. Their expressions are in a cluster's `coordinates`, STEP and K_TILES."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from softhier.ir.indices import Condition, Index, Symbol, variable
from softhier.transformations.analysis.axes import Role

Coordinates = Sequence[Index | int]
K_TILES = variable("k_tiles")  # The number of tiles along the reduced axes.


def coordinates(count: int) -> tuple[Symbol, ...]:
    """A cluster's position in a grid of that many dimensions: `i, j = coordinates(2)`."""
    return tuple(variable(f"grid_{dimension}") for dimension in range(count))


@dataclass(frozen=True)
class Hold:
    """Before the first superstep, each cluster for which `when` holds gets this tile of the operand, and keeps it.

    With `block`, the cluster gets that many tiles along each coordinate, starting at this one. In a superstep in which
    no tile arrives, the cluster computes with the held tile that `compute` names, and can multicast that tile. It can
    send any held tile.

    For a stencil, `halo` adds that many elements before and after the tile in each dimension.
    """

    operand: str | Role  # An array's name, or its role in the kernel.
    tile: Coordinates  # The tile's position, counted in tiles.
    halo: Sequence[tuple[int, int]] = ()  # The elements before and after, for each dimension.
    _: KW_ONLY
    block: Coordinates = ()  # Leading lengths of 1 may be left out.
    when: Condition | bool = True  # The clusters and supersteps that take part.


@dataclass(frozen=True)
class Load:
    """Before computing, a cluster for which `when` holds reads this tile of the operand from HBM."""

    operand: str | Role  # An array's name, or its role in the kernel.
    tile: Coordinates  # The tile's position, counted in tiles.
    when: Condition | bool = True  # The clusters and supersteps that take part.


@dataclass(frozen=True)
class Multicast:
    """Before computing, one cluster of each group gives its tile of the operand to the others.

    That cluster is the group's root.
    """

    operand: str | Role  # An array's name, or its role in the kernel.
    along: Sequence[Symbol]  # The coordinates in which a group's clusters differ.
    root: Coordinates  # The root's values of those coordinates.
    when: Condition | bool = True  # The clusters and supersteps that take part.


@dataclass(frozen=True)
class Send:
    """After computing, a cluster sends the operand to the cluster `to`, unless that is outside the grid.

    Without `part`, the whole tile is sent, and the receiver computes with it `delay` supersteps later. The tile is the
    one that the sender has just computed with, or else the held tile that the receiver needs. If the operand is the
    accumulator, the sender gives up its partial sum, and the receiver adds it to its own.

    With `part`, only these index ranges are sent, counted from the tile's corner. They update the same elements in the
    receiver's halo. Where a read wraps around, they land `shift` positions further on.
    """

    operand: str | Role  # An array's name, or its role in the kernel.
    to: Coordinates  # The receiver's place in the grid.
    part: Sequence[range] = ()  # One range for each dimension.
    _: KW_ONLY
    when: Condition | bool = True  # The clusters and supersteps that take part.
    shift: Sequence[int] = ()  # One distance for each dimension.
    delay: int = 1  # In supersteps.
    depth: int | None = None  # How many tiles the stream holds; by default `delay`.
    name: str = "stream"  # The stream's name is the array's name with this suffix.


@dataclass(frozen=True)
class Receive:
    """After computing, a cluster pops its next superstep's tile, which `source` has sent with the same `name`.

    A Send needs no Receive if `to` is a shift or a swap of coordinates. Its receivers then pop after all the sends.
    """

    operand: str | Role  # An array's name, or its role in the kernel.
    source: Coordinates  # The sender's place in the grid.
    _: KW_ONLY
    when: Condition | bool = True  # The clusters and supersteps that take part.
    name: str = "stream"  # That of the Send.


@dataclass(frozen=True)
class Reduce:
    """After the last superstep, each group combines its accumulators, and its root writes the total back."""

    operand: str | Role  # An array's name, or its role in the kernel.
    along: Sequence[Symbol]  # The coordinates in which a group's clusters differ.
    root: Coordinates  # The root's values of those coordinates.


@dataclass(frozen=True, kw_only=True)
class Description:
    """A dataflow: which cluster works on which tile in which superstep, and how the tiles get there.

    Tiles are numbered within one round. A kernel with more tiles than `compute` reaches takes several rounds.
    An operand that the distribution leaves out is read from HBM in every superstep.
    """

    name: str  # Reports and messages call the dataflow by it.
    grid: Sequence[int]  # It fills the mesh row by row, unless it has two dimensions and fits as it is.
    distribution: Sequence[Hold | Load | Multicast] = ()  # How tiles reach the clusters before they compute.
    supersteps: Index | int | None = 1  # None stands for the iterations of a stencil.
    tile: Sequence[int] = ()  # The block of a stencil that is not tiled yet; by default an even share.
    time_depth: int | None = None  # A stencil's iterations for each visit to HBM; None for all.
    compute: Coordinates  # The tile (batch, m, n), and k if the kernel reduces. Leading zeros may be left out.
    active: Condition | bool = True  # The clusters and supersteps that compute.
    communication: Sequence[Send | Receive] = ()  # What the clusters pass on after they compute.
    # True for a barrier in each superstep, False for the streams' credits, None to follow the machine.
    synchronize: bool | None = None
    collection: Sequence[str | Role | Reduce] = ()  # The operands that are written back at the end.
    stationary: str | Role | None = None  # The rounds change this operand's tile as seldom as they can.
    flat: bool = False  # Numbers all of the target's tiles in one sequence, as the batch; m and n are 0.

    def _repr_html_(self) -> str:
        from softhier.transformations.bsp.display import description_html  # That module imports this one.

        return description_html(self)
