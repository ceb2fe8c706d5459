from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from softhier import SoftHierError
from softhier.arch.components import Control
from softhier.sim import simulate

from handwritten import run_c
from helpers import machine

LOAD = "sh_copy(sh_at(a, 0), sh_at(far, 0), 1, 16384);"


def cycles(body, **changes):
    """Of the engines alone, as SoftHier's closed forms give them: without the control thread's time and refresh."""
    bare = {f"control__{key}": 0 for key in Control.model_fields}
    return run_c(body, machine(**bare, hbm__refresh_cycles=0, **changes))[1].cycles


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
    assert cycles(f"ON(0, 0) {{ {LOAD} sh_wait_dma(); }}") == pytest.approx(38 + 1 + 512, abs=40)
    assert cycles(f"{LOAD} sh_wait_dma();") == pytest.approx(16 * 65536 / 256, rel=0.1)


def test_rows_of_one_bank_are_opened_one_after_another():
    def gather(stride):
        return cycles(
            f"ON(0, 0) {{ sh_copy(sh_tile(a, 0, 16), sh_tile(far, 0, {stride}), 16, 16); sh_wait_dma(); }}", **hbm
        )

    hbm = {"hbm__bank_mask": 0, "hbm__row_bytes": 1024, "hbm__channels_per_controller": 1}
    assert gather(256) - gather(17) > 10 * machine().hbm.row_cycles


def test_the_transpose_engine_takes_a_cycle_for_each_row_and_column_of_a_block():
    fill = "sh_clear(sh_at(a, 0), 16384); sh_wait_dma();"
    turn = "sh_transpose(sh_at(b, 0), sh_at(a, 0), 200, 40); sh_wait_transposer();"
    assert cycles(fill + turn) - cycles(fill) == pytest.approx(5 + (128 + 40) + (72 + 40), abs=2)


def test_engines_work_at_the_same_time():
    setup = "sh_clear(sh_at(b, 0), 16384); sh_clear(sh_at(c, 0), 16384); sh_wait_dma();"
    product = "sh_matmul(sh_at(c, 0), sh_at(b, 0), sh_at(b, 0), 64, 64, 64);"
    alone = cycles(f"ON(0, 0) {{ {setup} {product} sh_wait_mmu(); }}")
    assert cycles(f"ON(0, 0) {{ {setup} {product} {LOAD} sh_wait_dma(); sh_wait_mmu(); }}") < alone + 20


def test_multicast_reaches_its_group_and_a_reduction_combines_it():
    halves = 'const sh_buffer h = {"h", SH_I16, 3, SH_L1, 8192};'
    far, counters = run_c(
        """sh_int id = 4 * sh_row() + sh_col();
        sh_group corners = {1, 1};
        sh_store(sh_at(h, 0), sh_integer(id)); sh_store(sh_at(h, 1), sh_integer(0)); sh_barrier();
        ON(1, 0) { sh_reduce(SH_ADD, SH_OWN_ROW, sh_at(h, 2), sh_at(h, 0), 1); sh_wait_dma(); }
        ON(1, 0) { sh_multicast(corners, sh_at(h, 1), sh_at(h, 2), 1); sh_wait_dma(); }
        sh_barrier();
        sh_store(sh_at(a, 0), sh_cast(SH_F32, SH_I16, sh_load(sh_at(h, 1))));
        sh_copy(sh_at(far, id), sh_at(a, 0), 1, 1); sh_wait_dma();""",
        before=halves,
    )
    np.testing.assert_equal(far[:16].reshape(4, 4), [[0, 0, 0, 0], [22, 0, 22, 0]] * 2)
    assert counters.stream_bytes == 2 * (3 + 3)


def test_put_and_get_move_tiles_between_clusters():
    far, _ = run_c(
        """ON(0, 0) { sh_copy(sh_at(a, 0), sh_at(far, 0), 1, 16); sh_wait_dma(); }
        ON(0, 0) { sh_put(2, 3, sh_tile(b, 0, 2), sh_tile(a, 1, 4), 3, 2); sh_wait_dma(); }
        sh_barrier();
        ON(1, 1) { sh_get(2, 3, sh_at(c, 0), sh_at(b, 1), 1, 5); sh_wait_dma(); }
        ON(1, 1) { sh_copy(sh_at(far, 0), sh_at(c, 0), 1, 5); sh_wait_dma(); }"""
    )
    np.testing.assert_equal(far[:6], [2, 5, 6, 9, 10, 5])


