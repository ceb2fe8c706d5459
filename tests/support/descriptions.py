"""Descriptions for the tests: Cannon's on 3x3 clusters, and some with held blocks and travelling sums for any mesh."""

import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from sympy import Eq

from softhier.errors import DescriptionError
from softhier.transformations import (
    K_TILES,
    STEP,
    Bsp,
    Description,
    Hold,
    Load,
    Multicast,
    Reduce,
    Role,
    Send,
    coordinates,
)

import programs
from helpers import after, machine

SAMPLES = Path(__file__).parents[2] / "samples/dataflows"
A, B, C = Role.LEFT, Role.RIGHT, Role.ACCUMULATOR
(i, j), s = coordinates(2), STEP

CANNON = Description(
    name="mine",
    grid=(3, 3),
    distribution=[Hold("A", (i, (i + j) % 3)), Hold("B", ((i + j) % 3, j)), Hold("C", (i, j))],
    supersteps=3,
    compute=(i, j, (i + j + s) % 3),
    communication=[Send("A", to=(i, (j - 1) % 3)), Send("B", to=((i - 1) % 3, j))],
    collection=["C"],
)
fox = runpy.run_path(str(SAMPLES / "fox.py"))["fox"]
layered = runpy.run_path(str(SAMPLES / "two_and_a_half_d.py"))["layered"]
ring = runpy.run_path(str(SAMPLES / "reduce_scatter.py"))["ring"]


def on_mesh(dataflow, arch=None):
    """Its first description, by default for 3x3 clusters."""
    arch = arch or machine(mesh__x=3, mesh__y=3)
    given = dataflow(SimpleNamespace(machine=arch, mesh=arch.mesh.shape))
    return given if isinstance(given, Description) else next(given)


def refusal_of(description):
    sdfg = after("tile{sizes=4,5,3}", programs.matmul_map, M=14, N=15, K=26)
    with pytest.raises(DescriptionError) as refusal:
        Bsp(description=description).apply_pass(sdfg, {})
    return str(refusal.value)


def product(name, grid, distribution, steps, compute, communication=(), collection=(C,), **more):
    return Description(
        name=name,
        grid=grid,
        distribution=distribution,
        supersteps=steps,
        compute=compute,
        communication=communication,
        collection=collection,
        **more,
    )


