"""What all our passes have in common."""

from typing import Any, ClassVar

import dace
from dace.properties import make_properties
from dace.transformation import pass_pipeline
from dace.transformation.transformation import explicit_cf_compatible

from softhier.errors import ArgumentError, suggestion
from softhier.ir.blocks import Statement
from softhier.ir.checks import is_synchronized
from softhier.ir.program import Program
from softhier.ir.reading import read_program
from softhier.ir.target import set_target
from softhier.ir.writing import write_program


class NotApplicableError(Exception):
    """A rewrite does not apply at this place. The message says why, and its pass records it."""


class Step(pass_pipeline.Pass):
    """A pass whose options are its DaCe properties.

    `apply_pass` gives the number of places that it changed, or None. `declined` then says why it left others alone.
    If it raises, the SDFG is as it was.
    """

    CATEGORY = "SoftHier"
    name: ClassVar[str]  # in a pipeline's text

    def __init_subclass__(cls) -> None:
        explicit_cf_compatible(make_properties(cls))

    def __init__(self, **options: Any) -> None:
        self._declined: list[str] = []
        for key, value in options.items():
            if key not in self.option_names():
                raise ArgumentError(f"{self.name} has no option {key}; {suggestion(key, self.option_names())}")
            try:
                setattr(self, key, value)
            except (TypeError, ValueError):
                wanted = getattr(type(self), key).desc
                raise ArgumentError(f"{value!r} is no value for the option {key} of {self.name}: {wanted}") from None

    @property
    def declined(self) -> list[str]:
        return self._declined

    @classmethod
    def option_names(cls) -> list[str]:
        return list(cls.__properties__)

    def modifies(self) -> pass_pipeline.Modifies:
        return pass_pipeline.Modifies.Everything

    def should_reapply(self, modified: pass_pipeline.Modifies) -> bool:
        return False

    def apply_pass(self, sdfg: dace.SDFG, pipeline_results: dict[str, Any] | None = None) -> int | None:
        self._declined = []
        program = read_program(sdfg)
        if is_synchronized(program):
            self.declined.append("the graph is synchronized already, and that is the last step")
            return None
        if changes := self.transform(program):
            write_program(sdfg, program)
        else:
            set_target(sdfg, program.target)
        return changes or None

    def transform(self, program: Program) -> int:
        """Changes the view, and gives the number of places."""
        raise NotImplementedError

    def decline(self, program: Program, statement: Statement, reason: object) -> None:
        self.declined.append(statement.source.annotate(str(reason)))
        program.target.remark(statement.name).declined[self.name] = str(reason)
