"""Draws that compiled code makes by itself, from a generator that it has borrowed."""

import concurrent.futures
import threading

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy
from zymase.llvm import generators

KINDS = [np.random.default_rng, np.random.RandomState, lambda seed: np.random.RandomState(np.random.Philox(seed))]


def plain(rng, n):
    integers, out = getattr(rng, "integers", None) or rng.randint, np.zeros((n, 7))
    for k in range(n):
        out[k, :3] = rng.normal(), rng.random(), integers(k + 1)
        out[k, 3:6] = rng.standard_normal(3)
        out[k, 6] = (integers(-5, 2**40, size=k) % 100).sum() + integers(3, 4)
    return out


def mixed(rng, n):
    out = np.zeros((n, 4))
    for k in range(n):
        out[k] = rng.normal(), rng.standard_t(3), rng.exponential(), rng.poisson(2 + rng.random())
    return out


def assert_same_stream(function, make):
    ours, theirs, compiled = make(3), make(3), zy.jit(function, backend="native")
    for n in (5, 0, 1, 40):
        np.testing.assert_array_equal(compiled(ours, n), function(theirs, n))
        assert ours.standard_normal() == theirs.standard_normal()


@pytest.mark.parametrize("make", KINDS)
def test_plain_draws_need_no_python(make, monkeypatch):
    monkeypatch.setattr("zymase.native.code.callouts.evaluate", None)
    assert_same_stream(plain, make)


@pytest.mark.parametrize("make", KINDS)
def test_other_draws_take_the_generator_back(make):
    assert_same_stream(mixed, make)


def test_a_numpy_that_exports_no_functions(monkeypatch):
    monkeypatch.setattr(generators, "_address_of", lambda name: None)
    assert_same_stream(plain, np.random.default_rng)


def test_generators_that_are_made_or_seeded_in_the_loop():
    def reseeded(n):
        out = np.zeros((n, 3))
        for k in range(n):
            rng = np.random.default_rng(k)
            np.random.seed(k)
            out[k] = rng.random(dtype=np.float32), rng.standard_exponential(), np.random.randn() + np.random.rand()
        return out

    assert_like_numpy(reseeded, (4,), backends=["native"])


def test_bounds_that_leave_no_choice_raise_and_free_the_generator():
    def shrinking(rng):
        return sum([rng.integers(3 - k) for k in range(len(np.zeros(50)))])

    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="high <= 0"):
        zy.jit(shrinking, backend="native")(rng)
    thread = threading.Thread(target=rng.random, daemon=True)
    thread.start(), thread.join(10)
    assert not thread.is_alive()


def test_threads_that_share_a_generator_get_different_numbers():
    def fill(rng):
        out = np.zeros(100_000)
        for k in range(len(out)):
            out[k] = rng.random()
        return out

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        got = list(pool.map(zy.jit(fill, backend="native"), [np.random.RandomState(0)] * 4))
    np.testing.assert_array_equal(np.sort(got, None), np.sort(np.random.RandomState(0).random(400_000)))
