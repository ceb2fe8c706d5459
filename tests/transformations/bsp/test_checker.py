from dataclasses import replace

import pytest
import sympy
from sympy import Eq

import softhier
from softhier import SoftHierError
from softhier.transformations import (
    K_TILES,
    STEP,
    Bsp,
    Description,
    Hold,
    Load,
    Multicast,
    Receive,
    Reduce,
    Send,
    coordinates,
)
from softhier.transformations.analysis.axes import Role, factorizations
from softhier.transformations.bsp.checker.chains import check_chain
from softhier.transformations.bsp.dataflows.rows import rows
from softhier.transformations.bsp.schedule import Schedule

import programs
from descriptions import CANNON
from helpers import after, machine, run

(i, j), s = coordinates(2), STEP
WEST, SOUTH = CANNON.communication
FROM_EAST, FROM_NORTH = Receive("A", source=(i, (j + 1) % 3)), Receive("B", source=((i + 1) % 3, j))
PANEL = [Load("A", (i, s), when=Eq(j, s % 3)), Multicast("A", along=[j], root=[s % 3])]
SUMMA = Description(
    name="mine",
    grid=(3, 3),
    distribution=[*PANEL, Hold("C", (i, j))],
    supersteps=K_TILES,
    compute=(i, j, s),
    collection=["C"],
)
SPLIT = Description(
    name="mine",
    grid=(3, 3),
    distribution=[Hold("C", (i, 0))],
    compute=(i, 0, j),
    collection=[Reduce("C", along=[j], root=[i])],
)
# Cluster (0,0) is two supersteps ahead of (0,1) with A, and one with B.
TWO_STREAMS = Description(
    name="mine",
    grid=(1, 2),
    distribution=[
        Load("A", ((s + 2 * j) % 4, 0), when=Eq(j, 0) | (s < 2)),
        Load("B", (0, (s + j) % 2), when=Eq(j, 0) | (s < 1)),
    ],
    supersteps=4,
    compute=((s + 2 * j) % 4, (s + j) % 2, 0),
    communication=[],
)


def two_streams(depth, order):
    sends = [Send("A", to=(0, j + 1), delay=2, depth=depth), Send("B", to=(0, j + 1), depth=depth)]
    pops = {"A": Receive("A", source=(0, j - 1), when=s >= 1), "B": Receive("B", source=(0, j - 1))}
    return replace(TWO_STREAMS, communication=[*sends, *(pops[name] for name in order)])


def applied(description):
    sdfg = after("tile{sizes=4,5,3}", programs.matmul_map, M=14, N=15, K=17)
    before = sdfg.to_json()
    try:
        Bsp(description=description).apply_pass(sdfg, {})
    except SoftHierError:
        assert sdfg.to_json() == before
        raise
    return sdfg


@pytest.mark.sampled
@pytest.mark.parametrize(
    "description",
    [
        CANNON,
        SUMMA,
        SPLIT,
        replace(CANNON, communication=[WEST, SOUTH, FROM_NORTH, FROM_EAST]),
        replace(CANNON, communication=[replace(WEST, depth=3), SOUTH]),
        two_streams(1, "AB"),
        two_streams(2, "BA"),
    ],
)
def test_a_right_description_gives_the_originals_results(description):
    assert run(programs.matmul_map, applied(description)).stream_bytes > 0


def test_two_streams_of_depth_one_that_are_popped_in_the_opposite_order_deadlock():
    with pytest.raises(SoftHierError) as refusal:
        applied(two_streams(1, "BA"))
    assert str(refusal.value) == (
        "mine: deadlock: cluster (0,0), superstep 1, waits to push A into a full stream of depth 1 at cluster (0,1); "
        "cluster (0,1), superstep 1, waits to pop B from cluster (0,0)"
    )


