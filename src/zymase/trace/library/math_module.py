"""The `math` and `cmath` modules, which take Python numbers and raise where NumPy would give a NaN or an infinity."""

from __future__ import annotations

import cmath
import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Type, as_value
from zymase.trace import host
from zymase.trace.context import require, trace
from zymase.trace.library.composing import with_slope_of, xp
from zymase.trace.library.indexing import to_integer
from zymase.trace.operands import index_of, is_single, python_type, value_of
from zymase.trace.python import pure
from zymase.trace.python.iteration import collect, items_of
from zymase.trace.table import FUNCTIONS, dispatch, implements
from zymase.trace.values import Array, Scalar, Traced, python_int, scalar

_FLOAT = np.dtype(float)


def as_float(x: Any) -> Scalar:
    """Do what `float` does. Of complex numbers it takes only NumPy's scalars, and drops their imaginary part."""
    if not is_single(x) or python_type(x) is complex or (isinstance(x, Array) and x.dtype.kind == "c"):
        raise TypeError("only a real number can be converted to a Python float")
    return Scalar(value_of(x, _FLOAT), python=True)


def _on_floats(
    function: Callable[..., Any], traced: Callable[..., Any], error: type[Exception] | None, *args: Any
) -> Any:
    """`error` is what an infinite result of finite arguments raises. Without one, nothing is checked."""
    if not any(isinstance(x, Traced) for x in args):
        return pure.call(function, args, {})
    floats = list(map(as_float, args))
    result = Scalar(value_of(traced(*floats)))
    if error:
        any_nan = functools.reduce(np.logical_or, map(np.isnan, floats))
        all_finite = functools.reduce(np.logical_and, map(np.isfinite, floats))
        require(value_of(any_nan | ~np.isnan(result)), ValueError, "math domain error")
        message = "math domain error" if error is ValueError else "math range error"
        require(value_of(~(all_finite & np.isinf(result))), error, message)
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

_natural_log, _power = FUNCTIONS[math.log], FUNCTIONS[math.pow]


@implements(math.pow)
def _pow(x: Any, y: Any, /) -> Any:
    if isinstance(x, Traced) or isinstance(y, Traced):
        base, exponent = as_float(x), as_float(y)
        require(value_of((base != 0) | ~((exponent < 0) & np.isfinite(exponent))), ValueError, "math domain error")
    return _power(x, y)


@implements(math.log)
def _log(x: Any, base: Any = None, /) -> Any:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


def _length(largest: Any = 0.0, *rest: Any) -> Any:
    """Start from the largest coordinate, so that no step has a kink where the whole has none."""
    if len(rest) == 1:
        return np.hypot(largest, *rest)
    others = []
    for x in rest:
        is_larger = abs(x) > abs(largest)
        others.append(np.where(is_larger, largest, x))
        largest = np.where(is_larger, x, largest)
    return functools.reduce(np.hypot, others, abs(largest))


@implements(math.hypot)
def _hypot(*coordinates: Any) -> Any:
    return _on_floats(math.hypot, _length, None, *coordinates)


def _rounded(function: Callable[[Any], int], ufunc: np.ufunc, x: Any, /) -> Any:
    if not isinstance(x, Traced):
        return pure.call(function, (x,), {})
    return scalar(value_of(x, INDEX), python=True) if x.dtype.kind in "biu" else to_integer(ufunc(as_float(x)))


for _function, _ufunc in ((math.floor, np.floor), (math.ceil, np.ceil), (math.trunc, np.trunc)):
    implements(_function)(functools.partial(_rounded, _function, _ufunc))


@implements(math.isclose)
def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = as_float(a), as_float(b)
    require(
        value_of(~np.logical_or(as_float(rel_tol) < 0, as_float(abs_tol) < 0)),
        ValueError,
        "tolerances must be non-negative",
    )
    near = np.abs(x - y) <= np.maximum(rel_tol * np.maximum(abs(x), abs(y)), abs_tol)
    return scalar(value_of((x == y) | (near & np.isfinite(x) & np.isfinite(y))), python=True)


