"""Prints a finished SDFG as C99 against softhier.h. Every decision has been made in the graph."""

from softhier.codegen.emitter import generate_c

__all__ = ["generate_c"]
