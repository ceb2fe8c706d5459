"""A run as one HTML page, with its style and its script inside."""

import base64
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from softhier.arch.sizes import show_bytes
from softhier.execution import Report
from softhier.execution.energy import show_energy
from softhier.execution.report import MOST_HOTSPOTS
from softhier.execution.sparsity import SparsityReport
from softhier.ir.program import Program
from softhier.ir.text import title_of
from softhier.markup import Element, table, tag, text_of
from softhier.pictures.canvas import SERIES
from softhier.pictures.charts import bars
from softhier.report import run_pictures, source_view
from softhier.report.comparing import Difference
from softhier.report.inspection import Inspection
from softhier.report.supersteps import Supersteps
from softhier.sim.timeline import RUNNING
from softhier.verification import Comparison

_CHUNK_LINES = 200
_BOUNDS = {"mmu": "MMU", "vector": "Vector", "hbm": "HBM", "noc": "NoC"}
_STYLE, _SCRIPT = (Path(__file__).with_name(name) for name in ("page.css", "supersteps.js"))


def page_of(inspection: Inspection, comparison: Comparison | None, difference: Difference | None) -> str:
    report, program = inspection.report, inspection.executable.program
    unit, busiest = run_pictures.main_unit(inspection), run_pictures.link_loads(inspection).max()
    timeline, activities = run_pictures.timeline_picture(inspection)
    worker = "control thread runs" if unit == RUNNING else f"{unit} {'work' if unit.endswith('s') else 'works'}"
    sections = {
        "Summary": [_figures(report, comparison), *source_view.hotspot_tables(report)],
        "Comparison": [tag("div", difference.table(), class_="comparison")] if difference else [],
        "Source": [*source_view.source_listings(inspection.source_cycles)],
        "Timeline": [
            _legend((name, run_pictures.COLORS[name]) for name in activities),
            _captioned(timeline, "The top band has the ranking's numbers and colors. The legend is for the clusters."),
        ],
        "Roofline": [_beside(report.roofline_picture(), _limits(report))],
        "Mesh": [
            _beside(
                _captioned(
                    run_pictures.mesh_picture(inspection),
                    f"Blue: the share of the time that each cluster's {worker}. Orange: each link's load, to the "
                    f"right of its direction. The darkest is {busiest:.0%} busy.",
                ),
                _captioned(run_pictures.stall_picture(inspection), "What the mean cluster's control thread does."),
            )
        ],
        "Supersteps": [_player(program)],
        "Memory": [*run_pictures.occupancy_pictures(program)],
        "Energy": [report.energy_picture()],
        "Area": [_area(report)],
        "Kernels": [_kernels(report)],
        "Generated C": [_numbered(inspection.executable.code)],
    }
    sections = {name: parts for name, parts in sections.items() if parts}
    script, title = _SCRIPT.read_text("utf-8"), title_of(report.program, report.machine, report.sizes)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", _STYLE.read_text("utf-8")),
    )
    anchors = {name: name.lower().replace(" ", "-") for name in sections}
    body = tag(
        "body",
        tag("h1", title),
        tag("nav", *(tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items())),
        *(tag("section", tag("h2", name), *parts, id=anchors[name]) for name, parts in sections.items()),
        tag("script", script),
    )
    return "<!DOCTYPE html>\n" + text_of(tag("html", head, body, lang="en"))


def _beside(*parts: Element) -> Element:
    return tag("div", *parts, class_="beside")


def _captioned(picture: Element, caption: str) -> Element:
    return tag("figure", picture, tag("figcaption", caption))


def _legend(entries: Iterable[tuple[str, str]]) -> Element:
    return tag(
        "p", *(tag("span", tag("i", style=f"background:{color}"), name) for name, color in entries), class_="legend"
    )


