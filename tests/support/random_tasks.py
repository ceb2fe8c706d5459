"""Random kernels of tile tasks, each with what NumPy makes of it when the clusters go through its text in step."""

import itertools
import random
from dataclasses import dataclass

import dace
import numpy as np

from softhier import tile_tasks as tt

SIDE, BUFFERS, MOST_SLOTS, MOST_TURNS = 6, 3, 3, 5
PARTS = [np.s_[:, :], np.s_[:, :], np.s_[:3], np.s_[3:], np.s_[:, :3], np.s_[:, 3:], np.s_[:, 1], np.s_[2, ::2]]
ALIKE = {0: [0], 1: [0], 2: [2, 3], 3: [2, 3], 4: [4, 5], 5: [4, 5], 6: [6], 7: [7]}
CONDITIONS = [
    *[lambda i, j, k: True] * 3,
    lambda i, j, k: k % 2 == 0,
    lambda i, j, k: (i + j + k) % 2 == 0,
    lambda i, j, k: (i > 0) | (k > 1),
]


@dataclass(frozen=True)
class Place:
    buffer: int
    ahead: int
    part: int


@dataclass(frozen=True)
class Line:
    verb: str
    target: Place
    origins: tuple[Place, ...]
    condition: int
    shift: tuple[int, int]
    wraps: bool


