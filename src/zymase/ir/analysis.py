"""Questions about a function that several passes ask."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from zymase.ir import ops
from zymase.ir.core import Block, Effect, Op, Value

_Node = TypeVar("_Node")


def use_counts(function: Block) -> Counter[Value]:
    counts = Counter(function.results)
    for op in function.walk():
        counts.update(op.operands)
        for region in op.regions:
            counts.update(region.results)
    return counts


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """Yield each (source, target) for which `op` passes the one into the other."""
    if op.definition in ops.LOOPS:
        body = op.regions[0]
        for initial, arg, following, result in zip(
            op.operands[1:], body.args[1:], body.results, op.results, strict=False
        ):
            yield from ((initial, arg), (following, arg), (arg, result))
    elif op.definition is ops.IF:
        for region in op.regions:
            yield from zip(region.results, op.results, strict=True)
    else:
        yield from ((operand, result) for operand in op.operands for result in op.results)


def steering(op: Op) -> list[Value]:
    """Return the values that `op` needs whenever it runs at all."""
    if op.definition is ops.WHILE:
        return [op.operands[0], op.regions[0].args[1]]
    return list(op.operands[:1] if op.regions else op.operands)


def steered(op: Op) -> list[Value]:
    """Return the values that depend on which way a loop or a branch goes."""
    return [*op.results, *op.regions[0].args[1:]] if op.regions else []


def influences(op: Op) -> Iterator[tuple[Value, Value]]:
    """Yield each (source, target) for which `op` lets the one affect the other, as data or by steering."""
    yield from flows(op)
    yield from itertools.product(steering(op), steered(op))


def reachable(seeds: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    found = set(seeds)
    pending = list(found)
    while pending:
        for value in successors(pending.pop()):
            if value not in found:
                found.add(value)
                pending.append(value)
    return found


def downstream(seeds: Iterable[_Node], edges: Iterable[tuple[_Node, _Node]]) -> set[_Node]:
    """Return the seeds, and all that some edges (source, target) lead to from them."""
    targets: dict[_Node, list[_Node]] = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    return reachable(seeds, targets.__getitem__)


def has_effects(function: Block) -> bool:
    """Tell whether a run can be seen from outside, as a print or a random draw can."""
    return any(op.effect is Effect.EXTERNAL for op in function.ops)


def unreshaped(value: Value) -> Value:
    while op := value.made_by(ops.RESHAPE):
        value = op.operands[0]
    return value


def previous_version(value: Value) -> Value | None:
    """Return the array of which `value` is the next version, if writes alone lead from it to `value`."""
    op = value.op
    if op is None:
        return None
    if op.definition in ops.WRITES or op.definition is ops.RESHAPE:
        return op.operands[0]
    slot = op.results.index(value)
    if op.definition in ops.LOOPS:
        return op.operands[1 + slot] if value.shape and only_updates(op, slot) else None
    if op.definition is ops.IF:
        then, otherwise = (versions(region.results[slot], region)[-1] for region in op.regions)
        return then if then is otherwise else None
    return None


def versions(last: Value, block: Block) -> list[Value]:
    """List `last` and its earlier versions, back to the first one that no op of `block` wrote."""
    chain, own = [last], set(block.ops)
    while chain[-1].op in own and (earlier := previous_version(chain[-1])):
        chain.append(earlier)
    return chain


def only_updates(loop: Op, slot: int) -> bool:
    """Tell whether a loop writes into the array that it carries in `slot`, and never replaces it."""
    body = loop.regions[0]
    return versions(body.results[slot], body)[-1] is body.args[1 + slot]
