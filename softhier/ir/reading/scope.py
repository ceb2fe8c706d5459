"""What the names at one place in a graph stand for."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import dace
import numpy as np
import sympy
from dace import data, subsets

from softhier.errors import Source, UnsupportedError
from softhier.ir.blocks import Axis, Loop, Statement, inside
from softhier.ir.indices import ZERO, Index, NotAnIndexError, Ranges, Symbol, digits, from_dace, quotient, variable
from softhier.ir.program import Program, unused_name
from softhier.ir.storage import dace_type, type_of
from softhier.ir.tasklets import Operand, operate, parse_expression, typed
from softhier.ir.values import TYPES, Access, Position, Read, Value, constant

Point = Sequence[Index]
_PLAIN_NAMES = "ijklmnpq"


@dataclass(frozen=True)
class Region:
    """The elements that a memlet covers."""

    shape: tuple[Index, ...]
    element: Callable[[Point], Access]

    def reshaped(self, shape: Sequence[Index]) -> "Region | None":
        """The same elements with dimensions of length one added or removed, if that gives `shape`."""
        if tuple(shape) == self.shape:
            return self
        mine = [dimension for dimension, length in enumerate(self.shape) if length != 1]
        theirs = [dimension for dimension, length in enumerate(shape) if length != 1]
        if [self.shape[dimension] for dimension in mine] != [shape[dimension] for dimension in theirs]:
            return None
        origin = dict(zip(mine, theirs, strict=True))
        rank = range(len(self.shape))
        return Region(tuple(shape), lambda at: self.element([at[origin[d]] if d in origin else ZERO for d in rank]))

    def restrided(self, own: Sequence[Index], shape: Sequence[Index], strides: Sequence[Index]) -> "Region | None":
        """The same memory walked with other strides, if the `own` ones leave no gaps in it."""
        if not all(part.is_Integer for part in (*own, *self.shape, *shape, *strides)):
            return None
        order = sorted((at for at, length in enumerate(self.shape) if length != 1), key=lambda at: -own[at])
        lengths = [int(self.shape[at]) for at in order]
        if [own[at] for at in order] != [math.prod(lengths[place + 1 :]) for place in range(len(order))]:
            return None

        def element(point: Point) -> Access:
            distance = sum((at * step for at, step, n in zip(point, strides, shape, strict=True) if n != 1), ZERO)
            found = dict(zip(order, digits(distance, lengths), strict=False))
            return self.element([found.get(at, ZERO) for at in range(len(self.shape))])

        return Region(tuple(shape), element)

    def broadcast(self, point: Point) -> Access:
        """The element that NumPy's broadcasting pairs with a point of a larger array."""
        own = [*[ZERO] * len(self.shape), *point][len(point) :]
        return self.element([ZERO if length == 1 else at for at, length in zip(own, self.shape, strict=True)])


