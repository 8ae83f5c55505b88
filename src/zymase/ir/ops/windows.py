"""Ops that read, write and grow parts of an array.

Every position must be in range: the tracer emits the checks that see to it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir.core import GROWING, INDEX, Data, DType, Effect, Extent, Op, OpDef, Shape, Type, Value
from zymase.ir.ops.table import extents, register, require


class Span(NamedTuple):
    """The positions `start + step * k`, for k below `size`, along one axis.

    A `step` of 0 picks the one position `start`, and drops the axis.
    """

    start: Extent
    size: Extent = 1
    step: int = 0

    def renamed(self, rename: Callable[[Shape], Shape]) -> "Span":
        start, size = rename((self.start, self.size))
        return Span(start, size, self.step)


Window = tuple[Span, ...]


def window_shape(window: Window) -> Shape:
    return tuple(span.size for span in window if span.step)


def whole(shape: Shape) -> Window:
    return tuple(Span(0, n, 1) for n in shape)


def _spans(starts: Sequence[Any], sizes: Sequence[Any], steps: Sequence[int]) -> Window:
    kept = iter(sizes)
    return tuple(Span(start, next(kept) if step else 1, step) for start, step in zip(starts, steps, strict=True))


def window_of(op: Op) -> Window:
    """Return the window of a slice, update or accumulate op."""
    steps = op.attrs["steps"]
    if op.definition is SLICE:
        return _spans(extents(op.operands[1 : 1 + len(steps)]), op.result.shape, steps)
    return _spans(extents(op.operands[2:]), op.operands[1].shape, steps)


def numpy_key(window: Any) -> tuple[Any, ...]:
    def item(start: int, size: int, step: int) -> int | slice:
        stop = start + size * step
        if step == 0:
            return start
        return slice(start, stop if stop >= 0 else None, step) if size else slice(0)

    return (*(item(int(start), int(size), step) for start, size, step in window), ...)


def _infer_slice(x: Value, *numbers: Value, steps: tuple[int, ...]) -> Type:
    require(len(steps) == x.rank, "slice needs a step for each axis")
    require(len(numbers) == x.rank + sum(map(bool, steps)), "slice needs starts, then sizes")
    return Type(x.dtype, extents(numbers)[x.rank :])


def _slice(x: Data, *numbers: Any, steps: tuple[int, ...]) -> Any:
    return x[numpy_key(_spans(numbers[: x.ndim], numbers[x.ndim :], steps))]


SLICE = register(OpDef("slice", _infer_slice, _slice, Effect.GUARDED))


def _infer_write(x: Value, part: Value, *starts: Value, steps: tuple[int, ...]) -> Type:
    require(len(extents(starts)) == len(steps) == x.rank, "a write needs a start and a step for each axis")
    require(part.dtype == x.dtype and part.rank == sum(map(bool, steps)), "the part must fit the window")
    return x.type


def _writable(x: Data) -> Data:
    return x if x.flags.writeable else np.array(x)


def _update(x: Data, part: Data, *starts: Any, steps: tuple[int, ...]) -> Data:
    x = _writable(x)
    x[numpy_key(_spans(starts, part.shape, steps))] = part
    return x


def _accumulate(x: Data, part: Data, *starts: Any, steps: tuple[int, ...]) -> Data:
    x = _writable(x)
    x[numpy_key(_spans(starts, part.shape, steps))] += part
    return x


UPDATE = register(OpDef("update", _infer_write, _update, Effect.GUARDED))
ACCUMULATE = register(OpDef("accumulate", _infer_write, _accumulate, Effect.GUARDED))


def _infer_gather(x: Value, *positions: Value) -> Type:
    require(0 < len(positions) <= x.rank, "gather indexes some leading axes")
    shape = positions[0].shape
    require(all(p.type == Type(INDEX, shape) for p in positions), "positions are int64 arrays of one shape")
    return Type(x.dtype, shape + x.shape[len(positions) :])


GATHER = register(OpDef("gather", _infer_gather, lambda x, *positions: x[positions], Effect.GUARDED))
"""NumPy's `x[p, q, ...]` with integer arrays on the leading axes."""


def _infer_scatter(x: Value, parts: Value, *positions: Value, combine: OpDef | None) -> Type:
    require(parts.type == _infer_gather(x, *positions), "scatter needs the parts that gather would give")
    return x.type


def _scatter(x: Data, parts: Data, *positions: Data, combine: Any) -> Data:
    # Flat, forward positions make NumPy write in row-major order, so that the last repeat wins.
    key = tuple(np.array(p).ravel() for p in positions)
    parts = np.array(parts).reshape(key[0].size, *x.shape[len(key) :])
    x = _writable(x)
    if combine:
        combine.evaluate.at(x, key, parts)
    else:
        x[key] = parts
    return x


SCATTER = register(OpDef("scatter", _infer_scatter, _scatter, Effect.GUARDED))
"""Write where gather would read, in row-major order; `combine` folds each part into the old value."""


def _infer_growable(*sizes: Value, dtype: DType) -> Type:
    return Type(dtype, (GROWING, *extents(sizes)))


GROWABLE = register(OpDef("growable", _infer_growable, lambda *sizes, dtype: np.empty((0, *map(int, sizes)), dtype)))
"""A growable array with no rows yet. The operands are the shape of a row."""

LENGTH = register(OpDef("length", lambda x: Type(INDEX), lambda x: np.int64(len(x))))


def _infer_append(x: Value, rows: Value) -> Type:
    require(x.type == Type(rows.dtype, (GROWING, *rows.shape[1:])), "append needs a growable array and its rows")
    return x.type


def _append(x: Data, rows: Data) -> Data:
    return np.concatenate([x, rows])


APPEND = register(OpDef("append", _infer_append, _append))


def _infer_extend(x: Value, length: Value) -> Type:
    require(x.type.growable and length.type == Type(INDEX), "extend needs a growable array and a length")
    return x.type


def _extend(x: Data, length: Any) -> Data:
    return _append(x, np.zeros((max(int(length) - len(x), 0), *x.shape[1:]), x.dtype))


EXTEND = register(OpDef("extend", _infer_extend, _extend))
"""Append rows of zeros until there are at least `length` rows."""

WRITES = frozenset({UPDATE, ACCUMULATE, SCATTER, APPEND, EXTEND})
"""The ops whose result is a new version of their first operand. They may overwrite it, if it is writable."""
