"""Making, measuring and searching the built-in containers."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterator, Mapping, Set
from typing import Any

from zymase.ir import build
from zymase.trace import containers, host
from zymase.trace.choices import Choice
from zymase.trace.context import here
from zymase.trace.flow.branches import split
from zymase.trace.flow.join import Maybe
from zymase.trace.immutable import is_immutable
from zymase.trace.library.builtins.folds import any_of
from zymase.trace.library.builtins.lists import matches
from zymase.trace.lists import GrowingList, plain
from zymase.trace.python import attributes, objects
from zymase.trace.python.calls import call, takes_optional
from zymase.trace.python.iteration import Counted, counted, for_all, items_of
from zymase.trace.python.optional import storable, usable
from zymase.trace.table import implements
from zymase.trace.values import Array, Traced, python_int


@implements(len)
def _len(x: Any, /) -> Any:
    if isinstance(x, host.Text):
        return len(x.known())
    if method := attributes.special(x, "len"):
        return call(method, x)
    if isinstance(x, Counted):
        return python_int(build.greatest(x.length, 0))
    return python_int(counted(x).length) if isinstance(x, GrowingList) or (isinstance(x, Array) and x.ndim) else len(x)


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
implements(dict.setdefault)(takes_optional(objects.set_default))
implements(operator.delitem)(objects.delete_item)


@implements(vars(collections)["_count_elements"])
def _count(counts: Any, iterable: Any, /) -> None:
    """Do the work of `Counter`."""
    for_all(here("count"), iterable, lambda key: objects.set_item(counts, key, call(dict.get, counts, key, 0) + 1))


@implements(operator.contains)
@takes_optional
def _contains(container: Any, item: Any, /) -> Any:
    container = usable(container)
    if type(container) in (list, tuple):
        return any_of(matches(container, item))
    if isinstance(item := storable(item), Choice | Maybe):
        return split(item, lambda option: _contains(container, option))
    item = usable(item)
    if method := attributes.special(container, "contains"):
        return objects.truth(call(method, container, item))
    if isinstance(container, Array):
        return objects.truth((container == item).any())
    if isinstance(container, str | host.Text):
        return objects.hashable(item) in objects.hashable(container)
    if isinstance(container, Mapping | Set) and not isinstance(item, Traced):
        return objects.with_key(container, item, lambda key: key in container)
    if isinstance(container, range) and isinstance(item, Traced) and item.dtype.kind in "biu" and container:
        low, high = sorted((container[0], container[-1]))
        return objects.truth((low <= item) & (item <= high) & ((item - low) % container.step == 0))
    if containers.holds_only_constants(item) and is_immutable(container):
        return item in container
    return any_of(matches(container, item))
