"""Lists whose length is known only at run time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import GROWING, Data, DType, Extent, Type, Value
from zymase.ir.ops import Span
from zymase.trace.containers import adopt
from zymase.trace.context import Poison, Remedy, Site, trace
from zymase.trace.layout import packed
from zymase.trace.values import Array, Base, scalar
from zymase.trace.views import Strided


class Field(NamedTuple):
    """A number or an array in a list, or lists of those: the first `depth` axes stand for lists."""

    type: Type
    python: bool = False
    depth: int = 0

    def unpacked(self, elements: Data) -> Any:
        """Make the plain item from what a run has stored."""
        if self.depth and not self.python:
            return list(map(self._replace(depth=self.depth - 1).unpacked, elements))
        return elements.tolist() if self.python else elements[()]


class Record(NamedTuple):
    """A tuple in a list, whose `fields` have constant shapes. Its row holds their elements end to end."""

    cls: type
    fields: tuple[Field, ...]

    @property
    def _sizes(self) -> list[int]:
        return [field.type.static_size or 0 for field in self.fields]

    @property
    def spans(self) -> list[Span]:
        return list(map(Span, itertools.accumulate(self._sizes, initial=0), self._sizes, itertools.repeat(1)))

    @property
    def row(self) -> Type:
        return Type(np.result_type(*(field.type.dtype for field in self.fields)), (sum(self._sizes),))

    def unpacked(self, row: Data) -> tuple[Any, ...]:
        """Make the plain tuple from a row that a run has given."""

        def part(field: Field, span: Span) -> Any:
            dtype, elements = field.type.dtype, row[ops.numpy_key([span])]
            array = (elements if dtype.kind == "c" else elements.real).astype(dtype).reshape(field.type.static_shape)
            return field.unpacked(array)

        return tuple.__new__(self.cls, map(part, self.fields, self.spans))


@dataclass(frozen=True, eq=False)
class Rows:
    """The items of a list that grew at a join, as the rows of a growable array.

    The Python list holds this one object in place of its items, so it keeps its identity.
    """

    base: Base
    row: Type
    length: Extent
    python: bool
    site: Site
    record: Record | None = None
    depth: int = 0

    @property
    def kind(self) -> Field | Record:
        return self.record or Field(self.row, self.python, self.depth)

    def stored(self) -> Array:
        shape = (self.length, *self.row.shape)
        step = Strided(ops.whole(shape), tuple(range(len(shape))), shape)
        return Array(self.base, (step,), shape, self.row.dtype, packed(shape))

    def array(self) -> Array:
        """Return what `np.asarray` makes of the list."""
        if self.record is None:
            return self.stored()
        shape, *others = {field.type.shape for field in self.record.fields}
        if others:
            self.cannot("become an array, as the parts of its tuples differ in shape").refuse()
        return self.stored().reshaped((self.length, len(self.record.fields), *shape))

    def item(self, position: Extent) -> Any:
        stored = self.stored()
        row = stored.window(build.along(stored.extents, 0, Span(position))).read()
        if self.record is None:
            return self._wrapped(row, Field(self.row, self.python, self.depth))
        parts = (build.read(row, (span,)) for span in self.record.spans)
        return tuple.__new__(self.record.cls, map(self._wrapped, parts, self.record.fields))

    def _wrapped(self, elements: Value, field: Field) -> Any:
        value = build.convert(build.reshape(elements, field.type.shape), field.type.dtype)
        if not value.shape:
            return scalar(value, python=field.python)
        if field.depth:
            inner = replace(self, record=None, python=field.python, depth=field.depth - 1).holding(value)
            return freeze(adopt([inner]), self.site)
        # The list may hold this very array more than once, so a write to it poisons the list.
        copy = Array(Base(value), (), value.shape, value.dtype, None)
        copy.base.may_be(self.base.with_doubles(), self.site)
        return copy

    def unpacker(self) -> Callable[[Data], list[Any]]:
        """Return the function that makes the plain items from what a run has stored."""
        unpacked = self.kind.unpacked
        return lambda stored: list(map(unpacked, stored))

    def holding(self, stored: Value) -> Rows:
        """Make a list of some of this one's items, which may have been converted."""
        row = Type(stored.dtype, stored.shape[1:])
        base = Base(build.emit(ops.APPEND, build.zeros(Type(row.dtype, (GROWING, *row.shape))), stored))
        base.may_be(self.base.with_doubles() if row.shape else (), self.site)
        return replace(self, base=base, row=row, length=stored.shape[0])

    def promoted(self, dtype: DType, *, python: bool) -> Rows:
        """Make room for numbers of another type."""
        dtype = np.result_type(dtype, self.row.dtype)
        rows = self if dtype == self.row.dtype else self.holding(build.convert(self.stored().read(), dtype))
        return replace(rows, python=python and self.python)

    def without(self, position: Extent) -> Rows:
        stored, after = self.stored().read(), build.total(position, 1)
        spans = Span(0, position, 1), Span(after, build.difference(self.length, after), 1)
        return self.holding(build.concatenate([build.read(stored, build.along(stored.shape, 0, x)) for x in spans]))

    def appended(self, row: Value, sources: Iterable[Base]) -> Rows:
        base = Base(build.push(self.base.value(), row))
        base.may_be((*self.base.doubles, *sources), self.site)
        return replace(self, base=base, length=build.add(self.length, 1))

    def cannot(self, action: str) -> Poison:
        return Poison(f"a list whose length depends on the data cannot {action}", self.site, (Remedy.STATIC,))


@dataclass(frozen=True, eq=False)
class GrowingList:
    """What expressions see of such a list, so that no built-in function mistakes it for a list of one."""

    list: list[Any]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.list[0].cannot(f"be used with .{name}()").refuse()

    def _refuse(self, *_: object) -> Any:
        self.list[0].cannot("be used in this way").refuse()

    __iter__ = __len__ = __getitem__ = __setitem__ = __delitem__ = __contains__ = _refuse
    __add__ = __radd__ = __iadd__ = __mul__ = __rmul__ = __eq__ = __bool__ = _refuse


def freeze(container: Any, site: Site) -> Any:
    """Forbid changes to a container that has a stand-in, or is one, since the two would not change together."""
    if cell := trace().objects.get(id(container)):
        reason = f"{cell.name} is changed, but which object it is depends on the data; build a new one instead"
        cell.frozen = Poison(reason, site, (Remedy.STATIC,))
    return container


def rows_of(x: object) -> Rows | None:
    items = x.list if isinstance(x, GrowingList) else x
    return items[0] if type(items) is list and len(items) == 1 and isinstance(items[0], Rows) else None


def plain(x: Any) -> Any:
    return x.list if isinstance(x, GrowingList) else x
