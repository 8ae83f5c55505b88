"""Writes the ops that read and write parts of an array.

Whatever its positions, the text stays inside its arrays: StableHLO clamps a read, and clamps or drops a write.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from zymase.ir import build, builder, ops
from zymase.ir.core import BOOL, INDEX, Constant, Data, DType, Extent, Op, Type, Value, as_value, sizes
from zymase.ir.ops import Padding, Span
from zymase.stablehlo.export.arrays import select
from zymase.stablehlo.export.text import Tensor, names
from zymase.stablehlo.export.writer import Writer, writes

_SPARSEST_MASKED_WRITE = 8
"""A strided write rewrites all that it spans if that is at most this many times its own size; otherwise it scatters."""

_WIDEST_HALO = 8
"""An axis counts as split among devices if its extent is this near to that of an argument's axis that is."""


class _Box:
    """The smallest block of an array that holds a window, and where the window's elements lie in it."""

    def __init__(self, w: Writer, op: Op) -> None:
        self.window, self.bounds = ops.window_of(op), sizes(op.operands[0])
        self.counts: tuple[int, ...] = tuple(span.size for span in self.window)  # type: ignore[misc]
        self.steps = [abs(span.step) or 1 for span in self.window]
        self.shape = tuple((n - 1) * step + 1 for n, step in zip(self.counts, self.steps, strict=True))
        self.reversed = [k for k, span in enumerate(self.window) if span.step < 0]
        self.kept = [k for k, span in enumerate(self.window) if span.step]
        self.is_fixed = all(isinstance(span.start, int) for span in self.window)
        # A window that is too large for its array lies on a path that is never taken, or that has failed a check.
        self.is_void = 0 in self.counts or any(n > bound for n, bound in zip(self.shape, self.bounds, strict=True))
        self._w = w

    def crosses_devices(self) -> bool:
        """XLA would gather all of an array to find a part that moves along a split axis. By position, it need not."""
        moves = any(isinstance(self.window[axis].start, Value) for axis in self.cut_across_devices())
        return moves and 4 * math.prod(self.counts) <= math.prod(self.bounds)

    def cut_across_devices(self) -> list[int]:
        """Return the axes that are likely to be split among devices, and of which the window takes only some."""
        extents = self._w.target.split_extents or ()
        cut = (axis for axis, n in enumerate(self.bounds) if self.counts[axis] < n)
        return [axis for axis in cut if any(abs(self.bounds[axis] - n) <= _WIDEST_HALO for n in extents)]

    def _behind(self, axis: int) -> int:
        return self.shape[axis] - 1 if axis in self.reversed else 0

    def _room(self, axis: int) -> int:
        return self.bounds[axis] - self.shape[axis]

    def _fixed_corner(self, axis: int, start: int) -> int:
        return min(max(start - self._behind(axis), 0), self._room(axis))

    def ranges(self) -> list[range]:
        """Return the positions of a fixed window along each axis, in rising order."""
        corners = (self._fixed_corner(k, span.start) for k, span in enumerate(self.window))  # type: ignore[arg-type]
        return [range(c, c + n, step) for c, n, step in zip(corners, self.shape, self.steps, strict=True)]

    @functools.cached_property
    def corner(self) -> list[Tensor]:
        def corner(axis: int, start: Extent) -> Value:
            if isinstance(start, int):
                return as_value(self._fixed_corner(axis, start))
            if behind := self._behind(axis):
                return build.sub(start, behind)
            # With jax 0.10, XLA joins two dynamic slices and forgets that the second clamps its start.
            return start if self._w.target.platform else _unclamped(start, self._room(axis))

        def corners() -> list[Value]:
            found = [corner(k, span.start) for k, span in enumerate(self.window)]
            dtypes = {x.dtype for x in found if not isinstance(x, Constant)}
            dtype = dtypes.pop() if len(dtypes) == 1 else INDEX
            dtype = dtype if max(self.bounds, default=0) <= np.iinfo(dtype).max else INDEX
            return [build.convert(x, dtype) for x in found]

        return self._w.emit(corners)

    def read(self, x: Tensor) -> Tensor:
        if self.is_fixed:
            return self._w.shapes.slice(x, [range(r.start, r.stop) for r in self.ranges()])
        if self.shape == x.shape:
            return x
        tail = f", sizes = {list(self.shape)}"
        return self._w.text.op("stablehlo.dynamic_slice", [x, *self.corner], Type(x.dtype, self.shape), tail)

    def write(self, x: Tensor, block: Tensor) -> Tensor:
        if self.shape == x.shape:
            return block
        return self._w.text.op("stablehlo.dynamic_update_slice", [x, block, *self.corner], x.type)

    def oriented(self, part: Tensor) -> Tensor:
        """Give what is written the rank and the direction of the array."""
        axes = [self.kept.index(k) if k in self.kept else None for k in range(len(self.window))]
        return self._w.shapes.reverse(self._w.shapes.view(part, axes, self.counts), self.reversed)

    def spread(self, part: Tensor, fill: Tensor, *, in_array: bool = False) -> Tensor:
        """Pad an oriented part to the shape of the box, or of the whole array."""
        ends = [(r.start, n - r.stop) for r, n in zip(self.ranges(), self.bounds, strict=True)] if in_array else None
        gaps = [(step - 1) * (n > 1) for n, step in zip(self.counts, self.steps, strict=True)]
        return self._w.shapes.pad(part, fill, [Padding(*ends[k] if ends else (0, 0), n) for k, n in enumerate(gaps)])


