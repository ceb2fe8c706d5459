"""A whole program, and the names in it."""

import contextlib
import functools
import itertools
import re
from collections.abc import Container, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from dace import symbolic

from softhier.arch import Machine
from softhier.ir.arrays import Array, Buffer, Stream
from softhier.ir.blocks import Axis, Blocks, Statement
from softhier.ir.indices import COL, ROW, STEP, Symbol, variable
from softhier.ir.target import Target
from softhier.ir.uses import Uses
from softhier.ir.values import Access, Read

RESERVED_NAMES = frozenset(symbol.name for symbol in (ROW, COL, STEP))


def unused_name(wanted: str, taken: Container[str]) -> str:
    wanted = re.sub("^__return", "result", wanted)  # DaCe takes every such name for a returned array.
    candidates = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(name for name in candidates if name not in taken and name not in RESERVED_NAMES)


def unused_array_name(wanted: str, taken: Container[str]) -> str:
    return unused_name(wanted if _has_a_symbol(wanted) else f"{wanted}_", taken)


def unused_variable(wanted: str, taken: Container[str]) -> Symbol:
    """Unlike an array, a variable also stands within expressions, where DaCe knows more names."""
    return variable(unused_name(wanted if _has_a_symbol(f"{wanted} + 1") else f"{wanted}_", taken))


@functools.cache
def _has_a_symbol(code: str) -> bool:
    """DaCe parses some names, such as `round` and `limit`, as functions."""
    with contextlib.suppress(Exception):
        return len(symbolic.pystr_to_symbolic(code).free_symbols) == 1
    return False


@dataclass
class Program:
    """A tree of blocks, with the arrays that it uses. A step assigns to `body`, and adds or replaces arrays."""

    name: str
    target: Target
    arrays: dict[str, Array]  # buffers too
    body: Blocks = ()
    streams: dict[str, Stream] = field(default_factory=dict)
    canonical_body: Blocks | None = field(default=None, compare=False, repr=False)  # the last that was found to be so
    # What the cost model has found, by the structure of the kernels that it was asked about.
    estimates: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    _uses: Uses = field(default=Uses(()), compare=False, repr=False)

    @property
    def machine(self) -> Machine:
        return self.target.machine

    @property
    def uses(self) -> Uses:
        """The index of the body as it is now."""
        if self._uses.body is not self.body:
            self._uses = Uses(self.body)
        return self._uses

    @property
    def longest_dimension(self) -> int:
        return max((n for array in self.arrays.values() for n in array.shape if isinstance(n, int)), default=1)

    def trial(self) -> "Program":
        """A copy to try a change on. It shares the target."""
        return replace(self, arrays=dict(self.arrays), streams=dict(self.streams))

    def adopt(self, trial: "Program") -> None:
        self.arrays, self.streams, self.body = trial.arrays, trial.streams, trial.body
        self.canonical_body, self._uses = trial.canonical_body, trial._uses

    def in_l1(self, access: Access) -> bool:
        """Or in another memory that each cluster has."""
        return isinstance(self.arrays[access.data], Buffer)

    def buffer(self, name: str) -> Buffer:
        buffer = self.arrays[name]
        assert isinstance(buffer, Buffer)
        return buffer

    def memory_of(self, access: Access) -> str:
        return self.arrays[access.data].memory

    def type_of(self, name: str) -> str:
        return self.arrays[name].dtype

    def read(self, access: Access) -> Read:
        return Read(access, self.type_of(access.data))

    def add_array(self, wanted: str, array: Array) -> str:
        """Gives its name, which is the wanted one if that is free."""
        name = unused_name(wanted, self)
        self.arrays[name] = array
        return name

    def add_stream(self, wanted: str, stream: Stream) -> str:
        name = unused_name(wanted, self)
        self.streams[name] = stream
        return name

    def update_array(self, name: str, **attributes: Any) -> None:
        self.arrays[name] = replace(self.arrays[name], **attributes)

    def new_variable(self, wanted: str) -> Symbol:
        """One that the body does not have yet."""
        return unused_variable(wanted, self)

    def copy(self, target: Access, origin: Access, axes: tuple[Axis, ...], like: Statement) -> Statement:
        """A statement that moves data for the statement `like`."""
        name = f"{origin.data}_to_{target.data}"
        return Statement(name, target, self.read(origin), axes, source=like.source, grid=like.grid, when=like.when)

    def __contains__(self, name: object) -> bool:
        """Whether an array, a stream, a size or a variable has that name."""
        return any(name in names for names in (self.arrays, self.streams, self.target.sizes, self.uses.variables))
