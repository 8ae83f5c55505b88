"""Run-time extents and growable arrays, which export pads to their bounds."""

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, assert_same, wave
from zymase.xla import callbacks

XLA = ("xla",)


def windows(a, i, j):
    b = a.copy()
    b[i:j, 1] += a[i:j, 0]
    b[j:i:-1, 2] = a[i:j, 3][: len(b[j:i:-1])] * 2
    b[i::2, :j] = -a[i::2, :j]
    b[j::-3, i:] *= 3
    return b, a[i:j], a[j::-2, i:], a[i:, :j].T + 0


def rearranged(a, i, j):
    part = a[i:, :j]
    flat = np.concatenate([part.ravel(), a[0], part.T.ravel()])
    return flat, part.reshape(j, -1) + 0 if j and len(part) else part + 0, np.stack([part, -part], 1).reshape(-1)


def reduced(a, i, j):
    part = np.where(a > 0.95, np.inf, a)[i:, :j]
    return part.sum(0), part.prod(), part.max(initial=-9.0), (part > 0).all(1), a[i:, :j] @ a[:j, i:]


def ordered(a, i, j):
    row = np.where(a[1] > 0.5, np.nan, a[1])[i:]
    ranks = (9 * a[:, 0]).astype(np.int8)[:j]
    return np.sort(row), np.argsort(row, kind="stable"), np.sort(ranks), np.argsort(ranks > 0, kind="stable")


def scattered(a, i, j):
    counts, places = np.zeros(4), (a[a > 0.1 * j] * 3.9).astype(int)
    np.add.at(counts, places, 1.0)
    last = np.zeros(4)
    last[places[i:]] = a[a > 0.1 * j][i:]
    return counts, last, np.nonzero(a > 0.1 * i)


def factorised(a, i, j):
    square = a[:j, :j] + 4 * np.eye(7)[:j, :j]
    spd = square @ square.T
    solved, growth = np.linalg.solve(square, a[:j, i:]), np.abs(np.linalg.eigvals(square + 0j)).sum()
    return solved, np.linalg.det(square), np.linalg.cholesky(spd), np.linalg.eigvalsh(spd), growth


@pytest.mark.parametrize("function", [windows, reduced, ordered, scattered, factorised])
def test_padding_never_shows(function):
    assert_like_numpy(
        function, *((wave(7, 7), i, j) for i, j in [(0, 6), (2, 5), (5, 6), (3, 3), (6, 0)]), backends=XLA
    )


def test_reshapes_skip_the_padding():
    assert_like_numpy(rearranged, *((wave(5, 6), i, j) for i, j in [(0, 6), (2, 5), (4, 1)]), backends=XLA)


def triangular(x):
    y = x.copy()
    for i in range(1, len(x)):
        y[i] += np.sin(y[:i] @ y[i - 1 :: -1])
    return y @ y


def masks_in_a_loop(x):
    total = 0.0
    for level in range(3):
        total += np.prod(np.cos(x[x > 0.3 * level - 0.4] + total))
    return total


def shrinks_until_short(x):
    while len(x) > 2:
        x = np.sin(2 * x[x > x.mean()])
    return x @ x


@pytest.mark.parametrize("function", [triangular, masks_in_a_loop, shrinks_until_short])
def test_tapes_of_run_time_extents(function):
    assert_right_derivatives(function, (wave(9),), backends=XLA)


def test_tapes_are_differentiated_again():
    got, want = (zy.grad(lambda x: zy.grad(triangular)(x) @ x, backend=b)(wave(5)) for b in ("xla", "interpreter"))
    assert_same(got, want)


def halvings(x):
    steps = []
    while x > 1.0:
        x = x / 2
        steps.append(x)
    return np.array(steps)


def test_a_list_with_no_bound_outgrows_each_guess():
    assert_like_numpy(halvings, (9.0,), (1e300,), (0.5,), backends=XLA)


def walk(rng, goal):
    path = [0.0]
    while path[-1] < goal:
        path.append(path[-1] + rng.random(len(path)).max())
        if len(path) % 50 == 0:
            print(len(path))
    return np.array(path)


def test_a_call_that_is_made_again_prints_and_draws_once(capsys):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    want, printed = walk(theirs, 200.0), capsys.readouterr().out
    assert_same(zy.jit(walk, backend="xla")(ours, 200.0), want)
    assert capsys.readouterr().out == printed
    assert ours.random() == theirs.random()


def test_a_call_that_has_drawn_too_much_to_be_made_again_is_refused(monkeypatch):
    monkeypatch.setattr(callbacks, "_MOST_RECORDED_BYTES", 1000)
    with pytest.raises(zy.ZymaseError, match=r"(?s)too many to keep.*path\.append"):
        zy.jit(walk, backend="xla")(np.random.default_rng(0), 200.0)


def test_a_bound_that_would_make_an_array_too_large_gives_way_to_a_guess():
    def closest_peaks(x, level):
        peaks = x[x > level]
        return np.abs(peaks[:, None] - peaks + np.diag(peaks)).min()

    assert_like_numpy(closest_peaks, (wave(50_000), 0.99999), (wave(50_000), 0.9999), backends=XLA)


def capped_by_a_counter(x):
    steps, k = [], 0
    while k < 30 and x > 1.0:
        x, k = x / 2, k + 3
        steps.append(x)
    return np.array(steps)


def capped_by_its_length(x):
    steps = [x]
    while len(steps) < 10 and steps[-1] > 1.0:
        steps.append(steps[-1] / 2)
    return np.array(steps)


def capped_by_a_range(x):
    steps = []
    for k in range(10):
        if x > 2.0**k:
            steps.append(x)
    return np.array(steps)


@pytest.mark.parametrize("function", [capped_by_a_counter, capped_by_its_length, capped_by_a_range])
def test_the_bound_of_a_list_is_found_and_is_tight(function):
    text = zy.code_hlo(function, 9.0)
    for x in (9.0, 1e9):
        padded, length = zy.hlo_call(x, source=text, backend="interpreter")[:2]
        assert padded.shape == (10,)
        assert_same(padded[:length], function(x))


def test_a_pullback_takes_tapes_of_any_length():
    def powers(x):
        y = x
        while y.sum() < 50:
            y = y * x
        return y[y > 1.2]

    for x in (np.array([1.1, 2.0, 3.0]), np.array([1.001, 1.02, 1.01])):
        (got, ours), (want, theirs) = (zy.vjp(powers, x, backend=b) for b in ("xla", "interpreter"))
        assert_same(got, want)
        assert_same(ours(want), theirs(want))
