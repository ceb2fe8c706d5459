"""Gets the SDFG of whatever a user calls a program."""

import copy
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import dace
import numpy as np

from softhier.arch import Machine
from softhier.arguments import Signature
from softhier.errors import ArgumentError
from softhier.frontend import PythonProgram, is_python_program
from softhier.frontend.models import Model, is_model, load_model
from softhier.frontend.parameters import ascii_spellings
from softhier.sdfg.notes import notes_of
from softhier.tile_tasks import TileKernel

if TYPE_CHECKING:
    from softhier.frontend.onnx.model import OnnxModel

# Of the models, those of onnx and torch are left out here, since neither has to be installed.
Program: TypeAlias = Callable[..., Any] | dace.SDFG | TileKernel | Model | str | os.PathLike[str]


@dataclass(frozen=True)
class Typed:
    """A program whose arguments have types. Its graph may depend on the sizes, and for tile tasks on the machine."""

    program: "PythonProgram | TileKernel | dace.SDFG | OnnxModel"
    declaration: dace.SDFG  # It has at least the arguments and the sizes.
    arguments: dict[str, object]  # those that were given, by the graph's names
    defaults: dict[str, object] = field(default_factory=dict)
    short_arrays: dict[str, np.ndarray] = field(default_factory=dict)  # given for `arguments` that have more room

    @property
    def key(self) -> Hashable:
        """Equal for calls that differ only in their data and their sizes."""
        return self.model.key(self.arguments) if self.model else self.function.key if self.function else ()

    @property
    def model(self) -> "OnnxModel | None":
        return cast("OnnxModel", self.program) if isinstance(self.program, Model) else None

    @property
    def spellings(self) -> Mapping[str, str] | None:
        """The graph's name for each of the user's that DaCe does not take, if those are known."""
        named = self.function or self.model or notes_of(self.declaration).model
        return named.spellings if named else None

    @property
    def function(self) -> PythonProgram | None:
        return self.program if isinstance(self.program, PythonProgram) else None

    def by_graph_names(self, values: Mapping[str, Any]) -> dict[str, Any]:
        spellings = ascii_spellings(values) if self.spellings is None else self.spellings
        return {spellings.get(name, name): value for name, value in values.items()}

    def by_users_names(self, values: Mapping[str, Any]) -> dict[str, Any]:
        names = {spelling: name for name, spelling in (self.spellings or {}).items()}
        return {names.get(name, name): value for name, value in values.items()}

    def sizes(self, known: Mapping[str, int]) -> dict[str, int]:
        """All of them: those that are known already, those that follow from the arguments, and the defaults."""
        signature = Signature(self.declaration)
        sizes = signature.sizes(self.arguments, self.by_graph_names(known))
        sizes = signature.sizes({name: value for name, value in self.defaults.items() if name not in sizes}, sizes)
        signature.check_closed(sizes)
        signature.checked(self.arguments, sizes)
        return sizes

    def given(self, sizes: Mapping[str, int]) -> dict[str, object]:
        """The data that need not be made up."""
        return {name: value for name, value in (self.defaults | self.arguments).items() if name not in sizes}

    def original(self, machine: Machine, sizes: Mapping[str, int]) -> dace.SDFG:
        """What the steps start from."""
        if isinstance(self.program, TileKernel):
            return self.program.to_sdfg(machine, sizes)
        if isinstance(self.program, dace.SDFG):
            return self.declaration
        sdfg = self.model.to_sdfg(sizes, self.arguments) if self.model else self.program.to_sdfg(sizes)  # type: ignore[call-arg]
        sdfg.symbols.update(dict.fromkeys(sizes, dace.int64))  # so that Bind records them
        return sdfg


def typed(program: Program, positional: Sequence[object] = (), named: Mapping[str, object] | None = None) -> Typed:
    if is_model(program):
        model, inputs = load_model(program).for_call(positional, named or {})
        return Typed(model, model.declaration(), inputs)
    if not isinstance(program, dace.SDFG | TileKernel):
        if not is_python_program(program):
            kind = type(program).__name__
            raise ArgumentError(f"expected a Python function of your own, a model or an SDFG, not {kind}")
        function = PythonProgram(program, positional, named)
        short, function.short_arrays = function.short_arrays, {}
        return Typed(function, function.declaration(), function.take_arguments(), function.defaults, short)
    names = program.arg_names if isinstance(program, dace.SDFG) else program.argnames
    if len(positional) > len(names):
        raise ArgumentError(f"the program takes {len(names)} positional arguments, not {len(positional)}")
    if twice := (named or {}).keys() & names[: len(positional)]:
        raise ArgumentError(f"the argument {min(twice)} is given twice")
    declaration = program if isinstance(program, dace.SDFG) else program.declaration()
    for name, array in declaration.arrays.items():
        if any(map(dace.symbolic.is_undefined, array.shape)):
            raise ArgumentError(f'{name} has a length that is given as "?": use a dace.symbol in its place')
    without_arguments = Typed(program, declaration, {})
    given = dict(zip(names, positional, strict=False)) | without_arguments.by_graph_names(named or {})
    return replace(without_arguments, arguments=given)


def to_sdfg(
    function: Program, /, *positional: object, sizes: Mapping[str, int] | None = None, **named: object
) -> dace.SDFG:
    """The function as an ordinary SDFG, with the meaning that Python and NumPy give it.

    Its symbols stay symbols, but for those in `sizes`. Arguments without an annotation take their types from the
    examples that follow the function, as in a call. A model is read for known sizes, which examples may give too.
    """
    if isinstance(function, dace.SDFG):
        return copy.deepcopy(function)
    if isinstance(function, TileKernel):
        raise ArgumentError("the graph of tile tasks depends on the machine: use their own to_sdfg(machine, sizes)")
    if sizes is not None and not isinstance(sizes, Mapping):  # It is the example for an argument of that name.
        named, sizes = named | {"sizes": sizes}, None
    program = typed(function, positional, named)
    signature = Signature(program.declaration)
    given = program.by_graph_names({str(name): size for name, size in (sizes or {}).items()})
    if program.model:
        return program.model.to_sdfg(signature.sizes(program.arguments, given), program.arguments)
    signature.sizes(program.arguments)
    assert program.function
    return program.function.to_sdfg(signature.sizes({}, given))
