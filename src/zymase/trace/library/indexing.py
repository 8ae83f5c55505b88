"""Reading and writing by index: integers, slices, new axes, integer arrays and masks."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import INDEX, Effect, Extent, Shape, Type, Value, as_extent, as_value
from zymase.ir.ops import Span
from zymase.trace.concrete import known, settled
from zymase.trace.context import Refusal, require
from zymase.trace.operands import (
    as_array,
    common_shape,
    dtype_of,
    index_of,
    is_scalar,
    is_single,
    operand,
    python_type,
    stretch,
    value_of,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, Scalar, Traced, new_array, scalar, shape_text
from zymase.trace.views import Reshaped, unit_moves, unravelled


def count_of(start: Extent, stop: Extent, step: int) -> Extent:
    """Return the length of a range, which is negative for some empty ones."""
    gap = build.difference(stop, start) if step > 0 else build.difference(start, stop)
    return (
        gap
        if abs(step) == 1
        else as_extent(build.apply(ops.FLOOR_DIV, as_value(build.total(gap, abs(step) - 1)), abs(step)))
    )


def _clamped(bound: Any, default: Extent, extent: Extent, backwards: int) -> Extent:
    if bound is None:
        return default
    index, at_most = index_of(bound), current().ranges.at_most
    index = max(min(index, 2**62), -(2**62)) if isinstance(index, int) else index
    from_start = None if at_most(index, -1) else build.least(index, build.total(extent, -backwards))
    from_end = None if at_most(0, index) else build.greatest(build.total(index, extent), -backwards)
    if from_start is None or from_end is None:
        return next(n for n in (from_start, from_end) if n is not None)
    return build.select(build.lt(index, 0), as_value(from_end), as_value(from_start))


def span_of(key: slice, extent: Extent) -> Span:
    step = 1 if key.step is None else operator.index(key.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if isinstance(key.start, Traced) and isinstance(key.stop, Traced):
        # The width of a moving window is a shape. Once it is fixed, the bounds can often be proved to need no clamp.
        settled(build.difference(index_of(key.stop), index_of(key.start)))
    ends: tuple[Extent, Extent] = (0, extent) if step > 0 else (build.total(extent, -1), -1)
    start, stop = (
        _clamped(bound, end, extent, step < 0) for bound, end in zip((key.start, key.stop), ends, strict=True)
    )
    size = settled(build.greatest(count_of(start, stop, step), 0))
    return Span(0 if size == 0 else as_extent(start), size, step)


def _with_run_time_step(view: Array, axis: int, key: slice, step: Value) -> Array:
    """Slice one axis of a view, by a step that a loop or the data decides."""
    require(build.ne(step, 0), ValueError, "slice step cannot be zero")
    forwards, backwards = (span_of(slice(key.start, key.stop, sign), view.extents[axis]) for sign in (1, -1))
    if current().ranges.at_most(0, step):
        start, reach = forwards[:2]
    else:
        pairs = zip(backwards[:2], forwards[:2], strict=True)
        start, reach = (build.select(build.lt(step, 0), *map(as_value, pair)) for pair in pairs)
    last = build.apply(ops.FLOOR_DIV, build.total(reach, -1), build.absolute(step))
    moves, extents = unit_moves(view.ndim), list(view.extents)
    origin = [start if n else 0 for n in moves[axis]]
    moves[axis], extents[axis] = tuple(step if n else 0 for n in moves[axis]), build.greatest(build.add(last, 1), 0)
    return view.skewed(origin, moves, tuple(extents))


def _recipe(value: Value, depth: int = 4) -> Hashable:
    """Return a key that is equal for arrays that the same few ops have made from the same values."""
    op = value.op
    if not (op and value.shape and depth) or op.regions or op.effect > Effect.GUARDED:
        return value
    return op.definition, *op.attrs.values(), *(_recipe(x, depth - 1) for x in op.operands)


def _flat_positions(mask: Value) -> Value:
    """Return what `np.flatnonzero` does. Equal masks share the work, and so the extent."""
    key, scopes = (_flat_positions, _recipe(mask)), current().scopes
    if earlier := next((scope.available[key] for scope in scopes if key in scope.available), None):
        return earlier.result
    flat = build.flatten(mask)
    count = build.greatest(build.reduce(ops.ADD, build.convert(flat, INDEX)), 0)

    def step(k: Value, found: Value, filled: Value) -> list[Value]:
        is_true = build.convert(build.read(flat, (Span(k),)), INDEX)
        return [build.update(found, k, (Span(filled),)), build.add(filled, is_true)]

    found = build.loop(flat.shape[0], [build.zeros(Type(INDEX, (build.total(count, 1),))), as_value(0)], step)[0]
    positions = build.read(found, (Span(0, count, 1),))
    assert positions.op
    scopes[-1].available[key] = positions.op
    return positions


def true_positions(mask: Value) -> list[Value]:
    """Return what `np.nonzero` does."""
    if (data := known(mask)) is not None:
        return [value_of(axis, INDEX) for axis in np.nonzero(data)]
    return unravelled(_flat_positions(mask), mask.shape)


def index_array(indices: Any) -> Array:
    """Read an argument that holds integers. An empty list is an array of floats, but will do."""
    array = as_array(indices)
    if array.dtype.kind not in "biu" and 0 not in array.extents:
        raise TypeError(f"indices must be integers, not {array.dtype}")
    return as_array(array, INDEX)


def checked_positions(indices: Value, extent: Extent, axis: int) -> Value:
    """Check integer indices against an extent, and count the negative ones from the end."""
    if indices.dtype == np.uint64:
        indices = build.minimum(indices, 2**63 - 1)
    indices, size = build.convert(indices, INDEX), as_value(extent)
    if not indices.shape:
        return as_value(build.position(indices, extent, axis))
    counting = indices.made_by(ops.IOTA)
    if counting and current().ranges.at_most(counting.operands[0], extent):
        return indices
    low, high = build.reduce(ops.MIN, indices), build.reduce(ops.MAX, indices)
    too_high = build.le(size, high)
    fits = build.both(build.le(build.neg(size), low), build.invert(too_high))
    build.check(fits, ops.out_of_bounds(axis), build.select(too_high, high, low), extent)
    return build.select(build.lt(indices, 0), build.add(indices, size), indices)


@dataclass
class Selection:
    """What a key selects: a view, or the elements at `positions` along the leading axes of one.

    NumPy moves the positions' axes behind the first `skipped` of the others.
    """

    view: Array
    positions: list[Value]
    skipped: int = 0

    def _order(self) -> list[int]:
        rank = self.positions[0].rank
        total = rank + self.view.ndim - len(self.positions)
        return [*range(rank, rank + self.skipped), *range(rank), *range(rank + self.skipped, total)]

    @property
    def shape(self) -> Shape:
        if not self.positions:
            return self.view.extents
        gathered = self.positions[0].shape + self.view.extents[len(self.positions) :]
        return tuple(gathered[axis] for axis in self._order())

    def read(self) -> Value:
        return (
            build.transpose(build.gather(self.view.read(), self.positions), self._order())
            if self.positions
            else self.view.read()
        )

    def parts(self, value: Value) -> Value:
        return build.transpose(stretch(value, self.shape), build.inverse_order(self._order()))

    def write(self, value: Value) -> None:
        if self.positions:
            self.view.write(build.scatter(self.view.read(), self.parts(value), self.positions))
        else:
            self.view.write(stretch(value, self.shape))


def _items(key: Any) -> list[Any]:
    """Read a key as slices, Nones, an ellipsis, integers, and values for the arrays."""
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        if item is None or item is ... or isinstance(item, slice):
            items.append(item)
            continue
        if isinstance(item, list | tuple) and not item:
            item = np.zeros(0, INDEX)
        if isinstance(item, str) or dtype_of(item).kind not in "biu":
            raise IndexError(
                "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid indices"
            )
        items.append(item if is_scalar(item) and dtype_of(item).kind != "b" else as_array(item))
    return items


def _width(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if isinstance(item, Array) and item.dtype.kind == "b" else 1


def _spelt_out(array: Array, key: Any) -> tuple[Array, list[Any], int]:
    """Give a key one ellipsis, and count the axes that it covers. A mask with no axes gets a new one to index."""
    items = _items(key)
    ellipses, missing = sum(item is ... for item in items), array.ndim - sum(map(_width, items))
    if missing < 0:
        raise IndexError(f"too many indices for array: array is {array.ndim}-dimensional")
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis")
    axis = 0
    for place, item in enumerate(items):
        if isinstance(item, Array) and not _width(item):
            array, items[place] = array.arranged([*range(axis), None, *range(axis, array.ndim)]), item.arranged([None])
        axis += missing if item is ... else _width(items[place])
    return array, items if ellipses else [*items, ...], missing


def _positions(item: Array, extents: Shape, axis: int) -> list[Value]:
    if item.dtype.kind == "b":
        return true_positions(_mask(item, extents))
    return [checked_positions(item.read(), extents[0], axis)]


def select(array: Array, key: Any) -> Selection:
    """Apply a key's slices and integers as a view, and put first the axes that its arrays index."""
    array, items, missing = _spelt_out(array, key)
    fancy = any(isinstance(item, Array) for item in items)
    advanced = [k for k, item in enumerate(items) if fancy and (isinstance(item, Array) or is_scalar(item))]
    spans: list[Span] = []
    positions: list[Value] = []
    indexed: list[int] = []
    others: list[int | None] = []
    leaps: list[tuple[int, slice, Value]] = []  # The slices whose steps are found at run time.
    skipped = 0
    for place, item in enumerate(items):
        axis, kept = len(spans), sum(bool(span.step) for span in spans)
        extents = array.extents[axis : axis + (missing if item is ... else _width(item))]
        if advanced and place == advanced[0] and advanced[-1] - place + 1 == len(advanced):
            skipped = len(others)
        if isinstance(item, slice) and isinstance(item.step, Traced):
            step = settled(index_of(item.step))
            leaps += [(kept, item, step)] if isinstance(step, Value) else []
            item = slice(None) if isinstance(step, Value) else slice(item.start, item.stop, step)
        if item is None:
            others.append(None)
        elif item is ... or isinstance(item, slice):
            spans += ops.whole(extents) if item is ... else [span_of(item, extents[0])]
            others += range(kept, kept + len(extents))
        elif isinstance(item, Array):
            spans += ops.whole(extents)
            indexed += range(kept, kept + len(extents))
            positions += _positions(item, extents, axis)
        else:
            spans.append(Span(build.position(index_of(item), extents[0], axis)))
    view = array.window(tuple(spans))
    for leap in leaps:
        view = _with_run_time_step(view, *leap)
    order = [*indexed, *others]
    try:
        shape = common_shape((), *(p.shape for p in positions))
    except ValueError:
        raise IndexError("shape mismatch: indexing arrays could not be broadcast together") from None
    positions = [stretch(p, shape, IndexError) for p in positions]
    return Selection(view if order == list(range(view.ndim)) else view.arranged(order), positions, skipped)


