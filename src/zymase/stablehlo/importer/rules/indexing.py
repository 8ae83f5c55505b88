"""Gather and scatter, in their full generality."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from zymase.ir import build, ops, stacks
from zymase.ir.core import Block, Extent, Value, as_extent, constant, sizes
from zymase.ir.ops import Axes, Span
from zymase.stablehlo.importer.regions import combiner_of, on_arrays, promoted
from zymase.stablehlo.importer.rules.shapes import as_index, clamped, known
from zymase.stablehlo.importer.table import Read, give_up, reads


class _Windows(NamedTuple):
    """A `batch` of windows of `lengths` in an array of `shape`.

    Along the axes in `starts`, those arrays say where each window begins. Along the others, it begins at 0.
    """

    shape: tuple[int, ...]
    batch: tuple[int, ...]
    lengths: tuple[int, ...]
    starts: dict[int, Value]

    def last(self, axis: int) -> int:
        return self.shape[axis] - self.lengths[axis]

    def in_range(self) -> _Windows:
        """Move each window inside the array. One that fills an axis can only begin at 0."""
        starts = {axis: clamped(start, self.last(axis)) for axis, start in self.starts.items() if self.last(axis)}
        return self._replace(starts=dict(sorted(starts.items())))

    def fit(self) -> Value:
        """Tell which windows lie inside the array."""
        tests = (build.both(build.le(0, x), build.le(x, self.last(axis))) for axis, x in self.starts.items())
        fits = build.broadcast(constant(True), self.batch)
        for number, test in enumerate(tests):
            fits = build.both(fits, test) if number else test
        return fits

    def one(self, index: Sequence[Extent]) -> ops.Window:
        at = {axis: as_extent(build.read(x, tuple(map(Span, index)))) for axis, x in self.starts.items()}
        return tuple(Span(at.get(axis, 0), n, 1) for axis, n in enumerate(self.lengths))

    def reach(self) -> ops.Window:
        """Return the part of the array that the windows can touch."""
        return ops.whole(tuple(n if axis in self.starts else self.lengths[axis] for axis, n in enumerate(self.shape)))

    def order(self) -> list[int]:
        """List the axes with the indexed ones first, where the IR's gather and scatter want them."""
        return [*self.starts, *ops.other_axes(len(self.shape), list(self.starts))]

    def positions(self) -> list[Value]:
        """Return an array for each indexed axis. Its axes are the batch's, then those along which a window is long."""
        long = [axis for axis in self.starts if self.lengths[axis] != 1]
        shape, rank = (*self.batch, *(self.lengths[axis] for axis in long)), len(self.batch)
        starts = {axis: build.broadcast(x, shape, range(rank)) for axis, x in self.starts.items()}
        return [build.add(x, build.iota(shape, rank + long.index(k))) if k in long else x for k, x in starts.items()]


def _windows(
    x: Value, indices: Value, lengths: Sequence[int], vector_axis: int, indexed: Axes, paired: Any
) -> _Windows:
    """`paired` gives each batching axis of `x` with its axis of `indices`."""
    if vector_axis == indices.rank:
        indices = build.broadcast(indices, (*indices.shape, 1), range(indices.rank))
    batch = tuple(n for axis, n in enumerate(sizes(indices)) if axis != vector_axis)
    starts = {axis: as_index(stacks.part(indices, Span(k), vector_axis)) for k, axis in enumerate(indexed)}
    starts.update({axis: build.iota(batch, other - (other > vector_axis)) for axis, other in paired})
    return _Windows(sizes(x), batch, tuple(lengths), starts)


def _batch_first(rank: int, window_axes: Sequence[int]) -> list[int]:
    return [*ops.other_axes(rank, window_axes), *window_axes]


@reads("gather")
def _gather(
    op: Read, x: Value, indices: Value, *, dimension_numbers: Any, slice_sizes: Axes, indices_are_sorted: bool = False
) -> Value:
    numbers = dimension_numbers
    dropped = numbers.collapsed_slice_dims + numbers.operand_batching_dims
    paired = list(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True))
    if 0 in x.shape:
        return build.zeros(op.type)
    lengths = [1 if axis in dropped else n for axis, n in enumerate(slice_sizes)]
    windows = _windows(x, indices, lengths, numbers.index_vector_dim, numbers.start_index_map, paired).in_range()
    batch, kept = windows.batch, ops.other_axes(x.rank, dropped)
    if math.prod(batch) == 1 or not windows.starts:
        part = build.read(x, windows.one([0] * len(batch)))
        found = build.reshape(part, tuple(lengths[axis] for axis in kept))
        found = build.broadcast(found, (*batch, *found.shape))
    else:
        if paired or any(lengths[axis] != 1 for axis in windows.starts):
            op.keep()
        found = build.gather(build.transpose(build.read(x, windows.reach()), windows.order()), windows.positions())
        axes = [axis for axis in windows.order() if axis in kept]
        found = build.reshape(found, (*batch, *(lengths[axis] for axis in axes)))
        found = build.transpose(found, [*range(len(batch)), *(len(batch) + axes.index(axis) for axis in kept)])
    return build.transpose(found, build.inverse_order(_batch_first(found.rank, numbers.offset_dims)))


