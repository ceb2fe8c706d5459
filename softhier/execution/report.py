from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from softhier.arch.sizes import show_bytes
from softhier.execution.area import show_area, show_shares
from softhier.execution.energy import show_energy
from softhier.execution.hotspots import CostlyWidening, Hotspot
from softhier.execution.parts import PartRun, why_slow
from softhier.execution.profile import reported_kernels, reported_parts
from softhier.execution.roofline import Roofline
from softhier.execution.sparsity import SparsityReport
from softhier.ir.program import Program
from softhier.ir.text import title_of
from softhier.markup import Element, table, tag, text_of
from softhier.pictures.charts import bars, roofline_chart
from softhier.sim import Counters, Run
from softhier.sim.launch import KernelTime
from softhier.transformations.space.pipelines.wiring import PIPELINE

MOST_HOTSPOTS = 12  # that are shown at first
_ADVISED = 3  # of those, with their advice
_FEW_KERNELS = 6
_MUCH_PADDING = 0.25
_ALIGNED = "white-space:pre-wrap;font-family:monospace"
_UNITS = {
    "mmu": "MMU",
    "vector": "vector units",
    "scalar": "scalar core",
    "dma": "DMA",
    "mover": "movers",
    "transposer": "transposer",
}


@dataclass(frozen=True)
class KernelReport:
    """Where one kernel of the program went."""

    name: str
    source: str
    dataflow: str | None
    tile: tuple[int, ...]
    grid: tuple[int, int] | None
    unit: str
    reason: str | None  # why it is not on a faster unit, or on more clusters
    time_depth: int | None  # of a stencil that is blocked in time
    clusters: int  # that computed for it
    # Of the cluster that spent most on it, with its transfers and waits but without barriers. Fused kernels overlap,
    # so they share their part's cycles instead.
    cycles: int
    fused_with: str | None  # the first of the kernels that it runs with, their results staying in L1
    place: tuple[int, int, int, int] | None  # of the mesh: the first row and column, and their numbers

    def __str__(self) -> str:
        tile = f", tile {'x'.join(map(str, self.tile))}" if self.tile else ""
        tile += f", time depth {self.time_depth}" if self.time_depth else ""
        tile += f", fused with {self.fused_with}" if self.fused_with else ""
        clusters = "x".join(map(str, self.grid or ()))
        unit, corner = _UNITS[self.unit], f" from ({self.place[0]},{self.place[1]})" if self.place else ""
        return f"{self.dataflow} on {clusters} clusters{corner}{tile}, {unit}, {self.cycles:,} cycles" + (
            f" ({self.reason})" if self.reason else ""
        )


@dataclass(frozen=True)
class PipelineReport:
    """Both figures count from the pipeline's first transfer, and include the loading of its weights."""

    kernels: list[str]
    latency_cycles: int  # until the first block of results is in HBM
    result_bytes_per_cycle: float  # until the last is

    def __str__(self) -> str:
        throughput = f"{self.result_bytes_per_cycle:.3g} bytes of results in a cycle"
        return f"latency {self.latency_cycles:,} cycles, throughput {throughput}"


@dataclass(frozen=True)
class Narrowing:
    """What lowering operands to a narrow format did, measured against a run without it on the same inputs."""

    formats: list[str]
    cycles_before: int
    cycles_saved: int
    max_error: float | None  # the largest absolute difference; None if the run was only timed, or if it is not finite
    relative_error: (
        float | None
    )  # the differences' root mean square over the results', in the array where it is largest

    def __str__(self) -> str:
        verb, share = "saves" if self.cycles_saved >= 0 else "costs", abs(self.cycles_saved) / self.cycles_before
        error = "its error is not known"
        if self.max_error is not None and self.relative_error is not None:
            error = f"its error is {self.relative_error:.2%} in the root mean square, and at most {self.max_error:.3g}"
        return f"{' and '.join(self.formats)} {verb} {abs(self.cycles_saved):,} cycles ({share:.1%}); {error}"


