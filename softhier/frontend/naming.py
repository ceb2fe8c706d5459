"""Gives the builder's numbered temporaries and variables names from the user's program."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import dace

from softhier.frontend.tensors.builder import builder
from softhier.ir.blocks import (
    Binder,
    Block,
    Blocks,
    Let,
    Statement,
)
from softhier.ir.identifiers import is_usable_in_c
from softhier.ir.indices import Symbol
from softhier.ir.program import Program, unused_array_name, unused_variable
from softhier.ir.rewriting import renamed_variables, with_accesses, with_statements
from softhier.ir.tasklets import FUNCTION_NAMES
from softhier.ir.values import Access
from softhier.ir.walking import accesses, nested, written_arrays
from softhier.sdfg.descriptors import array_descriptor
from softhier.sdfg.weights import Weights


def with_names(sdfg: dace.SDFG, program: Program, arguments: Sequence[str]) -> tuple[Blocks, Weights]:
    """Gives the temporaries and the variables the user's names where those are free, and declares the arrays.

    Returns the renamed blocks, and the values of a model's weights.
    """
    weights = Weights()
    storage = builder().storage
    used = dict.fromkeys([*(access.data for access in accesses(program.body)), *sorted(written_arrays(program.body))])
    interface = [
        name
        for name in storage
        if program.arrays[name].origin in ("argument", "result") and 0 not in storage[name].shape
    ]
    names = {name: name for name in (*interface, *(name for name in used if name not in storage))}
    taken = {*names, *arguments, *sdfg.symbols}
    temporaries = [name for name in used if name not in names]
    variables = _named_variables(
        program.body, taken | {storage[n].label for n in temporaries if storage[n].shape != (1,)}
    )
    taken |= {symbol.name for symbol in variables.values()}
    for name in sorted(temporaries, key=lambda name: not storage[name].is_named):
        label = re.sub(r"\W", "_", storage[name].label, flags=re.ASCII).strip("_") or "value"
        # Such a name would hide a function in DaCe's C++.
        is_usable = is_usable_in_c(label) and label not in FUNCTION_NAMES
        names[name] = unused_array_name(label if is_usable else f"the_{label}", taken)
        taken.add(names[name])
    for old, new in names.items():
        sdfg.arrays[new] = array_descriptor(new, program.arrays[old])
        if old in storage and (values := storage[old].constant) is not None:
            if storage[old].is_weight:
                weights[new] = values
            else:
                sdfg.add_constant(new, values, sdfg.arrays[new].clone())
    body = with_accesses(program.body, lambda access: Access(names[access.data], access.index))
    # DaCe shows a statement's name as the label of its map.
    body = with_statements(body, lambda statement: [replace(statement, name=f"write_{statement.target.data}")])
    return renamed_variables(body, variables), weights


def _named_variables(blocks: Iterable[Block], taken: set[str]) -> dict[Symbol, Symbol]:
    """Chooses a name for each variable. Loops that are not nested may share a name, but Lets never do."""
    names: dict[Symbol, Symbol] = {}
    reserved = set(taken)
    for let in (block for block in nested(blocks) if isinstance(block, Let)):
        names[let.variable] = _free_variable(let.variable, reserved)
        reserved.add(names[let.variable].name)

    def visit(block: Block, around: set[str]) -> None:
        own = block.variables if isinstance(block, Statement) else [block.variable] if isinstance(block, Binder) else []
        for symbol in own:
            if symbol in builder().labels and symbol not in names:
                names[symbol] = _free_variable(symbol, around)
            around = around | {names.get(symbol, symbol).name}
        for inner in getattr(block, "body", ()):
            visit(inner, around)

    for block in blocks:
        visit(block, reserved)
    return names


def _free_variable(symbol: Symbol, taken: set[str]) -> Symbol:
    label = builder().labels.get(symbol, "at")
    return unused_variable("step" if label == "_" else label if label.isascii() else "i", taken)
