"""How long a vector unit takes for one strip, from the instructions that it will run. Sizes may be arrays."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from softhier.arch.components import Vector
from softhier.arch.machine import Machine
from softhier.ir.affine import split_affine
from softhier.ir.blocks import Statement, free_variables
from softhier.ir.indices import ZERO, Symbol
from softhier.ir.values import Access, Operation, Value, is_float, parts, reads, size_of
from softhier.vector.jobs import instructions_along, is_packing, types_of
from softhier.vector.lanes import Abilities, Instruction

Sizes = Mapping[Symbol, Any]
_LIGHT = {"fill", "copy", "index", "cast", "neg", "abs", "not", "copysign", "quot"}  # GVSoC gives these one cycle.


class _Stretch(NamedTuple):
    """An instruction that keeps a pipe busy. `issued` counts the core's cycles until the next such instruction."""

    name: str
    size: int
    access: Access | None
    issued: int


def least_access_cycles(vector: Vector) -> float:
    """The fewest cycles of a load or a store, including the core's instructions for it and for a short strip's loop."""
    return max(vector.access_cycles, 1 + vector.address_cycles + vector.strip_cycles + vector.gvsoc_quirks)


def dense_cycles(vector: Vector, size: int) -> float:
    """The cycles for each element of a dense load or store, while all units work."""
    return size / vector.bytes_per_cycle * (vector.access_slowdown + vector.sharing_slowdown * (vector.units - 1))


def scattered_cycles(machine: Machine, size: int, step: Any = 128) -> Any:
    """The cycles for each element of a strided access. A `step` of a power of two bytes reaches only some banks."""
    vector = machine.vector
    assert vector is not None
    if not (word := vector.port_bytes):
        return 1
    line = machine.scratchpads[vector.memory].bytes_per_cycle
    return math.ceil(size / word) / vector.ports + np.maximum(word, np.gcd(line, np.int64(step))) / line


def strip_cycles(machine: Machine, statement: Statement, along: Symbol, length: Any, tile: Sizes) -> Any:
    """The cycles of one strip along the axis. If that axis is reduced, the unit reduces each strip."""
    vector = machine.vector
    assert vector is not None
    reduces = along in {axis.variable for axis in statement.reduced_axes}
    instructions = instructions_along(statement, along, reduces, Abilities.of(machine))
    scalar = machine.scalar
    core = vector.strip_cycles, vector.address_cycles, scalar.load_cycles, scalar.float_cycles
    total = 0
    for stretch, count in _stretches(instructions, Abilities.of(machine), core).items():
        total = total + count * np.maximum(stretch.issued, _busy_cycles(machine, stretch, along, length, tile))
    return total


def _busy_cycles(machine: Machine, stretch: _Stretch, along: Symbol, length: Any, tile: Sizes) -> Any:
    vector, size = machine.vector, stretch.size
    assert vector is not None
    beats = np.ceil(length * size / vector.bytes_per_cycle)
    if stretch.name == "pack":
        return length * (dense_cycles(vector, size) + scattered_cycles(machine, size, size))
    if stretch.name == "reduce":
        return beats + vector.gvsoc_quirks * (math.log2(max(4, vector.bytes_per_cycle / size)) - 2)
    if not stretch.access:
        return beats * vector.routines.get(stretch.name, 1)  # type: ignore[call-overload]
    step = _step(stretch.access, along, tile)
    each = np.where(step == 1, dense_cycles(vector, size), scattered_cycles(machine, size, step * size))
    return np.maximum(vector.access_cycles, length * each)


def _step(access: Access, along: Symbol, tile: Sizes) -> Any:
    """The access's stride along the axis, in elements, once the operand is a dense tile."""
    split = split_affine(access.index[-1], [along])
    if split and (step := split[0].get(along, ZERO)) != 0:
        return abs(int(step)) if step.is_constant else 32
    return math.prod((tile[name] for name in free_variables(access.index[-1:]) if name in tile), start=1.0)


@functools.lru_cache(maxsize=1024)
def _stretches(instructions: tuple[Instruction, ...], units: Abilities, core: tuple[int, ...]) -> Counter[_Stretch]:
    """Counts the instructions that keep a pipe busy. Their times add up, since each usually waits for the one before.

    Instructions after a reduction work on one element, so they only cost their issue.
    """
    loop, address, load, operation = core
    found: list[_Stretch] = []
    issued, size, is_short = loop, 0, False
    for instruction in instructions:
        is_short |= instruction.name == "shorten"
        own = 0 if instruction.name == "shorten" else size_of(instruction.dtype)
        issued += units.has_quirks * (own not in (0, size)) + _scalar_cycles(
            instruction.scalar, address + load, operation
        )
        size = own
        if is_packing(instruction, units) or not (is_short or _is_light(instruction, units)):
            name = "pack" if is_packing(instruction, units) else instruction.name
            found.append(_Stretch(name, max(map(size_of, types_of(instruction))), instruction.access, issued))
            issued = 0
        issued += bool(own) + address * bool(instruction.access)
        issued += 2 * (units.has_quirks and instruction.name == "cast" and is_float(instruction.dtype))
    if not found:
        return Counter([_Stretch("", 0, None, issued)])
    following = [*(stretch.issued for stretch in found[1:]), issued + found[0].issued]
    return Counter(stretch._replace(issued=cycles) for stretch, cycles in zip(found, following, strict=True))


def _scalar_cycles(value: Value | None, load: int, operation: int) -> int:
    if value is None:
        return 0
    return len(reads(value)) * load + operation * sum(isinstance(part, Operation) for part in parts(value))


def _is_light(instruction: Instruction, units: Abilities) -> bool:
    takes_integer = instruction.scalar is not None and not is_float(instruction.dtype)
    return instruction.name == "first" or (units.has_quirks and (instruction.name in _LIGHT or takes_integer))


def plane_cycles(machine: Machine, statement: Statement, last: list[Symbol], tile: Sizes) -> Any:
    """The cycles of one plane of a job, whose rows and columns are the `last` axes.

    The units share the plane as `sh_share_of` in softhier.h does.
    """
    assert machine.vector is not None
    units, rows, cols = machine.vector.units, tile[last[0]] if len(last) > 1 else 1, tile[last[-1]]
    moves = [free_variables(access.index).intersection(last) for access in statement.accesses]

    def cycles(length: Any) -> Any:
        return strip_cycles(machine, statement, last[-1], length, tile)

    # The rows run on into one another, so they count as one long row.
    if all(len(names) in (0, len(last)) for names in moves):
        return cycles(np.ceil(rows * cols / units))
    return np.minimum(np.ceil(rows / units) * cycles(cols), rows * cycles(np.ceil(cols / units)))
