"""Lists whose length is known only at run time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import GROWING, DType, Extent, Type, Value
from zymase.ir.ops import Span
from zymase.trace.context import Poison, Remedy, Site
from zymase.trace.layout import packed
from zymase.trace.values import Array, Base, scalar
from zymase.trace.views import Strided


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

    def array(self) -> Array:
        shape = (self.length, *self.row.shape)
        step = Strided(ops.whole(shape), tuple(range(len(shape))), shape)
        return Array(self.base, (step,), shape, self.row.dtype, packed(shape))

    def item(self, position: Extent) -> Any:
        array = self.array()
        item = array.window(build.along(array.extents, 0, Span(position)))
        if not item.extents:
            return scalar(item.read(), python=self.python)
        # The list may hold this very array more than once, so a write to it poisons the list.
        copy = Array(Base(item.read()), (), item.extents, item.dtype, None)
        copy.base.may_be(self.base.with_doubles(), self.site)
        return copy

    def promoted(self, dtype: DType, *, python: bool) -> Rows:
        """Make room in a list of numbers for one of another type."""
        row, base = Type(np.result_type(dtype, self.row.dtype), self.row.shape), self.base
        if row != self.row:
            empty = build.zeros(Type(row.dtype, (GROWING, *row.shape)))
            base = Base(build.emit(ops.APPEND, empty, build.convert(self.array().read(), row.dtype)))
        return replace(self, base=base, row=row, python=python and self.python)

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


def rows_of(x: object) -> Rows | None:
    items = x.list if isinstance(x, GrowingList) else x
    return items[0] if type(items) is list and len(items) == 1 and isinstance(items[0], Rows) else None


def plain(x: Any) -> Any:
    return x.list if isinstance(x, GrowingList) else x
