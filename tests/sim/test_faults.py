"""Each faulty program is stopped with a diagnosis, and the same program made right runs through."""

import os
import re
import signal
import time

import numpy as np
import pytest

from softhier import SoftHierError

from handwritten import run_c
from helpers import machine

LOAD = "sh_copy(sh_at(a, 0), sh_at(far, 0), 1, 64);"
STORE = "sh_copy(sh_at(far, 0), sh_at(a, 0), 1, 64);"
READY = "sh_clear(sh_at(a, 0), 64); sh_clear(sh_at(b, 0), 64); sh_clear(sh_at(c, 0), 64); sh_wait_dma();"
PRODUCT = "sh_matmul(sh_at(c, 0), sh_at(a, 0), sh_at(b, 0), 8, 8, 8);"
DOUBLE = "static void twice(void) { sh_vload(0, 0); sh_vbinary(SH_ADD, SH_F32, 0, 0, 0); sh_vstore(1, 0); }"
VECTOR = "sh_vector(twice, &(sh_vector_job){1, SH_F32, 1, 1, 64, {{&a, 0, 0, 0, 1}, {&b, 0, 0, 0, 1}}});"
OVER_A = 'static const sh_buffer over_a = {"over_a", SH_F32, 8, SH_L1, 4096};'
WAIT = "sh_wait_dma();"


def send(row, col):
    return f"sh_push(&tiles, {row}, {col}, sh_at(b, 0), sh_at(c, 0), 1, 8);"


def receive(row, col):
    return f"sh_grant(&tiles, {row}, {col}); sh_pop(&tiles, sh_at(b, 0), 1, 8); sh_wait_stream(&tiles);"


