"""Parses the functions of a kernel's C, as far as the compiler writes it."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

_SKIPPED = r"/\*.*?\*/|//[^\n]*|^[ \t]*#(?:\\\n|[^\n])*"
_TOKEN = re.compile(
    rf'{_SKIPPED}|("(?:\\.|[^"])*"|\d(?:[eEpP][-+]|[\w.])*|\w+|&&|\|\||\+\+|--|<<|>>|[-+*<>=!]=|\S)',
    re.DOTALL | re.MULTILINE,
)
_LEVELS = ["= += -= *=", "?", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_TYPES = {"int", "sh_int", "sh_value", "sh_place", "sh_group", "sh_operand", "sh_buffer", "sh_vector_job", "double"}


@dataclass(frozen=True)
class Node:
    """An expression or a statement. `kind` is an operator, a keyword, or one of the words in `_Parser`."""

    kind: str
    parts: tuple["Node", ...] = ()
    name: str = ""
    start: int = 0  # in the text
    end: int = 0

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()


@dataclass(frozen=True)
class Function:
    returns: str  # the type
    parameters: list[str]
    body: Node

    @property
    def result(self) -> Node | None:
        """If it does nothing but return that."""
        return self.body.parts[0].parts[0] if [part.kind for part in self.body.parts] == ["return"] else None


class _UnknownSyntaxError(Exception):
    pass


def functions_of(code: str) -> dict[str, Function]:
    """Leaves out those that use other C, which only hand-written kernels do."""
    return dict(_Parser(code).functions())


class _Parser:
    def __init__(self, code: str) -> None:
        self.tokens = [found for found in _TOKEN.finditer(code) if found[1]]
        self.words = [token[1] for token in self.tokens] + [""] * 3
        self.at = 0

    def functions(self) -> Iterator[tuple[str, Function]]:
        opened = depth = 0
        for at, word in enumerate(self.words):
            opened = at if word == "(" and not depth else opened
            if word == "{" and not depth and self.words[at - 1] == ")":
                parameters = [self.words[end - 1] for end in range(opened, at) if self.words[end] in (",", ")")]
                self.at = at
                with contextlib.suppress(_UnknownSyntaxError, RecursionError):
                    yield self.words[opened - 1], Function(self.words[opened - 2], parameters, self.statement())
            depth += (word == "{") - (word == "}")

    def take(self, *expected: str) -> str:
        word = self.words[self.at]
        if not word or (expected and word not in expected):
            raise _UnknownSyntaxError
        self.at += 1
        return word

    def accepts(self, word: str) -> bool:
        return self.words[self.at] == word and bool(self.take())

    def node(self, first: int, kind: str, *parts: Node, name: str = "") -> Node:
        return Node(kind, parts, name, self.tokens[first].start(), self.tokens[self.at - 1].end())

    def statement(self) -> Node:
        if self.accepts("{"):
            statements = []
            while not self.accepts("}"):
                statements.append(self.statement())
            return Node("block", tuple(statements))
        if self.accepts("if"):
            parts = self.operand(), self.statement(), self.statement() if self.accepts("else") else Node("block")
            return Node("if", parts)
        if self.words[self.at] in ("for", "SH_UNROLLED"):
            kind = "unrolled" if self.accepts("SH_UNROLLED") else "for"
            self.take("for"), self.take("(")
            return Node(kind, (self.statement(), self.ended(";"), self.ended(")"), self.statement()))
        if self.words[self.at] in ("static", "enum"):
            while self.take() != ";":
                pass
            return Node("block")
        is_constant = self.accepts("const")
        if self.words[self.at] in _TYPES:
            first, _, name = self.at, self.take(), self.take()
            value = [self.ended(";")] if self.take("=", ";") == "=" else []
            return self.node(first, "constant" if is_constant else "variable", *value, name=name)
        return Node("return" if self.accepts("return") else "do", (self.ended(";"),))

    def ended(self, end: str) -> Node:
        expression = self.expression()
        self.take(end)
        return expression

    def expression(self, least: int = 0) -> Node:
        first, left = self.at, self.operand()
        while (level := _PRECEDENCE.get(self.words[self.at], -1)) >= least:
            operator = self.take()
            middle = [self.ended(":")] if operator == "?" else []
            left = self.node(first, operator, left, *middle, self.expression(level + (not middle)))
        return left

    def listed(self, end: str) -> Iterator[Node]:
        while not self.accepts(end):
            yield self.expression()
            self.accepts(",")

    def operand(self) -> Node:
        first, word = self.at, self.take()
        if word == "(" and self.words[self.at] in _TYPES:
            self.take(), self.take(")")
            return self.node(first, "group", self.operand())
        if word == "(":
            return self.node(first, "group", self.ended(")"))
        if word == "{":
            return self.node(first, "list", *self.listed("}"))
        if word == ".":
            name, _ = self.take(), self.take("=")
            return self.node(first, "field", self.expression(), name=name)
        if word in ("-", "!", "~", "&"):
            return self.node(first, "unary", self.operand(), name=word)
        if not (word[0].isalnum() or word[0] in '_"'):
            raise _UnknownSyntaxError
        if self.accepts("("):
            return self.node(first, "call", *self.listed(")"), name=word)
        if self.accepts("++") or self.accepts("--"):
            return self.node(first, "step", name=word)
        return self.node(first, "word", name=word)
