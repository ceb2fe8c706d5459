from softhier.ir.blocks import Block, Leaf, Statement
from softhier.ir.layout import aligned
from softhier.ir.memories import is_copy, on_its_engine
from softhier.ir.program import Program
from softhier.ir.rewriting import tidied, with_leaves
from softhier.ir.target import Phase
from softhier.ir.walking import sites
from softhier.transformations.analysis.lifetimes import Lives, lifetimes
from softhier.transformations.analysis.ways import ways_of
from softhier.transformations.buffers.staging import Staging
from softhier.transformations.step import Step


class Transfers(Step):
    """Brings each operand to the memory where its unit works, along the machine's routes, and takes results back.

    Before::

        mmu: C_sums += A_l1 @ B_l1                      # the factors lie in l1
        dma: C[tile] = C_sums                           # in l0c

    After::

        for p in range(4):
            move: A_l0a[p % 2] = A_l1[:, piece p];  move: B_l0b[p % 2] = B_l1[piece p, :]
            mmu: C_sums += A_l0a[p % 2] @ B_l0b[p % 2]
        move: C_ub = C_sums;  dma: C[tile] = C_ub

    A job is tiled once more, into pieces that fit twice into what is free in each memory on their way, so that one
    moves while another is worked on. Synchronize adds the events between the pipelines. Apply AllocateL1 first.
    """

    name = "transfers"
    looks_for = "an operand outside its unit's memory"
    suits_tile_tasks = True
    follows_transfers = True

    def transform(self, program: Program) -> int:
        if not program.machine.buffers:
            return 0
        lives = lifetimes(program)
        if unplaced := [name for name in lives if program.arrays[name].offset is None]:
            self.declined.append(f"{unplaced[0]} has no address: apply allocate-l1 first")
            return 0
        arrays_before = len(program.arrays)
        places, changed = enumerate(list(sites(program.body))), []

        def staged(job: Leaf) -> list[Block]:
            position, site = next(places)
            blocks: list[Block] = [job]
            if isinstance(job, Statement) and job.grid and (ways := ways_of(program, job)):
                blocks = [*Staging(program, site, ways, _tops(program, lives, position)).blocks()]
            elif isinstance(job, Statement) and is_copy(job):
                blocks = [on_its_engine(program, job)]
            changed.append(blocks != [job])
            return blocks

        program.body = tidied(with_leaves(program.body, staged), {})
        if len(program.arrays) > arrays_before:
            program.target.phase = Phase.ROUTED
        return sum(changed)


def _tops(program: Program, lives: Lives, position: int) -> dict[str, int]:
    tops = {name: aligned(memory.reserved_bytes) for name, memory in program.machine.scratchpads.items()}
    for buffer in (program.arrays[name] for name, (first, last) in lives.items() if first <= position <= last):
        end = (buffer.offset or 0) + buffer.stored_bytes
        tops[buffer.memory] = max(tops[buffer.memory], end)
    return tops
