"""Splits the values that a block's reverse sweep needs into the saved and the recomputed, by a minimum cut."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import TypeAlias

from zymase.derive.saving.liveness import extents_of
from zymase.derive.saving.plans import BlockPlan
from zymase.derive.saving.prices import Prices, decisive
from zymase.ir.analysis import reachable
from zymase.ir.core import Block, Constant, Value, unique
from zymase.ir.min_cut import SINK, SOURCE, Network

Demand: TypeAlias = tuple[int, Value]
"""The place in the block of an op whose reversal needs a value, and that value."""


class Cut:
    """Values from outside the block are free, unless they are `withheld`: then they can only be saved.

    `restored` maps each version of an undone array to its deadline, the place of the write that replaced it. That
    version, and whatever is recomputed from it, is at hand only for ops before then. A *late* op needs a tape.
    """

    def __init__(
        self, prices: Prices, block: Block, restored: Mapping[Value, int], withheld: Collection[Value] = ()
    ) -> None:
        self.prices, self.block, self.restored, self.withheld = prices, block, restored, withheld
        self.place = dict.fromkeys((*block.args, *restored, *withheld), -1)
        self.deadline: dict[Value, float] = dict(restored)
        for place, op in enumerate(block.ops):
            earliest = min((self.deadline.get(x, math.inf) for x in op.operands), default=math.inf)
            for result in op.results:
                self.place[result] = place
                if result not in restored and not op.regions and place < earliest:
                    self.deadline[result] = earliest

    def fill(self, plan: BlockPlan, demands: Sequence[Demand]) -> None:
        """Set what a plan saves and takes from outside, and add the cost to its own."""

        def sources(value: Value) -> Iterator[Value]:
            yield from (x for _, x in self._inputs(value))
            yield from extents_of([value])

        found = reachable((value for _, value in demands), sources)
        cone = sorted(filter(self.place.__contains__, found), key=lambda value: value.serial)
        # Tapes are opened at the very start of the reversed block, and that takes their extents.
        demands = [*demands, *((len(self.block.ops), n) for n in extents_of([*cone, *plan.overwritten().values()]))]
        self._collect(plan, demands, self._network(demands, cone).sink_side())

    def _recomputing(self, value: Value) -> float:
        return math.inf if value in self.withheld else self.prices.recomputing(value)

    def _node(self, place: int, value: Value) -> tuple[str, Value]:
        return "late" if place >= self.deadline.get(value, math.inf) else "needed", value

    def _inputs(self, value: Value) -> list[Demand]:
        """Return the demands that recomputing `value` makes."""
        if value.op is None or value not in self.place or value in self.restored:
            return []
        return [(self.place[value], x) for x in value.op.operands] if self._recomputing(value) < math.inf else []

    def _network(self, demands: Sequence[Demand], cone: Sequence[Value]) -> Network:
        network = Network()
        for value in cone:
            network.connect(SOURCE, ("late", value), self.prices.saving(value))
            if value not in self.restored:
                network.connect(SOURCE, ("recomputed", value), self._recomputing(value))
                network.connect(("recomputed", value), ("needed", value), self.prices.saving(value))
            for demand in self._inputs(value):
                network.connect(self._node(*demand), ("recomputed", value), math.inf)
        for demand in demands:
            network.connect(self._node(*demand), SINK, math.inf)
        return network

    def _collect(self, plan: BlockPlan, demands: Sequence[Demand], sink_side: set[Hashable]) -> None:
        pending, seen, outer, saved = [self._node(*demand) for demand in demands], set(), [], set()
        while pending:
            kind, value = node = pending.pop()
            if node in seen or isinstance(value, Constant):
                continue
            seen.add(node)
            if value not in self.place:
                outer.append(value)
            elif kind == "late" or (value not in self.restored and ("recomputed", value) not in sink_side):
                saved.add(value)
            elif value not in self.restored:
                plan.cost += self._recomputing(value)
                pending += (self._node(*demand) for demand in self._inputs(value))
        plan.saved = sorted(saved, key=lambda value: value.serial)
        plan.cost += sum(map(self.prices.saving, saved))
        plan.outer = unique(outer)


class _BetweenCalls(Prices):
    """Prices the values of a forward sweep for a reverse sweep that is another call, and gets only plain arrays."""

    def __init__(self, forward: Block, backward: Block, count: int) -> None:
        deciding, pairs = decisive(backward), zip(forward.results[count:], backward.args, strict=False)
        super().__init__(decisive(forward, (x for x, param in pairs if param in deciding)))
        self.returned = set(forward.results[:count])

    def saving(self, value: Value) -> float:
        if value.type.static_shape is None:
            return math.inf
        return 0 if value in self.returned else super().saving(value)


def worth_handing_over(forward: Block, backward: Block, count: int) -> list[Value]:
    """Choose the values from which to recompute the residuals, which follow the first `count` results of `forward`."""
    plan, demands = BlockPlan(), [(len(forward.ops), x) for x in forward.results[count:]]
    Cut(_BetweenCalls(forward, backward, count), Block((), forward.ops), {}).fill(plan, demands)
    return [*plan.outer, *plan.saved]
