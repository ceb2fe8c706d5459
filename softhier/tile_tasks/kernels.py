"""A function of tile tasks, and the SDFG that it stands for."""

import copy
import dis
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import dace
from dace import data

from softhier.arch import Machine, load_machine
from softhier.errors import ArgumentError, SoftHierError, Source, TileTaskError
from softhier.ir.arrays import Array
from softhier.ir.indices import NEVER, ONE, ZERO, variable
from softhier.ir.program import Program, unused_array_name
from softhier.ir.rewriting import tidied, with_accesses
from softhier.ir.settling import settle
from softhier.ir.values import NARROW_FLOATS, TYPES
from softhier.ir.walking import statements
from softhier.scripts import failure_in
from softhier.sdfg.converter import write_program
from softhier.sdfg.descriptors import type_of
from softhier.sdfg.reading import read_program
from softhier.tile_tasks.building import Builder
from softhier.tile_tasks.checks import Checks
from softhier.tile_tasks.graph import Scope
from softhier.tile_tasks.recording import CURRENT, Recording
from softhier.tile_tasks.structure import LEFT_EARLY
from softhier.tile_tasks.tiles import Buffer, Tile
from softhier.tile_tasks.views import Dimension, View
from softhier.transformations import Bind, ToMmu, ToVector


class TileKernel:
    """A kernel that is written as tile tasks. The decorator `kernel` makes one.

    It cannot be called directly: pass it to `softhier.compile`, as you would a program. Its function is run anew for
    each machine and set of sizes, so the symbols are plain integers in it.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        if not isinstance(function, types.FunctionType):
            raise ArgumentError(f"tile_tasks.kernel decorates a function, not {function!r}")
        self.f, self.argnames = function, list(inspect.signature(function).parameters)
        self._source = Source(function.__code__.co_filename, function.__code__.co_firstlineno)

    def __call__(self, *positional: object, **named: object) -> None:
        """Raises an error that says to compile the kernel first."""
        raise ArgumentError(f"compile {self.f.__name__} first, as in softhier.compile({self.f.__name__})(A, B, C)")

    def declaration(self) -> dace.SDFG:
        """Gives an empty SDFG that has the kernel's arguments and sizes."""
        sdfg = dace.SDFG(self.f.__name__ if self.f.__name__.isidentifier() else "kernel")
        for name, parameter in inspect.signature(self.f, eval_str=True).parameters.items():
            given = parameter.annotation
            descriptor = data.Scalar(given) if isinstance(given, dace.typeclass) else copy.deepcopy(given)
            is_plain = parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            if not isinstance(descriptor, data.Array | data.Scalar) or type_of(descriptor) not in TYPES or not is_plain:
                problem = f"the argument {name} needs a real type and no default, as in {name}: dace.float32[M, N]"
                raise TileTaskError(self._source.annotate(problem))
            sdfg.add_datadesc(name, descriptor)
        for symbol in (found for found in self._surroundings().values() if isinstance(found, dace.symbol)):
            sdfg.symbols.setdefault(symbol.name, symbol.dtype)
        sdfg.arg_names = self.argnames.copy()
        sdfg.add_state("nothing")
        return sdfg

    def _surroundings(self) -> dict[str, object]:
        """Gives the globals and closure variables that the function uses."""
        cells = zip(self.f.__code__.co_freevars, self.f.__closure__ or (), strict=True)
        named = {name: self.f.__globals__[name] for name in _names(self.f.__code__) if name in self.f.__globals__}
        return named | {name: cell.cell_contents for name, cell in cells}

    def _with_sizes(self, sizes: Mapping[str, int]) -> Callable[..., object]:
        """Gives a copy of the function that sees plain integers in place of its symbols."""
        around = self._surroundings()
        around |= {name: sizes[found.name] for name, found in around.items() if isinstance(found, dace.symbol)}
        closure = tuple(types.CellType(around[name]) for name in self.f.__code__.co_freevars)
        named = {name: value for name, value in around.items() if name not in self.f.__code__.co_freevars}
        return types.FunctionType(self.f.__code__, self.f.__globals__ | named, closure=closure)

    def to_sdfg(self, arch: str | Machine | None = None, sizes: Mapping[str, int] | None = None) -> dace.SDFG:
        """Runs the function for this machine and these sizes, checks its tasks, and gives their SDFG.

        The work in the graph is already assigned to the units. The steps that add addresses, transfers and waits have
        yet to run.
        """
        sdfg = self.declaration()
        Bind(arch=load_machine(arch) if arch else load_machine(), sizes=dict(sizes or {})).apply_pass(sdfg, {})
        program = read_program(sdfg)
        checks = Checks(recording := self._record(program))
        program.body = Builder(program, checks).body()
        checks.check_conflicts()
        _rename(program, recording.names)
        program.body = tidied(program.body, {})
        _give_to_units(program)
        program.target.is_hand_written = True
        write_program(sdfg, program)
        return sdfg

    def _record(self, program: Program) -> Recording:
        root = Scope(self._source, (), 0, variable("__kernel"), 1)
        recording = Recording(program.machine, program.target.sizes, program.arrays, [root])
        token = CURRENT.set(recording)
        try:
            result = self._with_sizes(program.target.sizes)(*(_whole(n, program.arrays[n]) for n in self.argnames))
        except SoftHierError:
            raise
        except Exception as error:
            raise TileTaskError(failure_in(self.f.__code__.co_filename, error, "in the kernel")) from error
        finally:
            CURRENT.reset(token)
        if len(recording.scopes) > 1:
            raise recording.scopes[-1].error(LEFT_EARLY)
        if isinstance(result, Tile | types.GeneratorType | types.CoroutineType):
            raise root.error("a kernel is a plain function that returns nothing: it stores results in its arguments")
        recording.grid = recording.grid or (1,)
        _name_buffers(recording)
        return recording


