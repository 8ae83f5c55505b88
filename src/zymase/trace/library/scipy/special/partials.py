"""The partial derivatives of the ufuncs that are left to SciPy.

A row has a function for each argument, or None where there is no closed form. That function takes the results and
then the arguments, as traced arrays, and gives a slope for each result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.special as sp

Partial: TypeAlias = Callable[..., Any]
Row: TypeAlias = "list[Partial | None]"

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_FAR = 40  # Beyond this, the two terms of the Faddeeva function's slope cancel, and a series takes their place.


def _real(x: Any) -> Any:
    if x.dtype.kind == "c":
        raise TypeError("a scaled Bessel function has a derivative for real numbers only")
    return x


def _neighbours(function: Any, before: int, after: int) -> Partial:
    """The slope of a Bessel function is the mean of those of the orders beside it, with some signs."""
    return lambda y, v, x: (before * function(v - 1, x) + after * function(v + 1, x)) / 2


def _spherical(name: str, before: int, after: int) -> Partial:
    function = getattr(sp._ufuncs, name)
    return lambda y, n, x: (
        (before * np.where(n > 0, n * function(abs(n - 1), x), 0) + after * (n + 1) * function(n + 1, x)) / (2 * n + 1)
    )


def _of_degree(slope: Partial) -> Partial:
    """Give a polynomial of degree 0 the slope 0, whatever the formula makes of the degree below."""
    return lambda y, n, *rest: np.where(n > 0, slope(n, *rest), np.where(n == 0, 0, np.nan))


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


def _student_density(df: Any, t: Any) -> Any:
    df = np.minimum(df, 1e18)  # From here on it is the normal density.
    return np.exp(-(df + 1) / 2 * np.log1p(t * t / df)) / (np.sqrt(df) * sp.beta(0.5, df / 2))


def _binomial_fall(k: Any, n: Any, p: Any) -> Any:
    """Return how fast the chance of at most `k` successes falls as `p` rises."""
    k = np.floor(k)
    return np.where((k >= 0) & (k < n), _beta_density(k + 1, n - k, p), 0)


def _binomial_slope(y: Any, k: Any, n: Any, p: Any) -> Any:
    at_an_end = _binomial_fall(k - 1, n, p) - _binomial_fall(k, n, p)
    return np.where((p > 0) & (p < 1), y * (k / p - (n - k) / (1 - p)), at_an_end)


def _tail(u: Any, weight: Callable[[int], int] = lambda k: 1) -> Any:
    """Sum the asymptotic series of the Faddeeva function's slope, with the terms (2k + 1)!! u**k."""
    return sum(weight(k) * math.prod(range(1, 2 * k + 2, 2)) * u**k for k in range(7))


def _voigt_slopes(y: Any, x: Any, sigma: Any, gamma: Any) -> tuple[Any, Any]:
    """Return the slope of the complex function whose real part is the Voigt profile, and the profile's for sigma."""
    point = x + 1j * gamma
    z, u = point / (sigma * math.sqrt(2)), (sigma / point) ** 2
    near = (1j * _ERF_SLOPE - 2 * z * sp.wofz(z)) / (2 * math.sqrt(math.pi) * sigma**2)
    curvature, is_far = 1j / math.pi * _tail(u, lambda k: 2 * k + 2) / point**3, abs(point) > _FAR * sigma
    return (
        np.where(is_far, -1j / math.pi * _tail(u) / point**2, near),
        np.where(is_far, sigma * curvature.real, -(y + (point * near).real) / sigma),
    )


def _faddeeva_slope(y: Any, z: Any) -> Any:
    u = 0.5 / (z * z)
    return np.where((abs(z) > _FAR) & (z.imag >= 0), -1j * _ERF_SLOPE * u * _tail(u), 1j * _ERF_SLOPE - 2 * z * y)


def _erfcx_slope(y: Any, x: Any) -> Any:
    u = -0.5 / (x * x)
    return np.where((abs(x) > _FAR) & (x.real >= 0), _ERF_SLOPE * u * _tail(u), 2 * x * y - _ERF_SLOPE)


def _dawson_slope(y: Any, x: Any) -> Any:
    u = 0.5 / (x * x)
    return np.where((x * x).real > _FAR**2, -u * _tail(u), 1 - 2 * x * y)


def _exprel_slope(x: Any) -> Any:
    return sp.hyp1f1(2, 3, x) / 2


_ERROR_FUNCTIONS: dict[str, Row] = {
    "erf": [lambda y, x: _ERF_SLOPE * np.exp(-x * x)],
    "erfc": [lambda y, x: -_ERF_SLOPE * np.exp(-x * x)],
    "erfi": [lambda y, x: _ERF_SLOPE * np.exp(x * x)],
    "erfcx": [_erfcx_slope],
    "erfcinv": [lambda y, x: -np.exp(y * y) / _ERF_SLOPE],
    "ndtri": [lambda y, p: _ROOT_TWO_PI * np.exp(y * y / 2)],
    "dawsn": [_dawson_slope],
    "wofz": [_faddeeva_slope],
    "voigt_profile": [
        lambda *args: _voigt_slopes(*args)[0].real,
        lambda *args: _voigt_slopes(*args)[1],
        lambda *args: -_voigt_slopes(*args)[0].imag,
    ],
    "fresnel": [lambda s, c, x: (np.sin(math.pi / 2 * x * x), np.cos(math.pi / 2 * x * x))],
}

