"""The reverse sweep: the linear half of a jvp, transposed and run backwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zymase.derive.residuals import BlockPlan, OpPlan, extents_of
from zymase.derive.tapes import Tape, Tapes
from zymase.derive.transpose_rules import RULES, Adjoints
from zymase.ir import build, ops
from zymase.ir.analysis import previous_version, unreshaped
from zymase.ir.builder import current
from zymase.ir.core import Block, Constant, Op, Value, as_value, unique


@dataclass
class Recording:
    """What the forward sweep left: each tape's array, and how far back it has been read."""

    linear: set[Value]
    tapes: Tapes
    arrays: dict[Tape, Value]
    cursors: dict[Tape, Value]


class ReverseSweep:
    """Reverses one run of one block. `known` maps its primal values to the new ones at hand."""

    def __init__(self, recording: Recording, plan: BlockPlan, known: dict[Value, Value]) -> None:
        self.recording = recording
        self.plan = plan
        self.known = known
        self.adjoints = Adjoints(recording.linear, self.recall)
        self.unread = recording.tapes.of(plan)
        self.overwritten: dict[Op, Value] = {}

    def recall(self, value: Value) -> Value:
        """Return what the forward sweep had for `value`: at hand, from its tape, or recomputed."""
        if isinstance(value, Constant):
            return value
        if value not in self.known:
            if value in self.unread:
                self.known[value] = self._pop(value)
            else:
                assert value.op, "the plan saves every argument that it needs"
                self.known[value] = build.emit(
                    value.op.definition, *map(self.recall, value.op.operands), **value.op.attrs
                )
        return self.known[value]

    def _pop(self, key: Value | Op) -> Value:
        return self.unread.pop(key).pop(self.recording.arrays, self.recording.cursors, self.adjoints.shape)

    def open_tapes(self) -> None:
        while self.unread:
            key = next(iter(self.unread))
            if isinstance(key, Op):
                self.overwritten[key] = self._pop(key)
            else:
                self.known.setdefault(key, self._pop(key))

    def sweep(self, block: Block) -> None:
        for op in reversed(block.ops):
            current().position = op.position
            if op in self.plan.nested:
                self._control(op, self.plan.nested[op])
            elif op.results and op.results[0] in self.plan.undone:
                self.known[op.operands[0]] = self._undo(op)
            elif op.results and op.results[0] in self.adjoints.sums:
                RULES[op.definition](self.adjoints, op, self.adjoints.sums.pop(op.result))

    def _undo(self, op: Op) -> Value:
        array = self.known[op.result]
        if op.definition is ops.RESHAPE:
            return build.reshape(array, self.adjoints.shape(op.operands[0].shape))
        if op.definition is ops.SCATTER:
            return build.scatter(array, self.overwritten[op], [self.recall(p) for p in op.operands[2:]])
        # Rows that were appended later do no harm, so they stay.
        return build.update(array, self.overwritten[op], self.adjoints.window(op)) if op in self.overwritten else array

    def _control(self, op: Op, plan: OpPlan) -> None:
        """Reverse a loop or a branch, threading through it what its regions change."""
        linear, adjoints, cursors = self.recording.linear, self.adjoints, self.recording.cursors
        outer = {
            value: self.recall(value)
            for value in (*plan.needs, *extents_of(linear.intersection((*op.inputs, *op.results))))
        }
        slots = [k for k, result in enumerate(op.results) if result in linear]
        undone = sorted(plan.slots)
        captured = unique(unreshaped(value) for value in op.captures if value in linear)
        tapes = list(self.recording.tapes.under(plan))
        is_loop = op.definition in ops.LOOPS

        def reverse(index: int, known: dict[Value, Value], state: Sequence[Sequence[Value | None]]) -> list[Value]:
            block, (cotangents, sums, arrays, places) = op.regions[index], state
            cursors.update((tape, place) for tape, place in zip(tapes, places, strict=True) if place)
            inner = ReverseSweep(self.recording, plan.regions[index], {**self.known, **outer, **known})
            inner.known.update((block.results[k], x) for k, x in zip(undone, arrays, strict=True) if x)
            inner.open_tapes()
            inner.adjoints.sums.update((value, x) for value, x in zip(captured, sums, strict=True) if x)
            for slot, cotangent in zip(slots, cotangents, strict=True):
                if cotangent:
                    inner.adjoints.add(block.results[slot], lambda: cotangent)  # noqa: B023
            inner.sweep(block)
            starts = [block.args[1 + k] if is_loop else previous_version(op.results[k]) for k in undone]
            return [
                *(inner.adjoints.get(block.args[1 + k]) for k in slots if is_loop),
                *map(inner.adjoints.get, captured),
                *(inner.known[start] for start in starts if start),
                *(cursors[tape] for tape in tapes),
            ]

        arrays, places = [self.known[op.results[k]] for k in undone], [cursors[tape] for tape in tapes]
        if is_loop:
            groups = [[adjoints.get(op.results[k]) for k in slots], list(map(adjoints.get, captured)), arrays, places]
            trips = self.recall(op.results[-1] if op.definition is ops.WHILE else op.operands[0])

            def step(counter: Value, *carried: Value) -> list[Value]:
                backwards = as_value(build.total(trips, -1, (-1, counter)))
                return reverse(0, {op.regions[0].args[0]: backwards}, _regroup(carried, groups))

            results = build.loop(trips, [x for group in groups for x in group], step)
        else:
            # Zeros stay symbolic here, so that a side that only passes an array on adds nothing to it.
            sums = adjoints.sums
            state: list[Sequence[Value | None]] = [
                [sums.get(op.results[k]) for k in slots],
                list(map(sums.get, captured)),
                arrays,
                places,
            ]
            groups = [[], list(captured), arrays, places]
            results = build.branch(
                self.recall(op.operands[0]), lambda: reverse(0, {}, state), lambda: reverse(1, {}, state)
            )

        cotangents, totals, arrays, places = _regroup(results, groups)
        adjoints.sums.update(zip(captured, totals, strict=True))
        for slot, cotangent in zip(slots, cotangents, strict=False):
            adjoints.add(op.operands[1 + slot], lambda: cotangent)  # noqa: B023
        for slot, array in zip(undone, arrays, strict=True):
            if op.results[slot] in self.plan.undone and (earlier := previous_version(op.results[slot])):
                self.known[earlier] = array
        cursors.update(zip(tapes, places, strict=True))


def _regroup(values: Sequence[Value], like: Sequence[Sequence[object]]) -> list[list[Value]]:
    rest = iter(values)
    return [[next(rest) for _ in group] for group in like]
