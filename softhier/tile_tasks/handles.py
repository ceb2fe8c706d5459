"""How the user orders tasks."""

import itertools
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

from softhier.tile_tasks.graph import Edge, TileTask
from softhier.tile_tasks.numbers import as_count
from softhier.tile_tasks.recording import current, refusal


@dataclass(frozen=True)
class Tasks:
    """One task, a chain, or several of them."""

    first: tuple[TileTask, ...]
    last: tuple[tuple[TileTask, int], ...]  # each with how many iterations ago

    def then(self, *later: "Tasks") -> "Tasks":
        """Those start when these are complete. It gives the chain of both."""
        following, recording = join(*later), current()
        if any(ago for _, ago in following.last):
            raise refusal("an earlier iteration cannot wait for a later one: write task.earlier().then(other)")
        for (before, distance), after in itertools.product(self.last, following.first):
            edge = Edge(before, after, distance)
            if any(task.loops[0] is not recording.root for task in (before, after)):
                raise refusal("a task of another kernel, or of an earlier compilation, cannot be ordered here")
            if distance and edge.scope is recording.root:
                raise refusal(f"{before} has no earlier iteration for {after}: they share no loop")
            if not recording.repeated:
                recording.edges[edge] = None
        return Tasks(self.first or following.first, following.last or self.last)

    def earlier(self, iterations: int = 1) -> "Tasks":
        """These tasks as they ran that many iterations ago. For the first iterations, there is nothing to wait for."""
        distance = as_count(iterations, "the number of iterations")
        return Tasks((), tuple((task, ago + distance) for task, ago in self.last))


def join(*parts: Tasks | Iterable[Tasks]) -> Tasks:
    """All of them, in no order among themselves."""
    found: list[Any] = [
        tasks for part in parts for tasks in (part if isinstance(part, list | tuple | Generator) else [part])
    ]
    if wrong := [part for part in found if not isinstance(part, Tasks)]:
        raise refusal(f"expected tasks, not {wrong[0]!r}")
    return Tasks(
        tuple(dict.fromkeys(task for part in found for task in part.first)),
        tuple(dict.fromkeys(end for part in found for end in part.last)),
    )
