"""Functions that pick or set elements by index or by condition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, Extent, Value, as_value
from zymase.ir.ops import Span
from zymase.trace import layout as layouts
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import fresh, xp
from zymase.trace.library.elementwise import RULES
from zymase.trace.library.indexing import (
    Flat,
    assigned_value,
    checked_positions,
    cycled,
    index_array,
    select,
    true_positions,
)
from zymase.trace.library.shapes import at_least, ravel, with_axis
from zymase.trace.library.ufuncs import deliver, loop_dtypes
from zymase.trace.operands import (
    as_array,
    axis_from,
    broadcast,
    operand,
    result_dtype,
    shape_from,
    stack,
    stretch,
    take_along,
    value_of,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, array_or_scalar, new_array, packed_array, python_int
from zymase.trace.views import unravelled


def _in_range(indices: Any, size: Extent, mode: str, axis: int = 0) -> Value:
    """Turn indices into positions, as the `mode` of `np.take` says."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    value = index_array(indices).read()
    if mode == "wrap":
        value = build.apply(ops.MOD, value, as_value(size))
    if mode == "clip":
        value = build.maximum(build.minimum(value, as_value(build.total(size, -1))), 0)
    return checked_positions(value, size, axis)


def _deliver(result: Value, out: Any) -> Any:
    return deliver(result, out, layout=layouts.packed(result.shape), casting="safe")


# Reading


@implements(np.take, method="take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, axis = with_axis(a, axis)
    return _deliver(take_along(a.read(), _in_range(indices, a.extents[axis], mode, axis), axis), out)


def _key_along(a: Array, indices: Any, axis: Any) -> tuple[Any, ...]:
    indices, axis = as_array(indices), axis_from(axis or 0, a.ndim)
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    return tuple(indices if k == axis else counts for k, counts in enumerate(xp.indices(a.shape, sparse=True)))


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a = ravel(arr) if axis is None else as_array(arr)
    return a[_key_along(a, indices, axis)]


@implements(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    if as_array(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return _take(a, _flat_nonzero(condition), axis, out)


implements(method="compress")(lambda a, condition, axis=None, out=None: _compress(condition, a, axis, out))
implements(np.extract)(lambda condition, arr: _compress(ravel(condition), arr))


@implements(np.choose)
def _choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    if isinstance(choices, Array):
        pile = choices
    else:
        dtype = result_dtype(*choices)
        pile = packed_array(stack(broadcast(*(value_of(x, dtype) for x in choices))))
    if mode == "raise":
        require(
            value_of((index_array(a) >= 0) & (index_array(a) < pile.shape[0])),
            ValueError,
            "invalid entry in choice array",
        )
    chosen = new_array(_in_range(a, pile.extents[0], mode))
    return deliver(value_of(pile[(chosen, *xp.indices(pile.shape[1:], sparse=True))]), out, casting="unsafe")


implements(method="choose")(
    lambda a, *choices, out=None, mode="raise": _choose(a, choices[0] if len(choices) == 1 else choices, out, mode)
)


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = list(map(as_array, condlist)), list(map(operand, choicelist))
    if not conditions or len(conditions) != len(choices):
        raise ValueError("list of cases must be same length as list of conditions, and not empty")
    if any(x.dtype != BOOL for x in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    result = as_array(default, result_dtype(default, *choices))
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = xp.where(condition, choice, result)
    return packed_array(result.read())


# Finding


@implements(np.nonzero, method="nonzero")
def _nonzero(a: Any) -> tuple[Array, ...]:
    if not as_array(a).ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed")
    arrays = tuple(map(new_array, true_positions(value_of(a, BOOL))))
    return arrays if len(arrays) == 1 else _interleaved(arrays)


def _interleaved(arrays: Sequence[Any]) -> tuple[Any, ...]:
    """NumPy gives the indices along several axes as the columns of one array, so they have gaps."""
    return tuple(replace(x, layout=None) if isinstance(x, Array) else x for x in arrays)


@implements(np.flatnonzero)
def _flat_nonzero(a: Any) -> Array:
    return _nonzero(ravel(a))[0]


@implements(np.argwhere)
def _argwhere(a: Any) -> Any:
    return fresh(xp.stack(_nonzero(at_least(1, a)), 1)[:, : as_array(a).ndim])


def _slowest_first(items: Sequence[Any], order: str) -> Sequence[Any]:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return items if order == "C" else items[::-1]


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    flat, extents = index_array(indices).read(), shape_from(shape)
    size = as_value(build.product(extents))
    require(
        build.both(build.le(0, flat), build.lt(flat, size)), ValueError, "an index is out of bounds for size {}", size
    )
    positions = unravelled(flat, tuple(_slowest_first(extents, order)))[: len(extents)]
    return _interleaved(list(map(array_or_scalar, _slowest_first(positions, order))))


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    extents = shape_from(dims)
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    flat = 0
    for indices, size, each in _slowest_first(
        list(zip(map(index_array, multi_index), extents, modes, strict=True)), order
    ):
        if each == "raise":
            require(
                value_of((indices >= 0) & (indices < python_int(size))),
                ValueError,
                "invalid entry in coordinates array",
            )
        flat = flat * python_int(size) + new_array(_in_range(indices, size, each))
    return fresh(flat)


# Writing


@implements(np.put)
def _put(a: Array, ind: Any, v: Any, mode: str = "raise") -> None:
    flat = Flat.of(a)
    flat[ravel(new_array(_in_range(ind, flat.extents[0], mode)))] = v


implements(method="put")(lambda a, indices, values, mode="raise": _put(a, indices, values, mode))


@implements(np.put_along_axis)
def _put_along_axis(arr: Array, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        refuse("np.put_along_axis needs an axis; use np.put for the flattened array")
    arr[_key_along(arr, indices, axis)] = values


def _mask_for(a: Array, mask: Any) -> Array:
    message = "mask and data must be the same size"
    flat = with_shape(build.flatten(value_of(mask, BOOL)), (build.product(a.extents),), message)
    return new_array(build.reshape(flat, a.extents))


@implements(np.place)
def _place(arr: Array, mask: Any, vals: Any) -> None:
    Flat.of(arr)[ravel(_mask_for(arr, mask))] = vals


@implements(np.putmask)
def _put_mask(a: Array, /, mask: Any, values: Any) -> None:
    new = assigned_value(values, a.dtype)
    new = cycled(new, a.extents) if new.shape else new
    a.write(build.select(_mask_for(a, mask).read(), new, a.read()))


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
