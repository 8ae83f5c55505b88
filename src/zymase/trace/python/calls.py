"""Decides what a call does. A callee is in the table, interpreted, known to be pure, or refused."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Hashable
from typing import Any

from zymase.trace import host, table
from zymase.trace.containers import adopt, changing, kind_of
from zymase.trace.context import refuse, trace
from zymase.trace.lists import plain
from zymase.trace.python import pure, sourceless
from zymase.trace.python.closures import Closure
from zymase.trace.python.iteration import append, counted
from zymase.trace.python.source import definition_of
from zymase.trace.roots import Attribute
from zymase.trace.values import TracedMethod

_MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "reverse", "update", "setdefault", "popitem"}


class Traceable:
    """A callable of Zymase's own, which knows how to run under a trace."""

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


def _in_table(function: object) -> bool:
    if not isinstance(function, Hashable) or kind_of(type(function)):
        return False
    table.load_for(function)
    return function in table.FUNCTIONS


def is_interpreted(function: object) -> bool:
    return isinstance(function, Closure | types.FunctionType | types.MethodType) and not _in_table(function)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(function, Closure):
        return function(*args, **kwargs)
    if isinstance(function, TracedMethod):
        return adopt(function(*args, **kwargs))
    if isinstance(function, Traceable):
        return function.traced(*args, **kwargs)
    if _in_table(function):
        return adopt(table.dispatch(function, *args, **kwargs))
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *args, **function.keywords | kwargs)
    if isinstance(function, types.MethodType):
        return call(function.__func__, function.__self__, *args, **kwargs)
    if isinstance(function, types.BuiltinMethodType) and (method := _unbound(function)):
        return _call_method(method, function.__self__, args, kwargs)
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType) and args:
        return _call_method(function, args[0], args[1:], kwargs)
    if isinstance(function, types.MethodWrapperType):
        return _call_method(getattr(function.__objclass__, function.__name__), function.__self__, args, kwargs)
    if pure.is_pure(function):
        return pure.call(function, args, kwargs)
    if isinstance(function, types.FunctionType):
        return _call_python(function, args, kwargs)
    if isinstance(function, type):
        return _instantiate(function, args, kwargs)
    if isinstance(method := inspect.getattr_static(type(function), "__call__", None), types.FunctionType):
        return call(method, function, *args, **kwargs)
    if not callable(function):
        raise TypeError(f"'{type(function).__name__}' object is not callable")
    return _unknown(function)


def _unknown(function: object) -> Any:
    refuse(f"Zymase cannot see what {table.name_of(function)} does; call it outside the compiled function")


def _unbound(function: Any) -> Any:
    owner = function.__self__
    return (
        None
        if owner is None or isinstance(owner, types.ModuleType | type)
        else getattr(type(owner), function.__name__, None)
    )


def _call_method(method: Any, receiver: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a method of a built-in type."""
    if _in_table(method):
        return adopt(table.dispatch(method, receiver, *args, **kwargs))
    if isinstance(receiver, list | dict):
        if method.__name__ not in _MUTATORS:
            return pure.call_on_containers(method, (receiver, *args), kwargs)
        if isinstance(receiver, list) and method in (list.append, list.extend):
            for item in args if method is list.append else counted(*args):
                append(receiver, item)
            return None
        with changing(receiver):
            return method(receiver, *map(plain, args), **kwargs)
    if isinstance(receiver, str):
        return host.text(functools.partial(method, receiver), *args, **kwargs)
    if isinstance(receiver, pure.IMMUTABLE_TYPES):
        return pure.call(method, (receiver, *args), kwargs)
    return _unknown(method)


def _call_python(function: types.FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        refuse("async functions are not supported")
    node = definition_of(function)
    if node is None and function.__name__ == "__init__" and args and dataclasses.is_dataclass(args[0]):
        return _dataclass_init(function, args[0], args[1:], kwargs)
    defaults, keyword_defaults = (
        trace().capture(Attribute(function, name)).get() if getattr(function, name) else None
        for name in ("__defaults__", "__kwdefaults__")
    )
    if node:
        return Closure(node, function, None, defaults or (), keyword_defaults or {})(*args, **kwargs)
    return sourceless.run(function, (defaults, keyword_defaults), call, args, kwargs)


def _instantiate(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, BaseException):
        return host.exception(cls, *args, **kwargs)
    if issubclass(cls, enum.Enum) or (issubclass(cls, tuple) and kind_of(cls)):
        return cls(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})
    if kind_of(cls) is None:
        return _unknown(cls)
    instance = adopt(object.__new__(cls))
    call(inspect.getattr_static(cls, "__init__"), instance, *args, **kwargs)
    return instance


def _dataclass_init(function: types.FunctionType, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Do what the `__init__` of a dataclass does, since it has no source."""
    owner = next(cls for cls in type(instance).__mro__ if vars(cls).get("__init__") is function)
    given = inspect.signature(function).bind(instance, *args, **kwargs).arguments
    fields = {field.name: field for field in dataclasses.fields(owner)}
    extras = []
    for name, field in vars(owner)["__dataclass_fields__"].items():
        default = field.default
        if name not in fields:
            extras += [given.get(name, default)] if name in inspect.signature(function).parameters else []
        elif name in given or default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING:
            value = (
                given[name]
                if name in given
                else call(field.default_factory)
                if default is dataclasses.MISSING
                else default
            )
            with changing(instance):
                object.__setattr__(instance, name, plain(value))
    if hasattr(owner, "__post_init__"):
        call(inspect.getattr_static(type(instance), "__post_init__"), instance, *extras)
