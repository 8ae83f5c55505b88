"""Reductions and scans, by any associative region."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.ir import build, ops, stacks
from zymase.ir.copier import inline
from zymase.ir.core import Block, Value, constant, sizes
from zymase.ir.ops import Axes, Span
from zymase.stablehlo.importer.regions import combiner_of, on_arrays, promoted
from zymase.stablehlo.importer.table import Read, give_up, reads


def parts_of(arrays: Sequence[Value], span: Span, axis: int) -> list[Value]:
    return [stacks.part(x, span, axis) for x in arrays]


def starting_from(block: Block, initial: Sequence[Value], arrays: Sequence[Value]) -> list[Value]:
    """Fold the initial values in, unless they change nothing."""
    combine = combiner_of(block)
    if combine and initial[0] is constant(ops.identity_of(combine, initial[0].dtype), initial[0].dtype):
        return list(arrays)
    return on_arrays(block, [*initial, *arrays])


@reads("reduce")
def _reduce(op: Read, *operands: Value, dimensions: Axes) -> list[Value]:
    block, count = op.block(0), len(operands) // 2
    arrays, initial = promoted(block, operands[:count]), promoted(block, operands[count:])
    if 0 in arrays[0].shape:
        return [build.broadcast(x, op.type.shape) for x in initial]
    if combine := combiner_of(block):
        return starting_from(block, initial, [build.reduce(combine, arrays[0], dimensions)])
    op.keep()
    order = [*ops.other_axes(arrays[0].rank, dimensions), *sorted(dimensions)]
    shape = (*op.type.shape, build.product(arrays[0].shape[axis] for axis in dimensions))
    return starting_from(
        block, initial, _by_halves(block, [build.reshape(build.transpose(x, order), shape) for x in arrays])
    )


def _by_halves(block: Block, rows: list[Value]) -> list[Value]:
    """Fold the last axis by pairs of neighbours, which keeps the order and takes few steps."""
    tail: list[Value] = []
    while True:
        pairs, odd = divmod(sizes(rows[0])[-1], 2)
        if odd:
            last = parts_of(rows, Span(2 * pairs), -1)
            tail = on_arrays(block, last + tail) if tail else last
        if not pairs:
            return tail
        rows = on_arrays(block, parts_of(rows, Span(0, pairs, 2), -1) + parts_of(rows, Span(1, pairs, 2), -1))


def running(block: Block, arrays: Sequence[Value], axis: int) -> list[Value]:
    """Return each prefix's fold along an axis, in linear work and logarithmic depth."""
    length = sizes(arrays[0])[axis]
    if length < 2:
        return list(arrays)
    evens, odds, later = Span(0, length // 2, 2), Span(1, length // 2, 2), Span(2, (length - 1) // 2, 2)
    at_odds = running(block, on_arrays(block, parts_of(arrays, evens, axis) + parts_of(arrays, odds, axis)), axis)
    at_evens = on_arrays(block, parts_of(at_odds, Span(0, later.size, 1), axis) + parts_of(arrays, later, axis))
    results = []
    for x, odd, even in zip(arrays, at_odds, at_evens, strict=True):
        x = build.update(x, odd, build.along(x.shape, axis, odds))
        results.append(build.update(x, even, build.along(x.shape, axis, later)) if later.size else x)
    return results


@reads("chlo.scan", kept=True)
def _scan(
    op: Read, *operands: Value, dimension: int, operandSegmentSizes: Axes, is_reverse: bool = False
) -> Sequence[Value]:
    block, (count, carries) = op.block(0), operandSegmentSizes
    outputs = len(op.types) - carries
    shapes = [*(x.shape for x in operands[:count]), *(type.shape for type in op.types[:outputs])]
    length = shapes[0][dimension] if shapes else give_up()

    def step(counter: Value, *state: Value) -> list[Value]:
        at = Span(build.total(length, -1, (-1, counter)) if is_reverse else counter)
        results = inline(block, [*parts_of(operands[:count], at, dimension), *state[outputs:]])
        filled = zip(state[:outputs], results, strict=False)
        return [*(build.update(x, row, build.along(x.shape, dimension, at)) for x, row in filled), *results[outputs:]]

    return build.loop(length, [*map(build.zeros, op.types[:outputs]), *operands[count:]], step)
