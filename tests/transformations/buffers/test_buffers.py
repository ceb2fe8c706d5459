import dace
import pytest

from softhier import SoftHierError
from softhier.ir.arrays import Buffer
from softhier.ir.blocks import Await, Signal
from softhier.ir.walking import statements
from softhier.sdfg.reading import read_program
from softhier.transformations import KeepSums, PlaceBuffers, Transfers, set_purpose

import layers
import programs
from helpers import after, assert_works, compile_and_run, count, finished, machine, run, simulate

M, N, K = programs.M, programs.N, programs.K
CUBE = machine("cube-8")
UNITS = "memory-moves,to-mmu,to-vector"


@dace.program
def add_product(A: dace.float32[M, K], B: dace.float32[K, N], C: dace.float32[M, N]):
    C += A @ B


def jobs(sdfg, unit):
    """The memories of each one's target and operands."""
    program = read_program(sdfg)
    found = (job for job in statements(program.body) if job.unit == unit)
    return {tuple(map(program.memory_of, (job.target, *job.reads))) for job in found}


def test_each_operand_reaches_its_own_buffer_twice_over():
    sdfg = finished(programs.matmul_half, CUBE, None, (128, 128, 256), M=512, N=512, K=512)
    assert jobs(sdfg, "mmu") == {("l0c", "l0a", "l0b")}
    assert jobs(sdfg, "mover") == {("l0a", "l1"), ("l0b", "l1"), ("ub", "l0c")}
    slots = {(array.memory, array.slots) for array in read_program(sdfg).arrays.values() if isinstance(array, Buffer)}
    assert slots >= {("l0a", 2), ("l0b", 2), ("l0c", 2)}
    assert min(count(sdfg, Signal), count(sdfg, Await)) > 0
    assert simulate(programs.matmul_half, sdfg).stream_bytes == 0


def test_a_result_becomes_the_next_left_operand_without_hbm():
    sdfg = finished(layers.mlp, CUBE, M=1024, N=128, K=64)
    assert jobs(sdfg, "mover") >= {("ub", "l0c"), ("l1", "ub"), ("l0a", "l1")}
    assert simulate(layers.mlp, sdfg).hbm_write_bytes == 1024 * 64 * 4


@pytest.mark.sampled
@pytest.mark.parametrize("program", [programs.matmul, add_product])
@pytest.mark.parametrize(("accumulator_bytes", "kept"), [(4096, 1), (512, None)])
def test_sums_stay_in_the_accumulator_buffer_if_they_fit(program, accumulator_bytes, kept):
    arch = machine(CUBE, buffers__l0c__bytes=accumulator_bytes)
    sdfg, step = after(f"tile{{sizes=16,16,8}},bsp,{UNITS}", program, arch, M=50, N=70, K=30), KeepSums()
    assert step.apply_pass(sdfg, {}) == kept
    assert kept or "l0c has no room for its 2048 bytes" in step.declined[0]
    assert_works(program, sdfg)
    run(program, sdfg)


def test_vector_operands_come_straight_from_hbm():
    report = compile_and_run(programs.axpy, CUBE, N=100_000)
    assert (report.memory_bytes["l1"], report.scalar_ops) == (0, 0)


def test_a_buffer_that_does_not_fit_stays_in_l1_and_moves_in_pieces():
    arch, step = machine(CUBE, buffers__ub__bytes=1024), PlaceBuffers()
    sdfg = after(f"tile{{sizes=1000}},bsp,{UNITS}", programs.axpy, arch, N=9001)
    step.apply_pass(sdfg, {})
    assert any("ub has no room" in reason for reason in step.declined)
    assert run(programs.axpy, sdfg).memory_bytes["l1"] > 0


def test_purposes_that_are_set_by_hand_are_followed_or_declined():
    def units(**purposes):
        sdfg = after("tile{sizes=16,16,8},bsp", programs.matmul, CUBE, M=40, N=40, K=24)
        for name, purpose in purposes.items():
            set_purpose(sdfg, name, purpose)
        return run(programs.matmul, sdfg).kernels[0].unit

    assert units(A="left", B="right", C="accumulator") == "mmu"
    assert units(A="accumulator") != "mmu"


def test_transfers_need_addresses():
    sdfg, step = after(f"tile,bsp,{UNITS}", programs.matmul, CUBE, M=40, N=40, K=24), Transfers()
    assert step.apply_pass(sdfg, {}) is None
    assert "apply allocate-l1 first" in step.declined[0]


def test_a_memory_too_small_for_one_element_is_named():
    with pytest.raises(SoftHierError, match="bytes of l0a, but 2 are free"):
        finished(programs.matmul, machine(CUBE, buffers__l0a__bytes=2), M=64, N=64, K=64)


@pytest.mark.parametrize("dataflow", ["cannon", "summa", "systolic"])
def test_without_links_a_streaming_dataflow_is_refused(dataflow):
    with pytest.raises(SoftHierError, match="links"):
        finished(programs.matmul, CUBE, dataflow, M=64, N=64, K=64)


def test_without_links_a_stencil_goes_through_hbm_with_barriers():
    report = compile_and_run(programs.jacobi, machine(routes=[["hbm", "l1"], ["l1", "hbm"]]), M=300, N=300, T=20)
    assert report.stream_bytes == 0
    assert report.barriers > 0
