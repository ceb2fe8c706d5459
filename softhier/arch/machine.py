"""What a machine is: a mesh of clusters, their memories and units, the network and the HBM."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from softhier.arch.area import Area
from softhier.arch.energy import Energy, EnergyTable
from softhier.arch.fields import Amount, Bytes, Count, Format, Name, Ratio, Section, Share, Spare, Switch
from softhier.arch.routes import shortest_route
from softhier.errors import UnsupportedError

FORMAT_VERSION = 2  # Format 2 has all keys of format 1, and further keys with defaults.
LARGEST_MESH_SIDE = 64
MOST_BUFFERS = 8  # SH_MOST_MEMORIES in softhier.h, less L1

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
# A value in SoftHier's own architecture file. SoftHier's tools paste it into C, so a string has only plain characters.
Attribute = StrictInt | list[StrictInt] | Annotated[str, Field(pattern=r"^[A-Za-z0-9_.+-]*$")]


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


@dataclass(frozen=True)
class Controller:
    """An HBM controller: one range of addresses, interleaved over its channels and entered at nodes of one edge."""

    edge: str
    nodes: range
    bytes: int


class Machine(Section):
    """A validated description of an accelerator: a mesh of identical clusters, with HBM on its edges.

    `softhier.load_machine` makes one from a preset or a file. Its attributes are the tables of the machine file, as in
    `machine.mesh.x` and `machine.l1.bytes`. `mmu`, `vector` and `transposer` are None if the clusters lack that unit. A
    machine cannot be modified: `load_machine(machine, changes)` gives a changed copy.
    """

    format: Literal[1, 2] = 2  # the version of the file's format
    name: str  # by which reports call it
    description: str = ""  # one line for people
    mesh: Mesh  # the numbers of columns and rows
    l1: Scratchpad  # each cluster's main memory
    # each cluster's further memories, by name
    buffers: dict[Name, Scratchpad] = Field(default_factory=dict, max_length=MOST_BUFFERS)
    hbm: Hbm  # the memory on the mesh's edges
    routes: list[tuple[str, str]]  # the pairs of memories between which data can move, with the source first
    noc: Noc  # the network between the clusters
    dma: Dma  # each cluster's engine for loads, stores and sends
    mmu: Mmu | None = None  # each cluster's matrix unit
    vector: Vector | None = None  # each cluster's vector units
    transposer: Transposer | None = None  # each cluster's engine that transposes tiles
    pipelines: Pipelines = Pipelines()  # the job queues of a cluster with buffers
    scalar: Scalar  # the cycles of work on the scalar core
    control: Control  # the cycles that the control thread takes to start jobs and transfers
    energy: Energy  # what each action costs
    area: Area = Area()  # what each component takes
    flex: dict[Name, Attribute] = Field(default_factory=dict)  # further attributes for an export's architecture file

    @property
    def scratchpads(self) -> dict[str, Scratchpad]:
        """A cluster's memories by name, with L1 first."""
        return {"l1": self.l1, **self.buffers}

    @property
    def has_links(self) -> bool:
        """Whether clusters can send data to each other without going through HBM."""
        return ("l1", "l1") in self.routes

    @property
    def vector_memory(self) -> str:
        """The name of the memory in which the vector units work. The scalar core reaches this memory too."""
        return self.vector.memory if self.vector else "l1"

    @property
    def packing_start(self) -> int:
        """The offset in L1 of the bytes through which vector units narrow their elements.

        They are the second half of L1's reserved bytes.
        """
        return self.l1.reserved_bytes // 128 * 64

    @property
    def packing_bytes(self) -> int:
        """The bytes from `packing_start` on that each vector unit has for itself, or 0 if the units cannot use L1."""
        return self.packing_start // self.vector.units // 64 * 64 if self.vector and self.vector_memory == "l1" else 0

    def route(self, source: str, destination: str) -> tuple[str, ...]:
        """Gives the memories on the shortest route from `source` to `destination`, including both.

        No route leads through HBM. Raises UnsupportedError if there is no route.
        """
        if found := shortest_route(tuple(self.routes), source, destination):
            return found
        raise UnsupportedError(f"{self.name} has no route from {source} to {destination}: add one to its routes")

    @property
    def controllers(self) -> list[Controller]:
        """The HBM's controllers, edge by edge. An edge's controllers share its nodes evenly."""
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
        """The HBM's peak rate, which the channels or the links to each controller limit."""
        each = self.hbm.channels_per_controller * self.hbm.channel_bytes_per_cycle
        return sum(min(each, len(controller.nodes) * self.noc.link_bytes) for controller in self.controllers)

    @property
    def hbm_latency(self) -> int:
        """The cycles from the start to the end of a small transfer on an idle machine."""
        return self.hbm.idle_latency + 2 * self.dma.startup_cycles + sum(self.mesh.shape)

    @property
    def prices(self) -> dict[str, float | EnergyTable]:
        """The energy of each action, by names such as mac.float16, memory_byte.l1 and byte_hop."""
        energy = self.energy
        return {
            **{f"mac.{name}": price for name, price in energy.mac_pj.items()},
            **{f"vector_op.{name}": price for name, price in energy.vector_op_pj.items()},
            "scalar_op": energy.scalar_op_pj,
            **{
                f"memory_byte.{name}": energy.scratchpad_byte_pj(name, memory.bytes)
                for name, memory in self.scratchpads.items()
            },
            "memory_byte.hbm": energy.hbm_byte_pj,
            "byte_hop": energy.byte_hop_pj,
        }

    @property
    def energy_tables(self) -> dict[str, EnergyTable]:
        """The entries of `prices` that depend on the operands' values."""
        return {action: price for action, price in self.prices.items() if isinstance(price, EnergyTable)}

    @property
    def looks_at_values(self) -> bool:
        """Whether the values of the data affect the machine's cycles or its energy."""
        sparsity = self.mmu.sparsity if self.mmu else "none"
        return sparsity != "none" or self.dma.compression != "none" or bool(self.energy_tables)

    @property
    def static_pj_per_cycle(self) -> float:
        """The energy that the whole chip takes in every cycle, busy or not.

        A vector unit counts as one multiplier for every two bytes that it takes in a cycle.
        """
        energy, mmu, vector = self.energy, self.mmu, self.vector
        multipliers = (mmu.rows * mmu.columns if mmu else 0) + (
            vector.units * vector.bytes_per_cycle / 2 if vector else 0
        )
        kib = sum(memory.bytes for memory in self.scratchpads.values()) / 1024
        each = energy.static_cluster_pj + multipliers * energy.static_multiplier_pj + kib * energy.static_kib_pj
        return self.mesh.clusters * each

    @model_validator(mode="after")
    def _memories_are_connected(self) -> Self:
        if clash := {"l1", "hbm", "mmu", "vector", "scalar", "noc", "static"} & set(self.buffers):
            raise ValueError(f"buffers.{clash.pop()} takes a name that reports use for another component")
        if unknown := self.energy.buffer_byte_pj.keys() - self.buffers.keys():
            raise ValueError(f"energy.buffer_byte_pj names {unknown.pop()}, which is none of the buffers")
        used = {f"mmu.memories.{purpose}": memory for purpose, memory in self.mmu.memories} if self.mmu else {}
        used |= {"vector.memory": self.vector_memory}
        for key, memory in (*used.items(), *(("routes", memory) for route in self.routes for memory in route)):
            if memory not in (known := [*["hbm"] * (key == "routes"), *self.scratchpads]):
                raise ValueError(f"{key} names the memory {memory}, but can name only {', '.join(known)}")
        if loops := [source for source, destination in self.routes if source == destination != "l1"]:
            raise ValueError(f"routes has one from {loops[0]} to itself, but only l1 can have links between clusters")

        needed = [("hbm", "l1", "loads"), ("l1", "hbm", "stores")]
        needed += [("hbm", self.vector_memory, "vector.memory"), (self.vector_memory, "hbm", "vector.memory")]
        if self.mmu:
            needed += [("l1", used[key], key) for key in ("mmu.memories.left", "mmu.memories.right")]
            needed += [(self.mmu.memories.accumulator, self.vector_memory, "mmu.memories.accumulator")]
        for source, destination, user in needed:
            if not shortest_route(tuple(self.routes), source, destination):
                raise ValueError(f"routes has no route from {source} to {destination}, which is needed for {user}")
        for memory in self.buffers.keys() - used.values():
            for source, destination in (("hbm", memory), (memory, "hbm")):
                if not shortest_route(tuple(self.routes), source, destination):
                    raise ValueError(f"buffers.{memory} is unreachable: no route leads from {source} to {destination}")
        return self
