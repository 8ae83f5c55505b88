"""Derivatives taken inside compiled code, of whatever that code has at hand."""

import numpy as np

import zymase as zy
from tests.support import assert_like_numpy, assert_same, wave


def cubes(x):
    return np.sum(x**3)


def square_first(x):
    x[0] *= x[0]
    return x.sum()


def test_argument_may_be_a_view_of_run_time_shape(backend):
    def rows(A, gradient):
        for i in range(len(A)):
            A[i, : i + 1] = gradient(A[i, : i + 1])
        return A

    got = zy.jit(lambda A: rows(A, zy.grad(cubes)), backend=backend)(wave(4, 4))
    assert_same(got, rows(wave(4, 4), lambda x: 3 * x**2))


def test_write_to_a_view_reaches_its_base(backend):
    def columns(A):
        return np.array([zy.grad(square_first)(A[:, j]) for j in range(3)])

    A = wave(2, 3)
    assert_same(zy.jit(columns, backend=backend)(A), np.stack([2 * wave(2, 3)[0], np.ones(3)], axis=1))
    assert_same(A, wave(2, 3) ** [[2], [1]])


def test_text_and_lists_come_out_as_auxiliary_data():
    def report(x):
        status = "positive" if x[0] > 0 else "negative"
        return cubes(x), (status, f"{x[1]:.2f}", [(k, item) for k, item in enumerate(x) if item > 0])

    for x in (wave(4), -wave(4)):
        assert_same(zy.grad(report, has_aux=True, backend="interpreter")(x), (3 * x**2, report(x)[1]))


def test_descent_stays_in_a_rolled_loop():
    gradient = zy.grad(cubes)

    def descend(x):
        while x @ x > 0.1:
            x = x - 0.1 * gradient(x)
        return x

    assert_like_numpy(descend, (np.abs(wave(4)),))
