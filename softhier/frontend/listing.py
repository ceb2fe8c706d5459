"""The manual's list of functions, made from the library itself."""

import inspect
import sys

import numpy as np

from softhier.frontend import library
from softhier.frontend.library.attributes import METHODS, PROPERTIES
from softhier.frontend.library.registry import FUNCTIONS, SCIPY_FUNCTIONS, name_of
from softhier.frontend.python.built_ins import FORMS

_HEAD = """# Functions

A [program](programs.md) may call these on data. On values that are known when compiling, it may call any function of
NumPy, SciPy or `math`. An option that is not supported is refused, with the options that are. This page is generated:
`pytest tests/test_docs.py --update-golden` writes it anew.
"""


def listed(names: set[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=str.lower))


def function_list() -> str:
    topics: dict[str, set[str]] = {}
    for function, entry in FUNCTIONS.items():
        is_method = isinstance(getattr(function, "__self__", None), np.ufunc) or "__" in name_of(function)
        if not is_method and not name_of(function).startswith("operator."):
            topics.setdefault(entry.topic, set()).add(name_of(function))
    for name, entry in SCIPY_FUNCTIONS.items():
        topics[entry.topic].add(f"scipy.special.{name}")
    rows = {str(inspect.getdoc(sys.modules[f"{library.__name__}.{topic}"])): names for topic, names in topics.items()}
    rows["The methods of those ufuncs."] = {"reduce", "accumulate", "outer", "at"}
    rows["An array's own attributes and methods."] = {f".{name}" for name in (*METHODS, *PROPERTIES)}
    rows["Loops, sequences and index notations."] = {*map(name_of, FORMS), "np.mgrid", "np.ogrid", "np.r_", "np.c_"}
    table = [f"| {topic} | {listed(names)} |" for topic, names in sorted(rows.items())]
    return "\n".join([_HEAD, "| Kind | Functions |", "| --- | --- |", *table, ""])
