"""What the tests of irregular work share."""

import copy

import numpy as np

import softhier

_TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-9}


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def values(*shape, dtype=np.float32, scale=1):
    return (np.random.default_rng(shape).uniform(-1, 1, shape) * scale).astype(dtype)


def assert_as_numpy(function, kernel, *arguments):
    """Compares the results and the arguments after the call, and gives the report."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        found, wanted = kernel(*ours), function(*theirs)
    results = [result if isinstance(result, tuple) else (result,) * (result is not None) for result in (found, wanted)]
    for own, other in zip((*results[0], *ours), (*results[1], *theirs), strict=True):
        tolerance = _TOLERANCES.get(np.asarray(other).dtype.name, 0)
        largest = np.abs(other, where=np.isfinite(other), out=np.zeros_like(other)).max(initial=0) if tolerance else 0
        np.testing.assert_allclose(own, other, tolerance, tolerance * largest, strict=True)
    return kernel.report


def checked(function, *arguments, arch=None):
    return assert_as_numpy(function, softhier.compile(function, arch), *arguments)
