from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from softhier import SoftHierError

from handwritten import run_c
from helpers import machine

LOAD = "sh_copy(sh_at(a, 0), sh_at(far, 0), 1, 16384);"


def cycles(body, arch=None):
    return run_c(body, arch)[1].cycles


def send(sender, receiver, count=16384):
    return f"ON({sender}) {{ sh_clear(sh_at(a, 0), {count}); sh_wait_dma(); }} sh_barrier();", (
        f"ON({sender}) {{ sh_push(&bare, {receiver}, sh_at(b, 0), sh_at(a, 0), 1, {count}); sh_wait_dma(); }}"
        f"ON({receiver}) sh_pop(&bare, sh_at(b, 0), 1, {count});"
    )


def transfer_cycles(*flows):
    setup, pushes = map("".join, zip(*(send(*flow) for flow in flows), strict=True))
    return cycles(f"{setup} {pushes} sh_barrier();") - cycles(f"{setup} sh_barrier();")


def test_each_cluster_has_a_memory_of_its_own():
    far, counters = run_c(
        """sh_int id = 4 * sh_row() + sh_col();
        sh_store(sh_at(a, 0), sh_real(-id)); sh_barrier();
        sh_copy(sh_at(far, id), sh_at(a, 0), 1, 1); sh_wait_dma();"""
    )
    np.testing.assert_equal(far[:17], [*range(0, -16, -1), 16])
    assert (counters.hbm_write_bytes, counters.barriers, counters.clusters_used) == (64, 1, 16)


def test_a_remote_write_takes_its_flits_and_hops():
    assert transfer_cycles(("0, 0", "3, 3")) == pytest.approx(10 + 6 + 512, abs=8)


def test_transfers_that_share_a_link_take_turns():
    assert transfer_cycles(("0, 0", "0, 2"), ("1, 0", "1, 3")) == pytest.approx(525, abs=10)
    assert transfer_cycles(("0, 0", "0, 2"), ("0, 1", "0, 3")) == pytest.approx(25 + 1024, abs=25)


def test_hbm_reads_are_limited_by_the_link_and_then_by_the_channels():
    assert cycles(f"ON(0, 0) {{ {LOAD} sh_wait_dma(); }}") == pytest.approx(38 + 1 + 512, rel=0.02)
    assert cycles(f"{LOAD} sh_wait_dma();") == pytest.approx(16 * 65536 / 256, rel=0.1)


def test_engines_work_at_the_same_time():
    setup = "sh_clear(sh_at(b, 0), 16384); sh_clear(sh_at(c, 0), 16384); sh_wait_dma();"
    product = "sh_matmul(sh_at(c, 0), sh_at(b, 0), sh_at(b, 0), 64, 64, 64);"
    alone = cycles(f"ON(0, 0) {{ {setup} {product} sh_wait_mmu(); }}")
    assert cycles(f"ON(0, 0) {{ {setup} {product} {LOAD} sh_wait_dma(); sh_wait_mmu(); }}") == alone


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sh_copy(sh_at(a, 16380), sh_at(far, 0), 1, 5);", "line 9: out of bounds: elements 16380 to 16384 of a"),
        (f"{LOAD} sh_load(sh_at(a, 7));", "a of cluster (0,0) is read while the DMA transfer of line 9"),
        (LOAD, "the program ends without waiting"),
        ("sh_load(sh_at(far, 0));", "the scalar core reaches only L1"),
        ("sh_copy(sh_at(far, 0), sh_at(far, 9), 1, 1);", "both in HBM"),
        ("ON(1, 2) sh_barrier();", "cluster (1,2), line 9: waits for a barrier"),
        ("sh_grant(&tiles, 4, 0);", "there is no cluster (4,0)"),
        ("*(volatile int *)0 = 1;", "the simulated program crashed"),
    ],
)
def test_a_faulty_program_is_diagnosed_and_python_lives_on(body, message):
    with pytest.raises(SoftHierError) as fault:
        run_c(body)
    assert message in str(fault.value)


def test_the_mmu_takes_only_the_machines_formats():
    with pytest.raises(SoftHierError, match="no MMU that adds float32"):
        run_c("sh_matmul(sh_at(c, 0), sh_at(a, 0), sh_at(b, 0), 1, 1, 1);", machine("softhier-4x4"))


def test_float16_rounds_as_numpy_does():
    bits = np.random.default_rng(0).integers(0x30000000, 0x48000000, 65536, dtype=np.uint32)
    bits[::2] &= 0xFFFFF000  # ties
    values = bits.view(np.float32) * np.float32([1, 1, -1, -1] * 16384)
    far, _ = run_c(
        """ON(0, 0) for (int i = 0; i < 65536; i++) {
            sh_copy(sh_at(a, 0), sh_at(far, i), 1, 1); sh_wait_dma();
            sh_store(sh_at(a, 0), sh_cast(SH_F16, SH_F32, sh_load(sh_at(a, 0))));
            sh_copy(sh_at(far, i), sh_at(a, 0), 1, 1); sh_wait_dma();
        }""",
        far=values,
    )
    with np.errstate(over="ignore"):
        np.testing.assert_equal(far, values.astype(np.float16).astype(np.float32))


def test_runs_that_start_together_on_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOFTHIER_CACHE", str(tmp_path / "a cache"))
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(cycles, ["sh_barrier();"] * 3))) == 1
    assert [len(list(kind.iterdir())) for kind in (tmp_path / "a cache").iterdir()] == [1, 1]
