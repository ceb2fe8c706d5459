"""Descriptive statistics, estimation and small physical simulations."""

import math

import numpy as np

from .examples import blobs, example, flags, integers, normal, normal32, stochastic, uniform

GRAVITY = 9.81
SOFTENING = 0.1


@example(normal(301, 50))
def describe(x):
    z = (x - np.mean(x)) / np.std(x)
    q1, median, q3 = np.percentile(x, [25, 50, 75])
    fence = 1.5 * (q3 - q1)
    kept = x[(x > q1 - fence) & (x < q3 + fence)]
    return median, np.ptp(x), np.mean(z**3), np.mean(z**4) - 3, kept.mean(), kept.size


class RunningMoments:
    def __init__(self):
        self.n = 0
        self.mean = 0.0
        self.m2 = 0.0

    def push(self, x):
        self.n += 1
        delta = x - self.mean
        self.mean += delta / self.n
        self.m2 += delta * (x - self.mean)

    @property
    def variance(self):
        return self.m2 / (self.n - 1) if self.n > 1 else 0.0


@example(normal(302, 40))
def welford(stream):
    moments = RunningMoments()
    for x in stream:
        moments.push(x)
    return moments.mean, moments.variance


@example(normal(303, 30), normal(304, 30))
def pearson_and_spearman(x, y):
    rank_x, rank_y = x.argsort().argsort(), y.argsort().argsort()
    n = len(x)
    rho = 1 - 6 * np.sum(np.square(rank_x - rank_y)) / (n * (n**2 - 1))
    return np.corrcoef(x, y)[0, 1], rho


@example(normal(305, 30, 3), normal(306, 30))
def least_squares_inference(x, y):
    design = np.c_[np.ones(len(x)), x]
    n, p = design.shape
    inverse = np.linalg.inv(design.T @ design)
    beta = inverse @ design.T @ y
    rss = np.sum((y - design @ beta) ** 2)
    standard_errors = np.sqrt(np.diag(inverse) * rss / (n - p))
    return beta, beta / standard_errors, 1 - rss / (n * y.var())


@example([normal(307, 12), normal(308, 15) + 0.5, normal(309, 9) - 0.3])
def one_way_anova(groups):
    pooled = np.concatenate(groups)
    between = sum(len(g) * (g.mean() - pooled.mean()) ** 2 for g in groups)
    within = sum((len(g) - 1) * g.var(ddof=1) for g in groups)
    return (between / (len(groups) - 1)) / (within / (pooled.size - len(groups)))


@example(integers(310, 60, high=3), integers(311, 60, high=4))
def chi_squared_independence(a, b):
    observed = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(observed, (a, b), 1)
    expected = np.outer(observed.sum(1), observed.sum(0)) / observed.sum()
    rows, cols = observed.shape
    return ((observed - expected) ** 2 / expected).sum(), (rows - 1) * (cols - 1)


@example(normal(312, 35))
def kolmogorov_smirnov(sample):
    x = np.sort(sample)
    n = x.size
    cdf = np.array([0.5 * (1 + math.erf(v / math.sqrt(2))) for v in x])
    return max(np.max(np.arange(1, n + 1) / n - cdf), np.max(cdf - np.arange(n) / n))


@example(np.where(flags(313, 20, 4, density=0.15), -999.0, normal(314, 20, 4)))
def impute_and_standardize(table, missing=-999.0):
    table = np.where(table == missing, np.nan, table)
    means, spreads = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
    rows, cols = np.where(np.isnan(table))
    table[rows, cols] = np.take(means, cols)
    return (table - means) / spreads


@example(normal(315, 40, 5) * np.arange(1, 6), 2)
def principal_components(x, k):
    centred = x - x.mean(axis=0)
    values, vectors = np.linalg.eigh(np.cov(centred, rowvar=False))
    top = np.argsort(values)[::-1][:k]
    axes = vectors[:, top]
    # An eigenvector's sign is arbitrary.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(k)])
    return centred @ axes, values[top] / values.sum()


@example(blobs(316, 40, 1, 2).ravel())
def mixture_em(x, iterations=12):
    weight = np.array([0.5, 0.5])
    mean = np.quantile(x, [0.2, 0.8])
    var = np.full(2, np.var(x))
    for _ in range(iterations):
        joint = weight * np.exp(-((x[:, None] - mean) ** 2) / (2 * var)) / np.sqrt(2 * np.pi * var)
        share = joint / joint.sum(axis=1)[:, None]
        weight = share.mean(axis=0)
        for k in range(2):
            mean[k] = np.average(x, weights=share[:, k])
            var[k] = np.average((x - mean[k]) ** 2, weights=share[:, k])
    return weight, mean, var


@example(np.arange(25) * 0.5 + normal(318, 25), 0.5)
def kalman_track(measurements, dt):
    f = np.array([[1, dt], [0, 1]])
    h = np.array([[1.0, 0.0]])
    q, r = 0.01 * np.eye(2), np.array([[1.0]])
    x, p = np.zeros((2, 1)), np.diag([10.0, 10.0])
    estimates = []
    for z in measurements:
        x = f @ x
        p = f @ p @ f.T + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
        x = x + gain @ (z - h @ x)
        p = (np.eye(2) - gain @ h) @ p
        estimates.append(x.flatten())
    return np.vstack(estimates), np.trace(p)


