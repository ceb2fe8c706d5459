"""`verify` must notice when a tile, a term or a message is dropped from a finished kernel."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest

import softhier
from softhier.errors import SimulationError
from softhier.ir.blocks import Loop, Pop, Push, Statement
from softhier.ir.indices import COL, ROW, equal, maximum
from softhier.ir.rewriting import with_leaves
from softhier.ir.values import Operation
from softhier.ir.walking import leaves, nested
from softhier.sdfg.converter import write_program
from softhier.sdfg.reading import read_program

from helpers import machine

FUNCTIONS = {
    "product": lambda a, b: a @ b,
    "layer": lambda a, b: np.maximum(a @ b + b[0], 0),
    "sums": lambda a, b: (a * b.T).sum(axis=1),
    "stencil": lambda a, b: a[1:-1, 2:] + a[1:-1, :-2] + a[2:, 1:-1] + a[:-2, 1:-1],
}
ELSEWHERE = ~(equal(ROW, 0) & equal(COL, 0))


def without_a_term(leaf):
    """A sum lacks its last term, or an expression its last operand."""
    if isinstance(leaf, Statement) and leaf.combine == "add" and leaf.reduced_axes:
        last = leaf.reduced_axes[-1]
        return replace(leaf, axes=tuple(replace(a, stop=maximum(a.stop - 1, 0)) if a is last else a for a in leaf.axes))
    if isinstance(leaf, Statement) and isinstance(leaf.value, Operation) and leaf.value.name == "add":
        return replace(leaf, value=leaf.value.operands[0])
    return None


def without_a_tile(leaf):
    """One cluster skips a computation."""
    is_computation = isinstance(leaf, Statement) and leaf.unit in ("mmu", "vector") and leaf.reads
    return replace(leaf, when=leaf.when & ELSEWHERE) if is_computation else None


def mutants(body):
    """Changed bodies. A message is dropped at both its ends, so that nothing deadlocks."""
    for old in leaves(body):
        for new in filter(None, (without_a_term(old), without_a_tile(old))):
            yield with_leaves(body, lambda leaf, old=old, new=new: [new if leaf is old else leaf])
    for stream in sorted({leaf.stream for leaf in leaves(body) if isinstance(leaf, Push | Pop)}):
        yield with_leaves(body, lambda leaf, stream=stream: [] if getattr(leaf, "stream", None) == stream else [leaf])
    for loop in nested(body):
        if type(loop) is Loop and any(loop is block for block in body) and loop.stop - loop.start > loop.step:
            yield tuple(replace(block, stop=block.stop - block.step) if block is loop else block for block in body)


@pytest.mark.thorough
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("arch", "dtype"), [("softhier-4x4", "float16"), ("generic-4x4", "float32"), ("generic-4x4", "float16")]
)
def test_every_mutant_is_caught(name, arch, dtype):
    rng, function = random.Random(name + arch + dtype), FUNCTIONS[name]
    rows, depth = rng.randint(20, 40), rng.randint(1500, 3000)
    kernel = softhier.compile(function, machine(arch))
    kernel(np.ones((rows, depth), dtype), np.ones((depth, rows), dtype))
    softhier.verify(function, kernel)
    bodies, by_values = list(mutants(read_program(kernel.sdfg).body)), 0
    for body in rng.sample(bodies, min(len(bodies), 6)):
        sdfg = copy.deepcopy(kernel.sdfg)
        write_program(sdfg, replace(read_program(sdfg), body=body))
        with pytest.raises((softhier.MismatchError, SimulationError)) as caught:
            softhier.verify(function, sdfg)
        by_values += caught.type is softhier.MismatchError
    assert by_values, "The simulator's own checks stopped every mutant, so the comparison was not tested."
