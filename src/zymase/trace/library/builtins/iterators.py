"""Ranges, and the iterators of Python and `itertools`. None of them unrolls a loop that could stay rolled."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Extent, as_value
from zymase.trace.containers import kind_of, owned
from zymase.trace.context import Remedy, here, refuse, require, store, trace
from zymase.trace.flow.branches import branch, choose
from zymase.trace.flow.catching import attempt
from zymase.trace.flow.crossing import ResultCell
from zymase.trace.flow.forms import identical
from zymase.trace.flow.join import may_be_unbound
from zymase.trace.flow.loops import Body
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.library import indexing
from zymase.trace.lists import plain
from zymase.trace.operands import dtype_of, index_of, is_scalar
from zymase.trace.python import attributes, displays, objects
from zymase.trace.python.calls import call
from zymase.trace.python.iteration import (
    OWN_ITERATOR,
    Counted,
    OneShot,
    Producer,
    Pulled,
    Take,
    collect,
    counted,
    for_each,
    items_of,
    source_of,
)
from zymase.trace.python.optional import storable, usable
from zymase.trace.stand_ins import type_of
from zymase.trace.table import implements
from zymase.trace.values import Array, Traced, python_int

_MADE_OUTSIDE = "compiled code cannot take items from an iterator that was made outside it; pass a list"


@implements(range)
def _range(*args: Any) -> Any:
    if not any(isinstance(x, Traced) for x in args):
        return range(*args)
    start, stop, step = map(index_of, (0, *args, 1) if len(args) == 1 else (*args, 1)[:3])
    if isinstance(step, int) and step:
        count = indexing.count_of(start, stop, step)
        return Counted(count, lambda k: python_int(build.total(start, (step, k))))
    require(build.ne(as_value(step), 0), ValueError, "range() arg 3 must not be zero")
    count = build.neg(build.apply(ops.FLOOR_DIV, as_value(build.difference(start, stop)), as_value(step)))
    return Counted(count, lambda k: python_int(build.add(as_value(start), build.mul(as_value(k), as_value(step)))))


@implements((Counted, "__getitem__"))
def _part_of_range(numbers: Counted, key: Any, /) -> Any:
    length = build.greatest(numbers.length, 0)
    if not isinstance(key, slice):
        return numbers.item(build.position(index_of(key), length, 0))
    start, size, step = indexing.span_of(key, length)
    return Counted(size, lambda k: numbers.item(build.total(start, (step, k))))


@implements(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> OneShot:
    if all(is_scalar(x) and dtype_of(x).kind in "biu" for x in (start, step)):
        return OneShot(Counted(ops.NO_LIMIT, lambda k: start + python_int(k) * step))
    # Floats are added up one by one, since their rounding may decide when a loop ends.
    following = Cell("the next number of this count", start)

    def pull(take: Take) -> bool:
        store(following, objects.operate("add", number := usable(following.get()), step))
        take(number)
        return True

    return OneShot(Pulled(pull))


@implements(itertools.repeat)
def _repeat(object: Any, times: Any = ops.NO_LIMIT) -> OneShot:
    return OneShot(Counted(index_of(times), lambda _: object))


@implements(itertools.cycle)
def _cycle(iterable: Any, /) -> OneShot:
    if not isinstance(source := source_of(iterable, may_roll=False), Counted):
        refuse("compiled code cannot cycle over a generator; make it a list")
    items = tuple(iter(source))
    return OneShot(Counted(ops.NO_LIMIT * bool(items), lambda k: objects.get_item(items, python_int(k) % len(items))))


@implements(itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> OneShot:
    if all(isinstance(x, list | tuple | str) for x in iterables):
        return OneShot(counted(tuple(itertools.zip_longest(*iterables, fillvalue=fillvalue))))
    iterators = list(map(_iter, iterables))

    def pull(take: Take) -> Any:
        row = [ResultCell("an item of zip_longest", fillvalue) for _ in iterators]
        found = [iterator.pull(functools.partial(store, cell)) for iterator, cell in zip(iterators, row, strict=True)]
        has_item = functools.reduce(operator.or_, found)
        branch(here("row"), has_item, lambda: take(tuple(storable(cell.get()) for cell in row)))
        return has_item

    return OneShot(Pulled(pull))


def _numbered(producer: Producer, step: Callable[[Extent, Any], Any]) -> None:
    """Run a generator, and give `step` each item with its count."""
    count = Cell("the count of items", 0)

    def body(item: Any) -> Any:
        number = count.get()
        store(count, number + 1)
        return step(index_of(number), item)

    producer(body)


def _below(count: Extent, length: Extent) -> Any:
    return True if length == ops.NO_LIMIT else python_int(count) < python_int(length)


@implements(zip)
def _zip(*iterables: Any, strict: bool = False) -> OneShot:
    iterators = list(map(_iter, iterables))
    generators = [x for x in iterators if not isinstance(x.source, Counted)]
    # Lengths are compared beforehand where they can be, unless a handler would see that no trip had run.
    lengths_differ = len({x.source.length for x in iterators if isinstance(x.source, Counted)}) > 1
    checks_late = strict and (generators or (lengths_differ and trace().builder.watchers))
    if checks_late or len(generators) > 1 or any(isinstance(x.source, Pulled) for x in generators):
        return OneShot(Pulled(functools.partial(_pull_row, iterators, strict=strict)))
    sources = [iterator.take_rest() for iterator in iterators]
    sequences = [source for source in sources if isinstance(source, Counted)]
    lengths = [build.greatest(source.length, 0) for source in sequences] or [ops.NO_LIMIT if sources else 0]
    length = functools.reduce(build.least, [n for n in lengths if n != ops.NO_LIMIT] or lengths)
    if len(sequences) < len(sources):
        return OneShot(_zip_with_generator(sources, length))
    for other in lengths[1:] if strict else ():
        require(build.eq(as_value(other), as_value(lengths[0])), ValueError, "zip() arguments differ in length")
    rolled, checks = all(source.rolled for source in sequences), tuple(source.check for source in sequences)
    return OneShot(Counted(length, lambda k: tuple(source.item(k) for source in sequences), rolled, checks))


def _pull_row(iterators: Sequence[OneShot], take: Take, *, strict: bool) -> Any:
    is_whole = Cell("whether all have an item", False)

    def extend(row: tuple[Any, ...]) -> None:
        if len(row) == len(iterators):
            store(is_whole, True)
            take(row)
            return
        has_item = iterators[len(row)].pull(lambda item: extend((*row, item)))
        if strict:
            branch(here("strict"), has_item, lambda: None, lambda: _check_ends(iterators, len(row)))

    extend(())
    return is_whole.get()


def _check_ends(iterators: Sequence[OneShot], first_to_end: int) -> None:
    def fail(_: Any = None) -> None:
        raise ValueError("zip() arguments differ in length")

    if first_to_end:
        fail()
    for other in iterators[1:]:
        other.pull(fail)


def _zip_with_generator(sources: Sequence[Counted | Producer], length: Extent) -> Producer:
    """The generator drives. If it comes first, it gives one item more than the others have, as in Python."""
    (producer,) = (source for source in sources if not isinstance(source, Counted))
    is_first = sources[0] is producer

    def run(consumer: Body) -> None:
        def step(count: Extent, item: Any) -> Any:
            def row() -> Any:
                return consumer(tuple(_item(x, count) if isinstance(x, Counted) else item for x in sources))

            if is_first:
                return choose(here("zip"), _below(count, length), row, lambda: False)
            return choose(here("zip"), row(), lambda: _below(build.total(count, 1), length), lambda: False)

        choose(here("zip starts"), is_first or _below(0, length), lambda: _numbered(producer, step), lambda: None)

    return run


def _item(source: Counted, count: Extent) -> Any:
    return source.item(count if source.rolled else operator.index(python_int(count)))


implements(enumerate)(lambda iterable, start=0: _zip(_count(start), iterable))


@implements(reversed)
def _reversed(sequence: Any, /) -> Any:
    if method := attributes.special(sequence, "reversed"):
        return call(method, sequence)
    if isinstance(sequence, OneShot | set | frozenset):
        raise TypeError("this object is not reversible")
    source = counted(sequence)
    return OneShot(replace(source, item=lambda k: source.item(build.total(source.length, -1, (-1, k)))))


def mapped(function: Callable[[Any], Any], iterable: Any) -> OneShot:
    source = _iter(iterable)
    return OneShot(
        lambda consumer: for_each(here("map"), source, lambda x: consumer(function(x))),
        lambda: lambda take: source.pull(lambda x: take(function(x))),
    )


implements(map)(lambda function, /, *iterables: mapped(lambda row: call(function, *row), _zip(*iterables)))
implements(itertools.starmap)(lambda function, rows, /: mapped(lambda row: call(function, *items_of(row)), rows))


def _tested(function: Any, iterable: Any, /, *, goes_on: bool) -> OneShot:
    """Pass on the items that pass a test. `goes_on` says what follows one that fails."""
    source = _iter(iterable)

    def step(consumer: Body, item: Any) -> Any:
        keep = objects.truth(item if function is None else call(function, item))
        return choose(here("keep"), keep, lambda: consumer(item), lambda: goes_on)

    return OneShot(lambda consumer: for_each(here("filter"), source, functools.partial(step, consumer)))


implements(filter)(lambda function, iterable, /: _tested(function, iterable, goes_on=True))
implements(itertools.takewhile)(lambda function, iterable, /: _tested(function, iterable, goes_on=False))


def _each_of(site: object, iterable: Any, body: Body) -> Any:
    """Run an inner loop, and tell whether the outer one should go on."""
    go = Cell("the loop's condition", True)

    def step(item: Any) -> Any:
        store(go, body(item))
        return go.get()

    for_each(site, iterable, step)
    return go.get()


def _snapshot(iterable: Any) -> Counted:
    """Take all the items now, so that later writes do not change them."""
    if isinstance(iterable, Array) and iterable.ndim == 1:
        iterable = iterable.copy()
    elif isinstance(iterable, OneShot):
        iterable = collect(here("snapshot"), iterable)
    source = counted(iterable)
    return source if source.rolled else counted(tuple(iter(source)))


@implements(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> OneShot:
    sources = list(map(_snapshot, iterables)) * repeat

    def run(consumer: Body, chosen: tuple[Any, ...] = ()) -> Any:
        if len(chosen) == len(sources):
            return consumer(chosen)
        return _each_of(here(("product", len(chosen))), sources[len(chosen)], lambda x: run(consumer, (*chosen, x)))

    return OneShot(run)


def _combinations(iterable: Any, r: Any, gap: int) -> OneShot:
    """Each position is at least `gap` after the one before it."""
    source, size = _snapshot(iterable), operator.index(r)

    def run(consumer: Body, first: Extent = 0, chosen: tuple[Any, ...] = ()) -> Any:
        if len(chosen) == size:
            return consumer(chosen)
        places = Counted(build.difference(source.length, first), lambda k: build.total(first, k), source.rolled)
        return _each_of(
            here(("combinations", len(chosen))),
            places,
            lambda k: run(consumer, build.total(k, gap), (*chosen, source.item(k))),
        )

    return OneShot(run)


implements(itertools.combinations)(lambda iterable, r: _combinations(iterable, r, 1))
implements(itertools.combinations_with_replacement)(lambda iterable, r: _combinations(iterable, r, 0))


@implements(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> OneShot:
    return OneShot(counted(tuple(itertools.permutations(items_of(iterable), None if r is None else operator.index(r)))))


@implements(itertools.chain.from_iterable)
def _chained(iterables: Any, /) -> OneShot:
    return OneShot(lambda consumer: for_each(here("chain"), iterables, lambda x: _each_of(here("link"), x, consumer)))


implements(itertools.chain)(lambda *iterables: _chained(iterables))


def _pairs_from(items: OneShot, consumer: Body) -> None:
    previous = ResultCell("the previous item")

    def step(count: Extent, item: Any) -> Any:
        before = previous.get()
        store(previous, item)
        is_later = before is not UNBOUND and python_int(count) > 0
        return choose(here("pair"), is_later, lambda: consumer((storable(before), item)), lambda: True)

    _numbered(functools.partial(for_each, here("pairs of"), items), step)


@implements(itertools.pairwise)
def _pairwise(iterable: Any, /) -> OneShot:
    """Each item of a sequence is read twice, unless the sequence changes in between."""
    site, source = here("pairs"), source_of(iterable)
    if isinstance(iterable, OneShot) or not isinstance(source, Counted) or trace().uses(site, Remedy.ROLL):
        return OneShot(functools.partial(_pairs_from, OneShot(source)))
    cell = iterable.base if isinstance(iterable, Array) else owned(plain(iterable))
    before = cell and cell.get()

    def pair(place: Extent) -> tuple[Any, Any]:
        if cell and not identical(cell.get(), before):
            trace().try_next(site, (Remedy.ROLL,))
        return source.item(place), source.item(build.total(place, 1))

    return OneShot(replace(source, length=build.total(source.length, -1), item=pair))


@implements(itertools.islice)
def _slice(iterable: Any, /, *bounds: Any) -> OneShot:
    given = slice(*bounds)
    start, step = 0 if given.start is None else given.start, 1 if given.step is None else given.step
    for bound, least in ((start, 0), (given.stop, 0), (step, 1)):
        if bound is not None:
            require(build.le(least, index_of(bound)), ValueError, "a bound of islice() is negative, or its step is 0")
    rows = _zip(_count() if given.stop is None else _range(call(max, start, given.stop)), iterable)

    def keep(consumer: Body, row: tuple[Any, Any]) -> Any:
        wanted = (row[0] >= start) & ((row[0] - start) % step == 0)
        return choose(here("islice"), wanted, lambda: consumer(row[1]), lambda: True)

    if len(bounds) == 1:
        return mapped(operator.itemgetter(1), rows)
    return OneShot(lambda consumer: for_each(here("slice"), rows, functools.partial(keep, consumer)))


@implements(np.ndindex)
def _ndindex(*shape: Any) -> OneShot:
    return _product(*map(_range, shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape))


def _iter(x: Any, /) -> OneShot:
    return x if isinstance(x, OneShot) else OneShot(source_of(x))


implements(iter)(lambda x, /: call(method, x) if (method := attributes.special(x, "iter")) else _iter(x))


def _pull_by_method(iterator: Any, take: Take) -> Any:
    if not (method := attributes.special(iterator, "next")):
        refuse(_MADE_OUTSIDE)
    item = ResultCell("the result of __next__")
    outcome = attempt(here("next"), lambda: store(item, call(method, iterator)), lambda: [StopIteration])
    has_item = 0 in outcome.errors and outcome.handler == 0
    branch(here("has next"), has_item, lambda: take(storable(item.get())))
    return has_item


@implements(OWN_ITERATOR)
def _own_iterator(x: Any, /) -> OneShot:
    if isinstance(x, displays.Bar):
        return x.iterator()
    if isinstance(x, Iterator) and not kind_of(type(x)):
        refuse(_MADE_OUTSIDE)
    if method := attributes.special(x, "iter"):
        iterator = usable(call(method, x))
        if not isinstance(iterator, OneShot):
            return OneShot(Pulled(functools.partial(_pull_by_method, iterator)))
        return iterator
    cls = type_of(x)
    if is_scalar(x) or not (hasattr(cls, "__iter__") or hasattr(cls, "__getitem__")):
        raise TypeError(f"'{cls.__name__}' object is not iterable")
    refuse(f"compiled code cannot iterate over a {cls.__name__}; pass a list, or give it a generator as __iter__")


@implements(next)
def _next(iterator: Any, default: Any = UNBOUND, /) -> Any:
    found = ResultCell("the result of next", default)

    def take(item: Any) -> bool:
        store(found, item)
        return False

    if not isinstance(iterator, OneShot):
        _pull_by_method(iterator, take)
    elif isinstance(iterator.source, Counted | Pulled):
        iterator.pull(take)
    else:
        for_each(None, iterator, take)
    result = found.get()
    if result is UNBOUND:
        raise StopIteration
    if may_be_unbound(result):
        require(result.present, StopIteration, "")
        return result.value
    return result