def blocked_summa(problem):
    """All of K is shared out before the first superstep."""
    rows, cols = problem.mesh
    wide, high = (K_TILES + cols - 1) // cols, (K_TILES + rows - 1) // rows
    distribution = [
        Hold(A, (i, wide * j), block=(1, wide)),
        Hold(B, (high * i, j), block=(high, 1)),
        Multicast(A, along=[j], root=[s // wide]),
        Multicast(B, along=[i], root=[s // high]),
        Hold(C, (i, j)),
    ]
    return product("blocked-summa", (rows, cols), distribution, K_TILES, (i, j, s))


def cyclic_fox(problem):
    """On an oblong mesh, a cluster has several tiles of each operand, and those of A are dealt out in turn."""
    rows, cols = problem.mesh
    steps = math.lcm(rows, cols)
    high = steps // rows
    k = (i * high + s) % steps
    distribution = [
        *(Hold(A, (i, j + first)) for first in range(0, steps, cols)),
        Multicast(A, along=[j], root=[k % cols]),
        Hold(B, (i * high, j), block=(high, 1)),
        Hold(C, (i, j)),
    ]
    return product(
        "cyclic-fox", (rows, cols), distribution, steps, (i, j, k), [Send(B, ((i - 1) % rows, j), delay=high)]
    )


def pulled_panels(problem):
    """Each cluster sends one of its own tiles of A straight to the one that needs it next."""
    rows, cols = problem.mesh
    k = 2 * ((j + s // 2) % cols) + s % 2
    send = Send(A, (i, (j - (s + 1) // 2) % cols), when=s >= 1)
    distribution = [Hold(A, (i, 2 * j), block=(1, 2)), Hold(C, (i, j))]
    return product("pulled-panels", (rows, cols), distribution, 2 * cols, (i, j, k), [send])


def skewing_cannon(problem):
    """The first superstep only skews the tiles."""
    side = min(problem.mesh)
    sends = [
        Send(A, (i, (j - i) % side), when=Eq(s, 0), name="skew"),
        Send(B, ((i - j) % side, j), when=Eq(s, 0), name="skew"),
        Send(A, (i, (j - 1) % side), when=s > 0),
        Send(B, ((i - 1) % side, j), when=s > 0),
    ]
    distribution = [Hold(operand, (i, j)) for operand in (A, B, C)]
    return product("skewing", (side, side), distribution, side + 1, (i, j, (i + j + s - 1) % side), sends, active=s > 0)


def replicated(problem):
    """The first layer reads the blocks, and gives them to the second."""
    (layer, i, j), layers, cols = coordinates(3), min(2, problem.mesh[0]), problem.mesh[1]
    distribution = [
        Hold(A, (0, 2 * layers * j), block=(1, 2 * layers), when=Eq(layer, 0)),
        Multicast(A, along=[layer], root=[0], when=Eq(s, 0)),
        Multicast(A, along=[j], root=[s // 2]),
        Hold(C, (0, j)),
    ]
    compute = i, j, s * layers + layer
    return product("replicated", (layers, 1, cols), distribution, 2 * cols, compute, (), [Reduce(C, [layer], [0])])


def held_results(problem):
    """Two columns share K, and each cluster adds to a block of C."""
    rows, cols = problem.mesh[0], min(2, problem.mesh[1])
    distribution = [Hold(A, (2 * i, 2 * j), block=(2, 2)), Hold(C, (2 * i, 0), block=(2, 3))]
    compute = 2 * i + s % 2, s // 2 % 3, 2 * j + s // 6
    return product("held-results", (rows, cols), distribution, 12, compute, (), [Reduce(C, [j], [i % cols])])


def long_ring(problem):
    count, (p,) = problem.machine.mesh.clusters, coordinates(1)
    distribution = [Hold(A, (0, p), block=(count, 1)), Hold(B, (p, 0))]
    return product(
        "long-ring", (count,), distribution, count, ((p - s - 1) % count, 0, p), [Send(C, ((p + 1) % count,))]
    )


def slow_ring(problem):
    """A sum stays for all of a cluster's share of K, and comes home in a superstep of its own."""
    rows, cols = problem.mesh
    share = (K_TILES + cols - 1) // cols
    compute = i, (j - s // share) % cols, j * share + s % share
    send = Send(C, (i, (j + 1) % cols), when=Eq(s % share, share - 1))
    return product("slow-ring", (rows, cols), [], share * cols + 1, compute, [send], active=s < share * cols)


def falling_sums(problem):
    """Weight-stationary and systolic: A moves east, and the sums move north and leave at the edge."""
    rows, cols = problem.mesh
    m = s - i - j
    active = (m >= 0) & (m < 3)
    distribution = [Hold(B, (i, j)), Load(A, (m, i), when=active & Eq(j, 0)), Load(C, (m, j), when=active & Eq(i, 0))]
    sends = [Send(A, (i, j + 1), when=active), Send(C, (i + 1, j), when=active)]
    return product("falling-sums", (rows, cols), distribution, rows + cols + 1, (m, j, i), sends, active=active)


def meeting_sums(problem):
    """All compute at once. The sums then come from both ends of a row, and meet in the middle."""
    rows, cols = problem.mesh
    sends = [
        Send(C, (i, j + 1), when=Eq(s, j) & (j < cols // 2), name="east"),
        Send(C, (i, j - 1), when=Eq(s, cols - 1 - j) & (j > cols // 2), name="west"),
    ]
    return product("meeting-sums", (rows, cols), [Hold(C, (i, 0))], cols, (i, 0, j), sends, active=Eq(s, 0))


def tree_of_sums(problem):
    count, (p,) = problem.machine.mesh.clusters, coordinates(1)
    send = Send(C, (p - 2**s,), when=Eq(p % (2 * 2**s), 2**s))
    return product("tree-of-sums", (count,), [], (count - 1).bit_length() + 1, (0, 0, p), [send], active=Eq(s, 0))


def reduced_rings(problem):
    """Two sums take turns in each ring, and the rings share K."""
    rows, cols = problem.mesh
    compute = s % 2, (j - s // 2) % cols, i * cols + j
    send = Send(C, (i, (j + 1) % cols), delay=2)
    return product("reduced-rings", (rows, cols), [], 2 * cols, compute, [send], [Reduce(C, [i], [j % rows])])


HOLDING = [fox, layered, blocked_summa, cyclic_fox, pulled_panels, skewing_cannon, replicated, held_results]
TRAVELLING = [ring, long_ring, slow_ring, falling_sums, meeting_sums, tree_of_sums, reduced_rings]
