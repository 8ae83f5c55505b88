"""The forms of numbers, of arrays, and of lists of them whose length differs from path to path."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import GROWING, INDEX, Constant, DType, Extent, Type, Value, as_extent, as_value, constant
from zymase.ir.ops import Span
from zymase.trace.containers import Contents
from zymase.trace.context import Poison, store
from zymase.trace.flow.join import Broken, Form, Join, describe
from zymase.trace.layout import Layout
from zymase.trace.lists import Rows, rows_of
from zymase.trace.operands import dtype_of, is_scalar, python_type, result_dtype, value_of
from zymase.trace.values import Array, Base, Scalar, scalar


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


class Mixed(Scalar):
    """A number that was of a narrower kind on some path: an integer, say, where this is a float."""


@dataclass(frozen=True, eq=False)
class Number(Form):
    """Numbers of different types take the type that adding them would give."""

    dtype: DType
    python: bool
    mixed: bool = False

    @staticmethod
    def of(value: Any) -> Number:
        return Number(dtype_of(value), bool(python_type(value)), isinstance(value, Mixed))

    def is_exactly(self, value: Any) -> bool:
        return is_scalar(value) and (dtype_of(value), bool(python_type(value))) == (self.dtype, self.python)

    def widen(self, value: Any, join: Join) -> Form:
        if not is_scalar(value):
            return join.mismatch("a number", value)
        mine = self.dtype.type(0).item() if self.python else self.dtype.type(0)
        other = Number.of(value)
        mixed = self.mixed or other.mixed or self.dtype.kind != other.dtype.kind
        wider = Number(result_dtype(mine, value), self.python and other.python, mixed)
        if wider.dtype.kind in "iu" and wider.dtype.itemsize < 4 and int in (python_type(mine), python_type(value)):
            return join.broken(f"is either a Python integer or a {wider.dtype}, which wraps around; give it one type")
        return self if vars(wider) == vars(self) else wider

    def types(self) -> list[Type]:
        return [Type(self.dtype)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [value_of(value, self.dtype)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        value = next(values)
        return (
            Mixed(value, python=self.python)
            if self.mixed and not isinstance(value, Constant)
            else scalar(value, python=self.python)
        )


@dataclass(frozen=True, eq=False)
class ArrayForm(Form):
    """Arrays of one dtype and rank. An extent is None if it differs by path, or is found inside the join.

    Such an array crosses as its elements in a growable array, with those extents beside them. If each array
    is the whole of one of some `origins` from before the split, a tag that tells which crosses too.
    """

    dtype: DType
    extents: tuple[Extent | None, ...]
    layout: Layout
    writable: bool
    origins: frozenset[Base] | None

    @staticmethod
    def of(array: Array, join: Join) -> ArrayForm:
        return ArrayForm(array.dtype, array.extents, array.layout, array.writable, frozenset())._with(array, join)

    @property
    def type(self) -> Type | None:
        shape = tuple(n for n in self.extents if n is not None)
        return Type(self.dtype, shape) if shape == self.extents else None

    def widen(self, value: Any, join: Join) -> Form:
        if not isinstance(value, Array) or not self._admits(value, join):
            return join.mismatch(describe(self.type) if self.type else f"a {self.dtype} array", value)
        return Broken(value.base.content) if isinstance(value.base.content, Poison) else self._with(value, join)

    def _with(self, value: Array, join: Join) -> ArrayForm:
        extents = tuple(
            n if n == mine and join.sees(n) else None for mine, n in zip(self.extents, value.extents, strict=True)
        )
        keeps_layout = value.layout == self.layout and (None not in extents or len(extents) == 1)
        is_old = not value.steps and None not in extents and all(x.born < join.opened for x in value.base.origins)
        wider = ArrayForm(
            self.dtype,
            extents,
            self.layout if keeps_layout else None,
            self.writable and value.writable,
            self.origins | value.base.origins if is_old and self.origins is not None else None,
        )
        return self if vars(wider) == vars(self) else wider

    def _admits(self, array: Array, join: Join) -> bool:
        def may_meet(a: Extent | None, b: Extent) -> bool:
            # An axis of length one broadcasts, which takes a constant.
            return a == b or join.elastic or not (1 in (a, b) or (isinstance(a, int) and isinstance(b, int)))

        alike = (array.dtype, array.ndim) == (self.dtype, len(self.extents))
        return alike and all(map(may_meet, self.extents, array.extents))

    def types(self) -> list[Type]:
        numbers = self.extents.count(None) + bool(self.origins)
        return [self.type or Type(self.dtype, (GROWING,)), *[Type(INDEX)] * numbers]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        join.arrived[self] = value.base
        if self.type:
            return [value.read(), as_value(value.base.tag)] if self.origins else [value.read()]
        elements = build.emit(ops.APPEND, build.zeros(self.types()[0]), build.flatten(value.read()))
        return [elements, *(as_value(n) for n, mine in zip(value.extents, self.extents, strict=True) if mine is None)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        content = next(values)
        shape = tuple(build.greatest(next(values), 0) if n is None else n for n in self.extents)
        if not self.type:
            content = build.reshape(build.read(content, (Span(0, build.product(shape), 1),)), shape)
        base = join.built[self] = Base(content)
        if self.origins:
            # Once the journal has left this path, the base must not stand in for its origins.
            base.set(Poison("this array is used outside the loop or the branch that made it"))
            store(base, content)
            base.origins, base.tag = self.origins, next(values)
        return Array(base, (), shape, self.dtype, self.layout, self.writable)


def _as_row(item: Any) -> tuple[Type | None, bool]:
    """Return the type of a list's item, or of its form, and whether it is a Python number."""
    if isinstance(item, Rows):
        return item.row, item.python
    if isinstance(item, Array):
        return Type(item.dtype, item.extents), False
    if isinstance(item, ArrayForm):
        return item.type, False
    number = Number.of(item) if is_scalar(item) else item
    return (Type(number.dtype), number.python) if isinstance(number, Number) else (None, False)


