"""Turns large writes and concatenations into overlays, which fuse with what surrounds them.

The adjoint of a stencil adds into one shifted window for each of its points. As a sum of overlays,
that is one pass which gathers, instead of a pass for each point.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from zymase.ir import build, ops
from zymase.ir.analysis import reachable
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, Value
from zymase.native.own_ops import OVERLAY, overlay

_LEAST_SIZE = 64
_LEAST_COVERAGE = 0.6
_MOST_PARTS = 4
_THICKEST_FACE = 4


def joins_lazily(parts: Sequence[Value]) -> bool:
    sizes = [part.type.static_size for part in parts]
    return len(parts) <= _MOST_PARTS and all(sizes) and sum(filter(None, sizes)) >= _LEAST_SIZE


def _corner(op: Op | None) -> list[int] | None:
    """Return where a write starts, if it covers most of its array with a window that is known."""
    if op is None or op.definition not in (ops.UPDATE, ops.ACCUMULATE) or op.result.dtype.char not in "fdFD":
        return None
    window, whole, part = ops.window_of(op), op.result.type.static_size, op.operands[1].type.static_size
    corner = [start for start, _, step in window if isinstance(start, int) and step == 1]
    is_large = whole and part and part >= max(_LEAST_SIZE, _LEAST_COVERAGE * whole)
    return corner if (is_large or _wraps_around(op)) and len(corner) == len(window) else None


def _wraps_around(write: Op) -> bool:
    """Tell whether a write adds into a thin face of a large array, as the adjoint of a roll does."""
    shape, part = write.result.type.static_shape, write.operands[1].type.static_shape
    if write.definition is not ops.ACCUMULATE or not shape or not part or len(part) < len(shape):
        return False
    short = [(span, n) for span, n in zip(ops.window_of(write), shape, strict=True) if span.size != n]
    on_a_face = [0 < min(part) <= _THICKEST_FACE and span.start in (0, n - min(part)) for span, n in short]
    return on_a_face == [True] and math.prod(shape) >= _LEAST_SIZE


def _is_computed_in_passing(value: Value) -> bool:
    maker = value.op.definition if value.op and value.shape else None
    return isinstance(maker, ops.Elementwise) or maker in (ops.SLICE, ops.BROADCAST, ops.TRANSPOSE, OVERLAY)


def _reads_other_elements(write: Op) -> bool:
    """Tell whether a write needs a temporary, since it reads its array outside the element being written."""
    cone = reachable(write.operands[1:2], lambda x: x.op.operands if x.op and _is_computed_in_passing(x) else ())
    reads = (op for x in cone if x.shape and (op := x.made_by(ops.SLICE)) and op.operands[0] is write.operands[0])
    ranges, window = current().ranges, ops.window_of(write)
    return any(not (ranges.same_window(w, window) or ranges.disjoint(w, window)) for w in map(ops.window_of, reads))


class _Overlayer(Copier):
    def __init__(self, function: Block) -> None:
        super().__init__()
        self.written_again = {op.operands[0] for op in function.walk() if _corner(op) and not _wraps_around(op)}

    def copy_op(self, op: Op) -> None:
        corner = _corner(op)
        if corner is None or not self._saves_a_pass(op):
            super().copy_op(op)
            return
        under, part = self.all(op.operands[:2])
        lay = functools.partial(overlay, part=part, corner=corner)
        nothing, is_update = ops.neutral_of(ops.ADD, part.dtype), op.definition is ops.UPDATE
        self.new[op.result] = lay(under) if is_update else build.add(under, lay(build.full(under.type, nothing)))

    def _saves_a_pass(self, write: Op) -> bool:
        if _wraps_around(write):
            return _is_computed_in_passing(self[write.operands[0]])
        in_a_chain = write.result in self.written_again
        return in_a_chain or _is_computed_in_passing(self[write.operands[0]]) or _reads_other_elements(write)


def use_overlays(function: Block) -> Block:
    return _Overlayer(function).copy_function(function)
