"""Iteration. Ranges and arrays, alone or under `zip` and its kin, stay loops; containers are unrolled."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from zymase.ir import build
from zymase.ir.core import Extent, as_extent, now
from zymase.trace import containers
from zymase.trace.context import Poison, Remedy, Site, refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.journal import Cell
from zymase.trace.lists import GrowingList, rows_of
from zymase.trace.operands import dtype_of, is_scalar, python_type, value_of
from zymase.trace.table import dispatch
from zymase.trace.values import Array, Transient, python_int


@dataclass(frozen=True)
class Counted(Transient):
    """A sequence whose item can be asked for by a count. Unless it is `rolled`, that must be a plain int."""

    length: Extent
    item: Callable[[Any], Any]
    rolled: bool = True

    def __iter__(self) -> Iterator[Any]:
        count = operator.index(python_int(self.length))
        if self.rolled and count > loops.MOST_UNROLLED:
            refuse(f"taking {count} items one by one would unroll too much; use a for loop or an array operation")
        return (self.item(k) for k in range(count))


class OneShot(Transient):
    """An iterator: of a sequence, or of a generator, which calls a consumer on each item while that says to go on."""

    def __init__(self, source: Counted | Callable[[loops.Body], None]) -> None:
        self.source = source
        self.taken = Cell("the place of this iterator", 0)

    def take_rest(self) -> Counted | Callable[[loops.Body], None]:
        start, source = self.next_place(), self.source
        store(self.taken, Poison("an iterator cannot be used again after a loop over it; make it a list"))
        if start == 0 or not isinstance(source, Counted):
            return source
        return Counted(build.total(source.length, -start), lambda k: source.item(build.total(k, start)), source.rolled)

    def next_place(self) -> int:
        place = self.taken.get()
        return place.refuse() if isinstance(place, Poison) else operator.index(place)

    def __iter__(self) -> Iterator[Any]:
        return iter(items_of(self))


def counted(iterable: Any) -> Counted:
    """See an iterable as a sequence. A generator is run to its end first."""
    if isinstance(iterable, OneShot):
        iterable = iterable.take_rest()
        if not isinstance(iterable, Counted):
            mark, opened = trace().journal.mark(), now()
            iterable = collect(None, OneShot(iterable))
            if any(cell.born < opened for cell in trace().journal.changes(mark)):
                refuse("a generator with side effects can only be used in a for loop or a comprehension")
    if isinstance(iterable, Counted):
        return iterable
    if isinstance(iterable, range):
        return Counted(len(iterable), lambda k: python_int(build.total(iterable.start, (iterable.step, k))))
    if isinstance(iterable, Array):
        if not iterable.extents:
            raise TypeError("iteration over a 0-d array")
        return Counted(iterable.extents[0], lambda k: iterable[python_int(k)])
    if rows := rows_of(iterable):
        return Counted(rows.length, rows.item)
    items = _native_items(iterable)
    return Counted(len(items), items.__getitem__, rolled=False)


def _native_items(iterable: Any) -> Sequence[Any]:
    if isinstance(iterable, Iterator):
        refuse("compiled code cannot take items from an iterator that was made outside it; pass a list")
    if containers.kind_of(type(iterable)) and not isinstance(iterable, tuple | list | dict):
        return items_of(dispatch(iter, iterable))
    return list(iterable)


def for_each(site: Site, iterable: Any, body: loops.Body) -> None:
    """Run `body` on each item, for as long as it returns true."""
    if type(iterable) is list:
        loops.unroll(site, _live_items(iterable), body)
        return
    source = iterable.take_rest() if isinstance(iterable, OneShot) else counted(iterable)
    if not isinstance(source, Counted):
        source(body)
    elif source.rolled:
        before = rows_of(iterable)
        loops.loop(site, source.length, lambda count: body(source.item(as_extent(count))))
        if before and rows_of(iterable) is not before:
            before.cannot("be changed while a loop runs over it").refuse()
    else:
        loops.unroll(site, source, body)


def _live_items(items: list[Any]) -> Iterator[Any]:
    """Yield the items of a list that the loop over it may add to."""
    place = 0
    while place < len(items):
        if rows := rows_of(items):
            rows.cannot("be changed while a loop runs over it").refuse()
        yield items[place]
        place += 1


def append(items: list[Any], item: Any) -> None:
    with containers.changing(items):
        rows = rows_of(items)
        if rows is None:
            items.append(item)
            return
        fits = is_scalar(item) or isinstance(item, Array)
        row = value_of(item) if fits else None
        if row and is_scalar(item) and not rows.row.shape:
            items[0] = rows = rows.promoted(dtype_of(item), python=bool(python_type(item)))
            row = value_of(item, rows.row.dtype)
        if row is None or row.type != rows.row:
            Poison(
                "the items of a list that grows in a loop must have one type and shape", rows.site, (Remedy.STATIC,)
            ).refuse()
        items[0] = rows.appended(row, item.base.with_doubles() if isinstance(item, Array) else ())


def collect(site: Site, iterable: Any) -> Any:
    """Do what `list` does, and keep loops as loops."""
    items: list[Any] = containers.adopt([])
    for_each(site or trace().site(trace().builder.position), iterable, lambda item: append(items, item) or True)  # type: ignore[func-returns-value]
    return GrowingList(items) if rows_of(items) else items


def items_of(iterable: Any) -> list[Any]:
    """Return the items one by one, which needs their number."""
    return list(counted(iterable))
