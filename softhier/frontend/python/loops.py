"""Reads `for` and `while`.

A loop is kept as a loop if it can be. Otherwise its first iterations are peeled off, or it is unrolled entirely.
"""

import ast
import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from softhier.errors import UnsupportedError
from softhier.frontend.library.registry import leaves
from softhier.frontend.python import growing
from softhier.frontend.python.iteration import Counted, Nested, as_counted
from softhier.frontend.python.kept_loops import KeptLoop
from softhier.frontend.python.merges import UNBOUND
from softhier.frontend.python.paths import Fork
from softhier.frontend.python.source import at_line_of, bound_names, in_own_scope, literal
from softhier.frontend.tensors.builder import NotStaticError, Region, builder
from softhier.frontend.tensors.scalars import from_condition, is_static_number
from softhier.ir.blocks import ENDLESS
from softhier.ir.indices import ZERO, Index, compare, quotient

if TYPE_CHECKING:
    from softhier.frontend.python.statements import Interpreter

MOST_UNROLLED = 4096
SHORT = 64  # If a program cannot be read otherwise, all loops up to this length are unrolled.
_MOST_PEELED = 2
_MOST_STATIC = 100_000  # A loop that touches no data runs while compiling, for up to this many iterations.
_NOTHING = object()
_PURE_FUNCTIONS = range, len, min, max, abs, int, float, round, divmod, sum, pow


def run_loop(interpreter: "Interpreter", node: ast.For | ast.While) -> bool:
    if isinstance(node, ast.While):
        return _WhileLoop(interpreter, node).run()
    items = interpreter.evaluate(node.iter)
    if isinstance(items, Nested) and not node.orelse and not _has_break(node):
        return interpreter.execute(_as_nest(node, items))
    if (counted := as_counted(items)) is not None:
        return _CountedLoop(interpreter, node, counted).run()
    return _UnrolledLoop(interpreter, node, items).run()


def _has_break(node: ast.For) -> bool:
    return any(isinstance(part, ast.Break) for part in in_own_scope(node.body))


def _as_nest(node: ast.For, items: Nested) -> ast.stmt:
    targets, body = getattr(node.target, "elts", []), node.body
    if len(targets) != len(items.levels) or not all(isinstance(target, ast.Name) for target in targets):
        targets = [ast.Name(f"at {number}", ast.Store()) for number in range(len(items.levels))]
        whole = ast.Tuple([ast.Name(target.id, ast.Load()) for target in targets], ast.Load())
        body = [ast.Assign([node.target], whole), *body]
    for target, level in reversed(list(zip(targets, items.levels, strict=True))):
        body = [ast.For(target, literal(level), body, [])]
    return at_line_of(body[0], node)


