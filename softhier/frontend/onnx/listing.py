"""The manual's list of operators, made from their table."""

import inspect
import sys

from softhier.frontend.listing import listed
from softhier.frontend.onnx import operators
from softhier.frontend.onnx.definitions import CONTROL_FLOW

_HEAD = """# Operators

A [model](models.md) may use these operators of ONNX. It may also use its own functions, and the operators that ONNX
defines by others, such as `Attention`. An attribute or a type that is not supported is refused by name. This page is
generated: `pytest tests/test_docs.py --update-golden` writes it anew.
"""


def operator_list() -> str:
    rows = {"Control flow.": set(CONTROL_FLOW)}
    for name, operator in operators.OPERATORS.items():
        topic = str(inspect.getdoc(sys.modules[f"{operators.__name__}.{operator.topic}"]))
        rows.setdefault(topic.partition(".")[0] + ".", set()).add(name)
    table = [f"| {topic} | {listed(names)} |" for topic, names in sorted(rows.items())]
    return "\n".join([_HEAD, "| Kind | Operators |", "| --- | --- |", *table, ""])
