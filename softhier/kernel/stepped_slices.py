"""Rewrites the slices that DaCe's front end gets wrong: it cannot go backwards, and `x[::2] += y` loses its step."""

import ast
from collections.abc import Callable
from typing import Any

FLIP = "softhier_flip"  # np.flip as a method, since the program need not have a name for NumPy


def with_flips(function_to_ast: Callable[[Any], tuple[Any, ...]]) -> Callable[[Any], tuple[Any, ...]]:
    def parse(function: Any) -> tuple[Any, ...]:
        tree, *rest = function_to_ast(function)
        return _Flips().visit(tree), *rest

    return parse


def _number(node: ast.expr | None) -> int | None:
    try:
        value = ast.literal_eval(node or ast.Constant(None))
    except ValueError:
        return None
    return value if isinstance(value, int) else None


def _parts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _goes_back(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) and (_number(part.step) or 0) < 0


def _is_reversed(node: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) and any(map(_goes_back, _parts(node)))


def _forwards(node: ast.Subscript) -> tuple[list[int], str]:
    """The axes to flip, and the subscript that then selects the same: `x[a:b:-s]` is `flip(x)[~a:~b:s]`."""
    axes, texts, parts = [], [], _parts(node)
    for at, part in enumerate(parts):
        texts.append(ast.unparse(part))
        if isinstance(part, ast.Slice) and _goes_back(part):
            before, after = ([p for p in side if ast.unparse(p) != "None"] for side in (parts[:at], parts[at:]))
            axes.append(-len(after) if "..." in map(ast.unparse, before) else len(before))
            last = f"{ast.unparse(node.value)}.shape[{axes[-1]}] - 1"
            ends = (
                "" if end is None else f"{last} - ({ast.unparse(end)})" if (known := _number(end)) is None else ~known
                for end in (part.lower, part.upper)
            )
            texts[-1] = f"{':'.join(map(str, ends))}:{-(_number(part.step) or 0)}"
    return axes, ", ".join(texts)


def _parsed(code: str, like: ast.AST) -> list[Any]:
    lines = ast.parse(code).body
    for part in (part for line in lines for part in ast.walk(line)):
        ast.copy_location(part, like)
    return lines


class _Flips(ast.NodeTransformer):
    """A flip is a copy. So where the slice would live on as a view, it is left to DaCe to refuse."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not _is_reversed(node) or not isinstance(node.ctx, ast.Load) or getattr(node.value, "attr", "") == "map":
            return node
        axes, subscript = _forwards(node)
        return _parsed(f"({ast.unparse(node.value)}).{FLIP}({axes})[{subscript}]", node)[0].value

    def visit_Call(self, node: ast.Call) -> ast.AST:
        may_write = isinstance(node.func, ast.Name) or any(keyword.arg == "out" for keyword in node.keywords)
        return (
            node
            if may_write and any(map(_is_reversed, (*node.args, *(k.value for k in node.keywords))))
            else self.generic_visit(node)
        )

    def visit_Assign(self, node: ast.Assign) -> Any:
        if any(not isinstance(target, ast.Subscript) for target in node.targets) and _is_reversed(node.value):
            return node
        return self._assigned(node, node.targets[0]) if len(node.targets) == 1 else self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Subscript) or not any(getattr(p, "step", None) for p in _parts(node.target)):
            return self.generic_visit(node)
        (plain,) = _parsed(
            f"{ast.unparse(node.target)} = {ast.unparse(ast.BinOp(node.target, node.op, node.value))}", node
        )
        return self.visit(plain)

    def _assigned(self, node: ast.Assign, target: ast.expr) -> Any:
        if not isinstance(target, ast.Subscript) or not _is_reversed(target):
            return self.generic_visit(node)
        node.value = self.visit(node.value)
        (axes, subscript), array, held = (
            _forwards(target),
            ast.unparse(target.value),
            f"flipped_{node.lineno}_{node.col_offset}",
        )
        update = f"{held}[{subscript}] = {ast.unparse(node.value)}"
        return _parsed(f"{held} = {array}.{FLIP}({axes})\n{update}\n{array}[:] = {held}.{FLIP}({axes})", node)
