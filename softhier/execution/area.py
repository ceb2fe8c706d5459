"""A machine's area, by component. docs/area.md gives the formulas and their sources."""

from softhier.arch import Machine, Mmu
from softhier.arch.components import Vector
from softhier.ir.values import size_of

_UM2_IN_MM2 = 1e6
_WINDOW_SUM_BITS = 32


def area_by_component(machine: Machine) -> dict[str, float]:
    """In square millimetres, of the whole chip.

    The components have the names that they have for energy. The two engines that have no energy of their own get names
    with a space, which no buffer's name can equal.
    """
    area, vector = machine.area, machine.vector
    logic_um2, links = area.kge_um2 / area.utilization, machine.noc.link_bytes * machine.has_links
    dma_kge = area.dma_kge + machine.dma.queue_depth * area.dma_entry_kge + machine.noc.link_bytes * area.dma_byte_kge
    compresses = machine.dma.compression != "none"
    in_cluster = {
        "mmu": _mmu_um2(machine, machine.mmu) if machine.mmu else 0.0,
        "vector": _vector_kge(machine, vector) * logic_um2 if vector else 0.0,
        "scalar": (1 + (vector.units if vector else 0)) * area.core_kge * logic_um2,  # A core drives each unit.
        **{
            name: 8 * memory.bytes * area.sram_bit_um2 + memory.bytes_per_cycle * area.port_byte_kge * logic_um2
            for name, memory in machine.scratchpads.items()
        },
        "dma engine": (dma_kge + compresses * machine.noc.link_bytes * area.compression_byte_kge) * logic_um2,
        "transposer engine": bool(machine.transposer) * area.transposer_kge * logic_um2,
        "noc": (area.router_kge + links * area.router_byte_kge) * logic_um2,
    }
    return {
        **{name: um2 * machine.mesh.clusters / _UM2_IN_MM2 for name, um2 in in_cluster.items()},
        "hbm": machine.hbm.bytes_per_cycle * area.hbm_byte_mm2,
    }


def _mmu_um2(machine: Machine, mmu: Mmu) -> float:
    """A multiplier that takes more bytes in a cycle than one of float16 is larger in proportion."""
    area, multipliers = machine.area, mmu.rows * mmu.columns
    width = max((entry.rate * size_of(name) / 2 for name, entry in mmu.formats.items()), default=0)
    shares = {"none": 0.0, "gate": area.gating_share, "skip": area.skipping_share, "2:4": area.structured_share}
    kge = area.mmu_kge + multipliers * width * area.multiplier_kge * (1 + shares[mmu.sparsity])
    sums = multipliers * mmu.window_rows * mmu.window_columns * (mmu.sparsity == "skip")
    return kge * area.kge_um2 / area.utilization + sums * _WINDOW_SUM_BITS * area.sram_bit_um2


def _vector_kge(machine: Machine, vector: Vector) -> float:
    area = machine.area
    registers, lanes = vector.register_bytes / 1024 * area.register_kib_kge, vector.bytes_per_cycle * area.lane_byte_kge
    return vector.units * (area.vector_kge + registers + lanes)


def show_area(components: dict[str, float]) -> str:
    total = sum(components.values())
    return f"{total:,.4g} mm2: {show_shares(components)}" if total else "0 mm2"


def show_shares(components: dict[str, float]) -> str:
    """The largest first, and none that rounds to zero."""
    total = sum(components.values())
    shares = sorted(((amount / total, name) for name, amount in components.items()), reverse=True)
    return ", ".join(f"{name} {share:.0%}" for share, name in shares if share >= 0.005)
