"""Tuples, lists, dicts, sets and plain objects: how they are taken apart, rebuilt, and changed under the journal."""

from __future__ import annotations

import collections
import enum
import functools
import logging
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from zymase.trace.context import Poison, Remedy, Site, current_line, refuse, store, trace
from zymase.trace.immutable import SEALED_CLASS, is_immutable, package_of
from zymase.trace.journal import Shared

_HEAP_CLASS = 1 << 9


class Contents(NamedTuple):
    """The items of a container, with their keys or attribute names; a sequence has None for those."""

    keys: tuple[Hashable, ...] | None
    items: tuple[Any, ...]

    def sequence(self) -> tuple[Any, ...] | None:
        """Return the items of a list, a tuple or a deque, and None for any other container."""
        return self.items if self.keys is None else None

    def holding(self, items: tuple[Any, ...]) -> Contents:
        """Replace what `sequence` returns."""
        return Contents(None, items)


class Attributes(Contents):
    """The contents of an object. Only these can have an entry in some runs and lack it in others."""


class _Queued(Contents):
    """The contents of a deque, whose last key holds its `maxlen`."""

    def sequence(self) -> tuple[Any, ...]:
        return self.items[:-1]

    def holding(self, items: tuple[Any, ...]) -> Contents:
        return _Queued((*range(len(items)), (self.keys or ())[-1]), (*items, None))


@dataclass(frozen=True)
class Kind:
    """`fill` replaces the contents of a mutable container. An immutable one is made whole by `make`."""

    open: Callable[[Any], Contents]
    make: Callable[[Any, Contents], Any]
    fill: Callable[[Any, Contents], None] | None = None


@dataclass(frozen=True)
class Extra:
    """The key of something that a container has besides its items, such as the factory of a `defaultdict`."""

    name: Hashable


# Stands for `self.__dict__ = self`, by which a dict shows its entries as attributes.
_OWN_NAMESPACE = Extra("__dict__")


def _from_dict(entries: dict[Any, Any]) -> Contents:
    return Contents(tuple(entries), tuple(entries.values()))


def _to_dict(contents: Contents) -> dict[Any, Any]:
    return dict(zip(contents.keys or (), contents.items, strict=True))


def _open_sequence(container: Iterable[Any]) -> Contents:
    return Contents(None, tuple(container))


def _fill_list(container: list[Any], contents: Contents) -> None:
    container[:] = contents.items


def _fill_dict(container: dict[Any, Any], contents: Contents) -> None:
    container.clear()
    container.update(_to_dict(contents))


def _fill_set(container: set[Any], contents: Contents) -> None:
    container.clear()
    container.update(contents.keys or ())


def _open_deque(container: collections.deque[Any]) -> Contents:
    return _Queued((*range(len(container)), Extra(container.maxlen)), (*container, None))


def _fill_deque(container: collections.deque[Any], contents: Contents) -> None:
    limit: Any = (contents.keys or ())[-1]
    collections.deque.__init__(container, contents.items[:-1], limit.name)


def _find_slots(cls: type) -> dict[str, Any]:
    members = ((name, member) for base in cls.__mro__ for name, member in vars(base).items())
    return {name: x for name, x in members if isinstance(x, types.MemberDescriptorType) and name != "__dict__"}


_slots: Callable[[type], dict[str, Any]] = functools.lru_cache(maxsize=1024)(_find_slots)


def namespace_of(instance: object) -> dict[str, Any]:
    """Return an object's `__dict__` without running any of its methods, or an empty dict if it has none."""
    namespace: dict[str, Any] = object.__getattribute__(instance, "__dict__") if type(instance).__dictoffset__ else {}
    return namespace


def _open_object(instance: object) -> Contents:
    fields = {}
    for name, slot in _slots(type(instance)).items():
        with suppress(AttributeError):
            fields[name] = slot.__get__(instance)
    return Attributes(*_from_dict(fields | namespace_of(instance)))


def _fill_object(instance: object, contents: Contents) -> None:
    fields = _to_dict(contents)
    for name, slot in _slots(type(instance)).items():
        if name in fields:
            slot.__set__(instance, fields.pop(name))
        else:
            with suppress(AttributeError):
                slot.__delete__(instance)
    _fill_dict(namespace_of(instance), _from_dict(fields))


def _dict_base(container: object) -> Any:
    return collections.OrderedDict if isinstance(container, collections.OrderedDict) else dict


def _open_dict_subclass(container: dict[Any, Any]) -> Contents:
    entries = dict(_dict_base(container).items(container))
    if namespace_of(container) is container:
        return _from_dict(entries | {_OWN_NAMESPACE: None})
    return _from_dict(entries | {Extra(name): x for name, x in _to_dict(_open_object(container)).items()})


