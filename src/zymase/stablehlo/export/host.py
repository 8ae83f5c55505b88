"""Ops that XLA hands back to Python: calls of the host, and what only NumPy can compute."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zymase.ir import ops
from zymase.ir.core import Data, Op, Type, Value, unique
from zymase.ir.interpreter import evaluate


def cropped(x: Data, shape: Sequence[int]) -> Data:
    return x[tuple(map(slice, shape))] if shape else x


def padded(x: Data, shape: tuple[int, ...]) -> Data:
    """Add zeros to the end of each axis."""
    return x if x.shape == shape else np.pad(x, [(0, n - have) for n, have in zip(shape, x.shape, strict=True)])


class InNumPy(ops.Opaque):
    """Runs an op's NumPy definition. It takes the op's `inputs` and gives results of `types`, all padded."""

    def __init__(self, op: Op, types: list[Type]) -> None:
        self.name, self.effect = str(op.attrs.get("callee", op.definition)), op.effect
        self.inputs = unique([*op.operands, *(n for x in op.operands for n in x.type.run_time_extents)])
        self._op, self._types = op, types

    def result_types(self, *operands: Value) -> list[Type]:
        return self._types

    def evaluate(self, *operands: Data) -> Sequence[Data]:
        given = dict(zip(self.inputs, operands, strict=True))
        shapes = ([n if isinstance(n, int) else int(given[n]) for n in x.shape] for x in self._op.operands)
        results = evaluate(self._op, [cropped(given[x], next(shapes)) for x in self._op.operands])
        return [padded(x, type.static_shape or ()) for x, type in zip(results, self._types, strict=True)]
