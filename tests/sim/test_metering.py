"""The control core pays for the index arithmetic that an optimising compiler leaves."""

import numpy as np
import pytest

import softhier
from softhier.arch.components import Control
from softhier.sim.metering import metered
from softhier.sim.metering.syntax import functions_of

from handwritten import run_c
from helpers import machine
from real.records import CALIBRATION, read_runs

HEAD = "const sh_int row = sh_row(); const sh_int col = sh_col(); sh_clear(sh_at(b, row), col);"


def count(kind, body):
    """Of the operators, products or divisions on the busiest cluster."""

    def cycles(price):
        prices = {f"control__{key}": 0 for key in Control.model_fields} | {f"control__{kind}_cycles": price}
        return run_c(f"{HEAD} {body} sh_wait_dma();", machine(**prices))[1].cycles

    return round((cycles(2000) - cycles(1000)) / 1000)


def clear(size):
    return f"sh_clear(sh_at(a, 0), {size}); sh_wait_dma();"


def loop(body):
    return f"for (sh_int i = 0; i < 10; i++) {{ {body} }}"


@pytest.mark.parametrize(
    ("body", "products"),
    [
        (clear("row * col"), 1),
        (clear("row*col"), 1),
        (clear("13 * 107 + 4 * row + 7 * col"), 0),
        (clear("107 * row"), 1),
        (clear("row * col") + clear("row * col + 1"), 1),
        (loop(clear("row * col + i")), 1),
        (loop(clear("107 * i")), 0),
        (loop(clear("i * i")), 10),
        (loop(f"if (i < 3) {{ {clear('i * i')} }}"), 3),
        (loop(f"if (i < 4 && i * i > 3) {{ {clear(1)} }}"), 4),
        ("const sh_int unused = row * col; if (0) { sh_pop(&bare, sh_at(a, 0), 1, unused); }", 0),
    ],
)
def test_only_products_that_are_executed_take_time(body, products):
    assert count("product", body) == products


@pytest.mark.parametrize(
    ("size", "divisions"),
    [("sh_div(row, 4)", 0), ("sh_mod(row, 3)", 0), ("sh_mod(row, 2 * (1 << col))", 0), ("sh_div(row, col + 1)", 1)],
)
def test_only_an_unknown_divisor_needs_the_divider(size, divisions):
    assert count("division", clear(size)) == divisions


def test_the_layout_of_the_text_makes_no_difference():
    body = loop(f"const sh_int size = sh_min(5, 9 - i); {clear('size + 3 * row')}")
    assert count("operator", body) == count("operator", body.replace(" - ", "-").replace(" + ", "\n+ /* - */ ")) > 50


def test_lines_keep_their_numbers_and_every_generated_function_is_understood():
    for run in read_runs(CALIBRATION):
        assert metered(run.code).count("\n") == run.code.count("\n")
        assert len(functions_of(run.code)) == run.code.count("\n{\n")


def test_a_function_in_other_c_runs_without_a_charge():
    assert count("product", f"switch (row) {{ default: {clear('row * col')} }}") == 0


def recurrence(x, y):
    for i in range(1, x.shape[0]):
        y[i] = y[i - 1] * x[i - 1] + x[i]


@pytest.mark.parametrize(("dtype", "measured"), [("int8", 16), ("float16", 30), ("float32", 19), ("float64", 52)])
def test_scalar_work_takes_what_its_type_takes_on_gvsoc(dtype, measured):
    kernel = softhier.compile(recurrence, "softhier-4x4")
    kernel(np.zeros(1000, dtype), np.zeros(1000, dtype))
    assert kernel.report.cycles / 1000 == pytest.approx(measured, rel=0.08)
