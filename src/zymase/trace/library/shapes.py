"""Views that rearrange an array, and functions that join arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Extent, Shape, as_extent, as_value
from zymase.ir.ops import Span
from zymase.trace import layout as layouts
from zymase.trace import operands
from zymase.trace.concrete import settled
from zymase.trace.context import refuse, require
from zymase.trace.library.creation import diagonal_offsets
from zymase.trace.library.indexing import assigned_value
from zymase.trace.library.ufuncs import deliver
from zymase.trace.lists import rows_of
from zymase.trace.operands import (
    as_array,
    axes_from,
    axis_from,
    checked_dtype,
    index_of,
    is_scalar,
    shape_from,
    stretch,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array, python_int
from zymase.trace.views import Skewed


def _target_shape(old: Shape, shape: Any) -> Shape:
    wanted = [settled(index_of(n)) for n in ([shape] if is_scalar(shape) else shape)]
    size, unknown = build.product(old), [k for k, n in enumerate(wanted) if isinstance(n, int) and n < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    for k in unknown:
        rest = build.product(n for n in wanted if not isinstance(n, int) or n >= 0)
        require(
            build.ne(as_value(rest), 0), ValueError, "cannot reshape an array when the unknown dimension is ambiguous"
        )
        wanted[k] = size if rest == 1 else as_extent(build.apply(ops.FLOOR_DIV, as_value(size), as_value(rest)))
    new = shape_from(list(map(python_int, wanted))) if any(n is not size for n in wanted) else tuple(wanted)
    if (new_size := build.product(new)) != size:
        if isinstance(size, int) and isinstance(new_size, int):
            raise ValueError(f"cannot reshape array of size {size} into shape {new}")
        require(
            build.eq(as_value(size), as_value(new_size)),
            ValueError,
            "cannot reshape array of size {} into size {}",
            size,
            new_size,
        )
    return new


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    a = as_array(a)
    new = _target_shape(a.extents, shape)
    if order not in ("C", "F"):
        refuse(f"order={order!r} is not supported; use 'C' or 'F'")
    a = packed_array(a.read()) if copy else a
    result = a.reshaped(new) if order == "C" else transpose(transpose(a).reshaped(new[::-1]))
    if copy is False and result.base is not a.base:
        refuse("reshape cannot be sure to avoid a copy here")
    return result


@implements(method="reshape")
def _reshape_method(a: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: str = "C") -> Array:
    if order not in ("C", "F"):
        refuse(f"order={order!r} is not supported; use 'C' or 'F'")
    a = as_array(a) if order == "C" else transpose(a)
    contiguous = layouts.is_packed(a.extents, a.layout, layouts.packed(a.extents))
    if contiguous is False and not a.read().type.run_time_extents:
        return new_array(build.flatten(a.read()))
    return (a if contiguous else replace(a, layout=None)).reshaped((build.product(a.extents),))


implements(method="flatten")(lambda a, order="C": new_array(ravel(a, order).read()))


@implements(np.transpose, np.permute_dims)
def transpose(a: Any, axes: Any = None) -> Array:
    array = as_array(a)
    order = range(array.ndim)[::-1] if axes is None else axes_from(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return array.arranged(order)


implements(attribute="T")(lambda a: transpose(a) if isinstance(a, Array) else a)
implements(method="transpose")(lambda a, *axes: transpose(a, axes[0] if len(axes) == 1 else axes or None))


@implements(np.swapaxes, method="swapaxes")
def swap_axes(a: Any, axis1: int, axis2: int) -> Array:
    array = as_array(a)
    i, j = axis_from(axis1, array.ndim), axis_from(axis2, array.ndim)
    return array.arranged([{i: j, j: i}.get(axis, axis) for axis in range(array.ndim)])


implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")(lambda x: swap_axes(x, -1, -2))


@implements(np.moveaxis)
def _move_axis(a: Any, source: Any, destination: Any) -> Array:
    array = as_array(a)
    sources = axes_from(source, array.ndim)
    order = list(ops.other_axes(array.ndim, sources))
    for place, axis in sorted(zip(axes_from(destination, array.ndim), sources, strict=True)):
        order.insert(place, axis)
    return array.arranged(order)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    array = as_array(a)
    rank = array.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    new, old = axes_from(axis, rank), iter(range(array.ndim))
    return array.arranged([None if k in new else next(old) for k in range(rank)])


@implements(np.squeeze, method="squeeze")
def _squeeze(a: Any, axis: Any = None) -> Array:
    array = as_array(a)
    axes = axes_from(axis, array.ndim)
    ones = [k for k in axes if operator.index(array.shape[k]) == 1]
    if axis is not None and len(ones) < len(axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return array.window(tuple(Span(0) if k in ones else Span(0, n, 1) for k, n in enumerate(array.extents)))


def at_least(rank: int, a: Any) -> Array:
    array = as_array(a)
    if array.ndim >= rank:
        return array
    return array.arranged([*[None] * (min(rank, 2) - array.ndim), *range(array.ndim), *[None] * (rank == 3)])


def _each_at_least(rank: int, *arrays: Any) -> Any:
    return at_least(rank, arrays[0]) if len(arrays) == 1 else tuple(at_least(rank, a) for a in arrays)


for _rank, _function in {1: np.atleast_1d, 2: np.atleast_2d, 3: np.atleast_3d}.items():
    implements(_function)(functools.partial(_each_at_least, _rank))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Array:
    a, new = as_array(array), shape_from(shape)
    if a.ndim > len(new):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    stretch(a.read(), new)
    tail = new[len(new) - a.ndim :]
    spans = tuple(Span(0) if n == 1 else Span(0, m, 1) for n, m in zip(a.extents, tail, strict=True))
    kept = iter(range(a.ndim))
    axes = [*[None] * (len(new) - a.ndim), *(next(kept) if span.step else None for span in spans)]
    return replace(a.window(spans).arranged(axes, new), writable=False)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    axes = axes_from(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


# Diagonals


def _diagonal(a: Array, offset: int) -> Array:
    """Return a view of the diagonal of the last two axes."""
    *lead, rows, columns = a.extents
    corner = max(-offset, 0), max(offset, 0)
    size = build.greatest(build.least(build.total(rows, -corner[0]), build.total(columns, -corner[1])), 0)
    moves = [tuple(int(j == k) for j in range(a.ndim)) for k in range(len(lead))] + [(0,) * len(lead) + (1, 1)]
    layout = a.layout and (*a.layout[:-2], sum(a.layout[-2:]))
    return a.through(Skewed((0,) * len(lead) + corner, tuple(moves), (*lead, size)), layout)


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return replace(_diagonal(_move_axis(a, (axis1, axis2), (-2, -1)), operator.index(offset)), writable=False)


@implements(np.diag)
def _diag(v: Any, k: Any = 0) -> Array:
    v, k = as_array(v), operator.index(k)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return diagonal(v, k)
    size = build.total(v.extents[0], abs(k))
    matrix = packed_array(build.zeros(v.read().type._replace(shape=(size, size))))
    view = _diagonal(matrix, k)
    view.write(build.read(v.read(), ops.whole(view.extents)))
    return matrix


@implements(np.fill_diagonal)
def _fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim != 2:
        refuse("np.fill_diagonal is supported on matrices only")
    view, value = _diagonal(a, 0), assigned_value(val, a.dtype)
    if value.shape:
        flat = build.flatten(value)
        require(build.ne(as_value(flat.shape[0]), 0), ValueError, "there are no values to fill the diagonal with")
        value = build.gather(flat, [build.apply(ops.MOD, build.iota(view.extents), as_value(flat.shape[0]))])
    view.write(stretch(value, view.extents))


def _triangle(m: Any, k: Any = 0, *, upper: bool) -> Array:
    m = as_array(m)
    shape = m.extents if m.ndim > 1 else m.extents * 2
    pair = diagonal_offsets(shape[-2:]), as_value(index_of(k))
    kept = build.le(*pair[:: -1 if upper else 1])
    return new_array(build.select(stretch(kept, shape), stretch(m.read(), shape), 0))


implements(np.triu)(lambda m, k=0: _triangle(m, k, upper=True))
implements(np.tril)(lambda m, k=0: _triangle(m, k, upper=False))


# Joining


def _in_c_order(arrays: Sequence[Array], shape: Shape) -> layouts.Layout:
    return layouts.packed(shape) if operands.layout_after(*arrays, shape=shape) == layouts.packed(shape) else None


@implements(np.concatenate, np.concat)
def concatenate(arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if rows_of(arrays) and axis == 0:
        whole = as_array(arrays, dtype)
        if whole.ndim < 2:
            raise ValueError("zero-dimensional arrays cannot be concatenated")
        require(build.lt(0, as_value(whole.extents[0])), ValueError, "need at least one array to concatenate")
        return deliver(whole.reshaped((build.product(whole.extents[:2]), *whole.extents[2:])).read(), out)
    parts = [ravel(x) if axis is None else as_array(x) for x in arrays]
    if not parts or any(x.ndim != parts[0].ndim or not x.ndim for x in parts):
        raise ValueError(
            "concatenate needs one or more arrays, all with the same number of dimensions and at least one"
        )
    axis, first = axis_from(axis or 0, parts[0].ndim), parts[0].extents
    kind = operands.result_dtype(*parts) if dtype is None else checked_dtype(dtype)
    values = [
        with_shape(operands.value_of(x, kind), (*first[:axis], x.extents[axis], *first[axis + 1 :])) for x in parts
    ]
    result = build.concatenate(values, axis)
    return deliver(result, out, layout=_in_c_order(parts, result.shape))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if rows_of(arrays) or isinstance(arrays, Array):
        whole = as_array(arrays, dtype)
        require(build.lt(0, as_value(whole.extents[0])), ValueError, "need at least one array to stack")
        return deliver(_move_axis(whole, 0, axis).read(), out)
    return concatenate([expand_dims(x, axis) for x in arrays], axis, out, dtype=dtype)


def _pile(rank: int, axis: int, tup: Any, *, dtype: Any = None) -> Any:
    rows = rows_of(tup)
    if rows and axis == 0 and len(rows.row.shape) >= rank - 1:
        return concatenate(tup, dtype=dtype) if len(rows.row.shape) >= rank else stack(tup, dtype=dtype)
    return concatenate([at_least(rank, x) for x in tup], axis, dtype=dtype)


implements(np.vstack)(functools.partial(_pile, 2, 0))
implements(np.dstack)(functools.partial(_pile, 3, 2))


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [at_least(1, x) for x in tup]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype)


@implements(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return concatenate([x if x.ndim > 1 else transpose(at_least(2, x)) for x in map(as_array, tup)], 1)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((arr, values), axis)


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = as_array(a)
    if axis is None:
        return packed_array(build.reshape(_roll(ravel(a), shift, 0).read(), a.extents))
    shifts, axes = ([x] if is_scalar(x) else list(x) for x in (shift, axis))
    value = a.read()
    for amount, each in zip(
        shifts * (len(axes) if len(shifts) == 1 else 1), axes * (len(shifts) if len(axes) == 1 else 1), strict=True
    ):
        k = axis_from(each, a.ndim)
        size = a.extents[k]
        moved: Extent = as_extent(build.apply(ops.MOD, as_value(index_of(amount)), as_value(size)))
        stay = build.difference(size, moved)
        parts = [
            build.read(value, build.along(a.extents, k, span)) for span in (Span(stay, moved, 1), Span(0, stay, 1))
        ]
        value = build.emit(ops.CONCATENATE, size, *parts, axis=k)
    return new_array(value, operands.layout_after(a))
