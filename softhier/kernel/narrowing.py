"""What a narrowed program is compared with: its own meaning on the CPU, and the program that it was."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace

import dace
import numpy as np

from softhier.arguments import Arrays
from softhier.execution import Executable, Report
from softhier.execution.report import Narrowing
from softhier.ir.target import Narrowed, find_target, target_of
from softhier.sim import Settings
from softhier.transformations import Bind, Narrow
from softhier.verification import Reference


def narrowings(original: dace.SDFG, transformed: dace.SDFG) -> list[Narrowed]:
    """Those that only the second has."""
    before, after = (target.narrowed if (target := find_target(sdfg)) else [] for sdfg in (original, transformed))
    return after[len(before) :]


def reference_for(original: dace.SDFG, transformed: dace.SDFG, sizes: Mapping[str, int]) -> Reference:
    """The rounding that was asked for is no mismatch, and it loosens no tolerance: the reference rounds too."""
    if not (wanted := narrowings(original, transformed)):
        return Reference(original, sizes)
    narrowed, target = copy.deepcopy(original), target_of(transformed)
    for step in (Bind(arch=target.machine, sizes=target.sizes), *(Narrow(**dict(options)) for options in wanted)):
        step.apply_pass(narrowed, {})
    return Reference(original, sizes, narrowed)


def with_narrowing(
    report: Report, narrow: Executable, wide: Executable, inputs: Arrays | None, outputs: Arrays, settings: Settings
) -> Report:
    exact, before = wide.run(inputs, settings)
    errors = [_errors(exact[name], outputs[name]) for name in exact.keys() & wide.written]
    largest, relative = (float(np.max(column)) for column in np.transpose(errors or [(math.nan, math.nan)]))
    formats = [
        found.format + f" with a scale for each {found.scales}" * bool(found.scales)
        for found in narrow.program.target.narrowed
    ]
    known = (error if math.isfinite(error) else None for error in (largest, relative))
    return replace(report, narrowing=Narrowing(formats, before.cycles, before.cycles - report.cycles, *known))


def _errors(exact: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    wide = exact.astype(np.result_type(exact, np.float64))
    with np.errstate(all="ignore"):
        differences = np.where((exact == found) | (np.isnan(exact) & np.isnan(found)), 0, np.abs(found - wide))
        size = np.linalg.norm(wide[np.isfinite(wide)])
        return float(differences.max()), float(np.linalg.norm(differences) / size) if differences.any() else 0.0
