"""Decides how the reverse sweep gets each primal value that it needs.

Inside a loop or a branch, a value is saved on a tape, recomputed, or, if it is a version of an array
that the loop writes into, restored by undoing the later writes. A minimum cut weighs saving against
recomputing; undoing is chosen for each carried array where it makes the total cheaper.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from zymase.derive.saving.liveness import Live, extents_of, live_in
from zymase.ir import ops
from zymase.ir.analysis import only_updates, reachable, versions
from zymase.ir.core import Block, Constant, Counter, Op, Value, unique
from zymase.ir.min_cut import SINK, SOURCE, Network
from zymase.ir.ranges import Ranges

# Costs are in bytes of tape. These say how much other work is worth one.
_COST_OF_A_PUSH = 4
_SCALAR_WORK = 1.0
_VECTOR_WORK = 0.25
_MATMUL_WORK = 0.1

_VIEWS = (ops.SLICE, ops.BROADCAST, ops.TRANSPOSE, ops.RESHAPE)
_MOVES = (*_VIEWS, ops.GATHER, ops.CONCATENATE, *ops.WRITES - {ops.ACCUMULATE, ops.SCATTER})
_OVERWRITES = (ops.UPDATE, ops.ACCUMULATE, ops.SCATTER)


@dataclass
class BlockPlan:
    """`undone` holds the results of the ops whose writes are undone; `outer` what comes from outside."""

    saved: list[Value] = field(default_factory=list)
    undone: set[Value] = field(default_factory=set)
    nested: dict[Op, OpPlan] = field(default_factory=dict)
    replayed: dict[Op, ReplayPlan] = field(default_factory=dict)
    outer: tuple[Value, ...] = ()
    cost: float = 0.0

    def replays(self) -> Iterator[tuple[Op, ReplayPlan]]:
        """Yield every checkpointed loop, nested ones included."""
        yield from self.replayed.items()
        for plan in (*self.nested.values(), *(replay.segment for replay in self.replayed.values())):
            for region in plan.regions:
                yield from region.replays()


@dataclass
class OpPlan:
    """How to reverse a loop or a branch: `slots` are undone, and `needs` must be at hand first."""

    slots: frozenset[int]
    regions: list[BlockPlan]
    needs: tuple[Value, ...]
    cost: float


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


def overwritten(op: Op) -> Value | None:
    """Return a value with the type of what `op` overwrites, if it overwrites anything."""
    return op.operands[1] if op.definition in _OVERWRITES else None


def trips_of(op: Op) -> Value:
    """Return a loop's count of trips, or a branch's condition."""
    return op.results[-1] if op.definition is ops.WHILE else op.operands[0]


def _is_exact(op: Op) -> bool:
    definition = op.definition
    return definition.exact if isinstance(definition, ops.Elementwise) else definition in _MOVES


def _decisive(function: Block, known: Iterable[Value] = ()) -> set[Value]:
    """Return the floats that comparisons and conversions to integers see bit for bit.

    Recomputed, these could round another way, and the reverse sweep would take another path.
    """
    decisions = (op for op in function.walk() if not op.regions and any(v.kind in "biu" for v in op.results))
    seeds = [*known, *(x for op in decisions for x in op.operands if x.kind in "fc")]
    return reachable(seeds, lambda v: (x for x in v.op.operands if x.kind in "fc") if v.op and _is_exact(v.op) else ())


class Planner:
    """The loops in `replayed` are checkpointed, so the forward sweep tapes nothing inside them."""

    def __init__(self, function: Block, linear: set[Value], replayed: frozenset[Op] = frozenset()) -> None:
        self.function = function
        self.linear = linear
        self.replayed = replayed
        self.decisive = _decisive(function)
        self.ranges = Ranges()
        self._plans: dict[tuple[Op, frozenset[int]], OpPlan] = {}

    def plan(self) -> BlockPlan:
        """Plan the whole function. Its own values are all at hand, so they come back as `outer`."""
        plan = BlockPlan()
        needs = [value for _, value in self._demands(self.function, plan)]
        plan.outer = unique(v for v in (*needs, *extents_of(needs)) if not isinstance(v, Constant))
        return plan

    def _demands(self, block: Block, plan: BlockPlan) -> Iterator[tuple[int, Value]]:
        """Yield each primal value that reversing `block` asks for, with the place of the op that asks."""
        ends = (v for v in (*block.args, *block.results) if v in self.linear)
        yield from ((len(block.ops), n) for n in extents_of(ends))
        for place, op in enumerate(block.ops):
            undone = frozenset(k for k, result in enumerate(op.results) if result in plan.undone)
            if not undone and self.linear.isdisjoint(op.results):
                continue
            needs = extents_of(v for v in (*op.inputs, *op.results) if undone or v in self.linear)
            if op in self.replayed:
                plan.replayed[op] = self.replay(op, has_trail=block is self.function)
                needs += plan.replayed[op].needs
            elif op.regions:
                plan.nested[op] = nested = self._choose(op, undone)
                plan.cost += nested.cost
                needs += nested.needs
            elif not undone:
                needs += (x for x in op.operands if x not in self.linear)
            elif part := overwritten(op):
                plan.cost += self.saving_cost(part)
                needs += op.operands[2:]
            yield from ((place, value) for value in needs)

    def replay(self, loop: Op, *, has_trail: bool) -> ReplayPlan:
        """Only an outermost loop leaves a trail of checkpoints. Any other is run again from its first state."""
        body, segment = loop.regions[0], self._choose(loop, frozenset())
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

    def _choose(self, op: Op, undone: frozenset[int]) -> OpPlan:
        """Plan a loop or a branch, and undo more of a loop's arrays while that is cheaper."""
        best = self._plan_op(op, undone, undone)
        if op.definition in ops.LOOPS:
            for slot, result in enumerate(op.results[: len(op.operands) - 1]):
                is_candidate = result.shape and result not in self.linear and slot not in undone
                if is_candidate and only_updates(op, slot) and not self._is_replayed_on_the_way(op, slot):
                    other = self._plan_op(op, best.slots | {slot}, undone)
                    best = other if other.cost < best.cost else best
        return best

    def _plan_op(self, op: Op, slots: frozenset[int], given: frozenset[int]) -> OpPlan:
        if (op, slots) not in self._plans:
            regions = [self._plan_block(region, slots) for region in op.regions]
            needs = [value for region in regions for value in region.outer]
            needs.append(trips_of(op))
            trips = max(self.ranges.estimate(op.operands[:1]), 1) if op.definition in ops.LOOPS else 0.5
            self._plans[op, slots] = OpPlan(slots, regions, tuple(needs), trips * sum(r.cost for r in regions))
        plan = self._plans[op, slots]
        finals = [op.results[slot] for slot in sorted(slots - given)]
        return OpPlan(slots, plan.regions, (*plan.needs, *finals), plan.cost + sum(map(self.saving_cost, finals)))

    def _plan_block(self, block: Block, slots: frozenset[int]) -> BlockPlan:
        plan, restored = BlockPlan(), dict[Value, int]()
        place_of = {op: place for place, op in enumerate(block.ops)}
        for slot in sorted(slots):
            chain = versions(block.results[slot], block)
            plan.undone.update(chain[:-1])
            ends = [len(block.ops) + 1, *(place_of[later.op] for later in chain[:-1] if later.op)]
            restored.update(zip(chain, ends, strict=True))
        _Cut(self, block, restored, plan).solve(list(self._demands(block, plan)))
        return plan

    def saving_cost(self, value: Value) -> float:
        return self.ranges.estimate(value.shape) * value.dtype.itemsize + _COST_OF_A_PUSH

    def recomputing_cost(self, value: Value) -> float:
        op = value.op
        if op is None or op.regions or op.definition in (ops.CALL, ops.LENGTH) or op.definition in ops.WRITES:
            return 0 if isinstance(value, Counter) else math.inf
        if len(op.results) > 1 or (value in self.decisive and not _is_exact(op)):
            return math.inf
        if op.definition in _VIEWS:
            return _VECTOR_WORK
        size = self.ranges.estimate(value.shape)
        if op.definition in (ops.DOT, ops.CONVOLVE):
            shape = op.operands[1].shape
            summed = tuple(shape[k] for k in op.attrs["contract"][1]) if op.definition is ops.DOT else shape[:-2]
            return size * self.ranges.estimate(summed) * _MATMUL_WORK
        if isinstance(op.definition, ops.Elementwise):
            return size * op.definition.cost * (_VECTOR_WORK if value.shape else _SCALAR_WORK)
        if op.definition is ops.REDUCE:
            return self.ranges.estimate(op.operands[0].shape) * _VECTOR_WORK
        return size * _SCALAR_WORK if op.definition in (*_MOVES, ops.IOTA, ops.POSITION, ops.CHECKED) else math.inf


