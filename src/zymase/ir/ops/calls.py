"""Calls that the compiler cannot see into, and the op that derivatives cannot see through."""

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.errors import ZymaseError
from zymase.ir.core import Block, Data, Effect, Extent, OpDef, Type, Value
from zymase.ir.ops import elementwise
from zymase.ir.ops.table import register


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
