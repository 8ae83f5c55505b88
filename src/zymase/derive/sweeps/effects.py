"""Makes a loop with random draws or other calls to the host safe to run again.

It runs once with its effects, and records what they give. A twin with no effects reads the record, and is the one
that is differentiated.
"""

from __future__ import annotations

from collections.abc import Collection

from zymase.derive.checkpointing.budget import Budget
from zymase.derive.saving.footprint import Sizes
from zymase.derive.saving.liveness import Live, happens_once, live_in
from zymase.derive.saving.plans import BlockPlan, OpPlan
from zymase.derive.saving.tapes import Tape, Tapes
from zymase.derive.sweeps.forward import ForwardSweep, Replay
from zymase.errors import ZymaseError
from zymase.ir import build, ops
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, Type, Value, as_value

_DIVERGED = ops.Failure(ZymaseError, "a loop took another path when it was run again for its derivative")


def needs_a_record(live: Live) -> bool:
    return any(map(happens_once, live.ops))


def record_effects(function: Block, linear: set[Value], loops: Collection[Op], budget: Budget) -> Block:
    """Give a twin to each op of a jvp that is, or holds, one of `loops`. The records must fit `budget`."""
    return _Twinning(function, linear, loops, budget).copy_function(function)


def _saving(op: Op, wanted: set[Value]) -> OpPlan:
    """Plan to tape the results of effects, and nothing else."""
    regions = [
        BlockPlan(
            saved=[x for inner in block.ops if happens_once(inner) for x in inner.results if x in wanted],
            nested={inner: _saving(inner, wanted) for inner in block.ops if inner.regions},
        )
        for block in op.regions
    ]
    return OpPlan(regions)


class _Twinning(Copier):
    def __init__(self, function: Block, linear: set[Value], loops: Collection[Op], budget: Budget) -> None:
        super().__init__()
        self.linear, self.loops, self.tapes = linear, loops, Tapes(function)
        self.budget = budget
        self.recorded: list[Type] = []

    def copy_op(self, op: Op) -> None:
        alone = Block((), [op])
        if not any(inner in self.loops for inner in alone.walk()):
            return super().copy_op(op)
        live = live_in(alone, self.linear)
        plan, first = _saving(op, live.values), ForwardSweep(self.linear, self.tapes)
        first.new.update(self.new)
        first.control(op, plan)
        records = {tape: build.contents(array) for tape, array in first.arrays.items()}
        self.recorded += (record.type for record in records.values())
        self.budget.require(Sizes().emit_bytes(self.recorded, lambda extent: extent))
        twin = _Twin(Live(live.values | self.linear, live.ops), self.tapes, self.new, records)
        twin.control(op, plan)
        self.bind(op.results, ((twin if x in self.linear else first)[x] for x in op.results))


class _Twin(Replay):
    """In `arrays` it carries how far each record has been read."""

    def __init__(self, live: Live, tapes: Tapes, outer: dict[Value, Value], records: dict[Tape, Value]) -> None:
        super().__init__(live, tapes, outer)
        self.records = records

    def start(self, tape: Tape) -> Value:
        return as_value(0)

    def visit(self, tape: Tape, value: Value) -> None:
        shape, start = self.shape(value.shape), self.arrays[tape]
        end = self.arrays[tape] = build.add(start, tape.rows(shape))
        build.check(build.le(end, self.records[tape].shape[0]), _DIVERGED)
        self.new[value] = tape.read(self.records[tape], start, shape)
