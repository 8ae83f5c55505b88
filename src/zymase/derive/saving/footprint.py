"""How much memory the tapes of a plan take."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from zymase.derive.saving.plans import BlockPlan, OpPlan
from zymase.ir import build, ops
from zymase.ir.core import GROWING, Extent, Op, Type, Value, as_extent
from zymase.ir.ranges import Ranges

_UNBOUNDED = 2**30  # A bound this high is that of a 32-bit argument, and says nothing.


def entries(block: BlockPlan) -> list[Type]:
    """List what one run of a block pushes on its own tapes."""
    return [value.type for value in (*block.saved, *block.overwritten().values())]


def tapes_of_block(block: BlockPlan) -> list[Type]:
    return entries(block) + [type for op, plan in block.nested.items() for type in tapes_of_op(op, plan)]


def tapes_of_op(op: Op, plan: OpPlan) -> list[Type]:
    """Describe the tapes of a loop or a branch as arrays, with an axis for the trips of each loop."""
    trips = op.operands[:1] if op.definition in ops.LOOPS else ()
    return [Type(x.dtype, (*trips, *x.shape)) for region in plan.regions for x in tapes_of_block(region)]


class Sizes:
    """Counts the bytes of arrays whose extents may be known only at run time."""

    def __init__(self) -> None:
        self._ranges = Ranges()

    def is_bounded(self, extent: Extent) -> bool:
        return extent != GROWING and (isinstance(extent, int) or self._ranges.interval(extent)[1] < _UNBOUNDED)

    def bound(self, extent: Extent) -> int:
        """Return the most that an extent can be, or a guess if nothing is known."""
        if self.is_bounded(extent):
            return max(self._ranges.interval(extent)[1], 0)
        return self._ranges.estimate((extent,))

    def most_bytes(self, types: Iterable[Type]) -> int:
        return sum(type.dtype.itemsize * math.prod(map(self.bound, type.shape)) for type in types)

    def emit_bytes(self, types: Iterable[Type], at_hand: Callable[[Value], Value | None]) -> Extent:
        """Count at run time, with each extent that is at hand in the place of its bound."""

        def extent(n: Extent) -> Extent:
            actual = isinstance(n, Value) and at_hand(n)
            return as_extent(build.maximum(actual, 0)) if actual else self.bound(n)

        return build.total(*(build.product([type.dtype.itemsize, *map(extent, type.shape)]) for type in types))
