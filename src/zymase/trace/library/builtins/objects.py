"""Types, attributes, copies, and the tools that make functions from functions."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import functools
import operator
import types
from typing import Any

import numpy as np

from zymase.trace import containers
from zymase.trace.choices import Choice
from zymase.trace.context import refuse
from zymase.trace.immutable import is_immutable
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import Rows, plain
from zymase.trace.python import attributes, objects
from zymase.trace.python.calls import Native, call, takes_optional
from zymase.trace.python.closures import Closure
from zymase.trace.python.optional import on_each_option, usable
from zymase.trace.stand_ins import type_of
from zymase.trace.table import implements
from zymase.trace.values import Array, Scalar

implements(type)(type_of)


@implements(isinstance)
@takes_optional
@on_each_option(1, or_none=True)
def _is_instance(x: Any, kinds: Any, /) -> Any:
    cls = type_of(x := usable(x))
    return isinstance(x, kinds) if cls is type(x) else issubclass(cls, kinds)


@implements(getattr)
def _getattr(owner: Any, name: str, default: Any = UNBOUND, /) -> Any:
    return attributes.get_attribute(owner, objects.hashable(name), default)


@implements(hasattr)
def _hasattr(owner: Any, name: str, /) -> Any:
    if type_of(owner) is not type(owner):
        return hasattr(type_of(owner), objects.hashable(name))
    return attributes.has_attribute(owner, objects.hashable(name))


implements(setattr)(lambda owner, name, value, /: attributes.set_attribute(owner, objects.hashable(name), value))
implements(delattr)(attributes.delete_attribute)
implements(vars)(lambda owner, /: attributes.get_attribute(owner, "__dict__"))
implements(object.__getattribute__)(attributes.get_field)
implements(object.__setattr__)(attributes.set_field)
implements(object.__init__)(lambda self, /: None)
implements(operator.is_)(takes_optional(lambda a, b, /: objects.same_object(a, b)))
implements(operator.call)(takes_optional(call))
implements(callable)(lambda x, /: callable(x))

for _constructor in (object, super, slice, operator.itemgetter, operator.attrgetter, contextlib.nullcontext):
    implements(_constructor)(_constructor)


@implements(object.__new__)
def _new_object(cls: type, /) -> Any:
    if containers.kind_of(cls) is None:
        refuse(f"compiled code cannot make a {cls.__name__}; make it outside")
    return object.__new__(cls)


@implements(types.SimpleNamespace.__init__)
@takes_optional
def _fill_namespace(self: Any, /, **fields: Any) -> None:
    for name, value in fields.items():
        attributes.set_field(self, name, value)


@implements(functools.partial)
def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return functools.partial(function, *map(plain, args), **{name: plain(value) for name, value in kwargs.items()})


@implements(functools.update_wrapper)
def _update_wrapper(wrapper: Any, wrapped: Any) -> Any:
    if not isinstance(wrapper, Closure):
        refuse("compiled code can use functools.wraps only on a function that it defines; wrap this one outside")
    names = (name for name in functools.WRAPPER_ASSIGNMENTS if hasattr(wrapped, name))
    vars(wrapper).update({name: getattr(wrapped, name) for name in names}, __wrapped__=wrapped)
    return wrapper


implements(functools.wraps)(lambda wrapped: Native(lambda wrapper: _update_wrapper(wrapper, wrapped)))


def _cached(function: Any, /, maxsize: int | None) -> Native:
    """The cache lasts as long as the call that made it, so the trace can hold it."""
    results = containers.adopt({})

    def cached(*args: Any, **kwargs: Any) -> Any:
        if (key := objects.hashable((args, tuple(kwargs.items())))) not in usable(results):
            objects.set_item(results, key, call(function, *args, **kwargs))
            if maxsize is not None and len(results) > maxsize:
                refuse("compiled code cannot drop the results of a cache that it has made; use functools.cache")
        return results[key]

    return Native(cached)


implements(functools.cache)(lambda function, /: _cached(function, None))


@implements(functools.lru_cache)
def _bounded_cache(maxsize: Any = 128) -> Native:
    return _cached(maxsize, 128) if callable(maxsize) else Native(functools.partial(_cached, maxsize=maxsize))


@implements(collections.namedtuple)
def _named_tuple(typename: str, field_names: Any) -> Any:
    return _one_class(typename, field_names if isinstance(field_names, str) else tuple(field_names))


# Each attempt to trace a loop must find the same class.
_one_class = functools.lru_cache(maxsize=256)(collections.namedtuple)


@implements(copy.copy)
def _copy(x: Any) -> Any:
    if isinstance(x, Array):
        return np.copy(x)
    x = plain(x)
    if method := attributes.special(x, "copy"):
        return call(method, x)
    kind = containers.kind_of(type(x))
    return containers.rebuild(type(x), kind.open(x)) if kind else _shared(x)


def _shared(x: Any) -> Any:
    if isinstance(x, Rows):
        x.cannot("be copied as part of something else").refuse()
    if isinstance(x, Choice) and not all(is_immutable(option) for _, option in x.options):
        x.known()
    if not (isinstance(x, Scalar | Closure | Choice) or is_immutable(x)):
        refuse(f"compiled code cannot copy a {type_of(x).__name__}; copy it outside")
    return x


@implements(copy.deepcopy)
def _deep_copy(x: Any) -> Any:
    for node in containers.nodes(x):
        if attributes.special(node, "deepcopy"):
            refuse(f"compiled code cannot run the __deepcopy__ of {type(node).__name__}; copy it outside")
    copies = {id(leaf): np.copy(leaf) for leaf in containers.leaves(x) if isinstance(leaf, Array)}
    return containers.map_leaves(lambda leaf: copies[id(leaf)] if id(leaf) in copies else _shared(leaf), plain(x))


@implements(dataclasses.replace)
@takes_optional
def _replace(instance: Any, /, **changes: Any) -> Any:
    names = (field.name for field in dataclasses.fields(instance) if field.init and field.name not in changes)
    return call(type(instance), **{name: attributes.get_attribute(instance, name) for name in names}, **changes)


implements(dataclasses.is_dataclass)(dataclasses.is_dataclass)