def _unclamped(start: Value, room: int) -> Value:
    """Undo what a dynamic slice does itself: it takes any integer type, and keeps a start from 0 to `room`."""
    while op := start.made_by(ops.MAX, ops.MIN, ops.CONVERT):
        if op.definition is ops.CONVERT:
            inner = op.operands[0]
            if inner.dtype.kind not in "iu" or not np.can_cast(inner.dtype, start.dtype):
                break
        else:
            inner, limit = sorted(op.operands, key=lambda x: isinstance(x, Constant))
            if not isinstance(limit, Constant) or (limit.data > 0 if op.definition is ops.MAX else limit.data < room):
                break
        start = inner
    return start


@writes(ops.SLICE)
def _slice(w: Writer, op: Op) -> Tensor:
    box, x = _Box(w, op), w[op.operands[0]]
    if box.is_void:
        return w.number(0, x.dtype, sizes(op.result))
    if box.crosses_devices():
        return w.emit(lambda: build.gather(op.operands[0], _positions(box.window, op.result.shape)))[0]
    if box.is_fixed:
        part = w.shapes.slice(x, box.ranges())
    else:
        part = w.shapes.slice(box.read(x), list(map(range, [0] * len(box.shape), box.shape, box.steps)))
    return w.shapes.view(w.shapes.reverse(part, box.reversed), box.kept, sizes(op.result))


@writes(ops.UPDATE, ops.ACCUMULATE)
def _write(w: Writer, op: Op) -> Tensor:
    box, (array, written) = _Box(w, op), op.operands[:2]
    x, adds, fill = w[array], op.definition is ops.ACCUMULATE, build.splat_of(array)
    if box.is_void:
        return x
    part = box.oriented(w[written])
    if box.is_fixed and fill and (not adds or build.number_of(fill) == 0):
        return box.spread(part, w[fill], in_array=True)
    if box.is_fixed and box.cut_across_devices():
        # XLA pads by exchanging halos, but may gather both arrays for an update.
        spread = box.spread(part, w.text.constant(_nothing(x.dtype)), in_array=True)
        return _add(w, x, spread) if adds else select(w, w.emit(lambda: _mask(box.ranges(), x.shape))[0], spread, x)
    if box.crosses_devices() or math.prod(box.shape) > _SPARSEST_MASKED_WRITE * math.prod(box.counts):
        return w.emit(lambda: _scattered(array, written, box.window, adds=adds))[0]
    if not adds:
        if box.shape == box.counts:
            return box.write(x, part)
        mask = box.spread(w.number(True, BOOL, box.counts), w.number(False, BOOL))
        return box.write(x, select(w, mask, box.spread(part, w.number(0, x.dtype)), box.read(x)))
    nothing = w.text.constant(_nothing(x.dtype))
    if box.is_fixed and 2 * math.prod(box.shape) >= math.prod(x.shape):
        return _add(w, x, box.spread(part, nothing, in_array=True))
    return box.write(x, _add(w, box.read(x), box.spread(part, nothing)))


