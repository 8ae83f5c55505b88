"""Differences, integrals, convolutions and polynomials of sampled values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.builder import current
from zymase.ir.core import BOOL, INDEX, Extent, Type, Value
from zymase.ir.ops import Span
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import along, fresh, repeated, xp
from zymase.trace.library.shapes import at_least, broadcast_to, concatenate, move_axis, ravel
from zymase.trace.operands import (
    as_array,
    axes_from,
    axis_from,
    common_shape,
    dtype_of,
    index_of,
    is_single,
    result_dtype,
    value_of,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import (
    Array,
    array_or_scalar,
    new_array,
    python_int,
)


def _end_piece(a: Array, axis: int, piece: Any) -> Any:
    return broadcast_to(piece, (*a.shape[:axis], 1, *a.shape[axis + 1 :])) if is_single(piece) else piece


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise ValueError("order must be non-negative")
    a = as_array(a)
    axis = axis_from(axis, a.ndim)
    if prepend is not None or append is not None:
        a = concatenate([_end_piece(a, axis, x) for x in (prepend, a, append) if x is not None], axis)
    for _ in range(n):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


@implements(np.ediff1d)
def _flat_diff(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    a = ravel(ary)
    return concatenate([x for x in (to_begin, a[1:] - a[:-1], to_end) if x is not None], None, dtype=a.dtype)


def _parabola_slope(f: Sequence[Any], before: Any, after: Any, offset: Any) -> Any:
    """Return the slope of the parabola through three points, at `offset` from the middle one."""
    left, right = (f[1] - f[0]) / before, (f[2] - f[1]) / after
    return (left * after + right * before + 2 * offset * (right - left)) / (before + after)


def _slopes(f: Array, spacing: Any, edge_order: int) -> Any:
    """Differentiate along the first axis."""
    enough = build.lt(edge_order, f.extents[0])
    require(enough, ValueError, "Shape of array too small to calculate a numerical gradient")
    if is_single(spacing):
        first = second = penultimate = last = spacing
        inner = (f[2:] - f[:-2]) / (2.0 * spacing)
    else:
        x = as_array(spacing, np.result_type(dtype_of(spacing), 1.0))
        if x.ndim != 1:
            raise ValueError("distances must be either scalars or 1d")
        with_shape(x.read(), f.extents[:1], "when 1d, distances must match the length of the corresponding dimension")
        gaps = _diff(x).arranged([0, *[None] * (f.ndim - 1)])
        first, second, penultimate, last = gaps[:1], gaps[1:2], gaps[-2:-1], gaps[-1:]
        inner = _parabola_slope([f[:-2], f[1:-1], f[2:]], gaps[:-1], gaps[1:], 0)
    if edge_order == 1:
        start, end = (f[1:2] - f[:1]) / first, (f[-1:] - f[-2:-1]) / last
    else:
        start = _parabola_slope([f[None, k] for k in (0, 1, 2)], first, second, -first)
        end = _parabola_slope([f[None, k] for k in (-3, -2, -1)], penultimate, last, last)
    return new_array(with_shape(concatenate([start, inner, end], dtype=f.dtype).read(), f.extents))


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = as_array(f, np.result_type(dtype_of(f), 1.0))
    axes = axes_from(axis, f.ndim)
    spacings = varargs or (1.0,)
    spacings = spacings * len(axes) if len(spacings) == 1 and is_single(spacings[0]) else spacings
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order not in (1, 2):
        raise ValueError("'edge_order' greater than 2 not supported")
    results = tuple(
        fresh(move_axis(_slopes(move_axis(f, k, 0), spacing, edge_order), 0, k), f)
        for k, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_array(y)
    k = axis_from(axis, y.ndim)
    if x is not None:
        x = as_array(x)
        dx = _diff(x.arranged([0, *[None] * (y.ndim - 1 - k)]), axis=0) if x.ndim == 1 else _diff(x, axis=axis)
    return (dx * (along(y, k, slice(1, None)) + along(y, k, slice(-1))) / 2.0).sum(axis)


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    dtype = result_dtype(as_array(p), period)
    if dtype.kind != "f":
        refuse("np.unwrap is supported on real floats only; cast with .astype(float)")
    result = move_axis(xp.array(p, dtype), axis, 0)
    jumps, half = _diff(result, axis=0), period / 2
    wrapped = (jumps + half) % period - half
    corrections = xp.where((wrapped == -half) & (jumps > 0), half, wrapped) - jumps
    result[1:] += xp.where(abs(jumps) < (half if discont is None else discont), 0, corrections).cumsum(0)
    return move_axis(result, 0, axis)


# Convolution


def _convolved(a: Value, v: Value, start: Extent, size: Extent) -> Value:
    """Return a stretch of the full convolution, as a sum of shifted copies of the longer operand."""
    a, v = (v, a) if current().ranges.at_most(a.shape[0], v.shape[0], 1) else (a, v)

    def step(k: Extent, total: Value) -> Value:
        shift = build.difference(k, start)
        low, high = build.greatest(shift, 0), build.least(size, build.total(a.shape[0], shift))
        count = build.greatest(build.difference(high, low), 0)
        part = build.read(a, (Span(build.difference(low, shift), count, 1),))
        return build.accumulate(total, build.mul(part, build.read(v, (Span(k),))), (Span(low, count, 1),))

    return repeated(v.shape[0], build.zeros(Type(a.dtype, (size,))), step)


def _convolve(correlating: bool, a: Any, v: Any, mode: str) -> Array:
    a, v = at_least(1, a), at_least(1, v)
    if a.ndim > 1 or v.ndim > 1:
        raise ValueError("object too deep for desired array")
    (n,), (m,), dtype = a.extents, v.extents, result_dtype(a, v)
    shorter, longer = build.least(n, m), build.greatest(n, m)
    require(build.lt(0, shorter), ValueError, "the arrays cannot be empty")
    overlap = python_int(shorter) - 1
    # Where the middle falls between two elements, a correlation with a longer kernel rounds the other way.
    middle = (overlap + (correlating and python_int(n) < python_int(m))) // 2
    stretches = {"full": (0, overlap), "same": (middle, 0), "valid": (overlap, -overlap)}
    if mode not in stretches:
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    start, extra = map(index_of, stretches[mode])
    wide = INDEX if dtype == BOOL else np.dtype(np.float32) if dtype == np.float16 else dtype
    kernel = v[::-1].conj() if correlating else v
    result = _convolved(value_of(a, wide), value_of(kernel, wide), start, build.greatest(build.total(longer, extra), 0))
    return new_array(build.convert(result, dtype))


implements(np.convolve)(lambda a, v, mode="full": _convolve(False, a, v, mode))
implements(np.correlate)(lambda a, v, mode="valid": _convolve(True, a, v, mode))


# Polynomials, with the highest power first


def _coefficients(p: Any) -> Array:
    if as_array(p).ndim != 1:
        refuse("the coefficients of a polynomial must be a vector")
    return as_array(p)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    p, x = as_array(p), as_array(x)

    def step(k: Extent, total: Value) -> Value:
        return value_of(new_array(total) * x + p[python_int(k)])

    first = build.zeros(Type(result_dtype(p, x), common_shape(p.extents[1:], x.extents)))
    return array_or_scalar(repeated(p.extents[0], first, step))


@implements(np.polynomial.polynomial.polyval)
def _ascending_polyval(x: Any, c: Any) -> Any:
    c = at_least(1, as_array(c, np.result_type(dtype_of(c), 1.0)))
    x = as_array(x, result_dtype(x, c))
    return _polyval(c[::-1].arranged([*range(c.ndim), *[None] * x.ndim]), x)


@implements(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    p = _coefficients(p)
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    for _ in range(m):
        p = p[:-1] * xp.arange(p.shape[0] - 1, 0, -1)
    return p


@implements(np.polyint)
def _polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    p = _coefficients(p)
    for constant in broadcast_to(0.0 if k is None else k, m):
        p = xp.append(p / xp.arange(p.shape[0], 0, -1), constant)
    return p


def _combine_polynomials(combine: Any, a1: Any, a2: Any) -> Any:
    a, b = _coefficients(at_least(1, a1)), _coefficients(at_least(1, a2))
    size = python_int(build.greatest(a.extents[0], b.extents[0]))
    return combine(*(xp.pad(p, (size - p.shape[0], 0)) for p in (a, b)))


implements(np.polyadd)(functools.partial(_combine_polynomials, operator.add))
implements(np.polysub)(functools.partial(_combine_polynomials, operator.sub))
