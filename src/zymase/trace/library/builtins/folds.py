"""The functions that fold an iterable into one value. Each stays a loop."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from zymase.ir import build
from zymase.trace.context import here, require, store, trace
from zymase.trace.flow.branches import choose
from zymase.trace.flow.crossing import ResultCell
from zymase.trace.flow.join import may_be_unbound
from zymase.trace.flow.loops import Body
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.library.builtins.iterators import mapped
from zymase.trace.lists import plain
from zymase.trace.operands import index_of, python_type
from zymase.trace.python import objects
from zymase.trace.python.calls import call
from zymase.trace.python.iteration import OneShot, for_all, for_each
from zymase.trace.python.objects import negation, operate
from zymase.trace.python.optional import usable
from zymase.trace.table import implements
from zymase.trace.values import Scalar, Traced, python_int, scalar


class _Running:
    """A result so far. If it starts UNBOUND, the first item becomes the result."""

    def __init__(self, combine: Callable[[Any, Any], Any], start: Any) -> None:
        self._combine, self._cell = combine, ResultCell("the running result", plain(start))

    def add(self, item: Any) -> Any:
        result = self._split(lambda so_far: self._combine(usable(so_far), usable(item)), lambda: item)
        store(self._cell, plain(result))
        trace().dtype_log.append((here("fold"), result.dtype if isinstance(result, Traced) else None))
        return result

    def _split(self, if_bound: Callable[[Any], Any], otherwise: Callable[[], Any]) -> Any:
        so_far = self._cell.get()
        if may_be_unbound(so_far):
            return choose(here("first"), scalar(so_far.present, python=True), lambda: if_bound(so_far.value), otherwise)
        return otherwise() if so_far is UNBOUND else if_bound(so_far)

    def result(self, if_bound: Callable[[Any], Any], default: Any, error: type[Exception], message: str) -> Any:
        if default is not UNBOUND:
            return self._split(if_bound, lambda: default)
        so_far = self._cell.get()
        if so_far is UNBOUND:
            raise error(message)
        if may_be_unbound(so_far):
            require(so_far.present, error, message)
            so_far = so_far.value
        return if_bound(so_far)


def _fold(combine: Callable[[Any, Any], Any], iterable: Any, start: Any) -> _Running:
    running = _Running(combine, start)
    for_all(here("fold"), iterable, running.add)
    return running


def _same(x: Any) -> Any:
    return x


@implements(functools.reduce)
def _reduce(function: Any, iterable: Any, initial: Any = UNBOUND, /) -> Any:
    running = _fold(functools.partial(call, function), iterable, initial)
    return running.result(_same, UNBOUND, TypeError, "reduce() of empty iterable with no initial value")


def _total(name: str, iterable: Any, start: Any) -> Any:
    return _fold(functools.partial(operate, name), iterable, start).result(_same, start, TypeError, "")


implements(sum)(lambda iterable, /, start=0: _total("add", iterable, start))
implements(math.prod)(lambda iterable, /, *, start=1: _total("mul", iterable, start))


@implements(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> OneShot:
    def run(consumer: Body) -> None:
        combine = functools.partial(operate, "add") if func is None else functools.partial(call, func)
        running = _Running(combine, UNBOUND)
        items = iterable if initial is None else call(itertools.chain, (initial,), iterable)
        for_each(here("accumulate"), items, lambda item: consumer(running.add(item)))

    return OneShot(run)


def _best(comparison: str, *args: Any, key: Any = None, default: Any = UNBOUND) -> Any:
    """The first of the best items wins."""

    def better(so_far: Any, item: Any) -> Any:
        if python_type(item) is python_type(so_far) is int and Scalar in (type(item), type(so_far)):
            return python_int((build.least if comparison == "lt" else build.greatest)(index_of(so_far), index_of(item)))
        ranks = (item, so_far) if key is None else (usable(item[0]), usable(so_far[0]))
        return choose(here("better"), objects.truth(operate(comparison, *ranks)), lambda: item, lambda: so_far)

    items = args[0] if len(args) == 1 else args
    running = _fold(better, items if key is None else mapped(lambda x: (plain(call(key, x)), x), items), UNBOUND)
    message = f"{'min' if comparison == 'lt' else 'max'}() iterable argument is empty"
    return running.result(_same if key is None else lambda pair: pair[1], default, ValueError, message)


implements(min)(functools.partial(_best, "lt"))
implements(max)(functools.partial(_best, "gt"))


@implements(any)
def any_of(iterable: Any, /) -> Any:
    found = Cell("the result of any or all", False)

    def step(item: Any) -> Any:
        store(found, objects.truth(item))
        return negation(found.get())

    for_each(here("search"), iterable, step)
    return found.get()


implements(all)(lambda iterable, /: negation(any_of(mapped(lambda x: negation(objects.truth(x)), iterable))))
