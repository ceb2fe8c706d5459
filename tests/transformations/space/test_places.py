import dace
import numpy as np
import pytest

from softhier.errors import ArgumentError
from softhier.pipeline import default_pipeline
from softhier.sdfg import read_program
from softhier.transformations import Bind

from helpers import after, assert_works, compile_and_run, machine, original, run, simulate, with_steps

N = dace.symbol("N")
f32 = dace.float32


@dace.program
def product(A: f32[70, N], B: f32[N, 90]):
    return A @ B


@dace.program
def normalized(x: f32[N, 500]):
    return x / np.sum(np.abs(x), axis=1, keepdims=True)


@dace.program
def smoothing(U: f32[N, N]):
    for _ in range(3):
        U[1:-1, 1:-1] = 0.25 * (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:])


@dace.program
def four_products(a: f32[N, N], b: f32[N, N], c: f32[N, N], d: f32[N, N]):
    return a @ b, b @ c, c @ d, d @ a


@dace.program
def two_recurrences(x: f32[N], y: f32[N]):
    for i in range(1, N):
        x[i] = np.tanh(x[i] + x[i - 1])
    for i in range(1, N):
        y[i] = np.sin(y[i] * y[i - 1])


@dace.program
def two_loops(A: f32[N, N], B: f32[N, N], x: f32[N, N], y: f32[N, N]):
    for _ in range(4):
        s = A @ x
        x[:] = np.tanh(s.T)
    for _ in range(4):
        t = B @ y
        y[:] = np.tanh(t.T)
    return x + y


def first_kernel(program):
    report = compile_and_run(program, N=40)
    return report.kernels[0].name


def without_sharing(program, **sizes):
    steps = [step for step in default_pipeline() if step.name != "side-by-side"]
    return simulate(program, with_steps(original(program), [Bind(sizes=sizes), *steps]))


@pytest.mark.sampled
@pytest.mark.parametrize("place", [(2, 2, 2, 2), (1, 0, 3, 4), (0, 1, 4, 2), (3, 3, 1, 1), (0, 2, 3, 2)], ids=str)
@pytest.mark.parametrize("dataflow", ["summa", "cannon", "split-k", "systolic", "direct"])
@pytest.mark.parametrize("changes", [{}, {"noc__flow_control": False}], ids=str)
def test_a_product_runs_on_its_place_alone(place, dataflow, changes):
    pin = f"pin{{kernel=compute_return dataflow={dataflow} place={','.join(map(str, place))}}}"
    report = run(product, after(f"fuse,{pin}", product, machine(**changes), N=200))
    assert report.kernels[0].place == place
    assert report.clusters_used <= place[2] * place[3]


@pytest.mark.parametrize("program", [normalized, smoothing], ids=lambda program: program.name)
def test_chains_and_stencils_take_a_place(program):
    sdfg = after(f"fuse,pin{{kernel={first_kernel(program)} place=2,0,2,2}},tile,bsp", program, N=40)
    assert_works(program, sdfg)
    report = run(program, sdfg)
    assert {kernel.place for kernel in report.kernels} == {(2, 0, 2, 2)}
    assert 1 < report.clusters_used <= 4
    assert "on 2x2 clusters from (2,0)" in str(report)


@pytest.mark.thorough
def test_each_place_has_barriers_of_its_own():
    def report(other_place):
        places = {"s": "0,0,2,4", "x": "0,0,2,4", "t": other_place, "y": other_place}
        pins = ",".join(f"pin{{kernel=compute_{name} place={place}}}" for name, place in places.items())
        steps = "tile,bsp,memory-moves,to-mmu,to-vector,double-buffer,allocate-l1,place-hbm,synchronize"
        sdfg = after(f"{pins},{steps}", two_loops, N=96)
        assert_works(two_loops, sdfg)
        return simulate(two_loops, sdfg)

    apart, together = report("2,0,2,4"), report("0,0,2,4")
    assert apart.barriers == 1  # before the sum of both results
    assert apart.cycles < 0.6 * together.cycles


@pytest.mark.parametrize("place", ["2,2,3,1", "0,0,0,4", "1,1"])
def test_a_place_outside_the_mesh_is_refused(place):
    with pytest.raises(ArgumentError, match="place"):
        after(f"pin{{kernel=compute_return place={place}}}", product, N=20)


@pytest.mark.parametrize(("program", "size", "count"), [(four_products, 48, 4), (two_recurrences, 300, 2)])
def test_small_independent_kernels_run_side_by_side(program, size, count):
    report = compile_and_run(program, N=size)
    assert len({kernel.place for kernel in report.kernels} - {None}) == count
    assert report.cycles < 0.7 * without_sharing(program, N=size).cycles


def test_large_kernels_keep_the_whole_mesh():
    assert not read_program(after("fuse,side-by-side", four_products, N=512)).target.places
