"""Each function of the library against NumPy's."""

import re

import numpy as np
import pytest

from softhier.frontend.library import FUNCTIONS
from softhier.frontend.library.registry import name_of

from python_cases import assert_expressions, assert_same_as_python, function_from

RANDOM = np.random.default_rng(0)
ARGUMENTS = {
    "x": RANDOM.uniform(-2, 2, (3, 4)),
    "t": RANDOM.uniform(-2, 2, (2, 3, 4)).astype(np.float32),
    "v": RANDOM.uniform(-2, 2, 6),
    "a": RANDOM.uniform(-1, 1, (3, 3)) + 3 * np.eye(3)[::-1],
    "k": np.array([2, 0, 1, 2, 2, 0], np.int32),
    "g": np.array([1.0, np.nan, -np.inf, 3, 1, np.inf]),
    "z": RANDOM.uniform(-1, 1, 4) + 1j * RANDOM.uniform(-1, 1, 4),
}
GROUPS = {
    "basic indexing": """x[-1]; x[:, None, ::-2]; t[..., 1]; x[5:]; x[-9:2, 1:9]; x[2:0:-1]; t[1, 2, 3]; x[k[0]]
        x[:, -k[0]]; x[: k[0]].sum(0); x[k[2] : k[1]].sum(); v[-k[0] :].sum(); v[k[0] :: -1].sum()
        v[1 : k[0] + 9 : 2]; x[1, ...][()]""",
    "advanced indexing": """x[k]; x[:, k - 3]; x[k, k]; t[:, k, k]; t[k[:2] - 1, :, k[:2]]; t[0, :, k]
        x[k[:, None], [0, 3]]; x[x > 0]; t[t[..., 0] > 0]; x[:, x[0] > 0]; x[[]]; x[np.ix_([0, 2], k)]
        np.take(x, k + 9, 1, mode="wrap"); np.take(x, 5); np.take_along_axis(x, k[:3, None], 1)
        np.compress(v[:3] > 0, x, 0); np.extract(x > 0, x); np.unravel_index(k, (2, 2))""",
    "views": """np.reshape(x, (2, -1), order="F"); x.T.reshape(6, 2); np.ravel(t.T); t.transpose(1, 0, 2)
        np.swapaxes(t, 0, 2); np.moveaxis(t, 0, -1); np.matrix_transpose(t); np.linalg.matrix_transpose(x)
        np.expand_dims(x, (0, 2)); np.squeeze(x[:1]); np.atleast_1d(x[0, 0]); np.atleast_2d(v); np.atleast_3d(x)
        np.broadcast_to(v, (2, 6)); np.broadcast_arrays(x, x[0]); np.flip(t, (0, 2)); np.flipud(x); np.fliplr(x)
        np.rot90(x, 3); np.diagonal(t, 1, 1, 2); np.linalg.diagonal(t); np.transpose(x)""",
    "splitting": """np.split(x, 2, 1); np.split(v, [1, 9]); np.array_split(v, 4); np.hsplit(x, 2)
        np.vsplit(x, 3); np.unstack(x); np.lib.stride_tricks.sliding_window_view(x, (2, 2))[::2]; np.shape(x)
        np.ndim(t); np.size(t, 1); x.tolist()[1][2]""",
    "joining": """np.concatenate([x, x[:1] > 0]); np.concatenate([x, v], None); np.stack([v, k], 1)
        np.vstack([v, v]); np.hstack([v, 1]); np.dstack([x, x]); np.column_stack([v, k])
        np.block([[a, x], [x[:1], a[:1]]]); np.append(x, v); np.insert(x, 1, 7, 1); np.delete(x, -1, 1)
        np.delete(v, [0, 3]); np.r_[v, 0, 1:3]; np.c_[v, k]; np.concatenate([v[v > 0], v[:1]])""",
    "repeating": """np.repeat(x, 2, 0); np.repeat(v[:3], [1, 0, 2]); np.tile(v, (2, 2)); np.roll(x, -5)
        np.roll(x, (1, 2), (0, 1)); np.roll(v, k[0]); np.pad(x, ((0, 1), (2, 0)), constant_values=7)
        np.pad(x, 1, "edge"); np.pad(x, 2, "reflect"); np.pad(v, (7, 1), "symmetric"); np.pad(x, 1, "wrap")
        np.pad(v, 1, constant_values=(1, 2)); np.fft.fftshift(x); np.fft.ifftshift(x)
        np.repeat(v[:3], k[:3]); np.array_equal(v[v > 0], v[v > 1]); np.array_equal(v[v > 0], v[v >= 0])""",
    "creation": """np.zeros((2, 3), int); np.ones(3, np.float16); np.full((2, 4), x[0]); np.zeros_like(k)
        np.ones_like(x, bool); np.full_like(k, 2.7); np.empty((0, 3)); np.empty_like(x).shape
        np.ndarray(3).shape; np.array([v[0], 1]); np.asarray(k, float); np.asanyarray(v)
        np.ascontiguousarray(x.T); np.copy(x); np.arange(7, 1, -2); np.arange(0, 1, 0.3); np.arange(k[0])
        np.linspace(v[0], 1, 5); np.linspace(0, 9, 4, False, dtype=int); np.logspace(0, v[1], 3)
        np.eye(2, 3, 1); np.identity(2)""",
    "grids and triangles": """np.tri(3, 4, -1); np.tril(t, 1); np.triu(v); np.diag(v, -1); np.diag(x, 1)
        np.indices((2, 3)); np.vander(v, 3); np.meshgrid(v, k); np.meshgrid(v, k, sparse=True, indexing="ij")
        np.mgrid[0:2, 0:1:3j]; np.ogrid[0:2, 1:4]; v * np.array([np.inf, 1, 2, np.nan, 4, -np.inf])
        z * np.array([1j, 2, 3, 4]); np.where([True, False, False, True], x, 0)""",
    "element-wise": """np.where(x > 0, t, 0); np.select([v > 1, v > 0], [v, 2], -1); np.clip(x, -1, v[:4])
        k.astype(np.uint8).clip(-5, 300); np.round(x, 1); np.around(k * 70, -2); np.fix(x); np.real(z)
        np.imag(z); np.angle(z); np.isclose(g, 1); np.isposinf(g); np.isneginf(g); np.nan_to_num(g)
        np.sinc(k / 2); np.divmod(k, -2); np.modf(x); np.astype(x * 9, np.int8); np.float32(x); z.conj()""",
    "reductions": """np.sum(t, (0, 2)); np.sum(x, where=x > 0, initial=2); np.prod(x, 0); np.min(g)
        np.amin(x, 1); np.max(x[:0], 0, initial=1); np.amax(k); np.all(x > -3); np.any(t > 1, 1, keepdims=True)
        np.ptp(x, 0); np.count_nonzero(k); np.argmin(t, 1); np.argmax(g); np.argmax(x, keepdims=True)
        np.trace(x, 1); np.linalg.trace(t); np.allclose(x, x + 1e-9); np.array_equal(k, k); np.sum(k > 0)""",
    "running": """np.cumsum(x); np.cumprod(t, 1); np.cumulative_sum(k, include_initial=True)
        np.cumulative_prod(v); np.subtract.reduce(x); np.maximum.accumulate(g); np.multiply.outer(v, k)
        np.logical_xor.reduce(k); np.diff(x, 2); np.diff(v, prepend=0); np.gradient(x, 0.5)
        np.gradient(v, edge_order=2); np.gradient(v, np.arange(6) ** 2); np.trapezoid(x, x[0]); np.unwrap(3 * v)""",
    "statistics": """np.mean(k); np.mean(t, (0, 1)); np.var(x, 1, ddof=1); np.std(z)
        np.average(x, 1, abs(x[0])); np.cov(x); np.corrcoef(v, k); np.nansum(g[:2]); np.nanprod(g[:2])
        np.nanmean(g[:2]); np.nanvar(g[:2]); np.nanstd(g[:2]); np.nanmin(g); np.nanmax(g[1:2])""",
    "ranks": """np.median(x, 1); np.median(k); np.quantile(v, [0.1, 1]); np.percentile(t, 40, 2)
        np.bincount(k, v, 5); np.bincount(k); np.histogram(v, 3); np.histogram(v, [-1, 0, 2], density=True)
        np.histogram(k, 2, (0, 1), weights=v)""",
    "norms": """np.linalg.norm(t); np.linalg.norm(x, 1); np.linalg.norm(x, np.inf, 1); np.linalg.norm(z, 3)
        np.linalg.norm(k, 0); np.linalg.vector_norm(x, axis=0, keepdims=True)
        np.linalg.matrix_norm(t, ord=-np.inf)""",
    "products": """np.matmul(a, t); np.linalg.matmul(v, k); np.dot(a, t); np.dot(x, 2); np.inner(x, t)
        np.outer(k, v); np.linalg.outer(v, v); np.vdot(z, z); np.vecdot(x, z); np.linalg.vecdot(x, x, axis=0)
        np.matvec(t, x[0]); np.vecmat(a[0], t); np.tensordot(t, x); np.linalg.tensordot(x, a, axes=(0, 1))
        (x > 0) @ (x < 0).T; np.kron(k, x); np.cross(a, a[0]); np.linalg.cross(a[0], a[1])""",
    "einsum": """np.einsum("ii", a); np.einsum("ii->i", a); np.einsum("...j,kj", t, x)
        np.einsum("ij,jk,lk->li", a, x, x); np.einsum("ba", x); np.linalg.multi_dot([a, x, x.T])
        np.linalg.matrix_power(a, 3); np.linalg.matrix_power(a, 0); x[:, :0] @ x[:0]""",
    "sorting": """np.sort(g); np.sort(t, 1); np.argsort(k, kind="stable"); np.argsort(x, None)
        np.sort(np.partition(v, 2)[:2]); np.sort(v[v > 0]); np.sort(np.argpartition(v, -2)[-2:])
        np.lexsort((v, k)); np.searchsorted(np.sort(k), [0, 2], "right"); np.digitize(v, [0, 1])""",
    "sets": """np.nonzero(x > 0); np.flatnonzero(k); np.argwhere(x > 9); np.where(k); np.isin(k, [1, 2])
        np.unique(k, True, True, True); np.sort(np.unique_values(k)); np.unique_counts(k).counts
        np.unique_inverse(k).inverse_indices; np.unique_all(k).indices""",
    "signals": """np.convolve(v, k[:2]); np.convolve(k[:4], v, "same"); np.correlate(z, v, "full")
        np.correlate(z, v, "same"); np.polyval(k[:3], x); np.interp(x, [-1, 0, 1], v[:3])
        np.fft.fftfreq(5, v[0]); np.fft.rfftfreq(6, v[0]); np.fft.fft(z, 6); np.fft.ifft(v, norm="ortho")""",
    "transforms": """np.fft.fft2(x); np.fft.ifft2(x); np.fft.fftn(z); np.fft.ifftn(z); np.fft.rfft(t)
        np.fft.irfft(z, 7); np.fft.fft(np.tile(v, 12))""",
    "solving": """np.linalg.solve(a, x[:, 0]); np.linalg.inv(a); np.linalg.det(t[..., :3])
        np.linalg.slogdet(a).sign""",
    "factorizing": """np.linalg.cholesky(a @ a.T); np.linalg.cholesky(a @ a.T, upper=True)
        np.linalg.det(np.zeros_like(a) * a)""",
    "python's numbers": """int(x[0, 0] * 9); float(k[0]); complex(v[0], 1); bool(k[1]); round(v[0])
        abs(float(v[0])) ** 0.5; int(k[0]) // -3; math.sqrt(k[0]); math.log(k[0], 3); math.floor(v[0])
        math.gcd(k[0], 6); math.hypot(v[0], 1); max(g[1], 1.5 * v[0]); min(g); max(v); sum(k); any(k > 1)
        all(n > 0 for n in k); divmod(int(k[0]), 3); k[0] in (1, 2); np.result_type(t, 1.0).itemsize
        np.isscalar(v[0])""",
}
UPDATES = """x[k[:2], 1:] = v[:3]; x[x > 0] = np.arange(12)[: (x > 0).sum()]; t[:, x > 0] = 1; v[k] += 1
    np.add.at(v, k, g[3]); v[1:] = v[:-1]; np.maximum.at(x, (k, k), v); np.put(x, [0, 5], -1)
    np.put_along_axis(x, k[:3, None], 7, 1); np.copyto(x, 3, where=x > 1); a.sort(0); np.fill_diagonal(a, v[:3])
    np.sum(x, 0, out=v[:4]); a @= a; t.fill(2); x.flat[3] = 9; k[:] = v * 3; np.sqrt(x, x, where=x > 0)"""


