"""Lets an array be undone although a branch sometimes replaces it, as when a table is rebuilt every so many trips.

The replacement is spelt as a write over the whole array, so the old array is taped only on the trips that take that
side. The optimiser drops the write again afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from zymase.derive.saving.prices import Prices
from zymase.ir import build, ops
from zymase.ir.analysis import downstream, flows
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Value


def replacements_as_writes(jvp: Block, linear: set[Value]) -> Block:
    prices, found = Prices(set()), dict[Block, dict[int, Value]]()
    for loop in jvp.walk():
        if loop.definition in ops.LOOPS and not linear.isdisjoint(loop.results):
            body = loop.regions[0]
            arrays = (x for x in body.args if x not in linear and prices.is_large(x) and not x.type.growable)
            for side, slot, old in (each for carried in arrays for each in _replacements(body, carried, linear)):
                found.setdefault(side, {})[slot] = old
    return _Overwriting(found).copy_function(jvp) if found else jvp


def _replacements(body: Block, carried: Value, linear: set[Value]) -> Iterator[tuple[Block, int, Value]]:
    """Yield each side that replaces an array which the other side keeps, with the slot and the old array."""
    branches = [op for op in body.walk() if op.definition is ops.IF]
    later = downstream([carried], _next_versions(body)) - linear if branches else set()
    for op in branches:
        for slot, result in enumerate(op.results):
            olds = [x for x in op.captures if x in later and x.type == result.type]
            if result in later and olds:
                old = max(olds, key=lambda value: value.serial)
                yield from ((side, slot, old) for side in op.regions if side.results[slot] not in later)


def _next_versions(body: Block) -> Iterator[tuple[Value, Value]]:
    for op in body.walk():
        if op.regions:
            yield from flows(op)
        elif op.definition in ops.WRITES or op.definition is ops.RESHAPE:
            yield op.operands[0], op.result


class _Overwriting(Copier):
    def __init__(self, replaced: dict[Block, dict[int, Value]]) -> None:
        super().__init__()
        self.replaced = replaced

    def copy_block(self, block: Block, args: Sequence[Value] = ()) -> list[Value]:
        results = super().copy_block(block, args)
        for slot, old in self.replaced.get(block, {}).items():
            results[slot] = build.emit(ops.UPDATE, self[old], results[slot], *[0] * old.rank, steps=(1,) * old.rank)
        return results
