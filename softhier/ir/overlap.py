"""Whether two accesses can touch the same elements, decided on the concrete loops and mesh."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from softhier.ir.blocks import Axis, Message, Site, Statement, free_variables
from softhier.ir.indices import COL, ROW, ZERO, Index, Ranges, Symbol, evaluate, every_point, split_affine
from softhier.ir.values import Access

_MOST_INSTANCES = 2_000_000


@dataclass(frozen=True)
class Touch:
    """An access of a statement or a message, in every iteration and on every cluster that runs it."""

    site: Site
    access: Access

    @property
    def axes(self) -> tuple[Axis, ...]:
        assert isinstance(self.site.leaf, Statement | Message)
        return self.site.leaf.axes

    @property
    def condition(self) -> Index:
        leaf = self.site.leaf
        return self.site.condition & leaf.when if isinstance(leaf, Message) else self.site.condition

    @property
    def variables(self) -> set[Symbol]:
        indices = [*self.access.index, self.condition, *(end for axis in self.axes for end in (axis.start, axis.stop))]
        return free_variables(indices) - {axis.variable for axis in self.axes}

    def boxes(self, ranges: Ranges) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """For each point of `ranges`: whether anything is touched, and each dimension's first and last index."""
        shape = tuple(high - low + 1 for low, high in ranges.values())
        parts = [split_affine(index, [axis.variable for axis in self.axes]) for index in self.access.index]
        if math.prod(shape) > _MOST_INSTANCES or None in parts:
            return None
        points = every_point(ranges)

        def at_points(expression: Index) -> np.ndarray:
            return np.broadcast_to(evaluate(expression, points), shape).ravel()

        ends = {axis.variable: (at_points(axis.start), at_points(axis.stop) - 1) for axis in self.axes}
        happens = np.all([at_points(self.condition), *(first <= last for first, last in ends.values())], axis=0)
        firsts, lasts = [], []
        for steps, rest in filter(None, parts):
            reaches = [at_points(steps.get(name, ZERO)) * np.array(pair) for name, pair in ends.items()]
            firsts.append(at_points(rest) + sum(reach.min(axis=0) for reach in reaches))
            lasts.append(at_points(rest) + sum(reach.max(axis=0) for reach in reaches))
        return happens, np.array(firsts), np.array(lasts)


def overlap_between(a: Touch, b: Touch, owners: Iterable[Symbol]) -> bool:
    """Whether runs of the two that differ in any of the variables `owners` may share an element of an HBM array."""
    owners = list(owners)
    firsts, lasts, labels = [], [], []
    for touch in (a, b):
        ranges = {name: span for name, span in touch.site.ranges.items() if name in {*touch.variables, *owners}}
        if (boxes := touch.boxes(ranges)) is None:
            return True
        happens, first, last = boxes
        points = every_point(ranges)
        firsts.append(first[:, happens])
        lasts.append(last[:, happens])
        labels.append(np.array([points[name].ravel()[happens] for name in owners]))
    if not firsts[0].size or not firsts[1].size:
        return False
    if any((firsts[side].min(axis=1) > lasts[1 - side].max(axis=1)).any() for side in (0, 1)):
        return False
    owner = np.unique(np.hstack(labels), axis=1, return_inverse=True)[1].ravel()
    if not owner.any():
        return False

    # If the intervals of each dimension are equal or disjoint, then so are the boxes, and equal ones can be grouped.
    first, last = np.hstack(firsts), np.hstack(lasts)
    for dimension in range(len(first)):
        starts, ends = np.unique([first[dimension], last[dimension]], axis=1)
        if (starts[1:] <= ends[:-1]).any():
            return True
    box = np.unique(first, axis=1, return_inverse=True)[1].ravel()
    from_a = np.arange(len(box)) < firsts[0].shape[1]
    is_shared = np.isin(box, box[from_a]) & np.isin(box, box[~from_a])
    pairs = np.unique([box[is_shared], owner[is_shared]], axis=1)
    return len(np.unique(pairs[0])) < pairs.shape[1]


def overlap_on_a_cluster(a: Touch, b: Touch) -> bool:
    """Whether the two may share an element of one cluster's L1 buffer."""
    if not (a.variables | b.variables) <= {ROW, COL}:
        return True
    ranges = {name: (0, min(a.site.ranges[name][1], b.site.ranges[name][1])) for name in (ROW, COL)}
    boxes_a, boxes_b = a.boxes(ranges), b.boxes(ranges)
    if boxes_a is None or boxes_b is None:
        return True
    (happens_a, first_a, last_a), (happens_b, first_b, last_b) = boxes_a, boxes_b
    return bool((happens_a & happens_b & ((first_a <= last_b) & (first_b <= last_a)).all(axis=0)).any())
