"""Arrays as sets. How many distinct elements there are is found at run time."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import INDEX
from zymase.trace import host
from zymase.trace.library.searching import search_sorted
from zymase.trace.operands import as_array, axis_from, result_dtype
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array

_MOST_DIRECT_COMPARISONS = 16


def _run_starts(ordered: Any, *, equal_nan: bool) -> Any:
    """Mark each item of a sorted array that differs from the one before it."""
    differs = ordered[1:] != ordered[:-1]
    if ordered.ndim > 1:
        differs = differs.any(axis=1)
    elif equal_nan:
        differs &= ~np.isnan(ordered[:-1])
    starts = np.ones_like(ordered, bool, shape=ordered.shape[:1])
    starts[1:] = differs
    return starts


def _in_hash_order(x: Any, equal_nan: bool) -> tuple[Any]:
    return (np.unique(x, equal_nan=equal_nan, sorted=False),)


@implements(np.unique)
def _unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    a: Any = as_array(ar)
    axis = None if axis is None else axis_from(axis, a.ndim)
    items = a.ravel() if axis is None else np.moveaxis(a, axis, 0)
    if items.ndim > 1:
        rows = new_array(build.reshape(items.read(), (items.extents[0], build.product(items.extents[1:]))))
        order = np.lexsort(rows.T[::-1]) if rows.extents[1] != 0 else new_array(build.iota(rows.extents[:1]))
        ordered = rows[order]
    else:
        order = np.argsort(items, kind="stable")
        ordered = items[order] if return_index or return_inverse else np.sort(items)
    starts = _run_starts(ordered, equal_nan=bool(equal_nan))
    (firsts,) = np.nonzero(starts)
    values = ordered[firsts] if items.ndim == 1 else np.moveaxis(items[order[firsts]], 0, axis or 0)
    extras = [order[firsts]] if return_index else []
    if return_inverse:
        inverse = np.zeros_like(order)
        inverse[order] = np.cumsum(starts, dtype=INDEX) - 1
        extras.append(inverse.reshape(a.shape) if axis is None else inverse)
    if return_counts:
        ends = np.full_like(firsts, items.shape[0])
        ends[:-1] = firsts[1:]
        extras.append(ends - firsts)
    if not sorted and not extras and items.ndim == 1 and a.dtype.kind != "f":
        # NumPy takes these from a hash table, in an order that only it knows.
        return new_array(host.call(_in_hash_order, (items, equal_nan), {}, [values.read().type])[0])
    return (values, *extras) if extras else values


def _named_unique(function: Any, wanted: tuple[bool, ...], x: Any, /) -> Any:
    return type(function([0]))(*_unique(x, *wanted, equal_nan=False))


implements(np.unique_all)(functools.partial(_named_unique, np.unique_all, (True, True, True)))
implements(np.unique_inverse)(functools.partial(_named_unique, np.unique_inverse, (False, True, False)))
implements(np.unique_counts)(functools.partial(_named_unique, np.unique_counts, (False, False, True)))
implements(np.unique_values)(lambda x, /: _unique(x, equal_nan=False, sorted=False))


@implements(np.isin)
def _isin(
    element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False, *, kind: Any = None
) -> Array:
    x, members = as_array(element), as_array(test_elements).ravel()
    np.isin(np.zeros(1, x.dtype), np.zeros(1, members.dtype), kind=kind)  # NumPy raises for a kind that does not suit.
    size, dtype = members.extents[0], result_dtype(x, members)
    few = isinstance(size, int) and size <= _MOST_DIRECT_COMPARISONS
    if few or dtype.kind == "c" or (dtype.kind == "f" and {x.dtype.kind, members.dtype.kind} == {"i", "u"}):
        found = np.any(x[..., None] == members, axis=-1)
    else:
        ordered = np.sort(members)
        found = (search_sorted(ordered, x) < search_sorted(ordered, x, "right")) & ~np.isnan(x)
    return as_array(~found if invert else found)


@implements(np.union1d)
def _union(ar1: Any, ar2: Any) -> Any:
    return _unique(np.concatenate([as_array(ar1), as_array(ar2)], axis=None))


@implements(np.intersect1d)
def _intersection(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    values = _unique(ar1)
    common = values[_isin(values, ar2)].astype(result_dtype(values, as_array(ar2)))
    if not return_indices:
        return common
    sides = (_unique(ar, return_index=True) for ar in (ar1, ar2))
    return common, *(firsts[search_sorted(distinct, common)] for distinct, firsts in sides)


@implements(np.setdiff1d)
def _difference(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = as_array(ar1).ravel() if assume_unique else _unique(ar1)
    return values[_isin(values, ar2, invert=True)]
