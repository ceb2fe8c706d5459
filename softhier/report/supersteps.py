"""Which tiles go where in each superstep, found by following the graph's loops without data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from softhier.ir.arrays import SLOT
from softhier.ir.blocks import Binder, Blocks, Branch, Compound, Fused, Loop, Pop, Push, Statement, Task
from softhier.ir.indices import COL, ONE, ROW, Expression, Symbol
from softhier.ir.program import Program
from softhier.ir.ranges import evaluate
from softhier.ir.values import Access
from softhier.ir.walking import statements

_MOST_FRAMES, _MOST_ENTRIES, _MOST_VISITS = 200, 150_000, 20_000
_MOST_LABELLED = 64  # clusters


@dataclass
class Frame:
    """Transfers are by array, and clusters are numbered row-major."""

    label: str = ""
    loads: dict[str, set[int]] = field(default_factory=dict)
    stores: dict[str, set[int]] = field(default_factory=dict)
    sends: dict[str, set[tuple[int, int]]] = field(default_factory=dict)
    kernels: dict[str, set[int]] = field(default_factory=dict)
    tiles: dict[int, list[str]] = field(default_factory=dict)  # that each cluster computes with
    largest: dict[tuple[str, int, int], int] = field(default_factory=dict)  # load into each buffer, slot and cluster

    @property
    def size(self) -> int:
        return sum(len(own) for table in (self.loads, self.stores, self.sends, self.kernels) for own in table.values())


class _EnoughError(Exception):
    """The frames so far fill the page."""


class Supersteps:
    """An iteration of a loop that computes is one. Where data decides, a loop is followed once."""

    def __init__(self, program: Program) -> None:
        self._program, self.frames, self._open, self._visits = program, list[Frame](), Frame(), 0
        self._rows, self._cols = np.indices(program.machine.mesh.shape).reshape(2, -1)
        self._origins: dict[str, str] = {}  # the array that each buffer holds tiles of
        self._held: dict[tuple[str, int, int], str] = {}  # the tile in each buffer, slot and cluster
        self._travelling: dict[tuple[str, int], str] = {}  # by stream and receiver
        try:
            self._follow(program.body, {})
            self._close({})
            self.is_complete = True
        except _EnoughError:
            self.is_complete = False

    def _close(self, turns: Mapping[Symbol, int]) -> None:
        if self._open.size:
            if len(self.frames) >= _MOST_FRAMES or sum(frame.size for frame in self.frames) > _MOST_ENTRIES:
                raise _EnoughError
            self._open.label = ", ".join(f"{name} = {value}" for name, value in turns.items()) or "outside the loops"
            self.frames.append(self._open)
            self._open = Frame()

    def _at(self, expression: Expression, turns: Mapping[Symbol, object]) -> np.ndarray:
        return np.broadcast_to(evaluate(expression, {**turns, ROW: self._rows, COL: self._cols}), self._rows.shape)

    def _follow(self, blocks: Blocks, turns: Mapping[Symbol, int], in_task: bool = False) -> None:
        for block in blocks:
            self._visits += 1
            if self._visits > _MOST_VISITS:
                raise _EnoughError
            if isinstance(block, Branch):
                if in_task or self._at(block.condition, turns)[0]:
                    self._follow(block.body, turns, in_task)
            elif isinstance(block, Task | Fused):
                self._follow(block.body, turns, in_task=True)
                self._close(turns)
            elif isinstance(block, Binder):
                self._follow_loop(block, turns, in_task)
            elif isinstance(block, Statement | Push | Pop):
                self._note(block, turns)

    def _follow_loop(self, loop: Binder, turns: Mapping[Symbol, int], in_task: bool) -> None:
        start, stop = (int(self._at(end, turns)[0]) for end in (loop.start, loop.stop))
        own = statements(loop.body)
        moves_tiles = not own or any(statement.unit == "dma" for statement in own) or not all(map(_is_local, loop.body))
        is_followed = isinstance(loop, Loop) and not in_task and moves_tiles
        has_steps = is_followed and any(statement.unit != "dma" for statement in own)
        if has_steps:
            self._close(turns)
        for value in range(start, stop, loop.step) if is_followed and isinstance(loop, Loop) else [start]:
            self._follow(loop.body, {**turns, loop.variable: value}, in_task)
            if has_steps:
                self._close({**turns, loop.variable: value})

    def _note(self, leaf: Statement | Push | Pop, turns: Mapping[Symbol, int]) -> None:
        (height, width), corner = leaf.grid or (0, 0), {**turns, **{axis.variable: 0 for axis in leaf.axes}}
        happens = (self._rows < height) & (self._cols < width) & self._at(leaf.when, turns)
        for axis in leaf.axes:
            happens = happens & (self._at(axis.stop, corner) > 0)
        if not (clusters := np.flatnonzero(happens).tolist()):
            return
        if isinstance(leaf, Statement):
            self._note_work(leaf, corner, clusters)
        else:
            self._note_message(leaf, corner, clusters)

    def _places(self, access: Access, turns: Mapping[Symbol, int], clusters: list[int]) -> list[tuple[str, int, int]]:
        if len(self._rows) > _MOST_LABELLED:
            return []
        slots = self._at(access.index[SLOT], turns)
        return [(access.data, int(slots[cluster]), cluster) for cluster in clusters]

    def _note_work(self, statement: Statement, turns: Mapping[Symbol, int], clusters: list[int]) -> None:
        frame, target = self._open, statement.target
        far = next((access for access in statement.accesses if not self._program.in_l1(access)), None)
        if far is target:
            frame.stores.setdefault(target.data, set()).update(clusters)
        elif far:
            frame.loads.setdefault(far.data, set()).update(clusters)
            self._origins[target.data], corners = far.data, np.transpose([self._at(at, turns) for at in far.index])
            sizes = np.prod([self._at(ONE, turns), *(self._at(axis.stop, turns) for axis in statement.axes)], axis=0)
            for place in self._places(target, turns, clusters):
                if sizes[place[2]] > frame.largest.get(place, 0):  # Smaller loads are a block's borders.
                    frame.largest[place] = sizes[place[2]]
                    self._held[place] = f"{far.data}[{','.join(map(str, corners[place[2]]))}]"
        elif self._program.target.mapping_of(statement.name).dataflow:
            frame.kernels.setdefault(statement.name, set()).update(clusters)
            for place in (found for read in statement.reads for found in self._places(read, turns, clusters)):
                if (tile := self._held.get(place)) and tile not in frame.tiles.setdefault(place[2], []):
                    frame.tiles[place[2]].append(tile)
        elif len(statement.reads) == 1:  # A move or a packing passes its tile on.
            ends = (self._places(access, turns, clusters) for access in statement.accesses)
            self._held |= {new: self._held[old] for new, old in zip(*ends, strict=True) if old in self._held}

    def _note_message(self, message: Push | Pop, turns: Mapping[Symbol, int], clusters: list[int]) -> None:
        held = {place[2]: place for place in self._places(message.tile, turns, clusters)}
        is_whole = len(message.axes) == 1 and not message.combine  # A halo leaves the block what it is.
        if isinstance(message, Pop):
            for cluster, place in held.items():
                if is_whole and (tile := self._travelling.pop((message.stream, cluster), None)):
                    self._held[place] = tile
            return
        peers = self._at(message.peer[0], turns) * self._program.machine.mesh.x + self._at(message.peer[1], turns)
        sends = self._open.sends.setdefault(self._origins.get(message.tile.data, message.tile.data), set())
        for sender in clusters:
            receivers = [int(peers[sender])]
            if message.group and not message.combine:
                rows, cols = (
                    (at ^ at[sender]) & mask for at, mask in zip((self._rows, self._cols), message.group, strict=True)
                )
                receivers = [cluster for cluster in np.flatnonzero((rows | cols) == 0).tolist() if cluster != sender]
            sends.update((sender, receiver) for receiver in receivers)
            if is_whole and isinstance(message.tile.index[-1], Symbol) and held.get(sender) in self._held:
                self._travelling |= {(message.stream, receiver): self._held[held[sender]] for receiver in receivers}


def _is_local(block: object) -> bool:
    if isinstance(block, Compound):
        return all(map(_is_local, block.body))
    return not isinstance(block, Push | Pop)
