"""SciPy's own Python code is interpreted like the user's."""

import subprocess
import sys

import pytest
from scipy import integrate, optimize

import zymase as zy
from tests.support import assert_like_numpy, assert_same, wave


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


def test_importing_zymase_imports_none_of_the_slow_packages():
    slow = ["scipy.special", "scipy.linalg", "scipy.sparse", "scipy.fft", "numpy.random"]
    code = f"import sys, zymase; print([name for name in {slow} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
