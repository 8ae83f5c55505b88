"""The forward sweep of reverse mode: the primal half of a jvp, which also fills the tapes and takes checkpoints."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from zymase.derive.checkpointing import checkpoints
from zymase.derive.checkpointing.schedule import Allowance
from zymase.derive.saving.liveness import Live, happens_once
from zymase.derive.saving.plans import BlockPlan, OpPlan, ReplayPlan, untaped
from zymase.derive.saving.tapes import Tape, Tapes
from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.copier import Copier, loop_results
from zymase.ir.core import Block, Op, OpDef, Value, as_value


class ForwardSweep(Copier):
    """Copies all but the `linear` values. Afterwards, `arrays` holds each finished tape.

    The loops that have `allowances` leave checkpoints, in `trails`.
    """

    def __init__(self, linear: set[Value], tapes: Tapes, allowances: Mapping[Op, Allowance] | None = None) -> None:
        super().__init__()
        self.linear = linear
        self.tapes = tapes
        self.allowances = allowances or {}
        self.arrays: dict[Tape, Value] = {}
        self.trails: dict[Op, checkpoints.Trail] = {}

    def wants(self, value: Value) -> bool:
        return value not in self.linear

    def start(self, tape: Tape) -> Value:
        return build.zeros(self.type(tape.type))

    def visit(self, tape: Tape, value: Value) -> None:
        tape.push(self.arrays, self[value])

    def sweep(self, block: Block, plan: BlockPlan) -> None:
        own, defined = self.tapes.of(plan), set(block.values())

        def save(values: Sequence[Value]) -> None:
            for value in filter(own.__contains__, values):
                self.visit(own[value], value)

        save([*block.args, *(value for value in plan.saved if value not in defined)])
        for op in block.ops:
            current().position = op.position
            if op in own:
                own[op].push(self.arrays, self._about_to_be_overwritten(op))
            if op in plan.nested:
                self.control(op, plan.nested[op])
            elif op in self.allowances:
                self._take_checkpoints(op, plan.replayed[op])
            elif op.regions or all(map(self.wants, op.results)):
                self.copy_op(op)
            save(op.results)

    def copy_op(self, op: Op) -> None:
        if op.regions:
            self.control(op, untaped(op))
        else:
            super().copy_op(op)

    def _about_to_be_overwritten(self, op: Op) -> Value:
        target = self[op.operands[0]]
        if op.definition is ops.SCATTER:
            return build.gather(target, self.all(op.operands[2:]))
        return build.read(target, tuple(span.renamed(self.shape) for span in ops.window_of(op)))

    def _slots(self, op: Op) -> list[int]:
        values = op.regions[0].args[1:] if op.definition in ops.LOOPS else op.results
        return [slot for slot, value in enumerate(values) if self.wants(value)]

    def _open(self, plan: OpPlan) -> dict[Tape, Value]:
        return {tape: self.arrays.get(tape) or self.start(tape) for tape in self.tapes.under(plan)}

    def _region(self, op: Op, plan: OpPlan, index: int, arrays: Iterable[Value]) -> list[Value]:
        tapes, block = list(self.tapes.under(plan)), op.regions[index]
        self.arrays.update(zip(tapes, arrays, strict=True))
        self.sweep(block, plan.regions[index])
        return self.all(block.results[k] for k in self._slots(op)) + [self.arrays[tape] for tape in tapes]

    def control(self, op: Op, plan: OpPlan) -> None:
        slots, steering = self._slots(op), self[op.operands[0]]
        if op.definition in ops.LOOPS:
            initial = self.all(op.operands[1 + k] for k in slots)
            return self.bind(loop_results(op, slots), self._loop(op, plan, op.definition, None, steering, initial))
        before = self._open(plan)
        results = build.branch(
            steering,
            lambda: self._region(op, plan, 0, before.values()),
            lambda: self._region(op, plan, 1, before.values()),
        )
        self.bind((op.results[k] for k in slots), results[: len(slots)])
        self.arrays.update(zip(before, results[len(slots) :], strict=True))

    def _loop(
        self, op: Op, plan: OpPlan, definition: OpDef, first: Value | None, count: Value, initial: Sequence[Value]
    ) -> list[Value]:
        before, (counter, *carried) = self._open(plan), op.regions[0].args
        end = len(initial) + len(before)

        def step(number: Value, *args: Value) -> list[Value]:
            self.new[counter] = as_value(build.total(first, number)) if first else number
            self.bind(filter(self.wants, carried), args[: len(initial)])
            return self._region(op, plan, 0, args[len(initial) :])

        results = build.loop(count, [*initial, *before.values()], step, definition)
        self.arrays.update(zip(before, results[len(initial) : end], strict=True))
        return [*results[: len(initial)], *results[end:]]

    def stretch(self, loop: Op, first: Value, count: Value) -> tuple[Value, Value]:
        """Clip some trips to a loop's limit, so that range analysis knows its counter as well as before."""
        limit = self[loop.operands[0]]
        first = as_value(build.greatest(build.least(first, limit), 0))
        return first, build.minimum(count, build.sub(limit, first))

    def _take_checkpoints(self, loop: Op, plan: ReplayPlan) -> None:
        def advance(first: Value, count: Value, carried: Sequence[Value]) -> list[Value]:
            return self._loop(loop, untaped(loop), loop.definition, *self.stretch(loop, first, count), carried)

        slots, limit, is_counted = self._slots(loop), self[loop.operands[0]], loop.definition is ops.FOR
        layout = self.allowances[loop].layout(limit if is_counted else None, self.new.get)
        run = checkpoints.run_counted if is_counted else checkpoints.run_online
        initial = self.all(loop.operands[1 + k] for k in slots)
        self.trails[loop], results = run(initial, [slots.index(k) for k in plan.slots], limit, layout, advance)
        self.bind(loop_results(loop, slots), results)


class Replay(ForwardSweep):
    """Runs again what is `live`, without the effects. `outer` maps the values from outside to new ones."""

    def __init__(self, live: Live, tapes: Tapes, outer: Mapping[Value, Value]) -> None:
        super().__init__(set(), tapes)
        self.live = live
        self.new.update(outer)

    def wants(self, value: Value) -> bool:
        return value in self.live.values

    def copy_op(self, op: Op) -> None:
        if op in self.live.ops and not happens_once(op):
            super().copy_op(op)

    def run(self, loop: Op, plan: OpPlan, first: Value, count: Value, carried: Sequence[Value]) -> list[Value]:
        """Run trips that are known to happen, on new tapes."""
        self.arrays = {}
        return self._loop(loop, plan, ops.FOR, first, count, carried)
