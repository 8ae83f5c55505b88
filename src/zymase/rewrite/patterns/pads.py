"""Moving pads outward, so that no work is done on the padding."""

import math

from zymase.ir import build, ops
from zymase.ir.build import number_of
from zymase.ir.core import Op, Value, sizes
from zymase.ir.ops import Padding, Window
from zymase.rewrite import geometry
from zymase.rewrite.geometry import Padded, as_padded, padded
from zymase.rewrite.matcher import ELEMENTWISE, Replacement, is_only_use, pattern, source


@pattern(ops.PAD)
def pad_of_nothing_new(op: Op) -> Replacement:
    """Drop a pad that adds nothing, and make a broadcast of one that holds only its fill."""
    x, fill = op.operands
    if not any(map(any, op.attrs["padding"])):
        return x
    return build.broadcast(fill, op.result.shape) if 0 in x.shape or build.splat_of(x) is fill else None


def _part_of_pad(pad: Op, window: Window, picked: list[range]) -> tuple[Window, list[Padding]] | None:
    """Return which part of a pad's operand is in a window, and its padding there, or None if no part is."""
    taken, padding = [], []
    for axis, extent, wanted in zip(pad.attrs["padding"], sizes(pad.operands[0]), picked, strict=True):
        kept, places = axis.survivors(extent)
        ours, theirs = geometry.overlap(wanted, places)
        if not ours:
            return None
        taken.append(kept[theirs.start : theirs.stop : theirs.step if len(ours) > 1 else 1][: len(ours)])
        padding.append(Padding(ours[0], len(wanted) - 1 - ours[-1], ours.step - 1 if len(ours) > 1 else 0))
    return geometry.like(window, taken), [padding[axis] for axis in geometry.kept_axes(window)]


@pattern(ops.PAD)
def negative_pad_as_slice(op: Op) -> Replacement:
    """Slice off what a negative pad cuts off."""
    if all(min(axis) >= 0 for axis in op.attrs["padding"]):
        return None
    (x, fill), shape = op.operands, sizes(op.result)
    part = _part_of_pad(op, ops.whole(shape), list(map(range, shape)))
    return build.pad(build.read(x, part[0]), fill, part[1]) if part else build.broadcast(fill, shape)


@pattern(ops.SLICE, of=ops.PAD)
def slice_of_pad(op: Op, pad: Op, shared: bool = False) -> Replacement:
    """Slice first and pad after. A pad with other users stays, unless the slice needs no pad of its own."""
    (x, fill), window = pad.operands, ops.window_of(op)
    picked = geometry.positions(window)
    if picked is None or any(axis.step < 0 for axis in picked):
        return None
    part = _part_of_pad(pad, window, picked)
    if part is None:
        return build.broadcast(fill, op.result.shape)
    pays = shared or is_only_use(pad.result) or not any(map(any, part[1]))
    return build.pad(build.read(x, part[0]), fill, part[1]) if pays else None


@pattern(ops.PAD, of=ops.PAD)
def merge_pads(op: Op, inner: Op) -> Replacement:
    """Make one pad of two with the same fill."""
    first, second = as_padded(inner), as_padded(op)
    if not (first and second and first.fill is second.fill) or any(axis.interior for axis in second.padding):
        return None
    pairs = zip(first.padding, second.padding, strict=True)
    return build.pad(first.core, first.fill, (Padding(a.low + b.low, a.high + b.high, a.interior) for a, b in pairs))


@pattern(ops.TRANSPOSE, of=ops.PAD)
def transpose_of_pad(op: Op, pad: Op) -> Replacement:
    """Transpose first and pad after."""
    (x, fill), order = pad.operands, op.attrs["order"]
    return build.pad(build.transpose(x, order), fill, (pad.attrs["padding"][axis] for axis in order))


@pattern(ops.BROADCAST, of=ops.PAD)
def broadcast_of_pad(op: Op, pad: Op) -> Replacement:
    """Broadcast first and pad after."""
    (x, fill), axes = pad.operands, op.attrs["axes"]
    if not geometry.is_solid(op.result):
        return None
    extents, padding = dict(zip(axes, x.shape, strict=True)), dict(zip(axes, pad.attrs["padding"], strict=True))
    spread = build.broadcast(x, tuple(extents.get(k, n) for k, n in enumerate(op.result.shape)), axes)
    return build.pad(spread, fill, (padding.get(axis, Padding()) for axis in range(spread.rank)))


