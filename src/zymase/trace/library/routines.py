"""Routines that compiled code leaves to SciPy at run time, and whose derivatives are written out in the library.

That suits an algorithm which is long and has a short derivative. Such rules run after the trace has ended. They may
compute with traced arrays, but cannot write to them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.core import Data, Effect, Type, Value

Tangents: TypeAlias = Sequence["Value | None"]


@dataclass(eq=False, repr=False)
class Routine(ops.Opaque):
    """A pure `function` of arrays. It has one result, with the type of its last operand."""

    name: str = field()
    function: Callable[..., Any]
    slope: Callable[..., Value] | None = None
    """Takes the result, the operands and then a tangent for each. Without one, the derivative is zero."""
    effect: Effect = Effect.GUARDED

    def __call__(self, *operands: Value) -> Value:
        return stacks.emit(ops.CALL, *operands, callee=self)[0]

    def result_types(self, *operands: Value) -> list[Type]:
        return [operands[-1].type]

    def evaluate(self, *operands: Data, **options: Any) -> Sequence[Data]:
        last = operands[-1]
        return [
            np.asarray(self.function(*operands, **options), last.dtype).reshape(last.shape)
            if last.size
            else last.copy()
        ]

    def jvp(self, operands: Sequence[Value], results: Sequence[Value], tangents: Tangents) -> Tangents:
        return [self.slope and self.slope(*results, *operands, *tangents)]


@dataclass(eq=False, repr=False, kw_only=True)
class Solver(Routine):
    """Finds the x for which a linear operator gives the last operand. The other operands make the operator.

    `function` takes the keyword `adjoint`. `change` takes x, the other operands and a tangent for each, and
    gives what the operator's own tangent makes of x.
    """

    change: Callable[..., Value]
    adjoint: bool = False

    def evaluate(self, *operands: Data, **options: Any) -> Sequence[Data]:
        return super().evaluate(*operands, adjoint=self.adjoint)

    def jvp(self, operands: Sequence[Value], results: Sequence[Value], tangents: Tangents) -> Tangents:
        (*operator, _), (*moves, side) = operands, tangents
        if any(moves):
            change = self.change(*results, *operator, *moves, adjoint=self.adjoint)
            side = build.sub(side, change) if side else build.neg(change)
        assert side
        return [replace(self, effect=Effect.GUARDED)(*operator, side)]

    def transpose(self, operands: Sequence[Value], linear: Sequence[bool], cotangents: Tangents) -> Tangents:
        (cotangent,), solve = cotangents, replace(self, adjoint=not self.adjoint)
        return [*[None] * (len(operands) - 1), cotangent and solve(*operands[:-1], cotangent)]
