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
    """A handle on one or more tasks, with which they are ordered.

    Every function that adds a task returns one, and so do `then` and `join`. Tasks with no path of `then` between them
    may overlap.
    """

    first: tuple[TileTask, ...]  # the tasks that wait for an earlier one
    last: tuple[tuple[TileTask, int], ...]  # the tasks that a later one waits for, each with its distance in iterations

    def then(self, *later: "Tasks") -> "Tasks":
        """Lets the `later` tasks start only when these tasks are complete.

        It returns the chain that begins with these tasks and ends with the later ones, so `a.then(b).then(c)` orders
        all three.
        """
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
        """Gives these tasks as they ran that many iterations ago, for use before `then`.

        `done.earlier(2).then(loaded)` lets each load wait for the task `done` of two iterations before. Iterations are
        counted through all loops that both tasks share. The first iterations have nothing to wait for.
        """
        distance = as_count(iterations, "the number of iterations")
        return Tasks((), tuple((task, ago + distance) for task, ago in self.last))


def join(*parts: Tasks | Iterable[Tasks]) -> Tasks:
    """Gives one handle for several tasks, without ordering them.

    `join(a, b).then(c)` lets `c` wait for both. An argument may also be a list, a tuple or a generator of tasks.
    """
    found: list[Any] = [
        tasks for part in parts for tasks in (part if isinstance(part, list | tuple | Generator) else [part])
    ]
    if wrong := [part for part in found if not isinstance(part, Tasks)]:
        raise refusal(f"expected tasks, not {wrong[0]!r}")
    return Tasks(
        tuple(dict.fromkeys(task for part in found for task in part.first)),
        tuple(dict.fromkeys(end for part in found for end in part.last)),
    )
