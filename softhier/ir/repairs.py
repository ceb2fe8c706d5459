"""Mends faults in the symbolic layer below us. Importing this module applies them, for the whole process.

They cannot be avoided from outside: users write these expressions, and DaCe rebuilds them whenever it loads a graph.
"""

import ast
import math
from typing import Any

import sympy
from dace import symbolic
from dace.frontend.python.astutils import ExtUnparser

# DaCe types a map's bounds through TypedConstant, whose key holds a type that has no order. sympy then fails to sort
# a sum with the same number in two terms, as ragged extents have. DaCe's own symbols use the type's name instead.
symbolic.TypedConstant._hashable_content = lambda self: (self.value, self.dtype.ctype)

_simplified_remainder = sympy.Mod.eval


def _remainder(cls: type, dividend: sympy.Expr, divisor: sympy.Expr) -> Any:
    """sympy 1.14 squares the inner remainder in `(3 * (x % 7)) % 4`, so such a product is left as it is."""
    if dividend.is_Mul and any(isinstance(factor, sympy.Mod) for factor in dividend.args):
        return None
    return _simplified_remainder(dividend, divisor)


sympy.Mod.eval = classmethod(_remainder)

_write_constant = ExtUnparser._Constant


def _constant(unparser: ExtUnparser, node: ast.Constant) -> None:
    """DaCe saves 1e999 as `inf`, which it then loads as a symbol that no nested SDFG is given."""
    if isinstance(node.value, float) and math.isinf(node.value):
        unparser.write("1e999" if node.value > 0 else "-1e999")
    else:
        _write_constant(unparser, node)


ExtUnparser._Constant = _constant
