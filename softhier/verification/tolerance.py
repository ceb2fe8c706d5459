"""How far rounding may move a result, from the original SDFG's types and the lengths of its reductions."""

import math
from collections.abc import Iterator, Mapping

import dace
import numpy as np
from dace import symbolic
from dace.sdfg import nodes
from dace.sdfg.state import LoopRegion
from dace.transformation.passes.analysis import loop_analysis

from softhier.ir.storage import type_of
from softhier.ir.values import is_float, part_type


def relative_tolerance(sdfg: dace.SDFG, sizes: Mapping[str, int]) -> float:
    """Errors add up as a random walk does. Sums of float16 are rounded to it only once for a block of terms."""
    types = {part_type(type_of(array)) for _, _, array in sdfg.arrays_recursive()}
    epsilon = max((float(np.finfo(dtype).eps) for dtype in types if is_float(dtype)), default=0.0)
    steps = math.sqrt(max(_chain_lengths(sdfg, sizes), default=1))
    return epsilon * (2 + steps / 4 if "float16" in types else 8 + 4 * steps)


def _value(expression: object, sizes: Mapping[str, int]) -> int:
    """A length that depends on a loop's variable counts as the largest size."""
    unknown = {str(symbol) for symbol in getattr(expression, "free_symbols", ())} - sizes.keys()
    values = {**dict.fromkeys(unknown, 0), **sizes}
    if not unknown:
        return max(1, int(symbolic.evaluate(expression, values)))
    return max(sizes.values(), default=1)


def _chain_lengths(sdfg: dace.SDFG, sizes: Mapping[str, int]) -> Iterator[int]:
    """For each write: how many values go into one element, one after another."""
    for node, state in sdfg.all_nodes_recursive():
        if not isinstance(node, nodes.Tasklet | nodes.LibraryNode):
            continue
        around = list(_repetitions(state, node, sizes))
        for memlet in (edge.data for edge in state.out_edges(node) if not edge.data.is_empty()):
            repeated = [count for name, count in around if name not in memlet.subset.free_symbols]
            if state.sdfg.arrays[memlet.data].transient and state.sdfg.arrays[memlet.data].total_size == 1:
                repeated = repeated[:1]  # A local variable starts anew in the outer loops.
            yield math.prod(repeated) * (_terms(state, node, sizes) if isinstance(node, nodes.LibraryNode) else 1)


def _terms(state: dace.SDFGState, node: nodes.LibraryNode, sizes: Mapping[str, int]) -> int:
    inputs = {edge.dst_conn: edge.data.subset for edge in state.in_edges(node) if not edge.data.is_empty()}
    if "_left_tensor" in inputs:
        return math.prod(_value(inputs["_left_tensor"].size()[at], sizes) for at in node.left_axes)
    if "_a" in inputs:
        return _value(inputs["_a"].size()[-1], sizes)
    most = max((_value(subset.num_elements(), sizes) for subset in inputs.values()), default=1)
    return max(1, most // _value(state.out_edges(node)[0].data.subset.num_elements(), sizes))


def _repetitions(state: dace.SDFGState, node: nodes.Node, sizes: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    """The maps and loops around a node, from the inside out, with their lengths."""
    entry = state.entry_node(node)
    while entry is not None:
        for name, length in reversed(list(zip(entry.map.params, entry.map.range.size(), strict=True))):
            yield name, _value(length, sizes)
        entry = state.entry_node(entry)
    region = state.parent_graph
    while not isinstance(region, dace.SDFG):
        if isinstance(region, LoopRegion):
            first, last = loop_analysis.get_init_assignment(region), loop_analysis.get_loop_end(region)
            if first is not None and last is not None:
                yield region.loop_variable, max(_value(last - first + 1, sizes), _value(first - last + 1, sizes))
        region = region.parent_graph
    if region.parent_nsdfg_node is not None:
        yield from _repetitions(region.parent, region.parent_nsdfg_node, sizes)
