"""Turns loops over scalars, whose iterations are independent, into operations on arrays.

It comes before differentiation, so that the derivative is made of array operations too. Inner loops go
first; an outer loop is taken when its inner ones are recurrences, and those then run side by side.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from zymase.ir import build, ops
from zymase.ir.analysis import only_updates
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Effect, Op, Type, Value, as_extent, as_value
from zymase.ir.remarks import Topic, remark
from zymase.ir.trips import WINDOWED, Trips
from zymase.rewrite.lanes import Lanes, NotInLanes

_FEWEST_LANES = 12
_MOST_LANES = 4096
_MOST_PRIVATE_ELEMENTS = 32 * 1024
_MOST_MASKED_LANES = 256
_MOST_ROWS_AT_ONCE = 24


def vectorise(function: Block) -> Block:
    return _Vectoriser().copy_function(function)


class _Vectoriser(Copier):
    def copy_op(self, op: Op) -> None:
        super().copy_op(op)
        emitted = current().scopes[-1].block.ops
        if op.definition is ops.FOR and _pays(loop := emitted[-1]):
            with contextlib.suppress(NotInLanes):
                self.bind(op.results, _Independent(loop).in_lanes())
                emitted.remove(loop)
                remark(Topic.VECTORISED, op.position)


def _pays(loop: Op) -> bool:
    """Arrays pay where there are enough iterations, unless inner loops already work on arrays.

    Checks cost a pass of their own, which only a division or something costlier makes up for.
    """
    body, ranges = loop.regions[0], current().ranges
    inner = list(body.walk())
    if ranges.estimate(loop.operands[:1]) < _FEWEST_LANES or any(op.definition is ops.CHECKED for op in inner):
        return False
    nested = [op for op in inner if op.definition in ops.LOOPS and ranges.interval(op.operands[0])[1] > 1]
    work = [each for op in nested for each in op.regions[0].walk()] if nested else inner
    arithmetic = [op for op in work if isinstance(op.definition, ops.Elementwise)]
    dearest = max((getattr(op.definition, "cost", 0) for op in inner), default=0)
    is_long = bool(nested) or dearest >= ops.LIBM_COST or ranges.interval(loop.operands[0])[1] < 2**24
    moves_rows = any(op.definition in ops.WRITES and op.operands[1].shape for op in work)
    on_arrays = moves_rows or any(op.result.shape for op in arithmetic)
    is_pure = loop.effect < Effect.CHECK or (loop.effect is Effect.CHECK and dearest >= ops.DIV.cost and not on_arrays)
    return is_pure and is_long and not (nested and on_arrays)


class _Independent(Trips):
    """A loop in which each carried value is a running sum, or an array that iterations write apart."""

    def __init__(self, loop: Op) -> None:
        super().__init__(loop)
        self.loop = loop
        self.sums = [arg for arg in self.body.args[1:] if not arg.shape]
        self.shared: set[Value] = set()
        for slot, arg in enumerate(self.body.args[1:]):
            if not arg.shape:
                if not self.is_a_sum(slot):
                    raise NotInLanes
            elif only_updates(loop, slot) and (family := self.written_apart(slot, additions_commute=True)):
                self.shared |= family
            else:
                raise NotInLanes

    def _crosses_rows(self, op: Op) -> bool:
        """Tell whether each lane has its own row of a large array, and so its own page and line of the cache."""
        if op.definition not in WINDOWED:
            return False
        starts = (self.ranges.form(span.start) for span in ops.window_of(op)[:-1])
        is_large = self.ranges.estimate(op.operands[0].shape) > _MOST_PRIVATE_ELEMENTS
        return is_large and any(self.counter in start.terms for start in starts)

    def _width(self, varying: set[Value]) -> int:
        """Choose how many lanes run together: few enough for the cache, and for one slow lane not to hold up many."""
        private = max((self.ranges.estimate(value.shape) for value in varying), default=1)
        masked = any(op.definition is ops.WHILE for op in self.body.walk())
        most = min(_MOST_MASKED_LANES if masked else _MOST_LANES, _MOST_PRIVATE_ELEMENTS // max(private, 1))
        if any(map(self._crosses_rows, (each for op in self.body.ops if op.regions for each in op.regions[0].walk()))):
            most = min(most, _MOST_ROWS_AT_ONCE)
        if most < _FEWEST_LANES:
            raise NotInLanes
        return most

    def in_lanes(self) -> Sequence[Value]:
        (limit, *initial), (counter, *carried) = self.loop.operands, self.body.args
        varying = self.varying(self.sums, self.shared)

        def chunk(span: ops.Span, *state: Value) -> list[Value]:
            lanes = Lanes(counter, span.size, varying, self.shared)
            # Each lane starts its own sum from nothing, and they are added up afterwards.
            starts = [x if x.shape else build.zeros(Type(x.dtype, (span.size,))) for x in state]
            lanes.copy_block(self.body, [as_value(span.start), *starts])
            return [
                lanes[result] if arg.shape else build.add(before, build.reduce(ops.ADD, lanes.wide(result)))
                for arg, before, result in zip(carried, state, self.body.results, strict=True)
            ]

        return build.in_chunks(as_extent(limit), self._width(varying), initial, chunk)
