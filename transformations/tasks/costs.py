"""Rough cycles of blocks, on the mesh kernel by kernel or inside a task."""

import math
from collections.abc import Callable, Mapping

from softhier.arch import Machine
from softhier.ir.blocks import Axis, Binder, Blocks, Branch, Let, Loop, Statement, While
from softhier.ir.indices import Symbol
from softhier.ir.ranges import evaluate
from softhier.transformations.cost.overheads import job_overhead, kernel_overhead
from softhier.transformations.cost.units import statement_cycles

Typical = Mapping[Symbol, int | None]  # a value for each variable; None if it comes from data
_TYPICAL_TURNS = 32


def length_of(dimension: Binder | Axis, typical: Typical) -> int:
    if isinstance(dimension, Let):
        return 1
    length = dimension.stop - dimension.start
    if isinstance(dimension, While) or any(typical[name] is None for name in length.free_symbols):
        return _TYPICAL_TURNS
    return max(1, int(evaluate(length, typical)) // getattr(dimension, "step", 1))


def within(typical: Typical, loop: Binder) -> Typical:
    is_known = isinstance(loop, Loop) and all(
        typical[name] is not None for name in (loop.start + loop.stop).free_symbols
    )
    return {**typical, loop.variable: int(evaluate(loop.start + loop.stop, typical)) // 2 if is_known else None}


def total(blocks: Blocks, typical: Typical, of_statement: Callable[[Statement, Typical], float]) -> float:
    cycles = 0.0
    for block in blocks:
        if isinstance(block, Binder):
            cycles += length_of(block, typical) * total(block.body, within(typical, block), of_statement)
        elif isinstance(block, Branch):
            cycles += total(block.body, typical, of_statement)
        elif isinstance(block, Statement):
            cycles += of_statement(block, typical)
    return cycles


def work(machine: Machine, statement: Statement, typical: Typical) -> float:
    """For one cluster, with its operands in L1."""
    lengths = {axis.variable: float(length_of(axis, typical)) for axis in statement.axes}
    return float(statement_cycles(machine, statement, lengths)) + (job_overhead(machine) if lengths else 0)


def on_the_mesh(machine: Machine, statement: Statement, typical: Typical) -> float:
    points = math.prod(length_of(axis, typical) for axis in statement.axes)
    return kernel_overhead(machine) + work(machine, statement, typical) / min(points, machine.mesh.clusters)
