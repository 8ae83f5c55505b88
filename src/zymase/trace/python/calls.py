"""Decides what a call does. A callee is in the table, interpreted, known to be pure, or refused."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
import types
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy as np

from zymase.trace import table
from zymase.trace.choices import Choice
from zymase.trace.containers import adopt, kind_of, map_leaves
from zymase.trace.context import Refusal, refuse, trace
from zymase.trace.flow.branches import split
from zymase.trace.immutable import is_immutable, is_numba_function, is_steady
from zymase.trace.python import attributes, classes, methods, numpy_arguments, objects, pure, sourceless
from zymase.trace.python.closures import Closure
from zymase.trace.python.optional import usable
from zymase.trace.python.source import definition_of
from zymase.trace.roots import Definition, Memoised
from zymase.trace.values import TracedMethod, Transient

Args = tuple[Any, ...]
Keywords = dict[str, Any]

_CACHED_FUNCTION = type(functools.cache(abs))

_TAKE_OPTIONAL: set[object] = set()


def takes_optional(implementation: table.Implementation) -> table.Implementation:
    """Mark an implementation in the table as one that accepts values which are None in some runs."""
    _TAKE_OPTIONAL.add(implementation)
    return implementation


class Traceable:
    """A callable of Zymase's own, which knows how to run under a trace."""

    made_in_trace = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, eq=False)
class Native(Traceable, Transient):
    """A function of the tracer's own, handed to traced code as a value."""

    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    traced = __call__