@pytest.mark.parametrize(
    ("description", "changes", "message"),
    [
        (
            CANNON,
            {"distribution": [Hold("A", (i, j)), Hold("B", (i, j)), Hold("C", (i, j))]},
            "cluster (0,1), superstep 0: A tile k=1 meets B tile k=0: it has tile (0,1) of B, but needs tile (1,1)",
        ),
        (
            CANNON,
            {"communication": [Send("A", to=(i, (j + 1) % 3)), SOUTH]},
            "cluster (0,0), superstep 1: A tile k=2 meets B tile k=1: it has tile (0,2) of A, but needs tile (0,1)",
        ),
        (CANNON, {"supersteps": 2}, "nobody computes tile (0,0,2)"),
        (CANNON, {"supersteps": 4}, "cluster (0,0), superstep 3: tile (0,0,0) is computed a second time"),
        (CANNON, {"communication": [Send("A", to=(i, j - 1)), SOUTH]}, "cluster (0,2), superstep 1: it has no tile"),
        (CANNON, {"communication": [Send("A", to=(i, 0)), SOUTH]}, "A arrives from two clusters at once"),
        (CANNON, {"communication": [FROM_EAST, WEST, SOUTH]}, "waits to pop A from cluster (0,1); cluster (0,1)"),
        (
            CANNON,
            {"communication": [replace(WEST, when=i > 0), SOUTH, FROM_EAST]},
            "cluster (0,0), superstep 0: it pops A from cluster (0,1), which has not pushed it",
        ),
        (CANNON, {"communication": [WEST, SOUTH, replace(FROM_EAST, when=s < 1)]}, "superstep 1: it does not pop A"),
        (CANNON, {"communication": [WEST, FROM_NORTH]}, "needs exactly one Send"),
        (CANNON, {"communication": [WEST, SOUTH, Send("C", (j, i))]}, "it gets a partial sum of tile (1,0) of C"),
        (CANNON, {"communication": [replace(WEST, delay=0), SOUTH]}, "must be positive integers"),
        (CANNON, {"communication": [replace(WEST, to=(i,)), SOUTH]}, "must be a tuple of 2 coordinates"),
        (CANNON, {"communication": WEST}, "its communication must be a list of Send, Receive"),
        (CANNON, {"communication": [replace(WEST, operand=3), SOUTH]}, "an array's name or a Role, not 3"),
        (CANNON, {"communication": [replace(WEST, part=s < 2), SOUTH]}, "give a condition as when="),
        (SPLIT, {"collection": [Reduce("C", along=[[j]], root=[0])]}, "along must be a list of coordinates"),
        (CANNON, {"compute": (i, j, s // j)}, "divides by zero"),
        (CANNON, {"compute": (i, j, sympy.Pow(3, s))}, "is not an integer expression"),
        (CANNON, {"collection": []}, "the collection must name C"),
        (CANNON, {"grid": (5, 5)}, "its grid has 25 clusters, but the mesh has 16"),
        (CANNON, {"compute": (i, j, programs.N)}, "N is not an integer expression"),
        (CANNON, {"compute": (i, j, "s")}, "'s' is not an integer expression"),
        (CANNON, {"distribution": [Hold("X", (i, j))], "collection": []}, "no operand X"),
        (SUMMA, {"active": s > 0}, "nobody computes tile (0,0,0)"),
        (SUMMA, {"active": j == 0}, "use sympy.Eq"),
        (SUMMA, {"distribution": [PANEL[0], Hold("C", (i, j))]}, "cluster (0,1), superstep 0: it has no tile of A"),
        (SUMMA, {"distribution": [Load("A", (i, s)), *SUMMA.distribution[1:]]}, "it gets two tiles of A at once"),
        (
            SUMMA,
            {"distribution": [PANEL[0], replace(PANEL[1], root=[0]), Hold("C", (i, j))]},
            "cluster (0,0), superstep 1: it multicasts A, but has no tile of it",
        ),
        (
            SUMMA,
            {"distribution": [PANEL[0], replace(PANEL[1], root=[j]), Hold("C", (i, j))]},
            "disagrees with its group",
        ),
        (SUMMA, {"distribution": [PANEL[0], replace(PANEL[1], root=[s]), Hold("C", (i, j))]}, "outside the grid"),
        (SPLIT, {"collection": ["C"]}, "cluster (0,1), superstep 0: another cluster adds to the same tile of C"),
        (SPLIT, {"collection": [Reduce("C", along=[i, j], root=[0, 0])]}, "reduces its tile of C with another tile"),
    ],
)
def test_a_wrong_description_gets_a_counter_example(description, changes, message):
    with pytest.raises(SoftHierError) as refusal:
        applied(replace(description, **changes))
    assert message in str(refusal.value)


def test_a_root_that_moves_backwards_survives_the_merging_of_loops():
    panel = [Load("A", (i, s), when=Eq(j, -s % 3)), Multicast("A", along=[j], root=[-s % 3])]
    description = replace(SUMMA, distribution=[*panel, Hold("C", (i, j))])
    kernel = softhier.compile(
        programs.matmul_map, dataflow=description, tile=(4, 5, 3), sizes={"M": 30, "N": 35, "K": 20}
    )
    softhier.verify(programs.matmul_map, kernel)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"communication": [Send("A", (i, j - 1)), Send("A", (i, 2), when=Eq(j, 0), name="wrap"), SOUTH]}, "Receive"),
        ({"stationary": "Z"}, "no operand Z"),
    ],
)
def test_compile_passes_the_reason_on(changes, message):
    with pytest.raises(SoftHierError, match=message):
        softhier.compile(programs.matmul_map, dataflow=replace(CANNON, **changes), sizes={"M": 14, "N": 15, "K": 17})


ROWS = rows((2, 2, 4), has_links=True)
BATCH, LAYER, BLOCK = coordinates(3)
FETCH, SPREAD, BACK = ROWS.distribution


@pytest.mark.parametrize("has_links", [True, False])
def test_the_description_of_chains_passes_on_any_grid(has_links):
    for grid in factorizations(16, [True, has_links, True]):
        check_chain(Schedule(rows(grid, has_links), machine()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"compute": (BATCH, BLOCK % 2, LAYER)}, "is computed a second time"),
        ({"compute": (BATCH, (BLOCK + s) % 4, LAYER)}, "it changes its rows"),
        ({"distribution": [replace(FETCH, tile=(BATCH, 0, 0)), SPREAD, BACK]}, "that it does not need"),
        ({"distribution": [FETCH, replace(SPREAD, root=[0]), BACK]}, "but has no tile of it"),
        ({"distribution": [FETCH, BACK]}, "it has no tile of the right operand"),
        ({"distribution": [FETCH, SPREAD, replace(BACK, root=[1])]}, "must multicast the totals"),
        ({"collection": [Reduce(Role.ACCUMULATOR, along=[BATCH], root=[0])]}, "does not join exactly"),
    ],
)
def test_a_wrong_description_of_chains_gets_a_counter_example(changes, message):
    with pytest.raises(SoftHierError, match=message):
        check_chain(Schedule(replace(ROWS, **changes), machine()))