def _figures(report: Report, comparison: Comparison | None) -> Element:
    figures = [
        (f"{report.cycles:,}", "cycles"),
        (f"{report.mmu_utilization:.1%}", "of the MMUs' peak") if report.mmu_macs else None,
        (str(report.clusters_used), "clusters used"),
        (show_bytes(report.hbm_read_bytes + report.hbm_write_bytes), "of HBM traffic"),
        (show_bytes(report.stream_bytes), "in streams"),
        (show_energy(report.energy_pj), f"{report.tops_per_watt or 0:.3g} TOPS/W"),
        (f"{report.area_mm2:,.3g} mm²", "of area"),
        _effectual(report.sparsity) if report.sparsity else None,
        _verdict(comparison) if comparison else None,
    ]
    cards = (tag("div", tag("b", figure), meaning) for figure, meaning in filter(None, figures))
    return tag("div", *cards, class_="figures")


def _effectual(sparsity: SparsityReport) -> tuple[str, str]:
    share = sparsity.effectual_macs / (sparsity.effectual_macs + sparsity.ineffectual_macs)
    return f"{share:.0%}", "effectual" + ", with breaks of 2:4" * bool(sparsity.off_pattern_macs)


def _area(report: Report) -> Element:
    used = sorted(((mm2, name) for name, mm2 in report.component_area_mm2.items() if mm2), reverse=True)
    return bars([(name, mm2 / used[0][0], f"{mm2:,.3g} mm²") for mm2, name in used])


def _numbered(code: str) -> Element:
    """In chunks, which the browser lays out only once they are scrolled into view."""
    lines = [tag("code", line + "\n", data_line=number) for number, line in enumerate(code.splitlines(), 1)]
    starts = range(0, len(lines), _CHUNK_LINES)
    return tag("pre", *(tag("span", *lines[at : at + _CHUNK_LINES]) for at in starts))


def _verdict(comparison: Comparison) -> tuple[str, str]:
    against = f"against {comparison.reference}, largest error {comparison.max_error:.3g}"
    return "verified" if comparison.is_independent else "only compared", against


def _kernels(report: Report) -> Element:
    rows = [(f"{kernel.source} {kernel.name}", str(kernel)) for kernel in report.kernels]
    rows += [(f"{name} in HBM", layout) for name, layout in report.layouts.items()]
    rows += [(name, str(found)) for name in ("narrowing", "sparsity") if (found := getattr(report, name))]
    return tag("div", table(rows), class_="scrolling")


def _limits(report: Report) -> Element:
    """For each point of the roofline: the share of its time that each resource would need at its peak."""
    rows = []
    for rank, hotspot in enumerate(report.hotspots[:MOST_HOTSPOTS], 1):
        found = report.longest_part(hotspot)
        shares = (f"{found.bounds[name] / found.cycles:.0%}" for name in _BOUNDS)
        rows.append((f"{rank} {hotspot.source}" + (f", {found.sparsity}" if found.sparsity else ""), *shares))
    return tag("div", table(rows, ("Share of the peak", *_BOUNDS.values())), class_="bounds")


def _player(program: Program) -> Element:
    steps = Supersteps(program)
    arrays = list(dict.fromkeys(name for f in steps.frames for table in (f.loads, f.sends, f.stores) for name in table))
    frames = [
        {
            "label": frame.label,
            **{
                kind: [[arrays.index(name), sorted(own)] for name, own in getattr(frame, kind).items()]
                for kind in ("loads", "stores", "sends")
            },
            "kernels": [[name, sorted(own)] for name, own in frame.kernels.items()],
            "tiles": frame.tiles,
        }
        for frame in steps.frames
    ]
    colors = [SERIES[at % len(SERIES)] for at in range(len(arrays))]
    content = {"mesh": program.machine.mesh.shape, "arrays": arrays, "colors": colors, "frames": frames}
    caption = (
        "Blue clusters compute, with the tiles that start at these elements. Arrows are streams, ▼ is a load from "
    )
    caption += "HBM, and ▲ a store." + f" These are the first {len(frames)} supersteps." * (not steps.is_complete)
    controls = tag(
        "p",
        tag("button", "Play"),
        tag("input", type="range", min=0, max=max(0, len(frames) - 1), value=0, aria_label="superstep"),
        tag("output"),
        class_="controls",
    )
    picture = _captioned(tag("svg", role="img", aria_label="one superstep"), caption)
    return tag(
        "div",
        controls,
        tag("p", class_="legend"),
        picture,
        id="player",
        data_run=json.dumps(content, separators=(",", ":")),
    )
