"""Iteration. Ranges and arrays, alone or under `zip` and its kin, stay loops; containers are unrolled."""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import itertools
import operator
import types
from collections.abc import Callable, Iterator, MappingView
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Extent, as_extent, as_value
from zymase.trace import containers
from zymase.trace.choices import Choice
from zymase.trace.concrete import concrete
from zymase.trace.context import Poison, Remedy, Site, here, refusal, refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.branches import branch, split
from zymase.trace.flow.rows import appended, common_kind, kind_of_item, table_of
from zymase.trace.items import Coded, Item, Record
from zymase.trace.journal import Cell
from zymase.trace.lists import GrowingList, Rows, plain, rows_of
from zymase.trace.operands import index_of
from zymase.trace.python.optional import storable, usable
from zymase.trace.table import dispatch
from zymase.trace.values import Array, Transient, python_int

Producer: TypeAlias = Callable[[loops.Body], None]
"""A generator turned inside out: it calls a consumer on each item, for as long as that says to go on."""

Take: TypeAlias = Callable[[Any], object]
Pull: TypeAlias = Callable[[Take], Any]
"""Hands over the next item if there is one, and tells whether there is."""

OWN_ITERATOR = (object, "__iter__")
"""The table's key for the way to ask any other object for its iterator."""

# A loop over a longer list stays a loop. Items that can change must then be copies, which may take another attempt.
_LONGEST_UNROLLED_LIST, _LONGEST_UNROLLED_LIST_OF_MUTABLES = 32, 100
_LARGEST_COPIED_ITEM = 1024

_BE_CHANGED = "be changed while a loop runs over it"
_COLLECTIONS = (str, bytes, tuple, frozenset, list, dict, set, collections.deque, MappingView)


@dataclass(frozen=True, eq=False)
class Counted(Transient):
    """A sequence whose item can be asked for by a count. Unless it is `rolled`, that must be a plain int.

    Each of `checks` refuses if a container behind it has changed its length.
    """

    stands_for = range

    length: Extent
    item: Callable[[Any], Any]
    rolled: bool = True
    checks: tuple[Callable[[], None], ...] = ()

    def check(self) -> None:
        for check in self.checks:
            check()

    def __len__(self) -> int:
        return max(int(concrete(as_value(self.length), "the number of these items")), 0)

    def __getitem__(self, key: Any) -> Any:
        return dispatch((Counted, "__getitem__"), self, key)

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array([self.item(k) for k in range(len(self))], dtype)

    def __iter__(self) -> Iterator[Any]:
        count = len(self)
        if self.rolled and not self.checks and count > loops.MOST_UNROLLED:
            refuse(f"taking {count} items one by one would unroll too much; use a for loop or an array operation")
        return map(self.item, range(count))


@dataclass(frozen=True)
class Pulled:
    """A producer that can stop after any item and go on later."""

    pull: Pull

    def __call__(self, consumer: loops.Body) -> None:
        def step(_: Any) -> Any:
            goes_on = Cell("the loop's condition", False)
            self.pull(lambda item: store(goes_on, consumer(item)))
            return goes_on.get()

        loops.loop(here("pull"), ops.NO_LIMIT, step)


def pull_from(source: Counted, count: Cell, take: Take) -> Any:
    place = usable(count.get())
    place = place if source.rolled else operator.index(place)

    def advance() -> None:
        store(count, python_int(build.total(index_of(place), 1)))
        take(source.item(index_of(place)))

    has_item = source.length == ops.NO_LIMIT or place < python_int(source.length)
    branch(here("next"), has_item, advance)
    return has_item


class OneShot(Transient):
    """An iterator. A loop uses it up, unless an earlier attempt has found it to be used again.

    It is then `Pulled`, if it is over a sequence or can say through `resumable` how to take one item.
    """

    stands_for = types.GeneratorType

    def __init__(self, source: Counted | Producer, resumable: Callable[[], Pull] | None = None) -> None:
        self.source, self.site = source, here("iterator")
        self.taken = Cell("the place of this iterator", 0)
        if resumable and trace().uses(self.site, Remedy.ROLL):
            self.source = Pulled(resumable())
        elif isinstance(source, Counted) and trace().uses(self.site, Remedy.ROLL):
            self.source = Pulled(functools.partial(pull_from, source, self.taken))

    def take_rest(self) -> Counted | Producer:
        if isinstance(source := self.source, Pulled):
            return source
        start = index_of(usable(self.taken.get()))
        store(self.taken, Poison("this iterator has been used already; make it a list", self.site, (Remedy.ROLL,)))
        if start == 0 or not isinstance(source, Counted):
            return source
        rest = build.difference(source.length, start) if source.length != ops.NO_LIMIT else source.length
        return replace(source, length=rest, item=lambda k: source.item(build.total(k, start)))

    def pull(self, take: Take) -> Any:
        if isinstance(self.source, Counted):
            return pull_from(self.source, self.taken, take)
        if not isinstance(self.source, Pulled):
            problem = refusal("compiled code cannot take this iterator's items one at a time; make it a list")
            trace().retry(self.site, (Remedy.ROLL,), problem)
        return self.source.pull(take)

    def __iter__(self) -> Iterator[Any]:
        return iter(items_of(self))


