"""A run that is repeated to see what each engine did when. The simulator is deterministic, so it is the same run."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from softhier.arguments import Arrays
from softhier.execution import Executable, Report
from softhier.ir.affine import ceil_quotient
from softhier.sim import Run, Settings
from softhier.sim.timeline import Timeline, Wanted

_BUCKETS, _LEAST_BUCKETS, _CLUSTER_BUCKETS = 400, 16, 100_000


@dataclass(frozen=True)
class Inspection:
    executable: Executable
    report: Report
    inputs: Arrays | None
    settings: Settings

    def record(self, buckets: int, detailed: tuple[int, ...] = (), most_slices: int = 0) -> tuple[Run, Timeline]:
        width = max(1, ceil_quotient(self.report.cycles, buckets))
        wanted = Wanted(max(1, ceil_quotient(self.report.cycles, width)), width, detailed, most_slices)
        inputs = self.inputs if self.executable.needs_values else None
        run = self.executable.simulate(inputs, replace(self.settings, timeline=wanted))
        assert run.timeline is not None
        return run, run.timeline

    @functools.cached_property
    def overview(self) -> tuple[Run, Timeline]:
        """Without single slices."""
        return self.record(int(np.clip(_CLUSTER_BUCKETS // self.clusters, _LEAST_BUCKETS, _BUCKETS)))

    @property
    def clusters(self) -> int:
        return self.executable.program.machine.mesh.clusters

    def cluster_name(self, cluster: int) -> str:
        return "cluster {},{}".format(*divmod(cluster, self.executable.program.machine.mesh.x))


def spread(among: np.ndarray, count: int) -> list[int]:
    """That many of them, evenly apart."""
    return among[np.unique(np.linspace(0, len(among) - 1, count).round().astype(int))].tolist()
