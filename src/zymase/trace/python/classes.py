"""Makes instances of classes, including those whose constructors Python generates without source."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import types
from typing import Any

from zymase.trace import host
from zymase.trace.containers import Contents, adopt, kind_of
from zymase.trace.context import trace
from zymase.trace.immutable import is_immutable
from zymase.trace.lists import plain
from zymase.trace.python import attributes, calls, displays, pure
from zymase.trace.python.optional import storable
from zymase.trace.python.source import definition_of
from zymase.trace.roots import Attribute, Definition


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
    bound = inspect.signature(cls).bind(*args, **kwargs).arguments
    defaults = dict(zip(reversed(cls._fields), reversed(_defaults_of(cls.__new__)), strict=False))
    return tuple.__new__(cls, (plain(bound[name]) if name in bound else defaults[name] for name in cls._fields))


def _defaults_of(function: types.FunctionType) -> tuple[Any, ...]:
    return trace().capture(Definition(function, function.__name__)).get()[1] if function.__defaults__ else ()


def is_dataclass_init(function: types.FunctionType) -> bool:
    return function.__code__.co_qualname == "__create_fn__.<locals>.__init__"


def run_dataclass_init(function: types.FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Do what the `__init__` of a dataclass does, since it has no source."""
    instance = args[0]
    owner: Any = next(cls for cls in type(instance).__mro__ if vars(cls).get("__init__") is function)
    signature = inspect.signature(function)
    given = signature.bind(*args, **kwargs).arguments
    assign = attributes.set_field if owner.__dataclass_params__.frozen else attributes.set_attribute
    fields, init_only = dataclasses.fields(owner), []

    def default(field: Any) -> Any:
        return field.default if is_immutable(field.default) else trace().capture(Attribute(field, "default")).get()

    for name, field in owner.__dataclass_fields__.items():
        if field not in fields:
            init_only += [given[name] if name in given else default(field)] if name in signature.parameters else []
        elif name in given:
            assign(instance, name, given[name])
        elif field.default_factory is not dataclasses.MISSING:
            assign(instance, name, storable(calls.call(field.default_factory)))
        elif field.default is not dataclasses.MISSING and (field.init or hasattr(owner, "__slots__")):
            assign(instance, name, default(field))
    if hasattr(owner, "__post_init__"):
        calls.call(attributes.get_attribute(instance, "__post_init__"), *init_only)
