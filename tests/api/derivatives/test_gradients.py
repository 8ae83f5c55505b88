"""The structure, the writes and the composition of grad, value_and_grad, jvp and vjp."""

import dataclasses
import functools

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same, wave

X, Y = wave(3), wave(3, phase=1.0)


@pytest.fixture
def on(backend):
    return {"backend": backend}


def _bilinear(x, y, scale=1.0):
    return np.sum(x * y**2) * scale


@pytest.mark.parametrize("exponent", [None, np.array([2, 2]), 2.0])
def test_the_gradient_of_a_square_with_any_kind_of_exponent(exponent, on):
    def square(x):
        return np.sum(x**2) if exponent is None else np.sum(x**exponent)

    x = np.array([1.0, 2.0])
    assert_same(zy.grad(square, **on)(x), 2 * x)
    assert_same(zy.jit(lambda x: zy.grad(square)(x), **on)(x), 2 * x)


def test_argnums_select_and_order_the_gradients(on):
    assert_same(zy.grad(_bilinear, 1, **on)(X, Y, scale=3.0), 6 * X * Y)
    assert_same(zy.grad(_bilinear, (-1, 0, 0), **on)(X, Y, 2.0), (float(np.sum(X * Y**2)), 2 * Y**2, 2 * Y**2))


def test_auxiliary_data_passes_through(on):
    def loss(x):
        return np.sum(x**2), {"twice": 2 * x, "name": "loss", "positive": [v for v in x if v > 0]}

    assert_same(zy.grad(loss, has_aux=True, **on)(X), (2 * X, loss(X)[1]))
    assert_same(zy.value_and_grad(loss, has_aux=True, **on)(X), (loss(X), 2 * X))


@dataclasses.dataclass
class Parameters:
    weights: dict
    bias: float
    count: int
    activation: object


def test_a_gradient_has_its_arguments_structure(on):
    def loss(p):
        first, (second, mask) = p.weights["first"], p.weights["rest"]
        return np.sum(p.activation(first)[mask]) * p.count + p.bias * second

    weights = {"first": X.astype(np.float32), "rest": [np.float64(3), np.array([0, 2])], "unused": np.array(1.0)}
    slopes = {"first": np.array([4, 0, 4], np.float32), "rest": [np.float64(0.5), None], "unused": np.array(0.0)}
    for activation in (lambda x: 2 * x, functools.partial(np.multiply, 2.0)):
        assert_same(zy.grad(loss, **on)(Parameters(weights, 0.5, 2, activation)), Parameters(slopes, 3.0, None, None))


def test_a_partial_call_in_the_primals_has_no_tangent(on):
    primals, tangents = (functools.partial(np.multiply, 2.0), X), (None, Y)
    assert_same(zy.jvp(lambda f, x: f(x), primals, tangents, **on), (2 * X, 2 * Y))
    assert_same(zy.vjp(lambda f, x: f(x), *primals, **on)[1](Y), (None, 2 * Y))


def test_python_numbers_get_python_derivatives(on):
    assert_same(zy.value_and_grad(lambda a, z: a**3 + abs(z) ** 2, (0, 1), **on)(2.0, 1 + 2j), (13.0, (12.0, 2 + 4j)))
    assert_same(zy.jvp(lambda a: (a * a, 3), (2.0,), (1,), **on), ((4.0, 3), (4.0, None)))


def _squares_in_place(x, state):
    x *= x
    state["calls"] += 1
    state["seen"].append(x[0])
    return np.sum(x)


@pytest.mark.parametrize(
    "derivative",
    [
        lambda x, state, on: zy.grad(_squares_in_place, **on)(x, state),
        lambda x, state, on: zy.vjp(_squares_in_place, x, state, **on)[1](1.0)[0],
        lambda x, state, on: zy.jit(lambda x: zy.grad(_squares_in_place)(x, state), **on)(x),
        lambda x, state, on: zy.jvp(lambda x: [x.copy() ** 2, _squares_in_place(x, state)], (x,), (np.ones(3),), **on)[
            1
        ][0],
    ],
)
def test_writes_happen_once_and_derivatives_are_taken_on_entry(derivative, on):
    x, state = X.copy(), {"calls": 0, "seen": []}
    assert_same(derivative(x, state, on), 2 * X)
    assert_same((x, state), (X * X, {"calls": 1, "seen": [X[0] ** 2]}))


def test_the_same_array_twice_gives_partial_derivatives(on):
    assert_same(zy.grad(_bilinear, **on)(X, X), X**2)
    assert_same(zy.grad(_bilinear, (0, 1), **on)(X, X), (X**2, 2 * X**2))
    assert_same(zy.grad(lambda x: _bilinear(x, X), **on)(X), X**2)
    assert_same(zy.jvp(_bilinear, (X, X), (Y, 0 * Y), **on)[1], np.sum(X**2 * Y))


def test_an_array_tied_within_one_argument_gets_its_whole_gradient(on):
    assert_same(zy.grad(lambda pair: _bilinear(*pair), **on)([X, X]), [3 * X**2, 3 * X**2])


