"""Programs in the forms that people write them: each gives the original's results, or is refused with its line."""

import dace
import numpy as np
import pytest

import softhier
from softhier import SoftHierError
from softhier.sdfg.sizes import size_names

import programs
from helpers import compile_and_run, machine, original
from programs import K, L, M, N, T

f32, f64 = dace.float32, dace.float64


@dace.program
def local_sum(A: f32[M, K], B: f32[K, N], C: f32[M, N]):
    for i, j in dace.map[0:M, 0:N]:
        total = dace.float32(0)
        for k in range(K):
            total += A[i, k] * B[k, j]
        C[i, j] = total


@dace.program
def hoisted_factor(A: f32[M, K], B: f32[K, N], C: f32[M, N]):
    for i in range(M):
        for k in range(K):
            a = A[i, k]
            for j in range(N):
                C[i, j] += a * B[k, j]


@dace.program
def added_product(A: f32[M, K], B: f32[K, N], C: f32[M, N]):
    C += A @ B


@dace.program
def scaled(alpha: f32, beta: f32, A: f32[M, K], B: f32[K, N], C: f32[M, N]):
    C[:] = alpha * (A @ B) + beta * C


@dace.program
def transposed(A: f32[K, M], B: f32[N, K]):
    return A.T @ B.T


@dace.program
def sliced(A: f64[M + 1, K + 2], B: f64[2, K, N], C: f64[M + 3, N]):
    C[3:, :] = A[1:, 2:] @ B[1]


@dace.program
def dotted(A: f32[M, K], B: f32[K, N]):
    return np.dot(A, B)


@dace.program
def quantized(A: dace.int8[M, K], B: dace.int8[K, N], C: dace.int32[M, N]):
    for i, j, k in dace.map[0:M, 0:N, 0:K]:
        C[i, j] += np.int32(A[i, k]) * np.int32(B[k, j])


@dace.program
def wrapping(A: dace.int16[M, K], B: dace.int16[K, N]):
    return A @ B


@dace.program
def explicit_tasklet(A: f32[M, K], B: f32[K, N], C: f32[M, N]):
    for i, j, k in dace.map[0:M, 0:N, 0:K]:
        with dace.tasklet:
            a << A[i, k]  # noqa: F821
            b << B[k, j]  # noqa: F821
            c >> C(1, lambda x, y: x + y)[i, j]  # noqa: F821
            c = b * a  # noqa: F821, F841


@dace.program
def _inner(A: f32[M, K], B: f32[K, N]):
    return A @ B


@dace.program
def nested(X: f32[M, K], Y: f32[K, N], Z: f32[M, N]):
    Z[:] = _inner(X, Y) + 1


PRODUCTS = [
    local_sum,
    hoisted_factor,
    added_product,
    scaled,
    transposed,
    sliced,
    dotted,
    quantized,
    wrapping,
    explicit_tasklet,
    nested,
]


@pytest.mark.sampled
@pytest.mark.parametrize("program", PRODUCTS, ids=lambda program: program.name)
def test_products_reach_the_mmu(program):
    assert compile_and_run(program, M=19, N=22, K=13).mmu_macs == 19 * 22 * 13


@dace.program
def batched(A: f32[L, M, K], B: f32[L, K, N]):
    return A @ B


@dace.program
def powers(A: f64[N, N], B: f64[N, N]):
    for _ in range(T):
        B[:] = A @ B
    A[:] = A @ A


@dace.program
def distance(A: f32[M, K], B: f32[K, N], C: f32[M, N]):
    for i, j, k in dace.map[0:M, 0:N, 0:K]:
        C[i, j] += (A[i, k] - B[k, j]) ** 2


@dace.program
def shortest_paths(A: f32[M, K], B: f32[K, N], C: f32[M, N]):
    for k in range(K):
        for i in range(M):
            for j in range(N):
                C[i, j] = min(C[i, j], A[i, k] + B[k, j])


@dace.program
def right_transposed(A: f32[M, K], B: f32[N, K], C: f32[M, N]):
    for i, j, k in dace.map[0:M, 0:N, 0:K]:
        C[i, j] -= A[i, k] * B[j, k]


