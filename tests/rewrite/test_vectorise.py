import math

import numpy as np
import pytest

import zymase as zy
from tests.ir_support import native_ir, ops_in_loops
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from zymase.ir import ops
from zymase.rewrite import vectorise


def squared_differences(x):
    total = 1.0
    for i in range(1, len(x)):
        for j in range(x.shape[1]):
            total -= (x[i, j] - x[i - 1, j]) ** 2
    return total


def roots_by_newton(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        target, root, steps = 1.01 + x[i, 0], 1.0, 0
        while abs(root * root - target) > 1e-13:
            root, steps = 0.5 * (root + target / root), steps + 1
        out[i] = root * (steps > 0)
    return np.sum(out * x[:, 1])


def filters_each_row(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        state = np.zeros(x.shape[1])
        for j in range(1, x.shape[1]):
            state[j] = np.tanh(state[j - 1] + x[i, j])
        y[len(x) - 1 - i] = state * x[i]
    return np.sum(y * x)


def logs_of_the_positive(x):
    total = 0.0
    for i in range(len(x)):
        if x[i, 2] > 0:
            total += i * np.log(x[i, 2])
    return total


def adds_into_common_bins(x):
    bins = np.zeros(3)
    for i in range(len(x)):
        for j in range(3):
            bins[j] += x[i, j] * x[i, j + 1]
    return np.sum(bins**2)


def triangular_products(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(i):
            out[j] += np.sin(x[i, 0] * x[j, 1])
    return np.sum(out**2)


def recurrence(x):
    y = x[:, 0].copy()
    for i in range(1, len(y)):
        y[i] = np.sin(y[i - 1] + y[i])
    return np.sum(y)


def reads_its_sum(x):
    total, out = 0.0, np.zeros(len(x))
    for i in range(len(x)):
        total += x[i, 0]
        out[i] = np.sin(total)
    return np.sum(out)


def scales_its_sum(x):
    total = 0.0
    for i in range(len(x)):
        total = np.sin(x[i, 0]) - total
    return total


def last_write_wins(x):
    out = np.zeros(20)
    for i in range(len(x)):
        out[i // 2] = np.sin(x[i, 0])
        out[19] = x[i, 1]
    return np.sum(out**2)


def eliminates(x):
    y = x.copy()
    for k in range(3):
        for i in range(k + 1, len(y)):
            for j in range(k + 1, y.shape[1]):
                y[i, j] -= y[i, k] * y[k, j]
    return np.sum(y**2)


def substitutes(x):
    y = x[:, 0].copy()
    for i in range(len(y)):
        for j in range(i):
            y[i] -= 0.1 * x[j, 1] * y[j]
    return np.sum(y**2)


def normalises_rows(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = np.exp(y[i]) * np.sin(np.sum(y[i] * y[0]))
    return np.sum(y * x)


def multiplies_rows(x):
    y, weights = np.zeros((len(x), 4)), x[:4, :3]
    for i in range(len(x)):
        block = x[i, :4].reshape(2, 2)
        y[i] = np.sin(x[i, :3] @ weights.T + weights @ x[i, 1:4]) + (block @ block.T @ weights[:2, :2]).reshape(4)
    return np.sum(y**2)


def upwind(x):
    y, total = x[:, 1].copy(), np.zeros(2)
    for i in range(1, len(x) - 1):
        if x[i, 0] > 0:
            y[i] = np.sin(y[i]) * (x[i, 0] - x[i - 1, 0])
            if x[i, 2] > 0:
                total[0] += np.sin(math.sqrt(x[i, 2])) * y[i]
        elif x[i, 3] > 0:
            for k in range(2):
                total[k] -= x[i + 1, k] * y[i]
            y[i] += x[i + 1, 0]
    return np.sum(y**2) + np.sum(total**2)


def guards_its_read(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        if i < len(x) - 3:
            y[i] = np.sin(x[i + 3, 0])
    return np.sum(y**2)


def checked_roots(x):
    total = 0.0
    for i in range(len(x)):
        total += math.sin(math.sqrt(1.0 + x[i, 0]))
    return total


def reads_a_row_that_it_writes(x):
    y = x[:, 0].copy()
    for i in range(len(y)):
        y[i] += np.sin(y[20])
    return np.sum(y**2)


def adds_beside_what_it_reads(x):
    y = x[:, 0].copy()
    for i in range(len(y) - 1):
        y[i + 1] += np.sin(y[i])
    return np.sum(y**2)


INDEPENDENT = [squared_differences, roots_by_newton, filters_each_row, logs_of_the_positive, adds_into_common_bins]
INDEPENDENT += [eliminates, substitutes, normalises_rows, multiplies_rows, upwind, checked_roots]
DEPENDENT = [recurrence, reads_its_sum, scales_its_sum, last_write_wins]
DEPENDENT += [reads_a_row_that_it_writes, adds_beside_what_it_reads, guards_its_read]


def has_scalar_arithmetic_in_inner_loop(block):
    loops = [op.regions[0] for op in block.walk() if op.definition in ops.LOOPS]
    inner = [op for body in loops if not ops_in_loops(body) for op in body.walk()]
    return any(
        op.definition in (ops.SIN, ops.MUL, ops.TANH) and op.result.type == (np.dtype(float), ()) for op in inner
    )


@pytest.mark.parametrize("function", INDEPENDENT + DEPENDENT)
def test_only_independent_iterations_become_arrays(function):
    assert has_scalar_arithmetic_in_inner_loop(native_ir(zy.jit(function), wave(29, 14))) == (function in DEPENDENT)


@pytest.mark.parametrize("function", [*INDEPENDENT, triangular_products, *DEPENDENT])
@pytest.mark.parametrize("most_lanes", [12, 4096], ids=["in uneven chunks", "all at once"])
def test_values_and_derivatives_are_kept(function, most_lanes, monkeypatch):
    monkeypatch.setattr(vectorise, "_MOST_LANES", most_lanes)
    monkeypatch.setattr(vectorise, "_MOST_MASKED_LANES", most_lanes)
    assert_like_numpy(function, (wave(29, 14),))
    assert_right_derivatives(
        function, (wave(29, 4 if function is not squared_differences else 13),), backends=["native"]
    )


def test_a_check_in_lanes_reports_the_first_iteration_that_fails():
    def whole_parts(x):
        total = 0
        for i in range(len(x)):
            total += np.int64(np.int8(int(np.exp(x[i]))))
        return total

    x = wave(40)
    assert_like_numpy(whole_parts, (x,))
    x[[17, 30]] = 5, 6
    with pytest.raises(OverflowError, match="148"):
        zy.jit(whole_parts)(x)
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        zy.jit(checked_roots)(2 * wave(29, 3))


def test_a_run_time_count_of_trips_may_be_zero_or_negative():
    def sines(x, n):
        total = np.float64(0)
        for i in range(n):
            total += np.sin(x[i]) * x[40 - n]
        return total

    assert_like_numpy(sines, *[(wave(40), n) for n in (40, 13, 1, 0, -50)])


def test_a_sum_of_half_floats_stalls_as_it_does_in_python():
    def added(x):
        total = np.float16(0)
        for i in range(len(x)):
            total += x[i]
        return total

    assert_like_numpy(added, (np.ones(5000, np.float16),), backends=["native"])


def test_writes_that_interleave_or_keep_their_distance_run_in_lanes():
    def spread(x, gap):
        out, y = np.zeros(2 * 20), x.copy()
        for i in range(20):
            out[2 * i], out[2 * i + 1] = np.sin(x[i]), x[i]
            y[i + len(gap)] = np.cos(y[i])
        return out, y

    assert_like_numpy(spread, (wave(40), np.zeros(20)), (wave(40), np.zeros(19)))
    assert not ops_in_loops(native_ir(zy.jit(spread), wave(40), np.zeros(20)))
