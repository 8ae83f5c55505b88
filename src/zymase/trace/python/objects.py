"""Python's rules for truth, identity, items and operators, on traced values and on the user's own objects."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import MappingView
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.trace import host, operands
from zymase.trace.concrete import concrete
from zymase.trace.containers import changing, kind_of, leaves
from zymase.trace.context import Poison, refuse, trace
from zymase.trace.flow import words
from zymase.trace.flow.branches import choose
from zymase.trace.flow.join import Maybe
from zymase.trace.flow.numeric_forms import same_array
from zymase.trace.immutable import is_immutable
from zymase.trace.lists import GrowingList, Rows, plain, rows_of
from zymase.trace.python import attributes, calls, pure, sequences
from zymase.trace.python.iteration import Counted, collect, extend, items_of
from zymase.trace.python.optional import usable
from zymase.trace.table import FUNCTIONS, dispatch
from zymase.trace.values import BINARY_OPERATORS, Array, Scalar, Traced, python_int, scalar

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_IN_PLACE = {f"i{name}": name for name in BINARY_OPERATORS}


def here(tag: object) -> object:
    """Name a branch or a loop that the current line needs, though the source does not spell it out."""
    return trace().site((tag, trace().builder.position))


def truth(value: Any) -> Any:
    """Return `bool(value)`, as a plain bool or a traced one."""
    if isinstance(value, Maybe):
        return choose(here("truth"), scalar(value.present, python=True), lambda: truth(value.value), lambda: False)
    value = usable(value)
    if isinstance(value, host.Text):
        return operate("ne", value, "")
    if method := attributes.special(value, "bool") or attributes.special(value, "len"):
        value = calls.call(method, value)
    return operands.truth(python_int(build.greatest(value.length, 0)) if isinstance(value, Counted) else value)


def negation(condition: Any) -> Any:
    return scalar(build.invert(condition.value), python=True) if isinstance(condition, Scalar) else not condition


def same_object(left: Any, right: Any) -> Any:
    """Do what `is` does."""
    for a, b in ((left, right), (right, left)):
        if isinstance(a, Maybe):
            sides = (functools.partial(same_object, side, b) for side in (a.value, None))
            return choose(here(("is", a is left)), scalar(a.present, python=True), *sides)
        if isinstance(a, Scalar) and a.python and a.dtype.kind == "b" and operands.python_type(b) is bool:
            return a == b
    left, right = plain(usable(left)), plain(usable(right))
    if isinstance(left, Array) and isinstance(right, Array):
        same = same_array(left, right)
    elif Scalar in (type(left), type(right)) and operands.python_type(left) is operands.python_type(right) is int:
        refuse("whether two integers are one object depends on their size; compare them with ==")
    else:
        cells = [trace().objects.get(id(x)) for x in (left, right)]
        is_unsure = left is not right and all(cell and cell.frozen and cell.frozen.site for cell in cells)
        same = None if is_unsure else left is right
    if same is None:
        refuse("whether these two are one object depends on the data; keep a flag that says so")
    return same


def equal(left: Any, right: Any, name: str = "eq") -> Any:
    """Do `==` or `!=` on values that may be None in some runs."""
    for a, b in ((left, right), (right, left)):
        if isinstance(a, Maybe):
            sides = (functools.partial(equal, side, b, name) for side in (a.value, None))
            return choose(here(("equal", a is left)), scalar(a.present, python=True), *sides)
    return operate(name, usable(left), usable(right))


def comparable(tree: Any) -> None:
    """Make sure that Python's own `==` cannot take a stand-in deep in a container for a value."""
    for leaf in leaves(tree):
        if isinstance(leaf, Rows):
            leaf.cannot("be compared as part of something else").refuse()
        if isinstance(leaf, Maybe | Poison):
            refuse("this container holds something that depends on the data; compare its items one by one")


# Items


def hashable(key: Any) -> Any:
    """Make the numbers and the text in a key plain."""
    if isinstance(key, host.Text):
        return key.known()
    if isinstance(key, Scalar):
        data = concrete(key.value, "a key of a dict or a set")
        return data.item() if key.python else data[()]
    return tuple(map(hashable, key)) if type(key) is tuple else key


def get_item(owner: Any, key: Any, /) -> Any:
    if isinstance(owner, Traced):
        return dispatch(operator.getitem, owner, key)
    if (indexer := (type(owner), "__getitem__")) in FUNCTIONS:
        return dispatch(indexer, owner, key)
    if method := attributes.special(owner, "getitem"):
        return calls.call(method, owner, key)
    if isinstance(owner, list | tuple | GrowingList):
        return sequences.get_item(owner, key)
    if isinstance(owner, dict):
        return get_entry(owner, key)
    if isinstance(owner, collections.deque | Counted):
        return owner[operator.index(key)]
    return pure.call(operator.getitem, (owner, key), {})


def get_entry(entries: dict[Any, Any], key: Any, /) -> Any:
    key = hashable(key)
    if dict.__contains__(entries, key):
        return dict.__getitem__(entries, key)
    if method := attributes.special(entries, "missing"):
        return calls.call(method, entries, key)
    if not (isinstance(entries, collections.defaultdict) and entries.default_factory):
        raise KeyError(key)
    value = plain(calls.call(entries.default_factory))
    set_item(entries, key, value)
    return value


def set_item(owner: Any, key: Any, value: Any, /) -> None:
    if isinstance(owner, Traced):
        dispatch(operator.setitem, owner, key, usable(value))
    elif method := attributes.special(owner, "setitem"):
        calls.call(method, owner, key, value)
    elif isinstance(owner, list | GrowingList):
        sequences.set_item(owner, key, value)
    elif not hasattr(type(owner), "__setitem__"):
        raise TypeError(f"'{type(owner).__name__}' object does not support item assignment")
    else:
        key = hashable(key)
        with changing(owner):
            owner[key] = plain(value)


def delete_item(owner: Any, key: Any, /) -> None:
    if method := attributes.special(owner, "delitem"):
        calls.call(method, owner, key)
    elif rows := rows_of(owner):
        rows.cannot("lose items").refuse()
    else:
        with changing(owner):
            del owner[key]


# Operators


def operate(name: str, *args: Any) -> Any:
    """Apply the operator that the `operator` module calls `name`."""
    if (result := _by_special_method(name, args)) is not NotImplemented:
        return result
    function, basic = getattr(operator, f"__{name}__"), _IN_PLACE.get(name, name)
    if name in _MIRRORED and all(map(words.is_word, args)):
        return words.compare(name, *args)
    if basic in ("add", "mul", "mod") and isinstance(args[0], str | host.Text):
        return host.text(function, *args)
    if name in ("eq", "ne") and any(isinstance(x, host.Text) for x in args) and any(x is None for x in args):
        return name == "ne"
    args = tuple(x.known() if isinstance(x, host.Text) else x for x in args)
    if any(isinstance(x, list | tuple | GrowingList) for x in args):
        result = _on_sequences(name, *args)
        if result is not NotImplemented:
            return result
    if are_numeric(args):
        return dispatch(function, *args)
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
    if alike and name in _MIRRORED and not all(map(is_immutable, (*leaves(left), *leaves(right)))):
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
    if name in _MIRRORED:
        comparable(args)
    if name in _IN_PLACE and id(args[0]) in trace().objects and hasattr(args[0], f"__{name}__"):
        with changing(args[0]):
            return function(*args)
    with np.errstate(all="ignore"):
        return pure.call_on_containers(function, args, {})
