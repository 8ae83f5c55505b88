"""`logsumexp` and the softmax, which take the peak out before they exponentiate."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special

from zymase.trace.context import refuse
from zymase.trace.operands import as_array, dtype_of, result_dtype
from zymase.trace.table import implements


def _finite_peak(x: Any, axis: Any) -> Any:
    peak = x.max(axis, keepdims=True, initial=-np.inf if x.dtype.kind == "f" else None)
    return np.where(np.isfinite(peak), peak, 0)


@implements(scipy.special.logsumexp)
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False) -> Any:
    dtype = result_dtype(a, 1.0, 1.0 if b is None else b)
    if dtype.kind == "c":
        refuse("scipy.special.logsumexp is supported on real numbers only")
    a = np.atleast_1d(as_array(a, dtype))
    if b is None:
        # Leaving the ones out of the sum keeps a result near zero accurate.
        peak = _finite_peak(a, axis)
        ones = (a == peak).astype(dtype)
        rest = np.sum(np.exp(a - peak) - ones, axis, keepdims=True) + (np.sum(ones, axis, keepdims=True) - 1)
        size, sign = np.log1p(rest), np.sign(rest + 1)
    else:
        b = as_array(b, dtype)
        peak = _finite_peak(np.where(b == 0, -np.inf, a), axis)
        terms = np.exp(a - peak)
        total = np.sum(b * np.where((b == 0) & ~np.isfinite(terms), 0, terms), axis, keepdims=True)
        size, sign = np.log(abs(total) if return_sign else total), np.sign(total)
    result, sign = (x if keepdims else np.squeeze(x, axis)[()] for x in (size + peak, sign))
    return (result, sign) if return_sign else result


@implements(scipy.special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(as_array(x) - np.max(as_array(x), axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(scipy.special.log_softmax)
def _log_softmax(x: Any, axis: Any = None) -> Any:
    scipy.special.log_softmax(np.ones([int(n != 0) for n in as_array(x).extents], dtype_of(x)), axis)  # This may raise.
    shifted = as_array(x) - _finite_peak(as_array(x), axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
