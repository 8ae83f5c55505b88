"""Reads and writes windows of padded arrays.

A window at its bound may stick out of its array, and StableHLO would then move it back in. So the block that does
fit is read, and shifted by the difference. The work is that of the window's bound, however large the array is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Extent, Op, Value, as_extent, as_value, constant, sizes
from zymase.ir.ops import Padding, Span
from zymase.stablehlo.export.padding import Padder, pads


def fitted(x: Value, shape: Sequence[int]) -> Value:
    """Cut or pad the end of each axis."""
    x = build.read(x, tuple(Span(0, min(pair), 1) for pair in zip(sizes(x), shape, strict=True)))
    return build.pad(x, 0, (Padding(0, n - have) for have, n in zip(sizes(x), shape, strict=True)))


def _along(x: Value, axis: int, span: Span) -> Value:
    return build.read(x, build.along(x.shape, axis, span))


def _shifted(x: Value, axis: int, start: Extent, size: int, margins: tuple[int, int]) -> Value:
    """Read `size` elements from `start`, which may stick out of `x` by the `margins`."""
    padded = build.pad(x, 0, (Padding(*margins) if k == axis else Padding() for k in range(x.rank)))
    return _along(padded, axis, Span(_plus(start, margins[0]), size, 1))


def _plus(a: Extent, b: Extent) -> Extent:
    return a if b == 0 else as_extent(build.add(a, b))


class _Loose(NamedTuple):
    """An axis along which a window has a run-time size. It is axis `place` of the window, and has a `bound`.

    At that bound the window covers a box of `reach`, whose lowest position is `offset` into the `block` that fits.
    """

    place: int
    span: Span
    bound: int
    reach: int
    block: Span
    offset: Extent

    def taken_from(self, block: Value) -> Value:
        step, room = self.span.step, sizes(block)[self.place]
        if self.offset != 0 or room != self.reach:
            margins = (self.reach, 0) if step < 0 else (0, self.reach)
            block = _shifted(block, self.place, self.offset, self.reach, margins)
        return _along(block, self.place, Span(self.reach - 1 if step < 0 else 0, self.bound, step))

    def placed(self, part: Value, axis: int) -> Value:
        """Move an axis of what is written to where it goes in the block."""
        step, room = self.span.step, as_value(self.block.size)
        part = build.reverse(part, [axis] if step < 0 else [])
        part = build.pad(part, 0, (Padding(interior=(abs(step) - 1) * (k == axis)) for k in range(part.rank)))
        if self.offset == 0 and self.block.size == self.reach:
            return part
        size = build.number_of(room)
        return _shifted(part, axis, as_extent(build.neg(self.offset)), size, (0, size) if step < 0 else (size, 0))


def _layout(p: Padder, op: Op, part: Value) -> tuple[ops.Window, list[_Loose]]:
    """Return the window of constant sizes that fits the array, and the axes along which it differs from the op's."""
    window, loose, place = list[Span](), list[_Loose](), 0
    for old, room in zip(ops.window_of(op), p.bounds(op.operands[0]), strict=True):
        span = old.renamed(p.shape)
        if isinstance(old.size, Value):
            bound = p.bounds(part)[place]
            reach = (bound - 1) * abs(span.step) + 1
            behind, size = (reach - 1 if span.step < 0 else 0), min(reach, room)
            corner = start = _plus(span.start, -behind)
            low, high = p.intervals[old.start]
            if low < behind or high - behind > room - size:
                start = 0 if size == room else as_extent(build.minimum(build.maximum(corner, 0), room - size))
            offset = 0 if start is corner else as_extent(build.sub(corner, start))
            loose.append(_Loose(place, span, bound, reach, span := Span(start, size, 1), offset))
        window.append(span)
        place += bool(span.step)
    return tuple(window), loose


@pads(ops.SLICE)
def _slice(p: Padder, op: Op) -> Value:
    if 0 in p.bounds(op.result) or 0 in p.bounds(op.operands[0]):
        return p.blank(op.result)
    window, loose = _layout(p, op, op.result)
    part = build.read(p[op.operands[0]], window)
    for axis in loose:
        part = axis.taken_from(part)
    return part


@pads(ops.UPDATE, ops.ACCUMULATE)
def _write(p: Padder, op: Op) -> Value:
    array, written = op.operands[:2]
    if array.type.growable:
        p.lengths[op.result] = p.lengths[array]
    x, part = p[array], p[written]
    if 0 in x.shape or 0 in part.shape:
        return x
    window, loose = _layout(p, op, written)
    write = build.update if op.definition is ops.UPDATE else build.accumulate
    if not loose:
        return write(x, part, window)
    old = build.read(x, window)
    masks = []
    for axis in loose:
        part = axis.placed(part, axis.place)
        used = axis.placed(build.lt(build.iota((axis.bound,)), as_value(axis.span.size)), 0)
        masks.append(build.broadcast(used, old.shape, [axis.place]))
    new = part if op.definition is ops.UPDATE else build.add(old, part)
    for mask in masks:
        new = build.select(mask, new, old)
    return build.update(x, new, window)


@pads(ops.GATHER)
def _gather(p: Padder, op: Op) -> Value:
    return build.gather(p[op.operands[0]], p.all(op.operands[1:]))


@pads(ops.SCATTER)
def _scatter(p: Padder, op: Op) -> Value:
    """StableHLO drops a write that is out of range."""
    x, parts, first, *rest = op.operands
    return build.scatter(p[x], p[parts], [p.masked(first, p.bounds(x)[0]), *p.all(rest)], op.attrs["combine"])


@pads(ops.GROWABLE)
def _growable(p: Padder, op: Op) -> Value:
    p.lengths[op.result] = constant(0, INDEX)
    return p.blank(op.result)


@pads(ops.LENGTH)
def _length(p: Padder, op: Op) -> Value:
    return p.lengths[op.operands[0]]


@pads(ops.APPEND)
def _append(p: Padder, op: Op) -> Value:
    """The capacity has room for the rows at their bound. In an array that is ever extended, unused rows stay zero."""
    x, rows = op.operands
    p.lengths[op.result] = build.add(p.lengths[x], p.extent(rows, 0))
    part = p.masked(rows, 0, [0]) if any(version.made_by(ops.EXTEND) for version in p.versions(x)) else p[rows]
    return build.update(p[x], part, build.along(part.shape, 0, Span(as_extent(p.lengths[x]), part.shape[0], 1)))


@pads(ops.EXTEND)
def _extend(p: Padder, op: Op) -> Value:
    x, length = op.operands
    p.lengths[op.result] = build.maximum(p.lengths[x], p[length])
    return p[x]
