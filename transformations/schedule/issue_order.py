"""Improves the order in which the control thread starts a loop's jobs, by playing the loop through.

The thread can only wait for all that an engine has been given. A job that stands in the wrong place therefore holds up
the ones behind it, though their own engines are idle.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

_PLAYED_TURNS = 4
_GOOD_ENOUGH = 1.02  # times what the busiest engine takes
_LEAST_GAIN = 0.999
_MOST_SWEEPS = 3
_FEW_JOBS = 10
_NUDGE = 1e-7


@dataclass(frozen=True)
class Job:
    """`follows` has the jobs that it needs, each with how many turns earlier that is."""

    engine: str
    cycles: float
    start_cycles: float  # of the control thread
    awaited_by: str  # the engine, or a stream
    follows: tuple[tuple[int, int], ...]


class IssueOrder:
    """A job's time is its place in the loop, plus one for each iteration by which it lags."""

    def __init__(self, jobs: Sequence[Job], turns: float) -> None:
        self.jobs, self.turns = jobs, turns
        self.leaders: list[list[tuple[int, int]]] = [[] for _ in jobs]
        for number, job in enumerate(jobs):
            for other, distance in job.follows:
                self.leaders[other].append((number, distance))

    def improved(self, times: Sequence[float]) -> list[float]:
        """Moves one job at a time, as long as that helps."""
        best, cycles = list(times), self.cycles(times)
        engines = {job.engine for job in self.jobs}
        floor = self.turns * max(sum(job.cycles for job in self.jobs if job.engine == engine) for engine in engines)
        unchanged = 0
        for number in list(range(len(self.jobs))) * _MOST_SWEEPS:
            if cycles <= _GOOD_ENOUGH * floor or unchanged == len(self.jobs):
                break
            unchanged += 1
            for time in self._places(best, number):
                if (moved := self._moved(best, number, time)) and (new := self.cycles(moved)) < _LEAST_GAIN * cycles:
                    best, cycles, unchanged = moved, new, 0
        return best

    def _places(self, times: Sequence[float], number: int) -> list[float]:
        """Between each two other jobs. In a long loop, only as far as it need take no others along."""
        own = times[number]
        low = max([own - 1, *(times[other] - distance for other, distance in self.jobs[number].follows)])
        high = min([own + 1, *(times[other] + distance for other, distance in self.leaders[number])])
        low, high = (own - 1, own + 1) if len(times) <= _FEW_JOBS else (low, high)
        others = (time % 1 + whole for time in times for whole in range(math.floor(low), math.floor(high) + 1))
        marks = sorted({low, high, *(time for time in others if low < time < high)})
        return [(a + b) / 2 for a, b in itertools.pairwise(marks) if b - a > 1e-6 and own not in (a, b)]

    def _moved(self, times: Sequence[float], number: int, time: float) -> list[float] | None:
        """With the jobs that it would pass, and that depend on it or it on them, taken along."""
        sign, moved, pending = 1 if time > times[number] else -1, list(times), [number]
        moved[number] = time
        while pending:
            own = pending.pop()
            for other, distance in self.leaders[own] if sign > 0 else self.jobs[own].follows:
                if sign * (moved[own] - moved[other]) >= distance:
                    if other == number or abs(moved[own] - time) > 1:
                        return None
                    moved[other] = moved[own] + sign * (_NUDGE - distance)
                    pending.append(other)
        return moved if self.is_legal(moved) else None

    def is_legal(self, times: Sequence[float]) -> bool:
        pairs = zip(self.jobs, times, strict=True)
        return all(
            times[other] - distance < time - _NUDGE / 2 for job, time in pairs for other, distance in job.follows
        )

    def cycles(self, times: Sequence[float]) -> float:
        """Of the whole loop. Those of a few turns are played, and the others are like the last full iteration."""
        first = math.floor(min(times))
        lags = [math.floor(time) - first for time in times]
        order = sorted(range(len(times)), key=lambda number: times[number] % 1)
        turns = max(lags) + _PLAYED_TURNS
        free: dict[str, float] = defaultdict(float)  # when each engine, and each stream, has done all that it was given
        awaited: dict[str, int] = defaultdict(int)  # the count of jobs that had been started at the last wait
        started: dict[tuple[int, int], int] = {}
        now, ends = 0.0, []
        for iteration in range(turns + max(lags)):
            for number in order:
                job, turn = self.jobs[number], iteration - lags[number]
                if not 0 <= turn < turns:
                    continue
                for other, distance in job.follows:
                    name = self.jobs[other].awaited_by
                    if started.get((other, turn - distance), -1) >= awaited[name]:
                        now, awaited[name] = max(now, free[name]), len(started)
                if job.engine != "dma":
                    now, awaited[job.engine] = max(now, free[job.engine]), len(started)
                now += job.start_cycles
                free[job.engine] = free[job.awaited_by] = max(now, free[job.engine]) + job.cycles
                started[number, turn] = len(started)
            ends.append(now)
        return max(free.values()) + (self.turns - turns) * (ends[turns - 1] - ends[turns - 3]) / 2
