"""Between a tasklet's Python code and its values."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from dace import symbolic

from softhier.errors import UnsupportedError
from softhier.ir.values import (
    COMPARISONS,
    REAL_FUNCTIONS,
    TYPES,
    Access,
    Constant,
    Operation,
    Position,
    Read,
    Value,
    cast,
    constant,
    is_float,
    size_of,
)

# A Python number has no type of its own: as in NumPy, it takes that of the other operand.
Operand = Value | int | float

_INFIX: dict[type, tuple[str, str]] = {
    ast.Add: ("add", "+"),
    ast.Sub: ("sub", "-"),
    ast.Mult: ("mul", "*"),
    ast.Div: ("div", "/"),
    ast.FloorDiv: ("floordiv", "//"),
    ast.Mod: ("mod", "%"),
    ast.Pow: ("pow", "**"),
    ast.BitAnd: ("and", "&"),
    ast.BitOr: ("or", "|"),
    ast.BitXor: ("xor", "^"),
    ast.LShift: ("shl", "<<"),
    ast.RShift: ("shr", ">>"),
    ast.Lt: ("lt", "<"),
    ast.LtE: ("le", "<="),
    ast.Gt: ("gt", ">"),
    ast.GtE: ("ge", ">="),
    ast.Eq: ("eq", "=="),
    ast.NotEq: ("ne", "!="),
}
_SIGNS = dict(_INFIX.values())
_FUNCTIONS = {name: name for name in (*REAL_FUNCTIONS, "abs", "min", "max", "pow")} | {
    "fabs": "abs",
    "Abs": "abs",
    "Min": "min",
    "Max": "max",
    "ceiling": "ceil",
    "Mod": "mod",
    "PyMod": "mod",
    "py_mod": "mod",
    "py_floor": "floordiv",
    "int_floor": "floordiv",
}
_CASTS = {name: name for name in TYPES} | {"bool_": "bool", "float": "float64", "int": "int64"}
_NUMBERS = {"inf": math.inf, "INFINITY": math.inf, "nan": math.nan, "NAN": math.nan, "pi": math.pi}


def parse_code(code: Sequence[ast.stmt], look_up: Callable[[str], Operand | None]) -> dict[str, Operand]:
    """The final value of each name that the code assigns to. `look_up` gives the values of all other names."""
    assigned: dict[str, Operand] = {}
    for line in code:
        if isinstance(line, ast.AugAssign):
            line = ast.Assign([line.target], ast.BinOp(line.target, line.op, line.value), lineno=0)
        match line:
            case ast.Assign(targets=[ast.Name(id=name)], value=right):
                assigned[name] = parse_expression(right, lambda key: assigned[key] if key in assigned else look_up(key))
            case _:
                raise UnsupportedError(f"`{ast.unparse(line).splitlines()[0]}` in a tasklet")
    return assigned


def parse_expression(
    node: ast.expr,
    look_up: Callable[[str], Operand | None],
    subscript: Callable[[ast.Subscript], Value] | None = None,
) -> Operand:
    def parse(part: ast.expr) -> Operand:
        return parse_expression(part, look_up, subscript)

    match node:
        case ast.Constant(value=bool() as truth):
            return Constant(truth, "bool")
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name) if (known := look_up(name)) is not None:
            return known
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in _NUMBERS:
            return _NUMBERS[name]
        case ast.Subscript() if subscript:
            return subscript(node)
        case ast.Subscript():
            raise UnsupportedError("an index that is computed from data")
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return parse(operand)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            value = parse(operand)
            return -value if isinstance(value, int | float) else operate("neg", value)
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return operate("not", parse(operand))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return operate("not", typed(parse(operand), "bool"))
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _INFIX:
            return operate(_INFIX[type(sign)][0], parse(left), parse(right))
        case ast.BoolOp(op=connective, values=terms):
            name = "and" if isinstance(connective, ast.And) else "or"
            return operate(name, *(typed(parse(term), "bool") for term in terms))
        case ast.IfExp(test, body, orelse):
            return select(parse(test), parse(body), parse(orelse))
        case ast.Call(ast.Name(id=name) | ast.Attribute(attr=name), arguments, []):
            return _call(name, [parse(argument) for argument in arguments])
    raise UnsupportedError(f"the expression `{ast.unparse(node)}`")


def _call(name: str, arguments: list[Operand]) -> Operand:
    if name in _CASTS and len(arguments) == 1:
        return typed(arguments[0], _CASTS[name])
    if name in _FUNCTIONS:
        is_unary = _FUNCTIONS[name] in (*REAL_FUNCTIONS, "abs")
        if is_unary == (len(arguments) == 1) and arguments:
            return operate(_FUNCTIONS[name], *arguments)
    raise UnsupportedError(f"the function {name}")


def typed(operand: Operand, dtype: str) -> Value:
    return constant(operand, dtype) if isinstance(operand, int | float) else cast(operand, dtype)


def _common_type(operands: Sequence[Operand]) -> str:
    # Indices are Python integers too, but wider than what an integer operand may be.
    has_reals = any(isinstance(item, float) or is_float(getattr(item, "dtype", "")) for item in operands)
    kinds: list[Any] = [
        0 if has_reals and isinstance(item, Position) else getattr(item, "dtype", item) for item in operands
    ]
    return np.result_type(*kinds).name


def select(condition: Operand, chosen: Operand, other: Operand) -> Value:
    dtype = _common_type([chosen, other])
    return Operation("select", (typed(condition, "bool"), typed(chosen, dtype), typed(other, dtype)), dtype)


def operate(name: str, *operands: Operand) -> Value:
    """The operation on operands of one type, which is found as DaCe's C++ finds it."""
    if len(operands) > 2:
        return operate(name, operate(name, *operands[:-1]), operands[-1])
    dtype = _common_type(operands)
    if name == "div" and not is_float(dtype):
        raise UnsupportedError("`/` on two integers in a tasklet, where Python and DaCe's C++ disagree,")
    if name in REAL_FUNCTIONS and not is_float(dtype):
        dtype = "float64"
    is_logical = dtype == "bool" and name in ("and", "or", "xor", "not")
    if not is_float(dtype) and not is_logical and size_of(dtype) < 4:
        dtype = "int32"
    values = tuple(typed(operand, dtype) for operand in operands)
    if name == "pow" and isinstance(values[1], Constant) and values[1].number == 2:
        return Operation("mul", (values[0], values[0]), dtype)
    return Operation(name, values, "bool" if name in COMPARISONS else dtype)


