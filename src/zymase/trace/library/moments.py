"""Weighted means, covariances, and the reductions that skip NaN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir.core import DType, Extent
from zymase.trace.context import require
from zymase.trace.library.composing import xp
from zymase.trace.library.reductions import root_of
from zymase.trace.library.shapes import at_least, concatenate
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import (
    as_array,
    axes_from,
    checked_dtype,
    dtype_of,
    stretch,
    value_of,
    with_shape,
)
from zymase.trace.table import FUNCTIONS, dispatch, implements
from zymase.trace.values import (
    Array,
    array_or_scalar,
    new_array,
)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return xp.subtract(xp.max(a, axis, keepdims=keepdims), xp.min(a, axis, keepdims=keepdims), out=out)


def _weights_for(a: Array, weights: Array, axis: Any) -> Any:
    if weights.ndim == a.ndim:
        return new_array(with_shape(weights.read(), a.extents))
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_from(axis, a.ndim)
    if weights.ndim != len(axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    fitted = new_array(with_shape(weights.read(), tuple(a.extents[k] for k in axes)))
    return fitted.arranged([axes.index(k) if k in axes else None for k in range(a.ndim)])


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False) -> Any:
    a = as_array(a)
    if weights is None:
        mean, total = a.mean(axis, keepdims=keepdims), xp.size(a, axis)
    else:
        weights = _weights_for(a, as_array(weights), axis)
        dtype = np.result_type(a.dtype, weights.dtype, *[float] * (a.dtype.kind in "biu"))
        total = weights.sum(axis, dtype, keepdims=keepdims)
        require(value_of(total != 0), ZeroDivisionError, "Weights sum to zero, can't be normalized")
        mean = xp.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, array_or_scalar(stretch(value_of(total, mean.dtype), as_array(mean).extents))) if returned else mean


def _observations(x: Any, dtype: DType, *, in_columns: bool) -> Array:
    x = as_array(x, dtype)
    if x.ndim > 2:
        raise ValueError("the observations have more than 2 dimensions")
    return at_least(2, x.T if in_columns else x)


def _sample_weights(weights: Any, count: Extent, *, whole: bool) -> Any:
    weights = as_array(weights, np.dtype(float))
    if weights.ndim != 1:
        raise RuntimeError("cannot handle multidimensional weights")
    require(value_of(~(weights < 0)), ValueError, "weights cannot be negative")
    if whole:
        require(value_of(weights == xp.rint(weights)), TypeError, "fweights must be integer")
    return new_array(with_shape(weights.read(), (count,), "incompatible numbers of samples and weights", RuntimeError))


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [as_array(x) for x in (m, y) if x is not None]
    dtype = np.result_type(float, *map(dtype_of, given)) if dtype is None else checked_dtype(dtype)
    # A `y` with one row is one variable, whatever `rowvar` says.
    turned = [not rowvar, not rowvar and given[-1].extents[:1] != (1,)]
    x = concatenate([_observations(part, dtype, in_columns=turn) for part, turn in zip(given, turned, strict=False)])
    ddof = int(not bias) if ddof is None else ddof
    frequency, trust = (
        1.0 if w is None else _sample_weights(w, x.extents[1], whole=w is fweights) for w in (fweights, aweights)
    )
    if fweights is None and aweights is None:
        gaps = weighted = x - x.mean(1, keepdims=True)
        freedom = x.shape[1] - ddof
    else:
        weights: Any = frequency * trust
        gaps = as_array(x - _average(x, 1, weights, keepdims=True), dtype)
        weighted, freedom = gaps * weights, weights.sum() - ddof * xp.sum(weights * trust) / weights.sum()
    products = gaps @ weighted.T.conj()
    products /= xp.maximum(freedom, 0.0)
    return products.squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = _cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = xp.sqrt(c.diagonal().real)
    c = c / deviations[:, None] / deviations
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part[...] = xp.where(abs(part) > 1, xp.sign(part), part)
    return c


# Skipping NaN


def _without_nan(a: Any, fill: Any) -> Any:
    a = as_array(a)
    return xp.where(a != a, fill, a) if a.dtype.kind in "fc" else a


def _with_fill(function: Any, fill: int) -> Callable[..., Any]:
    @functools.wraps(FUNCTIONS[function])
    def skipping(a: Any, *args: Any, **kwargs: Any) -> Any:
        return dispatch(function, _without_nan(a, fill), *args, **kwargs)

    return skipping


implements(np.nansum)(_with_fill(np.sum, 0))
implements(np.nanprod)(_with_fill(np.prod, 1))
implements(np.nancumsum)(_with_fill(np.cumsum, 0))
implements(np.nancumprod)(_with_fill(np.cumprod, 1))


def _nan_extremum(
    ufunc: Any,
    loser: float,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = as_array(a)
    best = ufunc.reduce(_without_nan(a, loser), axis, keepdims=keepdims, initial=initial, where=where)
    if a.dtype.kind in "fc" and initial is None:
        best = xp.where((a == a).any(axis, keepdims=keepdims), best, np.nan)
    return deliver(value_of(best), out, casting="unsafe")


def _nan_position(
    position_of: Any, loser: float, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    a = as_array(a)
    require(value_of((a == a).any(axis)), ValueError, "All-NaN slice encountered")
    return position_of(_without_nan(a, loser), axis, out, keepdims=keepdims)


implements(np.nanmax)(functools.partial(_nan_extremum, np.maximum, -np.inf))
implements(np.nanmin)(functools.partial(_nan_extremum, np.minimum, np.inf))
implements(np.nanargmax)(functools.partial(_nan_position, xp.argmax, -np.inf))
implements(np.nanargmin)(functools.partial(_nan_position, xp.argmin, np.inf))


@implements(np.nanmean)
def _nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    a = as_array(a)
    return a.mean(axis, dtype, out, keepdims, where=(a == a) & where)


@implements(np.nanvar)
def _nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a, ddof = as_array(a), ddof if correction is None else correction
    counted = (a == a) & where
    variance = _without_nan(a, 0).var(axis, dtype, None, ddof, keepdims, where=counted, mean=mean)
    if a.dtype.kind in "fc":
        variance = xp.where(counted.sum(axis, keepdims=keepdims) > ddof, variance, np.nan)
    return deliver(value_of(variance), out, casting="unsafe")


implements(np.nanstd)(root_of(_nanvar))
