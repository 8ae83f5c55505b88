"""Custom rules and `stop_gradient`. Most rules here are not the true derivative, to show that they are used."""

import functools

import numpy as np
import pytest

import zymase as zy
from tests.ir_support import count, native_ir
from tests.support import assert_same, wave
from zymase.ir import ops

X, Y = wave(3), wave(3, phase=1.0)


@zy.custom_jvp
def by_jvp(x, a=2.0):
    return a * np.floor(x)


@by_jvp.defjvp
def _(primals, tangents):
    (x, a), (dx, da) = primals, tangents
    return by_jvp(x, a), a * x**2 * dx + x**3 / 3 * da


@zy.custom_vjp
def by_vjp(x, a=2.0):
    return a * np.floor(x)


by_vjp.defvjp(
    lambda x, a: (by_vjp(x, a), {"x": x, "slope": lambda: a * x**2}),
    lambda saved, ct: (saved["slope"]() * ct, np.sum(saved["x"] ** 3 / 3 * ct)),
)

both_kinds = pytest.mark.parametrize("function", [by_jvp, by_vjp])


@both_kinds
def test_the_rule_holds_in_every_mode_and_order(function, backend):
    def total(x, a):
        return function(x, a=a).sum()

    def derivatives(x):
        return (
            function(x),
            zy.grad(total, (0, 1))(x, 2.0),
            zy.jvp(function, (x,), (Y,)),
            zy.hessian(total)(x, 2.0),
            zy.jacrev(zy.jacfwd(total))(x, 2.0),
            zy.grad(zy.grad(zy.grad(function)))(x[0]),
            zy.hessian(lambda x: np.sum(function(x) ** 2))(x),
        )

    value, curvature = 2 * np.floor(X), np.diag(4 * X)
    squared = np.diag(8 * X**4) + 2 * value * curvature
    want = (
        value,
        (2 * X**2, float(np.sum(X**3) / 3)),
        (value, 2 * X**2 * Y),
        curvature,
        curvature,
        np.float64(4),
        squared,
    )
    assert_same(function(X), value)
    assert_same(zy.jit(derivatives, backend=backend)(X), want)


@both_kinds
def test_the_rule_survives_vmap(function, backend):
    def total(xs, a):
        return zy.vmap(lambda x: function(x, a).sum() if x[0] > 0 else 0.0)(xs).sum()

    xs = wave(4, 3)
    taken = xs * (xs[:, :1] > 0)
    assert_same(zy.grad(total, (0, 1), backend=backend)(xs, 2.0), (2 * taken**2, float(np.sum(taken**3) / 3)))
    assert_same(zy.vmap(zy.grad(function), backend=backend)(X), 2 * X**2)


@both_kinds
def test_the_rule_runs_in_loops_and_leaves_no_call(function, backend):
    def prefixes(x):
        total = 0.0
        for k in range(len(x)):
            total += function(x[: k + 1]).sum()
        return total

    assert_same(zy.grad(prefixes, backend=backend)(X), 2 * X**2 * [3, 2, 1])
    assert not count(native_ir(zy.grad(prefixes), X), ops.CALL, ops.STOP_GRADIENT)


@functools.partial(zy.custom_vjp, nondiff_argnums=(0, 1))
def clip_gradient(low, high, x):
    return x


clip_gradient.defvjp(lambda low, high, x: (x, None), lambda low, high, _, ct: (np.clip(ct, low, high),))


def test_a_backward_rule_need_not_be_linear(backend):
    clipped = zy.grad(lambda x: clip_gradient(-0.5, x[0], x) @ Y, backend=backend)
    assert_same(clipped(X), np.clip(Y, -0.5, X[0]))
    with pytest.raises(zy.ZymaseError, match="backward rule of clip_gradient is not linear"):
        zy.jvp(lambda x: clip_gradient(-0.5, 0.5, x), (X,), (Y,), backend=backend)


@functools.partial(zy.custom_jvp, nondiff_argnums=(0,))
def root_of(residual, a):
    x, steps = np.ones_like(a), 0
    while np.abs(residual(x, a)).max() > 1e-13:
        x, steps = x - np.linalg.solve(zy.jacfwd(residual)(x, a), residual(x, a)), steps + 1
    return x, steps


@root_of.defjvp
def _(residual, primals, tangents):
    x, steps = root_of(residual, *primals)
    _, change = zy.jvp(lambda a: residual(x, a), primals, tangents)
    return (x, steps), (-np.linalg.solve(zy.jacfwd(residual)(x, *primals), change), None)


def test_an_implicit_function_is_differentiated_twice(backend):
    def total(a):
        return root_of(lambda x, a: x**3 - a, a)[0].sum()

    assert_same(zy.hessian(total, backend=backend)(X + 2), np.diag(-2 / 9 * (X + 2) ** (-5 / 3)))


