"""The base classes of all steps: DaCe transformations that work on the kernel tree."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import dace
from dace.properties import make_properties
from dace.sdfg import nodes
from dace.sdfg.utils import node_path_graph
from dace.transformation import PatternNode, SingleStateTransformation, explicit_cf_compatible
from dace.transformation.helpers import get_parent_map
from dace.transformation.pass_pipeline import Modifies

from softhier.errors import ArgumentError, SoftHierError, suggestion
from softhier.ir.blocks import Statement
from softhier.ir.invariants import check_program
from softhier.ir.program import Program
from softhier.ir.settling import settle
from softhier.ir.target import Phase
from softhier.sdfg.converter import Converter
from softhier.sdfg.glancing import Glance, glance
from softhier.sdfg.reading import read_program
from softhier.sdfg.record import find_target

# A message lists at most this many reasons, to stay readable.
_MOST_REASONS = 5


class Step(SingleStateTransformation):
    """Changes a whole program. A subclass has a `name`, its options as DaCe properties, and a `transform` method.

    `apply_pass` gives the number of places that it changed, or None. `declined` then says why it left other places
    alone. If the step raises, the SDFG is as it was.
    """

    CATEGORY = "SoftHier"  # under which DaCe's tools list the step
    name: ClassVar[str]  # the step's name in a pipeline's text
    follows_transfers: ClassVar[bool] = False  # If true, the step may also run after `Transfers`.
    suits_tile_tasks: ClassVar[bool] = False  # If true, the step may change a kernel of tile tasks.
    # Set if only the estimate kept the step from a change. The search then also tries the option `always`.
    was_outweighed = False
    looks_for: ClassVar[str] = "anything to change"  # completes the message "it has not found ..."

    node = PatternNode(nodes.Node)

    def __init_subclass__(cls) -> None:
        explicit_cf_compatible(make_properties(cls))

    def __init__(self, **options: Any) -> None:
        # DaCe's fields for a match; there is no match yet
        self.cfg_id, self.state_id, self._subgraph, self.expr_index = 0, -1, dict[int, int](), 0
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
        """The reasons why the last application left places alone."""
        return self._declined

    @property
    def is_optional(self) -> bool:
        """Whether `optional` has marked the step."""
        return self._is_optional

    def optional(self) -> Self:
        """Marks the step so that a pipeline goes on without an error if the step changes nothing."""
        self._is_optional = True
        return self

    @classmethod
    def option_names(cls) -> list[str]:
        """The keywords that the step's constructor takes."""
        return [name for name in cls.__properties__ if name not in SingleStateTransformation.__properties__]

    def transform(self, program: Program) -> int:
        """Changes the program, and gives the number of changed places.

        If that number is zero, the changes are dropped.
        """
        raise NotImplementedError

    def decline(self, program: Program, statement: Statement, reason: object) -> None:
        """Says why the statement is left alone, in `declined` and in the report."""
        self.declined.append(statement.source.annotate(str(reason)))
        program.target.kernel(statement.name).declined[self.name] = str(reason)

    def why_idle(self) -> str:
        """Gives the reasons why the last application changed nothing."""
        return "\n".join(list(dict.fromkeys(self.declined))[:_MOST_REASONS]) or f"it has not found {self.looks_for}"

    def apply_pass(self, sdfg: dace.SDFG, pipeline_results: dict[str, Any] | None = None) -> int | None:
        """Applies the step wherever it can, and gives the number of changed places, or None."""
        converter = Converter(sdfg)
        changes = self.apply_to_program(converter.program)
        converter.write()
        return changes

    @property
    def works_on_the_tree(self) -> bool:
        """False for a step that overrides `apply_pass`, since such a step changes the SDFG directly."""
        return type(self).apply_pass is Step.apply_pass

    def apply_to_program(self, program: Program) -> int | None:
        """Does what `apply_pass` does, but on a kernel tree instead of an SDFG."""
        self._declined = []
        if reason := self._why_too_late(program):
            self.declined.append(reason)
            return None
        trial = program.trial()
        if not (changes := self.transform(trial)):
            program.canonical_body = trial.canonical_body
            return None
        if program.target.phase == Phase.ORIGINAL:
            program.target.phase = Phase.REWRITTEN
        # Only steps from other packages are checked here. The tests check the built-in steps.
        if not type(self).__module__.startswith(__package__):
            check_program(trial)
        settle(trial)
        program.adopt(trial)
        return changes

    def _why_too_late(self, program: Program) -> str | None:
        """Gives the reason why the program is past this step, or None. Raises if a given option would be ignored."""
        options = [name for name in self.option_names() if getattr(self, name)]
        if program.target.phase == Phase.FINISHED:
            if options:
                raise ArgumentError(
                    f"the SDFG is finished, so {self.name} cannot use its {options[0]}: start from the original"
                )
            return "the graph is synchronized already, and that is the last step"
        if program.target.is_hand_written and not self.suits_tile_tasks:
            if options:
                raise ArgumentError(f"{program.name} is written as tile tasks, so only its code can change its mapping")
            return "the kernel is written as tile tasks, and stays as it is"
        if program.target.phase == Phase.ROUTED and not self.follows_transfers:
            return "the graph has its transfers already, and they rely on the buffers' places"
        return None

    # DaCe's interface of pattern matching. The whole program is one match, at its first node.

    @classmethod
    def expressions(cls) -> list[Any]:
        """DaCe's pattern: one node."""
        return [node_path_graph(cls.node)]

    def can_be_applied(self, graph: dace.SDFGState, expr_index: int, sdfg: dace.SDFG, permissive: bool = False) -> bool:
        """Whether `apply` would change the program. If not, `declined` has the reasons."""
        self._declined = []
        if not hasattr(self, "name") or not self._is_candidate(graph):
            return False
        try:
            return self._would_change(sdfg.root_sdfg)
        except SoftHierError as error:
            self._declined = [str(error)]
            return False

    def _is_candidate(self, state: dace.SDFGState) -> bool:
        first = next((state.node(0) for state in state.sdfg.root_sdfg.states() if state.number_of_nodes()), None)
        return self.node is first

    def _would_change(self, sdfg: dace.SDFG) -> bool:
        if not self.works_on_the_tree:
            trial = copy.deepcopy(sdfg)
            return bool(self.apply_pass(trial)) and (not find_target(sdfg) or read_program(trial) != read_program(sdfg))
        program = read_program(sdfg)
        before = replace(program.trial(), target=program.target.model_copy(deep=True))
        if not self.apply_to_program(program):
            return False
        ours, theirs = ((own.target.pins, own.target.places) for own in (program, before))
        return program != replace(before, target=program.target) or ours != theirs

    def apply(self, graph: dace.SDFGState, sdfg: dace.SDFG) -> int | None:
        """Applies the step to the whole program. DaCe calls this for a match."""
        return self.apply_pass(sdfg.root_sdfg)

    @classmethod
    def apply_to(
        cls, sdfg: dace.SDFG, options: dict[str, Any] | None = None, expr_index: int = 0, **named: Any
    ) -> int | None:
        """Works as DaCe's `apply_to` does, but raises an error with the reason if the step does not apply."""
        step, where = cls(**options or {}), named.get("map_entry", named.get("node"))
        state = cls._state_of(sdfg, where)
        (pattern,) = cls.expressions()[expr_index].nodes()
        if not isinstance(where, pattern.node):
            raise ArgumentError(f"{where} is no map: name it as node=..., with expr_index=1")
        step.setup_match(sdfg, state.parent_graph.cfg_id, state.block_id, {pattern: state.node_id(where)}, expr_index)
        if not step.can_be_applied(state, expr_index, state.sdfg):
            raise ArgumentError(f"{cls.name} does not apply there: {step.why_idle()}")
        return step.apply_pattern(append=False)

    @classmethod
    def can_be_applied_to(
        cls, sdfg: dace.SDFG, options: dict[str, Any] | None = None, expr_index: int = 0, **named: Any
    ) -> bool:
        """Tells whether `apply_to` would change the graph."""
        cls._state_of(sdfg, named.get("map_entry", named.get("node")))
        return bool(super().can_be_applied_to(sdfg, options, expr_index, **named))

    @classmethod
    def _state_of(cls, sdfg: dace.SDFG, where: object) -> dace.SDFGState:
        if where is None:
            raise ArgumentError(f"{cls.name} needs a node of the SDFG, as in map_entry=...")
        state = next((state for node, state in sdfg.all_nodes_recursive() if node is where), None)
        if not isinstance(state, dace.SDFGState):
            raise ArgumentError(
                f"{cls.name} needs a node of the SDFG, but {where} is not in it. "
                "A step replaces the maps of the kernel that it changes, so look the map up again"
            )
        return state

    def annotates_memlets(self) -> bool:
        """Tells DaCe that it need not propagate the memlets afterwards."""
        return True

    def modifies(self) -> Modifies:
        """Tells DaCe's pass pipeline that the step may change anything."""
        return Modifies.Everything

    def should_reapply(self, modified: Modifies) -> bool:
        """Tells DaCe's pass pipeline to apply the step only once."""
        return False


