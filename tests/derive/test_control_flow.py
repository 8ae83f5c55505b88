"""Reverse mode through loops and branches: what is saved, what is undone, and derivatives of those."""

import tracemalloc

import numpy as np
import pytest

import zymase as zy
from tests.ir_support import native_ir
from tests.support import assert_right_derivatives, finite_differences, wave
from zymase.ir import ops


def overwritten_elements(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = np.sin(y[i] * y[i - 1])
        y[0] *= y[i] + 1
    return y @ y


def triangular_slices(x):
    A = np.outer(x[:5], x[5:10]) + 2 * np.eye(5)
    for i in range(5):
        for j in range(i):
            A[i, j] = (A[i, j] - A[i, :j] @ A[j, :j]) / A[j, j]
        A[i, i:] = 2 + np.sin(A[i, i:] * A[:i, i].sum())
    return A.sum()


def writes_under_branches(x):
    y = x.copy()
    for i in range(len(y)):
        if y[i] > y[i - 1]:
            y[i - 2] = y[i] * y[i - 1]
        elif y[i] < -0.3:
            y[i // 2 : i] *= y[i]
    return np.sin(y).sum()


def writes_through_a_reshape(x):
    y = x.copy()
    for i in range(4):
        y.reshape(4, 5)[i] *= np.cos(y[i::4])
    return y @ x


def repeated_positions(x):
    y, positions = x.copy(), np.array([1, 4, 1, 0])
    for i in range(6):
        y[positions + i] = np.sin(y[i : i + 4] * y[i + 3])
        np.add.at(y, positions, y[:4] ** 2 / 9)
    return y @ x


def trips_that_the_data_decides(x):
    total = 0.0
    for item in x[:6]:
        while abs(item) > 0.05:
            item = item * np.cos(total) / 2
        total += item
    return total


def early_exits(x):
    y = x.copy()
    for i in range(len(y)):
        if y[i] < -0.5:
            continue
        y[i] = y[i] * y[i - 1] + 0.1
        if y[i] > 0.5:
            return y[:i] @ y[:i]
    return y.prod()


def masks_of_changing_size(x):
    y = x.copy()
    for i in range(4):
        kept = y[y > i / 7 - 0.33]
        y[: len(kept)] = np.sin(kept * kept[0])
    return y @ x


def shrinking_vector(x):
    while len(x) > 2:
        x = np.sin(2 * x[x > x.mean()])
    return x @ x


def list_read_as_it_grows(x):
    items = [x[0], x[1]]
    while len(items) < 9 and abs(items[-1]) > 1e-3:
        items.append(np.sin(items[-1] * items[len(items) // 2] + x[len(items)]))
    return np.sum(np.array(items) ** 2)


def lists_made_in_a_loop(x):
    total = 0.0
    for i in range(4):
        rows = [x[:3]]
        for j in range(i):
            rows.append(np.sin(rows[-1] * x[j] + total))
        total += np.prod(np.array(rows) + 1) / 9
    return total


def list_read_backwards(x):
    items = [x[0]]
    while len(items) < 9 and abs(items[-1]) > 1e-3:
        items.append(np.sin(items[-1] + x[len(items)]))
    return np.sum(np.array(items[::-2]) ** 2)


def extent_that_is_negative_outside_its_branch(x):
    total, size = x[0], int(x[0] * 10) - 9
    for i in range(3):
        if size > 0:
            y = np.ones(size)
            for _ in range(3):
                y = np.sin(y + total)
            total += y.sum()
        total *= x[i]
    return total


def few_elements_of_rows_and_columns(x):
    A, places = np.outer(x, np.cos(x)), np.array([3, 0, 3])
    for i in range(4):
        A[i, places + i] = np.sin(A[i + 1, ::-1][places])
        A[:, places[:2] + i] *= A[2:, places[:2]].sum() / 9
    return np.sum(A * A)


PROGRAMS = [
    overwritten_elements,
    triangular_slices,
    writes_under_branches,
    writes_through_a_reshape,
    repeated_positions,
    trips_that_the_data_decides,
    early_exits,
    masks_of_changing_size,
    shrinking_vector,
    list_read_as_it_grows,
    lists_made_in_a_loop,
    list_read_backwards,
    extent_that_is_negative_outside_its_branch,
    few_elements_of_rows_and_columns,
]


@pytest.mark.parametrize("function", PROGRAMS)
def test_first_derivatives(function):
    assert_right_derivatives(function, (wave(20),), (wave(20, phase=2.0),))


@pytest.mark.parametrize("function", PROGRAMS)
def test_second_derivatives_in_both_orders(function):
    gradient, x, direction = zy.grad(function, backend="interpreter"), wave(20), wave(20, phase=1.0)

    def both(x):
        return zy.jvp(gradient, (x,), (direction,))[1], zy.grad(lambda y: gradient(y) @ direction)(x)

    want = finite_differences(lambda y: gradient(y) @ direction, x)
    np.testing.assert_allclose(zy.jit(both, backend="interpreter")(x), [want, want], rtol=1e-5, atol=1e-6)


def test_pullback_of_a_loop_can_be_called_twice(backend):
    x = wave(20)
    _, pullback = zy.vjp(overwritten_elements, x, backend=backend)
    want = finite_differences(overwritten_elements, x)
    for seed in (1.0, -2.0):
        np.testing.assert_allclose(pullback(seed)[0], seed * want, rtol=1e-5, atol=1e-8)


def test_undoing_writes_saves_no_copy_of_the_array():
    def sweep(x):
        y = x.copy()
        for i in range(len(y)):
            y[i] = np.sin(y @ y)
        return y.sum()

    x, gradient = wave(400) / 400, zy.grad(sweep, backend="interpreter")
    gradient(x)
    tracemalloc.start()
    try:
        gradient(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(x) * x.nbytes / 5


def test_a_few_elements_of_a_row_cost_no_array_of_its_size_on_each_trip():
    def sweep(A, places):
        for i in range(len(A)):
            A[i, places] = np.sin(A[i - 1, places] * A[:, places].sum())
        return A.sum()

    function = native_ir(zy.grad(sweep), wave(9, 500), np.array([3, 0, 3]))
    inner = (op for loop in function.ops for body in loop.regions for op in body.walk() if not op.regions)
    assert not [op for op in inner if op.definition not in ops.WRITES and any(500 in x.shape for x in op.results)]


def test_function_that_always_raises_still_makes_its_checks():
    def fails(x, k):
        assert x[k] > 0, "first"
        raise ValueError("second")

    gradient = zy.grad(fails, backend="interpreter")
    for k, error in ((0, ValueError), (2, AssertionError), (9, IndexError)):
        with pytest.raises(error):
            gradient(wave(4), k)


def test_both_sides_of_a_branch_may_raise_under_a_derivative():
    def fails(x):
        if x[0] > 0:
            raise ValueError("positive")
        raise KeyError("negative")

    gradient = zy.grad(fails, backend="interpreter")
    for sign, error in ((1, ValueError), (-1, KeyError)):
        with pytest.raises(error):
            gradient(sign * wave(4))
