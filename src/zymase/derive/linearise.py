"""The forward sweep of reverse mode: the primal half of a jvp, which also fills the tapes."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.derive.residuals import BlockPlan, OpPlan
from zymase.derive.tapes import Tape, Tapes
from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.copier import Copier, loop_results
from zymase.ir.core import Block, Op, Value


class ForwardSweep(Copier):
    """Copies all but the `linear` values. Afterwards, `arrays` holds each finished tape."""

    def __init__(self, linear: set[Value], tapes: Tapes) -> None:
        super().__init__()
        self.linear = linear
        self.tapes = tapes
        self.arrays: dict[Tape, Value] = {}

    def sweep(self, block: Block, plan: BlockPlan) -> None:
        own, defined = self.tapes.of(plan), set(block.values())

        def save(values: Sequence[Value]) -> None:
            for value in filter(own.__contains__, values):
                own[value].push(self.arrays, self[value])

        save([*block.args, *(value for value in plan.saved if value not in defined)])
        for op in block.ops:
            current().position = op.position
            if op in own:
                own[op].push(self.arrays, self._about_to_be_overwritten(op))
            if op in plan.nested:
                self._control(op, plan.nested[op])
            elif self.linear.isdisjoint(op.results):
                self.copy_op(op)
            save(op.results)

    def copy_op(self, op: Op) -> None:
        if op.regions:
            # It has no linear result, but may still hold linear ops whose results go nowhere.
            self._control(op, OpPlan(frozenset(), [BlockPlan() for _ in op.regions], (), 0.0))
        else:
            super().copy_op(op)

    def _about_to_be_overwritten(self, op: Op) -> Value:
        target = self[op.operands[0]]
        if op.definition is ops.SCATTER:
            return build.gather(target, self.all(op.operands[2:]))
        return build.read(target, tuple(span.renamed(self.shape) for span in ops.window_of(op)))

    def _control(self, op: Op, plan: OpPlan) -> None:
        tapes = list(self.tapes.under(plan))
        for tape in tapes:
            if tape not in self.arrays:
                self.arrays[tape] = build.zeros(self.type(tape.type))
        before = [self.arrays[tape] for tape in tapes]
        slots = [k for k in range(len(op.regions[0].results)) if op.results[k] not in self.linear]

        def region(index: int, arrays: Sequence[Value]) -> list[Value]:
            self.arrays.update(zip(tapes, arrays, strict=True))
            self.sweep(op.regions[index], plan.regions[index])
            return self.all(op.regions[index].results[k] for k in slots) + [self.arrays[tape] for tape in tapes]

        def step(*args: Value) -> list[Value]:
            olds = op.regions[0].args
            self.bind([olds[0], *(olds[1 + k] for k in slots)], args[: 1 + len(slots)])
            return region(0, args[1 + len(slots) :])

        steering = self[op.operands[0]]
        if op.definition is ops.IF:
            olds = [op.results[k] for k in slots]
            results = build.branch(steering, lambda: region(0, before), lambda: region(1, before))
        else:
            olds = loop_results(op, slots)
            results = build.loop(steering, self.all(op.operands[1 + k] for k in slots) + before, step, op.definition)
        end = len(slots) + len(tapes)
        self.bind(olds, [*results[: len(slots)], *results[end:]])
        self.arrays.update(zip(tapes, results[len(slots) : end], strict=True))
