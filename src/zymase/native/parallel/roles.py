"""Finds the loops whose trips can run in any order, and what becomes of each value that they carry."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from zymase.ir import ops
from zymase.ir.analysis import flows, reachable, steering
from zymase.ir.core import INDEX, Block, Extent, Op, OpDef, Type, Value
from zymase.ir.ranges import Affine, Ranges
from zymase.native import scalars
from zymase.native.plan.buffers import BufferPlan
from zymase.native.plan.storage import on_stack


class Shared(NamedTuple):
    """An array of which no trip touches an element that another writes."""


class Total(NamedTuple):
    """A value that trips only `combine` others into."""

    combine: OpDef


class Appended(NamedTuple):
    """A growable array that every trip adds as many rows to: the sum of the product of each of these `terms`."""

    terms: list[tuple[Extent, ...]]


class Stepped(NamedTuple):
    """An integer, such as the cursor of a tape, to which every trip adds the same `step`."""

    step: Value


Role: TypeAlias = Shared | Total | Appended | Stepped

_COMBINES: dict[OpDef, OpDef] = {ops.SUB: ops.ADD, ops.ACCUMULATE: ops.ADD}
_SYMMETRIC = (ops.ADD, ops.MAX, ops.MIN, ops.AND, ops.OR)


def roles_in(loop: Op, plan: BufferPlan) -> list[Role] | None:
    """Return the role of each carried value, if they all have one."""
    analysis, roles = _Analysis(loop, plan), []
    for slot in range(len(loop.results)):
        if (role := analysis.role(slot)) is None:
            return None
        roles.append(role)
    return roles


class _Analysis:
    def __init__(self, loop: Op, plan: BufferPlan) -> None:
        self.body, self.plan, self.ranges = loop.regions[0], plan, Ranges()
        self.inner: set[Extent] = set(self.body.values())
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self.targets: dict[Value, list[Value]] = defaultdict(list)
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        for op in self.body.walk():
            self.inner.update(x for region in op.regions for x in region.values())
            for operand in steering(op):
                self.users[operand].append(op)
            for source, target in flows(op) if op.regions else ():
                self.targets[source].append(target)
                self.sources[target].append(source)

    def role(self, slot: int) -> Role | None:
        arg = self.body.args[1 + slot]
        if (addition := self.body.results[slot].made_by(ops.ADD)) and arg.type == Type(INDEX):
            steps = [x for x in addition.operands if x is not arg]
            if len(steps) == 1 and steps[0] not in self.inner:
                return Stepped(steps[0])
        if arg.type.growable:
            family, terms = self._family(slot, ops.WRITES), self._rows_added(self.body, slot)
            is_unread = family and all(op.definition is ops.APPEND for x in family for op in self.users[x])
            return Appended(terms) if is_unread and terms is not None and self._stays_in_place(slot) else None
        family = self._family(slot, ops.WRITES) if arg.shape and self._stays_in_place(slot) else None
        if family and self._is_written_apart(family):
            return Shared()
        family = self._family(slot, None)
        return self._total(family) if family else None

    def _stays_in_place(self, slot: int) -> bool:
        arg = self.body.args[1 + slot]
        return not on_stack(arg.type) and self.plan.yielded_origin(self.body, slot) is arg

    def _family(self, slot: int, through: frozenset[OpDef] | None) -> set[Value] | None:
        """Return the later values of a carried one, if they join no others and only the last is carried on."""

        def following(value: Value) -> list[Value]:
            steps = self.users[value]
            if through is not None:
                steps = [op for op in steps if op.definition in through and op.operands[0] is value]
            return [*(x for op in steps for x in op.results), *self.targets[value]]

        family = reachable([self.body.args[1 + slot]], following)
        is_closed = all(family.issuperset(self.sources[x]) for x in family)
        return family if is_closed and [k for k, x in enumerate(self.body.results) if x in family] == [slot] else None

    # Totals

    def _total(self, family: set[Value]) -> Total | None:
        steps = {op for x in family for op in self.users[x]}
        combines = {_combine_of(op, [x in family for x in op.operands]) for op in steps} - {ops.SELECT}
        if len(combines) != 1 or (combine := combines.pop()) is None:
            return None
        return Total(combine) if scalars.rule_for(combine, next(iter(family)).dtype) else None

    # Growable arrays

    def _rows_added(self, block: Block, slot: int) -> list[tuple[Extent, ...]] | None:
        value, terms = block.results[slot], list[tuple[Extent, ...]]()
        while value is not block.args[1 + slot]:
            if op := value.made_by(ops.APPEND):
                terms.append(op.operands[1].shape[:1])
                value = op.operands[0]
                continue
            if not (op := value.made_by(ops.FOR)):
                return None
            inner_slot = op.results.index(value)
            if (each_trip := self._rows_added(op.regions[0], inner_slot)) is None:
                return None
            terms += ((op.operands[0], *term) for term in each_trip)
            value = op.operands[1 + inner_slot]
        return terms if all(map(self.inner.isdisjoint, terms)) else None

    # Shared arrays

    def _is_written_apart(self, family: set[Value]) -> bool:
        accesses = {op for x in family for op in self.users[x]}
        for op in accesses:
            if op.definition not in (ops.SLICE, ops.UPDATE, ops.ACCUMULATE) or not family.isdisjoint(op.operands[1:]):
                return False
        writes = [ops.window_of(op) for op in accesses if op.definition is not ops.SLICE]
        reads = [ops.window_of(op) for op in accesses if op.definition is ops.SLICE]
        reads = [read for read in reads if not all(self._never_meets(read, write) for write in writes)]
        return any(map(self._keep_to_a_slab, zip(*writes, *reads, strict=True)))

    def _never_meets(self, read: ops.Window, write: ops.Window) -> bool:
        """A span that is the same on every trip can be compared with that of any other trip."""
        steady = [(a, b) for a, b in zip(read, write, strict=True) if self.inner.isdisjoint(a[:2])]
        return any(self.ranges.disjoint((a,), (b,)) for a, b in steady)

    def _keep_to_a_slab(self, spans: Sequence[ops.Span]) -> bool:
        """Tell whether spans along one axis all lie in a stretch that moves by its own width with each trip."""
        counter, at_most = self.body.args[0], self.ranges.at_most
        ends = list(map(self.ranges.span_ends, spans))

        def holds_all(start: Affine) -> bool:
            start = Affine(start.offset, {x: k for x, k in start.terms.items() if x is counter or x not in self.inner})
            width = abs(start.terms.get(counter, 0))
            # An inner counter that runs backwards starts from the far end.
            starts = (start, start - (width - 1)) if width else ()
            return any(all(at_most(s, low) and at_most(high, s + width, 1) for low, high in ends) for s in starts)

        return any(holds_all(low) for low, _ in ends)


def _combine_of(op: Op, is_total: list[bool]) -> OpDef | None:
    """Return what an op combines a running total by, given which of its operands are that total."""
    if op.definition is ops.SELECT:
        return ops.SELECT if is_total == [False, True, True] else None
    if sum(is_total) != 1 or op.regions:
        return None
    if op.definition in _SYMMETRIC:
        return op.definition
    combine = op.attrs["combine"] if op.definition is ops.SCATTER else _COMBINES.get(op.definition)
    return combine if is_total[0] and combine in _SYMMETRIC else None