class LoopReader:
    """Keeps, peels or unrolls one loop. Subclasses say whether another iteration follows, and how it begins.

    `period` is the number of iterations in a kept body. It exceeds one if the iterations swap arrays between variables.
    """

    def __init__(self, interpreter: "Interpreter", node: ast.For | ast.While) -> None:
        self.interpreter, self.frame, self.node = interpreter, interpreter.frame, node
        self.names: list[Any] = bound_names([node.target if isinstance(node, ast.For) else node.test, *node.body])
        self.most_peeled, self.period = _MOST_PEELED, 1
        self.can_be_kept, self.most_unrolled = True, MOST_UNROLLED
        self.problem: NotStaticError | None = None

    def has_next(self) -> Any:
        raise NotImplementedError

    def begin(self) -> None:
        """Binds the loop's target to the next element."""

    def add_loop(self) -> tuple[Region, Index]:
        raise NotImplementedError

    def run_kept_body(self, variable: Index) -> Any:
        """Reads the body of a kept loop. Returns the test for another iteration, or None if no path gets to the end."""
        raise NotImplementedError

    def growing_lists(self, body: Region, variable: Index) -> growing.GrowingLists | None:
        return None

    def after_kept(self) -> bool:
        """Prepares the iterations that the kept loop has left over, and returns whether there may be any."""
        return False

    def run(self) -> bool:
        fork = Fork(self.frame)
        is_alive = self.interpreter.run_path(lambda: self._run_rest(0))
        breaks = self.frame.take_jumps(fork.since, "break")
        if is_alive:
            is_alive = self.interpreter.run_path(lambda: self.interpreter.run(self.node.orelse))
        return fork.meet([*([self.frame.here()] if is_alive else []), *breaks]) if breaks else is_alive

    def _run_rest(self, done: int) -> bool:
        while (test := self.has_next()) is not False:
            if self.can_be_kept and (done <= self.most_peeled or test is not True) and not self.is_last():
                try:
                    is_alive = self._keep(test)
                except NotStaticError as problem:
                    self.problem = self.problem or problem
                else:
                    if not is_alive or not self.after_kept():
                        return is_alive
                    self.can_be_kept, self.most_peeled, done = False, self.period, 0
                    continue
            if self.problem and (test is not True or not self.can_unroll()) and done >= self.most_peeled:
                raise self.problem
            if test is not True:
                return self.interpreter.choose(test, lambda done=done: self._once() and self._run_rest(done + 1))  # type: ignore[misc]
            if done >= self.most_unrolled:
                raise self.problem or UnsupportedError(
                    f"this loop has to be unrolled, and runs more than {self.most_unrolled:,} times: "
                    "loop over an array or a range, and see that it ends"
                )
            if not self._once():
                return False
            done += 1
        return True

    def is_last(self) -> bool:
        return False

    def can_unroll(self) -> bool:
        return True

    def _once(self) -> bool:
        self.begin()
        return self.run_body()

    def run_body(self) -> bool:
        fork = Fork(self.frame)
        is_alive = self.interpreter.run_path(lambda: self.interpreter.run(self.node.body))
        continues = self.frame.take_jumps(fork.since, "continue")
        return fork.meet([*([self.frame.here()] if is_alive else []), *continues]) if continues else is_alive

    def is_static(self) -> bool:
        """Whether the loop names only numbers, and lists of numbers, that are known when compiling."""
        parts = [self.node.test] if isinstance(self.node, ast.While) else []
        for node in (inner for part in (*parts, *self.node.body) for inner in ast.walk(part)):
            if isinstance(node, ast.Name) and (value := self.interpreter.peek(node.id)) is not UNBOUND:
                is_pure = value is math or any(value is function for function in _PURE_FUNCTIONS)
                if not is_pure and not all(is_static_number(leaf) for leaf in leaves(value)):
                    return False
        return True

    def _keep(self, test: Any) -> bool:
        """Reads the loop as a loop, again and again until the assumptions at its head also hold at its end."""
        frame, lessons = self.frame, dict[Hashable, Any]()
        while True:
            fork, began = Fork(frame), builder().now()
            builder().region = attempt = builder().add_region()
            try:
                reading = KeptLoop(self, fork, test, lessons)
                if reading.is_consistent(began):
                    reading.finish()
                    break
            except NotStaticError:
                self._undo(fork, attempt, began)
                self.period = 1
                raise
            self._undo(fork, attempt, began)
        return reading.leave()

    def _undo(self, fork: Fork, attempt: Region, began: int) -> None:
        attempt.items.clear()
        builder().region, self.interpreter.frame, self.frame.variables = fork.origin, self.frame, fork.before
        del self.frame.jumps[fork.since :]
        for buffer in builder().buffers:
            buffer.twins = {twin: since for twin, since in buffer.twins.items() if twin.born_at < began}


