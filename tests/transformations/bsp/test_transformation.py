import random
from dataclasses import replace

import dace
import pytest
from dace.transformation.dataflow import MapTiling

from softhier import SoftHierError
from softhier.ir.blocks import Barrier, Pop, Push
from softhier.ir.rewriting import rewrite
from softhier.pipeline import default_pipeline
from softhier.sdfg.converter import write_program
from softhier.sdfg.cpu import CpuProgram
from softhier.sdfg.reading import read_program
from softhier.sdfg.writing import write_graph
from softhier.transformations import STEP, Bind, Bsp, Description, Hold, Send, coordinates

import programs
from descriptions import CANNON
from helpers import after, assert_works, compile_and_run, count, machine, original, run, simulate

(i, j), s = coordinates(2), STEP


def applied(description, program=programs.matmul_map, arch="generic-4x4", pipeline="tile{sizes=4,5,3}", **sizes):
    sdfg = after(pipeline, program, arch, **(sizes or {"M": 14, "N": 15, "K": 17}))
    Bsp(description=description).apply_pass(sdfg, {})
    return sdfg


def test_the_graph_gets_an_array_of_streams_for_each_send():
    sdfg = applied(CANNON)
    streams = {name: array.shape for name, array in sdfg.arrays.items() if isinstance(array, dace.data.Stream)}
    assert streams == {"A_stream": (4, 4), "B_stream": (4, 4)}
    assert (count(sdfg, Push), count(sdfg, Pop), count(sdfg, Barrier)) == (2, 2, 0)
    assert run(programs.matmul_map, sdfg).clusters_used == 9


def test_an_accumulator_that_is_not_held_gets_its_start_value_through_hbm():
    sdfg = applied(replace(CANNON, distribution=CANNON.distribution[:2], collection=[]), programs.matmul)
    assert simulate(programs.matmul, after_bsp(sdfg)).hbm_write_bytes > 2 * 4 * 14 * 15


def after_bsp(sdfg):
    for step in default_pipeline()[3:]:
        step.apply_pass(sdfg, {})
    return sdfg


def test_a_description_can_ask_for_barriers():
    sdfg = applied(replace(CANNON, synchronize=True), M=12, N=15, K=9)
    assert count(sdfg, Barrier) == 1
    assert run(programs.matmul_map, sdfg).barriers == 1 + 3  # The first loads have an iteration of their own.


@pytest.mark.parametrize(
    "description",
    [
        replace(CANNON, distribution=CANNON.distribution[:1], communication=CANNON.communication[:1], collection=[]),
        Description(
            name="ring",
            grid=(1, 4),
            distribution=[Hold("A", (j, 0)), Hold("B", (0, j))],
            supersteps=4,
            compute=(j, (j - s) % 4, 0),
            communication=[Send("B", to=(i, (j + 1) % 4))],
        ),
    ],
    ids=["only-a-moves", "ring"],
)
def test_other_dataflows_than_cannon(description):
    assert run(programs.matmul_map, applied(description)).stream_bytes > 0


@pytest.mark.sampled
@pytest.mark.parametrize(
    "tilings",
    [
        [{"tile_sizes": (4, 5, 3)}],
        [{"tile_sizes": (4, 5, 3), "skew": True}],
        [{"tile_sizes": (7, 5, 17), "divides_evenly": True}],
        [{"tile_sizes": (1, 5, 3)}],
        [{"tile_sizes": (4, 64, 64)}],
        [{"tile_sizes": (12, 12, 9)}, {"tile_sizes": (4, 4, 3), "prefix": "inner"}],
    ],
    ids=["ragged", "skewed", "dividing", "single-rows", "beyond-the-size", "two-levels"],
)
def test_a_map_that_the_user_tiled(tilings):
    sdfg = original(programs.matmul_map)
    for options in tilings:
        entry = next(
            n for n, _ in sdfg.all_nodes_recursive() if isinstance(n, dace.nodes.MapEntry) and "k" in n.map.params
        )
        MapTiling.apply_to(sdfg, options, map_entry=entry)
    Bind(sizes={"M": 14, "N": 15, "K": 17}).apply_pass(sdfg, {})
    assert Bsp(description=CANNON).apply_pass(sdfg, {}) == 1
    assert_works(programs.matmul_map, sdfg)
    report = run(programs.matmul_map, sdfg)
    assert (report.kernels[0].tile, report.mmu_macs) == (
        tuple(map(min, tilings[0]["tile_sizes"], (14, 15, 17))),
        14 * 15 * 17,
    )


