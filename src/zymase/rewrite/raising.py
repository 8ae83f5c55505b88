"""Raises loops with independent iterations to operations on whole arrays, for a consumer that is slow at loops.

Each iteration becomes an example of a batch. A window that moves evenly becomes a slice, and any other a gather
or a scatter. Inner loops go first, so a nest becomes one array operation with an axis for each loop.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Sequence

from zymase.ir import batch_rules, build, ops
from zymase.ir.batcher import Batcher
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Effect, Extent, Op, Shape, Value, as_value
from zymase.ir.ops import Span, Window
from zymase.ir.remarks import Topic, remark
from zymase.ir.trips import WINDOWED
from zymase.rewrite.iterations import Iterations, Roles

MOST_BATCHED = 2**20
"""The elements that an array may have for a batch of iterations, unless the loop uses a larger one anyway."""

_LARGEST_ITERATION = 2**14  # With arrays of more elements than this, the loop around them costs nothing.
_LONG = 32  # A trip that works on rows this long is faster than its share of a gather or a scatter of single elements.
_MOST_MASKED = 256  # An inner `while` runs for all of a batch until the last iteration has ended it.


class _Resists(Exception):
    """The body has an op that cannot run for a batch."""


def raise_loops(function: Block, fired: Counter[str]) -> Block:
    return _Raiser(fired).copy_function(function)


class _Raiser(Copier):
    def __init__(self, fired: Counter[str]) -> None:
        super().__init__()
        self.fired = fired

    def copy_op(self, op: Op) -> None:
        super().copy_op(op)
        if op.definition is ops.FOR:
            emitted = current().scopes[-1].block.ops
            place = len(emitted) - 1
            with contextlib.suppress(_Resists):
                self.bind(op.results, _raised(emitted[place]))
                del emitted[place]
                self.fired["raise-loops"] += 1
                remark(Topic.VECTORISED, op.position)


def _raised(loop: Op) -> Sequence[Value]:
    body, trips = loop.regions[0], build.number_of(loop.operands[0])
    values = [*body.args, *(x for op in body.walk() for x in op.results)]
    if not trips or trips < 2 or loop.effect >= Effect.CHECK or not all(x.type.static_size for x in values):
        raise _Resists
    # Inner recurrences on scalars run faster in the lanes that `vectorise` gives them, and are then to be left so.
    nested = [inner for op in body.walk() if op.definition in ops.LOOPS for inner in op.regions[0].walk()]
    widths = [op.result.type.static_size or 1 for op in nested if isinstance(op.definition, ops.Elementwise)]
    if nested and not 1 < max(widths, default=1) < _LONG:
        raise _Resists
    iterations = Iterations(loop, trips)
    roles = iterations.roles()
    return _in_batches(loop, iterations, roles) if roles else _with_prelude(loop, iterations)


def _most_iterations(loop: Op, private: Iterable[Value]) -> int:
    """Return how many iterations a batch may have, given the values of which each has its own."""
    largest = max(x.type.static_size or 1 for x in private)
    if largest > _LARGEST_ITERATION:
        raise _Resists
    return max(MOST_BATCHED, *(x.type.static_size or 0 for x in loop.inputs)) // largest


def _with_prelude(loop: Op, iterations: Iterations) -> Sequence[Value]:
    """Take out of a recurrence the costly work that needs no earlier iteration, and do it for all at once."""
    (prelude, results), varying = iterations.costly_prelude(), iterations.varying([])
    private = [x for op in prelude for x in op.results if x in varying]
    if not results or iterations.trips > _most_iterations(loop, private):
        raise _Resists
    batch, body = _Batch(iterations, Roles({}, set(), varying), 0, iterations.trips), iterations.body
    batch.copy_ops(Block((), prelude))

    def step(counter: Value, *carried: Value) -> list[Value]:
        copier = Copier()
        copier.bind(body.args, [counter, *carried])
        for op in body.ops:
            copier.copy_ops(Block((), [op]))
            copier.new.update((x, batch.example(x, counter)) for x in op.results if x in results)
        return copier.all(body.results)

    return build.loop(iterations.trips, loop.operands[1:], step)


def _in_batches(loop: Op, iterations: Iterations, roles: Roles) -> Sequence[Value]:
    trips = iterations.trips
    is_masked = any(op.definition is ops.WHILE for op in iterations.body.walk())
    width = min(trips, _most_iterations(loop, roles.varying), _MOST_MASKED if is_masked else trips)
    # Equal batches, where a little less than the most will do, need no second copy of the body for what is left.
    width = next((n for n in range(width, max(width // 2, width - 4096), -1) if trips % n == 0), width)
    (batches, rest), state = divmod(trips, width), loop.operands[1:]

    def batch(first: Extent, size: int, state: Sequence[Value]) -> Sequence[Value]:
        return _Batch(iterations, roles, first, size).run(state)

    if batches == 1:
        results = batch(0, width, state)
    else:
        results = build.loop(batches, state, lambda k, *carried: batch(build.total((width, k)), width, carried))
    return batch(trips - rest, rest, results) if rest else results


class _Batch(Batcher):
    """Runs `count` iterations from `first`."""

    def __init__(self, iterations: Iterations, roles: Roles, first: Extent, count: int) -> None:
        super().__init__(count, roles.varying)
        self.iterations, self.roles, self.start, self.count = iterations, roles, first, count
        self.is_masked, numbers = False, build.iota((count,))
        self.new[iterations.counter] = numbers if first == 0 else build.add(numbers, as_value(first))

    def run(self, state: Sequence[Value]) -> list[Value]:
        body, totals = self.iterations.body, self.roles.totals
        carried = body.args[1:]
        for arg, before in zip(carried, state, strict=True):
            self.new[arg] = before
            if arg in totals:
                # Each iteration folds into a total of its own.
                self.new[arg] = build.full(self.stacked_type(arg), ops.neutral_of(totals[arg], arg.dtype))
        self.copy_ops(body)
        return [
            build.apply(totals[arg], before, build.reduce(totals[arg], self[result], [0]))
            if arg in totals
            else self.example(result, self.count - 1)
            for arg, before, result in zip(carried, state, body.results, strict=True)
        ]

    def copy_op(self, op: Op) -> None:
        if op.definition in ops.WRITES and op.operands[0] in self.roles.shared:
            self.new[op.result] = self._write(op)
        elif op.definition is ops.SLICE and op.operands[0] not in self.varying and (whole := self._whole_window(op)):
            window, axis, shape = whole
            self.new[op.result] = build.move_axis(
                build.reshape(build.read(self[op.operands[0]], window), shape), axis, 0
            )
        elif self._moves_long_rows_apart(op):
            raise _Resists
        else:
            super().copy_op(op)

    def _moves_long_rows_apart(self, op: Op) -> bool:
        if op.definition not in WINDOWED or not batch_rules.is_scattered(op, self.varying):
            return False
        spans = zip(ops.window_of(op), op.operands[0].shape, strict=True)
        return any(span != Span(0, n, 1) and isinstance(span.size, int) and span.size >= _LONG for span, n in spans)

    def without_rule(self, op: Op) -> None:
        raise _Resists

    def _masked(self, region: Block, args: Sequence[Value], busy: Value) -> list[Value]:
        # Under a condition, only some iterations' windows need be in range.
        outer, self.is_masked = self.is_masked, True
        results = super()._masked(region, args, busy)
        self.is_masked = outer
        return results

    def _movement(self, start: Extent) -> tuple[Extent, int] | None:
        """Return a position for the first iteration and how far each next one moves it, if that is a constant."""
        form, counter = self.iterations.ranges.form(start), self.iterations.counter
        others = {atom: factor for atom, factor in form.terms.items() if atom is not counter}
        if not self.varying.isdisjoint(others):
            return None
        stride = form.terms.get(counter, 0)
        return build.total(form.offset, (stride, self.start), *((k, self[atom]) for atom, k in others.items())), stride

    def _whole_window(self, op: Op) -> tuple[Window, int, Shape] | None:
        """Find one window that holds those of all iterations, with a shape for it that has an axis for them."""
        moves = [self._movement(span.start) for span in ops.window_of(op)]
        if self.is_masked or None in moves or sum(bool(move and move[1]) for move in moves) != 1:
            return None
        window, shape, axis = list[Span](), list[Extent](), 0
        for (_, size, step), (start, stride) in zip(ops.window_of(op), filter(None, moves), strict=True):
            assert isinstance(size, int)
            own = [size] if step else []
            if not stride:
                window.append(Span(start, size, step))
                shape += own
            elif size == 1 or stride == size * step:
                window.append(Span(start, size * self.count, stride if size == 1 else step))
                axis, shape = len(shape), [*shape, self.count, *own]
            elif step == self.count * stride:
                window.append(Span(start, size * self.count, stride))
                axis, shape = len(shape) + 1, [*shape, size, self.count]
            else:
                return None
        return tuple(window), axis, tuple(shape)

    def _write(self, op: Op) -> Value:
        x, parts, adds = self[op.operands[0]], self.stack(op.operands[1]), op.definition is ops.ACCUMULATE
        if whole := self._whole_window(op):
            window, axis, _ = whole
            joined = build.reshape(build.move_axis(parts, 0, axis), ops.window_shape(window))
            return (build.accumulate if adds else build.update)(x, joined, window)
        if self._moves_long_rows_apart(op):
            raise _Resists
        if adds and not batch_rules.is_scattered(op, self.varying):
            window = tuple(span.renamed(self.shape) for span in ops.window_of(op))
            return build.accumulate(x, build.reduce(ops.ADD, parts, [0]), window)
        return build.scatter(x, parts, batch_rules.scattered_positions(self, op), ops.ADD if adds else None)
