"""The reverse sweep: the linear half of a jvp, transposed and run backwards."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from zymase.derive.checkpointing import checkpoints
from zymase.derive.checkpointing.schedule import Allowance
from zymase.derive.rules.transpose import RULES, Adjoints, transpose_call
from zymase.derive.saving.liveness import extents_of
from zymase.derive.saving.plans import BlockPlan, OpPlan, ReplayPlan, trips_of, untaped
from zymase.derive.saving.tapes import Tape, Tapes
from zymase.derive.sweeps.forward import Replay
from zymase.ir import build, ops
from zymase.ir.analysis import previous_version, unreshaped
from zymase.ir.builder import current
from zymase.ir.core import Block, Constant, Extent, Op, Value, as_value, unique


@dataclass
class Recording:
    """What a forward sweep left: its checkpoints, each tape's array, and how far back that has been read."""

    linear: set[Value]
    tapes: Tapes
    allowances: Mapping[Op, Allowance]
    arrays: dict[Tape, Value]
    trails: Mapping[Op, checkpoints.Trail]
    cursors: dict[Tape, Value] = field(init=False)

    def __post_init__(self) -> None:
        self.cursors = {tape: as_value(array.shape[0]) for tape, array in self.arrays.items()}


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
        # An explicit stack, because unrolled code makes chains longer than Python's own allows.
        pending = [value]
        while pending:
            top = pending.pop()
            if self._is_at_hand(top):
                continue
            if top in self.unread:
                self.known[top] = self._pop(top)
                continue
            assert top.op, "the plan saves every argument that it needs"
            if missing := [x for x in top.op.operands if not self._is_at_hand(x)]:
                pending += [top, *reversed(missing)]
            else:
                self.known[top] = self._recompute(top.op)
        return self.known.get(value, value)

    def _is_at_hand(self, value: Value) -> bool:
        return isinstance(value, Constant) or value in self.known

    def _recompute(self, op: Op) -> Value:
        builder, operands = current(), list(map(self.recall, op.operands))
        position, builder.position = builder.position, op.position
        value = build.emit(op.definition, *operands, **op.attrs)
        builder.position = position
        return value

    def receive(self, value: Value, cotangent: Value) -> None:
        self.adjoints.add(value, lambda: cotangent)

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
                _Reversal(self, op, self.plan.nested[op]).emit()
            elif op in self.plan.replayed:
                _ReplayedReversal(self, op, self.plan.replayed[op]).emit()
            elif op.definition is ops.CALL:
                transpose_call(self.adjoints, op)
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


class _State(NamedTuple):
    """What the reversal of a region changes, and so must be passed in and out of it.

    These are the cotangents of its results, the accumulators of the linear values that it captures, the
    arrays whose writes it undoes, and the tapes' cursors. A missing cotangent or accumulator is zero.
    """

    cotangents: dict[int, Value]
    sums: dict[Value, Value]
    arrays: dict[int, Value]
    cursors: dict[Tape, Value]

    def flat(self) -> list[Value]:
        return [*self.cotangents.values(), *self.sums.values(), *self.arrays.values(), *self.cursors.values()]


