"""Decides how the reverse sweep gets each primal value that it needs.

Inside a loop or a branch, a value is saved on a tape, recomputed, or, if it is a version of an array that the loop
writes into, restored by undoing the later writes. A minimum cut weighs saving against recomputing. Two more choices
are made for one array at a time, where they make the total cheaper: to undo it, and to *withhold* it from the inner
loops and branches, which then save what they read of it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from zymase.derive.saving.cut import Cut, Demand
from zymase.derive.saving.liveness import extents_of, live_in
from zymase.derive.saving.plans import BlockPlan, OpPlan, ReplayPlan, trips_of
from zymase.derive.saving.prices import Prices, decisive
from zymase.ir import ops
from zymase.ir.analysis import only_updates, versions
from zymase.ir.core import Block, Constant, Op, Value, unique

_Slots: TypeAlias = frozenset[int]
_Arrays: TypeAlias = frozenset[Value]

_LEAST_GAIN = 1 / 4  # As a share of an array that is withheld. For less, one copy is faster than many small pushes.


class Planner:
    """The loops in `replayed` are checkpointed, so the forward sweep tapes nothing inside them."""

    def __init__(self, function: Block, linear: set[Value], replayed: frozenset[Op] = frozenset()) -> None:
        self.function = function
        self.linear = linear
        self.replayed = replayed
        self.prices = Prices(decisive(function))
        self._plans: dict[tuple[Op, _Slots, _Arrays], OpPlan] = {}

    def plan(self) -> BlockPlan:
        """Plan the whole function. Its own values are all at hand, so they come back as `outer`."""
        plan = BlockPlan()
        needs = [value for _, value in self._demands(self.function, plan, frozenset())]
        plan.outer = unique(v for v in (*needs, *extents_of(needs)) if not isinstance(v, Constant))
        return plan

    def _demands(self, block: Block, plan: BlockPlan, withheld: _Arrays) -> Iterator[Demand]:
        """Yield what reversing `block` asks for, and add the plans of its loops and branches to `plan`."""
        ends = (v for v in (*block.args, *block.results) if v in self.linear)
        yield from ((len(block.ops), n) for n in extents_of(ends))
        overwritten = plan.overwritten()
        for place, op in enumerate(block.ops):
            undone = frozenset(k for k, result in enumerate(op.results) if result in plan.undone)
            if not undone and self.linear.isdisjoint(op.results):
                continue
            needs = extents_of(v for v in (*op.inputs, *op.results) if undone or v in self.linear)
            if op in self.replayed:
                plan.replayed[op] = self.replay(op, has_trail=block is self.function)
                needs += plan.replayed[op].needs
            elif op.regions:
                plan.nested[op] = nested = self._choose(op, undone, withheld.intersection(op.captures))
                plan.cost += nested.cost
                needs += nested.needs
            elif not undone:
                needs += (x for x in op.operands if x not in self.linear)
            elif op in overwritten:
                plan.cost += self.prices.saving(overwritten[op])
                needs += op.operands[2:]
            yield from ((place, value) for value in needs)

    def replay(self, loop: Op, *, has_trail: bool) -> ReplayPlan:
        """Only an outermost loop leaves a trail of checkpoints. Any other is run again from its first state."""
        body, segment = loop.regions[0], self._choose(loop, frozenset(), frozenset())
        live = live_in(body, self.linear)
        slots = [slot for slot, arg in enumerate(body.args[1:]) if arg in live.values]
        initial = [] if has_trail else [loop.operands[1 + slot] for slot in slots]
        needs = [*filter(live.values.__contains__, loop.captures), *segment.regions[0].outer, *initial]
        extents = extents_of([*needs, *(loop.results[slot] for slot in slots)])
        # A trip with no loop in it is too short to be given tapes of its own.
        taped = Block((), [*segment.regions[0].nested, *segment.regions[0].replayed])
        is_long = any(op.definition in ops.LOOPS for op in taped.walk())
        is_afresh = loop.definition is ops.FOR and not slots and is_long
        return ReplayPlan(segment, live, slots, unique([*extents, *needs, loop.operands[0], trips_of(loop)]), is_afresh)

    def _is_replayed_on_the_way(self, op: Op, slot: int) -> bool:
        """Tell whether a checkpointed loop writes an array, which leaves nothing to undo the writes from.

        A list is undone without being shortened, so such a loop must not see one at all.
        """
        if op.results[slot].type.growable:
            return any(inner in self.replayed for region in op.regions for inner in region.walk())
        chains = (versions(region.results[slot], region)[:-1] for region in op.regions)
        writers = ((x.op, x.op.results.index(x)) for chain in chains for x in chain if x.op and x.op.regions)
        return any(inner in self.replayed or self._is_replayed_on_the_way(inner, k) for inner, k in writers)

    def _choose(self, op: Op, undone: _Slots, withheld: _Arrays) -> OpPlan:
        """Plan a loop or a branch, and undo more of a loop's arrays while that is cheaper."""
        best = self._plan_op(op, undone, withheld)
        if op.definition not in ops.LOOPS:
            return best
        for slot, result in enumerate(op.results[: len(op.operands) - 1]):
            is_candidate = result.shape and result not in self.linear and slot not in undone
            if is_candidate and only_updates(op, slot) and not self._is_replayed_on_the_way(op, slot):
                other = self._plan_op(op, best.slots | {slot}, withheld)
                # Undoing starts from the final arrays, unless the block outside restores those already.
                finals = [op.results[k] for k in sorted(other.slots - undone)]
                cost = other.cost + sum(map(self.prices.saving, finals))
                best = replace(other, needs=(*other.needs, *finals), cost=cost) if cost < best.cost else best
        return best

    def _plan_op(self, op: Op, slots: _Slots, withheld: _Arrays) -> OpPlan:
        if (key := (op, slots, withheld)) not in self._plans:
            regions = [self._plan_region(region, slots, withheld) for region in op.regions]
            needs = (*(value for region in regions for value in region.outer), trips_of(op))
            self._plans[key] = OpPlan(regions, slots, needs, self.prices.runs(op) * sum(r.cost for r in regions))
        return self._plans[key]

    def _plan_region(self, block: Block, slots: _Slots, withheld: _Arrays) -> BlockPlan:
        """Plan a block, and withhold more arrays from its own loops and branches while that is cheaper."""
        best, inner = self._plan_block(block, slots, withheld, frozenset()), frozenset[Value]()
        held, is_large = withheld.union(block.values()), self.prices.is_large
        for array in unique(x for plan in best.nested.values() for x in plan.needs if x in held and is_large(x)):
            readers = [op for op, plan in best.nested.items() if array in plan.needs]
            # A loop of unknown length may well read more than the array holds.
            if any(map(is_large, best.saved)) and all(map(self.prices.is_foreseeable, readers)):
                other = self._plan_block(block, slots, withheld, inner | {array})
                if other.cost < best.cost - _LEAST_GAIN * self.prices.saving(array):
                    best, inner = other, inner | {array}
        return best

    def _plan_block(self, block: Block, slots: _Slots, withheld: _Arrays, withheld_inside: _Arrays) -> BlockPlan:
        plan, restored = BlockPlan(), dict[Value, int]()
        place_of = {op: place for place, op in enumerate(block.ops)}
        for slot in sorted(slots):
            chain = versions(block.results[slot], block)
            plan.undone.update(chain[:-1])
            ends = [len(block.ops) + 1, *(place_of[later.op] for later in chain[:-1] if later.op)]
            restored.update(zip(chain, ends, strict=True))
        Cut(self.prices, block, restored, withheld).fill(plan, list(self._demands(block, plan, withheld_inside)))
        return plan