class _CountedLoop(LoopReader):
    node: ast.For

    def __init__(self, interpreter: "Interpreter", node: ast.For, items: Counted) -> None:
        super().__init__(interpreter, node)
        self.items, span = items, items.stop - items.start
        if span.is_constant and span <= _MOST_STATIC * items.step and span > 0:
            is_short = builder().is_last_try and span <= SHORT * items.step and not items.is_map
            if is_short or (self.is_static() and self._gives_static_numbers()):
                self.can_be_kept, self.most_unrolled = False, _MOST_STATIC

    def _gives_static_numbers(self) -> bool:
        with builder().at(Region(builder().region)):  # The statements that compute the element are thrown away.
            return all(is_static_number(leaf) for leaf in leaves(self.items.item(self.items.start)))

    def has_next(self) -> Any:
        return from_condition(compare(self.items.start, "<", self.items.stop))

    def is_last(self) -> bool:
        span = self.items.stop - self.items.start
        return bool(span.is_constant and span <= self.items.step)

    def can_unroll(self) -> bool:
        span = self.items.stop - self.items.start
        return bool(span.is_constant and span <= self.most_unrolled * self.items.step)

    def begin(self) -> None:
        self.interpreter.assign(self.node.target, self.items.item(self.items.start))
        self.items = Counted(self.items.start + self.items.step, self.items.stop, self.items.step, self.items.item)

    def add_loop(self) -> tuple[Region, Index]:
        items, names = self.items, bound_names([self.node.target])
        label = names[0] if names and names[0].isidentifier() else "i"
        if self.period > 1:
            return builder().add_loop(label, ZERO, quotient(items.count, self.period))
        region, variable = builder().add_loop(label, items.start, items.stop, items.step)
        builder().maps |= {variable} if items.is_map else set()
        return region, variable

    def run_kept_body(self, variable: Index) -> Any:
        for turn in range(self.period):
            item = self.items.item(variable) if self.period == 1 else self.items.nth(self.period * variable + turn)
            self.interpreter.assign(self.node.target, item)
            if not self.run_body():
                return None
        return True

    def growing_lists(self, body: Region, variable: Index) -> growing.GrowingLists | None:
        span, step = self.items.stop - self.items.start, self.items.step
        if (
            self.period > 1
            or not span.is_constant
            or not growing.SHORTEST <= (count := int(self.items.count)) <= growing.LONGEST
        ):
            return None
        turn = quotient(variable - self.items.start, step)
        self.interpreter.growing[body] = growing.GrowingLists(self.interpreter, body, turn, count)
        return self.interpreter.growing[body]

    def after_kept(self) -> bool:
        if self.period > 1:
            items = self.items
            start = items.start + items.step * self.period * quotient(items.count, self.period)
            self.items, self.problem = Counted(start, items.stop, items.step, items.item), None
        return self.period > 1


class _WhileLoop(LoopReader):
    node: ast.While

    def __init__(self, interpreter: "Interpreter", node: ast.While) -> None:
        super().__init__(interpreter, node)
        if self.is_static():
            self.can_be_kept, self.most_unrolled = False, _MOST_STATIC

    def has_next(self) -> Any:
        self.interpreter.locate(self.node)
        return self.interpreter.truth(self.node.test)

    def add_loop(self) -> tuple[Region, Index]:
        region, variable = builder().add_loop("turn", ZERO, ZERO + ENDLESS)
        region.surely_runs = self._enters
        return region, variable

    def _keep(self, test: Any) -> bool:
        self._enters = test is True
        return super()._keep(test)

    def run_kept_body(self, variable: Index) -> Any:
        for turn in range(self.period):
            if turn and not self.interpreter.choose(self.has_next(), lambda: True, lambda: self.frame.jump("done")):
                return None
            if not self.run_body():
                return None
        return self.has_next()


class _UnrolledLoop(LoopReader):
    node: ast.For

    def __init__(self, interpreter: "Interpreter", node: ast.For, items: Any) -> None:
        super().__init__(interpreter, node)
        self.iterator, self.can_be_kept = iter(items), False
        if self.iterator is items:
            interpreter.objects.check_change(items)
        if self.is_static():
            self.most_unrolled = _MOST_STATIC

    def has_next(self) -> Any:
        self.item = next(self.iterator, _NOTHING)
        return self.item is not _NOTHING

    def begin(self) -> None:
        self.interpreter.assign(self.node.target, self.interpreter.admit(self.item))
