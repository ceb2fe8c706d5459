"""Graphs that commit 582f627 has saved, each named after its program and its last step, give NumPy's results."""

from pathlib import Path

import dace
import numpy as np
import pytest

import softhier
from softhier.arguments import Signature
from softhier.sdfg.cpu import CpuProgram

FILES = sorted(Path(__file__).with_name("released").glob("*.sdfgz"))


def layer(x, w, b):
    return {"__return": np.maximum(x @ w + b, 0)}


def softmax(x):
    return {"__return": np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)}


def smooth(u, v):
    for _ in range(3):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[1:-1, 1:-1] = v[1:-1, 1:-1]
    return {"u": u, "v": v}


def halve(z, steps):
    steps[:] = 0
    while (is_large := abs(z) > 0.1).any():
        z[is_large] *= 0.5j
        steps += is_large
    return {"z": z, "steps": steps}


def half(a, b):
    return {"__return": a @ b}


@pytest.mark.sampled
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_opens_and_gives_the_same_results(path):
    sdfg, reference = dace.SDFG.from_file(str(path)), globals()[path.stem.partition("-")[0]]
    inputs = Signature(sdfg).made_up({}, {})
    wanted = reference(**{name: values.copy() for name, values in inputs.items()})
    kernel = softhier.compile(sdfg)
    outputs, report = kernel.latest.executable.run(inputs)
    for results in (outputs, CpuProgram(sdfg, {})(inputs)):
        for name, values in wanted.items():
            np.testing.assert_allclose(results[name], values, atol=0.02 if reference is half else 1e-5)
    assert reference is not layer or report.kernels[0].dataflow == "cannon"
