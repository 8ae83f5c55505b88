"""Python's rules for truth, identity, items and operators, on traced values and on the user's own objects."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, MappingView
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import as_value, constant
from zymase.trace import host, operands
from zymase.trace.choices import Choice
from zymase.trace.concrete import concrete
from zymase.trace.containers import changing, copied_at, holds_only_constants, kind_of, leaves, nodes, owned
from zymase.trace.context import Poison, Raised, Refusal, Remedy, here, refuse, require, trace
from zymase.trace.flow.array_forms import same_array
from zymase.trace.flow.branches import choose, split, switch
from zymase.trace.flow.join import Maybe
from zymase.trace.immutable import is_immutable
from zymase.trace.lists import SEQUENCES, GrowingList, Rows, plain
from zymase.trace.python import attributes, calls, pure, sequences
from zymase.trace.python.iteration import Counted, collect, extend, items_of
from zymase.trace.python.optional import on_each_option, storable, usable
from zymase.trace.stand_ins import type_of
from zymase.trace.table import FUNCTIONS, dispatch
from zymase.trace.values import BINARY_OPERATORS, Array, Scalar, Traced, python_int, scalar

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_MAY_BE_ONE = "are one object depends on the data; keep a flag that says so"
_MOST_KEYS_TRIED = 256
_MAKE_TEXT = ("add", "mul", "mod")
_IN_PLACE = {f"i{name}": name for name in BINARY_OPERATORS}


@on_each_option(1, or_none=True)
def truth(value: Any) -> Any:
    """Return `bool(value)`, as a plain bool or a traced one."""
    value = usable(value)
    if isinstance(value, host.Text):
        return operate("ne", value, "")
    if method := attributes.special(value, "bool") or attributes.special(value, "len"):
        value = calls.call(method, value)
    return operands.truth(python_int(build.greatest(value.length, 0)) if isinstance(value, Counted) else value)


def negation(condition: Any) -> Any:
    return scalar(build.invert(condition.value), python=True) if isinstance(condition, Scalar) else not condition


@on_each_option(2, or_none=True)
def same_object(left: Any, right: Any) -> Any:
    """Do what `is` does."""
    left, right = storable(left), storable(right)
    if left is right:
        return True
    if Scalar in (type(left), type(right)) and operands.is_scalar(left) and operands.is_scalar(right):
        kinds = {operands.dtype_of(x).kind for x in (left, right)}
        if kinds == {"b"}:
            return type_of(left) is type_of(right) and truth(left == right)
        if len(kinds) == 1:
            refuse("compiled code cannot tell whether two numbers are one object; use == or np.isnan")
    if host.Text in (type(left), type(right)) and host.is_text(left) and host.is_text(right):
        refuse("compiled code cannot tell whether two strings are one object; use ==")
    if isinstance(left, Array) and isinstance(right, Array):
        if (same := same_array(left, right)) is None:
            refuse(f"whether these two {_MAY_BE_ONE}")
        return same
    if type(left) is type(right):
        _check_apart(left, right)
    return False


def _check_apart(left: Any, right: Any) -> None:
    """Make sure that two containers of one class are not a copy and what it stands for."""
    a, b, copier = owned(left), owned(right), copied_at(left) or copied_at(right)
    if a and b:
        if site := a.doubles.get(b) or (a.frozen and b.frozen and copier):
            a.doubt(f"may be the other: whether they {_MAY_BE_ONE}", site).refuse()
    elif copier:
        Poison(f"whether these two {_MAY_BE_ONE}", copier, (Remedy.STATIC,)).refuse()


@on_each_option(2, or_none=True)
def equal(left: Any, right: Any, name: str = "eq") -> Any:
    """Do `==` or `!=` on values that may be None in some runs."""
    return operate(name, usable(left), usable(right))


def comparable(tree: Any) -> None:
    """Make sure that Python's own `==` cannot take a stand-in deep in a container for a value."""
    for node in nodes(tree):
        _check_identity(node)
        if isinstance(node, Rows):
            node.cannot("be compared as part of something else").refuse()
        if isinstance(node, Maybe | Poison):
            refuse("this container holds something that depends on the data; compare its items one by one")


def _check_identity(x: object) -> None:
    """Refuse to let Python tell an object from others by its address, if it is only a copy."""
    if (cell := owned(x)) and (site := copied_at(x)) and _compares_by_identity(x):
        cell.doubt("is compared or used as a key, but which object it is depends on the data", site).refuse()


# Items


def hashable(key: Any) -> Any:
    """Make the numbers and the text in a key plain."""
    key = usable(key)
    if isinstance(key, host.Text | Choice):
        return key.known()
    if isinstance(key, Scalar):
        data = concrete(key.value, "a key of a dict or a set")
        return data.item() if key.python else data[()]
    _check_identity(key)
    return tuple(map(hashable, key)) if type(key) is tuple else key


class _NoKey:
    """Stands for any key that a dict lacks."""

    def __repr__(self) -> str:
        return "a key that depends on the data"


