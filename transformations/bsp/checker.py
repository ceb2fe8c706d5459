"""Proves, for the concrete grid, that a description computes what the subgraph does, or gives a counter-example."""

import itertools
import math
from collections import defaultdict

import numpy as np

from softhier.ir.program import Program
from softhier.transformations.bsp.schedule import Place, Schedule
from softhier.transformations.bsp.subgraphs import Box, Kernel, TimeLoop, box_of
from softhier.transformations.canonical.temporaries import is_private


def check_machine(program: Program, schedule: Schedule) -> None:
    machine, description = program.machine, schedule.description
    (rows, cols), mesh = description.grid, machine.mesh
    if rows > mesh.y or cols > mesh.x:
        raise schedule.error(f"its grid has {rows} rows and {cols} columns, but the mesh has {mesh.y} and {mesh.x}")
    if description.communication and not machine.memory_graph.has_edge("l1", "l1"):
        raise schedule.error(f"it needs streams, but the NoC of {machine.name} has no route from l1 to l1")
    if description.communication and description.synchronize is False and not machine.noc.flow_control:
        raise schedule.error(f"it asks for no barriers, but {machine.name} has no flow control")


def _first(wrong: np.ndarray | np.bool_) -> Place | None:
    """The place in the earliest superstep."""
    found = np.argwhere(np.transpose(wrong, (2, 0, 1)))
    return (*map(int, found[0][1:]), int(found[0][0])) if len(found) else None


def _show(tile: np.ndarray | tuple[int, ...]) -> str:
    return f"({','.join(map(str, tile))})"


def _check_coverage(schedule: Schedule, compute: np.ndarray, spans: list[int]) -> None:
    if place := _first((compute < 0).any(axis=-1)):
        raise schedule.error(f"there is no tile {_show(compute[place])}", place)
    seen: set[tuple[int, ...]] = set()
    for place in np.ndindex(schedule.shape):
        if (tile := tuple(compute[place])) in seen:
            raise schedule.error(f"tile {_show(tile)} is computed a second time", place)
        seen.add(tile)
    if len(seen) < math.prod(spans):
        raise schedule.error(f"nobody computes tile {_show(next(t for t in np.ndindex(*spans) if t not in seen))}")


def check_kernel(kernel: Kernel, schedule: Schedule) -> None:
    description, axes = schedule.description, kernel.statement.variables
    compute = schedule.table(schedule.indices(description.compute, len(axes)))
    _check_coverage(schedule, compute, schedule.spans(len(axes)))

    owners: dict[tuple[int, ...], Place] = {}
    for place in np.ndindex(schedule.shape):
        if owners.setdefault(tuple(compute[place][: len(kernel.statement.parallel_axes)]), place)[:2] != place[:2]:
            raise schedule.error("another cluster adds to the same tile, which is not supported yet", place)

    held = [kernel.find(hold.operand)[0] for hold in description.distribution]
    sent = [kernel.find(send.operand)[0] for send in description.communication]
    collected = [kernel.find(name)[0] for name in description.collection]
    if any(hold.halo for hold in description.distribution) or any(send.part for send in description.communication):
        raise schedule.error("halos and parts need a time loop: set supersteps=None")
    for operand in (*held, *sent):
        if held.count(operand) != 1 or sent.count(operand) > 1:
            raise schedule.error(f"{operand.data} must stand once in the distribution, and be sent at most once")
        if operand.is_target and operand in sent:
            raise schedule.error(f"sending {operand.data}, which is being written, is not supported yet")
    if collected != [operand for operand in held if operand.is_target]:
        raise schedule.error(f"the collection must name {kernel.statement.target.data} if it is held, and nothing else")

    for hold, operand in zip(description.distribution, held, strict=True):
        numbered_by = kernel.find(hold.operand)[1]
        needed = compute[..., [axes.index(name) for name in numbered_by]]
        has = schedule.table(schedule.indices(hold.tile, len(numbered_by)))[:, :, :1].repeat(schedule.steps, axis=2)
        is_missing = np.zeros(schedule.shape, dtype=bool)
        if operand in sent and schedule.steps > 1:
            senders = schedule.table(schedule.sender(description.communication[sent.index(operand)]))
            is_missing[:, :, 1:] = ((senders < 0) | (senders >= description.grid))[:, :, :-1].any(axis=-1)
            rows, cols = np.moveaxis(senders % description.grid, -1, 0)
            for step in range(1, schedule.steps):
                has[:, :, step] = has[rows[:, :, step - 1], cols[:, :, step - 1], step - 1]
        if at := _first(is_missing | (has != needed).any(axis=-1)):
            what = "no tile" if is_missing[at] else f"tile {_show(has[at])}"
            raise schedule.error(f"it has {what} of {operand.data}, but needs tile {_show(needed[at])}", at)


