"""Finds the line of the user's program that a part of the graph came from."""

from pathlib import Path

import dace
from dace.sdfg import nodes
from dace.sdfg.state import ControlFlowBlock

from softhier.errors import Source

# A node that was made outside the front end has the line of the Python code that made it.
_LIBRARIES = (str(Path(dace.__file__).parent), str(Path(__file__).parents[2]))


def source_of(item: object) -> Source:
    info = getattr(item, "debuginfo", None)
    if info is None or not info.filename or not info.start_line or info.filename.startswith(_LIBRARIES):
        return Source()
    return Source(info.filename, info.start_line)


def source_of_node(state: dace.SDFGState, node: nodes.Node, around: Source) -> Source:
    """The front end gives library nodes no line, but it gives their results one."""
    candidates = map(source_of, [node, *state.successors(node), *state.predecessors(node)])
    return next((source for source in candidates if source.file), around)


def source_of_block(block: ControlFlowBlock, around: Source) -> Source:
    """The front end gives control flow no line either, but ends its label with the number."""
    numbers = [int(part) for part in block.label.split("_") if part.isdigit()]
    return Source(around.file, numbers[0]) if numbers and numbers[0] >= around.line else around
