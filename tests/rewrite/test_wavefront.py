import random

import numpy as np
import pytest

import zymase as zy
from tests.fuzz.checks import load
from tests.ir_support import native_ir, ops_in_loops
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from zymase.ir import ops
from zymase.rewrite import wavefront


def relaxation(f):
    u, change = np.zeros_like(f), 0.0
    for sweep in range(2):
        for i in range(1, len(f) - 1):
            for j in range(1, f.shape[1] - 1):
                step = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + f[i, j]) - u[i, j]
                u[i, j] += (1.2 + 0.1 * sweep) * step
                change += step * step
    return np.sum(u * f) + change


def nine_points(f):
    u = f.copy()
    for i in range(1, len(f) - 1):
        for j in range(1, f.shape[1] - 1):
            u[i, j] = 0.3 * (u[i - 1, j + 1] + u[i, j - 1] * u[i + 1, j - 1] + f[i + 1, j + 1])
    return np.sum(u * f)


def backwards_in_two_tables(f):
    a, b = f.copy(), f * f
    for i in range(len(f) - 2, -1, -1):
        for j in range(f.shape[1] - 2, 0, -1):
            a[i, j] = np.tanh(b[i, j + 1] + a[i + 1, j] * f[i, 0]) + f[1, j] * i
            b[i, j] = 0.5 * a[i, j + 1] - 0.1 * j * b[i + 1, j + 1]
    return np.sum(a * b)


def reads_far_ahead(f):
    u = f.copy()
    for i in range(1, len(f)):
        for j in range(1, f.shape[1] - 3):
            u[i, j] = 0.5 * (u[i - 1, j + 3] + u[i, j - 1])
    return np.sum(u * f)


def reads_its_transpose(f):
    u = f.copy()
    for i in range(1, len(f)):
        for j in range(1, len(f)):
            u[i, j] = 0.3 * (u[j, i] + u[i, j - 1] + u[i - 1, j])
    return np.sum(u * f)


def carries_a_scalar(f):
    u, last = f.copy(), 0.0
    for i in range(1, len(f)):
        for j in range(1, f.shape[1]):
            last = last + 0.1 * (u[i, j - 1] + u[i - 1, j])
            u[i, j] = np.sin(last)
    return np.sum(u * f)


def triangle(f):
    u = f.copy()
    for i in range(1, len(f)):
        for j in range(1, i):
            u[i, j] = 0.5 * (u[i, j - 1] + u[i - 1, j])
    return np.sum(u * f)


SKEWED = [relaxation, nine_points, backwards_in_two_tables]
LEFT_ALONE = [reads_far_ahead, reads_its_transpose, carries_a_scalar, triangle]


@pytest.mark.parametrize("function", SKEWED + LEFT_ALONE)
def test_only_a_recurrence_between_neighbours_runs_by_diagonals(function):
    inner = ops_in_loops(native_ir(zy.jit(function), wave(64, 80)))
    writes_cells = any(op.definition in ops.WRITES and not op.operands[1].shape for op in inner)
    assert writes_cells == (function in LEFT_ALONE)
    assert_like_numpy(function, (wave(64, 80),), backends=["native"])


@pytest.mark.parametrize("function", SKEWED)
def test_derivatives_are_kept(function, monkeypatch):
    monkeypatch.setattr(wavefront, "_SHORTEST_SIDE", 2)
    assert_right_derivatives(function, (wave(7, 9),), backends=["native"])


def test_run_time_limits_may_be_short_or_empty(monkeypatch):
    def corner(f, n, m):
        u = f.copy()
        for i in range(1, min(n, 40)):
            for j in range(1, min(m, 49)):
                u[i, j] = 0.5 * (u[i - 1, j + 1] + u[i, j - 1])
        return u

    monkeypatch.setattr(wavefront, "_SHORTEST_SIDE", 2)
    monkeypatch.setattr(wavefront, "_MOST_GROWTH", 100)
    assert any(x.shape == (128, 40) for op in native_ir(zy.jit(corner), wave(40, 50), 3, 3).walk() for x in op.results)
    limits = (40, 49), (2, 30), (30, 2), (1, 9), (9, 1), (-3, 20), (20, -3), (17, 5)
    assert_like_numpy(corner, *[(wave(40, 50), n, m) for n, m in limits])


def random_recurrence(seed):
    """Write sweeps over a grid, in any directions, whose cells read and write their neighbours in two tables."""
    pick = random.Random(seed).choice

    def cell(names):
        return f"{pick(names)}[i + {pick([0, 0, 1, -1, 2, -2])}, j + {pick([0, 0, 1, -1, 2, -2])}]"

    def steps(size):
        return pick([f"2, {size - 2}", f"{size - 3}, 1, -1", f"2, min(n, {size - 2})"])

    def statement():
        value = f"({cell('uv')} - {cell('uvf')} + x[{pick('ij')}]) // 2"
        return pick([f"{cell('uv')} = {value}", f"{cell('uv')} += {value}", f"total += {value}"])

    return f"""
def program(u, v, f, x, n):
    total = x[0]
    for _ in range({pick([1, 2, "n // 5"])}):
        for i in range({steps(21)}):
            for j in range({steps(32)}):
                u[i, j] = (u[i + {pick([1, -1])}, j] + u[i, j + {pick([1, -1])}] + {cell("uvf")}) // 3
                {statement()}
    return total
"""


@pytest.mark.parametrize("seed", range(5))
def test_a_random_recurrence_keeps_its_order(seed, monkeypatch):
    monkeypatch.setattr(wavefront, "_SHORTEST_SIDE", 2)
    monkeypatch.setattr(wavefront, "_STEEPEST", 5)
    monkeypatch.setattr(wavefront, "_MOST_GROWTH", 100)
    tables = [(999 * wave(*shape, phase=k)).astype(np.int32) for k, shape in enumerate([(21, 32)] * 3 + [(32,)])]
    program = load(random_recurrence(seed)).program
    assert_like_numpy(program, *[(*tables, n) for n in (40, 11, 0)], backends=["native"])


def test_a_sum_of_half_floats_keeps_its_order():
    def sweep(u):
        total = np.float16(0)
        for i in range(1, len(u)):
            for j in range(1, len(u)):
                u[i, j] = max(u[i - 1, j], u[i, j - 1], u[i, j]) / 2
                total += np.float16(u[i, j])
        return total

    u = np.ones((40, 40))
    u[1, -1] = 4096  # From here on, the sum is too large to grow.
    assert_like_numpy(sweep, (u,), backends=["interpreter"])
