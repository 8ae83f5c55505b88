"""The methods of lists and deques, and the modules that keep a list in order: `heapq` and `bisect`."""

from __future__ import annotations

import bisect
import functools
import heapq
import operator
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.trace import containers
from zymase.trace.choices import Choice
from zymase.trace.containers import changing, holds_only_constants
from zymase.trace.context import Refusal, here, refuse, require
from zymase.trace.flow.branches import choose
from zymase.trace.items import Field, Item, Record
from zymase.trace.library.builtins.iterators import mapped
from zymase.trace.lists import Rows, plain, rows_of
from zymase.trace.operands import index_of, is_scalar, value_of, with_shape
from zymase.trace.python import objects, sequences
from zymase.trace.python.calls import call, takes_optional
from zymase.trace.python.iteration import append, collect, counted, extend, for_all, items_of
from zymase.trace.python.optional import storable, usable
from zymase.trace.table import Implementation, implements
from zymase.trace.values import Array, Traced, python_int

_LONGEST_UNROLLED_SORT = 16


@implements(list)
def _list(iterable: Any = (), /) -> Any:
    is_short = (
        isinstance(iterable, Array) and iterable.ndim and iterable.extents[0] in range(_LONGEST_UNROLLED_SORT + 1)
    )
    return items_of(iterable) if is_short or isinstance(iterable, range) else collect(here("list"), iterable)


@implements(deque.__init__)
def _start_deque(self: Any, /, iterable: Any = (), maxlen: Any = None) -> None:
    with changing(self):
        deque.__init__(self, (), None if maxlen is None else operator.index(maxlen))
    extend(here("deque"), self, iterable)


implements(list.append, deque.append)(takes_optional(lambda items, item, /: append(plain(items), item)))
implements(list.extend, deque.extend)(lambda items, iterable, /: extend(here("extend"), plain(items), iterable))
implements(list.pop)(sequences.pop)
implements(deque.pop)(lambda items, /: sequences.pop(items))
implements(deque.popleft)(lambda items, /: sequences.pop(items, 0))
implements(list.copy)(lambda items, /: collect(here("copy"), items))


@implements(list.clear, deque.clear)
def _clear(owner: Any, /) -> None:
    with changing(items := plain(owner)):
        items.clear()


@implements(list.reverse, deque.reverse)
def _reverse(owner: Any, /) -> None:
    if rows := rows_of(items := plain(owner)):
        sequences.put_rows(items, rows.holding(rows.stored()[::-1].read()))
    else:
        with changing(items):
            items.reverse()


@implements(list.insert)
@takes_optional
def _insert(owner: Any, index: Any, item: Any, /) -> None:
    items, index = plain(owner), usable(index)
    if not rows_of(items) and not sequences.is_from_data(index):
        with changing(items):
            items.insert(index, storable(item))
        return
    length, index = sequences.rolled(items, here("insert"), usable(item)).length, value_of(python_int(index_of(index)))
    position = build.select(build.lt(index, 0), build.add(index, length), index)
    append(items, item)
    sequences.put_rows(items, items[0].with_last_at(build.greatest(build.least(position, length), 0)))


@implements(deque.appendleft)
@takes_optional
def _append_left(owner: Any, item: Any, /) -> None:
    _reverse(owner)
    append(plain(owner), item)
    _reverse(owner)


def matches(iterable: Any, item: Any) -> Any:
    """Tell of each item in turn whether it counts as `item`."""
    return mapped(lambda x: x is item or objects.truth(objects.equal(x, item)), iterable)


implements(list.count, tuple.count, deque.count)(takes_optional(lambda items, x, /: call(sum, matches(items, x))))


@implements(list.index, tuple.index, deque.index)
def _index(items: Any, item: Any, /, *bounds: Any) -> Any:
    if bounds:
        objects.comparable((items, item))
        return items.index(item, *bounds)
    place, _ = call(next, call(filter, operator.itemgetter(1), call(enumerate, matches(items, item))), (-1, False))
    if isinstance(place, int) and place < 0:
        raise ValueError("the item is not in the list")
    require(build.le(0, value_of(place)), ValueError, "the item is not in the list")
    return place


@implements(list.remove, deque.remove)
def _remove(items: Any, item: Any, /) -> None:
    sequences.pop(items, _index(items, item))


# Sorting


