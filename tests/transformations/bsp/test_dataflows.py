import random

import dace
import numpy as np
import pytest
from sympy import Eq

import softhier
from softhier.ir.blocks import Push
from softhier.ir.walking import leaves
from softhier.pipeline import default_pipeline
from softhier.sdfg.reading import read_program
from softhier.transformations import K_TILES, STEP, Description, Hold, Load, Multicast, Reduce, Role, coordinates

import programs
from helpers import after, assert_works, compile_and_run, machine, simulate
from programs import K, M, N

PRODUCTS = ["cannon", "summa", "systolic", "summa-systolic", "split-k", "weight-stationary", "direct"]


def product_of(dtype):
    @dace.program
    def product(A: dtype[M, K], B: dtype[K, N], C: dtype[M, N]):
        C[:] = A @ B

    @dace.program
    def added(A: dtype[M, K], B: dtype[K, N], C: dtype[M, N]):
        for i, j, k in dace.map[0:M, 0:N, 0:K]:
            C[i, j] += A[i, k] * B[k, j]

    return product, added


TYPED = [
    program
    for dtype in (dace.float16, dace.float32, dace.float64, dace.int8, dace.int16)
    for program in product_of(dtype)
]


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dataflow", PRODUCTS)
def test_any_dataflow_on_any_mesh_with_any_shape_and_type(dataflow, seed):
    rng = random.Random(f"{dataflow}{seed}")
    arch = machine(
        mesh__x=rng.choice([1, 2, 3, 4, 4, 6]),
        mesh__y=rng.choice([1, 2, 3, 4, 4]),
        l1__bytes=rng.choice([24000, 393216]),
        noc__flow_control=rng.random() < 0.7,
        noc__multicast=rng.random() < 0.7,
        hbm__channels_per_controller=rng.choice([1, 4]),
    )
    m, n, k = (rng.choice([rng.randint(2, 9), rng.randint(10, 90)]) for _ in range(3))
    tile = rng.choice([(), [rng.randint(1, 9) for _ in range(3)]])
    report = compile_and_run(rng.choice(TYPED), arch, dataflow, tile, M=m, N=n, K=k)
    assert (report.kernels[0].dataflow, report.mmu_macs) == (dataflow, m * n * k)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("dataflow", "program", "changes"),
    [
        ("cannon", programs.matmul, {"mesh__y": 3}),
        ("summa", programs.matmul, {"noc__multicast": False}),
        ("summa-systolic", programs.matmul_map, {}),
        ("split-k", programs.matmul_map, {"mesh__x": 3}),
        ("weight-stationary", programs.matmul_half, {}),
    ],
)
def test_the_graph_works_once_it_is_on_the_mesh_and_once_it_is_finished(dataflow, program, changes):
    sdfg = after("", program, machine(**changes), M=29, N=21, K=45)
    for step in default_pipeline(dataflow, (3, 4, 2)):
        step.apply_pass(sdfg, {})
        if step.name in ("bsp", "synchronize"):
            assert_works(program, sdfg)
    simulate(program, sdfg)


@pytest.mark.sampled
@pytest.mark.parametrize("dataflow", ["cannon", "summa", "systolic", "summa-systolic"])
@pytest.mark.parametrize(("cols", "rows"), [(4, 4), (4, 2), (2, 3)])
def test_one_round_reads_each_element_once_and_sends_it_to_all_that_need_it(dataflow, cols, rows):
    arch, m, n, k = machine(mesh__x=cols, mesh__y=rows), 32 * rows, 32 * cols, 48
    report = compile_and_run(programs.matmul, arch, dataflow, (32, 32, 4), M=m, N=n, K=k)
    assert (report.clusters_used, report.barriers) == (rows * cols, 0)
    assert report.hbm_read_bytes == 4 * (m * k + k * n)
    assert report.stream_bytes == 4 * (m * k * (cols - 1) + k * n * (rows - 1))


def test_stationary_weights_are_read_once():
    report = compile_and_run(programs.matmul, machine(l1__bytes=32768), "weight-stationary", M=700, N=50, K=60)
    assert report.hbm_read_bytes == 4 * (700 * 60 + 60 * 50)


def layers(problem):
    (layer, i, j), s = coordinates(3), STEP
    k = 2 * s + layer
    return Description(
        name="layers",
        grid=(2, 2, 4),
        distribution=[
            Load(Role.LEFT, (i, k), when=Eq(j, s % 4)),
            Multicast(Role.LEFT, along=[j], root=[s % 4]),
            Hold(Role.ACCUMULATOR, (i, j)),
        ],
        supersteps=(K_TILES + 1) // 2,
        compute=(i, j, k),
        collection=[Reduce(Role.ACCUMULATOR, along=[layer], root=[j % 2])],
    )


@pytest.mark.parametrize(
    ("program", "changes", "in_network"),
    [
        (programs.matmul_half, {}, ["A_stream", "C_parts"]),
        (programs.matmul, {}, ["A_stream"]),
        (programs.matmul_half, {"noc__flow_control": False}, ["A_stream"]),
        (programs.matmul_half, {"noc__multicast": False}, []),
        (programs.matmul_half, {"mesh__x": 3, "mesh__y": 6}, []),
    ],
)
def test_a_folded_grid_uses_the_network_where_it_can_and_streams_elsewhere(program, changes, in_network):
    kernel = softhier.compile(
        program, machine(**changes), sizes={"M": 16, "N": 32, "K": 40}, dataflow=layers, tile=(8, 8, 4)
    )
    pushes = [leaf for leaf in leaves(read_program(kernel.sdfg).body) if isinstance(leaf, Push)]
    assert sorted({push.stream for push in pushes if push.group}) == in_network
    size = 2 if program is programs.matmul_half else 4
    assert simulate(program, kernel.sdfg).stream_bytes == size * (16 * 40 * 3 + 16 * 32)


@dace.program
def extremes(x: dace.float32[M, K], h: dace.int16[M, K], product: dace.int32[M], factors: dace.int32[M, K]):
    for i, k in dace.map[0:M, 0:K]:
        product[i] *= factors[i, k] | 1
    return np.max(x, axis=1), np.max(h, axis=1), np.min(h, axis=1), np.sum(x)


def test_any_reduction_can_be_split():
    report = compile_and_run(extremes, dataflow="split-k", M=3, K=500)
    assert {kernel.dataflow for kernel in report.kernels if kernel.name.startswith("compute")} == {"split-k"}


# On small meshes, split-k has no multicasts to print, and SUMMA's grid needs no folding.
@pytest.mark.thorough
@pytest.mark.parametrize(("dataflow", "small", "large"), [("summa", 16, 32), ("split-k", 16, 32), ("systolic", 4, 16)])
def test_the_code_does_not_grow_with_the_mesh_or_the_problem(dataflow, small, large):
    def lines(side, size):
        arch = machine(mesh__x=side, mesh__y=side, noc__multicast=False)
        return softhier.compile(
            programs.matmul, arch, sizes=dict.fromkeys("MNK", size), dataflow=dataflow, tile=(8, 8, 8)
        ).code.count("\n")

    assert lines(large, 188 * large - 9) < 1.25 * lines(small, 125 * small - 1)
