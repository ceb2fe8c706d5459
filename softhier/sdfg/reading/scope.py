"""What the names at one place in a graph stand for."""

import ast
import contextlib
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import dace
import numpy as np
from dace import data, subsets
from dace.sdfg import nodes
from dace.sdfg.state import ControlFlowBlock

from softhier.errors import Source, UnsupportedError
from softhier.ir.arrays import CONTROL_ARRAY, Array
from softhier.ir.blocks import CONTROL, FARTHEST, Axis, Binder, Blocks, Branch, Let, Statement
from softhier.ir.indices import (
    MOST_POINTS,
    ZERO,
    Division,
    Index,
    Integer,
    NotAnIndexError,
    Symbol,
    equal,
    index_of,
    quotient,
    variable,
)
from softhier.ir.operations import Operand, common_type, operate, spelled_out, typed
from softhier.ir.program import Program, unused_name
from softhier.ir.ranges import Ranges, bounds
from softhier.ir.settling import plain_variable
from softhier.ir.symbolic import OnlyAValueError, from_dace
from softhier.ir.tasklets import Parser
from softhier.ir.values import Access, Read, Value, constant
from softhier.ir.walking import inside, statements
from softhier.sdfg.descriptors import L1, type_of, why_not_plain
from softhier.sdfg.reading.regions import Point, Region
from softhier.sdfg.reuse import Piece

Wrap = Callable[[Blocks], Blocks]  # puts blocks inside the Lets whose variables they use
_SIGNS = {"+": "add", "*": "mul", "&": "and", "|": "or", "^": "xor"}


class ChangingError(UnsupportedError):
    """Refuses a construct that would be supported if it did not depend on a loop's variable. Unrolling may help."""


class VariableError(Exception):
    """A symbol is read where it may have one of several values.

    Such a symbol is called a variable. It needs a holder, a temporary for its value, so the reading starts again.
    """


class DataAsIndexError(Exception):
    def __init__(self, name: str, source: Source) -> None:
        self.name, self.source = name, source


@dataclass
class Shared:
    """What all scopes of one reading know."""

    variables: set[tuple[int, str]]  # the symbols that need a holder, with the id of their SDFG
    root: dace.SDFG
    pieces: dict[int, Piece] = field(default_factory=dict)  # by the id of each piece's node or block
    zeroed: dict[dace.SDFG, Any] = field(default_factory=dict)  # the result of `zeroed_arrays` for each SDFG
    ordered_maps: int = 0  # the number of maps that were read as loops, since their points may depend on one another
    growing: set[str] = field(default_factory=set)  # temporaries whose size changes, and which get the largest
    masked: set[str] = field(default_factory=set)  # arrays whose old values a tasklet may keep
    refused: dict[str, str] = field(default_factory=dict)  # for each array that the tree cannot hold, the reason
    # The variables of all Lets. Their names all differ, so that a Let can be moved.
    lets: set[str] = field(default_factory=set)


