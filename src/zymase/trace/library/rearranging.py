"""Splitting, repeating, rolling and sliding: the functions that move elements about without computing."""

from __future__ import annotations

import functools
import itertools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, Extent, Type, Value, as_extent, as_value
from zymase.ir.ops import Span
from zymase.trace import layout as layouts
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library.composing import along, fresh, xp
from zymase.trace.library.indexing import cycled, index_array, to_integer
from zymase.trace.library.joining import concatenate
from zymase.trace.library.shapes import at_least, broadcast_to, merged, move_axis, ravel, with_axis
from zymase.trace.lists import rows_of
from zymase.trace.operands import (
    as_array,
    axes_from,
    axis_from,
    common_shape,
    dtype_of,
    index_of,
    is_single,
    items_in,
    one_or_many,
    shape_from,
    take_along,
    value_of,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array, python_int
from zymase.trace.views import unit_moves

# Views


@implements(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    a = as_array(ary)
    axis = axis_from(axis, a.ndim)
    if is_single(indices_or_sections):
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(a.shape[axis], count)
        cuts = [k * each + python_int(build.least(k, index_of(extra))) for k in range(1, count)]
    else:
        cuts = list(indices_or_sections)
    return [along(a, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@implements(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    parts = _array_split(ary, indices_or_sections, axis)
    if is_single(indices_or_sections):
        is_even = value_of(as_array(ary).shape[axis] % len(parts) == 0)
        require(is_even, ValueError, "array split does not result in an equal division")
    return parts


def _split_along(axis: int, rank: int, ary: Any, indices_or_sections: Any) -> list[Array]:
    if as_array(ary).ndim < rank:
        raise ValueError(f"this split only works on arrays of {rank} or more dimensions")
    return _split(ary, indices_or_sections, min(axis, as_array(ary).ndim - 1))


implements(np.vsplit)(functools.partial(_split_along, 0, 2))
implements(np.hsplit)(functools.partial(_split_along, 1, 1))
implements(np.dsplit)(functools.partial(_split_along, 2, 3))
implements(np.unstack)(lambda x, /, *, axis=0: tuple(move_axis(x, axis, 0)))


@implements(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m = as_array(m)[...]
    first, second = axes_from(axes, m.ndim)
    for _ in range(operator.index(k) % 4):
        m = xp.flip(m, second).swapaxes(first, second)
    return m


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = list(map(as_array, args))
    shape = common_shape((), *(a.extents for a in arrays))
    return tuple(a if a.extents == shape else broadcast_to(a, tuple(map(python_int, shape))) for a in arrays)


@implements(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if not isinstance(filt, Array) or filt.ndim != 1 or trim.lower() not in ("f", "b", "fb", "bf"):
        refuse("np.trim_zeros is supported on a vector, with trim='f', 'b' or 'fb'")
    places, size = xp.arange(filt.shape[0]), filt.shape[0]
    first, last = places.min(where=filt != 0, initial=size), places.max(where=filt != 0, initial=-1)
    return filt[first if "f" in trim.lower() else None : last + 1 if "b" in trim.lower() else None]


@implements(np.lib.stride_tricks.sliding_window_view)
def _sliding_windows(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    x, widths = as_array(x), shape_from(window_shape)
    axes = range(x.ndim) if axis is None else [axis_from(k, x.ndim) for k in one_or_many(axis)]
    if len(axes) != len(widths):
        raise ValueError("Must provide matching length window_shape and axis")
    extents, moves = list(x.extents), unit_moves(x.ndim)
    for k, width in zip(axes, widths, strict=True):
        require(build.le(width, extents[k]), ValueError, "window shape cannot be larger than input array shape")
        extents[k] = build.greatest(build.total(extents[k], (-1, width), 1), 0)
    view: Array = x.skewed([0] * x.ndim, [*moves, *(moves[k] for k in axes)], (*extents, *widths))
    return replace(view, writable=writeable and x.writable)


@implements(np.lib.stride_tricks.as_strided)
def _as_strided(x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Array:
    x = as_array(x)
    extents = x.extents if shape is None else shape_from(shape)
    if strides is None or any(n % x.itemsize for n in strides):
        refuse("as_strided needs strides that are multiples of the item size")
    if not layouts.is_packed(x.extents, x.layout, layouts.packed(x.extents)):
        refuse("as_strided is supported on an array in C order; use np.ascontiguousarray first")
    flat, steps = ravel(x), [operator.index(n) // x.itemsize for n in strides]
    last = build.total(*((step, build.total(n, -1)) for step, n in zip(steps, extents, strict=True)))
    inside = build.either(build.lt(last, flat.extents[0]), build.eq(build.product(extents), 0))
    require(
        build.both(inside, min(steps, default=0) >= 0), Refusal, "as_strided must stay inside the array it is given"
    )
    return replace(flat.skewed([0], [(step,) for step in steps], extents), writable=writeable and x.writable)


# Copies


def _whole(number: Any) -> Any:
    """A few functions take a float for a count, and drop its fraction."""
    return to_integer(number) if dtype_of(number).kind == "f" else number


def _rolled(value: Value, axis: int, shift: Extent) -> Value:
    size = value.shape[axis]
    moved = as_extent(build.apply(ops.MOD, as_value(shift), as_value(size)))
    stay = build.difference(size, moved)
    parts = [
        build.read(value, build.along(value.shape, axis, span)) for span in (Span(stay, moved, 1), Span(0, stay, 1))
    ]
    return build.emit(ops.CONCATENATE, size, *parts, axis=axis)


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = as_array(a)
    if axis is None:
        return packed_array(build.reshape(_roll(ravel(a), shift, 0).read(), a.extents))
    shifts, axes, value = one_or_many(shift), one_or_many(axis), a.read()
    for i, j in np.broadcast(range(len(shifts)), range(len(axes))):
        value = _rolled(value, axis_from(axes[j], a.ndim), index_of(_whole(shifts[i])))
    return new_array(value, xp.empty_like(a).layout)


def _copies(value: Value, axis: int, count: Extent) -> Value:
    """Repeat an array along a new axis."""
    shape = (*value.shape[:axis], count, *value.shape[axis:])
    return build.broadcast(value, shape, ops.other_axes(len(shape), [axis]))


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = shape_from(reps)
    value = xp.array(A, ndmin=len(counts)).read()
    for axis, count in enumerate(counts, value.rank - len(counts)):
        value = merged(_copies(value, axis, count), axis)
    return fresh(new_array(value), as_array(A))


@implements(np.repeat, method="repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    a, axis = with_axis(a, axis)
    if is_single(repeats):
        return packed_array(merged(_copies(a.read(), axis + 1, shape_from(_whole(repeats))[0]), axis))
    counts = broadcast_to(as_array(repeats).astype(INDEX, casting="safe"), a.shape[axis])
    require(value_of(counts >= 0), ValueError, "repeats may not contain negative values.")
    (total,) = shape_from(counts.sum())
    # The source of each place is the number of runs that have ended by then.
    ends = xp.zeros(python_int(build.total(total, 1)), INDEX)
    np.add.at(ends, counts.cumsum(), 1)
    return packed_array(take_along(a.read(), build.read(ends.cumsum().read(), (Span(0, total, 1),)), axis))


@implements(np.resize)
def _resize(a: Any, new_shape: Any) -> Any:
    a, shape = as_array(a), shape_from(new_shape)
    return packed_array(build.zeros(Type(a.dtype, shape)) if 0 in a.extents else cycled(a.read(), shape))


@implements(np.block)
def _block(arrays: Any) -> Any:
    def is_list(item: Any) -> bool:
        if isinstance(item, tuple):
            raise TypeError("Only lists can be used to arrange blocks")
        return isinstance(item, list) or bool(rows_of(item))

    def leaves(item: Any, depth: int) -> list[tuple[int, Any]]:
        return [leaf for x in items_in(item) for leaf in leaves(x, depth + 1)] if is_list(item) else [(depth, item)]

    def joined(item: Any, axis: int) -> Any:
        return concatenate([joined(x, axis + 1) for x in item], axis) if axis else xp.array(item, ndmin=rank)

    found = leaves(arrays, 0)
    if len({depth for depth, _ in found}) != 1:
        raise ValueError("List depths are mismatched, or a list is empty")
    rank = max(max(depth, as_array(x).ndim) for depth, x in found)
    return fresh(joined(arrays, -found[0][0]), *(x for _, x in found))


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis = with_axis(arr, axis)
    size = a.extents[axis]
    if is_single(obj) and dtype_of(obj) == BOOL:
        raise ValueError("a boolean argument to delete must be a vector as long as the axis")
    if is_single(obj):
        places = build.iota((build.greatest(build.total(size, -1), 0),))
        past = build.le(build.position(index_of(obj), size, axis), places)
        return fresh(new_array(take_along(a.read(), build.add(places, build.convert(past, INDEX)), axis)), a)
    kept = xp.ones(python_int(size), bool)
    kept[obj] = False
    return fresh(along(a, axis, kept))


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a, axis = with_axis(arr, axis)
    size, values = a.shape[axis], xp.array(values, a.dtype, ndmin=a.ndim)
    places = xp.arange(size)[obj] if isinstance(obj, slice) else at_least(1, obj)
    places = xp.flatnonzero(places) if places.dtype == BOOL else index_array(places)
    require(value_of((-size <= places) & (places <= size)), IndexError, f"an index is out of bounds for axis {axis}")
    places = xp.where(places < 0, places + size, places)
    old = xp.arange(size)
    if places.extents == (1,):
        values = move_axis(values, 0, axis) if not isinstance(obj, slice) and is_single(obj) else values
        count = values.shape[axis]
        new, old = places + xp.arange(count), old + count * (old >= places)
    else:
        # Each element moves up by the number of insertions before it.
        ranks, gaps = xp.argsort(xp.argsort(places, kind="stable")), xp.zeros(size + 1, INDEX)
        np.add.at(gaps, places, 1)
        count, new, old = places.shape[0], places + ranks, old + gaps.cumsum()[:-1]
    result = xp.zeros((*a.shape[:axis], size + count, *a.shape[axis + 1 :]), a.dtype)
    for positions, part in ((new, values), (old, a)):
        result[(*[slice(None)] * axis, positions)] = part
    return fresh(result, a)
