"""Says what the plan for a reverse sweep keeps, line by line."""

from __future__ import annotations

from zymase.derive.saving.plans import BlockPlan, trips_of
from zymase.derive.saving.prices import VIEWS
from zymase.ir import ops
from zymase.ir.core import Op, Shape, Type, Value, unique
from zymase.ir.remarks import Topic, remark

KEPT = "Kept"


def list_what_is_kept(plan: BlockPlan) -> None:
    for value in unique(map(_viewed, plan.outer)):
        if value.op and value.shape and value.op.definition is not ops.IOTA:
            remark(Topic.SAVED, value.op.position, KEPT, value.type)
    _list_tapes(plan, None, ())


def _viewed(value: Value) -> Value:
    while view := value.made_by(*VIEWS):
        value = view.operands[0]
    return value


def _list_tapes(plan: BlockPlan, owner: Op | None, trips: Shape) -> None:
    def taped(value: Value) -> Type:
        return Type(value.dtype, (*trips, *value.shape))

    for value in plan.saved:
        source = value.op or owner
        remark(Topic.SAVED, source.position if source else None, "Taped" if value.op else "State, taped", taped(value))
    for write, part in plan.overwritten().items():
        remark(Topic.SAVED, write.position, "What is overwritten, taped", taped(part))
    for op, nested in plan.nested.items():
        for region in nested.regions:
            _list_tapes(region, op, (*trips, trips_of(op)) if op.definition in ops.LOOPS else trips)
    for loop, replay in plan.replayed.items():
        for slot in replay.slots:
            remark(Topic.CHECKPOINTED, loop.position, type=loop.results[slot].type)
