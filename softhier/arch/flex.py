"""SoftHier's own architecture file, `flex_cluster_arch.py`: from its attributes to a machine's keys, and back."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from softhier.arch.machine import Attribute, Machine
from softhier.errors import MachineError

EDGES = ("west", "north", "east", "south")
# Those that a machine does not decide, with the values of SoftHier's default file.
_FIXED: dict[str, Attribute] = {
    "cluster_tcdm_bank_width": 32,
    "cluster_tcdm_base": 0x0,
    "cluster_tcdm_remote": 0x30000000,
    "cluster_stack_base": 0x10000000,
    "cluster_stack_size": 0x20000,
    "cluster_zomem_base": 0x18000000,
    "cluster_zomem_size": 0x20000,
    "cluster_reg_base": 0x20000000,
    "cluster_reg_size": 0x200,
    "redmule_elem_size": 2,
    "redmule_queue_depth": 1,
    "redmule_reg_base": 0x20020000,
    "redmule_reg_size": 0x200,
    "hbm_start_base": 0xC0000000,
    "instruction_mem_base": 0x80000000,
    "instruction_mem_size": 0x10000,
    "soc_register_base": 0x90000000,
    "soc_register_size": 0x10000,
    "soc_register_eoc": 0x90000000,
    "soc_register_wakeup": 0x90000004,
    "sync_base": 0x40000000,
    "sync_interleave": 0x80,
    "sync_special_mem": 0x40,
}
_FPU_BYTES = 8
# The share of a transfer's time that the MMU loses was measured for arrays of 512 and of 4096 elements.
_CONFLICT_SHARES = {512: 0.08, 4096: 0.22}


def read_attributes(path: Path) -> dict[str, Attribute]:
    """The file is parsed, and none of it runs."""
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        raise MachineError(f"{path} cannot be read as Python: {error}") from None
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == "FlexClusterArch"]
    bodies = [node.body for found in classes for node in found.body if getattr(node, "name", "") == "__init__"]  # type: ignore[attr-defined]
    if not bodies:
        raise MachineError(f"{path} has no class FlexClusterArch with an __init__")
    attributes = {}
    for line in bodies[-1]:
        match line:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value) if (found := _literal(value)) is not None:
                attributes[name] = found
            case _:
                raise MachineError(
                    f"{path}:{line.lineno}: softhier does not run this file, so write `self.name = literal`"
                )
    return attributes


def _literal(node: ast.expr) -> Attribute | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    is_list = isinstance(value, list) and all(type(item) is int for item in value)
    return value if is_list or type(value) in (int, str) else None


def table_of(attributes: Mapping[str, Attribute], origin: str) -> dict[str, Any]:
    """The keys in which the machine may differ from softhier-4x4."""

    def number(name: str, default: int | None = None) -> int:
        if not isinstance(value := attributes.get(name, default), int) or value < 1:
            raise MachineError(
                f"{origin}: {name} must be a positive integer, "
                + (f"not {value!r}" if name in attributes else "but is missing")
            )
        return value

    placement, cores = attributes.get("hbm_chan_placement"), attributes.get("spatz_attaced_core_list", [])
    if not isinstance(placement, list) or len(placement) != len(EDGES) or min(placement) < 0:
        raise MachineError(f"{origin}: hbm_chan_placement must list the channels of {', '.join(EDGES)}")
    if not any(placement):
        raise MachineError(f"{origin}: hbm_chan_placement has no channel, but a program's arrays lie in HBM")
    if not isinstance(cores, list):
        raise MachineError(f"{origin}: spatz_attaced_core_list must be a list of cores")
    x, y, nodes, link = (
        number("num_cluster_x"),
        number("num_cluster_y"),
        number("num_node_per_ctrl"),
        number("noc_link_width") // 8,
    )
    controllers = [side // nodes for side, count in zip((y, x, y, x), placement, strict=True) if count]
    each = {count / max(1, among) for count, among in zip(filter(None, placement), controllers, strict=True)}
    if x % nodes or y % nodes or len(each) > 1 or not (channels := each.pop()).is_integer():
        raise MachineError(
            f"{origin}: the controllers, one for every {nodes} nodes of an edge, must have equally many channels"
        )
    rows, columns = number("redmule_ce_height"), number("redmule_ce_width")
    nearest = min(_CONFLICT_SHARES, key=lambda size: max(size / rows / columns, rows * columns / size))
    ports = number("spatz_num_vlsu_port", 8) * number("spatz_vlsu_port_width", 32) // 8
    return {
        "mesh": {"x": x, "y": y},
        "l1": {
            "bytes": number("cluster_tcdm_size"),
            "bytes_per_cycle": number("cluster_tcdm_bank_width") * number("cluster_tcdm_bank_nb") // 8,
        },
        "hbm": {
            "bytes": sum(controllers) * number("hbm_node_addr_space") * number("hbm_node_aliase", 1),
            "channels": dict(zip(EDGES, placement, strict=True)),
            "channels_per_controller": int(channels),
            "interleave_bytes": link,
        },
        "noc": {"link_bytes": link, "outstanding_flits": number("noc_outstanding")},
        "dma": {"queue_depth": number("idma_outstand_txn"), "outstanding_bursts": number("idma_outstand_burst")},
        "mmu": {
            "rows": rows,
            "columns": columns,
            "pipeline": attributes.get("redmule_ce_pipe"),
            "conflict_share": _CONFLICT_SHARES[nearest],
        },
        "vector": bool(cores)
        and {"units": len(cores), "bytes_per_cycle": min(ports, _FPU_BYTES * number("spatz_num_function_unit"))},
        "flex": {"hbm_node_aliase": 1, "hbm_ctrl_xor_scrambling": 0, **attributes},
    }


def attributes_of(machine: Machine) -> dict[str, Attribute]:
    """What the machine was read with stays as it is, unless the machine has been changed since."""
    given: dict[str, Any] = machine.flex
    nodes, vector, mmu = len(machine.controllers[0].nodes), machine.vector, machine.mmu
    cores = given.get("spatz_attaced_core_list", [])
    if len(cores) != (vector.units if vector else 0):
        cores = list(range(vector.units if vector else 0))
    aliased = min(nodes, given.get("hbm_node_aliase", nodes))
    width = given.get("cluster_tcdm_bank_width", _FIXED["cluster_tcdm_bank_width"])
    rate, port = vector.bytes_per_cycle if vector else 32, given.get("spatz_vlsu_port_width", 32) // 8
    spatz = {"spatz_num_vlsu_port": port, "spatz_num_function_unit": _FPU_BYTES}
    keeps_spatz = not vector or min(given.get(name, 0) * size for name, size in spatz.items()) == rate
    # SoftHier's header generator needs the number of cores first.
    first: dict[str, Attribute] = {"num_cluster_x": machine.mesh.x, "num_cluster_y": machine.mesh.y}
    first["num_core_per_cluster"] = max(
        given.get("num_core_per_cluster", 2),
        max(cores, default=0) + 1 + (cores is not given.get("spatz_attaced_core_list")),
    )
    return {
        **first,
        **_FIXED,
        "hbm_ctrl_xor_scrambling": 1,
        **given,
        **first,
        "cluster_tcdm_bank_nb": 8 * machine.l1.bytes_per_cycle // width,
        "cluster_tcdm_size": machine.l1.bytes,
        "spatz_attaced_core_list": cores,
        **{name: given[name] if keeps_spatz and name in given else rate // size for name, size in spatz.items()},
        "redmule_ce_height": mmu.rows if mmu else 32,
        "redmule_ce_width": mmu.columns if mmu else 16,
        "redmule_ce_pipe": mmu.pipeline if mmu else 1,
        "idma_outstand_txn": machine.dma.queue_depth,
        "idma_outstand_burst": machine.dma.outstanding_bursts,
        "hbm_node_addr_space": max(given.get("hbm_node_addr_space", 0), machine.controllers[0].bytes // aliased),
        "hbm_chan_placement": [getattr(machine.hbm.channels, edge) for edge in EDGES],
        "num_node_per_ctrl": nodes,
        "hbm_node_aliase": aliased,
        "noc_outstanding": machine.noc.outstanding_flits,
        "noc_link_width": 8 * machine.noc.link_bytes,
    }


def print_attributes(attributes: Mapping[str, Attribute]) -> str:
    """SoftHier also reads the lines as text, and wants its stack size in hexadecimal."""

    def spelled(name: str, value: Attribute) -> str:
        return (
            hex(value)
            if isinstance(value, int) and (value > 4096 or (name.endswith(("_base", "_size")) and value != 2))
            else repr(value)
        )

    lines = (f"        self.{name} = {spelled(name, value)}\n" for name, value in attributes.items())
    return "class FlexClusterArch:\n    def __init__(self):\n" + "".join(lines)
