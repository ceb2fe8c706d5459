"""Reads Python functions, with the meaning that Python and NumPy give them, into SDFGs."""

from softhier.frontend.program import PythonProgram, is_python_program

__all__ = ["PythonProgram", "is_python_program"]
