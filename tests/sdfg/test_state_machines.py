"""Control flow from states and edges means what its edges say, whatever its shape."""

import random

import dace
import networkx as nx
import numpy as np
import pytest

import softhier
from softhier.sdfg.cpu import CpuProgram
from softhier.transformations import Bind

from helpers import machine

ARCH = machine(mesh__x=2, mesh__y=1)
# For each state: the code of its tasklet, and its edges as conditions, assignments and goals.
TWO_COUNTERS = [
    ("", [("1", {"t": "0", "k": "1"}, 1)]),
    ("", [("t >= 4", {}, 6), ("t < 4", {}, 2)]),
    ("", [("t % 2 == 0", {}, 3), ("t % 2 != 0", {}, 4)]),
    ("a + k", [("1", {}, 5)]),
    ("a + 100", [("1", {}, 5)]),
    ("", [("1", {"t": "t + 1", "k": "k + 2"}, 1)]),
    ("2 * a", []),
]
COUNTED = [
    ("", [("1", {"t": "0", "k": "0"}, 1)]),
    ("", [("t < 500", {}, 2), ("not (t < 500)", {}, 3)]),
    ("a + t", [("1", {"t": "t + 1"}, 1)]),
    ("", []),
]


def drawn(seed):
    """Every edge that leads back counts t up and is only taken while t is small, so the run ends."""
    rng, states = random.Random(seed), [("", [("1", {"t": "0", "k": "1"}, 1)])]
    count = rng.randint(3, 7)
    for at in range(1, count):
        ahead, later = rng.sample(range(at + 1, count + 2), 2)
        changes = rng.choice([{}, {"k": "k + 3"}])
        edges = [
            [("1", changes, ahead)],
            [("k % 2 == 0", changes, ahead), ("k % 2 != 0", {}, later)],
            [("t < 5", {"t": "t + 1", **changes}, rng.randint(1, at)), ("t >= 5", {}, at + 1)],
            [("t < 3", {"t": "t + 1"}, rng.randint(1, at)), ("t > 3", changes, ahead)],
        ]
        states.append((rng.choice(["", "a + k", "(3 * a + t) % 1000"]), rng.choices(edges, [2, 3, 4, 1])[0]))
    return [*states, ("a + 7", [("1", {}, count + 1)]), ("a + 9", [])]


def graph_of(states):
    sdfg = dace.SDFG("machine")
    sdfg.add_array("x", (3,), dace.int64)
    blocks = [sdfg.add_state(is_start_block=not at) for at in range(len(states))]
    for block, (code, edges) in zip(blocks, states, strict=True):
        if code:
            memlets = {"a": dace.Memlet("x[i]")}, f"b = {code}", {"b": dace.Memlet("x[i]")}
            block.add_mapped_tasklet("update", {"i": "0:3"}, *memlets, external_edges=True)
        for condition, assignments, goal in edges:
            sdfg.add_edge(block, blocks[goal], dace.InterstateEdge(condition, dict(assignments)))
    reached = nx.descendants(sdfg.nx, blocks[0]) | {blocks[0]}
    sdfg.remove_nodes_from([block for block in blocks if block not in reached])
    return sdfg


def interpreted(states, x):
    at, symbols = 0, {}
    while at is not None:
        code, edges = states[at]
        x = eval(code or "a", {"a": x, **symbols})
        _, assignments, at = next((edge for edge in edges if eval(edge[0], dict(symbols))), ("", {}, None))
        symbols |= {name: eval(value, dict(symbols)) for name, value in assignments.items()}
    return x


@pytest.mark.sampled
@pytest.mark.parametrize("states", [TWO_COUNTERS, COUNTED, *map(drawn, range(22))], ids=range(24))
def test_the_chip_and_the_reference_follow_the_edges(states):
    sdfg, x = graph_of(states), np.arange(3)
    wanted = interpreted(states, x)
    np.testing.assert_array_equal(CpuProgram(sdfg, {})({"x": x})["x"], wanted)
    softhier.compile(sdfg, ARCH)(x=x)
    np.testing.assert_array_equal(x, wanted)


def test_a_loop_that_counts_stays_a_plain_loop():
    sdfg = graph_of(COUNTED)
    Bind(arch=ARCH).apply_pass(sdfg, {})
    sdfg.validate()
    assert " in 0:500:\n" in softhier.format_ir(sdfg)
