"""Reads one state: maps, tasklets, copies and views."""

from collections.abc import Callable
from dataclasses import replace

import dace
from dace import data
from dace.sdfg import nodes, utils
from dace.sdfg.graph import MultiConnectorEdge

from softhier.ir.blocks import Axis, Block, Blocks, Loop, Message, Statement
from softhier.ir.indices import COL, ROW, STEP, ZERO, Index, minimum, quotient
from softhier.ir.nests import add_axis, join_tiles
from softhier.ir.nodes import MachineNode
from softhier.ir.reading.library import read_library_node
from softhier.ir.reading.machine_nodes import read_machine_node
from softhier.ir.reading.scope import Region, Scope
from softhier.ir.reading.sources import source_of_node
from softhier.ir.storage import CLUSTERS
from softhier.ir.tasklets import parse_code
from softhier.ir.values import Access

NestedReader = Callable[[dace.SDFGState, nodes.NestedSDFG, Scope], Blocks]


def counted(scope: Scope, name: str, first: Index, last: Index, step: Index) -> Loop:
    """Enters a loop or a map dimension, and gives it as an empty loop that counts upwards."""
    if not step.is_Integer or step == 0:
        scope.refuse("a step that changes as the program runs")
    counter = STEP if name == STEP.name and STEP not in scope.ranges else scope.new_variable(name)
    if step > 0:
        loop = Loop(counter, first, minimum(last + 1), (), int(step))
        scope.enter(name, loop)
    else:
        loop = Loop(counter, ZERO, quotient(first - last, -step) + 1, ())
        scope.enter(name, loop, first + step * counter)
    return loop


