"""What a narrowed program is compared with: its own meaning on the CPU, and the program that it was."""

import copy
import math
from dataclasses import replace

import dace
import numpy as np

from softhier.arguments import Arrays
from softhier.errors import ArgumentError
from softhier.execution import Executable, Report
from softhier.execution.report import Narrowing
from softhier.ir.target import Narrowed
from softhier.sdfg.record import find_target, target_of
from softhier.sim import Settings
from softhier.transformations import Bind, Narrow


def narrowings(original: dace.SDFG, transformed: dace.SDFG) -> list[Narrowed]:
    """Those that only the second has."""
    before, after = (target.narrowed if (target := find_target(sdfg)) else [] for sdfg in (original, transformed))
    return after[len(before) :]


def narrowed_like(original: dace.SDFG, transformed: dace.SDFG) -> dace.SDFG | None:
    """The original with the same operands rounded, if there are any. Such rounding is no mismatch."""
    if not (wanted := narrowings(original, transformed)):
        return None
    narrowed, target = copy.deepcopy(original), target_of(transformed)
    for step in (Bind(arch=target.machine, sizes=target.sizes), *(Narrow(**dict(options)) for options in wanted)):
        step.apply_pass(narrowed, {})
    return narrowed


def check_no_overflow(wide: Arrays, narrow: Arrays) -> None:
    for name in sorted(wide.keys() & narrow.keys()):
        if (
            wide[name].shape == narrow[name].shape
            and (lost := np.isfinite(wide[name]) & ~np.isfinite(narrow[name])).any()
        ):
            raise ArgumentError(
                f"narrowing overflows for these inputs: {np.count_nonzero(lost)} elements of {name} are not finite. "
                "Choose bf16, which has the range of float32, or an 8-bit format with scales"
            )


def with_narrowing(
    report: Report, narrow: Executable, wide: Executable, inputs: Arrays | None, outputs: Arrays, settings: Settings
) -> Report:
    exact, before = wide.run(inputs, settings)
    check_no_overflow(exact, outputs)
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
