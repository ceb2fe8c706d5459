"""Each case is made to have one bottleneck. The report must name it, and following the advice must save cycles."""

import shlex

import dace
import numpy as np
import pytest

import softhier
from softhier.cli.loading import parse_changes
from softhier.execution import Executable
from softhier.kernel.compiling import converted
from softhier.pipeline import default_pipeline
from softhier.transformations import PlaceHbm

import layers
import programs
from helpers import machine, original

CUBE = {"M": 1024, "N": 1024, "K": 1024}
LONG = {"N": 1_000_000}


def timed(program, arch, sizes, steps=None):
    steps = steps or default_pipeline()
    report = Executable(converted(original(program), arch, sizes, steps)).run(None)[1]
    assert all(0 < part.fraction <= 1 for part in report.rooflines)
    return report, report.longest_part(report.hotspots[0])


@pytest.mark.parametrize(
    ("cause", "program", "changes", "sizes"),
    [
        ("mmu-peak", programs.matmul, {}, CUBE),
        ("mmu-mostly", programs.layer, {}, {"M": 512, "N": 512, "K": 200}),
        (
            "mmu-peak",
            programs.matmul,
            {"hbm__channels": dict.fromkeys(("west", "north", "east", "south"), 8)},
            {"M": 16384, "N": 32, "K": 1024},
        ),
        ("vector-peak", programs.matmul, {"mmu": False, "vector__units": 1}, CUBE),
        ("vector-mostly", programs.jacobi, {"hbm__latency_cycles": 400}, {"M": 700, "N": 700, "T": 5}),
        ("vector-stalls", layers.layer_norm, {}, {"M": 512, "N": 768}),
        ("hbm-peak", programs.axpy, {}, LONG),
        ("hbm-mostly", programs.layer, {"hbm__channel_bytes_per_cycle": 8}, {"M": 64, "N": 16, "K": 512}),
        ("noc-peak", layers.layer_norm, {"noc__link_bytes": 16}, {"M": 512, "N": 768}),
        ("one-controller", programs.axpy, {"noc__link_bytes": 8}, LONG),
        ("few-flits", programs.axpy, {"hbm__latency_cycles": 2000}, {"N": 4_000_000}),
    ],
)
def test_the_flags_that_it_suggests_save_cycles(cause, program, changes, sizes):
    report, part = timed(program, machine(**changes), sizes)
    assert part.cause == cause
    flags = shlex.split(part.limit.partition(" Try ")[2].removesuffix("."))
    followed = softhier.load_machine(machine(**changes), parse_changes(flags[1::2]))
    assert timed(program, followed, sizes)[0].cycles < 0.95 * report.cycles


@pytest.mark.parametrize(
    ("cause", "program", "dataflow", "tile", "sizes"),
    [
        ("control", programs.axpy, None, (16,), {"N": 100_000}),
        ("idle-clusters", programs.matmul, "direct", (128, 128, 64), {"M": 128, "N": 256, "K": 4096}),
        ("uneven", programs.matmul, "direct", (128, 128, 64), {"M": 640, "N": 640, "K": 1024}),
        ("padding", programs.matmul, "summa", (33, 33, 256), {"M": 528, "N": 528, "K": 1024}),
        ("latency", programs.axpy, None, (256,), LONG),
    ],
)
def test_the_compilers_tile_beats_a_given_one_that_it_blames(cause, program, dataflow, tile, sizes):
    report, part = timed(program, machine(), sizes, default_pipeline(dataflow, tile))
    assert part.cause == cause and "let the compiler choose" in part.limit
    followed, own = timed(program, machine(), sizes, default_pipeline(dataflow))
    assert followed.cycles < 0.95 * report.cycles and "let the compiler choose" not in own.limit


def product_and_scaling(a: dace.float32[640, 1024], b: dace.float32[1024, 640], x: dace.float32[3, 100_000]):
    x *= 2
    return a @ b


def test_a_given_tile_is_blamed_only_on_the_kernels_that_took_it():
    kernel = softhier.compile(product_and_scaling, dataflow="direct", tile=(128, 128, 64))
    records = kernel.latest.executable.program.target.kernels
    assert {name for name, record in records.items() if record.has_given_tile} == {"compute_return"}


def test_tiles_that_leave_the_mmus_blocks_half_empty_are_reported():
    sizes = {"M": 256, "N": 256, "K": 256}
    half, full = (
        timed(programs.matmul, machine(), sizes, default_pipeline("summa", (64, 64, k)))[0] for k in (64, 128)
    )
    assert dict(half.rows())["padding"].startswith("50%") and "padding" not in dict(full.rows())
    assert half.component_energy_pj["mmu"] == pytest.approx(2 * full.component_energy_pj["mmu"])


