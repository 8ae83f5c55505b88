"""Enzyme's interface: what each mode returns, and what it leaves in the shadows."""

import dataclasses
import functools
import typing

import numpy as np
import pytest
import scipy.special

import zymase as zy
from tests.support import assert_same, finite_differences, wave
from zymase import Active, BatchDuplicated, Const, Duplicated, Forward, ForwardWithPrimal, Reverse, ReverseWithPrimal

X, Y = wave(3), wave(3, phase=1.0)

on_both_engines = pytest.mark.parametrize("backend", ["native", "xla"])


@pytest.fixture
def autodiff(backend):
    return functools.partial(zy.autodiff, backend=backend)


def weighted(a, x, n):
    return a * np.sum(x**n)


def test_reverse_mode_returns_active_gradients_and_adds_into_shadows(autodiff):
    dx = np.ones(3)
    args = Active(2.0), Duplicated(X, dx), Const(2)
    assert_same(autodiff(Reverse, weighted, Active, *args), ((float(X @ X), None, None),))
    assert_same(autodiff(ReverseWithPrimal, weighted, Active, *args), ((float(X @ X), None, None), 2 * X @ X))
    assert_same(dx, 1 + 8 * X)


def test_forward_mode_returns_the_tangent_before_the_primal(autodiff):
    args, tangent = (Duplicated(2.0, 1.0), Duplicated(X, Y), Const(2)), X @ X + 4 * X @ Y
    assert_same(autodiff(Forward, weighted, Duplicated, *args), (tangent,))
    assert_same(autodiff(ForwardWithPrimal, weighted, Duplicated, *args), (tangent, 2 * X @ X))
    assert_same(autodiff(Forward, weighted, Const, *args), ())
    assert_same(autodiff(ForwardWithPrimal, weighted, Const, *args), (2 * X @ X,))


def test_the_result_decides_an_activity_that_is_left_out():
    assert zy.autodiff(Reverse, lambda a: a * a, Active(3.0)) == ((6.0,),)
    assert zy.autodiff(Forward, Const(lambda a: a * a), Duplicated(3.0, 1.0)) == (6.0,)
    assert zy.autodiff(Forward, lambda a: None, Duplicated(3.0, 1.0)) == ()


def into(out, x, a):
    for k in range(len(x)):
        out[k] = a * x[k] ** 2


def test_the_shadow_of_an_output_buffer_is_a_seed(autodiff):
    out, dout, dx = np.ones(3), Y.copy(), np.zeros(3)
    got = autodiff(Reverse, into, Const, Duplicated(out, dout), Duplicated(X, dx), Active(2.0))
    assert_same((got, out, dout, dx), (((None, None, float(Y @ X**2)),), 2 * X**2, np.zeros(3), 4 * X * Y))


def test_forward_mode_writes_the_tangent_of_an_output_buffer(autodiff):
    out, dout, dx = np.ones(3), np.ones(3), Y.copy()
    assert autodiff(Forward, into, Const, Duplicated(out, dout), Duplicated(X, dx), Const(2.0)) == ()
    assert_same((out, dout, dx), (2 * X**2, 4 * X * Y, Y))


def test_an_array_changed_in_place_passes_its_seed_back(autodiff):
    def square_the_tail(x):
        x[1:] *= x[1:]
        return x.sum()

    x, dx = X.copy(), Y.copy()
    autodiff(Reverse, square_the_tail, Active, Duplicated(x, dx))
    assert_same(dx, (Y + 1) * [1, 2 * X[1], 2 * X[2]])


def test_a_constant_buffer_still_carries_derivatives(autodiff):
    def through(scratch, x):
        scratch[:] = x * x
        return scratch.sum()

    dx = np.zeros(3)
    autodiff(Reverse, through, Active, Const(np.zeros(3)), Duplicated(X, dx))
    assert_same(dx, 2 * X)


def test_one_shadow_for_two_arguments_collects_both(autodiff):
    both = Duplicated(X, np.zeros(3))
    autodiff(Reverse, lambda a, b: a @ np.sin(b), Active, both, both)
    assert_same(both.dval, np.sin(X) + X * np.cos(X))


