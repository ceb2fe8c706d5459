"""Clusters as squares, with row 0 at the south edge."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from softhier.markup import Element, tag
from softhier.pictures.canvas import BLUE, INK, ORANGE, box, canvas, line, shade, text

_WAYS = {"west": (-1, 0), "north": (0, -1), "east": (1, 0), "south": (0, 1)}
_LEAST_LABELLED = 40  # pixels from one cluster to the next


class MeshPicture:
    def __init__(self, shape: Sequence[int], size: float = 420, margin: float = 26) -> None:
        self.rows, self.cols = shape
        self.pitch, self.margin = min(105.0, size / max(shape)), margin
        self.side, self.shapes = 0.62 * self.pitch, list[Element]()

    def center(self, cluster: int) -> tuple[float, float]:
        row, col = divmod(cluster, self.cols)
        return self.margin + (col + 0.5) * self.pitch, self.margin + (self.rows - row - 0.5) * self.pitch

    def add_clusters(self, shares: Iterable[float], labels: Sequence[str]) -> None:
        for cluster, (share, label) in enumerate(zip(shares, labels, strict=True)):
            (x, y), half = self.center(cluster), self.side / 2
            hint = f"cluster {divmod(cluster, self.cols)}: {label}"
            self.shapes.append(
                box(x - half, y - half, self.side, self.side, shade(BLUE, share), hint, rx=self.side / 8)
            )
            if self.pitch >= _LEAST_LABELLED:
                ink, size = "#fff" if share > 0.55 else INK, min(13.0, 1.6 * self.side / max(1, len(label)))
                self.shapes.append(text(x, y, label, "middle", fill=ink, font_size=size, pointer_events="none"))

    def add_links(self, loads: np.ndarray) -> None:
        """By cluster and way. Each of a pair of links keeps to its right. Add them before the clusters."""
        for cluster, (at, (way, (dx, dy))) in ((c, way) for c in range(len(loads)) for way in enumerate(_WAYS.items())):
            row, col = divmod(cluster, self.cols)
            if 0 <= col + dx < self.cols and 0 <= row - dy < self.rows:
                (x, y), aside, load = self.center(cluster), 0.09 * self.pitch, float(loads[cluster, at])
                x, y, hint = x - dy * aside, y + dx * aside, f"{way} from {row, col}: {load:.0%} busy"
                color = shade(ORANGE, load / max(1e-9, loads.max()))
                ends = x, y, x + dx * self.pitch, y + dy * self.pitch
                self.shapes.append(line(*ends, color, hint, stroke_width=0.13 * self.pitch))

    def add_arrow(self, sender: int, receiver: int, color: str) -> None:
        """It bends to its right, so that long ones and opposite ones stay apart."""
        (x1, y1), (x2, y2) = self.center(sender), self.center(receiver)
        if not (length := math.hypot(x2 - x1, y2 - y1)):
            return
        dx, dy, reach = (x2 - x1) / length, (y2 - y1) / length, 0.45 * self.side
        bend = 0.12 * self.pitch + 0.62 * self.pitch * (length > 1.01 * self.pitch)
        middle = np.array([(x1 + x2) / 2 - dy * bend, (y1 + y2) / 2 + dx * bend])
        start, end = (np.array(at) + (middle - at) / np.hypot(*(middle - at)) * reach for at in ((x1, y1), (x2, y2)))
        back = (middle - end) / np.hypot(*(middle - end)) * min(7.0, self.pitch / 5)
        head = end, end + back + back[::-1] * (0.5, -0.5), end + back - back[::-1] * (0.5, -0.5)
        path, points = ("{:.1f} {:.1f} " * 3).format, (np.concatenate(part) for part in ((start, middle, end), head))
        curve, tip = (path(*part).split() for part in points)
        self.shapes += [
            tag("path", d=f"M{' '.join(curve[:2])}Q{' '.join(curve[2:])}", fill="none", stroke=color, stroke_width=1.5),
            tag("polygon", points=" ".join(tip), fill=color),
        ]

    def add_hbm(self, edge: str) -> None:
        (dx, dy), width, height = _WAYS[edge], self.cols * self.pitch, self.rows * self.pitch
        x, y = self.margin + width / 2 + dx * (width / 2 + 10), self.margin + height / 2 + dy * (height / 2 + 10)
        length, place = (height if dx else width) - 0.3 * self.pitch, f"translate({x:.1f} {y:.1f}) rotate({90 * dx})"
        bar = box(-length / 2, -8, length, 16, "#cbd5e1", rx=3)
        self.shapes.append(tag("g", bar, text(0, 0, "HBM", "middle", font_size=11), transform=place))

    def picture(self, label: str) -> Element:
        width, height = (count * self.pitch + 2 * self.margin for count in (self.cols, self.rows))
        return canvas(width, height, label, *self.shapes)
