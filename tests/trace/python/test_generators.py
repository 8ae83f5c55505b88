"""Iterators that are left and taken up again."""

import contextlib
import itertools
import math

import numpy as np
import pytest

import zymase as zy
from tests.support import wave
from tests.trace.python.checks import assert_fails_like_python, like_python, marked_line, refused

BOTH = (wave(6),), (-wave(6),)


def _chain(x):
    while True:
        x = np.cos(x)
        if x[0] > 0.75:
            yield x
        else:
            yield -x
            yield x + 1


def _batches(x, size):
    for epoch in range(3):
        for start in range(0, len(x), size):
            if start != 2 * epoch:
                yield x[start : start + size] * epoch


def _positive(x):
    for v in x:
        if v < -0.95:
            break
        if v > 0:
            yield v


@like_python(BOTH[0])
def test_next_in_a_loop_stays_a_loop(x):
    samples, total = _chain(x), 0.0
    for _ in range(2100):
        total += next(samples)[1]
    return total, list(itertools.islice(samples, 2)), next(samples)


@like_python(BOTH[0])
def test_nested_loops_go_on_where_they_stopped(x):
    batches, total = _batches(x, 2), 0.0
    while (batch := next(batches, None)) is not None:
        total = 0.9 * total + batch @ batch
    return total


@like_python(BOTH[0], derivatives=True)
def test_derivatives_follow_a_generator_that_is_taken_up_again(x):
    values = (v * v for v in x)
    return next(values) * sum(values)


@like_python(*BOTH)
def test_generators_and_expressions_are_zipped(x):
    doubled, values = (2 * v for v in x if v < 0.5), iter(x)
    pairs = list(zip(_positive(x), doubled, map(abs, x), strict=False))
    return pairs, next(doubled, x[0]), list(zip(values, values, strict=True)), list(itertools.pairwise(_positive(x)))


def test_an_iterator_that_has_ended_raises():
    def second(x):
        values = _positive(x)
        return next(values), next(values)

    def unequal(x):
        return list(zip(_positive(x), x, strict=True))

    assert_fails_like_python(second, (wave(2),), (-wave(2),))
    assert_fails_like_python(unequal, (wave(2),), (-wave(2),))


def _delegating(x):
    yield from x  # refused


def test_delegating_is_refused_only_if_the_generator_is_taken_up_again():
    like_python(BOTH[0])(lambda x: next(_delegating(x)))()
    with pytest.raises(zy.ZymaseError, match=f"can yield only in.*\n.*line {marked_line(_delegating, 'refused')}"):
        zy.jit(lambda x: (next(items := _delegating(x)), next(items)))(wave(2))


@like_python(*BOTH)
def test_one_iterator_fills_the_rows_of_zip_longest(x):
    return list(itertools.zip_longest(*[iter(x)] * 4, fillvalue=x[0]))


@like_python(BOTH[0])
def test_a_slice_that_starts_past_its_end_still_takes_items(x):
    values = iter(x)
    return list(itertools.islice(values, 3, 1)), list(values)


@refused("cannot cycle over a generator")
def test_cycling_over_a_generator_is_refused(x):
    return next(itertools.cycle(_positive(x)))  # refused


def _forgiving(x):
    with contextlib.suppress(ValueError):  # refused
        yield from x


def test_a_generator_does_not_catch_the_errors_of_the_loop_over_it():
    with pytest.raises(zy.ZymaseError, match=f"cannot yield where.*\n.*line {marked_line(_forgiving, 'refused')}"):
        zy.jit(lambda x: [math.sqrt(v) for v in _forgiving(x)])(wave(4))
