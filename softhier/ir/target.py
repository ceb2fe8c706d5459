"""What a program is compiled for, and what has been decided about it so far."""

import enum
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from softhier.arch import Machine

TARGET_FORMAT = 2  # the format version of a saved SDFG


class Phase(enum.StrEnum):
    """How far a program has come through the pipeline. The phase decides which steps can still change the program."""

    ORIGINAL = "original"  # No step has changed the program, so the points of a map may depend on one another.
    REWRITTEN = "rewritten"  # At least one step has changed the program.
    ROUTED = "routed"  # `Transfers` has routed the operands through the units' memories, at fixed addresses.
    FINISHED = "finished"  # `Synchronize` has inserted the waits and barriers.
    EXPANDED = "expanded"  # DaCe has expanded the library nodes for the CPU, so the graph has no kernel tree.


class Place(NamedTuple):
    """A rectangle of the mesh: the row and column of its south-western cluster, and its numbers of rows and columns."""

    row: int
    col: int
    rows: int
    cols: int

    def has(self, row: int, col: int) -> bool:
        return 0 <= row - self.row < self.rows and 0 <= col - self.col < self.cols

    def masks(self, mesh: tuple[int, int]) -> tuple[int, int] | None:
        """Returns the row and column masks by which the network addresses the place, or None if there are none.

        Masks exist if each side spans the whole mesh, or is a power of two that starts at a multiple of its length.
        """
        spans = list(zip(self[:2], self[2:], mesh, strict=True))
        if not all(count == side or (count.bit_count() == 1 and first % count == 0) for first, count, side in spans):
            return None
        down, across = (0 if count == side else -count for _, count, side in spans)
        return down, across


class KernelMapping(BaseModel):
    """The choices that put a kernel on the mesh. A field that is empty or zero has not been chosen yet."""

    model_config = ConfigDict(frozen=True)

    dataflow: str = ""  # the name of the dataflow
    grid: tuple[int, ...] = ()  # the grid of the dataflow's description
    variant: int = 0  # selects among the dataflow's descriptions with that grid, counted from 1
    stationary: str = ""  # `left` or `right`: the factor whose tile changes least often
    tile: tuple[int, ...] = ()  # the tile size of each axis
    time_depth: int = 0  # a stencil's iterations between two visits to HBM
    # the descriptions as text, for a pinned dataflow that cannot be found by its name
    descriptions: tuple[str, ...] = ()


class KernelRecord(BaseModel):
    """What has been decided about one kernel. Of kernels that are mapped as one, the first holds the mapping."""

    pin: KernelMapping | None = None  # what the user has fixed
    mapping: KernelMapping = KernelMapping()  # Tile chooses it, and Bsp carries it out.
    has_given_tile: bool = False  # The user gave Tile the sizes, so the report may advise against them.
    place: Place | None = None  # None for the whole mesh
    fused_with: str | None = None  # the first of the kernels with which this kernel is fused
    part: str | None = None  # the first kernel of this kernel's part: a fused region, a stencil or a task
    declined: dict[str, str] = {}  # why steps have left the kernel alone, by the step's name


class UserOperation(BaseModel):
    """The arguments with which `vector_operation` has defined an operation."""

    parameters: tuple[str, ...]
    c: str
    cost: int
    reference: str  # an expression of the parameters, as a tasklet spells it


class Narrowed(BaseModel):
    """The options with which the step Narrow has been applied."""

    format: str
    operands: tuple[str, ...]
    scales: str


class Target(BaseModel):
    """The machine and the sizes for which a program is compiled, and the decisions about its kernels."""

    format: Literal[2] = 2
    machine: Machine
    sizes: dict[str, int]
    phase: Phase = Phase.ORIGINAL
    is_hand_written: bool = False  # Steps must not choose or rearrange anything in a program of tile tasks.
    is_kept_row_major: bool = False  # The user has told PlaceHbm not to spread the arrays.
    kernels: dict[str, KernelRecord] = {}  # by the name of the statement
    # For each argument that holds indices, the range from which made-up inputs are drawn.
    index_ranges: dict[str, tuple[int, int]] = {}
    operations: dict[str, UserOperation] = {}
    narrowed: list[Narrowed] = []

    def kernel(self, name: str) -> KernelRecord:
        if name not in self.kernels:
            self.kernels[name] = KernelRecord()
        return self.kernels[name]

    def pin_of(self, name: str) -> KernelMapping | None:
        return self.kernels[name].pin if name in self.kernels else None

    def mapping_of(self, name: str) -> KernelMapping:
        return self.kernels[name].mapping if name in self.kernels else KernelMapping()

    @property
    def pins(self) -> dict[str, KernelMapping]:
        return {name: record.pin for name, record in self.kernels.items() if record.pin}

    @property
    def places(self) -> dict[str, Place]:
        return {name: record.place for name, record in self.kernels.items() if record.place}

    def record_placement(
        self, name: str, mapping: KernelMapping, part: str | None, fused_with: str | None = None
    ) -> None:
        """Records that a kernel is now on the mesh. The report lists fused kernels in the order of these calls."""
        place = self.kernel(part or name).place
        old = self.kernels.pop(name, KernelRecord())
        self.kernels[name] = KernelRecord(
            pin=old.pin,
            has_given_tile=old.has_given_tile,
            place=place,
            mapping=mapping,
            part=part,
            fused_with=fused_with,
        )
