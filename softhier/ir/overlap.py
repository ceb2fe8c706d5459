"""Whether two accesses can touch the same elements, decided on the concrete loops and mesh."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from softhier.ir.affine import split_affine, split_condition
from softhier.ir.blocks import Axis, Let, Message, Statement, Task, free_variables
from softhier.ir.indices import ALWAYS, COL, ROW, ZERO, Condition, Expression, Index, Symbol, all_of, substitute
from softhier.ir.proofs import extreme
from softhier.ir.ranges import evaluate, every_point
from softhier.ir.regions import may_hold
from softhier.ir.values import Access
from softhier.ir.walking import Site

_FEW_INSTANCES, _MOST_INSTANCES, _MOST_INSTANCES_IN_L1 = 100_000, 4_000_000, 50_000


@dataclass(frozen=True)
class SiteAccess:
    """An access of a statement or a message, in every iteration and on every cluster that runs it."""

    site: Site
    access: Access

    @property
    def axes(self) -> tuple[Axis, ...]:
        assert isinstance(self.site.leaf, Statement | Message)
        return self.site.leaf.axes

    @property
    def condition(self) -> Condition:
        assert isinstance(self.site.leaf, Statement | Message)
        return self.site.condition & self.site.leaf.when

    @property
    def index(self) -> tuple[Index, ...]:
        """Without the axes that have one point."""
        fixed = {axis.variable: axis.start for axis in self.axes if axis.extent == 1}
        return tuple(substitute(index, fixed) for index in self.access.index)

    @property
    def variables(self) -> set[Symbol]:
        indices = [*self.access.index, self.condition, *(end for axis in self.axes for end in (axis.start, axis.stop))]
        return free_variables(indices) - {axis.variable for axis in self.axes}

    @functools.cached_property
    def hulls(self) -> np.ndarray | None:
        return _hulls(self)

    def widened(self, kept: Iterable[Symbol]) -> "SiteAccess":
        """If it has many instances: without the variables that only say how far it reaches, or whether it runs."""
        leaf, ranges = self.site.leaf, self.site.ranges
        assert isinstance(leaf, Statement | Message)
        if math.prod(ranges[name][1] + 1 - ranges[name][0] for name in self.variables) <= _FEW_INSTANCES:
            return self
        dropped = self.variables - {*kept, ROW, COL, *free_variables(self.access.index)}
        limits = {name: (ZERO + low, ZERO + high) for name, (low, high) in ranges.items() if name in dropped}
        axes = (Axis(a.variable, extreme(a.start, limits, -1), extreme(a.stop, limits, 1)) for a in leaf.axes)
        wide = replace(leaf, axes=tuple(axes), when=may_hold(self.condition, limits))
        return replace(self, site=replace(self.site, leaf=wide, condition=ALWAYS)) if limits else self

    def instances(self, names: Iterable[Symbol], most: int = _MOST_INSTANCES) -> dict[Symbol, np.ndarray] | None:
        """The values of these variables and of its own, wherever its condition holds. None if there are too many."""
        wanted, points, count = {*names, *self.variables}, dict[Symbol, np.ndarray](), 1
        untested = set(self.condition.conjuncts)
        for name, (low, high) in self.site.ranges.items():
            if name in wanted:
                if count * (high + 1 - low) > most:
                    return None
                points = {known: values.repeat(high + 1 - low) for known, values in points.items()}
                points[name] = np.tile(np.arange(low, high + 1), count)
                for part in [part for part in untested if part.free_symbols <= points.keys()]:
                    holds = np.broadcast_to(evaluate(part, points), len(points[name]))
                    points = {known: values[holds] for known, values in points.items()}
                    untested.remove(part)
                count = len(points[name])
        return points

    def boxes(self, points: Mapping[Symbol, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """For each of the points: whether anything is touched, and each dimension's first and last index."""
        parts = [split_affine(index, [axis.variable for axis in self.axes]) for index in self.access.index]
        if None in parts:
            return None

        zeros = np.zeros(max(map(len, points.values()), default=1), dtype=np.int64)

        def at_points(expression: Expression) -> np.ndarray:
            return zeros + evaluate(expression, points)

        ends = {axis.variable: (at_points(axis.start), at_points(axis.stop) - 1) for axis in self.axes}
        happens = np.all([at_points(self.condition), *(first <= last for first, last in ends.values())], axis=0)
        firsts, lasts = [], []
        for steps, rest in filter(None, parts):
            reaches = [at_points(steps.get(name, ZERO)) * np.array(pair) for name, pair in ends.items()]
            firsts.append(at_points(rest) + sum(reach.min(axis=0) for reach in reaches))
            lasts.append(at_points(rest) + sum(reach.max(axis=0) for reach in reaches))
        return happens, np.array(firsts), np.array(lasts)


