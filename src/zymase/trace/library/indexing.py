"""Reading and writing by index: integers, slices, new axes, integer arrays and masks."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import INDEX, Extent, Shape, Type, Value, as_extent, as_value
from zymase.ir.ops import Span
from zymase.trace.concrete import known, settled
from zymase.trace.context import refuse, require
from zymase.trace.library.elementwise import RULES
from zymase.trace.library.ufuncs import loop_dtypes
from zymase.trace.operands import (
    as_array,
    broadcast,
    dtype_of,
    index_of,
    is_scalar,
    operand,
    python_type,
    stretch,
    value_of,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, Scalar, new_array, scalar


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
    ends: tuple[Extent, Extent] = (0, extent) if step > 0 else (build.total(extent, -1), -1)
    start, stop = (
        _clamped(bound, end, extent, step < 0) for bound, end in zip((key.start, key.stop), ends, strict=True)
    )
    size = settled(build.greatest(count_of(start, stop, step), 0))
    return Span(0 if size == 0 else as_extent(start), size, step)


def true_positions(mask: Value) -> list[Value]:
    """Return what `np.nonzero` does."""
    if (data := known(mask)) is not None:
        return [value_of(axis, INDEX) for axis in np.nonzero(data)]
    flat = build.flatten(mask)
    count = build.greatest(build.reduce(ops.ADD, build.convert(flat, INDEX)), 0)

    def step(k: Value, found: Value, filled: Value) -> list[Value]:
        return [
            build.update(found, k, (Span(filled),)),
            build.add(filled, build.convert(build.read(flat, (Span(k),)), INDEX)),
        ]

    found = build.loop(flat.shape[0], [build.zeros(Type(INDEX, (build.total(count, 1),))), as_value(0)], step)[0]
    rest, positions = build.read(found, (Span(0, count, 1),)), []
    for extent in mask.shape[:0:-1]:
        positions.append(build.apply(ops.MOD, rest, as_value(extent)))
        rest = build.apply(ops.FLOOR_DIV, rest, as_value(extent))
    return [rest, *positions[::-1]]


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
        if dtype_of(item).kind == "b" and not as_array(item).ndim:
            refuse("a single boolean cannot be an index; use an if")
        items.append(item if is_scalar(item) else as_array(item))
    return items


def _width(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if isinstance(item, Array) and item.dtype.kind == "b" else 1


def select(array: Array, key: Any) -> Selection:
    items = _items(key)
    missing = array.ndim - sum(map(_width, items))
    ellipses = [k for k, item in enumerate(items) if item is ...]
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(
            f"too many indices for array: array is {array.ndim}-dimensional"
            if missing < 0
            else "an index can only have a single ellipsis"
        )
    fancy = any(isinstance(item, Array) for item in items)
    advanced = [k for k, item in enumerate(items) if fancy and (isinstance(item, Array) or is_scalar(item))]
    spans: list[Span] = []
    positions: list[Value] = []
    indexed: list[int] = []
    others: list[int | None] = []
    skipped = 0
    for place, item in enumerate([*items, *[...] * (not ellipses)]):
        axis, kept = len(spans), sum(bool(span.step) for span in spans)
        extents = array.extents[axis : axis + (missing if item is ... else _width(item))]
        if advanced and place == advanced[0] and advanced[-1] - place + 1 == len(advanced):
            skipped = len(others)
        if item is None:
            others.append(None)
        elif item is ... or isinstance(item, slice):
            spans += ops.whole(extents) if item is ... else [span_of(item, extents[0])]
            others += range(kept, kept + len(extents))
        elif isinstance(item, Array):
            spans += ops.whole(extents)
            indexed += range(kept, kept + len(extents))
            is_mask = item.dtype.kind == "b"
            positions += (
                true_positions(_mask(item, extents)) if is_mask else [checked_positions(item.read(), extents[0], axis)]
            )
        else:
            spans.append(Span(build.position(index_of(item), extents[0], axis)))
    view = array.window(tuple(spans))
    order = [*indexed, *others]
    try:
        positions = broadcast(*positions) if positions else []
    except ValueError:
        raise IndexError("shape mismatch: indexing arrays could not be broadcast together") from None
    return Selection(view if order == list(range(view.ndim)) else view.arranged(order), positions, skipped)


def _mask(mask: Array, extents: Shape) -> Value:
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(mask.extents, extents, strict=True)):
        raise IndexError(f"boolean index of shape {mask.extents} did not match indexed array of shape {extents}")
    return with_shape(mask.read(), extents)


@implements(operator.getitem)
def get_item(array: Any, key: Any) -> Any:
    if python_type(array) or (isinstance(array, Scalar) and key not in ((), ..., None)):
        raise (TypeError if python_type(array) else IndexError)("a number cannot be indexed")
    selection = select(as_array(array), key)
    if not selection.shape and not any(item is ... for item in (key if isinstance(key, tuple) else (key,))):
        return scalar(selection.read())
    return new_array(selection.read()) if selection.positions else selection.view


def assigned_value(value: Any, dtype: Any) -> Value:
    """Cast as assignment does."""
    value = operand(value)
    if python_type(value) is complex and dtype.kind != "c":
        raise TypeError("a complex number cannot be stored in a real array")
    if is_scalar(value) and dtype_of(value).kind == "f" and dtype.kind in "iu":
        value = to_integer(value)
    return value_of(value, dtype)


def to_integer(number: Any) -> Any:
    """Do what `int` does to a float."""
    if not isinstance(number, Scalar | Array):
        return int(number)
    value = value_of(number, np.dtype(float))
    require(build.eq(value, value), ValueError, "cannot convert float NaN to integer")
    require(build.lt(build.absolute(value), 2.0**63), OverflowError, "cannot convert {} to a 64-bit integer", value)
    return scalar(build.convert(value, INDEX), python=True)


@implements(operator.setitem)
def set_item(array: Any, key: Any, value: Any) -> None:
    if not isinstance(array, Array):
        raise TypeError("a number does not support item assignment")
    if isinstance(key, Array) and key.dtype.kind == "b" and 0 < key.ndim <= array.ndim and is_scalar(value):
        mask = build.broadcast(_mask(key, array.extents[: key.ndim]), array.extents, range(key.ndim))
        array.write(build.select(mask, assigned_value(value, array.dtype), array.read()))
        return
    selection = select(array, key)
    view = selection.view
    # `a[i:j] += b` has already written through the view that it now assigns to itself.
    if selection.positions or not (isinstance(value, Array) and (value.base, value.steps) == (view.base, view.steps)):
        selection.write(assigned_value(value, array.dtype))


@implements(np.ufunc.at)
def _at(ufunc: np.ufunc, array: Array, key: Any, *others: Any) -> None:
    if ufunc not in RULES:
        refuse(f"{ufunc.__name__}.at is not supported")
    selection, dtypes = select(array, key), loop_dtypes(ufunc, [array, *map(operand, others)])
    view, positions = selection.view, selection.positions

    def combined(old: Value, parts: Sequence[Value]) -> Value:
        return build.convert(RULES[ufunc](build.convert(old, dtypes[0]), *parts), array.dtype)

    values = list(map(value_of, others, dtypes[1:]))
    if not positions:
        view.write(combined(view.read(), [stretch(x, view.extents) for x in values]))
        return
    parts = list(map(selection.parts, values))
    if ufunc in (np.add, np.subtract) and dtypes[0] == array.dtype != bool:
        view.write(build.scatter(view.read(), parts[0] if ufunc is np.add else build.neg(parts[0]), positions, ops.ADD))
        return
    row, flat = view.extents[len(positions) :], [build.flatten(p) for p in positions]
    parts = [build.reshape(x, (*flat[0].shape, *row)) for x in parts]

    def step(k: Value, target: Value) -> list[Value]:
        window = (*(Span(build.read(p, (Span(k),))) for p in flat), *ops.whole(row))
        new = combined(build.read(target, window), [build.read(x, (Span(k), *ops.whole(row))) for x in parts])
        return [build.update(target, new, window)]

    view.write(build.loop(flat[0].shape[0], [view.read()], step)[0])


@implements(np.nonzero, method="nonzero")
def _nonzero(a: Any) -> tuple[Array, ...]:
    if not as_array(a).ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed")
    return tuple(map(new_array, true_positions(value_of(a, np.dtype(bool)))))
