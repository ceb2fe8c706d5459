import dace
import numpy as np
import pytest
from dace.transformation.dataflow import MapTiling

import softhier
from softhier.arguments import Signature
from softhier.sdfg.cpu import CpuProgram
from softhier.verification import references

import programs
from helpers import largest_tolerance, mismatch, original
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


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("program", "error"), [(programs.matmul_half, 0.5), (programs.matmul, 1e-3), (programs.matmul_loops, 1e-11)]
)
def test_the_tolerance_follows_from_the_type(program, error):
    sizes = {"M": 16, "N": 16, "K": 256}
    inputs = Signature(original(program)).made_up({}, sizes)
    exact = inputs["A"].astype(np.longdouble) @ inputs["B"].astype(np.longdouble)
    outputs = inputs | {"C": exact.astype(inputs["C"].dtype)}
    assert mismatch(program, original(program), inputs, outputs, sizes) is None
    for wrong in (outputs["C"][5, 6] + error, np.nan, np.inf):
        outputs["C"][5, 6] = wrong
        assert "C[5, 6]" in mismatch(program, original(program), inputs, outputs, sizes)


@pytest.mark.parametrize("program", [programs.matmul, programs.matmul_map, programs.matmul_loops])
def test_the_tolerance_follows_from_the_reductions_length_alone(program):
    def tolerance(m, k):
        return largest_tolerance(program, {"M": m, "N": m, "K": k})

    assert tolerance(8, 16) == tolerance(4096, 16) < tolerance(8, 4096) / 8


def test_a_large_row_does_not_hide_an_error_in_a_small_one():
    sizes = {"M": 8, "N": 8, "K": 32}
    inputs = Signature(original(programs.matmul)).made_up({}, sizes)
    inputs["A"][:4] *= 1e8
    outputs = inputs | {"C": inputs["A"] @ inputs["B"]}
    graph = original(programs.matmul)
    assert mismatch(programs.matmul, graph, inputs, outputs, sizes) is None
    outputs["C"][7, 7] += 0.01
    assert "C[7, 7]" in mismatch(programs.matmul, graph, inputs, outputs, sizes)


@dace.program
def laplacian(x: dace.float16[N]):
    return x[:-2] + x[2:] - 2 * x[1:-1]


def test_cancellation_and_special_values_are_no_errors():
    x = (100 + np.sin(np.arange(300) / 30)).astype(np.float16)
    x[[7, 50]] = np.nan, np.inf
    assert softhier.verify(laplacian, softhier.compile(laplacian), x=x) < 1


@dace.program
def every_third(x: dace.float32[N]):
    x[1::3] = x[1::3] + 1


def test_the_reference_takes_every_element_of_a_strided_slice():
    outputs = CpuProgram(original(every_third), {"N": 23})({"x": np.zeros(23, np.float32)})
    assert outputs["x"].sum() == 8


def compiled_like(function, *arguments):
    kernel = softhier.compile(function)
    kernel(*arguments)
    return kernel


F4, F2 = np.ones((4, 64), np.float32), np.ones((4, 4096), np.float16)
WRONG = {
    "another type": (lambda x: x + x, lambda x: (x + x).astype(np.float64), F4, r"is float64\[4, 64\], but .* float32"),
    "another shape": (lambda x: x.sum(1), lambda x: x.sum(1, keepdims=True), F4, r"is float32\[4, 1\]"),
    "another container": (lambda x: (x, x), lambda x: [x, x], F4, r"returns \[array, array\]"),
    "a clip beyond one": (lambda x: np.clip(x, -20, 20), lambda x: x * 1, F4, "with a wide range as inputs"),
    "a comparison at zero": (lambda x: np.where(x > 0, x, 1), lambda x: np.where(x >= 0, x, 1), F4, "with ties"),
    "another rounding of halves": (lambda x: np.round(x), lambda x: np.floor(x + 0.5), F4, "with ties"),
    "equal keys": (lambda k: k.argsort(), lambda k: (-k).argsort(), np.arange(200), "elements differ"),
    "hidden by NaN": (lambda x: np.log(x).sum(1), lambda x: np.sqrt(x).sum(1), F4, "elements differ"),
    "one term of many": (lambda x: x @ x[::-1].T, lambda x: x[:, :-1] @ x[::-1, :-1].T, F2, "small integers"),
    "beside a coarse output": (
        lambda x: (x * 3, np.float16(x) * 3),
        lambda x: (x * 3.001, np.float16(x) * 3),
        F4,
        "__return_0",
    ),
}


@pytest.mark.sampled
@pytest.mark.parametrize("fault", WRONG)
def test_verify_tells_a_wrong_kernel_from_a_right_one(fault):
    right, wrong, example, message = WRONG[fault]
    assert "the function in Python" in softhier.verify(right, compiled_like(right, example)).compared
    with pytest.raises(softhier.MismatchError, match=message):
        softhier.verify(right, compiled_like(wrong, example))


def test_a_tie_between_exact_values_is_no_rounding():
    right, wrong, x = (lambda x: np.where(x > 1, x * 3, 0)), (lambda x: np.where(x >= 1, x * 3, 0)), F4
    with pytest.raises(softhier.MismatchError, match="256 of 256"):
        softhier.verify(right, softhier.compile(wrong), x=x)


def test_results_that_are_only_nan_are_no_pass():
    def hopeless(x):
        return np.sqrt(-1 - x * x)

    with pytest.raises(softhier.MismatchError, match="nothing can be said about __return"):
        softhier.verify(hopeless, compiled_like(hopeless, F4))


def test_inputs_are_found_that_meet_a_functions_assertions():
    def positive(x):
        assert (x > 0).all()
        return 1 / x

    assert "positive values" in softhier.verify(positive, compiled_like(positive, F4)).compared


def test_the_latest_calls_inputs_are_used_if_no_others_suit():
    def normalized(x):
        assert x.sum() == x.size
        return x / 2

    assert "the given inputs" in softhier.verify(normalized, compiled_like(normalized, F4)).compared


@dace.program
def keeps_the_old_value(x: dace.float32[8]):
    h = x * 2
    skip = h
    h = np.maximum(h, 0)
    return h + skip


def test_daces_parser_is_named_if_it_is_the_cause():
    with pytest.raises(softhier.MismatchError, match=r"DaCe's parser is the cause.*softhier\.to_sdfg"):
        softhier.verify(keeps_the_old_value, keeps_the_old_value.to_sdfg())
    softhier.verify(keeps_the_old_value, softhier.to_sdfg(keeps_the_old_value))


def test_a_slow_function_is_run_at_small_sizes(monkeypatch):
    monkeypatch.setattr(references, "SECONDS", 0.3)
    verdict = softhier.verify(programs.matmul_loops, softhier.compile(programs.matmul_loops), M=256, N=256, K=256)
    assert verdict.compared.startswith("the original SDFG")
    assert verdict.compared.endswith("that SDFG matches the function in Python at K=8, M=8, N=8")


def test_the_function_cannot_change_the_callers_state():
    calls = []

    def counting(x):
        calls.append(1)
        return x + x

    softhier.verify(counting, compiled_like(lambda x: 2 * x, F4))
    assert not calls


def test_a_narrowing_that_overflows_is_an_error():
    kernel, big = softhier.compile(programs.matmul, narrow="fp16"), np.full((8, 8), 1e5, np.float32)
    for run in (kernel, lambda **arguments: softhier.verify(programs.matmul, kernel, **arguments)):
        with pytest.raises(softhier.SoftHierError, match="narrowing overflows"):
            run(A=big, B=big / 1e5, C=np.zeros((8, 8), np.float32))
