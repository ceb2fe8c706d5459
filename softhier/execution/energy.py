"""Counted actions times the machine's energy for each."""

from softhier.arch import Machine
from softhier.sim.ledger import Actions


def energy_by_component(machine: Machine, actions: Actions, cycles: int) -> dict[str, float]:
    """In picojoules. A memory is a component under its own name."""
    energy = machine.energy
    mac_pj, op_pj = ({str(name): pj for name, pj in table.items()} for table in (energy.mac_pj, energy.vector_op_pj))
    return {
        "mmu": sum(count * mac_pj[name] for name, count in actions.mmu_padded_macs.items()),
        "vector": sum(count * op_pj[name] for name, count in actions.vector_ops.items()),
        "scalar": actions.scalar_ops * energy.scalar_op_pj,
        **{name: count * machine.byte_pj(name) for name, count in actions.memory_bytes.items()},
        "noc": actions.byte_hops * energy.byte_hop_pj,
        "static": cycles * machine.static_pj_per_cycle,
    }


def show_energy(picojoules: float) -> str:
    units = (("J", 1e12), ("mJ", 1e9), ("uJ", 1e6), ("nJ", 1e3))
    name, size = next(((name, size) for name, size in units if picojoules >= 0.9995 * size), ("pJ", 1))
    return f"{picojoules / size:.3g} {name}"
