import runpy
from pathlib import Path

import dace
import numpy as np
import pytest
from click.testing import CliRunner

import softhier
from softhier import tile_tasks as tt
from softhier.execution import Executable
from softhier.sdfg.cpu import CpuProgram
from softhier.sdfg.reading import read_program
from softhier.sim import Settings
from softhier_commands import opt, sweep

import programs
from helpers import machine, reloaded

SAMPLES = Path(__file__).parents[2] / "samples"
RING, SUMMA = (runpy.run_path(SAMPLES / f"{name}_tasks.py")[name] for name in ("ring", "summa"))
N = dace.symbol("N")
ROWS, COLUMN = dace.float32[N, 64], dace.float32[N]


def random(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(dtype)


def check(kernel, arch, inputs, expected, tolerance=1e-5, **sizes):
    """Saved and loaded, on the CPU and on the simulator, also with random delays. Gives the report."""
    sdfg = reloaded(kernel.to_sdfg(arch, sizes))
    sdfg.validate()
    assert read_program(sdfg).body == read_program(kernel.to_sdfg(arch, sizes)).body
    inputs = inputs | {name: np.zeros_like(array) for name, array in expected.items() if name not in inputs}
    executable = Executable(softhier.compile(sdfg).sdfg)
    outputs, report = executable.run(inputs)
    for results in (CpuProgram(sdfg, sizes)(inputs), outputs, executable.run(inputs, Settings(perturb=1))[0]):
        for name, wanted in expected.items():
            np.testing.assert_allclose(results[name], wanted, tolerance, tolerance)
    return report


@pytest.mark.parametrize(("count", "changes"), [(16, {}), (7, {"noc__flow_control": False}), (2, {}), (1, {})])
def test_the_ring(count, changes):
    a, b = random(2, count * 1024)
    report = check(RING, machine(**changes), {"A": a, "B": b}, {"C": np.roll(a + b, -1024)}, N=count)
    assert (report.stream_bytes, report.vector_ops) == (count * 4096 * (count > 1), count * 1024)


@pytest.mark.parametrize("changes", [{}, {"mesh__x": 3, "mesh__y": 2, "noc__flow_control": False}])
def test_summa_with_sizes_that_do_not_divide(changes):
    a, b = random(70, 50, dtype=np.float16), random(50, 45, dtype=np.float16)
    report = check(SUMMA, machine(**changes), {"A": a, "B": b}, {"C": a @ b}, 0.02, M=70, N=45, K=50, DEPTH=16)
    assert (report.mmu_macs, report.vector_ops, report.hbm_read_bytes) == (70 * 45 * 50, 0, a.nbytes + b.nbytes)


def test_summa_is_within_5_percent_of_the_compilers():
    sizes, arch = {"M": 1024, "N": 1024, "K": 1024}, "softhier-4x4"
    ours = softhier.compile(SUMMA, arch, sizes=sizes | {"DEPTH": 96})
    theirs = softhier.compile(programs.matmul_half, arch, sizes=sizes, dataflow="summa", tile=(256, 256, 96))
    by_hand, compiled = (Executable(kernel.sdfg).run(None)[1].cycles for kernel in (ours, theirs))
    assert by_hand <= 1.05 * compiled


def test_a_handle_changes_the_arrays_only_when_it_is_waited_for():
    a, b, c = random(3, 4096)
    wanted, before = np.roll(a + b, -1024), c.copy()
    handle = softhier.compile(RING).launch(a, b, c)
    a[:] = 0
    assert handle.report.cycles > 0
    assert handle.done()
    np.testing.assert_equal(c, before)
    handle.wait()
    np.testing.assert_equal(c, wanted)
    with pytest.raises(softhier.SoftHierError, match="cycle"):
        softhier.compile(RING, max_cycles=10).launch(a, b, c).wait()


def test_it_is_compared_with_a_program_or_with_itself():
    kernel = softhier.compile(SUMMA, sizes={"M": 40, "N": 40, "K": 40, "DEPTH": 16})
    assert softhier.verify(programs.matmul_half, kernel) == softhier.verify(SUMMA, kernel) < 0.02


def test_slots_let_transfers_overlap_the_units():
    def cycles(slots):
        @tt.kernel
        def stream(X: dace.float32[40, 4096], Y: dace.float32[40, 4096]):
            x, y = (tt.reserve(4096, X.dtype, slots=slots) for _ in range(2))
            for k in tt.loop(40):
                loaded, done = tt.load(x.slot(k), X[k]), tt.compute(y.slot(k), np.exp(x.slot(k)) / 2)
                loaded.then(done).then(written := tt.store(Y[k], y.slot(k)))
                done.earlier(slots).then(loaded)
                written.earlier(slots).then(done)

        return check(stream, machine(), {"X": random(40, 4096)}, {"Y": np.exp(random(40, 4096)) / 2}).cycles

    assert cycles(2) < 0.75 * cycles(1)


@tt.kernel
def running_sums(X: ROWS, Y: ROWS):
    i = tt.clusters(N)
    own, before = tt.reserve(64, X.dtype), tt.reserve(64, X.dtype)
    loaded = tt.load(own, X[i])
    with tt.when(i > 0):
        added = tt.join(loaded, tt.receive(before, i - 1)).then(tt.compute(own, own + before))
    with tt.when(i < N - 1):
        added.then(tt.send(own, i + 1))
    added.then(tt.store(Y[i], own))


@pytest.mark.parametrize("changes", [{}, {"noc__flow_control": False}])
def test_a_message_passes_along_a_chain(changes):
    check(running_sums, machine(**changes), {"X": random(6, 64)}, {"Y": random(6, 64).cumsum(axis=0)}, N=6)


@pytest.mark.sampled
@pytest.mark.parametrize("slots", [1, 2])
def test_a_chain_in_a_loop_works_on_all_clusters_at_once(slots):
    def cycles(count):
        @tt.kernel
        def stages(X: dace.float32[30, 4096], Y: dace.float32[30, 4096]):
            j, tiles = tt.clusters(count), tt.reserve(4096, X.dtype, slots=slots)
            for k in tt.loop(30):
                tile = tiles.slot(k)
                with tt.when(j == count - 1):
                    first = tt.load(tile, X[k])
                with tt.when(j < count - 1):
                    taken = tt.receive(tile, j + 1)
                done = tt.join(first, taken).then(tt.compute(tile, np.tanh(tile) + j))
                with tt.when(j > 0):
                    given = tt.send(tile, j - 1)
                with tt.when(j == 0):
                    last = tt.store(Y[k], tile)
                done.then(given, last).earlier(slots).then(first, taken)

        x = y = random(30, 4096)
        for j in reversed(range(count)):
            y = np.tanh(y) + j
        return check(stages, machine(), {"X": x}, {"Y": y}).cycles

    assert cycles(4) < 1.5 * cycles(1)


def test_one_cluster_receives_from_all_others():
    @tt.kernel
    def gather(X: ROWS, Y: ROWS):
        i, own, rows = tt.clusters(N), tt.reserve(64, X.dtype), tt.reserve(64, X.dtype, slots=N)
        loaded = tt.load(own, X[i])
        for p in tt.loop(N):
            with tt.when(i == p):
                loaded.then(tt.send(own, to=0))
            with tt.when(i == 0):
                received = tt.receive(rows.slot(p), sender=p)
        for p in tt.loop(N):
            with tt.when(i == 0):
                received.then(tt.store(Y[N - 1 - p], rows.slot(p)))

    check(gather, machine(), {"X": random(9, 64)}, {"Y": random(9, 64)[::-1]}, N=9)


def test_a_tree_adds_up_and_a_multicast_spreads_the_total():
    @tt.kernel
    def total(X: ROWS, Y: ROWS):
        i, own, other = tt.clusters(N), tt.reserve(64, X.dtype), tt.reserve(64, X.dtype)
        loaded = tt.load(own, X[i])
        for level in tt.loop((N - 1).bit_length()):
            reach = 1 << level
            with tt.when(i % (2 * reach) == reach):
                sent = tt.send(own, i - reach)
            with tt.when((i % (2 * reach) == 0) & (i + reach < N)):
                added = tt.receive(other, i + reach).then(tt.accumulate(own, other))
            tt.join(loaded, added.earlier()).then(sent, added)
        tt.join(sent, added).then(tt.multicast(own, 0)).then(tt.store(Y[i], own))

    check(total, machine(), {"X": random(11, 64)}, {"Y": np.tile(random(11, 64).sum(axis=0), (11, 1))}, N=11)


def test_several_sends_may_serve_one_receive():
    @tt.kernel
    def swap(X: ROWS, Y: ROWS):
        i, own, other = tt.clusters(N), tt.reserve(64, X.dtype), tt.reserve(64, X.dtype)
        loaded = tt.load(own, X[i])
        for parity, step in ((0, 1), (1, -1)):
            with tt.when(i % 2 == parity):
                loaded.then(tt.send(own, i + step))
        tt.receive(other, i + 1 - 2 * (i % 2)).then(tt.store(Y[i], other))

    check(swap, machine(), {"X": random(6, 64)}, {"Y": random(6, 64)[[1, 0, 3, 2, 5, 4]]}, N=6)


def test_without_links_data_goes_through_hbm_and_a_barrier():
    @tt.kernel
    def shift(X: ROWS, Y: ROWS):
        i, own = tt.clusters(N), tt.reserve(64, X.dtype, "ub")
        stored = tt.load(own, X[i]).then(tt.compute(own, own * own)).then(tt.store(X[i], own))
        stored.then(tt.barrier()).then(tt.load(own, X[(i + 1) % N])).then(tt.store(Y[i], own))

    x = random(8, 64)
    assert check(shift, machine("cube-8"), {"X": x}, {"Y": np.roll(x * x, -1, axis=0)}, N=8).barriers == 1


def test_buffers_lie_in_the_memories_that_they_name():
    @tt.kernel
    def cube(A: dace.float32[32, 96], B: dace.float32[96, 32], C: dace.float32[32, 32]):
        near = tt.reserve((32, 96), A.dtype)
        a, b, c = (tt.reserve((32, 32), A.dtype, memory) for memory in ("l0a", "l0b", "l0c"))
        loaded = tt.load(near, A)
        for k in tt.loop(3):
            depth = slice(32 * k, 32 * k + 32)
            fed = tt.join(tt.move(a, near[:, depth]), tt.load(b, B[depth]))
            product = fed.then(tt.matmul(c, a, b, overwrite=k == 0))
            tt.join(loaded, product.earlier()).then(fed)
        product.then(tt.store(C, c))

    a, b = random(32, 96), random(96, 32)
    report = check(cube, machine("cube-8"), {"A": a, "B": b}, {"C": a @ b}, 1e-4)
    assert (report.vector_ops, report.memory_bytes["l0a"]) == (0, 2 * a.nbytes)


@pytest.mark.sampled
@pytest.mark.parametrize("arch", ["generic-4x4", "softhier-noc512", "cube-8"])
def test_expressions_broadcast_reduce_and_take_scalars_and_indices(arch):
    @tt.kernel
    def softmax(X: ROWS, scale: dace.float32, Y: dace.float32[64, N], Z: dace.int32[N]):
        i, rows = tt.clusters(4), -(-N // 4)
        own, factor = X[i * rows : (i + 1) * rows], tt.reserve((), X.dtype)
        x, top, total = (tt.reserve((rows, n), X.dtype).packed(own.shape[0], n) for n in (64, 1, 1))
        counts = tt.reserve(rows, dace.int32)[: own.shape[0]]
        done = tt.join(tt.load(x, own), tt.load(factor, scale), tt.compute(top, -np.inf), tt.compute(total, 0))
        for task in (
            tt.accumulate(top, x * factor, "max"),
            tt.compute(counts, np.where(x[:, -1] > 0, i + 1, -1)),
            tt.compute(x, np.exp(x * factor - top)),
            tt.accumulate(total, x),
            tt.compute(x, x / total),
        ):
            done = done.then(task)
        done.then(tt.store(Y[:, i * rows : (i + 1) * rows], x.T), tt.store(Z[i * rows : (i + 1) * rows], counts))

    x = random(9, 64)
    y, z = np.exp(3 * x) / np.exp(3 * x).sum(axis=1, keepdims=True), np.where(x[:, -1] > 0, np.arange(9) // 3 + 1, -1)
    inputs = {"X": x, "scale": np.array(3, np.float32)}
    check(softmax, machine(arch), inputs, {"Y": y.T.copy(), "Z": z.astype(np.int32)}, N=9)


def test_nested_loops_count_earlier_iterations_through_both():
    @tt.kernel
    def products(A: dace.float32[48, 64], B: dace.float32[16, 64], C: dace.float32[48, 16]):
        a, b, c = (tt.reserve((16, 16), A.dtype, slots=2) for _ in range(3))
        for m in tt.loop(3):
            rows = slice(16 * m, 16 * m + 16)
            for k in tt.loop(4):
                depth = slice(16 * k, 16 * k + 16)
                loaded = tt.join(tt.load(a.slot(k), A[rows, depth]), tt.load(b.slot(k), B[:, depth]))
                product = tt.matmul(c.slot(m), a.slot(k), b.slot(k).T, overwrite=k == 0)
                tt.join(loaded, product.earlier()).then(product)
                product.earlier(2).then(loaded)
            product.then(tt.store(C[rows], c.slot(m))).earlier(2).then(product)

    a, b = random(48, 64), random(16, 64)
    assert check(products, machine(), {"A": a, "B": b}, {"C": a @ b.T}, 1e-4).mmu_macs == 48 * 16 * 64


def test_the_commands_take_such_a_file():
    def run(command, *flags):
        result = CliRunner().invoke(command.main, list(map(str, flags)))
        return result.exit_code, result.output

    ring = SAMPLES / "ring_tasks.py"
    assert run(opt, ring, "-DN=4", "--arch", "softhier-4x4", "-o", "kept", "--export", "application")[0] == 0
    assert "sh_push(&a_stream" in Path("application/kernel.c").read_text()
    assert "compared only with the same tile tasks" in run(opt, "kept/ring.sdfgz")[1]
    for flags in (["--dataflow", "summa"], ["--search"], ["--narrow", "bf16"], ["-p", "double-buffer{depth=2}"]):
        code, printed = run(opt, ring, *flags)
        assert (code, "written as tile tasks" in printed) == (1, True)
    assert "refused: ring_tasks.py" in run(sweep, ring, "--vary", "mesh.x=2,4", "--timing-only", "--store", "kept")[1]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_expressions_have_numpys_types(dtype):
    def formulas(a, i):
        return ~a // 2, (a - 3) > 100, -a, a * 100 // 3, np.square(a), (a > 0) + (a > 1), a + i * 100, a + i * 0.5

    @tt.kernel
    def each(A: getattr(dace, dtype)[64], B: dace.float32[2, 8, 64]):
        i, a, b = tt.clusters(2), tt.reserve(64, A.dtype), tt.reserve((8, 64), B.dtype)
        for _ in tt.loop(3):
            pass
        computed = (tt.compute(b[at], formula) for at, formula in enumerate(formulas(a, i)))
        tt.load(a, A).then(*computed).then(tt.store(B[i], b))

    a = np.arange(0, 256, 4).astype(dtype)
    check(each, machine(), {"A": a}, {"B": np.array([formulas(a, i) for i in range(2)], np.float32)})
