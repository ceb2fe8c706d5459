"""Opens SDFGs that were saved in format 1."""

from typing import Any

import dace

import softhier.ir
from softhier.ir.target import Phase
from softhier.sdfg import nodes, user_node

# A saved library node names its class by the module that it had then, and DaCe looks that up attribute by attribute.
vars(softhier.ir).update(nodes=nodes, user_node=user_node)


def from_format_1(stored: dict[str, Any], sdfg: dace.SDFG) -> dict[str, Any]:
    """The record of the target as format 2 has it. Format 1 left the phase to be told from the graph."""
    if any(isinstance(node, nodes.Wait) for node, _ in sdfg.all_nodes_recursive()):
        phase = Phase.FINISHED
    elif any("staged" in descriptor.location for descriptor in sdfg.arrays.values()):
        phase = Phase.ROUTED
    else:
        phase = Phase.REWRITTEN if stored.get("is_rewritten") else Phase.ORIGINAL
    return stored | {"format": 2, "phase": phase}
