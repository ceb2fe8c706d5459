"""Where a run's cycles go: its parts by source line or model layer, ranked."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from softhier.arch.sizes import show_bytes
from softhier.errors import Source
from softhier.execution.parts import PartRun, format_of
from softhier.sdfg.notes import Widening

_NOTABLE_PERCENT = 15


@dataclass(frozen=True)
class Hotspot:
    """A source line or a model's layer, with the lines that are fused into it and the layers that equal it."""

    source: str
    code: str
    others: list[str]  # the other lines and layers that it stands for
    costly_others: list[str]  # those that are fused into its first layer, and take a notable share of the cycles
    shares_line: bool  # whether products of another size on the same line have a row too
    count: int  # of the equal layers
    cycles: int  # Those of all hotspots add up to the run's.
    format: str
    mmu_macs: int
    weight_bytes: int  # of a model's constants
    floor_cycles: float
    kernels: list[str]
    limit: str  # what holds its longest part back

    @property
    def title(self) -> str:
        return self.source + (f" x{self.count}" if self.count > 1 else "")

    @property
    def over_floor(self) -> str:
        """Empty if it only moves temporaries, and so has no floor."""
        ratio = self.cycles / self.floor_cycles if self.floor_cycles else 0
        return "" if not ratio else f"{ratio:.1f}x" if ratio < 100 else f"{ratio:,.0f}x"

    @property
    def subject(self) -> str:
        """What it does: its code, or for a model's layer its size."""
        if not self.code:
            sizes = [f"{self.mmu_macs // self.count:,} multiply-adds"] if self.mmu_macs else []
            kind = "weights" if self.mmu_macs else "constants"  # A pooling, say, may add the previous layer's bias.
            sizes += [f"{show_bytes(self.weight_bytes // self.count)} of {kind}"] if self.weight_bytes else []
            others = ", ".join(_without_shared_path(name, self.source) for name in self.costly_others)
            sizes += [f"fused with {others}"] if others else []
            return "each " * bool(sizes and self.count > 1) + ", ".join(sizes)
        file = self.source.rpartition(":")[0]
        lines = [other.removeprefix(f"{file}:") for other in self.others]
        listed = ", ".join(lines[:4]) + ", ..." * (len(lines) > 4)
        each = "each " * (self.count > 1)
        size = f"  ({each}{self.mmu_macs // self.count:,} multiply-adds)" if self.shares_line else ""
        return self.code + size + (f"  (with line{'s' * (len(lines) > 1)} {listed})" if lines else "")


def _without_shared_path(name: str, other: str) -> str:
    """Exporters name a model's nodes like files, as in /encoder/layer.0/output/MatMul."""
    shared = [at + 1 for at, letter in enumerate(name) if letter == "/" and other.startswith(name[: at + 1])]
    return name[max(shared, default=0) :]


def hotspots_of(parts: Sequence[PartRun], cycles: int) -> list[Hotspot]:
    by_source = defaultdict[Source, list[PartRun]](list)
    for part in parts:
        by_source[part.main.source].append(part)
    equal = defaultdict[Hashable, list[list[PartRun]]](list)
    for source, own in by_source.items():
        for layer in [own] if source.is_node else _calls(own):
            equal[_kind_of_layer(layer) if source.is_node else (source, _macs(layer) // layer[0].layers)].append(layer)
    groups = list(equal.values())
    rows = Counter(group[0][0].main.source for group in groups)
    elapsed = [sum(part.ledger.elapsed_cycles for layer in group for part in layer) for group in groups]
    found = (
        _hotspot(group, share, rows[group[0][0].main.source] > 1)
        for group, share in zip(groups, whole_shares(elapsed, cycles), strict=True)
    )
    return sorted(found, key=lambda hotspot: -hotspot.cycles)


def _calls(parts: list[PartRun]) -> list[list[PartRun]]:
    """Splits a line's parts at its products, since a helper function may be called for layers of several sizes."""
    calls: list[list[PartRun]] = [[]]
    for part in parts:
        if _macs([part]) and _macs(calls[-1]):
            calls.append([])
        calls[-1].append(part)
    return calls


def _longest(parts: Sequence[PartRun]) -> PartRun:
    return max(parts, key=lambda part: part.ledger.elapsed_cycles)


def _macs(parts: Sequence[PartRun]) -> int:
    return sum(sum(part.ledger.actions.mmu_macs.values()) for part in parts)


def _kind_of_layer(parts: Sequence[PartRun]) -> Hashable:
    """Layers are equal if their names differ only in numbers, and they have the same work, main weight and format.

    Smaller weights do not count, since a bias may be added in the next layer's kernel.
    """
    longest = _longest(parts)
    work = _macs(parts) or sum(sum(part.ledger.actions.vector_ops.values()) for part in parts)
    name = re.sub(r"_?\d+", "", str(longest.main.source))
    return name, work // longest.layers, max(longest.weight_bytes, default=0) // longest.layers, format_of(longest.main)


def _hotspot(layers: list[list[PartRun]], cycles: int, shares_line: bool) -> Hotspot:
    parts = [part for own in layers for part in own]
    longest, first = _longest(parts), parts[0].main.source
    sources = {kernel.source for part in parts for kernel in part.kernels} - {first}
    shares = cycles_by_source(layers[0], 100)
    return Hotspot(
        source=str(first),
        code=first.text,
        others=[str(source) for source in sorted(sources, key=lambda source: (source.file or "", source.line))],
        shares_line=shares_line,
        costly_others=[str(own) for own, percent in shares.items() if own != first and percent >= _NOTABLE_PERCENT],
        count=sum(_longest(own).layers for own in layers) if first.is_node or _macs(parts) else 1,
        cycles=cycles,
        format=format_of(longest.main),
        mmu_macs=_macs(parts),
        weight_bytes=sum(sum(part.weight_bytes) for part in parts),
        floor_cycles=sum(part.floor for part in parts),
        kernels=[kernel.name for part in parts for kernel in part.kernels],
        limit=longest.roofline.limit,
    )


def cycles_by_source(parts: Sequence[PartRun], cycles: int) -> dict[Source, int]:
    """In the order of the program."""
    lines = defaultdict[Source, float](float)
    for kernel, own in (entry for part in parts for entry in part.kernel_cycles):
        lines[kernel.source] += own
    return dict(zip(lines, whole_shares(list(lines.values()), cycles), strict=True))


def whole_shares(shares: Sequence[float], total: int) -> list[int]:
    """Rounded so that they still add up to the total."""
    rounded, reached, given = [], 0.0, 0
    scale = total / (sum(shares) or 1)
    for share in shares:
        reached += share * scale
        rounded.append(round(reached) - given)
        given = round(reached)
    return rounded


@dataclass(frozen=True)
class CostlyWidening:
    """A line at which values became wider than the inputs, and the cycles of the kernels that compute with them."""

    source: str
    code: str
    narrow: str
    wide: str
    cycles: int


def costly_widenings(parts: Sequence[PartRun]) -> list[CostlyWidening]:
    cycles = defaultdict[Widening, float](float)
    for part in parts:
        for widening in part.widenings if part.roofline.cause == "widening" else ():
            cycles[widening] += sum(own for kernel, own in part.kernel_cycles if format_of(kernel) == widening.wide)
    found = (CostlyWidening(**widening.model_dump(), cycles=round(own)) for widening, own in cycles.items())
    return sorted(found, key=lambda own: -own.cycles)
