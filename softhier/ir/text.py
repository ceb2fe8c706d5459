"""A graph as compact text. The same graph always gives the same text."""

import re
from collections.abc import Iterable, Iterator, Mapping

import dace
import sympy
from dace import data

from softhier.ir.blocks import (
    CONTROL,
    Axis,
    Block,
    Branch,
    Event,
    Fused,
    Let,
    Loop,
    Message,
    Push,
    Statement,
    Task,
    Wait,
    While,
)
from softhier.ir.indices import ALWAYS, COL, NEVER, ROW
from softhier.ir.layout import layout_of
from softhier.ir.program import Program
from softhier.ir.reading import read_program
from softhier.ir.storage import SLOT, address_of, has_credits, in_l1, memory_of, stored_shape, type_of
from softhier.ir.tasklets import print_value
from softhier.ir.values import Access
from softhier.ir.writing import python_code

FORMAT_VERSION = 1


def title_of(program: str, machine: str, sizes: Mapping[str, int]) -> str:
    return f"{program} on {machine}" + "".join(f", {name}={value}" for name, value in sorted(sizes.items()))


def format_ir(sdfg: dace.SDFG) -> str:
    """The arrays, loops and nodes of an SDFG that has been bound, one on each line."""
    program = read_program(sdfg)
    head = f"ir {FORMAT_VERSION}: {title_of(program.name, program.machine.name, program.target.sizes)}"
    arrays = (_declaration(name, array) for name, array in sorted(program.arrays.items()) if name != CONTROL.data)
    return "\n".join([head, *arrays, *_lines(program, program.body, "")]) + "\n"


def _declaration(name: str, array: data.Data) -> str:
    if isinstance(array, data.Stream):
        return f"stream {name}: {type_of(array)}, with {'credits' if has_credits(array) else 'barriers'}"
    kind = "buffer" if in_l1(array) else "temporary" if array.transient else "argument"
    parts = [f"{type_of(array)}{list(stored_shape(array))}"]
    if address := address_of(array):
        parts.append(f"at {memory_of(array)}{'' if address[0] is None else address[0]} + {address[1]}")
    elif in_l1(array):
        parts.append(f"in {memory_of(array)}")
    parts += map(str, filter(None, (layout_of(array), array.location.get("purpose"))))
    return f"{kind} {name}: {', '.join(parts)}"


def _index(expression: sympy.Basic) -> str:
    text = re.sub(rf"\b({ROW}|{COL})\b", lambda found: found[0].removeprefix("mesh_"), python_code(expression))
    inner = text[1:-1]
    depths = (inner[:at].count("(") - inner[:at].count(")") for at in range(len(inner) + 1))
    return inner if text.startswith("(") and text.endswith(")") and min(depths) >= 0 else text


def _access(program: Program, access: Access) -> str:
    is_own = access != CONTROL and program.in_l1(access)
    return f"{access.data}[{', '.join(map(_index, access.index[SLOT:] if is_own else access.index))}]"


def _axes(axes: Iterable[Axis]) -> str:
    spans = [
        f"{axis.variable} in {_index(axis.start)}:{_index(axis.stop)}"
        + (f" by tiles of {axis.tile}" if axis.tile else "")
        for axis in axes
    ]
    return f" for {', '.join(spans)}" if spans else ""


def _where(leaf: Statement | Message) -> str:
    grid = f" on {leaf.grid[0]}x{leaf.grid[1]}" if leaf.grid else ""
    return grid + (f" if {_index(leaf.when)}" if leaf.when != ALWAYS else "")


def _statement(program: Program, statement: Statement) -> str:
    value = print_value(statement.value, {access: _access(program, access) for access in statement.reads})
    sign = {None: "=", "add": "+=", "mul": "*="}.get(statement.combine, f"{statement.combine}=")
    work = f"{_access(program, statement.target)} {sign} {value.replace('dace.', '')}{_axes(statement.axes)}"
    work += f", from zero if {_index(statement.overwrites)}" if statement.overwrites != NEVER else ""
    return f"{statement.unit if statement.grid else 'map'} {statement.name}{_where(statement)}: {work}"


def _message(program: Program, message: Message) -> str:
    peer = f"({', '.join(map(_index, message.peer))})"
    if message.group and isinstance(message, Push) != bool(message.combine):
        peer = f"the group with the masks {message.group}"
    way = f"{'to' if type(message).__name__ != 'Pop' else 'from'} {peer}" + (
        f" by {message.combine}" * bool(message.combine)
    )
    tile = _access(program, message.tile) + _axes(message.axes)
    return f"{type(message).__name__.lower()} {message.stream} {way}{_where(message)}: {tile}"


def _head(block: Loop | Branch) -> str:
    if isinstance(block, Branch):
        return f"if {_index(block.condition)}"
    if isinstance(block, Task | Fused):
        return f"task on {block.grid[0]}x{block.grid[1]}" if isinstance(block, Task) else "fused"
    span = f"{_index(block.start)}:{_index(block.stop)}" + (f":{block.step}" if block.step != 1 else "")
    if isinstance(block, Let):
        return f"let {block.variable} = {CONTROL.data} in {span}"
    return f"for {block.variable} in {span}" + f" while {CONTROL.data}" * isinstance(block, While)


def _lines(program: Program, blocks: Iterable[Block], indent: str) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Loop | Branch):
            yield f"{indent}{_head(block)}:"
            yield from _lines(program, block.body, indent + "  ")
        elif isinstance(block, Statement):
            yield indent + _statement(program, block)
        elif isinstance(block, Message):
            yield indent + _message(program, block)
        elif isinstance(block, Event):
            yield f"{indent}{type(block).__name__.lower()} {block.pipeline} event {_index(block.number)}"
        else:
            yield indent + (f"wait {block.unit or block.stream}" if isinstance(block, Wait) else "barrier")
