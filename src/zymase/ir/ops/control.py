"""Loops, branches and run-time checks."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir.core import BOOL, INDEX, Block, Effect, OpDef, Type, Value
from zymase.ir.ops import elementwise
from zymase.ir.ops.table import extents, register, require


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _infer_for(limit: Value, *initial: Value, regions: tuple[Block]) -> list[Type]:
    (body,) = regions
    types = _types(initial)
    require(limit.type == Type(INDEX), "a loop's limit is an int64 scalar")
    require(types == _types(body.args[1:]) == _types(body.results), "a loop keeps the types that it carries")
    return types


FOR = register(OpDef("for", _infer_for, None, Effect.GUARDED))
"""Run the body `limit` times, or never if that is negative. It takes a counter, then the carried values."""


def _infer_while(limit: Value, *initial: Value, regions: tuple[Block]) -> list[Type]:
    require(initial[0].type == Type(BOOL), "a while loop carries its condition first")
    return [*_infer_for(limit, *initial, regions=regions), Type(INDEX)]


WHILE = register(OpDef("while", _infer_while, None, Effect.GUARDED))
"""A `for` that also ends once its first carried value is false. Its last result counts the trips."""

LOOPS = (FOR, WHILE)
NO_LIMIT = 2**56  # More trips than any run can make, and few enough that a multiple of the counter fits 64 bits.


def _infer_if(condition: Value, *, regions: tuple[Block, Block]) -> list[Type]:
    then, otherwise = (_types(region.results) for region in regions)
    require(condition.type == Type(BOOL), "a branch needs a boolean scalar")
    require(then == otherwise, "both sides of a branch give the same types")
    return then


IF = register(OpDef("if", _infer_if, None))


@dataclass(frozen=True)
class Failure:
    """Makes the exception of a failed check, from the values that the check was given."""

    kind: type[BaseException]
    message: str

    def __call__(self, *shown: object) -> BaseException:
        return self.kind(self.message.format(*shown))


def _infer_check(holds: Value, *shown: Value, failure: object) -> list[Type]:
    require(holds.type == Type(BOOL), "a check needs a boolean scalar")
    require(not any(value.shape for value in shown), "a check shows only scalars")
    return []


def _check(holds: Any, *shown: Any, failure: Callable[..., BaseException]) -> tuple[()]:
    if not holds:
        raise failure(*(value[()] for value in shown))
    return ()


CHECK = register(OpDef("check", _infer_check, _check, Effect.CHECK))


def _infer_index(*operands: Value, **attrs: object) -> Type:
    require(len(extents(operands)) == 2, "two operands are needed")
    return Type(INDEX)


def out_of_bounds(axis: int) -> Failure:
    return Failure(IndexError, f"index {{}} is out of bounds for axis {axis} with size {{}}")


def _position(index: Any, extent: Any, *, axis: int) -> Any:
    if not -extent <= index < extent:
        raise out_of_bounds(axis)(index, extent)
    return index % extent


POSITION = register(OpDef("position", _infer_index, _position, Effect.CHECK))
"""Check a Python index against an extent, and count it from the end if it is negative."""

_UNBOUNDED = {elementwise.ADD: operator.add, elementwise.SUB: operator.sub, elementwise.MUL: operator.mul}

INT_OVERFLOW = Failure(OverflowError, "a Python integer grew past 64 bits, which compiled code cannot hold")


def _checked(a: Any, b: Any, *, combine: elementwise.Elementwise) -> Any:
    result = _UNBOUNDED[combine](int(a), int(b))
    if not -(2**63) <= result < 2**63:
        raise INT_OVERFLOW()
    return np.int64(result)


CHECKED = register(OpDef("checked", _infer_index, _checked, Effect.GUARDED))
"""Add, subtract or multiply Python integers, and raise rather than wrap around."""
