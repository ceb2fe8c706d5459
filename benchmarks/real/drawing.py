"""Gives each seed a program, with random sizes and inputs. Consecutive seeds go through the families in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from real import programs

PRODUCT = "product"  # the kind of plain products on the MMU
_DATAFLOWS = ["summa", "cannon", "systolic", "summa-systolic", "split-k", "weight-stationary", "direct"]


@dataclass(frozen=True)
class Case:
    kind: str
    function: Callable[..., Any]
    arguments: Sequence[np.ndarray]
    options: dict[str, Any] = field(default_factory=dict)  # of softhier.compile
    constants: dict[str, int] = field(default_factory=dict)  # arguments that the compiler knows
    machine: str = "softhier-4x4"

    @property
    def title(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, array.shape)) for array in self.arguments[:2])
        details = [*self.options.values(), *(f"{name}={value}" for name, value in self.constants.items())]
        return " ".join([self.function.__name__, str(self.arguments[0].dtype), *shapes, *map(str, details)])


class Draw:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def size(self, least: int, most: int) -> int:
        """Half of all sizes are ragged, and the others multiples of 16."""
        size = int(self.random.integers(least, most + 1))
        return size if self.random.random() < 0.5 or size < 32 else size // 16 * 16

    def one_of(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def values(self, dtype: str, *shape: int) -> np.ndarray:
        """Multiples of 1/16 have no subnormal sums, which GVSoC's RedMulE gets wrong."""
        whole = self.random.integers(-8, 9, shape)
        return (whole / 16 if dtype.startswith("float") else whole).astype(dtype)

    def float_type(self) -> str:
        return self.one_of("float16", "float32")

    def factors(self, dtype: str, least: int, most: int) -> list[np.ndarray]:
        m, n, k = (self.size(least, most) for _ in range(3))
        return [self.values(dtype, m, k), self.values(dtype, k, n)]

    def matrices(self, count: int, dtype: str, least: int, most: int) -> list[np.ndarray]:
        shape = self.size(least, most), self.size(least, most)
        return [self.values(dtype, *shape) for _ in range(count)]


def _product(draw: Draw) -> Case:
    return Case(PRODUCT, programs.gemm, draw.factors("float16", 160, 640))


def _product_with_dataflow(draw: Draw) -> Case:
    return Case(PRODUCT, programs.gemm, draw.factors("float16", 160, 560), {"dataflow": draw.one_of(*_DATAFLOWS)})


def _integer_product(draw: Draw) -> Case:
    return Case(PRODUCT, programs.gemm, draw.factors(draw.one_of("int8", "int16"), 160, 560))


def _transposed_product(draw: Draw) -> Case:
    return Case(PRODUCT, programs.transposed_gemm, [factor.T.copy() for factor in draw.factors("float16", 160, 480)])


def _vector_product(draw: Draw) -> Case:
    return Case("vector product", programs.gemm, draw.factors("float32", 64, 200))


def _matrix_vector(draw: Draw) -> Case:
    [matrix] = draw.matrices(1, dtype := draw.float_type(), 400, 1100)
    if draw.one_of(True, False):
        return Case("vector product", programs.matvec, [matrix, draw.values(dtype, matrix.shape[1])])
    return Case("vector product", programs.vecmat, [draw.values(dtype, matrix.shape[0]), matrix])


def _layer(draw: Draw) -> Case:
    x, weights = draw.factors("float16", 128, 480)
    (m, k), n = x.shape, weights.shape[1]
    function, shape = draw.one_of((programs.dense, [n]), (programs.residual, [m, n]), (programs.mlp, [n, k]))
    return Case("layer", function, [x, weights, draw.values("float16", *shape)])


def _attention(draw: Draw) -> Case:
    queries, keys, width = draw.size(64, 384), draw.size(128, 512), draw.one_of(32, 64, 128)
    return Case("layer", programs.attention, [draw.values("float16", rows, width) for rows in (queries, keys, keys)])


def _element_wise(draw: Draw) -> Case:
    function = draw.one_of(programs.axpy, programs.blend, programs.threshold)
    return Case("element-wise", function, draw.matrices(2, draw.float_type(), 300, 700))


def _routine(draw: Draw) -> Case:
    function = draw.one_of(programs.gelu, programs.silu, programs.log)
    return Case("element-wise", function, draw.matrices(1, draw.float_type(), 200, 480))


def _norm(draw: Draw) -> Case:
    [x] = draw.matrices(1, dtype := draw.float_type(), 160, 600)
    return Case("norm", draw.one_of(programs.rms_norm, programs.layer_norm), [x, draw.values(dtype, x.shape[1])])


