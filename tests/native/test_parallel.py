"""Loops and nests that are cut into tasks. Here the least of work makes a task, so that small programs are cut too."""

import copy
import random

import numpy as np
import pytest

import zymase as zy
from tests.fuzz.checks import load
from tests.native.random_nests import run_tasks_backwards
from tests.support import assert_like_numpy, assert_same, wave
from zymase.native.parallel import cuts, loops
from zymase.rewrite import vectorise

pytestmark = pytest.mark.usefixtures("tiny_tasks")


@pytest.fixture
def tiny_tasks(monkeypatch):
    monkeypatch.setattr(cuts, "_LEAST_WORK_OF_A_TASK", 1)
    monkeypatch.setattr(cuts, "_WORK_TO_PAY_FOR_A_PARTIAL", 0)


@pytest.fixture
def backwards(monkeypatch):
    run_tasks_backwards(monkeypatch)


@pytest.fixture
def shared_lines(monkeypatch):
    """The line of each loop that is shared among threads."""
    lines, write = [], loops.SharedLoop.write

    def noting(self, starts):
        position = self.loop.position
        lines.append(position.line)
        write(self, starts)

    monkeypatch.setattr(loops.SharedLoop, "write", noting)
    monkeypatch.setattr(vectorise, "_FEWEST_LANES", 1000)
    return lines


def by_rows(a, n):
    out = np.zeros_like(a)
    for i in range(len(a)):
        out[i] = np.sin(a[i]) * a[i].sum()
    return out


def backwards_in_pairs(a, n):
    out = np.zeros((2 * len(a), a.shape[1]))
    for i in reversed(range(len(a))):
        out[2 * i] = a[i] ** 2
        out[2 * i + 1] = out[2 * i] - a[i]
    return out


def totals(a, n):
    whole, columns, highest, small = a[0, 0], a[0].copy(), a[0] - 5, np.ones(3)
    for i in range(n):
        row = np.cos(a[i % len(a)] * i)
        whole -= row @ row
        if row[0] > 0:
            columns += row
        highest, small = np.maximum(highest, row), small + row[:3]
    return whole, columns, highest, small


def histogram(a, n):
    counts = np.zeros(20)
    for i in range(len(a)):
        counts[int(abs(a[i].sum()) * 9) % 20] += a[i] @ a[i]
    return counts


