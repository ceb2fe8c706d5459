"""NumPy's reductions for DaCe's front end, where its own are missing, give other values, or need structs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import dace
import numpy as np
from dace.frontend.python.newast import ProgramVisitor
from dace.frontend.python.replacements.reduction import reduce

from softhier.ir.storage import dace_type, type_of
from softhier.ir.values import NARROW_FLOATS, is_float, largest

Axes = int | Sequence[int] | None


class _Builder:
    """Adds one state for each step."""

    def __init__(self, visitor: ProgramVisitor, name: str, axis: Axes) -> None:
        self.visitor, self.sdfg, self.name = visitor, visitor.sdfg, name
        self.shape, self.dtype = self.sdfg.arrays[name].shape, type_of(self.sdfg.arrays[name])
        rank = len(self.shape)
        given = range(rank) if axis is None else [int(at) for at in np.ravel(np.array(axis, object))]
        if not all(-rank <= at < rank for at in given):
            raise ValueError(f"the axis {axis} is out of bounds")
        self.axes = sorted(at % rank for at in given)
        self.kept = [at for at in range(rank) if at not in self.axes]

    def mapped(
        self, code: str, dtype: str, dimensions: Sequence[int | None], **inputs: tuple[str, Sequence[int]]
    ) -> str:
        """Each array comes with the operand's dimensions that it has. None stands for one of length 1."""
        shape = [1 if at is None else self.shape[at] for at in dimensions]
        wanted = self.visitor.get_target_name()
        if shape:
            result, _ = self.sdfg.add_transient(wanted, shape, dace_type(dtype), find_new_name=True)
        else:
            result, _ = self.sdfg.add_scalar(wanted, dace_type(dtype), transient=True, find_new_name=True)

        def element(name: str, own: Sequence[int | None]) -> dace.Memlet:
            is_single = self.sdfg.arrays[name].shape == (1,)
            point = ["0"] if is_single else ["0" if at is None else f"__i{at}" for at in own]
            return dace.Memlet(f"{name}[{', '.join(point)}]")

        ranges = {f"__i{at}": f"0:{self.shape[at]}" for at in dimensions if at is not None} or {"__once": "0:1"}
        memlets = {f"__{key}": element(*found) for key, found in inputs.items()}
        outputs, line = {"__out": element(result, dimensions)}, self.visitor.current_lineinfo
        state = self.visitor._add_state("elementwise")
        state.add_mapped_tasklet(
            "each", ranges, memlets, f"__out = {code}", outputs, external_edges=True, debuginfo=line
        )
        return result

    def converted(self, dtype: str) -> str:
        every = range(len(self.shape))
        code = "__x != 0" if dtype == "bool" else f"dace.{dtype}(__x)"
        return self.name if dtype == self.dtype else self.mapped(code, dtype, every, x=(self.name, every))

    def reduced(self, name: str, combine: str, start: Any) -> str:
        state = self.visitor._add_state("reduce")
        result = reduce(self.visitor, self.sdfg, state, f"lambda x, y: {combine}", name, axis=self.axes, identity=start)
        for node in state.nodes():  # In a loop's test, it would seem to be on its operand's line.
            node.debuginfo = self.visitor.current_lineinfo
        return result

    def finished(self, name: str, keepdims: bool, code: str = "__x", dtype: str = "") -> str:
        shown = [None if at in self.axes else at for at in range(len(self.shape))] if keepdims else self.kept
        is_ready = code == "__x" and not keepdims
        return (
            name
            if is_ready
            else self.mapped(code, dtype or type_of(self.sdfg.arrays[name]), shown, x=(name, self.kept))
        )

    def limit(self, kind: str) -> Any:
        """Where a minimum or a maximum starts."""
        if is_float(self.dtype):
            return largest(self.dtype) * (1 if kind == "min" else -1)
        own = dace_type(self.dtype)
        return dace.dtypes.max_value(own) if kind == "min" else dace.dtypes.min_value(own)


def _plain(function: Callable[..., Any], combine: str, start: int) -> Callable[..., str]:
    def replacement(
        visitor: ProgramVisitor,
        sdfg: dace.SDFG,
        state: dace.SDFGState,
        a: str,
        axis: Axes = None,
        dtype: Any = None,
        keepdims: bool = False,
    ) -> str:
        build = _Builder(visitor, a, axis)
        wanted = np.dtype(getattr(dtype, "type", dtype) or function(np.ones(1, build.dtype)).dtype).name
        count = math.prod(build.shape[at] for at in build.axes)
        if function is not np.mean:
            return build.finished(build.reduced(build.converted(wanted), combine, start), keepdims)
        wide = "float32" if wanted in NARROW_FLOATS else wanted  # Neither the sum nor the count need fit a narrow one.
        code = f"dace.{wanted}(__x / dace.{wide}({dace.symbolic.symstr(count)}))"
        return build.finished(build.reduced(build.converted(wide), combine, start), keepdims, code, wanted)

    return replacement


def _extreme(kind: str) -> Callable[..., str]:
    def replacement(
        visitor: ProgramVisitor,
        sdfg: dace.SDFG,
        state: dace.SDFGState,
        a: str,
        axis: Axes = None,
        initial: Any = None,
        keepdims: bool = False,
    ) -> str:
        build = _Builder(visitor, a, axis)
        return build.finished(
            build.reduced(a, f"{kind}(x, y)", build.limit(kind) if initial is None else initial), keepdims
        )

    return replacement


def _position(kind: str) -> Callable[..., str]:
    """The first of the extreme elements, or of those that are NaN."""

    def replacement(
        visitor: ProgramVisitor,
        sdfg: dace.SDFG,
        state: dace.SDFGState,
        a: str,
        axis: int | None = None,
        keepdims: bool = False,
    ) -> str:
        build = _Builder(visitor, a, axis)
        every, best, place = range(len(build.shape)), build.reduced(a, f"{kind}(x, y)", build.limit(kind)), "0"
        for at in build.axes:
            place = f"({place}) * ({dace.symbolic.symstr(build.shape[at])}) + __i{at}"
        last = np.iinfo(np.int64).max
        code = f"dace.int64({place}) if __x == __best or __x != __x else dace.int64({last})"
        places = build.mapped(code, "int64", every, x=(a, every), best=(best, build.kept))
        return build.finished(build.reduced(places, "min(x, y)", last), keepdims)

    return replacement


REDUCTIONS = {
    "sum": _plain(np.sum, "x + y", 0),
    "mean": _plain(np.mean, "x + y", 0),
    "prod": _plain(np.prod, "x * y", 1),
    "any": _plain(np.any, "x or y", 0),
    "all": _plain(np.all, "x and y", 1),
    **{prefix + kind: _extreme(kind) for kind in ("min", "max") for prefix in ("", "a")},
    **{f"arg{kind}": _position(kind) for kind in ("min", "max")},
}
