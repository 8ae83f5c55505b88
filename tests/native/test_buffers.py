"""Updates in place must never change what an earlier read sees."""

import numpy as np
import pytest

import zymase as zy
from tests.ir_support import copies_in_loops, native_ir
from tests.support import assert_like_numpy, wave
from zymase.native.plan.buffers import BufferPlan


def shifts_over_itself(x, y):
    x[1:] = x[:-1]
    x[:] = x[::-1] * 2
    x[2:] += x[:-2] * x[2:]


def adds_its_transpose(x, y):
    a = np.outer(x, y)
    for _ in range(2):
        a[1:, 1:] = (a[1:, 1:].T * 2 + a[1:, 1:]).T
        a[:-1, :-1] = np.sin(a[:-1, :-1].T).T
    return a


def keeps_what_it_read(x, y):
    before = x[:3] * 2
    x[1] = 9.0
    return before + x[:3]


def swaps_two_rows(x, y):
    grid = x.reshape(2, -1)
    for _ in range(3):
        top = grid[0].copy()
        grid[0] = grid[1] + 1
        grid[1] = top


def trades_contents(x, y):
    old = x.copy()
    x[:] = y
    y[:] = old
    x[0] = 0.0


def writes_under_a_branch(x, y):
    for k in range(len(x)):
        doubled = 2 * x
        if y[k] > 0:
            x[k] = doubled[k - 1]
        y[k] = doubled[k]


def returns_one_array_twice(x, y):
    z = x + y
    w = z.copy()
    w[0] = 1.0
    return z, w, z.copy()


def scatters_from_itself(x, y):
    order = np.arange(len(x))[::-1]
    x[order] = x + 1
    np.add.at(y, order // 2, y)


def rotates_three(x, y):
    a, b, c = x.copy(), y.copy(), x * y
    for k in range(5):
        a[k % 3] += b[0]
        a, b, c = b, c, a
    return a, b, c


@pytest.mark.parametrize("size", [4, 40], ids=["on the stack", "in the arena"])
@pytest.mark.parametrize(
    "function",
    [
        shifts_over_itself,
        adds_its_transpose,
        keeps_what_it_read,
        swaps_two_rows,
        trades_contents,
        writes_under_a_branch,
        returns_one_array_twice,
        scatters_from_itself,
        rotates_three,
    ],
)
def test_writes_match_numpy(function, size):
    assert_like_numpy(function, *[(wave(size, phase=p), wave(size, phase=p + 1)) for p in (0, 2)], backends=["native"])


def test_the_gradient_does_not_copy_a_growing_list():
    def history(x):
        kept = [x[0]]
        for k in range(1, len(x)):
            kept.append(np.sin(kept[-1] * x[k]))
        return np.sum(np.array(kept))

    assert copies_in_loops(native_ir(zy.grad(history), wave(30))) == []


@pytest.mark.parametrize("transform", [zy.jit, zy.grad])
def test_conditional_and_reshaped_updates_stay_in_place(transform):
    def sparse_updates(x):
        y = x.copy()
        for k in range(1, 6):
            if y[k] > 0:
                y[k] *= y[k - 1]
            y.reshape(6, 6)[k, k] *= y[k]
        return np.sum(y)

    assert copies_in_loops(native_ir(transform(sparse_updates), wave(36))) == []


def leapfrog(old, u):
    for _ in range(3):
        new = np.zeros_like(u)
        new[1:-1] = u[2:] + u[:-2] - old[1:-1]
        old, u = u, new
    return u


def shifts_and_reverses(old, u):
    for _ in range(3):
        old, u = old + old[::-1], np.roll(u, 1) * u
    return old, u


@pytest.mark.parametrize("function", [leapfrog, shifts_and_reverses])
def test_a_result_is_written_over_a_spent_array_only_if_that_is_read_in_step(function):
    args = wave(101), wave(101, phase=1)
    assert bool(BufferPlan(native_ir(zy.jit(function), *args)).reuses) == (function is leapfrog)
    assert_like_numpy(function, args, backends=["native"])
