import functools
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import dace
import numpy as np

from softhier.arguments import Arrays, Signature
from softhier.codegen.emitter import listing
from softhier.errors import BadIndexError, ProgramError, SimulationError, SoftHierError, Source
from softhier.execution.area import area_by_component
from softhier.execution.energy import energy_by_component
from softhier.execution.hotspots import costly_widenings, cycles_by_source, hotspots_of
from softhier.execution.limits import check_cycles
from softhier.execution.parts import PartRun, parts_of_run
from softhier.execution.profile import kernels_of_lines, parts_of_kernels
from softhier.execution.report import Report, describe_kernels, describe_pipelines
from softhier.execution.sparsity import sparsity_of
from softhier.ir.arrays import FAILURE, Buffer
from softhier.ir.checks import depends_on_data, missing_step
from softhier.ir.target import Phase
from softhier.ir.values import USER_PREFIX
from softhier.ir.walking import written_arrays
from softhier.sdfg.converter import Converter
from softhier.sdfg.notes import NO_FAILURE, constant_arrays, notes_of
from softhier.sdfg.placement import placed_arrays
from softhier.sdfg.reading import read_program
from softhier.sdfg.record import find_target
from softhier.sdfg.weights import weights_of
from softhier.sim import HbmArray, Run, Settings, simulate
from softhier.sim.hbm import Hbm
from softhier.sim.image import Values


def why_not_executable(sdfg: dace.SDFG) -> str | None:
    if not (target := find_target(sdfg)):
        return "it has no machine: apply bind"
    return "its library nodes are expanded" if target.phase == Phase.EXPANDED else missing_step(read_program(sdfg))


@dataclass
class Residence:
    """What may stay in HBM between runs. Two arrays with equal stamps have equal values."""

    before: Mapping[str, Hashable] = field(default_factory=dict)  # the stamps of the arguments that have one
    after: Mapping[str, Hashable] = field(default_factory=dict)  # the new stamps of those that the run writes to
    hbm: Hbm | None = None  # that of an earlier run, and afterwards that of this one


