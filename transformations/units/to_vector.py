from dataclasses import replace

from softhier.arch import Machine
from softhier.errors import NotApplicableError
from softhier.ir.affine import affine_parts
from softhier.ir.arrays import SLOT
from softhier.ir.blocks import CONTROL, Axis, Block, Loop, Statement
from softhier.ir.indices import COL, ONE, ROW, ZERO, below, expanded, substitute
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges, bounds
from softhier.ir.values import Position, parts
from softhier.ir.walking import inside
from softhier.transformations.analysis.axes import reduces_rows
from softhier.transformations.analysis.stacks import pieces_along
from softhier.transformations.analysis.uniform import with_uniform_parts_first
from softhier.transformations.analysis.vector_support import check_vector_operations
from softhier.transformations.cost.row_blocks import block_heights, cycles_by_height
from softhier.transformations.cost.vector_products import as_scaled_row, as_scaled_rows, block_rows
from softhier.transformations.units.folding import folded, is_for_units
from softhier.transformations.units.positions import with_narrow_positions
from softhier.transformations.units.unit_step import UnitStep, is_single, with_only
from softhier.vector.jobs import OPERANDS, REGISTERS, strip_function
from softhier.vector.lanes import Abilities


class ToVector(UnitStep):
    """Replaces a map around an element-wise tasklet by a vector node, whose intermediate values stay in registers.

    Before::

        for i, j in map(0:m, 0:n):  V_l1[i + 1, j + 1] = 0.5 * (U_l1[i, j + 1] + U_l1[i + 2, j + 1])

    After::

        vector(1 plane, m rows, n columns): V_l1 = 0.5 * (U_l1 + U_l1)      # each operand with its own offset

    A job can have one reduced axis: either its planes, which each unit goes through in order, or its rows' elements,
    which a unit reduces or folds. Further axes become loops, and each point of a short last axis becomes a job.

    Apply ToMmu first, or this step takes the products too. Where the units have `fma`, the sums of a block of rows then
    stay in registers. A stencil also goes by blocks of rows, which share their loads.
    """

    name = "to-vector"
    looks_for = "a map that is on no unit yet"

    def take(self, program: Program, statement: Statement, ranges: Ranges) -> list[Block]:
        if statement.target == CONTROL:
            raise NotApplicableError("it handles one number at a time")
        if stack := pieces_along(statement):
            return [block for piece in stack[1] for block in self.take(program, piece, ranges)]
        statement = with_narrow_positions(statement, ranges)
        check_vector_operations(statement, program.machine)
        if not statement.axes:
            return [_as_job(program, statement, ranges)]
        if statement.reduced_axes and not statement.combine:
            raise NotApplicableError("its points write the same element in order")
        statement = _with_runs_joined(statement, ranges)
        parallel, reduced = _wide_axes(statement, ranges)
        looped = parallel[: -2 if reduced else -3]
        if looped and not reduced:  # Loop over the shortest axis, which makes the fewest jobs.
            looped = [min(parallel[:-1], key=lambda axis: bounds(axis.stop, ranges)[1])]
        if outer := [*reduced[:-1], *looped][:1]:
            inner = replace(statement, axes=tuple(axis for axis in statement.axes if axis not in outer))
            counter, stop = outer[0].variable, outer[0].stop
            if stop.has(ROW, COL):  # All clusters run the same loops, so those with a shorter tile skip some turns.
                inner, stop = replace(inner, when=inner.when & below(counter, stop)), ZERO + bounds(stop, ranges)[1]
            return [Loop(counter, ZERO, stop, tuple(self.take(program, inner, inside(ranges, *outer))))]
        *first, statement = with_uniform_parts_first(program, statement)
        first = [_on_vector_unit_if_needed(program, part, ranges) for part in first]
        if reduced and len(parallel) == 2 and (product := _by_blocks(program, statement, parallel, ranges)):
            return [*first, _job_over(program, product, [*reduced, *parallel])]
        if not reduced:
            return [*first, _in_row_blocks(program, _as_job(program, statement, ranges), ranges)]
        if len(parallel) == 1 and (product := as_scaled_row(statement, program.machine, parallel[0].variable)):
            line = Axis(program.new_variable("line"), ZERO, ONE)
            return [*first, _job_over(program, replace(product, block_rows=1), [*reduced, line, *parallel])]
        steps = None
        is_row = reduces_rows(replace(statement, axes=(*parallel, *reduced)))
        if is_row and is_for_units(program.machine, statement, ranges):
            return [*first, _job_over(program, statement, [*parallel, *reduced])]
        if len(parallel) <= 1:
            steps = folded(program, statement, ranges, parallel, reduced[0])
        blocks: list[Block] = [*first]
        for step in steps or [statement]:
            *uniform, job = with_uniform_parts_first(program, step) if steps else [step]  # Folding shifts positions.
            is_last_row = steps and step is steps[-1] and step.axes[-1].variable is reduced[0].variable and step.combine
            blocks += [
                *uniform,
                _job_over(program, job, [job.axes[-1]]) if is_last_row else _as_job(program, job, ranges),
            ]
        return blocks