@reads("dynamic_gather", kept=True)
def _dynamic_gather(op: Read, x: Value, indices: Value, lengths: Value, *, dimension_numbers: Any) -> Value:
    slice_sizes = known(lengths)
    dropped = dimension_numbers.collapsed_slice_dims + dimension_numbers.operand_batching_dims
    declared = [op.type.shape[axis] for axis in dimension_numbers.offset_dims]
    if [n for axis, n in enumerate(slice_sizes) if axis not in dropped] != declared or any(
        map(int.__gt__, slice_sizes, sizes(x))
    ):
        give_up()
    return _gather(op, x, indices, dimension_numbers=dimension_numbers, slice_sizes=slice_sizes)


@reads("torch_index_select", kept=True)
def _torch_index_select(op: Read, x: Value, indices: Value, *, dim: int, batch_dims: int) -> Value:
    axis, shared = dim + x.rank * (dim < 0), batch_dims + indices.rank * (batch_dims < 0)
    shape = (*x.shape[:axis], *indices.shape[shared:])
    if not 0 <= shared <= min(axis, indices.rank) or axis >= x.rank or 0 in x.shape:
        give_up()
    if (*shape, *x.shape[axis + 1 :]) != op.type.shape or x.shape[:shared] != indices.shape[:shared]:
        give_up()
    chosen = build.broadcast(clamped(indices, sizes(x)[axis] - 1), shape, [*range(shared), *range(axis, len(shape))])
    return build.gather(x, [*(build.iota(shape, k) for k in range(axis)), chosen])


@reads("scatter")
def _scatter(
    op: Read,
    *operands: Value,
    scatter_dimension_numbers: Any,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
) -> Sequence[Value]:
    """As in XLA, a window that does not lie wholly inside the array is dropped."""
    numbers, count, block = scatter_dimension_numbers, len(operands) // 2, op.block(0)
    arrays, indices, updates = (
        promoted(block, operands[:count]),
        operands[count],
        promoted(block, operands[count + 1 :]),
    )
    if 0 in (*arrays[0].shape, *updates[0].shape):
        return arrays
    kept = ops.other_axes(arrays[0].rank, numbers.inserted_window_dims + numbers.input_batching_dims)
    given = dict(zip(kept, (sizes(updates[0])[axis] for axis in numbers.update_window_dims), strict=True))
    lengths = [given.get(axis, 1) for axis in range(arrays[0].rank)]
    paired = zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    windows = _windows(
        arrays[0], indices, lengths, numbers.index_vector_dim, numbers.scattered_dims_to_operand_dims, paired
    )
    total = math.prod(windows.batch)
    if total > 1:
        op.keep()
    windows = windows._replace(batch=(total,), starts={axis: build.flatten(x) for axis, x in windows.starts.items()})
    order = _batch_first(updates[0].rank, numbers.update_window_dims)
    parts = [build.reshape(build.transpose(x, order), (total, *lengths)) for x in updates]
    combine, overwrites = combiner_of(block), list(block.results) == list(block.args[count:])
    if total == 1:
        return _write_one(block, windows, 0, parts, arrays)
    if count == 1 and (combine or overwrites) and windows.in_range().starts:
        return [_write_all(combine, windows, parts[0], arrays[0])]
    return build.loop(total, arrays, lambda k, *carried: _write_one(block, windows, k, parts, carried))


def _write_one(
    block: Block, windows: _Windows, k: Extent, parts: Sequence[Value], arrays: Sequence[Value]
) -> list[Value]:
    alone = windows._replace(batch=(), starts={axis: build.read(x, (Span(k),)) for axis, x in windows.starts.items()})
    # Without their axes of length one, single elements stay scalars, which is what the loop passes look for.
    window = tuple(Span(span.start) if span.size == 1 else span for span in alone.in_range().one([]))
    olds, fits = [build.read(x, window) for x in arrays], alone.fit()
    news = on_arrays(block, [*olds, *(build.reshape(stacks.part(x, Span(k), 0), olds[0].shape) for x in parts)])
    if not build.number_of(fits):
        news = [build.select(fits, new, old) for new, old in zip(news, olds, strict=True)]
    return [build.update(x, new, window) for x, new in zip(arrays, news, strict=True)]


def _write_all(combine: ops.Elementwise | None, windows: _Windows, parts: Value, x: Value) -> Value:
    fits, windows = windows.fit(), windows.in_range()
    order = windows.order()
    target = build.transpose(build.read(x, windows.reach()), order)
    parts = build.transpose(parts, [0, *(1 + axis for axis in order)])
    if combine:
        idle: Any = constant(ops.identity_of(combine, x.dtype), x.dtype)
    else:
        # A dropped window repeats the last one that is written, or if there is none, writes back what it finds.
        numbers = build.iota(windows.batch)
        source = build.select(fits, numbers, build.reduce(ops.MAX, build.select(fits, numbers, 0)))
        windows = windows._replace(starts={k: build.gather(start, [source]) for k, start in windows.starts.items()})
        parts, fits = build.gather(parts, [source]), build.gather(fits, [source])
        idle = build.gather(target, windows.positions())
    positions = windows.positions()
    parts = build.reshape(parts, positions[0].shape + target.shape[len(positions) :])
    written = build.scatter(target, build.select(stacks.as_elements(fits, parts), parts, idle), positions, combine)
    return build.update(x, build.transpose(written, build.inverse_order(order)), windows.reach())
