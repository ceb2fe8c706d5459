import dace
import ml_dtypes
import numpy as np
import pytest

import softhier
from softhier import MismatchError, SoftHierError
from softhier.transformations import Narrow

import programs
from helpers import after, reloaded

M, N, K = (dace.symbol(name) for name in "MNK")
SIZES = {"M": 45, "N": 38, "K": 70}
FORMATS = {"fp16": "float16", "bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "int8": "int8"}


@dace.program
def product(A: dace.float32[M, K], B: dace.float32[K, N]):
    return A @ B


@dace.program
def two_layers(x: dace.float32[M, K], up: dace.float32[K, N], down: dace.float32[N, K]):
    hidden = np.maximum(x @ up, 0)
    for _ in range(2):
        x += hidden @ down


def factors(m=45, n=38, k=70):
    """Rows of A and columns of B differ widely in size, and one of each is zero."""
    random = np.random.default_rng(0)
    A = random.normal(size=(m, k)) * np.geomspace(0.01, 10, m)[:, None]
    B = random.normal(size=(k, n)) * np.geomspace(0.01, 10, n)
    A[3], B[:, 5] = 0, 0
    return A.astype(np.float32), B.astype(np.float32)


def rounded(x, dtype, axis):
    """The values that the narrow format and its scales stand for."""
    if np.dtype(dtype).itemsize > 1:
        return x.astype(dtype).astype(np.float64)
    largest = np.float32(127 if dtype == "int8" else ml_dtypes.finfo(dtype).max)
    scale = np.maximum(np.abs(x).max(axis=axis, keepdims=True), np.float32(1e-30)) / largest
    return (np.rint(x / scale) if dtype == "int8" else x / scale).astype(dtype).astype(np.float64) * scale


CASES = [(name, "") for name in FORMATS] + [(name, "channel") for name in ("e4m3", "e5m2", "int8")]


@pytest.mark.sampled
@pytest.mark.parametrize(("name", "scales"), CASES)
def test_the_result_is_the_product_of_the_rounded_factors(name, scales):
    (A, B), kernel = factors(), softhier.compile(product, narrow=Narrow(format=name, scales=scales))
    left, right = (rounded(x, FORMATS[name], axis if scales else None) for x, axis in ((A, 1), (B, 0)))
    found = kernel(A, B)
    assert (np.abs(found - left @ right) <= 1e-6 * (np.abs(left) @ np.abs(right))).all()
    report, exact = kernel.report, A.astype(float) @ B
    assert report.mmu_macs == 45 * 38 * 70
    assert report.narrowing.max_error == pytest.approx(np.abs(found - exact).max(), rel=0.01)
    relative = np.linalg.norm(found - exact) / np.linalg.norm(exact)
    assert report.narrowing.relative_error == pytest.approx(relative, rel=0.01)
    softhier.verify(product, kernel, A=A, B=B)


def test_the_report_has_the_cycles_saved():
    (A, B), wide, narrow = factors(512, 512, 1024), softhier.compile(product), softhier.compile(product, narrow="bf16")
    wide(A, B), narrow(A, B)
    assert narrow.report.narrowing.cycles_saved == wide.report.cycles - narrow.report.cycles > 0
    assert "bfloat16 saves" in str(narrow.report)
    assert wide.report.narrowing is None


@pytest.mark.sampled
@pytest.mark.parametrize("arch", ["generic-4x4", "cube-8", "wafer-16x16"])
def test_only_the_chosen_operand_is_lowered(arch):
    A, B = factors()
    found = softhier.compile(product, arch, narrow=Narrow(format="int8", operands=["B"], scales="channel"))(A, B)
    np.testing.assert_allclose(found, A @ rounded(B, "int8", 0), rtol=1e-4, atol=2e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("options", ["format=int8 scales=channel", "format=e4m3 operands=hidden,down", "format=fp16"])
def test_the_graph_works_on_the_cpu_and_on_the_chip(options):
    sdfg = after(f"narrow{{{options}}}", two_layers, **SIZES)
    sdfg.validate()
    softhier.verify(two_layers, reloaded(sdfg))
    softhier.verify(two_layers, softhier.compile(sdfg, "generic-4x4"))


@pytest.mark.thorough
def test_verification_is_no_looser_for_it():
    @dace.program
    def nearly(A: dace.float32[M, K], B: dace.float32[K, N]):
        return A @ B * 1.01

    with pytest.raises(MismatchError):
        softhier.verify(nearly, softhier.compile(product, sizes=SIZES, narrow="e5m2"))


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("narrow{format=fp4}", "no narrow format 'fp4'"),
        ("narrow{format=int8 scales=row}", "no scales by row"),
        ("narrow{format=bf16 scales=channel}", "bfloat16 has no scales"),
        ("narrow{format=int8 operands=W}", "W is no factor of a product that can be narrowed; the choices are A, B"),
        ("tile,narrow{format=int8}", "tiled already"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused(pipeline, message):
    with pytest.raises(SoftHierError, match=message):
        after(pipeline, product, **SIZES)


def test_programs_without_a_product_and_sums_that_could_overflow_are_refused():
    with pytest.raises(SoftHierError, match="no matrix product"):
        after("narrow{format=int8}", programs.axpy, N=64)
    with pytest.raises(SoftHierError, match="could overflow int32"):
        after("narrow{format=int8}", product, M=2, N=2, K=140000)
