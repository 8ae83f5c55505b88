"""Runs functions that are known to be pure while tracing, on arguments that are known by then."""

from __future__ import annotations

import sys
import types
from collections.abc import Iterator, MappingView, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.trace.choices import Choice
from zymase.trace.concrete import concrete, dependence, known
from zymase.trace.containers import adopt, kind_of, leaves, map_leaves, nodes
from zymase.trace.context import refuse
from zymase.trace.host import Text
from zymase.trace.immutable import is_immutable, is_steady
from zymase.trace.lists import GrowingList, Rows
from zymase.trace.operands import as_array, is_supported
from zymase.trace.python.iteration import Counted, OneShot, counted, items_of
from zymase.trace.table import name_of, unsupported
from zymase.trace.values import Array, Scalar, Traced

_SERIES = ("polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre")

# Each function of these modules depends on its arguments alone, except those below.
_PURE_MODULES = (
    *("math", "cmath", "fractions", "numpy", "numpy.linalg", "numpy.fft"),
    *("numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.lib.array_utils"),
    *(f"numpy.polynomial.{series}" for series in _SERIES),
    *("scipy.special", "scipy.linalg", "scipy.fft", "scipy.signal", "scipy.signal.windows"),
)
_READ_OR_WRITE_FILES = "load loadtxt genfromtxt fromfile fromregex memmap save savez savez_compressed savetxt"
_USE_SETTINGS = (
    "seterr geterr seterrcall geterrcall errstate setbufsize getbufsize set_printoptions get_printoptions printoptions "
    "array2string array_str array_repr set_workers get_workers set_backend set_global_backend register_backend"
)
_SEE_ADDRESSES = "shares_memory may_share_memory byte_bounds as_strided frombuffer from_dlpack nditer nested_iters"
_IMPURE = frozenset(
    f"{_READ_OR_WRITE_FILES} {_USE_SETTINGS} {_SEE_ADDRESSES} datetime64 info show_config show_runtime".split()
)
_PURE_BUILT_INS = (bin, hex, oct, ord, chr, frozenset, issubclass, int.from_bytes, float.fromhex)


def _calls_python(function: object) -> bool:
    if isinstance(function, np.ufunc):
        return all("O" in loop for loop in function.types)
    return isinstance(function, types.FunctionType)


def is_pure(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        return not _calls_python(function)
    if isinstance(function, type | types.BuiltinFunctionType) and function in _PURE_BUILT_INS:
        return True
    name = str(getattr(function, "__name__", ""))
    modules = (sys.modules[module] for module in _PURE_MODULES if module in sys.modules)
    return name not in _IMPURE and any(vars(module).get(name) is function for module in modules)


def depends_on_data(tree: Any) -> bool:
    return any(isinstance(leaf, Traced) and dependence(leaf.read()).on_data for leaf in leaves(tree))


def are_constant(tree: Any) -> bool:
    return all(known(x.read()) is not None if isinstance(x, Traced) else is_immutable(x) for x in leaves(tree))


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a pure function on the numbers behind its arguments."""
    given: list[tuple[Array, Any]] = []

    def plain_leaf(leaf: Any) -> Any:
        if isinstance(leaf, OneShot | Counted | GrowingList | MappingView):
            return map_leaves(plain_leaf, items_of(leaf))
        if isinstance(leaf, Text | Choice):
            return leaf.known()
        if isinstance(leaf, Rows):
            leaf.cannot(f"be passed to {name_of(function)}").refuse()
        if not isinstance(leaf, Traced):
            if _calls_python(leaf) or not is_immutable(leaf):
                what = "function" if callable(leaf) else type(leaf).__name__
                refuse(f"{name_of(function)} cannot be given a {what} in compiled code; call it outside")
            return leaf
        if depends_on_data(leaf):
            unsupported(function)
        data = concrete(leaf.read(), f"an argument of {name_of(function)}")
        if isinstance(leaf, Scalar):
            return data.item() if leaf.python else data[()]
        assert isinstance(leaf, Array)
        given.append((leaf, data.copy()))
        given[-1][1].flags.writeable = False
        return given[-1][1]

    for node in nodes((args, kwargs)):
        # The function would run the object's special methods, and the tracer would not see what they read.
        if kind_of(type(node)) and not (is_steady(type(node)) or isinstance(node, tuple)):
            refuse(f"{name_of(function)} cannot be given a {type(node).__name__} in compiled code; pass its numbers")
    plain_args, plain_kwargs = map_leaves(plain_leaf, (args, kwargs))
    try:
        result = function(*plain_args, **plain_kwargs)
    except ValueError as error:
        if given and "read-only" in str(error):
            refuse(f"{name_of(function)} writes to its argument, and is not supported; assign to a slice instead")
        raise
    return absorb(result, given)


def call_on_containers(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a function that moves items about, and looks into them only through their operators."""
    for arg in args:
        if isinstance(arg, GrowingList):
            arg.list[0].cannot(f"be used with {name_of(function)}").refuse()
    result = function(*args, **kwargs)
    if isinstance(result, Iterator):
        return OneShot(counted(adopt(list(result))))
    return absorb(result) if isinstance(result, np.ndarray) else adopt(result)


def absorb(result: Any, given: Sequence[tuple[Array, Any]] = ()) -> Any:
    """Take over what plain Python has computed: its arrays become constants."""

    def traced_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Iterator):
            return OneShot(counted(absorb(list(leaf))))
        if not isinstance(leaf, np.ndarray):
            return leaf
        if type(leaf) is not np.ndarray or not is_supported(leaf.dtype):
            refuse(f"arrays of type {type(leaf).__name__} and dtype {leaf.dtype} are not supported; use plain arrays")
        array = as_array(leaf)
        for source, data in given:
            if np.may_share_memory(leaf, data):
                array.base.may_be(source.base.with_doubles(), None)
        return array if leaf.flags.c_contiguous else replace(array, layout=None)

    is_foreign = any(isinstance(leaf, np.ndarray | Iterator) for leaf in leaves(result))
    return adopt(map_leaves(traced_leaf, result) if is_foreign else result)