def _fill_dict_subclass(container: dict[Any, Any], contents: Contents) -> None:
    base, entries = _dict_base(container), _to_dict(contents)
    base.clear(container)
    if _OWN_NAMESPACE in entries:
        object.__setattr__(container, "__dict__", container)
    else:
        _fill_object(container, _from_dict({key.name: x for key, x in entries.items() if isinstance(key, Extra)}))
    for key, item in entries.items():
        if not isinstance(key, Extra):
            base.__setitem__(container, key, item)


def _make_callable(cls: Any, contents: Contents) -> Any:
    """Make a method or a partial call. In a gradient its function is None, and so is the whole; likewise poison."""
    function, *bound = contents.items
    if function is None or isinstance(function, Poison):
        return function
    if cls is types.MethodType:
        return cls(function, *bound)
    partial = cls(function)
    partial.__setstate__((function, *bound, None))  # Unlike the constructor, this keeps the very dict of keywords.
    return partial


_TUPLE = Kind(_open_sequence, lambda cls, contents: tuple.__new__(cls, contents.items))
_DICT_SUBCLASS = Kind(_open_dict_subclass, lambda cls, _: dict.__new__(cls), _fill_dict_subclass)
_OBJECT = Kind(_open_object, lambda cls, _: object.__new__(cls), _fill_object)

_BUILT_IN: dict[type, Kind] = {
    tuple: _TUPLE,
    list: Kind(_open_sequence, lambda cls, _: cls(), _fill_list),
    dict: Kind(_from_dict, lambda cls, _: cls(), _fill_dict),
    set: Kind(lambda x: _from_dict(dict.fromkeys(x)), lambda cls, _: cls(), _fill_set),
    collections.deque: Kind(_open_deque, lambda cls, _: cls(), _fill_deque),
    types.SimpleNamespace: Kind(_open_object, lambda cls, _: cls(), _fill_object),
    slice: Kind(lambda x: _open_sequence((x.start, x.stop, x.step)), lambda cls, contents: cls(*contents.items)),
    types.MethodType: Kind(lambda x: _open_sequence((x.__func__, x.__self__)), _make_callable),
    functools.partial: Kind(lambda x: _open_sequence((x.func, x.args, x.keywords)), _make_callable),
}

# Python classes whose instances are more than their attributes, so that a copy would not do.
_OPAQUE_BASES = (
    *(enum.Enum, logging.Logger, logging.LoggerAdapter, functools.cached_property, np.vectorize),
    *map(type, (np.mgrid, np.ogrid, np.r_, np.c_, np.s_)),
)


class PlainObject:
    """Marks a class of Zymase's own whose instances are containers, as the user's are."""


def _is_plain(cls: type) -> bool:
    if package_of(cls) == "zymase":
        return issubclass(cls, PlainObject)
    bases = cls.__mro__[:-1]
    written_in_python = all(base.__flags__ & (_HEAP_CLASS | SEALED_CLASS) == _HEAP_CLASS for base in bases)
    makes_itself = any("__new__" in vars(base) for base in bases)
    # NumPy would read a data frame or a tensor through `__array__`, out of the tracer's sight.
    hides_array = hasattr(cls, "__array__") and package_of(cls) != "numpy"
    is_special = not bases or makes_itself or hides_array or hasattr(cls, "__del__") or issubclass(cls, _OPAQUE_BASES)
    return written_in_python and not is_special


def _find_kind(cls: type) -> Kind | None:
    """Return how to handle the instances of a class, or None if they are opaque."""
    if cls in _BUILT_IN:
        return _BUILT_IN[cls]
    if issubclass(cls, tuple):
        return _TUPLE if hasattr(cls, "_fields") else None
    if issubclass(cls, dict):
        return _DICT_SUBCLASS
    return _OBJECT if _is_plain(cls) else None


kind_of: Callable[[type], Kind | None] = functools.lru_cache(maxsize=1024)(_find_kind)


def label_of(owner: str, cls: type, key: object) -> str:
    """Write how the user reaches an item of the container called `owner`."""
    if isinstance(key, Extra):
        return f"{owner}.{key.name}"
    return f"{owner}.{key}" if isinstance(key, str) and not issubclass(cls, dict) else f"{owner}[{key!r}]"


def contents_of(container: Any) -> Contents:
    kind = kind_of(type(container))
    assert kind
    return kind.open(container)


def rebuild(cls: type, contents: Contents) -> Any:
    kind = kind_of(cls)
    assert kind
    container = kind.make(cls, contents)
    if kind.fill:
        kind.fill(container, contents)
    return container


