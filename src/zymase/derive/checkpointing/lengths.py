"""Carries the length of each growable array beside it, so that a checkpoint need not hold a list that only grows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from zymase.ir import build, ops
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, Value, as_value


def measures_a_list(loop: Op) -> bool:
    return any(op.definition is ops.LENGTH for op in loop.regions[0].walk())


def carry_lengths(function: Block, linear: set[Value]) -> Block:
    return _Counting(function, linear).copy_function(function)


class _Counting(Copier):
    def __init__(self, function: Block, linear: set[Value]) -> None:
        super().__init__()
        self.function, self.linear = function, linear
        self.lengths: dict[Value, Value] = {}

    def _lists(self, values: Sequence[Value]) -> list[int]:
        return [slot for slot, x in enumerate(values) if x.type.growable and x not in self.linear]

    def copy_ops(self, block: Block) -> None:
        if block is self.function:
            lists = (block.args[slot] for slot in self._lists(block.args))
            self.lengths.update((x, as_value(build.length(self[x]))) for x in lists)
        super().copy_ops(block)

    def copy_op(self, op: Op) -> None:
        if op.definition is ops.LENGTH:
            self.new[op.result] = self.lengths[op.operands[0]]
        elif op.regions:
            self._control(op)
        else:
            super().copy_op(op)
            self.lengths.update((op.results[slot], self._length(op, slot)) for slot in self._lists(op.results))

    def _length(self, op: Op, slot: int) -> Value:
        if op.definition not in ops.WRITES:
            return as_value(build.length(self[op.results[slot]]))
        before, more = self.lengths[op.operands[0]], self[op.operands[1]]
        if op.definition is ops.APPEND:
            return build.add(before, more.shape[0])
        return build.maximum(before, more) if op.definition is ops.EXTEND else before

    def _control(self, op: Op) -> None:
        slots, count = self._lists(op.results), len(op.regions[0].results)

        def take_lengths(values: Sequence[Value], lengths: Sequence[Value]) -> None:
            self.lengths.update((values[slot], build.maximum(n, 0)) for slot, n in zip(slots, lengths, strict=False))

        def region(block: Block) -> Callable[..., list[Value]]:
            def run(*args: Value) -> list[Value]:
                take_lengths(block.args[1:], args[len(block.args) :])
                results = self.copy_block(block, args[: len(block.args)])
                return [*results, *(self.lengths[block.results[slot]] for slot in slots)]

            return run

        steering, *initial = self.all(op.operands)
        if op.definition is ops.IF:
            results = build.branch(steering, *map(region, op.regions))
        else:
            initial += (self.lengths[op.operands[1 + slot]] for slot in slots)
            results = build.loop(steering, initial, region(op.regions[0]), op.definition)
        self.bind(op.results, [*results[:count], *results[count + len(slots) :]])
        take_lengths(op.results, results[count:])
