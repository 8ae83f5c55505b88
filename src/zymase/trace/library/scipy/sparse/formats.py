"""Reads the entries of a sparse matrix, and stores entries as one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, Shape, Type, Value, as_value
from zymase.trace.concrete import known
from zymase.trace.containers import map_leaves
from zymase.trace.context import refuse
from zymase.trace.library.composing import xp
from zymase.trace.library.indexing import checked_positions, true_positions
from zymase.trace.library.searching import places
from zymase.trace.operands import as_array, index_of, shape_from, value_of, with_shape
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array, python_int

CLASSES = [
    getattr(scipy.sparse, f"{name}_{kind}") for name in ("csr", "csc", "coo", "dia") for kind in ("array", "matrix")
]
MALFORMED = "the indices of this sparse matrix do not fit its shape and its data"


def method(name: str) -> Callable[[Any], Any]:
    return implements(*(getattr(cls, name) for cls in CLASSES if hasattr(cls, name)))


def shape_of(matrix: Any) -> Shape:
    if type(matrix) not in CLASSES or len(matrix.shape) != 2:
        refuse(f"this {type(matrix).__name__} is not supported; pass a two-dimensional one after .tocsr()")
    return shape_from(matrix.shape)


def changed(matrix: Any, cls: type, *, copy: bool, **fields: Any) -> Any:
    result: Any = object.__new__(cls)
    fields = vars(matrix) | fields
    vars(result).update(map_leaves(lambda x: x.copy() if isinstance(x, Array) else x, fields) if copy else fields)
    return result


def entries(matrix: Any) -> tuple[Value, Value, Value]:
    """Return the row, the column and the value of each stored entry. Repeats add up."""
    shape, data = shape_of(matrix), matrix.data.read()
    if matrix.format == "dia":
        columns = build.iota(data.shape, 1)
        offsets = with_shape(value_of(matrix.offsets, INDEX), data.shape[:1], MALFORMED)
        rows = build.sub(columns, build.broadcast(offsets, data.shape, [0]))
        inside = build.both(build.both(build.le(0, rows), build.lt(rows, shape[0])), build.lt(columns, shape[1]))
        stored = true_positions(inside)  # The rest is padding, at the ends of the diagonals.
        rows, columns, data = (build.gather(x, stored) for x in (rows, columns, data))
        coordinates = [rows, columns]
    elif matrix.format == "coo":
        coordinates = [x.read() for x in matrix.coords]
    else:
        lines = build.sub(places(value_of(matrix.indptr, INDEX), build.iota(data.shape), right=True), 1)
        coordinates = [lines, matrix.indices.read()][:: 1 if matrix.format == "csr" else -1]
    rows, columns = (
        checked_positions(with_shape(x, data.shape, MALFORMED), shape[axis], axis) for axis, x in enumerate(coordinates)
    )
    return rows, columns, data


def plain_if_known(*indices: Value) -> list[Any]:
    """Give NumPy's own arrays for a pattern that is constant, so that the work on it is done once, while tracing."""
    found = list(map(known, indices))
    return list(map(new_array, indices)) if any(x is None for x in found) else found


def made(cls: type, shape: Shape, **fields: Any) -> Any:
    return changed(cls((1, 1)), cls, copy=False, _shape=tuple(map(python_int, shape)), **fields)


def assembled(cls: type, shape: Shape, rows: Value, columns: Value, data: Value, index_dtype: Any = np.int32) -> Any:
    """Store some entries, and add up those that repeat. A zero is stored too, as it may have a derivative."""
    format, (i, j, height, width) = cls.__name__[:3], plain_if_known(rows, columns, *map(as_value, shape))
    if format == "coo":
        coords = tuple(xp.array(x, index_dtype) for x in (i, j))
        return made(cls, shape, coords=coords, data=new_array(data), has_canonical_format=False)
    if format == "dia":
        offsets, diagonals = np.unique(j - i, return_inverse=True)
        stored = summed((index_of(offsets.shape[0]), shape[1]), data, value_of(diagonals), columns)
        return made(cls, shape, offsets=as_array(offsets, np.dtype(np.int32)), data=packed_array(stored.read()))
    lines, along, count, across = (i, j, shape[0], width) if format == "csr" else (j, i, shape[1], height)
    keys, slots = np.unique(lines * across + along, return_inverse=True)
    numbers = (
        xp.arange(python_int(count) + 1)
        if isinstance(keys, Array)
        else np.arange(operator.index(python_int(count)) + 1)
    )
    starts, indices = (
        as_array(x, np.dtype(index_dtype)) for x in (np.searchsorted(keys, numbers * across), keys % across)
    )
    return made(cls, shape, indptr=starts, indices=indices, data=summed(indices.extents, data, value_of(slots)))


def summed(shape: Shape, data: Value, *positions: Value) -> Any:
    combine = ops.OR if data.dtype == BOOL else ops.ADD
    return new_array(build.scatter(build.zeros(Type(data.dtype, shape)), data, positions, combine))
