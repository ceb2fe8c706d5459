"""What all pictures share."""

from softhier.markup import Element, tag

INK, FAINT, BLUE, ORANGE = "#334155", "#e2e8f0", "#2563eb", "#ea580c"
SERIES = BLUE, ORANGE, "#16a34a", "#9333ea", "#0891b2", "#ca8a04", "#db2777", "#65a30d", "#7c2d12", "#475569"


def canvas(width: float, height: float, label: str, *shapes: Element | None) -> Element:
    size = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "width": round(width), "role": "img", "aria_label": label}
    style = "max-width:100%;height:auto;background:#fff;font:12px system-ui,sans-serif"
    return tag("svg", *shapes, **size, fill=INK, style=style)


def text(x: float, y: float, words: str, anchor: str = "start", **more: object) -> Element:
    return tag("text", words, x=x, y=y, text_anchor=anchor, dominant_baseline="central", **more)


def box(x: float, y: float, width: float, height: float, fill: str, hint: str = "", **more: object) -> Element:
    return tag("rect", tag("title", hint) if hint else None, x=x, y=y, width=width, height=height, fill=fill, **more)


def line(x1: float, y1: float, x2: float, y2: float, stroke: str = FAINT, hint: str = "", **more: object) -> Element:
    return tag("line", tag("title", hint) if hint else None, x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **more)


def shade(color: str, share: float) -> str:
    """From nearly white to the color."""
    share = min(1.0, max(0.0, share))
    return "#" + "".join(f"{round(241 + (int(color[at : at + 2], 16) - 241) * share):02x}" for at in (1, 3, 5))


def shortened(words: str, most: int) -> str:
    return words if len(words) <= most else words[: max(0, most - 1)] + "…"
