"""The ufuncs that SciPy computes at run time."""

import numpy as np
import pytest
from scipy import special as sp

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