def _gamma(function: Callable[[float], float], name: str, x: Any, /) -> Any:
    if not isinstance(x, Traced):
        return pure.call(function, (x,), {})
    x = as_float(x)
    require(
        value_of((x > 0) | (x != np.floor(x)) | ((x == -np.inf) & (name == "gammaln"))), ValueError, "math domain error"
    )
    special = getattr(importlib.import_module("scipy.special"), name)
    return _on_floats(function, functools.partial(dispatch, special), OverflowError, x)


implements(math.gamma)(functools.partial(_gamma, math.gamma, "gamma"))
implements(math.lgamma)(functools.partial(_gamma, math.lgamma, "gammaln"))


@implements(math.dist)
def _distance(p: Any, q: Any, /) -> Any:
    return _hypot(*(as_float(a) - as_float(b) for a, b in zip(items_of(p), items_of(q), strict=True)))


@implements(math.fsum)
def _exact_sum(seq: Any, /) -> Any:
    """Python adds the numbers without rounding. The derivative is that of a plain sum."""
    terms = xp.array(seq if isinstance(seq, Array) else collect(trace().site("fsum"), seq), _FLOAT)
    if terms.ndim != 1:
        raise TypeError("only a real number can be converted to a Python float")
    (exact,) = host.call(_fsum, (terms,), {}, [Type(_FLOAT)], in_steps=True)
    return scalar(with_slope_of(build.reduce(ops.ADD, terms.read()), exact), python=True)


def _fsum(terms: Any) -> tuple[Any]:
    return (np.array(math.fsum(terms)),)


@implements(math.modf)
def _modf(x: Any, /) -> tuple[Any, Any]:
    fraction, whole = np.modf(as_float(x))
    return scalar(value_of(fraction), python=True), scalar(value_of(whole), python=True)


@implements(math.gcd)
def _gcd(*integers: Any) -> Any:
    if not any(isinstance(n, Traced) for n in integers):
        return math.gcd(*integers)
    return python_int(index_of(functools.reduce(np.gcd, map(python_int, map(index_of, integers)), np.int64(0))))


@implements(math.isqrt)
def _integer_root(n: Any, /) -> Any:
    if not isinstance(n, Traced):
        return math.isqrt(n)
    n = Scalar(as_value(index_of(n)))
    require(value_of(n >= 0), ValueError, "isqrt() argument must be nonnegative")
    # Past 2**52, the root of the nearest float can be one too great.
    root = np.sqrt(n).astype(INDEX)
    return python_int(index_of(root - (root * root > n)))


def _on_complex(name: str, z: Any, /) -> Any:
    if not isinstance(z, Traced):
        return pure.call(getattr(cmath, name), (z,), {})
    if z.ndim:
        raise TypeError("only a number can be converted to a Python complex number")
    z = Scalar(value_of(z, np.dtype(complex)))
    result = (np.angle if name == "phase" else getattr(np, name))(z)
    error = ValueError if name == "log" else OverflowError
    message = "math domain error" if error is ValueError else "math range error"
    require(value_of(np.isfinite(result) | ~np.isfinite(z)), error, message)
    return scalar(value_of(result), python=True)


for _name in ("exp", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "phase"):
    implements(getattr(cmath, _name))(functools.partial(_on_complex, _name))


@implements(cmath.log)
def _complex_log(z: Any, base: Any = None, /) -> Any:
    return _on_complex("log", z) if base is None else _on_complex("log", z) / _on_complex("log", base)


implements(cmath.polar)(lambda z, /: (_hypot(z.real, z.imag), _on_complex("phase", z)))
implements(cmath.rect)(lambda r, phi, /: as_float(r) * _on_complex("exp", 1j * as_float(phi)))
