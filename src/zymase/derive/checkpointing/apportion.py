"""Chooses the loops to checkpoint so that the tapes fit a budget, and shares the budget among them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from zymase.derive.checkpointing.budget import Budget
from zymase.derive.checkpointing.schedule import Allowance
from zymase.derive.saving.footprint import Sizes, entries, tapes_of_block, tapes_of_op
from zymase.derive.saving.planner import Planner
from zymase.derive.saving.plans import BlockPlan, OpPlan
from zymase.errors import located
from zymase.ir import ops
from zymase.ir.core import Block, Op, Value

_EXPECTED_TRIPS, _EXPECTED_INNER_TRIPS = 1024, 128
_EXPECTED_LONG_TRIPS = 2**14  # Who sets a budget has a long run in mind, and static code cannot adapt to it.
_NEGLIGIBLE = 1 / 32


class Draft:
    """A plan for a jvp in which the `replayed` loops are checkpointed, and the memory that it needs."""

    def __init__(self, jvp: Block, linear: set[Value], replayed: frozenset[Op] = frozenset()) -> None:
        self.jvp, self.linear, self.replayed, self.sizes = jvp, linear, replayed, Sizes()
        self.plan = Planner(jvp, linear, replayed).plan()
        self.replays = dict(self.plan.replays())

    @cached_property
    def parts(self) -> list[tuple[Op, int]]:
        """The tapes that are full at one time, by their outermost loops. A checkpointed loop tapes one trip."""
        trips = {loop: replay.segment.regions[0] for loop, replay in self.replays.items()}
        tapes = [(loop, entries(trip)) for loop, trip in trips.items()]
        tapes += ((op, tapes_of_op(op, plan)) for block in (self.plan, *trips.values()) for op, plan in _outer(block))
        return [(op, self.sizes.most_bytes(types)) for op, types in tapes]

    @property
    def need(self) -> int:
        return sum(size for _, size in self.parts)

    def open_ended(self, *, static: bool) -> set[Op]:
        """Return the innermost loops whose tapes have no bound, but would have if they were checkpointed."""

        def is_open(loop: Op, plan: OpPlan, *, is_outermost: bool) -> bool:
            tapes, start = tapes_of_op(loop, plan), loop.regions[0].args[0].serial
            # The size of an entry may be unknown now, and yet be known when the loop starts.
            given = (n for type in tapes for n in type.run_time_extents if n.serial < start)
            extents = (loop.operands[0], *(given if is_outermost and not static else ()))
            return bool(tapes) and not all(map(self.sizes.is_bounded, extents))

        def search(block: BlockPlan, *, is_outermost: bool) -> Iterator[Op]:
            for replay in block.replayed.values():
                yield from search(replay.segment.regions[0], is_outermost=False)
            for op, plan in block.nested.items():
                is_loop = op.definition in ops.LOOPS
                inner = [x for side in plan.regions for x in search(side, is_outermost=is_outermost and not is_loop)]
                yield from inner or ([op] if is_loop and is_open(op, plan, is_outermost=is_outermost) else [])

        return set(search(self.plan, is_outermost=True))

    def _largest(self) -> set[Op]:
        loops = [(op, size) for op, size in self.parts if op.definition in ops.LOOPS and op not in self.replayed]
        if sum(size for _, size in loops) <= self.need * _NEGLIGIBLE:
            return set()
        return {op for op, size in loops if 2 * size > max(size for _, size in loops)}

    def _bounded_drafts(self, *, static: bool) -> Iterator[Draft]:
        """Yield plans whose tapes are all bounded, with more and more loops checkpointed."""
        draft = self
        while True:
            if not (more := draft.open_ended(static=static)):
                yield draft
                if not (more := draft._largest()):
                    return
            draft = Draft(self.jvp, self.linear, draft.replayed | more)

    def within(self, budget: Budget) -> Draft:
        """Return the plan to use, which needs more than the budget only if they all do."""
        return _first_to_fit(self._bounded_drafts(static=budget.static), budget.usable)

    def allowances(self, budget: Budget) -> dict[Op, Allowance]:
        if budget.strict and self.need > budget.usable:
            culprit, _ = max(self.parts, key=lambda part: part[1])
            raise located(budget.refusal(self.need), culprit.position)
        return {loop: self._allowance(loop, budget) for loop in self.replays}

    def _allowance(self, loop: Op, budget: Budget) -> Allowance:
        replay, limit = self.replays[loop], loop.operands[0]
        outermost = _EXPECTED_LONG_TRIPS if budget.static and budget.strict else _EXPECTED_TRIPS
        expected = outermost if loop in self.plan.replayed else _EXPECTED_INNER_TRIPS
        if self.sizes.is_bounded(limit):
            expected = self.sizes.bound(limit) if loop.definition is ops.FOR else min(self.sizes.bound(limit), expected)
        state = [limit.type, *(loop.results[slot].type for slot in replay.slots)]
        tape = tapes_of_block(replay.segment.regions[0])
        return Allowance(budget, self.need, len(self.replays), state, tape, expected, self.sizes)


def _outer(block: BlockPlan) -> Iterator[tuple[Op, OpPlan]]:
    """Yield the taped loops that no other in the block encloses, and each branch on the way without its loops."""
    for op, plan in block.nested.items():
        if op.definition in ops.LOOPS:
            yield op, plan
            continue
        yield op, OpPlan([BlockPlan(side.saved, side.undone) for side in plan.regions])
        for side in plan.regions:
            yield from _outer(side)


def _first_to_fit(drafts: Iterable[Draft], size: int) -> Draft:
    """Take the first that leaves room for checkpoints, or else the first that is nearly as small as any."""
    seen = []
    for draft in drafts:
        if draft.need <= size // (4 if draft.replays else 1):
            return draft
        seen.append(draft)
    least = min(draft.need for draft in seen)
    return next(draft for draft in seen if draft.need <= max(min(2 * least, size), least))
