"""Sorting, searching, dynamic programming, graphs, number theory and geometry."""

import numpy as np

from .examples import example, flags, integers, normal, permutation, uniform

MODULUS = 1_000_000_007
NEIGHBOURS = [(-1, 0), (1, 0), (0, -1), (0, 1)]


@example(normal(101, 24))
def insertion_sort(a):
    for i in range(1, len(a)):
        key = a[i]
        j = i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


def sift_down(a, root, end):
    while (child := 2 * root + 1) < end:
        if child + 1 < end and a[child] < a[child + 1]:
            child += 1
        if a[root] >= a[child]:
            return
        a[root], a[child] = a[child], a[root]
        root = child


@example(permutation(102, 30).astype(np.int32))
def heap_sort(values):
    a = np.copy(values)
    n = len(a)
    for root in range(n // 2 - 1, -1, -1):
        sift_down(a, root, n)
    for end in range(n - 1, 0, -1):
        a[0], a[end] = a[end], a[0]
        sift_down(a, 0, end)
    return a


@example(normal(103, 21))
def merge_sort(a):
    if len(a) <= 1:
        return a
    middle = len(a) // 2
    left, right = merge_sort(a[:middle]), merge_sort(a[middle:])
    merged = np.empty_like(a)
    i = j = 0
    for k in range(len(a)):
        if j == len(right) or (i < len(left) and left[i] <= right[j]):
            merged[k] = left[i]
            i += 1
        else:
            merged[k] = right[j]
            j += 1
    return merged


def binary_search(a, target):
    lo, hi = 0, len(a) - 1
    while lo <= hi:
        mid = (lo + hi) // 2
        if a[mid] == target:
            return mid
        elif a[mid] < target:
            lo = mid + 1
        else:
            hi = mid - 1
    return -1


@example(np.arange(0, 90, 3), integers(104, 12, high=90))
def look_up_all(table, targets):
    return np.array([binary_search(table, t) for t in targets])


@example(normal(105, 40))
def maximum_subarray(a):
    best, span = float("-inf"), (0, 0)
    running, start = 0, 0
    for i, x in enumerate(a):
        if running <= 0:
            running, start = x, i
        else:
            running += x
        if running > best:
            best, span = running, (start, i + 1)
    return best, span[0], span[1]


@example(integers(106, 14, high=4), integers(107, 17, high=4))
def edit_distance(a, b):
    m, n = len(a), len(b)
    d = np.zeros((m + 1, n + 1), dtype=int)
    d[:, 0] = np.arange(m + 1)
    d[0, :] = np.arange(n + 1)
    for i in range(1, m + 1):
        for j in range(1, n + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + cost)
    return d[m, n]


@example(integers(108, 10, low=1, high=9), integers(109, 10, low=1, high=50), 20)
def knapsack(weights, values, capacity):
    n = len(weights)
    best = np.zeros((n + 1, capacity + 1), dtype=np.int64)
    for i, (w, v) in enumerate(zip(weights, values, strict=True), start=1):
        best[i] = best[i - 1]
        if w <= capacity:
            best[i, w:] = np.maximum(best[i - 1, w:], best[i - 1, :-w] + v)
    taken = np.zeros(n, dtype=bool)
    room = capacity
    for i in range(n, 0, -1):
        if best[i, room] != best[i - 1, room]:
            taken[i - 1] = True
            room -= weights[i - 1]
    return best[n, capacity], taken


@example(permutation(110, 25))
def longest_increasing_subsequence(a):
    lengths = [1] * len(a)
    for i in range(len(a)):
        for j in range(i):
            if a[j] < a[i]:
                lengths[i] = max(lengths[i], lengths[j] + 1)
    return max(lengths)


@example(uniform(111, 10, 10, low=1.0, high=20.0))
def floyd_warshall(weights):
    dist = weights.copy()
    np.fill_diagonal(dist, 0)
    for k in range(len(dist)):
        dist = np.minimum(dist, dist[:, k, np.newaxis] + dist[np.newaxis, k, :])
    return dist


@example(uniform(112, 12, 12, low=1.0, high=9.0) * flags(113, 12, 12), 0)
def dijkstra(graph, source):
    n = graph.shape[0]
    dist = np.full(n, np.inf)
    parent = np.full(n, -1)
    done = np.zeros(n, dtype=bool)
    dist[source] = 0
    while not done.all():
        u = np.argmin(np.where(done, np.inf, dist))
        if done[u] or np.isinf(dist[u]):
            break
        done[u] = True
        for v in np.nonzero(graph[u])[0]:
            if dist[u] + graph[u, v] < dist[v]:
                dist[v] = dist[u] + graph[u, v]
                parent[v] = u
    return dist, parent


@example(flags(114, 9, 11, density=0.2), (4, 5))
def maze_distances(walls, start):
    rows, cols = walls.shape
    steps = -np.ones((rows, cols), dtype=np.int32)
    steps[start] = 0
    queue = [start]
    while queue:
        r, c = queue.pop(0)
        for dr, dc in NEIGHBOURS:
            nr, nc = r + dr, c + dc
            if not (0 <= nr < rows and 0 <= nc < cols):
                continue
            if not walls[nr, nc] and steps[nr, nc] < 0:
                steps[nr, nc] = steps[r, c] + 1
                queue.append((nr, nc))
    return steps


class DisjointSets:
    def __init__(self, n):
        self.parent = np.arange(n)
        self.count = n

    def find(self, x):
        while self.parent[x] != x:
            self.parent[x] = self.parent[self.parent[x]]
            x = self.parent[x]
        return x

    def union(self, a, b):
        a, b = self.find(a), self.find(b)
        if a == b:
            return False
        self.parent[b] = a
        self.count -= 1
        return True


@example(12, integers(115, 30, 2, high=12), uniform(116, 30))
def kruskal(n, edges, weights):
    sets = DisjointSets(n)
    total = 0.0
    for e in np.argsort(weights):
        u, v = edges[e]
        if sets.union(u, v):
            total += weights[e]
    return total, sets.count


@example(flags(117, 14, 14, density=0.25))
def pagerank(links, damping=0.85):
    n = len(links)
    m = links.astype(float)
    m[m.sum(axis=1) == 0] = 1.0
    m /= m.sum(axis=1, keepdims=True)
    rank = np.ones(n) / n
    while True:
        new = (1 - damping) / n + damping * rank @ m
        if np.allclose(new, rank, rtol=0, atol=1e-10):
            return new
        rank = new


@example(90)
def primes_up_to(n):
    is_prime = np.ones(n + 1, dtype=bool)
    is_prime[:2] = False
    for p in range(2, int(n**0.5) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    return np.flatnonzero(is_prime)


@example(1000)
def fibonacci_modulo(n):
    result = np.eye(2, dtype=np.int64)
    base = np.array([[1, 1], [1, 0]], dtype=np.int64)
    while n:
        if n & 1:
            result = result @ base % MODULUS
        base = base @ base % MODULUS
        n >>= 1
    return int(result[0, 1])


@example(np.arange(1, 25))
def collatz_steps(starts):
    n = starts.copy()
    steps = np.zeros_like(n)
    while np.any(n > 1):
        active = n > 1
        odd = active & (n % 2 == 1)
        n[active & ~odd] //= 2
        n[odd] = 3 * n[odd] + 1
        steps += active
    return steps


@example(flags(118, 12, 12, density=0.35), 5)
def game_of_life(board, generations):
    for _ in range(generations):
        count = sum(
            np.roll(board, (i, j), axis=(0, 1)).astype(np.uint8)
            for i in (-1, 0, 1)
            for j in (-1, 0, 1)
            if (i, j) != (0, 0)
        )
        board = (count == 3) | (board & (count == 2))
    return board


@example(integers(119, 40, high=3))
def run_length_encode(a):
    starts = np.concatenate(([0], np.where(a[1:] != a[:-1])[0] + 1))
    lengths = np.diff(np.append(starts, len(a)))
    assert np.array_equal(np.repeat(a[starts], lengths), a)
    return a[starts], lengths


def turn(o, a, b):
    return (a[0] - o[0]) * (b[1] - o[1]) - (a[1] - o[1]) * (b[0] - o[0])


def half_hull(points):
    chain = []
    for p in points:
        while len(chain) >= 2 and turn(chain[-2], chain[-1], p) <= 0:
            chain.pop()
        chain.append(p)
    return chain[:-1]


@example(normal(120, 20, 2))
def convex_hull_area(points):
    ordered = points[points[:, 0].argsort()]
    x, y = np.array(half_hull(ordered) + half_hull(ordered[::-1])).T
    return 0.5 * abs(np.dot(x, np.roll(y, -1)) - np.dot(y, np.roll(x, -1)))


@example(integers(121, 32, high=256, dtype=np.uint8))
def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF
