"""What is taped, withheld and recomputed."""

import numpy as np
import pytest

import zymase as zy
from tests.derive.test_apportion import peak_bytes
from tests.ir_support import build_for, run
from tests.support import assert_right_derivatives, finite_differences, wave
from zymase.derive import forward, reverse
from zymase.derive.saving import prices
from zymase.ir import build


def swapped_and_read_under_a_branch(x, trips):
    a, b = x.copy(), 2 * x
    for k in range(trips):
        if a[k % 5] > 0:
            b[k % 7] = np.sin(a[k % 3]) * b[k % 4 + 2]
        a, b = b, a
    return a @ b


def rescaled_now_and_then(x, trips):
    y = x.copy()
    for k in range(trips):
        for j in range(k % 3):
            y[k % 5 + j] = np.sin(y[j] + y[7 - j])
        if k % (trips // 2) == 1:
            y = y / y.max()
    return y @ y


def matrix_rebuilt_now_and_then(x, trips):
    A = x.reshape(len(x) // 4, 4)
    v = A[0]
    for k in range(trips):
        if k % (trips // 2) == 1:
            A = np.sin(A + v)
        v = np.tanh(A.ravel().reshape(4, -1) @ A[:, 0] / len(A) + v * v)
    return v @ v


def linear_steps_measured_now_and_then(x, trips):
    u, misfit = x, 0.0
    for k in range(trips):
        u = 0.9 * u + 0.1 * np.roll(u, 1)
        if k % (trips // 2) == 1:
            misfit += np.sum((u - x) ** 2)
    return misfit


each_program = pytest.mark.parametrize(
    "function",
    [
        swapped_and_read_under_a_branch,
        rescaled_now_and_then,
        matrix_rebuilt_now_and_then,
        linear_steps_measured_now_and_then,
    ],
)


@each_program
def test_an_array_that_is_swapped_or_sometimes_replaced_is_not_taped_on_every_trip(function):
    x, gradient = wave(4000), zy.grad(lambda x: function(x, 100), backend="interpreter")
    gradient(x)
    assert peak_bytes(lambda: gradient(x))[1] < 30 * x.nbytes


@each_program
def test_derivatives_are_right_when_every_array_counts_as_large(function, monkeypatch):
    monkeypatch.setattr(prices, "_LARGE", 0)
    x, direction = wave(12), wave(12, phase=1.0)
    assert_right_derivatives(function, (x, 8))
    gradient = zy.grad(function, backend="interpreter", memory=1500)
    second = zy.grad(lambda y: gradient(y, 8) @ direction, backend="interpreter")(x)
    np.testing.assert_allclose(
        second, finite_differences(lambda y: gradient(y, 8) @ direction, x), rtol=1e-5, atol=1e-6
    )


def test_a_chain_longer_than_the_recursion_limit_is_recomputed():
    links = 600

    def trip(_, x):
        y = x
        for _ in range(links):
            y = build.add(y, 1)
            x = build.add(x, build.mul(y, y))
        return [x]

    function = build_for(lambda x: build.loop(1, [x], trip), np.float64(0.5))
    sweeps = reverse.split(forward.jvp(function, [0], [0]), 1, 1)
    _, *residuals = run(sweeps.forward, [0.5], "interpreter")
    want = 1 + sum(2 * (0.5 + k) for k in range(1, links + 1))
    np.testing.assert_allclose(run(sweeps.backward, [*residuals, 1.0], "interpreter"), [want])
