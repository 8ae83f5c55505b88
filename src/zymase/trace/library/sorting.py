"""Sorting and partitioning. NumPy's own routines do the work, so that ties fall as they would in NumPy."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.core import OpDef, Value
from zymase.trace.context import require
from zymase.trace.library.composing import UNSET
from zymase.trace.operands import as_array, axis_from, is_scalar, layout_after, with_shape
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, packed_array


def _arrange(definition: OpDef, a: Any, axis: Any, kind: str, ranks: Any = None, *, descending: bool = False) -> Array:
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
        build.emit(definition, build.move_axis(a.read(), axis, -1), kind=kind, ranks=ranks, descending=descending),
        -1,
        axis,
    )
    return packed_array(arranged) if definition is ops.ARGSORT else new_array(arranged, layout_after(a))


def _sorted(
    definition: OpDef,
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = UNSET,
) -> Array:
    newer: dict[str, Any] = {} if descending is UNSET else {"descending": descending}
    np.sort(np.zeros(0), 0, kind, order, stable=stable, **newer)  # NumPy raises for what it would not take.
    return _arrange(
        definition, a, axis, kind or ("stable" if stable else "quicksort"), descending=bool(newer.get("descending"))
    )


def _partitioned(
    definition: OpDef, a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> Array:
    np.partition(np.zeros(1), 0, 0, kind, order)
    return _arrange(definition, a, axis, kind, kth)


def _in_place(arrange: Callable[..., Array], a: Array, *args: Any, **kwargs: Any) -> None:
    arranged = arrange(ops.SORT, a, *args, **kwargs)
    if arranged.ndim != a.ndim:
        raise TypeError("an array cannot be sorted in place with axis=None")
    a.write(arranged.read())


implements(np.sort)(functools.partial(_sorted, ops.SORT))
implements(np.argsort, method="argsort")(functools.partial(_sorted, ops.ARGSORT))
implements(method="sort")(functools.partial(_in_place, _sorted))
implements(np.partition)(functools.partial(_partitioned, ops.SORT))
implements(np.argpartition, method="argpartition")(functools.partial(_partitioned, ops.ARGSORT))
implements(method="partition")(functools.partial(_in_place, _partitioned))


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
