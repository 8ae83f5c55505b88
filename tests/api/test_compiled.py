"""When a function is compiled again, and how the compiled function behaves as an object."""

import inspect
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same, wave
from zymase.api import engines


@pytest.fixture
def compilations(monkeypatch):
    made, prepare = [], engines.prepare

    def counting(*args):
        made.append(args)
        return prepare(*args)

    monkeypatch.setattr(engines, "prepare", counting)
    return made


def _relax(x, rate, steps, options):
    for k in range(steps):
        x = x - rate * x[k % len(x)] + options["shift"] / steps
    return x[steps % 3] if steps > 4 else np.sum(x**steps)


@pytest.mark.parametrize("transform", [zy.jit, zy.grad])
def test_new_numbers_do_not_recompile(transform, compilations):
    compiled = transform(_relax, backend="interpreter")
    for k in range(1, 12):
        compiled(wave(3, phase=k), 0.1 * k, k, {"shift": k})
    assert len(compilations) == 1


def test_a_captured_integer_stops_recompiling_once_it_keeps_changing(compilations):
    compiled = zy.jit(lambda x: x * count, backend="interpreter")
    for count in range(12):
        assert_same(compiled(wave(2)), wave(2) * count)
    assert len(compilations) == 3


def test_a_new_random_generator_does_not_recompile(compilations):
    compiled = zy.jit(lambda x, rng: (x * 2, rng), backend="interpreter")
    for rng in map(np.random.default_rng, range(3)):
        assert compiled(wave(2), rng)[1] is rng
    assert len(compilations) == 1


def test_each_kind_of_call_is_compiled_once(compilations):
    compiled = zy.jit(lambda x, flag=False: -x if flag else x * 2, backend="interpreter")
    for _ in range(2):
        for x in (wave(2), wave(3), np.arange(2)):
            assert_same((compiled(x), compiled(x, flag=True)), (x * 2, -x))
    assert len(compilations) == 6


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda k: (wave(k), 0, "a"), "'x'"),
        (lambda k: (wave(2), k, "a"), "'n'"),
        (lambda k: (wave(2), 0, str(k)), "'tag'"),
    ],
)
def test_repeated_recompiling_warns_once_and_names_the_argument(make, name):
    compiled = zy.jit(lambda x, n, tag: (x, *range(n)), backend="interpreter")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for k in range(1, 80):
            assert len(compiled(*make(k))) == 1 + make(k)[1]
    assert [(str(w.message).split()[-1], w.filename) for w in caught] == [(name, __file__)]


def test_jvp_and_vjp_keep_their_code(compilations):
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        def apply(self, x):
            return x * self.factor

    for factor in (2.0, 3.0, 4.0):
        assert zy.jvp(Scaler(factor).apply, (1.0,), (1.0,), backend="interpreter") == (factor, factor)
        assert zy.vjp(Scaler(factor).apply, 1.0, backend="interpreter")[1](1.0) == (factor,)
    assert len(compilations) == 3


def test_threads_share_one_function(backend, compilations):
    def work(x, out):
        for k in range(len(x)):
            out[k] = np.sum(np.sin(x[: k + 1]))
        return np.sum(out)

    compiled, gradient, start = zy.jit(work, backend=backend), zy.grad(work, backend=backend), threading.Barrier(4)

    def run(thread):
        start.wait()
        for call in range(10):
            x, out = wave(4 + thread % 2, phase=thread + call), np.empty(4 + thread % 2)
            assert_same((compiled(x, out), out), (work(x, np.empty_like(x)), np.cumsum(np.sin(x))))
            assert_same(gradient(x, out), np.cos(x) * np.arange(len(x), 0, -1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    assert len(compilations) == 4


@zy.jit
def _double(x, factor=2):
    """Twice as much."""
    return x * factor


def test_a_compiled_function_looks_like_the_original():
    assert (_double.__name__, _double.__doc__) == ("_double", "Twice as much.")
    assert list(inspect.signature(_double).parameters) == ["x", "factor"]


def test_methods_and_callable_objects(backend):
    class Accumulator:
        def __init__(self):
            self.total = np.zeros(2)

        def __call__(self, x):
            self.total += x
            return np.sum(self.total * x)

        add = zy.jit(__call__, backend=backend)

    first, second = Accumulator(), Accumulator()
    for function in (zy.jit(first, backend=backend), first.add, zy.jit(lambda x: first.add(x), backend=backend)):
        function(np.ones(2))
    second.add(np.ones(2))
    assert_same(zy.grad(first.__call__, backend=backend)(np.ones(2)), np.full(2, 5.0))
    assert_same((first.total, second.total), (np.full(2, 4.0), np.ones(2)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zy.jit(3), "only a function"),
        (lambda: zy.jvp(None, (), ()), "only a function"),
        (lambda: zy.jit(abs, backend="gpu"), "no backend 'gpu'"),
        (lambda: zy.jit(abs, fast_math="no"), "fast_math must be True or False"),
        (lambda: zy.grad(abs, strong_zero=0), "strong_zero must be"),
        (lambda: zy.grad(abs, 0, 1), "has_aux must be"),
        (lambda: zy.grad(abs, "x"), "argnums must be"),
        (lambda: zy.grad(abs, ()), "argnums must be"),
    ],
)
def test_bad_options_are_refused_at_once(make, message):
    with pytest.raises(zy.ZymaseError, match=message):
        make()
