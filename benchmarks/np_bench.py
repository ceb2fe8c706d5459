"""Runs NPBench's programs at their S sizes, compares with its NumPy versions in Python, and prints a table.

Usage: python benchmarks/np_bench.py CHECKOUT [NAME ...] [--plain] [-D NAME:SIZE=N ...]
"""

import argparse
import copy
import importlib
import inspect
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import softhier
from softhier.arguments import Signature
from softhier.errors import ProgramError
from softhier.kernel.parsing import typed

FAST_SHARE, MANY_CLUSTERS = 0.9, 12


@dataclass
class Outcome:
    verdict: str
    sizes: str = ""
    cycles: int = 0
    floor: float = 0
    fast_share: float = 0  # of the arithmetic, on the MMU and the vector units
    clusters: int = 0
    compile_seconds: float = 0
    run_seconds: float = 0

    def figures(self) -> list[str]:
        counts = f"{self.cycles:,}", f"{self.cycles / self.floor:,.1f}", f"{self.fast_share:.0%}", str(self.clusters)
        return [*counts, f"{self.compile_seconds:.1f}", f"{self.run_seconds:.1f}"]


class Benchmark:
    def __init__(self, checkout: Path, name: str, changes: dict[str, int]) -> None:
        self.info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
        self.module = f"npbench.benchmarks.{self.info['relative_path'].replace('/', '.')}.{self.info['module_name']}"
        self.values = self.info["parameters"]["S"] | changes
        if start := self.info.get("init"):
            made = self.function("", start["func_name"])(*map(self.values.get, start["input_args"]))
            self.values |= zip(start["output_args"], made if len(start["output_args"]) > 1 else [made], strict=True)

    def function(self, suffix: str, name: str | None = None) -> object:
        return getattr(importlib.import_module(self.module + suffix), name or self.info["func_name"])

    def results(
        self,
        function: object,
        names: list[str],
    ) -> tuple[list[object], list[object]]:
        """What it returns, and its array arguments as they end up."""
        values = copy.deepcopy(self.values)
        returned = function(*map(values.get, names))
        returned = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
        return list(returned), [values[name] for name in self.info["array_args"]]

    def matches(self, wanted: object, found: object) -> bool:
        """By NPBench's own rule and tolerances."""
        wanted, found = (np.squeeze(values) for values in (wanted, found))
        if wanted.shape != found.shape:
            return False
        if np.allclose(wanted, found, self.info.get("rtol", 1e-5), self.info.get("atol", 1e-8), equal_nan=True):
            return True
        return bool(np.linalg.norm(wanted - found) < self.info.get("norm_error", 1e-5) * np.linalg.norm(wanted))


Compiled = tuple[softhier.Kernel, Callable[..., object], list[str], str]  # with how to call it, on what, and a remark


def compiled_numpy_version(benchmark: Benchmark) -> Compiled:
    function, names = benchmark.function("_numpy"), benchmark.info["input_args"]
    kernel = softhier.compile(function)
    kernel.variant_for(typed(function, list(map(benchmark.values.get, names))))
    return kernel, kernel, names, ""


def compiled_dace_version(benchmark: Benchmark) -> Compiled:
    program = benchmark.function("_dace")
    # The DaCe version takes some of NumPy's arguments as symbols, which may be spelt in capitals.
    given = {key.lower(): key for key in benchmark.info["input_args"]}
    own = list(inspect.signature(program.f).parameters)
    names = benchmark.info["input_args"] if len(own) == len(given) else [given[key.lower()] for key in own]
    signature = Signature(typed(program).declaration)

    def arguments(*values: object) -> dict[str, object]:
        """One program takes a column as a vector."""
        pairs = zip(own, values, strict=True)
        return {n: v[:, 0] if np.ndim(v) == 2 and len(signature.inputs[n].shape) == 1 else v for n, v in pairs}

    known = {key: value for key, value in benchmark.values.items() if key in signature.open_sizes}
    sizes, remark = signature.sizes(arguments(*map(benchmark.values.get, names)), known), ""
    try:
        kernel = softhier.compile(program, sizes=sizes)
    except ProgramError:  # Python cannot run it either, since it relies on DaCe dropping axes of length one.
        kernel, remark = softhier.compile(program.to_sdfg(), sizes=sizes), ", from DaCe's own graph"
    return kernel, lambda *values: kernel(**arguments(*values)), names, remark


