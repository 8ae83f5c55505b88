"""The form of a list whose length differs from path to path, and how such a list takes one more item."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import build
from zymase.ir.core import BOOL, GROWING, INDEX, DType, Extent, Type, Value, as_extent, as_value
from zymase.trace import containers
from zymase.trace.concrete import settled
from zymase.trace.containers import Contents, kind_of
from zymase.trace.context import Poison, Refusal, Remedy, Site, require
from zymase.trace.flow.join import Broken, Form, Join
from zymase.trace.lists import Field, Record, Rows, freeze, plain, rows_of
from zymase.trace.operands import dtype_of, is_scalar, python_type, value_of
from zymase.trace.values import Array, Base

Item: TypeAlias = Field | Record | None
"""The type of a list's items. None stands for any that cannot be rows of an array."""

_NO_ITEM = Field(Type(BOOL))  # Stands in until a path arrives with some items.
_RULE = "its items must be numbers, arrays of one shape, or like tuples or lists of those"


def _item_of(value: Any) -> Item:
    if isinstance(value, Rows):
        return value.kind
    if isinstance(value, Array):
        return Field(Type(value.dtype, value.extents))
    if is_scalar(value):
        return Field(Type(dtype_of(value)), bool(python_type(value)))
    if rows := rows_of(value):
        return _list_of(rows.kind, settled(rows.length))
    return _container_of(type(value), list(map(_item_of, value))) if isinstance(value, tuple | list) else None


def _container_of(cls: type, parts: Sequence[Item]) -> Item:
    fields = tuple(part for part in parts if isinstance(part, Field) and part.type.static_shape is not None)
    if not 0 < len(fields) == len(parts):
        return None
    if cls is list:
        # The integers of a list that also holds floats would come back as floats.
        return _list_of(_common(*fields), len(fields)) if len({x.type.dtype.kind for x in fields}) == 1 else None
    return Record(cls, fields) if issubclass(cls, tuple) and kind_of(cls) else None


def _list_of(item: Item, length: Extent) -> Item:
    if not isinstance(item, Field):
        return None
    return Field(Type(item.type.dtype, (length, *item.type.shape)), item.python, item.depth + 1)


def _common(*items: Item) -> Item:
    """Numbers of different types take the type that an array of them would have."""
    numbers = [x for x in items if isinstance(x, Field) and len(x.type.shape) == x.depth]
    records = [x for x in items if isinstance(x, Record)]
    if len(numbers) == len(items) and len({x.type.shape for x in numbers}) == 1:
        type = Type(np.result_type(*{x.type.dtype for x in numbers}), numbers[0].type.shape)
        return Field(type, all(x.python for x in numbers), numbers[0].depth)
    if len(records) == len(items) and len({(x.cls, len(x.fields)) for x in records}) == 1:
        return _container_of(records[0].cls, list(map(_common, *(x.fields for x in records))))
    return items[0] if len(set(items)) == 1 else None


def _empty(item: Field | Record, site: Site) -> Rows:
    row = _row_type(item)
    return _rows(item, build.zeros(Type(row.dtype, (GROWING, *row.shape))), as_value(0), site)


def _row_type(item: Field | Record) -> Type:
    return item.row if isinstance(item, Record) else item.type


def _rows(item: Field | Record, array: Value, length: Value, site: Site) -> Rows:
    if isinstance(item, Record):
        return Rows(Base(array), item.row, as_extent(length), False, site, item)
    return Rows(Base(array), item.type, as_extent(length), item.python, site, depth=item.depth)


def _holding(rows: Rows, item: Field | Record) -> Rows:
    rows = rows.promoted(_row_type(item).dtype, python=isinstance(item, Field) and item.python)
    return replace(rows, record=item) if isinstance(item, Record) else rows


def _elements(part: Any, dtype: DType) -> Value:
    """Flatten one part of a tuple, which shares a dtype with the others."""
    value = value_of(part)
    stored = build.convert(value, dtype)
    if value.dtype.kind in "iu" and dtype.kind in "fc":
        is_exact = build.eq(build.convert(stored, value.dtype), value)
        require(is_exact, Refusal, "an integer is too large to share a tuple with floats in a list that grows")
    return build.flatten(stored)


def _sources(value: Any) -> set[Base]:
    """Return the bases that an item may share memory with."""
    return {base for x in containers.leaves(value) if isinstance(x, Array | Rows) for base in x.base.with_doubles()}


def appended(rows: Rows, value: Any) -> Rows:
    value = plain(value)
    item = _common(rows.kind, _item_of(value))
    if item is None:
        Poison(f"this list grows in a loop or a branch, so {_RULE}", rows.site, (Remedy.STATIC,)).refuse()
    rows = _holding(rows, item)
    for node in containers.nodes(value):
        freeze(node, rows.site)
    if rows.record:
        return rows.appended(build.concatenate([_elements(part, rows.row.dtype) for part in value]), _sources(value))
    return rows.appended(value_of(value, rows.row.dtype), _sources(value))


@dataclass(frozen=True, eq=False)
class Growing(Form):
    """The contents of such a list."""

    item: Field | Record = _NO_ITEM

    def widen(self, value: Any, join: Join) -> Form:
        for leaf in containers.leaves(value.items):
            if isinstance(leaf, Rows | Array) and isinstance(leaf.base.content, Poison):
                return Broken(leaf.base.content)
        if not value.items:
            return self
        item = _common(*map(_item_of, value.items), *[self.item] * (self.item is not _NO_ITEM))
        if item is None or not all(map(join.sees, _row_type(item).shape)):
            return join.broken(f"has a length that depends on the data, so {_RULE}")
        return self if item == self.item and self.item is not _NO_ITEM else Growing(item)

    def types(self) -> list[Type]:
        dtype, shape = _row_type(self.item)
        return [Type(dtype, (GROWING, *shape)), Type(INDEX)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        if rows := rows_of(list(value.items)):
            rows = _holding(rows, self.item)
        else:
            rows = functools.reduce(appended, value.items, _empty(self.item, join.site))
        join.arrived[self] = rows.base
        return [rows.base.value(), as_value(rows.length)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        rows = _rows(self.item, next(values), next(values), join.site)
        join.built[self] = rows.base
        return Contents(None, (rows,))
