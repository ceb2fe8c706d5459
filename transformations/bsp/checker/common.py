"""What holds for descriptions of kernels and of time loops alike."""

import math

import numpy as np

from softhier.transformations.bsp.schedule import Schedule, first, show


def check_machine(schedule: Schedule) -> None:
    machine = schedule.machine
    if schedule.has_streams and not machine.memory_graph.has_edge("l1", "l1"):
        raise schedule.error(f"it needs streams, but the NoC of {machine.name} has no route from l1 to l1")
    if schedule.has_streams and schedule.has_credits and not machine.noc.flow_control:
        raise schedule.error(f"it asks for no barriers, but {machine.name} has no flow control")


def check_coverage(schedule: Schedule, compute: np.ndarray, active: np.ndarray) -> list[int]:
    """Each tile of a box is computed once. Gives the box."""
    if not active.any():
        raise schedule.error("no cluster is ever active")
    if place := first(active & (compute < 0).any(axis=-1)):
        raise schedule.error(f"there is no tile {show(compute[place])}", place)
    spans = (compute[active].max(axis=0) + 1).tolist()
    if math.prod(spans) >= 2**62:
        raise schedule.error(f"it leaves out most tiles up to {show(spans)}")
    numbers, firsts = np.unique(np.ravel_multi_index(tuple(compute[active].T), spans), return_index=True)
    is_repeated = active.copy()
    is_repeated.flat[np.flatnonzero(active)[firsts]] = False
    if place := first(is_repeated):
        raise schedule.error(f"tile {show(compute[place])} is computed a second time", place)
    if len(numbers) < math.prod(spans):
        missing = np.count_nonzero(numbers == np.arange(len(numbers)))
        raise schedule.error(f"nobody computes tile {show(np.unravel_index(missing, spans))}")
    return spans
