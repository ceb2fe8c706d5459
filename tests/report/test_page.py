import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

import softhier
from softhier.transformations import STEP, Description, Send, coordinates
from softhier_commands.opt import main

import layers
import programs

HOSTILE = '</script></pre><img src=x onerror="window.run=1"> */ &amp;'


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("there is no Chromium on the PATH: apt install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def opened(browser):
    """No script fails, and nothing but the file itself is asked for."""
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.endswith("page.html") or problems.append(request.url))

    def go():
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield go
    page.close()
    assert problems == []


def cannon():
    return softhier.compile(programs.matmul, sizes=dict.fromkeys("MNK", 128), dataflow="cannon", tile=(32, 32, 32))


def test_the_slider_moves_cannons_tiles(opened):
    softhier.write_report(kernel := cannon(), "page.html")
    page = opened()
    assert page.locator("#generated-c pre").text_content() == kernel.code
    assert page.locator("#mesh svg").first.locator("line").count() == 2 * 2 * 3 * 4
    assert all(page.locator(f"#{name} svg rect").count() for name in ("timeline", "memory", "energy"))
    assert page.locator("#roofline svg circle").count() and page.locator("#roofline td").count()
    seen = []
    for value in range(int(page.locator("#player input").get_attribute("max")) + 1):
        page.locator("#player input").fill(str(value))
        if page.locator("#player .working").count():
            seen.append(
                (page.locator("#player svg text").all_text_contents()[:2], page.locator("#player .send").count())
            )
    assert seen == [([f"A[0,{32 * step}]", f"B[{32 * step},0]"], 32 * (step < 3)) for step in range(4)]


def test_the_users_text_stays_text(opened):
    source = f"import dace\n@dace.program\ndef grow(é: dace.float32[64]):\n    é[:] = é + 1  # {HOSTILE}\n"
    Path("<b>.py").write_text(source, "utf-8")
    Path("chip.toml").write_text(f"format = 1\nextends = 'generic-4x4'\nname = '{HOSTILE}'\n")
    result = CliRunner().invoke(main, ["<b>.py", "--arch", "chip.toml", "--report", "page.html"])
    assert result.exit_code == 0, result.output
    page = opened()
    assert page.locator("h1").text_content() == f"grow on {HOSTILE}"
    assert "<b>.py:4" in page.locator("#summary").text_content()
    assert '<img src=x onerror="window.run=1"> * /' in page.locator("pre").text_content()
    assert (page.locator("img").count(), page.evaluate("window.run")) == (0, None)


def test_kernels_reports_and_descriptions_display_in_a_notebook(opened):
    kernel, (p,) = cannon(), coordinates(1)
    before = kernel._repr_html_()
    kernel(*(np.ones((128, 128), np.float32) for _ in range(3)))
    ring = Description(
        name=HOSTILE, grid=(5,), supersteps=2, compute=(p, STEP), communication=[Send("A", ((p + 1) % 5,))]
    )
    shown = {"kernel": kernel, "report": kernel.report, "ring": ring, "why": softhier.explain(kernel)}
    cells = "".join(f'<div id="{name}">{found._repr_html_()}</div>' for name, found in shown.items())
    Path("page.html").write_text('<meta charset="utf-8">' + cells, "utf-8")
    page = opened()
    assert "cycles" not in before
    assert all(f"{kernel.report.cycles:,}" in page.locator(f"#{name}").text_content() for name in ("kernel", "report"))
    assert [page.locator(f"#{name} svg").count() for name in shown] == [1, 2, 2, 0]
    assert all(page.locator(f"#{name} table").count() for name in shown)
    assert (page.locator("#ring path").count(), page.locator("#ring b").text_content()) == (2 * 5, HOSTILE)


def test_the_source_has_its_cycles_and_the_timeline_its_kernels(opened):
    kernel = softhier.compile(layers.symmetric_part, sizes={"M": 256, "K": 128})
    softhier.verify(layers.symmetric_part, kernel)
    softhier.write_report(kernel, "page.html")
    page = opened()
    rows = [row.locator("td").all_text_contents() for row in page.locator("#source tr").all()]
    assert {f"layers.py:{line}": int(cycles.replace(",", "")) for cycles, _, line, _ in rows if cycles} == (
        kernel.report.source_cycles
    )
    marks = page.locator("#timeline .kernel title").all_text_contents()
    assert list(dict.fromkeys(mark.split()[0] for mark in marks)) == list(kernel.report.source_cycles)