class _Cut:
    """Splits the needed values of one block into the saved and the recomputed.

    A restored version, and whatever is recomputed from it, is at hand only for ops that stand before
    its `deadline`: the write that replaced it. Later ops must find it on a tape.
    """

    def __init__(self, planner: Planner, block: Block, restored: dict[Value, int], plan: BlockPlan) -> None:
        self.planner, self.block, self.restored, self.plan = planner, block, restored, plan
        self.place = dict.fromkeys((*block.args, *restored), -1)
        self.deadline: dict[Value, float] = dict(restored)
        for place, op in enumerate(block.ops):
            earliest = min((self.deadline.get(x, math.inf) for x in op.operands), default=math.inf)
            for result in op.results:
                self.place[result] = place
                if result not in restored and not op.regions and place < earliest:
                    self.deadline[result] = earliest

    def _node(self, place: int, value: Value) -> tuple[str, Value]:
        return "late" if place >= self.deadline.get(value, math.inf) else "needed", value

    def _inputs(self, value: Value) -> list[tuple[int, Value]]:
        """Return the demands that recomputing `value` makes."""
        if value.op is None or value not in self.place or value in self.restored:
            return []
        recomputable = self.planner.recomputing_cost(value) < math.inf
        return [(self.place[value], x) for x in value.op.operands if recomputable]

    def solve(self, demands: list[tuple[int, Value]]) -> None:
        def sources(value: Value) -> Iterator[Value]:
            yield from (x for _, x in self._inputs(value))
            yield from extents_of([value])

        cone = sorted(reachable((value for _, value in demands), sources), key=lambda value: value.serial)
        # Tapes are opened at the very start of the reversed block, and that takes their extents.
        parts = filter(None, (overwritten(value.op) for value in self.plan.undone if value.op))
        demands += [(len(self.block.ops), n) for n in extents_of([*filter(self.place.__contains__, cone), *parts])]
        self._collect(demands, self._network(demands, cone).sink_side())

    def _network(self, demands: list[tuple[int, Value]], cone: list[Value]) -> Network:
        network, planner = Network(), self.planner
        for value in filter(self.place.__contains__, cone):
            network.connect(SOURCE, ("late", value), planner.saving_cost(value))
            if value not in self.restored:
                network.connect(SOURCE, ("recomputed", value), planner.recomputing_cost(value))
                network.connect(("recomputed", value), ("needed", value), planner.saving_cost(value))
            for demand in self._inputs(value):
                network.connect(self._node(*demand), ("recomputed", value), math.inf)
        for demand in demands:
            network.connect(self._node(*demand), SINK, math.inf)
        return network

    def _collect(self, demands: list[tuple[int, Value]], sink_side: set[Hashable]) -> None:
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
                self.plan.cost += self.planner.recomputing_cost(value)
                pending += (self._node(*demand) for demand in self._inputs(value))
        self.plan.saved = sorted(saved, key=lambda value: value.serial)
        self.plan.cost += sum(map(self.planner.saving_cost, saved))
        self.plan.outer = unique(outer)


class _BetweenCalls(Planner):
    """Prices the values of a forward sweep for a reverse sweep that is another call, and gets only plain arrays."""

    def __init__(self, forward: Block, backward: Block, count: int) -> None:
        super().__init__(forward, set())
        deciding, pairs = _decisive(backward), zip(forward.results[count:], backward.args, strict=False)
        self.decisive = _decisive(forward, (x for x, param in pairs if param in deciding))
        self.returned = set(forward.results[:count])

    def saving_cost(self, value: Value) -> float:
        if value.type.static_shape is None:
            return math.inf
        return 0 if value in self.returned else super().saving_cost(value)


def worth_handing_over(forward: Block, backward: Block, count: int) -> list[Value]:
    """Choose the values from which to recompute the residuals, which follow the first `count` results of `forward`."""
    plan, demands = BlockPlan(), [(len(forward.ops), x) for x in forward.results[count:]]
    _Cut(_BetweenCalls(forward, backward, count), Block((), forward.ops), {}, plan).solve(demands)
    return [*plan.outer, *plan.saved]
