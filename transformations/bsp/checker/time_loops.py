"""Follows the halos of a time loop's fields."""

import itertools
from collections import defaultdict

import numpy as np

from softhier.ir.indices import STEP
from softhier.ir.program import Program
from softhier.transformations.bsp.checker.common import check_coverage
from softhier.transformations.bsp.description import Hold, Send
from softhier.transformations.bsp.schedule import Schedule, first, show
from softhier.transformations.bsp.subgraphs import Box, TimeLoop, box_of
from softhier.transformations.canonical.temporaries import is_private


def _common(*boxes: Box) -> Box:
    return tuple(range(max(r.start for r in spans), min(r.stop for r in spans)) for spans in zip(*boxes, strict=True))


def _moved(box: Box, offset: tuple[int, ...]) -> Box:
    return tuple(range(span.start + by, span.stop + by) for span, by in zip(box, offset, strict=True))


def _contains(outer: Box, inner: Box) -> bool:
    return not all(inner) or _common(outer, inner) == inner


def _check_is_plain(schedule: Schedule) -> None:
    description = schedule.description
    if description.active is not True or not all(
        isinstance(action, Hold | Send) for action in (*description.distribution, *description.communication)
    ):
        raise schedule.error("in a time loop, all clusters are active, and only Hold and Send apply")
    for send in schedule.sends:
        if send.delay != 1 or any(STEP in getattr(part, "free_symbols", ()) for part in (*send.to, send.when)):
            raise schedule.error("in a time loop, a Send has no delay, and does not depend on STEP")


def check_time_loop(program: Program, subgraph: TimeLoop, schedule: Schedule) -> None:
    description, tile, hull = schedule.description, subgraph.tile, subgraph.hull()
    compute = schedule.table(schedule.indices(description.compute, len(tile)))
    _check_is_plain(schedule)
    spans = check_coverage(schedule, compute, schedule.holds(True))
    if any(count * size < len(span) for count, size, span in zip(spans, tile, hull, strict=True)):
        raise schedule.error(f"{show(tuple(spans))} tiles of {show(tile)} elements do not cover what the loop writes")

    holds = {hold.operand: hold for hold in schedule.held}
    if len(holds) < len(description.distribution) or holds.keys() != subgraph.halos.keys():
        raise schedule.error(f"the distribution must name each of {', '.join(subgraph.halos)} once")
    for name, needed in subgraph.halos.items():
        given = holds[name].halo or [(0, 0)] * len(tile)
        if np.shape(given) != np.shape(needed) or (np.array(given) < needed).any():
            raise schedule.error(f"{name} needs a halo of {needed}, but is given {list(given)}")
        if place := first((schedule.table(schedule.indices(holds[name].tile, len(tile))) != compute).any(axis=-1)):
            raise schedule.error(f"it does not hold tile {show(compute[place])} of {name}, which it computes", place)
    results = {name for name in subgraph.written if not is_private(program, name, subgraph.loop.body)}
    if not results <= set(description.collection) <= set(subgraph.written):
        raise schedule.error(f"the collection must name {', '.join(sorted(results))}, and nothing that is only read")
    _check_halos_are_fresh(subgraph, schedule, compute[0])


def _check_halos_are_fresh(subgraph: TimeLoop, schedule: Schedule, tiles: np.ndarray) -> None:
    """Whatever a cluster reads of another's writes is sent to it, and fits where it lands."""
    tile, hull = subgraph.tile, subgraph.hull()
    halos = {hold.operand: hold.halo or [(0, 0)] * len(tile) for hold in schedule.held}
    corners = {
        cluster: tuple(map(int, number * tile + [span.start for span in hull])) for cluster, number in enumerate(tiles)
    }
    blocks = {cluster: _moved(tuple(map(range, tile)), corner) for cluster, corner in corners.items()}
    owners = {tuple(map(int, tiles[cluster])): cluster for cluster in corners}

    sent: dict[tuple[object, ...], list[Box]] = defaultdict(list)
    for send in schedule.sends:
        is_box = len(send.part) == len(tile) and all(isinstance(span, range) and span.step == 1 for span in send.part)
        if (
            send.operand not in subgraph.written
            or not is_box
            or not _contains(tuple(map(range, tile)), tuple(send.part))
        ):
            raise schedule.error(
                f"a time loop sends parts of its own tiles of {', '.join(subgraph.written)}, as ranges"
            )
        schedule.origin(send)
        written = subgraph.hull(str(send.operand))
        for sender, receiver in enumerate(schedule.receivers(send)[0].tolist()):
            if receiver < 0:
                continue
            part = _common(_moved(tuple(send.part), corners[sender]), written)
            room = (
                range(s.start - before, s.stop + after)
                for s, (before, after) in zip(blocks[receiver], halos[send.operand], strict=True)
            )
            others = sent[send.operand, sender, receiver]
            if receiver == sender or not _contains(tuple(room), part) or any(all(_common(part, box)) for box in others):
                raise schedule.error(
                    f"it sends a part of {send.operand} that has no free place in the receiver's halo", (0, sender)
                )
            others.append(part)

    for statement, cluster in itertools.product(subgraph.statements, corners):
        computed = _common(box_of(statement.axes), blocks[cluster])
        for name, offset in subgraph.offsets(statement):
            if name not in subgraph.written or not any(offset):
                continue
            read = _common(_moved(computed, offset), subgraph.hull(name))
            reached = (
                range((r.start - h.start) // n, (r.stop - 1 - h.start) // n + 1)
                for r, h, n in zip(read, hull, tile, strict=True)
            )
            for owner in (owners[number] for number in itertools.product(*reached) if all(read)):
                theirs = _common(read, blocks[owner])
                if owner != cluster and not any(_contains(box, theirs) for box in sent[name, owner, cluster]):
                    writer = show(schedule.point(owner))
                    listed = ", ".join(f"{span.start}:{span.stop}" for span in theirs)
                    raise schedule.error(
                        f"it reads {name}[{listed}], which cluster {writer} writes but does not send",
                        (0, cluster),
                    )
