"""The tables of a machine file that describe one component each, such as `mmu` or `hbm`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from softhier.arch.fields import Amount, Bytes, Count, Format, Ratio, Section, Share, Spare, Switch

LARGEST_MESH_SIDE = 64

Sparsity = Literal["none", "gate", "skip", "2:4"]
Compression = Literal["none", "bitmask"]
VectorOperation = Literal[
    "add", "sub", "mul", "div", "min", "max", "neg", "abs", "sqrt", "exp",
    "and", "or", "xor", "not", "shl", "shr", "compare", "select", "cast", "index", "reduce", "fma",
    "fmin", "fmax", "copysign", "mulh", "quot", "widen", "pack",
]  # fmt: skip
Routine = Literal[
    "floordiv", "mod", "pow", "gcd", "atan2", "hypot", "copysign", "fmod", "floor", "ceil", "rint", "trunc", "cbrt",
    "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "sin", "cos", "tan", "asin", "acos", "atan",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
]  # fmt: skip


class Mesh(Section):
    """The grid of clusters, with `x` columns and `y` rows."""

    x: Annotated[int, Field(strict=True, gt=0, le=LARGEST_MESH_SIDE)]
    y: Annotated[int, Field(strict=True, gt=0, le=LARGEST_MESH_SIDE)]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns. Cluster (i, j) stands at y = i, x = j."""
        return self.y, self.x

    @property
    def clusters(self) -> int:
        return self.x * self.y


class Scratchpad(Section):
    """A memory that every cluster has: its L1, or one of its further buffers."""

    bytes: Annotated[Bytes, Field(le=2**32)]
    bytes_per_cycle: Bytes
    reserved_bytes: Spare = 0

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.reserved_bytes >= self.bytes:
            raise ValueError(f"bytes ({self.bytes}) must exceed reserved_bytes ({self.reserved_bytes})")
        return self


class Channels(Section):
    """The number of HBM channels on each edge of the mesh."""

    west: Amount = 0
    north: Amount = 0
    east: Amount = 0
    south: Amount = 0


class Hbm(Section):
    """The main memory: its size, its channels and controllers, and the timing of its banks."""

    bytes: Bytes
    channels: Channels
    channels_per_controller: Annotated[int, Field(strict=True, gt=0, le=64)]
    channel_bytes_per_cycle: Bytes
    interleave_bytes: Bytes
    access_bytes: Bytes
    latency_cycles: Amount
    wake_cycles: Amount
    refresh_interval_cycles: Count
    refresh_cycles: Amount
    write_queue_bytes: Spare
    bank_mask: Amount
    row_bytes: Bytes
    row_cycles: Amount
    turnaround_cycles: Amount
    write_recovery_cycles: Amount = 0

    @property
    def bytes_per_cycle(self) -> int:
        """What all channels can move, whether or not the links to them carry that much."""
        return sum(self.channels.model_dump().values()) * self.channel_bytes_per_cycle

    @property
    def idle_latency(self) -> int:
        """The cycles of a read that comes after a short pause and finds its row closed."""
        return self.latency_cycles + self.wake_cycles + self.refresh_cycles // 4

    @model_validator(mode="after")
    def _channels_fill_controllers(self) -> Self:
        counts = self.channels.model_dump()
        if not 0 < sum(counts.values()) <= 1024:
            raise ValueError("the edges must have between 1 and 1024 channels in all")
        if self.bank_mask.bit_count() > 8:
            raise ValueError("bank_mask may have at most 8 bits set")
        for edge, count in counts.items():
            if count % self.channels_per_controller:
                raise ValueError(
                    f"channels.{edge} ({count}) must be a multiple of "
                    f"channels_per_controller ({self.channels_per_controller})"
                )
        return self


class Noc(Section):
    """The network on the chip: its links, and its support for multicasts, reductions, credits and barriers."""

    link_bytes: Bytes
    hop_cycles: Count
    outstanding_flits: Count
    multicast: Switch
    reduction: Switch
    collective_cycles: Amount
    flow_control: Switch
    barrier_cycles: Amount
    barrier_hop_cycles: Amount


