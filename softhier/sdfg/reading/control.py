"""Reads control flow: sequences of states, loops, conditions, jumps and nested SDFGs."""

import ast
import functools
from dataclasses import replace
from typing import get_args

import dace
from dace.sdfg import nodes
from dace.sdfg.state import (
    BreakBlock,
    ConditionalBlock,
    ContinueBlock,
    ControlFlowBlock,
    ControlFlowRegion,
    LoopRegion,
    ReturnBlock,
)

from softhier.errors import UnsupportedError
from softhier.ir.blocks import CONTROL, ENDLESS, Block, Blocks, Fused, Let, Loop, LoopRole, While, only_if
from softhier.ir.indices import ALWAYS, NEVER, ZERO, Index
from softhier.ir.operations import Operand, operate, select
from softhier.ir.ranges import narrowed
from softhier.ir.symbolic import as_condition
from softhier.ir.values import Access
from softhier.sdfg.reading.dataflow import StateReader, counted
from softhier.sdfg.reading.scope import ChangingError, Scope
from softhier.sdfg.reading.sources import source_of_block
from softhier.sdfg.reading.symbols import assign_symbol, forget, hold_symbol, with_data_as_indices
from softhier.sdfg.reading.zeroing import zeroing
from softhier.sdfg.writing import FUSED

# While a jump is under way, the variable `scope.jump` holds its number, and the blocks that the jump skips do nothing.
_CONTINUE, _BREAK, _RETURN = 1, 2, 3
_JUMPS = {ContinueBlock: _CONTINUE, BreakBlock: _BREAK, ReturnBlock: _RETURN}
_TO_LAST = {ast.Lt: -1, ast.LtE: 0, ast.Gt: 1, ast.GtE: 0}  # the distance from a loop's bound to its last value
_MOST_UNROLLED = 64


def read_sdfg(scope: Scope) -> Blocks:
    start = [block for name in {**scope.indices, **scope.scalars} for block in hold_symbol(scope, name)]
    jumps = (block for block in scope.sdfg.all_control_flow_blocks() if type(block) in _JUMPS)
    if any(not _reads_control(block.parent_graph.parent_graph) for block in jumps):
        scope.jump = Access(scope.new_temporary("jump", "int32"), (ZERO,))
        start.append(scope.assign(scope.jump, 0))
    return (*start, *zeroing(scope.sdfg, scope), *read_region(scope.sdfg, scope))


def _jumps_out_of(block: ControlFlowBlock) -> set[int]:
    if _reads_control(block):
        return set()
    if isinstance(block, ConditionalBlock | ControlFlowRegion):
        inner = {jump for part in block.nodes() for jump in _jumps_out_of(part)}
        return inner & {_RETURN} if isinstance(block, LoopRegion) else inner
    return {_JUMPS[type(block)]} if type(block) in _JUMPS else set()


def _jump(scope: Scope) -> Operand:
    assert scope.jump is not None
    return scope.program.read(scope.jump)


def _set_jump(scope: Scope, value: Operand) -> Blocks:
    return (scope.assign(scope.jump, value),) if scope.jump else ()


def read_region(region: ControlFlowRegion, scope: Scope) -> Blocks:
    order = [region.start_block] if region.number_of_nodes() else []
    while order and (edges := region.out_edges(order[-1])):
        if len(edges) > 1 or edges[0].dst in order or not edges[0].data.is_unconditional():
            scope.refuse("control flow that is neither a loop nor an `if`")
        order.append(edges[0].dst)
    return _read_sequence(region, order, scope)


def _read_sequence(region: ControlFlowRegion, order: list[ControlFlowBlock], scope: Scope) -> Blocks:
    result: list[Block] = []

    def onwards(block: ControlFlowBlock, inner: Scope) -> Blocks:
        assignments = (pair for edge in region.out_edges(block) for pair in edge.data.assignments.items())
        return tuple(block for name, code in assignments for block in assign_symbol(inner, name, code))

    for at, block in enumerate(order):
        read = functools.partial(_read_block, block, scope)
        result += scope.read_piece(read, block) if _is_self_contained(block, scope) else read()
        if type(block) in _JUMPS:
            break
        if _jumps_out_of(block) and order[at + 1 :]:
            inner = scope.child()
            rest = (*onwards(block, inner), *_read_sequence(region, order[at + 1 :], inner))
            return (*result, *scope.choice(operate("eq", _jump(scope), 0), rest, ()))
        result += onwards(block, scope)
    return tuple(result)


def _is_self_contained(block: ControlFlowBlock, scope: Scope) -> bool:
    """Whether the block passes values to other blocks only through arrays, and not through symbols or jumps."""
    if isinstance(block, dace.SDFGState):
        return True
    if not isinstance(block, ControlFlowRegion | ConditionalBlock) or scope.jump or scope.shared.variables:
        return False
    return not any(edge.data.assignments for edge in block.all_interstate_edges())


