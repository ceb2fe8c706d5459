"""Which of the program's kernels each line of the C works for."""

from collections import defaultdict
from collections.abc import Sequence

from softhier.ir.blocks import CONTROL, Barrier, Leaf, Message, Statement, Wait
from softhier.ir.program import Program
from softhier.ir.walking import accesses, leaves, statements

_OTHERS: dict[Leaf | None, int] = {Barrier(): -1, Wait("vector"): -2, Wait("mmu"): -2}  # as profile.c has them


def reported_kernels(program: Program) -> dict[str, Statement]:
    """By name, in the order of the program."""
    records, groups = program.target.kernels, defaultdict[str, dict[str, Statement]](dict)
    for statement in statements(program.body):
        if statement.grid and program.target.mapping_of(statement.name).dataflow:
            group = groups[records[statement.name].fused_with or statement.name]
            if statement.target != CONTROL or statement.name not in group:  # A kernel may look up its own bounds.
                group[statement.name] = statement
    # Fused kernels run in the order that overlaps best, so they are listed in that of their records.
    places = {name: at for at, name in enumerate(records)}
    return {name: group[name] for group in groups.values() for name in sorted(group, key=places.__getitem__)}


def reported_parts(program: Program) -> dict[str, list[str]]:
    """The kernels that run as one, by the first one's name."""
    parts = defaultdict(list)
    for name in reported_kernels(program):
        parts[program.target.kernels[name].part or name].append(name)
    return dict(parts)


def parts_of_kernels(program: Program) -> list[int]:
    numbers = {name: at + 1 for at, names in enumerate(reported_parts(program).values()) for name in names}
    return [numbers[name] for name in reported_kernels(program)]


def kernels_of_lines(program: Program, owners: Sequence[Leaf | None]) -> list[int]:
    """What only moves or prepares data counts for the kernel that it serves."""
    numbers = {name: at + 1 for at, name in enumerate(reported_kernels(program))}
    working = [leaf for leaf in leaves(program.body) if isinstance(leaf, Statement | Message)]
    buffers = {id(leaf): [a.data for a in accesses([leaf]) if program.in_l1(a)] for leaf in working}
    own = {id(leaf): numbers[leaf.name] for leaf in working if isinstance(leaf, Statement) and leaf.name in numbers}
    served: dict[str, int] = defaultdict(int)
    count = 0
    while count < len(own):
        count = len(own)
        for leaf in (leaf for leaf in working if id(leaf) in own):
            served |= {name: own[id(leaf)] for name in buffers[id(leaf)] if not served[name]}
        for leaf in (leaf for leaf in working if id(leaf) not in own):
            if number := next(filter(None, map(served.__getitem__, buffers[id(leaf)])), None):
                own[id(leaf)] = number
    return [own.get(id(leaf)) or _OTHERS.get(leaf, 0) for leaf in owners]
