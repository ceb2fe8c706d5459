"""What a machine is: a mesh of clusters, their memories and units, the network and the HBM."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import networkx as nx
from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

from softhier.errors import UnsupportedError

FORMAT_VERSION = 1
LARGEST_MESH_SIDE = 64

Count = Annotated[int, Field(strict=True, gt=0, le=2**48)]
Amount = Annotated[int, Field(strict=True, ge=0, le=2**48)]
Switch = Annotated[bool, Field(strict=True)]
Ratio = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Format = Literal[
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"
]
VectorOperation = Literal[
    "add", "sub", "mul", "div", "min", "max", "neg", "abs", "sqrt", "exp",
    "and", "or", "xor", "not", "shl", "shr", "compare", "select", "cast", "index", "reduce",
]  # fmt: skip
Routine = Literal[
    "floordiv", "mod", "pow", "gcd", "atan2", "hypot", "copysign", "fmod", "floor", "ceil", "rint", "trunc", "cbrt",
    "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "sin", "cos", "tan", "asin", "acos", "atan",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
]  # fmt: skip
# Of SoftHier's own architecture file. Its tools paste them into C, so they are plain.
Attribute = StrictInt | list[StrictInt] | Annotated[str, Field(pattern=r"^[A-Za-z0-9_.+-]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Mesh(Section):
    x: Annotated[int, Field(strict=True, gt=0, le=LARGEST_MESH_SIDE)]
    y: Annotated[int, Field(strict=True, gt=0, le=LARGEST_MESH_SIDE)]

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns. Cluster (i, j) stands at y = i, x = j."""
        return self.y, self.x

    @property
    def clusters(self) -> int:
        return self.x * self.y


class Scratchpad(Section):
    """A memory that each cluster has one of."""

    bytes: Count
    bytes_per_cycle: Count
    reserved_bytes: Amount = 0

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.reserved_bytes >= self.bytes:
            raise ValueError(f"bytes ({self.bytes}) must exceed reserved_bytes ({self.reserved_bytes})")
        return self


class Channels(Section):
    west: Amount = 0
    north: Amount = 0
    east: Amount = 0
    south: Amount = 0


class Hbm(Section):
    bytes: Count
    channels: Channels
    channels_per_controller: Annotated[int, Field(strict=True, gt=0, le=64)]
    channel_bytes_per_cycle: Count
    interleave_bytes: Count
    access_bytes: Count
    latency_cycles: Amount
    wake_cycles: Amount
    refresh_interval_cycles: Count
    refresh_cycles: Amount
    write_queue_bytes: Amount
    bank_mask: Amount
    row_bytes: Count
    row_cycles: Amount
    turnaround_cycles: Amount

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
    link_bytes: Count
    hop_cycles: Count
    outstanding_flits: Count
    multicast: Switch
    reduction: Switch
    collective_cycles: Amount
    flow_control: Switch
    barrier_cycles: Amount
    barrier_hop_cycles: Amount


class Dma(Section):
    startup_cycles: Amount
    strided_cycles: Amount
    row_cycles: Count
    written_row_cycles: Ratio
    burst_bytes: Count
    queue_depth: Count
    outstanding_bursts: Annotated[int, Field(strict=True, ge=4, le=2**40)]
    mixes_routes: Switch


class MmuFormat(Section):
    rate: Ratio = 1.0
    accumulators: Annotated[list[Format], Field(min_length=1)]


class MmuMemories(Section):
    left: str = "l1"
    right: str = "l1"
    accumulator: str = "l1"


class Mmu(Section):
    rows: Count
    columns: Count
    pipeline: Amount
    startup_cycles: Amount
    conflict_share: Share
    truncates: Switch
    formats: dict[Format, MmuFormat]
    memories: MmuMemories = MmuMemories()

    def takes(self, operand: str, accumulator: str) -> bool:
        return any(name == operand and accumulator in entry.accumulators for name, entry in self.formats.items())

    def rate(self, operand: str) -> float:
        """The fraction of the full rate at which operands of this format are multiplied."""
        return next(entry.rate for name, entry in self.formats.items() if name == operand)


