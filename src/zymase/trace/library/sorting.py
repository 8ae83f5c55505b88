"""Sorting and partitioning. NumPy's own routines do the work, so that ties fall as they would in NumPy."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.core import OpDef, Value
from zymase.trace.context import require
from zymase.trace.operands import as_array, axis_from, is_scalar, layout_after, with_shape
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array


def _arrange(definition: OpDef, a: Any, axis: Any, kind: str, ranks: Any = None) -> Array:
    a = as_array(a)
    if axis is None or (definition is ops.ARGSORT and not a.ndim):
        a, axis = a.ravel(), 0 if axis is None else axis
    axis = axis_from(axis, a.ndim)
    if ranks is not None:
        ranks = tuple(map(operator.index, [ranks] if is_scalar(ranks) else ranks))
        for rank in ranks if 0 not in a.extents else ():
            size = a.extents[axis]
            require(build.lt(max(rank, ~rank), size), ValueError, f"kth(={rank}) out of bounds ({{}})", size)
    arranged = build.move_axis(
        build.emit(definition, build.move_axis(a.read(), axis, -1), kind=kind, ranks=ranks), -1, axis
    )
    return packed_array(arranged) if definition is ops.ARGSORT else new_array(arranged, layout_after(a))


def _algorithm(kind: Any, order: Any, stable: Any) -> str:
    np.sort(np.zeros(0), 0, kind, order, stable=stable)  # NumPy raises for the keywords that it would not take.
    return kind or ("stable" if stable else "quicksort")


@implements(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Array:
    return _arrange(ops.SORT, a, axis, _algorithm(kind, order, stable))


@implements(np.argsort, method="argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Array:
    return _arrange(ops.ARGSORT, a, axis, _algorithm(kind, order, stable))


@implements(method="sort")
def _sort_in_place(a: Array, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
    a.write(_sort(a, operator.index(axis), kind, order, stable=stable).read())


@implements(np.partition)
def _partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Array:
    np.partition(np.zeros(1), 0, 0, kind, order)
    return _arrange(ops.SORT, a, axis, kind, kth)


@implements(np.argpartition, method="argpartition")
def _argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Array:
    np.partition(np.zeros(1), 0, 0, kind, order)
    return _arrange(ops.ARGSORT, a, axis, kind, kth)


@implements(method="partition")
def _partition_in_place(a: Array, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> None:
    a.write(_partition(a, kth, operator.index(axis), kind, order).read())


@implements(np.lexsort)
def _lexsort(keys: Any, axis: Any = -1) -> Array:
    arrays = [as_array(key) for key in keys]
    if not arrays or any(key.ndim != arrays[0].ndim for key in arrays):
        raise (ValueError if arrays else TypeError)("lexsort needs one or more keys, all of the same shape")
    axis = axis_from(axis, arrays[0].ndim)
    first, *others = (build.move_axis(with_shape(key.read(), arrays[0].extents), axis, -1) for key in arrays)
    order: Value = stacks.argsort(first)
    for key in others:
        order = stacks.take(order, stacks.argsort(stacks.take(key, order)))
    return packed_array(build.move_axis(order, -1, axis))
