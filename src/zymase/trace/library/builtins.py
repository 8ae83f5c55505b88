"""Python's built-in functions, and the helpers of the standard library that numerical code leans on."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import INDEX, as_value
from zymase.trace import containers, host
from zymase.trace.context import refuse, require, store, trace
from zymase.trace.flow.branches import choose
from zymase.trace.flow.crossing import ResultCell
from zymase.trace.flow.forms import Maybe
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.library import indexing
from zymase.trace.library.math_module import as_float
from zymase.trace.lists import GrowingList, plain
from zymase.trace.operands import index_of, python_type, value_of
from zymase.trace.python import objects, pure
from zymase.trace.python.calls import call
from zymase.trace.python.expressions import negation, usable
from zymase.trace.python.iteration import Counted, OneShot, collect, counted, for_each, items_of
from zymase.trace.table import implements
from zymase.trace.values import Array, Scalar, Traced, python_int, scalar


def _here(tag: str) -> object:
    return trace().site(tag)


# Numbers


@implements(int)
def _int(x: Any = 0, /, *base: Any) -> Any:
    if not isinstance(x, Traced):
        return pure.call(int, (x, *base), {})
    if x.ndim or x.dtype.kind == "c":
        raise TypeError("only a real number can be converted to a Python integer")
    return indexing.to_integer(x) if x.dtype.kind == "f" else scalar(value_of(x.item(), INDEX), python=True)


@implements(float)
def _float(x: Any = 0.0, /) -> Any:
    return scalar(as_float(x).value, python=True) if isinstance(x, Traced) else pure.call(float, (x,), {})


@implements(complex)
def _complex(real: Any = 0, imag: Any = None) -> Any:
    if isinstance(real, str):
        return complex(real)
    if imag is None:
        return scalar(value_of(real, np.dtype(complex)), python=True)
    return scalar(build.apply(ops.COMPLEX, as_float(real).value, as_float(imag).value), python=True)


@implements(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, Traced):
        return pure.call(round, (number, ndigits), {})
    if ndigits is None:
        return _int(np.rint(number) if number.dtype.kind == "f" else number)
    if python_type(number):
        refuse("round(x, ndigits) of a Python number rounds in decimal, which is not supported; use np.round")
    return np.round(number, ndigits)


implements(bool, operator.truth)(lambda x=False, /: objects.truth(x))
implements(operator.not_)(lambda x, /: negation(objects.truth(x)))
implements(operator.index)(lambda x, /: python_int(index_of(x)))
implements(slice)(slice)


# Types and attributes


@implements(type)
def _type(x: Any, /) -> type:
    if isinstance(x, Traced):
        return python_type(x) or (np.ndarray if isinstance(x, Array) else x.dtype.type)
    return range if isinstance(x, Counted) else str if isinstance(x, host.Text) else type(plain(x))


implements(isinstance)(
    lambda x, kinds, /: (
        issubclass(_type(x), kinds) if isinstance(x, Traced | GrowingList | Counted) else isinstance(x, kinds)
    )
)
implements(super)(super)
implements(setattr)(objects.set_attribute)


@implements(getattr)
def _getattr(owner: Any, name: str, default: Any = UNBOUND, /) -> Any:
    try:
        return objects.get_attribute(owner, name)
    except AttributeError:
        if default is UNBOUND:
            raise
        return default


@implements(hasattr)
def _hasattr(owner: Any, name: str, /) -> bool:
    if isinstance(owner, Traced):
        return hasattr(_type(owner), name)
    return _getattr(owner, name, missing := object()) is not missing


@implements(object.__setattr__)
def _set_field(owner: Any, name: str, value: Any, /) -> None:
    with containers.changing(owner):
        object.__setattr__(owner, name, plain(value))


implements(object.__init__)(lambda self, /: None)


@implements(copy.copy)
def _copy(x: Any) -> Any:
    if isinstance(x, Array):
        return np.copy(x)
    kind = containers.kind_of(type(x))
    return containers.rebuild(type(x), kind.open(x)) if kind and not objects.special(x, "copy") else _shared(x)


def _shared(x: Any) -> Any:
    if not isinstance(x, (Scalar, type, *pure.IMMUTABLE_TYPES)) and not callable(x):
        refuse(f"compiled code cannot copy a {_type(x).__name__}")
    return x


@implements(copy.deepcopy)
def _deep_copy(x: Any) -> Any:
    copies = {id(leaf): np.copy(leaf) for leaf in containers.leaves(x) if isinstance(leaf, Array)}
    return containers.map_leaves(lambda leaf: copies[id(leaf)] if id(leaf) in copies else _shared(leaf), x)


@implements(dataclasses.replace)
def _replace(instance: Any, /, **changes: Any) -> Any:
    fields = {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance) if field.init}
    return call(type(instance), **fields | changes)


# Text


implements(str)(lambda x="": host.text(str, x))
implements(repr)(lambda x, /: host.text(repr, x))
implements(format)(lambda x, spec="", /: host.text(format, x, spec))


@implements(print)
def _print(*args: Any, **kwargs: Any) -> None:
    host.call(print, args, kwargs)


@implements(np.errstate)
def _errstate(**settings: Any) -> Any:
    if not set(settings.values()) <= {"ignore", "warn", None}:
        refuse("compiled code does not trap floating-point errors; test the result with np.isfinite")
    return np.errstate(**settings)


# Sequences


@implements(len)
def _len(x: Any, /) -> Any:
    if method := objects.special(x, "len"):
        return call(method, x)
    if isinstance(x, Array | Counted | GrowingList) and not (isinstance(x, Array) and not x.ndim):
        length = counted(x).length
        return python_int(build.greatest(length, 0) if isinstance(x, Counted) else length)
    return len(x)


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


def _is_generator(x: Any) -> bool:
    return isinstance(x, OneShot) and not isinstance(x.source, Counted)


@implements(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> OneShot:
    if not _is_generator(iterable):
        source = counted(iterable)
        return OneShot(Counted(source.length, lambda k: (python_int(k) + start, source.item(k)), source.rolled))

    def run(consumer: Callable[[Any], Any]) -> None:
        count = Cell("the count of enumerate", start)

        def step(item: Any) -> Any:
            store(count, (number := count.get()) + 1)
            return consumer((number, item))

        for_each(None, iterable, step)

    return OneShot(run)


@implements(zip)
def _zip(*iterables: Any, strict: bool = False) -> OneShot:
    sources = list(map(counted, iterables))
    lengths = [build.greatest(source.length, 0) for source in sources] or [0]
    for length in lengths[1:] if strict else ():
        require(build.eq(as_value(length), as_value(lengths[0])), ValueError, "zip() arguments differ in length")
    length = functools.reduce(build.least, lengths)
    return OneShot(
        Counted(length, lambda k: tuple(source.item(k) for source in sources), all(s.rolled for s in sources))
    )


@implements(reversed)
def _reversed(sequence: Any, /) -> OneShot:
    if isinstance(sequence, OneShot):
        raise TypeError("an iterator is not reversible")
    source = counted(sequence)
    return OneShot(
        Counted(source.length, lambda k: source.item(build.total(source.length, -1, (-1, k))), source.rolled)
    )


@implements(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> OneShot:
    sources = list(map(counted, iterables)) * repeat

    def run(consumer: Callable[[Any], Any], chosen: tuple[Any, ...] = ()) -> Any:
        if len(chosen) == len(sources):
            return consumer(chosen)
        go = Cell("the loop's condition", True)

        def step(item: Any) -> Any:
            store(go, run(consumer, (*chosen, item)))
            return go.get()

        for_each(_here(f"product {len(chosen)}"), sources[len(chosen)], step)
        return go.get()

    return OneShot(run)


@implements(np.ndindex)
def _ndindex(*shape: Any) -> OneShot:
    return _product(*map(_range, shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape))


@implements(map)
def _map(function: Any, *iterables: Any) -> OneShot:
    single = len(iterables) == 1
    source = iterables[0] if single else _zip(*iterables)
    return OneShot(
        lambda consumer: for_each(
            _here("map"), source, lambda x: consumer(usable(call(function, *([x] if single else x))))
        )
    )


@implements(filter)
def _filter(function: Any, iterable: Any, /) -> OneShot:
    def step(consumer: Callable[[Any], Any], item: Any) -> Any:
        keep = objects.truth(item if function is None else call(function, item))
        return choose(_here("keep"), keep, lambda: consumer(item), lambda: True)

    return OneShot(lambda consumer: for_each(_here("filter"), iterable, functools.partial(step, consumer)))


@implements(iter)
def _iter(x: Any, /) -> Any:
    if method := objects.special(x, "iter"):
        return call(method, x)
    if containers.kind_of(type(x)) and not isinstance(x, tuple | list | dict):
        refuse(f"compiled code can iterate over a {type(x).__name__} only if it has an __iter__ method")
    return x if isinstance(x, OneShot) else OneShot(counted(x))


@implements(next)
def _next(iterator: Any, default: Any = UNBOUND, /) -> Any:
    if not isinstance(iterator, OneShot):
        refuse("compiled code cannot take items from an iterator that was made outside it; pass a list")
    if isinstance(iterator.source, Counted):
        place = iterator.next_place()
        if place < operator.index(python_int(iterator.source.length)):
            store(iterator.taken, place + 1)
            return iterator.source.item(place)
        found: Any = default
    else:
        first = ResultCell("the result of next", default)
        for_each(None, iterator, lambda item: store(first, item) or False)  # type: ignore[func-returns-value]
        found = first.get()
    if found is UNBOUND:
        raise StopIteration
    return found


implements(list)(
    lambda iterable=(), /: (
        items_of(iterable) if isinstance(iterable, range | Array) else collect(_here("list"), iterable)
    )
)
implements(tuple)(lambda iterable=(), /: tuple(items_of(iterable)))
implements(sorted)(
    lambda iterable, /, *, key=None, reverse=False: sorted(
        items_of(iterable), key=key and functools.partial(call, key), reverse=reverse
    )
)
implements(functools.partial)(functools.partial)


@implements(dict)
def _dict(source: Any = (), /, **entries: Any) -> dict[Any, Any]:
    pairs = source.items() if isinstance(source, dict) else map(items_of, items_of(source))
    return {key: plain(value) for key, value in (*pairs, *entries.items())}


@implements(operator.delitem)
def _delete_item(owner: Any, key: Any, /) -> None:
    with containers.changing(owner):
        del owner[key]


@implements(operator.contains)
def _contains(container: Any, item: Any, /) -> Any:
    if method := objects.special(container, "contains"):
        return objects.truth(call(method, container, item))
    if isinstance(container, Array):
        return objects.truth(np.any(container == item))
    if isinstance(container, str | dict) or not any(
        isinstance(x, Traced | GrowingList) for x in containers.leaves((container, item))
    ):
        return item in container
    return _any(_map(lambda x: x is item or objects.operate("eq", x, item), container))


# Folds, which stay loops


@implements(functools.reduce)
def _reduce(function: Any, iterable: Any, initial: Any = UNBOUND, /) -> Any:
    return _fold(
        lambda so_far, item: call(function, so_far, item),
        iterable,
        initial,
        "reduce() of empty iterable with no initial value",
    )


def _fold(combine: Callable[[Any, Any], Any], iterable: Any, start: Any, if_empty: str = "") -> Any:
    total = ResultCell("the running result", start)

    def step(item: Any) -> bool:
        so_far = total.get()
        if isinstance(so_far, Maybe) and so_far.absent is UNBOUND:
            store(
                total,
                choose(
                    _here("first"),
                    scalar(so_far.present, python=True),
                    lambda: combine(usable(so_far.value), item),
                    lambda: item,
                ),
            )
        else:
            store(total, item if so_far is UNBOUND else combine(usable(so_far), item))
        trace().dtype_log.append(
            (_here("fold"), getattr(total.get(), "dtype", None) if isinstance(total.get(), Traced) else None)
        )
        return True

    for_each(_here("fold"), iterable, step)
    result = total.get()
    if result is UNBOUND:
        raise ValueError(if_empty)
    if isinstance(result, Maybe) and result.absent is UNBOUND:
        require(result.present, ValueError, if_empty)
        return result.value
    return result


implements(sum)(lambda iterable, /, start=0: _fold(functools.partial(objects.operate, "add"), iterable, start))
implements(math.prod)(lambda iterable, /, *, start=1: _fold(functools.partial(objects.operate, "mul"), iterable, start))


def _best(comparison: str, *args: Any, key: Any = None) -> Any:
    def better(so_far: Any, item: Any) -> Any:
        ranks = (item, so_far) if key is None else (call(key, item), call(key, so_far))
        if key is None and python_type(item) is python_type(so_far) is int and Scalar in (type(item), type(so_far)):
            return python_int((build.least if comparison == "lt" else build.greatest)(index_of(so_far), index_of(item)))
        return choose(_here("better"), objects.truth(objects.operate(comparison, *ranks)), lambda: item, lambda: so_far)

    return _fold(better, args[0] if len(args) == 1 else args, UNBOUND, "min() or max() of an empty iterable")


implements(min)(functools.partial(_best, "lt"))
implements(max)(functools.partial(_best, "gt"))


@implements(any)
def _any(iterable: Any, /, *, _wanted: bool = True) -> Any:
    found = Cell("the result of any or all", False)

    def step(item: Any) -> Any:
        store(found, objects.truth(item) if _wanted else negation(objects.truth(item)))
        return negation(found.get())

    for_each(_here("search"), iterable, step)
    return found.get()


implements(all)(lambda iterable, /: negation(_any(iterable, _wanted=False)))
