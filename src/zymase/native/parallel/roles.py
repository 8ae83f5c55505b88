"""Finds the loops whose trips can run at the same time, and what becomes of each value that they carry."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from zymase.ir import ops
from zymase.ir.core import INDEX, Block, Extent, Op, OpDef, Type, Value
from zymase.ir.trips import Trips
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


def roles_in(loop: Op, plan: BufferPlan) -> list[Role] | None:
    """Return the role of each carried value, if they all have one."""
    analysis, roles = _Analysis(loop, plan), []
    for slot in range(len(loop.results)):
        if (role := analysis.role(slot)) is None:
            return None
        roles.append(role)
    return roles


class _Analysis(Trips):
    def __init__(self, loop: Op, plan: BufferPlan) -> None:
        super().__init__(loop)
        self.plan = plan

    def role(self, slot: int) -> Role | None:
        arg = self.body.args[1 + slot]
        if (addition := self.body.results[slot].made_by(ops.ADD)) and arg.type == Type(INDEX):
            steps = [x for x in addition.operands if x is not arg]
            if len(steps) == 1 and steps[0] not in self.inner:
                return Stepped(steps[0])
        if arg.type.growable:
            family, terms = self.versions(slot), self._rows_added(self.body, slot)
            is_unread = family and all(op.definition is ops.APPEND for op in self.users_of(family))
            return Appended(terms) if is_unread and terms is not None and self._stays_in_place(slot) else None
        if arg.shape and self._stays_in_place(slot) and self.written_apart(slot, additions_commute=False):
            return Shared()
        # A product could overflow in one order and not in another.
        fold, _ = self.total(slot) or (None, None)
        return Total(fold) if fold and fold is not ops.MUL and scalars.rule_for(fold, arg.dtype) else None

    def _stays_in_place(self, slot: int) -> bool:
        arg = self.body.args[1 + slot]
        return not on_stack(arg.type) and self.plan.yielded_origin(self.body, slot) is arg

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
