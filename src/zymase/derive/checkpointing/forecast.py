"""Foretells the size of the tapes from a function's arguments, so that a call can give up before it has any effect."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from zymase.derive.checkpointing.apportion import Draft
from zymase.derive.saving.footprint import tapes_of_block
from zymase.ir import build, ops
from zymase.ir.analysis import reachable
from zymase.ir.copier import Copier
from zymase.ir.core import Constant, Effect, Value

Forecast: TypeAlias = Callable[[Copier], None]
"""Emits a check, given a copier that knows the function's arguments."""


class OverBudget(MemoryError):
    """The tapes that were taken on trust would outgrow the budget."""


OVER_BUDGET = ops.Failure(OverBudget, "the tapes of a derivative would outgrow its budget")


def forecast(draft: Draft, size: int) -> Forecast | None:
    """Return a check that the tapes will take at most `size` bytes, if arithmetic on the arguments can tell."""
    tapes = tapes_of_block(draft.plan)
    unknown = {n for type in tapes for n in type.run_time_extents if not draft.sizes.is_bounded(n)}
    cone = sorted(reachable(unknown, lambda x: x.op.operands if x.op else ()), key=lambda value: value.serial)

    def is_plain(x: Value) -> bool:
        if x.op is None:
            return isinstance(x, Constant) or x in draft.jvp.args
        return x.op.effect is Effect.NONE and not x.op.regions and not x.shape

    def emit(arguments: Copier) -> None:
        early = Copier()
        early.new.update(arguments.new)
        for op in filter(None, (x.op for x in cone)):
            early.copy_op(op)
        build.check(build.le(draft.sizes.emit_bytes(tapes, early.new.get), size), OVER_BUDGET)

    endless = any(build.number_of(n) for n in unknown)
    return emit if all(map(is_plain, cone)) and not endless else None
