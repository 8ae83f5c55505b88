"""Means, variances and covariances."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, DType, Extent
from zymase.trace.context import require
from zymase.trace.library.composing import xp
from zymase.trace.library.joining import concatenate
from zymase.trace.library.reductions import reduced_axes, total
from zymase.trace.library.shapes import at_least
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import as_array, axes_from, checked_dtype, dtype_of, stretch, value_of, with_shape
from zymase.trace.table import implements
from zymase.trace.values import Array, array_or_scalar, new_array, python_int


def _count(a: Array, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return python_int(build.product(a.extents[k] for k in reduced_axes(a, axis)))
    return total(np.broadcast_to(as_array(where, BOOL), a.shape), axis, keepdims=keepdims)


def _divided(amount: Any, count: Any, dtype: DType, out: Any) -> Any:
    quotient = np.divide(amount, as_array(count, ops.real_dtype(np.result_type(amount.dtype, np.float32))))
    return deliver(value_of(quotient, dtype), out, layout=getattr(quotient, "layout", None), casting="unsafe")


@implements(np.mean, method="mean")
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    a = as_array(a)
    kind = checked_dtype(dtype or (a.dtype if a.dtype.kind in "fc" else float))
    amount = total(a, axis, np.float32 if kind == np.float16 and not dtype else kind, keepdims=keepdims, where=where)
    return _divided(amount, _count(a, axis, keepdims, where), kind, out)


@implements(np.var, method="var")
def _var(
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
    if correction is not None and not (isinstance(ddof, int) and ddof == 0):
        raise ValueError("ddof and correction can't be provided simultaneously.")
    a = as_array(a)
    gap = as_array(a - (_mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean))
    squares = gap.real * gap.real + gap.imag * gap.imag if gap.dtype.kind == "c" else gap * gap
    amount = total(squares, axis, dtype, keepdims=keepdims, where=where)
    freedom = np.maximum(_count(a, axis, keepdims, where) - (ddof if correction is None else correction), 0)
    return _divided(amount, freedom, amount.dtype, out)


def root_of(variance: Callable[..., Any]) -> Callable[..., Any]:
    """Make a standard deviation, with the keywords of a variance."""

    @functools.wraps(variance)
    def deviation(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **kwargs: Any) -> Any:
        squared = as_array(variance(a, axis, dtype, None, *args, **kwargs))
        root = np.where(squared == 0, 0, np.sqrt(squared))  # As for a norm, the derivative at zero is zero.
        return deliver(value_of(root, squared.dtype), out, layout=squared.layout)

    return deviation


implements(np.std, method="std")(root_of(_var))


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return xp.subtract(xp.max(a, axis, keepdims=keepdims), xp.min(a, axis, keepdims=keepdims), out=out)


def _weights_for(a: Array, weights: Array, axis: Any) -> Any:
    # Weights of the same rank that do not fit may still lie along `axis`, in the order that it names.
    differs = any(
        isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a.extents, weights.extents, strict=False)
    )
    if weights.ndim == a.ndim and not differs:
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
        mean, weight = a.mean(axis, keepdims=keepdims), xp.size(a, axis)
    else:
        weights = _weights_for(a, as_array(weights), axis)
        dtype = np.result_type(a.dtype, weights.dtype, *[float] * (a.dtype.kind in "biu"))
        weight = weights.sum(axis, dtype, keepdims=keepdims)
        require(value_of(weight != 0), ZeroDivisionError, "Weights sum to zero, can't be normalized")
        mean = xp.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / weight
    return (mean, array_or_scalar(stretch(value_of(weight, mean.dtype), as_array(mean).extents))) if returned else mean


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
    require(value_of(ddof % 1 == 0), ValueError, "ddof must be integer")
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
