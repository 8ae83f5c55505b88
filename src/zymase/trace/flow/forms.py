"""Finds the form of any Python value: one that stays the same, a container, or one that may be absent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import BOOL, Type, Value, constant
from zymase.trace import containers, host
from zymase.trace.choices import Choice
from zymase.trace.containers import Attributes, Contents, kind_of, owned
from zymase.trace.context import Poison, Remedy, trace
from zymase.trace.flow.array_forms import ArrayForm, Sliding, Whole
from zymase.trace.flow.chosen import Choices, Texts, can_be_chosen
from zymase.trace.flow.growing import Growing
from zymase.trace.flow.join import Broken, Form, Join, Maybe, describe
from zymase.trace.flow.number_form import Number
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import SEQUENCES, plain, rows_of
from zymase.trace.operands import is_scalar
from zymase.trace.values import Array, Scalar, Transient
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
    if isinstance(form, Choices) and not can_be_chosen(value, join):
        return _beyond_choices(form, value, join)
    return form.widen(value, join)


def _beyond_choices(form: Choices, value: Any, join: Join) -> Form:
    """Cover a value that cannot be an option, with a form that copies."""
    first, *others = (option for _, option in form.options)
    wider = _copying(first, join)
    for each in (*others, value):
        wider = wider.widen(each, join)
    return wider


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
    return type(a) is type(b) and isinstance(a, int | float | complex | str | range | np.generic) and repr(a) == repr(b)


def form_of(value: Any, join: Join) -> Form:
    """Return the narrowest form of a value. What was made inside the join cannot stay as it is."""
    value = plain(value)
    if isinstance(value, Value):
        is_old = value.serial < join.opened
    elif isinstance(value, Array):
        is_old = value.base.born < join.opened and all(map(join.sees, run_time_numbers(value.steps)))
    elif isinstance(value, Scalar):
        is_old = all(map(join.sees, (value.value, *value.really.values())))
    elif isinstance(value, Choice):
        is_old = join.sees(value.code)
    elif cell := owned(value):
        is_old = cell.born < join.opened
    else:
        is_old = not (kind_of(type(value)) or isinstance(value, Maybe | Poison)) and not _is_new(value, join)
    return Same(value) if is_old else _open(value, join)


def _is_new(value: object, join: Join) -> bool:
    return isinstance(value, Transient) and value.born > join.opened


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
    return Choices().widen(value, join) if can_be_chosen(value, join) else _copying(value, join)


def _copying(value: Any, join: Join) -> Form:
    if is_scalar(value):
        return Number.of(value)
    if isinstance(value, Array):
        return Sliding.of(value, join) or ArrayForm.of(value, join)
    if host.is_text(value) and join.elastic:
        return Texts()
    if isinstance(value, Contents):
        if rows_of(list(value.sequence() or ())):
            return Growing(value).widen(value, join)
        return Items(value, tuple(form_of(item, join) for item in value.items))
    if kind_of(value.__class__):
        try:
            return Container(value.__class__, _open(_contents(value), join))
        except RecursionError:
            return join.broken("refers to itself, and is replaced in a loop or a branch")
    what = "a string" if host.is_text(value) else describe(value)
    return join.broken(f"holds {what} that depends on the data; branch where it is used")


def _contents(container: Any) -> Contents | Poison:
    return cell.get() if (cell := owned(container)) else containers.contents_of(container)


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
    """The contents of a container, with the keys of those that they are `like`."""

    like: Contents
    forms: tuple[Form, ...]

    def widen(self, value: Any, join: Join) -> Form:
        sequence = value.sequence()
        if isinstance(value, Attributes) and value.keys != self.like.keys:
            return self._widen_attributes(value, join)
        if value.keys == self.like.keys and len(value.items) == len(self.forms) and not rows_of(list(sequence or ())):
            return self._with(self.like, self.forms, value.items, join)
        return Growing(self.like).widen(value, join)

    def _with(self, like: Contents, forms: Sequence[Form], items: Sequence[Any], join: Join) -> Form:
        wider = tuple(widen(form, item, join) for form, item in zip(forms, items, strict=True))
        return self if containers.same_items(wider, self.forms) else Items(like, wider)

    def _widen_attributes(self, value: Attributes, join: Join) -> Form:
        """An attribute that some paths do not set crosses as a variable that may have no value does."""
        if not trace().uses(join.site, Remedy.KEEP_UNBOUND):
            remedies = (*join.remedies[:-1], Remedy.KEEP_UNBOUND, *join.remedies[-1:])
            return Broken(Poison(f"{join.subject} has attributes that depend on the data", join.site, remedies))
        forms = dict(zip(self.like.keys or (), self.forms, strict=True))
        forms |= {key: Same(UNBOUND) for key in value.keys or () if key not in forms}
        like = Attributes(tuple(forms), ())
        return self._with(like, tuple(forms.values()), _items_like(like, value), join)

    def types(self) -> list[Type]:
        return [type for form in self.forms for type in form.types()]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        pairs = zip(self.forms, _items_like(self.like, value), strict=True)
        return [x for form, item in pairs for x in form.flatten(plain(item), join)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return self.like._replace(items=tuple(form.build(values, join) for form in self.forms))


def _items_like(like: Contents, contents: Contents) -> Sequence[Any]:
    if contents.keys == like.keys:
        return contents.items
    entries = dict(zip(contents.keys or (), contents.items, strict=True))
    return [entries.get(key, UNBOUND) for key in like.keys or ()]


@dataclass(frozen=True, eq=False)
class Container(Form):
    """Different containers of one class. A new one stands for them all."""

    cls: type
    contents: Form

    def widen(self, value: Any, join: Join) -> Form:
        if type(value) is not self.cls:
            return join.mismatch(f"a {self.cls.__name__}", value)
        given = _contents(value)
        contents = Broken(given) if isinstance(given, Poison) else self.contents.widen(given, join)
        if isinstance(contents, Growing) and self.cls not in SEQUENCES:
            return join.broken("has a length that depends on the data")
        if isinstance(contents, Broken):
            return contents
        return self if contents is self.contents else Container(self.cls, contents)

    def types(self) -> list[Type]:
        return self.contents.types()

    def flatten(self, value: Any, join: Join) -> list[Value]:
        if cell := owned(value):
            join.arrived[self] = cell
        return self.contents.flatten(containers.contents_of(value), join)

    def build(self, values: Iterator[Value], join: Join) -> Any:
        contents = self.contents.build(values, join)
        if isinstance(contents, Poison):
            return contents
        if cell := owned(container := containers.adopt(containers.rebuild(self.cls, contents))):
            join.built[self] = cell
        return containers.as_copy(container, join.site)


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
