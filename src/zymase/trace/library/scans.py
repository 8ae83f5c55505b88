"""Running totals, products and extrema."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Extent, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.trace.library.elementwise import RULES
from zymase.trace.library.reductions import running_dtype
from zymase.trace.library.shapes import ravel
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import as_array, axis_from, plain_layout, value_of
from zymase.trace.table import implements

_LEAST_SCANNED_BY_ROWS = 2**16


def _scan(ufunc: np.ufunc, x: Value, axis: int) -> Value:
    """A large array is not walked a whole column at a time, which would miss the cache on every element."""
    size, length = x.type.static_size or 0, x.shape[axis]
    by_rows = 0 < axis == x.rank - 1 and size >= _LEAST_SCANNED_BY_ROWS and isinstance(length, int)
    source = build.reshape(x, (build.product(x.shape[:-1]), length)) if by_rows else x

    def along(start: Value, *row: Value) -> list[Value]:
        def window(k: Extent) -> ops.Window:
            return (*map(Span, row), Span(k)) if row else build.along(x.shape, axis, Span(k))

        def step(k: Value, result: Value, running: Value) -> list[Value]:
            running = RULES[ufunc](running, build.read(source, window(build.total(k, 1))))
            return [build.update(result, running, window(build.total(k, 1))), running]

        return [build.loop(build.total(length, -1), [start, build.read(source, window(0))], step)[0]]

    if not by_rows:
        return along(x)[0]
    return build.reshape(build.loop(source.shape[0], [source], lambda i, result: along(result, i))[0], x.shape)


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    a = as_array(array)
    (out,) = out if isinstance(out, tuple) else (out,)
    x, axis = value_of(a, running_dtype(ufunc, a, dtype, out)), axis_from(axis, a.ndim)

    (result,) = build.branch(build.lt(1, as_value(x.shape[axis])), lambda: [_scan(ufunc, x, axis)], lambda: [x])
    return deliver(result, out, layout=plain_layout(a), casting="unsafe")


def _cumulative(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(ufunc, ravel(a) if axis is None or not as_array(a).ndim else a, axis or 0, dtype, out)


running_total = implements(np.cumsum, method="cumsum")(functools.partial(_cumulative, np.add))
running_product = implements(np.cumprod, method="cumprod")(functools.partial(_cumulative, np.multiply))


def _standard_cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Any:
    if axis is None and as_array(x).ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    if not include_initial:
        return _cumulative(ufunc, x, axis, dtype, out)
    totals = _cumulative(ufunc, x, axis, dtype).read()
    axis = axis_from(axis or 0, totals.rank)
    first = build.full(Type(totals.dtype, (*totals.shape[:axis], 1, *totals.shape[axis + 1 :])), ufunc.identity)
    return deliver(build.concatenate([first, totals], axis), out, casting="unsafe")


implements(np.cumulative_sum)(functools.partial(_standard_cumulative, np.add))
implements(np.cumulative_prod)(functools.partial(_standard_cumulative, np.multiply))
