"""Prepares the arguments of NumPy's functions, which know nothing of the tracer's text or the user's sequences."""

from __future__ import annotations

import collections
from typing import Any

from zymase.trace import host
from zymase.trace.containers import same_items
from zymase.trace.immutable import is_steady
from zymase.trace.lists import plain, rows_of
from zymase.trace.python import attributes, calls, objects
from zymase.trace.python.optional import usable


def prepared(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Only the first argument is taken for an array. Later ones may be passed on to a function of the user's."""
    positional = (*map(_as_nested_lists, args[:1]), *map(_as_option, args[1:]))
    return positional, {name: _as_option(value) for name, value in kwargs.items()}


def _as_option(x: Any) -> Any:
    return x.known() if isinstance(x, host.Text) else x


def _as_nested_lists(x: Any) -> Any:
    """Take the items of any other sequence, which NumPy would do by running its methods out of the tracer's sight."""
    if type(x) is collections.deque and not rows_of(x):
        return list(x)
    if type(x) in (list, tuple):
        items = type(x)(_as_nested_lists(plain(usable(item))) for item in x)
        return x if same_items(items, x) else items
    if is_steady(type(x)) or isinstance(x, dict) or not all(attributes.special(x, name) for name in ("len", "getitem")):
        return _as_option(x)
    return [_as_nested_lists(usable(objects.get_item(x, k))) for k in range(calls.call(len, x))]