@implements(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = usable(call(list, iterable))
    if (rows := rows_of(items)) and isinstance(rows.length, int) and rows.length <= _LONGEST_UNROLLED_SORT:
        items = items_of(items)
    ranks = items if key is None else collect(here("keys"), mapped(functools.partial(call, key), items))
    if rows_of(items) or (len(items) > _LONGEST_UNROLLED_SORT and (rows_of(ranks) or _holds_traced(ranks))):
        return [_sorted_rows(*(sequences.rolled(x, here("sort")) for x in (items, ranks)), reverse=bool(reverse))]
    pairs = list(zip(map(usable, items_of(ranks)), items, strict=True))

    def precedes(a: Any, b: Any) -> Any:
        return objects.truth(objects.operate("lt", *((b[0], a[0]) if reverse else (a[0], b[0]))))

    if not _holds_traced(ranks):
        # Python's sort asks only whether one item is less than another.
        return [x for _, x in sorted(pairs, key=functools.cmp_to_key(lambda a, b: -precedes(a, b)))]
    for leaf in containers.leaves(ranks) if len(pairs) > 2 else ():
        if is_scalar(leaf):
            _require_no_nan(leaf)
    # Only neighbours swap, which keeps equal items in order.
    for end in range(1, len(pairs)):
        for k in range(end, 0, -1):
            a, b = pairs[k - 1], pairs[k]
            sides = (functools.partial(tuple, side) for side in ((b, a), (a, b)))
            pairs[k - 1 : k + 1] = usable(choose(here("swap"), precedes(b, a), *sides))
    return [x for _, x in pairs]


def _require_no_nan(keys: Any) -> None:
    require(value_of(keys == keys), Refusal, "Python's order of a list with a NaN in it is arbitrary; use np.sort")


def _holds_traced(tree: Any) -> bool:
    return any(isinstance(leaf, Traced | Choice | Rows) for leaf in containers.leaves(plain(tree)))


def _is_numbers(kind: Item) -> bool:
    """Tell a real number, or a tuple of those."""
    if isinstance(kind, Record):
        return issubclass(kind.cls, tuple) and all(map(_is_numbers, kind.parts))
    return isinstance(kind, Field) and not kind.row.shape and kind.row.dtype.kind != "c"


def _sorted_rows(items: Rows, ranks: Rows, *, reverse: bool) -> Rows:
    if not _is_numbers(ranks.kind):
        ranks.cannot("be sorted, except by numbers or tuples of them; give a key").refuse()
    step = -1 if reverse else 1  # Reversing before and after keeps equal items in order.
    keys = ranks.stored()[::step]
    _require_no_nan(keys)
    order = np.argsort(keys, kind="stable") if keys.ndim == 1 else np.lexsort(keys.T[::-1])
    return items.holding(with_shape(value_of(items.stored()[::step][order][::step]), items.stored().extents))


@implements(list.sort)
def _sort(items: Any, /, *, key: Any = None, reverse: bool = False) -> None:
    sequences.set_item(items, slice(None), _sorted(items, key=key, reverse=reverse))


def _bisect(side: Any, items: Any, x: Any) -> Any:
    if holds_only_constants((items, x)):
        return (bisect.bisect_left if side == "left" else bisect.bisect_right)(items, x)
    if not is_scalar(x):
        refuse("compiled code can bisect only a list of numbers; use heapq for tuples")
    place = call(np.searchsorted, items, x, side=side)
    # No item is less than a NaN, though NumPy sorts that last.
    return python_int(index_of(place * (x == x) if side == "left" else place))


implements(bisect.bisect_left)(functools.partial(_bisect, "left"))
implements(bisect.bisect_right)(functools.partial(_bisect, "right"))
implements(bisect.insort_left)(lambda a, x: _insert(a, _bisect("left", a, x), x))
implements(bisect.insort_right)(lambda a, x: _insert(a, _bisect("right", a, x), x))


# Heaps. The module's own Python code moves the items, so they end up where Python would put them.


def _on_heaps(function: Any) -> Callable[[Implementation], Implementation]:
    def register(traced: Implementation) -> Implementation:
        def implementation(heap: Any, /, *items: Any) -> Any:
            if holds_only_constants((heap, items)):
                with changing(heap):
                    return function(heap, *items)
            sequences.rolled(heap, here("heap"), *items)
            return traced(usable(heap), *items)

        implements(function)(implementation)
        return traced

    return register


def _length(heap: Any) -> Any:
    return python_int(counted(heap).length)


@_on_heaps(heapq.heappush)
def _push(heap: Any, item: Any) -> None:
    append(plain(heap), item)
    call(vars(heapq)["_siftdown"], heap, 0, _length(heap) - 1)


@_on_heaps(heapq.heapreplace)
def _replace_least(heap: Any, item: Any) -> Any:
    least = sequences.get_item(heap, 0)
    sequences.set_item(heap, 0, item)
    call(vars(heapq)["_siftup"], heap, 0)
    return least


@_on_heaps(heapq.heappop)
def _pop_least(heap: Any) -> Any:
    last = sequences.pop(heap)
    return choose(here("heap"), objects.truth(heap), lambda: _replace_least(heap, last), lambda: last)


@_on_heaps(heapq.heappushpop)
def _push_and_pop(heap: Any, item: Any) -> Any:
    def is_less() -> Any:
        return objects.truth(objects.operate("lt", usable(sequences.get_item(heap, 0)), item))

    stays = choose(here("heap"), objects.truth(heap), is_less, lambda: False)
    return choose(here("heap"), stays, lambda: _replace_least(heap, item), lambda: item)


@_on_heaps(heapq.heapify)
def _heapify(heap: Any) -> None:
    parents = call(reversed, call(range, _length(heap) // 2))
    for_all(here("heapify"), parents, lambda k: call(vars(heapq)["_siftup"], heap, k))


def _first_sorted(n: Any, iterable: Any, key: Any = None, *, reverse: bool) -> Any:
    return sequences.get_item(_sorted(iterable, key=key, reverse=reverse), slice(call(max, n, 0)))


implements(heapq.nsmallest)(functools.partial(_first_sorted, reverse=False))
implements(heapq.nlargest)(functools.partial(_first_sorted, reverse=True))