def _read_block(block: ControlFlowBlock, scope: Scope) -> Blocks:
    inner = scope.child()
    inner.source = source_of_block(block, scope.source)
    if isinstance(block, dace.SDFGState):
        return with_data_as_indices(inner, lambda known: StateReader(block, _read_nested, read_sdfg).read(None, known))
    if isinstance(block, ConditionalBlock) and _reads_control(block):
        return ()  # the exit of a While
    if type(block) in _JUMPS:
        return _set_jump(inner, _JUMPS[type(block)])
    if not isinstance(block, ControlFlowRegion | ConditionalBlock):
        inner.refuse(f"`{type(block).__name__.removesuffix('Block').lower()}` at this place")

    # A symbol that a region assigns to has no known value in the region's next iteration, or after the region.
    changed = {name for edge in block.all_interstate_edges() for name in edge.data.assignments}
    loops = [found for found in block.all_control_flow_regions() if isinstance(found, LoopRegion)]
    changed |= {loop.loop_variable for loop in loops if loop is not block}
    forget(scope, changed | {getattr(block, "loop_variable", "")})
    if isinstance(block, LoopRegion):
        return _read_loop(block, inner, changed)
    return _read_choice(block.branches, inner) if isinstance(block, ConditionalBlock) else read_region(block, inner)


def _read_loop(region: LoopRegion, scope: Scope, changed: set[str]) -> Blocks:
    if own := _read_own_loop(region, scope, changed):
        return own
    limits, tested = (
        _limits(region),
        {name for code in region.get_meta_codeblocks() for name in code.get_free_symbols()},
    )
    if tested & scope.sdfg.arrays.keys():
        changed = changed | region.read_and_write_sets()[1]
    if limits is None or changed & {*tested, region.loop_variable} or scope.is_variable(region.loop_variable):
        return _read_while(region, scope, changed)
    forget(scope, changed)
    start: list[Block] = []
    for at, (code, name) in enumerate(zip(limits, ("__first", "__last", "__stride"), strict=True)):
        if scope.known_index(code) is None:
            limits[at] = name
            start += assign_symbol(scope, name, code)
    return (
        *start,
        *with_data_as_indices(scope, lambda inner: _read_for(region, inner, list(map(inner.index, limits)), changed)),
    )


def _limits(region: LoopRegion) -> list[str] | None:
    """Returns the first value, the last value and the step of a loop's variable, or None if the loop does not count."""
    codes = region.init_statement, region.loop_condition, region.update_statement
    if region.inverted or None in codes:
        return None
    match ast.parse("\n".join(code.as_string for code in codes)).body:
        case [
            ast.Assign([ast.Name(name)], first),
            ast.Expr(ast.Compare(ast.Name(tested), [relation], [end])),
            ast.Assign([ast.Name(updated)], ast.BinOp(ast.Name(old), ast.Add() | ast.Sub() as sign, step)),
        ] if {name, tested, updated, old} == {region.loop_variable} and type(relation) in _TO_LAST:
            is_own = any(getattr(part, "id", "") == name for code in (end, step) for part in ast.walk(code))
            last = f"({ast.unparse(end)}) + {_TO_LAST[type(relation)]}"
            return (
                None
                if is_own
                else [ast.unparse(first), last, f"{'-' * isinstance(sign, ast.Sub)}({ast.unparse(step)})"]
            )
    return None


def _read_for(region: LoopRegion, scope: Scope, limits: list[Index], changed: set[str]) -> Blocks:
    inner = scope.child()
    if not inner.has_sign(limits[2]):
        return _read_while(region, inner, changed)
    role = next((role for role in get_args(LoopRole) if region.label.startswith(f"__{role}")), None)
    loop = replace(counted(inner, region.loop_variable, *limits), role=role)
    try:
        return _with_jumps(region, inner, replace(loop, body=read_region(region, inner.child())), None)
    except ChangingError:
        is_fixed = all(limit.is_constant for limit in limits) and not any(map(_jumps_out_of, region.nodes()))
        values = range(limits[0], limits[1] + (1 if limits[2] > 0 else -1), limits[2]) if is_fixed else ()
        if not 0 < len(values) <= _MOST_UNROLLED:
            raise
    return tuple(
        block for value in values for block in read_region(region, scope.iteration(region.loop_variable, value))
    )


