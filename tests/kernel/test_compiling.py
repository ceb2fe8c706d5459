import dace
import numpy as np
import pytest

import softhier

import programs
from helpers import after, original
from programs import N


def matrices(m=13, n=9, k=11):
    rng = np.random.default_rng(1)
    return {name: rng.random(shape, np.float32) for name, shape in {"A": (m, k), "B": (k, n), "C": (m, n)}.items()}


@pytest.fixture(scope="module")
def matmul():
    return softhier.compile(programs.matmul)


def test_sizes_follow_from_each_calls_arrays(matmul):
    for shape in ((13, 9, 11), (5, 40, 2)):
        arrays = matrices(*shape)
        assert matmul(**arrays) is None
        np.testing.assert_allclose(arrays["C"], arrays["A"] @ arrays["B"], rtol=1e-5)
        assert matmul.report.mmu_macs == np.prod(shape)
        assert f"M = {shape[0]}" in matmul.code
    assert "MMU" in str(matmul.report)


def test_fortran_ordered_strided_and_byte_swapped_arguments(matmul):
    a, b, _ = matrices().values()
    whole = np.full((26, 9), 7, np.float32)
    matmul(np.asfortranarray(a), b[::-1].astype(">f4"), whole[::2, ::-1])
    np.testing.assert_allclose(whole[::2, ::-1], a @ b[::-1], rtol=1e-5)
    assert (whole[1::2] == 7).all()


def test_arguments_that_are_only_read_may_alias(matmul):
    a, _, c = matrices(9, 9, 9).values()
    matmul(a, a, c)
    np.testing.assert_allclose(c, a @ a, rtol=1e-5)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda given: {"A": given["A"].astype(np.float64)}, "A has dtype float64, but the program takes float32"),
        (lambda given: {"B": given["B"][1:]}, "B has shape (8, 9), but the program's sizes (K, N) call for (9, 9)"),
        (lambda given: {"A": given["A"].tolist()}, "A must be a plain NumPy array"),
        (lambda given: {"C": given["A"].T}, "A and C share memory"),
        (lambda given: {"C": read_only(given["C"])}, "read-only"),
        (lambda given: {"D": 1}, "no argument D"),
        (lambda given: {"M": 8}, "A has shape (9, 9)"),
    ],
)
def test_a_wrong_argument_is_refused_and_nothing_changes(matmul, change, message):
    given = matrices(9, 9, 9)
    with pytest.raises(softhier.SoftHierError) as refusal:
        matmul(**given | change(given))
    assert message in str(refusal.value)
    np.testing.assert_equal(given, matrices(9, 9, 9))


def test_a_missing_argument_or_size_is_named(matmul):
    with pytest.raises(softhier.SoftHierError, match="the argument C is missing"):
        matmul(*list(matrices().values())[:2])
    with pytest.raises(softhier.SoftHierError, match=r"the size T does not follow.*T=\.\.\."):
        softhier.compile(programs.jacobi)(*np.zeros((2, 8, 8), np.float32))


@dace.program
def differences(x: dace.float64[2 * N + 1], scale: dace.float64 = 3.0):
    return scale * (x[1:] - x[:-1]), x + 1


def test_defaults_several_results_and_sizes_inside_expressions():
    x = np.arange(7.0) ** 2
    first, second = softhier.compile(differences)(x)
    np.testing.assert_equal((first, second), (3 * np.diff(x), x + 1))


@dace.program
def untyped(x, y):
    return x @ y


def test_arguments_without_annotations_take_their_types_from_the_call():
    kernel = softhier.compile(untyped)
    for dtype in (np.float64, np.int16):
        x = np.arange(12).reshape(3, 4).astype(dtype)
        np.testing.assert_equal(kernel(x, x.T), x @ x.T, strict=True)


def test_the_callers_graph_stays_as_it_is():
    sdfg = original(programs.matmul)
    before = sdfg.to_json()
    softhier.compile(sdfg)(**matrices())
    with pytest.raises(softhier.SoftHierError):
        softhier.compile(sdfg, tile=(999, 999, 999), sizes=dict.fromkeys("MNK", 999))
    assert sdfg.to_json() == before


def test_a_graph_goes_on_from_where_it_is_on_its_own_machine():
    sdfg = after("tile{sizes=4,4,4},bsp{dataflow=cannon}", programs.matmul_half, "softhier-4x4", M=16, N=16, K=16)
    kernel = softhier.compile(sdfg)
    kernel(*np.ones((3, 16, 16), np.float16))
    assert (kernel.report.machine, kernel.report.kernels[0].tile) == ("softhier-4x4", (4, 4, 4))
    assert softhier.compile(kernel.sdfg).code == kernel.code


def test_the_reported_pipeline_replays_the_run():
    kernel = softhier.compile(programs.matmul, dataflow="cannon", tile=(4, 3, 2))
    kernel(**matrices())
    assert (
        softhier.compile(programs.matmul, sizes=kernel.report.sizes, pipeline=kernel.report.pipeline).code
        == kernel.code
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tiel", "did you mean tile?"),
        ("tile{size=4}", "did you mean sizes?"),
        ("tile{sizes=a}", "no list of sizes"),
        ("tile{4}", "write option=value"),
        ("tile{sizes=4", "cannot read the pipeline"),
        ("bsp{description=x}", "no value for the option description"),
    ],
)
def test_a_wrong_pipeline_is_refused(text, message):
    with pytest.raises(softhier.SoftHierError) as refusal:
        softhier.compile(programs.matmul, pipeline=text)
    assert message in str(refusal.value)


@pytest.mark.parametrize("module", [softhier, softhier.transformations, softhier.ir, softhier.sdfg])
def test_every_public_name_is_in_the_manual(module, pytestconfig):
    manual = "".join(path.read_text() for path in pytestconfig.rootpath.glob("docs/*.md"))
    assert [name for name in module.__all__ if name not in manual] == []


@pytest.mark.parametrize("pipeline", ["tile,bsp", "tile,bsp,memory-moves,allocate-l1,place-hbm,synchronize"])
@pytest.mark.parametrize("options", [{"dataflow": "direct"}, {"tile": 4}])
def test_options_that_come_too_late_are_refused(pipeline, options):
    with pytest.raises(softhier.SoftHierError, match=r"start from the original|no kernel is left"):
        softhier.compile(after(pipeline, programs.axpy, N=9), **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: softhier.compile(programs.axpy, 3),
        lambda: softhier.compile(np.tanh),
        lambda: softhier.generate_c(softhier.compile(programs.axpy, sizes={N: 4})),
        lambda: softhier.transformations.Bind().apply_pass(programs.axpy, {}),
    ],
)
def test_the_wrong_kind_of_object_is_named(call):
    with pytest.raises(softhier.SoftHierError, match=r"not (3|ufunc|a Kernel|a DaceProgram)"):
        call()
