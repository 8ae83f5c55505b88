"""Lists and deques as stacks, queues and heaps, and long lists as tables."""

import bisect
import copy
import dataclasses
import heapq
import math
from collections import deque

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from tests.trace.python.checks import like_python, refused

BOTH = (wave(6),), (-wave(6),)


@dataclasses.dataclass
class State:
    time: float
    y: np.ndarray


@like_python(*BOTH)
def test_a_history_holds_dicts_and_objects(x):
    history = [{"state": State(0.0, x), "kind": "start", "note": None}]
    while (last := history[-1]["state"]).y @ last.y > 0.5:
        kind = "up" if last.y[0] > 0 else "down"
        history.append({"state": State(last.time + 0.5, last.y * -0.6), "kind": kind, "note": None})
    return history, [entry["kind"] for entry in history]


@refused("a list that changes at run time holds it")
def test_an_object_in_a_grown_list_cannot_change(x):
    state, history = State(0.0, x), []
    while state.time < x[0]:
        history.append(state)
        state.time += 0.25  # refused
    return history


@like_python(*BOTH)
def test_the_methods_of_a_grown_list(x):
    items = [v for v in x if v > -0.65]
    items.insert(-1, x[0] * 5)
    items.insert(99, x[0] * 6)
    del items[1:3]
    items.remove(x[0] * 5)
    before = copy.copy(items)
    items.append(items.pop() * 2)
    items.reverse()
    items[0] = x[0] * 9
    bisect.insort(before := sorted(before), x[1])
    return items, before, items.index(x[0] * 9), items.count(x[0])


@like_python(*BOTH, derivatives=True)
def test_a_stack_reuses_the_rows_that_were_popped(x):
    stack, total = [], 0.0
    for v in x:
        while stack and stack[-1][0] < v:
            total += stack.pop()[1] * v
        stack.append(np.array([v, v * v]))
    return total + np.sum(stack)


@like_python(*BOTH)
def test_a_deque_keeps_its_length(x):
    recent = deque(maxlen=3)
    for v in x:
        if v > -0.5:
            recent.append(v)
        if v > 0.8:
            recent.appendleft(2 * v)
    return np.mean(recent), recent.popleft(), list(recent), isinstance(recent, deque), str(recent)


@like_python((np.array([1.0, 0.73]),), (np.array([0.45, 2.0]),), derivatives=True)
def test_a_heap_orders_events(periods):
    events, total = [(0.0, "fast", 0), (0.3, "slow", 1)], 0.0
    while events:
        time, name, k = heapq.heappop(events)
        total = 0.9 * total + time * (name == "fast")
        if time < 3.05:
            heapq.heappush(events, (time + periods[k], name, k))
    return total


@like_python(BOTH[0])
def test_a_heap_is_laid_out_as_python_does(x):
    heap = list(x)
    heapq.heapify(heap)
    return heapq.heappushpop(heap, x[0] * 2), heap, heapq.nlargest(2, x)


@like_python((wave(20),))
def test_a_long_sort_is_stable(x):
    return sorted(range(20), key=lambda k: round(x[k])), sorted(enumerate(x), key=lambda p: p[1] > 0, reverse=True)


def test_a_long_sort_of_nans_is_refused():
    with pytest.raises(zy.ZymaseError, match="NaN"):
        zy.jit(sorted, backend="interpreter")(np.full(20, np.nan))


# Too many to unroll, so that a case passes only if its loop stays a loop.
SAMPLES = [(k % 7, k % 3) for k in range(2100)]
NODES = [(math.cos(k), math.sin(k)) for k in range(40)]


@like_python((wave(3),))
def test_a_loop_over_a_long_list_stays_a_loop(x):
    return sum(x[j] * NODES[i][1] for i, j in SAMPLES)


@like_python((list(range(40)), [State(float(k), 0.0) for k in range(101)]))
def test_a_long_list_that_the_loop_changes_is_unrolled(numbers, states):
    for k, number in enumerate(numbers):
        numbers[(k + 1) % 40] += number
    for state in states:
        state.time += 1
    return {number: f"{number}" for number in numbers[:35]}


def test_a_queue_keeps_its_order_while_its_items_move_up():
    def smoothed(x):
        queue, total = deque([x[0]]), 0.0
        for item in x:
            queue.append(item * item)
            if item > 0.9:
                queue.append(item)
            queue[-1] += queue[0] / 8
            while len(queue) > 5 + 3 * item:
                total += queue.popleft() * item
        return total + sum(queue) + queue.pop()

    assert_like_numpy(smoothed, (wave(400),))
    assert_right_derivatives(smoothed, (wave(90),))


def test_sorting_a_short_list_with_a_nan_is_refused():
    with pytest.raises(zy.ZymaseError, match="with a NaN"):
        zy.jit(lambda x: sorted(x), backend="interpreter")(np.array([2.0, np.nan, 1.0]))
