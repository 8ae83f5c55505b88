"""Ops that make arrays or rearrange them.

One that does nothing is emitted all the same: the pipeline decides which rewrites happen.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Constant, Shape, Value, as_extent, constant, limits, sizes
from zymase.ir.interpreter import evaluate
from zymase.ir.ops import Axes, Padding, Span
from zymase.stablehlo.importer.table import Read, give_up, reads

_LONGEST_SHAPE = 64


def _data(x: Value, depth: int) -> Any:
    if isinstance(x, Constant):
        return x.data
    op = x.op
    if not (depth and op and op.definition.evaluate and op.definition is not ops.CALL):
        give_up()
    if (x.type.static_size or 0) > _LONGEST_SHAPE:
        give_up()
    return evaluate(op, [_data(operand, depth - 1) for operand in op.operands])[op.results.index(x)]


def known(x: Value) -> Any:
    """Return a short integer array, such as a shape, as lists. Give up on the op unless constants decide it."""
    return _data(x, depth=10).tolist()


def spread(x: Value, shape: Shape, axes: Sequence[int]) -> Value:
    """Broadcast as StableHLO does, with axes in any order, of which those of length one can grow."""
    kept = [k for k in range(x.rank) if x.shape[k] == shape[axes[k]]]
    x = build.reshape(x, tuple(x.shape[k] for k in kept))
    places = [axes[k] for k in kept]
    return build.broadcast(build.transpose(x, build.inverse_order(places)), shape, sorted(places))


def as_index(x: Value) -> Value:
    """Convert to int64, with the largest unsigned numbers made smaller and not negative."""
    return build.convert(build.minimum(x, limits(INDEX).max) if x.dtype == "uint64" else x, INDEX)


def clamped(start: Value, last: int) -> Value:
    """Bring a start index between 0 and `last`."""
    return (
        build.minimum(build.maximum(as_index(start), 0), last)
        if last
        else build.zeros(start.type._replace(dtype=INDEX))
    )


@reads("broadcast_in_dim", "dynamic_broadcast_in_dim")
def _broadcast_in_dim(
    op: Read,
    x: Value,
    *_: Value,
    broadcast_dimensions: Axes,
    known_expanding_dimensions: Axes = (),
    known_nonexpanding_dimensions: Axes = (),
) -> Value:
    if x.shape == op.type.shape and broadcast_dimensions == tuple(range(x.rank)):
        return build.emit(ops.BROADCAST, x, *x.shape, axes=broadcast_dimensions) if x.shape else x
    return spread(x, op.type.shape, broadcast_dimensions)


@reads("broadcast")
def _broadcast(op: Read, x: Value, *, broadcast_sizes: Axes) -> Value:
    return build.broadcast(x, op.type.shape)


@reads("reshape", "dynamic_reshape")
def _reshape(op: Read, x: Value, *_: Value) -> Value:
    return build.emit(ops.RESHAPE, x, *op.type.shape) if x.shape or op.type.shape else x


@reads("iota", "dynamic_iota")
def _iota(op: Read, *_: Value, iota_dimension: int) -> Value:
    dtype, shape = op.type
    return build.broadcast(build.convert(build.iota((shape[iota_dimension],)), dtype), shape, [iota_dimension])


@reads("transpose")
def _transpose(op: Read, x: Value, *, permutation: Axes) -> Value:
    return build.emit(ops.TRANSPOSE, x, order=permutation) if x.shape else x


@reads("reverse")
def _reverse(op: Read, x: Value, *, dimensions: Axes) -> Value:
    return build.reverse(x, dimensions)


@reads("concatenate")
def _concatenate(op: Read, *parts: Value, dimension: int) -> Value:
    return build.emit(ops.CONCATENATE, op.type.shape[dimension], *parts, axis=dimension)


@reads("pad")
def _pad(
    op: Read, x: Value, fill: Value, *, edge_padding_low: Axes, edge_padding_high: Axes, interior_padding: Axes
) -> Value:
    padding = tuple(map(Padding, edge_padding_low, edge_padding_high, interior_padding))
    return build.emit(ops.PAD, x, fill, padding=padding) if x.shape else x


@reads("dynamic_pad")
def _dynamic_pad(op: Read, x: Value, fill: Value, *amounts: Value) -> Value:
    padding = list(map(Padding, *map(known, amounts)))
    fits = tuple(map(Padding.applied_to, padding, sizes(x))) == op.type.shape
    return build.pad(x, fill, padding) if fits and all(axis.interior >= 0 for axis in padding) else give_up()


@reads("slice")
def _slice(op: Read, x: Value, *, start_indices: Axes, limit_indices: Axes, strides: Axes) -> Value:
    return build.emit(ops.SLICE, x, *start_indices, *op.type.shape, steps=strides) if x.shape else x


def _window_at(x: Value, starts: Sequence[Value], lengths: Sequence[Any], steps: Sequence[int]) -> ops.Window:
    lasts = [extent - (n - 1) * step - 1 for extent, n, step in zip(sizes(x), lengths, steps, strict=True)]
    if min(lasts, default=0) < 0 or min(steps, default=1) < 1:
        give_up()
    return tuple(map(Span, map(as_extent, map(clamped, starts, lasts)), lengths, steps))


@reads("dynamic_slice")
def _dynamic_slice(op: Read, x: Value, *starts: Value, slice_sizes: Axes) -> Value:
    return build.read(x, _window_at(x, starts, slice_sizes, [1] * x.rank))


@reads("real_dynamic_slice")
def _real_dynamic_slice(op: Read, x: Value, start: Value, limit: Value, strides: Value) -> Value:
    starts = [build.read(start, (Span(k),)) for k in range(x.rank)]
    return build.read(x, _window_at(x, starts, op.type.shape, known(strides)))


@reads("dynamic_update_slice")
def _dynamic_update_slice(op: Read, x: Value, part: Value, *starts: Value) -> Value:
    if 0 in part.shape or not x.shape:
        return x if x.shape else part
    window = _window_at(x, starts, part.shape, [1] * x.rank)
    return build.emit(ops.UPDATE, x, part, *(span.start for span in window), steps=(1,) * x.rank)


@reads("get_dimension_size")
def _get_dimension_size(op: Read, x: Value, *, dimension: int) -> Value:
    return constant(x.shape[dimension], op.type.dtype)