@dace.program
def vectors(A: f64[M, N], x: f64[N], y: f64[M]):
    return A @ x, y @ A, np.dot(x, x)


@dace.program
def gated(x: f32[M, N], gate: f32[N]):
    return np.where(x > 0, x, 0.1 * x) / (1 + np.exp(-gate)) + np.sqrt(np.abs(x))


@dace.program
def functions(x: f64[N], y: f32[N]):
    return np.tanh(x) + np.sin(y) * np.log(2 + x) + np.floor(3 * y) + (x + 2) ** 1.5


@dace.program
def integers(x: dace.int32[N], y: dace.int32[N], z: dace.uint8[N]):
    return x // y, x % y, (x & y) ^ ~x, z * z - z, x / y, x > y


@dace.program
def conversions(x: f32[N], n: dace.int64[N], h: dace.float16[N]):
    n[:] = (x * 100).astype(np.int64) + n
    h[:] = h * h + x.astype(np.float16)


@dace.program
def softmax(x: f32[M, N]):
    e = np.exp(x - np.max(x, axis=1)[:, None])
    return e / np.sum(e, axis=1)[:, None]


@dace.program
def half_sum(x: dace.float16[M, N]):
    return np.sum(x, axis=0)


@dace.program
def positions(x: f32[M, N]):
    for i, j in dace.map[0:M, 0:N]:
        x[i, j] += i * 0.5 - j


@dace.program
def strides(x: f32[N], y: f32[N], A: f32[N, N]):
    x[1::3] = y[1::3] * 2
    for i in range(N - 1, -1, -1):
        y[i] = x[N - 1 - i]
    for i in range(N):
        A[i, i] = A[i, i] + y[i]


@dace.program
def shifts(x: f32[N]):
    x[1:-1] = x[:-2] + x[2:]
    x[1:] = x[:-1]


@dace.program
def running_sum(x: f32[N]):
    for i in range(1, N):
        x[i] += x[i - 1]


@dace.program
def gauss_seidel(U: f64[M, N]):
    for i in range(1, M):
        for j in range(1, N):
            U[i, j] = 0.5 * U[i, j] + 0.25 * (U[i - 1, j] + U[i, j - 1])


@dace.program
def triangular(A: f32[N, N]):
    for i in range(N):
        for j in range(i):
            A[i, j] = 2 * A[i, j] + 1


@dace.program
def alternating(x: f32[N], y: f32[N]):
    for t in range(T):
        if t % 2 == 0:
            x[:] = x + y
        else:
            y[:] = y * 0.5 + t


@dace.program
def swap(x: f32[N], y: f32[N]):
    for i in range(N):
        kept = x[i]
        x[i] = y[i]
        y[i] = kept


@dace.program
def four_axes(x: f32[L, 2, M, N], y: f32[M, N]):
    return x * y


@dace.program
def in_place(weight: f32, U: f32[M, N], source: f32[M, N]):
    for _ in range(T):
        U[1:-1, 1:-1] = weight * (U[:-2, :-2] + U[2:, 2:] + U[1:-1, :-2]) + source[1:-1, 1:-1]


@dace.program
def wide_halo(U: f64[M, N], V: f64[M, N]):
    for _ in range(T):
        V[5:, :-7] = 0.5 * (U[:-5, :-7] + U[5:, 7:])
        U[:] = 0.5 * (U + V)


@dace.program
def with_boundary(U: f32[M, N], V: f32[M, N]):
    for _ in range(T):
        V[1:-1, 1:-1] = 0.5 * (U[:-2, 1:-1] + U[1:-1, 2:])
        V[0, :] = V[1, :]
        U[:] = V


@dace.program
def counted(steps: dace.int32, U: f32[N], V: f32[N]):
    for _ in range(1, steps):
        V[1:-1] = (U[:-2] + U[2:]) / 2
        U[1:-1] = V[1:-1]