def _common(*boxes: Box) -> Box:
    return tuple(range(max(r.start for r in spans), min(r.stop for r in spans)) for spans in zip(*boxes, strict=True))


def _moved(box: Box, offset: tuple[int, ...]) -> Box:
    return tuple(range(span.start + by, span.stop + by) for span, by in zip(box, offset, strict=True))


def _contains(outer: Box, inner: Box) -> bool:
    return not all(inner) or _common(outer, inner) == inner


def check_time_loop(program: Program, subgraph: TimeLoop, schedule: Schedule) -> None:
    description, tile, hull = schedule.description, subgraph.tile, subgraph.hull()
    compute = schedule.table(schedule.indices(description.compute, len(tile)))
    spans = schedule.spans(len(tile))
    _check_coverage(schedule, compute, spans)
    if any(count * size < len(span) for count, size, span in zip(spans, tile, hull, strict=True)):
        raise schedule.error(f"{_show(tuple(spans))} tiles of {_show(tile)} elements do not cover what the loop writes")

    holds = {hold.operand: hold for hold in description.distribution}
    if len(holds) < len(description.distribution) or holds.keys() != subgraph.halos.keys():
        raise schedule.error(f"the distribution must name each of {', '.join(subgraph.halos)} once")
    for name, needed in subgraph.halos.items():
        given = holds[name].halo or [(0, 0)] * len(tile)
        if np.shape(given) != np.shape(needed) or (np.array(given) < needed).any():
            raise schedule.error(f"{name} needs a halo of {needed}, but is given {list(given)}")
        if place := _first((schedule.table(schedule.indices(holds[name].tile, len(tile))) != compute).any(axis=-1)):
            raise schedule.error(f"it does not hold tile {_show(compute[place])} of {name}, which it computes", place)
    results = {name for name in subgraph.written if not is_private(program, name, subgraph.loop.body)}
    if not results <= set(description.collection) <= set(subgraph.written):
        raise schedule.error(f"the collection must name {', '.join(sorted(results))}, and nothing that is only read")
    _check_halos_are_fresh(subgraph, schedule, compute[:, :, 0])


def _check_halos_are_fresh(subgraph: TimeLoop, schedule: Schedule, tiles: np.ndarray) -> None:
    """Whatever a cluster reads of another's writes is sent to it, and fits where it lands."""
    tile, hull = subgraph.tile, subgraph.hull()
    halos = {hold.operand: hold.halo or [(0, 0)] * len(tile) for hold in schedule.description.distribution}
    corners = {
        cluster: tuple(map(int, tiles[cluster] * tile + [span.start for span in hull]))
        for cluster in np.ndindex(tiles.shape[:2])
    }
    blocks = {cluster: _moved(tuple(map(range, tile)), corner) for cluster, corner in corners.items()}
    owners = {tuple(map(int, tiles[cluster])): cluster for cluster in corners}

    sent: dict[tuple[object, ...], list[Box]] = defaultdict(list)
    for send in schedule.description.communication:
        is_box = len(send.part) == len(tile) and all(isinstance(span, range) and span.step == 1 for span in send.part)
        if (
            send.operand not in subgraph.written
            or not is_box
            or not _contains(tuple(map(range, tile)), tuple(send.part))
        ):
            raise schedule.error(
                f"a time loop sends parts of its own tiles of {', '.join(subgraph.written)}, as ranges"
            )
        schedule.sender(send)
        written = subgraph.hull(str(send.operand))
        for place, receiver in schedule.deliveries(send):
            part = _common(_moved(tuple(send.part), corners[place[:2]]), written)
            room = (
                range(s.start - before, s.stop + after)
                for s, (before, after) in zip(blocks[receiver], halos[send.operand], strict=True)
            )
            others = sent[send.operand, place[:2], receiver]
            if (
                receiver == place[:2]
                or not _contains(tuple(room), part)
                or any(all(_common(part, box)) for box in others)
            ):
                raise schedule.error(
                    f"it sends a part of {send.operand} that has no free place in the receiver's halo", place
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
                    listed = ", ".join(f"{span.start}:{span.stop}" for span in theirs)
                    raise schedule.error(
                        f"it reads {name}[{listed}], which cluster {_show(owner)} writes but does not send",
                        (*cluster, 0),
                    )