def _numbered(rows: Iterable[np.ndarray]) -> np.ndarray:
    """Equal columns get equal numbers."""
    numbers = np.array(0)
    for row in rows:
        numbers = np.unique(numbers * (np.ptp(row) + 1) + row, return_inverse=True)[1]
    return numbers


def _pieces(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Intervals get equal numbers if a chain of overlaps joins them."""
    order = np.argsort(first, kind="stable")
    starts_anew = first[order][1:] > np.maximum.accumulate(last[order])[:-1]
    return np.concatenate([[0], starts_anew.cumsum()])[np.argsort(order)]


def overlap_between(a: SiteAccess, b: SiteAccess, owners: Iterable[Symbol]) -> bool:
    """Whether runs of the two that differ in any of the variables `owners` may share an element of an HBM array."""
    owners = list(owners)
    wide = a.widened(owners), b.widened(owners)
    return _may_overlap(*wide, owners) and (wide == (a, b) or _may_overlap(a, b, owners))


def _may_overlap(a: SiteAccess, b: SiteAccess, owners: list[Symbol]) -> bool:
    firsts, lasts, labels, runs, alike = [], [], [], [], _alike_where_they_meet(a, b)
    for touch in (a, b):
        if (points := touch.instances(owners)) is None or (boxes := touch.boxes(points)) is None:
            return True
        happens, first, last = boxes
        firsts.append(first[:, happens])
        lasts.append(last[:, happens])
        labels.append(np.array([points[name][happens] for name in owners]))
        runs.append(np.array([points[name][happens] for name in alike]))
    if not firsts[0].size or not firsts[1].size:
        return False
    if any((firsts[side].min(axis=1) > lasts[1 - side].max(axis=1)).any() for side in (0, 1)):
        return False
    first, last = np.hstack(firsts), np.hstack(lasts)
    apart = _numbered(np.hstack(runs)) * (last.max(initial=0) + 1 - first.min(initial=0)) if alike else 0
    # Boxes can only meet if their intervals are joined in every dimension.
    box, owner = _numbered(map(_pieces, first + apart, last + apart)), _numbered(np.hstack(labels))
    from_a = np.arange(len(box)) < firsts[0].shape[1]
    is_shared = np.isin(box, box[from_a]) & np.isin(box, box[~from_a])
    return bool(is_shared.any()) and _numbered([box[is_shared], owner[is_shared]]).max() >= len(
        np.unique(box[is_shared])
    )


def _alike_where_they_meet(a: SiteAccess, b: SiteAccess) -> list[Symbol]:
    """Values from data that both use. If all counters around a Let index both, they only meet in one run of it."""
    indexing = {ours for ours, theirs in zip(a.index, b.index, strict=True) if ours == theirs}
    outer = a.site.ranges.keys() - {ROW, COL, *(binder.variable for binder in a.site.binders)}
    alike = []
    for ours, theirs in zip(a.site.scopes, b.site.scopes, strict=False) if not outer else ():
        if ours is not theirs or isinstance(ours, Task) or not (isinstance(ours, Let) or ours.variable in indexing):
            break
        alike += [ours.variable] * (isinstance(ours, Let) and ours.variable in a.variables & b.variables)
    return alike


def overlap_on_a_cluster(a: SiteAccess, b: SiteAccess) -> bool:
    """Whether the two may share an element of one cluster's L1 buffer."""
    ranges = {name: (0, min(a.site.ranges[name][1], b.site.ranges[name][1])) for name in (ROW, COL)}
    points = {name: values.ravel() for name, values in every_point(ranges).items()}
    # Each on its own, since conditions on a loop's variable may hold in different iterations.
    if not np.any(evaluate(all_of(*(split_condition(touch.condition, ranges)[0] for touch in (a, b))), points)):
        return False
    hull_a, hull_b = a.hulls, b.hulls
    if hull_a is None or hull_b is None:
        return True
    (first_a, last_a), (first_b, last_b) = (hull[:, points[ROW], points[COL]] for hull in (hull_a, hull_b))
    return bool(((first_a <= last_b) & (first_b <= last_a)).all(axis=-1).any())


def _hulls(touch: SiteAccess) -> np.ndarray | None:
    """The first and the last index in any iteration, by row, column and dimension."""
    moving = SiteAccess(replace(touch.site, condition=ALWAYS), touch.access).variables | {ROW, COL}
    touch = SiteAccess(replace(touch.site, condition=split_condition(touch.site.condition, moving)[0]), touch.access)
    if (points := touch.instances((ROW, COL), _MOST_INSTANCES_IN_L1)) is None or (boxes := touch.boxes(points)) is None:
        return None
    happens, first, last = boxes
    hulls = np.full((2, *(touch.site.ranges[name][1] + 1 for name in (ROW, COL)), len(first)), 2**62)
    hulls[1] *= -1
    places = points[ROW][happens], points[COL][happens]
    np.minimum.at(hulls[0], places, first.T[happens])
    np.maximum.at(hulls[1], places, last.T[happens])
    return hulls
