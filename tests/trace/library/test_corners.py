"""Arguments on which the obvious formula and the real function part ways."""

import cmath
import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special

import zymase as zy
from tests.support import assert_like_numpy, assert_same, wave

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = wave(5)
SPOILT = np.array([1, np.inf, 2, 4, np.nan, -1, 3])
BYTES = np.arange(3, dtype=np.uint8)
POLES = np.array([0, -3, -1, 1, 2, 2.5, np.inf])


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


def test_an_exact_sum_has_the_derivative_of_a_plain_one():
    assert_same(zy.grad(lambda x: math.fsum(x * x), backend="interpreter")(X), 2 * X)
