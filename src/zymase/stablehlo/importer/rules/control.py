"""Calls, tuples, branches and loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from zymase.ir import build, ops
from zymase.ir.analysis import reachable
from zymase.ir.builder import current
from zymase.ir.copier import inline
from zymase.ir.core import INDEX, Block, Effect, Value, as_value, limits
from zymase.stablehlo.importer.attributes import leaves, shaped_like
from zymase.stablehlo.importer.table import Read, Tree, reads


@reads("func.call", structural=True)
def _call(op: Read, *operands: Tree, callee: str) -> list[Tree]:
    return op.call(callee, operands)


@reads("composite", kept=True, structural=True)
def _composite(op: Read, *operands: Tree, decomposition: str) -> list[Tree]:
    return op.call(decomposition, operands)


@reads("optimization_barrier", "sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier", kept=True)
def _identity(op: Read, *operands: Value) -> Sequence[Value]:
    return operands


@reads("tuple", structural=True)
def _tuple(op: Read, *parts: Tree) -> list[Tree]:
    return [list(parts)]


@reads("get_tuple_element", structural=True)
def _get_tuple_element(op: Read, parts: list[Tree], *, index: int) -> list[Tree]:
    return [parts[index]]


def _flat_region(op: Read, number: int) -> list[Value]:
    return list(leaves(op.region(number, [])))


@reads("if", structural=True)
def _if(op: Read, condition: Value) -> Any:
    results = build.branch(condition, lambda: _flat_region(op, 0), lambda: _flat_region(op, 1))
    return shaped_like(op.layouts, iter(results))


@reads("case", structural=True)
def _case(op: Read, index: Value) -> Any:
    def among(first: int, stop: int) -> Sequence[Value]:
        if stop - first == 1:
            return _flat_region(op, first)
        middle = (first + stop) // 2
        return build.branch(build.lt(unsigned, middle), lambda: among(first, middle), lambda: among(middle, stop))

    count = len(op.mlir.regions)
    flag = index.made_by(ops.CONVERT)
    if count == 2 and flag and flag.operands[0].kind == "b":
        results = build.branch(flag.operands[0], lambda: among(1, 2), lambda: among(0, 1))
    else:
        # Any index out of range takes the last branch, as a negative one does once it is unsigned.
        unsigned = build.convert(index, ops.unsigned_dtype(index.dtype))
        results = among(0, count)
    return shaped_like(op.layouts, iter(results))


@reads("while", structural=True)
def _while(op: Read, *operands: Tree) -> Any:
    initial, test, body = list(leaves(list(operands))), op.block(0), op.block(1)
    changing = [k for k, arg in enumerate(body.args) if body.results[k] is not arg]

    def state(slots: Sequence[int], values: Sequence[Value]) -> list[Value]:
        given = dict(zip(slots, values, strict=True))
        return [given.get(k, x) for k, x in enumerate(initial)]

    if count := _count(test, body, initial, changing):
        slots = [k for k in changing if k != count.slot]

        def counted(counter: Value, *carried: Value) -> list[Value]:
            following = inline(body, state([count.slot, *slots], [count.after(counter), *carried]))
            return [following[k] for k in slots]

        results = build.loop(count.trips, [initial[k] for k in slots], counted)
        return shaped_like(op.layouts, iter(state([count.slot, *slots], [count.after(count.trips), *results])))

    def step(_: Value, __: Value, *carried: Value) -> list[Value]:
        following = inline(body, state(changing, carried))
        return [*inline(test, following), *(following[k] for k in changing)]

    entry = [*inline(test, initial), *(initial[k] for k in changing)]
    return shaped_like(op.layouts, iter(state(changing, build.loop(ops.NO_LIMIT, entry, step, ops.WHILE)[1:-1])))


class _Count(NamedTuple):
    """A carried integer that goes from `start` in steps of `step`, and ends its loop after `trips`."""

    slot: int
    start: Value
    step: int
    trips: Value

    def after(self, trips: Value) -> Value:
        return build.convert(
            as_value(build.total(build.convert(self.start, INDEX), (self.step, trips))), self.start.dtype
        )


def _step_of(body: Block, slot: int) -> int:
    """Return the constant that a loop adds to a carried integer, or 0."""
    arg, change = body.args[slot], body.results[slot].made_by(ops.ADD, ops.SUB)
    if change is None or arg.kind not in "iu" or arg.shape:
        return 0
    a, b = change.operands
    other = b if a is arg else a if b is arg and change.definition is ops.ADD else None
    return int((other and build.number_of(other)) or 0) * (1 if change.definition is ops.ADD else -1)


def _count(test: Block, body: Block, initial: Sequence[Value], changing: Sequence[int]) -> _Count | None:
    """Find the counter of a `while` whose condition only compares that with a bound that does not change."""
    comparison = test.results[0].made_by(ops.LT, ops.LE)
    if comparison is None or any(op.effect > Effect.GUARDED for op in test.ops):
        return None
    moving = {test.args[k]: k for k in changing}
    rising = comparison.operands[0] in moving
    counter, bound = comparison.operands if rising else comparison.operands[::-1]
    own = set(test.ops)
    bound_needs = reachable([bound], lambda x: x.op.inputs if x.op in own and x.op else ())
    if counter not in moving or not bound_needs.isdisjoint(moving):
        return None
    slot = moving[counter]
    step = _step_of(body, slot)
    if step == 0 or (step > 0) != rising:
        return None
    (bound,), start = inline(Block(test.args, test.ops, [bound]), initial), initial[slot]
    # The counter must reach its bound without wrapping around, and int64 must hold both ends.
    ranges, own_limits, inclusive = current().ranges, limits(start.dtype), comparison.definition is ops.LE
    (low, high), overshoot = ranges.interval(bound), abs(step) - 1 + inclusive
    if (high + overshoot > own_limits.max) if rising else (low - overshoot < own_limits.min):
        return None
    if max(high, ranges.interval(start)[1]) > limits(INDEX).max:
        return None
    first, last = (build.convert(x, INDEX) for x in ((start, bound) if rising else (bound, start)))
    distance = build.difference(build.greatest(build.total(last, overshoot), first), first)
    trips = as_value(distance) if abs(step) == 1 else build.apply(ops.FLOOR_DIV, as_value(distance), abs(step))
    return _Count(slot, start, step, trips)
