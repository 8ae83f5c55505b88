"""Reads and writes of windows.

None of these reads an older version of an array than the op did, since that would force a copy.
"""

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Op, Value
from zymase.ir.ops import Span
from zymase.rewrite.geometry import kept_axes
from zymase.rewrite.matcher import Replacement, pattern


def _reads_target(value: Value, write: Op) -> bool:
    """Tell whether `value` is what stood in the window that `write` writes."""
    read = value.made_by(ops.SLICE)
    if read is None or read.operands[0] is not write.operands[0]:
        return False
    return current().ranges.same_window(ops.window_of(read), ops.window_of(write))


@pattern(ops.SLICE, ops.UPDATE, ops.ACCUMULATE)
def whole_window(op: Op) -> Replacement:
    """Drop a slice of a whole array, or a write over all of one."""
    if ops.window_of(op) != ops.whole(op.operands[0].shape):
        return None
    if op.definition is ops.ACCUMULATE:
        return build.add(*op.operands[:2])
    return op.operands[op.definition is ops.UPDATE]


@pattern(ops.SLICE)
def slice_of_broadcast(op: Op) -> Replacement:
    """Slice first and broadcast after."""
    spread = op.operands[0].made_by(ops.BROADCAST)
    if spread is None:
        return None
    window, axes = ops.window_of(op), spread.attrs["axes"]
    kept = kept_axes(window)
    part = build.read(spread.operands[0], tuple(window[axis] for axis in axes))
    return build.broadcast(part, op.result.shape, [kept.index(axis) for axis in axes if axis in kept])


@pattern(ops.SLICE)
def element_of_iota(op: Op) -> Replacement:
    """Give the position for an element of an iota."""
    return op.operands[1] if op.operands[0].made_by(ops.IOTA) and not op.result.shape else None


@pattern(ops.SLICE)
def read_written_element(op: Op) -> Replacement:
    """Give the element that was just written."""
    write = op.operands[0].made_by(ops.UPDATE)
    if write and not op.result.shape and current().ranges.same_window(ops.window_of(op), ops.window_of(write)):
        return write.operands[1]
    return None


@pattern(ops.SCATTER)
def fill_diagonal_by_select(op: Op) -> Replacement:
    """Set the diagonal of a matrix in the pass that computes it, so that the matrix need not be stored."""
    x, parts, *positions = op.operands
    fill, source = build.splat_of(parts), x.op and x.op.definition
    is_fresh = source is ops.REDUCE or isinstance(source, ops.Elementwise)
    on_diagonal = len(positions) == 2 and positions[0] is positions[1] and positions[0].made_by(ops.IOTA)
    if not (fill and is_fresh and on_diagonal and x.shape == parts.shape * 2 and op.attrs["combine"] is None):
        return None
    return build.select(build.eq(build.iota(x.shape, 0), build.iota(x.shape, 1)), fill, x)


@pattern(ops.UPDATE, ops.ACCUMULATE)
def write_without_unit_axes(op: Op) -> Replacement:
    """Write a part as it was before it got axes of length one, so that an element is written as a scalar."""
    x, part = op.operands[:2]
    spread = part.made_by(ops.BROADCAST)
    units = [k for k, n in enumerate(part.shape) if n == 1 and k not in spread.attrs["axes"]] if spread else []
    if not units:
        return None
    window = ops.window_of(op)
    dropped = {kept_axes(window)[k] for k in units}
    plain = build.read(part, tuple(Span(0) if k in units else Span(0, n, 1) for k, n in enumerate(part.shape)))
    write = build.update if op.definition is ops.UPDATE else build.accumulate
    return write(x, plain, tuple(Span(span.start) if axis in dropped else span for axis, span in enumerate(window)))


@pattern(ops.UPDATE)
def write_what_was_read(op: Op) -> Replacement:
    """Drop a write of what is there already."""
    return op.operands[0] if _reads_target(op.operands[1], op) else None


@pattern(ops.UPDATE)
def update_to_accumulate(op: Op) -> Replacement:
    """Add into a window instead of reading, adding and writing it."""
    total = op.operands[1].made_by(ops.ADD, ops.SUB)
    if total is None:
        return None
    adds, (a, b) = total.definition is ops.ADD, total.operands
    if _reads_target(a, op):
        return build.accumulate(op.operands[0], b if adds else build.neg(b), ops.window_of(op))
    return build.accumulate(op.operands[0], a, ops.window_of(op)) if adds and _reads_target(b, op) else None


@pattern(ops.UPDATE)
def masked_update_to_accumulate(op: Op) -> Replacement:
    """Add either a part or nothing into a window, instead of choosing between the sum and what was there."""
    choice = op.operands[1].made_by(ops.SELECT)
    if choice is None or op.result.kind == "c" or not _reads_target(choice.operands[2], op):
        return None
    mask, total, old = choice.operands
    terms = total.op.operands if total.op and total.op.definition is ops.ADD else ()
    if old not in terms:
        return None
    part = build.select(mask, terms[terms[0] is old], -0.0)
    return build.accumulate(op.operands[0], part, ops.window_of(op))
