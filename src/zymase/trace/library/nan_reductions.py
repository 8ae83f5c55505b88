"""The reductions that skip NaN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.trace.context import require
from zymase.trace.library.composing import xp
from zymase.trace.library.moments import root_of
from zymase.trace.library.reductions import product, total
from zymase.trace.library.scans import running_product, running_total
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import as_array, value_of
from zymase.trace.table import implements
from zymase.trace.values import Array


def _without_nan(a: Any, fill: Any) -> Any:
    a = as_array(a)
    return xp.where(a != a, fill, a) if a.dtype.kind in "fc" else a


def _with_fill(function: Any, fill: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def skipping(a: Any, *args: Any, **kwargs: Any) -> Any:
        return function(_without_nan(a, fill), *args, **kwargs)

    return skipping


implements(np.nansum)(_with_fill(total, 0))
implements(np.nanprod)(_with_fill(product, 1))
implements(np.nancumsum)(_with_fill(running_total, 0))
implements(np.nancumprod)(_with_fill(running_product, 1))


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


def _check_inexact(a: Array, dtype: Any) -> None:
    if a.dtype.kind in "fc" and dtype is not None and np.dtype(dtype).kind not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")


@implements(np.nanmean)
def _nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    a = as_array(a)
    _check_inexact(a, dtype)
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
    _check_inexact(a, dtype)
    counted = (a == a) & where
    variance = _without_nan(a, 0).var(axis, dtype, None, ddof, keepdims, where=counted, mean=mean)
    if a.dtype.kind in "fc":
        variance = xp.where(counted.sum(axis, keepdims=keepdims) > ddof, variance, np.nan)
    return deliver(value_of(variance), out, casting="unsafe")


implements(np.nanstd)(root_of(_nanvar))
