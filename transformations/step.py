"""What all our passes have in common."""

import copy
from typing import Any, ClassVar, Self

import dace
from dace.properties import make_properties
from dace.sdfg.state import ControlFlowBlock
from dace.sdfg.utils import node_path_graph
from dace.transformation.pass_pipeline import Modifies
from dace.transformation.transformation import MultiStateTransformation, PatternNode, explicit_cf_compatible

from softhier.errors import ArgumentError, SoftHierError, suggestion
from softhier.ir.blocks import Statement
from softhier.ir.program import Program
from softhier.ir.target import Phase
from softhier.sdfg.reading import read_program
from softhier.sdfg.record import find_target, set_target
from softhier.sdfg.writing import write_program


class NotApplicableError(Exception):
    """A rewrite does not apply at this place. The message says why, and its pass records it."""


class Step(MultiStateTransformation):
    """Works on the whole SDFG, through `apply_pass` or `sdfg.apply_transformations`. Its properties are its options.

    `apply_pass` gives the number of places that it changed, or None. `declined` then says why it left others alone.
    If it raises, the SDFG is as it was.
    """

    CATEGORY = "SoftHier"
    name: ClassVar[str]  # in a pipeline's text
    follows_transfers: ClassVar[bool] = False
    suits_tile_tasks: ClassVar[bool] = False
    looks_for: ClassVar[str] = "anything to change"  # for saying that it has not found it
    start = PatternNode(ControlFlowBlock)

    def __init_subclass__(cls) -> None:
        explicit_cf_compatible(make_properties(cls))

    def __init__(self, **options: Any) -> None:
        self.cfg_id, self.state_id, self._subgraph, self.expr_index = 0, -1, dict[int, int](), 0  # no match yet
        self._declined: list[str] = []
        self._is_optional = False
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

    @property
    def is_optional(self) -> bool:
        return self._is_optional

    def optional(self) -> Self:
        """In a pipeline, it is then no error if it changes nothing."""
        self._is_optional = True
        return self

    @classmethod
    def option_names(cls) -> list[str]:
        return [name for name in cls.__properties__ if name not in MultiStateTransformation.__properties__]

    @classmethod
    def expressions(cls) -> list[object]:
        return [node_path_graph(cls.start)]

    def can_be_applied(self, graph: object, expr_index: int, sdfg: dace.SDFG, permissive: bool = False) -> bool:
        if graph is not sdfg.root_sdfg or self.start is not sdfg.start_block:
            return False
        trial = copy.deepcopy(sdfg)
        try:
            return bool(self.apply_pass(trial)) and (not find_target(sdfg) or read_program(trial) != read_program(sdfg))
        except SoftHierError:
            return True  # DaCe would swallow it here, so let `apply` raise it.

    def apply(self, graph: object, sdfg: dace.SDFG) -> int | None:
        return self.apply_pass(sdfg)

    def annotates_memlets(self) -> bool:
        return True

    def modifies(self) -> Modifies:
        return Modifies.Everything

    def should_reapply(self, modified: Modifies) -> bool:
        return False

    def apply_pass(self, sdfg: dace.SDFG, pipeline_results: dict[str, Any] | None = None) -> int | None:
        self._declined = []
        program = read_program(sdfg)
        if program.target.phase == Phase.FINISHED:
            if options := [name for name in self.option_names() if getattr(self, name)]:
                raise ArgumentError(
                    f"the SDFG is finished, so {self.name} cannot use its {options[0]}: start from the original"
                )
            self.declined.append("the graph is synchronized already, and that is the last step")
            return None
        if program.target.is_hand_written and not self.suits_tile_tasks:
            if any(getattr(self, name) for name in self.option_names()):
                raise ArgumentError(f"{program.name} is written as tile tasks, so only its code can change its mapping")
            self.declined.append("the kernel is written as tile tasks, and stays as it is")
            return None
        if program.target.phase == Phase.ROUTED and not self.follows_transfers:
            self.declined.append("the graph has its transfers already, and they rely on the buffers' places")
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
