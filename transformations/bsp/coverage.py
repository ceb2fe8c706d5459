"""Which tiles a description computes."""

import math

import numpy as np

from softhier.transformations.bsp.schedule import Schedule, first, show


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