# The part in <angle brackets> is what the faulty program lacks.
FAULTS = {
    "out of bounds": ("sh_clear(sh_at(a, 16380 <- 1>), 5); sh_wait_dma();", "elements 16380 to 16384 of a, which has"),
    "never written": (f"<{READY}> sh_load(sh_at(a, 7));", "element 7 of a in cluster (0,0) is read, but was never"),
    "transposed early": (
        f"{READY} sh_transpose(sh_at(b, 0), sh_at(a, 0), 8, 8); <sh_wait_transposer();> {PRODUCT} sh_wait_mmu();",
        "while the transposition of line 9",
    ),
    "multicast read early": (
        f"{READY} if (sh_col()) {{ sh_grant(&tiles, sh_row(), 0); sh_pop(&tiles, sh_at(a, 0), 1, 8); sh_barrier();"
        "sh_barrier(); <sh_wait_stream(&tiles);> sh_load(sh_at(a, 0)); }"
        "else { sh_push_to_group(&tiles, SH_OWN_ROW, sh_at(a, 0), 8); sh_wait_dma(); sh_barrier(); sh_barrier(); }",
        "while the stream transfer",
    ),
    "part overwritten": (
        'static const sh_buffer h = {"h", SH_F16, 8, SH_L1, 300000}; sh_clear(sh_at(h, 0), 8); sh_wait_dma();'
        "if (sh_col()) { sh_push_part(&tiles, sh_row(), 0, sh_at(h, 0), 8); <sh_wait_stream(&tiles);>"
        "sh_clear(sh_at(h, 0), 8); } else sh_pop_parts(&tiles, SH_ADD, SH_OWN_ROW, sh_at(h, 0), 8); sh_wait_dma();",
        "while the stream transfer",
    ),
    "never written, by the DMA": (f"<{READY}> ON(0, 0) {STORE} {WAIT}", "element 0 of a"),
    "never written accumulator": (
        f"{LOAD} sh_clear(sh_at(b, 0), 64); <sh_clear(sh_at(c, 0), 64);> {WAIT} {PRODUCT} sh_wait_mmu();",
        "element 0 of c",
    ),
    "last element never written": (
        f"sh_clear(sh_at(a, 0), 63 <+ 1>); {WAIT} {VECTOR} sh_wait_vector();",
        "element 63 of a",
    ),
    "overwritten through another buffer": (
        f"{READY} sh_store(sh_at(over_a, 3), sh_real(1)); sh_load(sh_at(a, 3 <+ 1>));",
        "element 3 of a",
    ),
    "never written in HBM": (
        f"{READY} ON(0, 0) {{ <sh_copy(sh_at(blank, 0), sh_at(b, 0), 1, 64); {WAIT}>"
        f"sh_copy(sh_at(a, 0), sh_at(blank, 0), 1, 64); {WAIT} sh_load(sh_at(a, 5)); }}",
        "element 5 of a is read, but comes from a part of HBM that was never written",
    ),
    "assigned from HBM that was never written": (
        f"{READY} ON(0, 0) {{ sh_copy(sh_at(a, 0), sh_at(blank, 0), 1, 64); {WAIT}"
        "sh_assign(sh_at(b, 1), sh_at(a, 5)); sh_load(sh_at(b, 1 <+ 1>)); }",
        "element 1 of b is read, but comes from a part of HBM",
    ),
    "read during a load": (
        f"{LOAD} <{WAIT}> sh_load(sh_at(a, 7));",
        "a of cluster (0,0) is read while the DMA transfer",
    ),
    "written during a product": (
        f"{READY} {PRODUCT} <sh_wait_mmu();> {LOAD} {WAIT}",
        "a of cluster (0,0) is written while the MMU job of line 9",
    ),
    "read during a vector job": (f"{READY} {VECTOR} <sh_wait_vector();> sh_load(sh_at(b, 0));", "while the vector job"),
    "two products at once": (f"{READY} {PRODUCT} <sh_wait_mmu();> {PRODUCT} sh_wait_mmu();", "previous job"),
    "multicast onto a product": (
        f"{READY} ON(0, 1) {PRODUCT} <sh_wait_mmu();> sh_barrier();"
        f"ON(0, 0) sh_multicast(SH_OWN_ROW, sh_at(a, 0), sh_at(b, 0), 8); {WAIT}",
        "a of cluster (0,1) is written while the MMU job",
    ),
    "no last wait": (f"{LOAD} <{WAIT}>", "the program ends without waiting for this DMA transfer on a"),
    "race, however late": (
        f"{READY} ON(0, 0) {{ {STORE} {WAIT} }} <sh_barrier();>"
        f"ON(3, 3) {{ for (int i = 0; i != 9999; i++) sh_load(sh_at(b, 0)); {LOAD} {WAIT} }}",
        "race on far: this transfer reads elements that cluster (0,0) writes in line 9",
    ),
    "race of two writes": (
        f"{READY} <ON(0, 0)> {STORE} {WAIT}",
        "this transfer writes elements that cluster (0,0) writes",
    ),
    "race after a read": (
        f"{READY} ON(0, 0) {LOAD} {WAIT} <sh_barrier();> ON(0, 1) {STORE} {WAIT}",
        "cluster (0,0) reads",
    ),
    "race across a barrier without a wait": (
        f"{READY} ON(0, 0) {STORE} <{WAIT}> sh_barrier(); ON(0, 1) {LOAD} {WAIT}",
        "race on far",
    ),
    "race across another group's barrier": (
        f"{READY} ON(0, 0) {STORE} {WAIT} sh_group_barrier(2, 2 <* 2>); ON(1, 3) {LOAD} {WAIT}",
        "race on far",
    ),
    "race across two messages without a wait": (
        f"{READY} ON(0, 0) {{ {STORE} <{WAIT}> {send(0, 1)} }} ON(0, 1) {{ {receive(0, 0)} {send(0, 2)} }}"
        f"ON(0, 2) {{ {receive(0, 1)} {LOAD} }} {WAIT}",
        "race on far",
    ),
    "race with its own store": (
        f"{READY} ON(0, 0) {{ {STORE} <{WAIT}> sh_copy(sh_at(b, 0), sh_at(far, 63), 1, 1); {WAIT} }}",
        "it has not waited for that",
    ),
    "left in a stream": (
        f"{READY} ON(0, 0) {send(0, 1)} ON(0, 1) {{ sh_grant(&tiles, 0, 0);"
        f"<sh_pop(&tiles, sh_at(b, 0), 1, 8); sh_wait_stream(&tiles);> }} {WAIT}",
        "this tile is left in tiles of cluster (0,1)",
    ),
}


