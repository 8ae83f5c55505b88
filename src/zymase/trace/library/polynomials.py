"""Polynomials. NumPy's own functions put the highest power first, and those of `np.polynomial` the lowest."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import Extent, Type, Value
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import carried, repeated, xp
from zymase.trace.library.shapes import at_least, broadcast_to
from zymase.trace.operands import as_array, common_shape, dtype_of, result_dtype, value_of
from zymase.trace.table import implements
from zymase.trace.values import Array, array_or_scalar, new_array, python_int


def _coefficients(p: Any) -> Array:
    if as_array(p).ndim != 1:
        refuse("the coefficients of a polynomial must be a vector")
    return as_array(p)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    p, x = as_array(p), as_array(x)

    def step(k: Extent, total: Value) -> Value:
        return value_of(new_array(total) * x + p[python_int(k)])

    first = build.zeros(Type(result_dtype(p, x), common_shape(p.extents[1:], x.extents)))
    return array_or_scalar(repeated(p.extents[0], first, step))


def _series_and_points(x: Any, c: Any, tensor: Any) -> tuple[Array, Array]:
    """The coefficients run along the first axis. With `tensor`, each series is summed at every point."""
    c = at_least(1, as_array(c, np.result_type(dtype_of(c), 1.0)))
    require(build.lt(0, c.extents[0]), IndexError, "a series needs at least one coefficient")
    x = as_array(x, result_dtype(x, c))
    return c.arranged([*range(c.ndim), *[None] * (x.ndim if tensor else 0)]), x


@implements(np.polynomial.polynomial.polyval)
def _ascending_polyval(x: Any, c: Any, tensor: Any = True) -> Any:
    c, x = _series_and_points(x, c, tensor)
    return _polyval(c[::-1], x)


def _series(recurrence: Callable[[Any, Any], tuple[Any, Any]], x: Any, c: Any, tensor: Any = True) -> Any:
    """Sum a series of orthogonal polynomials. `recurrence` gives the factors of the last two in the next."""
    c, x = _series_and_points(x, c, tensor)

    def step(done: Any, later: Any, latest: Any) -> list[Any]:
        k = c.shape[0] - 2 - done
        return [c[k] + recurrence(k, x)[0] * later + recurrence(k + 1, x)[1] * latest, later]

    last, _ = xp.broadcast_arrays(as_array(c[-1] + 0 * x if c.extents[0] == 1 else c[-1], x.dtype), x)
    return carried(c.shape[0] - 1, [last, xp.zeros_like(last)], step)[0][()]


for _function, _recurrence in {
    np.polynomial.chebyshev.chebval: lambda k, x: ((1 + (k > 0)) * x, -1),
    np.polynomial.legendre.legval: lambda k, x: ((2 * k + 1) / (k + 1) * x, -k / (k + 1)),
    np.polynomial.hermite.hermval: lambda k, x: (2 * x, -2 * k),
    np.polynomial.hermite_e.hermeval: lambda k, x: (x, -k),
    np.polynomial.laguerre.lagval: lambda k, x: ((2 * k + 1 - x) / (k + 1), -k / (k + 1)),
}.items():
    implements(_function)(functools.partial(_series, _recurrence))


@implements(np.polymul)
def _polymul(a1: Any, a2: Any) -> Any:
    def trimmed(p: Array) -> Any:
        """NumPy drops the leading zeros, but keeps one coefficient."""
        p = xp.zeros(1, p.dtype) if p.extents == (0,) else p
        return p[xp.arange(p.shape[0]).min(where=p != 0, initial=p.shape[0] - 1) :]

    return xp.convolve(*(trimmed(_coefficients(at_least(1, a))) for a in (a1, a2)))


@implements(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    p = _coefficients(p)
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    for _ in range(m):
        p = p[:-1] * xp.arange(p.shape[0] - 1, 0, -1)
    return p


@implements(np.polyint)
def _polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    p = _coefficients(p)
    for constant in broadcast_to(0.0 if k is None else at_least(1, k)[:m], m):
        p = xp.append(p / xp.arange(p.shape[0], 0, -1), constant)
    return p


def _combine_polynomials(combine: Any, a1: Any, a2: Any) -> Any:
    a, b = _coefficients(at_least(1, a1)), _coefficients(at_least(1, a2))
    size = python_int(build.greatest(a.extents[0], b.extents[0]))
    return combine(*(xp.pad(p, (size - p.shape[0], 0)) for p in (a, b)))


implements(np.polyadd)(functools.partial(_combine_polynomials, operator.add))
implements(np.polysub)(functools.partial(_combine_polynomials, operator.sub))
