"""What GVSoC's HBM and routers do when several clusters use them."""

import pytest

from softhier.arch.components import Control

from handwritten import run_c
from helpers import machine

ONE_BANK = {"hbm__bank_mask": 0, "hbm__row_bytes": 1024, "hbm__channels_per_controller": 1}


def cycles(body, **changes):
    bare = {f"control__{key}": 0 for key in Control.model_fields}
    return run_c(body, machine(**bare | {"hbm__refresh_cycles": 0} | changes))[1].cycles


def test_a_channel_serves_an_open_row_before_older_reads_of_another():
    both = "if (sh_col() == 0 && sh_row() < 2) sh_copy(sh_at(a, 0), sh_at(far, 256 + 256 * sh_row()), 1, 256);"
    slow, fast = (cycles(f"{both} sh_wait_dma();", **ONE_BANK, hbm__wake_cycles=wake) for wake in (200, 100))
    assert slow - fast == 2 * 100  # Each row is opened once, though the clusters' flits take turns.


def test_a_row_that_was_written_closes_later():
    body = """ON(0, 0) { sh_clear(sh_at(a, 0), 16); sh_wait_dma();
        sh_copy(sh_at(far, 256), sh_at(a, 0), 1, 16); sh_copy(sh_at(b, 0), sh_at(far, 512), 1, 16); sh_wait_dma(); }"""
    slow, fast = (cycles(body, **ONE_BANK, hbm__write_recovery_cycles=recovery) for recovery in (200, 100))
    assert slow - fast == 100


def test_a_longer_pause_is_likelier_to_meet_a_refresh():
    def delay(barriers):
        read = "ON(0, 0) { sh_copy(sh_at(a, 0), sh_at(far, 0), 1, 16); sh_wait_dma(); }"
        body = f"{read} for (int i = 0; i < {barriers}; i++) sh_barrier(); {read}"
        return cycles(body, hbm__refresh_cycles=100) - cycles(body)

    assert 100 < delay(1) < delay(10) < delay(100) == 200


@pytest.mark.parametrize("queue", [0, 4096, 1 << 20])
def test_queued_writes_never_beat_the_channels(queue):
    body = """sh_clear(sh_at(a, 0), 4096); sh_wait_dma();
        sh_copy(sh_at(far, 4096 * (4 * sh_row() + sh_col())), sh_at(a, 0), 1, 4096); sh_wait_dma();"""
    assert cycles(body, hbm__write_queue_bytes=queue) >= 16 * 16384 / 256


def test_multicasts_that_cross_share_the_way_into_a_cluster():
    fill = "sh_clear(sh_at(a, 0), 16384); sh_wait_dma(); sh_barrier();"
    across = "ON(1, 0) sh_multicast(SH_OWN_ROW, sh_at(b, 0), sh_at(a, 0), 16384);"
    up = "ON(0, 1) sh_multicast(SH_OWN_COL, sh_at(c, 0), sh_at(a, 0), 16384);"
    assert cycles(f"{fill} {across} sh_wait_dma();") - cycles(fill) == pytest.approx(512, rel=0.1)
    assert cycles(f"{fill} {across} {up} sh_wait_dma();") - cycles(fill) == pytest.approx(1024, rel=0.1)
