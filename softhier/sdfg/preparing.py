"""Completes a graph whose parts lie in several files."""

import dace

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
