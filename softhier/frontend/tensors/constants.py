"""Gives the chip the arrays whose values are known when compiling."""

import numpy as np

from softhier.frontend.tensors.arrays import Array, Formula, generate
from softhier.frontend.tensors.builder import Point, builder
from softhier.frontend.tensors.scalars import index_value, type_name
from softhier.ir.indices import ZERO
from softhier.ir.operations import operate, select
from softhier.ir.values import NARROW_FLOATS, Access, Operation, Read, Value, cast, constant, is_complex

_SMALL = 2**20  # Indices up to this size cannot overflow in a formula.


def constant_array(values: np.ndarray, label: str = "constant") -> Array:
    dtype, kept = type_name(values.dtype), np.array(values, values.dtype.newbyteorder("="), order="C")
    result = generate(label, dtype, [ZERO + length for length in kept.shape], _formula(kept, label))
    result.buffer.contents = lambda: kept
    if not values.flags.c_contiguous:
        result.steps = None
    return result


def _formula(values: np.ndarray, label: str) -> Formula:
    """Only values without a pattern take room in HBM."""
    first = values.flat[0] if values.size else values.dtype.type(0)
    if values.tobytes() == first.tobytes() * values.size:
        return lambda point: constant(first, values.dtype.name)
    if values.dtype.kind == "i" and values.min() > -_SMALL and values.max() < _SMALL:
        neighbours = [values.take(min(1, n - 1), axis).flat[0] for axis, n in enumerate(values.shape)]
        steps = [int(neighbour) - int(first) for neighbour in neighbours]
        grid: tuple[np.ndarray, ...] = np.indices(values.shape, sparse=True)
        if np.array_equal(values, int(first) + sum(step * at for step, at in zip(steps, grid, strict=True))):
            return lambda point: index_value(sum((s * at for s, at in zip(steps, point, strict=True)), ZERO + first))
    return _table(values, label)


def _table(values: np.ndarray, label: str) -> Formula:
    """DaCe can spell only finite real numbers in a constant array, so the others are put together from those."""
    dtype = values.dtype.name
    if is_complex(dtype):
        real, imag = _formula(values.real, f"{label}_real"), _formula(values.imag, f"{label}_imag")
        return lambda point: complex_of(real(point), imag(point), dtype)
    if dtype in ("bool", *NARROW_FLOATS):
        stored = _table(values.astype(np.uint8 if dtype == "bool" else np.float32), label)
        return lambda point: cast(stored(point), dtype)
    if not np.isfinite(values).all():
        finite = _formula(np.where(np.isfinite(values), values, 0), label)
        kinds = _formula(np.select([values == np.inf, values == -np.inf, np.isnan(values)], [1, 2, 3]), f"{label}_kind")

        def element(point: Point) -> Value:
            value = finite(point)
            for kind, number in enumerate((np.inf, -np.inf, np.nan), 1):
                value = select(operate("eq", kinds(point), kind), constant(number, dtype), value)
            return value

        return element
    name = builder().new_storage(label, dtype, [ZERO + length for length in values.shape])
    builder().storage[name].constant = np.ascontiguousarray(values)
    return lambda point: Read(Access(name, tuple(point)), dtype)


def complex_of(real: Value, imag: Value, dtype: str) -> Value:
    return Operation("add", (cast(real, dtype), operate("mul", cast(imag, dtype), constant(1j, dtype))), dtype)