def print_value(value: Value, connectors: Mapping[Access, str]) -> str:
    """Python code that `parse_expression` reads back as the same value, and that DaCe can compile."""
    match value:
        case Read(access):
            return connectors[access]
        case Constant(number, dtype):
            return repr(number) if dtype == "bool" else f"dace.{dtype}({_spell(number, dtype)})"
        case Position(index):
            return f"dace.int64({symbolic.symstr(index)})"
    operands = [print_value(operand, connectors) for operand in value.operands]
    if value.name == "cast":
        return f"dace.{'bool_' if value.dtype == 'bool' else value.dtype}({operands[0]})"
    if value.name == "select":
        return f"({operands[1]} if {operands[0]} else {operands[2]})"
    if value.name == "not" and value.dtype == "bool":
        return f"(not {operands[0]})"
    if value.name in ("neg", "not"):
        text = f"({'-' if value.name == 'neg' else '~'}{operands[0]})"
    elif value.name in _SIGNS:
        text = f"({operands[0]} {_SIGNS[value.name]} {operands[1]})"
    else:
        text = f"{value.name}({', '.join(operands)})"
    is_promoted = "int" in value.dtype and size_of(value.dtype) < 4
    return f"dace.{value.dtype}({text})" if is_promoted else text


def _spell(number: float | int, dtype: str) -> str:
    if not is_float(dtype):
        return repr(number)
    return str(np.dtype(dtype).type(number)).replace("inf", "INFINITY").replace("nan", "NAN")
