import numpy as np
import pytest

from irregular import checked, values
from python_cases import function_from

ARCH = "softhier-4x4"


def by_slices(x, cos, sin):
    y = np.empty_like(x)
    y[..., 0::2] = x[..., 0::2] * cos - x[..., 1::2] * sin
    y[..., 1::2] = x[..., 0::2] * sin + x[..., 1::2] * cos
    return y


def by_stacking(x, cos, sin):
    a, b = x[..., 0::2], x[..., 1::2]
    return np.stack([a * cos - b * sin, a * sin + b * cos], axis=-1).reshape(x.shape)


def by_halves(x, cos, sin):
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


@pytest.mark.parametrize("rope", [by_slices, by_stacking, by_halves])
def test_a_rotation_reads_and_writes_each_element_once(rope):
    x, cos, sin = values(5, 48, 64), values(48, 32), values(48, 32, scale=0.5)
    report = checked(rope, x, cos, sin, arch=ARCH)
    assert report.hbm_write_bytes == x.nbytes
    assert report.hbm_read_bytes < 1.1 * x.nbytes + len(x) * (cos.nbytes + sin.nbytes)


def drawn_assignments(seed):
    """To every second, third or fourth element of x, from its own elements and from y's."""
    random = np.random.default_rng(seed)
    step, count = random.integers(2, 5), 40

    def part(name):
        start = random.integers(2 * step)
        return f"{name}[:, {start}:{start + step * (count - 1) + 1}:{step}]"

    lines = [
        f"    {part('x')} {random.choice(['=', '+='])} {part(random.choice(['x', 'y']))} * 2 - {part('y')}"
        for _ in range(random.integers(1, 5))
    ]
    return "\n".join(["def f(x, y):", *lines]), step * (count + 1) + random.integers(step)


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(6, 40))])
def test_strided_assignments_mean_what_numpy_does(seed):
    source, width = drawn_assignments(seed)
    checked(function_from(source), values(30, width), values(30, width, scale=3), arch=ARCH)