class _Reversal:
    """Reverses a loop or a branch of the block that `outer` is sweeping."""

    def __init__(self, outer: ReverseSweep, op: Op, plan: OpPlan) -> None:
        self.outer, self.op, self.plan, self.recording = outer, op, plan, outer.recording
        linear = self.recording.linear
        needs = (*plan.needs, *extents_of(linear.intersection((*op.inputs, *op.results))))
        self.needed = {value: outer.recall(value) for value in needs}
        self.slots = [k for k, result in enumerate(op.results) if result in linear]
        self.carried = self.slots if op.definition in ops.LOOPS else []
        self.captured = unique(unreshaped(value) for value in op.captures if value in linear)
        self.undone = sorted(plan.slots)
        self.tapes = list(self.recording.tapes.under(plan))

    def emit(self) -> None:
        outer, op = self.outer, self.op
        state = self._unflatten(self._loop() if op.definition in ops.LOOPS else self._branch())
        outer.adjoints.sums.update(state.sums)
        for slot, cotangent in state.cotangents.items():
            outer.receive(op.operands[1 + slot], cotangent)
        for slot, array in state.arrays.items():
            if op.results[slot] in outer.plan.undone:
                outer.known[self._first_version(slot)] = array
        self.recording.cursors.update(state.cursors)

    def _loop(self) -> Sequence[Value]:
        return self.trips(0, self.outer.recall(trips_of(self.op)), self._entering(self.outer.adjoints.get))

    def trips(self, first: Extent, count: Value, state: _State) -> Sequence[Value]:
        """Reverse `count` trips, back to the one numbered `first`."""

        def step(counter: Value, *carried: Value) -> list[Value]:
            backwards = as_value(build.total(first, count, -1, (-1, counter)))
            return self._region(0, self._unflatten(carried), {self.op.regions[0].args[0]: backwards})

        return build.loop(count, state.flat(), step)

    def _branch(self) -> Sequence[Value]:
        # Zeros stay symbolic here, so that a side that only passes an array on adds nothing to it.
        state, condition = self._entering(self.outer.adjoints.sums.get), self.outer.recall(self.op.operands[0])
        return build.branch(condition, lambda: self._region(0, state, {}), lambda: self._region(1, state, {}))

    def _entering(self, adjoint: Callable[[Value], Value | None]) -> _State:
        results = self.op.results
        return _State(
            {slot: cotangent for slot in self.slots if (cotangent := adjoint(results[slot]))},
            {value: total for value in self.captured if (total := adjoint(value))},
            {slot: self.outer.known[results[slot]] for slot in self.undone},
            {tape: self.recording.cursors[tape] for tape in self.tapes},
        )

    def _region(self, index: int, state: _State, known: dict[Value, Value]) -> list[Value]:
        """Reverse one run of a region, and return the flat state that it leaves."""
        block, cursors = self.op.regions[index], self.recording.cursors
        finals = {block.results[slot]: array for slot, array in state.arrays.items()}
        inner = ReverseSweep(self.recording, self.plan.regions[index], self.outer.known | self.needed | known | finals)
        cursors.update(state.cursors)
        inner.open_tapes()
        inner.adjoints.sums.update(state.sums)
        for slot, cotangent in state.cotangents.items():
            inner.receive(block.results[slot], cotangent)
        inner.sweep(block)
        return _State(
            {slot: inner.adjoints.get(block.args[1 + slot]) for slot in self.carried},
            {value: inner.adjoints.get(value) for value in self.captured},
            {
                slot: inner.known[block.args[1 + slot] if block.args else self._first_version(slot)]
                for slot in self.undone
            },
            {tape: cursors[tape] for tape in self.tapes},
        ).flat()

    def _unflatten(self, values: Sequence[Value]) -> _State:
        rest = iter(values)
        return _State(
            {slot: next(rest) for slot in self.carried},
            {value: next(rest) for value in self.captured},
            {slot: next(rest) for slot in self.undone},
            {tape: next(rest) for tape in self.tapes},
        )

    def _first_version(self, slot: int) -> Value:
        earlier = previous_version(self.op.results[slot])
        assert earlier, "only an array that is written into can be undone"
        return earlier


class _ReplayedReversal(_Reversal):
    """Reverses a checkpointed loop. Seen from outside, it reads no tape and undoes no write."""

    def __init__(self, outer: ReverseSweep, loop: Op, plan: ReplayPlan) -> None:
        super().__init__(outer, loop, replace(untaped(loop), needs=plan.needs))
        self.replay = plan
        given = {old: build.growable(new) if old.type.growable else new for old, new in self.needed.items()}
        self.forward = Replay(plan.live, self.recording.tapes, given)

    def _loop(self) -> Sequence[Value]:
        loop, trips = self.op, self.needed[trips_of(self.op)]
        if self.replay.is_afresh:
            return self._each_trip_afresh(trips)
        if not (trail := self.recording.trails.get(loop)):
            initial = self.forward.all(loop.operands[1 + slot] for slot in self.replay.slots)
            trail = checkpoints.start_of(initial, trips, self.recording.allowances[loop].layout(trips, self.needed.get))
        adjoints = self._entering(self.outer.adjoints.get).flat()
        return checkpoints.run_backwards(trail, trips, adjoints, self._advance, self._segment)

    def _each_trip_afresh(self, trips: Value) -> Sequence[Value]:
        def step(counter: Value, *adjoints: Value) -> Sequence[Value]:
            return self._taped(as_value(build.total(trips, -1, (-1, counter))), as_value(1), (), adjoints)

        if allowance := self.recording.allowances.get(self.op):
            allowance.require(self.needed.get)
        return build.loop(trips, self._entering(self.outer.adjoints.get).flat(), step)

    def _advance(self, first: Value, count: Value, carried: Sequence[Value]) -> Sequence[Value]:
        return self.forward.run(self.op, untaped(self.op), *self.forward.stretch(self.op, first, count), carried)

    def _segment(
        self, first: Value, count: Value, carried: Sequence[Value], adjoints: Sequence[Value]
    ) -> Sequence[Value]:
        return self._taped(*self.forward.stretch(self.op, first, count), carried, adjoints)

    def _taped(
        self, first: Value, count: Value, carried: Sequence[Value], adjoints: Sequence[Value]
    ) -> Sequence[Value]:
        loop, plan = self.op, self.replay.segment
        finals = dict(zip(self.replay.slots, self.forward.run(loop, plan, first, count, carried), strict=True))
        undone = {slot: finals[slot] for slot in sorted(plan.slots)}
        arrays = {tape: build.contents(self.forward.arrays[tape]) for tape in self.recording.tapes.under(plan)}
        recording = replace(self.recording, arrays=arrays)
        known = self.needed | {loop.results[slot]: array for slot, array in undone.items()}
        state = self._unflatten(adjoints)._replace(arrays=undone, cursors=dict(recording.cursors))
        reversal = _Reversal(ReverseSweep(recording, BlockPlan(), known), loop, plan)
        return reversal.trips(first, count, state)[: len(adjoints)]
