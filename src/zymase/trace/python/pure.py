"""Runs functions that are known to be pure while tracing, on arguments that are known by then."""

from __future__ import annotations

import collections.abc
import enum
import types
from typing import Any

import numpy as np

from zymase.trace.concrete import concrete, dependence
from zymase.trace.containers import adopt, kind_of, leaves, map_leaves
from zymase.trace.context import refuse
from zymase.trace.lists import GrowingList, Rows
from zymase.trace.operands import as_array, is_supported
from zymase.trace.python.iteration import Counted, OneShot, counted, items_of
from zymase.trace.table import name_of
from zymase.trace.values import Array, Scalar, Traced

IMMUTABLE_TYPES = (
    *(int, float, complex, str, bytes, tuple, frozenset, range, slice, type(None), type(...)),
    *(np.generic, np.dtype, np.finfo, np.iinfo, np.ufunc, enum.Enum, BaseException),
)

_PURE_PACKAGES = ("numpy", "math", "cmath", "fractions", "scipy.special", "scipy.linalg", "scipy.signal")
_IMPURE_MODULES = ("numpy.random", "numpy.testing", "numpy.ctypeslib", "numpy.f2py", "numpy.ma", "numpy.matlib")
_IMPURE_PREFIXES = ("load", "save", "set", "get", "fromfile", "fromregex", "genfromtxt", "memmap", "datetime", "matrix")
_PURE_BUILT_INS = (
    bin,
    hex,
    oct,
    ord,
    chr,
    frozenset,
    issubclass,
    callable,
    int.from_bytes,
    float.fromhex,
    np.setdiff1d,
)


def is_pure(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, np.ufunc) or any(function is known for known in _PURE_BUILT_INS):
        return True
    in_package = any(module == name or module.startswith(f"{name}.") for name in _PURE_PACKAGES)
    return (
        in_package
        and not module.startswith(_IMPURE_MODULES)
        and not getattr(function, "__name__", "set").startswith(_IMPURE_PREFIXES)
    )


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a pure function on the numbers behind its arguments."""
    given: list[tuple[Array, Any]] = []

    def plain_leaf(leaf: Any) -> Any:
        if isinstance(leaf, OneShot | Counted | GrowingList):
            return map_leaves(plain_leaf, items_of(leaf))
        if isinstance(leaf, Rows):
            leaf.cannot(f"be passed to {name_of(function)}").refuse()
        if isinstance(leaf, types.FunctionType) or (callable(leaf) and type(leaf).__module__.startswith("zymase.")):
            refuse(f"{name_of(function)} cannot be given a function in compiled code")
        if not isinstance(leaf, Traced):
            return leaf
        if dependence(leaf.read()).on_data:
            refuse(f"{name_of(function)} is not supported on traced values; write it with functions that are")
        data = concrete(leaf.read(), f"an argument of {name_of(function)}")
        if isinstance(leaf, Scalar):
            return data.item() if leaf.python else data[()]
        assert isinstance(leaf, Array)
        given.append((leaf, data.copy()))
        given[-1][1].flags.writeable = False
        return given[-1][1]

    plain_args, plain_kwargs = map_leaves(plain_leaf, (args, kwargs))
    try:
        result = function(*plain_args, **plain_kwargs)
    except ValueError as error:
        if given and "read-only" in str(error):
            refuse(f"{name_of(function)} writes to its argument, and is not supported")
        raise
    return absorb(result, given)


def call_on_containers(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a function that moves items about, and looks into them only through their operators."""
    for arg in args:
        if isinstance(arg, GrowingList):
            arg.list[0].cannot(f"be used with {name_of(function)}").refuse()
    result = function(*args, **kwargs)
    if isinstance(result, collections.abc.Iterator):
        return OneShot(counted(adopt(list(result))))
    return absorb(result) if isinstance(result, np.ndarray) else adopt(result)


def absorb(result: Any, given: collections.abc.Sequence[tuple[Array, Any]] = ()) -> Any:
    """Take over what plain Python has computed: its arrays become constants."""

    def traced_leaf(leaf: Any) -> Any:
        if isinstance(leaf, collections.abc.Iterator):
            return OneShot(counted(absorb(list(leaf))))
        if not isinstance(leaf, np.ndarray):
            return leaf
        if type(leaf) is not np.ndarray or not is_supported(leaf.dtype):
            refuse(f"arrays of type {type(leaf).__name__} and dtype {leaf.dtype} are not supported")
        array = as_array(leaf)
        for source, data in given:
            if np.may_share_memory(leaf, data):
                array.base.may_be(source.base.with_doubles(), None)
        return array if leaf.flags.c_contiguous else Array(array.base, (), array.extents, array.dtype, None)

    if kind_of(type(result)) and not isinstance(result, tuple | list | dict):
        return result
    return (
        adopt(map_leaves(traced_leaf, result))
        if any(isinstance(x, np.ndarray | collections.abc.Iterator) for x in leaves(result))
        else adopt(result)
    )
