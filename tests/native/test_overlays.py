import numpy as np
import pytest

import zymase as zy
from tests.ir_support import count, native_ir, ops_in_loops
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from zymase.ir import ops
from zymase.native.own_ops import OVERLAY


def smooth_in_place(x):
    u = x.copy()
    for _ in range(3):
        u[1:-1, 2:] += 0.1 * (u[:-2, 2:] + u[2:, 1:-1] * u[1:-1, :-2])
    return np.sum(u * u[::-1])


def periodic(x):
    return np.sum(np.sin(np.roll(x, 1, 0) + np.roll(x, -2, 1) * np.roll(x, (5, 1), (0, 1))[::-1, ::-1]) * x)


def joined_then_cut(x):
    wide = np.concatenate([x, np.cos(x[:, :3]), x[:, ::-2]], axis=1)
    return np.sum(wide[1:, 2::3] ** 2) + np.sum(wide.T[4:] * wide.T[:-4]) + wide[3, 12]


def read_at_run_time_places(x):
    framed, total = np.zeros((12, 13)), 0.0
    framed[1:-1, 1:-1] = x
    for k in range(11):
        total += np.sum(framed[k, k:] ** 2) * framed[k + 1, 12 - k]
    return total


@pytest.mark.parametrize("function", [smooth_in_place, periodic, joined_then_cut, read_at_run_time_places])
def test_overlays_keep_values_and_derivatives(function):
    assert count(native_ir(zy.grad(function), wave(10, 11)), OVERLAY)
    assert_like_numpy(function, (wave(10, 11),), backends=["native"])
    assert_right_derivatives(function, (wave(10, 11),), backends=["native"])


def test_the_adjoint_of_a_stencil_gathers():
    inner = ops_in_loops(native_ir(zy.grad(smooth_in_place), wave(20, 20)))
    assert ops.ACCUMULATE not in {op.definition for op in inner}


def test_elements_outside_the_window_keep_the_sign_of_zero():
    def add_inside(x):
        x[1:] += x[:-1]
        return np.signbit(x)

    assert_like_numpy(add_inside, (np.full(100, -0.0),), backends=["native"])
