"""The densities, probabilities and quantiles of the distributions of `scipy.stats`.

A distribution's own formula, such as its `_logpdf`, is interpreted like the user's code. SciPy first picks out the
valid elements, which gives shapes that depend on the data. Here the formula gets them all, and a mask follows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special
from scipy.stats import _continuous_distns, _distn_infrastructure, _multivariate, rv_continuous, rv_discrete

from zymase.ir import stacks
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.immutable import package_of
from zymase.trace.library.composing import fresh, xp
from zymase.trace.operands import (
    as_array,
    dtype_of,
    result_dtype,
    value_of,
)
from zymase.trace.python.attributes import get_attribute
from zymase.trace.python.calls import call
from zymase.trace.table import implements
from zymase.trace.values import new_array


def _ask(distribution: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    return call(get_attribute(distribution, method), *args, **kwargs)


class _Parameters:
    def __init__(self, distribution: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        if package_of(type(distribution)) != "scipy":
            refuse("a distribution of your own may count on getting only valid elements; call its formula directly")
        if unknown := kwargs.keys() - {"loc", "scale", *(distribution.shapes or "").replace(",", " ").split()}:
            raise TypeError(f"the distribution got an unexpected keyword argument {min(unknown)!r}")
        shapes, loc, scale = _ask(distribution, "_parse_args", *args, **kwargs)
        self.distribution, self.shapes = distribution, list(map(as_array, shapes))
        self.loc, self.scale = as_array(loc), as_array(scale)
        self.low, self.high = _ask(distribution, "_get_support", *self.shapes)
        self.are_valid = xp.logical_and(_ask(distribution, "_argcheck", *self.shapes), self.scale > 0)

    def formula(self, name: str, x: Any) -> Any:
        arrays = xp.broadcast_arrays(xp.atleast_1d(x), *self.shapes)
        if result_dtype(self.loc, self.scale, *arrays).kind == "c":
            refuse("a distribution is supported on real numbers only")
        # SciPy passes vectors. The densities take any shape, and then need no copy of what is broadcast.
        given = arrays if name.endswith(("pdf", "pmf")) else [part.ravel() for part in arrays]
        result = xp.broadcast_to(_ask(self.distribution, f"_{name}", *given), given[0].shape).reshape(arrays[0].shape)
        return result if any(as_array(part).ndim for part in (x, *self.shapes)) else result[0]

    def masked(self, x: Any, *cases: tuple[Any, Any], otherwise: Any) -> Any:
        """Take the value of the first case that holds, or NaN where the arguments have no meaning."""
        for condition, value in reversed(cases):
            otherwise = xp.where(condition, value, otherwise)
        return fresh(as_array(xp.where(self.are_valid & (x == x), otherwise, np.nan), np.dtype(float))[()])


# The value of each function below the support, and above it.
_OUTSIDE = {
    **dict.fromkeys(("pdf", "pmf"), (0.0, 0.0)),
    **dict.fromkeys(("logpdf", "logpmf"), (-np.inf, -np.inf)),
    "cdf": (0.0, 1.0),
    "logcdf": (-np.inf, 0.0),
    "sf": (1.0, 0.0),
    "logsf": (0.0, -np.inf),
}


def _continuous(name: str, self: Any, x: Any, *args: Any, **kwds: Any) -> Any:
    given, (below, above) = _Parameters(self, args, kwds), _OUTSIDE[name]
    z = as_array((as_array(x) - given.loc) / given.scale, np.promote_types(dtype_of(x), float))
    inside = _ask(self, "_support_mask" if name.endswith("pdf") else "_open_support_mask", z, *given.shapes)
    value = given.formula(name, z)
    value = value / given.scale if name == "pdf" else value - xp.log(given.scale) if name == "logpdf" else value
    return given.masked(z, (inside, value), (z <= given.low, below), otherwise=above)


def _discrete(name: str, self: Any, k: Any, *args: Any, **kwds: Any) -> Any:
    given, (below, above) = _Parameters(self, args, kwds), _OUTSIDE[name]
    k = as_array(as_array(k) - given.loc)
    is_below, is_above = (k < given.low) | (k == -np.inf), k >= given.high
    if name.endswith("pmf"):
        is_below, is_above = k < given.low, (k > given.high) | xp.logical_not(_ask(self, "_nonzero", k, *given.shapes))
    # Some formulas add up a term for each integer as far as `k`, so they must not see one that is masked.
    value = given.formula(name, xp.where(is_below | is_above | (k != k), 0, k))
    value = value if name.startswith("log") else xp.where(value > 1, 1, xp.where(value < 0, 0, value))
    if name == "logcdf":
        given.are_valid = given.are_valid | is_above  # Here alone, SciPy overlooks parameters that are not valid.
    return given.masked(k, (is_below, below), (is_above, above), otherwise=value)


def _quantile(name: str, self: Any, q: Any, *args: Any, **kwds: Any) -> Any:
    given, q = _Parameters(self, args, kwds), as_array(q)
    at_zero, at_one = (given.low, given.high) if name == "ppf" else (given.high, given.low)
    inside = (q > 0) & (q < 1)
    cases = (inside, given.formula(name, xp.where(inside, q, 0.5))), (q == 0, at_zero), (q == 1, at_one)
    return fresh(given.masked(q, *cases, otherwise=np.nan) * given.scale + given.loc)


for _class, _implementation, _names in (
    (rv_continuous, _continuous, "pdf logpdf cdf logcdf sf logsf"),
    (rv_continuous, _quantile, "ppf isf"),
    (rv_discrete, _discrete, "pmf logpmf cdf logcdf sf logsf"),
):
    for _name in _names.split():
        implements(getattr(_class, _name))(functools.partial(_implementation, _name))


@implements(rv_continuous.freeze)
def _freeze(self: Any, *args: Any, **kwds: Any) -> Any:
    """SciPy copies the distribution too, so that the frozen one can have a random state of its own."""
    given, family = _Parameters(self, args, kwds), "continuous" if isinstance(self, rv_continuous) else "discrete"
    frozen = object.__new__(getattr(_distn_infrastructure, f"rv_{family}_frozen"))
    low, high = _ask(self, "_get_support", *_ask(self, "_parse_args", *args, **kwds)[0])
    vars(frozen).update(args=args, kwds=kwds, dist=given.distribution, a=low, b=high)
    return frozen


@implements(_continuous_distns._log_gauss_mass)
def _log_normal_mass(a: Any, b: Any) -> Any:
    """Return the logarithm of the normal probability between two points, which SciPy finds by complex logarithms."""
    a, b = xp.where(a > 0, -b, a), xp.where(a > 0, -a, b)
    low, high = map(scipy.special.log_ndtr, (a, b))
    return xp.where(
        b <= 0, high + xp.log(-xp.expm1(low - high)), xp.log1p(-scipy.special.ndtr(a) - scipy.special.ndtr(-b))
    )


def _log_truncated_tail(is_upper: bool, self: Any, x: Any, a: Any, b: Any) -> Any:
    """Find a large tail from the small one. SciPy does so by a recursion whose depth depends on the data."""
    lower, upper = (_log_normal_mass(*ends) - _log_normal_mass(a, b) for ends in ((a, x), (x, b)))
    tail, other = (upper, lower) if is_upper else (lower, upper)
    return xp.where(tail > other, xp.log1p(-xp.exp(other)), tail)


implements(_continuous_distns.truncnorm_gen._logcdf)(functools.partial(_log_truncated_tail, False))
implements(_continuous_distns.truncnorm_gen._logsf)(functools.partial(_log_truncated_tail, True))


@implements(_multivariate.multivariate_normal_gen._logpdf)
def _multivariate_normal(self: Any, x: Any, mean: Any, covariance: Any) -> Any:
    """SciPy whitens with eigenvectors. They have no derivative where eigenvalues repeat, and a Cholesky factor has."""
    if type(covariance).__name__ != "CovViaPSD":
        whitened, log_det, size = _ask(covariance, "whiten", x - mean), covariance._log_pdet, covariance._rank
    else:
        size = covariance._covariance.shape[-1]
        require(value_of(covariance._rank == size), Refusal, "a singular covariance is not supported")
        factor, gaps = np.linalg.cholesky(covariance._covariance), x - mean
        solved = stacks.solve_triangular(value_of(factor), value_of(gaps.reshape(-1, size).T, factor.dtype), lower=True)
        whitened, log_det = new_array(solved).T.reshape(gaps.shape), 2 * xp.log(factor.diagonal()).sum()
    return -0.5 * (size * math.log(2 * math.pi) + log_det + xp.square(whitened).sum(-1))
