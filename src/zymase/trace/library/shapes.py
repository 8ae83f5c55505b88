"""Views that rearrange an array, and functions that join arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import DType, Extent, Shape, Type, Value, as_extent, as_value
from zymase.ir.ops import Span
from zymase.trace import layout as layouts
from zymase.trace import operands
from zymase.trace.concrete import dependence, settled
from zymase.trace.context import refuse, require
from zymase.trace.library.creation import diagonal_offsets
from zymase.trace.library.indexing import assigned_value, cycled
from zymase.trace.library.ufuncs import deliver
from zymase.trace.lists import rows_of
from zymase.trace.operands import (
    as_array,
    axes_from,
    axis_from,
    checked_dtype,
    index_of,
    is_scalar,
    one_or_many,
    python_type,
    shape_from,
    stretch,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array, python_int, shape_text
from zymase.trace.views import unit_moves


def _target_shape(old: Shape, shape: Any) -> Shape:
    wanted = [settled(index_of(n)) for n in one_or_many(shape)]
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
            raise ValueError(f"cannot reshape array of size {size} into shape {shape_text(new)}")
        require(
            build.eq(as_value(size), as_value(new_size)),
            ValueError,
            "cannot reshape array of size {} into size {}",
            size,
            new_size,
        )
    return new


def _is_fortran(a: Array, order: Any) -> bool:
    """Read an `order` argument, for which "A" means the order that the array has."""
    if (letter := layouts.letter(order or "C")) in "CF":
        return letter == "F"
    c, f = (layouts.is_packed(a.extents, a.layout, like(a.extents)) for like in (layouts.packed, layouts.fortran))
    if not c and None in (c, f):
        refuse(f"order={order!r} depends on this array's layout, which Zymase cannot tell; use 'C' or 'F'")
    return bool(f and not c)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    a = as_array(a)
    new = _target_shape(a.extents, shape)
    if layouts.letter(order or "C") == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if _is_fortran(a, order):
        return transpose(reshape(transpose(a), tuple(map(python_int, new[::-1])), copy=copy))
    result = (packed_array(a.read()) if copy else a).reshaped(new)
    if copy is False and result.base is not a.base:
        refuse("reshape cannot be sure to avoid a copy here")
    return result


@implements(method="reshape")
def _reshape_method(a: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
    return _like(a, reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy))


def _like(a: Any, result: Array) -> Any:
    """The methods of a NumPy scalar give a scalar where they can."""
    return result if isinstance(a, Array) or result.ndim else result[()]


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: str = "C") -> Array:
    array = as_array(a)
    if layouts.letter(order or "C") == "K" and array.ndim > 1:
        if array.layout is None or 0 in array.layout:
            refuse("order='K' depends on this array's layout, which Zymase cannot tell; use 'C' or 'F'")
        array = array.arranged(layouts.axis_order(array.layout))
    elif array.ndim > 1 and _is_fortran(array, order):
        array = transpose(array)
    contiguous = layouts.is_packed(array.extents, array.layout, layouts.packed(array.extents))
    if contiguous:
        return array.reshaped((build.product(array.extents),))
    copy = new_array(build.flatten(array.read()))
    copy.base.may_be(array.base.with_doubles() if contiguous is None else (), None)
    return copy


implements(method="flatten")(lambda a, order="C": new_array(ravel(a, order).read()))


@implements(np.transpose, np.permute_dims)
def transpose(a: Any, axes: Any = None) -> Array:
    array = as_array(a)
    order = range(array.ndim)[::-1] if axes is None else axes_from(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return array.arranged(order)


implements(attribute="T")(lambda a: transpose(a) if isinstance(a, Array) else a)
implements(method="transpose")(lambda a, *axes: _like(a, transpose(a, axes[0] if len(axes) == 1 else axes or None)))


@implements(np.swapaxes, method="swapaxes")
def swap_axes(a: Any, axis1: int, axis2: int) -> Array:
    array = as_array(a)
    i, j = axis_from(axis1, array.ndim), axis_from(axis2, array.ndim)
    return array.arranged([{i: j, j: i}.get(axis, axis) for axis in range(array.ndim)])


implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")(lambda x: swap_axes(x, -1, -2))


@implements(np.moveaxis)
def move_axis(a: Any, source: Any, destination: Any) -> Array:
    array = as_array(a)
    sources = axes_from(source, array.ndim)
    order = list(ops.other_axes(array.ndim, sources))
    for place, axis in sorted(zip(axes_from(destination, array.ndim), sources, strict=True)):
        order.insert(place, axis)
    return array.arranged(order)


@implements(np.rollaxis)
def _roll_axis(a: Any, axis: int, start: int = 0) -> Array:
    rank = as_array(a).ndim
    axis, start = axis_from(axis, rank), start + rank if start < 0 else start
    return move_axis(a, axis, start - (axis < start))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    array = as_array(a)
    rank = array.ndim + len(one_or_many(axis))
    new, old = axes_from(axis, rank), iter(range(array.ndim))
    return array.arranged([None if k in new else next(old) for k in range(rank)])


def _is_one(extent: Extent) -> bool:
    if isinstance(extent, Value) and dependence(extent).on_data and not current().ranges.at_most(2, extent):
        refuse("which axes have length one depends on the data here; pass axis= to squeeze, or use reshape")
    return not current().ranges.at_most(2, extent) and operator.index(python_int(extent)) == 1


@implements(np.squeeze, method="squeeze")
def _squeeze(a: Any, axis: Any = None) -> Any:
    if is_scalar(a) and not python_type(a):
        return a
    array = as_array(a)
    ones = [k for k in axes_from(axis, array.ndim) if axis is not None or _is_one(array.extents[k])]
    message = "cannot select an axis to squeeze out which has size not equal to one"
    with_shape(array.read(), tuple(1 if k in ones else n for k, n in enumerate(array.extents)), message)
    return array.window(tuple(Span(0) if k in ones else Span(0, n, 1) for k, n in enumerate(array.extents)))


def at_least(rank: int, a: Any) -> Array:
    array = as_array(a)
    if array.ndim >= rank:
        return array
    return array.arranged([*[None] * (min(rank, 2) - array.ndim), *range(array.ndim), *[None] * (rank == 3)])


def _each_at_least(rank: int, *arrays: Any) -> Any:
    return at_least(rank, arrays[0]) if len(arrays) == 1 else tuple(at_least(rank, a) for a in arrays)


for _rank in (1, 2, 3):
    implements(getattr(np, f"atleast_{_rank}d"))(functools.partial(_each_at_least, _rank))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    a, new = as_array(array), shape_from(shape)
    lead = len(new) - a.ndim
    if lead < 0:
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    operands.check_broadcast(a.extents, new)
    steps = map(operands.broadcast_step, a.extents, new[lead:])
    moves = [tuple(step if n else 0 for n in move) for move, step in zip(unit_moves(a.ndim), steps, strict=True)]
    return replace(a.skewed([0] * a.ndim, [(0,) * a.ndim] * lead + moves, new), writable=False)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    axes = axes_from(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


# Diagonals


def _diagonal(a: Array, offset: Extent) -> Array:
    """Return a view of the diagonal of the last two axes."""
    *lead, rows, columns = a.extents
    top, left = build.greatest(build.total((-1, offset)), 0), build.greatest(offset, 0)
    size = build.greatest(build.least(build.difference(rows, top), build.difference(columns, left)), 0)
    moves = [*unit_moves(a.ndim)[:-2], (*[0] * len(lead), 1, 1)]
    return a.skewed((*[0] * len(lead), top, left), moves, (*lead, size))


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return replace(_diagonal(move_axis(a, (axis1, axis2), (-2, -1)), settled(index_of(offset))), writable=False)


@implements(np.diag)
def _diag(v: Any, k: Any = 0) -> Array:
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return diagonal(v, k)
    offset = operator.index(k)
    size = build.total(v.extents[0], abs(offset))
    matrix = packed_array(build.zeros(v.read().type._replace(shape=(size, size))))
    view = _diagonal(matrix, offset)
    view.write(build.read(v.read(), ops.whole(view.extents)))
    return matrix


implements(np.diagflat)(lambda v, k=0: _diag(ravel(v), k))


@implements(np.fill_diagonal)
def _fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2:
        with_shape(a.read(), a.extents[:1] * a.ndim, "All dimensions of input must be of equal length")
    view = a.skewed([0] * a.ndim, [(1,) * a.ndim], (build.least(*a.extents[:2]),))
    value = assigned_value(val, a.dtype)
    view.write(cycled(value, view.extents) if value.shape else stretch(value, view.extents))


def _triangle(m: Any, k: Any = 0, *, upper: bool) -> Array:
    m = as_array(m)
    shape = m.extents if m.ndim > 1 else m.extents * 2
    pair = diagonal_offsets(shape[-2:]), as_value(index_of(k))
    kept = build.le(*pair[:: -1 if upper else 1])
    return new_array(
        build.select(stretch(kept, shape), stretch(m.read(), shape), 0), operands.plain_layout(m, shape=shape)
    )


implements(np.triu)(lambda m, k=0: _triangle(m, k, upper=True))
implements(np.tril)(lambda m, k=0: _triangle(m, k, upper=False))


# Joining


def _joined_dtype(parts: Sequence[Array], out: Any, dtype: Any, casting: Any) -> DType:
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    kind = out.dtype if out is not None else operands.result_dtype(*parts) if dtype is None else checked_dtype(dtype)
    for x in parts:
        if not np.can_cast(x.dtype, kind, casting):
            raise TypeError(f"Cannot cast array data from {x.dtype!r} to {kind!r} according to the rule '{casting}'")
    return kind


def _piled(arrays: Any, out: Any, dtype: Any, casting: Any) -> Array:
    """See an array, or a list whose length depends on the data, as the stack of its items."""
    whole = as_array(arrays)
    require(build.lt(0, as_value(whole.extents[0])), ValueError, "need at least one array to join")
    return as_array(whole, _joined_dtype([whole], out, dtype, casting))


def _is_pile(arrays: Any) -> bool:
    return isinstance(arrays, Array) or bool(rows_of(arrays))


@implements(np.concatenate, np.concat)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if _is_pile(arrays):
        whole = _piled(arrays, out, dtype, casting)
        if axis is None:
            return deliver(build.flatten(whole.read()), out)
        if whole.ndim < 2:
            raise ValueError("zero-dimensional arrays cannot be concatenated")
        axis = axis_from(axis, whole.ndim - 1)
        value = build.move_axis(whole.read(), 0, axis)
        shape = (*value.shape[:axis], build.product(value.shape[axis : axis + 2]), *value.shape[axis + 2 :])
        return deliver(build.reshape(value, shape), out)
    parts = [ravel(x) if axis is None else as_array(x) for x in arrays]
    if not parts or any(x.ndim != parts[0].ndim or not x.ndim for x in parts):
        raise ValueError(
            "concatenate needs one or more arrays, all with the same number of dimensions and at least one"
        )
    axis, first = axis_from(axis or 0, parts[0].ndim), parts[0].extents
    kind = _joined_dtype(parts, out, dtype, casting)
    values = [
        with_shape(operands.value_of(x, kind), (*first[:axis], x.extents[axis], *first[axis + 1 :])) for x in parts
    ]
    result = build.concatenate(values, axis)
    return deliver(result, out, layout=operands.plain_layout(*parts, shape=result.shape))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if _is_pile(arrays):
        whole = move_axis(_piled(arrays, out, dtype, casting), 0, axis)
        return deliver(whole.read(), out, layout=operands.plain_layout(whole))
    parts = list(map(as_array, arrays))
    return concatenate([expand_dims(x, axis) for x in parts], axis, out, dtype=dtype, casting=casting)


def _each_raised(raised: Callable[[Any], Array], arrays: Any) -> Any:
    """Give each of some arrays new axes. A pile stays one array."""
    if not _is_pile(arrays):
        return list(map(raised, arrays))
    whole = as_array(arrays)
    item = raised(packed_array(build.zeros(Type(whole.dtype, whole.extents[1:]))))
    return whole.reshaped((whole.extents[0], *item.extents))


def _stack_along(axis: int, rank: int, tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = _each_raised(functools.partial(at_least, rank), tup)
    found = parts.ndim - 1 if isinstance(parts, Array) else parts[0].ndim if parts else 1
    return concatenate(parts, min(axis, found - 1), dtype=dtype, casting=casting)


implements(np.vstack)(functools.partial(_stack_along, 0, 2))
implements(np.hstack)(functools.partial(_stack_along, 1, 1))
implements(np.dstack)(lambda tup: _stack_along(2, 3, tup))


@implements(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return concatenate(_each_raised(lambda x: x if as_array(x).ndim > 1 else transpose(at_least(2, x)), tup), 1)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((arr, values), axis)
