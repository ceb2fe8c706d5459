import dace

from softhier.arguments import Arrays, Signature
from softhier.codegen.emitter import print_program
from softhier.execution.report import Report, describe_kernels
from softhier.ir.blocks import written_arrays
from softhier.ir.checks import missing_step
from softhier.ir.layout import layout_of
from softhier.ir.reading import read_program
from softhier.ir.storage import address_of, in_l1, shape_of, type_of
from softhier.ir.target import find_target
from softhier.sim import HbmArray, Run, Settings, simulate


def why_not_executable(sdfg: dace.SDFG) -> str | None:
    return missing_step(read_program(sdfg)) if find_target(sdfg) else "it has no machine: apply bind"


class Executable:
    """The C program of a finished SDFG, and where its arrays lie."""

    def __init__(self, sdfg: dace.SDFG, pipeline: str = "") -> None:
        self.program = program = read_program(sdfg)
        self._pipeline = pipeline
        self.signature = Signature(sdfg)
        self.code = print_program(program)
        self.written = written_arrays(program.body)
        self.arrays = {
            name: HbmArray(
                address[0] or 0,
                address[1],
                shape_of(array),
                type_of(array),
                name in self.signature.inputs,
                layout_of(array),
            )
            for name, array in program.arrays.items()
            if not in_l1(array) and (address := address_of(array))
        }

    def simulate(self, inputs: Arrays | None, settings: Settings | None = None) -> Run:
        wanted = [] if inputs is None else self.signature.outputs
        return simulate(self.code, self.program.machine, self.arrays, inputs, wanted, settings)

    def run(self, inputs: Arrays | None, settings: Settings | None = None) -> tuple[Arrays, Report]:
        """Every array argument and result as it ends up. Without inputs, the run is only timed."""
        run = self.simulate(inputs, settings)
        return run.arrays, self.report(run)

    def report(self, run: Run) -> Report:
        program = self.program
        return Report(
            **vars(run.counters),
            program=program.name,
            machine=program.machine.name,
            sizes=program.target.sizes,
            kernels=describe_kernels(program),
            layouts={name: str(array.layout) for name, array in self.arrays.items() if array.layout},
            pipeline=self._pipeline,
        )