def _mask(mask: Array, extents: Shape) -> Value:
    shapes = f"of shape {shape_text(mask.extents)} did not match indexed array of shape {shape_text(extents)}"
    return with_shape(mask.read(), extents, f"boolean index {shapes}", IndexError)


class Flat(Array):
    """What `a.flat` gives: all the elements in C order, in any layout. Unlike an array's, its slices are copies."""

    @staticmethod
    def of(a: Array) -> Flat:
        size = (build.product(a.extents),)
        return Flat(a.base, a.steps if a.ndim == 1 else (*a.steps, Reshaped(size)), size, a.dtype, None, a.writable)


implements(attribute="flat")(lambda a: Flat.of(as_array(a)))


@implements(operator.getitem)
def get_item(array: Any, key: Any) -> Any:
    if kind := python_type(array):
        raise TypeError(f"'{kind.__name__}' object is not subscriptable")
    selection = select(as_array(array), key)
    if not selection.shape and not any(item is ... for item in (key if isinstance(key, tuple) else (key,))):
        return scalar(selection.read())
    return new_array(selection.read()) if selection.positions or isinstance(array, Flat) else selection.view


def assigned_value(value: Any, dtype: Any, *, fancy: bool = False) -> Value:
    """Cast as assignment does. Some numbers become a Python integer first, which must then fit."""
    value = operand(value)
    if python_type(value) is complex and dtype.kind != "c":
        raise TypeError("a complex number cannot be stored in a real array")
    is_checked = dtype.kind in "iu" if python_type(value) else is_scalar(value) and dtype.kind == "i" and not fancy
    if is_checked and dtype_of(value).kind == "f":
        value = to_integer(value)
    elif is_checked and not python_type(value) and dtype_of(value).kind in "iu" and not np.can_cast(value.dtype, dtype):
        value = value.item()
    return value_of(value, dtype)


