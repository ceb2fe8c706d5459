"""What it costs to bring a product's factors into the form that the matrix unit takes, as ToMmu will.

Tile sizes are arrays of candidates, and so are the results.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from softhier.arch.machine import Machine
from softhier.ir.blocks import Axis, Statement
from softhier.ir.indices import ZERO, Symbol
from softhier.ir.values import Access, Value, size_of
from softhier.transformations.analysis.axes import AxisGroup, K, M, N
from softhier.transformations.analysis.products import Product
from softhier.transformations.analysis.windows import Operand
from softhier.transformations.cost.overheads import job_overhead
from softhier.transformations.cost.units import statement_cycles
from softhier.transformations.mapping.shapes import order_in_tile

_TYPICAL_SIDE = 128


class Packing(NamedTuple):
    """Of one factor's tile. All is zero for a candidate that needs none."""

    bytes: Any
    cycles: Any
    by_transposer: Any


def packings_of(
    machine: Machine,
    operands: Sequence[Operand],
    product: Product,
    tile: Mapping[Symbol, Any],
    wide: Sequence[AxisGroup],
) -> list[Packing]:
    """`wide` has each group's axes along which any of the tiles extend."""
    packings = []
    for side, rows, cols in ((product.left, wide[M], wide[K]), (product.right, wide[K], wide[N])):
        # A group's only axis counts as wide in every candidate, which spares most kernels the cases.
        varying = [name for names in (rows, cols) if len(names) > 1 for name in names]
        patterns = sum((np.asarray(tile[name]) > 1) * 2**at for at, name in enumerate(varying))
        cases = []
        for pattern in np.unique(patterns).tolist():
            single = {name for at, name in enumerate(varying) if not pattern >> at & 1}
            down, across = ([name for name in names if name not in single] for names in (rows, cols))
            if packing := _packing(machine, operands, side, down, across, tile):
                cases.append([part * (patterns == pattern) for part in packing])
        packings += [Packing(*map(sum, zip(*cases, strict=True)))] if cases else []
    return packings


def _packing(
    machine: Machine,
    operands: Sequence[Operand],
    side: Value,
    rows: list[Symbol],
    cols: list[Symbol],
    tile: Mapping[Symbol, Any],
) -> Packing | None:
    names, element = [*rows, *cols], size_of(side.dtype)
    if (order := order_in_tile(operands, side, names)) == names:
        return None
    height, width = (math.prod((tile[name] for name in own), start=1.0) for own in (rows, cols))
    size, engine = element * height * width, machine.transposer
    if engine and element <= engine.largest_element_bytes and order == [*cols, *rows]:
        return Packing(size, height + width, True)
    if len(names) <= 2:
        return Packing(
            size,
            height * width * _cycles(machine, side, dict.fromkeys(names, _TYPICAL_SIDE)) / _TYPICAL_SIDE ** len(names),
            False,
        )
    # The vector units take the last axis and the two longest others, and a loop goes through the rest.
    lengths = np.sort(np.broadcast_arrays(*(tile[name] for name in names[:-1])), axis=0)
    strips, jobs = lengths.prod(axis=0), lengths[:-2].prod(axis=0)
    each = _cycles(machine, side, {names[-2]: _TYPICAL_SIDE, names[-1]: tile[names[-1]]}) / _TYPICAL_SIDE
    return Packing(size, strips * each + jobs * job_overhead(machine), False)


def _cycles(machine: Machine, side: Value, tile: Mapping[Symbol, Any]) -> Any:
    axes = tuple(Axis(name, ZERO, ZERO + _TYPICAL_SIDE) for name in tile)
    return statement_cycles(machine, Statement("", Access("", tuple(tile)), side, axes), tile)
