"""Graphs as DaCe's users build them, without softhier's front end."""

import dace
import numpy as np
import pytest
from dace.libraries import blas
from dace.transformation.dataflow import AccumulateTransient, InLocalStorage, MapTiling, OutLocalStorage
from dace.transformation.transformation import ExpandTransformation

import softhier
from softhier.transformations import Bind, Bsp, Tile

from helpers import machine

ARCH, real = machine(mesh__x=2, mesh__y=2), dace.float32
N, M = dace.symbol("N"), dace.symbol("M")


def random(*shape):
    return np.random.default_rng(sum(shape)).random(shape, np.float32)


def with_arrays(name, **shapes):
    sdfg = dace.SDFG(name)
    for array, shape in shapes.items():
        sdfg.add_array(array, shape, real)
    return sdfg


def with_node(sdfg, node, inputs, outputs):
    state = sdfg.add_state()
    for connector, array in inputs.items():
        state.add_edge(state.add_read(array), None, node, connector, sdfg.make_array_memlet(array))
    for connector, array in outputs.items():
        state.add_edge(node, connector, state.add_write(array), None, sdfg.make_array_memlet(array))
    return sdfg


def add_update(state, code, length="N"):
    """`x[i] = code`, where `a` is the old element."""
    memlets = {"a": dace.Memlet("x[i]")}, f"b = {code}", {"b": dace.Memlet("x[i]")}
    state.add_mapped_tasklet("update", {"i": f"0:{length}"}, *memlets, external_edges=True)


def after_call(sdfg, x, **others):
    x = x.copy()
    softhier.compile(sdfg, ARCH)(x=x, **others)
    return x


def test_an_einsum_node():
    node = blas.Einsum("einsum")
    node.einsum_str, node.in_connectors, node.out_connectors = "bik,bjk->bij", {"a": None, "b": None}, {"c": None}
    sdfg = with_node(
        with_arrays("batch", a=(2, 5, 7), b=(2, 6, 7), x=(2, 5, 6)), node, {"a": "a", "b": "b"}, {"c": "x"}
    )
    a, b = random(2, 5, 7), random(2, 6, 7)
    np.testing.assert_allclose(after_call(sdfg, random(2, 5, 6), a=a, b=b), a @ b.mT, rtol=1e-5)


def test_a_gemm_node_with_alpha_and_beta():
    node = blas.Gemm("gemm", transA=True, alpha=2, beta=0.5)
    sdfg = with_arrays("gemm", a=(7, 5), b=(7, 6), x=(5, 6))
    with_node(sdfg, node, {"_a": "a", "_b": "b", "_c": "x"}, {"_c": "x"})
    a, b, x = random(7, 5), random(7, 6), random(5, 6)
    np.testing.assert_allclose(after_call(sdfg, x, a=a, b=b), 2 * a.T @ b + 0.5 * x, rtol=1e-5)


@dace.library.expansion
class ExpandTriple(ExpandTransformation):
    environments = ()

    @staticmethod
    def expansion(node, state, sdfg):
        @dace.program
        def triple(_in: real[9], _out: real[9]):
            _out[:] = 3 * _in

        return triple.to_sdfg()


@dace.library.node
class Triple(dace.nodes.LibraryNode):
    implementations, default_implementation = {"pure": ExpandTriple}, "pure"

    def __init__(self, name):
        super().__init__(name, inputs={"_in": None}, outputs={"_out": None})


def test_a_users_own_library_node():
    sdfg = with_node(with_arrays("own", a=(9,), x=(9,)), Triple("triple"), {"_in": "a"}, {"_out": "x"})
    np.testing.assert_allclose(after_call(sdfg, random(9), a=random(9)), 3 * random(9))


