"""Sorting by any comparator."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.analysis import reachable
from zymase.ir.core import INDEX, Block, Value, constant, sizes
from zymase.ir.ops import Span
from zymase.stablehlo.importer.regions import on_arrays
from zymase.stablehlo.importer.rules.elementwise import total_order
from zymase.stablehlo.importer.table import Read, reads


def _stable_order(key: Value, *, descending: bool) -> Value:
    if key.dtype.itemsize < 4:
        key = build.convert(key, np.float32)
    if descending:
        key = build.neg(key) if key.kind == "f" else build.invert(key)
    return stacks.argsort(key)


@reads("chlo.top_k", kept=True)
def _top_k(op: Read, x: Value, *, k: int) -> list[Value]:
    best = stacks.part(_stable_order(total_order(x), descending=True), Span(0, k, 1))
    return [stacks.take(x, best), build.convert(best, op.types[1].dtype)]


@reads("sort", kept=True)
def _sort(op: Read, *operands: Value, dimension: int = -1, is_stable: bool = False) -> list[Value]:
    less, rows = op.block(0), [build.move_axis(x, dimension, -1) for x in operands]
    if found := _key_of(less):
        key, descending = found
        (keys,) = on_arrays(Block(less.args, less.ops, [key]), _interleaved(rows, rows))
        order = _stable_order(keys, descending=descending)
    else:
        order = _by_network(less, rows)
    return [build.move_axis(stacks.take(row, order), -1, dimension) for row in rows]


def _interleaved(firsts: Sequence[Value], seconds: Sequence[Value]) -> list[Value]:
    return [x for pair in zip(firsts, seconds, strict=True) for x in pair]


def _key_of(less: Block) -> tuple[Value, bool] | None:
    """If a comparator compares one function of its two elements, return that of the first, and whether it descends."""
    comparison = less.results[0].made_by(ops.LT)
    if comparison is None or any(op.regions for op in less.ops):
        return None
    # Two values get one number if they are computed alike, whichever element they come from.
    forms: dict[object, int] = {}
    number: dict[Value, object] = {arg: -1 - k // 2 for k, arg in enumerate(less.args)}
    for op in less.ops:
        for k, result in enumerate(op.results):
            form = op.definition, k, *(number.get(x, x) for x in op.operands), *op.attrs.values()
            number[result] = forms.setdefault(form, len(forms))
    low, high = comparison.operands
    sides = [
        {k % 2 for k, arg in enumerate(less.args) if arg in sources}
        for sources in (
            reachable([key], lambda x: x.op.operands if x.op and x in number else ()) for key in (low, high)
        )
    ]
    if number.get(low, low) != number.get(high, high) or sides not in ([{0}, {1}], [{1}, {0}]):
        return None
    return low, sides[0] == {1}


def _by_network(less: Block, rows: Sequence[Value]) -> Value:
    """Find the stable order with a bitonic network, in which every exchange puts the lesser element first."""
    shape, length = rows[0].shape, sizes(rows[0])[-1]
    levels = range(1, (length - 1).bit_length() + 1)
    masks = [mask for level in levels for mask in (2**level - 1, *(2**k for k in reversed(range(level - 1))))]
    here = build.iota(shape, len(shape) - 1)
    if not masks:
        return here

    def exchange(k: Value, order: Value) -> list[Value]:
        partner = build.apply(ops.XOR, here, build.read(constant(masks, INDEX), (Span(k),)))
        partner = build.select(build.lt(partner, length), partner, here)
        first, second = (stacks.take(order, pick(here, partner)) for pick in (build.minimum, build.maximum))
        a, b = ([stacks.take(row, places) for row in rows] for places in (first, second))
        (rises,), (falls,) = on_arrays(less, _interleaved(a, b)), on_arrays(less, _interleaved(b, a))
        swaps = build.select(build.eq(rises, falls), build.lt(second, first), falls)
        return [build.select(swaps, stacks.take(order, partner), order)]

    return build.loop(len(masks), [here], exchange)[0]