@pattern(ops.RESHAPE, of=ops.PAD)
def reshape_of_pad(op: Op, pad: Op) -> Replacement:
    """Reshape first and pad after, if the padding is still whole rows."""
    if not (inner := as_padded(pad)) or not geometry.is_solid(op.result):
        return None
    shape, padding = list(sizes(op.result)), [Padding()] * op.result.rank
    for group in geometry.groups(sizes(pad.result), shape):
        first, *others = (inner.padding[axis] for axis in group.old)
        if len(group.old) == len(group.new) == 1:
            padding[group.new[0]], shape[group.new[0]] = first, sizes(inner.core)[group.old[0]]
            continue
        low, high = first.low * group.old_row, first.high * group.old_row
        if first.interior or any(map(any, others)) or math.gcd(low, high) % group.new_row:
            return None
        padding[group.new[0]] = Padding(low // group.new_row, high // group.new_row)
        shape[group.new[0]] -= (low + high) // group.new_row
    return build.pad(geometry.reshape(inner.core, tuple(shape)), inner.fill, padding)


@pattern(*ELEMENTWISE)
def elementwise_of_pads(op: Op) -> Replacement:
    """Compute on the cores and on the fills, if each operand has the same padding or repeats one number."""
    first = next((pad for x in op.operands if x.op and x.op.definition is ops.PAD and (pad := padded(x))), None)
    if first is None:
        return None
    cores, fills = [], []
    for x in op.operands:
        if (pad := padded(x)) and pad.padding == first.padding:
            cores.append(pad.core)
            fills.append(pad.fill)
        elif scalar := build.splat_of(x):
            cores.append(build.broadcast(scalar, first.core.shape))
            fills.append(scalar)
        else:
            return None
    core, fill = (build.emit(op.definition, *operands, **op.attrs) for operands in (cores, fills))
    return build.pad(core, fill, first.padding)


@pattern(ops.MUL, ops.SCALE, ops.DIV)
def product_with_zero_pad(op: Op, unsafe: bool = False) -> Replacement:
    """Multiply only the core of an array padded with zeros, for integers and for `scale`."""
    if not (unsafe or op.definition is ops.SCALE or op.result.kind in "iu"):
        return None
    for a, b in (op.operands, op.operands[::-1])[: 1 + (op.definition is ops.MUL)]:
        if (pad := padded(a)) and number_of(pad.fill) == 0:
            return build.pad(build.emit(op.definition, pad.core, build.read(b, pad.window)), 0, pad.padding)
    return None


def _axis_of_tiling(first: Padded, second: Padded) -> int | None:
    """Return the axis along which one core is followed by the other, if the two fill the array."""
    padded_axes = [
        axis for axis, pair in enumerate(zip(first.padding, second.padding, strict=True)) if any(map(any, pair))
    ]
    if len(padded_axes) != 1:
        return None
    (axis,) = padded_axes
    wanted = Padding(0, sizes(second.core)[axis]), Padding(sizes(first.core)[axis], 0)
    return axis if (first.padding[axis], second.padding[axis]) == wanted else None


@pattern(ops.ADD, ops.SUB, ops.MUL, ops.MAX, ops.MIN, ops.AND, ops.OR)
def abutting_pads_as_concatenation(op: Op) -> Replacement:
    """Join the cores of two pads that lie side by side, each combined with the other's fill."""
    a, b = map(padded, op.operands)
    if not (a and b):
        return None
    ahead, behind = _axis_of_tiling(a, b), _axis_of_tiling(b, a)
    axis = behind if ahead is None else ahead
    if axis is None:
        return None
    parts = [build.apply(op.definition, a.core, b.fill), build.apply(op.definition, a.fill, b.core)]
    return build.concatenate(parts[::-1] if ahead is None else parts, axis)


@pattern(ops.ADD, ops.MUL, unsafe=True, default=False)
def regroup_pads(op: Op) -> Replacement:
    """Turn `(x + pad(a)) + pad(b)` into `x + pad(a + b)`, and likewise for a product."""
    for nested, outer in (op.operands, op.operands[::-1]):
        inner, last = source(nested, op.definition), padded(outer)
        if not (inner and last and is_only_use(nested)):
            continue
        for x, other in (inner.operands, inner.operands[::-1]):
            if (first := padded(other)) and first.padding == last.padding:
                return build.apply(op.definition, x, _combined(op, first, last))
    return None


def _combined(op: Op, a: Padded, b: Padded) -> Value:
    return build.pad(build.apply(op.definition, a.core, b.core), build.apply(op.definition, a.fill, b.fill), a.padding)
