"""Joining arrays.

They come as a sequence, or as a *pile*: an array, or a list whose length depends on the data.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import DType, Type, as_value
from zymase.trace import operands
from zymase.trace.context import require
from zymase.trace.library.shapes import at_least, expand_dims, merged, move_axis, ravel, transpose
from zymase.trace.library.ufuncs import deliver
from zymase.trace.lists import rows_of
from zymase.trace.operands import (
    as_array,
    axis_from,
    checked_dtype,
    operand,
    python_type,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, packed_array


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
        return deliver(merged(build.move_axis(whole.read(), 0, axis), axis), out)
    parts = list(map(operand, arrays))
    if axis is None and parts:
        common = operands.result_dtype(*parts)  # Here alone, a Python number gives way to the dtypes beside it.
        parts = [ravel(as_array(x, common) if python_type(x) else x) for x in parts]
    parts = list(map(as_array, parts))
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
    return concatenate((as_array(arr), as_array(values)), axis)
