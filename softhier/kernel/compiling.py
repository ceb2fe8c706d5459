import collections
import contextlib
import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dace
import numpy as np

from softhier.arch import Machine, load_machine
from softhier.arguments import Arrays, Signature, check_separate
from softhier.errors import ArgumentError
from softhier.execution import Executable, Report
from softhier.execution.display import kernel_picture
from softhier.execution.executable import Residence
from softhier.frontend.limits import corner
from softhier.frontend.models import is_model, load_model
from softhier.frontend.program import UntypedError
from softhier.ir.arrays import FAILURE
from softhier.kernel.launching import Launch, Returned, Run
from softhier.kernel.narrowing import with_narrowing
from softhier.kernel.on_chip import HeldArguments
from softhier.kernel.parsing import Program, Typed, typed
from softhier.markup import tag, text_of
from softhier.pipeline import apply_step, default_pipeline, format_pipeline, parse_pipeline
from softhier.processes import COMPILING
from softhier.progress import progress_bar
from softhier.sdfg.converter import Converter
from softhier.sdfg.notes import returned_by
from softhier.sdfg.record import find_target
from softhier.sim.hbm import Hbm
from softhier.sim.launch import DEFAULT_MAX_CYCLES, Settings
from softhier.sim.progress import show_progress
from softhier.transformations import Bind, Narrow
from softhier.transformations.bsp.requests import RequestedDataflow
from softhier.transformations.step import Step

_QUIET_SECONDS = 3  # A compilation that takes longer shows its progress.
Arch = str | os.PathLike[str] | Machine
Watcher = Callable[[Step, Converter, bool], None]  # is given each step, the program after it, and whether that is new


def choose_pipeline(
    dataflow: RequestedDataflow | None,
    tile: Sequence[int],
    time_depth: int | None,
    given: str | Sequence[Step] | None,
    narrow: str | Narrow | None = None,
) -> list[Step]:
    if narrow is not None:
        first = narrow if isinstance(narrow, Narrow) else Narrow(format=narrow)
        return [first, *choose_pipeline(dataflow, tile, time_depth, given)]
    if time_depth is not None and (not isinstance(time_depth, int | np.integer) or time_depth < 1):
        raise ArgumentError(f"the time depth must be a positive integer, not {time_depth}")
    if given is None:
        return default_pipeline(dataflow, tile, int(time_depth or 0))
    if dataflow or tile or time_depth:
        raise ArgumentError(
            "a pipeline takes its dataflow, tile and time depth as options: tile{sizes=64,64,32},bsp{dataflow=cannon}"
        )
    return parse_pipeline(given) if isinstance(given, str) else list(given)


def sizes_of_tile(tile: int | Sequence[int] | None) -> list[int]:
    return [] if tile is None else np.ravel(tile).tolist()


def machine_for(sdfg: dace.SDFG, arch: Arch | None, changes: Mapping[str, object] | None = None) -> Machine:
    """The one that is asked for, or else the one that the SDFG is bound to, or else the default."""
    bound = find_target(sdfg)
    chosen = arch or (bound.machine if bound else None)
    return load_machine(chosen, changes) if chosen else load_machine(changes=changes)


def converted(
    original: dace.SDFG,
    machine: Machine,
    sizes: Mapping[str, int],
    pipeline: Sequence[Step],
    watch: Watcher | None = None,
    shows_progress: bool = False,
) -> Converter:
    """A copy of the SDFG after all steps. It is read once, and written when its graph is asked for."""
    converter = Converter(copy.deepcopy(original))
    steps = Bind(arch=machine, sizes=dict(sizes)).optional(), *pipeline
    is_shown = None if shows_progress and not watch else False  # A watcher may print.
    with progress_bar("compiling", len(steps), is_shown, delay=_QUIET_SECONDS) as bar:
        for step in steps:
            has_changed = apply_step(step, converter)
            bar.update()
            if watch:
                watch(step, converter, has_changed)
    return converter


def without_narrowing(
    original: dace.SDFG, machine: Machine, sizes: Mapping[str, int], pipeline: Sequence[Step]
) -> Executable | None:
    """The program from the same pipeline, if that has a step that narrows."""
    others = [copy.copy(step).optional() for step in pipeline if not isinstance(step, Narrow)]
    return Executable(converted(original, machine, sizes, others)) if len(others) < len(pipeline) else None


