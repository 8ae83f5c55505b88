"""Inner, outer and matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Value
from zymase.trace import layout as layouts
from zymase.trace.library.composing import summing_dtype
from zymase.trace.library.diagonals import diagonal
from zymase.trace.library.shapes import expand_dims, move_axis, ravel
from zymase.trace.library.ufuncs import deliver, loop_dtypes
from zymase.trace.operands import (
    as_array,
    axes_from,
    common_shape,
    is_scalar,
    plain_layout,
    result_dtype,
    stack,
    stretch,
    value_of,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array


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
    wide = summing_dtype(a.dtype)
    return build.convert(build.matmul(build.convert(a, wide), build.convert(b, wide)), a.dtype)


def contract(a: Value, b: Value, a_axes: Sequence[int], b_axes: Sequence[int]) -> Value:
    """Sum the products over pairs of axes. The other axes of `a` come first in the result."""
    a_free, b_free = ops.other_axes(a.rank, a_axes), ops.other_axes(b.rank, b_axes)
    a, b = build.transpose(a, [*a_free, *a_axes]), build.transpose(b, [*b_axes, *b_free])
    rows, inner, columns = a.shape[: len(a_free)], a.shape[len(a_free) :], b.shape[len(b_axes) :]
    b = with_shape(b, inner + columns)
    if not (rows or columns) and a.dtype == summing_dtype(a.dtype):
        return build.reduce(ops.ADD, build.mul(a, b))
    m, k, n = map(build.product, (rows, inner, columns))
    return build.reshape(multiply_stacks(build.reshape(a, (m, k)), build.reshape(b, (k, n))), rows + columns)


def _deliver(result: Value, out: Any = None) -> Any:
    return deliver(result, out, layout=layouts.packed(result.shape))


@implements(np.matmul)
def _matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    x1, x2 = as_array(x1), as_array(x2)
    a, b = map(value_of, (x1, x2), loop_dtypes(np.matmul, [x1, x2], dtype, casting))
    if not (a.rank and b.rank):
        raise ValueError("matmul: an operand does not have enough dimensions")
    if b.rank <= 2 or a.rank == 1:
        result = contract(a, b, [a.rank - 1], [max(b.rank - 2, 0)])
    else:
        batch = common_shape(a.shape[:-2], b.shape[:-2])
        result = multiply_stacks(stretch(a, batch + a.shape[-2:]), stretch(b, batch + b.shape[-2:]))
    stacks = [x for x in (x1, x2) if x.ndim > 2]
    return deliver(result, out, layout=plain_layout(*stacks, shape=result.shape), casting=casting)


@implements(np.vecdot)
def _vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, keepdims: bool = False, dtype: Any = None) -> Any:
    a, b = move_axis(x1, axis, -1), move_axis(x2, axis, -1)
    kind = loop_dtypes(np.vecdot, [a, b], dtype)[0]
    x, y = value_of(a, kind), value_of(b, kind)
    products = new_array(build.conj(x)) * new_array(with_shape(y, (*y.shape[:-1], x.shape[-1])))
    result = as_array(products.sum(-1, kind))
    return deliver((expand_dims(result, axis) if keepdims else result).read(), out)


@implements(np.matvec)
def _matvec(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    return deliver(_matmul(x1, as_array(x2)[..., :, None], dtype=dtype)[..., :, 0].read(), out)


@implements(np.vecmat)
def _vecmat(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    return deliver(_matmul(as_array(x1).conj()[..., None, :], x2, dtype=dtype).squeeze(-2).read(), out)


@implements(np.dot, method="dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    x, y = _promoted(a, b)
    if isinstance(out, Array) and x.rank and y.rank and (out.dtype, out.ndim) != (x.dtype, x.rank + y.rank - 2):
        raise ValueError("output array is not acceptable: it must have the dtype and the dimensions of the result")
    if not (x.rank and y.rank):
        return deliver(value_of(as_array(a) * as_array(b)), out)
    return _deliver(contract(x, y, [x.rank - 1], [max(y.rank - 2, 0)]), out)


@implements(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    x, y = _promoted(a, b)
    return _deliver(contract(x, y, [x.rank - 1], [y.rank - 1])) if x.rank and y.rank else _dot(a, b)


@implements(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    return _dot(ravel(a).conj(), ravel(b))


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = _promoted(a, b)
    left, right = (list(range(-int(axes), 0)), list(range(int(axes)))) if is_scalar(axes) else axes
    left, right = axes_from(left, x.rank), axes_from(right, y.rank)
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return as_array(_deliver(contract(x, y, left, right)))


@implements(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(ravel(a)[:, None], ravel(b), out=out)


@implements(np.trace, method="trace")
def _trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        return a * b
    rank = max(a.ndim, b.ndim)
    left, right = ([*[None] * (rank - x.ndim), *range(x.ndim)] for x in (a, b))
    products = a.arranged([n for k in left for n in (k, None)]) * b.arranged([n for k in right for n in (None, k)])
    shape = tuple(build.product(products.extents[2 * k : 2 * k + 2]) for k in range(rank))
    return new_array(build.reshape(products.read(), shape), plain_layout(a, b, shape=shape))


@implements(np.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = move_axis(a, axisa, -1), move_axis(b, axisb, -1)
    # Versions of NumPy differ on vectors of length two.
    is_planar = not np.cross(np.zeros(a.shape[-1]), np.zeros(b.shape[-1])).ndim
    x, y = ([v[..., k] if k < v.shape[-1] else np.zeros((), v.dtype) for k in range(3)] for v in (a, b))
    parts = [value_of(x[k - 2] * y[k - 1] - x[k - 1] * y[k - 2]) for k in range(3)]
    return packed_array(parts[2]) if is_planar else move_axis(packed_array(stack(parts, parts[0].rank)), -1, axisc)
