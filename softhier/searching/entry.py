"""The search from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from softhier.errors import ArgumentError, MismatchError
from softhier.execution import Report
from softhier.kernel.compiling import Arch, Kernel, choose_pipeline, compile, machine_for, sizes_of_tile
from softhier.kernel.parsing import Program, typed
from softhier.kernel.verifying import Verifier
from softhier.pipeline import format_pipeline
from softhier.searching.finding import DEFAULT_BUDGET, Goal, Search, Summary
from softhier.searching.space import Constraints
from softhier.transformations import Narrow
from softhier.workers import usable_cores


@dataclass(frozen=True)
class SearchResult:
    """The winner of a search, which has been verified. `compile(..., pipeline=result.pipeline)` makes it again."""

    kernel: Kernel
    pipeline: str
    report: Report
    summary: Summary

    def __str__(self) -> str:
        return f"{self.report}\n{self.summary}\n{self.pipeline}"


def search(
    program: Program,
    arch: Arch | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    arguments: Mapping[str, object] | None = None,
    objective: str = "cycles",
    budget: float = DEFAULT_BUDGET,
    workers: int | None = None,
    dataflow: str | None = None,
    tile: int | Sequence[int] | None = None,
    time_depth: int | None = None,
    narrow: str | Narrow | None = None,
) -> SearchResult:
    """Ranks a program's mappings, simulates the likeliest within `budget` seconds, and verifies the best.

    `objective` is cycles, energy, or edp for their product. Sizes are given, or follow from `arguments`, which are
    not changed; those that are left out are seeded random values. `dataflow`, `tile` and `time_depth` stay fixed.
    """
    goal = Goal(objective, budget, usable_cores() if workers is None else workers)
    if not isinstance(dataflow, str | None):
        raise ArgumentError("the winner's pipeline must be text, so name your dataflow as path.py:NAME")
    constraints = Constraints(dataflow, sizes_of_tile(tile), time_depth or 0)
    first = choose_pipeline(dataflow, constraints.tile, time_depth, None, narrow)[: narrow is not None]
    typed_program = typed(program, (), arguments)
    bound = typed_program.sizes({str(name): value for name, value in (sizes or {}).items()})
    machine = machine_for(typed_program.declaration, arch)
    original = typed_program.original(machine, bound)
    search = Search(original, machine, bound, goal, constraints, first, typed_program.given(bound))
    winner = search.winner()
    if mismatch := Verifier(typed_program, original, winner.sdfg, bound).compare(winner.sdfg).mismatch:
        raise MismatchError(mismatch)
    kernel = compile(program, machine, sizes=bound, pipeline=winner.steps)
    kernel.variant_for(typed_program)
    return SearchResult(kernel, format_pipeline(winner.steps), search.trials.best.report, winner.summary)
