"""Keeps the writes of a loop in place on XLA's CPU back end.

XLA fuses a read into each op that uses it. If one of those may run after the array has been written, XLA copies the
whole array, on every trip. An `optimization_barrier` on the array and on what was read puts the read first.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from zymase.ir import ops
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Constant, Op, Value, unique
from zymase.stablehlo.export.verbatim import verbatim

_LEAST_SAVING = 1024
"""A barrier stores what was read. It must spare the copy of this many more elements than four times that."""


def fence_reads(function: Block) -> Block:
    return _Fencer().copy_function(function) if any(op.definition in ops.LOOPS for op in function.walk()) else function


def _is_much_larger(array: Value, parts: Sequence[Value]) -> bool:
    return (array.type.static_size or 0) >= _LEAST_SAVING + 4 * sum(x.type.static_size or 0 for x in parts)


class _Fencer(Copier):
    def __init__(self) -> None:
        super().__init__()
        self.depth = 0
        self.overwritten = functools.cache(self._overwritten)

    def _overwritten(self, op: Op) -> list[Value]:
        """Return the inputs whose memory an op may write to."""
        if op.definition is ops.IF:
            found = {x for side in op.regions for inner in side.ops for x in self.overwritten(inner)}
            return [x for x in op.captures if x in found]
        return list(op.operands[1:] if op.definition in ops.LOOPS else op.operands[: op.definition in ops.WRITES])

    def rebuild(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        self.depth += op.definition in ops.LOOPS
        results = super().rebuild(op, operands)
        self.depth -= op.definition in ops.LOOPS
        return results

    def copy_ops(self, block: Block) -> None:
        if not self.depth:
            return super().copy_ops(block)
        plan = self._plan(block)
        outer = {x: self[x] for x in block.captures()}
        for op in block.ops:
            current().position = op.position
            self.copy_op(op)
            if fenced := plan.get(op):
                self.bind(
                    fenced, verbatim("stablehlo.optimization_barrier", self.all(fenced), [x.type for x in fenced])
                )
        self.new.update(outer)

    def _plan(self, block: Block) -> dict[Op, list[Value]]:
        """Return the values to put through a barrier after each op."""
        plan: dict[Op, list[Value]] = {}
        writers: dict[Value, Op] = {}
        # The one write that a value's uses all end in, or None if they go elsewhere too.
        ends: dict[Value, Op | None] = dict.fromkeys(block.results)
        for op in reversed(block.ops):
            own = {ends[x] for x in op.results if x in ends}
            end = own.pop() if len(own) == 1 else None
            if op.definition in ops.WRITES:
                # Otherwise XLA would pass the part straight on to a later read, and with it the reads that made it.
                if op.result in writers and _is_much_larger(op.result, op.operands[1:2]):
                    plan[op] = [op.result]
            elif op.regions or op.definition in (ops.SLICE, ops.GATHER):
                later = (x for x in unique(op.inputs) if writers.get(x, end) is not end and not isinstance(x, Constant))
                if read := [x for x in later if _is_much_larger(x, () if op.regions else op.results)]:
                    plan[op] = [*read, *op.results]
            end = op if op.definition in ops.WRITES or op.regions else end
            for x in op.inputs:
                ends[x] = end if ends.get(x, end) is end else None
            writers.update(dict.fromkeys(self.overwritten(op), op))
        return plan
