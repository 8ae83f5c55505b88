"""Reductions of arrays that were only rearranged, repeated, padded or joined."""

import functools
import math

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Op, Value, constant, sizes
from zymase.rewrite import geometry
from zymase.rewrite.geometry import as_padded, is_solid
from zymase.rewrite.matcher import Replacement, is_only_use, pattern
from zymase.rewrite.patterns.joins import MOST_SPLIT_PARTS

_IDEMPOTENT = (ops.MAX, ops.MIN, ops.AND, ops.OR)


def sums_wider(x: Value) -> bool:
    """Tell whether sums of `x` are kept in a wider dtype on the way, so that a partial one must not be rounded."""
    return x.kind == "f" and x.dtype.itemsize < 4


def _shares_out_ties(op: Op) -> bool:
    """Tell whether a reduction's derivative at a tie would change if it were taken in other steps."""
    return op.attrs["combine"] in (ops.MAX, ops.MIN) and op.result.kind == "f"


@pattern(ops.REDUCE)
def reduce_unit_axes(op: Op) -> Replacement:
    """Drop an axis of length one instead of reducing it."""
    x, axes = op.operands[0], op.attrs["axes"]
    if all(x.shape[axis] != 1 for axis in axes):
        return None
    dropped = [axis for axis in axes if x.shape[axis] == 1]
    kept = ops.other_axes(x.rank, dropped)
    squeezed = geometry.reshape(x, tuple(x.shape[axis] for axis in kept))
    return build.reduce(op.attrs["combine"], squeezed, [kept.index(axis) for axis in axes if axis in kept])


@pattern(ops.REDUCE, of=ops.BROADCAST)
def reduction_of_broadcast(op: Op, spread: Op) -> Replacement:
    """Reduce before broadcasting. A sum of copies is a product."""
    x, own, axes, combine = spread.operands[0], spread.attrs["axes"], op.attrs["axes"], op.attrs["combine"]
    if not is_solid(spread.result):
        return None
    copies = math.prod(sizes(spread.result)[axis] for axis in axes if axis not in own)
    multiplies = copies > 1 and combine not in _IDEMPOTENT
    if multiplies and (combine is not ops.ADD or x.kind == "c" or sums_wider(x) or copies >= 2**63):
        return None
    small = build.reduce(combine, x, [k for k, axis in enumerate(own) if axis in axes])
    small = build.mul(small, build.convert(constant(copies, INDEX), x.dtype)) if multiplies else small
    left = ops.other_axes(spread.result.rank, axes)
    return build.broadcast(small, op.result.shape, [left.index(axis) for axis in own if axis in left])


@pattern(ops.REDUCE, of=ops.PAD)
def reduction_of_pad(op: Op, pad: Op) -> Replacement:
    """Reduce only the core of an array that is padded with what the reduction starts from."""
    inner, axes, combine = as_padded(pad), op.attrs["axes"], op.attrs["combine"]
    if inner is None or build.number_of(inner.fill) != ops.identity_of(combine, inner.fill.dtype):
        return None
    if combine is ops.MUL and inner.fill.kind == "c":
        return None  # An infinity times 1 + 0j has a NaN in it.
    padding = (inner.padding[axis] for axis in ops.other_axes(inner.core.rank, axes))
    return build.pad(build.reduce(combine, inner.core, axes), inner.fill, padding)


@pattern(ops.REDUCE, of=ops.CONCATENATE)
def reduction_of_concatenation(op: Op, join: Op, keeps_ties: bool = True) -> Replacement:
    """Reduce each part of a concatenation, so that it need not be made."""
    parts, axis, axes, combine = join.operands[1:], join.attrs["axis"], op.attrs["axes"], op.attrs["combine"]
    if len(parts) > MOST_SPLIT_PARTS or not is_only_use(join.result):
        return None
    if axis in axes and combine not in _IDEMPOTENT and (sums_wider(op.result) or combine is ops.MUL):
        return None
    if axis in axes and keeps_ties and _shares_out_ties(op):
        return None
    reduced = [build.reduce(combine, x, axes) for x in parts]
    if axis in axes:
        return functools.reduce(functools.partial(build.apply, combine), reduced)
    return build.emit(ops.CONCATENATE, join.operands[0], *reduced, axis=axis - sum(k < axis for k in axes))


@pattern(ops.REDUCE, of=ops.TRANSPOSE, default=False)
def reduction_of_transpose(op: Op, inner: Op) -> Replacement:
    """Reduce first and transpose what is left."""
    order, axes = inner.attrs["order"], op.attrs["axes"]
    left = [axis for k, axis in enumerate(order) if k not in axes]
    reduced = build.reduce(op.attrs["combine"], inner.operands[0], (order[k] for k in axes))
    return build.transpose(reduced, [sorted(left).index(axis) for axis in left])


@pattern(ops.REDUCE, of=ops.REDUCE, default=False)
def merge_reductions(op: Op, inner: Op) -> Replacement:
    """Make one reduction of two with the same op."""
    x, combine, first = inner.operands[0], op.attrs["combine"], inner.attrs["axes"]
    if inner.attrs["combine"] is not combine or sums_wider(x) or _shares_out_ties(op) or not is_only_use(inner.result):
        return None
    left = ops.other_axes(x.rank, first)
    return build.reduce(combine, x, [*first, *(left[axis] for axis in op.attrs["axes"])])
