"""Decides where a kernel's index arithmetic is done, as an optimising compiler does.

A value is worked out only if something uses it, only once on any path, and before every loop that does not change it.
A multiple of a loop's counter takes one addition in each turn.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from softhier.sim.metering import calls
from softhier.sim.metering.syntax import Function, Node
from softhier.sim.metering.values import ADDRESS, KNOWN, SHARE, Sum, Term, Work, applied, scaling, variable, work_of

Span = tuple[int, int]  # of an expression in the text


@dataclass(frozen=True)
class Site:
    """An expression, before which work can be done."""

    node: Node
    scope: "Scope"


@dataclass
class Scope:
    parent: "Scope | None" = None
    loops: tuple[Site, ...] = ()  # before each of those around it, the outermost first
    names: dict[str, tuple[Sum, Site | None]] = field(default_factory=dict)  # with the place of their definition
    done: set[Sum | Term] = field(default_factory=set)

    def inner(self, *loops: Site) -> "Scope":
        return Scope(self, self.loops + loops, dict(self.names))

    def has(self, value: Sum | Term) -> bool:
        return value in self.done or bool(self.parent and self.parent.has(value))


def place_work(functions: dict[str, Function]) -> dict[Span, Work]:
    """By the expression that it comes before."""
    helpers = {name: function for name, function in functions.items() if function.result}
    stepping = calls.with_unknown_steps(functions.values())
    work: dict[Span, Work] = {}
    for name, function in functions.items():
        if function.returns == "void":  # The machine has the cost of the program's own operations.
            placer = _Placer(helpers, name in stepping)
            placer.run(function.body, Scope())
            work |= {span: found for span, found in placer.work.items() if any(found)}
    return work


class _Placer:
    """Goes through one function. Helpers are inlined."""

    def __init__(self, helpers: dict[str, Function], has_unknown_steps: bool) -> None:
        self.helpers, self.has_unknown_steps = helpers, has_unknown_steps
        self.work: dict[Span, Work] = defaultdict(Work)

    def charge(self, site: Site, work: Work) -> None:
        span = site.node.start, site.node.end
        self.work[span] = self.work[span].plus(work)

    def run(self, statement: Node, scope: Scope) -> None:
        match statement.kind, statement.parts:
            case "block", statements:
                for inner in statements:
                    self.run(inner, scope)
            case "if", (condition, *branches):
                self.decide(condition, scope)
                for branch in branches:
                    self.run(branch, scope.inner())
            case "for" | "unrolled", (counter, condition, _, body) if counter.parts:
                self.repeat(counter, condition, body, scope, statement.kind == "unrolled")
            case "constant", (value,) if _is_arithmetic(value):
                scope.names[statement.name] = self.value(value, Site(value, scope), is_used=False), Site(value, scope)
            case "constant" | "variable", values:
                for value in (value for value in values if value.kind != "list"):  # which is no expression
                    self.use(value, Site(value, scope))
                scope.names[statement.name] = variable(f"{statement.name} {statement.start}", len(scope.loops)), None
            case "do" | "return", (value,):
                self.use(value, Site(value, scope))

    def repeat(self, counter: Node, condition: Node, body: Node, scope: Scope, is_unrolled: bool) -> None:
        before = Site(counter.parts[0], scope)
        inner = scope.inner() if is_unrolled else scope.inner(before)
        depth = KNOWN if is_unrolled else len(inner.loops)
        inner.names[counter.name] = variable(f"{counter.name} {condition.start}", depth, is_counter=True), None
        if not is_unrolled:
            self.use(before.node, before)
            if not any(statement.parts[0].name in calls.STORES for statement in body.parts if statement.kind == "do"):
                self.decide(condition, inner)
            for access, instructions in calls.addressing(body, self.has_unknown_steps):
                self.charge(Site(access, inner), Work(instructions))
        self.run(body, inner)

    def decide(self, condition: Node, scope: Scope) -> None:
        """A comparison and its branch are one instruction. Later operands of && and || may be skipped."""
        if condition.kind in ("group", "&&", "||"):
            for number, part in enumerate(condition.parts):
                self.decide(part, scope.inner() if number else scope)
            return
        site = Site(condition, scope)
        is_comparison = condition.kind in ("<", "<=", ">", ">=", "==", "!=")
        sides = [self.use(side, site) for side in (condition.parts if is_comparison else [condition])]
        if any(side.depth != KNOWN for side in sides):
            self.charge(site, Work(1 + any(side.depth == KNOWN and side != Sum() for side in sides)))

    def use(self, node: Node, site: Site) -> Sum:
        value = self.value(node, site, is_used=True)
        self.compute(value, site)
        return value

    def value(self, node: Node, site: Site, is_used: bool) -> Sum:
        """Also does the work for the names and the calls in it, if it is used."""
        match node.kind, node.name:
            case "word", name if name in site.scope.names:
                value, definition = site.scope.names[name]
                if definition and is_used and not definition.scope.has(value):
                    self.use(definition.node, definition)
                return value
            case "word", name:
                return Sum(constant=int(name)) if name.isdigit() else variable(name, KNOWN)
            case "call", name if name in calls.POSITIONS:
                return variable(name, 0)
            case "call", name if name not in calls.ARITHMETIC:
                return self.call(node, site)
            case "list" | "field", _:
                for part in node.parts:
                    self.use(part, site)
                return Sum()
        operands = [self.value(part, site, is_used) for part in node.parts]
        match node.kind, node.name:
            case ("group", _) | ("unary", "&"):
                return operands[0]
            case "unary", "-":
                return operands[0].times(-1)
            case "=", _:
                return operands[1]
        return applied(node.name or node.kind, *operands)

    def call(self, node: Node, site: Site) -> Sum:
        if (helper := self.helpers.get(node.name)) and helper.result:
            given = [(self.value(part, site, is_used=True), None) for part in node.parts]
            scope = replace(site.scope, names=dict(zip(helper.parameters, given, strict=False)))
            return self.use(helper.result, replace(site, scope=scope))
        arguments = [] if node.name in calls.FREE else [self.use(part, site) for part in node.parts]
        if node.name in calls.PLACES:
            self.compute(applied(ADDRESS, *arguments[:2]), site)
        if node.name in calls.JOBS:
            shared = [self.value(size, site, is_used=False) for size in calls.fields(node, *calls.JOBS[node.name])]
            self.compute(applied(SHARE, variable("unit", 0), *shared), site)
        if node.name in calls.SIZES:
            count, instructions = calls.SIZES[node.name]
            self.charge(site, Work(instructions * sum(size.depth != KNOWN for size in arguments[-count:])))
        return variable(f"{node.name} {node.start}", len(site.scope.loops))

    def compute(self, value: Sum | Term, site: Site) -> None:
        if value.depth == KNOWN or site.scope.has(value):
            return
        if value.depth < len(site.scope.loops):
            site = site.scope.loops[value.depth]
        site.scope.done.add(value)
        if isinstance(value, Term):
            for operand in value.operands:
                self.compute(operand, site)
            self.charge(site, work_of(value))
            return
        changing = [(term, factor) for term, factor in value.terms if term.depth == value.depth]
        rest = Sum.of((pair for pair in value.terms if pair not in changing), value.constant)
        self.compute(rest, site)
        if len(changing) > 1 or rest != Sum():
            for pair in changing:
                self.compute(Sum.of([pair]), site)
            is_stepped = len(changing) == 1 and changing[0][0].is_counter and changing[0][1] != 1
            self.charge(site, Work(len(changing) - (rest == Sum()) - is_stepped))
            return
        [(term, factor)] = changing
        self.compute(term, site)
        self.charge(site, Work(factor != 1) if term.is_counter else scaling(factor))


def _is_arithmetic(node: Node) -> bool:
    is_other_call = node.kind == "call" and node.name not in calls.ARITHMETIC | calls.POSITIONS
    return not is_other_call and node.kind != "list" and all(map(_is_arithmetic, node.parts))
