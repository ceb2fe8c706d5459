import itertools
from collections.abc import Iterator
from dataclasses import replace

from softhier.ir.blocks import Barrier, Block, Blocks, Compound, Grant, Message, Pop, Push, Wait
from softhier.ir.checks import missing_step
from softhier.ir.indices import COL, ROW, substitute
from softhier.ir.program import Program
from softhier.ir.rewriting import tidied
from softhier.ir.target import Phase
from softhier.ir.walking import Path
from softhier.transformations.schedule.events import Events
from softhier.transformations.schedule.hazards import Hazards
from softhier.transformations.schedule.local_barriers import local_barrier, places_with_barriers
from softhier.transformations.step import Step

# The order of consecutive waits. The unit that computes is awaited last, so that its next job can start at once.
_ORDER = ["dma", None, "mover", "transposer", "vector", "mmu"]


class Synchronize(Step):
    """Inserts the waits, credits and barriers that the graph's dependences need, each as late as it can stand.

    Before, and after::

        for s in range(4):                      for s in range(4):
                                                    wait(dma);  wait(A_stream);  wait(mmu)
            mmu: C += A[s % 2] @ B[s % 2]           mmu: C += A[s % 2] @ B[s % 2]
                                                    grant(A_stream)
            push(A[s % 2]);  pop(A[(s + 1) % 2])    push(A[s % 2]);  pop(A[(s + 1) % 2])

    A barrier stands where two clusters may touch the same elements in HBM, and one of them writes. If both
    lie in one part of the mesh that kernels have been given, only that part meets.
    Where the clusters have buffers, their units and movers queue jobs, and follow one another by events instead.
    This is the last step: it needs the buffers' addresses, and no other step changes a synchronized graph.
    """

    name = "synchronize"
    looks_for = "anything to wait for"
    suits_tile_tasks = True
    follows_transfers = True

    def transform(self, program: Program) -> int:
        if reason := missing_step(program, until_synchronized=True):
            self.declined.append(reason)
            return 0
        program.body = tidied(_with_handshakes(program, program.body), {})
        hazards = Hazards(program)
        program.body = _with_waits(program.body, (), hazards, Events(program))
        if count := len(hazards.barriers) + sum(map(len, hazards.waits.values())):
            program.target.phase = Phase.FINISHED
        return count


def _with_handshakes(program: Program, blocks: Blocks) -> Blocks:
    """Tells each push where its tile lands, and puts an exchange's grants before its pushes, which wait for credits."""
    result: list[Block] = []
    for group in _exchanges(blocks):
        if not isinstance(group[0], Message):
            result += [
                replace(b, body=_with_handshakes(program, b.body)) if isinstance(b, Compound) else b for b in group
            ]
            continue
        pops = {pop.stream: pop for pop in group if isinstance(pop, Pop)}
        result += [
            Grant(**vars(pop)) for pop in pops.values() if program.streams[pop.stream].has_credits and not pop.combine
        ]
        result += [
            _with_landing(block, pops[block.stream]) if isinstance(block, Push) and not block.group else block
            for block in group
        ]
    return tuple(result)


def _exchanges(blocks: Blocks) -> Iterator[Blocks]:
    """Groups the blocks into exchanges, each of some pushes and then some pops. Any other block is a group alone."""
    start = 0
    for at, (before, block) in enumerate(itertools.pairwise((*blocks, None)), start=1):
        if not isinstance(before, Message) or not isinstance(block, Push | Pop if isinstance(before, Push) else Pop):
            yield blocks[start:at]
            start = at


def _with_landing(push: Push, pop: Pop) -> Push:
    names = {theirs.variable: ours.variable for theirs, ours in zip(pop.axes, push.axes, strict=True)}
    at_receiver = {ROW: push.peer[0], COL: push.peer[1], **names}
    return replace(push, landing=pop.tile.with_index(lambda index: substitute(index, at_receiver)))


def _with_waits(blocks: Blocks, outer: Path, hazards: Hazards, events: Events) -> Blocks:
    result: list[Block] = []
    for position, block in enumerate((*blocks, None)):
        path = (*outer, position)
        result += sorted(hazards.waits.get(path, ()), key=_order)
        result += [Barrier()] if (path, None) in hazards.barriers else []
        for place in (place for place in places_with_barriers(hazards.program) if (path, place) in hazards.barriers):
            result += local_barrier(hazards.program, place)
        if isinstance(block, Compound):
            block = replace(block, body=_with_waits(block.body, path, hazards, events))
        result += [*events.before[path], block, *events.after[path]] if block else []
    return tuple(result)


def _order(wait: Wait) -> tuple[int, str]:
    return _ORDER.index(wait.unit), wait.stream or ""
