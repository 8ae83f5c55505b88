"""Views that reshape, transpose, broadcast or flip an array."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Extent, Shape, Value, as_extent, as_value
from zymase.ir.ops import Span
from zymase.trace import layout as layouts
from zymase.trace import operands
from zymase.trace.concrete import dependence, settled
from zymase.trace.context import refuse, require
from zymase.trace.operands import (
    as_array,
    axes_from,
    axis_from,
    index_of,
    is_scalar,
    one_or_many,
    python_type,
    shape_from,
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
    axis, start = axis_from(axis, rank), rank if start == rank else axis_from(start, rank)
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


def with_axis(a: Any, axis: Any) -> tuple[Array, int]:
    """Read an `axis` argument, for which None means the one axis of the flattened array."""
    a = ravel(a) if axis is None else at_least(1, a)
    return a, axis_from(axis or 0, a.ndim)


def merged(value: Value, axis: int) -> Value:
    """Merge an axis with the next."""
    shape = value.shape
    return build.reshape(value, (*shape[:axis], build.product(shape[axis : axis + 2]), *shape[axis + 2 :]))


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
