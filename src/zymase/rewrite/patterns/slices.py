"""Moving slices toward the ops that make their operands, so that less is computed."""

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Op, Value, sizes, unique
from zymase.ir.ops import Span, Window
from zymase.rewrite import geometry
from zymase.rewrite.geometry import is_solid, kept_axes
from zymase.rewrite.matcher import ELEMENTWISE, Replacement, is_only_use, pattern
from zymase.rewrite.patterns.constants import evaluated


@pattern(ops.SLICE, of=ops.SLICE)
def merge_slices(op: Op, inner: Op) -> Replacement:
    """Make one slice of two."""
    x, outer = inner.operands[0], iter(ops.window_of(op))
    if x.type.growable or op.result.type.run_time_extents or 0 in op.result.shape:
        return None

    def within(span: Span, part: Span) -> Span:
        return Span(build.total(span.start, (span.step, part.start)), part.size, span.step * part.step)

    return build.read(x, tuple(within(span, next(outer)) if span.step else span for span in ops.window_of(inner)))


@pattern(ops.SLICE, of=ops.TRANSPOSE)
def slice_of_transpose(op: Op, inner: Op) -> Replacement:
    """Slice first and transpose after."""
    window, order = ops.window_of(op), inner.attrs["order"]
    part = build.read(inner.operands[0], tuple(window[axis] for axis in build.inverse_order(order)))
    left = [order[axis] for axis in kept_axes(window)]
    return build.transpose(part, [sorted(left).index(axis) for axis in left])


@pattern(ops.SLICE, of=ops.RESHAPE)
def slice_of_reshape(op: Op, inner: Op) -> Replacement:
    """Slice first and reshape after, if the slice is a window before the reshape too."""
    x, picked = inner.operands[0], geometry.positions(ops.window_of(op))
    if picked is None or not is_solid(x, inner.result, op.result):
        return None
    shape, taken = sizes(inner.result), list(map(range, sizes(x)))
    for group in geometry.groups(sizes(x), shape):
        first, *others = (picked[axis] for axis in group.new)
        if len(group.old) == len(group.new) == 1:
            taken[group.old[0]] = first
            continue
        start, size = first.start * group.new_row, len(first) * group.new_row
        is_run = (first.step == 1 or len(first) == 1) and others == [range(shape[axis]) for axis in group.new[1:]]
        if not is_run or start % group.old_row or size % group.old_row:
            return None
        taken[group.old[0]] = range(start // group.old_row, (start + size) // group.old_row)
    return geometry.reshape(build.read(x, build.window(taken)), op.result.shape)


def _is_smaller_part(op: Op, most: float = 1) -> bool:
    """Tell whether a slice takes less than the share `most` of an array that nothing else uses."""
    x, estimate = op.operands[0], current().ranges.estimate
    return is_only_use(x) and (not op.result.shape or estimate(op.result.shape) < most * estimate(x.shape))


@pattern(ops.SLICE, of=ELEMENTWISE)
def slice_of_elementwise(op: Op, inner: Op, most: float = 0.9) -> Replacement:
    """Compute only the elements that a slice takes, unless that is nearly all of them."""
    if not _is_smaller_part(op, most):
        return None
    parts = {x: build.read(x, ops.window_of(op)) for x in unique(inner.operands)}
    return build.emit(inner.definition, *(parts[x] for x in inner.operands), **inner.attrs)


def _part(x: Value, spans: dict[int, Span]) -> tuple[Value, list[int]]:
    """Slice some axes. Also return the axes that are left."""
    window: Window = tuple(spans.get(axis, Span(0, n, 1)) for axis, n in enumerate(x.shape))
    return build.read(x, window), kept_axes(window)


@pattern(ops.SLICE, of=ops.REDUCE)
def slice_of_reduction(op: Op, inner: Op) -> Replacement:
    """Reduce only the rows that a slice takes."""
    if not _is_smaller_part(op):
        return None
    x, axes = inner.operands[0], inner.attrs["axes"]
    part, left = _part(x, dict(zip(ops.other_axes(x.rank, axes), ops.window_of(op), strict=True)))
    return build.reduce(inner.attrs["combine"], part, map(left.index, axes))


@pattern(ops.SLICE, of=ops.DOT)
def slice_of_dot(op: Op, dot: Op) -> Replacement:
    """Multiply only the rows, columns and batches that a slice takes."""
    if not _is_smaller_part(op):
        return None
    window, batch, contract = ops.window_of(op), dot.attrs["batch"], dot.attrs["contract"]
    shared, rest = window[: len(batch[0])], iter(window[len(batch[0]) :])
    parts, batches, contracts = [], [], []
    for side, x in enumerate(dot.operands):
        spans = {axis: next(rest) for axis in ops.free_axes(x.rank, side, batch, contract)}
        part, left = _part(x, spans | dict(zip(batch[side], shared, strict=True)))
        parts.append(part)
        batches.append([left.index(axis) for axis in batch[side] if axis in left])
        contracts.append([left.index(axis) for axis in contract[side]])
    return build.dot(parts[0], parts[1], contracts, batches)


@pattern(ops.SLICE, of=ops.UPDATE)
def slice_of_update(op: Op, write: Op) -> Replacement:
    """Read from the part that was written, or skip a write that only this slice follows and that it misses."""
    (x, part), window, written = write.operands[:2], ops.window_of(op), ops.window_of(write)
    # Another user of the write may yet turn up. To read past it would then cost a copy, which no loop can afford.
    in_loop = any(scope.repeats for scope in current().scopes)
    if not in_loop and is_only_use(write.result) and current().ranges.disjoint(window, written):
        return build.read(x, window)
    picked, places = geometry.positions(window), geometry.positions(written)
    if picked is None or places is None or any(axis.step < 0 or not axis for axis in (*picked, *places)):
        return None
    overlaps = list(map(geometry.overlap, picked, places))
    if any(len(ours) < len(axis) for (ours, _), axis in zip(overlaps, picked, strict=True)):
        return None
    # The part may be a view of the array as it was, which must not be read once the write has happened.
    if not (is_only_use(write.result) or part.op is None or build.splat_of(part)):
        return None
    inside = build.read(part, build.window(overlaps[axis][1] for axis in kept_axes(written)))
    return geometry.reshape(inside, op.result.shape)


@pattern(ops.GATHER)
def gather_as_slice(op: Op) -> Replacement:
    """Make a slice of a gather at evenly spaced, constant positions."""
    x, *indices = op.operands
    known = evaluated(indices[0]) if len(indices) == indices[0].rank == 1 else None
    if known is None or len(data := known.data) < 2:
        return None
    step = int(data[1] - data[0])
    if not step or (data[1:] - data[:-1] != step).any() or x.type.growable:
        return None
    return build.read(x, build.along(x.shape, 0, Span(int(data[0]), len(data), step)))


@pattern(ops.GATHER)
def gather_of_splat(op: Op) -> Replacement:
    """Repeat a number in the shape that a gather gives."""
    scalar = build.splat_of(op.operands[0])
    return scalar and build.broadcast(scalar, op.result.shape)
