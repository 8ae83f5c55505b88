"""Lists and deques whose length is known only at run time."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from zymase.ir import build, ops
from zymase.ir.core import Data, Extent, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.trace.choices import choice
from zymase.trace.containers import adopt, frozen_copy
from zymase.trace.context import Poison, Remedy, Site
from zymase.trace.items import Coded, Field, Item, Record
from zymase.trace.layout import packed
from zymase.trace.values import Array, Base, scalar
from zymase.trace.views import Strided

SEQUENCES = (list, collections.deque)
"""The containers that can hold `Rows`."""


@dataclass(frozen=True, eq=False)
class Rows:
    """The items of a list that grew at a join, as the rows of a growable array.

    The Python list holds this one object in place of its items, so it keeps its identity.
    If it has `slack`, the array may also hold rows that were popped: after the last item, and before the `first`.
    """

    base: Base
    kind: Item
    length: Extent
    site: Site
    slack: bool = False
    first: Extent = 0

    def stored(self) -> Array:
        shape = (self.length, *self.kind.row.shape)
        items = Strided.whole(shape).narrowed(build.along(shape, 0, Span(self.first, self.length, 1)))
        return Array(self.base, (items,), shape, self.kind.row.dtype, packed(shape))

    def array(self) -> Array:
        """Return what `np.asarray` makes of the list."""
        if (shape := _shape_as_array(self.kind)) is None:
            self.cannot("become an array, as its items hold other things than numbers, or differ in shape").refuse()
        return self.stored() if isinstance(self.kind, Field) else self.stored().reshaped((self.length, *shape))

    def item(self, position: Extent) -> Any:
        stored = self.stored()
        return self._wrapped(stored.window(build.along(stored.extents, 0, Span(position))).read(), self.kind)

    def _wrapped(self, elements: Value, kind: Item) -> Any:
        if isinstance(kind, Record):
            parts = (build.read(elements, (span,)) for span in kind.spans)
            return frozen_copy(adopt(kind.made_of(map(self._wrapped, parts, kind.parts))), self.site)
        value = build.convert(build.reshape(elements, kind.row.shape), kind.row.dtype)
        if isinstance(kind, Coded):
            return choice(value, kind.options)
        if not value.shape:
            return scalar(value, python=kind.python)
        if kind.depth:
            inner = Field(Type(value.dtype, value.shape[1:]), kind.python, kind.depth - 1)
            return frozen_copy(adopt([replace(self, kind=inner).holding(value)]), self.site)
        # The list may hold this very array more than once, so a write to it poisons the list.
        copy = Array(Base(value), (), value.shape, value.dtype, None)
        copy.base.may_be(self.base.with_doubles(), self.site)
        return copy

    def unpacker(self) -> Callable[[Data], list[Any]]:
        """Return the function that makes the plain items from what a run has stored."""
        unpacked = self.kind.unpacked
        return lambda stored: list(map(unpacked, stored))

    def _changed(self, array: Value, sources: Iterable[Base], **changes: Any) -> Rows:
        base = Base(array)
        base.may_be(sources, self.site)
        return replace(self, base=base, **changes)

    def holding(self, stored: Value) -> Rows:
        """Make a list of some of this one's items."""
        sources = self.base.with_doubles() if stored.rank > 1 else ()
        return self._changed(build.growable(stored), sources, length=stored.shape[0], slack=False, first=0)

    def widened(self, kind: Item) -> Rows:
        """Make room for more kinds of item, such as floats among integers."""
        rows, dtype = replace(self, kind=kind), kind.row.dtype
        return rows if dtype == self.kind.row.dtype else rows.holding(build.convert(self.stored().read(), dtype))

    def _between(self, start: Extent, stop: Extent) -> Value:
        stored = self.stored()
        return stored.window(build.along(stored.extents, 0, Span(start, build.difference(stop, start), 1))).read()

    def without(self, position: Extent) -> Rows:
        return self.holding(
            build.concatenate([self._between(0, position), self._between(build.total(position, 1), self.length)])
        )

    def without_last(self) -> Rows:
        return replace(self, length=build.greatest(build.total(self.length, -1), 0), slack=True)

    def without_first(self) -> Rows:
        return replace(self.without_last(), first=build.total(self.first, 1))

    def with_last_at(self, position: Extent) -> Rows:
        """Move the last item forward, as `list.insert` does."""
        last = build.greatest(build.total(self.length, -1), position)
        spans = (0, position), (last, build.total(last, 1)), (position, last)
        return self.holding(build.concatenate([self._between(*span) for span in spans]))

    def with_row(self, position: Extent, row: Value, sources: Iterable[Base]) -> Rows:
        window = (Span(build.total(self.first, position)), *ops.whole(row.shape))
        return self._changed(build.update(self.base.value(), row, window), (*self.base.doubles, *sources))

    def appended(self, row: Value, sources: Iterable[Base]) -> Rows:
        length = build.add(self.length, 1)
        if not self.slack:
            return self._changed(build.push(self.base.value(), row), (*self.base.doubles, *sources), length=length)
        longer = build.emit(ops.EXTEND, self.base.value(), as_value(build.total(self.first, length)))
        return self._changed(longer, self.base.doubles, length=length).with_row(self.length, row, sources)

    def cannot(self, action: str) -> Poison:
        return Poison(f"a list whose length depends on the data cannot {action}", self.site, (Remedy.STATIC,))


def _shape_as_array(kind: Item) -> tuple[Extent, ...] | None:
    if not isinstance(kind, Record):
        return kind.row.shape if isinstance(kind, Field) else None
    shape, *others = set(map(_shape_as_array, kind.parts))
    return None if others or shape is None or not issubclass(kind.cls, tuple | list) else (len(kind.parts), *shape)


@dataclass(frozen=True, eq=False)
class GrowingList:
    """What expressions see of such a list or deque, so that no built-in function mistakes it for one of one item."""

    list: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.list[0].cannot(f"be used with .{name}()").refuse()

    def _refuse(self, *_: object) -> Any:
        self.list[0].cannot("be used in this way").refuse()

    __iter__ = __len__ = __getitem__ = __setitem__ = __delitem__ = __contains__ = _refuse
    __add__ = __radd__ = __iadd__ = __mul__ = __rmul__ = __eq__ = __bool__ = _refuse


def rows_of(x: object) -> Rows | None:
    items = plain(x)
    return items[0] if type(items) in SEQUENCES and len(items) == 1 and isinstance(items[0], Rows) else None


def plain(x: Any) -> Any:
    return x.list if isinstance(x, GrowingList) else x
