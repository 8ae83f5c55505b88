"""Asking an array about its shape, dtype and layout, and taking Python numbers out of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Shape
from zymase.trace import layout as layouts
from zymase.trace.context import refuse
from zymase.trace.library.composing import stand_in, xp
from zymase.trace.library.shapes import broadcast_to
from zymase.trace.operands import (
    as_array,
    axes_from,
    check_device,
    common_shape,
    dtype_of,
    holds_traced,
    is_scalar,
    shape_from,
    with_shape,
)
from zymase.trace.table import implements, refused
from zymase.trace.values import Array, Traced, Transient, python_int, scalar


def _extents(a: Any) -> Shape:
    """Anything has a shape, even None or a string."""
    return as_array(a).extents if holds_traced(a) else np.shape(a)


implements(np.shape)(lambda a: tuple(map(python_int, _extents(a))))
implements(np.ndim)(lambda a: len(_extents(a)))
implements(np.isscalar)(lambda element: is_scalar(element) or isinstance(element, str | bytes))
implements(np.iterable)(lambda y: y.ndim > 0 if isinstance(y, Traced) else isinstance(y, Iterable))
implements(np.iscomplexobj)(lambda x: dtype_of(x).kind == "c")
implements(np.isrealobj)(lambda x: dtype_of(x).kind != "c")
implements(attribute="itemsize")(lambda a: a.dtype.itemsize)
implements(attribute="nbytes")(lambda a: a.size * a.dtype.itemsize)
implements(attribute="device")(lambda a: "cpu")


@implements(np.size, attribute="size")
def _size(a: Any, axis: Any = None) -> Any:
    extents = _extents(a)
    return python_int(build.product(extents[k] for k in axes_from(axis, len(extents))))


@implements(method="to_device")
def _to_device(a: Any, device: Any, /) -> Any:
    check_device(device)
    return a


@implements(method="__array_namespace__")
def _namespace(a: Any, /, *, api_version: Any = None) -> Any:
    return np.empty(0).__array_namespace__(api_version=api_version)


@implements(np.broadcast_shapes)
def _broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    shapes = list(map(shape_from, args))
    common = common_shape((), *shapes)
    for shape in shapes:
        broadcast_to(xp.zeros(tuple(map(python_int, shape))), tuple(map(python_int, common)))
    return tuple(map(python_int, common))


# Dtypes


def _ask_about_types(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*map(stand_in, args), **{name: stand_in(value) for name, value in kwargs.items()})


for _function in (np.result_type, np.can_cast, np.common_type, np.finfo, np.iinfo, np.issubdtype):
    implements(_function)(functools.partial(_ask_about_types, _function))


# Layout


@dataclass(frozen=True, eq=False)
class _Flags(Transient):
    array: Array

    def _is_packed(self, like: Callable[[Shape], tuple[int, ...]]) -> bool:
        fits = layouts.is_packed(self.array.extents, self.array.layout, like(self.array.extents))
        if fits is None:
            refuse("Zymase cannot tell this array's layout; use np.ascontiguousarray, which copies only if needed")
        return fits

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("c_contiguous", "contiguous", "c"):
            return self._is_packed(layouts.packed)
        if name in ("f_contiguous", "fortran", "f"):
            return self._is_packed(layouts.fortran)
        if name not in ("writeable", "w"):
            refuse(f"the flag {name} of a traced array is not supported")
        return self.array.writable


implements(attribute="flags")(lambda a: _Flags(as_array(a)))
implements((_Flags, "__getitem__"))(lambda flags, name: getattr(flags, name.lower()))
implements(np.isfortran)(lambda a: a.flags.f_contiguous and not a.flags.c_contiguous)


@implements(attribute="strides")
def _strides(a: Any) -> tuple[int, ...]:
    a = as_array(a)
    if a.layout is None or a.base.value().type.static_shape is None:
        refuse("Zymase cannot tell this array's strides; use np.lib.stride_tricks.sliding_window_view or slices")
    return tuple(n * a.dtype.itemsize for n in a.layout)


refused(
    np.shares_memory,
    np.may_share_memory,
    reason="compiled code cannot tell whether two arrays share memory; copy one of them if they must not",
)


# Python numbers


@implements(method="item")
def _item(a: Any, *index: Any) -> Any:
    if index:
        key = index[0] if len(index) == 1 else index
        a = a[key] if isinstance(key, tuple) else a.flat[key]
    if not isinstance(a, Traced):
        return a.item()
    one = with_shape(a.read(), (1,) * a.ndim, "can only convert an array of size 1 to a Python scalar")
    value = build.reshape(one, ())
    if value.dtype == np.uint64:
        build.check(build.le(value, 2**63 - 1), ops.INT_OVERFLOW)
    return scalar(build.convert(value, type(value.dtype.type(0).item())), python=True)


@implements(method="tolist")
def _to_list(a: Any) -> Any:
    return list(map(_to_list, a)) if a.ndim else _item(a)