NO_KEY = _NoKey()


def with_key(entries: Any, key: Any, action: Callable[[Any], Any]) -> Any:
    """Evaluate `action` on a plain key. One that the data decides is tried against each of the entries."""
    parts = leaves(key) if isinstance(key, tuple) else (key,)
    is_open = any(isinstance(x, Choice | Maybe) or sequences.is_from_data(x) for x in parts)
    if not (is_open and 0 < len(entries) <= _MOST_KEYS_TRIED):
        return action(hashable(key))
    if isinstance(key, Choice):
        return split(key, lambda option: action(hashable(option)))
    keys, place = [*entries, NO_KEY], as_value(len(entries))
    for k, known in enumerate(entries):
        place = build.select(operands.value_of(truth(equal(key, known))), as_value(k), place)
    return switch(here("key"), place, range(len(keys)), lambda k: action(keys[k]))


def add_key(key: Any) -> Any:
    """Check a key that is about to get an entry."""
    if key is NO_KEY:
        require(constant(False), Refusal, "this key depends on the data, and is new; create the entries beforehand")
        raise Raised
    return key


@on_each_option(2)
def get_item(owner: Any, key: Any, /) -> Any:
    if isinstance(owner, Traced):
        return dispatch(operator.getitem, owner, key)
    if (indexer := (type(owner), "__getitem__")) in FUNCTIONS:
        return dispatch(indexer, owner, key)
    if method := attributes.special(owner, "getitem"):
        return calls.call(method, owner, key)
    if isinstance(owner, (*SEQUENCES, tuple, GrowingList)):
        return sequences.get_item(owner, key)
    if isinstance(owner, dict):
        return get_entry(owner, key)
    return pure.call(operator.getitem, (owner, key), {})


def get_entry(entries: dict[Any, Any], key: Any, /) -> Any:
    def look_up(key: Any) -> Any:
        if dict.__contains__(entries, key):
            return dict.__getitem__(entries, key)
        if method := attributes.special(entries, "missing"):
            return calls.call(method, entries, add_key(key))
        if not (isinstance(entries, collections.defaultdict) and entries.default_factory):
            raise KeyError(key)
        set_item(entries, add_key(key), value := plain(calls.call(entries.default_factory)))
        return value

    return with_key(entries, key, look_up)


def set_default(entries: Any, key: Any, default: Any = None, /) -> Any:
    def look_up(key: Any) -> Any:
        if not dict.__contains__(entries, key):
            with changing(entries):
                dict.__setitem__(entries, add_key(key), plain(default))
        return dict.__getitem__(entries, key)

    return with_key(entries := usable(entries), storable(key), look_up)


@on_each_option(2)
def set_item(owner: Any, key: Any, value: Any, /) -> None:
    def enter(key: Any) -> None:
        with changing(owner):
            owner[add_key(key)] = plain(value)

    if isinstance(owner, Traced):
        dispatch(operator.setitem, owner, key, usable(value))
    elif method := attributes.special(owner, "setitem"):
        calls.call(method, owner, key, value)
    elif isinstance(owner, (*SEQUENCES, GrowingList)):
        sequences.set_item(owner, key, value)
    elif not hasattr(type(owner), "__setitem__"):
        raise TypeError(f"'{type(owner).__name__}' object does not support item assignment")
    else:
        with_key(owner if isinstance(owner, dict) else (), key, enter)


@on_each_option(2)
def delete_item(owner: Any, key: Any, /) -> None:
    if method := attributes.special(owner, "delitem"):
        calls.call(method, owner, key)
    elif isinstance(owner, (*SEQUENCES, GrowingList)):
        sequences.delete_item(owner, key)
    else:
        with changing(owner):
            del owner[hashable(key)]


# Operators


def operate(name: str, *args: Any) -> Any:
    """Apply the operator that the `operator` module calls `name`."""
    if _IN_PLACE.get(name, name) in _MAKE_TEXT and isinstance(args[0], Choice) and args[0].is_text:
        return host.text(getattr(operator, f"__{name}__"), *args)  # In a loop, the options would never settle.
    return _operate(name, *args)


@on_each_option(3)
def _operate(name: str, *args: Any) -> Any:
    if (result := _by_special_method(name, args)) is not NotImplemented:
        return result
    if _IN_PLACE.get(name, name) in _MAKE_TEXT and host.is_text(args[0]):
        return host.text(getattr(operator, f"__{name}__"), *args)
    if name in ("eq", "ne") and any(isinstance(x, host.Text) for x in args) and any(x is None for x in args):
        return name == "ne"
    args = tuple(x.known() if isinstance(x, host.Text) else x for x in args)
    if any(isinstance(x, list | tuple | GrowingList) for x in args):
        result = _on_sequences(name, *args)
        if result is not NotImplemented:
            return result
    if are_numeric(args):
        return dispatch(getattr(operator, f"__{name}__"), *args)
    return _on_mixed(name, args) if any(isinstance(x, Traced) for x in args) else _on_known(name, args)


