"""How a Python value crosses a join, where several paths of control meet.

A form covers the values that have arrived so far, and `widen` makes it cover one more. It turns any of
them into IR values, and builds from IR values the one Python value that stands for them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, GROWING, INDEX, DType, Type, Value, as_extent, as_value, constant
from zymase.trace import containers
from zymase.trace.containers import Contents, kind_of
from zymase.trace.context import Poison, Remedy, Site, trace
from zymase.trace.journal import UNBOUND
from zymase.trace.layout import Layout
from zymase.trace.lists import Rows, plain, rows_of
from zymase.trace.operands import dtype_of, is_scalar, python_type, result_dtype, value_of
from zymase.trace.values import Array, Base, Traced, Transient, scalar
from zymase.trace.views import run_time_numbers


@dataclass(frozen=True)
class Maybe:
    """`value` where `present` is true, and otherwise `absent`, which is None or `UNBOUND`."""

    present: Value
    value: Any
    absent: Any


@dataclass
class Join:
    """A join that opened at the time `opened`. `remedies` are for values that cannot cross it."""

    site: Site
    opened: int
    remedies: tuple[Remedy, ...]
    subject: str = ""
    keeps_unbound: bool = False
    # For each array form, the base that it has built, and the bases that have arrived by each path.
    built: dict[Form, Base] = field(default_factory=dict)
    arrived: dict[Form, Base] = field(default_factory=dict)

    def broken(self, problem: str) -> Broken:
        return Broken(Poison(f"{self.subject} {problem}", self.site, self.remedies))

    def sees(self, type: Type) -> bool:
        return all(n.serial < self.opened for n in type.run_time_extents)


class Form:
    """`widen` returns the form itself when it covers the value already."""

    def widen(self, value: Any, join: Join) -> Form:
        raise NotImplementedError

    def types(self) -> list[Type]:
        return []

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return []

    def build(self, values: Iterator[Value], join: Join) -> Any:
        raise NotImplementedError


def widen(form: Form, value: Any, join: Join) -> Form:
    value = plain(value)
    if isinstance(form, Broken) or (isinstance(form, Same) and identical(form.value, value)):
        return form
    if isinstance(value, Poison):
        return Broken(value)
    absent = value.absent if isinstance(value, Maybe) else value
    if (absent is None or absent is UNBOUND) and not (isinstance(form, Optional) and form.absent in (absent, UNBOUND)):
        form = _optional(form, absent, join)
    return form.widen(value, join)


def _optional(form: Form, absent: Any, join: Join) -> Form:
    if absent is UNBOUND and not join.keeps_unbound:
        return Broken(Poison(f"{join.subject} may have no value here", join.site, (Remedy.KEEP_UNBOUND,)))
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
    if isinstance(value, Array):
        is_old = value.base.born < join.opened and all(n.serial < join.opened for n in run_time_numbers(value.steps))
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
    """Return a form that builds a new value like this one."""
    if isinstance(value, Poison):
        return Broken(value)
    if isinstance(value, Value):
        return Whole(value.type)
    if isinstance(value, Maybe) or value is None or value is UNBOUND:
        absent = value.absent if isinstance(value, Maybe) else value
        start = Optional(absent, None) if absent is None or join.keeps_unbound else _optional(Form(), absent, join)
        return start.widen(value, join)
    if is_scalar(value):
        return Number(dtype_of(value), bool(python_type(value)))
    if isinstance(value, Array):
        type = Type(value.dtype, value.extents)
        form = ArrayForm(type, value.layout, value.writable)
        return (
            form.widen(value, join)
            if join.sees(type)
            else join.broken("has a shape that is found inside a loop or a branch")
        )
    if isinstance(value, Contents):
        if value.keys is None and (rows := rows_of(list(value.items))):
            return Growing(rows.row, rows.python).widen(value, join)
        return Items(value.keys, tuple(form_of(item, join) for item in value.items))
    if kind := kind_of(value.__class__):
        _freeze(value, join)
        try:
            return Container(value.__class__, _open(kind.open(value), join))
        except RecursionError:
            return join.broken("refers to itself, and is replaced in a loop or a branch")
    return join.broken(f"holds a {value.__class__.__name__} that depends on the data; only numbers and arrays can")


def _freeze(container: object, join: Join) -> None:
    """Past the join, a stand-in takes the container's place, and the two would not change together."""
    if cell := trace().objects.get(id(container)):
        reason = f"{cell.name} is changed, but which object it is depends on the data; build a new one instead"
        cell.frozen = Poison(reason, join.site, (Remedy.STATIC,))


@dataclass(frozen=True, eq=False)
class Same(Form):
    value: Any

    def widen(self, value: Any, join: Join) -> Form:
        return widen(_open(self.value, join), value, join)

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class Broken(Form):
    poison: Poison

    def widen(self, value: Any, join: Join) -> Form:
        return self

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return self.poison


def _describe(value: Any) -> str:
    if isinstance(value, Type | Array):
        shape = value.shape if isinstance(value, Type) else value.extents
        return f"a {value.dtype} array of shape ({', '.join(str(n) if isinstance(n, int) else '?' for n in shape)})"
    return "a number" if is_scalar(value) else f"a {type(value).__name__}"


def _mismatch(join: Join, one: str, other: Any) -> Form:
    return join.broken(f"is either {one} or {_describe(other)}, as the data decides; give it one type and shape")


@dataclass(frozen=True, eq=False)
class Whole(Form):
    """The value of a base."""

    type: Type

    def widen(self, value: Any, join: Join) -> Form:
        return self

    def types(self) -> list[Type]:
        return [self.type]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [value]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return next(values)