def _mask(ranges: Sequence[range], shape: tuple[int, ...]) -> Value:
    tests = []
    for axis, positions in enumerate(ranges):
        if len(positions) < shape[axis]:
            offset = build.sub(build.iota(shape, axis), positions.start)
            tests += [build.le(0, offset), build.le(offset, positions[-1] - positions.start)]
            tests += [build.eq(build.apply(ops.TRUNC_MOD, offset, positions.step), 0)] * (positions.step > 1)
    return functools.reduce(build.both, tests)


def _nothing(dtype: DType) -> Data:
    """Only minus zero leaves every float as it is, when it is added."""
    return np.asarray(-0.0).astype(dtype)


def _add(w: Writer, a: Tensor, b: Tensor) -> Tensor:
    return w.text.op("stablehlo.add", [a, b], a.type, short=True)


def _positions(window: Sequence[Span], shape: tuple[Extent, ...]) -> list[Value]:
    """Return, for each axis of an array, the positions of a window's elements, in arrays of `shape`."""
    axes = iter(range(len(shape)))

    def along(span: Span) -> Value:
        start = build.broadcast(as_value(span.start), shape)
        if not span.step:
            return start
        steps = build.iota(shape, next(axes))
        steps = steps if span.step == 1 else build.mul(steps, span.step)
        return steps if span.start == 0 else build.add(start, steps)

    return [along(span) for span in window]


def _scattered(x: Value, part: Value, window: ops.Window, *, adds: bool) -> Value:
    return build.scatter(x, part, _positions(window, part.shape), ops.ADD if adds else None)


def _indices(w: Writer, positions: Sequence[Value]) -> Tensor:
    """Stack positions along a last axis, which a single array of them does not need."""
    narrow = [op.operands[0] if (op := x.made_by(ops.CONVERT)) else x for x in positions]
    parts = w.all(narrow if all(x.dtype == np.int32 for x in narrow) else positions)
    if len(parts) == 1:
        return parts[0]
    rank = len(parts[0].shape)
    return w.shapes.concatenate([w.shapes.view(x, [*range(rank), None], (*x.shape, 1)) for x in parts], rank)


def _dimensions(keys: Sequence[str], x: Tensor, positions: Sequence[Value]) -> str:
    rank, indexed = positions[0].rank, list(range(len(positions)))
    values = list(range(rank, rank + len(x.shape) - len(indexed))), indexed, indexed, rank
    return ", ".join(f"{key} = {value}" for key, value in zip(keys, values, strict=True) if value != [])


@writes(ops.GATHER)
def _gather(w: Writer, op: Op) -> Tensor:
    x, positions = w[op.operands[0]], op.operands[1:]
    if 0 in x.shape:
        return w.number(0, x.dtype, sizes(op.result))
    operands, taken = [x, _indices(w, positions)], [1] * len(positions) + list(x.shape[len(positions) :])
    numbers = _dimensions(("offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim"), x, positions)
    attributes = f"dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = array<i64: {str(taken)[1:-1]}>"
    text = f'"stablehlo.gather"({names(operands)}) <{{{attributes}}}> : {w.signature(operands, op.results)}'
    return w.text.shared(text, operands, op.result.type)


@writes(ops.SCATTER)
def _scatter(w: Writer, op: Op) -> Sequence[Tensor]:
    (x, parts), positions, combine = w.all(op.operands[:2]), op.operands[2:], op.attrs["combine"]
    if 0 in x.shape or 0 in parts.shape:
        return [x]
    may_miss = w.target.split_extents is not None or (w.target.platform and positions[0].made_by(ops.SELECT))
    if may_miss and positions[0].type.static_size == 1:
        # One write that is out of range becomes a dynamic slice that needs its clamp. See `_Box.corner`.
        x = w.text.op("stablehlo.optimization_barrier", [x], x.type, short=True)
    operands = [x, _indices(w, positions), parts]
    keys = "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims", "index_vector_dim"
    attributes = f"scatter_dimension_numbers = #stablehlo.scatter<{_dimensions(keys, x, positions)}>"
    merge = builder.function([Type(x.dtype)] * 2, lambda old, new: [build.apply(combine, old, new) if combine else new])
    region = w.closed_region(merge)
    text = f'"stablehlo.scatter"({names(operands)}) <{{{attributes}}}> ({region.text})'
    uses = region.uses | {x.name for x in operands}
    return w.text.statement(f"{text} : {w.signature(operands, op.results)}", uses, [x.type])
