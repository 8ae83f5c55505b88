"""Lists and tuples under an index that is known only at run time."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import GROWING, Extent, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.trace.concrete import dependence, settled
from zymase.trace.containers import adopt, cell_of, changing
from zymase.trace.context import Remedy, Retrace, Site, trace
from zymase.trace.flow.branches import choose
from zymase.trace.lists import GrowingList, Rows, plain, rows_of
from zymase.trace.operands import as_array, dtype_of, index_of, is_scalar, python_type, value_of
from zymase.trace.python.iteration import items_of
from zymase.trace.values import Base, Scalar, Traced, python_int, scalar

_LONGEST_UNROLLED_LOOKUP = 8
_LONGEST_CHOICE = 32

# A Python number keeps its value in an array of these, and so does its NumPy twin.
_WIDE = tuple(map(np.dtype, (bool, int, float, complex)))


def _is_wide_number(x: Any) -> bool:
    return is_scalar(x) and dtype_of(x) in _WIDE


def _is_table(items: Any) -> bool:
    """Tell whether a sequence holds numbers of one type, so that it can be indexed as an array."""
    return all(map(is_scalar, items)) and len({(dtype_of(x), python_type(x)) for x in items}) == 1


def _varies(key: Any) -> bool:
    """Tell whether an index changes within a run, or with the data."""
    if not isinstance(key, Traced):
        return False
    depends = dependence(key.read())
    return bool(depends.sites or depends.on_data)


def _rows(array: Value, site: Site, *, python: bool) -> Rows:
    row = Type(array.dtype, array.shape[1:])
    grown = build.emit(ops.APPEND, build.zeros(Type(row.dtype, (GROWING, *row.shape))), array)
    return Rows(Base(grown), row, array.shape[0], python, site)


def repeated(sequence: Any, count: Any) -> Any:
    """Do `sequence * count`. `[0.0] * n` is made as an array if an earlier attempt has indexed it as one."""
    active, site = trace(), trace().site(("repeat", trace().builder.position))
    if rows := rows_of(sequence):
        rows.cannot("be repeated").refuse()
    if type(sequence) is not list or len(sequence) != 1 or not _is_wide_number(sequence[0]):
        return adopt(sequence * operator.index(count))
    if active.uses(site, Remedy.STATIC):
        return adopt(sequence * operator.index(count))
    if active.uses(site, Remedy.ROLL) or _varies(count):
        array = build.broadcast(value_of(sequence[0]), (build.greatest(settled(index_of(count)), 0),))
        return adopt([_rows(array, site, python=bool(python_type(sequence[0])))])
    items = adopt(sequence * operator.index(count))
    cell_of(items).origin = site
    return items


def _roll_from_the_start(items: Any) -> None:
    cell = trace().objects.get(id(items))
    if cell and cell.origin and not trace().uses(cell.origin, Remedy.ROLL):
        trace().hints.remedies.add((cell.origin, Remedy.ROLL))
        raise Retrace


def _position(key: Any, length: Extent) -> Extent:
    return build.position(index_of(key), length, 0)


def get_item(sequence: Any, key: Any) -> Any:
    if rows := rows_of(sequence):
        if not isinstance(key, slice):
            return rows.item(_position(key, rows.length))
        return adopt([rows.holding(rows.stored()[key].read())])
    if not isinstance(key, Scalar):
        return adopt(sequence[key])
    if _varies(key):
        _roll_from_the_start(sequence)
    on_data = dependence(key.value).on_data
    if _is_table(sequence) and (on_data or len(sequence) > _LONGEST_UNROLLED_LOOKUP):
        return scalar(as_array(sequence)[python_int(index_of(key))].read(), python=bool(python_type(sequence[0])))
    if on_data and 0 < len(sequence) <= _LONGEST_CHOICE:
        return _chosen(sequence, as_value(_position(key, len(sequence))), 0)
    return sequence[key]


def _chosen(sequence: Any, position: Value, first: int) -> Any:
    if first == len(sequence) - 1:
        return sequence[first]
    found = scalar(build.eq(position, first), python=True)
    site = trace().site(("item", trace().builder.position, first))
    return choose(site, found, lambda: sequence[first], lambda: _chosen(sequence, position, first + 1))


def pop(owner: list[Any] | GrowingList, key: Any = -1, /) -> Any:
    items = plain(owner)
    with changing(items):
        if not (rows := rows_of(items)):
            return items.pop(key)
        position = _position(key, rows.length)
        items[0] = rows.without(position)
        return rows.item(position)


def set_item(owner: list[Any] | GrowingList, key: Any, value: Any) -> None:
    items, site = plain(owner), trace().site(("store", trace().builder.position))
    can_roll = _varies(key) and _is_wide_number(value) and not trace().uses(site, Remedy.STATIC)
    if can_roll and not rows_of(items):
        _roll_from_the_start(items)
    with changing(items):
        if can_roll and items and all(map(_is_wide_number, items)):
            items[:] = [_rows(value_of(items), site, python=all(map(python_type, items)))]
        if rows := rows_of(items):
            items[0] = _with_item(rows, key, value)
        else:
            items[key] = items_of(value) if isinstance(key, slice) else plain(value)


def _with_item(rows: Rows, key: Any, value: Any) -> Rows:
    if isinstance(key, slice) or rows.row.shape or not _is_wide_number(value) or rows.row.dtype not in _WIDE:
        rows.cannot("have its items replaced, except by single numbers; use an array").refuse()
    rows = rows.promoted(dtype_of(value), python=bool(python_type(value)))
    window = (Span(_position(key, rows.length)),)
    return replace(rows, base=Base(build.update(rows.base.value(), value_of(value, rows.row.dtype), window)))
