"""Lowers our storage types, streams and library nodes to plain DaCe."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import dace
from dace import data, symbolic
from dace.sdfg import nodes as dace_nodes

from softhier.ir.affine import indicator, row_major
from softhier.ir.arrays import new_buffer
from softhier.ir.blocks import Axis, Leaf, Message, Pop, Push, Statement
from softhier.ir.indices import ALWAYS, COL, NEVER, ROW, ZERO, Index, variable
from softhier.ir.rewriting import with_statements
from softhier.ir.symbolic import to_sympy
from softhier.ir.values import Access, constant
from softhier.sdfg.descriptors import CLUSTERS, HBM, L1, shape_of
from softhier.sdfg.nodes import MachineNode
from softhier.sdfg.reading import read_program
from softhier.sdfg.writing import Writer, write_graph

OVERFLOW, UNDERFLOW = 71, 72  # the exit codes with which a ring buffer fails
_TAKES_PART, _ROW, _COL = map(variable, ("__takes_part", "__row", "__col"))
_COMBINED = {None: "__new", "add": "__old + __new", "max": "__old < __new ? __new : __old"}


def lower_to_cpu(sdfg: dace.SDFG) -> dace.SDFG:
    """A copy that DaCe compiles for the CPU. Starts complete at once there, so waits and barriers do nothing."""
    lowered = copy.deepcopy(sdfg)
    is_mapped = any(
        isinstance(node, MachineNode) or getattr(node, "schedule", None) == CLUSTERS
        for node, _ in sdfg.all_nodes_recursive()
    )
    if is_mapped:
        program = read_program(lowered)
        for name, stream in program.streams.items():
            # A ring of elements, preceded by the counts of those pushed and popped.
            program.arrays[name] = new_buffer(program.machine.mesh.shape, "int64", (), 2 + stream.capacity)
        program.streams = {}
        program.body = with_statements(program.body, _with_fill_first)
        write_graph(lowered, program, writer=_CpuWriter)
    _join_complex_parts(lowered)
    for _, _, array in lowered.arrays_recursive():
        if array.storage in (HBM, L1):
            array.storage = dace.StorageType.Default
        array.location = {}
    return lowered


def _with_fill_first(job: Statement) -> list[Statement]:
    if job.overwrites == NEVER:
        return [job]
    zero, when = constant(0, job.value.dtype), job.when & job.overwrites
    return [replace(job, value=zero, combine=None, axes=job.axes[:2], when=when), job]


def _join_complex_parts(sdfg: dace.SDFG) -> None:
    """Splits each complex argument before the program, and puts it together again afterwards."""
    for name, array in list(sdfg.arrays.items()):
        parts = {a.location["part"]: part for part, a in sdfg.arrays.items() if a.location.get("part_of") == name}
        if not parts:
            continue
        for part in parts.values():
            sdfg.arrays[part].transient = True
        ranges = {f"__at{dimension}": f"0:{length}" for dimension, length in enumerate(array.shape)}

        def elements(arrays: dict[str, str], point: str = ", ".join(ranges)) -> dict[str, dace.Memlet]:
            return {f"__of_{key}": dace.Memlet(f"{found}[{point}]") for key, found in arrays.items()}

        first = sdfg.add_state_before(sdfg.start_block, is_start_block=True)
        code = "__of_real = real(__of_both)\n__of_imag = imag(__of_both)"
        first.add_mapped_tasklet("split", ranges, elements({"both": name}), code, elements(parts), external_edges=True)
        if not isinstance(array, data.Scalar):
            last, code = sdfg.add_state_after(sdfg.sink_nodes()[0]), "__of_both = {__of_real, __of_imag};"
            last.add_mapped_tasklet(
                "join",
                ranges,
                elements(parts),
                code,
                elements({"both": name}),
                language=dace.Language.CPP,
                external_edges=True,
            )


class _CpuWriter(Writer):
    cluster_schedule = dace.ScheduleType.Sequential

    def write_leaf(self, state: dace.SDFGState, leaf: Leaf) -> None:
        if isinstance(leaf, Statement):
            only_if = [] if leaf.when == ALWAYS else [Axis(_TAKES_PART, ZERO, indicator(leaf.when))]
            super().write_leaf(state, replace(leaf, unit="scalar", when=ALWAYS, axes=(*only_if, *leaf.axes)))
        elif isinstance(leaf, Push | Pop):
            self._write_ring_access(state, leaf)

    def _write_ring_access(self, state: dace.SDFGState, message: Message) -> None:
        is_push = isinstance(message, Push)
        rows, cols, length = shape_of(self.sdfg.arrays[message.stream])
        owner, others = message.peer if is_push else (ROW, COL), ""
        if message.group and is_push != bool(message.combine):  # This end deals with every other member in turn.
            owner = (_ROW, _COL) if is_push else owner
            is_member = f"!(({_ROW} ^ {ROW}) & {message.group[0]}) && !(({_COL} ^ {COL}) & {message.group[1]})"
            others = _loops([Axis(_ROW, ZERO, ZERO + rows), Axis(_COL, ZERO, ZERO + cols)])
            others += f"if ({is_member} && ({_ROW} != {ROW} || {_COL} != {COL})) "
        ring = self._offset(Access(message.stream, (*owner, ZERO)))
        old = f"auto &__old = __tile[{self._offset(message.tile)}]; auto __new = __old;"
        if is_push:
            step = f"if (__at[0] - __at[1] == {length - 2}) _Exit({OVERFLOW});"
            step += f"memcpy(__at + 2 + __at[0]++ % {length - 2}, &__new, sizeof __new);"
        else:
            step = f"if (__at[0] == __at[1]) _Exit({UNDERFLOW});"
            step += f"memcpy(&__new, __at + 2 + __at[1]++ % {length - 2}, sizeof __new);"
            step += f"__old = {_COMBINED[message.combine]};"
        each = f"{{ auto *__at = __ring + {ring}; {_loops(message.axes)}{{ {old} {step} }} }}"
        code = f"if ({_cpp(indicator(message.when))}) {others}{each}"

        arrays = {"__ring": message.stream, "__tile": message.tile.data}
        outputs = {name: dace.pointer(self.sdfg.arrays[array].dtype) for name, array in arrays.items()}
        tasklet = dace_nodes.Tasklet(message.stream, {}, outputs, code, dace.Language.CPP, side_effects=True)
        memlets = {name: dace.Memlet.from_array(array, self.sdfg.arrays[array]) for name, array in arrays.items()}
        self.connect(state, self.cluster_scope(state, message.grid), tasklet, memlets)
        for node in state.data_nodes():
            node.setzero = True

    def _offset(self, access: Access) -> str:
        return _cpp(row_major(access.index, shape_of(self.sdfg.arrays[access.data])))


def _loops(axes: Iterable[Axis]) -> str:
    return "".join(f"for (int {a.variable} = 0; {a.variable} < {_cpp(a.stop)}; {a.variable}++) " for a in axes)


def _cpp(index: Index) -> str:
    return symbolic.symstr(to_sympy(index), cpp_mode=True)
