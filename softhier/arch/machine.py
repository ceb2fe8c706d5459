"""What a machine is: a mesh of clusters, their memories and units, the network and the HBM."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from softhier.arch.area import Area
from softhier.arch.components import (
    Control,
    Dma,
    Hbm,
    Mesh,
    Mmu,
    Noc,
    Pipelines,
    Scalar,
    Scratchpad,
    Transposer,
    Vector,
)
from softhier.arch.energy import Energy, EnergyTable
from softhier.arch.fields import Name, Section
from softhier.arch.routes import shortest_route
from softhier.errors import UnsupportedError

FORMAT_VERSION = 2  # Format 2 has all keys of format 1, and further keys with defaults.
MOST_BUFFERS = 8  # SH_MOST_MEMORIES in softhier.h, less L1

# A value in SoftHier's own architecture file. SoftHier's tools paste it into C, so a string has only plain characters.
Attribute = StrictInt | list[StrictInt] | Annotated[str, Field(pattern=r"^[A-Za-z0-9_.+-]*$")]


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
