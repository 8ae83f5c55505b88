"""Helpers for the functions that are written in terms of other NumPy functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, DType, Extent, Value
from zymase.trace.context import require
from zymase.trace.operands import as_array, index_of, plain_layout, python_type, value_of, with_shape
from zymase.trace.table import dispatch
from zymase.trace.values import Array, Traced, new_array, python_int, scalar

_MOST_UNROLLED = 12

UNSET: Any = object()
"""The default of a parameter for which None has a meaning of its own."""


class _TracedNumPy:
    """NumPy's functions in their traced forms, which give traced arrays even where no argument is one."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(dispatch, getattr(np, name))


xp = _TracedNumPy()


def fresh(result: Any, *sources: Any) -> Any:
    """Give a result memory of its own. It counts as in C order if it has `sources`, and they all are."""
    if not isinstance(result, Array):
        return result
    return new_array(result.read(), plain_layout(*sources, shape=result.extents) if sources else None)


def along(a: Array, axis: int, key: Any) -> Any:
    """Index one axis."""
    return a[(*[slice(None)] * axis, key, ...)]


def stand_in(x: Any) -> Any:
    """Replace a traced value by a plain one of the same type and rank, to ask NumPy or SciPy about."""
    if not isinstance(x, Traced):
        return x
    return np.ones((1,) * x.ndim, x.dtype) if isinstance(x, Array) else (python_type(x) or x.dtype.type)(1)


def like_sample(sample: Any, x: Any) -> Any:
    """Give a result the type and the dtype of one that the real function gave, where those differ between versions."""
    value = value_of(x, np.asarray(sample).dtype)
    return (
        new_array(value)
        if value.shape or isinstance(sample, np.ndarray)
        else scalar(value, python=bool(python_type(sample)))
    )


def summing_dtype(dtype: DType) -> DType:
    """Return the dtype in which to add up products, so that the sum is as NumPy's once it is cast back."""
    return INDEX if dtype == BOOL else np.dtype(np.float32) if dtype == np.float16 else dtype


def require_finite(x: Any) -> None:
    require(value_of(np.isfinite(as_array(x))), ValueError, "array must not contain infs or NaNs")


def frozen(x: Value) -> Value:
    """Return `x`, with a derivative of zero."""
    return build.emit(ops.STOP_GRADIENT, x)


def with_slope_of(model: Value, value: Value) -> Value:
    """Return `value`, which has no derivative of its own, with that of a `model` that is nearly the same."""
    nothing = build.sub(frozen(model), model)
    return build.sub(value, build.select(build.eq(nothing, 0), nothing, 0))


def carried(count: Any, first: Sequence[Any], step: Callable[..., Sequence[Any]]) -> list[Array]:
    """Emit a loop around `step(counter, *arrays)`, which gives the next arrays."""

    def body(k: Value, *values: Value) -> list[Value]:
        following = step(python_int(k), *map(new_array, values))
        return [with_shape(value_of(new, old.dtype), old.shape) for new, old in zip(following, values, strict=True)]

    return list(map(new_array, build.loop(index_of(count), list(map(value_of, first)), body)))


def repeated(count: Extent, first: Value, step: Callable[[Extent, Value], Value]) -> Value:
    """Apply `step` once for each count. A few steps are written out, so that they can fuse."""
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        return functools.reduce(lambda value, k: step(k, value), range(count), first)
    return build.loop(count, [first], lambda k, value: [step(k, value)])[0]
