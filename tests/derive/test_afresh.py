"""Loops that carry no state, whose reverse sweep runs each trip again. Here any tape is large enough for that."""

import numpy as np
import pytest

import zymase as zy
from tests.derive.test_apportion import peak_bytes
from tests.support import assert_right_derivatives, finite_differences, wave
from zymase.derive.checkpointing import afresh
from zymase.derive.sweeps import reverse


@pytest.fixture
def reversals(monkeypatch):
    loops, each_trip = [], reverse._ReplayedReversal._each_trip_afresh
    monkeypatch.setattr(afresh, "_LEAST_BYTES", 0)
    monkeypatch.setattr(
        reverse._ReplayedReversal,
        "_each_trip_afresh",
        lambda self, trips: loops.append(self) or each_trip(self, trips),
    )
    return loops


def settle(row):
    v, change = row, 1.0
    while change > 1e-12:
        following = row + 0.3 * np.sin(v[::-1])
        v, change = following, np.abs(following - v).max()
    return v


def summed(a, n):
    total = 0.0
    for i in range(n):
        total += settle(a[i % len(a)] * np.cos(i))[0] ** 2
    return total


def stored(a, n):
    out = np.ones_like(a)
    for i in range(min(n, len(a))):
        if a[i, 0] > 0:
            out[i] = settle(a[i][a[i] > -0.7]).sum()
    return np.sum(np.sin(out) * a)


def chained(a, n):
    row = a[0]
    for i in range(n):
        row = settle(row * a[i % len(a)])
    return row.sum()


@pytest.mark.parametrize(("function", "is_afresh"), [(summed, True), (stored, True), (chained, False)])
def test_gradients(function, is_afresh, reversals):
    assert_right_derivatives(function, *((wave(4, 3), n) for n in (5, 0, -1)))
    assert bool(reversals) == is_afresh


@pytest.mark.parametrize("options", [{"memory": 400}, {"memory": "1MB"}, {"backend": "xla"}])
def test_with_options(options, reversals):
    a = wave(4, 3)
    np.testing.assert_allclose(zy.grad(summed, **options)(a, 5), finite_differences(summed, a, 5), rtol=1e-5, atol=1e-7)
    assert reversals


def test_second_derivatives_and_batches(reversals):
    a, direction, gradient = wave(2, 3), wave(2, 3, phase=1.0), zy.grad(summed)
    assert_right_derivatives(lambda x, n: np.sum(gradient(x, n) * direction), (a, 3), backends=["interpreter"])
    batch = zy.vmap(gradient, in_axes=(0, None))(np.stack([a, direction]), 3)
    np.testing.assert_allclose(batch, [gradient(a, 3), gradient(direction, 3)])


def test_memory_does_not_grow_with_the_count_of_trips():
    gradient, a = zy.grad(summed, backend="native"), wave(4, 500)
    gradient(a, 4)
    assert peak_bytes(lambda: gradient(a, 400))[1] < 400 * a[0].nbytes
