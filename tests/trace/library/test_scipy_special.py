"""The ufuncs that SciPy computes at run time."""

import numpy as np
import pytest
from scipy import special as sp
from scipy import stats

import zymase as zy
from tests.support import assert_like_numpy, assert_same
from tests.trace.library.cases.scipy_special import CALLS

X = np.array([0.3, 0.8])


def test_every_partial_derivative_matches_finite_differences():
    def results(x):
        """Each argument of a function moves at a rate of its own."""
        return [f(*(a + x[k] if isinstance(a, float) else a for k, a in enumerate(args))) for f, args in CALLS]

    direction, step = np.array([1, 0.3, -0.7, 2]), 1e-6
    _, slopes = zy.jvp(results, (0 * direction,), (direction,), backend="interpreter")
    for call, slope, high, low in zip(
        CALLS, slopes, results(step * direction), results(-step * direction), strict=True
    ):
        np.testing.assert_allclose(slope, np.subtract(high, low) / (2 * step), rtol=1e-6, atol=1e-8, err_msg=str(call))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        *((f, x) for f in (sp.erfcx, sp.dawsn, lambda x: sp.wofz(x + 1j).imag) for x in (41.0, 1e9)),
        *((lambda x, sigma=sigma: sp.voigt_profile(x, sigma, 2 * x), 0.5) for sigma in (0.0, 1e-8, 0.02)),
        (lambda sigma: sp.voigt_profile(0.5, sigma, 1), 0.02),
        *((lambda t, df=df: sp.stdtr(df, t), 0.5) for df in (1e17, np.inf)),
        (lambda a: stats.beta.pdf([0, 0.5, 1], a, 2 * a).sum(), 2.0),
        (lambda p: stats.binom.sf(1, 3, p), 0.3),
    ],
)
def test_a_slope_keeps_its_digits_where_the_usual_formula_fails(function, x):
    step = 1e-4 * x
    want = (function(x + step) - function(x - step)) / (2 * step)
    np.testing.assert_allclose(zy.grad(lambda x: function(x), backend="interpreter")(x), want, rtol=1e-6)


def test_a_binomial_probability_has_a_slope_where_the_outcome_is_certain():
    slopes = zy.jacfwd(lambda p: stats.binom.pmf(np.arange(4), 3, p), backend="interpreter")
    assert_same([slopes(0.0), slopes(1.0)], [np.array([-3.0, 3, 0, 0]), np.array([0.0, 0, -3, 3])])


def test_second_derivatives_and_batches_solve_bessels_equation():
    def j(x):
        return sp.jv(2, x)

    slope, curvature = (zy.vmap(f, backend="interpreter")(X) for f in (zy.grad(j), zy.grad(zy.grad(j))))
    assert_same(X**2 * curvature + X * slope, (4 - X**2) * j(X))


def test_a_ufunc_with_no_derivative_has_its_value_and_can_give_a_shape():
    assert_like_numpy(lambda x, n: (sp.struve(1, x), np.ones(int(sp.binom(n, 2))).reshape(3, 2)), (X, 4))


@pytest.mark.parametrize("function", [lambda x: sp.struve(1, x), lambda x: sp.gammainc(1, 2) * sp.jv(x, 1)])
def test_a_derivative_with_no_closed_form_is_refused(function):
    with pytest.raises(zy.ZymaseError, match="has no derivative for argument") as caught:
        zy.grad(function, backend="interpreter")(0.5)
    assert caught.value.position.line == function.__code__.co_firstlineno
