"""How the items of a list become the rows of an array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import GROWING, Constant, DType, Extent, Type, Value, constant
from zymase.trace import containers
from zymase.trace.choices import Choice, code_of, is_named, merged, options_of
from zymase.trace.concrete import settled
from zymase.trace.containers import freeze, kind_of
from zymase.trace.context import Poison, Refusal, Remedy, Site, require, trace
from zymase.trace.items import Coded, Field, Item, Record
from zymase.trace.lists import Rows, plain, rows_of
from zymase.trace.operands import dtype_of, is_scalar, python_type, value_of
from zymase.trace.values import Array, Base

RULE = "its items must be alike: numbers, arrays of one shape, or tuples, dicts or objects of those"

_DEEPEST_ITEM = 6


def kind_of_item(value: Any, depth: int = 0) -> Item | None:
    """Return None for what cannot be a row. `Rows` stand for their items."""
    if isinstance(value, Rows):
        return value.kind
    if isinstance(value, Array):
        return Field(Type(value.dtype, value.extents))
    if isinstance(value, Choice) or value is None or is_named(value):
        options = options_of(value)
        return Coded(options) if all(x is None or is_named(x) for _, x in options) else None
    if is_scalar(value):
        return Field(Type(dtype_of(value)), bool(python_type(value)))
    if rows := rows_of(value):
        return _list_of(rows.kind, settled(rows.length)) if type(plain(value)) is list else None
    if not (kind := kind_of(type(value))) or depth == _DEEPEST_ITEM:
        return None
    keys, items = kind.open(value)
    return _container_of(type(value), keys, [kind_of_item(item, depth + 1) for item in items])


def _container_of(cls: type, keys: Any, parts: Sequence[Item | None]) -> Item | None:
    known = tuple(part for part in parts if part and part.row.static_shape is not None)
    if not 0 < len(known) == len(parts):
        return None
    # The integers of a list that also holds floats must not come back as floats.
    is_uniform = cls is list and len({part.row.dtype.kind for part in known}) == 1
    return (is_uniform and _list_of(common_kind(*known), len(known))) or Record(cls, keys, known)


def _list_of(item: Item | None, length: Extent) -> Item | None:
    if not isinstance(item, Field):
        return None
    return Field(Type(item.row.dtype, (length, *item.row.shape)), item.python, item.depth + 1)


def common_kind(*items: Item | None) -> Item | None:
    """Numbers of different types take the type that an array of them would have."""
    numbers = [x for x in items if isinstance(x, Field) and len(x.row.shape) == x.depth]
    records = [x for x in items if isinstance(x, Record)]
    coded = [x for x in items if isinstance(x, Coded)]
    if len(numbers) == len(items) and len({x.row.shape for x in numbers}) == 1:
        row = Type(np.result_type(*{x.row.dtype for x in numbers}), numbers[0].row.shape)
        return Field(row, all(x.python for x in numbers), numbers[0].depth)
    if len(records) == len(items) and len({(x.cls, x.keys, len(x.parts)) for x in records}) == 1:
        return _container_of(records[0].cls, records[0].keys, list(map(common_kind, *(x.parts for x in records))))
    if len(coded) == len(items):
        return Coded(merged(x.options for x in coded))
    return items[0] if len(set(items)) == 1 else None


def _pieces(value: Any, kind: Item) -> Iterator[Value]:
    """Yield the values whose elements, end to end, make an item's row."""
    if isinstance(kind, Coded):
        yield code_of(value)
    elif isinstance(kind, Field):
        is_nested = kind.depth and not rows_of(value)
        yield from (x for item in value for x in _pieces(item, _inner(kind))) if is_nested else [value_of(value)]
    else:
        for item, part in zip(containers.contents_of(value).items, kind.parts, strict=True):
            yield from _pieces(item, part)


def _inner(kind: Field) -> Field:
    return kind._replace(depth=kind.depth - 1)


def _stored(piece: Value, dtype: DType) -> Value:
    stored = build.convert(piece, dtype)
    if piece.dtype.kind in "iu" and dtype.kind in "fc":
        is_exact = build.eq(build.convert(stored, piece.dtype), piece)
        require(is_exact, Refusal, "an integer is too large to share a tuple with floats in a list that grows")
    return stored


def _joined(pieces: Sequence[Value], type: Type) -> Value:
    stored = [_stored(piece, type.dtype) for piece in pieces]
    if len(data := [x.data.ravel() for x in stored if isinstance(x, Constant)]) == len(stored):
        return constant(np.concatenate(data).reshape(type.static_shape), type.dtype)
    return build.reshape(build.concatenate(list(map(build.flatten, stored))), type.shape)


def _taken_in(values: Any, site: Site) -> set[Base]:
    """Forbid changes to the containers that rows are to copy, and return the bases of the arrays that they copy."""
    nodes = [freeze(node, site) for node in containers.nodes(values)]
    return {base for x in nodes if isinstance(x, Array | Rows) for base in x.base.with_doubles()}


def with_room_for(rows: Rows, value: Any) -> tuple[Rows, Value, set[Base]]:
    """Return rows that can hold an item, its row, and the bases that it may share memory with."""
    value = plain(value)
    if (kind := common_kind(rows.kind, kind_of_item(value))) is None:
        Poison(f"this list changes in a loop or a branch, so {RULE}", rows.site, (Remedy.STATIC,)).refuse()
    row = value_of(value, kind.row.dtype) if isinstance(kind, Field) else _joined([*_pieces(value, kind)], kind.row)
    return rows.widened(kind), row, _taken_in(value, rows.site)


def appended(rows: Rows, value: Any) -> Rows:
    rows, row, sources = with_room_for(rows, value)
    return rows.appended(row, sources)


def table_of(items: Sequence[Any], kind: Item, site: Site) -> Rows:
    """Copy some items into rows that can only be read. That is done outside all loops, if the items are inputs."""
    builder, tables = trace().builder, trace().tables
    pieces = tuple(piece for item in items for piece in _pieces(plain(item), kind))
    key = pieces, Type(kind.row.dtype, (len(items), *kind.row.shape))
    if (table := tables.get(key)) is None:
        outermost = set(builder.scopes[0].block.values())
        if all(isinstance(piece, Constant) or piece in outermost for piece in pieces):
            with builder.within(builder.scopes[:1]):
                table = tables[key] = _joined(*key)
        else:
            table = _joined(*key)
    base = Base(table)
    base.may_be(_taken_in(tuple(items), site), site)
    return Rows(base, kind, len(items), site)


def as_rows(items: Sequence[Any], kind: Item, site: Site) -> Rows:
    """Copy some items into rows that can grow."""
    if items and kind.row.static_shape is not None:
        table = table_of(items, kind, site)
        return table.holding(table.base.value())
    rows = Rows(Base(build.zeros(Type(kind.row.dtype, (GROWING, *kind.row.shape)))), kind, 0, site)
    for item in items:
        rows = appended(rows, item)
    return rows