class RandomTasks:
    def __init__(self, seed, grid, verbs=("load", "store", "compute", "matmul", "shift", "shift", "multicast")):
        self.rng, self.grid, self.verbs = random.Random(seed), grid, verbs
        self.slots = [self.rng.randint(1, MOST_SLOTS) for _ in range(BUFFERS)]
        self.loops = [
            (self.rng.randint(1, MOST_TURNS), [self._line() for _ in range(self.rng.randint(2, 5))]) for _ in range(2)
        ]
        self.shape = (*grid, max(MOST_TURNS, BUFFERS * MOST_SLOTS), SIDE, SIDE)

    def _line(self):
        rng = self.rng
        verb, buffers = rng.choice(self.verbs), rng.sample(range(BUFFERS), BUFFERS)
        part = 0 if verb == "matmul" else rng.randrange(len(PARTS))
        target, *origins = (Place(buffer, rng.randrange(2), rng.choice(ALIKE[part])) for buffer in buffers)
        if verb == "shift" and self.slots[target.buffer] > 1 and rng.random() < 0.5:
            origins[0] = Place(target.buffer, target.ahead + 1, origins[0].part)
        condition = rng.randrange(4 if verb == "multicast" else len(CONDITIONS))
        origins = origins[: {"compute": 2, "matmul": 2, "shift": 1}.get(verb, 0)]
        return Line(
            verb, target, tuple(origins), condition, (rng.randint(-1, 1), rng.randint(-1, 1)), rng.random() < 0.5
        )

    def _every_slot(self):
        return enumerate((buffer, slot) for buffer in range(BUFFERS) for slot in range(self.slots[buffer]))

    def expected(self, x, y, z):
        y, z = y.copy(), z.copy()
        near = np.zeros((BUFFERS, MOST_SLOTS, *self.grid, SIDE, SIDE), np.float32)
        for at, place in self._every_slot():
            near[place] = x[:, :, at]
        for count, lines in self.loops:
            for k, line in itertools.product(range(count), lines):
                before = near.copy()
                for own in itertools.product(*map(range, self.grid)):
                    self._do(line, own, k, before, near, x, y)
        for at, place in self._every_slot():
            z[:, :, at] = near[place]
        return y, z

    def _do(self, line, own, k, before, near, x, y):
        def tile(memory, place, cluster=own):
            return memory[place.buffer, (k + place.ahead) % self.slots[place.buffer]][cluster][PARTS[place.part]]

        if not CONDITIONS[line.condition](*own, k):
            return
        target, origins = tile(near, line.target), [tile(before, place) for place in line.origins]
        if line.verb == "load":
            target[...] = x[own][k][PARTS[line.target.part]]
        elif line.verb == "store":
            y[own][k][PARTS[line.target.part]] = target
        elif line.verb == "compute":
            target[...] = np.maximum(origins[0], -origins[1]) * 0.5 + target * 0.25
        elif line.verb == "matmul":
            target[...] = origins[0] @ origins[1] + (target if k or line.wraps else 0)
        elif line.verb == "multicast":
            target[...] = tile(before, line.target, (own[0], (own[0] + k) % self.grid[1]))
        else:
            peer, exists = self._peer(line, own, 1)
            if exists:
                tile(near, line.target, peer)[...] = origins[0]

    def _peer(self, line, own, sign):
        row, col = (at + sign * by for at, by in zip(own, line.shift, strict=True))
        if line.wraps:
            return (row % self.grid[0], col % self.grid[1]), True
        return (row, col), (row >= 0) & (row < self.grid[0]) & (col >= 0) & (col < self.grid[1])

    def kernel(self, keeps=lambda number: True):
        """It has an edge wherever two tasks share a slot and one writes, if it `keeps` the edge of that number."""
        array = dace.float32[self.shape]

        @tt.kernel
        def drawn(X: array, Y: array, Z: array):
            own, numbers = tt.clusters(self.grid), itertools.count()
            near = [tt.reserve((SIDE, SIDE), X.dtype, slots=slots) for slots in self.slots]
            done = tt.join(tt.load(near[buffer].slot(slot), X[own][at]) for at, (buffer, slot) in self._every_slot())
            for count, lines in self.loops:
                for k in tt.loop(count):
                    tasks = [
                        task for tag, line in enumerate(lines) for task in self._tasks(line, tag, own, k, near, X, Y)
                    ]
                for (a, (first, ours)), (b, (second, theirs)) in itertools.product(enumerate(tasks), repeat=2):
                    for distance in range(int(a >= b), count):
                        if self._conflict(ours, theirs, distance) and keeps(next(numbers)):
                            (first.earlier(distance) if distance else first).then(second)
                done = done.then(task for task, _ in tasks)
            done.then(tt.store(Z[own][at], near[buffer].slot(slot)) for at, (buffer, slot) in self._every_slot())

        return drawn

    def _conflict(self, ours, theirs, distance):
        return any(
            a == b == "Y" if "Y" in (a, b) else self._share_a_slot(a, b, distance)
            for (a, a_writes), (b, b_writes) in itertools.product(ours, theirs)
            if a_writes or b_writes
        )

    def _share_a_slot(self, a, b, distance):
        return a.buffer == b.buffer and (a.ahead - distance - b.ahead) % self.slots[a.buffer] == 0

    def _tasks(self, line, tag, own, k, near, x, y):
        """Each with the places that it uses, and whether it writes them."""
        target, *origins = (near[at.buffer].slot(k + at.ahead)[PARTS[at.part]] for at in (line.target, *line.origins))
        written, read = [(line.target, True)], [(place, False) for place in line.origins]
        if line.verb == "shift":
            (to, gives), (sender, takes) = (self._peer(line, own, sign) for sign in (1, -1))
            with tt.when(gives & CONDITIONS[line.condition](*own, k)):
                sent = tt.send(origins[0], to, tag=tag)
            with tt.when(takes & CONDITIONS[line.condition](*sender, k)):
                return [(sent, read), (tt.receive(target, sender, tag=tag), written)]
        with tt.when(CONDITIONS[line.condition](*own, k)):
            if line.verb == "load":
                return [(tt.load(target, x[own][k][PARTS[line.target.part]]), written)]
            if line.verb == "store":
                return [(tt.store(y[own][k][PARTS[line.target.part]], target), [(line.target, False), ("Y", True)])]
            if line.verb == "compute":
                return [(tt.compute(target, np.maximum(origins[0], -origins[1]) * 0.5 + target * 0.25), written + read)]
            if line.verb == "matmul":
                return [(tt.matmul(target, *origins, overwrite=False if line.wraps else k == 0), written + read)]
            return [(tt.multicast(target, (own[0] + k) % self.grid[1], along=own[1]), written)]
