"""Runs several iterations of a loop's body at once, with one more axis, the last, for the lanes.

A value is *uniform* if every lane has the same, *affine* if it is an integer that moves by a constant from
lane to lane, and otherwise *wide*. A *shared* array is one that all lanes write, each in its own part.
"""

from __future__ import annotations

from collections.abc import Sequence

from zymase.ir import build, ops
from zymase.ir.analysis import previous_version
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import INDEX, Block, Effect, Extent, Op, Type, Value, as_value
from zymase.ir.ops import Span, Window
from zymase.ir.ranges import Ranges
from zymase.ir.trips import WINDOWED

_MOST_MASKED_TRIPS = 8


class NotInLanes(Exception):
    """The body has an op that cannot run in lanes."""


class Lanes(Copier):
    """For an affine value, `new` holds its value in the first lane."""

    def __init__(self, counter: Value, count: Extent, varying: set[Value], shared: set[Value]) -> None:
        super().__init__()
        self.counter, self.count, self.varying, self.shared = counter, count, varying, shared
        self._ranges = Ranges()
        self._mask: Value | None = None  # The lanes that take the branch being copied.

    def wide(self, old: Value) -> Value:
        new, stride = self[old], self._stride(old)
        if stride is None:
            return new
        spread = build.broadcast(new, (*new.shape, self.count), range(new.rank))
        return build.add(spread, build.mul(build.iota((self.count,)), stride)) if stride else spread

    def _stride(self, old: Value) -> int | None:
        """Return how far a value moves from one lane to the next, unless it is wide."""
        if old not in self.varying:
            return 0
        terms = self._ranges.form(old).terms if old.type == Type(INDEX) else {old: 1}
        return terms.get(self.counter, 0) if self.varying.isdisjoint(terms.keys() - {self.counter}) else None

    def _as(self, like: Value, old: Value) -> Value:
        return self.wide(old) if like in self.varying else self[old]

    def copy_op(self, op: Op) -> None:
        if any(n in self.varying for value in op.results for n in value.type.run_time_extents):
            raise NotInLanes
        if op.regions:
            self.bind(op.results, self._branch(op) if op.definition is ops.IF else self._loop(op))
        elif op.definition is ops.CHECK and (self._mask or not self.varying.isdisjoint(op.operands)):
            self._check(op)
        elif self.varying.isdisjoint(op.operands) and not (op.operands and op.operands[0] in self.shared):
            super().copy_op(op)
        elif len(op.results) != 1 or op.result.type.growable:
            raise NotInLanes
        elif op.result in self.varying and self._stride(op.result) is not None:
            self.new[op.result] = as_value(self._first_lane(op.result))
        else:
            self.new[op.result] = self._in_lanes(op)

    def _check(self, op: Op) -> None:
        """Only if some lane fails is the first such lane looked for."""
        holds, *shown = map(self.wide, op.operands)
        holds = build.either(holds, build.invert(self._mask)) if self._mask else holds

        def each_lane(lane: Value) -> list[Value]:
            current().emit(ops.CHECK, [build.read(x, (Span(lane),)) for x in (holds, *shown)], op.attrs)
            return []

        if shown:
            build.branch(build.reduce(ops.AND, holds), list, lambda: build.loop(self.count, [], each_lane))
        else:
            build.check(holds, op.attrs["failure"])

    def _first_lane(self, old: Value) -> Extent:
        form = self._ranges.form(old)
        return build.total(form.offset, *((factor, self[atom]) for atom, factor in form.terms.items()))

    def _in_lanes(self, op: Op) -> Value:
        x, last = op.operands[0], op.result.rank
        if isinstance(op.definition, ops.Elementwise) or op.definition is ops.REDUCE:
            return build.emit(op.definition, *map(self.wide, op.operands), **op.attrs)
        shape = (*self.shape(op.result.shape), self.count)
        match op.definition:
            case ops.BROADCAST:
                return build.broadcast(self.wide(x), shape, (*op.attrs["axes"], last))
            case ops.TRANSPOSE:
                return build.transpose(self.wide(x), (*op.attrs["order"], last))
            case ops.RESHAPE if x not in self.shared:
                return build.reshape(self.wide(x), shape)
            case ops.CONCATENATE:
                return build.emit(ops.CONCATENATE, self[x], *map(self.wide, op.operands[1:]), **op.attrs)
            case ops.DOT:
                return self._dot(op)
            case ops.SLICE:
                return self._read(op)
            case ops.UPDATE | ops.ACCUMULATE:
                return self._write(op)
        raise NotInLanes

    def _dot(self, op: Op) -> Value:
        """The lanes are a free axis of one operand, or else pair those of both."""
        (a, b), batch, contract = op.operands, op.attrs["batch"], op.attrs["contract"]
        if not self.shared.isdisjoint(op.operands):
            raise NotInLanes
        if a in self.varying and b in self.varying:
            product = build.dot(self.wide(a), self.wide(b), contract, ((a.rank, *batch[0]), (b.rank, *batch[1])))
            return build.move_axis(product, 0, -1)
        product = build.dot(self._as(a, a), self._as(b, b), contract, batch)
        return build.move_axis(product, a.rank - len(contract[0]), -1) if a in self.varying else product

    def _window(self, op: Op) -> tuple[Window, int | None]:
        """Return the window that all lanes cover, and which of its kept axes runs along them, if any does."""
        window, lane_axis = list[Span](), None
        for span in ops.window_of(op):
            stride = self._stride(span.start) if isinstance(span.start, Value) else 0
            if stride is None or (stride and (span.step or lane_axis is not None)):
                raise NotInLanes
            if stride:
                lane_axis = len(ops.window_shape(tuple(window)))
            span = span.renamed(self.shape)
            window.append(Span(span.start, self.count, stride) if stride else span)
        return tuple(window), lane_axis

    def _read(self, op: Op) -> Value:
        x, (window, lane_axis) = op.operands[0], self._window(op)
        if x in self.shared and lane_axis is None:
            return build.read(self[x], window)
        if (x in self.varying) == (lane_axis is not None):
            raise NotInLanes
        if lane_axis is None:
            return build.read(self[x], (*window, Span(0, self.count, 1)))
        return build.move_axis(build.read(self[x], window), lane_axis, -1)

    def _write(self, op: Op) -> Value:
        adds = op.definition is ops.ACCUMULATE
        write = build.accumulate if adds else build.update
        x, part, (window, lane_axis) = op.operands[0], self.wide(op.operands[1]), self._window(op)
        if self._mask:
            if part.rank > 1 or (not adds and lane_axis is None):
                raise NotInLanes
            idle = ops.neutral_of(ops.ADD, part.dtype) if adds else build.read(self[x], window)
            part = build.select(self._mask, part, idle)
        if x not in self.shared and lane_axis is None:
            return write(self.wide(x), part, (*window, Span(0, self.count, 1)))
        if x in self.shared and lane_axis is not None:
            return write(self[x], build.move_axis(part, -1, lane_axis), window)
        if x in self.shared and adds:
            return write(self[x], build.reduce(ops.ADD, part, [part.rank - 1]), window)
        raise NotInLanes

    def _region(self, block: Block, args: Sequence[Value], like: Sequence[Value]) -> list[Value]:
        self.copy_block(block, args)
        return list(map(self._as, like, block.results))

    def _require_maskable(self, op: Op) -> None:
        """Lanes that should not run a region run it too, so it must be short and harmless, and on scalars alone.

        A branch may also check, and write into shared arrays, since both can be done under its mask.
        """
        inner, in_branch = [each for region in op.regions for each in region.walk()], op.definition is ops.IF
        arrays = {value for each in (op, *inner) for value in each.results if value.shape}
        if not (self.shared.issuperset(arrays) if in_branch else not arrays):
            raise NotInLanes
        for each in inner:
            if each.definition in WINDOWED:
                is_harmless = self._ranges.inside(ops.window_of(each), each.operands[0].shape)
            elif each.definition is ops.FOR:
                is_harmless = self._ranges.interval(each.operands[0])[1] <= _MOST_MASKED_TRIPS
            else:
                is_harmless = each.definition.effect is Effect.NONE or (in_branch and each.definition is ops.CHECK)
            if not is_harmless:
                raise NotInLanes

    def _branch(self, op: Op) -> Sequence[Value]:
        condition = op.operands[0]
        if condition not in self.varying:
            sides = (lambda side=side: self._region(side, (), op.results) for side in op.regions)
            return build.branch(self[condition], *sides)
        self._require_maskable(op)
        outer, holds, results = self._mask, self[condition], list[list[Value]]()
        firsts = {slot: previous_version(x) for slot, x in enumerate(op.results) if x.shape}
        before = {x: self[x] for x in firsts.values() if x}
        if len(before) < len(firsts):
            raise NotInLanes
        for side, mask in zip(op.regions, (holds, build.invert(holds)), strict=True):
            self._mask = build.both(outer, mask) if outer else mask
            results.append(self._region(side, (), op.results))
            # The other lanes go on from the arrays as these have left them.
            self.new.update((first, results[-1][slot]) for slot, first in firsts.items() if first)
        self._mask = outer
        self.new.update(before)
        return [b if x.shape else build.select(holds, a, b) for x, a, b in zip(op.results, *results, strict=True)]

    def _loop(self, op: Op) -> Sequence[Value]:
        body, (limit, *initial) = op.regions[0], op.operands
        carried = body.args[1:]
        if limit in self.varying:
            raise NotInLanes
        start = list(map(self._as, carried, initial))
        if op.definition is ops.FOR or carried[0] not in self.varying:
            return build.loop(self[limit], start, lambda *args: self._region(body, args, carried), op.definition)
        self._require_maskable(op)

        def step(counter: Value, _: Value, trips: Value, *state: Value) -> list[Value]:
            following = self._region(body, [counter, *state], carried)
            kept = [build.select(state[0], new, old) for new, old in zip(following, state, strict=True)]
            return [build.reduce(ops.OR, kept[0]), build.add(trips, build.convert(state[0], INDEX)), *kept]

        entry = [build.reduce(ops.OR, start[0]), build.zeros(Type(INDEX, (self.count,))), *start]
        _, trips, *state, _ = build.loop(self[limit], entry, step, ops.WHILE)
        return [*state, trips]
