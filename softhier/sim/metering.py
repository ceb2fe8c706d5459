"""Makes a kernel's index arithmetic take time, as it does on a control core.

Each statement and condition tells the simulator how many operators it has. Lines keep their numbers.
"""

import re

_LEAD = re.compile(r"^ +(?:if \(|const sh_int \w+ = |return |(?=sh_\w+\())", re.MULTILINE)  # of an expression
# A pop is no instruction, and the cost of an access to elements includes their address.
_FREE = re.compile(r"sh_(?:pop|store|assign|v(?!ector)\w+)\(")
_PUNCTUATION = re.compile(r"/\*.*?\*/|[(){},;]")
_OPERATOR = re.compile(r" (?:[-+*/%<>]|[<>=!]=|<<|&&|\|\|) ")
_PRODUCT = re.compile(r"(\w*) \* ")
_DIVISION = re.compile(r"\bsh_(?:div|mod)\(")
_CLAMP, _OPERATORS_IN_CLAMP = re.compile(r"\bsh_m(?:in|ax)\("), 3


def metered(code: str) -> str:
    pieces, done = [], 0
    for start in (lead.end() for lead in _LEAD.finditer(code)):
        if start < done:
            continue
        expression = code[start : _end_of_expression(code, start)]
        is_free = _FREE.match(expression) or not any(counts := _counts(expression))
        pieces += [code[done:start], expression if is_free else f"(sh_note_arithmetic{counts}, {expression})"]
        done = start + len(expression)
    return "".join([*pieces, code[done:]])


def _end_of_expression(code: str, start: int) -> int:
    depth = 0
    for mark in _PUNCTUATION.finditer(code, start):
        if not depth and mark[0] in ")},;":
            return mark.start()
        depth += (mark[0] in "({") - (mark[0] in ")}")
    return start


def _counts(expression: str) -> tuple[int, int, int]:
    """Plain operators, products that are no shifts, and divisions."""
    products = sum(not factor.isdigit() or int(factor).bit_count() > 1 for factor in _PRODUCT.findall(expression))
    operators = len(_OPERATOR.findall(expression)) + _OPERATORS_IN_CLAMP * len(_CLAMP.findall(expression))
    return operators - products, products, len(_DIVISION.findall(expression))