def _by_special_method(name: str, args: tuple[Any, ...]) -> Any:
    basic = _IN_PLACE.get(name, name)
    attempts = [(each, args) for each in dict.fromkeys((name, basic))]
    if len(args) == 2 and _defers(*args):
        reflected = _MIRRORED.get(name, f"r{basic}")
        left, right = map(type, args)
        overrides = issubclass(right, left) and getattr(right, f"__{reflected}__", 0) is not getattr(
            left, f"__{reflected}__", 0
        )
        attempts.insert(len(attempts) - overrides, (reflected, args[::-1]))
    for each, ordered in attempts:
        method = attributes.special(ordered[0], each)
        if method and (result := calls.call(method, *ordered)) is not NotImplemented:
            return result
    if name == "ne" and (same := _by_special_method("eq", args)) is not NotImplemented:
        return negation(truth(same))
    return NotImplemented


def _defers(left: Any, right: Any) -> bool:
    """An array applies an operator to each of its elements, unless the other object asks it not to."""
    cls = type(right)
    return (
        not isinstance(left, Array) or getattr(cls, "__array_ufunc__", 0) is None or hasattr(cls, "__array_priority__")
    )


def _on_sequences(name: str, left: Any, right: Any = None) -> Any:
    is_list = isinstance(left, list | GrowingList)
    if name in ("mul", "imul"):
        sequence, count = (left, right) if is_list or isinstance(left, tuple) else (right, left)
        if not (operands.is_scalar(count) and operands.dtype_of(count).kind in "biu"):
            return NotImplemented
        if name == "mul" or not is_list:
            return sequences.repeated(sequence, count)
        sequences.set_item(left, slice(None), sequences.repeated(left, count))
        return left
    if name == "iadd" and is_list and not isinstance(right, Traced):
        extend(here("extend"), plain(left), right)
        return left
    alike = isinstance(right, list | GrowingList) if is_list else isinstance(left, tuple) and isinstance(right, tuple)
    if alike and name == "add" and is_list:
        return collect(here("join"), left, right)
    if alike and name in _MIRRORED and not holds_only_constants((left, right)):
        return _compare_sequences(name, items_of(left), items_of(right))
    return NotImplemented


def _compare_sequences(name: str, left: list[Any], right: list[Any]) -> Any:
    """The first items that differ decide, or else the lengths do."""
    if not (left and right) or (name in ("eq", "ne") and len(left) != len(right)):
        return getattr(operator, name)(len(left), len(right))
    a, b = left[0], right[0]
    return choose(
        here(("compare", len(left))),
        a is b or truth(equal(a, b)),
        lambda: _compare_sequences(name, left[1:], right[1:]),
        lambda: name == "ne" if name in ("eq", "ne") else operate(name, usable(a), usable(b)),
    )


def are_numeric(args: tuple[Any, ...]) -> bool:
    """Tell whether an operator on these is arithmetic on a traced value. Only NumPy takes a list for an array."""
    has_numpy = any(isinstance(x, Traced | np.generic) and not operands.python_type(x) for x in args)
    accepted = (Traced, list, tuple, range, GrowingList, Counted) if has_numpy else (Traced,)
    return all(isinstance(x, accepted) or operands.is_scalar(x) for x in args) and operands.holds_traced(args)


def _on_mixed(name: str, args: tuple[Any, ...]) -> Any:
    """Apply an operator to a traced value and something that is no number."""
    other = next(x for x in args if not isinstance(x, Traced))
    is_built_in = other is None or isinstance(other, list | tuple | str | dict | GrowingList)
    if name in ("eq", "ne") and (is_built_in or callable(other)) and not any(isinstance(x, Array) for x in args):
        return name == "ne"
    if is_built_in and name not in ("eq", "ne"):
        raise TypeError(f"unsupported operand type for {name}: '{type(plain(other)).__name__}'")
    refuse(f"compiled code cannot combine a traced value with a {type(other).__name__}; use numbers and arrays")


def _compares_by_identity(x: object) -> bool:
    return not any("__eq__" in vars(base) for base in type(x).__mro__[:-1])


def _on_known(name: str, args: tuple[Any, ...]) -> Any:
    function = getattr(operator, f"__{name}__")
    for x in args:
        is_followed = is_immutable(x) or kind_of(type(x)) or isinstance(x, GrowingList | MappingView)
        if not is_followed and not (name in ("eq", "ne") and _compares_by_identity(x)):
            refuse(f"compiled code cannot compute with a {type(x).__name__}; pass NumPy arrays and numbers")
    if name in ("eq", "ne") and all(map(_compares_by_identity, args)):
        return same_object(*args) if name == "eq" else negation(same_object(*args))
    if name in _MIRRORED:
        comparable(args)
    if name in _IN_PLACE and id(args[0]) in trace().objects and hasattr(args[0], f"__{name}__"):
        with changing(args[0]):
            return function(*args)
    with np.errstate(all="ignore"):
        return pure.call_on_containers(function, args, {})
