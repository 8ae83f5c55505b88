"""The diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Extent, Type, as_value
from zymase.trace import operands
from zymase.trace.concrete import settled
from zymase.trace.library.creation import diagonal_offsets
from zymase.trace.library.indexing import assigned_value, cycled
from zymase.trace.library.shapes import move_axis, ravel
from zymase.trace.operands import (
    as_array,
    index_of,
    stretch,
    with_shape,
)
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array
from zymase.trace.views import unit_moves


def _diagonal(a: Array, offset: Extent) -> Array:
    """Return a view of the diagonal of the last two axes."""
    *lead, rows, columns = a.extents
    top, left = build.greatest(build.total((-1, offset)), 0), build.greatest(offset, 0)
    size = build.greatest(build.least(build.difference(rows, top), build.difference(columns, left)), 0)
    moves = [*unit_moves(a.ndim)[:-2], (*[0] * len(lead), 1, 1)]
    return a.skewed((*[0] * len(lead), top, left), moves, (*lead, size))


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return replace(_diagonal(move_axis(a, (axis1, axis2), (-2, -1)), settled(index_of(offset))), writable=False)


@implements(np.diag)
def _diag(v: Any, k: Any = 0) -> Array:
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return diagonal(v, k)
    offset = operator.index(k)
    size = build.total(v.extents[0], abs(offset))
    matrix = packed_array(build.zeros(Type(v.dtype, (size, size))))
    view = _diagonal(matrix, offset)
    view.write(build.read(v.read(), ops.whole(view.extents)))
    return matrix


implements(np.diagflat)(lambda v, k=0: _diag(ravel(v), k))


@implements(np.fill_diagonal)
def _fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2:
        with_shape(a.read(), a.extents[:1] * a.ndim, "All dimensions of input must be of equal length")
    view = a.skewed([0] * a.ndim, [(1,) * a.ndim], (build.least(*a.extents[:2]),))
    value = assigned_value(val, a.dtype)
    view.write(cycled(value, view.extents) if value.shape else stretch(value, view.extents))


def _triangle(m: Any, k: Any = 0, *, upper: bool) -> Array:
    m = as_array(m)
    if not m.ndim:
        raise TypeError("a triangle needs an array with at least one axis")
    shape = m.extents if m.ndim > 1 else m.extents * 2
    pair = diagonal_offsets(shape[-2:]), as_value(index_of(k))
    kept = build.le(*pair[:: -1 if upper else 1])
    return new_array(
        build.select(stretch(kept, shape), stretch(m.read(), shape), 0), operands.plain_layout(m, shape=shape)
    )


implements(np.triu)(lambda m, k=0: _triangle(m, k, upper=True))
implements(np.tril)(lambda m, k=0: _triangle(m, k, upper=False))