def _softmax(draw: Draw) -> Case:
    return Case("norm", programs.softmax, draw.matrices(1, draw.float_type(), 160, 600))


def _transpose(draw: Draw) -> Case:
    [x] = draw.matrices(1, draw.float_type(), 300, 700)
    return Case("strided", programs.transpose, [x, np.zeros_like(x.T, order="C")])


def _rope(draw: Draw) -> Case:
    rows, pairs, dtype = draw.size(400, 1600), draw.one_of(32, 48, 64), draw.float_type()
    widths = 2 * pairs, pairs, pairs, 2 * pairs
    return Case("strided", programs.rope, [draw.values(dtype, rows, width) for width in widths])


def _pooling(draw: Draw) -> Case:
    shape = 2 * draw.size(150, 360), 2 * draw.size(150, 360)
    return Case("strided", programs.pooling, [draw.values(draw.float_type(), *shape)])


def _convolution(draw: Draw) -> Case:
    height, width, dtype = draw.size(100, 300), draw.size(100, 300), draw.float_type()
    shapes = (height + 2, width + 2), (3, 3), (height, width)
    return Case("stencil", programs.convolution, [draw.values(dtype, *shape) for shape in shapes])


def _convolution_layer(draw: Draw) -> Case:
    side, inner, outer, dtype = draw.size(10, 24), draw.size(8, 32), draw.size(16, 64), draw.float_type()
    shapes = (side + 2, side + 2, inner), (3, 3, inner, outer), (side, side, outer)
    return Case("stencil", programs.convolution_layer, [draw.values(dtype, *shape) for shape in shapes])


def _stencil(draw: Draw) -> Case:
    function, fields = draw.one_of(programs.jacobi, programs.blur), draw.matrices(2, "float32", 100, 400)
    return Case("stencil", function, fields, constants={"steps": draw.size(2, 6)})


def _reduction(draw: Draw) -> Case:
    function, count = draw.one_of((programs.row_sums, 1), (programs.column_maxima, 1), (programs.dot, 2))
    return Case("reduction", function, draw.matrices(count, "float32", 300, 800))


def _small_jobs(draw: Draw) -> Case:
    rows = draw.size(48, 200)
    if draw.one_of(True, False):
        return Case("reduction", programs.running_sums, [draw.values("float32", rows, draw.size(64, 300))])
    return Case("reduction", programs.row_maxima, [draw.values("float32", rows, rows), draw.values("float32", rows)])


def _gather(draw: Draw) -> Case:
    table = draw.values(draw.float_type(), draw.size(200, 1000), draw.size(64, 512))
    tokens = draw.random.integers(len(table), size=draw.size(200, 600), dtype=np.int32)
    return Case("data-dependent", programs.embedding, [table, tokens])


def _decisions(draw: Draw) -> Case:
    function, count = draw.one_of(programs.histogram, programs.chosen_rows, programs.halvings), draw.size(200, 600)
    if function is programs.chosen_rows:
        arguments = [draw.values("float32", count, draw.size(200, 512)), draw.values("int32", count)]
    else:
        arguments = [draw.random.integers(32, size=count, dtype=np.int32), np.zeros(count, np.int32)]
    return Case("data-dependent", function, arguments)


def _recurrence(draw: Draw) -> Case:
    dtype, count = draw.one_of("float16", "float32", "float64", "int8", "int32"), draw.size(200, 1000)
    return Case("scalar", programs.recurrence, [draw.values(dtype, count) for _ in range(2)])


def _wide_scalars(draw: Draw) -> Case:
    function, dtype = (
        draw.one_of(programs.polynomial, programs.threshold, programs.dot),
        draw.one_of("float64", "int64"),
    )
    return Case("scalar", function, draw.matrices(2, dtype, 48, 110))


FAMILIES = [
    *(_product, _layer, _element_wise, _norm, _product_with_dataflow, _transpose, _stencil, _reduction),
    *(_integer_product, _gather, _recurrence, _vector_product, _product_with_dataflow, _attention, _routine),
    *(_softmax, _product, _rope, _convolution, _small_jobs, _product_with_dataflow, _decisions, _wide_scalars),
    *(_matrix_vector, _transposed_product, _pooling, _convolution_layer, _product_with_dataflow, _routine, _layer),
]


def drawn(seed: int) -> Case:
    return FAMILIES[seed % len(FAMILIES)](Draw(seed))
