"""Runs ops, branches and loops for many examples at once, which lie along the first axis.

Where the examples disagree about a branch or about ending a loop, the region runs for all of them if any
needs it. Each idle example then repeats the work of a busy one, and its results are dropped. So it can neither
fail a check, nor read out of range, nor make a NaN that would reach a derivative.
"""

from __future__ import annotations

from collections.abc import Sequence

from zymase.ir import build, ops, stacks
from zymase.ir.analysis import steering
from zymase.ir.batch_rules import Batch, rule_of
from zymase.ir.core import BOOL, INDEX, Block, Op, Type, Value, as_extent


def _is_harmless(region: Block) -> bool:
    """Tell whether idle examples can run a region on whatever they hold. Strong zeros keep their NaNs in."""

    def is_harmless(op: Op) -> bool:
        if op.definition is ops.BROADCAST:
            # A new extent may be negative where no example takes the branch.
            return op.result.type.run_time_extents == op.operands[0].type.run_time_extents
        return isinstance(op.definition, ops.Elementwise) or op.definition is ops.REDUCE

    return all(map(is_harmless, region.ops))


def _where(mask: Value, if_true: Value, if_false: Value) -> Value:
    return build.select(stacks.as_elements(mask, if_true), if_true, if_false)


class Batcher(Batch):
    def copy_op(self, op: Op) -> None:
        if self.varying.isdisjoint((*op.inputs, *op.results)):
            super().copy_op(op)
        elif op.definition is ops.IF:
            self.bind(op.results, self._branch(op))
        elif op.regions:
            self.bind(op.results, self._loop(op) if self.varying.isdisjoint(steering(op)) else self._masked_loop(op))
        elif (rule := rule_of(op.definition)) and (results := rule(self, op)) is not None:
            self.bind(op.results, [results] if isinstance(results, Value) else results)
        else:
            self.without_rule(op)

    def without_rule(self, op: Op) -> None:
        raise NotImplementedError

    def _like(self, models: Sequence[Value], olds: Sequence[Value]) -> list[Value]:
        """Return the new values of `olds`, as stacks where their `models` vary."""
        return [self.stack(x) if model in self.varying else self[x] for model, x in zip(models, olds, strict=True)]

    def _region(self, region: Block, args: Sequence[Value], models: Sequence[Value]) -> list[Value]:
        self.copy_block(region, args)
        return self._like(models, region.results)

    def _masked(self, region: Block, args: Sequence[Value], busy: Value) -> list[Value]:
        """Run a region for which at least one example is `busy`. What the others get means nothing."""
        self.bind(region.args, args)
        inputs = [] if _is_harmless(region) else [x for x in (*region.args, *region.captures()) if x in self.varying]
        originals, model = self.all(inputs), self.first(busy)
        for old, stack in zip(inputs, originals, strict=True):
            self.new[old] = _where(busy, stack, build.broadcast(self.example(old, model), stack.shape))
        self.copy_ops(region)
        results = [self.stack(x) for x in region.results]
        self.bind(inputs, originals)
        return results

    def _branch(self, op: Op) -> Sequence[Value]:
        condition, (then, otherwise) = self[op.operands[0]], op.regions
        if op.operands[0] not in self.varying:
            return build.branch(
                condition, lambda: self._region(then, (), op.results), lambda: self._region(otherwise, (), op.results)
            )

        def side(region: Block, busy: Value) -> Sequence[Value]:
            if _is_harmless(region):
                return self._masked(region, (), busy)
            return build.branch(
                build.reduce(ops.OR, busy),
                lambda: self._masked(region, (), busy),
                lambda: [build.zeros(self.stacked_type(x)) for x in op.results],
            )

        pairs = zip(side(then, condition), side(otherwise, build.invert(condition)), strict=True)
        return [_where(condition, a, b) for a, b in pairs]

    def _loop(self, op: Op) -> Sequence[Value]:
        body, (limit, *initial) = op.regions[0], op.operands
        carried = body.args[1:]
        start = self._like(carried, initial)
        return build.loop(self[limit], start, lambda *args: self._region(body, args, carried), op.definition)

    def _masked_loop(self, op: Op) -> Sequence[Value]:
        body, (limit, *initial), is_while = op.regions[0], op.operands, op.definition is ops.WHILE

        def going(trips: Value, state: Sequence[Value]) -> list[Value]:
            busy = state[0] if is_while else build.full(Type(BOOL, (self.size,)), True)
            busy = build.both(busy, build.lt(trips, self[limit])) if limit in self.varying else busy
            return [build.reduce(ops.OR, busy), busy, trips, *state]

        def step(counter: Value, _: Value, busy: Value, trips: Value, *state: Value) -> list[Value]:
            pairs = zip(self._masked(body, [counter, *state], busy), state, strict=True)
            return going(build.add(trips, build.convert(busy, INDEX)), [_where(busy, *pair) for pair in pairs])

        most = build.reduce(ops.MAX, self[limit]) if limit in self.varying else self[limit]
        entry = going(build.zeros(Type(INDEX, (self.size,))), [self.stack(x) for x in initial])
        _, _, trips, *state, _ = build.loop(as_extent(most), entry, step, ops.WHILE)
        return [*state, trips] if is_while else state
