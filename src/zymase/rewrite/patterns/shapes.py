"""Merging broadcasts, transposes and reshapes, and moving broadcasts outward."""

from zymase.ir import build, ops
from zymase.ir.core import Op
from zymase.rewrite.matcher import Replacement, pattern

_ELEMENTWISE = [definition for definition in ops.TABLE.values() if isinstance(definition, ops.Elementwise)]


@pattern(*_ELEMENTWISE)
def broadcast_after_elementwise(op: Op) -> Replacement:
    """Compute along only the axes on which some operand varies."""
    spreads = [spread for x in op.operands if (spread := x.made_by(ops.BROADCAST))]
    shape = op.result.shape
    varying = sorted({axis for spread in spreads for axis in spread.attrs["axes"]})
    if len(spreads) < len(op.operands) or len(varying) == len(shape):
        return None
    small = tuple(shape[axis] for axis in varying)
    operands = [build.broadcast(s.operands[0], small, [varying.index(k) for k in s.attrs["axes"]]) for s in spreads]
    return build.broadcast(build.emit(op.definition, *operands, **op.attrs), shape, varying)


@pattern(ops.BROADCAST)
def merge_broadcasts(op: Op) -> Replacement:
    inner = op.operands[0].made_by(ops.BROADCAST)
    if inner is None:
        return None
    return build.broadcast(inner.operands[0], op.result.shape, [op.attrs["axes"][k] for k in inner.attrs["axes"]])


@pattern(ops.TRANSPOSE)
def merge_transposes(op: Op) -> Replacement:
    inner = op.operands[0].made_by(ops.TRANSPOSE)
    return build.transpose(inner.operands[0], [inner.attrs["order"][k] for k in op.attrs["order"]]) if inner else None


@pattern(ops.TRANSPOSE)
def transpose_of_broadcast(op: Op) -> Replacement:
    inner = op.operands[0].made_by(ops.BROADCAST)
    if inner is None:
        return None
    places = [op.attrs["order"].index(axis) for axis in inner.attrs["axes"]]
    order = sorted(range(len(places)), key=places.__getitem__)
    return build.broadcast(build.transpose(inner.operands[0], order), op.result.shape, sorted(places))


@pattern(ops.RESHAPE)
def merge_reshapes(op: Op) -> Replacement:
    x = op.operands[0]
    if inner := x.made_by(ops.RESHAPE):
        return build.reshape(inner.operands[0], op.result.shape)
    return x if x.shape == op.result.shape else None


@pattern(ops.RESHAPE)
def reshape_of_splat(op: Op) -> Replacement:
    scalar = build.splat_of(op.operands[0])
    return scalar and build.broadcast(scalar, op.result.shape)


@pattern(ops.REDUCE)
def reduce_unit_axes(op: Op) -> Replacement:
    x, axes = op.operands[0], op.attrs["axes"]
    if all(x.shape[axis] != 1 for axis in axes):
        return None
    dropped = [axis for axis in axes if x.shape[axis] == 1]
    kept = ops.other_axes(x.rank, dropped)
    squeezed = build.reshape(x, tuple(x.shape[axis] for axis in kept))
    return build.reduce(op.attrs["combine"], squeezed, [kept.index(axis) for axis in axes if axis in kept])
