"""Gives each instruction's result a register."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from softhier.ir.values import size_of
from softhier.vector.lanes import Instruction

_FREE_REGISTERS = 4  # Strips get shorter only at each power of two beyond this.


@dataclass(frozen=True)
class Allocated:
    instruction: Instruction
    register: int  # of the result; a store's is its source's
    sources: tuple[int, ...]


def allocated(instructions: Sequence[Instruction]) -> list[Allocated]:
    fewest = register_count(_assigned(instructions, 0))
    return _assigned(instructions, max(_FREE_REGISTERS, 2 ** (fewest - 1).bit_length()))


def register_count(program: Sequence[Allocated]) -> int:
    return 1 + max(step.register for step in program)


def _overwrites_early(instruction: Instruction) -> bool:
    """Whether it writes elements of its result before it has read those of its source."""
    return instruction.name == "cast" and size_of(str(instruction.detail)) > size_of(instruction.dtype)


def _assigned(instructions: Sequence[Instruction], spare: int) -> list[Allocated]:
    """Of the first `spare` registers, a load takes the one idle for longest, so that it waits for no reader."""
    uses = Counter(source for instruction in instructions for source in instruction.sources)
    held: dict[Instruction, int] = {}
    last_use: dict[int, int] = {}
    program = []
    for time, instruction in enumerate(instructions):
        sources = tuple(held[source] for source in instruction.sources)
        uses.subtract(instruction.sources)
        held = {kept: register for kept, register in held.items() if uses[kept]}
        if instruction.name in ("store", "shorten"):
            program.append(Allocated(instruction, max(sources, default=0), sources))
            last_use |= dict.fromkeys(sources, time)
            continue
        keeps_addend = instruction.name == "fma" and instruction.sources[-1] in held
        taken = {*held.values(), *(sources if keeps_addend or _overwrites_early(instruction) else ())}
        free = sorted(set(range(max(spare, len(taken) + 1))) - taken)
        if instruction.name == "fma" and not keeps_addend:  # It adds in place.
            register = sources[-1]
        elif sources or not spare:
            register = next((register for register in sources if spare and register in free), free[0])
        else:
            register = min(free, key=lambda register: last_use.get(register, -1))
        if keeps_addend:
            program.append(Allocated(Instruction("copy", instruction.dtype), register, sources[-1:]))
        held[instruction] = register
        last_use |= dict.fromkeys((*sources, register), time)
        program.append(Allocated(instruction, register, sources))
    return program
