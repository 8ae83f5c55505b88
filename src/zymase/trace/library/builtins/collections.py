"""Making, measuring, searching and sorting the built-in containers."""

from __future__ import annotations

import bisect
import functools
import operator
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.trace import containers, host
from zymase.trace.context import refuse
from zymase.trace.flow.branches import choose
from zymase.trace.immutable import is_immutable
from zymase.trace.library.builtins.folds import any_of
from zymase.trace.library.builtins.iterators import mapped
from zymase.trace.lists import GrowingList, plain
from zymase.trace.operands import index_of
from zymase.trace.python import attributes, objects, sequences
from zymase.trace.python.calls import call, takes_optional
from zymase.trace.python.iteration import Counted, append, collect, counted, extend, items_of
from zymase.trace.python.optional import usable
from zymase.trace.table import implements
from zymase.trace.values import Array, Traced, python_int

_LONGEST_TRACED_SORT = 16


@implements(len)
def _len(x: Any, /) -> Any:
    if isinstance(x, host.Text):
        return len(x.known())
    if method := attributes.special(x, "len"):
        return call(method, x)
    if isinstance(x, Counted):
        return python_int(build.greatest(x.length, 0))
    return python_int(counted(x).length) if isinstance(x, GrowingList) or (isinstance(x, Array) and x.ndim) else len(x)


@implements(list)
def _list(iterable: Any = (), /) -> Any:
    is_short = isinstance(iterable, Array) and iterable.ndim and iterable.extents[0] in range(_LONGEST_TRACED_SORT + 1)
    return items_of(iterable) if is_short or isinstance(iterable, range) else collect(objects.here("list"), iterable)


implements(tuple)(lambda iterable=(), /: iterable if type(iterable) is tuple else tuple(items_of(iterable)))
implements(tuple.__new__)(lambda cls, iterable=(), /: tuple.__new__(cls, items_of(iterable)))
implements(set)(lambda iterable=(), /: set(map(objects.hashable, items_of(iterable))))


@implements(dict)
def _dict(source: Any = (), /, **entries: Any) -> dict[Any, Any]:
    if isinstance(source, Mapping):
        pairs: Iterator[Any] = ((key, objects.get_item(source, key)) for key in items_of(source))
    else:
        pairs = map(items_of, items_of(source))
    return {objects.hashable(key): plain(value) for key, value in (*pairs, *entries.items())}


implements(dict.fromkeys)(lambda keys, value=None, /: _dict([(key, value) for key in items_of(keys)]))
implements(dict.__getitem__)(objects.get_entry)
implements(list.append)(takes_optional(lambda items, item, /: append(plain(items), item)))
implements(list.extend)(lambda items, iterable, /: extend(objects.here("extend"), plain(items), iterable))
implements(list.pop)(sequences.pop)
implements(list.copy)(lambda items, /: collect(objects.here("copy"), items))
implements(operator.delitem)(objects.delete_item)


@implements(operator.contains)
@takes_optional
def _contains(container: Any, item: Any, /) -> Any:
    container = usable(container)
    if type(container) in (list, tuple):
        return _has_item(container, item)
    item = usable(item)
    if method := attributes.special(container, "contains"):
        return objects.truth(call(method, container, item))
    if isinstance(container, Array):
        return objects.truth((container == item).any())
    if isinstance(container, str | host.Text):
        return objects.hashable(item) in objects.hashable(container)
    is_known = all(map(is_immutable, containers.leaves(item)))
    if isinstance(container, Mapping | Set) and (is_known or not isinstance(item, Traced)):
        return objects.hashable(item) in container
    if isinstance(container, range) and isinstance(item, Traced) and item.dtype.kind in "biu" and container:
        low, high = sorted((container[0], container[-1]))
        return objects.truth((low <= item) & (item <= high) & ((item - low) % container.step == 0))
    if is_known and is_immutable(container):
        return item in container
    return _has_item(container, item)


def _has_item(iterable: Any, item: Any) -> Any:
    return any_of(mapped(lambda x: x is item or objects.equal(x, item), iterable))


def _bisect(side: Any, items: Any, x: Any) -> Any:
    if all(map(is_immutable, containers.leaves((items, x)))):
        return (bisect.bisect_left if side == "left" else bisect.bisect_right)(items, x)
    place = call(np.searchsorted, items, x, side=side)
    # No item is less than a NaN, though NumPy sorts that last.
    return python_int(index_of(place * (x == x) if side == "left" else place))


implements(bisect.bisect_left)(functools.partial(_bisect, "left"))
implements(bisect.bisect_right)(functools.partial(_bisect, "right"))


@implements(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    pairs = [(usable(x if key is None else call(key, x)), x) for x in items_of(iterable)]

    def precedes(a: Any, b: Any) -> Any:
        return objects.truth(objects.operate("lt", *((b[0], a[0]) if reverse else (a[0], b[0]))))

    if not any(isinstance(leaf, Traced) for rank, _ in pairs for leaf in containers.leaves(rank)):
        # Python's sort asks only whether one item is less than another.
        return [x for _, x in sorted(pairs, key=functools.cmp_to_key(lambda a, b: -precedes(a, b)))]
    if len(pairs) > _LONGEST_TRACED_SORT:
        refuse(f"compiled code can sort at most {_LONGEST_TRACED_SORT} traced items of a list; use np.sort")
    # Only neighbours swap, which keeps equal items in order.
    for end in range(1, len(pairs)):
        for k in range(end, 0, -1):
            a, b = pairs[k - 1], pairs[k]
            sides = (functools.partial(tuple, side) for side in ((b, a), (a, b)))
            pairs[k - 1 : k + 1] = usable(choose(objects.here(("swap", end, k)), precedes(b, a), *sides))
    return [x for _, x in pairs]


@implements(list.sort)
def _sort(items: Any, /, **options: Any) -> None:
    sequences.set_item(items, slice(None), _sorted(items, **options))
