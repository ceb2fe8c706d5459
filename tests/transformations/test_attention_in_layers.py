"""Attention among the kernels that stand around it in a layer."""

import numpy as np
import pytest

import softhier

from irregular import assert_as_numpy, softmax, values


def rotated(x, cos, sin):
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def rotated_attention(q, k, v, cos, sin):
    k, v = (np.repeat(own, len(q) // len(k), axis=0) for own in (rotated(k, cos, sin), v))
    return softmax(rotated(q, cos, sin) @ k.swapaxes(1, 2) / 8) @ v


@pytest.mark.thorough
@pytest.mark.parametrize("groups", [2, 4])
def test_the_scores_of_rotated_queries_and_keys_stay_in_l1(groups):
    q, k, cos = values(4, 512, 64), values(groups, 512, 64), values(512, 32)
    report = assert_as_numpy(rotated_attention, softhier.compile(rotated_attention), q, k, -k, cos, cos[::-1].copy())
    assert report.hbm_write_bytes <= 2 * q.nbytes + k.nbytes < 4 * 512 * 512 * q.itemsize


@pytest.mark.thorough
def test_other_kernels_do_not_decide_against_the_running_form():
    def alone(q, k, v, w):
        return softmax(q @ k.T) @ v

    def in_a_layer(q, k, v, w):
        return np.tanh(alone(q, k, v, w) @ w) @ w.T

    arguments = values(512, 64), values(4096, 64, scale=0.5), values(4096, 64), values(64, 32768, scale=0.01)
    for function in (alone, in_a_layer):
        report = assert_as_numpy(function, softhier.compile(function), *arguments)
        assert any("fading" in kernel.name for kernel in report.kernels)
