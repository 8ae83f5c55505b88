"""Makes instances of classes, including those whose constructors Python generates without source."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from zymase.trace import host
from zymase.trace.containers import Contents, adopt, kind_of
from zymase.trace.context import trace
from zymase.trace.lists import plain
from zymase.trace.python import attributes, calls, displays, objects, pure
from zymase.trace.python.optional import storable
from zymase.trace.python.source import definition_of
from zymase.trace.roots import Attribute

_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")


def instantiate(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, BaseException):
        return host.exception(cls, *args, **kwargs)
    if issubclass(cls, enum.Enum):
        return pure.call(cls, args, kwargs)
    if displays.is_bar(cls):
        return displays.new_bar(cls, *args, **kwargs)
    kind = kind_of(cls)
    if kind is None or (kind.fill is None and not issubclass(cls, tuple)):
        calls.unknown(cls)
    if issubclass(cls, tuple):
        return _named_tuple(cls, args, kwargs)
    instance = adopt(kind.make(cls, Contents(None, ())))
    calls.call(attributes.get_attribute(cls, "__init__"), instance, *args, **kwargs)
    return instance


def _named_tuple(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Its `__new__` has no source, unless a subclass has written one."""
    if definition_of(cls.__new__):
        return calls.call(attributes.get_attribute(cls, "__new__"), cls, *args, **kwargs)
    given, defaults = _arguments(cls.__new__, cls, *args, **kwargs)
    return tuple.__new__(cls, (plain((defaults | given)[name]) for name in cls._fields))


def _arguments(function: types.FunctionType, /, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arguments that a call gives, and the defaults, by name."""
    code, (defaults, keyword_defaults) = function.__code__, calls.defaults_of(function)
    named = dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False))
    return inspect.signature(function).bind(*args, **kwargs).arguments, named | keyword_defaults


def dataclass_method(function: types.FunctionType) -> Callable[..., Any] | None:
    """Return what stands for a method that `dataclass` has written, since that has no source."""
    if not function.__code__.co_qualname.startswith("__create_fn__.<locals>."):
        return None
    if function.__name__ == "__init__":
        return functools.partial(_start_dataclass, function)
    return functools.partial(_compare_dataclasses, function) if function.__name__ in _COMPARISONS else None


def _class_with(method: types.FunctionType, instance: object) -> Any:
    return next(cls for cls in type(instance).__mro__ if vars(cls).get(method.__name__) is method)


def _compare_dataclasses(method: types.FunctionType, left: Any, right: Any, /) -> Any:
    if calls.call(type, right) is not type(left):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(_class_with(method, left)) if field.compare]
    sides = (tuple(attributes.get_attribute(side, name) for name in names) for side in (left, right))
    return objects.operate(method.__name__.strip("_"), *sides)


def _start_dataclass(function: types.FunctionType, /, *args: Any, **kwargs: Any) -> None:
    instance = args[0]
    owner = _class_with(function, instance)
    given, defaults = _arguments(function, *args, **kwargs)
    assign = attributes.set_field if owner.__dataclass_params__.frozen else attributes.set_attribute
    fields, init_only, values = dataclasses.fields(owner), [], defaults | given
    for name, field in owner.__dataclass_fields__.items():
        if field not in fields:
            init_only += [values[name]] if name in values else []
        elif name in given:
            assign(instance, name, given[name])
        elif field.default_factory is not dataclasses.MISSING:
            assign(instance, name, storable(calls.call(field.default_factory)))
        elif name in defaults:
            assign(instance, name, defaults[name])
        elif field.default is not dataclasses.MISSING and hasattr(owner, "__slots__"):
            assign(instance, name, trace().capture(Attribute(field, "default")).get())
    if hasattr(owner, "__post_init__"):
        calls.call(attributes.get_attribute(instance, "__post_init__"), *init_only)
