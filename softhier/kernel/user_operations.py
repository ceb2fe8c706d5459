"""Lets users add element-wise operations to the vector units."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

import dace
import numpy as np
from dace.frontend.common import op_repository
from dace.frontend.python.newast import ProgramVisitor
from dace.frontend.python.replacements.ufunc import ufuncs

from softhier.errors import ArgumentError, UnsupportedError
from softhier.ir.operations import typed
from softhier.ir.target import UserOperation
from softhier.ir.tasklets import Parser, print_value
from softhier.ir.values import Access, Read, is_float
from softhier.sdfg.descriptors import dace_type
from softhier.sdfg.user_node import UserCall

Function = TypeVar("Function", bound=Callable[..., Any])
_MOST_PARAMETERS = 3  # as softhier.h has them


def vector_operation(*, c: str, cost: int) -> Callable[[Function], Function]:
    """Makes a function of one to three floating-point elements an operation that programs can call on arrays.

    `c` is an expression of its parameters, which are doubles; <math.h> is included. `cost` is the number of plain
    vector instructions that it takes. The function itself is the reference: assignments and one `return`, with
    arithmetic, NumPy's element-wise functions and `np.where`.
    """
    if not isinstance(c, str) or not c.strip():
        raise ArgumentError(f"c must be an expression in C, not {c!r}")
    if type(cost) is not int or not 0 < cost < 2**20:
        raise ArgumentError(f"the cost must be a positive number of instructions, not {cost!r}")

    def register(function: Function) -> Function:
        name, parameters = getattr(function, "__name__", ""), tuple(inspect.signature(function).parameters)
        if not all(word.isidentifier() and word.isascii() for word in (name, *parameters)):
            raise ArgumentError("a vector operation is a `def` whose name and parameters are plain ASCII")
        if not 0 < len(parameters) <= _MOST_PARAMETERS:
            raise ArgumentError(
                f"{name} has {len(parameters)} parameters, but a vector operation takes 1 to {_MOST_PARAMETERS}"
            )
        operation = UserOperation(parameters=parameters, c=c, cost=cost, reference=_reference(function, parameters))
        vars(function)["vector_operation"] = operation
        # So that the program's own `to_sdfg()` knows it too.
        for spelling in (name, f"{function.__module__}.{name}"):
            op_repository.replaces(spelling)(_replacement(name, operation))
        return function

    return register


class _AsTasklet(ast.NodeTransformer):
    """NumPy's functions as tasklets spell them."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = getattr(node.func, "attr", "")
        if name == "where" and len(node.args) == 3:
            return ast.IfExp(*node.args)
        if name not in ufuncs or len(node.args) != len(ufuncs[name]["inputs"]) or len(ufuncs[name]["outputs"]) != 1:
            return node
        given = dict(zip(ufuncs[name]["inputs"], node.args, strict=True))
        code = ast.parse(ufuncs[name]["code"].partition("=")[2].strip(), mode="eval").body
        return dace.frontend.python.astutils.ASTFindReplace(
            {key: f"({ast.unparse(value)})" for key, value in given.items()}
        ).visit(code)


def _reference(function: Callable[..., Any], parameters: tuple[str, ...]) -> str:
    inputs = {name: Read(Access(name, ()), "float64") for name in parameters}
    around = inspect.getclosurevars(function)
    numbers = {
        name: value for name, value in {**around.globals, **around.nonlocals}.items() if isinstance(value, int | float)
    }
    try:
        definition: Any = _AsTasklet().visit(ast.parse(textwrap.dedent(inspect.getsource(function)))).body[0]
        *lines, last = definition.body
        if not isinstance(last, ast.Return) or last.value is None:
            raise UnsupportedError("a function that does not end with `return`")
        parser = Parser((numbers | inputs).get)
        parser.run(lines)
        value = typed(parser.value(last.value), "float64")
    except (OSError, UnsupportedError) as error:
        raise ArgumentError(f"cannot take {function.__name__} as a reference: {error}") from None
    return print_value(value, {read.access: name for name, read in inputs.items()})


def _replacement(name: str, operation: UserOperation) -> Callable[..., str]:
    def add_map(visitor: ProgramVisitor, sdfg: dace.SDFG, state: dace.SDFGState, *given: object) -> str:
        if len(given) != len(operation.parameters):
            raise TypeError(f"{name} takes {len(operation.parameters)} arguments, not {len(given)}")
        arrays = [sdfg.arrays[found] for found in given if isinstance(found, str) and found in sdfg.arrays]
        dtype = np.result_type(*(array.dtype.type for array in arrays), 0.0)
        if not is_float(dtype.name):
            raise TypeError(f"{name} takes real numbers")
        rank = max((len(array.shape) for array in arrays), default=1)
        padded = [(*[1] * (rank - len(array.shape)), *array.shape) for array in arrays] or [(1,)]
        shape = [next((n for n in lengths if n != 1), 1) for lengths in zip(*padded, strict=True)]
        if any(n != 1 and str(n) != str(wanted) for own in padded for n, wanted in zip(own, shape, strict=True)):
            raise TypeError(f"the arguments of {name} do not broadcast together")
        result, _ = sdfg.add_transient(visitor.get_target_name(), shape, dace_type(dtype.name), find_new_name=True)

        def element(array: str) -> dace.Memlet:
            own = sdfg.arrays[array].shape
            point = ("0" if n == 1 else f"__i{at}" for at, n in enumerate(own, rank - len(own)))
            return dace.Memlet(f"{array}[{', '.join(point)}]")

        state = visitor._add_state(name)
        entry, end = state.add_map(name, {f"__i{at}": f"0:{n}" for at, n in enumerate(shape)})
        call = UserCall(name, inputs={f"__in{at}": None for at in range(len(given))}, outputs={"__out": None})
        call.definition = operation.model_dump_json()
        state.add_node(call)
        for at, found in enumerate(given):
            if isinstance(found, str) and found in sdfg.arrays:
                state.add_memlet_path(state.add_read(found), entry, call, dst_conn=f"__in{at}", memlet=element(found))
                continue
            number = state.add_tasklet("number", {}, {"__out": None}, f"__out = {found}")
            holder = state.add_access(
                sdfg.add_scalar("number", dace_type(dtype.name), transient=True, find_new_name=True)[0]
            )
            state.add_nedge(entry, number, dace.Memlet())
            state.add_edge(number, "__out", holder, None, element(holder.data))
            state.add_edge(holder, None, call, f"__in{at}", element(holder.data))
        state.add_memlet_path(call, end, state.add_write(result), src_conn="__out", memlet=element(result))
        return result

    return add_map
