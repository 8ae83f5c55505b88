"""Arguments on which the obvious formula and the real function part ways."""

import cmath
import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.spatial
import scipy.special
import scipy.stats

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, assert_same, wave

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = wave(5)
SPOILT = np.array([1, np.inf, 2, 4, np.nan, -1, 3])
BYTES = np.arange(3, dtype=np.uint8)
POLES = np.array([0, -3, -1, 1, 2, 2.5, np.inf])
ENDS = np.array([-np.inf, -1, 0, 1.999999, 2, 1e15, np.inf, np.nan])
DECAYS = np.array([[-1e18, 0, 0], [1e18, -1e-3, 0], [0, 1e-3, -2]])


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (np.concatenate([x, 1], None), np.append(x, 1), np.ediff1d(x, x[0])), BYTES),
        (lambda x: (np.full_like(x, -1.5), np.pad(x, 1, constant_values=-1)), BYTES),
        (lambda x: np.round(x, 310), X),
        (lambda x: (x[np.cumsum(np.ones(5)) > 2], np.ones(np.searchsorted(np.arange(4), 2))), X),
        (lambda x: (np.roll(x, 1.5), np.repeat(x, 2.0)), X),
        (lambda x: np.average(x, (1, 0), x.T), wave(2, 3)),
        (lambda x: np.linspace(x[0], 1, 1, retstep=True), X),
        (lambda x: np.einsum("i,i", x, x, optimize=True), X),
        (lambda x: np.bincount(x[:0], x[:0] * 1.0), BYTES),
        (lambda x: np.intersect1d(x[::-1], [2, 7, 0, 2], return_indices=True), BYTES),
        (lambda x: (np.gradient(x, edge_order=2), np.gradient(x, np.arange(7))), SPOILT),
        (lambda x: np.gradient(x, np.arange(7) ** 2), SPOILT),
        (lambda x: np.histogram(np.arange(7), [0, 1, 3, 5, 7], weights=x), SPOILT),
        (lambda x: (np.polynomial.legendre.legval(x, [1, 2]), np.polynomial.legendre.legval(x, [1])), SPOILT),
        (lambda x: (np.polyint(x, 2, [1, 2, 3]), np.polymul(x[:0], x)), X),
        (lambda x: [np.polyfit(x[0], y, 1, cov=cov) for y in (x[1], x.T) for cov in (True, "unscaled")], wave(3, 5)),
        (lambda x: np.polyfit(x, x**2, 1, full=True), X),
        (lambda x: [np.linalg.cond(x[:4].reshape(2, 2), p) for p in (None, 1, "nuc")], SPOILT),
        (lambda x: np.linalg.cond(x[3:].reshape(2, 2), 1), SPOILT),
        (lambda x: (scipy.fft.irfftn(x[:, None]), np.fft.fftn(x[0])), X),
        (lambda x: scipy.linalg.norm(x[:0]), X),
        (lambda z: (int(z[0]), float(z[1]), math.exp(z[2]), complex(z[0], z[1]), complex(1, z[2])), 3 * X + 1j),
        (lambda x: scipy.linalg.expm(np.stack([x, x.T, 9 * wave(3, 3)])), DECAYS),
        (lambda x: scipy.linalg.solve_banded((0, 0), x[None] + 1, x), BYTES),
        (lambda x: scipy.spatial.distance.pdist(x[:6].reshape(3, 2), "minkowski", p=np.inf), SPOILT),
        (lambda x: scipy.ndimage.rotate(x, 60, reshape=False, order=0), wave(9, 11)),
        (
            lambda k: (scipy.stats.poisson.pmf(k, 2), scipy.stats.dlaplace.cdf(k, 1), scipy.stats.dlaplace.sf(k, 1)),
            ENDS,
        ),
        (lambda x: (scipy.stats.truncnorm.cdf(x, -2, 2), scipy.stats.truncnorm.logsf(x, -2, 2)), ENDS),
        (lambda x: scipy.special.betaln(x[:, None], x[:-1]), POLES),
        (lambda x: (math.fsum(x), math.fsum(y for y in x if y), cmath.log(x[2], 3)), np.array([1e30, 1, -1e30])),
    ],
)
def test_gives_what_the_real_function_gives(function, x):
    assert_like_numpy(function, (x,), backends=["interpreter"])


def test_the_condition_number_of_nan_is_nan_or_an_error_as_this_numpy_has_it():
    def outcome(function):
        try:
            return function(np.full((2, 2), np.nan))
        except np.linalg.LinAlgError:
            return "raises"

    assert_same(outcome(zy.jit(lambda x: np.linalg.cond(x), backend="interpreter")), outcome(np.linalg.cond))


@pytest.mark.parametrize("z", [1 + 2j, np.array(1 + 2j)])
@pytest.mark.parametrize("convert", [int, float])
def test_no_other_complex_number_drops_its_imaginary_part(convert, z):
    with pytest.raises(TypeError, match="real number"):
        zy.jit(lambda z: convert(z), backend="interpreter")(z)


def test_the_exponential_of_a_triangle_has_a_derivative_outside_it():
    assert_right_derivatives(
        lambda x: np.trace(scipy.linalg.expm(x)), (np.triu(5 * wave(2, 2)) - 6 * np.eye(2),), backends=["interpreter"]
    )


def test_a_filter_that_overflows_its_integers_is_refused():
    with pytest.raises(zy.ZymaseError, match="too large for int32"):
        zy.jit(lambda x: scipy.ndimage.correlate(x, [4]), backend="interpreter")(np.int32([2**30]))


def test_an_exact_sum_has_the_derivative_of_a_plain_one():
    assert_same(zy.grad(lambda x: math.fsum(x * x), backend="interpreter")(X), 2 * X)
