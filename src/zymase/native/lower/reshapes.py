"""Moves a reshape before the elementwise ops that it follows, as only an array in memory can be reshaped.

In `(a * b).reshape(-1, 4).sum(axis=1)`, the product is then never stored.
"""

from __future__ import annotations

from zymase.ir import build, ops
from zymase.ir.analysis import use_counts
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, Shape, Value
from zymase.native.kinds import is_stored
from zymase.native.plan.storage import on_stack

_DEEPEST = 16


def reshape_early(function: Block) -> Block:
    """Return the function itself if it has no reshape to move."""
    mover = _Mover(function)
    return mover.copy_function(function) if mover.movable else function


class _Mover(Copier):
    def __init__(self, function: Block) -> None:
        super().__init__()
        self.uses, self.movable = use_counts(function), set[Op]()
        for block in (function, *(region for op in function.walk() for region in op.regions)):
            own = set(block.ops)
            reshapes = (op for op in block.ops if op.definition is ops.RESHAPE and not on_stack(op.result.type))
            self.movable.update(op for op in reshapes if self._is_computed_from_stored(op.operands[0], own, _DEEPEST))

    def _is_computed_from_stored(self, x: Value, own: set[Op], depth: int) -> bool:
        """Tell whether ops of the block, for one user each, compute an array from numbers and arrays in memory."""
        if not (depth and x.op in own and x.op and isinstance(x.op.definition, ops.Elementwise) and self.uses[x] == 1):
            return False
        others = (y for y in x.op.operands if not (build.splat_of(y) or is_stored(y)))
        return all(self._is_computed_from_stored(y, own, depth - 1) for y in others)

    def copy_op(self, op: Op) -> None:
        if op in self.movable:
            self.new[op.result] = self._reshaped(op.operands[0], self.shape(op.result.shape))
        else:
            super().copy_op(op)

    def _reshaped(self, x: Value, shape: Shape) -> Value:
        if number := build.splat_of(x):
            return build.broadcast(self[number], shape)
        if is_stored(x) or not x.op:
            return build.reshape(self[x], shape)
        return build.emit(x.op.definition, *(self._reshaped(y, shape) for y in x.op.operands), **x.op.attrs)