@example(stochastic(319, 3), stochastic(320, 3, 3), stochastic(321, 3, 4), integers(322, 12, high=4))
def viterbi(initial, transition, emission, observed):
    score = np.log(initial) + np.log(emission[:, observed[0]])
    back = np.zeros((len(observed), len(initial)), dtype=np.intp)
    for t in range(1, len(observed)):
        candidates = score[:, None] + np.log(transition)
        back[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + np.log(emission[:, observed[t]])
    path = [int(score.argmax())]
    for pointers in back[:0:-1]:
        path.append(int(pointers[path[-1]]))
    return np.array(path[::-1]), score.max()


@example(normal(323, 60, scale=0.02))
def portfolio_risk(returns, window=10):
    wealth = np.cumprod(1 + returns)
    drawdown = 1 - wealth / np.maximum.accumulate(wealth)
    sums = np.cumsum(np.insert(np.log1p(returns), 0, 0.0))
    rolling = np.expm1(sums[window:] - sums[:-window])
    return drawdown.max(), rolling, np.sqrt(252) * returns.mean() / returns.std(ddof=1)


def accelerations(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    inverse_cube = (np.sum(offset**2, axis=-1) + SOFTENING**2) ** -1.5
    return np.einsum("ijk,ij,j->ik", offset, inverse_cube, mass)


@example(normal(324, 8, 3), normal(325, 8, 3, scale=0.3), uniform(326, 8, low=0.5), 0.01, 15)
def nbody_leapfrog(position, velocity, mass, dt, steps):
    a = accelerations(position, mass)
    for _ in range(steps):
        velocity += 0.5 * dt * a
        position += dt * velocity
        a = accelerations(position, mass)
        velocity += 0.5 * dt * a
    return (mass[:, None] * np.cross(position, velocity)).sum(axis=0)


class Ball:
    def __init__(self, position, velocity):
        self.position = position
        self.velocity = velocity


@example(20.0, 40.0)
def projectile_with_drag(speed, degrees, drag=0.02, dt=0.02):
    angle = np.radians(degrees)
    ball = Ball(np.zeros(2), speed * np.array([np.cos(angle), np.sin(angle)]))
    t = apex = 0.0
    while ball.position[1] >= 0:
        pull = np.array([0, -GRAVITY]) - drag * np.linalg.norm(ball.velocity) * ball.velocity
        ball.velocity += pull * dt
        ball.position += ball.velocity * dt
        apex = max(apex, ball.position[1])
        t += dt
    return ball.position[0], apex, t


@example(1.3 * np.indices((3, 4)).reshape(2, -1).T + normal(327, 12, 2, scale=0.05), 5.2)
def lennard_jones(position, box, cutoff=2.5):
    force = np.zeros_like(position)
    energy = 0
    for i in range(len(position) - 1):
        for j in range(i + 1, len(position)):
            d = position[i] - position[j]
            d -= box * np.rint(d / box)
            r2 = d @ d
            if r2 < cutoff**2:
                s6 = 1 / r2**3
                energy += 4 * s6 * (s6 - 1)
                pair = 24 * s6 * (2 * s6 - 1) / r2 * d
                force[i] += pair
                force[j] -= pair
    return energy, force


@example(2 * integers(328, 8, 8, high=2, dtype=np.int8) - 1, uniform(329, 3, 8, 8), 0.4)
def ising_sweeps(spins, draws, beta):
    n = len(spins)
    for draw in draws:
        for i, j in np.ndindex(spins.shape):
            field = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
            cost = 2 * spins[i, j] * field
            if cost <= 0 or draw[i, j] < np.exp(-beta * cost):
                spins[i, j] *= -1
    return spins.mean()


@example(np.linspace(-8, 8, 64, endpoint=False), 1.5, 0.02, 20)
def split_step_wave_packet(x, momentum, dt, steps):
    dx = x[1] - x[0]
    psi = np.exp(-((x + 1) ** 2) + 1j * momentum * x)
    psi /= np.sqrt(np.vdot(psi, psi).real * dx)
    k = 2 * np.pi * np.fft.fftfreq(len(x), dx)
    kick, drift = np.exp(-0.25j * dt * x**2), np.exp(-0.5j * dt * k**2)
    for _ in range(steps):
        psi = kick * np.fft.ifft(drift * np.fft.fft(kick * psi))
    return psi, np.sum(x * abs(psi) ** 2) * dx


@example(normal32(330, 14, 14, scale=0.1), 0.5, 12)
def vibrating_membrane(u, courant, steps):
    previous = u.copy()
    for _ in range(steps):
        laplacian = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        laplacian -= 4 * u
        previous, u = u, 2 * u - previous + courant**2 * laplacian
        u[[0, -1], :] = 0
        u[:, [0, -1]] = 0
    return u


@example([(1.0, -0.53, 0.11), (-1.0, 0.47, -0.21), (0.5, 0.09, 0.71)])
def electric_field(charges):
    x, y = np.mgrid[-1:1:12j, -1:1:12j]
    potential = np.zeros_like(x)
    for q, cx, cy in charges:
        potential += q / np.sqrt((x - cx) ** 2 + (y - cy) ** 2 + SOFTENING**2)
    dv_dx, dv_dy = np.gradient(potential, 2 / 11)
    return potential, np.stack([-dv_dx, -dv_dy], axis=-1)
