"""The form of numbers, whose types may differ from path to path."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.analysis import reachable
from zymase.ir.core import BOOL, INDEX, Constant, DType, Type, Value, constant
from zymase.trace.context import Refusal, Remedy, require, trace
from zymase.trace.flow.join import Form, Join
from zymase.trace.operands import dtype_of, is_scalar, python_type, result_dtype, value_of
from zymase.trace.values import NumberType, Scalar, scalar


def may_be_narrower(number: Any) -> bool:
    """Tell whether a number comes from one that was of a narrower kind on some path: an integer, say."""
    if not isinstance(number, Scalar):
        return False
    sources = reachable([number.value], lambda x: x.op.operands if x.op and not (x.shape or x.op.regions) else ())
    return not trace().mixed.isdisjoint(sources)


@dataclass(frozen=True, eq=False)
class Number(Form):
    """Numbers of different types take the type that adding them would give.

    Each type of integer wraps around in its own way, and only Python's numbers raise errors. So flags cross too, which
    tell which of the `arrivals` a number was.
    """

    dtype: DType
    python: bool
    mixed: bool
    arrivals: frozenset[NumberType]

    @staticmethod
    def of(value: Any) -> Number:
        return Number(dtype_of(value), bool(python_type(value)), may_be_narrower(value), frozenset(type_flags(value)))

    def is_exactly(self, value: Any) -> bool:
        return is_scalar(value) and (dtype_of(value), bool(python_type(value))) == (self.dtype, self.python)

    def widen(self, value: Any, join: Join) -> Form:
        if not is_scalar(value):
            return join.mismatch("a number", value)
        other = Number.of(value)
        dtype = result_dtype(self.dtype.type(0).item() if self.python else self.dtype.type(0), value)
        if type(value) is int and not _holds(dtype, value) and np.can_cast(dtype, INDEX):
            dtype = INDEX
        if type(value) in (int, float) and not _holds(dtype, value):
            return join.broken(f"is either {value!r} or a {dtype}, which cannot hold that; give it one type")
        mixed = self.mixed or other.mixed or self.dtype.kind != other.dtype.kind
        wider = Number(dtype, self.python and other.python, mixed, self.arrivals | other.arrivals)
        return self if vars(wider) == vars(self) else wider

    @property
    def _flagged(self) -> list[NumberType]:
        if self.python:
            return []
        if self.dtype.kind not in "iu":
            return [None] * (None in self.arrivals and trace().uses(None, Remedy.FLAG))
        return sorted((kind for kind in self.arrivals if kind is None or kind != self.dtype), key=str)

    def types(self) -> list[Type]:
        return [Type(self.dtype), *[Type(BOOL)] * len(self._flagged)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        if isinstance(value, Scalar) and value.python and not np.can_cast(value.dtype, self.dtype):
            problem = f"a Python number meets a {self.dtype}, which cannot hold it; give them one type"
            require(_fits(value.value, self.dtype), Refusal, problem)
            value = Scalar(build.convert(value.value, self.dtype), really=type_flags(value))
        flags = type_flags(value)
        return [value_of(value, self.dtype), *(flags.get(kind, constant(False)) for kind in self._flagged)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        value = next(values)
        if self.mixed and not isinstance(value, Constant):
            trace().mixed.add(value)
        if self._flagged:
            return Scalar(value, really={kind: next(values) for kind in self._flagged})
        return scalar(value, python=self.python)


def type_flags(number: Any) -> dict[NumberType, Value]:
    """Tell, for each type of integer that a number may have and for Python's types, whether it has."""
    really = number.really if isinstance(number, Scalar) else {}
    if dtype_of(number).kind not in "iu" and not python_type(number):
        return really
    is_own: Value = constant(True)
    for flag in really.values():
        is_own = build.both(is_own, build.invert(flag))
    return {None if python_type(number) else dtype_of(number): is_own, **really}


def _holds(dtype: DType, number: float) -> bool:
    """Tell whether a Python number keeps its size, up to rounding, in a dtype."""
    if dtype.kind in "iu":
        return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)
    limits = np.finfo(dtype)
    return not (0 < abs(number) < float(limits.smallest_subnormal) or float(limits.max) < abs(number) < math.inf)


def _fits(number: Value, dtype: DType) -> Value:
    """Do at run time what `_holds` does."""
    stored = build.convert(number, dtype)
    if dtype.kind in "iu":
        is_kept = build.eq(build.convert(stored, number.dtype), number)
        return build.both(is_kept, build.le(0, number)) if dtype.kind == "u" else is_kept
    sizes = [build.absolute(build.convert(x, float)) for x in map(build.real, (stored, number))]
    return build.both(*(build.eq(*(build.eq(size, extreme) for size in sizes)) for extreme in (0, math.inf)))
