"""Binary search, and what rests on it: interpolation and counting in bins."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.build import add, both, either, eq, lt, ne, select
from zymase.ir.core import INDEX, Extent, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.trace import host
from zymase.trace.concrete import settled
from zymase.trace.context import refuse, require
from zymase.trace.operands import as_array, holds_traced, index_of, result_dtype, value_of, with_shape
from zymase.trace.table import implements
from zymase.trace.values import Array, array_or_scalar, new_array, packed_array

_DOUBLE = np.dtype(float)

_KEYS_AT_ONCE = 4096


def _vector(x: Any, name: str) -> Array:
    if as_array(x).ndim != 1:
        raise ValueError(f"{name} must be one-dimensional")
    return as_array(x)


def _precedes(a: Value, b: Value) -> Value:
    """Compare as a sort does, with NaN last."""
    return either(lt(a, b), both(ne(b, b), eq(a, a)))


def _halved(probe: Value, key: Value, low: Value, middle: Value, high: Value, *, right: bool) -> list[Value]:
    beyond = build.invert(_precedes(key, probe)) if right else _precedes(probe, key)
    return [select(beyond, add(middle, 1), low), select(beyond, high, middle)]


def _search(ordered: Value, key: Value, *, right: bool) -> Value:
    def halve(_: Value, go: Value, low: Value, high: Value) -> list[Value]:
        middle = build.apply(ops.SHIFT_RIGHT, add(low, high), 1)
        low, high = _halved(build.read(ordered, (Span(middle),)), key, low, middle, high, right=right)
        return [lt(low, high), low, high]

    size = as_value(ordered.shape[0])
    return build.loop(INDEX.itemsize * 8, [lt(0, size), as_value(0), size], halve, ops.WHILE)[1]


def _search_together(ordered: Value, keys: Value, *, right: bool) -> Value:
    """All keys take as many steps as the slowest could need, so that there is no branch to mispredict."""
    size = ordered.type.static_size or 0

    def halve(_: Value, low: Value, high: Value) -> list[Value]:
        middle = build.apply(ops.SHIFT_RIGHT, add(low, high), 1)
        probe = build.gather(ordered, [build.minimum(middle, size - 1)])
        low, high = _halved(probe, keys, low, middle, high, right=right)
        return [build.minimum(low, high), high]

    return build.loop(size.bit_length(), [build.full(Type(INDEX, keys.shape), end) for end in (0, size)], halve)[0]


def places(ordered: Value, keys: Value, *, right: bool) -> Value:
    """Find where each key would go in a sorted vector of its dtype."""
    if ordered.dtype.kind == "c":
        refuse("complex numbers cannot be searched for in compiled code; search their real parts")
    if not keys.shape:
        return _search(ordered, keys, right=right)
    flat, size = build.flatten(keys), ordered.shape[0]

    def one(k: Value, found: Value) -> list[Value]:
        return [build.update(found, _search(ordered, build.read(flat, (Span(k),)), right=right), (Span(k),))]

    def some(span: Span, found: Value) -> list[Value]:
        return [build.update(found, _search_together(ordered, build.read(flat, (span,)), right=right), (span,))]

    count, start = flat.shape[0], [build.zeros(Type(INDEX, flat.shape))]
    is_known = isinstance(size, int) and size > 0
    (found,) = build.in_chunks(count, _KEYS_AT_ONCE, start, some) if is_known else build.loop(count, start, one)
    return build.reshape(found, keys.shape)


@implements(np.searchsorted, method="searchsorted")
def search_sorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    a, v = _vector(a, "the sorted array"), as_array(v)
    if sorter is not None:
        a = a[new_array(with_shape(_vector(sorter, "sorter").read(), a.extents, "sorter.size must equal a.size"))]
    dtype = result_dtype(a, v)
    found = places(value_of(a, dtype), value_of(v, dtype), right=side == "right")
    return packed_array(found) if found.shape else array_or_scalar(found)


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins, side = _vector(bins, "bins"), "left" if right else "right"
    rising, falling = np.all(bins[:-1] <= bins[1:]), np.all(bins[:-1] >= bins[1:])
    require(value_of(rising | falling), ValueError, "bins must be monotonically increasing or decreasing")
    found = search_sorted(np.where(rising, bins, bins[::-1]), x, side)
    return np.where(rising, found, bins.shape[0] - found)[()]


def _interpolate(x: Value, xp: Value, fp: Value, left: Any, right: Any) -> Any:
    last = as_value(build.total(xp.shape[0], -1))
    low = build.maximum(build.sub(places(xp, x, right=True), 1), 0)
    high = build.minimum(add(low, 1), last)
    x0, x1, f0, f1 = (new_array(build.gather(v, [k])) for v in (xp, fp) for k in (low, high))
    at, slope = new_array(x), (f1 - f0) / (x1 - x0)
    # Beside an infinite value, the line may be defined from only one of its ends.
    inside: Any = slope * (at - x0) + f0
    for other in (np.where(at == x0, f0, slope * (at - x1) + f1), np.where(f0 == f1, f0, np.nan)):
        inside = np.where(np.isnan(inside), other, inside)
    first_x, last_x, first_f, last_f = (new_array(v)[k] for v in (xp, fp) for k in (0, -1))
    inside = np.where(at < first_x, first_f if left is None else left, np.where(at == last_x, last_f, inside))
    inside = np.where(at > last_x, last_f if right is None else right, inside)
    return np.where(np.isnan(at) & array_or_scalar(lt(0, last)), at, inside)[()]


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = as_array(x), _vector(xp, "xp"), _vector(fp, "fp")
    if result_dtype(x, xp).kind == "c":
        raise TypeError("Cannot cast the complex sample points of interp to float64")
    if fp.dtype.kind == "c":
        real, imag = (
            _interp(
                x, xp, part(fp), None if left is None else part(left), None if right is None else part(right), period
            )
            for part in (np.real, np.imag)
        )
        return array_or_scalar(build.apply(ops.COMPLEX, value_of(real), value_of(imag)))
    require(lt(0, xp.extents[0]), ValueError, "array of sample points is empty")
    x, xp = as_array(x, _DOUBLE), as_array(xp, _DOUBLE)
    fp = new_array(with_shape(value_of(fp, _DOUBLE), xp.extents, "fp and xp are not of the same length."))
    if period is not None:
        require(value_of(period != 0), ValueError, "period must be a non-zero value")
        order = np.argsort(xp % abs(period))
        x, xp, fp, left, right = x % abs(period), xp[order] % abs(period), fp[order], None, None
        xp = np.concatenate([xp[-1:] - abs(period), xp, xp[:1] + abs(period)])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    return _interpolate(value_of(x), xp.read(), fp.read(), left, right)


def _tally(bins: Value, weights: Value, count: Extent) -> Array:
    return new_array(build.scatter(build.zeros(Type(weights.dtype, (count,))), weights, [bins], ops.ADD))


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    x, least = _vector(x, "the array to count"), index_of(minlength)
    if x.dtype.kind not in "biu" or (weights is not None and as_array(weights).dtype.kind == "c"):
        raise TypeError("bincount needs integers to count, and real weights")
    bins = value_of(x, INDEX)
    require(build.le(0, bins), ValueError, "'list' argument must have no negative elements")
    require(build.le(0, least), ValueError, "'minlength' must not be negative")
    count = settled(build.greatest(build.maximum(add(build.reduce(ops.MAX, bins), 1), least), 0))
    if weights is None or bins.shape == (0,):
        return _tally(bins, build.full(bins.type, 1), count)
    amounts = value_of(_vector(weights, "weights"), _DOUBLE)
    return _tally(bins, with_shape(amounts, bins.shape, "The weights and list don't have the same length."), count)


def _even_edges(samples: Any, bins: int, span: Any) -> tuple[Any]:
    return (np.histogram_bin_edges(samples, bins, span),)


@implements(np.histogram_bin_edges)
def _bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    if isinstance(bins, str):
        refuse(f"bins={bins!r} is not supported; pass the number of bins, or their edges")
    if as_array(bins).ndim:
        edges = _vector(bins, "bins")
        require(value_of(~(edges[:-1] > edges[1:])), ValueError, "`bins` must increase monotonically, when an array")
        return edges
    a, bins = as_array(a), operator.index(bins)
    nothing = np.zeros(0, a.dtype)
    if range is not None and not holds_traced(range):
        return as_array(np.histogram_bin_edges(nothing, bins, range))
    # NumPy computes the edges, since a change in the last bit of one would move samples between bins.
    samples = a if range is None else nothing
    stand_in: Any = None if range is None else [np.asarray(k, result_dtype(a, end))[()] for k, end in enumerate(range)]
    like = np.histogram_bin_edges(nothing, bins, stand_in)
    return new_array(host.call(_even_edges, (samples, bins, range), {}, [Type(like.dtype, like.shape)])[0])


@implements(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a, edges = as_array(a), _bin_edges(a, bins, range)
    amounts = np.ones_like(a, INDEX) if weights is None else as_array(weights)
    if amounts.ndim != a.ndim:
        raise ValueError("weights should have the same shape as a.")
    # The samples below and above the edges get a bin each. The last edge belongs to the bin below it.
    found = search_sorted(edges, a.ravel(), "right")
    found = np.where(a.ravel() == edges[-1], edges.shape[0] - 1, found)
    flat = build.flatten(with_shape(value_of(amounts), a.extents, "weights should have the same shape as a."))
    tally: Any = _tally(value_of(found), flat, build.total(edges.extents[0], 1))
    counts = tally[1:-1].copy()
    if flat.dtype.kind in "fc" and as_array(bins).ndim:
        # Between given edges NumPy takes differences of a running total, which a NaN or an infinity spoils.
        counts = np.where(np.isfinite(tally.cumsum()[:-2]), counts, np.nan)
    return counts / (edges[1:] - edges[:-1]).astype(float) / counts.sum() if density else counts, edges
