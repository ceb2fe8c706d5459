import dace
import numpy as np
import pytest
from dace.transformation.dataflow import MapTiling

import softhier
from softhier.arguments import Signature
from softhier.cpu import CpuProgram
from softhier.verification import Reference
from softhier.verification.tolerance import relative_tolerance

import programs
from helpers import original
from programs import K, M, N


@dace.program
def one_element_off(A: dace.float32[M, K], B: dace.float32[K, N], C: dace.float32[M, N]):
    C[:] = A @ B
    C[3, 4] += 0.01


@pytest.mark.parametrize("stage", [original, softhier.compile])
def test_verify_names_one_wrong_element(stage):
    with pytest.raises(AssertionError, match=r"C\[3, 4\] is .* 1 of 4096 elements differ"):
        softhier.verify(programs.matmul, stage(one_element_off), M=64, N=64, K=512)


def test_verify_takes_daces_own_transformations_and_leaves_its_inputs():
    sdfg = original(programs.matmul_map)
    sdfg.apply_transformations(MapTiling, {"tile_sizes": (4, 4, 4)})
    a, b, c = np.ones((3, 9, 9), np.float32)
    assert softhier.verify(programs.matmul_map, sdfg, A=a, B=b, C=c) == 0
    assert (c == 1).all()


@pytest.mark.parametrize(
    ("program", "error"), [(programs.matmul_half, 0.5), (programs.matmul, 1e-3), (programs.matmul_loops, 1e-11)]
)
def test_the_tolerance_follows_from_the_type(program, error):
    sizes = {"M": 16, "N": 16, "K": 256}
    inputs = Signature(original(program)).made_up({}, sizes)
    exact = inputs["A"].astype(np.longdouble) @ inputs["B"].astype(np.longdouble)
    outputs = inputs | {"C": exact.astype(inputs["C"].dtype)}
    reference = Reference(original(program), sizes)
    assert reference.compare(inputs, outputs).mismatch is None
    for wrong in (outputs["C"][5, 6] + error, np.nan, np.inf):
        outputs["C"][5, 6] = wrong
        assert "C[5, 6]" in reference.compare(inputs, outputs).mismatch


@pytest.mark.parametrize("program", [programs.matmul, programs.matmul_map, programs.matmul_loops])
def test_the_tolerance_follows_from_the_reductions_length_alone(program):
    def tolerance(m, k):
        return relative_tolerance(original(program), {"M": m, "N": m, "K": k})

    assert tolerance(8, 16) == tolerance(4096, 16) < tolerance(8, 4096) / 8


def test_a_large_row_does_not_hide_an_error_in_a_small_one():
    sizes = {"M": 8, "N": 8, "K": 32}
    inputs = Signature(original(programs.matmul)).made_up({}, sizes)
    inputs["A"][:4] *= 1e8
    outputs = inputs | {"C": inputs["A"] @ inputs["B"]}
    reference = Reference(original(programs.matmul), sizes)
    assert reference.compare(inputs, outputs).mismatch is None
    outputs["C"][7, 7] += 0.01
    assert "C[7, 7]" in reference.compare(inputs, outputs).mismatch


@dace.program
def laplacian(x: dace.float16[N]):
    return x[:-2] + x[2:] - 2 * x[1:-1]


def test_cancellation_and_special_values_are_no_errors():
    x = (100 + np.sin(np.arange(300) / 30)).astype(np.float16)
    x[[7, 50]] = np.nan, np.inf
    assert softhier.verify(laplacian, softhier.compile(laplacian), x=x) > 0


@dace.program
def every_third(x: dace.float32[N]):
    x[1::3] = x[1::3] + 1


def test_the_reference_takes_every_element_of_a_strided_slice():
    outputs = CpuProgram(original(every_third), {"N": 23})({"x": np.zeros(23, np.float32)})
    assert outputs["x"].sum() == 8