def doubled(x: dace.float32[1_000_000]):
    x *= 2


def test_place_hbm_is_suggested_only_where_it_was_told_not_to_spread():
    steps = [PlaceHbm(layout="row-major") if isinstance(step, PlaceHbm) else step for step in default_pipeline()]
    (report, part), (followed, own) = (timed(doubled, machine(), {}, own) for own in (steps, None))
    assert (part.cause, "place-hbm" in part.limit, "place-hbm" in own.limit) == ("row-major", True, False)
    assert followed.cycles < 0.95 * report.cycles
    assert timed(doubled, machine(hbm__channel_bytes_per_cycle=128), {}, steps)[0].cycles < 0.95 * report.cycles


def widening(x: dace.float32[512, 256], w: dace.float32[256, 256]):
    scaled = x / np.sqrt(x.shape[1])
    shifted = scaled + 1
    return shifted @ w


def mended(x: dace.float32[512, 256], w: dace.float32[256, 256]):
    scaled = x / np.float32(np.sqrt(x.shape[1]))
    shifted = scaled + 1
    return shifted @ w


def test_the_line_that_widens_is_named_and_not_the_mmu():
    (report, part), (followed, _) = (timed(program, machine(), {}) for program in (widening, mended))
    (found,) = report.widenings
    assert (found.code, found.narrow, found.wide) == ("scaled = x / np.sqrt(x.shape[1])", "float32", "float64")
    assert part.cause == "widening" and found.source in part.limit and report.hotspots[0].format == "float64"
    assert followed.cycles < 0.7 * report.cycles and not followed.widenings


def two_accidents(x: dace.float32[256, 256], w: dace.float32[256, 256]):
    total = np.zeros((256, 256))
    total += x
    scaled = w * np.sqrt(2)
    return total @ scaled


def test_each_accident_is_named_where_it_can_be_mended():
    codes = {found.code for found in timed(two_accidents, machine(), {})[0].widenings}
    assert codes == {"total = np.zeros((256, 256))", "scaled = w * np.sqrt(2)"}


def pixels(x: dace.uint8[512, 256], w: dace.float32[256, 256]):
    scaled = x / 255.0
    shifted = scaled - 0.5
    return shifted @ w


def test_integers_that_become_wide_floats_are_named_where_they_do():
    assert [found.code for found in timed(pixels, machine(), {})[0].widenings] == ["scaled = x / 255.0"]


def short_sums(x: dace.float32[2, 16, 16, 32]):
    return np.maximum(x, 0).mean(axis=(1, 2))


def test_more_vector_units_are_not_suggested_for_jobs_far_below_the_peak():
    (report, part), (more, _) = (timed(short_sums, machine(vector__units=units), {}) for units in (4, 8))
    assert not part.remedy and more.cycles > 0.95 * report.cycles


def never(x: dace.float32[256, 256], y: dace.float32[16]):
    if y[0] > 100:
        x += 1


def test_a_branch_that_was_not_taken_is_not_blamed():
    kernel = softhier.compile(never)
    kernel(np.zeros((256, 256), np.float32), np.zeros(16, np.float32))
    assert kernel.report.longest_part(kernel.report.hotspots[-1]).cause == "not-run"


def standardized(x: dace.float16[2048, 512]):
    mean = x.mean(axis=1, keepdims=True)
    return (x - mean) / x.std(axis=1, keepdims=True)


def tiny(x: dace.float32[8]):
    return x / np.sqrt(8)


@pytest.mark.parametrize("program", [standardized, tiny])
def test_numpys_own_wide_sums_and_widenings_that_cost_nothing_are_not_blamed(program):
    assert timed(program, machine(), {})[0].widenings == []


@pytest.mark.parametrize(
    ("cause", "changes", "sizes"), [("scalar", {"vector": False}, {"N": 100_000}), ("short", {}, {"N": 100})]
)
def test_without_a_remedy_it_only_names_the_cause(cause, changes, sizes):
    part = timed(programs.axpy, machine(**changes), sizes)[1]
    assert (part.cause, part.remedy) == (cause, {})


def recurrence_and_sum(x: dace.float32[3000], y: dace.float32[64]):
    for i in range(1, 3000):
        x[i] = x[i] * x[i - 1] + 1
    y += 1


def test_a_parts_control_thread_is_never_busy_for_longer_than_the_part():
    executable = Executable(converted(original(recurrence_and_sum), machine(), {}, default_pipeline()))
    for ledger in executable.simulate(None).ledgers:
        assert ledger.times["thread"].most <= ledger.times["spent"].most