@dataclass(frozen=True, eq=False)
class Growing(Form):
    """The contents of a list whose length differs. Each item is a `row`."""

    row: Type
    python: bool

    @staticmethod
    def of(items: Iterable[Any], join: Join) -> Form:
        """Cover some items, or forms of items, of which there is at least one."""
        rows, pythons = zip(*map(_as_row, items), strict=True)
        if all(row and not row.shape for row in rows):
            return Growing(Type(np.result_type(*{row.dtype for row in rows})), all(pythons))
        if len(set(rows)) > 1 or not rows[0] or not all(map(join.sees, rows[0].shape)):
            return join.broken(
                "has a length that depends on the data, so its items must be numbers, or arrays of one shape"
            )
        return Growing(rows[0], python=False)

    def widen(self, value: Any, join: Join) -> Form:
        for item in value.items:
            if isinstance(item, Rows | Array) and isinstance(item.base.content, Poison):
                return Broken(item.base.content)
        mine = (
            ArrayForm(*self.row, None, writable=True, origins=None)
            if self.row.shape
            else Number(self.row.dtype, self.python)
        )
        wider = Growing.of([mine, *value.items], join)
        return self if vars(wider) == vars(self) else wider

    def types(self) -> list[Type]:
        return [Type(self.row.dtype, (GROWING, *self.row.shape)), Type(INDEX)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        type, rows = self.types()[0], rows_of(list(value.items))
        if rows:
            join.arrived[self] = rows.base
            return [rows.promoted(type.dtype, python=self.python).base.value(), as_value(rows.length)]
        # Stands for every array in the list, which a write to any of them would change.
        join.arrived[self] = holder = Base(constant(0))
        array = build.zeros(type)
        for item in value.items:
            array = build.push(array, value_of(item, type.dtype))
            holder.may_be(item.base.with_doubles() if isinstance(item, Array) else (), join.site)
        return [array, as_value(len(value.items))]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        base = join.built[self] = Base(next(values))
        return Contents(None, (Rows(base, self.row, as_extent(next(values)), self.python, join.site),))
