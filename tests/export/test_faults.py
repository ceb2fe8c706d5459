"""The bits that these tests expect of RedMulE were dumped by GVSoC, as released and with its model mended."""

import json
import re
from pathlib import Path

import dace
import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import softhier
from softhier.execution import Executable
from softhier.export.faults import FAULTS, RELEASED
from softhier_commands.check import main as check

SUMS, FLUSHING, INFINITY, CARRY, SUBNORMAL_CARRY = (1 << at for at in range(len(FAULTS)))
PROGRAM = """import dace
M, N, K = (dace.symbol(name) for name in "MNK")

@dace.program
def f(A: dace.{0}[M, K], B: dace.{0}[K, N]):
    return (A @ B).astype(dace.{0})
"""


def imitated(dtype, a, b, faults):
    """The bits of the product of two numbers, and the faults that it met."""
    kind, bits = getattr(dace, dtype), f"u{np.dtype(dtype).itemsize}"

    @dace.program
    def product(A: kind[32, 32], B: kind[32, 32], C: kind[32, 32]):
        C[:] = A @ B

    inputs = {name: np.zeros((32, 32), bits) for name in "ABC"}
    inputs["A"][0, 0], inputs["B"][0, 0] = a, b
    inputs = {name: array.view(dtype) for name, array in inputs.items()}
    kernel = softhier.compile(product, "softhier-4x4")
    kernel(**inputs)
    executable = Executable(kernel.sdfg)
    executable.code += f"const int sh_redmule_faults = {faults};\n"
    run = executable.simulate(inputs)
    return run.arrays["C"].view(bits)[0, 0], run.met_faults


@pytest.mark.parametrize(
    ("dtype", "a", "b", "released", "mended", "met"),
    [
        ("float16", 0x1C01, 0x1C55, 0xB0AA, 0x0115, SUMS),
        ("float16", 0x0200, 0x6400, 0x0000, 0x2800, FLUSHING),
        ("float16", 0xFC00, 0x3400, 0xF400, 0xFC00, INFINITY),
        ("float8_e5m2", 0x3D, 0x3E, 0x3C, 0x40, CARRY),
        ("float8_e5m2", 0x1D, 0x22, 0x00, 0x04, SUBNORMAL_CARRY),
        ("float8_e5m2", 0xBE, 0x3E, 0xC1, 0xC1, 0),  # a tie, which NumPy rounds to 0xC0
    ],
)
def test_the_simulator_imitates_each_fault(dtype, a, b, released, mended, met):
    assert imitated(dtype, a, b, RELEASED) == (released, met)
    assert imitated(dtype, a, b, 0) == (mended, 0)


@pytest.mark.sampled
@pytest.mark.parametrize("at", range(len(FAULTS)))
def test_a_probe_fails_for_its_own_fault_alone(at):
    fault = FAULTS[at]
    for probe in fault.probes:
        with_it, without = (imitated(fault.dtype, probe.a, probe.b, faults)[0] for faults in (1 << at, ~(1 << at)))
        assert (probe.least <= with_it <= probe.most, probe.least <= without <= probe.most) == (False, True)


@pytest.fixture
def exported(export):
    """Gives what the export of a product says, and the faults that its application stops for."""

    def run(a, b, *flags, dtype="float16"):
        Path("mine.py").write_text(PROGRAM.format(dtype))
        np.savez("in.npz", A=a.astype(dtype), B=b.astype(dtype))
        result = export("f", "--inputs", "in.npz", *flags, file="mine.py")
        if result.exit_code:
            return result.stderr, None
        table = re.search(r"SH_TO_MEND (.*)", Path("app/include/softhier_export.h").read_text())
        return result.stderr, json.loads(f"[{table[1]}]") if table else []

    return run


def normal(rows, columns, deviation):
    return np.random.default_rng(rows).normal(0, deviation, (rows, columns))


@pytest.mark.parametrize("flags", [[], ["--timing-only"]])
def test_small_weights_need_one_line_mended(exported, flags):
    said, to_mend = exported(normal(256, 128, 1), normal(128, 256, 0.02), *flags)
    assert to_mend == [faults & SUMS for faults in range(RELEASED + 1)]  # Some weights are subnormal, to no harm.
    assert re.findall(r"- It .*", said) == [str(FAULTS[0])]
    assert "`>> (14 - exponent)`" in Path("app/include/softhier_export.h").read_text()


def test_faults_that_do_no_harm_stop_nothing(exported):
    a, b = np.ones((32, 32)), np.ones((32, 32))
    a[0], b[:, 0], b[5, 5] = 2**-8, 0, 1e-6
    b[0, 0] = 2**-8  # Its subnormal sum becomes zero.
    assert exported(a, b) == ("", [])


def test_subnormal_factors_that_matter_stop_the_run(exported):
    assert exported(normal(32, 32, 2e-5), normal(32, 40, 1000))[1][RELEASED] == FLUSHING


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_infinity_and_nan_stop_the_run(exported, special):
    a = np.ones((32, 32))
    a[3, 4] = special
    assert exported(a, np.full((32, 32), 0.25))[1][RELEASED] == INFINITY


def test_a_halved_8_bit_sum_stops_the_run(exported):
    a, b = np.ones((32, 32)), np.ones((32, 32))
    a[0, 0] = 0  # 31 rounds up to 32.
    assert exported(a, b, dtype="float8_e5m2")[1][RELEASED] == CARRY


@pytest.mark.parametrize("flags", [[], ["--timing-only"]])
def test_an_8_bit_sum_over_many_jobs_is_refused(exported, flags):
    a, b = np.ones((32, 512)), np.ones((512, 32))
    said, to_mend = exported(a, b, "--tile=32,32,16", "--dataflow=direct", *flags, dtype="float8_e5m2")
    assert to_mend is None
    assert "choose a --tile that spans a whole sum" in said


def test_ties_of_8_bit_sums_verify():
    @dace.program
    def product(A: dace.float8_e5m2[40, 64], B: dace.float8_e5m2[64, 50], C: dace.float8_e5m2[40, 50]):
        C[:] = A @ B

    kernel = softhier.compile(product, "softhier-4x4")
    a, b, c = (np.zeros(shape, ml_dtypes.float8_e5m2) for shape in ((40, 64), (64, 50), (40, 50)))
    a[0, :9] = b[:9, 0] = 1
    kernel(a, b, c)
    assert c[0, 0] == 10
    assert "small integers" in softhier.verify(product, kernel).compared


def test_the_manual_gives_each_remedy():
    page = (Path(__file__).parents[2] / "docs/exporting.md").read_text().replace("\\|", "|")
    assert [code for fault in FAULTS for code in re.findall("`.*?`", fault.remedy) if code not in page] == []


def test_the_check_repeats_why_a_run_has_stopped(small_product):
    identity = json.loads(Path("app/export.json").read_text())["id"]
    recorded = Path(__file__).with_name("recorded").joinpath("stopped.txt").read_text()
    Path("log").write_text(re.sub(r"export \w+", f"export {identity}", recorded))
    result = CliRunner().invoke(check, ["app", "--log", "log", "--dump", "dump_0"], catch_exceptions=False)
    assert result.exit_code == 1
    assert "the program has stopped" in result.stderr
    assert str(FAULTS[0]) in result.stderr
