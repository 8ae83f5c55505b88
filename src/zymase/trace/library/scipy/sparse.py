"""Products of a sparse matrix with a dense array.

A sparse matrix is a plain object, so its index and data arrays are traced like any other fields. Here are
the methods that would otherwise lead into SciPy's compiled code.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, Extent, Shape, Type, Value
from zymase.ir.ops import Span
from zymase.trace.containers import map_leaves
from zymase.trace.context import refuse, require
from zymase.trace.library.indexing import checked_positions
from zymase.trace.library.searching import places
from zymase.trace.operands import as_array, is_scalar, result_dtype, shape_from, value_of, with_shape
from zymase.trace.python import pure
from zymase.trace.table import REFUSED, dispatch, implements, name_of
from zymase.trace.values import Array, new_array, python_int

_TRANSPOSED_FORMATS = {"csr": "csc", "csc": "csr", "coo": "coo", "dia": "dia"}
_CLASSES = [getattr(scipy.sparse, f"{name}_{kind}") for name in _TRANSPOSED_FORMATS for kind in ("array", "matrix")]
_MALFORMED = "the indices of this sparse matrix do not fit its shape and its data"


def _members(*names: str) -> list[Any]:
    return [getattr(cls, name) for cls in _CLASSES for name in names if hasattr(cls, name)]


def _method(name: str) -> Callable[[Any], Any]:
    return implements(*_members(name))


def _shape(matrix: Any) -> Shape:
    if type(matrix) not in _CLASSES or len(matrix.shape) != 2:
        refuse(f"this {type(matrix).__name__} is not supported; pass a two-dimensional one after .tocsr()")
    return shape_from(matrix.shape)


def _changed(matrix: Any, cls: type, *, copy: bool, **fields: Any) -> Any:
    result: Any = object.__new__(cls)
    fields = vars(matrix) | fields
    vars(result).update(map_leaves(lambda x: x.copy() if isinstance(x, Array) else x, fields) if copy else fields)
    return result


def _row(x: Value, k: Extent) -> ops.Window:
    return build.along(x.shape, 0, Span(k))


def _compressed_product(matrix: Any, data: Value, x: Value, zeros: Value) -> Value:
    starts, indices, by_rows = matrix.indptr.read(), matrix.indices.read(), matrix.format == "csr"
    lines, across = (zeros.shape[0], x.shape[0])[:: 1 if by_rows else -1]
    starts = with_shape(starts, (build.total(lines, 1),), _MALFORMED)
    stored = build.least(data.shape[0], indices.shape[0])

    def line(i: Value, result: Value) -> list[Value]:
        first, last = (build.convert(build.read(starts, (Span(build.total(i, k)),)), INDEX) for k in (0, 1))
        require(build.both(build.le(0, first), build.le(last, stored)), ValueError, _MALFORMED)

        def entry(k: Value, total: Value) -> list[Value]:
            place = (Span(build.add(first, k)),)
            j = build.convert(build.read(indices, place), INDEX)
            require(build.both(build.le(0, j), build.lt(j, across)), ValueError, _MALFORMED)
            term = build.mul(build.read(data, place), build.read(x, _row(x, j if by_rows else i)))
            return [build.add(total, term) if by_rows else build.accumulate(total, term, _row(total, j))]

        start = build.zeros(Type(x.dtype, x.shape[1:])) if by_rows else result
        (total,) = build.loop(build.sub(last, first), [start], entry)
        return [build.update(result, total, _row(result, i)) if by_rows else total]

    return build.loop(lines, [zeros], line)[0]


def _entries(matrix: Any) -> tuple[Value, Value, Value]:
    """Return the row, the column and the value of each stored entry. Repeats add up."""
    shape, data = _shape(matrix), matrix.data.read()
    if matrix.format == "dia":
        # The padding at the ends of a diagonal becomes zeros in the first row and column.
        columns = build.iota(data.shape, 1)
        offsets = with_shape(value_of(matrix.offsets, INDEX), data.shape[:1], _MALFORMED)
        rows = build.sub(columns, build.broadcast(offsets, data.shape, [0]))
        inside = build.both(build.both(build.le(0, rows), build.lt(rows, shape[0])), build.lt(columns, shape[1]))
        rows, columns, data = (build.flatten(build.select(inside, x, 0)) for x in (rows, columns, data))
        coordinates = [rows, columns]
    elif matrix.format == "coo":
        coordinates = [x.read() for x in matrix.coords]
    else:
        lines = build.sub(places(value_of(matrix.indptr, INDEX), build.iota(data.shape), right=True), 1)
        coordinates = [lines, matrix.indices.read()][:: 1 if matrix.format == "csr" else -1]
    rows, columns = (
        checked_positions(with_shape(x, data.shape, _MALFORMED), shape[axis], axis)
        for axis, x in enumerate(coordinates)
    )
    return rows, columns, data


def _coordinate_product(matrix: Any, data: Value, x: Value, zeros: Value) -> Value:
    rows, columns, _ = _entries(matrix)
    picked = build.gather(x, [columns])
    return build.scatter(zeros, build.mul(build.broadcast(data, picked.shape, [0]), picked), [rows], ops.ADD)


def _diagonal_product(matrix: Any, data: Value, x: Value, zeros: Value) -> Value:
    offsets = with_shape(value_of(matrix.offsets, INDEX), data.shape[:1], _MALFORMED)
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


@_method("__matmul__")
def _product(matrix: Any, /, other: Any) -> Any:
    if scipy.sparse.issparse(other):
        return _on_constants(operator.matmul, matrix, other)
    (rows, columns), other = _shape(matrix), _dense(other)
    dtype = result_dtype(matrix.data, other)
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
    data, x = (value_of(y, INDEX if dtype == BOOL else dtype) for y in (matrix.data, other))
    x = with_shape(x, (columns, *x.shape[1:]), "matmul: dimension mismatch")
    zeros = build.zeros(Type(x.dtype, (rows, *x.shape[1:])))
    return new_array(build.convert(_PRODUCTS[matrix.format](matrix, data, x, zeros), dtype))


@_method("__rmatmul__")
def _reflected_product(matrix: Any, /, other: Any) -> Any:
    return _product(_transpose(matrix), _dense(other).T).T


@_method("transpose")
def _transpose(matrix: Any, /, axes: Any = None, copy: Any = False) -> Any:
    rows, columns = _shape(matrix)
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
    return _changed(matrix, cls, copy=bool(copy), **fields)


def _summed(shape: Shape, data: Value, *positions: Value) -> Any:
    combine = ops.OR if data.dtype == BOOL else ops.ADD
    return new_array(build.scatter(build.zeros(Type(data.dtype, shape)), data, positions, combine))


@_method("toarray")
def _to_array(matrix: Any, /) -> Any:
    rows, columns, data = _entries(matrix)
    return _summed(_shape(matrix), data, rows, columns)


@_method("diagonal")
def _diagonal(matrix: Any, /) -> Any:
    (rows, columns, data), size = _entries(matrix), build.least(*_shape(matrix))
    # What is off the diagonal goes to one more place, which is then cut off.
    return _summed((build.total(size, 1),), data, build.select(build.eq(rows, columns), rows, size))[:-1].copy()


def _with_data(matrix: Any, data: Any) -> Any:
    _shape(matrix)
    return _changed(matrix, type(matrix), copy=True, data=data)


def _number(x: Any) -> Any:
    if scipy.sparse.issparse(x) or as_array(x).ndim:
        refuse("a sparse array can be scaled only by a number in compiled code; use @ for a matrix product")
    return x


def _scaled(matrix: Any, factor: Any) -> Any:
    return _with_data(matrix, matrix.data * _number(factor))


@_method("__truediv__")
def _divided(matrix: Any, /, other: Any) -> Any:
    dtype = (scipy.sparse.eye_array(1, dtype=matrix.data.dtype, format="csr") / 2).dtype
    return _with_data(matrix, matrix.data.astype(dtype) * (1.0 / _number(other)))


def _times(product: Callable[[Any, Any], Any], matrix: Any, other: Any) -> Any:
    """For the matrix classes, and for them alone, `*` is the matrix product."""
    is_product = isinstance(matrix, scipy.sparse.spmatrix) and not is_scalar(other)
    return product(matrix, other) if is_product else _scaled(matrix, other)


_method("__mul__")(lambda matrix, /, other: _times(_product, matrix, other))
_method("__rmul__")(lambda matrix, /, other: _times(_reflected_product, matrix, other))
_method("dot")(lambda matrix, /, other: _scaled(matrix, other) if is_scalar(other) else _product(matrix, other))
_method("__neg__")(lambda matrix, /: _with_data(matrix, -matrix.data))


# Building a matrix is left to SciPy, while tracing.

_BUILDERS = "block_array block_diag bmat diags diags_array eye eye_array hstack identity kron kronsum spdiags vstack"
_REBUILDERS = "__add__ __radd__ __sub__ __rsub__ __pow__ __getitem__ multiply sum tocoo tocsc tocsr todia"


def _on_constants(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if pure.depends_on_data((args, kwargs)):
        advice = "compiled code can only multiply arrays by a sparse matrix, scale it or transpose it"
        refuse(f"{name_of(function)} needs constants, as {advice}; build the matrix beforehand")
    return pure.call(function, args, kwargs)


def _left_to_scipy() -> Iterator[Any]:
    yield from _CLASSES
    yield from (getattr(scipy.sparse, name) for name in _BUILDERS.split())
    for cls in (*_CLASSES, scipy.sparse.bsr_array, scipy.sparse.bsr_matrix):
        names = set(_REBUILDERS.split()) - {f"to{cls.__name__[:3]}"}
        yield from (getattr(cls, name) for name in names if hasattr(cls, name))


for _function in _left_to_scipy():
    REFUSED.add(_function)
    implements(_function)(functools.partial(_on_constants, _function))
