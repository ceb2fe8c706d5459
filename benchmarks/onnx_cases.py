"""Runs ONNX's own node cases on the simulator, and counts those that pass, are refused, or go wrong.

python benchmarks/onnx_cases.py [PATTERN]
"""

import collections
import functools
import multiprocessing
import re
import sys
import warnings

import numpy as np
import onnx
from onnx.backend.test.case import node
from onnx.backend.test.runner import Runner

from softhier import onnx_backend
from softhier.errors import UnsupportedError


@functools.cache
def cases() -> dict[str, object]:
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in node.collect_testcases(None)}


def _arrays(values: list) -> list:
    return [onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in values]


def check(case) -> None:
    """With ONNX's own comparison. Raises UnsupportedError for a refusal."""
    prepared = onnx_backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        wanted = [own if isinstance(own, list) else np.asarray(own) for own in _arrays(outputs)]
        Runner.assert_similar_outputs(wanted, list(prepared.run(_arrays(inputs))), case.rtol, case.atol)


def outcome(name: str) -> tuple[str, str, str]:
    try:
        check(cases()[name])
    except UnsupportedError as error:
        return name, "refused", str(error)
    except Exception as error:
        return name, "WRONG" if isinstance(error, AssertionError) else "FAILED", f"{type(error).__name__}: {error}"
    return name, "passed", ""


def main(pattern: str = "") -> None:
    names, counts = [name for name in cases() if re.search(pattern, name)], collections.Counter()
    with multiprocessing.Pool() as pool:
        for name, kind, reason in pool.imap_unordered(outcome, names):
            counts[kind] += 1
            print(kind, name, " ".join(reason.split())[:300], flush=True)
    print(f"onnx {onnx.__version__}, {len(names)} cases:", ", ".join(f"{n} {kind}" for kind, n in counts.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:])