def eliminate(a, n):
    for k in range(n // 4):
        for i in range(k + 1, len(a)):
            a[i] -= 0.1 * a[i, 0] * a[k]


def recurrences(a, n):
    out = np.zeros_like(a)
    for i in range(len(a)):
        row = a[i]
        for _ in range(n // 4):
            row = np.sin(row * row[::-1])
        out[i] = row
    return out


def listed(a, n):
    rows = [a[0]]
    for i in range(n):
        for j in range(n - 20):
            rows.append(a[i % len(a)] * j)
    return np.array(rows)


def from_the_row_before(a, n):
    out = a.copy()
    for i in range(1, len(a)):
        out[i] += np.sin(out[i - 1])
    return out


def from_the_row_after(a, n):
    for i in range(len(a) - 1):
        a[i] = np.sin(a[i + 1])


def overlapping(a, n):
    out = np.zeros(len(a) + a.shape[1])
    for i in range(len(a)):
        out[i : i + a.shape[1]] = a[i]
    return out


def from_a_row_among_them(a, n):
    for i in range(len(a)):
        a[i] += np.sin(a[7])


def from_the_transpose(a, n):
    for i in range(a.shape[1]):
        a[i] = a[: a.shape[1], i] * 2


def running_total(a, n):
    out, total = np.zeros_like(a), a[0] * 0
    for i in range(len(a)):
        total = total + a[i]
        out[i] = total
    return out


def scaled_total(a, n):
    total = a[0]
    for i in range(len(a)):
        total = a[i] - total
    return total


def mixed_total(a, n):
    total = a[0]
    for i in range(len(a)):
        total = np.maximum(total + a[i], a[i] / 2)
    return total


def swapped_totals(a, n):
    p, q = a[0], a[1]
    for i in range(len(a)):
        p, q = q + a[i], p
    return p, q


def last_write_wins(a, n):
    out = np.zeros((5, a.shape[1]))
    for i in range(len(a)):
        out[i % 5] = a[i]
    return out


def some_listed(a, n):
    rows = [a[0]]
    for i in range(len(a)):
        if a[i, 0] > 0:
            rows.append(a[i] * 2)
    return np.array(rows)


INDEPENDENT = [by_rows, backwards_in_pairs, totals, histogram, eliminate, recurrences, listed]
DEPENDENT = [
    from_the_row_before,
    from_the_row_after,
    overlapping,
    from_a_row_among_them,
    from_the_transpose,
    running_total,
    scaled_total,
    mixed_total,
    swapped_totals,
    last_write_wins,
    some_listed,
]
CALLS = [(wave(37, 19), n) for n in (23, 0, -3, 1)]


@pytest.mark.parametrize("function", INDEPENDENT)
def test_independent_trips_are_shared(function, backwards, shared_lines):
    assert_like_numpy(function, *CALLS, backends=["native"])
    assert shared_lines[0] == function.__code__.co_firstlineno + 2


@pytest.mark.parametrize("function", DEPENDENT)
def test_trips_that_depend_on_each_other_are_not(function, shared_lines):
    assert_like_numpy(function, CALLS[0], backends=["native"])
    assert not shared_lines


@pytest.mark.parametrize("function", [by_rows, histogram, recurrences])
def test_both_sweeps_of_a_gradient_are_shared(function, backwards, shared_lines):
    def loss(a, n):
        return np.sum(function(a, n) ** 2)

    native, oracle = (zy.grad(loss, backend=backend) for backend in ("native", "interpreter"))
    for args in CALLS[:2]:
        assert_same(native(*copy.deepcopy(args)), oracle(*args))
    assert len(shared_lines) >= 2


def test_work_that_an_argument_decides_is_measured_at_run_time(monkeypatch, shared_lines):
    def ensemble(a, steps):
        out = np.zeros_like(a)
        for i in range(len(a)):
            row = a[i]
            for _ in range(steps):
                row = np.sin(row[::-1])
            out[i] = row
        return out

    monkeypatch.setattr(cuts, "_LEAST_WORK_OF_A_TASK", 50_000)
    assert_like_numpy(ensemble, *((wave(6, 20), steps) for steps in (0, -5, 2, 500)), backends=["native"])
    assert len(shared_lines) == 1


def picked(a, picks):
    out = np.zeros(len(picks))
    for i in range(len(picks)):
        out[i] = np.sin(a[picks[i]]).sum()
    return out


def test_the_error_is_that_of_the_first_trip_to_fail(shared_lines):
    compiled, a, picks = zy.jit(picked, backend="native"), wave(5, 3000), np.arange(640) % 5
    for first in (0, 300, 319, 320, 639):
        with pytest.raises(IndexError, match=f"index {5 + first} is out"):
            compiled(a, np.where(np.arange(640) < first, picks, 5 + np.arange(640)))
    assert_same(compiled(a, picks), picked(a, picks))
    assert shared_lines


def settle(x, picks):
    out = np.zeros(len(picks))
    for i in range(len(picks)):
        value = np.sin(x[picks[i]]).sum()
        while i > 20 and value < 2:
            value = np.sin(value)
        out[i] = value
    return out


def test_a_failure_stops_later_trips_that_would_never_end(shared_lines):
    with pytest.raises(IndexError):
        zy.jit(settle, backend="native")(np.zeros((2, 200_000)), np.where(np.arange(40) == 19, 2, 0))
    assert shared_lines


def stencil(x, a):
    y = x.copy()
    y[1:-1] += 0.1 * (x[2:] - x[:-2])
    b = a.copy()
    b[1:-1, 1:-1] = a[2:, 1:-1] * a[1:-1, :-2]
    return y, b, np.concatenate([x[700:], np.sin(x[:700])])


def reductions(x, a):
    cube = a[:, :520].reshape(len(a), 20, 26)
    over_cube = [np.sum(cube**2, axis=axes) for axes in (0, 1, 2, (0, 2), (1, 2))]
    return x @ x, x.max(), np.all(x > -1), (x > 0).sum(), a.min(axis=0), np.prod(1 + a / 99, axis=1), over_cube


def of_unknown_length(x, a):
    some, rows = x[x > 0.2], a[a[:, 0] > 0]
    return np.exp(some), some.sum(), rows * 2, rows.sum(axis=0), rows.sum(axis=1)


@pytest.mark.parametrize("function", [stencil, reductions, of_unknown_length])
def test_nests_are_right_in_parts(function, backwards):
    calls = [(wave(2051) * sign, wave(11, 531) * sign) for sign in (1, 0, -1)]
    assert_like_numpy(function, *calls, (wave(1537).astype("f"), abs(wave(3, 1025)).astype("f")), backends=["native"])


def random_loop(seed):
    """Write a loop whose windows move with its counter, and often only just miss or meet those of other trips."""
    pick = random.Random(seed).choice
    stride, width = pick([1, 2, 3, -1, -2]), pick([1, 1, 2, 3])

    def window():
        step, offset = pick([stride] * 7 + [0, 1]), pick([60] * 5 + [59, 61, 62, 30, 100])
        rows = f"{step} * i + {offset}{pick([''] * 3 + [' + j', ' - j'])}"
        return f"{pick('aab')}[{rows} : {rows} + {width}, {pick([':3', ':3', '1:4', '3:', 'j : j + 3'])}]"

    def statement():
        return pick([f"{window()} {pick(['=', '+='])} np.sin({window()})"] * 3 + [f"total += {window()}.sum()"])

    return f"""
import numpy as np

def program(a, b, n):
    total = a[0, 0]
    for i in range({pick(["12", "n", "1, n, 2", "11, -1, -1"])}):
        for j in range({pick([1, 2, 2, 3])}):
            {statement()}
            {pick([statement(), "pass"])}
    return total
"""


def check_random_loops(seeds):
    for seed in seeds:
        program = load(random_loop(seed)).program
        assert_like_numpy(program, (wave(150, 6), wave(150, 6, phase=1.0), 12), backends=["native"])


def test_random_loops_are_shared_only_where_that_changes_nothing(backwards, shared_lines):
    check_random_loops(range(20))
    assert 3 < len(shared_lines) < 20
