"""Products of a sparse matrix with a dense array or a number, and the other methods that keep its pattern."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, Extent, Type, Value
from zymase.ir.ops import Span
from zymase.trace.context import refuse, require
from zymase.trace.library.scipy.sparse.building import sparse_product
from zymase.trace.library.scipy.sparse.formats import MALFORMED, changed, entries, method, shape_of, summed
from zymase.trace.operands import as_array, axis_from, is_scalar, result_dtype, value_of, with_shape
from zymase.trace.table import dispatch, implements, refused
from zymase.trace.values import new_array, python_int

_TRANSPOSED_FORMATS = {"csr": "csc", "csc": "csr", "coo": "coo", "dia": "dia"}


def _row(x: Value, k: Extent) -> ops.Window:
    return build.along(x.shape, 0, Span(k))


def _compressed_product(matrix: Any, data: Value, x: Value, zeros: Value) -> Value:
    starts, indices, by_rows = matrix.indptr.read(), matrix.indices.read(), matrix.format == "csr"
    lines, across = (zeros.shape[0], x.shape[0])[:: 1 if by_rows else -1]
    starts = with_shape(starts, (build.total(lines, 1),), MALFORMED)
    stored = build.least(data.shape[0], indices.shape[0])

    def line(i: Value, result: Value) -> list[Value]:
        first, last = (build.convert(build.read(starts, (Span(build.total(i, k)),)), INDEX) for k in (0, 1))
        require(build.both(build.le(0, first), build.le(last, stored)), ValueError, MALFORMED)

        def entry(k: Value, total: Value) -> list[Value]:
            place = (Span(build.add(first, k)),)
            j = build.convert(build.read(indices, place), INDEX)
            require(build.both(build.le(0, j), build.lt(j, across)), ValueError, MALFORMED)
            term = build.mul(build.read(data, place), build.read(x, _row(x, j if by_rows else i)))
            return [build.add(total, term) if by_rows else build.accumulate(total, term, _row(total, j))]

        start = build.zeros(Type(x.dtype, x.shape[1:])) if by_rows else result
        (total,) = build.loop(build.sub(last, first), [start], entry)
        return [build.update(result, total, _row(result, i)) if by_rows else total]

    return build.loop(lines, [zeros], line)[0]


def _coordinate_product(matrix: Any, data: Value, x: Value, zeros: Value) -> Value:
    rows, columns, _ = entries(matrix)
    picked = build.gather(x, [columns])
    return build.scatter(zeros, build.mul(build.broadcast(data, picked.shape, [0]), picked), [rows], ops.ADD)


def _diagonal_product(matrix: Any, data: Value, x: Value, zeros: Value) -> Value:
    offsets = with_shape(value_of(matrix.offsets, INDEX), data.shape[:1], MALFORMED)
    width = build.least(data.shape[1], x.shape[0])

    def diagonal(k: Value, result: Value) -> list[Value]:
        offset = build.read(offsets, (Span(k),))
        first = build.least(build.greatest(offset, 0), width)
        size = build.greatest(build.difference(build.least(build.total(zeros.shape[0], offset), width), first), 0)
        columns, rows = (
            Span(first, size, 1),
            Span(build.least(build.greatest(build.neg(offset), 0), zeros.shape[0]), size, 1),
        )
        part = build.read(x, build.along(x.shape, 0, columns))
        term = build.mul(build.broadcast(build.read(data, (Span(k), columns)), part.shape, [0]), part)
        return [build.accumulate(result, term, build.along(zeros.shape, 0, rows))]

    return build.loop(offsets.shape[0], [zeros], diagonal)[0]


_PRODUCTS = {
    "csr": _compressed_product,
    "csc": _compressed_product,
    "coo": _coordinate_product,
    "dia": _diagonal_product,
}


def _dense(other: Any) -> Any:
    if scipy.sparse.issparse(other) or as_array(other).ndim > 2:
        refuse("a sparse matrix can be multiplied only by a dense vector or matrix in compiled code")
    if not as_array(other).ndim:
        raise ValueError("Scalar operands are not allowed, use '*' instead")
    return as_array(other)


@method("__matmul__")
def _product(matrix: Any, /, other: Any) -> Any:
    if scipy.sparse.issparse(other):
        return sparse_product(matrix, other)
    (rows, columns), other = shape_of(matrix), _dense(other)
    dtype = result_dtype(matrix.data, other)
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
    data, x = (value_of(y, INDEX if dtype == BOOL else dtype) for y in (matrix.data, other))
    x = with_shape(x, (columns, *x.shape[1:]), "matmul: dimension mismatch")
    zeros = build.zeros(Type(x.dtype, (rows, *x.shape[1:])))
    return new_array(build.convert(_PRODUCTS[matrix.format](matrix, data, x, zeros), dtype))


@method("__rmatmul__")
def _reflected_product(matrix: Any, /, other: Any) -> Any:
    return _product(_transpose(matrix), _dense(other).T).T


@method("transpose")
def _transpose(matrix: Any, /, axes: Any = None, copy: Any = False) -> Any:
    rows, columns = shape_of(matrix)
    if axes not in (None, (1, 0)):
        raise ValueError("a sparse matrix can only swap its two axes")
    fields: dict[str, Any] = {"_shape": (python_int(columns), python_int(rows))}
    if matrix.format == "coo":
        fields.update(coords=matrix.coords[::-1], has_canonical_format=False)
    if matrix.format == "dia":
        # Each diagonal is stored by column, so it slides by its offset.
        sources = dispatch(np.arange, python_int(rows)) + matrix.offsets[:, None]
        stored = (sources >= 0) & (sources < matrix.data.shape[1])
        moved = matrix.data[dispatch(np.arange, matrix.offsets.shape[0])[:, None], np.where(stored, sources, 0)]
        fields.update(data=np.where(stored, moved, np.zeros((), moved.dtype)), offsets=-matrix.offsets)
    cls = getattr(scipy.sparse, _TRANSPOSED_FORMATS[matrix.format] + type(matrix).__name__[3:])
    return changed(matrix, cls, copy=bool(copy), **fields)


@method("toarray")
def _to_array(matrix: Any, /) -> Any:
    rows, columns, data = entries(matrix)
    return summed(shape_of(matrix), data, rows, columns)


implements(scipy.sparse.csr_array.todense)(_to_array)
refused(scipy.sparse.spmatrix.todense, reason="todense() gives an np.matrix, which is not supported; use .toarray()")


@method("diagonal")
def _diagonal(matrix: Any, /, k: Any = 0) -> Any:
    (rows, columns, data), (height, width), k = entries(matrix), shape_of(matrix), operator.index(k)
    size = build.greatest(build.least(build.total(height, min(k, 0)), build.total(width, -max(k, 0))), 0)
    # What is off the diagonal goes to one more place, which is then cut off.
    places = build.select(build.eq(build.add(rows, k), columns), build.minimum(rows, columns), size)
    return summed((build.total(size, 1),), data, places)[:-1].copy()


@method("sum")
def _sum(matrix: Any, /, axis: Any = None) -> Any:
    (*places, data), shape = entries(matrix), shape_of(matrix)
    total = new_array(data).sum()
    if axis is None:
        return total
    if isinstance(matrix, scipy.sparse.spmatrix):
        refuse("the sum along an axis of a sparse matrix is an np.matrix, which is not supported; use a sparse array")
    kept = 1 - axis_from(axis, 2)
    return summed((shape[kept],), build.convert(data, total.dtype), places[kept])


def _with_data(matrix: Any, data: Any) -> Any:
    shape_of(matrix)
    return changed(matrix, type(matrix), copy=True, data=data)


def _number(x: Any) -> Any:
    if scipy.sparse.issparse(x) or as_array(x).ndim:
        refuse("a sparse array can be scaled only by a number in compiled code; use @ for a matrix product")
    return x


def _scaled(matrix: Any, factor: Any) -> Any:
    return _with_data(matrix, matrix.data * _number(factor))


@method("__truediv__")
def _divided(matrix: Any, /, other: Any) -> Any:
    dtype = (scipy.sparse.eye_array(1, dtype=matrix.data.dtype, format="csr") / 2).dtype
    return _with_data(matrix, matrix.data.astype(dtype) * (1.0 / _number(other)))


def _times(product: Callable[[Any, Any], Any], matrix: Any, other: Any) -> Any:
    """For the matrix classes, and for them alone, `*` is the matrix product."""
    is_product = isinstance(matrix, scipy.sparse.spmatrix) and not is_scalar(other)
    return product(matrix, other) if is_product else _scaled(matrix, other)


method("__mul__")(lambda matrix, /, other: _times(_product, matrix, other))
method("__rmul__")(lambda matrix, /, other: _times(_reflected_product, matrix, other))
method("dot")(lambda matrix, /, other: _scaled(matrix, other) if is_scalar(other) else _product(matrix, other))
method("__neg__")(lambda matrix, /: _with_data(matrix, -matrix.data))
