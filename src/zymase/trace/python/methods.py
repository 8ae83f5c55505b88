"""Calls the methods of Python's built-in types. They run natively, and changes go through the journal."""

from __future__ import annotations

import collections
import types
from collections.abc import MappingView
from typing import Any

import numpy as np

from zymase.trace import host
from zymase.trace.containers import adopt, changing, kind_of
from zymase.trace.context import trace
from zymase.trace.immutable import IMMUTABLE_TYPES, is_immutable
from zymase.trace.lists import GrowingList
from zymase.trace.python import attributes, calls, objects, pure
from zymase.trace.python.iteration import OneShot, items_of
from zymase.trace.python.optional import storable, usable
from zymase.trace.roots import Attribute

# The methods of built-in containers that leave them as they are, and those whose last argument becomes an item.
_READERS = {
    *("get", "keys", "values", "items", "copy", "__len__", "__iter__", "__contains__", "__getitem__"),
    *("union", "intersection", "difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint"),
}
_STORERS = frozenset(("insert", "setdefault", "get", "pop", "__setitem__"))


def call_bound(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    receiver = function.__self__
    method = getattr(type(receiver), function.__name__, None)
    if receiver is None or method is None or isinstance(receiver, types.ModuleType | type):
        calls.unknown(function)
    if isinstance(receiver, np.ndarray) or (kind_of(type(receiver)) and not is_immutable(receiver)):
        # It was bound outside, so it holds the caller's own object rather than the twin.
        twin = usable(trace().capture(Attribute(function, "__self__")).get())
        return calls.call(attributes.get_attribute(twin, function.__name__), *args, **kwargs)
    return calls.call(method, receiver, *args, **kwargs)


def call_unbound(method: Any, receiver: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(receiver, GrowingList):
        receiver.list[0].cannot(f"be used with .{method.__name__}()").refuse()
    if isinstance(receiver, str):
        args = tuple(items_of(x) if isinstance(x, OneShot) else x for x in args)
        return host.string_method(method, receiver, *args, **kwargs)
    if isinstance(receiver, tuple | MappingView):
        return pure.call_on_containers(method, (receiver, *map(usable, args)), kwargs)
    if isinstance(receiver, IMMUTABLE_TYPES):
        return pure.call(method, (receiver, *map(usable, args)), kwargs)
    if not isinstance(receiver, list | dict | set | collections.deque):
        calls.unknown(method)
    name = method.__name__
    args = tuple(map(storable if name in _STORERS else usable, args))
    if name == "get" and isinstance(receiver, dict):
        return objects.with_key(receiver, args[0], lambda key: method(receiver, key, *args[1:]))
    if args and isinstance(receiver, dict | set):
        args = (objects.hashable(args[0]), *args[1:])
    kwargs = {key: storable(value) for key, value in kwargs.items()}
    if name in _READERS:
        return pure.call_on_containers(method, (receiver, *args), kwargs)
    with changing(receiver):
        return adopt(method(receiver, *args, **kwargs))
