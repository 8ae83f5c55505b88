"""Lists, deques and tuples under an index or a length that is known only at run time."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import Extent, Type, as_value
from zymase.trace.concrete import dependence, settled
from zymase.trace.containers import adopt, cell_of, changing, owned
from zymase.trace.context import Remedy, Site, here, refuse, trace
from zymase.trace.flow.branches import branch, switch
from zymase.trace.flow.rows import RULE, as_rows, common_kind, kind_of_item, table_of, with_room_for
from zymase.trace.items import Field
from zymase.trace.lists import Rows, plain, rows_of
from zymase.trace.operands import as_array, dtype_of, index_of, is_scalar, python_type, value_of
from zymase.trace.python.iteration import items_of, long_table
from zymase.trace.python.optional import usable
from zymase.trace.values import Base, Scalar, Traced, python_int, scalar

_LONGEST_UNROLLED_LOOKUP = 8
_LONGEST_CHOICE = 32
_LEAST_POPPED = 64

# A Python number keeps its value in an array of these, and so does its NumPy twin.
_WIDE = tuple(map(np.dtype, (bool, int, float, complex)))


def _is_wide_number(x: Any) -> bool:
    return is_scalar(x) and dtype_of(x) in _WIDE


def _is_uniform(items: Any) -> bool:
    """Tell whether a sequence holds numbers of one type."""
    return all(map(is_scalar, items)) and len({(dtype_of(x), python_type(x)) for x in items}) == 1


def _varies(key: Any) -> bool:
    """Tell whether an index changes within a run, or with the data."""
    if not isinstance(key, Traced):
        return False
    depends = dependence(key.read())
    return bool(depends.sites or depends.on_data)


def is_from_data(key: Any) -> bool:
    return isinstance(key, Scalar) and dependence(key.value).on_data


def repeated(sequence: Any, count: Any) -> Any:
    """Do `sequence * count`. `[0.0] * n` is made as an array if an earlier attempt has indexed it as one."""
    active, site = trace(), here("repeat")
    if rows := rows_of(sequence):
        rows.cannot("be repeated").refuse()
    is_number = type(sequence) is list and len(sequence) == 1 and _is_wide_number(sequence[0])
    if not is_number or active.uses(site, Remedy.STATIC):
        return adopt(sequence * operator.index(count))
    if active.uses(site, Remedy.ROLL) or _varies(count):
        array = build.broadcast(value_of(sequence[0]), (build.greatest(settled(index_of(count)), 0),))
        kind = Field(Type(array.dtype), bool(python_type(sequence[0])))
        return adopt([Rows(Base(build.growable(array)), kind, array.shape[0], site)])
    items = adopt(sequence * operator.index(count))
    cell_of(items).origin = site
    return items


def _roll_from_the_start(items: Any) -> None:
    if (cell := owned(items)) and cell.origin:
        trace().try_next(cell.origin, (Remedy.ROLL,))


def put_rows(items: Any, rows: Rows) -> None:
    with changing(items):
        items.clear()
        items.append(rows)


def rolled(owner: Any, site: Site, *more: Any) -> Rows:
    """Make a list hold its items as rows, of a kind that suits some `more` too."""
    items = plain(owner)
    if not (rows := rows_of(items)):
        if (kind := common_kind(*map(kind_of_item, map(plain, (*items, *more))))) is None:
            refuse(f"the data decides where the items of this list go, so {RULE}")
        put_rows(items, rows := as_rows(list(items), kind, site))
    return rows


def _position(key: Any, length: Extent) -> Extent:
    return build.position(index_of(key), length, 0)


def get_item(sequence: Any, key: Any) -> Any:
    if rows := rows_of(sequence):
        if not isinstance(key, slice):
            return rows.item(_position(key, rows.length))
        return adopt([rows.holding(rows.stored()[key].read())])
    if not isinstance(key, Scalar):
        return adopt(sequence[key])
    if varies := _varies(key):
        _roll_from_the_start(sequence)
    on_data, length = is_from_data(key), len(sequence)
    if _is_uniform(sequence) and (on_data or length > _LONGEST_UNROLLED_LOOKUP):
        return scalar(as_array(list(sequence))[python_int(index_of(key))].read(), python=bool(python_type(sequence[0])))
    if varies and (rows := long_table(sequence, here("table"))):
        return rows.item(_position(key, length))
    if on_data and length > _LONGEST_CHOICE and (rows := _any_table(sequence)):
        return rows.item(_position(key, length))
    if on_data and length:
        return switch(here("item"), as_value(_position(key, length)), range(length), sequence.__getitem__)
    return sequence[key]


def _any_table(sequence: Any) -> Rows | None:
    kind = common_kind(*map(kind_of_item, sequence))
    if kind is None or kind.row.static_shape is None or trace().uses(site := here("table of any"), Remedy.STATIC):
        return None
    return table_of(sequence, kind, site)


def set_item(owner: Any, key: Any, value: Any) -> None:
    items, site = plain(owner), here("store")
    if not rows_of(items) and _varies(key) and _is_wide_number(value) and not trace().uses(site, Remedy.STATIC):
        _roll_from_the_start(items)
        if items and all(map(_is_wide_number, items)):
            rolled(items, site)
    rows = rows_of(items)
    if isinstance(key, slice):
        _set_slice(items, key, usable(value))
    elif rows:
        position = _position(key, rows.length)
        rows, row, sources = with_room_for(rows, usable(value))
        put_rows(items, rows.with_row(position, row, sources))
    elif items and is_from_data(key):
        switch(site, as_value(_position(key, len(items))), range(len(items)), lambda k: set_item(items, k, value))
    else:
        with changing(items):
            items[key] = plain(value)


def _set_slice(items: Any, key: slice, value: Any) -> None:
    is_whole = all(bound is None for bound in (key.start, key.stop, key.step))
    if (rows := rows_of(items)) and not is_whole:
        rows.cannot("have a part of it replaced; use an array").refuse()
    new = [rows] if is_whole and (rows := rows_of(value)) else items_of(value)
    with changing(items):
        items[key] = new


def _pop_first(items: Any, rows: Rows) -> None:
    """The items move up only once they are outnumbered by those that have left, so a queue takes linear time."""
    put_rows(items, rest := rows.without_first())
    is_sparse = scalar(build.lt(build.total(rest.length, _LEAST_POPPED), rest.first), python=True)
    branch(here("move up"), is_sparse, lambda: put_rows(items, rest.holding(rest.stored().read())))


def pop(owner: Any, key: Any = -1, /) -> Any:
    items = plain(owner)
    if rows := rolled(items, here("pop")) if items and is_from_data(key) else rows_of(items):
        position = _position(key, rows.length)
        item = rows.item(position)
        if isinstance(key, int) and key == 0:
            _pop_first(items, rows)
        else:
            put_rows(items, rows.without_last() if isinstance(key, int) and key == -1 else rows.without(position))
        return item
    item = items[key]
    with changing(items):
        del items[key]
    return item


def delete_item(owner: Any, key: Any) -> None:
    items = plain(owner)
    if not isinstance(key, slice):
        pop(items, key)
    elif rows := rows_of(items):
        kept = np.ones_like(rows.stored(), bool, shape=(python_int(rows.length),))
        kept[key] = False
        put_rows(items, rows.holding(rows.stored()[kept].read()))
    else:
        with changing(items):
            del items[key]