@dataclass(frozen=True, eq=False)
class Number(Form):
    """Numbers of different types take the type that adding them would give."""

    dtype: DType
    python: bool

    def is_exactly(self, value: Any) -> bool:
        return is_scalar(value) and (dtype_of(value), bool(python_type(value))) == (self.dtype, self.python)

    def widen(self, value: Any, join: Join) -> Form:
        if not is_scalar(value):
            return _mismatch(join, "a number", value)
        mine = self.dtype.type(0).item() if self.python else self.dtype.type(0)
        wider = Number(result_dtype(mine, value), self.python and bool(python_type(value)))
        if wider.dtype.kind in "iu" and wider.dtype.itemsize < 4 and int in (python_type(mine), python_type(value)):
            return join.broken(f"is either a Python integer or a {wider.dtype}, which wraps around; give it one type")
        return self if (wider.dtype, wider.python) == (self.dtype, self.python) else wider

    def types(self) -> list[Type]:
        return [Type(self.dtype)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [value_of(value, self.dtype)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return scalar(next(values), python=self.python)


@dataclass(frozen=True, eq=False)
class ArrayForm(Form):
    type: Type
    layout: Layout
    writable: bool

    def widen(self, value: Any, join: Join) -> Form:
        if not isinstance(value, Array) or (value.dtype, value.extents) != self.type:
            return _mismatch(join, _describe(self.type), value)
        if isinstance(value.base.content, Poison):
            return Broken(value.base.content)
        layout = self.layout if value.layout == self.layout else None
        same = (layout, self.writable and value.writable) == (self.layout, self.writable)
        return self if same else ArrayForm(self.type, layout, self.writable and value.writable)

    def types(self) -> list[Type]:
        return [self.type]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        join.arrived[self] = value.base
        return [value.read()]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        base = join.built[self] = Base(next(values))
        return Array(base, (), self.type.shape, self.type.dtype, self.layout, self.writable)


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
        rows = Growing(None, python=False)
        for form in self.forms:
            rows = rows.admitting(form.value if isinstance(form, Same) else form)
        return rows.widen(value, join)

    def types(self) -> list[Type]:
        return [type for form in self.forms for type in form.types()]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [x for form, item in zip(self.forms, value.items, strict=True) for x in form.flatten(plain(item), join)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return Contents(self.keys, tuple(form.build(values, join) for form in self.forms))


@dataclass(frozen=True, eq=False)
class Growing(Form):
    """The contents of a list whose length differs. It is not `uniform` if its items differ too."""

    row: Type | None
    python: bool
    uniform: bool = True

    def admitting(self, item: Any) -> Growing:
        if isinstance(item, Rows | ArrayForm | Array):
            row = (
                item.row
                if isinstance(item, Rows)
                else item.type
                if isinstance(item, ArrayForm)
                else Type(item.dtype, item.extents)
            )
            python = isinstance(item, Rows) and item.python
        elif isinstance(item, Number) or is_scalar(item):
            row = Type(item.dtype if isinstance(item, Number) else dtype_of(item))
            python = item.python if isinstance(item, Number) else bool(python_type(item))
        else:
            return replace(self, uniform=False)
        if self.row and not (row.shape or self.row.shape):
            row, python = Type(np.result_type(row.dtype, self.row.dtype)), python and self.python
        elif self.row and row != self.row:
            return replace(self, uniform=False)
        return self if (row, python) == (self.row, self.python) else replace(self, row=row, python=python)

    def widen(self, value: Any, join: Join) -> Form:
        form = self
        for item in value.items:
            form = form.admitting(item)
        if not (form.uniform and form.row and join.sees(form.row)):
            return join.broken(
                "has a length that depends on the data, so its items must be numbers, or arrays of one shape"
            )
        stale = (
            x.base.content for x in value.items if isinstance(x, Rows | Array) and isinstance(x.base.content, Poison)
        )
        return next(map(Broken, stale), form)

    def types(self) -> list[Type]:
        assert self.row
        return [Type(self.row.dtype, (GROWING, *self.row.shape)), Type(INDEX)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        type, rows = self.types()[0], rows_of(list(value.items))
        # Stands for every array in the list, which a write to any of them would change.
        join.arrived[self] = holder = rows.base if rows else Base(constant(0))
        if rows and rows.row == self.row:
            return [rows.base.value(), as_value(rows.length)]
        if rows:
            return [
                build.emit(ops.APPEND, build.zeros(type), value_of(rows.array(), type.dtype)),
                as_value(rows.length),
            ]
        array = build.zeros(type)
        for item in value.items:
            array = build.push(array, value_of(item, type.dtype))
            holder.may_be(item.base.with_doubles() if isinstance(item, Array) else (), join.site)
        return [array, as_value(len(value.items))]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        assert self.row
        base = join.built[self] = Base(next(values))
        return Contents(None, (Rows(base, self.row, as_extent(next(values)), self.python, join.site),))


@dataclass(frozen=True, eq=False)
class Container(Form):
    cls: type
    contents: Form

    def widen(self, value: Any, join: Join) -> Form:
        kind = kind_of(self.cls)
        if type(value) is not self.cls or kind is None:
            return _mismatch(join, f"a {self.cls.__name__}", value)
        _freeze(value, join)
        contents = self.contents.widen(kind.open(value), join)
        if isinstance(contents, Growing) and self.cls is not list:
            return join.broken("has a length that depends on the data")
        return (
            contents
            if isinstance(contents, Broken)
            else self
            if contents is self.contents
            else Container(self.cls, contents)
        )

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
        container = containers.adopt(containers.rebuild(self.cls, contents))
        _freeze(container, join)
        return container


@dataclass(frozen=True, eq=False)
class Optional(Form):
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
        inner = widen(self.inner, value, join) if self.inner else form_of(value, join)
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
