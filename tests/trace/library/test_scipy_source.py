"""SciPy's own Python code is interpreted like the user's."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, interpolate, linalg, ndimage, optimize, signal, special, stats

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, assert_same, wave


def test_derivatives_of_rosen_match_scipys_own(backend):
    x = wave(5)
    assert_same(zy.grad(optimize.rosen, backend=backend)(x), optimize.rosen_der(x))
    assert_same(
        zy.grad(lambda x: optimize.rosen_der(x) @ wave(5), backend=backend)(x), optimize.rosen_hess(x) @ wave(5)
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda y, x: optimize.rosen([x[0], 1, 2]),
        lambda y, x: optimize.rosen_hess(x),
        lambda y, x: optimize.rosen_hess_prod(x, y[0]),
        lambda y, x: (integrate.trapezoid(y, x), integrate.trapezoid(y, dx=x[0], axis=0)),
        lambda y, x: integrate.cumulative_trapezoid(y, x, initial=0),
        lambda y, x: integrate.simpson(y, x=x),
    ],
)
def test_pure_numpy_functions_give_what_they_give_in_scipy(function):
    assert_like_numpy(function, (wave(2, 5), wave(5)))


KNOTS = np.array([0, 1, 1.5, 3, 4])
SPLINE = interpolate.make_interp_spline(KNOTS, wave(5))
FROZEN = stats.t(3, scale=2)


@pytest.mark.parametrize(
    "function",
    [
        lambda y: np.polydiv(y, y[:2])[0] + np.apply_over_axes(np.sum, y, 0) + np.polynomial.Polynomial(y)(y[0]),
        lambda y: np.setxor1d(y, y[:2]) + np.histogram2d(y, y, ([-1, 0, 0.5, 1], [-1, 1]), weights=y)[0][:, 0],
        lambda y: np.polynomial.chebyshev.chebval2d(y, y, y[:4].reshape(2, 2)),
        lambda y: ndimage.rotate(np.outer(y, y), 30 * y[0], reshape=False, order=1),
        lambda y: integrate.fixed_quad(lambda t: np.exp(y[0] * t), 0, y[1])[0],
        lambda y: interpolate.CubicSpline(KNOTS, y, bc_type="natural")(5 * y, 1),
        lambda y: interpolate.PchipInterpolator(KNOTS, y)(2 + y) + interpolate.interp1d(KNOTS, y)(2 + y),
        lambda y: interpolate.RegularGridInterpolator((KNOTS, KNOTS), np.outer(y, y))((2 + y, 2 - y)),
        lambda y: SPLINE(5 * y) + SPLINE(y, 2),
        lambda y: ndimage.gaussian_filter(y, 0.5) + ndimage.uniform_filter(y) + ndimage.laplace(y) + ndimage.sobel(y),
        lambda y: signal.convolve(y, y) + signal.fftconvolve(y, y[::-1]) + signal.hilbert(y, 9).imag,
        lambda y: signal.correlate(np.outer(y, y), y[:4].reshape(2, 2), "same", "direct"),
        lambda y: signal.filtfilt(y[:2], [1, 0.3], y, padlen=2) + signal.savgol_filter(y, 3, 1),
        lambda y: special.spherical_jn(1, y) + special.lambertw(y).real + special.zeta(2, 2 + y),
        lambda y: special.multigammaln(y + 3, 2) + FROZEN.logpdf(y) + FROZEN.cdf(y),
        lambda y: (
            stats.truncnorm.logpdf(y, y[0] - 3, 2) + stats.binom.pmf(1, 3, y**2) + stats.nbinom.pmf(1, 2 + y, y**2)
        ),
        lambda y: stats.dirichlet.logpdf([0.2, 0.8], 2 + y[:2]),
        lambda y: stats.multivariate_normal(y[:2], np.eye(2) + y[4] - wave(5)[4]).logpdf(y[:4].reshape(2, 2)),
    ],
)
def test_scipys_python_code_runs_on_the_stand_ins_for_its_kernels(function):
    y, weights = wave(5), wave(*np.shape(function(wave(5))))
    assert_like_numpy(function, (y,), backends=["interpreter"])
    assert_right_derivatives(lambda y: np.sum(function(y) * weights), (y,), backends=["interpreter"])


def test_scipy_itself_takes_constants_with_any_keyword():
    assert_like_numpy(lambda y: y[linalg.qr(np.tri(5).T, pivoting=True)[2]], (wave(5),), backends=["interpreter"])


def test_importing_zymase_imports_none_of_the_slow_packages():
    slow = ["scipy.special", "scipy.linalg", "scipy.sparse", "scipy.fft", "numpy.random"]
    code = f"import sys, zymase; print([name for name in {slow} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