def source_of(iterable: Any, *, may_roll: bool = True) -> Counted | Producer:
    """Start to iterate, and take no item yet."""
    iterable = usable(iterable)
    if isinstance(iterable, Choice):
        return source_of(iterable.known())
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
    if isinstance(iterable, enum.EnumType):
        return _over_collection(tuple(iterable), may_roll=False)
    if isinstance(iterable, _COLLECTIONS) and not inspect.isfunction(inspect.getattr_static(iterable, "__iter__")):
        return _over_collection(iterable, may_roll=may_roll)
    iterator: OneShot = dispatch(OWN_ITERATOR, iterable)
    return iterator.take_rest()


def _check_not_grown(items: Any) -> None:
    if rows := rows_of(storable(items)):
        rows.cannot(_BE_CHANGED).refuse()


def _over_rows(items: list[Any], rows: Rows) -> Counted:
    def check() -> None:
        if rows_of(storable(items)) is not rows:
            rows.cannot(_BE_CHANGED).refuse()

    return Counted(rows.length, rows.item, checks=(check,))


def _is_mutable(kind: Item) -> bool:
    if isinstance(kind, Record):
        return not issubclass(kind.cls, tuple) or any(map(_is_mutable, kind.parts))
    return bool(kind.row.shape)


def _outline(kind: Item | None) -> object:
    """Describe a kind of item, but for which options it has."""
    if isinstance(kind, Record):
        return kind.cls, kind.keys, tuple(map(_outline, kind.parts))
    return Coded if isinstance(kind, Coded) else kind


def long_table(items: Any, site: Site) -> Rows | None:
    """Copy a long sequence of like items into rows, so that a loop which reads them need not be unrolled."""
    if len(items) <= _LONGEST_UNROLLED_LIST or trace().uses(site, Remedy.STATIC):
        return None
    first = kind_of_item(next(iter(items)))
    if first is None or not 0 < (first.row.static_size or 0) <= _LARGEST_COPIED_ITEM:
        return None
    if _is_mutable(first) and len(items) <= _LONGEST_UNROLLED_LIST_OF_MUTABLES:
        return None
    kinds = set(map(kind_of_item, items))
    if len(set(map(_outline, kinds))) > 1 or not (kind := common_kind(*kinds)):
        return None
    trace().shortcuts.add(site)
    return table_of(list(items), kind, site)


def _over_collection(collection: Any, *, may_roll: bool) -> Counted:
    """Each item is read only when its turn comes, as the loop may have replaced it by then."""
    length, site = len(collection), here("table")
    table = long_table(collection, site) if may_roll and type(collection) in (list, tuple) else None
    copied = tuple(collection) if table else ()

    def check() -> None:
        _check_not_grown(collection)
        if len(collection) != length:
            refuse("this container changes its length while a loop runs over it; loop over a copy")

    def item(place: Any) -> Any:
        check()
        if table and not isinstance(place, int):
            if not containers.same_items(copied, collection):
                table.cannot(_BE_CHANGED).refuse()
            return table.item(place)
        is_indexed = type(collection) in (list, tuple)
        return collection[place] if is_indexed else next(itertools.islice(collection, place, None))

    return Counted(length, item, rolled=bool(table), checks=(check,))


def counted(iterable: Any, *, may_roll: bool = True) -> Counted:
    """See an iterable as a sequence. A generator is run to its end first."""
    source = source_of(iterable, may_roll=may_roll)
    return source if isinstance(source, Counted) else counted(collect(None, OneShot(source)), may_roll=may_roll)


def items_of(iterable: Any) -> list[Any]:
    """Return the items one by one, which needs their number."""
    if isinstance(iterable, Choice):
        iterable = split(iterable, lambda option: plain(collect(None, option)))
    return list(iterable if isinstance(iterable, range) else iter(counted(iterable, may_roll=False)))


def for_each(site: Site, iterable: Any, body: loops.Body) -> None:
    """Run `body` on each item, for as long as it returns true."""
    if isinstance(iterable, Choice):
        split(iterable, lambda option: for_each(site, option, body))
        return
    source = source_of(iterable)
    if not isinstance(source, Counted):
        source(body)
        return
    if source.rolled:
        loops.loop(site or here("items"), source.length, lambda count: body(source.item(as_extent(count))))
    elif len(source) > loops.MOST_UNROLLED:
        refuse(f"a loop over {len(source)} items that are not alike would unroll too much; make them an array")
    elif type(iterable) is list:
        loops.unroll(site, _live_items(iterable), body)
        return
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
    for place in itertools.count():
        _check_not_grown(items)
        if place >= len(items):
            return
        yield items[place]


def append(items: Any, item: Any) -> None:
    """Add to the end of a list or a deque."""
    with containers.changing(items):
        if not (rows := rows_of(items)):
            items.append(storable(item))
            return
        items[0] = rows = appended(rows, usable(item))
        if limit := getattr(items, "maxlen", None):
            items[0] = rows.holding(rows.stored()[-limit:].read())


def extend(site: Site, items: Any, iterable: Any) -> None:
    """Do what `list.extend` does, and keep loops as loops."""
    if type(iterable) in (list, tuple) and not rows_of(iterable):
        if rows_of(items):
            for item in tuple(iterable):
                append(items, item)
        else:
            with containers.changing(items):
                items.extend(list(map(storable, iterable)))
    else:
        for_all(site or here("extend"), iterable, lambda item: append(items, item))


def collect(site: Site, *iterables: Any) -> Any:
    """Make one list of all the items."""
    items: list[Any] = containers.adopt([])
    for iterable in iterables:
        extend(site, items, iterable)
    return GrowingList(items) if rows_of(items) else items
