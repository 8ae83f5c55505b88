"""What the trips of a `for` loop do with the values that it carries, which decides whether their order matters.

A carried value's *family* is the value itself and its later versions within one trip, those in inner regions included.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from zymase.ir import ops
from zymase.ir.analysis import downstream, flows, influences, reachable, steering
from zymase.ir.core import Extent, Op, OpDef, Value
from zymase.ir.ops import Span
from zymase.ir.ranges import Affine, Ranges

WINDOWED = (ops.SLICE, ops.UPDATE, ops.ACCUMULATE)
"""The ops that have a window."""

_FOLDS = (ops.ADD, ops.MUL, ops.MAX, ops.MIN, ops.AND, ops.OR, ops.XOR)
_FOLDS_INTO_THE_FIRST: dict[OpDef, OpDef] = {ops.SUB: ops.ADD, ops.ACCUMULATE: ops.ADD}
_MOST_PAIRS = 5000


class Trips:
    """`users` has the ops that compute with a value or are steered by it, and not those that only pass it on."""

    def __init__(self, loop: Op) -> None:
        self.body, self.ranges = loop.regions[0], Ranges()
        self.counter, self._most_trips = self.body.args[0], self.ranges.interval(loop.operands[0])[1]
        self.inner: set[Extent] = set(self.body.values())
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self._targets: dict[Value, list[Value]] = defaultdict(list)
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        self._apart: dict[tuple[Span, Span], bool] = {}
        for op in self.body.walk():
            self.inner.update(x for region in op.regions for x in region.values())
            for operand in steering(op):
                self.users[operand].append(op)
            for source, target in flows(op) if op.regions else ():
                self._targets[source].append(target)
                self._sources[target].append(source)

    def varying(self, seeds: Iterable[Value], shared: Collection[Value] = ()) -> set[Value]:
        """Return the values that may differ between trips, if only the counter and `seeds` do at first."""
        edges = (edge for op in self.body.walk() for edge in influences(op) if edge[1] not in shared)
        return downstream([self.counter, *seeds], edges)

    def users_of(self, family: Iterable[Value]) -> set[Op]:
        return {op for x in family for op in self.users[x]}

    def _family(self, slot: int, *, by_writes: bool) -> set[Value] | None:
        """Return None if the family joins another value, or if any but its last member is carried on."""

        def following(value: Value) -> list[Value]:
            steps = self.users[value]
            if by_writes:
                steps = [op for op in steps if op.definition in ops.WRITES and op.operands[0] is value]
            return [*(x for op in steps for x in op.results), *self._targets[value]]

        family = reachable([self.body.args[1 + slot]], following)
        is_closed = all(family.issuperset(self._sources[x]) for x in family)
        return family if is_closed and [k for k, x in enumerate(self.body.results) if x in family] == [slot] else None

    def versions(self, slot: int) -> set[Value] | None:
        """Return the family of an array that changes by writes alone."""
        return self._family(slot, by_writes=True)

    # Totals

    def total(self, slot: int) -> tuple[ops.Elementwise, set[Value]] | None:
        """If trips only fold other values into a carried one, return the op that does so, and the family."""
        if not (family := self._family(slot, by_writes=False)):
            return None
        folds = {_fold_of(op, [x in family for x in op.operands]) for op in self.users_of(family)} - {ops.SELECT}
        fold = folds.pop() if len(folds) == 1 else None
        # In a loop, a sum of 16-bit floats soon stops growing. That is more than rounding, so its order is kept.
        arg = self.body.args[1 + slot]
        is_narrow = arg.kind == "f" and arg.dtype.itemsize < 4
        return (fold, family) if isinstance(fold, ops.Elementwise) and not is_narrow else None

    def is_a_sum(self, slot: int) -> bool:
        found = self.total(slot)
        return found is not None and found[0] is ops.ADD

    # Arrays in which each trip has its own part

    def written_apart(self, slot: int, *, additions_commute: bool) -> set[Value] | None:
        """Return the family of an array, if no trip touches an element that another writes.

        Where `additions_commute`, several trips may add into one element.
        """
        family = self.versions(slot)
        if not family:
            return None
        users = self.users_of(family)
        if any(op.definition not in WINDOWED or not family.isdisjoint(op.operands[1:]) for op in users):
            return None
        reads, updates, additions = ({ops.window_of(op) for op in users if op.definition is d} for d in WINDOWED)
        sides = [(updates, reads | updates | additions), (additions, reads if additions_commute else reads | additions)]
        if sum(len(writes) * len(others) for writes, others in sides) > _MOST_PAIRS:
            return None
        pairs = (pair for writes, others in sides for pair in itertools.product(writes, others))
        return family if all(any(map(self._never_meet, write, other)) for write, other in pairs) else None

    def _never_meet(self, a: Span, b: Span) -> bool:
        """Tell whether two spans are sure to lie apart when they are of different trips."""
        if (a, b) not in self._apart:
            ends = [self.ranges.span_ends(span) for span in (a, b)]
            is_still = any(self.inner.isdisjoint([*low.terms, *high.terms]) for low, high in ends)
            self._apart[a, b] = (
                self.ranges.disjoint((a,), (b,)) if is_still else self._keep_to_a_slab(ends) or self._keep_pace(a, b)
            )
        return self._apart[a, b]

    def _keep_to_a_slab(self, ends: Sequence[tuple[Affine, Affine]]) -> bool:
        """Tell whether spans all lie in a stretch that moves by its own width with each trip."""
        counter, at_most = self.counter, self.ranges.at_most

        def holds_all(start: Affine) -> bool:
            start = Affine(start.offset, {x: k for x, k in start.terms.items() if x is counter or x not in self.inner})
            width = abs(start.terms.get(counter, 0))
            # An inner counter that runs backwards starts from the far end.
            starts = (start, start - (width - 1)) if width else ()
            return any(all(at_most(s, low) and at_most(high, s + width, 1) for low, high in ends) for s in starts)

        return any(holds_all(low) for low, _ in ends)

    def _keep_pace(self, a: Span, b: Span) -> bool:
        """Tell whether spans move together, too far apart for one to reach where the other has been."""
        (low_a, high_a), (low_b, high_b) = self.ranges.span_ends(a), self.ranges.span_ends(b)
        least, most, farthest = low_a - high_b, high_a - low_b, self._most_trips - 1
        stride = abs(low_a.terms.get(self.counter, 0))
        is_rigid = low_a.terms == high_a.terms == low_b.terms == high_b.terms
        if not (is_rigid and stride and self.inner.isdisjoint(low_a.terms.keys() - {self.counter})):
            return False
        # Trips that are k apart meet if the distance between some two positions of one trip is k strides.
        meetings = range(max(-(-least.offset // stride), -farthest), min(most.offset // stride, farthest) + 1)
        interleaves = self.ranges.equal(a.start, b.start) and a.step == b.step and abs(a.step) > stride * farthest
        return interleaves or not meetings or meetings == range(1)


def _fold_of(op: Op, is_total: list[bool]) -> OpDef | None:
    """Return what an op folds into a total by, given which of its operands are that total. A select folds nothing."""
    if op.definition is ops.SELECT:
        return ops.SELECT if is_total == [False, True, True] else None
    if sum(is_total) != 1 or op.regions:
        return None
    if op.definition in _FOLDS:
        return op.definition
    fold = op.attrs["combine"] if op.definition is ops.SCATTER else _FOLDS_INTO_THE_FIRST.get(op.definition)
    return fold if is_total[0] and fold in _FOLDS else None
