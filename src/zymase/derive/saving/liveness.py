"""Which parts of a loop or a branch must run again, if only its derivative is wanted from that run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from zymase.ir import ops
from zymase.ir.analysis import flows, reachable, steering, unreshaped
from zymase.ir.core import Block, Effect, Op, Value


class Live(NamedTuple):
    """The primal `values` that are needed, from inside and outside, and the `ops` that make them or check them."""

    values: set[Value]
    ops: set[Op]


def extents_of(values: Iterable[Value]) -> list[Value]:
    """List the run-time extents of some values, and of the arrays whose accumulators they share."""
    found = {n for value in values for x in (value, unreshaped(value)) for n in x.type.run_time_extents}
    return sorted(found, key=lambda value: value.serial)


def happens_once(op: Op) -> bool:
    return not op.regions and op.effect is Effect.EXTERNAL


def live_in(block: Block, linear: set[Value]) -> Live:
    """Find what the linear ops of a block need, on this trip or a later one if it is a loop's body."""
    needs: dict[Value | Op, list[Value | Op]] = defaultdict(list)
    seeds: list[Value | Op] = [*extents_of(linear.intersection((*block.args, *block.results)))]
    for arg, following in zip(block.args[1:], block.results, strict=False):
        needs[arg].append(following)
    for op in block.walk():
        needs[op] += () if happens_once(op) else steering(op)
        for result in op.results:
            needs[result].append(op)
        for source, target in flows(op) if op.regions else ():
            needs[target].append(source)
        for inner in (inner for region in op.regions for inner in region.ops):
            needs[inner].append(op)
        if op.definition in ops.LOOPS:
            for arg, result in zip(op.regions[0].args[1:], op.results, strict=False):
                needs[arg].append(result)
        elif not op.regions:
            needs[op] += op.results
        if op.definition is ops.WHILE:
            needs[op].append(op.results[-1])
        # Checks are made again: what they guard must stay in range even if a sum rounds another way.
        if (not op.regions and op.effect is Effect.CHECK) or not linear.isdisjoint(op.results):
            seeds += [op, *extents_of(linear.intersection((*op.inputs, *op.results)))]

    def successors(node: Value | Op) -> list[Value | Op]:
        if isinstance(node, Op):
            return needs[node]
        return [] if node in linear else [*needs[node], *extents_of([node])]

    found = reachable(seeds, successors)
    return Live({x for x in found if isinstance(x, Value)} - linear, {x for x in found if isinstance(x, Op)})