def test_a_rule_can_mix_primals_and_tangents_in_one_loop(backend):
    @zy.custom_jvp
    def running_product(x):
        return np.cumprod(x)

    @running_product.defjvp
    def _(primals, tangents):
        y, dy = primals[0].copy(), [tangents[0][0]]
        for k in range(1, len(y)):
            dy.append(dy[-1] * y[k] + y[k - 1] * tangents[0][k] / 1.0)
            y[k] *= y[k - 1]
        return y, np.array(dy)

    assert_same(zy.jacrev(running_product, backend=backend)(X), np.tril(np.cumprod(X)[:, None] / X))


def test_rules_can_be_defined_in_compiled_code_and_capture_constants(backend):
    def total(x, y):
        @zy.custom_jvp
        def product(u, v):
            return u * v

        product.defjvps(lambda du, result, u, v: du * y, None)
        return product(x, x).sum()

    assert_same(zy.grad(total, backend=backend)(X, Y), Y)


def test_a_new_rule_takes_effect():
    function = zy.custom_jvp(np.sin)
    gradient = zy.grad(function, backend="interpreter")
    for slope in (2.0, 3.0):
        function.defjvp(lambda xs, ts, slope=slope: (np.sin(*xs), slope * ts[0]))
        assert gradient(1.0) == slope


def test_a_method_can_have_a_rule():
    class Scale:
        def __init__(self):
            self.factor, self.name = 3.0, "scale"

        @zy.custom_vjp
        def __call__(self, x):
            return self.factor * x

        __call__.defvjp(lambda self, x: (self(x), self), lambda self, ct: (None, -self.factor * ct))

    assert zy.grad(Scale())(1.0) == -3.0


def test_stop_gradient(backend):
    def function(x):
        frozen = zy.stop_gradient({"x": x, "n": 2})
        return np.sum(x**2 * frozen["x"]) * frozen["n"]

    assert_same(zy.value_and_grad(function, backend=backend)(X), (function(X), 4 * X**2))
    assert_same(zy.hessian(function, backend=backend)(X), np.diag(4 * X))


def test_a_straight_through_estimator(backend):
    rounded = zy.value_and_grad(lambda x: (x + zy.stop_gradient(np.round(x) - x)) @ Y, backend=backend)
    assert_same(rounded(X), (np.round(X) @ Y, Y))


def gradient_with(rule, function=np.sin):
    wrapped = zy.custom_jvp(function)
    if rule:
        wrapped.defjvp(rule)
    return zy.grad(lambda x: wrapped(x).sum())(X.copy())


def backward_with(rule):
    wrapped = zy.custom_vjp(np.sin)
    wrapped.defvjp(lambda x: (np.sin(x), None), rule)
    return zy.grad(lambda x: wrapped(x).sum())(X)


def closes_over(a):
    scaled = zy.custom_jvp(lambda x: a * x)
    scaled.defjvps(lambda dx, result, x: a * dx)
    return scaled(a)


def doubles_in_place(x):
    x *= 2
    return x


def writes_to_a_view(x):
    y = x * 1
    clip_gradient(0, 1, y)[0] = 5
    return y.sum()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: gradient_with(None), "custom_jvp with no rule"),
        (lambda: gradient_with(lambda xs, ts: ts[0]), "must return a pair"),
        (lambda: gradient_with(lambda xs, ts: (xs[0], ts[0][:2])), r"\[1\] has shape \(2,\)"),
        (lambda: gradient_with(lambda xs, ts: (xs, ts)), "must be an array or a number"),
        (lambda: gradient_with(lambda xs, ts: (xs[0], np.abs(ts[0]))), "is not linear"),
        (lambda: gradient_with(lambda xs, ts: (xs[0], ts[0]), doubles_in_place), "must write to nothing"),
        (lambda: gradient_with(lambda xs, ts: (xs[0], ts[0]), lambda x: x[x > 0]), "must not depend on the data"),
        (lambda: backward_with(lambda _, ct: ct), "a tuple of 1 cotangents"),
        (lambda: backward_with(lambda _, ct: (ct.sum(),)), r"\[0\] has shape \(\)"),
        (lambda: zy.grad(closes_over)(1.0), "not among its differentiable arguments"),
        (lambda: zy.grad(writes_to_a_view)(X), "may or may not share memory"),
        (lambda: zy.custom_vjp(np.sin, nondiff_argnums=1), "tuple of positions"),
    ],
)
def test_a_wrong_use_is_refused(attempt, message):
    with pytest.raises(zy.ZymaseError, match=message):
        attempt()