@dataclass(frozen=True)
class Variant:
    """A program compiled for one set of sizes."""

    program: Typed  # without the arguments' values
    original: dace.SDFG
    steps: Sequence[Step]
    sdfg: dace.SDFG
    executable: Executable
    wide: Executable | None

    def run(self, inputs: Arrays, settings: Settings, residence: Residence) -> tuple[Arrays, Report]:
        outputs, report = self.executable.run(inputs, settings, residence)
        if self.wide:
            report = with_narrowing(report, self.executable, self.wide, inputs, outputs, settings)
        return outputs, report


class Kernel:
    """A compiled program. Call it as you would the original; it is compiled once for each set of sizes.

    `sdfg`, `code` and `report` are those of the latest call.
    """

    def __init__(
        self,
        program: Program,
        arch: Arch | None,
        sizes: Mapping[str, int],
        pipeline: Sequence[Step],
        settings: Settings,
    ) -> None:
        self.settings = settings
        program = load_model(program) if is_model(program) else program
        self.program = copy.deepcopy(program) if isinstance(program, dace.SDFG) else program
        self._arch = None if arch is None else load_machine(arch)
        self._sizes, self._pipeline = dict(sizes), pipeline
        self._variants: dict[object, Variant] = {}
        self._latest: Variant | None = None
        self._report: Report | None = None
        self._reported: Variant | None = None  # whose run the report is of
        self._idle_hbm = collections.deque[Hbm](maxlen=1)  # that of the latest run, unless another has taken it
        self.latest_inputs: Arrays | None = None  # only if they decide what the program does, or can make it fail
        with contextlib.suppress(UntypedError):  # The first call brings the types.
            program_as_declared = typed(self.program)
            signature = Signature(program_as_declared.declaration)
            if program_as_declared.function and program_as_declared.function.is_variadic:
                return
            if signature.open_sizes <= signature.sizes({}, program_as_declared.by_graph_names(self._sizes)).keys():
                self.variant_for(program_as_declared)

    @property
    def sdfg(self) -> dace.SDFG:
        """The transformed SDFG."""
        return self.latest.sdfg

    @property
    def code(self) -> str:
        """The generated C."""
        return self.latest.executable.code

    @property
    def report(self) -> Report:
        """That of the latest call. If there was none for these sizes, it is that of the first run of `verify`."""
        if self._report is None:
            raise ArgumentError("the kernel has not run yet: call it or verify it first")
        return self._report

    def offer_report(self, report: Report) -> None:
        """Takes the report of a run that was no call, unless a call has left one for the same code."""
        if self._reported is not self._latest:
            self._report, self._reported = report, self._latest

    def _repr_html_(self) -> str:
        name = getattr(self.program, "name", None) or getattr(self.program, "__name__", "")
        if self._latest is None:
            return text_of(tag("p", f"The kernel {name}, whose sizes are open"))
        has_run = self._reported is self._latest
        return text_of(kernel_picture(self._latest.executable, self._report if has_run else None))

    @property
    def has_variants(self) -> bool:
        """Whether it has been compiled for any sizes yet."""
        return self._latest is not None

    @property
    def latest(self) -> Variant:
        """The compiled form for the sizes and types that were used last."""
        if self._latest is None:
            raise ArgumentError("the kernel's sizes are open: call it first, or compile it with sizes={...}")
        return self._latest

    def variant_for(self, program: Typed) -> Variant:
        """Compiles for these arguments, unless that has been done."""
        with COMPILING:
            self._latest = self._variant_for(program)
            return self._latest

    def _variant_for(self, program: Typed) -> Variant:
        sizes = program.sizes(self._sizes)
        if (key := (program.key, *sorted(sizes.items()))) not in self._variants:
            machine = machine_for(program.declaration, self._arch)
            given = program.original(machine, sizes), machine, sizes, self._pipeline
            result = converted(*given, shows_progress=True)
            key = program.key, *sorted(sizes.items())  # Reading a model tells which of its inputs are compiled in.
            self._variants[key] = Variant(
                replace(program, arguments={}, short_arrays={}),
                given[0],
                self._pipeline,
                result.sdfg,
                Executable(result, format_pipeline(self._pipeline)),
                without_narrowing(*given),
            )
        return self._variants[key]

    def __call__(self, /, *positional: object, **named: object) -> Returned:
        """Runs on the simulator, writes to the arrays that the program writes to, and returns what it returns."""
        return self._started(positional, named, in_background=False).wait()

    def launch(self, /, *positional: object, **named: object) -> Launch:
        """Compiles, copies the arguments and starts the simulator, but does not wait for it."""
        return self._started(positional, named, in_background=True)

    def _started(self, positional: Sequence[object], named: Mapping[str, object], in_background: bool) -> Launch:
        program, settings = typed(self.program, positional, named), self.settings
        arguments, variant = program.defaults | program.arguments, self.variant_for(program)
        executable, signature = variant.executable, variant.executable.signature
        inputs = signature.complete(arguments, signature.bound_sizes)
        given = inputs | program.short_arrays
        held = HeldArguments(given, executable.written)
        callers = given | held.writable
        check_separate(callers, executable.written)

        def prepare() -> Run:
            for name, array in program.short_arrays.items():  # An earlier launch may have written to it by now.
                inputs[name][corner(array.shape)] = array
            are_kept = executable.needs_values or FAILURE in executable.arrays
            own = held.snapshot(inputs, in_background) if in_background or are_kept else dict(inputs)
            self.latest_inputs = own if are_kept else None
            residence = held.residence()
            return lambda progress: self._run(
                variant, own, replace(settings, progress=progress) if in_background else settings, residence
            )

        launch = Launch(callers, executable.written, functools.partial(self._finish, variant, callers, held))
        launch.start(prepare, in_background)
        return launch

    def _run(self, variant: Variant, inputs: Arrays, settings: Settings, residence: Residence) -> tuple[Arrays, Report]:
        with contextlib.suppress(IndexError):
            residence.hbm = self._idle_hbm.pop()
        results = variant.run(inputs, settings, residence)
        if residence.hbm and residence.hbm.is_worth_keeping:
            self._idle_hbm.append(residence.hbm)
        return results

    def _finish(
        self, variant: Variant, inputs: Arrays, held: HeldArguments, outputs: Arrays, report: Report
    ) -> Returned:
        executable, self._report, self._latest = variant.executable, report, variant
        self._reported = variant
        for name in executable.written & inputs.keys() & outputs.keys():
            inputs[name][...] = outputs[name][corner(inputs[name].shape)]
        held.note_results()
        returned = returned_by(variant.sdfg, outputs)
        return variant.program.model.returned(returned) if variant.program.model else returned


