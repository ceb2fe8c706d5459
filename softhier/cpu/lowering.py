"""Lowers our storage types, streams and library nodes to plain DaCe."""

import copy
import math
from dataclasses import replace

import dace
import sympy
from dace import data, symbolic
from dace.sdfg import nodes as dace_nodes

from softhier.ir.blocks import Leaf, Message, Pop, Push, Statement
from softhier.ir.indices import COL, ROW
from softhier.ir.nodes import MachineNode
from softhier.ir.reading import read_program
from softhier.ir.storage import CLUSTERS, HBM, L1, shape_of
from softhier.ir.values import Access
from softhier.ir.writing import Writer, write_program

OVERFLOW, UNDERFLOW = 71, 72  # the exit codes with which a ring buffer fails


def lower_to_cpu(sdfg: dace.SDFG) -> dace.SDFG:
    """A copy that DaCe compiles for the CPU. Starts complete at once there, so waits and barriers do nothing."""
    lowered = copy.deepcopy(sdfg)
    is_mapped = any(
        isinstance(node, MachineNode) or getattr(node, "schedule", None) == CLUSTERS
        for node, _ in sdfg.all_nodes_recursive()
    )
    if is_mapped:
        program = read_program(lowered)
        for name, stream in list(program.arrays.items()):
            if isinstance(
                stream, data.Stream
            ):  # A ring of elements, preceded by the counts of those pushed and popped.
                shape = (*shape_of(stream), 2 + int(stream.buffer_size))
                program.arrays[name] = data.Array(dace.int64, shape, transient=True, lifetime=stream.lifetime)
        write_program(lowered, program, _CpuWriter)
    for array in lowered.arrays.values():
        if array.storage in (HBM, L1):
            array.storage = dace.StorageType.Default
        array.location = {}
    return lowered


class _CpuWriter(Writer):
    cluster_schedule = dace.ScheduleType.Sequential

    def write_leaf(self, state: dace.SDFGState, leaf: Leaf) -> None:
        if isinstance(leaf, Statement):
            super().write_leaf(state, replace(leaf, unit="scalar"))
        elif isinstance(leaf, Push | Pop):
            self._write_ring_access(state, leaf)

    def _write_ring_access(self, state: dace.SDFGState, message: Message) -> None:
        is_push = isinstance(message, Push)
        capacity = shape_of(self.sdfg.arrays[message.stream])[-1] - 2
        ring = self._offset(Access(message.stream, (*(message.peer if is_push else (ROW, COL)), sympy.Integer(0))))
        element = f"__tile[{self._offset(message.tile)}]"
        loops = "".join(
            f"for (long {a.variable} = 0; {a.variable} < {_cpp(a.stop)}; {a.variable}++) " for a in message.axes
        )
        count, limit, failure = ("__at[0]", capacity, OVERFLOW) if is_push else ("__at[1]", 0, UNDERFLOW)
        ends = [f"__at + 2 + {count}++ % {capacity}", f"&{element}"][:: 1 if is_push else -1]
        step = f"if (__at[0] - __at[1] == {limit}) _Exit({failure}); memcpy({', '.join(ends)}, sizeof *__tile);"
        code = f"if ({_cpp(message.when)}) {{ auto *__at = __ring + {ring}; {loops}{{ {step} }} }}"

        arrays = {"__ring": message.stream, "__tile": message.tile.data}
        outputs = {name: dace.pointer(self.sdfg.arrays[array].dtype) for name, array in arrays.items()}
        tasklet = dace_nodes.Tasklet(message.stream, {}, outputs, code, dace.Language.CPP, side_effects=True)
        memlets = {name: dace.Memlet.from_array(array, self.sdfg.arrays[array]) for name, array in arrays.items()}
        self.connect(state, self.cluster_scope(state, message.grid), tasklet, memlets)
        for node in state.data_nodes():
            node.setzero = True

    def _offset(self, access: Access) -> str:
        shape = shape_of(self.sdfg.arrays[access.data])
        return _cpp(sum(index * math.prod(shape[dimension + 1 :]) for dimension, index in enumerate(access.index)))


def _cpp(expression: sympy.Basic) -> str:
    if isinstance(expression, sympy.And):
        return " && ".join(f"({_cpp(part)})" for part in expression.args)
    if expression.is_Relational:
        return f"{_cpp(expression.lhs)} {expression.rel_op} {_cpp(expression.rhs)}"
    return "true" if expression == sympy.true else symbolic.symstr(expression, cpp_mode=True)
