"""A plan says how the reverse sweep of each block, loop and branch gets the primal values that it needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from zymase.derive.saving.liveness import Live
from zymase.ir import ops
from zymase.ir.core import Op, Value

_OVERWRITES = (ops.UPDATE, ops.ACCUMULATE, ops.SCATTER)


@dataclass
class BlockPlan:
    """The `saved` values go on tapes, the `outer` ones come from outside, and any other is recomputed or restored.

    `undone` holds the results of the ops whose writes are undone. A loop or a branch is `nested` if it fills tapes, and
    `replayed` if it is run again. The `cost` of one run of the block is in bytes of tape.
    """

    saved: list[Value] = field(default_factory=list)
    undone: set[Value] = field(default_factory=set)
    nested: dict[Op, OpPlan] = field(default_factory=dict)
    replayed: dict[Op, ReplayPlan] = field(default_factory=dict)
    outer: tuple[Value, ...] = ()
    cost: float = 0.0

    def overwritten(self) -> dict[Op, Value]:
        """Map each undone write that destroys something to a value with the type of that, which goes on a tape."""
        writes = (value.op for value in sorted(self.undone, key=lambda value: value.serial) if value.op)
        return {op: op.operands[1] for op in writes if op.definition in _OVERWRITES}

    def replays(self) -> Iterator[tuple[Op, ReplayPlan]]:
        """Yield every checkpointed loop, nested ones included."""
        yield from self.replayed.items()
        for plan in (*self.nested.values(), *(replay.segment for replay in self.replayed.values())):
            for region in plan.regions:
                yield from region.replays()


@dataclass
class OpPlan:
    """How to reverse a loop or a branch: the arrays at `slots` are undone, and `needs` must be at hand first."""

    regions: list[BlockPlan]
    slots: frozenset[int] = frozenset()
    needs: tuple[Value, ...] = ()
    cost: float = 0.0


@dataclass
class ReplayPlan:
    """How to reverse a checkpointed loop: by running what is `live` again, and taping a `segment` at a time.

    A checkpoint holds the carried values at `slots`. With none, each trip may be run `afresh`, on its own.
    """

    segment: OpPlan
    live: Live
    slots: list[int]
    needs: tuple[Value, ...]
    is_afresh: bool


def untaped(op: Op) -> OpPlan:
    return OpPlan([BlockPlan() for _ in op.regions])


def trips_of(op: Op) -> Value:
    """Return a loop's count of trips, or a branch's condition."""
    return op.results[-1] if op.definition is ops.WHILE else op.operands[0]
