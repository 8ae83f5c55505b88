import time

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_right_derivatives, assert_same, wave

KINDS = [np.random.default_rng, np.random.RandomState]


def assert_same_draws(function, make, *args, backend):
    ours, theirs, compiled = make(7), make(7), zy.jit(function, backend=backend)
    for _ in range(2):
        assert_same(compiled(ours, *args), function(theirs, *args))
    assert ours.random() == theirs.random()


def numbers(rng, x):
    return (
        (rng.random(), rng.random(()), rng.standard_normal((2, 3)), rng.normal(), rng.normal(x, 2, size=(2, 3))),
        (rng.uniform(-1, x), rng.uniform(size=2), rng.exponential(x[0]), rng.lognormal(x, 0.1), rng.laplace(x)),
        (rng.logistic(1, x), rng.gumbel(), rng.gamma(x, scale=2), rng.beta(1, 2), rng.poisson(3), rng.binomial(9, x)),
        (rng.multivariate_normal(x, np.diag(x), 2), rng.dirichlet(x), rng.multinomial(5, x / x.sum(), size=2)),
    )


def positions(rng, x):
    rows = np.outer(x, x)
    rng.shuffle(rows)
    chosen = rng.choice(5), rng.choice(x), rng.choice(x, (2, 2), p=x / x.sum()), rng.choice(9, 4, replace=False)
    return rows, chosen, rng.permutation(4), rng.permutation(x), rng.permutation(rows)


def walk(rng, steps):
    path, trips = np.zeros(steps + 1), 0
    for k in range(steps):
        path[k + 1] = path[k] + (rng.normal() if rng.random() < 0.5 else rng.uniform(size=k).sum())
    while rng.random() < 0.8:
        trips += 1
    return path, trips


@pytest.mark.parametrize("make", KINDS)
@pytest.mark.parametrize("function", [numbers, positions])
def test_draws_are_numpys_and_advance_the_generator(function, make, backend):
    assert_same_draws(function, make, np.array([0.2, 0.5, 0.9]), backend=backend)


def test_draws_keep_their_order_in_loops_and_branches(backend):
    assert_same_draws(walk, np.random.default_rng, 12, backend=backend)


def test_methods_that_only_one_kind_of_generator_has(backend):
    def modern(rng, x):
        integers = rng.integers(5), rng.integers([0, 5], 9, endpoint=True), rng.integers(4, size=3, dtype=np.uint8)
        singles = rng.random(dtype=np.float32), rng.standard_normal(2, np.float32), rng.random(out=np.zeros(3))
        return integers, singles, rng.choice(x, axis=1), rng.choice(x, 2, axis=1), rng.permutation(x, axis=1)

    def legacy(rng):
        return rng.rand(), rng.randn(2, 3), rng.randint(9), rng.randint(2, 9, 3), rng.randint(9, dtype=np.int16)

    assert_same_draws(modern, np.random.default_rng, wave(2, 3), backend=backend)
    assert_same_draws(legacy, np.random.RandomState, backend=backend)


def test_the_global_generator_is_seeded_and_advanced(backend):
    def draw(seed):
        before = np.random.rand(2)
        np.random.seed(seed)
        return before, np.random.normal(size=2), np.random.randint(100), np.random.ranf()

    def two_calls(function):
        np.random.seed(1)
        return function(2), function(3), np.random.random()

    assert_same(two_calls(zy.jit(draw, backend=backend)), two_calls(draw))


def test_a_generator_made_inside_starts_afresh_on_each_call(backend):
    def draw(seed):
        rng, total = np.random.default_rng(seed), 0.0
        for k in range(4):
            total += rng.normal() * np.random.RandomState([seed, k]).rand()
        return total, np.random.default_rng(rng).random(2), isinstance(rng, np.random.Generator)

    compiled = zy.jit(draw, backend=backend)
    assert_same([compiled(seed) for seed in (1, 1, 2)], [draw(seed) for seed in (1, 1, 2)])


@pytest.mark.filterwarnings("error")
def test_each_new_generator_gets_its_own_draws_with_no_warning_of_recompiling():
    compiled = zy.jit(lambda rng, low: rng.uniform(low, 3) + rng.normal(low, 0.3))
    for seed in range(30):
        plain = np.random.default_rng(seed)
        assert compiled(np.random.default_rng(seed), 0.7) == plain.uniform(0.7, 3) + plain.normal(0.7, 0.3)


def test_a_generator_made_inside_cannot_be_returned():
    with pytest.raises(zy.ZymaseError, match="cannot return"):
        zy.jit(lambda seed: np.random.default_rng(seed))(1)


def test_derivatives_reach_locations_scales_and_chosen_elements():
    def loss(x):
        rng, total = np.random.default_rng(0), 0.0
        for _ in range(3):
            total += np.sin(rng.normal(x[0], x[1], 2).sum() + rng.uniform(-x[1], x[2]) + rng.choice(x))
        return total

    assert_right_derivatives(loss, (np.array([0.2, 0.5, 0.9]),))


def test_a_gradient_draws_just_once(backend):
    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    assert_same(zy.grad(lambda x, rng: x @ rng.random(3), backend=backend)(wave(3), ours), theirs.random(3))
    assert ours.random() == theirs.random()


def test_other_parameters_are_refused_under_differentiation():
    with pytest.raises(zy.ZymaseError, match="draw from beta has no derivative"):
        zy.grad(lambda a: np.random.beta(a, 2.0))(1.5)


@pytest.mark.parametrize("draw", [lambda x: np.random.normal(0, x), lambda x: np.random.poisson(x)])
def test_bad_parameters_raise_at_run_time(draw, backend):
    compiled = zy.jit(draw, backend=backend)
    compiled(1.0)
    with pytest.raises(ValueError, match="< 0"):
        compiled(-1.0)


@pytest.mark.parametrize("clock", [time.time, time.perf_counter])
def test_a_clock_is_read_on_each_call(clock):
    compiled = zy.jit(lambda: clock(), backend="interpreter")
    compiled()
    assert clock() <= compiled() <= clock()
