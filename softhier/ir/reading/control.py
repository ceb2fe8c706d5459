"""Reads control flow: sequences of states, loops, conditions and nested SDFGs."""

import ast
from collections import Counter

import dace
import sympy
from dace import data
from dace.sdfg import nodes
from dace.sdfg.state import ConditionalBlock, ControlFlowBlock, ControlFlowRegion, LoopRegion, ReturnBlock
from dace.transformation.passes.analysis import loop_analysis

from softhier.ir.blocks import Block, Blocks, Branch, Loop
from softhier.ir.indices import ALWAYS, ZERO, NotAnIndexError, as_condition, from_dace, narrowed
from softhier.ir.reading.dataflow import StateReader, counted
from softhier.ir.reading.scope import Scope
from softhier.ir.reading.sources import source_of_block
from softhier.ir.storage import type_of
from softhier.ir.values import Access


def read_sdfg(scope: Scope) -> Blocks:
    for name in _variables(scope):
        holder = Access(scope.new_temporary(name, type_of(data.Scalar(scope.sdfg.symbols[name]))), (ZERO,))
        scope.holders[name], scope.scalars[name] = holder, scope.program.read(holder)
    return read_region(scope.sdfg, scope)


def _variables(scope: Scope) -> list[str]:
    """The symbols that are really variables. DaCe makes one of any integer scalar, such as a local sum."""
    edges = [edge.data for edge in scope.sdfg.all_interstate_edges()]
    assignments = [(name, dace.symbolic.symbols_in_code(code)) for e in edges for name, code in e.assignments.items()]
    hold_data = {*scope.sdfg.arrays, *scope.scalars}
    while more := {name for name, read in assignments if not hold_data.isdisjoint(read)} - hold_data:
        hold_data |= more
    counts = Counter(name for name, _ in assignments if name in hold_data and name in scope.sdfg.symbols)
    return [name for name, count in counts.items() if count > 1 and scope.look_up(name) is None]


def read_region(region: ControlFlowRegion, scope: Scope) -> Blocks:
    result: list[Block] = []
    block = region.start_block if region.number_of_nodes() else None
    visited = set()
    while block is not None:
        visited.add(block)
        result += _read_block(block, scope)
        edges = region.out_edges(block)
        if len(edges) > 1 or any(edge.dst in visited or not edge.data.is_unconditional() for edge in edges):
            scope.refuse("control flow that is neither a loop nor an `if`")
        for edge in edges:
            result += _read_assignments(edge.data, scope)
        block = edges[0].dst if edges else None
    return tuple(result)


def _read_block(block: ControlFlowBlock, scope: Scope) -> Blocks:
    inner = scope.child()
    inner.source = source_of_block(block, scope.source)
    if isinstance(block, dace.SDFGState):
        return StateReader(block, _read_nested).read(None, inner)
    if isinstance(block, ReturnBlock) and block.parent_graph is scope.sdfg:
        return ()
    if not isinstance(block, ControlFlowRegion | ConditionalBlock):
        inner.refuse(f"`{type(block).__name__.removesuffix('Block').lower()}` at this place")

    # What a region assigns to a symbol is known neither in its next iteration nor after it.
    changed = {name for edge in block.all_interstate_edges() for name in edge.data.assignments}
    changed |= {loop.loop_variable for loop in block.all_control_flow_regions() if isinstance(loop, LoopRegion)}
    for known in (scope.indices, scope.scalars, inner.indices, inner.scalars):
        for name in changed & known.keys() - scope.holders.keys():
            del known[name]
    if isinstance(block, LoopRegion):
        return _read_loop(block, inner)
    return _read_choice(block, inner) if isinstance(block, ConditionalBlock) else read_region(block, inner)


def _read_loop(region: LoopRegion, scope: Scope) -> Blocks:
    name = region.loop_variable
    analyses = (loop_analysis.get_init_assignment, loop_analysis.get_loop_end, loop_analysis.get_loop_stride)
    limits = [analysis(region) for analysis in analyses] if name and not region.inverted else [None]
    if None in limits or any(name in edge.data.assignments for edge in region.all_interstate_edges()):
        scope.refuse("a `while` loop")
    loop = counted(scope, name, *(scope.index(limit, "a loop bound") for limit in limits))
    return (Loop(loop.variable, loop.start, loop.stop, read_region(region, scope), loop.step),)


def _read_choice(choice: ConditionalBlock, scope: Scope) -> Blocks:
    result, none_so_far = [], ALWAYS
    for code, region in choice.branches:
        condition = ALWAYS if code is None else as_condition(scope.index(code.as_string, "a condition"))
        if (taken := none_so_far & condition) != sympy.false:
            inner = scope.child()
            inner.ranges = narrowed(inner.ranges, taken)
            result.append(Branch(taken, read_region(region, inner)))
        none_so_far &= ~condition
    return tuple(result)


def _read_assignments(edge: dace.InterstateEdge, scope: Scope) -> Blocks:
    """A symbol that is given an index is replaced by it; one that is given data becomes a scalar."""
    before, result = scope.child(), []
    for name, code in edge.assignments.items():
        if name in scope.holders:
            result.append(scope.assign(scope.holders[name], before.value_of(ast.parse(code, mode="eval").body)))
            continue
        scope.indices.pop(name, None)
        scope.scalars.pop(name, None)
        try:
            index = from_dace(code, before.indices, before.ranges)
        except NotAnIndexError:
            index = None
        if isinstance(index, sympy.Expr):
            scope.indices[name] = index
            continue
        value = before.value_of(ast.parse(code, mode="eval").body)
        declared = scope.sdfg.symbols.get(name)
        dtype = type_of(data.Scalar(declared)) if declared else getattr(value, "dtype", "float64")
        holder = Access(scope.new_temporary(name, dtype), (ZERO,))
        result.append(scope.assign(holder, value))
        scope.scalars[name] = scope.program.read(holder)
    return tuple(result)


def _read_nested(state: dace.SDFGState, node: nodes.NestedSDFG, outer: Scope) -> Blocks:
    """A nested SDFG's connectors stand for whole outer arrays, so only names have to be translated."""
    scope = Scope(outer.program, node.sdfg, outer.source, ranges=outer.ranges)
    for name, expression in node.symbol_mapping.items():
        if str(expression) in outer.scalars:
            scope.scalars[name] = outer.scalars[str(expression)]
        elif {
            str(symbol) for symbol in dace.symbolic.pystr_to_symbolic(expression).free_symbols
        } <= outer.indices.keys():
            scope.indices[name] = outer.index(expression)
    for edge in state.all_edges(node):
        if not edge.data.is_empty():
            scope.arrays[edge.dst_conn if edge.dst is node else edge.src_conn] = outer.arrays[edge.data.data]
    scope.declare_constants()
    for name, descriptor in node.sdfg.arrays.items():
        if descriptor.transient and not isinstance(descriptor, data.View):
            shape = [scope.index(length, "a size") for length in descriptor.shape]
            scope.arrays[name] = scope.new_temporary(name, type_of(descriptor), shape)
    return read_sdfg(scope)
