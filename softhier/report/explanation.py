"""Why a program was mapped as it was. It runs the steps once more, and asks the cost model for the other choices."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import dace
import numpy as np

from softhier.arch import Machine
from softhier.arch.sizes import show_bytes
from softhier.errors import Source
from softhier.execution import Report
from softhier.execution.profile import reported_kernels
from softhier.ir.program import Program
from softhier.ir.walking import statements
from softhier.kernel.compiling import converted
from softhier.markup import table, tag, text_of
from softhier.sdfg.converter import Converter
from softhier.searching.space import Constraints, Part, parts_of
from softhier.transformations import Tile
from softhier.transformations.bsp.dataflows.rows import ROWS
from softhier.transformations.canonical.canonicalize import canonicalize
from softhier.transformations.mapping.choice import Choice
from softhier.transformations.step import Step
from softhier.transformations.subgraphs.chain import Chains
from softhier.transformations.subgraphs.kernels import Subgraph, part_name, replace_subgraphs


@dataclass(frozen=True)
class Alternative:
    """A dataflow's best mapping. The figures are the cost model's, for one run of the kernel."""

    dataflow: str
    grid: tuple[int, ...]
    tile: tuple[int, ...]
    time_depth: int | None
    estimated_cycles: int
    estimated_hbm_bytes: int

    def __str__(self) -> str:
        mapping = [f"grid {','.join(map(str, self.grid))}"] * bool(self.grid) + [
            f"tile {'x'.join(map(str, self.tile))}"
        ]
        mapping += [f"time depth {self.time_depth}"] * bool(self.time_depth)
        estimates = f"about {self.estimated_cycles:,} cycles, {show_bytes(self.estimated_hbm_bytes)} of HBM traffic"
        return f"{', '.join(mapping)}: {estimates}"


@dataclass(frozen=True)
class Declined:
    step: str
    source: str | None
    reason: str


@dataclass(frozen=True)
class KernelExplanation:
    name: str
    source: str
    code: str
    chosen: str
    alternatives: list[Alternative]  # the fastest first; kernels that run as one have them at their first
    unsuited: dict[str, str]  # why, by dataflow
    declined: list[Declined] = field(default_factory=list)

    def rows(self) -> Iterator[tuple[str, str]]:
        yield "chosen", self.chosen
        yield from ((f"best {found.dataflow}", str(found)) for found in self.alternatives)
        for reason in dict.fromkeys(self.unsuited.values()):
            yield "unsuited", f"{', '.join(name for name, own in self.unsuited.items() if own == reason)}: {reason}"
        yield from ((f"{found.step} declined", found.reason) for found in self.declined)


@dataclass(frozen=True)
class Explanation:
    kernels: list[KernelExplanation]
    declined: list[Declined]  # at places that are no kernel's line
    idle: dict[str, str]  # the steps that changed nothing and gave no reason, with what they look for

    def _sections(self) -> list[tuple[str, list[tuple[str, str]]]]:
        sections = [
            (f"{found.source} {found.name}: {found.code}".rstrip(": "), [*found.rows()]) for found in self.kernels
        ]
        rest = [(f"{f.step} declined", ": ".join(filter(None, (f.source, f.reason)))) for f in self.declined]
        rest += [(step, f"has not found {wanted}") for step, wanted in self.idle.items()]
        return sections + [("The whole program", rest)] * bool(rest)

    def __str__(self) -> str:
        sections = self._sections()
        width = max((len(label) for _, rows in sections for label, _ in rows), default=0)
        return "\n\n".join(
            "\n".join([title, *(f"  {label:{width}}  {value}" for label, value in rows)]) for title, rows in sections
        )

    def _repr_html_(self) -> str:
        return text_of(
            tag("div", *(tag("div", tag("p", tag("b", head)), table(rows)) for head, rows in self._sections()))
        )


def explanation_of(
    original: dace.SDFG, machine: Machine, sizes: Mapping[str, int], steps: Sequence[Step], report: Report | None
) -> Explanation:
    reasons: dict[tuple[str, str], None] = {}
    idle: dict[str, str] = {}
    untiled: list[Program] = []
    before_tiles = next((at for at, step in enumerate(steps) if isinstance(step, Tile)), None)
    seen: list[Step] = []

    def watch(step: Step, stage: Converter, has_changed: bool) -> None:
        if len(seen) == before_tiles:
            untiled.append(replace(stage.program.trial(), target=stage.program.target.model_copy(deep=True)))
        reasons.update(dict.fromkeys((step.name, reason) for reason in step.declined))
        if seen and not has_changed and not step.declined:
            idle[step.name] = step.looks_for
        seen.append(step)

    program = converted(original, machine, sizes, steps, watch).program
    alternatives, unsuited = _choices(untiled[0]) if untiled else ({}, {})
    sources = {statement.name: statement.source for own in (*untiled, program) for statement in statements(own.body)}
    chosen = {kernel.name: str(kernel) for kernel in report.kernels} if report else {}
    chosen = chosen or {name: program.target.mapping_of(name).dataflow for name in reported_kernels(program)}
    kernels = [
        KernelExplanation(
            name,
            str(source := sources.get(name, Source())),
            source.text,
            chosen.get(name, "nothing yet"),
            alternatives.get(name, []),
            unsuited.get(name, {}),
        )
        for name in chosen or alternatives
    ]
    elsewhere: list[Declined] = []
    for step, text in reasons:
        place, _, reason = text.partition("\n")[0].partition(": ")
        own = [kernel for kernel in kernels if kernel.source == place]
        has_line = place.rpartition(":")[2].isdecimal()
        declined = Declined(step, place, reason) if has_line else Declined(step, None, text.partition("\n")[0])
        meant = [
            k
            for k in own
            if k.name in program.target.kernels and program.target.kernels[k.name].declined.get(step) == reason
        ]
        for listed in [kernel.declined for kernel in meant or own[:1]] or [elsewhere]:
            listed.append(declined)
    return Explanation(kernels, elsewhere, idle)


def _choices(program: Program) -> tuple[dict[str, list[Alternative]], dict[str, dict[str, str]]]:
    """Whatever the user has asked for."""
    canonicalize(program)
    program.target.kernels.clear()
    parts = {part.name: part for part in parts_of(program, Constraints(), math.inf)}
    unsuited: dict[str, dict[str, str]] = {}

    def offer(subgraph: Subgraph | Chains) -> None:
        if (name := part_name(subgraph)) in parts and not isinstance(subgraph, Chains):
            objections = Choice(program, None).objections_to(subgraph)
            if {ROWS, *objections}.isdisjoint(family.dataflow for family in parts[name].families):  # It is this part.
                unsuited.setdefault(name, objections)

    replace_subgraphs(replace(program), offer)
    return {name: _best_of_each(part) for name, part in parts.items()}, unsuited


def _best_of_each(part: Part) -> list[Alternative]:
    dataflows, alternatives = np.array([family.dataflow for family in part.families])[part.family], []
    for dataflow in dict.fromkeys(dataflows.tolist()):
        at = int(np.argmin(np.where(dataflows == dataflow, part.cycles, np.inf)))
        pin, estimates = part.pin(at), (round(part.cycles[at]), round(part.hbm_bytes[at]))
        alternatives.append(Alternative(dataflow, tuple(pin.grid), tuple(pin.tile), pin.time_depth or None, *estimates))
    return sorted(alternatives, key=lambda alternative: alternative.estimated_cycles)