def test_a_batch_of_shadows(autodiff):
    args = BatchDuplicated(2.0, (1.0, 0.0)), BatchDuplicated(X, (0 * Y, Y)), Const(2)
    assert_same(autodiff(ForwardWithPrimal, weighted, BatchDuplicated, *args), ((X @ X, 4 * X @ Y), 2 * X @ X))
    douts, dxs = tuple(np.eye(3)), (np.zeros(3), np.zeros(3), np.zeros(3))
    args = BatchDuplicated(np.zeros(3), douts), BatchDuplicated(X, dxs), Active(2.0)
    assert_same(autodiff(Reverse, into, Const, *args), ((None, None, tuple((X**2).tolist())),))
    assert_same((np.array(dxs), np.array(douts)), (np.diag(4 * X), np.zeros((3, 3))))


@dataclasses.dataclass
class Spring:
    position: np.ndarray
    stiffness: float
    history: tuple
    steps: int = 0

    def __call__(self, dt):
        self.position = self.position * (1 - self.stiffness * dt)
        self.history = (self.history[0] + self.stiffness**2, "spent")
        self.steps += 1
        return self.position.sum()


def test_shadows_follow_attributes_that_are_replaced(autodiff):
    spring = Spring(X, 3.0, (1.0, "new"))
    shadow = Spring(Y, 1.0, (0.5, None))
    autodiff(Forward, Duplicated(spring, shadow), Const, Const(0.1))
    assert_same(vars(shadow), vars(Spring(0.7 * Y - 0.1 * X, 1.0, (6.5, None))))
    assert_same(vars(spring), vars(Spring(0.7 * X, 3.0, (10.0, "spent"), 1)))

    shadow = Spring(Y.copy(), 0.0, (0.5, None))
    got = autodiff(Reverse, Duplicated(Spring(X, 3.0, (1.0, "new")), shadow), Active, Active(0.1))
    assert_same(got, ((float(-3 * X @ (Y + 1)),),))
    assert_same(vars(shadow), vars(Spring(0.7 * (Y + 1), float(3 - 0.1 * X @ (Y + 1)), (0.5, None))))


class Pair(typing.NamedTuple):
    weights: np.ndarray
    rate: float


def test_make_zero_keeps_structure_sharing_and_other_leaves():
    single, counts = X.astype(np.float32), np.arange(3)
    tree = {"a": [single, single], "b": Pair(X, 2.0), "c": (counts, np.float32(1), 1j, 7, "name", None, np.tanh)}
    want = {
        "a": [0 * single] * 2,
        "b": Pair(0 * X, 0.0),
        "c": (counts, np.float32(0), 0j, 7, "name", None, np.tanh),
    }
    for zero in (zy.make_zero(tree), zy.jit(zy.make_zero, backend="interpreter")(tree)):
        assert_same(zero, want)
        assert zero["a"][0] is zero["a"][1] and zero["c"][0] is counts


@on_both_engines
def test_both_shadows_of_a_product_are_filled_inside_compiled_code(backend):
    def total(w, x):
        return np.sum(np.sum(w @ x, axis=0))

    def gradients(w, x):
        dw, dx = zy.make_zero(w), zy.make_zero(x)
        zy.autodiff(Reverse, total, Active, Duplicated(w, dw), Duplicated(x, dx))
        return dw, dx

    w, x, ones = wave(10, 3).astype(np.float32), wave(3, 5).astype(np.float32), np.ones((10, 5), np.float32)
    assert_same(zy.jit(gradients, backend=backend)(w, x), (ones @ x.T, w.T @ ones))


@dataclasses.dataclass
class Dense:
    weight: np.ndarray
    bias: np.ndarray
    activation: object

    def __call__(self, x):
        return self.activation(self.weight @ x + self.bias[:, None])


