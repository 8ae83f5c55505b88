"""Iterators, generators, comprehensions and lists that grow."""

import bisect
import functools
import itertools
import math
import operator

import numpy as np

from tests.support import wave
from tests.trace.python.checks import like_python, refused

# Too many iterations to unroll, so that a case passes only if its loops stay loops.
LONG = 2100


@like_python((wave(LONG),))
def test_iterators_over_arrays_stay_rolled(x):
    total = 0.0
    for k, (a, b) in enumerate(zip(x, reversed(x), strict=True), start=1):
        total += a * b / k
    for k in reversed(range(1, len(x), 3)):
        total = 0.5 * total + x[k]
    return total


@like_python((wave(LONG),))
def test_comprehensions_stay_rolled(x):
    squares = [value * value for value in x if value > 0]
    return np.array(squares), sum(x[k] * k for k in range(len(x))), max(abs(v) for v in x), any(v > 2 for v in x)


@like_python(derivatives=True)
def test_comprehensions_nest(x):
    table = np.array([[x[i] * x[j] ** 2 for j in range(5)] for i in range(3)])
    pairs = [(a, b) for a in x[:2] for b in (1.0, x[3])]
    named = {name: x[k] for k, name in enumerate("abc")}
    return np.sum(np.sin(table)) + sum(a * b for a, b in pairs) * named["b"] + len({k % 2 for k in range(4)})


def _running(x):
    total = 0.0
    for value in x:
        total = total + value
        if total < 0:
            return
        yield total
    yield from 2 * x[:2]


def _newton(a):
    root = a
    while True:
        yield root
        root = 0.5 * (root + a / root)


@like_python(derivatives=True)
def test_generators_run_lazily(x):
    for root in _newton(x[0] ** 2 + 2):
        if abs(root * root - x[0] ** 2 - 2) < 1e-3:
            break
    third = sum(k * r for k, r in zip(range(3), _newton(x[1] + 3), strict=False))
    return (
        root + third + sum(v * k for k, v in enumerate(_running(x))) + sum(itertools.islice(_newton(x[2] + 2), 1, 4, 2))
    )


@like_python()
def test_a_generator_sees_what_the_loop_writes(x):
    y, pulled = x.copy(), np.zeros(2)

    def items(k):
        for value in y:
            pulled[k] += 1
            yield value

    for k, value in zip(range(3), items(0), strict=False):
        y[k + 1] += value
    for value, k in zip(items(1), range(3), strict=False):
        y[k + 1] *= value
    return y, pulled


@like_python()
def test_a_loop_sees_what_it_stores_in_its_container(x):
    items, entries = [x[0], x[1], x[2]], {"a": x[3], "b": x[4]}
    for k, value in enumerate(items):
        items[(k + 1) % 3] += value
    for name, value in entries.items():
        entries["b"] += value * len(name)
    queue = [3]
    for count in queue:
        if count:
            queue.append(count - 1)
    return items, entries, queue


@refused("changes its length")
def test_growing_a_list_under_enumerate_is_refused(x):
    items = [1.0]
    for k, _ in enumerate(items):  # refused
        if k == 0:
            items.append(x[0])
    return items


@like_python()
def test_next_takes_one_item(x):
    values = iter(x)
    first, second = next(values), next(values)
    return first, second, sum(values), next((k for k, v in enumerate(x) if v < 0), -1), next(iter(()), None)


@refused("used already")
def test_resuming_a_filter_is_refused(x):
    positive = filter(lambda v: v > 0, x)
    next(positive)
    return next(positive)  # refused


@like_python()
def test_itertools(x):
    return (
        sum(x[i] * x[j] for i, j in itertools.product(range(2), range(3))),
        sum(a * b * b for a, b in itertools.combinations(x, 2)),
        list(itertools.combinations_with_replacement("ab", 2)),
        list(itertools.permutations((1, 2))),
        [b - a for a, b in itertools.pairwise(x)],
        list(itertools.accumulate(x)),
        list(itertools.accumulate(x, operator.mul, initial=x[0])),
        [a * b for a, b in zip(x, itertools.cycle([1, -1]))],
        list(itertools.zip_longest(x[:2], [1])),
        list(itertools.chain(x[:2], [x[4]])),
        list(itertools.takewhile(lambda v: v > 0, x)),
        list(itertools.starmap(operator.sub, [*zip(x, itertools.repeat(1.0))])),
        next(k for k in itertools.count(1) if k * abs(x[0]) > 2),
    )


