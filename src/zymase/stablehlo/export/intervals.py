"""Constant bounds on the elements of integer arrays, and on the lengths of growable ones.

`ir.ranges` knows only scalars, and nothing that a loop carries. Padding also needs to bound the count of a mask, a
counter that a loop steps, and an extent that comes back from a tape.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from zymase.ir import ops
from zymase.ir.core import GROWING, INDEX, Block, Constant, Extent, Op, Type, Value, limits
from zymase.ir.ranges import Ranges, interval_of

_MOST_ROUNDS = 8
_DEEPEST_CONDITION = 8


class Interval(NamedTuple):
    low: int
    high: int

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: Interval) -> Interval:
        products = [a * b for a in self for b in other]
        return Interval(min(products), max(products))

    def within(self, other: tuple[int, int]) -> Interval:
        low = max(self.low, other[0])
        return Interval(low, max(min(self.high, other[1]), low))


_ZERO, _MINUS = Interval(0, 0), Interval(-1, -1)
_ANY_LENGTH = Interval(0, 2**63 - 1)


def _hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs))


class Length(NamedTuple):
    """Stands for the length of a growable array, where the array itself stands for its elements."""

    array: Value


Quantity: TypeAlias = Value | Length
Origins: TypeAlias = list[tuple[Quantity | None, Interval]]
"""A quantity is one of these others, or zero for None, plus a number in the interval beside it."""

_PASSED_ON = {
    **dict.fromkeys((ops.SLICE, ops.BROADCAST, ops.TRANSPOSE, ops.RESHAPE, ops.GATHER), slice(1)),
    **dict.fromkeys((ops.UPDATE, ops.APPEND, ops.PAD, ops.MAX, ops.MIN), slice(2)),
    **dict.fromkeys((ops.SELECT, ops.CONCATENATE), slice(1, None)),
}
"""Each element of the result is an element of one of these operands."""


def _quantities(x: Value) -> list[Quantity]:
    found: list[Quantity] = [x] if x.kind in "biu" else []
    return [*found, Length(x)] if x.type.growable else found


def _widest(quantity: Quantity) -> Interval:
    if isinstance(quantity, Length):
        return _ANY_LENGTH
    if quantity.kind == "b":
        return Interval(0, 1)
    return Interval(int(limits(quantity.dtype).min), int(limits(quantity.dtype).max))


class Intervals:
    """Starts from what the types allow, and narrows that in rounds. What it knows is true after every step."""

    def __init__(self, function: Block) -> None:
        self._ranges = Ranges()
        self._known: dict[Quantity, Interval] = {}
        self._origins: dict[Quantity, list[Origins]] = {}
        self._proven: dict[Value, int] = {}
        for _ in range(_MOST_ROUNDS):
            before = dict(self._known)
            self._visit(function)
            if self._known == before:
                break

    def __getitem__(self, quantity: Quantity | int | None) -> Interval:
        if quantity is None or isinstance(quantity, int):
            return Interval(quantity or 0, quantity or 0)
        if quantity not in self._known:
            data = quantity.data if isinstance(quantity, Constant) and quantity.data.size else None
            self._known[quantity] = _widest(quantity) if data is None else Interval(int(data.min()), int(data.max()))
        return self._known[quantity]

    def _extent(self, extent: Extent) -> Interval:
        return self[extent].within(_ANY_LENGTH)

    def _narrow(self, quantity: Quantity, interval: Interval) -> None:
        """Take an interval that was worked out in unbounded integers, unless the true value may have wrapped."""
        widest = _widest(quantity)
        if isinstance(quantity, Length) or (widest.low <= interval.low and interval.high <= widest.high):
            self._known[quantity] = self[quantity].within(interval)

    def _derive(self, quantity: Quantity, *ways: Origins) -> None:
        self._origins[quantity] = list(ways)
        self._narrow(quantity, _hull(self[source].plus(shift) for source, shift in ways[0]))

    def _visit(self, block: Block) -> None:
        own = set(block.values())
        for op in block.ops:
            if op.definition in ops.LOOPS:
                self._visit_loop(op)
            elif op.definition is ops.IF:
                self._visit_branch(op)
            elif len(op.results) == 1:
                if op.result.kind in "biu":
                    self._visit_integer(op)
                if op.result.type.growable:
                    self._visit_growth(op)
                if op.definition is ops.SLICE:
                    self._fit_window(op, own)

    def _fit_window(self, op: Op, own: set[Value]) -> None:
        """A window lies inside its array. That bounds a size, if the window is read wherever the size exists."""
        x = op.operands[0]
        for span, n in zip(ops.window_of(op), x.shape, strict=True):
            if isinstance(span.size, Value) and span.size in own:
                self._narrow(span.size, Interval(0, self[Length(x) if n == GROWING else n].high))

    def _visit_growth(self, op: Op) -> None:
        made = Length(op.result)
        if op.definition is ops.GROWABLE:
            return self._derive(made, [(None, _ZERO)])
        before, last = Length(op.operands[0]), op.operands[1]
        if op.definition is ops.EXTEND:
            return self._derive(made, [(before, _ZERO), (None, self._extent(last))])
        rows = last.shape[0] if op.definition is ops.APPEND else 0
        added: list[Origins] = [[(rows, self[before])]] if isinstance(rows, Value) else []
        return self._derive(made, [(before, self._extent(rows).within((0, self.most(rows))))], *added)

    def _visit_integer(self, op: Op) -> None:
        result, operands, definition = op.result, op.operands, op.definition
        combine = op.attrs["combine"] if definition is ops.CHECKED else definition
        if definition is ops.SCATTER and not op.attrs["combine"]:
            definition = ops.UPDATE
        if definition in _PASSED_ON:
            self._derive(result, [(x, _ZERO) for x in operands[_PASSED_ON[definition]]])
        elif definition in (ops.GROWABLE, ops.EXTEND):
            self._derive(result, [(None, _ZERO), *((x, _ZERO) for x in operands[: definition is ops.EXTEND])])
        elif definition is ops.LENGTH:
            self._derive(result, [(Length(operands[0]), _ZERO)])
        elif combine is ops.ADD:
            self._derive(result, [(operands[0], self[operands[1]])], [(operands[1], self[operands[0]])])
        elif definition is ops.REDUCE and (among := self._counted(op)):
            self._derive(result, [(None, _ZERO), (among, _ZERO)])
        elif combine is ops.SUB:
            self._derive(result, [(operands[0], self[operands[1]].times(_MINUS))])
        if all(x.kind in "biu" for x in operands) and (found := self._arithmetic(combine, op)):
            self._narrow(result, found)
        if result.type == Type(INDEX):
            self._narrow(
                result,
                Interval(*self._ranges.form(result).span(self.__getitem__)).within(self._ranges.interval(result)),
            )

    def _counted(self, op: Op) -> Value | None:
        """Return the run-time length of a vector, if the op counts some of its elements."""
        (x,) = op.operands
        counts = op.attrs["combine"] is ops.ADD and x.rank == 1 and self[x] == (0, 1) and x.dtype == INDEX
        return x.shape[0] if counts and isinstance(x.shape[0], Value) else None

    def _arithmetic(self, definition: object, op: Op) -> Interval | None:
        operands = [self[x] for x in op.operands]
        if found := interval_of(definition, operands):
            return Interval(*found)
        match definition, operands:
            case ops.CONVERT, [x]:
                return x
            case ops.IOTA, [n]:
                return Interval(0, max(n.high - 1, 0))
            case ops.ARGSORT, _:
                return Interval(0, max(self[op.result.shape[-1]].high - 1, 0))
            case ops.MUL, [a, b]:
                return a.times(b)
            case ops.NEG, [x]:
                return x.times(_MINUS)
            case ops.ABS, [x]:
                return Interval(0, max(-x.low, x.high))
            case ops.FLOOR_DIV, [a, _]:
                return Interval(-max(-a.low, a.high), max(-a.low, a.high))
            case ops.REDUCE, [x]:
                return self._reduced(op, x)
        return None

    def _reduced(self, op: Op, x: Interval) -> Interval | None:
        counts = [self._extent(op.operands[0].shape[axis]) for axis in op.attrs["axes"]]
        count, combine = Interval(*map(math.prod, zip(*counts, strict=True))), op.attrs["combine"]
        if combine in (ops.MAX, ops.MIN):
            return x if count.low else _hull([x, self[int(ops.identity_of(combine, op.result.dtype))]])
        return x.times(count) if combine is ops.ADD else None

    def _visit_branch(self, op: Op) -> None:
        for side in op.regions:
            self._visit(side)
        for values in zip(op.results, *(side.results for side in op.regions), strict=True):
            for result, *sides in zip(*map(_quantities, values), strict=True):
                self._derive(result, [(side, _ZERO) for side in sides])

    def _visit_loop(self, op: Op) -> None:
        body, trips = op.regions[0], self._most_trips(op)
        self._narrow(body.args[0], Interval(0, max(trips - 1, 0)))
        if op.definition is ops.WHILE:
            self._narrow(op.results[-1], Interval(0, trips))
        self._visit(body)
        inner = [quantity for quantity in _defined_in(body) if quantity in self._origins]
        for values in zip(op.operands[1:], body.args[1:], body.results, op.results, strict=False):
            for initial, carried, following, result in zip(*map(_quantities, values), strict=True):
                step, fresh = self._change(inner, carried, following)
                starts: Origins = [(initial, _ZERO), *((None, x) for x in fresh)]
                before_last, drift = (step.times(Interval(0, n)) for n in (max(trips - 1, 0), trips))
                self._narrow(carried, _hull(self[source].plus(x).plus(before_last) for source, x in starts))
                self._derive(result, [(source, x.plus(drift)) for source, x in starts])
                for quantity in (carried, result):
                    self._narrow(quantity, _hull([self[initial], self[following]]))

    def _most_trips(self, loop: Op) -> int:
        """A `while` also ends once its counter has broken a comparison that its condition needs."""
        body, most = loop.regions[0], self._extent(loop.operands[0]).high
        for condition in _implied(body.results[0]) or () if loop.definition is ops.WHILE else ():
            if (op := condition.made_by(ops.LT, ops.LE)) and op.operands[0].type == Type(INDEX):
                slack = self._ranges.form(op.operands[1]) - self._ranges.form(op.operands[0])
                if (rate := -slack.terms.get(body.args[0], 0)) > 0:
                    rest = slack + self._ranges.form(body.args[0]) * rate - (op.definition is ops.LT)
                    most = min(most, max(rest.span(self.__getitem__)[1] // rate + 2, 1))
        return most

    def _change(self, inner: list[Quantity], carried: Quantity, following: Quantity) -> tuple[Interval, list[Interval]]:
        """Return what one trip may add to a carried quantity, and the intervals of what it may put in its place."""
        moved: dict[Quantity | None, tuple[Interval, list[Interval]]] = {carried: (_ZERO, [])}
        for quantity in inner:
            for way in self._origins[quantity]:
                if steps := [moved[source][0].plus(shift) for source, shift in way if source in moved]:
                    fresh = [
                        x.plus(shift) for source, shift in way for x in (moved.get(source) or (0, [self[source]]))[1]
                    ]
                    moved[quantity] = _hull(steps), [_hull(fresh)] if fresh else []
                    break
        return moved.get(following) or (_ZERO, [self[following]])

    def most(self, extent: Extent) -> int:
        """Return the least bound on an extent that can be proved. Proofs also see through `min(i + 4, n) - i`."""
        high = self._extent(extent).high
        if isinstance(extent, int):
            return high
        if extent not in self._proven:
            low, top = 0, max(self._ranges.interval(extent)[1], 0)
            # Most intervals are tight, and one failed proof shows that.
            while low < top and self._ranges.at_most(extent, top - 1):
                middle = (low + top - 1) // 2
                low, top = (low, middle) if self._ranges.at_most(extent, middle) else (middle + 1, top - 1)
            self._proven[extent] = top
        return min(high, self._proven[extent])


def _defined_in(block: Block) -> Iterator[Quantity]:
    """Yield the quantities that one run of a block computes once at most."""
    for op in block.ops:
        for side in op.regions if op.definition is ops.IF else ():
            yield from _defined_in(side)
        for result in op.results:
            yield from _quantities(result)


def _implied(condition: Value, depth: int = 0) -> set[Value] | None:
    """Return booleans that are true whenever this one is, or None if it never is."""
    if depth == _DEEPEST_CONDITION:
        return {condition}
    if op := condition.made_by(ops.AND, ops.OR):
        cases = [list(op.operands)] if op.definition is ops.AND else [[x] for x in op.operands]
    elif op := condition.made_by(ops.IF, ops.SELECT):
        then, otherwise = [side.results[op.results.index(condition)] for side in op.regions] or op.operands[1:]
        cases = [[op.operands[0], then], *[[otherwise]] * (otherwise is not op.operands[0])]
    else:
        return None if isinstance(condition, Constant) and not condition.data else {condition}
    possible = []
    for parts in ([_implied(x, depth + 1) for x in case] for case in cases):
        known = set[Value]().union(*filter(None, parts))
        if None not in parts and not any((op := x.made_by(ops.NOT)) and op.operands[0] in known for x in known):
            possible.append(known)
    return set.intersection(*possible) if possible else None
