"""Finds the form of any Python value: one that stays the same, a container, or one that may be absent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import BOOL, Type, Value, constant
from zymase.trace import containers
from zymase.trace.containers import Contents, kind_of
from zymase.trace.context import Poison, Remedy, trace
from zymase.trace.flow.growing import Growing
from zymase.trace.flow.join import Broken, Form, Join, Maybe
from zymase.trace.flow.numeric_forms import ArrayForm, Number, Sliding, Whole
from zymase.trace.flow.words import Word, Words
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import freeze, plain, rows_of
from zymase.trace.operands import is_scalar
from zymase.trace.values import Array, Traced, Transient
from zymase.trace.views import run_time_numbers


def widen(form: Form | None, value: Any, join: Join) -> Form:
    """Make a form cover one more value. None covers nothing yet."""
    value = plain(value)
    if form is None:
        return form_of(value, join)
    if isinstance(form, Broken) or (isinstance(form, Same) and identical(form.value, value)):
        return form
    if isinstance(value, Poison):
        return Broken(value)
    absent = value.absent if isinstance(value, Maybe) else value
    if (absent is None or absent is UNBOUND) and not (isinstance(form, Optional) and form.absent in (absent, UNBOUND)):
        form = _optional(form, absent, join)
    return form.widen(value, join)


def _unbound(join: Join) -> Form:
    return Broken(Poison(f"{join.subject} may have no value here", join.site, (Remedy.KEEP_UNBOUND,)))


def _optional(form: Form, absent: Any, join: Join) -> Form:
    if absent is UNBOUND and not join.keeps_unbound:
        return _unbound(join)
    if not isinstance(form, Same):
        return Optional(absent, form)
    first = form.value
    if isinstance(first, Maybe) or first is UNBOUND or first is absent:
        return _open(first, join)
    return Optional(absent, form_of(first, join))


def identical(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Contents) and isinstance(b, Contents):
        return a.keys == b.keys and containers.same_items(a.items, b.items)
    return type(a) is type(b) and isinstance(a, int | float | complex | str | np.generic) and repr(a) == repr(b)


def form_of(value: Any, join: Join) -> Form:
    """Return the narrowest form of a value. What was made inside the join cannot stay as it is."""
    value = plain(value)
    if isinstance(value, Value):
        is_old = value.serial < join.opened
    elif isinstance(value, Array):
        is_old = value.base.born < join.opened and all(map(join.sees, run_time_numbers(value.steps)))
    elif isinstance(value, Traced):
        is_old = value.read().serial < join.opened
    elif cell := trace().objects.get(id(value)):
        is_old = cell.born < join.opened
    else:
        is_old = not (kind_of(type(value)) or isinstance(value, Maybe | Poison)) and not _is_new(value, join)
    return Same(value) if is_old else _open(value, join)


def _is_new(value: object, join: Join) -> bool:
    return isinstance(value, Transient) and vars(value)["born"] > join.opened


def _open(value: Any, join: Join) -> Form:
    """Return a form that builds a new value like this one.

    The value may have come by another path, where its arrays and containers were in another state. So each
    path must widen the form again before it is flattened.
    """
    if isinstance(value, Poison):
        return Broken(value)
    if isinstance(value, Value):
        return Whole(value.type)
    if isinstance(value, Maybe) or value is None or value is UNBOUND:
        absent = value.absent if isinstance(value, Maybe) else value
        return Optional(absent, None).widen(value, join) if absent is None or join.keeps_unbound else _unbound(join)
    if is_scalar(value):
        return Number.of(value)
    if isinstance(value, Array):
        return Sliding.of(value, join) or ArrayForm.of(value, join)
    if isinstance(value, Word) or (type(value) is str and join.elastic):
        return Words().widen(value, join)
    if isinstance(value, Contents):
        if value.keys is None and rows_of(list(value.items)):
            return Growing().widen(value, join)
        return Items(value.keys, tuple(form_of(item, join) for item in value.items))
    if kind := kind_of(value.__class__):
        freeze(value, join.site)
        try:
            return Container(value.__class__, _open(kind.open(value), join))
        except RecursionError:
            return join.broken("refers to itself, and is replaced in a loop or a branch")
    return join.broken(f"holds a {value.__class__.__name__} that depends on the data; only numbers and arrays can")


@dataclass(frozen=True, eq=False)
class Same(Form):
    """One value from before the split, which needs no carrying."""

    value: Any

    def widen(self, value: Any, join: Join) -> Form:
        return widen(_open(self.value, join), value, join)

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class Items(Form):
    """The contents of a container."""

    keys: tuple[Any, ...] | None
    forms: tuple[Form, ...]

    def widen(self, value: Any, join: Join) -> Form:
        keys, items = value
        if keys == self.keys and len(items) == len(self.forms) and not rows_of(list(items)):
            forms = tuple(widen(form, item, join) for form, item in zip(self.forms, items, strict=True))
            return self if containers.same_items(forms, self.forms) else Items(keys, forms)
        if keys is not None:
            return join.broken("has entries that depend on the data; create them all beforehand")
        return Growing().widen(value, join)

    def types(self) -> list[Type]:
        return [type for form in self.forms for type in form.types()]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [x for form, item in zip(self.forms, value.items, strict=True) for x in form.flatten(plain(item), join)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return Contents(self.keys, tuple(form.build(values, join) for form in self.forms))


@dataclass(frozen=True, eq=False)
class Container(Form):
    """Different containers of one class. A new one stands for them all."""

    cls: type
    contents: Form

    def widen(self, value: Any, join: Join) -> Form:
        kind = kind_of(self.cls)
        if type(value) is not self.cls or kind is None:
            return join.mismatch(f"a {self.cls.__name__}", value)
        freeze(value, join.site)
        contents = self.contents.widen(kind.open(value), join)
        if isinstance(contents, Growing) and self.cls is not list:
            return join.broken("has a length that depends on the data")
        if isinstance(contents, Broken):
            return contents
        return self if contents is self.contents else Container(self.cls, contents)

    def types(self) -> list[Type]:
        return self.contents.types()

    def flatten(self, value: Any, join: Join) -> list[Value]:
        kind = kind_of(self.cls)
        assert kind
        return self.contents.flatten(kind.open(value), join)

    def build(self, values: Iterator[Value], join: Join) -> Any:
        contents = self.contents.build(values, join)
        if isinstance(contents, Poison):
            return contents
        return freeze(containers.adopt(containers.rebuild(self.cls, contents)), join.site)


@dataclass(frozen=True, eq=False)
class Optional(Form):
    """A value that is `absent` on some paths. It crosses with a flag, and with zeros where it is absent."""

    absent: Any
    inner: Form | None

    def _split(self, value: Any) -> tuple[Value, Any]:
        if isinstance(value, Maybe) and value.absent is self.absent:
            return value.present, value.value
        return constant(value is not self.absent), value

    def widen(self, value: Any, join: Join) -> Form:
        _, value = self._split(value)
        if value is self.absent:
            return self
        inner = widen(self.inner, value, join)
        return inner if isinstance(inner, Broken) else self if inner is self.inner else Optional(self.absent, inner)

    def types(self) -> list[Type]:
        return [Type(BOOL), *self.inner.types()] if self.inner else []

    def flatten(self, value: Any, join: Join) -> list[Value]:
        present, value = self._split(value)
        if self.inner is None:
            return []
        return [
            present,
            *(map(build.zeros, self.inner.types()) if value is self.absent else self.inner.flatten(value, join)),
        ]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return Maybe(next(values), self.inner.build(values, join), self.absent) if self.inner else self.absent
