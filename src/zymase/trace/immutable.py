"""Which objects can be built into compiled code, because nothing about them can change between calls."""

from __future__ import annotations

import decimal
import enum
import fractions
import types

import numpy as np

IMMUTABLE_TYPES = (
    *(int, float, complex, str, bytes, tuple, frozenset, range, slice, type(None), type(...)),
    *(fractions.Fraction, decimal.Decimal, enum.Enum, BaseException, types.UnionType, types.GenericAlias),
    *(np.number, np.bool_, np.datetime64, np.dtype, np.finfo, np.iinfo, np.ufunc),
)

# The tracer guards whatever it reads from these, so only their identity is built in.
NAMED_TYPES = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type(np.sum))

_STEADY_PACKAGES = {
    *("builtins", "math", "cmath", "numbers", "operator", "_operator", "itertools", "functools", "collections"),
    *("abc", "copy", "dataclasses", "enum", "types", "typing", "numpy", "scipy", "zymase"),
}


def is_immutable(x: object) -> bool:
    if isinstance(x, tuple | frozenset):
        return all(map(is_immutable, x))
    return isinstance(x, IMMUTABLE_TYPES + NAMED_TYPES)


def is_steady(module: str | None) -> bool:
    """Tell whether a module's names are taken never to be rebound, which spares each call their guards."""
    return (module or "").partition(".")[0] in _STEADY_PACKAGES
