"""Python's data model: attributes, items and operators, on traced values and on the user's own objects."""

from __future__ import annotations

import inspect
import operator
import types
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.trace import host, operands
from zymase.trace.containers import changing, kind_of
from zymase.trace.context import refuse, store, trace
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import GrowingList, plain, rows_of
from zymase.trace.python import calls, pure
from zymase.trace.python.iteration import append, counted
from zymase.trace.roots import Attribute
from zymase.trace.table import FUNCTIONS, dispatch
from zymase.trace.values import BINARY_OPERATORS, Array, Scalar, Traced, Transient, scalar

_STEADY_PACKAGES = ("numpy", "scipy", "math", "cmath", "operator", "itertools", "functools", "builtins", "zymase")
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_LONGEST_UNROLLED_LOOKUP = 8


def special(value: object, name: str) -> types.FunctionType | None:
    """Return a special method that the user's class defines."""
    if isinstance(value, Traced | int | float) or type(value).__module__.partition(".")[0] in (
        "builtins",
        "numpy",
        "zymase",
        "enum",
    ):
        return None
    method = inspect.getattr_static(type(value), f"__{name}__", None)
    return method if isinstance(method, types.FunctionType) else None


def truth(value: Any) -> Any:
    if method := special(value, "bool") or special(value, "len"):
        value = calls.call(method, value)
    return operands.truth(value)


def same_object(a: Any, b: Any) -> bool:
    if a is not b and isinstance(a, Array) and isinstance(b, Array) and b.base in a.base.doubles:
        refuse("whether these two arrays are one object depends on the data")
    return a is b


# Attributes


def get_attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Traced):
        return _traced_attribute(owner, name)
    if isinstance(owner, GrowingList):
        return getattr(owner.list if name in ("append", "extend") else owner, name)
    if isinstance(owner, types.ModuleType):
        steady = owner.__name__.partition(".")[0] in _STEADY_PACKAGES
        return getattr(owner, name) if steady else _captured(owner, name)
    if isinstance(owner, super):
        bases = owner.__self_class__.__mro__  # type: ignore[attr-defined]
        return _class_attribute(owner.__self__, bases[bases.index(owner.__thisclass__) + 1 :], name)  # type: ignore[attr-defined]
    if isinstance(owner, type):
        member = inspect.getattr_static(owner, name, None)
        is_steady = hasattr(member, "__get__") or owner.__module__.partition(".")[0] in _STEADY_PACKAGES
        return getattr(owner, name) if is_steady else _captured(owner, name)
    if kind_of(type(owner)) and type(owner).__module__ != "builtins":
        return _instance_attribute(owner, name)
    if isinstance(owner, (*pure.IMMUTABLE_TYPES, list, dict, Transient, types.MethodType)) or hasattr(
        owner, "_is_steady"
    ):
        return pure.absorb(getattr(owner, name))
    is_method = inspect.isroutine(inspect.getattr_static(type(owner), name, None))
    return getattr(owner, name) if is_method else _captured(owner, name)


def _traced_attribute(owner: Traced, name: str) -> Any:
    kind = operands.python_type(owner) or (np.ndarray if isinstance(owner, Array) else owner.dtype.type)
    if not hasattr(kind, name):
        raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
    if name == "__class__":
        return kind
    if name == "base" or name == "layout" or not hasattr(owner, name):
        refuse(f"the attribute .{name} of a traced value is not supported")
    return getattr(owner, name)


def _captured(owner: object, name: str) -> Any:
    value = trace().capture(Attribute(owner, name)).get()
    if value is UNBOUND:
        raise AttributeError(f"{owner!r} has no attribute '{name}'")
    return value


def _instance_attribute(owner: Any, name: str) -> Any:
    member = inspect.getattr_static(type(owner), name, UNBOUND)
    if name in getattr(owner, "__dict__", ()) and not hasattr(member, "__set__"):
        return vars(owner)[name]
    if member is UNBOUND and (fallback := special(owner, "getattr")):
        return calls.call(fallback, owner, name)
    return _class_attribute(owner, type(owner).__mro__, name)


