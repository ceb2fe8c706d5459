"""Reads the view of an SDFG, whether DaCe's front end, a user or one of our passes made it."""

import contextlib
import copy

import dace
import sympy
from dace import data

from softhier.errors import UnsupportedError
from softhier.ir.blocks import statements
from softhier.ir.complex_parts import split_complex
from softhier.ir.defining import first_values
from softhier.ir.notes import constant_arrays
from softhier.ir.program import RESERVED_NAMES, Program
from softhier.ir.reading.control import read_sdfg
from softhier.ir.reading.scope import Scope, Shared, VariableError
from softhier.ir.reading.sources import source_of
from softhier.ir.storage import KEPT
from softhier.ir.target import target_of

__all__ = ["read_program"]


def read_program(sdfg: dace.SDFG) -> Program:
    """Raises UnsupportedError, with the source line, for a construct that the view cannot express."""
    variables: set[tuple[int, str]] = set()
    while True:
        with contextlib.suppress(VariableError):
            return _read(sdfg, Shared(variables))


def _read(sdfg: dace.SDFG, shared: Shared) -> Program:
    program = Program(target=target_of(sdfg), name=sdfg.name, arrays={})
    if taken := RESERVED_NAMES & {*sdfg.arrays, *program.target.sizes}:
        raise UnsupportedError(f"softhier needs the name {min(taken)} for itself: rename it in the program")
    sizes = {name: sympy.Integer(value) for name, value in program.target.sizes.items()}
    scope = Scope(program, sdfg, source_of(sdfg), shared, indices=sizes)
    for name, descriptor in sdfg.arrays.items():
        if not isinstance(descriptor, data.View):
            program.arrays[name] = copy.deepcopy(descriptor)
            scope.arrays[name] = name
    for name in [name for name, array in program.arrays.items() if array.transient and array.free_symbols]:
        scope.declare_temporary(name, program.arrays.pop(name))
    scope.declare_constants()
    for name in constant_arrays(sdfg):
        program.arrays[name].location[KEPT] = "yes"
    program.body = read_sdfg(scope)
    for statement in statements(program.body):
        if statement.grid is None and statement.target.data in shared.masked:
            shared.masked.remove(statement.target.data)
            program.body = (*first_values(program, statement.target.data, statement), *program.body)
    split_complex(program)
    return program
