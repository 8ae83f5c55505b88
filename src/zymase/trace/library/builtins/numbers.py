"""Conversions between kinds of numbers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import INDEX
from zymase.trace import host
from zymase.trace.library import indexing
from zymase.trace.library.math_module import as_float
from zymase.trace.operands import dtype_of, index_of, is_scalar, python_type, value_of
from zymase.trace.python import attributes, objects, pure
from zymase.trace.python.calls import call, takes_optional
from zymase.trace.table import implements
from zymase.trace.values import Traced, python_int, scalar


@implements(int)
def _int(x: Any = 0, /, *base: Any) -> Any:
    if method := attributes.special(x, "int"):
        return call(method, x)
    if not isinstance(x, Traced):
        return pure.call(int, (x, *base), {})
    if x.ndim:
        raise TypeError("only a real number can be converted to a Python integer")
    x = as_float(x) if x.dtype.kind == "c" else x
    if x.dtype == np.uint64:
        build.check(build.lt(x.read(), 2**63), ops.INT_OVERFLOW)
    return indexing.to_integer(x) if x.dtype.kind == "f" else scalar(value_of(x, INDEX), python=True)


@implements(float)
def _float(x: Any = 0.0, /) -> Any:
    if method := attributes.special(x, "float"):
        return call(method, x)
    return scalar(as_float(x).value, python=True) if isinstance(x, Traced) else pure.call(float, (x,), {})


@implements(complex)
def _complex(real: Any = 0, imag: Any = None) -> Any:
    if not (isinstance(real, Traced) or isinstance(imag, Traced)):
        return pure.call(complex, (real,) if imag is None else (real, imag), {})
    if imag is None and not real.ndim:
        return scalar(value_of(real, np.dtype(complex)), python=True)
    a, b = real, 0 if imag is None else imag
    if "c" in (dtype_of(a).kind, dtype_of(b).kind):
        a, b = as_float(a.real) - as_float(b.imag), as_float(a.imag) + as_float(b.real)
    return scalar(build.apply(ops.COMPLEX, as_float(a).value, as_float(b).value), python=True)


@implements(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if method := attributes.special(number, "round"):
        return call(method, number, *([] if ndigits is None else [ndigits]))
    if not isinstance(number, Traced):
        return pure.call(round, (number, ndigits), {})
    if not is_scalar(number) or number.dtype.kind == "c":
        raise TypeError("only a real number can be rounded with round(); use np.round")
    if ndigits is None:
        return _int(np.rint(number) if number.dtype.kind == "f" else number)
    if not python_type(number):
        return np.round(number, ndigits)
    # Python rounds the exact decimal expansion, which no short formula in floats can match.
    return host.number(float if number.dtype.kind == "f" else int, round, number, ndigits)


@implements(bool, operator.truth)
@takes_optional
def _bool(x: Any = False, /) -> Any:
    return objects.truth(x)


implements(operator.not_)(lambda x, /: objects.negation(objects.truth(x)))
implements(operator.index)(lambda x, /: python_int(index_of(x)))
implements(method="is_integer")(lambda x: objects.truth(np.isfinite(x) & (np.floor(as_float(x)) == as_float(x))))
