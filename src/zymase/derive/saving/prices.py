"""What it costs to save a value, and to recompute it. The unit is a byte of tape."""

from __future__ import annotations

import math
from collections.abc import Iterable

from zymase.ir import ops
from zymase.ir.analysis import reachable
from zymase.ir.core import Block, Counter, Op, Value
from zymase.ir.ranges import Ranges

_A_PUSH = 4
_SCALAR_WORK = 1.0
_VECTOR_WORK = 0.25
_MATMUL_WORK = 0.1
_LARGE = 2**14

VIEWS = (ops.SLICE, ops.BROADCAST, ops.TRANSPOSE, ops.RESHAPE)
_MOVES = (*VIEWS, ops.GATHER, ops.CONCATENATE, ops.UPDATE, ops.APPEND, ops.EXTEND)


def _is_exact(op: Op) -> bool:
    definition = op.definition
    return definition.exact if isinstance(definition, ops.Elementwise) else definition in _MOVES


def decisive(function: Block, known: Iterable[Value] = ()) -> set[Value]:
    """Return the floats that comparisons and conversions to integers see bit for bit, starting from some `known` ones.

    Recomputed, these could round another way, and the reverse sweep would take another path.
    """
    decisions = (op for op in function.walk() if not op.regions and any(v.kind in "biu" for v in op.results))
    seeds = [*known, *(x for op in decisions for x in op.operands if x.kind in "fc")]
    return reachable(seeds, lambda v: (x for x in v.op.operands if x.kind in "fc") if v.op and _is_exact(v.op) else ())


class Prices:
    """A price is infinite for what cannot be done, such as recomputing a `decisive` value by an op that rounds."""

    def __init__(self, decisive: set[Value]) -> None:
        self._decisive = decisive
        self._ranges = Ranges()
        self.estimate = self._ranges.estimate

    def runs(self, op: Op) -> float:
        """Guess how often each region of a loop or a branch runs."""
        return max(self.estimate(op.operands[:1]), 1) if op.definition in ops.LOOPS else 0.5

    def is_foreseeable(self, op: Op) -> bool:
        """Tell whether every loop in a loop or a branch has a bound, so that `runs` is more than a guess."""
        loops = (inner for inner in Block((), [op]).walk() if inner.definition in ops.LOOPS)
        return all(self._ranges.is_modest(loop.operands[0]) for loop in loops)

    def saving(self, value: Value) -> float:
        return self.estimate(value.shape) * value.dtype.itemsize + _A_PUSH

    def is_large(self, value: Value) -> bool:
        """Tell whether it is worth some trouble not to tape an array whole on every trip."""
        return bool(value.shape) and self.saving(value) >= _LARGE

    def recomputing(self, value: Value) -> float:
        op = value.op
        if op is None or op.regions or op.definition in (ops.CALL, ops.LENGTH) or op.definition in ops.WRITES:
            return 0 if isinstance(value, Counter) else math.inf
        if len(op.results) > 1 or (value in self._decisive and not _is_exact(op)):
            return math.inf
        if op.definition in VIEWS:
            return _VECTOR_WORK
        size = self.estimate(value.shape)
        if op.definition in (ops.DOT, ops.CONVOLVE):
            shape = op.operands[1].shape
            summed = tuple(shape[k] for k in op.attrs["contract"][1]) if op.definition is ops.DOT else shape[:-2]
            return size * self.estimate(summed) * _MATMUL_WORK
        if isinstance(op.definition, ops.Elementwise):
            return size * op.definition.cost * (_VECTOR_WORK if value.shape else _SCALAR_WORK)
        if op.definition is ops.REDUCE:
            return self.estimate(op.operands[0].shape) * _VECTOR_WORK
        return size * _SCALAR_WORK if op.definition in (*_MOVES, ops.IOTA, ops.POSITION, ops.CHECKED) else math.inf
