"""The forms of arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from zymase.ir import build, ops
from zymase.ir.core import GROWING, INDEX, Counter, DType, Extent, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.trace.context import Poison, store, trace
from zymase.trace.flow.join import Broken, Form, Join, describe
from zymase.trace.layout import Layout
from zymase.trace.values import Array, Base, scalar
from zymase.trace.views import Strided, run_time_numbers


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


@dataclass(frozen=True, eq=False)
class Sliding(Form):
    """Windows on one base that are `like` each other but for where they start. They stay views of that base.

    Only the starts on the `moving` axes cross, so no element is copied and later writes are seen both ways.
    """

    like: Array
    moving: frozenset[int]

    @staticmethod
    def of(array: Array, join: Join) -> Sliding | None:
        is_window = len(array.steps) == 1 and isinstance(array.steps[0], Strided) and type(array) is Array
        if not (
            is_window and array.base.born < join.opened and all(map(join.sees, run_time_numbers(_at(array, {}).steps)))
        ):
            return None
        return Sliding(array, frozenset(axis for axis, start in _starts(array).items() if not join.sees(start)))

    def widen(self, value: Any, join: Join) -> Form:
        other = Sliding.of(value, join) if isinstance(value, Array) else None
        if other is None or vars(_at(value, {})) != vars(_at(self.like, {})):
            return ArrayForm.of(self.like, join).widen(value, join)
        moved = {axis for axis, _ in _starts(value).items() - _starts(self.like).items()}
        return self if moved <= self.moving else Sliding(self.like, self.moving | moved)

    def types(self) -> list[Type]:
        return [Type(INDEX)] * len(self.moving)

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [as_value(_starts(value)[axis]) for axis in sorted(self.moving)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return _at(self.like, _starts(self.like) | {axis: next(values) for axis in sorted(self.moving)})


def same_array(a: Array, b: Array) -> Any:
    """Do what `is` does, for arrays that may have crossed a join. Return None if there is no telling."""
    if a is b:
        return True
    if a.base is b.base:
        has_slid = any(n in trace().joined and not isinstance(n, Counter) for n in run_time_numbers(a.steps + b.steps))
        return None if has_slid and a.steps and b.steps else False
    if b.base not in a.base.doubles:
        return False
    origins = a.base.origins | b.base.origins
    if a.steps or b.steps or any(not origins.isdisjoint(origin.doubles) for origin in origins):
        return None
    return scalar(build.eq(a.base.tag, b.base.tag), python=True)


def _window(view: Array) -> Strided:
    (step,) = view.steps
    assert isinstance(step, Strided)
    return step


def _starts(view: Array) -> dict[int, Extent]:
    return {axis: span.start for axis, span in enumerate(_window(view).window)}


def _at(view: Array, starts: dict[int, Extent]) -> Array:
    """Move a window. A start that is not given is zero."""
    step = _window(view)
    spans = tuple(span._replace(start=starts.get(axis, 0)) for axis, span in enumerate(step.window))
    return replace(view, steps=(replace(step, window=spans),))