class KernelStep(Step):
    """A step with one match for each kernel.

    The match is at the kernel's outermost map, or with `expr_index=1` at a node outside all maps. `apply_pass` takes
    all kernels. `transform` must change only the kernels for which `is_selected` is true.
    """

    map_entry = PatternNode(nodes.MapEntry)
    matches_tile_levels: ClassVar[bool] = False  # If true, each inner map of tiles is a match too.
    _anchor = _level = 0

    @property
    def anchor(self) -> int:
        """The `anchor` that the matched kernel's statements carry, or 0 if the step takes all kernels."""
        return self._anchor

    @property
    def level(self) -> int:
        """How many maps of tiles stand around the matched one."""
        return self._level

    def is_selected(self, *together: Statement) -> bool:
        """Whether the step may change these statements, which are mapped as one."""
        return not self._anchor or any(statement.anchor == self._anchor for statement in together)

    def rules_out(self, kernel: Glance) -> str | None:
        """Gives a reason if a quick look shows that `transform` would leave the kernel alone. This only saves time."""
        return None

    @classmethod
    def expressions(cls) -> list[Any]:
        """DaCe's patterns: the entry of a map, or any other node."""
        return [node_path_graph(cls.map_entry), node_path_graph(cls.node)]

    @property
    def _matched(self) -> nodes.Node:
        return self.node if self.expr_index else self.map_entry

    def _is_candidate(self, state: dace.SDFGState) -> bool:
        if self.expr_index and isinstance(self.node, nodes.EntryNode | nodes.ExitNode | nodes.NestedSDFG):
            return False
        if get_parent_map(state, self._matched) and not (
            self.matches_tile_levels and _steps_through_tiles(self._matched)
        ):
            self.declined.append("another map stands around it: name the outermost one")
            return False
        if reason := self.rules_out(glance(state, self._matched)):
            self.declined.append(reason)
            return False
        return not isinstance(self._matched, nodes.AccessNode) or any(
            isinstance(following, nodes.AccessNode) for following in state.successors(self._matched)
        )

    @contextlib.contextmanager
    def _at_the_match(self) -> Iterator[None]:
        node, state, self._level = self._matched, self._sdfg.cfg_list[self.cfg_id].node(self.state_id), 0
        while parent := get_parent_map(state, node):
            node, state = parent
            self._level += _steps_through_tiles(node)
        self._anchor = id(node)
        try:
            yield
        finally:
            self._anchor = 0

    def _would_change(self, sdfg: dace.SDFG) -> bool:
        with self._at_the_match():
            return super()._would_change(sdfg)

    def apply(self, graph: dace.SDFGState, sdfg: dace.SDFG) -> int | None:
        """Applies the step to the matched kernel. DaCe calls this for a match."""
        with self._at_the_match():
            return super().apply(graph, sdfg)


def _steps_through_tiles(node: nodes.Node) -> bool:
    return isinstance(node, nodes.MapEntry) and any(step != 1 for _, _, step in node.map.range)
