"""Buffers, movers and events, in C that is written by hand for cube-8."""

import re

import numpy as np
import pytest

from softhier import SoftHierError

from handwritten import run_c
from helpers import machine

CUBE = machine("cube-8", mesh__x=1, mesh__y=1)
BUFFERS = (
    'const sh_buffer left = {"left", SH_F32, 64, SH_BUFFER(0), 0}, right = {"right", SH_F32, 64, SH_BUFFER(1), 0},'
    'sums = {"sums", SH_F32, 64, SH_BUFFER(2), 0}, near = {"near", SH_F32, 64, SH_BUFFER(3), 0};'
    "void twice(void) { sh_vload(0, 0); sh_vbinary(SH_ADD, SH_F32, 0, 0, 0); sh_vstore(0, 0); }"
)
LOAD = "sh_copy(sh_at(a, 0), sh_at(far, 0), 1, 128); sh_wait_dma();"
FEED = f"{LOAD} sh_move(sh_at(left, 0), sh_at(a, 0), 1, 64); sh_move(sh_at(right, 0), sh_at(a, 64), 1, 64);"
FED = "sh_signal(SH_MOVER(SH_L1, SH_BUFFER(0)), 0); sh_signal(SH_MOVER(SH_L1, SH_BUFFER(1)), 1); sh_await(SH_MMU, 0);"
WRITE_OUT = "sh_move(sh_at(near, 0), sh_at(sums, 0), 1, 64);"
SUMMED = "sh_signal(SH_MMU, 2); sh_await(SH_MOVER(SH_BUFFER(2), SH_BUFFER(3)), 2);"
STORE = "sh_wait_mover(); sh_copy(sh_at(far, 0), sh_at(near, 0), 1, 64); sh_wait_dma();"


def product(mode="OVERWRITE", c="sums", a="left", b="right"):
    return f"sh_matmul_as(SH_{mode}, sh_at({c}, 0), sh_at({a}, 0), sh_at({b}, 0), 8, 8, 8);"


def run(body, **settings):
    return run_c(body, CUBE, BUFFERS, **settings)


@pytest.mark.parametrize(("second", "times"), [("OVERWRITE", 1), ("ACCUMULATE", 2)])
def test_a_product_overwrites_or_accumulates(second, times):
    far, counters = run(f"{FEED} {FED} sh_await(SH_MMU, 1); {product()} {product(second)} {SUMMED} {WRITE_OUT} {STORE}")
    a, b = np.arange(128).reshape(2, 8, 8)
    np.testing.assert_equal(far[:64].reshape(8, 8), times * a @ b)
    assert (counters.memory_bytes["l0a"], counters.memory_bytes["ub"]) == (3 * 256, 2 * 256)


@pytest.mark.parametrize("timing_only", [False, True], ids=["full", "timing-only"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{FEED} {FED} <sh_await(SH_MMU, 1);> {product()} sh_wait_mmu();", "right of cluster (0,0) is read while"),
        (f"{FEED} sh_wait_mover(); {product()} <{SUMMED}> {WRITE_OUT} {STORE}", "sums of cluster (0,0) is read while"),
        (f"{FEED} sh_wait_mover(); {product()} <sh_wait_mmu();> {FEED} sh_wait_mover();", "is written while the MMU"),
        (f"{FEED} sh_wait_mover(); <{product()}> {product('ACCUMULATE')} sh_wait_mmu();", "element 0 of sums"),
        (f"{FEED} <sh_wait_mover();>", "the program ends without waiting"),
    ],
)
def test_a_missing_event_or_first_product_is_a_fault(body, message, timing_only):
    run(re.sub("[<>]", "", body), timing_only=timing_only)
    with pytest.raises(SoftHierError, match=re.escape(message)):
        run(re.sub("<.*?>", "", body), timing_only=timing_only)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (product(a="a"), "only l0a, but a is in l1"),
        (product(b="left"), "only l0b, but left is in l0a"),
        (product(c="near"), "only l0c, but near is in ub"),
        ("sh_vector(twice, &(sh_vector_job){1, SH_F32, 1, 1, 64, {{&a, 0, 0, 0, 1}}});", "only ub, but a is in l1"),
        ("sh_move(sh_at(a, 0), sh_at(left, 0), 1, 64);", "no route from l0a to l1"),
        ("sh_copy(sh_at(left, 0), sh_at(far, 0), 1, 64);", "no route from hbm to l0a"),
    ],
)
def test_an_operand_in_the_wrong_memory_is_refused(body, message):
    with pytest.raises(SoftHierError, match=message):
        run(f"{FEED} sh_wait_mover(); {body}")


def test_nothing_is_sent_without_links():
    with pytest.raises(SoftHierError, match="no links"):
        run_c(f"{LOAD} ON(0, 0) sh_put(0, 1, sh_at(b, 0), sh_at(a, 0), 1, 8); sh_wait_dma();", machine("cube-8"))


def test_movers_on_different_routes_work_at_the_same_time():
    slow = machine(CUBE, buffers__l0a__bytes_per_cycle=1, buffers__l0b__bytes_per_cycle=1)

    def cycles(second):
        moves = f"sh_move(sh_at(left, 0), sh_at(a, 0), 1, 64); sh_move(sh_at({second}, 0), sh_at(a, 0), 1, 64);"
        return run_c(f"{LOAD} {moves} sh_wait_mover();", slow, BUFFERS)[1].cycles

    assert 200 < cycles("left") - cycles("right") <= 256 + slow.pipelines.move_cycles
