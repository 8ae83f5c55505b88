"""Reductions over sliding windows, and their adjoint."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, Block, Extent, Type, Value, as_value, sizes
from zymase.ir.expansions import over_grid
from zymase.ir.ops import Axes, Padding, Sliding, Span
from zymase.stablehlo.importer.regions import on_arrays, promoted
from zymase.stablehlo.importer.rules.reductions import parts_of, running, starting_from
from zymase.stablehlo.importer.table import Read, reads

_MOST_UNROLLED_POINTS = 8


def sliding_of(
    rank: int, strides: Axes = (), padding: Any = (), base_dilations: Axes = (), dilations: Axes = ()
) -> list[Sliding]:
    """Gather the attributes of a windowed op, of which any may be missing."""
    ones = (1,) * rank
    axes = zip(strides or ones, padding or [(0, 0)] * rank, base_dilations or ones, dilations or ones, strict=True)
    return [Sliding(stride, Padding(low, high, base - 1), dilation) for stride, (low, high), base, dilation in axes]


@reads("reduce_window", kept=True)
def _reduce_window(
    op: Read,
    *operands: Value,
    window_dimensions: Axes,
    window_strides: Axes = (),
    base_dilations: Axes = (),
    window_dilations: Axes = (),
    padding: Any = (),
) -> list[Value]:
    block, count = op.block(0), len(operands) // 2
    arrays, initial = promoted(block, operands[:count]), promoted(block, operands[count:])
    sliding = sliding_of(arrays[0].rank, window_strides, padding, base_dilations, window_dilations)
    # The last axis goes first, so that each window is folded in row-major order.
    for axis in reversed(range(len(sliding))):
        slide, points, extent = sliding[axis], window_dimensions[axis], sizes(arrays[0])[axis]
        if points == extent > 1 and slide == Sliding(padding=Padding(extent - 1)):
            arrays = running(block, arrays, axis)
        elif points == extent > 1 and slide == Sliding(padding=Padding(0, extent - 1)):
            flipped = Block([*block.args[count:], *block.args[:count]], block.ops, block.results)
            arrays = [
                build.reverse(x, [axis]) for x in running(flipped, [build.reverse(x, [axis]) for x in arrays], axis)
            ]
        else:
            margins = [slide.padding if k == axis else Padding() for k in range(len(sliding))]
            padded = [build.pad(x, fill, margins) for x, fill in zip(arrays, initial, strict=True)]
            arrays = _along(block, padded, axis, slide, points, slide.places(extent, points))
    return starting_from(block, initial, arrays)


def _along(block: Block, arrays: list[Value], axis: int, slide: Sliding, points: int, places: int) -> list[Value]:
    """Fold the windows along one axis. A long one is put together from windows whose lengths are powers of two."""
    total: list[Value] = []
    done, width = 0, 1
    while done < points:
        if points <= _MOST_UNROLLED_POINTS or points & width:
            piece = parts_of(arrays, Span(done * slide.dilation, places, slide.stride), axis)
            total, done = on_arrays(block, total + piece) if total else piece, done + width
        if done < points > _MOST_UNROLLED_POINTS:
            shift = width * slide.dilation
            length = sizes(arrays[0])[axis] - shift
            arrays = on_arrays(
                block, parts_of(arrays, Span(0, length, 1), axis) + parts_of(arrays, Span(shift, length, 1), axis)
            )
            width *= 2
    return total


@reads("select_and_scatter", kept=True)
def _select_and_scatter(
    op: Read,
    x: Value,
    source: Value,
    initial: Value,
    *,
    window_dimensions: Axes = (),
    window_strides: Axes = (),
    padding: Any = (),
) -> Value:
    prefers, combine = op.block(0), op.block(1)
    source, initial = promoted(combine, [source, initial])
    if 0 in source.shape:
        return build.broadcast(initial, x.shape)
    sliding, points = sliding_of(x.rank, window_strides, padding), window_dimensions or (1,) * x.rank
    margins = [axis.padding for axis in sliding]
    padded, is_real = build.pad(x, 0, margins), build.pad(build.full(Type(BOOL, x.shape), True), False, margins)

    def at(point: Sequence[Extent]) -> tuple[ops.Window, Value]:
        """Return where one point lies in all the windows, and that point's number."""
        number = build.total(*((math.prod(points[axis + 1 :]), k) for axis, k in enumerate(point)))
        window = tuple(map(Span, point, source.shape, (axis.stride for axis in sliding)))
        return window, build.broadcast(as_value(number), source.shape)

    def choose(point: Sequence[Extent], best: Value, chosen: Value) -> list[Value]:
        window, number = at(point)
        candidate = build.read(padded, window)
        stays = build.both(build.le(0, chosen), on_arrays(prefers, [best, candidate])[0])
        wins = build.both(build.read(is_real, window), build.invert(stays))
        return [build.select(wins, candidate, best), build.select(wins, number, chosen)]

    nothing = [build.zeros(Type(x.dtype, source.shape)), build.full(Type(INDEX, source.shape), -1)]
    _, chosen = over_grid(points, nothing, choose)

    def give(point: Sequence[Extent], result: Value) -> list[Value]:
        window, number = at(point)
        old = build.read(result, window)
        return [
            build.update(
                result, build.select(build.eq(chosen, number), on_arrays(combine, [old, source])[0], old), window
            )
        ]

    (result,) = over_grid(points, [build.broadcast(initial, padded.shape)], give)
    return build.pad(result, initial, [Padding(-low, -high) for low, high, _ in margins])
