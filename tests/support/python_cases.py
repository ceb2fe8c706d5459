"""Runs a function on the simulator and in Python, and compares all that a caller can see."""

import copy
import itertools
import linecache
import warnings

import numpy as np

import softhier
from softhier.frontend.library.registry import leaves

from helpers import machine

_FILES = itertools.count()


def function_from(source):
    """The function `f` that this text defines."""
    file, names = f"generated_{next(_FILES)}.py", {"__name__": "generated"}
    source = f"import math\nimport numpy as np\n{source}\n"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names["f"]


def small_kernel(function):
    return softhier.compile(function, machine(mesh__x=2, mesh__y=1))


def assert_alike(given, wanted, what="", slack=16):
    """`slack` counts the type's epsilons, of each element and of the largest."""
    assert type(given) is type(wanted), what
    if not isinstance(wanted, np.ndarray | np.generic | float | complex):
        assert given == wanted, what
        return
    given, wanted = np.asarray(given), np.asarray(wanted)
    assert (given.dtype, given.shape) == (wanted.dtype, wanted.shape), what
    if wanted.dtype.kind in "iub":
        np.testing.assert_array_equal(given, wanted, what)
        return
    tolerance = slack * float(np.finfo(wanted.dtype).eps)
    largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
    np.testing.assert_allclose(
        given, wanted, tolerance, tolerance * min(largest, 1 if slack <= 16 else largest), err_msg=what
    )


def assert_same_as_python(function, *arguments, names=(), slack=16):
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wanted = function(*theirs)
    kernel = small_kernel(function)
    given = kernel(*ours)
    assert type(given) is type(wanted)
    results = zip(names, given, wanted, strict=True) if names else [("the result", given, wanted)]
    for name, *both in (*results, ("an argument", ours, theirs)):
        for pair in zip(*map(leaves, both), strict=True):
            if not hasattr(pair[0], "__dict__"):
                assert_alike(*pair, name, slack)
    return kernel


def assert_expressions(expressions, slack=16, **arguments):
    """All in one function, which saves the time that each compilation takes."""
    results = "".join(f"        {expression},\n" for expression in expressions)
    function = function_from(f"def f({', '.join(arguments)}):\n    return [\n{results}    ]")
    assert_same_as_python(function, *arguments.values(), names=expressions, slack=slack)
