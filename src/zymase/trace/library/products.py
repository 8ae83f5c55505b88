"""Inner, outer and matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, Value
from zymase.trace import layout as layouts
from zymase.trace.library.shapes import diagonal, ravel
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import (
    as_array,
    axes_from,
    common_shape,
    is_scalar,
    result_dtype,
    stretch,
    value_of,
    with_shape,
)
from zymase.trace.table import implements


def _promoted(a: Any, b: Any) -> tuple[Value, Value]:
    a, b = as_array(a), as_array(b)
    dtype = result_dtype(a, b)
    return value_of(a, dtype), value_of(b, dtype)


def multiply_stacks(a: Value, b: Value) -> Value:
    """Multiply stacks of matrices that have one dtype and one batch shape."""
    if all(isinstance(n, int) for n in (a.shape[-1], b.shape[-2])) and a.shape[-1] != b.shape[-2]:
        raise ValueError(f"shapes are not aligned for a product: {a.shape[-1]} is not {b.shape[-2]}")
    if isinstance(b.shape[-2], int):
        a = with_shape(a, (*a.shape[:-1], b.shape[-2]))
    b = with_shape(b, (*b.shape[:-2], a.shape[-1], b.shape[-1]))
    if a.dtype in (BOOL, np.float16):
        wide = INDEX if a.dtype == BOOL else np.float32
        return build.convert(build.matmul(build.convert(a, wide), build.convert(b, wide)), a.dtype)
    return build.matmul(a, b)


def contract(a: Value, b: Value, a_axes: Sequence[int], b_axes: Sequence[int]) -> Value:
    """Sum the products over pairs of axes. The other axes of `a` come first in the result."""
    a_free, b_free = ops.other_axes(a.rank, a_axes), ops.other_axes(b.rank, b_axes)
    a, b = build.transpose(a, [*a_free, *a_axes]), build.transpose(b, [*b_axes, *b_free])
    rows, inner, columns = a.shape[: len(a_free)], a.shape[len(a_free) :], b.shape[len(b_axes) :]
    b = with_shape(b, inner + columns)
    if not (rows or columns) and a.dtype not in (BOOL, np.float16):
        return build.reduce(ops.ADD, build.mul(a, b))
    m, k, n = map(build.product, (rows, inner, columns))
    return build.reshape(multiply_stacks(build.reshape(a, (m, k)), build.reshape(b, (k, n))), rows + columns)


def _deliver(result: Value, out: Any = None) -> Any:
    return deliver(result, out, layout=layouts.packed(result.shape))


@implements(np.matmul, np.linalg.matmul)
def _matmul(x1: Any, x2: Any, /, out: Any = None) -> Any:
    a, b = _promoted(x1, x2)
    if not (a.rank and b.rank):
        raise ValueError("matmul: an operand does not have enough dimensions")
    if a.rank == 1 or b.rank <= 2:
        return _deliver(contract(a, b, [a.rank - 1], [max(b.rank - 2, 0)]), out)
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    return deliver(multiply_stacks(stretch(a, batch + a.shape[-2:]), stretch(b, batch + b.shape[-2:])), out)


@implements(np.dot, method="dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    x, y = _promoted(a, b)
    if not (x.rank and y.rank):
        return np.multiply(as_array(a), as_array(b), out=out)
    return _deliver(contract(x, y, [x.rank - 1], [max(y.rank - 2, 0)]), out)


@implements(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    x, y = _promoted(a, b)
    return _deliver(contract(x, y, [x.rank - 1], [y.rank - 1])) if x.rank and y.rank else _dot(a, b)


@implements(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    return _dot(ravel(a).conj(), ravel(b))


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = _promoted(a, b)
    left, right = (list(range(-int(axes), 0)), list(range(int(axes)))) if is_scalar(axes) else axes
    left, right = axes_from(left, x.rank), axes_from(right, y.rank)
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return as_array(_deliver(contract(x, y, left, right)))


@implements(np.outer, np.linalg.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(ravel(a)[:, None], ravel(b), out=out)


@implements(np.trace, method="trace")
def _trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)
