"""One rule for each kind of node."""

import contextlib
from collections.abc import Iterator, Sequence

from softhier.codegen.expressions import Indices, scalar
from softhier.codegen.strips import operands_of
from softhier.codegen.text import Lines, comment, type_name
from softhier.ir.blocks import Axis, Grant, Message, Statement, inside
from softhier.ir.indices import ONE, ZERO, Index, Ranges, affine_parts, bounds
from softhier.ir.program import Program
from softhier.ir.registers import full_value, instructions, register_count, types_used
from softhier.ir.storage import SLOT, flat_index
from softhier.ir.values import Access, size_of


class Rules:
    def __init__(self, code: Lines, program: Program, ranges: Ranges, axes: Sequence[Axis]) -> None:
        self.code, self.program, self.axes = code, program, list(axes)
        self.index = Indices(code, inside(ranges, *axes))

    def _layout(self, access: Access, axes: Sequence[Axis]) -> tuple[Index, list[Index]]:
        """Where the access starts in its buffer, and its stride along each of the axes."""
        steps, first = affine_parts(
            flat_index(self.program.arrays[access.data], access), [axis.variable for axis in axes]
        )
        return first, [steps.get(axis.variable, ZERO) for axis in axes]

    def _start(self, access: Access, first: Index) -> str:
        if self.program.in_l1(access):
            self.index(access.index[SLOT], "slot")
        return f"{self.code.names[access.data]}, {self.index(first)}"

    def _at(self, access: Access, axes: Sequence[Axis] = ()) -> str:
        return f"sh_at({self._start(access, self._layout(access, axes)[0])})"

    def _extents(self, axes: Sequence[Axis], *names: str) -> list[str]:
        return [self.index(axis.stop, name) for axis, name in zip(axes, names, strict=True)]

    @contextlib.contextmanager
    def _loops(self, axes: Sequence[Axis]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for axis in axes:
                stop = self.index(axis.stop, f"{axis.variable}_count")
                stack.enter_context(self.code.scope())
                name = self.code.name(axis.variable, axis.variable.name)
                stack.enter_context(self.code.block(f"for (sh_int {name} = 0; {name} < {stop}; {name}++) {{"))
            yield

    @contextlib.contextmanager
    def _transfer(self, *ends: Access) -> Iterator[list[str]]:
        """The arguments of a two-dimensional transfer: each end, its rows and its columns. Further axes are loops."""
        outer = list(self.axes)
        is_run = bool(outer) and (
            bounds(outer[-1].stop, self.index.ranges)[1] <= 1
            or all(self._layout(end, outer[-1:])[1] == [1] for end in ends)
        )
        cols = [outer.pop()] if is_run else []
        rows = [outer.pop()] if outer else []
        with self._loops(outer):
            shape = [self.index(axes[0].stop if axes else ONE, name) for axes, name in ((rows, "rows"), (cols, "cols"))]
            places = []
            for end in ends:
                first, strides = self._layout(end, [*rows, *cols])
                places.append(
                    f"sh_tile({self._start(end, first)}, {self.index(strides[0])})" if rows else self._at(end, cols)
                )
            yield [*places, *shape]

    def _quote(self, statement: Statement) -> None:
        if statement.source.text:
            self.code.add(comment(statement.source.text))

    def dma(self, statement: Statement) -> None:
        if not statement.reads:
            self.code.call("sh_clear", self._at(statement.target, self.axes), *self._extents(self.axes, "count"))
            return
        with self._transfer(statement.target, *statement.reads) as arguments:
            self.code.call("sh_copy", *arguments)

    def mmu(self, statement: Statement) -> None:
        extents = self._extents(self.axes, "rows", "cols", "depth")
        places = [self._at(access, self.axes) for access in statement.accesses]
        self._quote(statement)
        self.code.call("sh_matmul", *places, *extents)

    def vector(self, statement: Statement) -> None:
        planes, rows, cols = self._extents(self.axes, "planes", "rows", "cols")
        operands = []
        for access in operands_of(statement):
            first, strides = self._layout(access, self.axes)
            operands.append(f"{{&{self._start(access, first)}, {', '.join(map(self.index, strides))}}}")
        widest = type_name(max(sorted(types_used(statement)), key=size_of))
        registers = register_count(instructions(statement))
        with self.code.block("sh_vector(&(sh_vector_job){", "});"):
            self.code.add(f".strip = {self.code.names[statement]}, .registers = {registers}, .widest = {widest},")
            self.code.add(f".planes = {planes}, .rows = {rows}, .cols = {cols},")
            self.code.add("/* buffer, first element, strides of planes, rows and columns */")
            self.code.wrapped(".operands = {", operands, "},")

    def scalar(self, statement: Statement) -> None:
        self._quote(statement)
        with self._loops(self.axes):
            value = scalar(full_value(statement), lambda access: f"sh_load({self._at(access)})", self.index)
            self.code.call("sh_store", self._at(statement.target), value)

    def message(self, message: Message) -> None:
        stream = f"&{self.code.names[message.stream]}"
        if isinstance(message, Grant):
            self.code.call("sh_grant", stream, *map(self.index, message.peer))
        elif message.landing:
            with self._transfer(message.landing, message.tile) as arguments:
                self.code.call("sh_push", stream, *map(self.index, message.peer), *arguments)
        else:
            with self._transfer(message.tile) as arguments:
                self.code.call("sh_pop", stream, *arguments)
