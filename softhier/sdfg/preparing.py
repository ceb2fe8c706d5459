"""Changes a user's graph into one with the same meaning that the reader can follow."""

import dace
from dace.sdfg.state import ControlFlowRegion
from dace.transformation.pass_pipeline import FixedPointPipeline
from dace.transformation.passes.simplification.control_flow_raising import ControlFlowRaising

from softhier.errors import ArgumentError


def load_nested_files(sdfg: dace.SDFG) -> None:
    """Loads the nested SDFGs that the graph only names by their files."""
    for state in sdfg.states():
        for node in (node for node in state.nodes() if isinstance(node, dace.nodes.NestedSDFG)):
            try:
                node.load_external(state)
            except (OSError, ValueError) as error:
                raise ArgumentError(
                    f"cannot load {node.ext_sdfg_path}, which {node.label} stands for: {error}"
                ) from None
            load_nested_files(node.sdfg)


def raise_control_flow(sdfg: dace.SDFG) -> None:
    """Loops and branches that are built from states and conditional edges become regions."""
    edges = (
        edge
        for region in sdfg.all_control_flow_regions(recursive=True)
        if isinstance(region, ControlFlowRegion)
        for edge in region.edges()
    )
    if not all(edge.data.is_unconditional() for edge in edges):
        FixedPointPipeline([ControlFlowRaising()]).apply_pass(sdfg, {})