def _class_attribute(instance: Any, bases: tuple[type, ...], name: str) -> Any:
    owner = next((cls for cls in bases if name in vars(cls)), None)
    if owner is None:
        raise AttributeError(f"'{type(instance).__name__}' object has no attribute '{name}'")
    member = vars(owner)[name]
    if isinstance(member, property):
        return calls.call(member.fget, instance)
    if isinstance(member, calls.Traceable):
        return types.MethodType(member, instance)  # type: ignore[arg-type]
    if getter := special(member, "get"):
        return (
            calls.call(member.func, instance)
            if type(member).__name__ == "cached_property"
            else calls.call(getter, member, instance, type(instance))
        )
    return member.__get__(instance, type(instance)) if hasattr(member, "__get__") else _captured(owner, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    member = inspect.getattr_static(type(owner), name, None)
    if isinstance(owner, Traced) and name in ("real", "imag"):
        set_item(getattr(owner, name), ..., value)
    elif isinstance(owner, types.ModuleType | type):
        store(trace().capture(Attribute(owner, name)), value)
    elif isinstance(member, property) and member.fset:
        calls.call(member.fset, owner, value)
    elif setter := special(owner, "setattr"):
        calls.call(setter, owner, name, value)
    elif setter := special(member, "set"):
        calls.call(setter, member, owner, value)
    else:
        with changing(owner):
            setattr(owner, name, plain(value))


# Items


def get_item(owner: Any, key: Any) -> Any:
    if isinstance(owner, Traced):
        return dispatch(operator.getitem, owner, key)
    if method := special(owner, "getitem"):
        return calls.call(method, owner, key)
    if (rows := rows_of(owner)) and not isinstance(key, slice):
        return rows.item(build.position(operands.index_of(key), rows.length, 0))
    if (
        isinstance(owner, list | tuple)
        and isinstance(key, Scalar)
        and len(owner) > _LONGEST_UNROLLED_LOOKUP
        and _is_table(owner)
    ):
        return scalar(operands.as_array(owner)[key].read(), python=bool(operands.python_type(owner[0])))
    if isinstance(owner, list | tuple | dict | str | range | GrowingList | type):
        return pure.call_on_containers(operator.getitem, (owner, key), {})
    indexer = (type(owner), "__getitem__")
    return (
        dispatch(indexer, owner, key)
        if indexer in FUNCTIONS
        else pure.call(operator.getitem, (_unchanging(owner), key), {})
    )


def _is_table(items: list[Any] | tuple[Any, ...]) -> bool:
    """Tell whether a sequence holds numbers of one type, so that it can be indexed as an array."""
    return (
        all(map(operands.is_scalar, items))
        and len({(operands.dtype_of(x), operands.python_type(x)) for x in items}) == 1
    )


def _unchanging(value: Any) -> Any:
    if not isinstance(value, (*pure.IMMUTABLE_TYPES, type, list, dict, GrowingList)) and not kind_of(type(value)):
        if not isinstance(value, types.FunctionType | types.ModuleType) and type(value).__module__ not in (
            "builtins",
            "fractions",
        ):
            refuse(f"compiled code cannot compute with a {type(value).__name__}; pass NumPy arrays and numbers")
        if isinstance(value, set | bytearray):
            refuse(f"compiled code cannot tell when a {type(value).__name__} changes; use a tuple")
    return value


def set_item(owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, Traced):
        dispatch(operator.setitem, owner, key, value)
    elif method := special(owner, "setitem"):
        calls.call(method, owner, key, value)
    elif isinstance(owner, tuple | str | GrowingList):
        operator.setitem(owner, key, value)  # type: ignore[call-overload]
    else:
        with changing(owner):
            owner[key] = list(counted(value)) if isinstance(key, slice) else plain(value)


# Operators


def operate(name: str, *args: Any) -> Any:
    """Apply the operator that the `operator` module calls `name`."""
    function = getattr(operator, f"__{name}__")
    plain_name = name[1:] if name[1:] in BINARY_OPERATORS and name[0] == "i" else name
    reflected = _MIRRORED.get(name, f"r{plain_name}")
    attempts = [(special(args[0], name), args), (special(args[0], plain_name) if plain_name != name else None, args)]
    for method, ordered in [*attempts, (special(args[-1], reflected), args[::-1])]:
        if method and (result := calls.call(method, *ordered)) is not NotImplemented:
            return result
    if isinstance(args[0], str) or any(isinstance(x, host.Text) for x in args):
        return host.text(function, *args)
    if isinstance(args[0], list | GrowingList) and name in ("iadd", "imul"):
        return _grow(plain(args[0]), name, args[1])
    repeats = (
        plain_name == "mul" and any(isinstance(x, list | tuple) for x in args) and any(map(operands.python_type, args))
    )
    if repeats:
        return pure.call_on_containers(
            function, tuple(operator.index(x) if isinstance(x, Scalar) else x for x in args), {}
        )
    if any(isinstance(x, Traced) for x in args) or (
        any(isinstance(x, np.generic) for x in args) and operands.holds_traced(args)
    ):
        numeric = all(isinstance(x, Traced | list | tuple | range | GrowingList) or operands.is_scalar(x) for x in args)
        return dispatch(function, *args) if numeric or name not in ("eq", "ne") else _unequal(name, args)
    with np.errstate(all="ignore"):
        return pure.call_on_containers(function, tuple(map(_unchanging, args)), {})


def _unequal(name: str, args: tuple[Any, ...]) -> bool:
    if any(isinstance(x, Array) for x in args):
        refuse("an array can only be compared with numbers and arrays")
    return name == "ne"


def _grow(items: list[Any], name: str, other: Any) -> list[Any]:
    for item in list(counted(other)) if name == "iadd" else ():
        append(items, item)
    if name == "imul":
        with changing(items):
            items[:] = list(counted(items)) * operator.index(other)
    return items
