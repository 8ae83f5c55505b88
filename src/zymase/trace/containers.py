"""Tuples, lists, dicts and plain objects: how they are taken apart, rebuilt, and changed under the journal."""

from __future__ import annotations

import collections
import enum
import functools
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from zymase.trace.context import Poison, refuse, store, trace
from zymase.trace.journal import Cell

_HEAP_TYPE = 1 << 9
_MAPPINGS = (dict, collections.OrderedDict)


class Contents(NamedTuple):
    """The items of a container, with their keys or attribute names; a sequence has None for those."""

    keys: tuple[Hashable, ...] | None
    items: tuple[Any, ...]


@dataclass(frozen=True)
class Kind:
    """`fill` replaces the contents of a mutable container. An immutable one is made whole by `make`."""

    open: Callable[[Any], Contents]
    make: Callable[[Any, Contents], Any]
    fill: Callable[[Any, Contents], None] | None = None


def _fill_list(container: list[Any], contents: Contents) -> None:
    container[:] = contents.items


def _fill_dict(container: dict[Any, Any], contents: Contents) -> None:
    container.clear()
    container.update(zip(contents.keys or (), contents.items, strict=True))


def _find_slots(cls: type) -> dict[str, Any]:
    members = ((name, member) for base in cls.__mro__ for name, member in vars(base).items())
    return {
        name: member
        for name, member in members
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__"
    }


_slots: Callable[[type], dict[str, Any]] = functools.cache(_find_slots)


def _open_object(instance: object) -> Contents:
    fields = {name: getattr(instance, name) for name in _slots(type(instance)) if hasattr(instance, name)}
    fields.update(getattr(instance, "__dict__", {}))
    return Contents(tuple(fields), tuple(fields.values()))


def _fill_object(instance: object, contents: Contents) -> None:
    fields = dict(zip(contents.keys or (), contents.items, strict=True))
    for name, slot in _slots(type(instance)).items():
        if name in fields:
            slot.__set__(instance, fields.pop(name))
        elif hasattr(instance, name):
            slot.__delete__(instance)
    if hasattr(instance, "__dict__"):
        _fill_dict(vars(instance), Contents(tuple(fields), tuple(fields.values())))


def _open_sequence(container: Iterable[Any]) -> Contents:
    return Contents(None, tuple(container))


_TUPLE = Kind(_open_sequence, lambda cls, contents: tuple.__new__(cls, contents.items))
_LIST = Kind(_open_sequence, lambda cls, _: [], _fill_list)
_DICT = Kind(lambda x: Contents(tuple(x), tuple(x.values())), lambda cls, _: cls(), _fill_dict)
_OBJECT = Kind(
    _open_object, lambda cls, _: (cls if cls is types.SimpleNamespace else object).__new__(cls), _fill_object
)

_BUILT_IN: dict[type, Kind] = {
    tuple: _TUPLE,
    list: _LIST,
    **dict.fromkeys(_MAPPINGS, _DICT),
    types.SimpleNamespace: _OBJECT,
    slice: Kind(lambda x: Contents(None, (x.start, x.stop, x.step)), lambda _, contents: slice(*contents.items)),
    types.MethodType: Kind(
        lambda x: Contents(None, (x.__func__, x.__self__)), lambda cls, contents: cls(*contents.items)
    ),
    functools.partial: Kind(
        lambda x: Contents(None, (x.func, x.args, x.keywords)),
        lambda cls, contents: cls(contents.items[0], *contents.items[1], **contents.items[2]),
    ),
}


def _find_kind(cls: type) -> Kind | None:
    """Return how to handle the instances of a class, or None if they are opaque."""
    if cls in _BUILT_IN:
        return _BUILT_IN[cls]
    if issubclass(cls, tuple):
        return _TUPLE if hasattr(cls, "_fields") else None
    ours = cls.__module__.startswith("zymase.") and not getattr(cls, "_is_plain_object", False)
    written_in_python = all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1]) and cls.__new__ is object.__new__
    has_finaliser = hasattr(cls, "__del__")
    return (
        _OBJECT
        if written_in_python and cls is not object and not (ours or has_finaliser or issubclass(cls, enum.Enum))
        else None
    )


kind_of: Callable[[type], Kind | None] = functools.lru_cache(maxsize=1024)(_find_kind)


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


class ContainerCell(Cell):
    """The contents of a mutable container that the trace owns. It cannot change once it is `frozen`."""

    def __init__(self, container: Any, kind: Kind, born: int | None) -> None:
        super().__init__(f"this {type(container).__name__}", born=born)
        self.container, self.kind = container, kind
        self.frozen: Poison | None = None

    def get(self) -> Contents:
        return self.kind.open(self.container)

    def set(self, content: Contents) -> None:
        assert self.kind.fill
        self.kind.fill(self.container, content)


def adopt(tree: Any, born: int | None = None) -> Any:
    """Take charge of the containers in a tree that has just been made."""
    kind, objects = kind_of(type(tree)), trace().objects
    if kind and id(tree) not in objects:
        if kind.fill:
            objects[id(tree)] = ContainerCell(tree, kind, born)
        for item in kind.open(tree).items:
            adopt(item, born)
    return tree


def cell_of(container: object) -> ContainerCell:
    cell: ContainerCell | None = trace().objects.get(id(container))
    if cell is None:
        refuse(f"compiled code cannot change this {type(container).__name__}; use a list, a dict or a plain object")
    return cell


@contextmanager
def changing(container: object) -> Iterator[None]:
    """Journal a container, so that the body can change it in any way."""
    cell = cell_of(container)
    if cell.frozen:
        cell.frozen.refuse()
    store(cell, cell.get())
    yield


def same_items(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))