@pytest.mark.parametrize("timing_only", [False, True], ids=["full", "timing-only"])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_cluster_cycle_and_line(name, timing_only):
    body, message = FAULTS[name]
    before = f"{OVER_A} {DOUBLE} const void *used[] = {{&over_a, (void *)twice}};"
    run_c(re.sub("[<>]", "", body), before=before, timing_only=timing_only)
    with pytest.raises(SoftHierError, match=r"cluster \(\d,\d\), cycle \d+, line 9: ") as fault:
        run_c(re.sub("<.*?>", "", body), before=before, timing_only=timing_only)
    assert message in str(fault.value)


def test_interleaved_tiles_do_not_race():
    far, _ = run_c(f"{READY} sh_copy(sh_tile(far, 4 * sh_row() + sh_col(), 16), sh_tile(a, 0, 1), 64, 1); {WAIT}")
    assert np.count_nonzero(far[:1025]) == 1


def test_a_deadlock_shows_the_cycle_of_waits():
    ring = f"{READY} if (sh_row() == 0 && sh_col() < 3) {{ {send(0, '(sh_col() + 1) % 3')} }}"
    with pytest.raises(SoftHierError) as fault:
        run_c(ring)
    assert str(fault.value).splitlines()[1:] == [
        *(
            f"  cluster (0,{col}), line 9: waits for a credit on tiles, and so for cluster (0,{(col + 1) % 3})"
            for col in range(3)
        ),
        "  which closes the cycle",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ON(1, 2) sh_barrier();", "waits for a barrier, and so for cluster (0,0)\n  which has finished"),
        (f"ON(0, 0) {{ {receive(2, 1)} }}", "waits for a tile on tiles, and so for cluster (2,1)"),
        ("sh_load(sh_at(far, 0));", "the scalar core reaches only l1"),
        ("sh_copy(sh_at(far, 0), sh_at(far, 9), 1, 1);", "both in HBM"),
        ("sh_grant(&tiles, 4, 0);", "there is no cluster (4,0)"),
        ("__builtin_trap();", "the simulated program crashed"),
        ("for (;;) sh_barrier();", "passes its limit of 100000 cycles"),
        (f"{READY} for (;;) sh_load(sh_at(a, 0));", "passes its limit of 100000 cycles"),
        (
            "sh_barrier(); for (volatile int on = 1; on;);",
            "line 9: after this line, the kernel runs on without calling",
        ),
    ],
)
def test_other_faults_end_the_run_and_python_lives_on(body, message):
    with pytest.raises(SoftHierError) as fault:
        run_c(body, max_cycles=100_000)
    assert message in str(fault.value)


@pytest.mark.parametrize(
    ("arch", "body", "message"),
    [
        (machine("softhier-4x4"), PRODUCT, "no MMU that adds float32"),
        (machine("softhier-noc512"), VECTOR, "no vector unit"),
        (machine(noc__multicast=False), "sh_multicast(SH_OWN_ROW, sh_at(a, 0), sh_at(a, 0), 1);", "cannot multicast"),
        (machine(noc__flow_control=False), "sh_grant(&tiles, 0, 0);", "no flow control"),
    ],
)
def test_what_the_machine_lacks_is_refused(arch, body, message):
    with pytest.raises(SoftHierError, match=message):
        run_c(body, arch, before=f"{DOUBLE} void (*used)(void) = twice;")


def test_timing_only_refuses_control_flow_that_depends_on_data():
    body = f"{LOAD} {WAIT} if (sh_test(sh_binary(SH_GT, SH_F32, sh_load(sh_at(a, 1)), sh_real(0)))) sh_barrier();"
    assert run_c(body)[1].barriers == 1
    with pytest.raises(SoftHierError, match="control flow depends on data"):
        run_c(body, timing_only=True)


def test_a_long_run_shows_progress_and_ctrl_c_ends_it(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    seen = []

    def interrupt(cycle):
        seen.append(cycle)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        run_c("for (;;) sh_barrier();", progress=interrupt)
    assert seen[0] > 0
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
