import contextlib
from collections.abc import Iterator
from dataclasses import replace

from dace.properties import Property

from softhier.errors import ArgumentError, NotApplicableError
from softhier.ir.blocks import Block, Blocks, Compound, Loop, Statement
from softhier.ir.program import Program
from softhier.ir.ranges import Ranges, bounds
from softhier.ir.rewriting import tidied, with_statements
from softhier.ir.walking import inside, statements
from softhier.transformations.canonical.canonicalize import canonicalize
from softhier.transformations.fusion.groups import groups_of
from softhier.transformations.fusion.options import Options, cost_of, is_settled, runs_of
from softhier.transformations.fusion.running_loop import RunningLoop
from softhier.transformations.fusion.softmax import Softmax, is_row_maximum
from softhier.transformations.mapping.chain_estimate import best_plan
from softhier.transformations.step import Step
from softhier.transformations.subgraphs.chain import Chains

_BLOCKS = (32, 64, 96, 128, 192, 256, 384, 512, 1024, 4096, 16384)
_WORTH_IT = 0.95  # It rounds differently, so it must be clearly better.


class RunningForm(Step):
    """Lets a softmax go through its rows once, block by block, with a maximum that grows and sums that follow it.

    Before, and after::

        s = q @ k.T                             for block in range(count):
        m = max(s, axis=1)                          s = q @ k[block].T
        w = exp(s - m)                              old, m = m, maximum(m, max(s, axis=1))
        total = sum(w, axis=1)                      w = exp(s - m)
        o = (w / total) @ v                         total = total * exp(old - m) + sum(w, axis=1)
                                                    o = o * exp(old - m) + w @ v[block]
                                                o = o / total

    It takes every sum whose terms are proportional to the exponential, and what only the loop needs of the scores'
    producers. Results differ by rounding; infinities and NaN give what they gave. Without `block`, it is applied
    where the fused kernels are estimated to be faster with it.
    """

    name = "running-form"
    looks_for = "a softmax over rows that are too long for L1"
    block = Property(dtype=int, default=0, desc="Columns in each turn of the loop; the fastest if 0")
    keep_products = Property(dtype=int, default=0, desc="1 to do nothing, since Fuse will make no chains")

    def transform(self, program: Program) -> int:
        if self.block < 0:
            raise ArgumentError(f"the block of {self.name} must be positive, not {self.block}")
        canonicalize(program)
        self._count = 0
        if not self.keep_products and any(map(is_row_maximum, statements(program.body))):
            program.body = tidied(self._visit(program, program.body, {}), {})
            canonicalize(program)
        return self._count

    def _visit(self, program: Program, blocks: Blocks, ranges: Ranges) -> Blocks:
        result: list[Block] = []
        for is_open, run in runs_of(program, blocks, ranges):
            inner = [self._inside(program, block, ranges) for block in run]
            groups = groups_of(program, run, ranges, {}) if is_open and inner == list(run) else []
            for group in groups:
                result += self._rewritten(program, tuple(block for piece in group for block in piece), ranges)
            result += [] if groups else inner
        return tuple(result)

    def _inside(self, program: Program, block: Block, ranges: Ranges) -> Block:
        if not isinstance(block, Compound) or is_settled(program, block, ranges):
            return block
        return replace(block, body=self._visit(program, block.body, inside(ranges, block)))

    def _rewritten(self, program: Program, group: Blocks, ranges: Ranges) -> Blocks:
        """Each maximum takes the statements up to the next loop on either side."""
        for at, block in enumerate(group):
            if not isinstance(block, Statement) or not is_row_maximum(block):
                continue
            loops = [number for number, block in enumerate(group) if isinstance(block, Loop)]
            start = max((number + 1 for number in loops if number < at), default=0)
            stop = min((number for number in loops if number > at), default=len(group))
            try:
                trial, new = self._best(program, group[start:stop], at - start, ranges)
            except NotApplicableError as reason:
                self.declined.append(block.source.annotate(str(reason)))
                continue
            program.adopt(trial)
            self._count += 1
            return self._rewritten(program, (*group[:start], *new, *group[stop:]), ranges)
        return group

    def _best(self, program: Program, old: Blocks, number: int, ranges: Ranges) -> tuple[Program, Blocks]:
        softmax = Softmax(program, old, number, ranges)
        sizes = [size for size in ([self.block] if self.block else _BLOCKS) if size < bounds(softmax.length, ranges)[1]]
        trials = [_tried(program, old, softmax, size) for size in sizes]
        if not trials:
            raise NotApplicableError("its rows are no longer than one block")
        if self.block:
            return trials[0]
        costs = dict(_loop_costs(trials, ranges))
        if not costs:
            raise NotApplicableError("no block of the running form fits L1")
        trial, new = trials[min(costs, key=costs.__getitem__)]
        if cost_of(Options(trial).best(new, ranges)) > _WORTH_IT * cost_of(Options(program).best(old, ranges)):
            raise NotApplicableError("it is estimated to be as fast with whole rows")
        return trial, new


def _tried(program: Program, old: Blocks, softmax: Softmax, size: int) -> tuple[Program, Blocks]:
    """A copy of the program, whose body only serves to tell who else uses an array."""
    trial = program.trial()
    new, gone = RunningLoop(trial, softmax, size).blocks(), set(map(id, old))
    trial.body = with_statements(program.body, lambda s: new if s is old[0] else () if id(s) in gone else (s,))
    return trial, new


def _loop_costs(trials: list[tuple[Program, Blocks]], ranges: Ranges) -> Iterator[tuple[int, float]]:
    for number, (trial, new) in enumerate(trials):
        with contextlib.suppress(NotApplicableError):
            if plan := best_plan(Chains(trial, tuple(block for block in new if isinstance(block, Loop)), ranges)):
                yield number, plan.cost
