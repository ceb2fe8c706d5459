"""Puts kernels next to one another if they could be fused."""

import itertools
from collections.abc import Iterator

import networkx as nx

from softhier.ir.blocks import Blocks, Statement
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges
from softhier.ir.walking import accesses, statements, written_arrays
from softhier.transformations.bsp.subgraphs import fills
from softhier.transformations.fusion.chain import UNRELATED, conflicts
from softhier.transformations.fusion.directions import directions_of

_MOST_PIECES = 32  # in a group, which bounds the time for choosing and the length of a loop's code


def pieces_of(blocks: Blocks) -> Iterator[Blocks]:
    """One block each, but a reduction keeps its fill."""
    at = 0
    while at < len(blocks):
        first, *following = blocks[at : at + 2]
        length = 2 if following and isinstance(first, Statement) and fills(first, following[0]) else 1
        yield blocks[at : at + length]
        at += length


def groups_of(program: Program, blocks: Blocks, ranges: Ranges, reasons: dict[str, str]) -> list[list[Blocks]]:
    """The same pieces in an order that keeps every dependence. Producers of the largest arrays are joined first.

    `reasons` is told, by name, which statements cannot join their producers.
    """
    pieces = list(pieces_of(blocks))
    graph, flows = nx.DiGraph(), []
    graph.add_nodes_from(range(len(pieces)))
    for (first, producer), (second, consumer) in itertools.combinations(enumerate(pieces), 2):
        if conflicts(producer, consumer):
            graph.add_edge(first, second)
            handed = written_arrays(producer) & {access.data for access in accesses(consumer)}
            flows += [(-program.arrays[name].size, first, second) for name in handed]

    members = {number: [number] for number in graph}
    leader = {number: number for number in graph}
    for _, *ends in sorted(flows) * 2:  # A join may make way for one that was refused.
        first, second = (leader[end] for end in ends)
        if first == second or len(joined := sorted(members[first] + members[second])) > _MOST_PIECES:
            continue
        if len(members[first]) == 1 and not any(statement.axes for statement in statements(pieces[first])):
            continue  # A single value that comes from elsewhere has no rows to share.
        if any(other != second and nx.has_path(graph, other, second) for other in graph.successors(first)):
            continue
        if directions_of(program, tuple(block for number in joined for block in pieces[number]), ranges).are_related:
            nx.contracted_nodes(graph, first, second, self_loops=False, copy=False)
            members[first] = joined
            leader |= dict.fromkeys(joined, first)
        else:
            reasons.setdefault(statements(pieces[ends[1]])[-1].name, UNRELATED)
    order = nx.lexicographical_topological_sort(graph, key=lambda number: members[number][-1])
    return [[pieces[number] for number in members[first]] for first in order]
