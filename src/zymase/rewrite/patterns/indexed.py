"""Gathers and scatters that touch a few elements of a large slice or transpose, as `A[i, columns]` does.

In a loop, these go to the array itself. Otherwise each trip would copy the view to write it, or fill an array of its
size with the adjoint of a read.
"""

from collections.abc import Sequence

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Op, Value, as_value
from zymase.ir.ops import Span
from zymase.rewrite.geometry import kept_axes
from zymase.rewrite.matcher import Replacement, is_in_a_loop, pattern

_LARGEST_SHARE = 1 / 4


def _is_sparse(view: Op, part: Value) -> bool:
    estimate = current().ranges.estimate
    is_few = estimate(part.shape) <= _LARGEST_SHARE * estimate(view.result.shape)
    return is_few and is_in_a_loop(view.result) and not view.operands[0].type.growable


def _positions_through(view: Op, positions: Sequence[Value]) -> list[Value]:
    """Turn positions in a slice or a transpose into positions in its operand."""
    x, seen = view.operands[0], view.result
    if view.definition is ops.SLICE:
        window = ops.window_of(view)
        sources: Sequence[int] = kept_axes(window)
    else:
        window, sources = ops.whole(x.shape), view.attrs["order"]
    # The last axes need no positions, if the view leaves them as they are.
    rank, seen_rank = x.rank, seen.rank
    while (
        seen_rank > len(positions)
        and sources[seen_rank - 1] == rank - 1
        and window[rank - 1] == Span(0, x.shape[rank - 1], 1)
    ):
        rank, seen_rank = rank - 1, seen_rank - 1
    given = range(positions[0].rank)
    shape = positions[0].shape + seen.shape[len(positions) : seen_rank]
    counts = [build.broadcast(p, shape, given) for p in positions]
    counts += (build.iota(shape, axis) for axis in range(len(given), len(shape)))

    def along(axis: int, span: Span) -> Value:
        start = build.broadcast(as_value(span.start), shape)
        return build.add(start, build.mul(counts[sources.index(axis)], span.step)) if span.step else start

    return [along(axis, span) for axis, span in enumerate(window[:rank])]


@pattern(ops.GATHER, of=(ops.SLICE, ops.TRANSPOSE))
def gather_through_view(op: Op, view: Op) -> Replacement:
    """In a loop, gather a few elements of a slice or a transpose from the array itself."""
    if not _is_sparse(view, op.result):
        return None
    return build.gather(view.operands[0], _positions_through(view, op.operands[1:]))


def _puts_back(op: Op, view: Op) -> bool:
    """Tell whether an update or a transpose undoes a view."""
    if op.definition is ops.TRANSPOSE:
        return view.definition is ops.TRANSPOSE and view.attrs["order"] == build.inverse_order(op.attrs["order"])
    is_of_target = view.definition is ops.SLICE and view.operands[0] is op.operands[0]
    return is_of_target and current().ranges.same_window(ops.window_of(view), ops.window_of(op))


@pattern(ops.UPDATE, ops.TRANSPOSE)
def scatter_through_view(op: Op) -> Replacement:
    """In a loop, scatter a few elements of a slice or a transpose into the array itself."""
    scatter = op.operands[op.definition is ops.UPDATE].made_by(ops.SCATTER)
    if scatter is None:
        return None
    seen, parts, *positions = scatter.operands
    if not (seen.op and _puts_back(op, seen.op) and _is_sparse(seen.op, parts)):
        return None
    return build.scatter(seen.op.operands[0], parts, _positions_through(seen.op, positions), scatter.attrs["combine"])