@dataclass
class Scope:
    program: Program
    sdfg: dace.SDFG
    source: Source
    shared: Shared
    # The program's name for each array, or what a view shows.
    arrays: ChainMap[str, str | Region] = field(default_factory=ChainMap)
    indices: dict[str, Index] = field(default_factory=dict)
    scalars: dict[str, Value] = field(default_factory=dict)  # constants, and symbols that were assigned data
    ranges: Ranges = field(default_factory=dict)
    anchor: int = 0  # the id of the outermost map around here, or else of the node that is being read
    # The following fields are shared by all scopes of one SDFG.
    holders: dict[str, Access] = field(default_factory=dict)
    forgotten: set[str] = field(default_factory=set)
    jump: Access | None = None

    def __contains__(self, name: object) -> bool:
        """Whether the name is taken here, so that a new array or variable must not have it."""
        tables = self.program.arrays, self.program.streams, self.program.target.sizes, self.shared.refused
        return any(name in table for table in (*tables, self.shared.lets)) or variable(str(name)) in self.ranges

    def child(self) -> "Scope":
        return replace(self, arrays=self.arrays.new_child(), indices=dict(self.indices), scalars=dict(self.scalars))

    def nested(self, sdfg: dace.SDFG) -> "Scope":
        return Scope(self.program, sdfg, self.source, self.shared, ranges=self.ranges, anchor=self.anchor)

    def iteration(self, name: str, value: int) -> "Scope":
        """Returns the scope of one unrolled iteration.

        It has its own temporaries where their size follows the variable.
        """
        inner = self.child()
        inner.indices[name] = Integer(value)
        for array, descriptor in self.sdfg.arrays.items():
            if name in map(str, descriptor.free_symbols) and not isinstance(descriptor, data.View):
                inner.declare_temporary(array, descriptor)
        return inner

    def read_piece(
        self,
        read: Callable[[], Blocks],
        block: ControlFlowBlock,
        node: nodes.Node | None = None,
        copies: Sequence[Any] = (),
    ) -> Blocks:
        """Reads a part of the graph, and records it as a piece that can be reused while its blocks do not change."""
        before, names = self.shared.ordered_maps, dict(self.indices)
        blocks = read()
        # A piece is reusable only if each statement has a node at which a step can match it, and if no map was read as
        # a loop, since the maps of a rewritten graph count as parallel.
        is_whole = all(statement.anchor for statement in statements(blocks)) and self.shared.ordered_maps == before
        if blocks and is_whole and self.sdfg is self.shared.root:
            self.shared.pieces[id(node or block)] = Piece(blocks, block, node, names, copies)
        return blocks

    def refuse(self, construct: str, for_good: bool = False, kind: type = UnsupportedError) -> NoReturn:
        raise kind(self.source.annotate(f"{construct} is not supported{'' if for_good else ' yet'}"))

    def declare_constants(self) -> None:
        for name, number in self.sdfg.constants.items():
            if isinstance(number, int | np.integer):
                self.indices[name] = Integer(int(number))
            elif isinstance(number, float | np.floating):
                self.scalars[name] = constant(float(number), np.asarray(number).dtype.name)

    def new_variable(self, wanted: str = "") -> Symbol:
        """Returns a variable with the user's name, or with a plain name in place of one that DaCe has generated."""
        return plain_variable(wanted, self)

    def enter(self, name: str, dimension: Binder | Axis, value: Index | None = None) -> None:
        self.indices[name] = dimension.variable if value is None else value
        self.scalars.pop(name, None)
        self.ranges = inside(self.ranges, dimension)

    def new_axes(self, shape: Sequence[Index]) -> tuple[Axis, ...]:
        inner, axes = self.child(), []
        for length in shape:
            axes.append(Axis(inner.new_variable(), ZERO, length))
            inner.ranges = inside(inner.ranges, axes[-1])
        return tuple(axes)

    def new_temporary(self, wanted: str, dtype: str, shape: Sequence[Index | int] = (1,)) -> str:
        name = unused_name(wanted, self)
        lengths = [self._at_most(index_of(length)) for length in shape]
        self.program.arrays[name] = Array(dtype, tuple(lengths))
        return name

    def declare_temporaries(self) -> None:
        """Declares the temporaries and the constants of a nested SDFG."""
        self.declare_constants()
        for name, descriptor in self.sdfg.arrays.items():
            if descriptor.transient and not isinstance(descriptor, data.View):
                self.declare_temporary(name, descriptor)

    def declare_temporary(self, name: str, descriptor: data.Data) -> None:
        if name == CONTROL.data:
            self.arrays[name], self.program.arrays[name] = name, CONTROL_ARRAY
            return
        if reason := why_not_plain(name, descriptor):
            self.refuse(reason)
        if descriptor.storage == L1:
            self.refuse(f"the buffer {name} inside a nested SDFG (apply DaCe's transformations before bsp)", True)
        shape = [self.known_index(length) for length in descriptor.shape]
        fixed = [length if length is not None and length.is_constant else 1 for length in shape]
        self.arrays[name] = own = self.new_temporary(name, type_of(descriptor), fixed)
        if fixed != shape:
            self.shared.growing.add(own)

    def _at_most(self, length: Index) -> int:
        """Returns a length's greatest value, or the program's longest dimension if nothing bounds the length."""
        most = bounds(length, self.ranges)[1]
        return max(1, most if length.is_constant or most < MOST_POINTS else self.program.longest_dimension)

    def is_variable(self, name: str) -> bool:
        return (id(self.sdfg), name) in self.shared.variables

    def has_sign(self, index: Index) -> bool:
        low, high = bounds(index, self.ranges)
        return low > 0 or high < 0

    def _converted(self, expression: Any) -> Any:
        index = from_dace(expression, self.indices, self.ranges)
        for part in index.find(Division):
            bounds(part, self.ranges)  # This raises an error unless the divisor is positive.
        return index

    def known_index(self, expression: Any) -> Any:
        """Returns the expression as an index or a condition if it needs no data, and else None."""
        with contextlib.suppress(NotAnIndexError, TypeError, ValueError, AttributeError):
            return self._converted(expression)
        return None

    def index(self, expression: Any, role: str = "an index") -> Any:
        try:
            return self._converted(expression)
        except NotAnIndexError as error:
            is_data = str(error) not in self.indices and self.data_named(str(error)) is not None
            if is_data or isinstance(error, OnlyAValueError):
                raise DataAsIndexError(str(error), self.source) from None
            self.refuse(f"{role} that holds {error}", kind=ChangingError)

    def element(self, name: str, point: Point) -> Access:
        known = self.arrays[name]
        if isinstance(known, Region):
            return known.element(point)
        if known in self.shared.refused:
            self.refuse(self.shared.refused[known])
        return Access(known, tuple(point))

    def region(self, name: str, subset: subsets.Subset) -> Region:
        spans = [[self.index(part) for part in span] for span in subset.ndrange()]
        if not all(self.has_sign(step) for _, _, step in spans):
            self.refuse("a step that may be zero or change its sign", kind=ChangingError)
        shape = tuple(trip_count(first, last, step, self.ranges) for first, last, step in spans)
        if isinstance(known := self.arrays[name], str) and known in self.shared.growing:
            array = self.program.arrays[known]
            needed = (max(self._at_most(end + 1) for end in span[:2]) for span in spans)
            self.program.arrays[known] = Array(array.dtype, tuple(map(max, array.shape, needed)))
        return Region(
            shape,
            lambda at: self.element(name, [first + step * x for (first, _, step), x in zip(spans, at, strict=True)]),
        )

    def look_up(self, name: str) -> Operand | None:
        if name in self.indices:
            index = self.indices[name]
            return int(index) if index.is_constant else spelled_out(index)
        if name in self.scalars:
            return self.scalars[name]
        if name in self.holders:
            return self.program.read(self.holders[name])
        if name in self.forgotten and not self.is_variable(name):
            self.shared.variables.add((id(self.sdfg), name))
            raise VariableError
        return None

    def data_named(self, name: str) -> Operand | None:
        """Looks up a name outside tasklets, where an array of one element is named directly, without a connector."""
        descriptor = self.sdfg.arrays.get(name)
        if name not in self.indices and name in self.arrays and descriptor and descriptor.total_size == 1:
            return self.program.read(self.element(name, [ZERO] * len(descriptor.shape)))
        return self.look_up(name)

    def value_of(self, code: ast.expr) -> tuple[Operand, Wrap]:
        """Reads an expression on an edge between states. Returns its value, and the function that adds its Lets."""

        def whole(name: str) -> Region | None:
            rank = len(self.sdfg.arrays[name].shape) if name in self.arrays else 0
            return Region((ZERO,) * rank, lambda point: self.element(name, point)) if rank else None

        subscripts = Subscripts(self.child(), whole)
        return self.checked(lambda: Parser(self.data_named, subscripts).value(code)), subscripts.wrap

    def evaluation(self, target: Access, code: str) -> Blocks:
        value, wrap = self.value_of(ast.parse(code, mode="eval").body)
        return wrap((self.assign(target, value),))

    def control(self, value: Operand) -> Statement:
        self.program.arrays.setdefault(CONTROL.data, CONTROL_ARRAY)
        return self.assign(CONTROL, value)

    def let(self, value: Operand, wanted: str) -> tuple[Symbol, Wrap]:
        """Enters a Let for the value. Returns its variable, and the function that puts blocks inside the Let."""
        dtype = common_type([value])
        if np.dtype(dtype).kind not in "iub":
            self.refuse(f"an index of the type {dtype}", for_good=True)
        low, high = (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
        name = self.new_variable(wanted.removeprefix("__sym_").strip("_"))
        self.shared.lets.add(name.name)
        let = Let(name, ZERO + max(low, -FARTHEST), ZERO + min(high, FARTHEST) + 1, ())
        self.ranges, control = inside(self.ranges, let), self.control(value)
        return name, lambda body: (control, replace(let, body=body))

    def choice(self, condition: Operand, taken: Blocks, otherwise: Blocks) -> Blocks:
        holds, wrap = self.child().let(typed(condition, "bool"), "is_true")
        return wrap(tuple(Branch(equal(holds, n), body) for n, body in ((1, taken), (0, otherwise)) if body))

    def checked(self, parse: Callable[[], Any]) -> Any:
        """Adds the source line to what the tasklet parser refuses."""
        try:
            return parse()
        except UnsupportedError as error:
            if "not supported" in str(error):
                raise
            self.refuse(str(error))

    def assign(
        self, target: Access, value: Operand, axes: Sequence[Axis] = (), combine: str | None = None
    ) -> Statement:
        if combine == "sub":
            value, combine = operate("neg", value), "add"
        value = typed(value, self.program.type_of(target.data))
        return Statement("compute", target, value, tuple(axes), combine, self.source, anchor=self.anchor)

    def update(self, target: Access, value: Operand, resolution: str | None) -> list[Statement]:
        """Returns the statements that write a value through a write-conflict resolution.

        An unknown resolution takes two statements, so that a map around it is read as a loop and keeps its order.
        """
        dtype = self.program.type_of(target.data)
        if resolution is None or (combine := self.combiner(resolution, dtype)):
            return [self.assign(target, value, (), combine if resolution else None)]
        held = Access(self.new_temporary("term", dtype), (ZERO,))
        return [
            self.assign(held, value),
            self.assign(target, self.resolved(resolution, target, self.program.read(held))),
        ]

    def resolved(self, resolution: str, target: Access, value: Value) -> Operand:
        function: Any = ast.parse(resolution, mode="eval").body
        names = dict(zip((part.arg for part in function.args.args), (self.program.read(target), value), strict=True))
        return self.checked(lambda: Parser(lambda name: names.get(name) or self.look_up(name)).value(function.body))

    def combiner(self, resolution: str | None, dtype: str) -> str | None:
        """Returns the operation of a memlet's write-conflict resolution if it may be reordered, and else None."""
        if resolution is None:
            return None
        function: Any = ast.parse(resolution, mode="eval").body
        names = [argument.arg for argument in function.args.args]
        known = {" - ".join(names): "sub"}
        for a, b in (names, names[::-1]):
            known |= {f"{a} {sign} {b}": name for sign, name in _SIGNS.items()}
            known |= {f"{name}({a}, {b})": name for name in ("min", "max")}
            known |= {f"{a} {name} {b}": name for name in ("and", "or") if dtype == "bool"}
        return known.get(ast.unparse(function.body))


def trip_count(first: Index, last: Index, step: Index, ranges: Ranges) -> Index:
    return (quotient(last - first, step) if bounds(step, ranges)[0] > 0 else quotient(first - last, -step)) + 1


class Subscripts:
    """Finds the elements that subscripts in code refer to. An index from data gets a Let, and `wrap` adds the Lets."""

    def __init__(self, scope: Scope, region_named: Callable[[str], Region | None]) -> None:
        self.scope, self.region_named = scope, region_named
        self.written: dict[Read, str] = {}  # the name through which each element is written
        self._lets: dict[Operand, tuple[Symbol, Wrap]] = {}

    def __call__(self, node: ast.Subscript, parser: Parser) -> Read:
        name, parts = ast.unparse(node.value), node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        region = self.region_named(name)
        if region and len(parts) != len(region.shape):
            region = region.reshaped([length for length in region.shape if length != 1])
        if not region or len(parts) != len(region.shape):
            self.scope.refuse(f"the subscript `{ast.unparse(node)}`")
        element = self.scope.program.read(region.element([self._index(part, parser) for part in parts]))
        if isinstance(node.ctx, ast.Store):
            self.written[element] = name
        return element

    def _index(self, code: ast.expr, parser: Parser) -> Index:
        names = {part.id for part in ast.walk(code) if isinstance(part, ast.Name)}
        is_plain = not any(name in parser.assigned or self.region_named(name) for name in names)
        if is_plain and (index := self.scope.known_index(ast.unparse(code))) is not None:
            return index
        if (value := parser.value(code)) not in self._lets:
            self._lets[value] = self.scope.let(value, "at")
        return self._lets[value][0]

    def wrap(self, blocks: Blocks) -> Blocks:
        for _, wrap in reversed(self._lets.values()):
            blocks = wrap(blocks)
        return blocks