def compile(
    program: Program,
    arch: Arch | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    dataflow: RequestedDataflow | None = None,
    tile: int | Sequence[int] | None = None,
    time_depth: int | None = None,
    pipeline: str | Sequence[Step] | None = None,
    narrow: str | Narrow | None = None,
    max_cycles: int = DEFAULT_MAX_CYCLES,
    perturb: int | None = None,
    dtype: Any = None,
    example_inputs: Any = None,
) -> Kernel:
    """Compiles a Python function, a model, a kernel of tile tasks or an SDFG, which is left as it is, for a machine.

    `arch` is a preset's name, a TOML file or a Machine. Sizes that are not given follow from the arrays of each call.
    An SDFG that has been through some steps goes through the remaining ones. A run stops with an error at
    `max_cycles`, and `perturb` seeds random delays, which change the cycles but must not change the results.
    `narrow` is a format for the factors of matrix products, or a Narrow step with more options.
    `dtype` is a format for all floats of a model. `example_inputs` are the arguments of a call, as a tuple or a dict:
    the program is compiled for them at once, as it would be for its first call.
    """
    named = {str(name): value for name, value in (sizes or {}).items()}
    kernel = Kernel(
        program if dtype is None else load_model(program, dtype),
        arch,
        named,
        choose_pipeline(dataflow, sizes_of_tile(tile), time_depth, pipeline, narrow),
        Settings(max_cycles, perturb, show_progress),
    )
    if isinstance(example_inputs, Mapping):
        kernel.variant_for(typed(kernel.program, (), example_inputs))
    elif example_inputs is not None:
        examples = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
        kernel.variant_for(typed(kernel.program, examples))
    return kernel
