"""The kernel tree, on which all steps work. docs/kernel-tree.md describes it."""

from softhier.ir.arrays import Array, Buffer, Stream, new_buffer, own
from softhier.ir.blocks import (
    CONTROL,
    Await,
    Axis,
    Barrier,
    Branch,
    Fused,
    Grant,
    Let,
    Loop,
    Pop,
    Push,
    Signal,
    Statement,
    Task,
    Wait,
    While,
)
from softhier.ir.indices import (
    ALWAYS,
    COL,
    ROW,
    ZERO,
    Condition,
    Index,
    compare,
    maximum,
    minimum,
    substitute,
)
from softhier.ir.nests import used_variables
from softhier.ir.operations import operate
from softhier.ir.program import Program
from softhier.ir.ranges import bounds
from softhier.ir.rewriting import rewrite, with_accesses, with_statements
from softhier.ir.target import KernelMapping, Phase
from softhier.ir.text import format_program
from softhier.ir.values import Access, Constant, Operation, Position, Read
from softhier.ir.walking import sites, statements

__all__ = [
    "ALWAYS",
    "COL",
    "CONTROL",
    "ROW",
    "ZERO",
    "Access",
    "Array",
    "Await",
    "Axis",
    "Barrier",
    "Branch",
    "Buffer",
    "Condition",
    "Constant",
    "Fused",
    "Grant",
    "Index",
    "KernelMapping",
    "Let",
    "Loop",
    "Operation",
    "Phase",
    "Pop",
    "Position",
    "Program",
    "Push",
    "Read",
    "Signal",
    "Statement",
    "Stream",
    "Task",
    "Wait",
    "While",
    "bounds",
    "compare",
    "format_program",
    "maximum",
    "minimum",
    "new_buffer",
    "operate",
    "own",
    "rewrite",
    "sites",
    "statements",
    "substitute",
    "used_variables",
    "with_accesses",
    "with_statements",
]