@dataclass
class Scope:
    program: Program
    sdfg: dace.SDFG
    source: Source
    arrays: dict[str, str | Region] = field(default_factory=dict)  # the program's name for it, or what a view shows
    indices: dict[str, Index] = field(default_factory=dict)
    scalars: dict[str, Value] = field(default_factory=dict)  # constants, and symbols that were assigned data
    ranges: Ranges = field(default_factory=dict)
    holders: dict[str, Access] = field(default_factory=dict)  # of the symbols that are assigned data in several places

    def child(self) -> "Scope":
        return replace(self, arrays=dict(self.arrays), indices=dict(self.indices), scalars=dict(self.scalars))

    def refuse(self, construct: str) -> NoReturn:
        raise UnsupportedError(self.source.annotate(f"{construct} is not supported yet"))

    def declare_constants(self) -> None:
        for name, number in self.sdfg.constants.items():
            if isinstance(number, int | np.integer):
                self.indices[name] = sympy.Integer(int(number))
            elif isinstance(number, float | np.floating):
                self.scalars[name] = constant(float(number), np.asarray(number).dtype.name)

    def new_variable(self, wanted: str = "") -> Symbol:
        """The user's name for a loop variable, or a plain one in place of DaCe's."""
        taken = {*self.program.arrays, *self.program.target.sizes, *(symbol.name for symbol in self.ranges)}
        if wanted == "_":
            wanted = "step"
        elif not wanted or wanted.startswith("_"):
            wanted = next((name for name in _PLAIN_NAMES if name not in taken), "i")
        return variable(unused_name(wanted, taken))

    def enter(self, name: str, dimension: Loop | Axis, value: Index | None = None) -> None:
        self.indices[name] = dimension.variable if value is None else value
        self.scalars.pop(name, None)
        self.ranges = inside(self.ranges, dimension)

    def new_axes(self, shape: Sequence[Index]) -> tuple[Axis, ...]:
        inner, axes = self.child(), []
        for length in shape:
            axes.append(Axis(inner.new_variable(), ZERO, length))
            inner.ranges = inside(inner.ranges, axes[-1])
        return tuple(axes)

    def new_temporary(self, wanted: str, dtype: str, shape: Sequence[Index] = (1,)) -> str:
        if not all(sympy.sympify(length).is_Integer for length in shape):
            self.refuse("a temporary array whose size changes as the program runs")
        name = unused_name(wanted, {*self.program.arrays, *self.program.target.sizes, *map(str, self.ranges)})
        self.program.arrays[name] = data.Array(dace_type(dtype), tuple(shape), transient=True)
        return name

    def index(self, expression: Any, role: str = "an index") -> Index:
        try:
            return from_dace(expression, self.indices, self.ranges)
        except NotAnIndexError as error:
            if "Mod(" in str(error) or "%" in str(error):
                self.refuse(f"{role} that wraps around with %")
            self.refuse(f"{role} that is computed from data ({error})")

    def element(self, name: str, point: Point) -> Access:
        known = self.arrays[name]
        if isinstance(known, Region):
            return known.element(point)
        descriptor = self.program.arrays[known]
        if type(descriptor) not in (data.Array, data.Scalar) or any(descriptor.offset):
            self.refuse(f"{known}, which is no plain array or scalar,")
        if descriptor.dtype.veclen > 1 or descriptor.dtype not in map(dace_type, TYPES):
            self.refuse(f"the type {descriptor.dtype.to_string()} of {known}")
        if descriptor.free_symbols:
            self.refuse("a temporary array whose size changes as the program runs")
        return Access(known, tuple(point))

    def region(self, name: str, subset: subsets.Subset) -> Region:
        spans = [[self.index(part) for part in span] for span in subset.ndrange()]
        if not all(step.is_Integer for _, _, step in spans):
            self.refuse("a step that changes as the program runs")
        shape = tuple(quotient(last - first, step) + 1 for first, last, step in spans)
        return Region(
            shape,
            lambda at: self.element(name, [first + step * x for (first, _, step), x in zip(spans, at, strict=True)]),
        )

    def single(self, memlet: dace.Memlet) -> Access:
        region = self.region(memlet.data, memlet.subset)
        if any(length != 1 for length in region.shape):
            self.refuse("an index that is computed from data")
        return region.element([ZERO] * len(region.shape))

    def look_up(self, name: str) -> Operand | None:
        if name in self.scalars:
            return self.scalars[name]
        if name in self.indices:
            index = self.indices[name]
            return int(index) if index.is_Integer else Position(index)
        return None

    def value_of(self, code: ast.expr) -> Operand:
        """An expression on an edge between states, where arrays are named directly."""

        def look_up(name: str) -> Operand | None:
            is_scalar = name in self.arrays and isinstance(self.sdfg.arrays[name], data.Scalar)
            return self.program.read(self.element(name, [ZERO])) if is_scalar else self.look_up(name)

        def subscript(node: ast.Subscript) -> Read:
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            return self.program.read(self.element(ast.unparse(node.value), [self.index(ast.unparse(p)) for p in parts]))

        return self.checked(lambda: parse_expression(code, look_up, subscript))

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
        value = typed(value, type_of(self.program.arrays[target.data]))
        return Statement("compute", target, value, tuple(axes), combine, self.source)

    def combiner(self, resolution: str | None) -> str | None:
        """The operation of a memlet's write-conflict resolution."""
        if resolution is None:
            return None
        function = ast.parse(resolution, mode="eval").body
        if isinstance(function, ast.Lambda) and len(names := [argument.arg for argument in function.args.args]) == 2:
            for a, b in (names, names[::-1]):
                known = {f"{a} + {b}": "add", f"{a} * {b}": "mul", f"min({a}, {b})": "min", f"max({a}, {b})": "max"}
                if combine := known.get(ast.unparse(function.body)):
                    return combine
            if ast.unparse(function.body) == " - ".join(names):
                return "sub"
        self.refuse(f"the reduction `{resolution}`")
