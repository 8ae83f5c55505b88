"""The form of a list or a deque whose length differs from path to path."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from zymase.ir.core import BOOL, GROWING, INDEX, Type, Value, as_extent, as_value
from zymase.trace import containers
from zymase.trace.containers import Contents
from zymase.trace.context import Poison
from zymase.trace.flow.join import Broken, Form, Join
from zymase.trace.flow.rows import RULE, as_rows, common_kind, kind_of_item
from zymase.trace.items import Field, Item
from zymase.trace.lists import Rows, rows_of
from zymase.trace.values import Array, Base

_NO_ITEM = Field(Type(BOOL))  # Stands in until a path arrives with some items.


@dataclass(frozen=True, eq=False)
class Growing(Form):
    """The contents of such a list. They are `like` some others in all but their items."""

    like: Contents
    kind: Item = _NO_ITEM
    slack: bool = False

    def widen(self, value: Any, join: Join) -> Form:
        if (items := value.sequence()) is None or value.holding(()) != self.like.holding(()):
            return join.broken("has entries that depend on the data; create them all beforehand")
        for leaf in containers.leaves(items):
            if isinstance(leaf, Poison) or (isinstance(leaf, Rows | Array) and isinstance(leaf.base.content, Poison)):
                return Broken(leaf if isinstance(leaf, Poison) else leaf.base.content)
        if not items:
            return self
        kind = common_kind(*map(kind_of_item, items), *[self.kind] * (self.kind is not _NO_ITEM))
        if kind is None or not all(map(join.sees, kind.row.shape)):
            return join.broken(f"has a length that depends on the data, so {RULE}")
        slack = self.slack or (isinstance(items[0], Rows) and items[0].slack)
        is_same = (kind, slack) == (self.kind, self.slack) and self.kind is not _NO_ITEM
        return self if is_same else Growing(self.like, kind, slack)

    def types(self) -> list[Type]:
        dtype, shape = self.kind.row
        return [Type(dtype, (GROWING, *shape)), *[Type(INDEX)] * (1 + self.slack)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        rows = rows_of(items := list(value.sequence()))
        rows = rows.widened(self.kind) if rows else as_rows(items, self.kind, join.site)
        join.arrived[self] = rows.base
        return [rows.base.value(), as_value(rows.length), *[as_value(rows.first)] * self.slack]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        base = join.built[self] = Base(next(values))
        length, first = as_extent(next(values)), as_extent(next(values)) if self.slack else 0
        return self.like.holding((Rows(base, self.kind, length, join.site, self.slack, first),))