@dataclass(frozen=True)
class Report(Counters):
    """One run on the simulator: its counters, and what was mapped where."""

    program: str  # its name
    machine: str  # its name
    sizes: dict[str, int]  # the value of each symbol
    hotspots: list[Hotspot]  # where the cycles go, the most first
    source_cycles: dict[str, int]  # by source line or model layer, in the program's order
    widenings: list[CostlyWidening]  # the lines that widen floats, if that costs time
    kernels: list[KernelReport]  # each kernel's mapping and unit, in the program's order
    rooflines: list[Roofline]  # each part's bounds and advice
    energy_pj: float  # of the whole run, in picojoules
    component_energy_pj: dict[str, float]  # the same, by component
    tops_per_watt: float | None  # None if the machine's energies are all zero
    area_mm2: float  # of the machine
    component_area_mm2: dict[str, float]  # the same, by component
    sparsity: SparsityReport | None  # None unless the MMU looks for zeros
    layouts: dict[str, str]  # of the arrays that do not lie row-major
    pipeline: str  # the steps, as the flag -p takes them
    pipelines: list[PipelineReport]  # the latency and throughput of layers that run side by side
    narrowing: Narrowing | None = None  # what a narrow format saved, and its error

    def rows(self, in_full: bool = False) -> list[tuple[str, str]]:
        """Labels and values, for people. A large program's kernels and layouts are only listed `in_full`."""
        lists_kernels = in_full or len(self.kernels) <= _FEW_KERNELS
        work = [f"MMUs at {self.mmu_utilization:.1%} of their peak"] if self.mmu_macs else []
        work += [
            f"{count:,} {kind} operations"
            for kind, count in (("vector", self.vector_ops), ("scalar", self.scalar_ops))
            if count
        ]
        buffers = ", ".join(
            f"{show_bytes(count)} in {name}" for name, count in self.memory_bytes.items() if name not in ("hbm", "l1")
        )
        return [
            *self._hotspot_rows(in_full, with_advice=not lists_kernels),
            *(("widening", self.about(widening)) for widening in self.widenings),
            *(self._kernel_rows() if lists_kernels else ()),
            *((f"{name} in HBM", layout) for name, layout in self.layouts.items() if lists_kernels),
            *(("pipeline", str(found)) for found in self.pipelines),
            ("cycles", f"{self.cycles:,}"),
            *([("narrowing", str(self.narrowing))] if self.narrowing else []),
            ("utilization", ", ".join([*work, f"{self.clusters_used} cluster{'s' * (self.clusters_used != 1)} used"])),
            *([("sparsity", str(self.sparsity))] if self.sparsity else []),
            ("HBM traffic", f"{show_bytes(self.hbm_read_bytes)} read, {show_bytes(self.hbm_write_bytes)} written"),
            ("NoC traffic", f"{show_bytes(self.stream_bytes)} in streams, barriers: {self.barriers}"),
            *([("buffer traffic", buffers)] if buffers else []),
            ("L1 per cluster", show_bytes(self.l1_peak_bytes)),
            *([("energy", self._energy())] if self.energy_pj else []),
            *self._padding_rows(),
            ("area", show_area(self.component_area_mm2)),
        ]

    def about(self, widening: CostlyWidening) -> str:
        """Says where the floats became wider, and what that costs."""
        share, code = widening.cycles / self.cycles, f" ({widening.code})" if widening.code else ""
        text = f"The {widening.narrow} inputs become {widening.wide} at {widening.source}{code}."
        return f"{text} {share:.0%} of the cycles go to work in {widening.wide}."

    def _hotspot_rows(self, in_full: bool, with_advice: bool) -> Iterator[tuple[str, str]]:
        shown = self.hotspots if in_full else self.hotspots[:MOST_HOTSPOTS]
        width, formats = max(6, len(f"{self.cycles:,}")), max((len(found.format) for found in shown), default=0)

        def cells(cycles: str, share: str, dtype: str = "", ratio: str = "", subject: str = "") -> str:
            return f"{cycles:>{width}}  {share:>5}  {dtype:{max(6, formats)}}  {ratio:>10}  {subject}".rstrip()

        if shown:
            yield "where the cycles go", cells("cycles", "share", "format", "over floor")
        for rank, found in enumerate(shown):
            figures = f"{found.cycles:,}", f"{found.cycles / self.cycles:.0%}", found.format, found.over_floor
            yield f"  {found.title}", cells(*figures, found.subject)
            if with_advice and rank < _ADVISED and found.cycles >= self.cycles / 20:
                yield "", " " * (width + 2) + found.limit
        if rest := self.hotspots[len(shown) :]:
            cycles = sum(found.cycles for found in rest)
            yield f"  {len(rest)} more", cells(f"{cycles:,}", f"{cycles / self.cycles:.0%}")

    def _kernel_rows(self) -> Iterator[tuple[str, str]]:
        last = {found.kernels[-1]: found for found in self.rooflines}
        for kernel in self.kernels:
            yield f"{kernel.source} {kernel.name}", str(kernel)
            if kernel.name in last:
                count = len(last[kernel.name].kernels)
                yield "  roofline" + f" of these {count}" * (count > 1), str(last[kernel.name])
                if len(self.rooflines) > 1 and last[kernel.name].sparsity:
                    yield "  sparsity", str(last[kernel.name].sparsity)

    def _padding_rows(self) -> Iterator[tuple[str, str]]:
        """An MMU that looks for zeros pays less for its padding, and has a row of its own."""
        if self.mmu_macs and self.component_energy_pj["mmu"] and not self.sparsity:
            share = 1 - self.mmu_macs / sum(self.actions.mmu_padded_macs.values())
            if share >= _MUCH_PADDING:
                yield "padding", f"{share:.0%} of the MMUs' energy: tiles are smaller or shallower than their blocks"

    def _energy(self) -> str:
        return (
            f"{show_energy(self.energy_pj)}, {self.tops_per_watt:.3g} TOPS/W: {show_shares(self.component_energy_pj)}"
        )

    def _repr_html_(self) -> str:
        title = tag("p", tag("b", title_of(self.program, self.machine, self.sizes)))
        return text_of(
            tag(
                "div",
                title,
                table((label, tag("span", value, style=_ALIGNED)) for label, value in self.rows()),
                self.roofline_picture(),
                self.energy_picture(),
            )
        )

    def longest_part(self, hotspot: Hotspot) -> Roofline:
        """The bounds and the advice of the part that takes most of the hotspot's cycles."""
        own = (found for found in self.rooflines if found.kernels[0] in hotspot.kernels)
        return max(own, key=lambda found: found.cycles)

    def roofline_picture(self) -> Element:
        """Has a point for the longest part of each of the first hotspots, with the hotspot's rank."""
        points = {}
        for rank, hotspot in enumerate(self.hotspots[:MOST_HOTSPOTS], 1):
            found = self.longest_part(hotspot)
            computing = max(found.bounds["mmu"], found.bounds["vector"])
            if computing and found.bounds["hbm"]:
                points[str(rank)] = computing / found.bounds["hbm"], computing / found.cycles, hotspot.source
        return roofline_chart(points)

    def energy_picture(self) -> Element:
        """Has a bar for each component's energy."""
        used = sorted(((pj, name) for name, pj in self.component_energy_pj.items() if pj), reverse=True)
        return bars([(name, pj / used[0][0], f"{show_energy(pj)}, {pj / self.energy_pj:.0%}") for pj, name in used])

    def text(self, in_full: bool = False) -> str:
        """What `print` shows. `in_full` lists every hotspot, kernel and layout, also of a large program."""
        rows = self.rows(in_full)
        width = max(len(label) for label, _ in rows)
        return "\n".join(f"{label:{width}}  {value}" for label, value in rows)

    def __str__(self) -> str:
        return self.text()