def nodes(tree: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Yield the containers and the leaves of a tree, and a shared mutable container only once."""
    kind, seen = kind_of(type(tree)), set() if seen is None else seen
    if not (kind and kind.fill and id(tree) in seen):
        seen.add(id(tree))
        yield tree
        for item in kind.open(tree).items if kind else ():
            yield from nodes(item, seen)


def leaves(tree: Any) -> list[Any]:
    return [node for node in nodes(tree) if kind_of(type(node)) is None]


def holds_only_constants(tree: Any) -> bool:
    return all(map(is_immutable, leaves(tree)))


def map_leaves(function: Callable[[Any], Any], tree: Any, *, in_place: bool = False) -> Any:
    """Apply `function` to each leaf in order, and keep shared and cyclic containers so.

    The result is a copy, unless it is made `in_place`, under the journal.
    """
    done: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        kind = kind_of(type(node))
        if kind is None:
            return function(node)
        if id(node) in done:
            return done[id(node)]
        old = kind.open(node)
        if kind.fill:
            done[id(node)] = node if in_place else kind.make(type(node), old)
        new = Contents(old.keys, tuple(map(visit, old.items)))
        if not kind.fill:
            return node if same_items(old.items, new.items) and in_place else kind.make(type(node), new)
        if not in_place:
            kind.fill(done[id(node)], new)
        elif not same_items(old.items, new.items):
            store(cell_of(node), new)
        return done[id(node)]

    return visit(tree)


@dataclass(frozen=True)
class _Doubt(Poison):
    """Comes of copying a container of class `cls` across a join. A choice among the originals is tried first."""

    cls: type = object

    def refuse(self) -> NoReturn:
        trace().try_next(self.cls, (Remedy.CHOOSE,))
        super().refuse()


class ContainerCell(Shared):
    """The contents of a mutable container that the trace owns. It cannot change once it is `frozen`.

    The `origin` of a list that repetition made is the site of that.
    """

    def __init__(self, container: Any, kind: Kind, born: int | None) -> None:
        super().__init__(f"this {type(container).__name__}", born=born)
        self.container, self.kind = container, kind
        self.frozen: Poison | None = None
        self.poison: Poison | None = None
        self.origin: Site = None

    def get(self) -> Contents | Poison:
        return self.poison or self.kind.open(self.container)

    def set(self, content: Contents | Poison) -> None:
        assert self.kind.fill
        self.poison = content if isinstance(content, Poison) else None
        self.kind.fill(self.container, self._poisoned(content) if isinstance(content, Poison) else content)

    def _poisoned(self, poison: Poison) -> Contents:
        """Leave the poison as the one item, where code that walks a tree will find it."""
        contents = self.kind.open(self.container)
        if isinstance(self.container, set):
            poison.refuse()
        return Contents(("?",), (poison,)) if contents.sequence() is None else contents.holding((poison,))

    def why_frozen(self) -> Poison | None:
        return self.frozen or next((double.frozen for double in self.doubles if double.frozen), None)

    def doubt(self, problem: str, site: Site) -> Poison:
        return _Doubt(f"{self.name} {problem}", site, (Remedy.PEEL, Remedy.STATIC), type(self.container))


def adopt(tree: Any, born: int | None = None) -> Any:
    """Take charge of the containers in a tree that has just been made."""
    kind, objects = kind_of(type(tree)), trace().objects
    if kind and id(tree) not in objects:
        if kind.fill:
            objects[id(tree)] = ContainerCell(tree, kind, born)
        for item in kind.open(tree).items:
            adopt(item, born)
    return tree


def owned(x: object) -> ContainerCell | None:
    cell: ContainerCell | None = trace().objects.get(id(x))
    return cell


def cell_of(container: object) -> ContainerCell:
    if (cell := owned(container)) is None:
        refuse(f"compiled code cannot change this {type(container).__name__}; use a list, a dict or a plain object")
    return cell


def freeze(container: Any, site: Site) -> Any:
    """Forbid changes to a container that rows have copied, since the two would not change together."""
    if cell := owned(container):
        reason = f"{cell.name} is changed, but a list that changes at run time holds it; build a new one instead"
        cell.frozen = Poison(reason, site, (Remedy.STATIC,))
    return container


def as_copy(container: Any, site: Site) -> Any:
    """Note that a container stands for others, so that its identity means nothing."""
    trace().copies[id(container)] = container, site
    return container


def copied_at(container: object) -> Site:
    return trace().copies.get(id(container), (None, None))[1]


def frozen_copy(container: Any, site: Site) -> Any:
    return freeze(as_copy(container, site), site)


@contextmanager
def changing(container: object) -> Iterator[None]:
    """Journal a container, so that the body can change it in any way."""
    cell = cell_of(container)
    if obstacle := cell.poison or cell.why_frozen():
        obstacle.refuse()
    for double, site in cell.doubles.items():
        if not double.poison:
            problem = f"may or may not be the one changed on line {current_line()}, as the data decides"
            store(double, double.doubt(f"{problem}; make one of them a copy", site))
    store(cell, cell.get())
    yield


def same_items(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))
