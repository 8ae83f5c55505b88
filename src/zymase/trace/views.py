"""The steps that lead from a base array to a view of it. Each can be read through and written through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Data, DType, Extent, Shape, Type, Value, as_extent, as_value
from zymase.ir.ops import Span, Window

Resolve: TypeAlias = Callable[[Extent], int]
Rename: TypeAlias = Callable[[Extent], Extent]


@dataclass(frozen=True)
class Strided:
    """A window, with its axes reordered and new ones added.

    `axes` gives the source axis of each axis of the view, or None for a new one.
    """

    window: Window
    axes: tuple[int | None, ...]
    shape: Shape

    @staticmethod
    def whole(shape: Shape) -> Strided:
        return Strided(ops.whole(shape), tuple(range(len(shape))), shape)

    def narrowed(self, spans: Window) -> Strided:
        """Take a span of each axis of the view."""
        window = list(self.window)
        for axis, span in zip(self.axes, spans, strict=True):
            if axis is not None:
                start, _, step = window[axis]
                moved = span.start if (start, step) == (0, 1) else build.total(start, (step, span.start))
                window[axis] = Span(moved, span.size, step * span.step)
        kept = tuple(axis for axis, span in zip(self.axes, spans, strict=True) if span.step)
        return Strided(tuple(window), kept, ops.window_shape(spans))

    def arranged(self, axes: Sequence[int | None], shape: Shape) -> Strided:
        return Strided(self.window, tuple(None if k is None else self.axes[k] for k in axes), shape)

    def skewed(self) -> Skewed:
        moves = (tuple(span.step * (k == axis) for k, span in enumerate(self.window)) for axis in self.axes)
        return Skewed(tuple(span.start for span in self.window), tuple(moves), self.shape)

    def _order(self) -> tuple[int, ...]:
        """Return the permutation from the window's axes to the view's old axes."""
        old = [axis for axis in self.axes if axis is not None]
        return tuple(sorted(old).index(axis) for axis in old)

    def get(self, source: Value) -> Value:
        placed = [k for k, axis in enumerate(self.axes) if axis is not None]
        return build.broadcast(build.transpose(build.read(source, self.window), self._order()), self.shape, placed)

    def put(self, source: Value, part: Value) -> Value:
        if 0 in self.shape:
            return source
        if any(axis is None and n != 1 for axis, n in zip(self.axes, self.shape, strict=True)):
            # A new axis may have been sliced down to nothing, and then no element is written.
            return self.skewed().put(source, part)
        spans = (Span(0) if axis is None else Span(0, n, 1) for axis, n in zip(self.axes, self.shape, strict=True))
        part = build.transpose(build.read(part, tuple(spans)), build.inverse_order(self._order()))
        return build.update(source, part, self.window)

    def on(self, source: Data, resolve: Resolve) -> Data:
        window = tuple(Span(resolve(start), resolve(size), step) for start, size, step in self.window)
        new = tuple(k for k, axis in enumerate(self.axes) if axis is None)
        view = np.expand_dims(source[ops.numpy_key(window)].transpose(self._order()), new)
        shape = tuple(map(resolve, self.shape))
        return view if view.shape == shape else np.broadcast_to(view, shape)

    def renamed(self, rename: Rename) -> Strided:
        window = tuple(Span(rename(start), rename(size), step) for start, size, step in self.window)
        return Strided(window, self.axes, tuple(map(rename, self.shape)))


@dataclass(frozen=True)
class Reshaped:
    shape: Shape

    def skipped(self, source: Shape, part: Strided) -> Skewed | None:
        """Describe a part of this view in terms of its source, if the part is affine there."""
        if 0 in source:
            return None
        if split := self._splitting(source):
            return split.then(part.skewed()).skewed()
        if any(span.step for span in part.window):
            return None
        flat = self._splitting((build.product(source),))
        assert flat
        position = as_value(flat.then(part.skewed()).skewed().origin[0])
        origin = tuple(map(as_extent, unravelled(position, source)))
        return Skewed(origin, ((0,) * len(source),) * len(part.shape), part.shape)

    def _splitting(self, source: Shape) -> Skewed | None:
        """Return this view as an affine one, if it only splits axes."""
        axis, moves = len(source) - 1, list[tuple[Extent, ...]]()
        stride: Extent = 1
        for extent in reversed(self.shape):
            moves.append(tuple(stride if k == axis else 0 for k in range(len(source))))
            stride = build.product([stride, extent])
            if axis > 0 and stride == source[axis]:
                axis, stride = axis - 1, 1
        return Skewed((0,) * len(source), tuple(moves[::-1]), self.shape) if axis == 0 else None

    def get(self, source: Value) -> Value:
        return build.reshape(source, self.shape)

    def put(self, source: Value, part: Value) -> Value:
        return build.reshape(part, source.shape)

    def on(self, source: Data, resolve: Resolve) -> Data:
        return source.reshape(tuple(map(resolve, self.shape)))

    def renamed(self, rename: Rename) -> Reshaped:
        return Reshaped(tuple(map(rename, self.shape)))


@dataclass(frozen=True)
class Skewed:
    """Any affine view, such as a diagonal, sliding windows, or a slice whose step is found at run time.

    Its first element is at `origin`, and a step along its axis k moves by `moves[k]` in the source.
    """

    origin: tuple[Extent, ...]
    moves: tuple[tuple[Extent, ...], ...]
    shape: Shape

    def skewed(self) -> Skewed:
        return self

    def _total_move(self, counts: Sequence[Extent], origin: Sequence[Extent]) -> tuple[Extent, ...]:
        return tuple(
            build.total(start, *(build.product([move[k], n]) for move, n in zip(self.moves, counts, strict=True)))
            for k, start in enumerate(origin)
        )

    def then(self, other: Skewed) -> Strided | Skewed:
        """Compose with a view of this view. The result is a plain window where it can be."""
        moves = tuple(self._total_move(move, [0] * len(self.origin)) for move in other.moves)
        return Skewed(self._total_move(other.origin, self.origin), moves, other.shape)._simplified()

    def _simplified(self) -> Strided | Skewed:
        window, axes = [Span(start) for start in self.origin], list[int | None]()
        for move, size in zip(self.moves, self.shape, strict=True):
            moved = [(axis, step) for axis, step in enumerate(move) if step != 0]
            axes.append(moved[0][0] if moved else None)
            for axis, step in moved:
                if len(moved) > 1 or window[axis].step or isinstance(step, Value):
                    return self
                window[axis] = Span(self.origin[axis], size, step)
        return Strided(tuple(window), tuple(axes), self.shape)

    def _positions(self) -> list[Value]:
        positions = [build.broadcast(as_value(start), self.shape) for start in self.origin]
        for axis, move in enumerate(self.moves):
            counts = build.iota(self.shape, axis)
            positions = [build.add(p, build.mul(counts, k)) if k else p for p, k in zip(positions, move, strict=True)]
        return positions

    def get(self, source: Value) -> Value:
        return build.gather(source, self._positions())

    def put(self, source: Value, part: Value) -> Value:
        if not source.shape:
            first = build.zeros(Type(INDEX, self.shape))
            return build.reshape(build.scatter(build.reshape(source, (1,)), part, [first]), ())
        return build.scatter(source, part, self._positions())

    def on(self, source: Data, resolve: Resolve) -> Data:
        corner = source[tuple(slice(resolve(start), None) for start in self.origin)]
        strides = [int(np.dot(list(map(resolve, move)), source.strides)) for move in self.moves]
        return np.lib.stride_tricks.as_strided(corner, tuple(map(resolve, self.shape)), strides)

    def renamed(self, rename: Rename) -> Skewed:
        moves = tuple(tuple(map(rename, move)) for move in self.moves)
        return Skewed(tuple(map(rename, self.origin)), moves, tuple(map(rename, self.shape)))


@dataclass(frozen=True)
class Part:
    """The real or the imaginary part of a complex array."""

    shape: Shape
    imaginary: bool

    def get(self, source: Value) -> Value:
        return build.imag(source) if self.imaginary else build.real(source)

    def put(self, source: Value, part: Value) -> Value:
        parts = (build.real(source), part) if self.imaginary else (part, build.imag(source))
        return build.apply(ops.COMPLEX, *parts)

    def on(self, source: Data, resolve: Resolve) -> Data:
        return source.imag if self.imaginary else source.real

    def renamed(self, rename: Rename) -> Part:
        return Part(tuple(map(rename, self.shape)), self.imaginary)


@dataclass(frozen=True)
class Paired:
    """Complex numbers seen as pairs of floats along the last axis, or such pairs seen as complex numbers."""

    shape: Shape
    dtype: DType

    @staticmethod
    def _recast(value: Value, shape: Shape) -> Value:
        if value.dtype.kind == "c":
            parts = [build.reshape(part(value), (*value.shape, 1)) for part in (build.real, build.imag)]
            return build.reshape(build.concatenate(parts, value.rank), shape)
        windows = (build.along(shape, value.rank - 1, Span(start, shape[-1], 2)) for start in (0, 1))
        return build.apply(ops.COMPLEX, *(build.read(value, window) for window in windows))

    def get(self, source: Value) -> Value:
        return self._recast(source, self.shape)

    def put(self, source: Value, part: Value) -> Value:
        return self._recast(part, source.shape)

    def on(self, source: Data, resolve: Resolve) -> Data:
        is_contiguous = source.strides[-1] == source.itemsize
        return (source if is_contiguous else np.ascontiguousarray(source)).view(self.dtype)

    def renamed(self, rename: Rename) -> Paired:
        return Paired(tuple(map(rename, self.shape)), self.dtype)


Step: TypeAlias = Strided | Reshaped | Skewed | Part | Paired


def unravelled(flat: Value, shape: Shape) -> list[Value]:
    """Split positions in C order into a position along each axis."""
    positions = []
    for extent in shape[:0:-1]:
        positions.append(build.apply(ops.MOD, flat, as_value(extent)))
        flat = build.apply(ops.FLOOR_DIV, flat, as_value(extent))
    return [flat, *positions[::-1]]


def unit_moves(rank: int) -> list[tuple[Extent, ...]]:
    """Return the moves of the view that changes nothing."""
    return [tuple(int(j == k) for j in range(rank)) for k in range(rank)]


def run_time_numbers(steps: Sequence[Step]) -> list[Value]:
    found: list[Extent] = []
    for step in steps:
        step.renamed(lambda n: found.append(n) or n)  # type: ignore[func-returns-value]
    return [n for n in found if isinstance(n, Value)]
