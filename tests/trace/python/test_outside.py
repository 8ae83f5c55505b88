"""Clocks, Python's random numbers, streams and progress bars act on every call."""

import io
import random
import sys
import time

import numpy as np
import pytest
import tqdm

import zymase as zy
from tests.support import assert_right_derivatives, assert_same, wave


def test_a_clock_is_read_on_every_call(backend):
    compiled = zy.jit(lambda: time.perf_counter(), backend=backend)
    times = [read() for read in (time.perf_counter, compiled) * 2]
    assert times == sorted(set(times))


def _walk(x, rng):
    order = [0, 1, 2]
    rng.shuffle(order)
    total = x[order[0]] * rng.choice([1.0, 2.0]) + rng.randint(1, 6)
    for v in x:
        total += rng.gauss(v, v * v) if rng.random() < 0.5 else rng.uniform(0, v) + rng.expovariate(2 + v)
    return total


def test_the_random_module_advances_as_it_would_have(backend):
    def draws(function):
        random.seed(3)
        return [function(wave(3), random) for _ in range(3)], random.random()

    assert_same(draws(zy.jit(_walk, backend=backend)), draws(_walk))


def test_derivatives_reach_the_parameters_of_a_draw():
    assert_right_derivatives(lambda x: _walk(x, random.Random(1)), (wave(3),), backends=["interpreter"])


def test_a_stream_is_written_in_order(capsys):
    def report(x):
        for v in x:
            sys.stdout.write(f"{v:.1f}")
            print(end=" ", flush=True)
        sys.stdout.flush()

    zy.jit(report, backend="interpreter")(wave(2))
    assert capsys.readouterr().out == "0.4 0.9 "
    with pytest.raises(zy.ZymaseError, match="can only write to a StringIO"):
        zy.jit(lambda stream: stream.read())(io.StringIO("1"))


def test_progress_bars_are_drawn(backend):
    screen, options = io.StringIO(), {"bar_format": "{desc}{n}/{total}{postfix}", "mininterval": 0}

    def fit(x):
        for _, v in enumerate(bar := tqdm.tqdm(x, desc="fit", file=screen, **options)):
            bar.set_postfix(v=v)
        for k in tqdm.trange(3000, file=screen, **options):
            if k * x[0] > 1:
                break
        with tqdm.tqdm(total=2, file=screen, **options) as bar:
            bar.update(2)
        return np.float64(k)

    def shown(function):
        screen.truncate(screen.seek(0))
        return function(wave(2)), screen.getvalue().split()

    assert_same(shown(zy.jit(fit, backend=backend)), shown(fit))
