"""The data decides which string, enum member, function or container a variable holds."""

import enum

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, wave
from tests.trace.python.checks import like_python, refused

BOTH = (wave(6),), (-wave(6),)


class Status(enum.Enum):
    RUNNING = 0
    CONVERGED = 1


class Order(enum.IntEnum):
    FIRST = 1
    SECOND = 2


class Body:
    def __init__(self, x):
        self.x = x


def test_enum_members(backend, capsys):
    def solve(x):
        status = Status.RUNNING
        for v in x:
            if v > 0.8:
                status = Status.CONVERGED
        order = Order.FIRST if status is Status.RUNNING else Order.SECOND
        print(status, f"{order.name}")
        return status, status.value, order, x[order] * order

    for (x,) in BOTH:
        want, text = solve(x), capsys.readouterr().out
        got = zy.jit(solve, backend=backend)(x)
        assert (repr(got), capsys.readouterr().out) == (repr(want), text)


@like_python(*BOTH, derivatives=True)
def test_functions_and_the_keys_of_a_state_machine(x):
    following, rules = {"a": "b", "b": "c", "c": "a"}, {"a": np.sin, "b": np.cos, "c": lambda v: v * x[0]}
    state, totals = "a", dict.fromkeys("abc", 1.0)
    for v in x:
        state = following[state] if v > 0 else state
        totals[state] += rules[state](v)
    return totals["a"] * totals["b"] + totals[state]


@like_python(*BOTH)
def test_what_strings_do(x):
    word = "ab" if x[0] > 0 else "Cd"
    return word.upper(), word + "x", len(word), word[0], word < "b", "a" in word, word.startswith("a"), list(word)


@like_python(*BOTH)
def test_text_made_at_run_time_crosses_joins(x):
    signs, message = "", None
    for k, v in enumerate(x):
        signs += "+" if v > 0 else "-"
        if v > 0.8:
            message = f"large at {k}"
    return signs, message


@like_python(*BOTH)
def test_a_key_is_tried_against_the_entries(x):
    entries, key = {(0, 0): 1.0, (0, 1): 2.0, (1, 1): 3.0}, (int(x[0] > 0), int(x[1] < 0))
    if key in entries:
        entries[key] += 1
    return entries, {3: "three"}.get(int(x[0] * 9), "other")


def test_a_key_that_is_missing_or_new_raises():
    with pytest.raises(KeyError):
        zy.jit(lambda v: {0: 1.0}[int(v)], backend="interpreter")(np.array(1.0))
    with pytest.raises(zy.ZymaseError, match="is new; create the entries beforehand"):
        zy.jit(_enter, backend="interpreter")({0: 1.0}, np.array(1.0))


def _enter(entries, v):
    entries[int(v)] = v


@like_python(*BOTH)
def test_a_chosen_object_keeps_its_identity(x):
    bodies, groups = [Body(x[0]), Body(x[1]), Body(x[2])], ([], [])
    for v in x:
        min(bodies, key=lambda body: body.x).x += 1
        groups[int(v > 0)].append(v)
    top = max(bodies, key=lambda body: body.x)
    return bodies, groups, [top == body for body in bodies], {body: k for k, body in enumerate(bodies)}[top]


@like_python(*BOTH)
def test_swapped_lists_are_written_in_turn(x):
    old, new, time = [0.0, 1.0, 2.0], [0.0] * 3, 0.0
    while time < abs(x[0]) * 9:
        for k in (0, 1, 2):
            new[k] = old[k] + old[k - 1] / 10
        old, new, time = new, old, time + 1
    return old, new


@like_python(*BOTH)
def test_a_container_that_a_loop_replaces_can_be_changed(x):
    body = previous = Body(0.0)
    for v in x:
        body.x += v
        previous = Body(body.x)
        if v > 0:
            body = Body(body.x * 2)
    items = [1.0] if x[0] > 0 else [2.0]
    items.append(previous.x)
    return body, items


@refused("may or may not be the one changed on line")
def test_a_container_that_may_have_been_changed_is_not_read(x):
    matrix = [[1.0, 2.0], [3.0, 4.0]]
    row = matrix[0] if x[0] > 0 else [0.0, 0.0]
    row[0] = 5.0
    return np.array(matrix)  # refused


def test_an_attribute_may_be_set_in_some_runs():
    def fit(model, x):
        for v in x:
            if v > 0.8:
                model.peak = v
        return hasattr(model, "peak"), getattr(model, "peak", x[0])

    assert_like_numpy(fit, (Body(0.0), wave(3)), (Body(0.0), -wave(3)))


class Wall:
    def __init__(self):
        self.x, self.hits = 0.0, 0


@like_python(*BOTH)
def test_objects_of_different_classes_are_chosen(x):
    body, wall = Body(x[0]), Wall()
    for v in x:
        target = body if v > 0 else wall
        target.x += v
    return body, wall, isinstance(target, Wall)


@refused("whether these two are one object")
def test_the_identity_of_a_chosen_tuple_is_refused(x):
    first, second = (x[0], 1), (x[1], 2)
    return max(first, second) is first  # refused


@refused("whether two numbers are one object")
def test_the_identity_of_a_chosen_float_is_refused(x):
    return (np.nan if x[0] > 0 else 1.0) is np.nan  # refused


@like_python(*BOTH)
def test_a_key_may_be_none_or_hold_a_tuple(x):
    sign, groups = 1 if x[0] > 0 else None, {0: [], 1: []}
    for v in x:
        groups.setdefault(int(v > 0), []).append(v)
    return groups, sign in {1}, {(1, 2): 1, (None, 2): 2}[sign, 2], {((1, 2), 3): 1}.get(((int(x[0] > 0), 2), 3), 0)


@like_python(*BOTH)
def test_a_value_that_may_be_none_is_matched(x):
    match x[0] if x[0] > 0 else None:
        case None:
            return x[1]
        case float(v):
            return v
