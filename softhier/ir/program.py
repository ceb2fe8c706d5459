"""The view of a whole SDFG."""

import contextlib
import functools
import itertools
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

import sympy
from dace import data, symbolic

from softhier.arch import Machine
from softhier.ir.blocks import Axis, Block, Blocks, Branch, Loop, Message, Statement
from softhier.ir.indices import COL, ROW, STEP, Symbol, variable
from softhier.ir.storage import in_l1, memory_of, type_of
from softhier.ir.target import Target
from softhier.ir.values import Access, Read

RESERVED_NAMES = frozenset(symbol.name for symbol in (ROW, COL, STEP))


def unused_name(wanted: str, taken: Container[str]) -> str:
    wanted = re.sub("^__return", "result", wanted)  # DaCe takes every such name for a returned array.
    candidates = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(name for name in candidates if name not in taken and name not in RESERVED_NAMES)


def unused_variable(wanted: str, taken: Container[str]) -> Symbol:
    return variable(unused_name(wanted if _is_symbol(wanted) else f"{wanted}_", taken))


@functools.cache
def _is_symbol(name: str) -> bool:
    """DaCe parses some names, such as `round`, as functions."""
    with contextlib.suppress(Exception):
        return symbolic.pystr_to_symbolic(name).is_Symbol is True
    return False


@dataclass
class Program:
    """Made by `read_program`. Its descriptors are copies: the SDFG changes only in `write_program`."""

    name: str
    target: Target
    arrays: dict[str, data.Data]
    body: Blocks = ()

    @property
    def machine(self) -> Machine:
        return self.target.machine

    @property
    def longest_dimension(self) -> int:
        lengths = (sympy.sympify(length) for array in self.arrays.values() for length in array.shape)
        return max((int(length) for length in lengths if length.is_Integer), default=1)

    def in_l1(self, access: Access) -> bool:
        return in_l1(self.arrays[access.data])

    def memory_of(self, access: Access) -> str:
        return memory_of(self.arrays[access.data])

    def type_of(self, name: str) -> str:
        return type_of(self.arrays[name])

    def read(self, access: Access) -> Read:
        return Read(access, self.type_of(access.data))

    def add_array(self, wanted: str, descriptor: data.Data) -> str:
        name = unused_name(wanted, self._names())
        self.arrays[name] = descriptor
        return name

    def new_variable(self, wanted: str) -> Symbol:
        return unused_variable(wanted, self._names())

    def copy(self, target: Access, origin: Access, axes: tuple[Axis, ...], like: Statement) -> Statement:
        """A statement that moves data for the statement `like`."""
        name = f"{origin.data}_to_{target.data}"
        return Statement(name, target, self.read(origin), axes, source=like.source, grid=like.grid, when=like.when)

    def _names(self) -> set[str]:
        return {*self.arrays, *self.target.sizes, *_variable_names(self.body)}


def _variable_names(blocks: Iterable[Block]) -> Iterable[str]:
    for block in blocks:
        if isinstance(block, Loop):
            yield block.variable.name
        if isinstance(block, Loop | Branch):
            yield from _variable_names(block.body)
        elif isinstance(block, Statement | Message):
            yield from (axis.variable.name for axis in block.axes)