class Vector(Section):
    units: Annotated[int, Field(strict=True, gt=0, le=64)]
    bytes_per_cycle: Count
    register_bytes: Annotated[int, Field(strict=True, ge=8, le=65536)]
    startup_cycles: Amount
    access_cycles: Amount
    queue_cycles: Amount
    access_slowdown: Ratio
    sharing_slowdown: Share
    formats: list[Format | Literal["bool"]]
    float_operations: list[VectorOperation]
    integer_operations: list[VectorOperation]
    routines: dict[Routine, Count] = {}  # the plain instructions that each takes
    memory: str = "l1"


class Transposer(Section):
    startup_cycles: Amount
    largest_element_bytes: Count


class Scalar(Section):
    call_cycles: Count
    load_cycles: Count
    store_cycles: Count
    integer_cycles: Count
    float_cycles: Count
    divide_cycles: Count
    integer_divide_cycles: Count
    function_cycles: Count


class Control(Section):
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


@dataclass(frozen=True)
class Controller:
    """One address range of the HBM, interleaved over its channels and entered at some nodes of one edge."""

    edge: str
    nodes: range
    bytes: int


class Machine(Section):
    """A validated machine description. `softhier.load_machine` makes one from a preset or a TOML file."""

    format: Literal[1] = 1
    name: str
    mesh: Mesh
    l1: Scratchpad
    buffers: dict[str, Scratchpad] = {}
    hbm: Hbm
    routes: list[tuple[str, str]]
    noc: Noc
    dma: Dma
    mmu: Mmu | None = None
    vector: Vector | None = None
    transposer: Transposer | None = None
    scalar: Scalar
    control: Control
    flex: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Attribute] = {}

    @property
    def scratchpads(self) -> dict[str, Scratchpad]:
        return {"l1": self.l1, **self.buffers}

    @property
    def memory_graph(self) -> nx.DiGraph:
        """The memories, with an edge wherever data can be moved directly."""
        graph = nx.DiGraph(self.routes)
        graph.add_nodes_from(["hbm", *self.scratchpads])
        return graph

    def route(self, source: str, destination: str) -> list[str]:
        """The memories on the shortest way from one to the other, both included."""
        try:
            return nx.shortest_path(self.memory_graph, source, destination)
        except nx.NetworkXNoPath:
            raise UnsupportedError(f"{self.name} has no route from {source} to {destination}") from None

    @property
    def controllers(self) -> list[Controller]:
        counts = self.hbm.channels.model_dump()
        per_controller = self.hbm.channels_per_controller
        share = self.hbm.bytes * per_controller // sum(counts.values())
        controllers = []
        for edge, channels in counts.items():
            length = self.mesh.y if edge in ("west", "east") else self.mesh.x
            count = channels // per_controller
            for index in range(count):
                first = index * length // count
                controllers.append(Controller(edge, range(first, max(first + 1, (index + 1) * length // count)), share))
        return controllers

    @property
    def hbm_bytes_per_cycle(self) -> int:
        """As far as the links to the controllers carry them."""
        each = self.hbm.channels_per_controller * self.hbm.channel_bytes_per_cycle
        return sum(min(each, len(controller.nodes) * self.noc.link_bytes) for controller in self.controllers)

    @model_validator(mode="after")
    def _memories_are_connected(self) -> Self:
        if clash := {"l1", "hbm"} & set(self.buffers):
            raise ValueError(f"buffers.{clash.pop()} takes the name of another memory")
        used = {memory: "routes" for route in self.routes for memory in route}
        if self.mmu:
            used |= {memory: f"mmu.memories.{purpose}" for purpose, memory in self.mmu.memories}
        if self.vector:
            used[self.vector.memory] = "vector.memory"
        known = ["hbm", *self.scratchpads]
        for memory, key in used.items():
            if memory not in known:
                raise ValueError(f"{key} names the memory {memory}, but the memories are {', '.join(known)}")
        graph = self.memory_graph
        for memory in self.scratchpads:
            if not nx.has_path(graph, "hbm", memory) and not nx.has_path(graph, memory, "hbm"):
                raise ValueError(f"routes lead neither from hbm to {memory} nor back")
        return self