REDUCE = "sh_vset_first(SH_F32, 2, sh_vfirst(1)); sh_vreduce(SH_ADD, SH_F32, 2, 0, 2); sh_vshorten(); sh_vstore(1, 2);"


def test_vector_multiply_add_and_reduction():
    strip = f"static void squares(void) {{ sh_vload(0, 0); sh_vload(1, 0); sh_vfma(SH_F32, 0, 1, 1); {REDUCE} }}"
    job = "3, SH_F32, 1, 1, 101, {{&a, 0, 0, 0, 1}, {&b, 0, 0, 0, 0}}"
    far, _ = run_c(
        f"""ON(0, 0) {{ {LOAD} sh_clear(sh_at(b, 0), 1); sh_wait_dma();
        sh_vector_by_rows(squares, &(sh_vector_job){{{job}}}); sh_wait_vector();
        sh_copy(sh_at(far, 0), sh_at(b, 0), 1, 1); sh_wait_dma(); }}""",
        before=strip,
    )
    assert far[0] == sum(x + x * x for x in range(101))


def test_units_reduce_into_an_operand_only_if_they_have_whole_rows():
    strip = f"static void add_up(void) {{ sh_vload(0, 0); {REDUCE} }}"
    job = "3, SH_F32, 1, 5, 20, {{&a, 0, 0, 20, 1}, {&b, 0, 0, 1, 0}}"
    code = f"""ON(0, 0) {{ {LOAD} sh_clear(sh_at(b, 0), 5); sh_wait_dma();
        START(add_up, &(sh_vector_job){{{job}}}); sh_wait_vector();
        sh_copy(sh_at(far, 0), sh_at(b, 0), 1, 5); sh_wait_dma(); }}"""
    far, _ = run_c(code.replace("START", "sh_vector_by_rows"), before=strip)
    np.testing.assert_equal(far[:5], np.arange(100).reshape(5, 20).sum(axis=1))
    with pytest.raises(SoftHierError, match="may share a row"):
        run_c(code.replace("START", "sh_vector"), before=strip)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (7, 65, 3), (13, 130, 70)])
def test_a_product_of_any_shape(m, n, k):
    values = np.random.default_rng(0).integers(-9, 9, 65536).astype(np.float32)
    far, _ = run_c(
        f"""ON(0, 0) {{ {LOAD} sh_copy(sh_at(b, 0), sh_at(far, 16384), 1, 16384);
        sh_copy(sh_at(c, 0), sh_at(far, 32768), 1, 16384); sh_wait_dma();
        sh_matmul(sh_at(c, 0), sh_at(a, 0), sh_at(b, 0), {m}, {n}, {k}); sh_wait_mmu();
        sh_copy(sh_at(far, 32768), sh_at(c, 0), 1, 16384); sh_wait_dma(); }}""",
        far=values,
    )
    values[32768:][: m * n] += (values[: m * k].reshape(m, k) @ values[16384:][: k * n].reshape(k, n)).ravel()
    np.testing.assert_equal(far, values)


def test_a_perturbed_run_repeats_with_its_seed():
    plain, first, again, other = (run_c(f"{LOAD} sh_wait_dma();", perturb=seed)[1].cycles for seed in (None, 0, 0, 1))
    assert first == again
    assert len({plain, first, other}) == 3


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


@pytest.mark.thorough
def test_runs_that_start_together_on_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOFTHIER_CACHE", str(tmp_path / "a cache"))
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(cycles, ["sh_barrier();"] * 3))) == 1
    assert len(list(tmp_path.glob("a cache/*/*"))) == 2


def test_a_long_program_has_a_stack_to_match():
    body = "volatile char frame[1 << 20]; for (int at = 1 << 20; at > 0; at -= 4096) frame[at - 1] = 1; (void)frame;"
    code = f'#include "softhier_raw.h"\nvoid sh_main(void) {{\n{body}\nsh_barrier();\n}}\n'
    assert simulate(code, machine(), {}, None, kernel_of_line=[0] * 40_000).counters.barriers == 1
