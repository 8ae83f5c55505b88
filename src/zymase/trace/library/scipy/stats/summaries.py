"""The statistics of `scipy.stats` that sum up a sample. SciPy wraps them in code that cannot be interpreted."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.special
import scipy.stats

from zymase.trace.context import refuse, require
from zymase.trace.library.composing import xp
from zymase.trace.operands import (
    as_array,
    dtype_of,
    result_dtype,
    value_of,
)
from zymase.trace.table import dispatch, implements


def _sample(a: Any) -> Any:
    if dtype_of(a).kind == "c":
        refuse("the statistics of scipy.stats are supported on real numbers only")
    return xp.atleast_1d(as_array(a, result_dtype(as_array(a), 1.0)))


def _standard_moment(a: Any, order: int, axis: Any, keepdims: Any) -> Any:
    """Return a central moment over that power of the deviation, or NaN where the deviation is only rounding."""
    a = _sample(a)
    gaps = a - a.mean(axis, keepdims=True)
    variance, moment = ((gaps**power).mean(axis, keepdims=keepdims) for power in (2, order))
    is_flat = variance <= (np.finfo(a.dtype).eps * a.mean(axis, keepdims=keepdims)) ** 2
    return xp.where(is_flat, np.nan, moment / variance ** (order / 2))[()]


@implements(scipy.stats.skew)
def _skew(a: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    return _standard_moment(a, 3, axis, keepdims)


@implements(scipy.stats.kurtosis)
def _kurtosis(a: Any, axis: Any = 0, fisher: Any = True, *, keepdims: Any = False) -> Any:
    return _standard_moment(a, 4, axis, keepdims) - (3 if fisher else 0)


@implements(scipy.stats.zscore)
def _zscore(a: Any, axis: Any = 0, ddof: Any = 0) -> Any:
    a = _sample(a)
    mean, deviation = a.mean(axis, keepdims=True), a.std(axis, ddof=ddof, keepdims=True)
    return xp.where(deviation <= abs(np.finfo(a.dtype).eps * mean), np.nan, (a - mean) / deviation)


@implements(scipy.stats.sem)
def _sem(a: Any, axis: Any = 0, ddof: Any = 1, *, keepdims: Any = False) -> Any:
    a = _sample(a)
    return a.std(axis, ddof=ddof, keepdims=keepdims) / xp.size(a, axis) ** 0.5


@implements(scipy.stats.gmean)
def _gmean(a: Any, axis: Any = 0, *, weights: Any = None, keepdims: Any = False) -> Any:
    a, weights = (_sample(a), None) if weights is None else xp.broadcast_arrays(_sample(a), weights)
    return xp.exp(xp.average(xp.log(a), axis, weights, keepdims=keepdims))


@implements(scipy.stats.entropy)
def _entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0, *, keepdims: Any = False) -> Any:
    given = xp.broadcast_arrays(*(_sample(x) for x in (pk, qk) if x is not None))
    shares = [x / x.sum(axis, keepdims=True) for x in given]
    total = dispatch(scipy.special.entr if qk is None else scipy.special.rel_entr, *shares).sum(axis, keepdims=keepdims)
    if base is None:
        return total
    require(value_of(base > 0), ValueError, "`base` must be a positive number or `None`.")
    return total / dispatch(math.log, base)