def _pair(x):
    return {"sine": np.sin(x), "total": np.sum(x[x > 0]), "count": 3}


def test_a_pullback_can_be_called_many_times(on):
    x = X.copy()
    value, pullback = zy.vjp(_pair, x, **on)
    assert_same(value, _pair(X))
    x[:] = value["sine"][:] = 0
    inside = zy.jit(lambda pullback, y: pullback({"total": 1.0, "sine": y, "count": None})[0], **on)
    for y in (Y, 2 * Y):
        want = np.cos(X) * y + (X > 0)
        assert_same(pullback({"sine": y, "total": 1.0, "count": None}), (want,))
        assert_same(inside(pullback, y), want)


def _energy(x):
    total = 0.0
    for k in range(len(x)):
        total = total + x[k] ** 4
    return total


def test_transforms_compose_in_any_order(on):
    def jacobian(x):
        _, pullback = zy.vjp(zy.grad(_energy), x)
        return np.array([pullback(row)[0] for row in np.eye(3)])

    def along(x):
        return zy.jvp(zy.jit(_energy), (x,), (Y,))[1]

    curvature = 12 * X**2
    assert_same(zy.grad(zy.grad(zy.grad(lambda a: a**5)), **on)(2.0), 240.0)
    assert_same(zy.jvp(zy.grad(_energy), (X,), (Y,), **on)[1], curvature * Y)
    assert_same(zy.grad(along, **on)(X), curvature * Y)
    assert_same(zy.jvp(along, (X,), (Y,), **on)[1], np.sum(curvature * Y * Y))
    assert_same(zy.jit(jacobian, **on)(X), np.diag(curvature))
    assert_same(zy.grad(lambda x: np.trace(jacobian(x)), **on)(X), 24 * X)
    assert_same(zy.jit(functools.partial(zy.vjp, _energy), **on)(X)[1](1.0), (4 * X**3,))


def test_an_inner_derivative_is_not_confused_with_an_outer_one(on):
    assert zy.grad(lambda x: x * zy.grad(lambda y: x + y)(x), **on)(1.0) == 1.0


def test_gradient_descent_inside_compiled_code(on):
    def descend(parameters, steps):
        for _ in range(steps):
            slopes = zy.grad(lambda p: np.sum((p["x"] - Y) ** 2) + p["a"] ** 2)(parameters)
            parameters = {name: value - 0.25 * slopes[name] for name, value in parameters.items()}
        return parameters

    assert_same(zy.jit(descend, **on)({"x": X, "a": 1.0}, 3), {"x": Y + (X - Y) / 8, "a": 0.125})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: zy.grad(np.sin)(X), "real scalar result, not float64 of shape"),
        (lambda: zy.grad(lambda x: x[0] * 1j)(X), "real scalar result, not complex128"),
        (lambda: zy.grad(lambda x: None)(X), "returned a NoneType"),
        (lambda: zy.grad(np.sum, has_aux=True)(X), "must return a pair"),
        (lambda: zy.grad(lambda n: n * 1.0)(3), "argument 0 holds no floats"),
        (lambda: zy.grad(np.sum, 1)(X), "does not fit the 1 arguments"),
        (lambda: zy.jvp(np.sin, X, X), "two tuples"),
        (lambda: zy.jvp(np.sin, (X,), (X, X)), "two tuples"),
        (lambda: zy.jvp(np.sin, (X,), (X[:2],)), r"tangents\[0\] has shape \(2,\)"),
        (lambda: zy.jvp(np.sin, (X,), (1j * X,)), "cast to float64"),
        (lambda: zy.jvp(np.sin, (X,), (None,)), "must be an array or a number"),
        (lambda: zy.jvp(lambda p: p["a"], ({"a": X},), ({"b": X},)), "structure of its primal"),
        (lambda: zy.jvp(sum, ([X, X],), ([X, Y],)), "must be one array too"),
        (lambda: zy.vjp(np.sin, X, backend="interpreter")[1](1.0), r"cotangent has shape \(\)"),
        (lambda: zy.vjp(np.sin, X, backend="interpreter")[1](X, X), "one cotangent"),
        (lambda: zy.jit(lambda x: zy.vjp(np.sin, x)[1](x[:2]))(X), r"cotangent has shape \(2,\)"),
    ],
)
def test_a_wrong_use_is_refused(attempt, message):
    with pytest.raises(zy.ZymaseError, match=message):
        attempt()


def test_products_pass_auxiliary_data_through(on):
    def function(x):
        return np.sin(x), {"total": x.sum(), "name": "sine"}

    x = np.array([0.5, 1.0])
    value, tangent, aux = zy.jvp(function, (x,), (2 * x,), has_aux=True, **on)
    assert np.allclose([value, tangent], [np.sin(x), 2 * x * np.cos(x)]) and aux == function(x)[1]
    value, pullback, aux = zy.vjp(function, x, has_aux=True, **on)
    assert np.allclose([value, *pullback(x)], [np.sin(x), x * np.cos(x)]) and aux == function(x)[1]
