import re
from dataclasses import replace
from typing import cast

import dace
import numpy as np

from softhier.arguments import Arrays, Signature
from softhier.codegen.emitter import listing
from softhier.errors import BadIndexError, ProgramError, SimulationError
from softhier.execution.energy import energy_by_component
from softhier.execution.limits import check_cycles
from softhier.execution.profile import kernels_of_lines, parts_of_kernels
from softhier.execution.report import Report, describe_kernels, describe_parts
from softhier.ir.arrays import FAILURE, PARTS, Buffer
from softhier.ir.checks import depends_on_data, missing_step
from softhier.ir.values import USER_PREFIX
from softhier.ir.walking import written_arrays
from softhier.sdfg.converter import Converter
from softhier.sdfg.notes import NO_FAILURE, constant_arrays, notes_of
from softhier.sdfg.reading import read_program
from softhier.sdfg.record import find_target
from softhier.sim import HbmArray, Run, Settings, simulate


def why_not_executable(sdfg: dace.SDFG) -> str | None:
    return missing_step(read_program(sdfg)) if find_target(sdfg) else "it has no machine: apply bind"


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
        self.constants, self._notes = constant_arrays(sdfg), notes_of(sdfg)
        self.code, self.owners = listing(program)
        written = {name: program.arrays[name].part for name in written_arrays(program.body)}
        self.written = {part.whole if part else name for name, part in written.items()}
        self.arrays = {
            name: HbmArray(array.controller, array.offset, array.shape, array.dtype, array.is_given, array.layout)
            for name, array in program.arrays.items()
            if not isinstance(array, Buffer) and array.offset is not None
        }

    def simulate(self, inputs: Arrays | None, settings: Settings | None = None) -> Run:
        program, signature = self.program, self.signature
        wanted, settings = [] if inputs is None else signature.outputs, settings or Settings()
        check_cycles(program, settings.max_cycles)
        if inputs is None and self.needs_values:
            inputs = signature.made_up({}, signature.bound_sizes)
        homes = {name: self._homes(name) for name in (*signature.inputs, *signature.results)}
        values, stored = None, [home for name in wanted for home in homes[name].values()]
        if inputs is not None:
            parts = {home: getattr(inputs[n], part) for n in inputs if n in homes for part, home in homes[n].items()}
            values = self.constants | parts
            if FAILURE in self.arrays:
                values[FAILURE], stored = np.array([NO_FAILURE]), [*stored, FAILURE]
        costs = {USER_PREFIX + name: operation.cost for name, operation in program.target.operations.items()}
        try:
            lines, groups = kernels_of_lines(program, self.owners), parts_of_kernels(program)
            run = simulate(self.code, program.machine, self.arrays, values, stored, settings, lines, costs, groups)
        except SimulationError as error:
            # The program runs on after a failed check, and what goes wrong then is only a consequence.
            self._notes.raise_failure(cast(int, error.cells.get(FAILURE, NO_FAILURE)))
            line = re.search(r", line (\d+):", str(error))
            source = line and getattr(self.owners[int(line[1]) - 1], "source", None)
            is_index = isinstance(error, BadIndexError)
            kind, message = (ProgramError, f"IndexError: {error}") if is_index else (type(error), str(error))
            raise kind(source.annotate(message) if source else message) from None
        if FAILURE in stored:
            self._notes.raise_failure(run.arrays[FAILURE].item())
        return replace(
            run, arrays={name: _joined(*map(run.arrays.__getitem__, homes[name].values())) for name in wanted}
        )

    @property
    def needs_values(self) -> bool:
        """Whether data decides what it does."""
        return depends_on_data(self.program)

    def _homes(self, argument: str) -> dict[str, str]:
        """The arrays that hold its real part, and its imaginary part if it has one."""
        arrays = self.program.arrays.items()
        own = {array.part.name: name for name, array in arrays if array.part and array.part.whole == argument}
        return {part: own[part] for part in PARTS} if own else {"real": argument}

    def run(self, inputs: Arrays | None, settings: Settings | None = None) -> tuple[Arrays, Report]:
        """Every array argument and result as it ends up. Without inputs, the run is only timed."""
        run = self.simulate(inputs, settings)
        return run.arrays, self.report(run)

    def report(self, run: Run) -> Report:
        program, counters = self.program, run.counters
        energies = energy_by_component(program.machine, counters.actions, counters.cycles)
        operations, energy = 2 * counters.mmu_macs + counters.vector_ops + counters.scalar_ops, sum(energies.values())
        return Report(
            **vars(run.counters),
            program=program.name,
            machine=program.machine.name,
            sizes=program.target.sizes,
            kernels=describe_kernels(program, run.profile),
            rooflines=describe_parts(program, run),
            energy_pj=energy,
            component_energy_pj=energies,
            tops_per_watt=operations / energy if energy else None,
            layouts={name: str(array.layout) for name, array in self.arrays.items() if array.layout},
            pipeline=self._pipeline,
        )


def _joined(real: np.ndarray, imag: np.ndarray | None = None) -> np.ndarray:
    if imag is None:
        return real
    both = real.astype(np.result_type(real, np.complex64))
    both.imag = imag
    return both
