"""Lists whose length the data decides."""

from typing import NamedTuple

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from tests.trace.python.checks import like_python, refused

CALLS = (wave(4),), (wave(4) * 9,), (wave(4) / 99,)


class Step(NamedTuple):
    count: int
    size: float
    state: np.ndarray
    is_large: bool


def decay(y):
    t, history = 0.0, [(0.0, y)]
    while y @ y > 0.1:
        t, y = t + 0.25, np.sin(y) * 0.7
        history.append((t, y))
    return history


def test_tuples_of_numbers_and_arrays_are_returned():
    assert_like_numpy(decay, *CALLS)


def test_tuples_are_read_back_and_differentiated():
    def weighted(y):
        history = decay(y)
        return sum(t * state[1] for t, state in history[1:]) + history[-1][1].sum()

    assert_right_derivatives(weighted, *CALLS)


def test_named_tuples_keep_the_type_of_each_field():
    def record(y):
        steps = []
        while y.max() > 0.1:
            y = y / 2
            steps.append(Step(len(steps), float(y[0]), y.astype(np.float32), bool(y[0] > 1)))
        return steps, [step.count for step in steps]

    assert_like_numpy(record, *CALLS)


def test_tuples_of_numbers_make_a_matrix():
    def positions(x):
        return np.array([(k, item) for k, item in enumerate(x) if item > 0])

    assert_like_numpy(positions, (wave(9),), (-wave(9),))


def test_nested_comprehensions_stay_rolled():
    def table(x, columns):
        rows = [[np.sin(item * j) for j in range(columns)] for item in x if item > 0]
        return rows, np.array(rows).T @ np.ones(len(rows)), rows[-1][1]

    assert_like_numpy(table, (wave(9), 3), (-wave(9), 4))
    assert_right_derivatives(lambda x: table(x, 3)[1].sum(), (wave(9),))


def test_lists_of_lists_of_arrays_and_of_python_numbers():
    def pairs(y):
        states, times = [], [[0.0, 0.0]]
        while y @ y > 0.1:
            y = y / 2
            states.append([y, -y])
            times.append([times[-1][1], float(y[0])])
        return states, times

    assert_like_numpy(pairs, *CALLS)


def test_inner_list_that_changes_later_is_seen_to():
    def late(x):
        rows = []
        for item in x:
            rows.append(row := [item, item])
            row[0] = rows[0][1] + 1
        rows[1][1] = -x[0]
        return rows

    assert_like_numpy(late, (wave(4),))


def test_integer_that_a_float_cannot_hold_is_not_rounded(backend):
    compiled = zy.jit(lambda x, big: [(big, item) for item in x if item > 0], backend=backend)
    with pytest.raises(zy.ZymaseError, match="too large to share a tuple with floats"):
        compiled(wave(4), 2**53 + 1)


def test_tuples_of_unlike_parts_do_not_make_an_array():
    with pytest.raises(zy.ZymaseError, match="differ in shape"):
        zy.jit(lambda y: np.array(decay(y)), backend="interpreter")(wave(4))


@pytest.mark.parametrize("end", [-1, 0])
def test_list_as_a_stack_or_a_queue(end):
    def integrate(f):
        pending, total = [(0.0, 1.0)], 0.0
        while pending:
            a, b = pending.pop(end)
            middle = (a + b) / 2
            if abs(np.sin(f[0] * b) - np.sin(f[0] * a)) > 0.1:
                pending += [(a, middle), (middle, b)]
            else:
                total = 0.9 * total + (b - a) * np.sin(f[0] * middle)
        return total

    assert_like_numpy(integrate, *CALLS)
    assert_right_derivatives(integrate, CALLS[1])


def test_pop_from_an_empty_list_raises(backend):
    with pytest.raises(IndexError):
        zy.jit(lambda x: [item for item in x if item > 2].pop(), backend=backend)(wave(4))


def test_items_of_different_shapes_are_refused():
    def prefixes(x):
        return [x[:k] * 2 for k in range(4) if x[k] > 0]

    with pytest.raises(zy.ZymaseError, match="arrays of one shape"):
        zy.jit(prefixes, backend="interpreter")(wave(4))


@like_python((wave(4),))
def test_a_container_that_changes_before_each_append_stays_one_object(x):
    state, history = [x[0], x[1]], []
    for item in x:
        state[0] += item
        history.append(state)
    return history


@refused("a list that changes at run time holds it")
def test_a_container_that_a_branch_has_appended_is_not_changed(x):
    history = []
    if x[0] > 0:
        state = {"energy": x[1]}
        history.append(state)
    else:
        state = {"energy": x[2]}
    state["energy"] = x[3]  # refused
    return history


@like_python((wave(4),))
def test_tuples_keep_their_identity(x):
    points = [(item, 2 * item) for item in x]
    return sum(p[0] * q[1] for p in points for q in points if p is not q)


@like_python((wave(4),), (-abs(wave(4)),))
def test_an_empty_list_gives_way_to_a_default(x):
    return [item for item in x if item > 0] or [x[0]]
