"""What the rest of a program means for the cost of one kernel's operands."""

from typing import NamedTuple

from softhier.ir.blocks import Statement
from softhier.ir.program import Program
from softhier.ir.walking import statements, written_arrays
from softhier.transformations.analysis.windows import Operand
from softhier.transformations.subgraphs.kernels import Kernel


class Surroundings(NamedTuple):
    """Of one operand."""

    lies_tile_by_tile: bool  # PlaceHbm can suit an array to one way of cutting it.
    # Whether it is written in other tiles than it is read in. None if nothing is gained by its staying in L1.
    changes_if_it_stays: bool | None


def surroundings_of(program: Program, kernel: Kernel) -> dict[int, Surroundings]:
    """By the id of each of its operands."""
    own = {statement.name for statement in statements(kernel.blocks)}

    def others(array: str) -> list[Statement]:
        return [statement for statement in program.uses.statements(array) if statement.name not in own]

    def lies_tile_by_tile(operand: Operand) -> bool:
        is_dense = all(not d.spread and list(d.steps.values()) in ([], [1]) for d in operand.dimensions)
        is_dense &= not kernel.source_of(operand)
        return (
            is_dense
            and (operand.is_target or operand.order is None)
            and not any(statement.reads for statement in others(operand.data))
        )

    def changes_if_it_stays(operand: Operand) -> bool | None:
        is_repeated = bool(kernel.ranges)
        if kernel.source_of(operand) or any(index.has(*kernel.ranges) for index in operand.accesses[0].index):
            return None
        if operand.is_target:
            names = kernel.epilogue.stored if kernel.epilogue else (operand.data,)
            readers = [statement for name in names for statement in others(name)]
            readers += [kernel.statement] if is_repeated else []
            return any(access.data in names for statement in readers for access in statement.reads) or None
        writers = [*others(operand.data), *(kernel.statements if is_repeated else ())]
        is_written = operand.data in written_arrays(writers)
        return is_written if is_written or is_repeated else None

    return {
        id(operand): Surroundings(lies_tile_by_tile(operand), changes_if_it_stays(operand))
        for operand in kernel.operands
    }
