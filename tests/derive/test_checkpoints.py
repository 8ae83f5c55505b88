"""The schedules, run on a loop whose state is the number of its trip, and which counts every step taken."""

import functools
import math

import numpy as np
import pytest

from zymase.api import engines
from zymase.api.options import Options
from zymase.derive.checkpointing import checkpoints
from zymase.derive.checkpointing.schedule import Layout
from zymase.ir import build, ops
from zymase.ir.builder import current, function
from zymase.ir.core import INDEX, Type, as_value, constant


class Log(ops.Opaque):
    def __init__(self):
        self.entries = []

    def result_types(self, *operands):
        return []

    def evaluate(self, *operands):
        self.entries.append(tuple(map(int, operands)))
        return ()

    def note(self, *operands):
        current().emit(ops.CALL, operands, {"callee": self})


@functools.cache
def compiled(start):
    advanced, reversed_ = Log(), Log()

    def advance(first, count, carried):
        advanced.note(first, count, carried[-1])
        return [build.add(carried[-1], count)]

    def reverse(first, count, carried, adjoints):
        reversed_.note(first, count, carried[-1])
        return adjoints

    def body(trips, depth, length):
        def until_done(first, count, carried):
            made = build.minimum(count, build.sub(trips, first))
            (state,) = advance(first, made, carried)
            return [build.lt(state, trips), state, made]

        layout, zero = Layout(depth, length, length), constant(0, INDEX)
        if start == "online":
            trail, _ = checkpoints.run_online(
                [build.lt(0, trips), zero], [1], as_value(ops.NO_LIMIT), layout, until_done
            )
        elif start == "counted":
            trail, _ = checkpoints.run_counted([zero], [0], trips, layout, advance)
        else:
            trail = checkpoints.start_of([zero], trips, layout)
        return checkpoints.run_backwards(trail, trips, [zero], advance, reverse)

    return engines.prepare(function([Type(INDEX)] * 3, body), Options("native"), {}), advanced, reversed_


def steps_taken(start, trips, depth, length=1):
    """Check that every trip is reversed once, in order and from the right state. Count the steps taken untaped."""
    run, advanced, reversed_ = compiled(start)
    advanced.entries, reversed_.entries = [], []
    run([trips, depth, length])
    assert all(state == first and count > 0 for first, count, state in advanced.entries + reversed_.entries)
    assert all(count <= length for _, count, _ in reversed_.entries)
    order = [first + k for first, count, _ in reversed_.entries for k in reversed(range(count))]
    assert order == list(reversed(range(trips)))
    return sum(count for _, count, _ in advanced.entries)


@functools.cache
def fewest_steps(trips, depth):
    """Try every place for the next checkpoint."""
    if trips == 1 or depth == 1:
        return trips * (trips - 1) // 2
    return min(k + fewest_steps(trips - k, depth - 1) + fewest_steps(k, depth) for k in range(1, trips))


@pytest.mark.parametrize("start", ["first state", "counted", "online"])
def test_every_trip_is_reversed_once(start):
    for trips, depth, length in np.ndindex(24, 10, 3):
        steps_taken(start, trips - 2, depth + 1, length + 1)


def test_the_binomial_schedule_takes_the_fewest_steps_possible():
    for trips, depth in np.ndindex(45, 6):
        assert steps_taken("first state", trips + 1, depth + 1) == fewest_steps(trips + 1, depth + 1)


def test_with_a_checkpoint_for_each_segment_the_forward_run_is_the_only_one_untaped():
    assert steps_taken("counted", 95, 10, length=10) == 95


@pytest.mark.parametrize(("start", "repeats"), [("counted", 3), ("online", 4)])
def test_sixteen_checkpoints_reverse_a_thousand_trips_in_a_few_runs(start, repeats):
    trips = math.comb(16 + 3, 3)
    assert steps_taken(start, trips, 16) <= repeats * trips