def _on_vector_unit_if_needed(program: Program, single: Statement, ranges: Ranges) -> Statement:
    try:
        check_vector_operations(single, program.machine)
    except NotApplicableError:
        return single
    return _as_job(program, single, ranges)


def _wide_axes(statement: Statement, ranges: Ranges) -> list[list[Axis]]:
    return [[a for a in axes if not is_single(a, ranges)] for axes in (statement.parallel_axes, statement.reduced_axes)]


def _by_blocks(program: Program, statement: Statement, parallel: list[Axis], ranges: Ranges) -> Statement | None:
    rows, cols = parallel
    product = as_scaled_rows(statement, program.machine, rows.variable, cols.variable)
    return product and replace(product, block_rows=block_rows(program.machine, bounds(rows.stop, ranges)[1]))


def _in_row_blocks(program: Program, job: Statement, ranges: Ranges) -> Statement:
    """Lets the job take several rows at a time, if that is estimated to be faster. The rows then share their loads."""
    _, row, column = job.variables
    planes, rows, cols = (max(1, bounds(axis.stop, ranges)[1]) for axis in job.axes)
    if not block_heights(job, row, column, Abilities.of(program.machine)):
        return job
    cycles = cycles_by_height(program.machine, job, row, column, (planes, rows, cols))
    strides = (affine_parts(program.arrays[a.data].flat_index(a), [row, column])[0] for a in job.accesses)
    if all(own.get(row, 0) == cols * own.get(column, 0) for own in strides):  # The units would join the rows.
        cycles[0] = cycles_by_height(program.machine, job, row, column, (planes, 1, rows * cols))[0]
    return replace(job, block_rows=min(cycles, key=cycles.__getitem__))


def _with_runs_joined(statement: Statement, ranges: Ranges) -> Statement:
    """Merges axes that are contiguous in every operand, if the statement has more axes than a job can take."""
    parallel, reduced = _wide_axes(statement, ranges)
    axes = reduced or (parallel if len(parallel) > 3 else [])
    if len(axes) < 2 or any(isinstance(part, Position) for part in parts(statement.value)):
        return statement
    outer, inner = axes[-2:]
    for access in statement.accesses:
        steps = affine_parts(access.index[-1], [outer.variable, inner.variable])[0]
        gap = expanded(steps.get(outer.variable, 0) - steps.get(inner.variable, 0) * inner.stop)
        if gap != 0 or len(access.index) > SLOT + 2:
            return statement
    kept = (replace(a, stop=outer.stop * inner.stop) if a == inner else a for a in statement.axes if a != outer)
    joined = replace(statement, axes=tuple(kept)).with_indices(lambda index: substitute(index, {outer.variable: 0}))
    return _with_runs_joined(joined, ranges)


def _as_job(program: Program, statement: Statement, ranges: Ranges) -> Statement:
    parallel, reduced = _wide_axes(statement, ranges)
    parallel = parallel or list(statement.parallel_axes[-1:])
    if len(parallel) == 3 and bounds(parallel[1].stop, ranges)[1] < program.machine.vector.units:  # type: ignore[union-attr]
        parallel[:2] = sorted(parallel[:2], key=lambda axis: bounds(axis.stop, ranges)[1])  # The units share the rows.
    lines = [Axis(program.new_variable(name), ZERO, ONE) for name in ("line", "lane")]
    return _job_over(program, statement, [*(reduced or parallel[:-2]), *[*lines, *parallel][-2:]])


def _job_over(program: Program, statement: Statement, axes: list[Axis]) -> Statement:
    spare = [Axis(program.new_variable(name), ZERO, ONE) for name in ("plane", "line")]
    job = with_only(replace(statement, unit="vector"), (*spare[: 3 - len(axes)], *axes))
    check_registers(job, program.machine)
    return job


def check_registers(job: Statement, machine: Machine) -> None:
    if len(set(job.accesses)) > OPERANDS or strip_function(job, machine).registers > REGISTERS:
        raise NotApplicableError(f"it needs more than {REGISTERS} registers or operands")
