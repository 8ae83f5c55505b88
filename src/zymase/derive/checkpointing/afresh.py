"""Chooses the loops whose reverse sweep does better to run each trip afresh than to read a tape.

If no trip needs anything from the one before, that takes no checkpoint. The tape of one trip stays in the cache, and
trips whose tapes differ in length can still be reversed on several threads.
"""

from __future__ import annotations

from zymase.derive.checkpointing.apportion import Draft
from zymase.derive.saving.footprint import tapes_of_op
from zymase.derive.saving.planner import Planner
from zymase.ir import ops
from zymase.ir.analysis import has_effects
from zymase.ir.core import Block, Op, Value

_LEAST_BYTES = 1 << 20


def first_draft(jvp: Block, linear: set[Value]) -> Draft:
    taped = Draft(jvp, linear)
    if has_effects(jvp):
        return taped
    planner = Planner(jvp, linear)
    chosen = frozenset(loop for loop in taped.plan.nested if _pays(loop, taped, planner))
    return Draft(jvp, linear, chosen) if chosen else taped


def _pays(loop: Op, taped: Draft, planner: Planner) -> bool:
    if loop.definition is not ops.FOR:
        return False
    size = sum(planner.prices.estimate(x.shape) * x.dtype.itemsize for x in tapes_of_op(loop, taped.plan.nested[loop]))
    if size < _LEAST_BYTES or not planner.replay(loop, has_trail=True).is_afresh:
        return False
    return any(op.definition is ops.WHILE for op in loop.regions[0].walk()) or _cost_of_running(loop, planner) < size


def _cost_of_running(op: Op, planner: Planner) -> float:
    """Estimate in the planner's unit, which is a byte of tape."""
    if op.regions:
        inner = (inner for region in op.regions for inner in region.ops)
        return planner.prices.runs(op) * sum(_cost_of_running(each, planner) for each in inner)
    if not op.results or op.results[0] in planner.linear or op.definition in ops.WRITES:
        return 0
    return planner.prices.recomputing(op.results[0])