def describe_pipelines(program: Program, run: Run) -> list[PipelineReport]:
    return [
        PipelineReport(
            names,
            ledger.first_store - ledger.first_transfer,
            ledger.stored_bytes / (ledger.last_store - ledger.first_transfer),
        )
        for names, ledger in zip(reported_parts(program).values(), run.ledgers[1:], strict=True)
        if program.target.mapping_of(names[0]).dataflow == PIPELINE and ledger.stored_bytes
    ]


def describe_kernels(program: Program, profile: Sequence[KernelTime], parts: Sequence[PartRun]) -> list[KernelReport]:
    fused = (part for part in parts if program.target.kernels[part.kernels[-1].name].fused_with)
    shares = {kernel.name: int(own) for part in fused for kernel, own in part.kernel_cycles}
    kernels = []
    for statement, (cycles, clusters, _) in zip(reported_kernels(program).values(), profile, strict=True):
        record = program.target.kernels[statement.name]
        (rows, cols), corner = statement.grid or (1, 1), record.place or (0, 0)
        mapping = record.mapping.dataflow, record.mapping.tile, (rows - corner[0], cols - corner[1]), statement.unit
        kernels.append(
            KernelReport(
                statement.name,
                str(statement.source),
                *mapping,
                why_slow(program, statement),
                record.mapping.time_depth or None,
                clusters,
                shares.get(statement.name, cycles),
                record.fused_with,
                record.place and record.place[:],
            )
        )
    return kernels
