"""The arithmetic of checkpointing: how many checkpoints, how long a segment, and where the next checkpoint goes.

It is all emitted as IR, so that the code does not depend on the count of trips. Constants fold.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zymase.derive.checkpointing.budget import Budget
from zymase.derive.saving.footprint import Sizes
from zymase.ir import build, ops
from zymase.ir.build import add, maximum, minimum, mul, sub
from zymase.ir.core import INDEX, Extent, Type, Value, as_extent, as_value, constant

_SHORTEST_TAPE = 2**16  # In bytes. With less, scheduling a segment would cost as much as running it.
_FEWEST_IN_DOUBT = 8
_FEWEST_BY_DEFAULT = 4


class Layout(NamedTuple):
    """Room for `depth` states, the first included, and for the tape of `length` trips, or at most of `longest`."""

    depth: Extent
    length: Extent
    longest: Extent


@dataclass(frozen=True)
class Allowance:
    """One loop's part of a budget: the `tape` of one trip, and an equal share of what all the `sharers` do not `need`.

    A checkpoint holds the `state`. `expected` stands for the count of trips where that cannot be used: before a
    `while` has run, and under a static budget.
    """

    budget: Budget
    need: int
    sharers: int
    state: Sequence[Type]
    tape: Sequence[Type]
    expected: int
    sizes: Sizes

    def require(self, at_hand: Callable[[Value], Value | None]) -> Extent:
        """Emit a check that the tape of one trip fits, and return its size."""
        tape = self.sizes.emit_bytes(self.tape, (lambda _: None) if self.budget.static else at_hand)
        planned = self.sizes.most_bytes(self.tape)
        self.budget.require(build.total(self.need, (self.sharers, tape), (-self.sharers, planned)))
        return tape

    def layout(self, trips: Value | None, at_hand: Callable[[Value], Value | None]) -> Layout:
        """Use no more than it takes to recompute each trip once. Failing that, give checkpoints half of the room.

        A quarter of the room is left for the allocator, which rounds sizes up and doubles arrays that grow.
        """
        budget, planned = self.budget, self.sizes.most_bytes(self.tape)
        if budget.static:
            trips, at_hand = None, lambda _: None
        state, tape = self.sizes.emit_bytes(self.state, at_hand), self.require(at_hand)
        room = planned + max(budget.usable - self.need, 0) // self.sharers
        count, tape = maximum(trips or self.expected, 1), maximum(tape, 1)
        most = maximum(_floor(sub(room, tape), mul(state, 2)), 0 if budget.strict else _FEWEST_BY_DEFAULT)
        longest = maximum(_floor(sub(room * 3 // 4, mul(most, state)), tape), 1)
        shortest = maximum(ceiling(count, add(most, 1)), _floor(_SHORTEST_TAPE, tape))
        length = maximum(minimum(minimum(maximum(_leanest(count, state, tape), shortest), longest), count), 1)
        wanted = maximum(sub(ceiling(count, length), 1), 0 if trips else _FEWEST_IN_DOUBT)
        return Layout(*map(as_extent, (add(minimum(wanted, most), 1), length, length if budget.static else longest)))


def _leanest(trips: Extent, state: Extent, tape: Extent) -> Value:
    """Return the length for which one checkpoint a segment, and the tape of one segment, take the least."""
    trips, state, tape = (build.convert(as_value(x), np.float64) for x in (trips, state, tape))
    return build.convert(build.sqrt(build.div(mul(trips, state), tape)), INDEX)


def _floor(a: Extent, b: Extent) -> Value:
    return build.emit(ops.FLOOR_DIV, a, b)


def ceiling(a: Extent, b: Extent) -> Value:
    return _floor(add(a, sub(b, 1)), b)


def binomial_advance(segments: Value, checkpoints: Value) -> Value:
    """Return how many of two or more segments to run before the next checkpoint, so as to run the fewest in all.

    `checkpoints` counts the one at their start. With s of them, and no segment run more than r times before it is
    taped, C(s + r, r) segments can be reversed (Griewank, 1992).
    """

    def repeat_once_more(counter: Value, _: Value, reach: Value, __: Value) -> list[Value]:
        repeats = add(counter, 2)
        further = _floor(mul(reach, add(checkpoints, repeats)), repeats)
        return [build.lt(further, segments), further, reach]

    once = add(checkpoints, 1)
    start = [build.lt(once, segments), once, constant(1, INDEX)]
    _, _, before, more = build.loop(ops.NO_LIMIT, start, repeat_once_more, ops.WHILE)
    with_one_fewer = _floor(mul(before, checkpoints), add(checkpoints, more))
    return minimum(before, sub(segments, with_one_fewer))
