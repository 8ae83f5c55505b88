"""Values that a join has left unfit for direct use: missing in some runs, chosen, poisoned, or growing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from zymase.trace.choices import Choice
from zymase.trace.containers import owned
from zymase.trace.context import Poison, Refusal, require
from zymase.trace.flow.branches import split
from zymase.trace.flow.join import Maybe, may_be_unbound
from zymase.trace.lists import GrowingList, plain, rows_of

_NONE_HERE = "a value that depends on the data is None here; test it with 'is None' first"


def storable(value: Any) -> Any:
    """Check that a cell or a container holds something, which may still be None in some runs."""
    while may_be_unbound(value):
        require(value.present, UnboundLocalError, "a variable is read before it has a value")
        value = value.value
    if isinstance(value, Poison):
        value.refuse()
    if (cell := owned(value := plain(value))) and cell.poison:
        cell.poison.refuse()
    return value


def usable(value: Any) -> Any:
    """Make what a cell or a container holds ready to compute with."""
    value = storable(value)
    if isinstance(value, Maybe):
        require(value.present, Refusal, _NONE_HERE)
        return usable(value.value)
    return GrowingList(value) if rows_of(value) else value


def on_each_option(count: int, *, or_none: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let a function take choices as its first `count` arguments, and values that may be None if `or_none`."""
    kinds = (Choice, Maybe) if or_none else Choice

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def branching(*args: Any) -> Any:
            for k, x in enumerate(args[:count]):
                if isinstance(x, kinds):
                    return _with_options(branching, args, k, storable if or_none else usable)
            return function(*args)

        return branching

    return decorate


def _with_options(function: Callable[..., Any], args: tuple[Any, ...], k: int, ready: Callable[[Any], Any]) -> Any:
    def on_option(option: Any) -> Any:
        return function(*args[:k], ready(option), *args[k + 1 :])

    value = storable(args[k])
    return split(value, on_option) if isinstance(value, Choice | Maybe) else on_option(value)
