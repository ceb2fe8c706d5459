"""Reads the view of an SDFG, whether DaCe's front end, a user or one of our passes made it."""

import copy

import dace
import sympy
from dace import data

from softhier.errors import UnsupportedError
from softhier.ir.program import RESERVED_NAMES, Program
from softhier.ir.reading.control import read_sdfg
from softhier.ir.reading.scope import Scope
from softhier.ir.reading.sources import source_of
from softhier.ir.target import target_of

__all__ = ["read_program"]


def read_program(sdfg: dace.SDFG) -> Program:
    """Raises UnsupportedError, with the source line, for a construct that the view cannot express."""
    program = Program(target=target_of(sdfg), name=sdfg.name, arrays={})
    if taken := RESERVED_NAMES & {*sdfg.arrays, *program.target.sizes}:
        raise UnsupportedError(f"softhier needs the name {min(taken)} for itself: rename it in the program")
    sizes = {name: sympy.Integer(value) for name, value in program.target.sizes.items()}
    scope = Scope(program, sdfg, source=source_of(sdfg), indices=sizes)
    for name, descriptor in sdfg.arrays.items():
        if not isinstance(descriptor, data.View):
            program.arrays[name] = copy.deepcopy(descriptor)
            scope.arrays[name] = name
    scope.declare_constants()
    program.body = read_sdfg(scope)
    return program
