"""Merging reshapes, and moving them toward the ops that make their operands."""

import functools
import math

from zymase.ir import build, ops
from zymase.ir.core import Op, sizes
from zymase.rewrite import geometry
from zymase.rewrite.geometry import is_solid, long_axes, reshape, unreshaped, without_units
from zymase.rewrite.matcher import Replacement, pattern
from zymase.rewrite.patterns.constants import folded


@pattern(ops.RESHAPE)
def merge_reshapes(op: Op) -> Replacement:
    """Make one reshape of two, or none."""
    x = op.operands[0]
    inner = x.made_by(ops.RESHAPE)
    first = inner.operands[0] if inner else unreshaped(x) if is_solid(x) else x
    return None if first is x else reshape(first, op.result.shape)


@pattern(ops.RESHAPE)
def reshape_of_splat(op: Op) -> Replacement:
    """Repeat a number in the new shape."""
    scalar = build.splat_of(op.operands[0])
    return scalar and build.broadcast(scalar, op.result.shape)


@pattern(ops.RESHAPE, of=ops.BROADCAST)
def reshape_of_broadcast(op: Op, spread: Op) -> Replacement:
    """Reshape first and broadcast after, if no axis of the operand is merged with a new one."""
    if not is_solid(op.result, spread.result):
        return None
    own, axes = set(spread.attrs["axes"]), list[int]()
    for group in geometry.groups(sizes(spread.result), sizes(op.result)):
        if own.issuperset(group.old):
            axes += group.new
        elif not own.isdisjoint(group.old):
            return None
    shape = op.result.shape
    return build.broadcast(reshape(spread.operands[0], tuple(shape[axis] for axis in axes)), shape, axes)


@pattern(ops.RESHAPE, of=(ops.IOTA, ops.CONVERT, ops.BROADCAST))
def reshape_of_iota(op: Op, inner: Op) -> Replacement:
    """Fold the reshape of an iota into an iota, a small constant, or a sum of iotas."""
    counts = inner.operands[0] if inner.definition is ops.CONVERT else inner.result
    if not is_solid(op.result, counts):
        return None
    shape, axes = sizes(op.result), long_axes(op.result.shape)
    if not (counts.made_by(ops.IOTA) and axes):
        return folded(op)
    if len(axes) == 1:
        return build.broadcast(inner.result, shape, axes)
    if small := folded(op):
        return small
    terms = [build.mul(build.iota(shape, axis), math.prod(shape[axis + 1 :])) for axis in axes[:-1]]
    return build.convert(functools.reduce(build.add, terms, build.iota(shape, axes[-1])), op.result.dtype)


@pattern(ops.RESHAPE)
def reshape_of_unit_axes(op: Op) -> Replacement:
    """Drop and add axes of length one with a slice and a broadcast, which other patterns see through."""
    x, shape = op.operands[0], op.result.shape
    return build.reshape(x, shape) if without_units(x.shape) == without_units(shape) else None


@pattern(ops.BROADCAST, of=(ops.RESHAPE, ops.SLICE))
def broadcast_of_reshape(op: Op, inner: Op) -> Replacement:
    """Let a broadcast add the axes of length one that a reshape before it added."""
    x = unreshaped(inner.result)
    if x is inner.result or x.shape != without_units(inner.result.shape):
        return None
    return build.broadcast(x, op.result.shape, [op.attrs["axes"][axis] for axis in long_axes(inner.result.shape)])


@pattern(ops.BROADCAST, ops.TRANSPOSE, default=False)
def rearrangement_as_reshape(op: Op) -> Replacement:
    """Make a reshape of a broadcast that adds, or a transpose that moves, only axes of length one."""
    x = op.operands[0]
    moved = [axis for axis in op.attrs.get("order", ()) if x.shape[axis] != 1]
    is_iota = (x.made_by(ops.CONVERT) or op).operands[0].made_by(ops.IOTA)
    if is_iota or build.number_of(x) is not None or moved != sorted(moved):
        return None
    return reshape(x, op.result.shape) if is_solid(x) and x.type.static_size == op.result.type.static_size else None
