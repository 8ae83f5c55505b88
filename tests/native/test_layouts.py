import numpy as np
import pytest

import zymase as zy
from tests.ir_support import native_ir
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from zymase.native.plan import layouts
from zymase.native.plan.buffers import BufferPlan


def by_columns(a):
    u = a.copy()
    for _ in range(9):
        for j in range(1, a.shape[1]):
            u[:, j] = 0.5 * (u[:, j - 1] + u[:, j]) if j % 3 else u[:, j] * a[:, j]
    return u


def by_rows(a):
    u = a.copy()
    for i in range(1, len(a)):
        u[i] += 0.5 * u[i - 1]
    return u


def written_in_place(a):
    for _ in range(9):
        for j in range(1, a.shape[1]):
            a[:, j] += 0.1 * np.sin(a[:, j - 1])
    return a


def three_vectors(a):
    x, v = a[:, :3].copy(), a[:, 3:6].copy()
    for step in range(20):
        gaps = x[:, None] - x
        v -= 0.01 * np.sum(gaps * np.exp(-np.sum(gaps**2, axis=2))[..., None], axis=1)
        x = x + 0.1 * v if step % 2 else x - 0.05 * v
    return np.hstack([x, v]).reshape(-1, 2)


def columns_then_products(a):
    u = by_columns(a)
    return u @ u.T[:, : a.shape[1]] + np.sort(u, axis=0)


PROGRAMS = [by_columns, written_in_place, three_vectors, columns_then_products]


@pytest.mark.parametrize("function", [by_columns, three_vectors, by_rows])
def test_only_arrays_that_are_walked_across_their_rows_are_rearranged(function):
    assert bool(BufferPlan(native_ir(zy.jit(function), wave(60, 40))).layouts) == (function is not by_rows)


@pytest.mark.parametrize("function", PROGRAMS)
def test_values_are_kept(function):
    assert_like_numpy(function, (wave(60, 40),), backends=["native"])


@pytest.mark.parametrize("function", [by_columns, three_vectors])
def test_derivatives_are_kept(function, monkeypatch):
    monkeypatch.setattr(layouts, "_LEAST_SAVING", 0)
    assert_right_derivatives(lambda a: np.sum(function(a) ** 2), (wave(9, 6),), backends=["native"])
