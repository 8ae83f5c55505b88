"""Comparing floats with a tolerance, and the elementwise functions that are not ufuncs."""

from __future__ import annotations

import functools
import importlib
import operator
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.trace.library.composing import fresh, xp
from zymase.trace.operands import as_array, dtype_of, operand, python_type, result_dtype, truth
from zymase.trace.table import dispatch, implements


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    a, b = operand(a), operand(b)
    b = b * 1.0 if python_type(b) else as_array(b, result_dtype(b, 1.0))
    close = (abs(a - b) <= operand(atol) + operand(rtol) * abs(b)) & xp.isfinite(b) | (a == b)
    return close | (xp.isnan(a) & xp.isnan(b)) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return truth(xp.all(_isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a, b = as_array(a1), as_array(a2)
    if a.ndim != b.ndim:
        return False
    # Lengths that are found at run time may differ, so only what both arrays have is compared.
    shared = ops.whole(tuple(map(build.least, a.extents, b.extents)))
    x, y = a.window(shared), b.window(shared)
    equal = xp.all((x == y) | ((x != x) & (y != y)) if equal_nan else x == y)
    return truth(functools.reduce(operator.and_, map(operator.eq, a.shape, b.shape), equal))


@implements(np.array_equiv)
def _array_equiv(a1: Any, a2: Any) -> Any:
    a, b = as_array(a1), as_array(a2)
    try:
        np.broadcast_shapes(tuple(map(operator.index, a.shape)), tuple(map(operator.index, b.shape)))
    except ValueError:
        return False
    return truth(xp.all(a == b))


@implements(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = xp.array(x, copy=copy or None)
    for part in {"f": [x], "c": [x.real, x.imag]}.get(x.dtype.kind, []):
        limits = np.finfo(part.dtype)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        part[...] = xp.select([part != part, part == np.inf, part == -np.inf], [nan, high, low], part)
    return x if x.ndim else x[()]


def _is_infinity(sign: int, x: Any, out: Any = None) -> Any:
    if dtype_of(x).kind == "c":
        raise TypeError("This operation is not supported for complex values because it would be ambiguous.")
    return xp.equal(x, sign * np.inf, out=out)


implements(np.isposinf)(functools.partial(_is_infinity, 1))
implements(np.isneginf)(functools.partial(_is_infinity, -1))
implements(np.isreal)(lambda x: xp.imag(x) == 0)
implements(np.iscomplex)(lambda x: fresh(as_array(x).imag != 0))
implements(np.fix)(lambda x, out=None: xp.trunc(x, out=out))


@implements(np.i0)
def _bessel(x: Any) -> Any:
    if dtype_of(x).kind == "c":
        raise TypeError("i0 not supported for complex values")
    dtype = dtype_of(x) if dtype_of(x).kind == "f" else np.dtype(float)
    return as_array(dispatch(importlib.import_module("scipy.special").i0, as_array(x, dtype)), dtype)


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * as_array(x)
    # Near zero the quotient's derivatives cancel to noise, and the series is exact to rounding.
    square = angle * angle
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    small = abs(angle) < 0.01
    safe = xp.where(small, 1, angle)
    result = xp.where(small, series, xp.sin(safe) / safe)
    return result if result.ndim else result[()]
