import random

import numpy as np
import pytest

import softhier
from softhier.errors import TileTaskError
from softhier.sdfg.cpu import CpuProgram

from helpers import machine
from random_tasks import RandomTasks

ON_ITS_OWN = "load", "store", "compute", "matmul"
MACHINES = [
    (machine(), (4, 4)),
    (machine(noc__flow_control=False), (2, 3)),
    (machine(mesh__x=3, mesh__y=2), (3, 2)),
    (machine(noc__multicast=False), (1, 5)),
    (machine("wafer-16x16"), (2, 2)),
    (machine("cube-8"), (2, 2)),
]


def drawn(seed):
    arch, grid = MACHINES[seed % len(MACHINES)]
    case = RandomTasks(seed, grid) if arch.has_links else RandomTasks(seed, grid, ON_ITS_OWN)
    return arch, case, list(np.random.default_rng(seed).uniform(-0.4, 0.4, (3, *case.shape)).astype(np.float32))


def assert_matches(results, expected):
    np.testing.assert_allclose(results, expected, rtol=1e-3, atol=1e-5 * np.abs(expected).max())


def check_on_the_simulator(kernel, arch, case, arrays, seed):
    expected = case.expected(*arrays)
    softhier.compile(kernel, arch, perturb=seed)(*arrays)
    assert_matches(arrays[1:], expected)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", [*range(12), 241])
def test_they_do_what_their_text_says(seed):
    arch, case, arrays = drawn(seed)
    sdfg = case.kernel().to_sdfg(arch)
    if seed % 4 == 0:
        on_the_cpu = CpuProgram(sdfg, {})(dict(zip("XYZ", arrays, strict=True)))
        assert_matches([on_the_cpu["Y"], on_the_cpu["Z"]], case.expected(*arrays))
    check_on_the_simulator(sdfg, arch, case, arrays, seed)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(100, 108))
def test_with_edges_left_out_they_are_refused_or_still_right(seed):
    arch, case, arrays = drawn(seed)
    refusals = []
    for share in (0, 0.5, 0.8, 0.9, 1):
        try:
            sdfg = case.kernel(lambda edge, share=share: random.Random(seed + edge).random() < share).to_sdfg(arch)
            break
        except TileTaskError as error:
            refusals.append(str(error))
    assert refusals
    assert all("neither waits for the other" in refusal for refusal in refusals)
    check_on_the_simulator(sdfg, arch, case, arrays, seed)