def kernel(function: Callable[..., object]) -> TileKernel:
    """Decorates a function of tile tasks, which every cluster runs.

    The function's arguments are annotated like those of a `dace.program`, and lie in HBM. It returns nothing, and
    stores its results in its arguments.
    """
    return TileKernel(function)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from (instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "LOAD_GLOBAL")
    for inner in (found for found in code.co_consts if isinstance(found, types.CodeType)):
        yield from _names(inner)


def _whole(name: str, array: Array) -> Tile:
    shape = () if array.is_scalar else array.shape
    dimensions = tuple(Dimension(ZERO + length, at, ONE) for at, length in enumerate(shape))
    return Tile(View(name, array.dtype, "hbm", (ZERO,) * max(1, len(shape)), dimensions))


def _name_buffers(recording: Recording) -> None:
    """Names each buffer after the Python variable that holds it, for messages and for the generated code."""
    wanted: dict[str, str] = {}
    for frame in recording.holders:
        for name, held in frame.f_locals.items():
            for found in held if isinstance(held, list | tuple) else [held]:
                if isinstance(found, Buffer) and name.isidentifier() and name.isascii() and name.strip("_"):
                    wanted.setdefault(found.view.data, name.strip("_"))
    recording.holders.clear()
    taken = {*recording.arrays, *recording.sizes, *recording.variables}
    for buffer in (name for name, array in recording.arrays.items() if array.origin == "temporary"):
        recording.names[buffer] = unused_array_name(wanted.get(buffer, "buffer"), {*taken, *recording.names.values()})


def _rename(program: Program, names: Mapping[str, str]) -> None:
    program.arrays = {names.get(name, name): array for name, array in program.arrays.items()}
    program.body = with_accesses(program.body, lambda access: replace(access, data=names.get(access.data, access.data)))


def _give_to_units(program: Program) -> None:
    settle(program)
    ToMmu().transform(program)
    for left in (
        statement for statement in statements(program.body) if statement.unit != "mmu" and statement.combine == "add"
    ):
        if left.value.dtype in NARROW_FLOATS or left.overwrites != NEVER:
            reason = program.target.kernel(left.name).declined[ToMmu.name]
            raise TileTaskError(left.source.annotate(f"only the MMU can do this matmul, but {reason}"))
    ToVector().transform(program)
