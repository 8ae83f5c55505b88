"""Finds which values vary between the examples of a batch, and which ops must run for one example at a time."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zymase.errors import ZymaseError, located
from zymase.ir import ops
from zymase.ir.analysis import downstream, influences, steering
from zymase.ir.batch_rules import is_scattered
from zymase.ir.core import INDEX, Block, Effect, Op, Type, Value
from zymase.ir.ranges import Ranges

# A mask touches whole arrays. That is allowed for up to this many elements, and this many more for each one computed.
_FREELY_MASKED = 256
_MASKED_PER_WORK = 8

UNEQUAL_SHAPES = ops.Failure(ZymaseError, "vmap needs results of the same shape for every example")


class Stretch(NamedTuple):
    """Consecutive ops: those that run for the whole batch, then a block that runs for each example in turn."""

    together: list[Op]
    apart: Block | None = None


class BatchPlan:
    """With `effects_once`, an external call is made once for the batch unless its operands vary."""

    def __init__(self, function: Block, mapped: Sequence[bool], *, effects_once: bool) -> None:
        self.function, self._effects_once, self._ranges = function, effects_once, Ranges()
        # Each growable array has a stand-in for its length, which can be the same where the contents are not.
        self._lengths: dict[Value, Value] = defaultdict(lambda: Value(Type(INDEX)))
        edges = (edge for op in function.walk() for edge in self._influences(op))
        drawn = (x for op in function.walk() if self._is_repeated(op) and not op.regions for x in op.results)
        self.varying = downstream([*itertools.compress(function.args, mapped), *drawn], edges)

    def _influences(self, op: Op) -> Iterator[tuple[Value, Value]]:
        if op.definition is ops.LENGTH:
            yield self._lengths[op.operands[0]], op.result
            return
        for source, target in influences(op):
            yield source, target
            if target.type.growable and op.regions:
                yield self._lengths[source] if source.type.growable else source, self._lengths[target]
        if op.definition in ops.WRITES and op.result.type.growable:
            x, more = op.operands[:2]
            causes = {ops.APPEND: more.type.run_time_extents, ops.EXTEND: [more]}.get(op.definition, [])
            yield from ((cause, self._lengths[op.result]) for cause in (self._lengths[x], *causes))

    def _is_repeated(self, op: Op) -> bool:
        return op.effect is Effect.EXTERNAL and not self._effects_once

    def _is_ragged(self, value: Value) -> bool:
        return self._lengths.get(value) in self.varying or not self.varying.isdisjoint(value.type.run_time_extents)

    def _resists(self, op: Op) -> bool:
        """Tell whether an op, leaving aside those inside it, cannot run for the whole batch, or had better not."""
        if self._is_repeated(op) or any(map(self._is_ragged, (*op.inputs, *op.results))):
            return True
        if op.definition in (ops.UPDATE, ops.ACCUMULATE):
            return op.result.type.growable and is_scattered(op, self.varying)
        if not op.regions or self.varying.isdisjoint(steering(op)):
            return False
        masked = [x for x in (*op.captures, *op.results) if x in self.varying]
        size = sum(self._ranges.estimate(x.shape) for x in masked)
        work = sum(self._work(inner) for region in op.regions for inner in region.ops)
        return any(x.type.growable for x in masked) or size > _FREELY_MASKED + _MASKED_PER_WORK * work

    def _work(self, op: Op) -> int:
        if op.regions:
            trips = self._ranges.estimate(op.operands[:1]) if op.definition is ops.FOR else 1
            return trips * sum(self._work(inner) for region in op.regions for inner in region.ops)
        is_local = op.definition in (ops.SLICE, ops.GATHER)
        touched = op.operands[1:] if op.definition in ops.WRITES else op.results if is_local else op.inputs
        return max((self._ranges.estimate(x.shape) for x in touched), default=1)

    def stretches(self) -> Iterator[Stretch]:
        """Cut the function up. Only whole top-level ops run apart, as taking an example out costs a copy of it."""
        body = self.function.ops
        last_use = {x: place for place, op in enumerate(body) for x in op.inputs}
        last_use.update(dict.fromkeys(self.function.results, len(body)))
        last_effect = max((place for place, op in enumerate(body) if self._is_repeated(op)), default=-1)
        place = 0
        while place < len(body):
            if not any(map(self._resists, Block((), [body[place]]).walk())):
                yield Stretch([body[place]])
                place += 1
                continue
            shared, apart, inside, end = list[Op](), list[Op](), set[Value](), place
            while place <= end:
                op = body[place]
                place += 1
                values = (*op.inputs, *op.results)
                if self.varying.isdisjoint(values) and inside.isdisjoint(values) and not self._is_repeated(op):
                    shared.append(op)
                    continue
                apart.append(op)
                inside.update(op.results)
                # Effects keep the order of a plain loop, and only arrays of one known shape can be stacked.
                held = [x for x in op.results if x.type.growable or self._is_ragged(x) or inside & set(x.shape)]
                end = max(end, last_effect if self._is_repeated(op) else 0, *(last_use.get(x, 0) for x in held))
                end = min(end, len(body) - 1)
                if any(x in self.function.results and (x.type.growable or x not in self.varying) for x in held):
                    raise located(UNEQUAL_SHAPES(), op.position)
            needed = [x for op in apart for x in op.results if last_use.get(x, 0) > end]
            yield Stretch(shared, Block((), apart, needed))