def _read_while(region: LoopRegion, scope: Scope, changed: set[str]) -> Blocks:
    def run(code: dace.properties.CodeBlock | None, at: Scope) -> Blocks:
        lines = [line for line in code.code if isinstance(line, ast.Assign)] if code else []
        return tuple(
            b for line in lines for b in assign_symbol(at, ast.unparse(line.targets[0]), ast.unparse(line.value))
        )

    start = run(region.init_statement, scope)
    forget(scope, changed | {region.loop_variable})
    loop = While(scope.new_variable("turn"), ZERO, ZERO + ENDLESS, ())
    scope.enter(f"__{loop.variable}", loop)
    holds = Access(scope.new_temporary("holds", "bool"), (ZERO,))
    test = scope.evaluation(holds, region.loop_condition.as_string)
    body, update = read_region(region, scope.child()), run(region.update_statement, scope.child())
    if region.inverted and not region.update_before_condition:
        following = (*test, *scope.choice(scope.program.read(holds), update, ()))
    else:
        following = (*update, *test)
    first = (scope.assign(holds, 1),) if region.inverted else test
    return (
        *start,
        *first,
        *_with_jumps(region, scope, replace(loop, body=body), (following, scope.program.read(holds))),
    )


def _with_jumps(region: LoopRegion, scope: Scope, loop: Loop | While, test: tuple[Blocks, Operand] | None) -> Blocks:
    """Returns the loop with its `break`, `continue` and `return` turned into a test at the end of the body.

    For a `while`, `test` has the blocks that lead to the next iteration, and the value that says whether there is one.
    """
    jumps = {jump for block in region.nodes() for jump in _jumps_out_of(block)}
    following, holds = test or ((), 1)
    body, after, goes_on = loop.body, Blocks(), holds
    if jumps:
        body = (*_set_jump(scope, 0), *body)
        after = _set_jump(scope, select(operate("eq", _jump(scope), _RETURN), _RETURN, 0) if _RETURN in jumps else 0)
    if jumps - {_CONTINUE}:
        stays = operate("lt", _jump(scope), _BREAK)
        following = scope.choice(stays, following, ()) if following else ()
        goes_on = operate("and", stays, holds) if test else stays
    elif not test:
        return (replace(loop, body=body), *after)
    body = (*body, *following, scope.control(goes_on))
    return (scope.control(holds), While(loop.variable, loop.start, loop.stop, body, loop.step), *after)


def _reads_control(block: ControlFlowBlock | None) -> bool:
    codes = block.get_meta_codeblocks() if isinstance(block, LoopRegion | ConditionalBlock) else []
    return any(CONTROL.data in code.as_string for code in codes)


def _read_own_loop(region: LoopRegion, scope: Scope, changed: set[str]) -> Blocks | None:
    """Reads a loop that `write_program` wrote for a Let, a While or a Fused. Returns None for any other loop."""
    if region.label.startswith(FUSED):
        return (Fused(read_region(region, scope)),)
    exits = [block for block in region.nodes() if isinstance(block, ConditionalBlock) and _reads_control(block)]
    if not (exits or _reads_control(region)):
        return None
    if (limits := _limits(region)) is None:
        raise UnsupportedError(f"the head of softhier's own loop {region.label} has been changed: leave it as it is")
    name, stop, step = scope.new_variable(region.loop_variable), scope.index(limits[1]) + 1, scope.index(limits[2])
    loop = While(name, scope.index(limits[0]), stop, (), int(step)) if exits else Let(name, stop - step, stop, ())
    scope.shared.lets |= set() if exits else {name.name}
    forget(scope, changed)
    scope.enter(region.loop_variable, loop)
    return (replace(loop, body=read_region(region, scope)),)


def _read_choice(branches: list[tuple[dace.properties.CodeBlock | None, ControlFlowRegion]], scope: Scope) -> Blocks:
    if not branches:
        return ()
    (code, region), *others = branches
    if (known := ALWAYS if code is None else scope.known_index(code.as_string)) is None:
        assert code is not None
        holds = Access(scope.new_temporary("holds", "bool"), (ZERO,))
        test = scope.evaluation(holds, code.as_string)
        taken, otherwise = read_region(region, scope.child()), _read_choice(others, scope)
        return (*test, *scope.choice(scope.program.read(holds), taken, otherwise))
    result: list[Block] = []
    for condition, rest in ((as_condition(known), None), (~as_condition(known), others)):
        if condition != NEVER and rest != []:
            inner = scope.child()
            inner.ranges = narrowed(inner.ranges, condition)
            result += only_if(condition, read_region(region, inner) if rest is None else _read_choice(rest, inner))
    return tuple(result)


def _read_nested(state: dace.SDFGState, node: nodes.NestedSDFG, outer: Scope) -> Blocks:
    """Reads a nested SDFG in place. Its connectors stand for whole outer arrays, so only names are translated."""
    scope = outer.nested(node.sdfg)
    start: list[Block] = []
    for name, expression in node.symbol_mapping.items():
        code = dace.symbolic.symstr(expression)
        if name in node.sdfg.used_symbols(all_symbols=False) or outer.known_index(code) is not None:
            start += assign_symbol(scope, name, code, outer)
    for edge in state.all_edges(node):
        if not edge.data.is_empty():
            scope.arrays[edge.dst_conn if edge.dst is node else edge.src_conn] = outer.arrays[edge.data.data]
    scope.declare_temporaries()
    return (*start, *read_sdfg(scope))
