"""Loops, branches, run-time checks and calls that the compiler cannot see into."""

import ctypes
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.errors import ZymaseError
from zymase.ir.core import BOOL, INDEX, Block, Data, Effect, Extent, OpDef, Type, Value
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


@dataclass(frozen=True)
class Draws:
    """Says that a call only draws numbers, with a `method` of NumPy's `generator()` and its default parameters.

    If they are int64, the two operands after the result's extents are their bounds.
    """

    method: str
    generator: Callable[[], Any]


class Opaque:
    """A function that the compiler can call, but cannot see into. Methods that take values emit ops.

    Below `EXTERNAL`, a call is pure, so it can be shared and recomputed. At `CHECK` it may raise, so it is never
    dropped; at `GUARDED` it can be dropped; at `NONE` it can also be run where the program would not have run it.
    """

    name = "an opaque function"
    effect = Effect.EXTERNAL
    draws: Draws | None = None

    @property
    def body(self) -> Block | None:
        """What takes the place of a call once the last derivative has been taken, if anything does."""
        return None

    def result_types(self, *operands: Value) -> list[Type]:
        raise NotImplementedError

    def evaluate(self, *operands: Data) -> Sequence[Data]:
        raise NotImplementedError

    def jvp(
        self, operands: Sequence[Value], results: Sequence[Value], tangents: Sequence[Value | None]
    ) -> Sequence[Value | None]:
        """Emit the results' tangents. None stands for zero. An opaque that is given a tangent needs a `transpose`."""
        raise ZymaseError(f"{self.name} has no derivative")

    def check_varying(self, varying: Sequence[bool]) -> None:
        """Raise if a derivative of the `varying` operands could be lost, even though none of the results needs one."""

    def with_tangents(
        self, operands: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[Sequence[Value], Sequence[Value | None]] | None:
        """Emit the results and their tangents together, or return None for a plain call followed by `jvp`."""
        return None

    def transpose(
        self, operands: Sequence[Value], linear: Sequence[bool], cotangents: Sequence[Value | None]
    ) -> Sequence[Value | None]:
        """Emit a cotangent for each `linear` operand, which is given as zeros. None stands for zero, or not linear."""
        raise ZymaseError(f"{self.name} has no derivative in reverse mode")

    def batched(self, operands: Sequence[Value], mapped: Sequence[bool], size: Extent) -> Sequence[Value] | None:
        """Emit `size` calls at once, or return None for a loop. Results and `mapped` operands gain a first axis."""
        return None

    def __repr__(self) -> str:
        return self.name


class MachineCode(Opaque):
    """A compiled function, which an engine can call without Python.

    It takes a table with the address of each operand, in C order, and returns zero or else a code for `error`.
    It changes the operands numbered `written`, whose final values are the results.
    """

    written: Sequence[int]

    def entry_point(self) -> tuple[str, int]:
        """Return a name that no other function has, and the address."""
        raise NotImplementedError

    def error(self, code: int) -> BaseException:
        raise NotImplementedError

    def result_types(self, *operands: Value) -> list[Type]:
        return [operands[k].type for k in self.written]

    def evaluate(self, *operands: Data) -> Sequence[Data]:
        arrays = [
            np.array(x, order="C") if k in self.written else np.require(x, None, ["C", "A"])
            for k, x in enumerate(operands)
        ]
        self.run(arrays)
        return [arrays[k] for k in self.written]

    def run(self, arrays: Sequence[Data]) -> None:
        table = struct.pack(f"{len(arrays)}P", *(x.ctypes.data for x in arrays))
        if code := _MACHINE_CODE(self.entry_point()[1])(table):
            raise self.error(code)


_MACHINE_CODE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)


class _Call(OpDef):
    def effect_given(self, attrs: Mapping[str, Any]) -> Effect:
        callee: Opaque = attrs["callee"]
        return callee.effect


CALL: OpDef = register(
    _Call(
        "call",
        lambda *operands, callee: callee.result_types(*operands),
        lambda *operands, callee: tuple(callee.evaluate(*operands)),
        Effect.EXTERNAL,
    )
)
"""Call an `Opaque`. The op has the callee's effect, and is never folded."""

STOP_GRADIENT = register(
    elementwise.Elementwise("stop_gradient", lambda x: x.type, lambda x: x, kinds="fc", cost=0, exact=True)
)
"""The operand, with a derivative of zero. It is removed after the last derivative has been taken."""
