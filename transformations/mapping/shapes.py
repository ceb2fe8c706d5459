"""The tiles that are worth trying for a kernel."""

import math
from collections.abc import Sequence

import numpy as np

from softhier.arch import Machine
from softhier.ir.affine import ceil_quotient
from softhier.ir.indices import Symbol
from softhier.ir.values import Read, Value, size_of
from softhier.transformations.analysis.axes import BATCH, AxisGroup, K, M, N, runs_along
from softhier.transformations.analysis.products import Product
from softhier.transformations.subgraphs.kernels import Kernel

Tiles = dict[Symbol, np.ndarray]  # each axis's size in each candidate
_LARGEST_RATIO = 64  # between the largest tile that fits and the smallest that is tried


def dense_order(kernel: Kernel, side: Value, wide: Sequence[Symbol]) -> list[Symbol] | None:
    """The order of these axes in the side's tile, if that has no gaps when all others are tiled by 1."""
    if not isinstance(side, Read):
        return None
    operand = next(operand for operand in kernel.operands if side.access in operand.accesses)
    moving = [{name: step for name, step in d.steps.items() if name in wide} for d in operand.dimensions]
    order = [name for steps in moving for name in steps]
    has_gaps = any(list(steps.values()) not in ([], [1]) for steps in moving) or len(set(order)) < len(order)
    return None if has_gaps or len(operand.accesses) > 1 else order


def wide_axes(kernel: Kernel, product: Product | None) -> list[AxisGroup]:
    """Of each group, the axes that a tile may extend along, the innermost last. The units take three dimensions."""
    groups, statement = kernel.groups, kernel.statement
    if product:
        left = dense_order(kernel, product.left, groups.m + groups.k) or []
        k = tuple(name for name in left if name in groups.k)
        right = dense_order(kernel, product.right, groups.n + groups.k) or []
        target = [axis.variable for axis in statement.parallel_axes if axis.variable not in groups.batch]
        pairs = (left, groups.m, k), (right, k, groups.n)
        if all(tuple(order) in (a + b, b + a) for order, a, b in pairs) and tuple(target) == groups.m + groups.n:
            return [(), groups.m, groups.n, k]
    k = tuple(
        sorted(
            groups.k,
            key=lambda name: min(kernel.extents[name], 16) * (1 + any(runs_along(a, [name]) for a in statement.reads)),
        )
    )
    return [
        () if groups.k else groups.batch[-1:],
        groups.m[-1:],
        groups.n[-1:],
        k[-1:] if product or statement.parallel_axes else groups.k,
    ]


def candidate_tiles(kernel: Kernel, machine: Machine, product: Product | None, spans: Sequence[int]) -> Tiles:
    """`spans` says how many tiles of each group are worked on at a time."""
    wide = wide_axes(kernel, product)
    multiples = {BATCH: 1, M: 1, N: 16, K: 16}
    if product and machine.mmu:
        multiples |= {M: machine.mmu.rows, N: machine.mmu.columns * (machine.mmu.pipeline + 1), K: machine.mmu.columns}
    choices = [
        _sizes(int(np.prod([kernel.extents[name] for name in names])), span if names else 1, multiples[group], machine)
        for group, (names, span) in enumerate(zip(wide, spans, strict=True))
    ]
    tiles: Tiles = {}
    for names, sizes in zip(wide, np.meshgrid(*choices, indexing="ij"), strict=True):
        rest = sizes.ravel()
        for name in reversed(names):
            tiles[name] = np.clip(rest, 1, kernel.extents[name])
            rest = rest // kernel.extents[name]
    tiles = {name: tiles.get(name, np.ones(sizes.size)) for name in kernel.extents}
    element = min(size_of(access.dtype) for access in (kernel.statement.value, *([product.left] if product else [])))
    least_bytes = element * sum(
        math.prod(operand.lengths(tiles), start=np.ones(sizes.size)) for operand in kernel.operands if operand.variables
    )
    fits = np.broadcast_to(least_bytes <= machine.l1.bytes, sizes.size)
    kept = fits & (least_bytes * _LARGEST_RATIO >= np.max(least_bytes * fits))
    kept[0] = True  # the smallest
    return {name: values[kept] for name, values in tiles.items()}


def _sizes(extent: int, span: int, multiple: int, machine: Machine) -> np.ndarray:
    """Those that share the extent evenly among some number of rounds, rounded up to what a unit takes at once."""
    found, rounds = {1, *(multiple * count for count in range(1, 9))}, 1
    while (size := ceil_quotient(extent, span * rounds)) > 1:
        rounded = ceil_quotient(size, multiple) * multiple
        found |= {rounded, 2 ** size.bit_length() // 2, *([size] if rounds <= 2 else [])}
        rounds = max(rounds + 1, rounds * 6 // 5)
    return np.array(sorted({min(extent, size) for size in found if size <= machine.l1.bytes}), dtype=float)
