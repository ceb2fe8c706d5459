"""Orders the loops of reductions so that the C++ compiler vectorizes them, which speeds a product up many times."""

import dace
from dace.sdfg import nodes


def put_columns_innermost(sdfg: dace.SDFG) -> None:
    """Makes the result's columns the innermost loop of each map that reduces, if all operands lie along them.

    The other loops keep their order. Each element thus gets its terms in the same order, and has the same bits.
    """
    for entry, state in sdfg.all_nodes_recursive():
        if isinstance(entry, nodes.MapEntry) and (column := _column_of(state, entry)):
            loops = sorted(zip(entry.map.params, entry.map.range, strict=True), key=lambda loop: loop[0] == column)
            entry.map.params = [name for name, _ in loops]
            entry.map.range = dace.subsets.Range([span for _, span in loops])


def _column_of(state: dace.SDFGState, entry: nodes.MapEntry) -> str | None:
    """The map's variable that can go innermost, or None. The map must be one tasklet that only adds to one array."""
    last = state.exit_node(entry)
    tasklet, *others = [node for node in state.scope_children()[entry] if node is not last] or [None]
    if others or not isinstance(tasklet, nodes.Tasklet) or tasklet.language != dace.Language.Python:
        return None
    reads = [edge.data for edge in state.in_edges(tasklet) if not edge.data.is_empty()]
    writes = [edge.data for edge in state.out_edges(tasklet)]
    if len(writes) != 1 or not writes[0].wcr or writes[0].data in (read.data for read in reads):
        return None
    memlets = [*reads, *writes]
    # A view could be the result under another name.
    if any(type(state.sdfg.arrays[memlet.data]) not in (dace.data.Array, dace.data.Scalar) for memlet in memlets):
        return None
    start, stop, _ = writes[0].subset[-1]
    is_in_rows = any(str(start) in dace.subsets.Range(memlet.subset[:-1]).free_symbols for memlet in memlets)
    is_a_box = entry.map.range.free_symbols.isdisjoint(entry.map.params)
    return str(start) if start == stop and str(start) in entry.map.params and is_a_box and not is_in_rows else None
