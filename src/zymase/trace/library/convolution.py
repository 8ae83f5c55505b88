"""Convolution and correlation, as sums of shifted copies."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Extent, Type, Value, as_extent, as_value
from zymase.ir.ops import Span
from zymase.trace.context import require
from zymase.trace.library.composing import repeated, summing_dtype
from zymase.trace.library.shapes import at_least
from zymase.trace.operands import (
    as_array,
    index_of,
    result_dtype,
    value_of,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, python_int
from zymase.trace.views import unravelled

_TAPS_IN_A_PASS = 12
_LEAST_CONVOLVED_IN_PASSES = 2048


def valid_correlation(a: Value, kernel: Value, multiply: ops.Elementwise = ops.MUL) -> Value:
    """Slide a kernel over an array of its rank, where it fits whole. Each pass adds several shifted copies."""
    shape = tuple(build.greatest(build.total(n, (-1, m), 1), 0) for n, m in zip(a.shape, kernel.shape, strict=True))

    def with_taps(first: Extent, count: int, total: Value) -> Value:
        for offset in range(count):
            tap = list(map(as_extent, unravelled(as_value(build.total(first, offset)), kernel.shape)))
            part = build.read(a, tuple(Span(k, n, 1) for k, n in zip(tap, shape, strict=True)))
            total = build.add(total, build.apply(multiply, build.read(kernel, tuple(map(Span, tap))), part))
        return total

    taps, zeros = build.product(kernel.shape), build.zeros(Type(a.dtype, shape))
    if not isinstance(taps, int):
        return repeated(taps, zeros, lambda k, total: with_taps(k, 1, total))
    passes, rest = divmod(taps, _TAPS_IN_A_PASS)
    start = with_taps(taps - rest, rest, zeros)
    return repeated(
        passes, start, lambda k, total: with_taps(build.total((_TAPS_IN_A_PASS, k)), _TAPS_IN_A_PASS, total)
    )


def _convolved(a: Value, v: Value, start: Extent, size: Extent) -> Value:
    """Return a stretch of the full convolution, which covers its valid part."""
    a, v = (v, a) if current().ranges.at_most(a.shape[0], v.shape[0], 1) else (a, v)
    n, m = a.shape[0], v.shape[0]
    if not (isinstance(n, int) and isinstance(m, int) and n >= max(4 * m, _LEAST_CONVOLVED_IN_PASSES)):
        return _shifted_copies(a, v, start, size)
    ends = (start, build.difference(m - 1, start)), (n, build.total(start, size, -n))
    head, tail = ([_shifted_copies(a, v, first, count)] if count else [] for first, count in ends)
    return build.concatenate([*head, valid_correlation(a, build.reverse(v, [0])), *tail])


def _shifted_copies(a: Value, v: Value, start: Extent, size: Extent) -> Value:
    """Return a stretch of the full convolution, as a sum of one shifted copy of `a` for each tap of `v`."""

    def step(k: Extent, total: Value) -> Value:
        shift = build.difference(k, start)
        low, high = build.greatest(shift, 0), build.least(size, build.total(a.shape[0], shift))
        count = build.greatest(build.difference(high, low), 0)
        part = build.read(a, (Span(build.difference(low, shift), count, 1),))
        return build.accumulate(total, build.mul(part, build.read(v, (Span(k),))), (Span(low, count, 1),))

    return repeated(v.shape[0], build.zeros(Type(a.dtype, (size,))), step)


def _convolve(correlating: bool, a: Any, v: Any, mode: str) -> Array:
    a, v = (as_array(x) if correlating else at_least(1, x) for x in (a, v))
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("both arrays must be one-dimensional")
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
    wide = summing_dtype(dtype)
    kernel = v[::-1].conj() if correlating else v
    result = _convolved(value_of(a, wide), value_of(kernel, wide), start, build.greatest(build.total(longer, extra), 0))
    return new_array(build.convert(result, dtype))


implements(np.convolve)(lambda a, v, mode="full": _convolve(False, a, v, mode))
implements(np.correlate)(lambda a, v, mode="valid": _convolve(True, a, v, mode))