class Dma(Section):
    """A cluster's DMA engine."""

    startup_cycles: Amount
    strided_cycles: Amount
    row_cycles: Count
    written_row_cycles: Ratio
    burst_bytes: Bytes
    queue_depth: Count
    outstanding_bursts: Annotated[int, Field(strict=True, ge=4, le=2**40)]
    mixes_routes: Switch
    compression: Compression = "none"


class MmuFormat(Section):
    """An operand type of the MMU: its share of the peak rate, and the types in which its products can be summed."""

    rate: Ratio = 1.0
    accumulators: Annotated[list[Format], Field(min_length=1)]


class MmuMemories(Section):
    """The memories in which the MMU finds its operands."""

    left: str = "l1"
    right: str = "l1"
    accumulator: str = "l1"


class Mmu(Section):
    """A cluster's matrix unit, which does `rows * columns` multiply-adds in a cycle."""

    rows: Count
    columns: Count
    pipeline: Amount
    startup_cycles: Amount
    conflict_share: Share
    port_conflict_share: Share = 0.0
    truncates: Switch
    formats: dict[Format, MmuFormat]
    memories: MmuMemories = MmuMemories()
    sparsity: Sparsity = "none"
    # An MMU that skips zeros packs the non-zeros of a window of outputs. The window is this many times as high, and as
    # wide, as the array.
    window_rows: Annotated[int, Field(strict=True, gt=0, le=1024)] = 4
    window_columns: Annotated[int, Field(strict=True, gt=0, le=1024)] = 8

    def takes(self, operand: str, accumulator: str) -> bool:
        """Whether the MMU multiplies operands of this type and sums their products in that type."""
        return any(name == operand and accumulator in entry.accumulators for name, entry in self.formats.items())

    def rate(self, operand: str) -> float:
        """The fraction of the full rate at which operands of this format are multiplied."""
        return next(entry.rate for name, entry in self.formats.items() if name == operand)


class Vector(Section):
    """A cluster's vector units, which are all alike."""

    units: Annotated[int, Field(strict=True, gt=0, le=64)]
    bytes_per_cycle: Bytes
    register_bytes: Annotated[Bytes, Field(ge=8, le=65536)]
    startup_cycles: Amount
    access_cycles: Amount
    queue_cycles: Amount
    access_slowdown: Ratio
    sharing_slowdown: Share
    port_bytes: Spare = 0
    strip_cycles: Amount = 0
    address_cycles: Amount = 0
    gvsoc_quirks: Switch = False
    formats: list[Format | Literal["bool"]]
    float_operations: list[VectorOperation]
    integer_operations: list[VectorOperation]
    # Further operations, each with the number of plain instructions that it takes.
    routines: dict[Routine, Count] = Field(default_factory=dict)
    memory: str = "l1"

    @property
    def ports(self) -> int:
        """The number of a unit's ports to its memory. Each port serves one element of a strided access in a cycle."""
        return max(1, self.bytes_per_cycle // self.port_bytes) if self.port_bytes else 1


class Transposer(Section):
    """A cluster's transpose engine."""

    startup_cycles: Amount
    largest_element_bytes: Bytes


class Pipelines(Section):
    """The job queues of a cluster with buffers: one for each unit, and one for each route between its memories."""

    queue_depth: Annotated[int, Field(strict=True, gt=0, le=4096)] = 32
    move_cycles: Amount = 16
    event_cycles: Amount = 1


class Scalar(Section):
    """The cycles that a cluster's scalar core takes for its work on data."""

    call_cycles: Count
    load_cycles: Count
    store_cycles: Count
    integer_cycles: Count
    float_cycles: Count
    divide_cycles: Count
    integer_divide_cycles: Count
    function_cycles: Count


class Control(Section):
    """The cycles that a cluster's control thread takes for its calls and its index arithmetic."""

    launch_cycles: Amount
    transfer_cycles: Amount
    strided_cycles: Amount
    push_cycles: Amount
    grant_cycles: Amount
    job_cycles: Amount
    wait_cycles: Amount
    operator_cycles: Amount
    product_cycles: Amount
    division_cycles: Amount
    float_store_cycles: Amount
    loop_cycles: Amount = 0
    double_cycles: Amount = 0
    double_load_cycles: Amount = 0
    double_store_cycles: Amount = 0
    narrow_float_cycles: Amount = 0
    narrow_integer_cycles: Amount = 0
    test_cycles: Amount = 0
    index_cycles: Amount = 0