class StateReader:
    def __init__(self, state: dace.SDFGState, read_nested: NestedReader) -> None:
        self.state = state
        self.read_nested = read_nested
        self.order = list(utils.dfs_topological_sort(state))
        self.parents = state.scope_dict()

    def read(self, entry: nodes.EntryNode | None, scope: Scope) -> Blocks:
        """The contents of a map, or with None, of the state."""
        members = [node for node in self.order if self.parents[node] is entry]
        for node in members:
            self._declare_view(node, scope)
        result: list[Block] = []
        around = scope.source
        for node in members:
            scope.source = source_of_node(self.state, node, around)
            result += self._read_node(node, scope)
        return tuple(result)

    def _read_node(self, node: nodes.Node, scope: Scope) -> Blocks:
        if isinstance(node, nodes.AccessNode):
            return tuple(block for edge in self._copies_at(node) for block in self._read_copy(edge, scope))
        if isinstance(node, nodes.MapEntry):
            return self._read_clusters(node, scope) if node.map.schedule == CLUSTERS else self._read_map(node, scope)
        if isinstance(node, nodes.Tasklet):
            return self._read_tasklet(node, scope)
        if isinstance(node, nodes.NestedSDFG):
            return self.read_nested(self.state, node, scope)
        if isinstance(node, MachineNode):
            return (read_machine_node(self.state, node, scope.child()),)
        if isinstance(node, nodes.LibraryNode):
            return read_library_node(self.state, node, scope)
        if not isinstance(node, nodes.MapExit):
            scope.refuse(f"a {type(node).__name__} node")
        return ()

    def _read_clusters(self, entry: nodes.MapEntry, outer: Scope) -> Blocks:
        scope = outer.child()
        rows, cols = map(int, entry.map.range.size())
        for name, position, length in zip(entry.map.params, (ROW, COL), (rows, cols), strict=True):
            scope.enter(name, Axis(position, ZERO, ZERO + length))
        body = self.read(entry, scope)
        placed = tuple(replace(leaf, grid=(rows, cols)) for leaf in body if isinstance(leaf, Statement | Message))
        if len(placed) < len(body):
            scope.refuse("a loop inside a map over the clusters")
        return placed

    def _read_map(self, entry: nodes.MapEntry, outer: Scope) -> Blocks:
        scope = outer.child()
        for edge in self.state.in_edges(entry):
            if edge.dst_conn and not edge.dst_conn.startswith("IN_") and edge.data.data in scope.indices:
                scope.indices[edge.dst_conn] = scope.indices[edge.data.data]
        loops = [
            counted(scope, name, *(scope.index(part, "a loop bound") for part in span))
            for name, span in zip(entry.map.params, entry.map.range.ndrange(), strict=True)
        ]
        body = self.read(entry, scope)
        for loop in reversed(loops):
            body = (_as_axis(replace(loop, body=body)),)
        return body

    def _read_tasklet(self, node: nodes.Tasklet, scope: Scope) -> Blocks:
        if node.code.language != dace.Language.Python or node.has_side_effects(scope.sdfg):
            scope.refuse("a call to Python or to C++ code")
        if any(edge.data.data == "__pystate" for edge in self.state.all_edges(node)):
            scope.refuse("a call to Python")
        inputs = {
            edge.dst_conn: scope.program.read(scope.single(edge.data))
            for edge in self.state.in_edges(node)
            if edge.dst_conn
        }
        results = scope.checked(
            lambda: parse_code(node.code.code, lambda name: inputs.get(name) or scope.look_up(name))
        )
        outputs = [edge for edge in self.state.out_edges(node) if edge.src_conn]
        computations, writes = [], []
        for edge in outputs:
            if edge.src_conn not in results:
                scope.refuse("a tasklet that does not always write its output")
            target, value = scope.single(edge.data), results[edge.src_conn]
            if len(outputs) > 1:  # One output may overwrite what another reads.
                holder = Access(scope.new_temporary("result", scope.program.type_of(target.data)), (ZERO,))
                computations.append(scope.assign(holder, value))
                value = scope.program.read(holder)
            statement = scope.assign(target, value, combine=scope.combiner(edge.data.wcr))
            writes.append(replace(statement, name=node.label))
        return (*computations, *writes)

    def _is_view(self, node: nodes.Node) -> bool:
        return isinstance(node, nodes.AccessNode) and isinstance(node.desc(self.state.sdfg), data.View)

    def _ends(self, edge: MultiConnectorEdge) -> tuple[nodes.Node, nodes.Node]:
        path = self.state.memlet_path(edge)
        return path[0].src, path[-1].dst

    def _copies_at(self, node: nodes.AccessNode) -> list[MultiConnectorEdge]:
        """A copy happens in the innermost scope that it touches."""
        edges = [edge for edge in self.state.in_edges(node) if isinstance(edge.src, nodes.EntryNode)]
        edges += [edge for edge in self.state.out_edges(node) if not isinstance(edge.dst, nodes.EntryNode)]
        return [edge for edge in edges if not edge.data.is_empty() and self._is_copy(edge)]

    def _is_copy(self, edge: MultiConnectorEdge) -> bool:
        ends = self._ends(edge)
        views = [utils.get_view_edge(self.state, end) for end in ends if self._is_view(end)]
        is_view_edge = any(step in views for step in self.state.memlet_path(edge))
        return all(isinstance(end, nodes.AccessNode) for end in ends) and not is_view_edge

    def _sides(self, edge: MultiConnectorEdge) -> list[tuple[str, dace.subsets.Subset | None]]:
        subsets = edge.data.get_src_subset(edge, self.state), edge.data.get_dst_subset(edge, self.state)
        return [(end.data, subset) for end, subset in zip(self._ends(edge), subsets, strict=True)]

    def _read_copy(self, edge: MultiConnectorEdge, scope: Scope) -> Blocks:
        origin, target = (
            scope.region(name, subset or dace.subsets.Range.from_array(scope.sdfg.arrays[name]))
            for name, subset in self._sides(edge)
        )
        shape = [length for length in target.shape if length != 1] if origin.shape != target.shape else target.shape
        shape = [] if all(length == 1 for length in shape) else shape
        origin, target = (self._matched(region, shape, scope) for region in (origin, target))
        axes = scope.new_axes(shape)
        point = [axis.variable for axis in axes]
        written, value, steps = target.element(point), scope.program.read(origin.element(point)), []
        if axes and written.data == value.access.data:  # The two may overlap.
            holder = Access(scope.new_temporary(f"{written.data}_copy", value.dtype, shape), tuple(point))
            steps.append(scope.assign(holder, value, axes))
            value = scope.program.read(holder)
        return (*steps, scope.assign(written, value, axes, scope.combiner(edge.data.wcr)))

    def _matched(self, region: Region, shape: list[Index] | tuple[Index, ...], scope: Scope) -> Region:
        return region.reshaped(shape) or scope.refuse("reshaping an array")

    def _declare_view(self, node: nodes.Node, scope: Scope) -> None:
        if not self._is_view(node):
            return
        edge = utils.get_view_edge(self.state, node)
        name, subset = self._sides(edge)[0 if edge.dst is node else 1]
        scope.source = source_of_node(self.state, node, scope.source)
        view, viewed = node.desc(scope.sdfg), scope.sdfg.arrays[name]
        subset = subset or dace.subsets.Range.from_array(viewed)
        region = scope.region(name, subset)
        shape = [scope.index(length) for length in view.shape]
        if view.dtype != viewed.dtype:
            scope.refuse(f"viewing {name} as another type (cast the value with astype)")
        wanted = [scope.index(stride) for stride in view.strides]
        given = [scope.index(stride * span[2]) for stride, span in zip(viewed.strides, subset.ndrange(), strict=True)]
        steps = [
            [step for step, n in zip(*pair, strict=True) if n != 1] for pair in ((wanted, shape), (given, region.shape))
        ]
        same = region.reshaped(shape) if steps[0] == steps[1] else None
        scope.arrays[node.data] = (
            same or region.restrided(given, shape, wanted) or scope.refuse("reshaping a slice with gaps")
        )


def _as_axis(dimension: Loop) -> Block:
    """A map around one statement is an axis of it. Any other is read as a loop, which is one of its legal orders."""
    if len(dimension.body) != 1 or not isinstance(statement := dimension.body[0], Statement):
        return dimension
    if joined := join_tiles(dimension, statement):
        return joined[0]
    return add_axis(dimension, statement) or dimension