_GAMMA_FUNCTIONS: dict[str, Row] = {
    "gamma": [lambda y, x: y * sp.psi(x)],
    "loggamma": [lambda y, x: sp.psi(x)],
    "beta": [lambda y, a, b: y * (sp.psi(a) - sp.psi(a + b)), lambda y, a, b: y * (sp.psi(b) - sp.psi(a + b))],
    "binom": [
        lambda y, n, k: y * (sp.psi(n + 1) - sp.psi(n - k + 1)),
        lambda y, n, k: y * (sp.psi(n - k + 1) - sp.psi(k + 1)),
    ],
    "poch": [lambda y, z, m: y * (sp.psi(z + m) - sp.psi(z)), lambda y, z, m: y * sp.psi(z + m)],
    "_zeta": [None, lambda y, s, q: -s * sp._ufuncs._zeta(s + 1, q)],
}

_DISTRIBUTIONS: dict[str, Row] = {
    "gammainc": [None, lambda y, a, x: _gamma_density(a, x)],
    "gammaincc": [None, lambda y, a, x: -_gamma_density(a, x)],
    "gammaincinv": [None, lambda y, a, p: 1 / _gamma_density(a, y)],
    "gammainccinv": [None, lambda y, a, p: -1 / _gamma_density(a, y)],
    "betainc": [None, None, lambda y, a, b, x: _beta_density(a, b, x)],
    "betaincc": [None, None, lambda y, a, b, x: -_beta_density(a, b, x)],
    "betaincinv": [None, None, lambda y, a, b, p: 1 / _beta_density(a, b, y)],
    "chdtr": [None, lambda y, df, x: _gamma_density(df / 2, x / 2) / 2],
    "chdtrc": [None, lambda y, df, x: -_gamma_density(df / 2, x / 2) / 2],
    "pdtr": [None, lambda y, k, mean: -_gamma_density(np.floor(k) + 1, mean)],
    "pdtrc": [None, lambda y, k, mean: _gamma_density(np.floor(k) + 1, mean)],
    "stdtr": [None, lambda y, df, t: _student_density(df, t)],
    "stdtrit": [None, lambda y, df, p: 1 / _student_density(df, y)],
    "_beta_pdf": [
        lambda y, x, a, b: y * ((a - 1) / x - (b - 1) / (1 - x)),
        lambda y, x, a, b: sp.xlogy(y, x) + y * (sp.psi(a + b) - sp.psi(a)),
        lambda y, x, a, b: sp.xlog1py(y, -x) + y * (sp.psi(a + b) - sp.psi(b)),
    ],
    "_binom_pmf": [None, None, _binomial_slope],
    "_binom_cdf": [None, None, lambda y, k, n, p: -_binomial_fall(k, n, p)],
    "_binom_sf": [None, None, lambda y, k, n, p: _binomial_fall(k, n, p)],
    "_nbinom_pmf": [
        None,
        lambda y, k, n, p: y * (sp.psi(n + k) - sp.psi(n) + np.log(p)),
        lambda y, k, n, p: y * (n / p - k / (1 - p)),
    ],
}

_BESSEL_FUNCTIONS: dict[str, Row] = {
    "j0": [lambda y, x: -sp.j1(x)],
    "j1": [lambda y, x: (sp.j0(x) - sp.jv(2, x)) / 2],
    "y0": [lambda y, x: -sp.y1(x)],
    "y1": [lambda y, x: sp.y0(x) - y / x],
    "i0": [lambda y, x: sp.i1(x)],
    "i1": [lambda y, x: (sp.i0(x) + sp.iv(2, x)) / 2],
    "k0": [lambda y, x: -sp.k1(x)],
    "k1": [lambda y, x: -sp.k0(x) - y / x],
    "i0e": [lambda y, x: sp.i1e(x) - np.sign(x) * y],
    "i1e": [lambda y, x: (sp.i0e(x) + sp.ive(2, x)) / 2 - np.sign(x) * y],
    "k0e": [lambda y, x: y - sp.k1e(x)],
    "k1e": [lambda y, x: y - sp.k0e(x) - y / x],
    **{name: [None, _neighbours(getattr(sp, name), 1, -1)] for name in ("jv", "yv", "hankel1", "hankel2")},
    "iv": [None, _neighbours(sp.iv, 1, 1)],
    "kv": [None, _neighbours(sp.kv, -1, -1)],
    "yn": [None, lambda y, n, x: _neighbours(sp.yv, 1, -1)(y, np.trunc(n), x)],
    "kn": [None, lambda y, n, x: _neighbours(sp.kv, -1, -1)(y, np.trunc(n), x)],
    "ive": [None, lambda y, v, x: _neighbours(sp.ive, 1, 1)(y, v, x) - np.sign(_real(x)) * y],
    "kve": [None, lambda y, v, x: _neighbours(sp.kve, -1, -1)(y, v, x) + y],
    "_spherical_jn": [None, _spherical("_spherical_jn", 1, -1)],
    "_spherical_yn": [None, _spherical("_spherical_yn", 1, -1)],
    "_spherical_in": [None, _spherical("_spherical_in", 1, 1)],
    "_spherical_kn": [None, _spherical("_spherical_kn", -1, -1)],
    "airy": [lambda ai, ai_slope, bi, bi_slope, x: (ai_slope, x * ai, bi_slope, x * bi)],
}