def cycled(values: Value, shape: Shape) -> Value:
    """Fill a shape with some values, repeated or cut short as needed."""
    flat, size = build.flatten(values), build.product(shape)
    if flat.shape != (size,):
        some = build.either(build.lt(0, flat.shape[0]), build.eq(size, 0))
        require(some, Refusal, "there are no values to repeat; pass at least one")
        flat = build.gather(flat, [build.apply(ops.MOD, build.iota((size,)), as_value(flat.shape[0]))])
    return build.reshape(flat, shape)


def to_integer(number: Any) -> Any:
    """Do what `int` does to a float."""
    if not isinstance(number, Scalar | Array):
        return int(number)
    value = value_of(number, np.dtype(float))
    require(build.eq(value, value), ValueError, "cannot convert float NaN to integer")
    require(build.lt(build.absolute(value), np.inf), OverflowError, "cannot convert float infinity to integer")
    build.check(build.lt(build.absolute(value), 2.0**63), ops.INT_OVERFLOW)
    return scalar(build.convert(value, INDEX), python=True)


@implements(operator.setitem)
def set_item(array: Any, key: Any, value: Any) -> None:
    if not isinstance(array, Array):
        raise TypeError("a number does not support item assignment")
    if isinstance(key, Array) and key.dtype.kind == "b" and key.ndim <= array.ndim and is_single(value):
        mask = build.broadcast(_mask(key, array.extents[: key.ndim]), array.extents, range(key.ndim))
        array.write(build.select(mask, assigned_value(value, array.dtype, fancy=True), array.read()))
        return
    selection = select(array, key)
    view = selection.view
    if isinstance(array, Flat) and not is_single(value):
        selection.write(cycled(assigned_value(value, array.dtype), selection.shape))
        return
    # `a[i:j] += b` has already written through the view that it now assigns to itself.
    if selection.positions or not (isinstance(value, Array) and (value.base, value.steps) == (view.base, view.steps)):
        selection.write(assigned_value(value, array.dtype, fancy=bool(selection.positions)))
