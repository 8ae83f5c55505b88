"""Evenly spaced numbers, grids of coordinates, and arrays of indices."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, DType, Extent, Type, as_value
from zymase.trace.concrete import settled
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import xp
from zymase.trace.library.creation import optional_dtype
from zymase.trace.library.indexing import count_of, to_integer
from zymase.trace.library.joining import concatenate
from zymase.trace.library.shapes import at_least, move_axis
from zymase.trace.operands import (
    as_array,
    broadcast,
    check_device,
    checked_dtype,
    dtype_of,
    index_of,
    is_single,
    operand,
    result_dtype,
    shape_from,
    stack,
    value_of,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, Traced, new_array, packed_array, python_int


@implements(np.arange)
def _arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Any:
    check_device(device)
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    step = 1 if step is None else step
    kind = np.result_type(INDEX, *map(dtype_of, (start, stop, step)))
    if kind == INDEX:
        return as_array(_counting(index_of(start), index_of(stop), settled(index_of(step))), optional_dtype(dtype))
    if not any(isinstance(x, Traced) for x in (start, stop, step)):
        return as_array(np.arange(start, stop, step, dtype=dtype))
    if kind.kind == "c":
        refuse("np.arange is not supported on traced complex numbers")
    # NumPy finds the length and the first two elements in the arguments' own types, and only then casts.
    require(value_of(step != 0), ZeroDivisionError, "division by zero")
    ratio = build.apply(ops.CEIL, value_of((stop - start) / step, kind))
    require(build.lt(build.absolute(ratio), 2.0**62), ValueError, "arange: cannot compute length")
    kind = kind if dtype is None else checked_dtype(dtype)
    first, second = value_of(start, kind), value_of(start + step, kind)
    counts = build.convert(build.iota((settled(build.greatest(build.convert(ratio, INDEX), 0)),)), kind)
    return new_array(build.add(first, build.mul(counts, build.sub(second, first))))


def _counting(start: Extent, stop: Extent, step: Extent) -> Array:
    require(build.ne(as_value(step), 0), ZeroDivisionError, "division by zero")
    if isinstance(step, int) and step:
        count = count_of(start, stop, step)
    else:
        count = build.neg(build.apply(ops.FLOOR_DIV, as_value(build.difference(start, stop)), step))
    counts = build.iota((settled(build.greatest(count, 0)),))
    return new_array(counts if (start, step) == (0, 1) else build.add(build.mul(counts, step), start))


@implements(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    check_device(device)
    (count,), kind = shape_from(num), result_dtype(start, stop, 1.0)
    start, stop = as_array(start, kind), as_array(stop, kind)
    gap, parts = stop - start, python_int(build.total(count, -bool(endpoint)))
    counts = new_array(build.iota((count,))).arranged([0, *[None] * gap.ndim])
    step = gap / np.maximum(parts, 1).astype(kind)
    values = counts.astype(kind) * step + start
    if endpoint:
        values = xp.where((counts == parts) & (parts > 0), stop, values)
    values = move_axis(values, 0, axis)
    if dtype is not None:
        values = (xp.floor(values) if np.dtype(dtype).kind in "iu" else values).astype(dtype)
    if not retstep:
        return values
    return values, np.nan if isinstance(parts, int) and parts <= 0 else xp.where(parts > 0, step, np.nan)[()]


@implements(np.logspace)
def _logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Array:
    if not is_single(base):
        refuse("np.logspace is supported with one base only; raise the bases to the powers in np.linspace")
    return as_array(xp.power(base, _linspace(start, stop, num, endpoint, axis=axis)), optional_dtype(dtype))


@implements(np.geomspace)
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Array:
    kind = np.result_type(dtype_of(start), dtype_of(stop), float, dtype)
    start, stop = as_array(start, kind), as_array(stop, kind)
    require(value_of((start != 0) & (stop != 0)), ValueError, "Geometric sequence cannot include zero")
    sign = xp.sign(start)
    values = sign * _logspace(xp.log10(start / sign), xp.log10(stop / sign), num, endpoint)
    if endpoint:
        values[-1:] = stop
    values[:1] = start
    return as_array(move_axis(values, 0, axis), optional_dtype(dtype))


# Grids


def _spread(vectors: Sequence[Array], places: Sequence[int] | None = None) -> list[Array]:
    """Lay each vector along an axis of its own."""
    axes = range(len(vectors))
    return [
        v.arranged([0 if k == place else None for k in axes]) for v, place in zip(vectors, places or axes, strict=True)
    ]


@implements(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    places = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else None
    grids = _spread([xp.reshape(x, -1) for x in xi], places)
    grids = grids if sparse else xp.broadcast_arrays(*grids)
    sequence: Any = type(np.meshgrid(0, copy=copy, sparse=sparse))  # A list or a tuple, by version.
    return sequence(packed_array(x.read()) if copy else x for x in grids)


def _dense(vectors: Sequence[Array], dtype: DType) -> Array:
    grids = broadcast(*(value_of(x, dtype) for x in _spread(vectors))) if vectors else []
    return packed_array(stack(grids) if grids else build.zeros(Type(dtype, (0,))))


@implements(np.indices)
def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    vectors = [_arange(n, dtype=dtype) for n in map(python_int, shape_from(dimensions))]
    return tuple(_spread(vectors)) if sparse else _dense(vectors, checked_dtype(dtype))


@implements(np.ix_)
def _open_mesh(*args: Any) -> tuple[Array, ...]:
    vectors = [xp.zeros(0, INDEX) if isinstance(x, list | tuple) and not x else as_array(x) for x in args]
    if any(v.ndim != 1 for v in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(_spread([xp.flatnonzero(v) if v.dtype == BOOL else v for v in vectors]))


def _range_parts(key: slice) -> tuple[Any, Any, Any]:
    return 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step


def _point_count(step: Any) -> Any:
    """Return the number of points that an imaginary step asks for, and None for any other step."""
    return to_integer(abs(step)) if dtype_of(step).kind == "c" else None


def _range_of(key: slice) -> Any:
    start, stop, step = _range_parts(key)
    count = _point_count(step)
    return _arange(start, stop, step) if count is None else _linspace(start, stop, count)


def _grid_axis(key: slice, dtype: DType) -> Any:
    start, stop, step = _range_parts(key)
    count = _point_count(step)
    if count is not None:
        return _linspace(start, stop, count, dtype=dtype)
    if dtype.kind == "i":
        return _arange(start, stop, step, dtype)
    return _arange(to_integer(xp.ceil((stop - start) / step)), dtype=dtype) * step + start


@implements((type(np.mgrid), "__getitem__"), (type(np.ogrid), "__getitem__"))
def _grid(grid: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return _range_of(key)
    numbers = [abs(x) if dtype_of(x).kind == "c" else x for item in key for x in _range_parts(item)]
    dtype = result_dtype(0, *numbers)
    vectors = [_grid_axis(item, dtype) for item in key]
    return tuple(_spread(vectors)) if grid.sparse else _dense(vectors, dtype)


@implements((type(np.r_), "__getitem__"), (type(np.c_), "__getitem__"))
def _joined_ranges(joiner: Any, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        refuse("a string in np.r_ or np.c_ is not supported; use np.concatenate or np.stack")
    parts = [_range_of(item) if isinstance(item, slice) else operand(item) for item in items]
    dtype = result_dtype(*parts)
    arrays = [at_least(1, as_array(x, dtype)) for x in parts]
    return concatenate(arrays if joiner is np.r_ else [x[:, None] if x.ndim == 1 else x for x in arrays], joiner.axis)


@implements((type(np.s_), "__getitem__"))
def _index_expression(maker: Any, key: Any) -> Any:
    return (key,) if maker.maketuple and not isinstance(key, tuple) else key


@implements(np.vander)
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Array:
    x = as_array(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    factors = xp.where(_arange(x.shape[0] if N is None else N) > 0, x[:, None], 1)
    powers = factors.cumprod(1, np.promote_types(x.dtype, INDEX))
    return packed_array((powers if increasing else powers[:, ::-1]).read())


# Indices of parts of a matrix

implements(np.tril_indices)(lambda n, k=0, m=None: xp.nonzero(xp.tri(n, m, k, bool)))
implements(np.triu_indices)(lambda n, k=0, m=None: xp.nonzero(~xp.tri(n, m, k - 1, bool)))
implements(np.diag_indices)(lambda n, ndim=2: (_arange(n),) * ndim)


def _triangle_of(indices: Any, arr: Any, k: Any = 0) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return indices(arr.shape[0], k, arr.shape[1])


implements(np.tril_indices_from)(functools.partial(_triangle_of, xp.tril_indices))
implements(np.triu_indices_from)(functools.partial(_triangle_of, xp.triu_indices))


@implements(np.diag_indices_from)
def _diagonal_of(arr: Any) -> Any:
    if arr.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    with_shape(arr.read(), arr.extents[:1] * arr.ndim, "All dimensions of input must be of equal length")
    return xp.diag_indices(arr.shape[0], arr.ndim)