@dace.program
def register(int: f32[N], double: f32[N], sh_main: f32, exp: f32[N], größe: f32[N]):
    for default in range(N):
        double[default] = int[default] * sh_main + exp[default]
    größe[:] = double


@dace.program
def doubly_triangular(A: f32[N, N], B: f32[N, N]):
    for i in range(N):
        for j in range(i):
            for k in range(j):
                B[i, j] -= A[i, k] * A[j, k]


@dace.program
def nothing(x: f32[N]):
    pass


OTHERS = [
    *(batched, powers, distance, shortest_paths, right_transposed, vectors, gated, functions, integers, conversions),
    *(softmax, half_sum, positions, strides, shifts, running_sum, gauss_seidel, triangular, alternating, swap),
    *(four_axes, in_place, wide_halo, with_boundary, counted, register, doubly_triangular, nothing),
]
SIZES = {"M": 14, "N": 23, "K": 9, "L": 3, "T": 3, "steps": 4}


def sizes_of(program):
    return {name: SIZES[name] for name in size_names(original(program))}


@pytest.mark.sampled
@pytest.mark.parametrize("program", OTHERS, ids=lambda program: program.name)
@pytest.mark.parametrize(
    "arch", [machine(), machine(mesh__x=3, mesh__y=2, l1__bytes=5200, noc__flow_control=False)], ids=["default", "tiny"]
)
def test_results_are_the_originals(program, arch):
    compile_and_run(program, arch, **sizes_of(program))


@dace.program
def reshaped(A: f32[M, N], x: f32[M * N]):
    x[: M * (N - 1)] = np.reshape(A[:, 1:], (M * (N - 1),)) + 1


def test_a_slice_with_gaps_can_be_reshaped():
    compile_and_run(reshaped, M=5, N=7)


@dace.program
def printing(x: f32[N]):
    print(x[0])


@dace.program
def past_the_end(x: f32[N], y: f32[N]):
    for i in range(N):
        y[i] = x[i + 1]


@pytest.mark.parametrize(
    ("program", "cause", "line"),
    [
        (printing, "Python", "print(x[0])"),
        (past_the_end, "reaches index 23", "y[i] = x[i + 1]"),
    ],
)
def test_refusals_name_the_cause_and_the_line(program, cause, line):
    with pytest.raises(SoftHierError, match=r"test_programs.py:\d+: ") as refusal:
        compile_and_run(program, **sizes_of(program))
    assert cause in str(refusal.value)
    assert line in str(refusal.value)


@dace.program
def narrowed(A: f32[N, N], x: f32[N], C: dace.int32[N, N], y: dace.int32[N]):
    C[:] = A @ A
    y[:] = A @ x


def test_a_product_is_summed_before_it_is_narrowed():
    arguments = {"A": np.full((4, 4), 0.9, np.float32), "x": np.full(4, 0.9, np.float32)}
    results = {"C": np.zeros((4, 4), np.int32), "y": np.zeros(4, np.int32)}
    kernel = softhier.compile(narrowed)
    kernel(**arguments, **results)
    assert {int(value) for result in results.values() for value in result.flat} == {3}
    assert softhier.verify(narrowed, kernel, **arguments) == 0


@dace.program
def spaced_halves(A: dace.float16[M, 2 * K], B: dace.float16[K, M]):
    return A[:, ::2] @ B


def test_float16_is_never_summed_in_float16():
    ones = np.ones((2, 6000), np.float16), np.ones((3000, 2), np.float16)
    assert (softhier.compile(spaced_halves)(*ones) == 3000).all()
    without_mmu = "tile,bsp,memory-moves,to-vector?,allocate-l1,place-hbm,synchronize"
    with pytest.raises(SoftHierError, match="apply to-mmu"):
        softhier.compile(programs.matmul_half, sizes=dict.fromkeys("MNK", 8), pipeline=without_mmu)


def test_a_grid_without_an_interior():
    kernel = softhier.compile(programs.jacobi)
    kernel(*np.ones((2, 1, 9), np.float32), T=2)
    assert kernel.report.cycles == machine().control.launch_cycles
