"""The `math` module, which takes Python floats and raises where NumPy would give a NaN or an infinity."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import INDEX
from zymase.trace.context import require
from zymase.trace.library.indexing import to_integer
from zymase.trace.operands import dtype_of, value_of
from zymase.trace.table import FUNCTIONS, implements
from zymase.trace.values import Array, Scalar, Traced, scalar

_FLOAT = np.dtype(float)


def as_float(x: Any) -> Scalar:
    if dtype_of(x).kind == "c" or (isinstance(x, Array) and x.ndim):
        raise TypeError("only a real number can be converted to a Python float")
    return Scalar(value_of(x, _FLOAT), python=True)


def _on_floats(
    function: Callable[..., Any], traced: Callable[..., Any], error: type[Exception] | None, *args: Any
) -> Any:
    """`error` is what an infinite result of finite arguments raises. Without one, nothing is checked."""
    if not any(isinstance(x, Traced) for x in args):
        return function(*args)
    floats = list(map(as_float, args))
    result = Scalar(value_of(traced(*floats)))
    if error:
        any_nan = functools.reduce(np.logical_or, map(np.isnan, floats))
        all_finite = functools.reduce(np.logical_and, map(np.isfinite, floats))
        require(value_of(any_nan | ~np.isnan(result)), ValueError, "math domain error")
        require(
            value_of(~(all_finite & np.isinf(result))),
            error,
            "math domain error" if error is ValueError else "math range error",
        )
    return scalar(result.value, python=True)


def _op(definition: ops.Elementwise) -> Callable[[Scalar], Scalar]:
    return lambda x: Scalar(build.apply(definition, x.value))


_ERRORS: dict[type[Exception] | None, str] = {
    None: "atan atan2 tanh asinh cbrt fabs copysign degrees radians isnan isinf isfinite erf erfc",
    ValueError: "sqrt log log2 log10 log1p sin cos tan asin acos acosh atanh fmod",
    OverflowError: "exp exp2 expm1 sinh cosh pow",
}
_SPECIAL = {"erf": _op(ops.ERF), "erfc": _op(ops.ERFC)}

for _error, _names in _ERRORS.items():
    for _name in _names.split():
        _traced = _SPECIAL.get(_name) or getattr(np, _name)
        implements(getattr(math, _name))(functools.partial(_on_floats, getattr(math, _name), _traced, _error))

_natural_log = FUNCTIONS[math.log]


@implements(math.log)
def _log(x: Any, base: Any = None, /) -> Any:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@implements(math.hypot)
def _hypot(*coordinates: Any) -> Any:
    return _on_floats(math.hypot, lambda *xs: functools.reduce(np.hypot, xs, 0.0), None, *coordinates)


def _rounded(function: Callable[[Any], int], ufunc: np.ufunc, x: Any, /) -> Any:
    if not isinstance(x, Traced):
        return function(x)
    return scalar(value_of(x, INDEX), python=True) if x.dtype.kind in "biu" else to_integer(ufunc(as_float(x)))


for _function, _ufunc in ((math.floor, np.floor), (math.ceil, np.ceil), (math.trunc, np.trunc)):
    implements(_function)(functools.partial(_rounded, _function, _ufunc))


@implements(math.isclose)
def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = as_float(a), as_float(b)
    near = np.abs(x - y) <= np.maximum(rel_tol * np.maximum(abs(x), abs(y)), abs_tol)
    return scalar(value_of((x == y) | (near & np.isfinite(x) & np.isfinite(y))), python=True)
