import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy

from softhier.ir.blocks import (
    Block,
    Blocks,
    Branch,
    Loop,
    Message,
    Site,
    Statement,
    accesses,
    inside,
    leaves,
    sites,
    statements,
    substituted,
    tidied,
    with_accesses,
)
from softhier.ir.indices import ALWAYS, ZERO, Condition, Index, Ranges, Symbol, modulo, quotient, substitute
from softhier.ir.overlap import Touch, overlap_between
from softhier.ir.program import Program
from softhier.ir.storage import SLOT, is_buffer, new_buffer, shape_of
from softhier.ir.values import Access
from softhier.transformations.memory.allocate_l1 import footprint
from softhier.transformations.step import NotApplicableError, Step


class DoubleBuffer(Step):
    """Gives buffers a second slot, so that a kernel's next tiles arrive and its last ones leave while it computes.

    Before::

        for n in range(R):
            load(x_l1, n);  compute(x_l1, y_l1);  store(y_l1, n)

    After::

        load(x_l1[0], 0)
        for n in range(R):
            compute(x_l1[n % 2], y_l1[n % 2])
            if n > 0:      store(y_l1[(n + 1) % 2], n - 1)
            if n < R - 1:  load(x_l1[(n + 1) % 2], n + 1)
        store(y_l1[(R - 1) % 2], R - 1)

    In a nest, the next tile may belong to the next iteration of an outer loop. A buffer that a stream already
    alternates takes its next load in the slot that the last superstep leaves free. The most often filled buffers
    come first, as far as L1 has room.
    """

    name = "double-buffer"

    def transform(self, program: Program) -> int:
        self._doubled = 0
        program.body = tidied(self._visit(program, program.body, {}), {})
        for array in program.arrays.values():
            if self._doubled and is_buffer(array):
                array.location.pop("offset", None)
        return self._doubled

    def _visit(self, program: Program, blocks: Blocks, ranges: Ranges) -> Blocks:
        result: list[Block] = []
        for block in blocks:
            if isinstance(block, Loop) and (nest := _Nest.find(program, block, ranges)):
                result += self._pipelined(program, nest)
            elif isinstance(block, Loop | Branch):
                inner = inside(ranges, block) if isinstance(block, Loop) else ranges
                result.append(replace(block, body=self._visit(program, block.body, inner)))
            else:
                result.append(block)
        return tuple(result)

    def _pipelined(self, program: Program, nest: "_Nest") -> Blocks:
        chosen: dict[str, int] = {}
        for buffer, depth in sorted(nest.buffers(program).items(), key=lambda item: -item[1]):
            single = program.arrays[buffer]
            try:
                nest.check_last_slot_is_free(buffer)
                if shape_of(single)[SLOT] == 1:
                    doubled = new_buffer(
                        program.machine.mesh.shape, program.type_of(buffer), shape_of(single)[SLOT + 1 :], 2
                    )
                    doubled.location = single.location
                    program.arrays[buffer] = doubled
                if footprint(program) > program.machine.l1.bytes:
                    raise NotApplicableError(f"L1 has no room for a second slot of {buffer}")
                chosen[buffer] = depth
            except NotApplicableError as reason:
                program.arrays[buffer] = single
                self.decline(program, nest.kernel, reason)
        self._doubled += len(chosen)
        return nest.pipelined(program, chosen)


