"""Bars, and the roofline."""

import math
from collections.abc import Mapping, Sequence

from softhier.markup import Element, tag
from softhier.pictures.canvas import BLUE, INK, ORANGE, box, canvas, line, shortened, text

_ROW = 22
_DOT = 9  # the radius of a point of the roofline


def bars(rows: Sequence[tuple[str, float, str]], colors: Sequence[str] = ()) -> Element:
    """Each row is a label, a length from 0 to 1, and the figure to write behind it."""
    left = 8 + 6.6 * min(28, max((len(label) for label, _, _ in rows), default=0))
    shapes = []
    for at, (label, share, figure) in enumerate(rows):
        middle, length = _ROW * (at + 0.5), 240 * min(1.0, share)
        shapes += [
            text(left - 8, middle, shortened(label, 28), "end"),
            box(left, middle - 7, max(1.0, length), 14, colors[at] if colors else BLUE, rx=2),
            text(left + length + 6, middle, figure),
        ]
    return canvas(left + 350, _ROW * len(rows), "bars", *shapes)


def _ticks(least: int, most: int) -> list[float]:
    """Between these powers of ten."""
    digits = (1, 2, 5) if most - least <= 3 else (1,)
    return [*(digit * 10.0**power for power in range(least, most) for digit in digits), 10.0**most]


def roofline_chart(points: Mapping[str, tuple[float, float, str]]) -> Element:
    """By label: the work for each HBM byte as a multiple of the ridge's, the share of the peak, and a name."""
    left, right, top, bottom = 62, 470, 26, 270
    least = math.floor(math.log10(min(0.1, *(x for x, _, _ in points.values()), 0.1)))
    most = math.ceil(math.log10(max(10, *(x for x, _, _ in points.values()), 10)))
    lowest = min(least, math.floor(math.log10(min((y for _, y, _ in points.values()), default=1))))

    def at(x: float, y: float) -> tuple[float, float]:
        across, down = (math.log10(x) - least) / (most - least), math.log10(y) / lowest
        return left + (right - left) * across, top + (bottom - top) * down

    shapes = []
    for tick in _ticks(least, most):
        x, _ = at(tick, 1)
        shapes += [line(x, top, x, bottom), text(x, bottom + 12, f"{tick:g}", "middle")]
    for tick in _ticks(lowest, 0):
        _, y = at(1, tick)
        shapes += [line(left, y, right, y), text(left - 6, y, f"{100 * tick:g}%", "end")]
    roof = " ".join("{:.1f},{:.1f}".format(*at(x, min(1, x))) for x in (10**least, 1, 10**most))
    shapes += [
        tag("polyline", points=roof, fill="none", stroke=INK, stroke_width=2),
        text(right, top - 12, "the units' peak", "end"),
        text(at(1, 1)[0], top - 12, "the HBM's bandwidth", "end"),
        text(
            (left + right) / 2, bottom + 32, "work for each HBM byte, as a multiple of the machine's balance", "middle"
        ),
        text(0, 0, "share of the peak", "middle", transform=f"translate(10 {(top + bottom) / 2}) rotate(-90)"),
    ]
    dots, marks, labels = list[tuple[float, float]](), list[Element](), list[Element]()
    for label, (intensity, share, name) in points.items():
        exact = x, y = at(intensity, share)
        # A point that would hide an earlier one moves aside, with a line to its true place.
        while any(math.dist((x, y), other) < 2 * _DOT for other in dots):
            x, y = (x + _DOT, y) if x + _DOT <= right else (x, y + _DOT)
        dots.append((x, y))
        marks += [line(*exact, x, y, ORANGE), tag("circle", cx=exact[0], cy=exact[1], r=2, fill=ORANGE)]
        title = tag("title", f"{name}: {share:.0%} of the peak")
        dot = tag("circle", title, cx=x, cy=y, r=_DOT, fill=ORANGE, stroke="#fff")
        labels += [dot, text(x, y, label, "middle", fill="#fff", font_size=10, pointer_events="none")]
    return canvas(right + 16, bottom + 44, "roofline", *shapes, *marks, *labels)
