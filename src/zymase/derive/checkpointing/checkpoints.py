"""Reverses a loop one segment at a time, from a stack of the states that it passed through.

A state here is the number of a trip, then what the loop carries into that trip. All that the schedules carry
has a fixed shape, unless the loop's own state grows, and a tape lives only as long as its segment. So they can be
differentiated, batched and exported as any other loop can.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from zymase.derive.checkpointing.schedule import Layout, binomial_advance, ceiling
from zymase.ir import build, ops
from zymase.ir.core import INDEX, Extent, Type, Value, as_extent, as_value, constant
from zymase.ir.ops import Span

Advance: TypeAlias = Callable[[Value, Value, Sequence[Value]], Sequence[Value]]
"""Runs `count` trips, from the trip `first` and what is carried into it. Gives what the loop would give."""

_ZERO = constant(0, INDEX)


@dataclass(frozen=True)
class Stack:
    """Each part of a state has an array of `depth` rows. A growable part has its rows end to end, and their offsets."""

    depth: Extent
    arrays: Sequence[Value]

    @classmethod
    def like(cls, state: Sequence[Value], depth: Extent) -> Stack:
        types: list[Type] = []
        for x in state:
            offsets = Type(INDEX, (build.total(depth, 1),))
            types += [x.type, offsets] if x.type.growable else [Type(x.dtype, (depth, *x.shape))]
        return cls(depth, [build.zeros(type) for type in types])

    def save(self, level: Value, state: Sequence[Value]) -> Stack:
        stored, arrays = iter(self.arrays), list[Value]()
        for x, array in zip(state, stored, strict=False):
            if x.type.growable:
                offsets, rows = next(stored), build.contents(x)
                span = Span(build.read(offsets, (Span(level),)), rows.shape[0], 1)
                end = build.add(span.start, span.size)
                arrays.append(build.update(build.emit(ops.EXTEND, array, end), rows, build.along(x.shape, 0, span)))
                arrays.append(build.update(offsets, end, (Span(build.add(level, 1)),)))
            else:
                arrays.append(build.update(array, x, build.along(array.shape, 0, Span(level))))
        return replace(self, arrays=arrays)

    def load(self, level: Value) -> list[Value]:
        stored, state = iter(self.arrays), list[Value]()
        for array in stored:
            if array.type.growable:
                offsets = next(stored)
                start, end = (build.read(offsets, (Span(build.add(level, k)),)) for k in (0, 1))
                span = Span(start, build.maximum(build.sub(end, start), 0), 1)
                state.append(build.growable(build.read(array, build.along(array.shape, 0, span))))
            else:
                state.append(build.read(array, build.along(array.shape, 0, Span(level))))
        return state


class Trail(NamedTuple):
    """What a forward run leaves: a stack of which `height` levels are filled, and the `length` of a segment."""

    stack: Stack
    height: Value
    length: Extent


def start_of(carried: Sequence[Value], trips: Value, layout: Layout) -> Trail:
    """Return the trail of a run that kept only its first state."""
    state = [_ZERO, *carried]
    stack = Stack.like(state, layout.depth).save(_ZERO, state)
    return Trail(stack, build.convert(build.lt(0, trips), INDEX), layout.length)


def _pick(carried: Sequence[Value], slots: Sequence[int]) -> list[Value]:
    return [carried[k] for k in slots]


def _descend(
    trail: Trail, state: Sequence[Value], slots: Sequence[int], end: Value, advance: Advance, *, to_the_end: bool
) -> tuple[Trail, Sequence[Value]]:
    """Run from `state` to the start of the last segment before `end`, or to the end, and save each state on the way.

    Segments are counted back from the end, so the first to be taped is a whole one and sizes the tapes.
    """
    stop, count = end if to_the_end else build.sub(end, trail.length), len(state)

    def step(_: Value, __: Value, height: Value, first: Value, *rest: Value) -> list[Value]:
        carried, stack = rest[: count - 1], replace(trail.stack, arrays=rest[count - 1 :])
        stack = stack.save(height, [first, *_pick(carried, slots)])
        segments, room = ceiling(build.sub(end, first), trail.length), build.sub(stack.depth, height)
        if to_the_end:
            is_last = build.le(build.minimum(segments, room), 1)
            ahead = build.select(is_last, segments, binomial_advance(build.select(is_last, 2, segments), room))
        else:
            ahead = binomial_advance(segments, room)
        target = build.sub(end, build.mul(build.sub(segments, ahead), trail.length))
        moved = advance(first, build.sub(target, first), carried)
        return [build.lt(target, stop), build.add(height, 1), target, *moved, *stack.arrays]

    initial = [build.lt(state[0], stop), trail.height, *state, *trail.stack.arrays]
    _, height, *rest, _ = build.loop(ops.NO_LIMIT, initial, step, ops.WHILE)
    return Trail(replace(trail.stack, arrays=rest[count:]), height, trail.length), rest[:count]


def run_counted(
    carried: Sequence[Value], slots: Sequence[int], trips: Value, layout: Layout, advance: Advance
) -> tuple[Trail, Sequence[Value]]:
    """Run a `for`, and keep the carried values at `slots` where the binomial schedule wants them."""
    empty = Trail(Stack.like([_ZERO, *_pick(carried, slots)], layout.depth), _ZERO, layout.length)
    trail, (_, *results) = _descend(empty, [_ZERO, *carried], slots, trips, advance, to_the_end=True)
    return trail, results


def run_online(
    carried: Sequence[Value], slots: Sequence[int], limit: Value, layout: Layout, advance: Advance
) -> tuple[Trail, Sequence[Value]]:
    """Run a `while`, and keep the carried values at `slots` at even strides, in half of the stack.

    When that half is full, every other checkpoint goes and the stride doubles. The other half is for the way back.
    """
    count, empty = len(carried), Stack.like([_ZERO, *_pick(carried, slots)], layout.depth)
    survivors = build.emit(ops.FLOOR_DIV, layout.depth, 4)
    first_stride = build.select(build.lt(0, survivors), as_value(layout.length), ops.NO_LIMIT)

    def step(_: Value, __: Value, height: Value, stride: Value, first: Value, *rest: Value) -> list[Value]:
        def move(level: Value, *arrays: Value) -> Sequence[Value]:
            stack = replace(empty, arrays=arrays)
            return stack.save(level, stack.load(build.mul(level, 2))).arrays

        is_full = build.eq(height, build.maximum(build.mul(survivors, 2), 1))
        stack = replace(empty, arrays=build.loop(build.select(is_full, survivors, 0), rest[count:], move))
        height, stride = build.select(is_full, survivors, height), build.select(is_full, build.mul(stride, 2), stride)
        stack = stack.save(height, [first, *_pick(rest, slots)])
        *moved, made = advance(first, stride, rest[:count])
        reached = build.add(first, made)
        goes_on = build.both(moved[0], build.lt(reached, limit))
        return [goes_on, build.add(height, 1), stride, reached, *moved, *stack.arrays]

    initial = [build.both(carried[0], build.lt(0, limit)), _ZERO, first_stride, _ZERO, *carried, *empty.arrays]
    _, height, stride, trips, *rest, _ = build.loop(ops.NO_LIMIT, initial, step, ops.WHILE)
    length = layout.length if layout.length == layout.longest else build.minimum(stride, layout.longest)
    return Trail(replace(empty, arrays=rest[count:]), height, as_extent(length)), [*rest[:count], trips]


def run_backwards(
    trail: Trail,
    trips: Value,
    adjoints: Sequence[Value],
    advance: Advance,
    reverse: Callable[[Value, Value, Sequence[Value], Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """Pass `adjoints` through `reverse(first, count, carried, adjoints)` for each segment, from the last."""
    count = len(adjoints)

    def step(_: Value, __: Value, height: Value, end: Value, *rest: Value) -> list[Value]:
        below = Trail(replace(trail.stack, arrays=rest[count:]), build.sub(height, 1), trail.length)
        state = below.stack.load(below.height)
        below, (first, *carried) = _descend(below, state, range(len(state) - 1), end, advance, to_the_end=False)
        # The minimum changes nothing, but shows range analysis how long the tapes get.
        passed = reverse(first, build.minimum(build.sub(end, first), trail.length), carried, rest[:count])
        return [build.lt(0, below.height), below.height, first, *passed, *below.stack.arrays]

    initial = [build.lt(0, trail.height), trail.height, trips, *adjoints, *trail.stack.arrays]
    return build.loop(ops.NO_LIMIT, initial, step, ops.WHILE)[3 : 3 + count]
