"""Differences and integrals of sampled values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import BOOL
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import along, fresh, xp
from zymase.trace.library.joining import concatenate
from zymase.trace.library.shapes import broadcast_to, move_axis, ravel
from zymase.trace.operands import (
    as_array,
    axes_from,
    axis_from,
    dtype_of,
    is_single,
    result_dtype,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array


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
    return concatenate([as_array(x) for x in (to_begin, a[1:] - a[:-1], to_end) if x is not None], None, dtype=a.dtype)


def _parabola_slope(f: Sequence[Any], before: Any, after: Any, offset: Any) -> Any:
    """Return the slope of the parabola through three points, at `offset` from the middle one."""
    first, last = (2 * offset - after) / before, (2 * offset + before) / after
    return (first * f[0] - (first + last) * f[1] + last * f[2]) / (before + after)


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
        # With even gaps the middle point has no weight, and NumPy leaves it out even if it is not finite.
        middle = xp.where((gaps == first).all() & ~xp.isfinite(f[1:-1]), 0, f[1:-1])
        inner = _parabola_slope([f[:-2], middle, f[2:]], gaps[:-1], gaps[1:], 0)
    if edge_order == 1:
        start, end = (f[1:2] - f[:1]) / first, (f[-1:] - f[-2:-1]) / last
    else:
        start = _parabola_slope([f[None, k] for k in (0, 1, 2)], first, second, -1.0 * first)
        end = _parabola_slope([f[None, k] for k in (-3, -2, -1)], penultimate, last, last)
    return new_array(with_shape(concatenate([start, inner, end], dtype=f.dtype).read(), f.extents))


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if dtype_of(f) == BOOL:
        raise TypeError("booleans cannot be subtracted, so they have no gradient")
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
    jumps, half = _diff(move_axis(p, axis, 0), axis=0), period / 2
    wrapped = (jumps + half) % period - half
    corrections = xp.where((wrapped == -half) & (jumps > 0), half, wrapped) - jumps
    result[1:] += xp.where(abs(jumps) < (half if discont is None else discont), 0, corrections).cumsum(0)
    return move_axis(result, 0, axis)
