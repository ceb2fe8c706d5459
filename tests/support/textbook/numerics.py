"""Linear algebra, root finding, quadrature, interpolation and differential equations."""

import math

import numpy as np

from .examples import diagonally_dominant, example, normal, positive_definite, uniform

TOLERANCE = 1e-10
GOLDEN = (math.sqrt(5) - 1) / 2


@example(diagonally_dominant(1, 8)[::-1].copy(), normal(2, 8))
def gaussian_elimination(a, b):
    n = len(b)
    assert a.shape == (n, n)
    aug = np.hstack([a, b.reshape(-1, 1)])
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(aug[k:, k]))
        if pivot != k:
            aug[[k, pivot]] = aug[[pivot, k]]
        for i in range(k + 1, n):
            aug[i, k:] -= aug[i, k] / aug[k, k] * aug[k, k:]
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (aug[i, -1] - np.dot(aug[i, i + 1 : n], x[i + 1 :])) / aug[i, i]
    return x


@example(diagonally_dominant(3, 7))
def lu_factors(a):
    a = a.copy()
    n = a.shape[0]
    for k in range(n - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.tril(a, -1) + np.eye(n), np.triu(a)


@example(positive_definite(4, 8))
def cholesky_by_rows(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - sum(lower[i, k] * lower[j, k] for k in range(j))
            if i == j:
                if rest <= 0:
                    raise ValueError("matrix is not positive definite")
                lower[i, j] = math.sqrt(rest)
            else:
                lower[i, j] = rest / lower[j, j]
    return lower


@example(normal(5, 9, 5))
def householder_qr(a):
    m, n = a.shape
    q, r = np.identity(m), a.copy()
    for k in range(n):
        v = r[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        r[k:, :] -= 2 * np.outer(v, v @ r[k:, :])
        q[:, k:] -= 2 * np.outer(q[:, k:] @ v, v)
    return q, r


@example(uniform(6, 19), uniform(7, 20, low=3.0, high=4.0), uniform(8, 19), normal(9, 20))
def thomas_solve(below, diagonal, above, rhs):
    d, r = diagonal.copy(), rhs.copy()
    n = d.size
    for i in range(1, n):
        w = below[i - 1] / d[i - 1]
        d[i] -= w * above[i - 1]
        r[i] -= w * r[i - 1]
    x = np.empty(n)
    x[-1] = r[-1] / d[-1]
    for i in reversed(range(n - 1)):
        x[i] = (r[i] - above[i] * x[i + 1]) / d[i]
    return x


@example(positive_definite(10, 12), normal(11, 12))
def conjugate_gradient(a, b, x0=None, tol=TOLERANCE):
    x = np.zeros_like(b) if x0 is None else x0.copy()
    r = b - a @ x
    p = r.copy()
    rr = r @ r
    for _ in range(2 * len(b)):
        ap = a @ p
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr_new = r @ r
        if np.sqrt(rr_new) < tol:
            break
        p = r + (rr_new / rr) * p
        rr = rr_new
    return x


@example(diagonally_dominant(12, 10), normal(13, 10))
def gauss_seidel(a, b, max_sweeps=100):
    x = np.zeros(len(b))
    for sweep in range(1, max_sweeps + 1):
        previous = x.copy()
        for i, row in enumerate(a):
            x[i] = (b[i] - row[:i].dot(x[:i]) - row[i + 1 :].dot(x[i + 1 :])) / row[i]
        if np.linalg.norm(x - previous, np.inf) < TOLERANCE:
            return x, sweep
    return x, max_sweeps


@example(uniform(14, 10, 10))
def power_iteration(a):
    v = np.ones(a.shape[1])
    value, change = 0.0, np.inf
    while change > TOLERANCE:
        w = a.dot(v)
        v = w / np.linalg.norm(w)
        estimate = v.T @ a @ v
        change = abs(estimate - value)
        value = estimate
    return value, v


@example(normal(15, 5, 5))
def matrix_exponential(a, terms=14):
    halvings = max(0, int(np.ceil(np.log2(np.abs(a).sum(axis=1).max()))) + 1)
    scaled = a / 2**halvings
    term = np.eye(len(a))
    total = term.copy()
    for k in range(1, terms):
        term = term @ scaled / k
        total += term
    return np.linalg.matrix_power(total, 2**halvings)


def horner(coefficients, x):
    value = 0.0
    for c in coefficients:
        value = value * x + c
    return value


@example(np.array([1.0, 0.0, -2.0, -5.0]), 1.0, 3.0)
def bisection(coefficients, lo, hi):
    f_lo = horner(coefficients, lo)
    assert f_lo * horner(coefficients, hi) < 0, "the root must be bracketed"
    while hi - lo > TOLERANCE:
        mid = (lo + hi) / 2
        f_mid = horner(coefficients, mid)
        if f_mid == 0:
            return mid
        if np.sign(f_mid) == np.sign(f_lo):
            lo, f_lo = mid, f_mid
        else:
            hi = mid
    return (lo + hi) / 2


@example(np.array([1.0, -1.5]), 2.0)
def newton_system(guess, radius):
    def residual(p):
        x, y = p
        return np.array([x**2 + y**2 - radius**2, np.exp(x) + y - 1])

    def jacobian(p):
        x, y = p
        return np.array([[2 * x, 2 * y], [np.exp(x), 1.0]])

    p = guess
    for _ in range(30):
        step = np.linalg.solve(jacobian(p), -residual(p))
        p = p + step
        if np.all(np.abs(step) < TOLERANCE):
            break
    return p


def golden_search(f, a, b, tol):
    while b - a > tol:
        c, d = b - GOLDEN * (b - a), a + GOLDEN * (b - a)
        if f(c) < f(d):
            b = d
        else:
            a = c
    return 0.5 * (a + b)


@example(normal(16, 15))
def robust_centre(data):
    return golden_search(lambda m: np.log(np.cosh(data - m)).sum(), data.min(), data.max(), 1e-4)


def bell(x):
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


@example(-1.0, 2.0, 40)
def quadrature_rules(a, b, n):
    if n % 2:
        n += 1
    x, h = np.linspace(a, b, n + 1, retstep=True)
    y = bell(x)
    midpoint = h * np.sum(bell((x[:-1] + x[1:]) / 2))
    simpson = h / 3 * (y[0] + 4 * y[1:-1:2].sum() + 2 * y[2:-1:2].sum() + y[-1])
    return midpoint, np.trapezoid(y, x), simpson


@example(0.0, 1.5)
def romberg(a, b, levels=6):
    table = np.zeros((levels, levels))
    h = b - a
    table[0, 0] = h * (bell(a) + bell(b)) / 2
    for i in range(1, levels):
        h /= 2
        new_points = a + h * np.arange(1, 2**i, 2)
        table[i, 0] = table[i - 1, 0] / 2 + h * bell(new_points).sum()
        for j in range(1, i + 1):
            table[i, j] = (4**j * table[i, j - 1] - table[i - 1, j - 1]) / (4**j - 1)
    return table[-1, -1]


@example(np.linspace(-1, 1, 7), normal(17, 7), uniform(18, 25, low=-1.0))
def lagrange_interpolation(nodes, values, x):
    result = np.zeros_like(x)
    for i, (node, value) in enumerate(zip(nodes, values, strict=True)):
        others = np.delete(nodes, i)
        result += value * np.prod((x[:, None] - others) / (node - others), axis=1)
    return result


class NaturalSpline:
    def __init__(self, x, y):
        self.x, self.y = x, y
        self.h = h = np.diff(x)
        system = np.diag(2 * (h[:-1] + h[1:])) + np.diag(h[1:-1], 1) + np.diag(h[1:-1], -1)
        self.m = np.zeros(len(x))
        self.m[1:-1] = np.linalg.solve(system, 6 * np.diff(np.diff(y) / h))

    def __call__(self, t):
        i = np.clip(np.searchsorted(self.x, t) - 1, 0, len(self.x) - 2)
        b = (t - self.x[i]) / self.h[i]
        a = 1 - b
        bend = (a**3 - a) * self.m[i] + (b**3 - b) * self.m[i + 1]
        return a * self.y[i] + b * self.y[i + 1] + bend * self.h[i] ** 2 / 6


@example(np.cumsum(uniform(19, 10, low=0.5)), normal(20, 10), np.linspace(1, 6, 30))
def cubic_spline(x, y, t):
    return NaturalSpline(x, y)(t)


@example(np.linspace(-1, 1, 30), normal(21, 30))
def polynomial_fit(x, y, degree=3):
    design = np.vander(x, degree + 1)
    coefficients, *_ = np.linalg.lstsq(design, y, rcond=None)
    residuals = y - np.polyval(coefficients, x)
    return coefficients, np.sqrt(np.mean(residuals**2))


def rk4_step(f, t, y, h):
    k1 = f(t, y)
    k2 = f(t + h / 2, y + h / 2 * k1)
    k3 = f(t + h / 2, y + h / 2 * k2)
    k4 = f(t + h, y + h * k3)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@example(np.array([2.0, 0.0]), np.linspace(0, 4, 41))
def van_der_pol(y0, times, mu=0.8):
    def slope(t, y):
        return np.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0] + 0.1 * np.cos(t)])

    path = [y0]
    for i in range(len(times) - 1):
        path.append(rk4_step(slope, times[i], path[-1], times[i + 1] - times[i]))
    return np.array(path)


@example(uniform(22, 24, dtype=np.float32), 0.25, 30)
def heat_rod(u, r, steps):
    assert r <= 0.5, "the explicit scheme would be unstable"
    for _ in range(steps):
        u[1:-1] += r * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = 0
        u[-1] = u[-2]


@example(normal(23, 10, 12), 0.1)
def poisson_jacobi(source, h, tol=1e-4, max_iterations=200):
    u = np.zeros(source.shape)
    error, iterations = 1.0, 0
    while error > tol and iterations < max_iterations:
        old = u.copy()
        around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        u[1:-1, 1:-1] = 0.25 * (around - h * h * source[1:-1, 1:-1])
        error = np.max(np.abs(u - old))
        iterations += 1
    return u, iterations
