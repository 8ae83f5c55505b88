"""Python's rules for attributes, on traced values, modules, classes and the user's own objects.

Whatever is found outside the trace's own objects is captured, so that a change to it is seen on the next call.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import types
from collections.abc import MappingView, Sequence
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.trace import host, operands
from zymase.trace.choices import Choice
from zymase.trace.containers import adopt, cell_of, changing, kind_of, namespace_of, owned
from zymase.trace.context import Poison, Refusal, here, refuse, require, store, trace
from zymase.trace.flow.branches import choose, split
from zymase.trace.flow.join import may_be_unbound
from zymase.trace.immutable import IMMUTABLE_TYPES, is_immutable, is_steady, package_of
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.lists import GrowingList, plain
from zymase.trace.python import calls, displays, pure
from zymase.trace.python.optional import on_each_option, storable, usable
from zymase.trace.roots import Attribute, Global, Member
from zymase.trace.stand_ins import type_of
from zymase.trace.table import dispatch
from zymase.trace.values import Traced, Transient, scalar

_NATIVE_PACKAGES = ("builtins", "enum", "fractions", "decimal", "zymase")
_BUILT_IN_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_TRACERS_OWN = ("base", "layout", "steps", "extents", "writable", "value", "python")


def _own_member(cls: type, name: str) -> Any:
    value = vars(cls).get(name, UNBOUND)
    if is_steady(cls) and (value is UNBOUND or is_immutable(value) or hasattr(value, "__get__")):
        return value
    return trace().capture(Member(cls, name)).get()


def _member(bases: Sequence[type], name: str) -> Any:
    members = (_own_member(base, name) for base in bases)
    return next((member for member in members if member is not UNBOUND), UNBOUND)


def special(value: object, name: str) -> Any:
    """Return the special method `__name__` of a value, if it is one that the tracer should interpret."""
    owner = next((base for base in type(value).__mro__ if f"__{name}__" in vars(base)), object)
    if package_of(owner) in _NATIVE_PACKAGES:
        return None
    method = _own_member(owner, f"__{name}__")
    return method if isinstance(method, types.FunctionType | calls.Traceable) else None


def _missing(owner: object, name: str) -> AttributeError:
    what = f"'{owner.__name__}'" if isinstance(owner, type | types.ModuleType) else f"'{type(owner).__name__}' object"
    return AttributeError(f"{what} has no attribute '{name}'")


def get_attribute(owner: Any, name: str, default: Any = UNBOUND) -> Any:
    """Do what `getattr` does."""
    if isinstance(owner, Choice):
        if owner.is_text and hasattr(str, name):
            return calls.Native(functools.partial(calls.call, getattr(str, name), owner))
        return split(owner, lambda option: get_attribute(usable(option), name, default))
    if owned(owner) and may_be_unbound(field := namespace_of(owner).get(name)):
        return _if_set(owner, name, field, default)
    try:
        if (value := _find(owner, name)) is UNBOUND:
            raise _missing(owner, name)
    except AttributeError:
        if default is UNBOUND:
            raise
        return default
    return value


def _if_set(owner: Any, name: str, field: Any, default: Any) -> Any:
    """Look up an attribute that an object has in some runs only."""

    def if_set() -> Any:
        return _if_set(owner, name, inner, default) if may_be_unbound(inner := field.value) else inner

    def otherwise() -> Any:
        if special(owner, "getattr") or special(owner, "getattribute"):
            refuse(f"whether .{name} is set depends on the data; set it beforehand")
        if (member := _member(type(owner).__mro__, name)) is not UNBOUND:
            return _bound(member, owner, type(owner))
        if default is UNBOUND:
            raise _missing(owner, name)
        return default

    return choose(here("attribute"), scalar(field.present, python=True), if_set, otherwise)


def has_attribute(owner: Any, name: str) -> Any:
    field, is_set = namespace_of(owner).get(name) if owned(owner) else None, True
    if not may_be_unbound(field) or special(owner, "getattr"):
        return get_attribute(owner, name, missing := object()) is not missing
    while may_be_unbound(field):
        is_set, field = is_set & scalar(field.present, python=True), field.value
    return _member(type(owner).__mro__, name) is not UNBOUND or is_set


def _find(owner: Any, name: str) -> Any:
    if isinstance(owner, Traced):
        return _of_traced(owner, name)
    if isinstance(owner, GrowingList):
        return _bound(getattr(type(owner.list), name), owner.list, type(owner.list))
    cls = owner.cls if isinstance(owner, host.Live | host.Kept) else type(owner)
    if displays.is_display(cls) or (name == "write" and isinstance(owner, type) and displays.is_bar(cls := owner)):
        return displays.method(owner, cls, name)
    if isinstance(owner, host.Live | host.Kept):
        return _of_run_time_object(owner, name)
    if isinstance(owner, host.Text):
        return calls.Native(functools.partial(host.string_method, getattr(str, name), owner))
    if isinstance(owner, Transient) and owner.stands_for:
        return _of_stand_in(owner, name)
    if isinstance(owner, types.ModuleType):
        return _of_module(owner, name)
    if isinstance(owner, super):
        return _of_super(owner, name)
    if isinstance(owner, type):
        return _of_class(owner, name)
    if isinstance(owner, types.MethodType):
        return getattr(owner, name) if name in ("__self__", "__func__") else _find(owner.__func__, name)
    if kind_of(type(owner)):
        return _of_instance(owner, name)
    return _of_opaque(owner, name)


def _of_traced(owner: Traced, name: str) -> Any:
    kind = type_of(owner)
    if not hasattr(kind, name):
        raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
    if name == "__class__":
        return kind
    if name == "conjugate" and operands.python_type(owner):
        return calls.Native(lambda: scalar(build.conj(owner.read()), python=True))
    if name in _TRACERS_OWN or not hasattr(owner, name):
        refuse(f"the attribute .{name} of a traced value is not supported; use a NumPy function instead")
    return getattr(owner, name)


def _of_stand_in(owner: Any, name: str) -> Any:
    """An attribute that the real object has must not seem to be missing, as the program may catch that error."""
    if name.startswith("__") and name in vars(owner):
        return vars(owner)[name]
    if name == "__class__":
        return type_of(owner)
    if isinstance(owner, host.Deferred):
        owner.refuse()
    if hasattr(cls := type_of(owner), name):
        refuse(f"the attribute .{name} of a {cls.__name__} that compiled code has made is not supported")
    raise AttributeError(f"'{cls.__name__}' object has no attribute '{name}'")


def _of_run_time_object(owner: host.Live | host.Kept, name: str) -> Any:
    if issubclass(owner.cls, BaseException):
        return host.Deferred(getattr, (owner, name), {})
    if not callable(member := getattr(owner.cls, name)):
        refuse(f"the attribute .{name} of a random generator is not supported; use its methods")
    return types.MethodType(member, owner)


def _of_module(module: types.ModuleType, name: str) -> Any:
    if is_steady(module.__name__):
        value = getattr(module, name)
        if not (isinstance(value, np.ndarray) or kind_of(type(value))):
            return value
    # As a global, it is the same place as the module's own functions see.
    value = trace().capture(Global(vars(module), name)).get()
    return trace().capture(Attribute(module, name)).get() if value is UNBOUND else value


def _of_super(proxy: Any, name: str) -> Any:
    cls, instance = proxy.__self_class__, proxy.__self__
    member = _member(cls.__mro__[cls.__mro__.index(proxy.__thisclass__) + 1 :], name)
    return _bound(member, UNBOUND if instance is cls else instance, cls)


def _of_class(cls: type, name: str) -> Any:
    is_the_metaclasses = inspect.isdatadescriptor(inspect.getattr_static(type(cls), name, None))
    if is_the_metaclasses or (member := _member(cls.__mro__, name)) is UNBOUND:
        return trace().capture(Attribute(cls, name)).get()
    return _bound(member, UNBOUND, cls)


def _bound(member: Any, instance: Any, cls: type) -> Any:
    """Apply the descriptor protocol. `instance` is UNBOUND for a look-up on the class."""
    if isinstance(member, staticmethod):
        return member.__func__
    if isinstance(member, classmethod):
        return types.MethodType(member.__func__, cls)
    if instance is UNBOUND:
        if getter := kind_of(type(member)) and special(member, "get"):
            return calls.call(getter, member, None, cls)
        return member.__get__(None, cls) if hasattr(type(member), "__get__") else member
    if isinstance(member, (types.FunctionType, calls.Traceable, *_BUILT_IN_METHODS)):
        return types.MethodType(member, instance)
    if isinstance(member, property):
        return calls.call(member.fget, instance)
    if isinstance(member, functools.cached_property):
        value = storable(calls.call(member.func, instance))
        set_field(instance, str(member.attrname), value)
        return value
    if getter := special(member, "get"):
        return calls.call(getter, member, instance, cls)
    return member.__get__(instance, cls) if hasattr(type(member), "__get__") else member


def _of_instance(owner: Any, name: str) -> Any:
    try:
        hook = special(owner, "getattribute")
        return calls.call(hook, owner, name) if hook else get_field(owner, name)
    except AttributeError:
        if fallback := special(owner, "getattr"):
            return calls.call(fallback, owner, name)
        raise


def get_field(owner: Any, name: str, /) -> Any:
    """Do what `object.__getattribute__` does."""
    cls, namespace = type(owner), namespace_of(owner)
    if name == "__dict__" and cls.__dictoffset__:
        for field in namespace.values():
            if may_be_unbound(field):
                require(field.present, Refusal, "which attributes this object has depends on the data; set them all")
        copy = adopt(dict(namespace))
        cell_of(copy).frozen = Poison("compiled code cannot change an object through its __dict__; use setattr")
        return copy
    if name in namespace and not inspect.isdatadescriptor(inspect.getattr_static(cls, name, None)):
        return namespace[name]
    if (member := _member(cls.__mro__, name)) is UNBOUND:
        raise _missing(owner, name)
    return _bound(member, owner, cls)


def _of_opaque(owner: Any, name: str) -> Any:
    cls = type(owner)
    member = inspect.getattr_static(cls, name, None)
    is_own_property = isinstance(member, property) and package_of(cls) not in sys.stdlib_module_names
    if (is_own_property and not is_steady(cls)) or (inspect.isfunction(member) and name not in namespace_of(owner)):
        return _bound(_member(cls.__mro__, name), owner, cls)
    is_built_in_method = isinstance(member, (*_BUILT_IN_METHODS, types.ClassMethodDescriptorType, staticmethod))
    if isinstance(owner, Transient | MappingView) or is_built_in_method or (is_steady(cls) and callable(member)):
        return getattr(owner, name)
    is_built_in = is_steady(cls) if not isinstance(owner, BaseException) else inspect.isdatadescriptor(member)
    if isinstance(owner, IMMUTABLE_TYPES) and is_built_in:
        return pure.absorb(getattr(owner, name))
    return trace().capture(Attribute(owner, name)).get()


@on_each_option(1)
def set_attribute(owner: Any, name: str, value: Any, /) -> None:
    if isinstance(owner, Traced):
        if name not in ("real", "imag"):
            refuse(f"compiled code cannot assign to .{name} of an array; make a new array or a view")
        dispatch(operator.setitem, getattr(owner, name), ..., value)
    elif setter := special(owner, "setattr"):
        calls.call(setter, owner, name, value)
    else:
        set_field(owner, name, value)


def set_field(owner: Any, name: str, value: Any, /) -> None:
    """Do what `object.__setattr__` does."""
    cls = type(owner)
    member = inspect.getattr_static(cls, name, None)
    if inspect.isdatadescriptor(member):
        member = _member(cls.__mro__, name)
    if isinstance(member, property) and member.fset:
        calls.call(member.fset, owner, value)
    elif setter := special(member, "set"):
        calls.call(setter, member, owner, value)
    elif isinstance(owner, tuple):
        setattr(owner, name, value)
    elif kind_of(cls):
        with changing(owner):
            object.__setattr__(owner, name, plain(value))
    else:
        store(_place_outside(owner, name, member), plain(value))


def _place_outside(owner: Any, name: str, member: Any) -> Cell:
    if isinstance(owner, types.ModuleType):
        return trace().capture(Global(vars(owner), name))
    if isinstance(owner, type):
        return trace().capture(Member(owner, name))
    if isinstance(owner, Transient) or inspect.isdatadescriptor(member) or not type(owner).__dictoffset__:
        refuse(f"compiled code cannot assign to .{name} of this object; use a dict or an instance of a plain class")
    return trace().capture(Attribute(owner, name))


@on_each_option(1)
def delete_attribute(owner: Any, name: str, /) -> None:
    if special(owner, "delattr") or isinstance(inspect.getattr_static(type(owner), name, None), property):
        refuse("compiled code can delete only plain attributes; set it to None instead")
    with changing(owner):
        object.__delattr__(owner, name)
