"""Making arrays, copying them and casting them."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import DType, Shape, Value, as_value
from zymase.trace import layout as layouts
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import require_finite
from zymase.trace.library.indexing import Flat, assigned_value
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import (
    as_array,
    check_device,
    checked_dtype,
    index_of,
    operand,
    python_type,
    result_dtype,
    shape_from,
    stretch,
    value_of,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, Traced, new_array, packed_array, scalar
from zymase.trace.views import Paired


def _layout(order: Any, shape: Shape, like: Array | None = None) -> layouts.Layout:
    order = layouts.letter(order or "K")
    named = layouts.named(order, shape)
    if named is not None or like is None or like.ndim != len(shape):
        return named or layouts.packed(shape)
    for candidate in (layouts.packed, layouts.fortran):
        fits = layouts.is_packed(like.extents, like.layout, candidate(like.extents))
        if fits or (fits is None and (order == "A" or like.layout is None)):
            return candidate(shape) if fits else None
    return layouts.packed(shape, None if order == "A" else layouts.axis_order(like.layout or ()))


def optional_dtype(dtype: Any) -> Any:
    return None if dtype is None else checked_dtype(dtype)


def _fill_value(x: Any, dtype: DType | None) -> Value:
    """A Python integer must fit the dtype, but a Python float is cast as an array of floats would be."""
    return value_of(as_array(x) if python_type(x) is float else x, dtype)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    check_device(device)
    if layouts.letter(order or "C") not in "CF":
        raise ValueError("only 'C' or 'F' order is permitted")
    extents = shape_from(shape)
    return new_array(stretch(_fill_value(fill_value, optional_dtype(dtype)), extents), _layout(order, extents))


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    check_device(device)
    a = as_array(a)
    extents = a.extents if shape is None else shape_from(shape)
    value = _fill_value(fill_value, a.dtype if dtype is None else checked_dtype(dtype))
    return new_array(stretch(value, extents), _layout(order, extents, a))


def _filled(fill: int, shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    return full(shape, fill, float if dtype is None else dtype, order, device=device)


def _filled_like(
    fill: int, a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Array:
    return full_like(a, fill, dtype, order, subok, shape, device=device)


implements(np.zeros, np.empty)(functools.partial(_filled, 0))
implements(np.ones)(functools.partial(_filled, 1))
implements(np.zeros_like, np.empty_like)(functools.partial(_filled_like, 0))
implements(np.ones_like)(functools.partial(_filled_like, 1))


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Array:
    result = as_array(object, optional_dtype(dtype))
    layout = _layout(order, result.extents, result)
    fits = layouts.letter(order or "K") in "AK" or layouts.is_packed(result.extents, result.layout, layout or ())
    if copy is False and fits is None:
        refuse("Zymase cannot tell this array's layout, and so whether a copy is needed; pass copy=None")
    if copy is False and not (fits and result is object):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if copy or not fits or isinstance(result, Flat):
        source, result = result, new_array(result.read(), layout)
        if fits is None and not copy:
            result.base.may_be(source.base.with_doubles(), None)
    return result.arranged([*[None] * (ndmin - result.ndim), *range(result.ndim)]) if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None) -> Array:
    check_device(device)
    return array(a, dtype, copy=copy, order=order)


@implements(np.asarray_chkfinite)
def _finite_array(a: Any, dtype: Any = None, order: Any = None) -> Array:
    result = _asarray(a, dtype, order)
    require_finite(result)
    return result


implements(Traced.__array__)(lambda a, dtype=None, copy=None: array(a, dtype, copy=copy))
implements(np.from_dlpack)(lambda x, /, *, device=None, copy=None: _asarray(x, device=device, copy=copy))


implements(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
implements(np.copy)(lambda a, order="K", subok=False: array(a, order=order))
implements(method="copy")(lambda a, order="C": array(a, order=order) if isinstance(a, Array) else a)


@implements(method="astype")
def _astype(
    x: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {np.dtype(dtype)!r} according to the rule '{casting}'"
        )
    return (
        array(x, dtype, copy=copy or None, order=order)
        if isinstance(x, Array)
        else scalar(value_of(x, optional_dtype(dtype)))
    )


@implements(np.astype)
def _standard_astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    check_device(device)
    return _astype(x, dtype, copy=copy)


@implements(method="view")
def _view(a: Any, dtype: Any = None) -> Any:
    if dtype is None or dtype is np.ndarray or np.dtype(dtype) == a.dtype:
        return a[...] if isinstance(a, Array) else a
    dtype = checked_dtype(dtype)
    if ops.real_dtype(dtype) != ops.real_dtype(a.dtype) or not a.ndim:
        refuse("a view with another dtype is supported only between complex numbers and their parts; use .astype")
    if a.layout is None:
        refuse("Zymase cannot tell whether this array's last axis is contiguous; use np.ascontiguousarray first")
    if a.layout[-1] != 1 and a.extents[-1] != 1:
        raise ValueError("To change to a dtype of a different size, the last axis must be contiguous")
    size = a.shape[-1] * a.dtype.itemsize
    require(value_of(size % dtype.itemsize == 0), ValueError, "the last axis must have an even length")
    extents = (*a.extents[:-1], index_of(size // dtype.itemsize))
    layout = (*(n * a.dtype.itemsize // dtype.itemsize for n in a.layout[:-1]), 1)
    is_exact = a.base.value().type.static_shape and not any(
        n * a.dtype.itemsize % dtype.itemsize for n in a.layout[:-1]
    )
    return replace(a.through(Paired(extents, dtype), layout if is_exact else None), dtype=dtype)


def _cast(cls: type, value: Any = 0, /) -> Any:
    if isinstance(value, str):
        return cls(value)
    value = operand(value)
    if isinstance(value, Array) and value.ndim:
        return array(value, cls, copy=None)
    return scalar(
        value_of(value, np.dtype(cls)) if python_type(value) is not float else assigned_value(value, np.dtype(cls))
    )


for _code in "?bBhHiIlLqQefdFD":
    implements(np.dtype(_code).type)(functools.partial(_cast, np.dtype(_code).type))


@implements(method="fill")
def _fill(a: Array, value: Any) -> None:
    a.write(stretch(assigned_value(value, a.dtype), a.extents))


@implements(np.copyto)
def _copy_to(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    value = value_of(src, result_dtype(dst, src) if python_type(src) else None)
    deliver(stretch(value, dst.extents), dst, where=where, casting=casting)


def diagonal_offsets(shape: Shape) -> Value:
    """Return column minus row, for each element of a matrix."""
    return build.sub(build.iota(shape, 1), build.iota(shape, 0))


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C", *, device: Any = None) -> Array:
    check_device(device)
    shape = shape_from((N, N if M is None else M))
    on_diagonal = build.eq(diagonal_offsets(shape), as_value(index_of(k)))
    return new_array(build.convert(on_diagonal, checked_dtype(dtype)), _layout(order, shape))


implements(np.identity)(lambda n, dtype=None: _eye(n, dtype=dtype))


@implements(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    below = build.le(diagonal_offsets(shape_from((N, N if M is None else M))), as_value(index_of(k)))
    return packed_array(build.convert(below, checked_dtype(dtype)))
