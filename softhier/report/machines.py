"""What softhier-machines prints: a machine's peak rates, and the machine as a file."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from softhier.arch import Machine
from softhier.arch.sizes import show_bytes
from softhier.execution.area import area_by_component, show_area
from softhier.ir.values import is_float, size_of


def peak_rates(machine: Machine) -> dict[str, Any]:
    """Of the whole machine, in each cycle."""
    mmu, vector, count = machine.mmu, machine.vector, machine.mesh.clusters
    mmu_macs = {name: count * mmu.rows * mmu.columns * entry.rate for name, entry in mmu.formats.items()} if mmu else {}
    lanes = count * vector.units * vector.bytes_per_cycle if vector else 0
    return {
        "mmu_macs": mmu_macs,
        "vector_ops": {name: lanes / size_of(name) for name in (vector.formats if vector else ())},
        "hbm_bytes": machine.hbm_bytes_per_cycle,
        "link_bytes": machine.noc.link_bytes * machine.has_links,
    }


def summary_rows(machine: Machine) -> list[tuple[str, str]]:
    peaks, mmu, vector = peak_rates(machine), machine.mmu, machine.vector
    memories = ", ".join(f"{name} {show_bytes(memory.bytes)}" for name, memory in machine.scratchpads.items())
    rows = [
        ("mesh", f"{machine.mesh.x} x {machine.mesh.y} clusters (columns x rows)"),
        ("memories of each", memories),
        ("routes", ", ".join(f"{source} -> {goal}" for source, goal in machine.routes if source != goal)),
        ("links", f"{peaks['link_bytes']:,} bytes a cycle each" if machine.has_links else "none between clusters"),
        ("HBM", f"{show_bytes(machine.hbm.bytes)}, {peaks['hbm_bytes']:,} bytes a cycle"),
    ]
    if machine.dma.compression != "none":
        rows.append(("compression", machine.dma.compression))
    places = ", ".join(f"{purpose} in {memory}" for purpose, memory in mmu.memories) if mmu else ""
    places += f"; sparsity {mmu.sparsity}" if mmu and mmu.sparsity != "none" else ""
    rows += [
        ("MMU", f"{mmu.rows} x {mmu.columns}; {places}" if mmu else "none"),
        *_by_rate(peaks["mmu_macs"], "multiply-adds"),
    ]
    rows += [("vector units", f"{vector.units} in each cluster, working in {vector.memory}" if vector else "none")]
    has_fma = vector and "fma" in vector.float_operations and any(map(is_float, vector.formats))
    rows += _by_rate(peaks["vector_ops"], "operations or multiply-adds" if has_fma else "operations")
    return [*rows, ("area", show_area(area_by_component(machine)))]


def _by_rate(rates: Mapping[str, float], what: str) -> list[tuple[str, str]]:
    return [
        ("", f"{rate:,.10g} {what} a cycle: {', '.join(name for name in rates if rates[name] == rate)}")
        for rate in sorted(set(rates.values()), reverse=True)
    ]


def as_toml(machine: Machine) -> str:
    """With every key, so that it extends nothing."""
    table = machine.model_dump(exclude_none=True)
    lines = list(_entries({key: value for key, value in table.items() if not isinstance(value, dict)}))
    for name, section in table.items():
        lines += ["", f"[{name}]", *_entries(section)] if isinstance(section, dict) and section else []
    return "\n".join(lines)


def _entries(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _entries(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {json.dumps(value, ensure_ascii=False)}"