def test_a_loop_and_a_branch_from_states_and_edges():
    sdfg = with_arrays("machine", x=(N,))
    start, guard, body, even, odd, latch, end = (sdfg.add_state(is_start_block=not at) for at in range(7))
    edge = dace.InterstateEdge
    sdfg.add_edge(start, guard, edge(assignments={"t": "0"}))
    sdfg.add_edge(guard, body, edge("t < 5"))
    sdfg.add_edge(guard, end, edge("t >= 5"))
    for state, condition, code in ((even, "t % 2 == 0", "a + 1"), (odd, "t % 2 != 0", "a * 2")):
        sdfg.add_edge(body, state, edge(condition))
        sdfg.add_edge(state, latch, edge())
        add_update(state, code)
    sdfg.add_edge(latch, guard, edge(assignments={"t": "t + 1"}))
    np.testing.assert_allclose(after_call(sdfg, random(9)), ((random(9) + 1) * 2 + 1) * 2 + 1, rtol=1e-6)


def test_specialized_and_float_symbols():
    sdfg = with_arrays("scaled", x=(N,))
    sdfg.add_symbol("alpha", real)
    add_update(sdfg.add_state(), "a * alpha")
    sdfg.specialize({"N": 9})
    kernel = softhier.compile(sdfg, ARCH)
    for alpha in (0.5, 2.25):
        kernel(x=(x := random(9)), alpha=alpha)
        np.testing.assert_allclose(x, alpha * random(9))


def test_a_nested_graph_from_a_file():
    inner, sdfg = with_arrays("inner", x=(9,)), with_arrays("outer", x=(9,))
    add_update(inner.add_state(), "a + 4", 9)
    inner.save("inner.sdfg")
    state = sdfg.add_state()
    node = state.add_nested_sdfg(None, {"x": None}, {"x": None}, name="inner", external_path="inner.sdfg")
    state.add_edge(state.add_read("x"), None, node, "x", dace.Memlet("x[0:9]"))
    state.add_edge(node, "x", state.add_write("x"), None, dace.Memlet("x[0:9]"))
    np.testing.assert_allclose(after_call(sdfg, random(9)), random(9) + 4)
    node.ext_sdfg_path = "missing.sdfg"
    with pytest.raises(softhier.SoftHierError, match=r"cannot load missing\.sdfg"):
        softhier.compile(sdfg, ARCH)


def test_sizes_that_follow_only_jointly_and_one_that_is_spare():
    sdfg = with_arrays("joint", x=(N + M,), y=(N - M,))
    sdfg.add_symbol("SPARE", dace.int32)
    add_update(sdfg.add_state(), "a + 1", "N")
    for spare in ({}, {"SPARE": 3}):
        np.testing.assert_allclose(after_call(sdfg, random(9), y=random(3), **spare), random(9) + (np.arange(9) < 6))


@dace.program
def product(A: real[20, 19], B: real[19, 14], C: real[20, 14]):
    for i, j, k in dace.map[0:20, 0:14, 0:19]:
        C[i, j] += A[i, k] * B[k, j]


@dace.program
def with_local_sum(A: real[20, 19], B: real[19, 14], C: real[20, 14]):
    for i, j in dace.map[0:20, 0:14]:
        total = C[i, j]
        for k in range(19):
            total += A[i, k] * B[k, j]
        C[i, j] = total


def tiled(program, sizes):
    sdfg = program.to_sdfg()
    sdfg.apply_transformations(MapTiling, {"tile_sizes": sizes})
    (state,) = sdfg.states() if program is product else [sdfg.start_block]
    entries = [node for node in state.nodes() if isinstance(node, dace.nodes.MapEntry)]
    return sdfg, state, *sorted(entries, key=lambda entry: state.entry_node(entry) is not None)