def _in_table(function: object) -> bool:
    if not isinstance(function, Hashable) or kind_of(type(function)):
        return False
    table.load_for(function)
    return function in table.FUNCTIONS


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The arguments need only be storable. They are made usable for a callee that is not interpreted."""
    if isinstance(function, Closure):
        return function(*args, **kwargs)
    if isinstance(function, Choice):
        return split(function, lambda option: call(option, *args, **kwargs))
    if isinstance(function, Traceable):
        return function.traced(*args, **kwargs)
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *args, **function.keywords | kwargs)
    if isinstance(function, types.MethodType):
        return call(function.__func__, function.__self__, *args, **kwargs)
    if (place := _choice_to_split(function, args, kwargs)) is not None:
        return _call_on_options(function, args, kwargs, place)
    if isinstance(function, TracedMethod):
        return adopt(_natively(function, *numpy_arguments.prepared(args, kwargs)))
    if function is operator.getitem or function is operator.setitem:
        # The table has these for arrays alone.
        return _natively(objects.get_item if function is operator.getitem else objects.set_item, args, kwargs)
    if _in_table(function):
        return adopt(_call_in_table(function, args, kwargs))
    if pure.is_pure(function):
        return _call_pure(function, args, kwargs)
    if isinstance(function, types.FunctionType) and table.name_of(function).startswith(("numpy.", "scipy.")):
        return _call_library(function, function, args, kwargs)
    return _call_by_type(function, args, kwargs)


def _choice_to_split(function: Any, args: Args, kwargs: Keywords) -> Any:
    """Return the position or the name of an argument that is a choice, if the callee could not take it as it is."""
    places: list[Any] = [place for place, x in (*enumerate(args), *kwargs.items()) if isinstance(x, Choice)]
    if not places or (isinstance(function, type) and kind_of(function) and not _in_table(function)):
        return None
    if _in_table(function):
        return places[0] if places[0] == 0 or table.FUNCTIONS[function] not in _TAKE_OPTIONAL else None
    is_interpreted = isinstance(function, types.FunctionType) or attributes.special(function, "call")
    return None if is_interpreted else places[0]


def _call_on_options(function: Any, args: Args, kwargs: Keywords, place: int | str) -> Any:
    if isinstance(place, str):
        return split(kwargs[place], lambda option: call(function, *args, **kwargs | {place: option}))
    return split(args[place], lambda option: call(function, *args[:place], option, *args[place + 1 :], **kwargs))


def _natively(function: Any, args: Args, kwargs: Keywords) -> Any:
    return function(*map(usable, args), **{name: usable(value) for name, value in kwargs.items()})


def _call_in_table(function: Any, args: Args, kwargs: Keywords) -> Any:
    if table.FUNCTIONS[function] in _TAKE_OPTIONAL:
        return table.dispatch(function, *args, **kwargs)
    if table.name_of(function).startswith("scipy") and pure.is_pure(function) and pure.are_constant((args, kwargs)):
        return _call_pure(function, args, kwargs)  # SciPy itself takes every keyword, and its result stays a constant.
    if table.name_of(function).startswith("numpy"):
        args, kwargs = numpy_arguments.prepared(args, kwargs)
    return _natively(functools.partial(table.dispatch, function), args, kwargs)


def _call_pure(function: Any, args: Args, kwargs: Keywords) -> Any:
    source = inspect.unwrap(function) if isinstance(function, type(np.sum)) else function
    has_source = isinstance(source, types.FunctionType) or (isinstance(source, type) and kind_of(source))
    if not (has_source and pure.depends_on_data((args, kwargs))):
        return _natively(lambda *args, **kwargs: pure.call(function, args, kwargs), args, kwargs)
    return _call_library(function, source, args, kwargs)


def _call_library(function: Any, source: Any, args: Args, kwargs: Keywords) -> Any:
    """Interpret a function of NumPy or SciPy. If its own code is refused, name the function that the user called."""
    position = trace().builder.position
    try:
        return _call_by_type(source, args, kwargs)
    except Refusal as inner:
        if not inner.position or inner.position.users_own() != position:
            raise
        trace().builder.position = position
        refuse(f"{table.name_of(function)} is not supported on traced values here. Inside it: {inner.args[0]}")


def _call_by_type(function: Any, args: Args, kwargs: Keywords) -> Any:
    if isinstance(function, types.FunctionType):
        return _call_python(function, args, kwargs)
    if isinstance(function, types.BuiltinMethodType | types.MethodWrapperType):
        return methods.call_bound(function, args, kwargs)
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType) and args:
        return methods.call_unbound(function, usable(args[0]), args[1:], kwargs)
    if isinstance(function, _CACHED_FUNCTION):
        return _call_cached(function, args, kwargs)
    if is_numba_function(function):
        return call(function.py_func, *args, **kwargs)
    if table.name_of(function) == "numba.misc.special.prange":
        return call(range, *args, **kwargs)
    if isinstance(function, operator.itemgetter | operator.attrgetter):
        return _call_getter(function, *map(usable, args))
    if method := attributes.special(function, "call"):
        return call(method, function, *args, **kwargs)
    if isinstance(function, type):
        return classes.instantiate(function, args, kwargs)
    if not callable(function):
        raise TypeError(f"'{type(function).__name__}' object is not callable")
    unknown(function)


def unknown(function: object) -> NoReturn:
    refuse(f"Zymase cannot see what {table.name_of(function)} does; call it outside the compiled function")


def _call_cached(function: Any, args: Args, kwargs: Keywords) -> Any:
    """What the cache holds may differ from what the function would give now, so it is the cache that is asked."""
    if pure.depends_on_data((args, kwargs)):
        name = table.name_of(function)
        refuse(f"the cached function {name} cannot take values that depend on the data; call its __wrapped__")
    args, kwargs = map_leaves(objects.hashable, (args, kwargs))
    if not is_immutable((*args, *kwargs.values())):
        refuse(f"the cached function {table.name_of(function)} can take only numbers, strings and tuples here")
    return trace().capture(Memoised(function, args, kwargs)).get()


def _call_getter(getter: Any, owner: Any) -> Any:
    def get(key: Any) -> Any:
        if isinstance(getter, operator.itemgetter):
            return objects.get_item(owner, key)
        return functools.reduce(lambda x, name: attributes.get_attribute(usable(x), name), key.split("."), owner)

    found = tuple(map(get, getter.__reduce__()[1]))
    return found[0] if len(found) == 1 else found


def _call_python(function: types.FunctionType, args: Args, kwargs: Keywords) -> Any:
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        refuse(f"the async function {function.__name__} is not supported; make it an ordinary function")
    if function.__code__.co_qualname == "errstate.__call__.<locals>.inner":
        return _call_under_errstate(function, args, kwargs)
    node = definition_of(function)
    if node is None and (method := classes.dataclass_method(function)):
        return method(*args, **kwargs)
    if node:
        return Closure(node, function, None, *defaults_of(function))(*args, **kwargs)
    return sourceless.run(function, defaults_of(function), args, kwargs)


def defaults_of(function: types.FunctionType) -> tuple[Args, Keywords]:
    """Guard a function's code, and return the twins of its defaults."""
    if is_steady(function.__globals__.get("__name__") or "") and not (function.__defaults__ or function.__kwdefaults__):
        return (), {}
    definition = trace().capture(Definition(function, function.__name__)).get()
    _, defaults, keyword_defaults = definition if isinstance(definition, tuple) else (None, None, None)
    return defaults or (), keyword_defaults or {}


def _call_under_errstate(function: Any, args: Args, kwargs: Keywords) -> Any:
    """Call a function that `np.errstate` decorates."""
    state = inspect.getclosurevars(function).nonlocals["self"]
    call(type(state), **{name: getattr(state, f"_{name}") for name in ("all", "divide", "over", "under", "invalid")})
    return call(function.__wrapped__, *args, **kwargs)
