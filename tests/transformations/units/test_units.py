import dace
import pytest

from softhier import SoftHierError
from softhier.transformations import MemoryMoves, ToMmu, ToVector, set_purpose

import programs
from helpers import after, compile_and_run, kernels, machine, reloaded, run
from programs import K, M, N

STAGED = "tile,bsp,memory-moves"


def purposes(sdfg):
    return {name: array.location["purpose"] for name, array in sdfg.arrays.items() if "purpose" in array.location}


@pytest.mark.parametrize("program", [programs.matmul, programs.matmul_map, programs.matmul_loops])
def test_the_mmu_pass_marks_its_operands(program):
    sdfg = after(STAGED, program, M=9, N=10, K=11)
    assert ToMmu().apply_pass(sdfg, {}) == 1
    assert purposes(reloaded(sdfg)) == {"A_l1": "left", "B_l1": "right", "C_l1": "accumulator"}
    assert run(program, sdfg).mmu_macs == 9 * 10 * 11


def test_a_purpose_set_by_hand_reaches_the_arrays_buffer():
    sdfg = after("tile,bsp{dataflow=direct}", programs.matmul, M=9, N=10, K=11)
    set_purpose(sdfg, "A", "left")
    MemoryMoves().apply_pass(sdfg, {})
    assert purposes(sdfg) == {"A": "left", "A_l1": "left"}


def test_a_purpose_that_contradicts_the_product_keeps_it_off_the_mmu():
    sdfg = after(STAGED, programs.matmul, M=9, N=10, K=11)
    set_purpose(sdfg, "A_l1", "right")
    report = run(programs.matmul, sdfg)
    assert report.mmu_macs == 0
    assert report.kernels[0].reason == "A_l1 is marked as right, but this product uses it as left"
    with pytest.raises(SoftHierError, match="did you mean left"):
        set_purpose(sdfg, "A_l1", "lft")


@dace.program
def shifted_product(A: dace.float32[M, K], B: dace.float32[K, N], C: dace.float32[M, N]):
    for i, j, k in dace.map[0:M, 0:N, 0:K]:
        C[i, j] += A[i, k] * B[k, j] + 1


@pytest.mark.parametrize(
    ("program", "arch", "reason"),
    [
        (shifted_product, "generic-4x4", "does not add up products of a row"),
        (programs.matmul, "softhier-4x4", "cannot add products of float32"),
        (programs.matmul_half, machine(mmu=None), "has no MMU"),
    ],
)
def test_what_the_mmu_cannot_take_goes_to_the_vector_units(program, arch, reason):
    report = compile_and_run(program, arch, M=19, N=20, K=21)
    assert report.mmu_macs == 0
    assert report.vector_ops >= 19 * 20 * 21
    assert reason in " ".join(kernel.reason or "" for kernel in report.kernels)


def test_without_vector_units_the_scalar_cores_do_the_work():
    report = compile_and_run(programs.axpy, machine(vector=None), N=100)
    assert (report.vector_ops, report.scalar_ops) == (0, 200)
    assert "no vector unit" in report.kernels[0].reason


def test_the_vector_pass_declines_operands_in_hbm():
    sdfg, step = after("tile,bsp", programs.axpy, N=100), ToVector()
    assert step.apply_pass(sdfg, {}) is None
    assert "memory-moves" in step.declined[0]
    assert [kernel.unit for kernel in kernels(sdfg)] == ["scalar"]


def test_half_precision_is_truncated_on_the_real_machine_and_still_verifies():
    assert compile_and_run(programs.matmul_half, "softhier-4x4", M=40, N=40, K=2000).mmu_macs == 40 * 40 * 2000
