"""Finds the parts of an SDFG that a changed program still holds as they were, so that their nodes can stay."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import dace
from dace import data
from dace.sdfg import nodes, utils
from dace.sdfg.graph import MultiConnectorEdge
from dace.sdfg.state import ControlFlowBlock, StateSubgraphView

from softhier.ir.blocks import Binder, Block, Blocks, Compound, Task
from softhier.ir.indices import Index, Symbol, variable
from softhier.ir.program import Program
from softhier.ir.walking import Path, accesses
from softhier.sdfg.descriptors import type_of


@dataclass(frozen=True, eq=False)
class Piece:
    """A part of the graph, with the blocks that it was read as.

    The part is a whole `block`, or one `node` of a state.
    """

    blocks: Blocks
    block: ControlFlowBlock
    node: nodes.Node | None
    names: Mapping[str, Index]  # what the graph's symbols stood for there
    copies: Sequence[MultiConnectorEdge] = ()  # the edges that copy, if the node is an access node

    @functools.cached_property
    def subgraph(self) -> tuple[list[nodes.Node], list[MultiConnectorEdge]] | None:
        """The nodes and edges of a node's piece: its scope, and the access nodes and views around that.

        This is None if the node is tied directly to other computing nodes.
        """
        state, own = self.block, [] if self.copies else [self.node]
        if isinstance(self.node, nodes.EntryNode):
            own = state.scope_subgraph(self.node).nodes()
        inner = set(own)
        edges = [*self.copies] or [
            edge
            for edge in dict.fromkeys(state.all_edges(*own))
            if not edge.data.is_empty() or {edge.src, edge.dst} <= inner
        ]
        for edge in edges:  # The list grows by the edges that lead from views to their arrays.
            for end in (end for end in (edge.src, edge.dst) if end not in inner):
                if not isinstance(end, nodes.AccessNode):
                    return None
                inner.add(end)
                own.append(end)
                if isinstance(end.desc(state.sdfg), data.View):
                    edges += [view for view in [utils.get_view_edge(state, end)] if view not in edges]
        return own, edges

    @functools.cached_property
    def data(self) -> set[str]:
        """The names of the arrays and views that the piece needs."""
        if self.node:
            own = self.subgraph[0] if self.subgraph else []
            return {node.data for node in own if isinstance(node, nodes.AccessNode)}
        states = [self.block] if isinstance(self.block, dace.SDFGState) else self.block.states()
        tested = {name for name in self.symbols if name in self.block.sdfg.arrays}
        return tested | {node.data for state in states for node in state.data_nodes()}

    @functools.cached_property
    def symbols(self) -> set[str]:
        if self.node:
            return StateSubgraphView(self.block, self.subgraph[0] if self.subgraph else []).free_symbols
        return set(self.block.free_symbols)

    @property
    def elements(self) -> list[object]:
        """The piece's node, or its block with all blocks and nodes inside.

        No two reused pieces may share an element.
        """
        if self.node:
            return [self.node]
        blocks = (
            [self.block]
            if isinstance(self.block, dace.SDFGState)
            else [self.block, *self.block.all_control_flow_blocks()]
        )
        return [*blocks, *(node for block in blocks if isinstance(block, dace.SDFGState) for node in block.nodes())]


class Reuse:
    """Chooses the pieces to reuse, the largest kinds first. `at` has each piece, by the path of its first block."""

    def __init__(self, sdfg: dace.SDFG, pieces: Iterable[Piece], program: Program) -> None:
        self._sdfg, self._program, self._taken = sdfg, program, set[int]()
        self.at: dict[Path, Piece] = {}
        self._covered: set[Path] = set()
        for is_of_kind in _KINDS:
            candidates = defaultdict(list)
            for piece in filter(is_of_kind, pieces):
                candidates[piece.blocks[0]].append(piece)
            if candidates:
                self._match(candidates, program.body, (), frozenset())

    @property
    def hidden_arrays(self) -> set[str]:
        """The temporaries that the reader made up inside the reused pieces. The graph must not declare them."""
        return {name for piece in self.at.values() for name in self._invented(piece)}

    def _invented(self, piece: Piece) -> Counter[str]:
        return Counter(access.data for access in accesses(piece.blocks) if access.data not in self._sdfg.arrays)

    def _match(
        self, candidates: Mapping[Block, list[Piece]], blocks: Blocks, outer: Path, around: frozenset[Symbol]
    ) -> None:
        for position, block in enumerate(blocks):
            if (path := (*outer, position)) in self._covered:
                continue
            for piece in candidates.get(block, ()):
                paths = [(*outer, position + at) for at in range(len(piece.blocks))]
                is_here = blocks[position : position + len(piece.blocks)] == piece.blocks
                if is_here and self._covered.isdisjoint(paths) and self._can_stay(piece, around):
                    self.at[path] = piece
                    self._covered.update(paths)
                    self._taken.update(map(id, piece.elements))
                    break
            else:
                if isinstance(block, Compound) and not isinstance(block, Task):
                    inner = around | {block.variable} if isinstance(block, Binder) else around
                    self._match(candidates, block.body, path, inner)

    def _can_stay(self, piece: Piece, around: frozenset[Symbol]) -> bool:
        sdfg, program = self._sdfg, self._program
        if not self._taken.isdisjoint(map(id, piece.elements)) or (piece.node and not piece.subgraph):
            return False
        for name in piece.symbols - sdfg.arrays.keys() - sdfg.constants_prop.keys():
            if piece.names.get(name) is not variable(name) or variable(name) not in around:
                return False
        for name, count in self._invented(piece).items():
            if program.uses.counts[name] != count or program.arrays[name].offset is not None:
                return False
        return all(map(self._is_declared_alike, piece.data))

    def _is_declared_alike(self, name: str) -> bool:
        old, new = self._sdfg.arrays[name], self._program.arrays.get(name)
        if isinstance(old, data.View):
            return new is None
        return name in self._program.streams or (
            new is not None and (type_of(old), old.shape) == (new.dtype, new.shape)
        )


_KINDS: tuple[Callable[[Piece], bool], ...] = (
    lambda piece: not isinstance(piece.block, dace.SDFGState),
    lambda piece: isinstance(piece.block, dace.SDFGState) and not piece.node,
    lambda piece: piece.node is not None,
)