@like_python()
def test_folds(x):
    return (
        functools.reduce(lambda a, b: a * 0.5 + b, x),
        math.prod(x),
        list(map(operator.mul, x, x[1:])),
        list(filter(lambda v: v > 0, x)),
        min(x, key=abs),
        max(range(5), key=lambda k: x[k]),
        max((v for v in x if v < 0), default=x[0]),
        min((abs(v), k) for k, v in enumerate(x)),
        all(v > 0 for v in x),
        sum(x[:, None] * x),
        tuple(a + b for a, b in zip(x[:2], (1, 2), strict=True)),
    )


@like_python()
def test_sorting(x):
    items = [x[0], x[1], x[2]]
    items.sort(reverse=True)
    names = sorted({"bb": 1, "a": 2}.items(), key=operator.itemgetter(1), reverse=True)
    return items, sorted(x[2:], key=abs), names, sorted([(x[3], 1), (x[4], 2)])


@like_python((0.5,), (0.7,), (-1.0,), (math.nan,))
def test_bisection(a):
    return bisect.bisect([0.0, 0.5, 1.0], a), bisect.bisect_left((0.0, 0.5, 1.0), a)


@like_python((wave(3), 1), (wave(3), 4), (wave(3), 5))
def test_membership(x, k):
    return k in (1, 2), k in {4, 7}, k not in range(0, 9, 2), x[0] in x, k in [*x, 5], "a" in {"a": x}, k in range(k)


@like_python(derivatives=True)
def test_lists_grow_in_a_loop_of_unknown_length(x):
    history = {"sizes": [], "states": [x]}
    while np.sum(x * x) > 0.1:
        x = 0.6 * np.sin(x)
        history["sizes"].append(np.sum(x))
        history["states"] += [x]
    recent = history["sizes"][-2:] + [x[0]]  # noqa: RUF005
    return np.sum(np.array(history["states"]) ** 2) + sum(recent) * len(history["sizes"]) + history["sizes"][0]


@like_python()
def test_a_grown_list_is_returned(x):
    kept = [v for v in x if v > 0]
    more = kept.copy()
    more.extend(2 * x)
    return kept, more, bool(kept), kept[::-1]


@like_python()
def test_lists_of_tuples_grow_in_a_counted_loop(x):
    path = []
    for k in range(4):
        path.append((k, x[k] * 2))
    times, values = zip(*path, strict=True)
    return path, times, np.array(values)


@like_python((wave(2), LONG), (wave(2, phase=1.0), LONG))
def test_a_preallocated_list_is_written_by_a_counter(x, n):
    levels, counts = [0.0] * n, [0] * 3
    levels[0] = x[0]
    for k in range(1, n):
        levels[k] = math.cos(levels[k - 1]) * x[1]
        counts[k % 3] += 1
    return levels, counts


@like_python(derivatives=True)
def test_a_list_written_by_a_counter_has_derivatives(x):
    levels = [1.0] * 6
    for k in range(5):
        levels[k + 1] = levels[k] * x[k] + levels[k // 2]
    return levels[-1] + np.sum(np.array(levels) ** 2)


@like_python()
def test_the_data_chooses_an_item(x):
    k, bins = int(x[2] > 0), [0, 0]
    for value in x:
        bins[int(value > 0)] += 1
    slots = [None] * 3
    for j in range(3):
        slots[j] = x * j
    return (x, -x)[k], [1.5, 2.5][k], (1, 2)[bool(k)], bins, slots


@like_python((wave(3), 2), (wave(3), 3))
def test_sequence_operators(x, n):
    items = [x[0]] * n + [1.0]
    alias = items
    items += (2.0,)
    items *= 2
    shifted = [1.0, 2.0, 3.0]
    shifted += x
    return alias, shifted, (1, 2) * np.int64(2), (x[0], 1) < (x[1], 0), [x[0]] == [x[0] * 1], x.shape == (n,)


@like_python((wave(3), 2), (wave(3), 0))
def test_ranges_of_run_time_length(x, n):
    return len(range(n)), bool(range(n)), list(range(n, 7, 2)), np.array(range(n + 1)), list(range(5, n, -n - 1))


@like_python()
def test_items_that_itertools_has_taken_do_not_see_later_writes(x):
    for k, (a, b) in enumerate(itertools.pairwise(x)):
        x[k + 1] = a + 2 * b
    for a, b in itertools.product(x, repeat=2):
        x[4] += a * b / 100
    for a, b in itertools.combinations(x, 2):
        x[3] += a * b / 100


@like_python()
def test_a_count_in_floats_rounds_as_pythons_does(x):
    for steps, time in enumerate(itertools.count(0.0, 0.1)):
        if time >= 1.0:
            return steps


@like_python()
def test_a_range_whose_length_the_data_decides_is_indexed_and_sliced(x):
    places = range(1, int(abs(x[0]) * 4) + 2)
    return places[-1], [x[k] for k in places[::-1]], list(places[1:])