_POLYNOMIALS: dict[str, Row] = {
    "eval_legendre": [None, _of_degree(lambda n, x: sp.eval_gegenbauer(n - 1, 1.5, x))],
    "eval_chebyt": [None, _of_degree(lambda n, x: n * sp.eval_chebyu(n - 1, x))],
    "eval_chebyu": [None, _of_degree(lambda n, x: 2 * sp.eval_gegenbauer(n - 1, 2, x))],
    "eval_gegenbauer": [None, None, _of_degree(lambda n, a, x: 2 * a * sp.eval_gegenbauer(n - 1, a + 1, x))],
    "eval_hermite": [None, _of_degree(lambda n, x: 2 * n * sp.eval_hermite(n - 1, x))],
    "eval_hermitenorm": [None, _of_degree(lambda n, x: n * sp.eval_hermitenorm(n - 1, x))],
    "eval_laguerre": [None, _of_degree(lambda n, x: -sp.eval_genlaguerre(n - 1, 1, x))],
    "eval_genlaguerre": [None, None, _of_degree(lambda n, a, x: -sp.eval_genlaguerre(n - 1, a + 1, x))],
    "eval_jacobi": [
        *[None] * 3,
        _of_degree(lambda n, a, b, x: (n + a + b + 1) / 2 * sp.eval_jacobi(n - 1, a + 1, b + 1, x)),
    ],
}

_INTEGRALS_AND_SERIES: dict[str, Row] = {
    "exp1": [lambda y, x: -np.exp(-x) / x],
    "expi": [lambda y, x: np.exp(x) / x],
    "expn": [None, lambda y, n, x: -np.where(n >= 1, sp.expn(abs(n - 1), x), y + y / x)],
    "sici": [lambda si, ci, x: (np.sinc(x / math.pi), np.cos(x) / x)],
    "ellipk": [lambda y, m: math.pi / 8 * sp.hyp2f1(1.5, 1.5, 2, m)],
    "ellipe": [lambda y, m: -math.pi / 8 * sp.hyp2f1(0.5, 1.5, 2, m)],
    "hyp0f1": [None, lambda y, b, x: sp.hyp0f1(b + 1, x) / b],
    "hyp1f1": [None, None, lambda y, a, b, x: a / b * sp.hyp1f1(a + 1, b + 1, x)],
    "hyp2f1": [None, None, None, lambda y, a, b, c, x: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x)],
    "_lambertw": [lambda y, z, branch, tolerance: 1 / (z + np.exp(y)), None, None],
}

_ELEMENTARY: dict[str, Row] = {
    "cbrt": [lambda y, x: 1 / (3 * y * y)],
    "exp2": [lambda y, x: math.log(2) * y],
    "exp10": [lambda y, x: math.log(10) * y],
    "sindg": [lambda y, x: math.radians(1) * sp.cosdg(x)],
    "cosdg": [lambda y, x: -math.radians(1) * sp.sindg(x)],
    "exprel": [lambda y, x: _exprel_slope(x)],
    "boxcox": [lambda y, x, p: x ** (p - 1), lambda y, x, p: np.log(x) ** 2 * _exprel_slope(p * np.log(x))],
    "boxcox1p": [
        lambda y, x, p: (1 + x) ** (p - 1),
        lambda y, x, p: np.log1p(x) ** 2 * _exprel_slope(p * np.log1p(x)),
    ],
    "huber": [
        lambda y, delta, r: np.maximum(abs(r) - delta, 0),
        lambda y, delta, r: np.where(abs(r) <= delta, r, delta * np.sign(r)),
    ],
    "pseudo_huber": [
        lambda y, delta, r: y * y / (delta**2 * np.hypot(delta, r)),
        lambda y, delta, r: r * delta / np.hypot(delta, r),
    ],
    "kl_div": [lambda y, p, q: np.where(p == 0, 0, np.log(p / q)), lambda y, p, q: np.where(p == 0, 1, 1 - p / q)],
}

PARTIALS = (
    _ERROR_FUNCTIONS
    | _GAMMA_FUNCTIONS
    | _DISTRIBUTIONS
    | _BESSEL_FUNCTIONS
    | _POLYNOMIALS
    | _INTEGRALS_AND_SERIES
    | _ELEMENTARY
)
