"""The registry of example programs, and seeded inputs for them."""

import numpy as np

EXAMPLES = {}


def example(*arguments):
    """Register a function with the arguments to call it on; callers must pass copies."""

    def register(function):
        assert function.__name__ not in EXAMPLES, function.__name__
        EXAMPLES[function.__name__] = (function, arguments)
        return function

    return register


def normal(seed, *shape, scale=1.0, dtype=np.float64):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def normal32(seed, *shape, scale=1.0):
    return normal(seed, *shape, scale=scale, dtype=np.float32)


def uniform(seed, *shape, low=0.0, high=1.0, dtype=np.float64):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def integers(seed, *shape, low=0, high=10, dtype=np.int64):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def flags(seed, *shape, density=0.5):
    return uniform(seed, *shape) < density


def permutation(seed, n):
    return np.random.default_rng(seed).permutation(n)


def positive_definite(seed, n):
    a = normal(seed, n, n)
    return a @ a.T / n + np.eye(n)


def diagonally_dominant(seed, n):
    return uniform(seed, n, n, low=-1.0) + n * np.eye(n)


def stochastic(seed, *shape):
    p = uniform(seed, *shape, low=0.1)
    return p / p.sum(axis=-1, keepdims=True)


def blobs(seed, n, dimensions, clusters):
    """Points around separate centres; point i belongs to cluster i % clusters."""
    centres = normal(seed, clusters, dimensions, scale=3.0)
    return centres[np.arange(n) % clusters] + normal(seed + 1, n, dimensions, scale=0.7)
