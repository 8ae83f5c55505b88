"""Sums, products, extrema and the other reductions by a ufunc."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import BOOL, INDEX, DType, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.trace.context import refuse, require
from zymase.trace.library.elementwise import RULES
from zymase.trace.library.shapes import ravel
from zymase.trace.library.ufuncs import deliver, mask_from
from zymase.trace.operands import as_array, axes_from, axis_from, checked_dtype, plain_layout, stretch, value_of
from zymase.trace.table import implements
from zymase.trace.values import Array

# The op for numbers, and the op for booleans.
_COMBINE: dict[np.ufunc, tuple[ops.Elementwise, ops.Elementwise]] = {
    np.add: (ops.ADD, ops.OR),
    np.multiply: (ops.MUL, ops.AND),
    np.maximum: (ops.MAX, ops.OR),
    np.minimum: (ops.MIN, ops.AND),
    **dict.fromkeys((np.logical_and, np.bitwise_and), (ops.AND, ops.AND)),
    **dict.fromkeys((np.logical_or, np.bitwise_or), (ops.OR, ops.OR)),
    **dict.fromkeys((np.logical_xor, np.bitwise_xor), (ops.XOR, ops.XOR)),
}


def running_dtype(ufunc: np.ufunc, a: Array, dtype: Any, out: Any) -> DType:
    if ufunc not in RULES or ufunc.nin != 2:
        refuse(f"{ufunc.__name__} cannot reduce or accumulate in compiled code")
    natural = ufunc.reduce(np.ones(1, a.dtype), dtype=dtype).dtype
    return checked_dtype(natural if out is None or dtype else np.result_type(natural, out.dtype))


def _require_some(a: Array, axes: tuple[int, ...], name: str) -> None:
    for axis in axes:
        if not current().ranges.at_most(1, a.extents[axis]):
            require(
                build.lt(0, as_value(a.extents[axis])),
                ValueError,
                f"zero-size array to reduction operation {name} which has no identity",
            )


def _finish(result: Value, a: Array, axes: tuple[int, ...], out: Any, keepdims: Any) -> Any:
    if keepdims:
        result = build.reshape(result, tuple(1 if k in axes else n for k, n in enumerate(a.extents)))
    return deliver(result, out, layout=plain_layout(a, shape=result.shape), casting="unsafe")


def reduced_axes(a: Array, axis: Any) -> tuple[int, ...]:
    if isinstance(axis, list):
        raise TypeError("axis must be an integer or a tuple of integers, not a list")
    return () if not a.ndim and axis in (0, -1) else axes_from(axis, a.ndim)


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = as_array(array)
    (out,) = out if isinstance(out, tuple) else (out,)
    axes, kind = reduced_axes(a, axis), running_dtype(ufunc, a, dtype, out)
    if len(axes) > 1:
        ufunc.reduce(np.ones((1, 1), kind), axis=None)  # Raises if the order of the operands matters.
    x, combine = value_of(a, kind), _COMBINE[ufunc][kind == BOOL] if ufunc in _COMBINE else None
    if initial is None and ufunc.identity is None:
        if where is not True:
            raise ValueError(f"reduction operation '{ufunc.__name__}' has no identity, so a where mask needs 'initial'")
        _require_some(a, axes, ufunc.__name__)
    mask = None if where is True else mask_from(where, x.shape)
    if combine is None or kind.kind not in combine.kinds:
        start = ufunc.identity if initial is None else initial
        return _finish(
            _fold(ufunc, x, axes, None if start is None else value_of(start, kind), mask), a, axes, out, keepdims
        )
    x = build.select(mask, x, ops.identity_of(combine, kind)) if mask else x
    # NumPy adds and multiplies float16 in float32, and rounds once.
    result = build.convert(build.reduce(combine, build.convert(x, np.float32) if kind == np.float16 else x, axes), kind)
    result = result if initial is None else build.apply(combine, result, value_of(initial, kind))
    return _finish(result, a, axes, out, keepdims)


def _rows(x: Value, axes: tuple[int, ...]) -> Value:
    """Merge some axes into one, at the front."""
    kept = ops.other_axes(x.rank, axes)
    shape = (build.product(x.shape[axis] for axis in axes), *(x.shape[axis] for axis in kept))
    return build.reshape(build.transpose(x, [*sorted(axes), *kept]), shape)


def _row(x: Value, k: Any, axis: int = 0) -> Value:
    return build.read(x, build.along(x.shape, axis, Span(k)))


def _fold(ufunc: np.ufunc, x: Value, axes: tuple[int, ...], start: Value | None, mask: Value | None) -> Value:
    rows, masks, skip = _rows(x, axes), mask and _rows(mask, axes), int(start is None)

    def step(k: Value, total: Value) -> list[Value]:
        following = RULES[ufunc](total, _row(rows, build.total(k, skip)))
        return [build.select(_row(masks, k), following, total) if masks else following]

    first = _row(rows, 0) if start is None else build.broadcast(start, rows.shape[1:])
    return build.loop(build.total(rows.shape[0], -skip), [first], step)[0]


def _arithmetic(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extremum(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _logic(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return reduce(ufunc, a, axis, bool, out, keepdims, None, where)


total = implements(np.sum, method="sum")(functools.partial(_arithmetic, np.add))
product = implements(np.prod, method="prod")(functools.partial(_arithmetic, np.multiply))
implements(np.max, np.amax, method="max")(functools.partial(_extremum, np.maximum))
implements(np.min, np.amin, method="min")(functools.partial(_extremum, np.minimum))
implements(np.all, method="all")(functools.partial(_logic, np.logical_and))
implements(np.any, method="any")(functools.partial(_logic, np.logical_or))


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(as_array(a, BOOL), axis, keepdims=keepdims)


def _position_of(ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    original = as_array(a)
    a = ravel(original) if axis is None or not original.ndim else original
    k, x = axis_from(axis or 0, a.ndim), a.read()
    best = stretch(value_of(reduce(ufunc, a, k, keepdims=True)), x.shape)
    wins = build.either(build.eq(x, best), build.ne(x, x))
    first = build.reduce(ops.MIN, build.select(wins, build.iota(x.shape, k), np.iinfo(INDEX).max), [k])
    return _finish(first, original, reduced_axes(original, axis), out, keepdims)


implements(np.argmax, method="argmax")(functools.partial(_position_of, np.maximum))
implements(np.argmin, method="argmin")(functools.partial(_position_of, np.minimum))


@implements(np.ufunc.reduceat)
def _reduce_at(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    a, starts = as_array(array), value_of(as_array(indices), INDEX)
    axis = axis_from(axis, a.ndim)
    x, size = build.move_axis(value_of(a, running_dtype(ufunc, a, dtype, out)), axis, 0), as_value(a.extents[axis])
    require(build.both(build.le(0, starts), build.lt(starts, size)), IndexError, "index out-of-bounds in reduceat")
    bounds = build.concatenate([starts, build.broadcast(size, (1,))])

    def step(k: Value, result: Value) -> list[Value]:
        start, stop = _row(bounds, k), _row(bounds, build.total(k, 1))
        run = build.read(x, build.along(x.shape, 0, Span(start, build.greatest(build.sub(stop, start), 1), 1)))
        return [build.update(result, _fold(ufunc, run, (0,), None, None), build.along(result.shape, 0, Span(k)))]

    (result,) = build.loop(starts.shape[0], [build.zeros(Type(x.dtype, (*starts.shape, *x.shape[1:])))], step)
    return deliver(build.move_axis(result, 0, axis), out, casting="unsafe")
