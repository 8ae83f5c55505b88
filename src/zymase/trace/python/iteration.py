"""Iteration. Ranges and arrays, alone or under `zip` and its kin, stay loops; containers are unrolled."""

from __future__ import annotations

import collections
import enum
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator, MappingView
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import build
from zymase.ir.core import Extent, as_extent
from zymase.trace import containers
from zymase.trace.context import Poison, Site, refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.growing import appended
from zymase.trace.journal import Cell
from zymase.trace.lists import GrowingList, Rows, plain, rows_of
from zymase.trace.python.optional import storable, usable
from zymase.trace.table import dispatch
from zymase.trace.values import Array, Transient, python_int

Producer: TypeAlias = Callable[[loops.Body], None]
"""A generator turned inside out: it calls a consumer on each item, for as long as that says to go on."""

OWN_ITERATOR = (object, "__iter__")
"""The table's key for the way to ask any other object for its iterator."""

_COLLECTIONS = (str, bytes, tuple, frozenset, list, dict, set, collections.deque, MappingView)


@dataclass(frozen=True, eq=False)
class Counted(Transient):
    """A sequence whose item can be asked for by a count. Unless it is `rolled`, that must be a plain int.

    Each of `checks` refuses if a container behind it has changed its length.
    """

    length: Extent
    item: Callable[[Any], Any]
    rolled: bool = True
    checks: tuple[Callable[[], None], ...] = ()

    def check(self) -> None:
        for check in self.checks:
            check()

    def __len__(self) -> int:
        return max(operator.index(python_int(self.length)), 0)

    def __getitem__(self, place: int) -> Any:
        return self.item(range(len(self))[place])

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array([self.item(k) for k in range(len(self))], dtype)

    def __iter__(self) -> Iterator[Any]:
        count = len(self)
        if self.rolled and count > loops.MOST_UNROLLED:
            refuse(f"taking {count} items one by one would unroll too much; use a for loop or an array operation")
        return map(self.item, range(count))


class OneShot(Transient):
    """An iterator."""

    def __init__(self, source: Counted | Producer) -> None:
        self.source = source
        self.taken = Cell("the place of this iterator", 0)

    def take_rest(self) -> Counted | Producer:
        start, source = self.next_place(), self.source
        store(self.taken, Poison("this iterator has been used already; make it a list"))
        if start == 0 or not isinstance(source, Counted):
            return source
        return replace(
            source, length=build.total(source.length, -start), item=lambda k: source.item(build.total(k, start))
        )

    def next_place(self) -> int:
        place = self.taken.get()
        return place.refuse() if isinstance(place, Poison) else operator.index(place)

    def __iter__(self) -> Iterator[Any]:
        return iter(items_of(self))


def source_of(iterable: Any) -> Counted | Producer:
    """Start to iterate, and take no item yet."""
    iterable = usable(iterable)
    if isinstance(iterable, OneShot):
        return iterable.take_rest()
    if isinstance(iterable, Counted):
        return iterable
    if isinstance(iterable, range):
        return Counted(len(iterable), lambda k: python_int(build.total(iterable.start, (iterable.step, k))))
    if isinstance(iterable, Array):
        if not iterable.extents:
            raise TypeError("iteration over a 0-d array")
        return Counted(iterable.extents[0], lambda k: iterable[python_int(k)])
    if rows := rows_of(iterable):
        return _over_rows(plain(iterable), rows)
    if isinstance(iterable, Iterator) and not containers.kind_of(type(iterable)):
        refuse("compiled code cannot take items from an iterator that was made outside it; pass a list")
    if isinstance(iterable, enum.EnumType):
        return _over_collection(tuple(iterable))
    if isinstance(iterable, _COLLECTIONS) and not inspect.isfunction(inspect.getattr_static(iterable, "__iter__")):
        return _over_collection(iterable)
    iterator: OneShot = dispatch(OWN_ITERATOR, iterable)
    return iterator.take_rest()


def _over_rows(items: list[Any], rows: Rows) -> Counted:
    def check() -> None:
        if rows_of(items) is not rows:
            rows.cannot("be changed while a loop runs over it").refuse()

    return Counted(rows.length, rows.item, checks=(check,))


def _over_collection(collection: Any) -> Counted:
    """Each item is read only when its turn comes, as the loop may have replaced it by then."""
    length = len(collection)

    def check() -> None:
        if rows := rows_of(collection):
            rows.cannot("be changed while a loop runs over it").refuse()
        if len(collection) != length:
            refuse("this container changes its length while a loop runs over it; loop over a copy")

    def item(place: int) -> Any:
        check()
        is_indexed = type(collection) in (list, tuple)
        return collection[place] if is_indexed else next(itertools.islice(collection, place, None))

    return Counted(length, item, rolled=False, checks=(check,))


def counted(iterable: Any) -> Counted:
    """See an iterable as a sequence. A generator is run to its end first."""
    source = source_of(iterable)
    return source if isinstance(source, Counted) else counted(collect(None, OneShot(source)))


def items_of(iterable: Any) -> list[Any]:
    """Return the items one by one, which needs their number."""
    return list(iterable if isinstance(iterable, range) else iter(counted(iterable)))


def for_each(site: Site, iterable: Any, body: loops.Body) -> None:
    """Run `body` on each item, for as long as it returns true."""
    if isinstance(iterable, list | tuple) and len(iterable) > loops.MOST_UNROLLED:
        refuse(f"a loop over a list is unrolled, and {len(iterable)} items are too many; make it an array")
    if type(iterable) is list and not rows_of(iterable):
        loops.unroll(site, _live_items(iterable), body)
        return
    source = source_of(iterable)
    if not isinstance(source, Counted):
        source(body)
        return
    if source.rolled:
        loops.loop(site, source.length, lambda count: body(source.item(as_extent(count))))
    else:
        loops.unroll(site, range(len(source)), lambda count: body(source.item(count)))
    source.check()


def for_all(site: Site, iterable: Any, action: Callable[[Any], object]) -> None:
    def body(item: Any) -> bool:
        action(item)
        return True

    for_each(site, iterable, body)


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
        if rows := rows_of(items):
            items[0] = appended(rows, usable(item))
        else:
            items.append(storable(item))


def extend(site: Site, items: list[Any], iterable: Any) -> None:
    """Do what `list.extend` does, and keep loops as loops."""
    site = site or trace().site(trace().builder.position)
    if type(iterable) in (list, tuple) and not rows_of(iterable):
        for item in tuple(iterable):
            append(items, item)
    else:
        for_all(site, iterable, lambda item: append(items, item))


def collect(site: Site, *iterables: Any) -> Any:
    """Make one list of all the items."""
    items: list[Any] = containers.adopt([])
    for iterable in iterables:
        extend(site, items, iterable)
    return GrowingList(items) if rows_of(items) else items