@pytest.mark.sampled
@pytest.mark.parametrize("sizes", [(8, 4, 5), (10, 7, 19)])
@pytest.mark.parametrize("storage", ["C", "A", "B", "C from setzero", "local sum"])
def test_a_tiles_own_storage_does_not_hide_the_product(storage, sizes):
    sdfg, state, outer, inner = tiled(with_local_sum if storage == "local sum" else product, sizes)
    if storage in ("A", "B"):
        InLocalStorage.apply_to(sdfg, {"array": storage}, node_a=outer, node_b=inner)
    elif storage == "C":
        exits = {"map_exit": state.exit_node(inner), "outer_map_exit": state.exit_node(outer)}
        AccumulateTransient.apply_to(sdfg, {"identity": 0}, **exits)
    elif storage == "C from setzero":
        exits = {"node_a": state.exit_node(inner), "node_b": state.exit_node(outer)}
        OutLocalStorage.apply_to(sdfg, {"array": "C"}, verify=False, **exits).setzero = True
    Bind(arch=ARCH).apply_pass(sdfg, {})
    assert Bsp(dataflow="cannon").apply_pass(sdfg, {})
    kernel, A, B, C = softhier.compile(sdfg), random(20, 19), random(19, 14), random(20, 14)
    kernel(A=A, B=B, C=C)
    np.testing.assert_allclose(C, random(20, 14) + A @ B, rtol=1e-5)
    assert kernel.report.mmu_macs == 20 * 14 * 19


@dace.program
def less_the_tiles_first(x: real[20], y: real[20]):
    for corner in dace.map[0:20:4]:
        t = np.empty(4, np.float32)
        for i in dace.map[0:4]:
            t[i] = 2 * x[corner + i]
        for i in dace.map[0:4]:
            y[corner + i] = t[i] - t[0]


def test_a_tiles_storage_whose_points_depend_on_one_another_stays_with_its_tile():
    x, y = random(20), random(20)
    softhier.compile(less_the_tiles_first.to_sdfg(), ARCH)(x=x, y=y)
    np.testing.assert_allclose(y, 2 * (x - np.repeat(x[::4], 4)), atol=1e-6)


@dace.program
def doubled_inside(x: real[20], y: real[20]):
    y[3:17] = 2 * x[2:16] + x[4:18]


def test_daces_local_storage_copies_only_the_tile_of_a_map_that_we_have_written():
    sdfg = softhier.to_sdfg(doubled_inside)
    for step in (Bind(arch=ARCH), Tile(sizes=[4])):
        step.apply_pass(sdfg, {})
    assert sdfg.apply_transformations(OutLocalStorage) == 1
    softhier.verify(doubled_inside, softhier.compile(sdfg))


def with_structure():
    sdfg = with_arrays("records", x=(9,))
    sdfg.add_datadesc("record", dace.data.Structure({"values": real[9]}, name="Record"))
    add_update(sdfg.add_state(), "a", 9)
    return sdfg


def with_vectors():
    sdfg = dace.SDFG("vectors")
    sdfg.add_array("x", (9,), dace.vector(real, 4))
    add_update(sdfg.add_state(), "a", 9)
    return sdfg


def with_consume():
    sdfg = with_arrays("consuming", x=(1,))
    sdfg.add_stream("queue", real, transient=True)
    state = sdfg.add_state("draining")
    entry, end = state.add_consume("drain", ("worker", "2"))
    tasklet = state.add_tasklet("add", {"a": None}, {"b": None}, "b = a")
    state.add_edge(state.add_read("queue"), None, entry, "IN_stream", dace.Memlet("queue[0]"))
    state.add_edge(entry, "OUT_stream", tasklet, "a", dace.Memlet("queue[0]"))
    total = dace.Memlet("x[0]", wcr="lambda a, b: a + b")
    state.add_memlet_path(tasklet, end, state.add_write("x"), src_conn="b", memlet=total)
    return sdfg


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (with_structure, "structure.*record|record.*structure"),
        (with_vectors, "x.*vector"),
        (with_consume, "consume.*drain"),
    ],
)
def test_what_the_chip_cannot_have_is_refused_by_name_and_place(graph, message):
    with pytest.raises(softhier.SoftHierError, match=message):
        softhier.compile(graph(), ARCH)