def parts_of(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";")]


@pytest.mark.sampled
@pytest.mark.parametrize("group", GROUPS)
def test_functions(group):
    assert_expressions(parts_of(GROUPS[group]), slack=200, **ARGUMENTS)


def test_functions_that_write():
    body = "".join(f"    {line}\n" for line in parts_of(UPDATES))
    assert_same_as_python(function_from(f"def f({', '.join(ARGUMENTS)}):\n{body}"), *ARGUMENTS.values())


def test_long_vectors_are_sorted_and_searched_step_by_step():
    keys = RANDOM.integers(0, 50, 1100)
    assert_expressions(["np.argsort(k, kind='stable')", "np.searchsorted(np.arange(1100) // 3, k[:9])"], k=keys)


def test_no_function_of_numpy_is_left_out_here():
    tested = set(re.findall(r"np\.[\w.]+", " ".join([*GROUPS.values(), UPDATES])))
    functions = [
        f
        for f, entry in FUNCTIONS.items()
        if entry.topic not in ("ufuncs", "python_numbers") and not isinstance(f, type)
    ]
    names = {
        name_of(function) for function in functions if not isinstance(getattr(function, "__self__", None), np.ufunc)
    }
    only_about_types = {"np.can_cast", "np.iscomplexobj", "np.isrealobj", "np.broadcast_shapes"}
    assert {name for name in names if name.startswith("np.")} - tested == only_about_types