class Executable:
    """The C program of a finished SDFG, and where its arrays lie."""

    def __init__(self, finished: dace.SDFG | Converter, pipeline: str = "") -> None:
        if isinstance(finished, Converter):
            sdfg, program = finished.sdfg, finished.program
        else:
            sdfg, program = finished, read_program(finished)
        self.program = program
        self._pipeline = pipeline
        self.signature = Signature(sdfg)
        self._sdfg, self._notes = sdfg, notes_of(sdfg)
        self.code, self.owners = listing(program)
        self._parts, self._members = placed_arrays(program)
        self.written = written_arrays(program.body)
        self.written |= {whole for whole, parts in self._parts.items() if self.written.intersection(parts)}
        self.written |= {name for stack in self.written & self._members.keys() for name in self._members[stack]}
        self.arrays = {
            name: HbmArray(array.controller, array.offset, array.shape, array.dtype, array.is_given, array.layout)
            for name, array in program.arrays.items()
            if not isinstance(array, Buffer) and array.offset is not None
        }

    @functools.cached_property
    def constants(self) -> Arrays:
        return constant_arrays(self._sdfg) | weights_of(self._sdfg)

    @functools.cached_property
    def _kernels_of_lines(self) -> list[int]:
        return kernels_of_lines(self.program, self.owners)

    def parts(self, run: Run) -> list[PartRun]:
        served = list(zip(self.owners, self._kernels_of_lines, strict=True))
        return parts_of_run(self.program, run, self._notes.widenings, served)

    def simulate(
        self, inputs: Arrays | None, settings: Settings | None = None, residence: Residence | None = None
    ) -> Run:
        program, signature = self.program, self.signature
        wanted, settings = [] if inputs is None else signature.outputs, settings or Settings()
        check_cycles(program, settings.max_cycles)
        if inputs is None and self.needs_values:
            inputs = signature.made_up({}, signature.bound_sizes)
        residence, unchanged, hbm = residence or Residence(), {}, None
        if inputs is not None:
            unchanged = {name: inputs[name] for name in wanted if name in residence.before.keys() - self.written}
            hbm = self._filled(residence, inputs)
        wanted = [name for name in wanted if name not in unchanged]
        stored = self.homes(wanted)
        if hbm and FAILURE in self.arrays:
            hbm.write([(FAILURE, np.array([NO_FAILURE]))])
            stored.append(FAILURE)
        costs = {USER_PREFIX + name: operation.cost for name, operation in program.target.operations.items()}
        try:
            lines, groups = self._kernels_of_lines, parts_of_kernels(program)
            run = simulate(self.code, program.machine, self.arrays, hbm, stored, settings, lines, costs, groups)
        except SimulationError as error:
            # The program runs on after a failed check, and what goes wrong then is only a consequence.
            self._notes.raise_failure(cast(int, error.cells.get(FAILURE, NO_FAILURE)))
            line = re.search(r", line (\d+):", str(error))
            source = line and getattr(self.owners[int(line[1]) - 1], "source", None)
            raise self._explained(error, source or Source(), line.end() if line else 0) from None
        if FAILURE in stored:
            self._notes.raise_failure(run.arrays[FAILURE].item())
        if hbm:
            hbm.stamps = self._stamps({**residence.before, **residence.after})
        return replace(run, arrays=unchanged | {name: self.collected(name, run.arrays) for name in wanted})

    def _filled(self, residence: Residence, inputs: Arrays) -> Hbm:
        """Lays out what the HBM does not hold already."""
        if not residence.hbm or not residence.hbm.suits(self.arrays):
            residence.hbm = None  # Its memory goes before the new one's comes.
            residence.hbm = Hbm(self.program.machine, self.arrays)
        hbm = residence.hbm
        hbm.write(self._placing(inputs, hbm.keep_only(self._stamps(residence.before))))
        hbm.stamps = {}  # Nothing is known of it if the run fails.
        return hbm

    def _stamps(self, of_arguments: Mapping[str, Hashable]) -> dict[str, Hashable]:
        """Of the arrays in HBM whose values are known from these and from the constants."""
        known = {**dict.fromkeys(self.constants.keys() - self.written, "constant"), **of_arguments}
        known |= {part: known[whole] for whole in self._parts.keys() & known.keys() for part in self._parts[whole]}
        for stack, members in self._members.items():
            if all(name in known for name in members):
                known[stack] = tuple(known[name] for name in members)
        return {name: known[name] for name in self.arrays.keys() & known.keys()}

    def _explained(self, error: SimulationError, source: Source, place_length: int) -> SoftHierError:
        """The error's text begins with its cluster and its line of C, which say less than the user's line."""
        if isinstance(error, BadIndexError):
            return ProgramError(source.annotate(f"IndexError: {str(error)[place_length:].strip()}"))
        # A cluster may get to a bad access before the check that has failed is known in HBM.
        if re.search("out of bounds|never written", str(error)) and (checks := self._notes.checks_at(source)):
            return ProgramError("\n".join([*dict.fromkeys(checks), f"That is the likely reason why {error}"]))
        return type(error)(source.annotate(str(error)))

    @property
    def needs_values(self) -> bool:
        """Whether data decides what it does, or what that costs."""
        return self.program.machine.looks_at_values or depends_on_data(self.program)

    def homes(self, arguments: Iterable[str]) -> list[str]:
        """The arrays in HBM that hold these arguments or results."""
        homes: list[str] = []
        for name in arguments:
            slice_of = self.program.arrays[name].slice_of
            homes += [slice_of[0]] if slice_of else self._parts.get(name, [name])
        return list(dict.fromkeys(homes))

    @property
    def written_outputs(self) -> list[str]:
        return [name for name in self.signature.outputs if name in self.written]

    def placed(self, inputs: Arrays) -> Arrays:
        """The values of the arrays in HBM."""
        placed = self._placing(inputs, ())
        return {
            name: np.reshape(own, self.arrays[name].shape) if isinstance(own, list) else own for name, own in placed
        }

    def _placing(self, inputs: Arrays, skipped: Collection[str]) -> Iterator[tuple[str, Values]]:
        values = self.constants | {name: array for name, array in inputs.items() if name in self.program.arrays}
        for whole in self._parts.keys() & values.keys():
            given = values.pop(whole)
            values |= dict(zip(self._parts[whole], (given.real, given.imag), strict=True))
        for stack, members in self._members.items():
            layers = [values.pop(name) for name in members]
            if stack not in skipped:
                yield stack, layers
        yield from ((name, array) for name, array in values.items() if name not in skipped)

    def collected(self, argument: str, stored: Arrays) -> np.ndarray:
        """The inverse of `placed`, for one argument or result."""
        joined = _joined(*(stored[home] for home in self.homes([argument])))
        slice_of = self.program.arrays[argument].slice_of
        return joined[slice_of[1]] if slice_of else joined

    def run(
        self, inputs: Arrays | None, settings: Settings | None = None, residence: Residence | None = None
    ) -> tuple[Arrays, Report]:
        """Every array argument and result as it ends up. Without inputs, the run is only timed."""
        run = self.simulate(inputs, settings, residence)
        return run.arrays, self.report(run)

    def report(self, run: Run) -> Report:
        program, counters = self.program, run.counters
        energies = energy_by_component(program.machine, counters.actions, counters.cycles)
        operations, energy = 2 * counters.mmu_macs + counters.vector_ops + counters.scalar_ops, sum(energies.values())
        areas, parts = area_by_component(program.machine), self.parts(run)
        source_cycles = Counter[str]()
        for source, cycles in cycles_by_source(parts, counters.cycles).items():
            source_cycles[str(source)] += cycles
        return Report(
            **vars(run.counters),
            program=program.name,
            machine=program.machine.name,
            sizes=program.target.sizes,
            kernels=describe_kernels(program, run.profile, parts),
            hotspots=hotspots_of(parts, counters.cycles),
            source_cycles=dict(source_cycles),
            widenings=costly_widenings(parts),
            rooflines=[part.roofline for part in parts],
            energy_pj=energy,
            component_energy_pj=energies,
            tops_per_watt=operations / energy if energy else None,
            area_mm2=sum(areas.values()),
            component_area_mm2=areas,
            sparsity=sparsity_of(program.machine, run.ledgers),
            layouts={name: str(array.layout) for name, array in self.arrays.items() if array.layout},
            pipeline=self._pipeline,
            pipelines=describe_pipelines(program, run),
        )


def _joined(real: np.ndarray, imag: np.ndarray | None = None) -> np.ndarray:
    if imag is None:
        return real
    both = real.astype(np.result_type(real, np.complex64))
    both.imag = imag
    return both