def floor_of(kernel: softhier.Kernel, arrays: list[object]) -> float:
    """The cycles that the counted arithmetic takes at the units' peak, or one pass over the arrays at the HBM's."""
    units = [sum(part.bounds[unit] for part in kernel.report.rooflines) for unit in ("mmu", "vector")]
    size = sum(np.asarray(array).nbytes for array in arrays)
    return max(*units, size / kernel.latest.executable.program.machine.hbm_bytes_per_cycle)


def outcome_of(checkout: Path, name: str, changes: dict[str, int], plain: bool, verbose: bool) -> Outcome:
    sys.path.insert(0, str(checkout))
    benchmark = Benchmark(checkout, name, changes)
    wanted = benchmark.results(benchmark.function("_numpy"), benchmark.info["input_args"])
    start = time.perf_counter()
    try:
        kernel, call, names, remark = (compiled_numpy_version if plain else compiled_dace_version)(benchmark)
        compiled = time.perf_counter()
        found = benchmark.results(call, names)
    except softhier.SoftHierError as error:
        return Outcome(f"refused: {error if verbose else str(error).splitlines()[0]}")
    report = kernel.report
    if verbose:
        print(report, flush=True)
    fast = 2 * report.mmu_macs + report.vector_ops
    # A DaCe version may only update the argument that NumPy's also returns.
    is_right = len(found[0]) in (0, len(wanted[0])) and all(
        all(map(benchmark.matches, *p)) for p in zip(wanted, found, strict=True)
    )
    return Outcome(
        f"matches{remark}" if is_right else "WRONG",
        ", ".join(f"{key}={value}" for key, value in changes.items()),
        report.cycles,
        floor_of(kernel, [*found[0], *found[1]]),
        fast / max(1, fast + report.scalar_ops),
        report.clusters_used,
        compiled - start,
        time.perf_counter() - compiled,
    )


def in_own_process(seconds: float, *arguments: object) -> Outcome:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(outcome_of, arguments).get(seconds)
        except multiprocessing.TimeoutError:
            return Outcome(f"not done after {seconds:.0f} s")
        except Exception as error:
            return Outcome(f"CRASHED: {error!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("-D", dest="changes", action="append", default=[], metavar="NAME:SIZE=N")
    parser.add_argument("--plain", action="store_true", help="compile the NumPy versions, not the DaCe ones")
    parser.add_argument("--seconds", type=float, default=300, help="the limit for each program")
    parser.add_argument("--verbose", action="store_true", help="also print each report")
    options = parser.parse_args()
    if not (files := sorted((options.checkout / "bench_info").glob("*.json"))):
        parser.error(f"{options.checkout} is no checkout of github.com/spcl/npbench")
    infos = {file.stem: json.loads(file.read_text())["benchmark"] for file in files}
    folder = options.checkout / "npbench" / "benchmarks"
    suffix = "numpy" if options.plain else "dace"
    names = [n for n, i in infos.items() if (folder / i["relative_path"] / f"{i['module_name']}_{suffix}.py").exists()]

    columns = ["Cycles", "Over floor", "On MMU or vector units", "Clusters", "Compile (s)", "Run (s)"]
    print(f"| Program | Result | Scaled down | {' | '.join(columns)} |")
    print("| --- " * (3 + len(columns)) + "|")
    matching = []
    for name in options.names or names:
        pairs = (change.partition(":")[2].split("=") for change in options.changes if change.startswith(f"{name}:"))
        changes = {size: int(value) for size, value in pairs}
        found = in_own_process(options.seconds, options.checkout, name, changes, options.plain, options.verbose)
        figures = found.figures() if found.cycles else [""] * len(columns)
        print(f"| {name} | {found.verdict} | {found.sizes} | {' | '.join(figures)} |", flush=True)
        matching += [found] * found.verdict.startswith("matches")
    fast = sum(found.fast_share >= FAST_SHARE and found.clusters >= MANY_CLUSTERS for found in matching)
    median = statistics.median([found.compile_seconds for found in matching] or [0])
    print(f"\n{len(matching)} of {len(options.names or names)} match. The median compile time is {median:.1f} s.")
    print(
        f"{fast} do {FAST_SHARE:.0%} of their arithmetic on the MMU or vector units, and use {MANY_CLUSTERS}+ clusters."
    )


if __name__ == "__main__":
    main()
