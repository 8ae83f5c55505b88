"""Making arrays, copying them, casting them, and asking about their types."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Shape, Value, as_extent, as_value
from zymase.trace import layout as layouts
from zymase.trace.concrete import settled
from zymase.trace.context import refuse, require
from zymase.trace.library.indexing import assigned_value, count_of
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import (
    as_array,
    checked_dtype,
    dtype_of,
    index_of,
    is_scalar,
    operand,
    python_type,
    result_dtype,
    shape_from,
    stretch,
    value_of,
)
from zymase.trace.python import pure
from zymase.trace.table import implements
from zymase.trace.values import Array, Scalar, Traced, new_array, packed_array, python_int, scalar


def _layout(order: Any, shape: Shape, like: Array | None = None) -> layouts.Layout:
    if order not in ("C", "F", "A", "K", None):
        raise ValueError("order must be one of 'C', 'F', 'A', or 'K'")
    if like is None or order in ("C", "F") or like.ndim != len(shape):
        return layouts.fortran(shape) if order == "F" else layouts.packed(shape)
    if like.layout is None:
        return None
    if layouts.is_packed(like.extents, like.layout, layouts.packed(like.extents)):
        return layouts.packed(shape)
    if order == "A":
        return _layout(
            "F" if layouts.is_packed(like.extents, like.layout, layouts.fortran(like.extents)) else "C", shape
        )
    return layouts.packed(shape, layouts.axis_order(like.layout))


def _dtype(dtype: Any) -> Any:
    return None if dtype is None else checked_dtype(dtype)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Array:
    extents = shape_from(shape)
    return new_array(stretch(value_of(fill_value, _dtype(dtype)), extents), _layout(order, extents))


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    a = as_array(a)
    extents = a.extents if shape is None else shape_from(shape)
    return new_array(stretch(value_of(fill_value, _dtype(dtype) or a.dtype), extents), _layout(order, extents, a))


def _filled(fill: int, shape: Any, dtype: Any = None, order: str = "C") -> Array:
    return full(shape, fill, float if dtype is None else dtype, order)


def _filled_like(
    fill: int, a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    return full_like(a, fill, dtype, order, subok, shape)


implements(np.zeros, np.empty)(functools.partial(_filled, 0))
implements(np.ones)(functools.partial(_filled, 1))
implements(np.zeros_like, np.empty_like)(functools.partial(_filled_like, 0))
implements(np.ones_like)(functools.partial(_filled_like, 1))


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Array:
    result = as_array(object, _dtype(dtype))
    layout = _layout(order, result.extents, result)
    fits = order not in ("C", "F") or layouts.is_packed(result.extents, result.layout, layout or ())
    if copy is False and not (fits and result is object):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if copy or not fits:
        source, result = result, new_array(result.read(), layout)
        if fits is None and not copy:
            result.base.may_be(source.base.with_doubles(), None)
    return result.arranged([*[None] * (ndmin - result.ndim), *range(result.ndim)]) if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


implements(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
implements(np.copy)(lambda a, order="K", subok=False: array(a, order=order))
implements(method="copy")(lambda a, order="C": array(a, order=order) if isinstance(a, Array) else a)


@implements(np.astype, method="astype")
def _astype(
    x: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {np.dtype(dtype)!r} according to the rule '{casting}'"
        )
    return (
        array(x, dtype, copy=copy or None, order=order) if isinstance(x, Array) else scalar(value_of(x, _dtype(dtype)))
    )


def _cast(cls: type, value: Any = 0) -> Any:
    if isinstance(value, str):
        return cls(value)
    value = operand(value)
    if isinstance(value, Array) and value.ndim:
        return as_array(value, np.dtype(cls))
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


@implements(np.arange)
def _arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    numbers = [start, stop, 1 if step is None else step]
    kind = np.result_type(INDEX, *map(dtype_of, numbers))
    if kind == INDEX and not isinstance(step, Traced) and numbers[2]:
        first = index_of(start)
        count = settled(build.greatest(count_of(first, index_of(stop), int(numbers[2])), 0))
        values = build.iota((count,))
        values = (
            values if (first, numbers[2]) == (0, 1) else build.add(build.mul(values, int(numbers[2])), as_value(first))
        )
        return new_array(build.convert(values, _dtype(dtype) or INDEX))
    if not any(isinstance(x, Traced) for x in numbers):
        return pure.call(np.arange, tuple(numbers), {"dtype": dtype})
    if dtype is not None and np.dtype(dtype) != kind:
        refuse("np.arange with a traced step or float bounds cannot change dtype; use .astype afterwards")
    low, high, stride = (value_of(x, kind) for x in numbers)
    require(build.ne(stride, 0), ZeroDivisionError, "division by zero")
    ratio = build.apply(ops.CEIL, build.div(*(build.convert(x, float) for x in (build.sub(high, low), stride))))
    require(build.lt(build.absolute(ratio), 2.0**62), ValueError, "arange: cannot compute length")
    count = settled(build.greatest(build.convert(ratio, INDEX), 0))
    return new_array(
        build.add(low, build.mul(build.convert(build.iota((count,)), kind), build.sub(build.add(low, stride), low)))
    )


@implements(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    (count,), kind = shape_from(num), result_dtype(start, stop, 1.0)
    start, stop = as_array(start, kind), as_array(stop, kind)
    gap, parts = stop - start, python_int(build.total(count, -bool(endpoint)))
    counts = new_array(build.iota((count,))).arranged([0, *[None] * gap.ndim])
    step = gap / np.maximum(parts, 1).astype(kind)
    values = counts.astype(kind) * step + start
    if endpoint:
        values = np.where((counts == parts) & (parts > 0), stop, values)
    values = np.moveaxis(values, 0, axis)
    if dtype is not None:
        values = (np.floor(values) if np.dtype(dtype).kind in "iu" else values).astype(dtype)
    return (values, np.where(parts > 0, step, np.nan)[()]) if retstep else values


def diagonal_offsets(shape: Shape) -> Value:
    """Return column minus row, for each element of a matrix."""
    return build.sub(build.iota(shape, 1), build.iota(shape, 0))


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    on_diagonal = build.eq(diagonal_offsets(shape_from((N, N if M is None else M))), as_value(index_of(k)))
    return packed_array(build.convert(on_diagonal, _dtype(dtype)))


implements(np.identity)(lambda n, dtype=float: _eye(n, dtype=dtype or float))

implements(np.shape)(lambda a: as_array(a).shape)
implements(np.ndim)(lambda a: as_array(a).ndim)
implements(np.isscalar)(lambda element: is_scalar(element) or isinstance(element, str))
implements(np.iscomplexobj)(lambda x: dtype_of(x).kind == "c")
implements(np.isrealobj)(lambda x: dtype_of(x).kind != "c")
implements(attribute="itemsize")(lambda a: a.dtype.itemsize)
implements(attribute="nbytes")(lambda a: a.size * a.dtype.itemsize)


@implements(np.size, attribute="size")
def _size(a: Any, axis: int | None = None) -> Any:
    return python_int(as_extent(build.product(as_array(a).extents))) if axis is None else as_array(a).shape[axis]


@implements(np.result_type)
def _result_type(*items: Any) -> Any:
    return np.result_type(
        *(x if not isinstance(x, Traced) else kind(0) if (kind := python_type(x)) else x.dtype for x in items)
    )


@implements(method="item")
def _item(a: Any, *index: Any) -> Any:
    if index:
        a = (
            a.ravel()[index[0]]
            if len(index) == 1 and not isinstance(index[0], tuple)
            else a[index[0] if len(index) == 1 else index]
        )
    if not isinstance(a, Traced):
        return a.item()
    if any(n != 1 for n in a.extents):
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    value = build.reshape(a.read(), ())
    if value.dtype == np.uint64:
        build.check(build.le(value, 2**63 - 1), ops.INT_OVERFLOW)
    return Scalar(build.convert(value, type(value.dtype.type(0).item())), python=True)


@implements(method="tolist")
def _to_list(a: Any) -> Any:
    return list(map(_to_list, a)) if a.ndim else _item(a)
