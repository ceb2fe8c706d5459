"""How far rounding may move a result, from the original SDFG's types and the lengths of its reductions."""

import ast
import math
from collections.abc import Iterator, Mapping

import dace
import ml_dtypes
from dace import symbolic
from dace.sdfg import nodes
from dace.sdfg.state import LoopRegion
from dace.transformation.passes.analysis import loop_analysis

from softhier.ir.nodes import ComputeNode
from softhier.ir.storage import type_of
from softhier.ir.values import ML_FLOATS, NARROW_FLOATS, is_float, part_type


def relative_tolerance(sdfg: dace.SDFG, sizes: Mapping[str, int]) -> float:
    """Errors add up as a random walk does. Sums of float16 are rounded to it only once for a block of terms.

    Those of still narrower floats are carried in float32, so only loops round them again and again.
    """
    types = {part_type(type_of(array)) for _, _, array in sdfg.arrays_recursive()}
    types = {dtype for dtype in types if is_float(dtype)} | set(NARROW_FLOATS)
    steps = math.sqrt(max(_chain_lengths(sdfg, sizes), default=1))
    turns = math.sqrt(max(_chain_lengths(sdfg, sizes, only_loops=True), default=1))
    factors = dict.fromkeys(ML_FLOATS, 1 + turns / 4) | {"float16": 2 + steps / 4}
    used = (dtype for dtype in types if dtype not in NARROW_FLOATS or _rounds_to(sdfg, dtype))
    return max((float(ml_dtypes.finfo(dtype).eps) * factors.get(dtype, 8 + 4 * steps) for dtype in used), default=0.0)


def _rounds_to(sdfg: dace.SDFG, dtype: str) -> bool:
    """Narrow inputs that are widened before anything is done with them lose nothing."""
    for node, state in sdfg.all_nodes_recursive():
        if isinstance(node, nodes.AccessNode) and type_of(node.desc(state.sdfg)) == dtype:
            sources = (state.memlet_path(edge)[0].src for edge in state.in_edges(node) if not edge.data.is_empty())
            if not all(
                isinstance(found, nodes.AccessNode) and type_of(found.desc(state.sdfg)) == dtype for found in sources
            ):
                return True
        elif isinstance(node, nodes.Tasklet | nodes.LibraryNode):
            given = (edge for edge in state.in_edges(node) if not edge.data.is_empty())
            narrow = {edge.dst_conn for edge in given if type_of(state.sdfg.arrays[edge.data.data]) == dtype}
            if _computes_in(node, narrow, dtype):
                return True
    return False


def _computes_in(node: nodes.CodeNode, inputs: set[str], dtype: str) -> bool:
    if not isinstance(node, nodes.Tasklet) or node.language != dace.Language.Python:
        return bool(inputs)
    parts = [part for line in node.code.code for part in ast.walk(line)]
    calls = [part for part in parts if isinstance(part, ast.Call)]
    widened = [part for call in calls if getattr(call.func, "attr", "") in ("float32", "float64") for part in call.args]
    is_cast = any(getattr(call.func, "attr", "") == dtype for call in calls)
    return is_cast or any(getattr(part, "id", None) in inputs and part not in widened for part in parts)


def _value(expression: object, sizes: Mapping[str, int]) -> int:
    """A length that depends on a loop's variable counts as the largest size."""
    unknown = {str(symbol) for symbol in getattr(expression, "free_symbols", ())} - sizes.keys()
    values = {**dict.fromkeys(unknown, 0), **sizes}
    if not unknown:
        return max(1, int(symbolic.evaluate(expression, values)))
    return max(sizes.values(), default=1)


def _chain_lengths(sdfg: dace.SDFG, sizes: Mapping[str, int], only_loops: bool = False) -> Iterator[int]:
    """For each write: how many values go into one element, one after another."""
    for node, state in sdfg.all_nodes_recursive():
        if not isinstance(node, nodes.Tasklet | nodes.LibraryNode):
            continue
        around = list(_repetitions(state, node, sizes, only_loops))
        for memlet in (edge.data for edge in state.out_edges(node) if not edge.data.is_empty()):
            repeated = [count for name, count in around if name not in memlet.subset.free_symbols]
            if state.sdfg.arrays[memlet.data].transient and state.sdfg.arrays[memlet.data].total_size == 1:
                repeated = repeated[:1]  # A local variable starts anew in the outer loops.
            is_sum = isinstance(node, nodes.LibraryNode) and not only_loops
            yield math.prod(repeated) * (_terms(state, node, sizes) if is_sum else 1)


def _terms(state: dace.SDFGState, node: nodes.LibraryNode, sizes: Mapping[str, int]) -> int:
    if isinstance(node, ComputeNode):
        kept = {found.id for found in ast.walk(node.offsets.code[0].value.values[-1]) if isinstance(found, ast.Name)}
        lengths = zip(node.params, node.extents, strict=True)
        return math.prod(_value(length, sizes) for name, length in lengths if name not in kept)
    inputs = {edge.dst_conn: edge.data.subset for edge in state.in_edges(node) if not edge.data.is_empty()}
    if "_left_tensor" in inputs:
        return math.prod(_value(inputs["_left_tensor"].size()[at], sizes) for at in node.left_axes)
    if "_a" in inputs:
        return _value(inputs["_a"].size()[-1], sizes)
    most = max((_value(subset.num_elements(), sizes) for subset in inputs.values()), default=1)
    return max(1, most // _value(state.out_edges(node)[0].data.subset.num_elements(), sizes))


def _repetitions(
    state: dace.SDFGState, node: nodes.Node, sizes: Mapping[str, int], only_loops: bool
) -> Iterator[tuple[str, int]]:
    """The maps and loops around a node, from the inside out, with their lengths."""
    entry = None if only_loops else state.entry_node(node)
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
        yield from _repetitions(region.parent, region.parent_nsdfg_node, sizes, only_loops)