def test_a_tiling_that_falsely_claims_to_divide_is_refused():
    sdfg = after("", programs.matmul_map, M=14, N=15, K=17)
    sdfg.apply_transformations(MapTiling, {"tile_sizes": (4, 5, 17), "divides_evenly": True}, validate=False)
    with pytest.raises(SoftHierError, match="reaches index 15"):
        Bsp(description=CANNON).apply_pass(sdfg, {})


def test_an_untiled_kernel_is_declined_with_its_line():
    step = Bsp()
    assert step.apply_pass(after("", programs.axpy, N=9), {}) is None
    assert "programs.py:" in step.declined[0]
    assert "not tiled" in step.declined[0]


def test_without_links_there_are_no_streams():
    arch = machine(routes=[["hbm", "l1"], ["l1", "hbm"]])
    assert compile_and_run(programs.jacobi, arch, M=12, N=12, T=2).stream_bytes == 0
    with pytest.raises(SoftHierError, match="NoC"):
        compile_and_run(programs.matmul, arch, "cannon", M=8, N=8, K=8)


ROWS = Description(
    name="rows",
    grid=(3, 1),
    distribution=[Hold(field, (i, 0), halo=[(1, 1), (1, 1)]) for field in "UV"],
    supersteps=None,
    compute=(i, 0),
    communication=[
        Send(field, to=(i + way, j), part=[rows, range(9)])
        for field in "UV"
        for way, rows in ((-1, range(1)), (1, range(3, 4)))
    ],
    collection=["U", "V"],
)


def with_halos(description):
    return applied(description, programs.jacobi, pipeline="tile{sizes=4,9}", M=13, N=11, T=3)


def test_a_halo_exchange_written_by_hand():
    assert run(programs.jacobi, with_halos(ROWS)).stream_bytes == 3 * 2 * 4 * 9 * 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"communication": ROWS.communication[1:]},
            "it reads U[5:6, 1:10], which cluster (1,0) writes but does not send",
        ),
        ({"distribution": [Hold(field, (i, 0)) for field in "UV"]}, "U needs a halo"),
        ({"communication": [*ROWS.communication, Send("U", (i + 1, j), [range(2), range(9)])]}, "no free place"),
        ({"collection": ["U"]}, "the collection must name U, V"),
        ({"grid": (2, 1)}, "the tiles cover 8 of its 11 elements"),
    ],
)
def test_a_wrong_halo_exchange_gets_a_counter_example(changes, message):
    with pytest.raises(SoftHierError) as refusal:
        with_halos(replace(ROWS, **changes))
    assert message in str(refusal.value)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(6))
def test_jacobi_of_any_size_on_any_mesh(seed):
    rng = random.Random(seed)
    arch = machine(mesh__x=rng.randint(1, 6), mesh__y=rng.randint(1, 6), noc__flow_control=rng.random() < 0.5)
    compile_and_run(programs.jacobi, arch, "halo", M=rng.randint(3, 40), N=rng.randint(3, 40), T=rng.randint(1, 4))


def test_a_grid_that_fits_is_read_once_and_only_halos_travel():
    report = compile_and_run(programs.jacobi, tile=(16, 32), M=66, N=130, T=5)
    assert report.hbm_read_bytes == (64 * 128 + 2 * 2 * (64 + 128)) * 4  # V's inside is written before it is read.
    assert report.hbm_write_bytes == 2 * 64 * 128 * 4
    assert report.stream_bytes == 2 * 5 * 6 * (64 + 128) * 4


def test_cannon_keeps_the_matrix_units_busy():
    report = compile_and_run(programs.matmul, dataflow="cannon", M=512, N=512, K=512)
    assert report.mmu_utilization >= 0.70
    assert (report.hbm_read_bytes, report.stream_bytes, report.barriers) == (2 * 2**20, 6 * 2**20, 0)


@pytest.mark.parametrize(("dropped", "message"), [(Pop, "overflowed"), (Push, "empty stream")])
def test_on_the_cpu_a_stream_fails_when_it_is_full_or_empty(dropped, message):
    sdfg = applied(CANNON)
    program = read_program(sdfg)
    program.body = rewrite(program.body, lambda leaf, _: [] if isinstance(leaf, dropped) else [leaf], {})
    with pytest.raises(SoftHierError, match="do not stand together"):
        write_program(sdfg, program)
    write_graph(sdfg, program)
    with pytest.raises(SoftHierError, match=message):
        CpuProgram(sdfg, {})({})