@on_both_engines
def test_a_network_with_scipys_logsumexp(autodiff):
    def loss(net, images):
        return np.sum(scipy.special.logsumexp(net(images), axis=0))

    def apply(function, *args):
        return function(*args)

    net, images = Dense(wave(10, 10), wave(10), scipy.special.expit), wave(10, 7, phase=2.0)
    shadow = zy.make_zero(net)
    got = autodiff(ReverseWithPrimal, apply, Active, Const(loss), Duplicated(net, shadow), Const(images))
    assert_same(got, ((None, None, None), loss(net, images)))
    for name in ("weight", "bias"):
        want = finite_differences(lambda x: loss(dataclasses.replace(net, **{name: x}), images), getattr(net, name))  # noqa: B023
        np.testing.assert_allclose(getattr(shadow, name), want, rtol=1e-5, atol=1e-8)


def test_forward_over_reverse_gives_a_hessian_vector_product(autodiff):
    def gradient(x, dx):
        zy.autodiff(Reverse, weighted, Active, Const(1.0), Duplicated(x, dx), Const(3))

    dx, product = np.zeros(3), np.zeros(3)
    autodiff(Forward, gradient, Const, Duplicated(X, Y), Duplicated(dx, product))
    assert_same((dx, product), (3 * X**2, 6 * X * Y))


def test_training_stays_in_one_compiled_loop(backend):
    def train(model, steps):
        for _ in range(steps):
            shadow = zy.make_zero(model)
            zy.autodiff(Reverse, lambda m: np.sum((m["x"] - Y) ** 2) + m["a"] ** 2, Active, Duplicated(model, shadow))
            model["x"] -= 0.25 * shadow["x"]
            model["a"] -= 0.25 * shadow["a"]

    model = {"x": X.copy(), "a": 1.0}
    zy.jit(train, backend=backend)(model, 3)
    assert_same(model, {"x": Y + (X - Y) / 8, "a": 0.125})


def first_weight(net):
    return net[0].weight.sum()


def reverse_with(shadow):
    return zy.autodiff(Reverse, first_weight, Active, Duplicated([Dense(X, Y, None)], shadow))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: reverse_with([Dense(0 * X, np.zeros(3, np.float32), None)]), r"net\[0\].bias has dtype float32"),
        (lambda: reverse_with([Dense(np.zeros(4), 0 * Y, None)]), r"net\[0\].weight has shape \(4,\)"),
        (lambda: reverse_with([Dense(0.0, 0 * Y, None)]), r"net\[0\].weight must be an array"),
        (lambda: reverse_with([Dense(None, 0 * Y, None)]), r"net\[0\].weight must be an array"),
        (lambda: reverse_with([{"weight": 0 * X}]), r"net\[0\] does not have the structure"),
        (lambda: reverse_with([Dense(np.broadcast_to(0.0, 3), 0 * Y, None)]), "read-only"),
        (lambda: zy.autodiff(Reverse, abs, Active, Duplicated(1.0, 0.0)), "use Active"),
        (lambda: zy.autodiff(Reverse, np.sum, Active, Duplicated(np.arange(3), np.arange(3))), "holds no floats"),
        (lambda: zy.autodiff(Reverse, np.sin, Active, Duplicated(X, 0 * X)), "real scalar result"),
        (lambda: zy.autodiff(Reverse, np.sin, Duplicated, Duplicated(X, 0 * X)), "Active or Const"),
        (lambda: zy.autodiff(Forward, np.sin, Duplicated, Active(1.0)), "no use for Active"),
        (lambda: zy.autodiff(Forward, weighted, Duplicated, Const(1.0), X, Const(2)), "x needs an activity"),
        (lambda: zy.autodiff(Forward, np.add, Duplicated(X, Y), BatchDuplicated(X, (X, Y))), "same number of shadows"),
        (lambda: zy.autodiff(Forward, np.sin, BatchDuplicated(X, Y)), "a tuple of one or more"),
        (lambda: zy.autodiff("reverse", np.sin, Active, Active(1.0)), "the mode must be one of zy.Forward"),
        (lambda: zy.autodiff(Reverse, np.sin, float, Active(1.0)), "the result's activity"),
    ],
)
def test_a_wrong_use_is_refused(attempt, message):
    with pytest.raises(zy.ZymaseError, match=message):
        attempt()