@dataclass(frozen=True)
class _Nest:
    """Loops of fixed length around one kernel, with its moves and messages, whose iterations share no HBM data."""

    loops: tuple[Loop, ...]
    kernel: Statement
    position: int  # of the kernel among the sites
    sites: tuple[Site, ...]

    @classmethod
    def find(cls, program: Program, loop: Loop, ranges: Ranges) -> "_Nest | None":
        found = tuple(sites([loop], ranges))
        kernels = [at for at, site in enumerate(found) if isinstance(site.leaf, Statement) and site.leaf.unit != "dma"]
        if len(kernels) != 1:
            return None
        kernel = found[kernels[0]]
        assert isinstance(kernel.leaf, Statement)
        is_regular = all(inner.start == 0 and inner.stop.is_Integer and inner.step == 1 for inner in kernel.loops)
        is_chain = all(site.loops == kernel.loops[: len(site.loops)] for site in found)
        if (
            not is_regular
            or not is_chain
            or kernel.condition != ALWAYS
            or not all(map(program.in_l1, kernel.leaf.accesses))
        ):
            return None
        far = [
            (Touch(site, access), access is site.leaf.target)
            for site in found
            if isinstance(site.leaf, Statement)
            for access in site.leaf.accesses
            if not program.in_l1(access)
        ]
        for (a, a_writes), (b, b_writes) in itertools.combinations_with_replacement(far, 2):
            shared = [outer.variable for outer in min(a.site.loops, b.site.loops, key=len)]
            if a.access.data == b.access.data and (a_writes or b_writes) and overlap_between(a, b, shared):
                return None
        return cls(kernel.loops, kernel.leaf, kernels[0], found)

    def _uses(self, buffer: str) -> list[tuple[int, Site]]:
        return [
            (at, site) for at, site in enumerate(self.sites) if any(a.data == buffer for a in accesses([site.leaf]))
        ]

    def buffers(self, program: Program) -> dict[str, int]:
        """Those that are filled before the kernel or emptied after it, with the number of loops around these moves."""
        result = {}
        for buffer in dict.fromkeys(access.data for access in self.kernel.accesses):
            uses = self._uses(buffer)
            moves = [(at, site) for at, site in uses if isinstance(site.leaf, Statement) and site.leaf.unit == "dma"]
            depths = {len(site.loops) for _, site in moves}
            in_order = all(
                site.condition == ALWAYS and (site.leaf.target.data == buffer) == (at < self.position)  # type: ignore[union-attr]
                for at, site in moves
            )
            is_local = len(uses) == sum(any(a.data == buffer for a in accesses([s.leaf])) for s in sites(program.body))
            if len(depths) == 1 and in_order and is_local:
                result[buffer] = depths.pop()
        return result

    def _last(self, depth: int = 0) -> dict[Symbol, Index]:
        return {loop.variable: loop.stop - 1 for loop in self.loops[depth:]}

    def _last_slot(self, buffer: str) -> Index:
        return substitute(next(a.index[SLOT] for a in self.kernel.accesses if a.data == buffer), self._last())

    def check_last_slot_is_free(self, buffer: str) -> None:
        for at, site in self._uses(buffer):
            slots = {substitute(a.index[SLOT], self._last()) for a in accesses([site.leaf]) if a.data == buffer}
            happens = substitute(site.condition, self._last()) != sympy.false
            if slots != {0} if at < self.position else happens and slots != {self._last_slot(buffer)}:
                raise NotApplicableError(f"{buffer} has no free slot during its last use")

    def _count(self, depth: int) -> tuple[Index, int]:
        """The number of the current iteration of the outer loops, and how many there are."""
        number = ZERO
        for loop in self.loops[:depth]:
            number = number * loop.stop + loop.variable
        return sympy.expand(number), math.prod(int(loop.stop) for loop in self.loops[:depth])

    def _iteration(self, depth: int, number: Index | int) -> dict[Symbol, Index]:
        point, rest = {}, 1
        for loop in reversed(self.loops[:depth]):
            rounds = quotient(number, rest)
            point[loop.variable] = rounds if loop is self.loops[0] else modulo(rounds, loop.stop)
            rest *= int(loop.stop)
        return point

    def pipelined(self, program: Program, buffers: dict[str, int]) -> Blocks:
        def rotated(access: Access, number: Index | int) -> Access:
            # Each iteration starts in the slot after the one that the previous iteration ended in.
            slot = access.index[SLOT] + number * (self._last_slot(access.data) + 1)
            index = (
                *access.index[:SLOT],
                modulo(slot, shape_of(program.arrays[access.data])[SLOT]),
                *access.index[SLOT + 1 :],
            )
            return Access(access.data, index)

        def move_for(move: Statement, depth: int, number: Index | int) -> Blocks:
            shifted = substituted([move], self._iteration(depth, number))
            return with_accesses(shifted, lambda access: rotated(access, number) if access.data in buffers else access)

        prologue: list[Block] = []
        epilogue: list[Block] = []
        stores: dict[Condition, Blocks] = {}
        loads: dict[Condition, Blocks] = {}
        moves = [
            move
            for move in statements(self.loops[:1])
            if move.unit == "dma" and any(a.data in buffers for a in move.accesses)
        ]
        for move in moves:
            depth = next(buffers[access.data] for access in move.accesses if access.data in buffers)
            number, total = self._count(depth)
            if move.target.data in buffers:
                prologue += move_for(move, depth, 0)
                when = sympy.And(
                    number < total - 1, *(sympy.Eq(name, last) for name, last in self._last(depth).items())
                )
                loads[when] = loads.get(when, ()) + move_for(move, depth, number + 1)
            else:
                epilogue += move_for(move, depth, total - 1)
                when = sympy.And(number > 0, *(sympy.Eq(name, 0) for name in self._last(depth)))
                stores[when] = stores.get(when, ()) + move_for(move, depth, number - 1)

        def in_current_slot(access: Access) -> Access:
            return rotated(access, self._count(buffers[access.data])[0]) if access.data in buffers else access

        overlapped = [Branch(when, body) for when, body in (*stores.items(), *loads.items())]
        body: Sequence[Block] = ()
        for loop in reversed(self.loops):
            kept = [block for block in loop.body if block not in moves]
            if loop is self.loops[-1]:
                after = kept.index(self.kernel) + 1
                while after < len(kept) and _sends(kept[after]):  # Neighbours are waiting for these.
                    after += 1
                body = [
                    *with_accesses(kept[:after], in_current_slot),
                    *overlapped,
                    *with_accesses(kept[after:], in_current_slot),
                ]
            else:
                inner = body
                body = [
                    new
                    for old in kept
                    for new in (inner if isinstance(old, Loop) else with_accesses([old], in_current_slot))
                ]
            body = [replace(loop, body=tuple(body))]
        return (*prologue, *body, *epilogue)


def _sends(block: Block) -> bool:
    return all(isinstance(leaf, Message) for leaf in leaves([block]))
