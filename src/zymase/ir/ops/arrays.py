"""Ops that make, rearrange and reduce whole arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zymase.ir.core import INDEX, Data, DType, OpDef, Type, Value, is_small_type, kind_of, limits
from zymase.ir.ops import elementwise
from zymase.ir.ops.table import extents, register, require

Axes: TypeAlias = tuple[int, ...]


def other_axes(rank: int, axes: Sequence[int]) -> Axes:
    return tuple(axis for axis in range(rank) if axis not in axes)


IOTA = register(OpDef("iota", lambda n: Type(INDEX, extents([n])), lambda n: np.arange(n, dtype=INDEX)))
"""The integers from 0 up to the operand."""


def _infer_broadcast(x: Value, *sizes: Value, axes: Axes) -> Type:
    shape = extents(sizes)
    require(list(axes) == sorted(set(axes)), "broadcast keeps the order of axes")
    require(x.shape == tuple(shape[axis] for axis in axes), "broadcast only adds axes")
    return Type(x.dtype, shape)


def _broadcast(x: Data, *sizes: Any, axes: Axes) -> Data:
    return np.broadcast_to(np.expand_dims(x, other_axes(len(sizes), axes)), tuple(map(int, sizes)))


BROADCAST = register(OpDef("broadcast", _infer_broadcast, _broadcast))
"""Repeat an array along new axes. Its own axes land at `axes` of the result."""


def _infer_transpose(x: Value, *, order: Axes) -> Type:
    require(sorted(order) == list(range(x.rank)), "transpose needs a permutation")
    return Type(x.dtype, tuple(x.shape[axis] for axis in order))


TRANSPOSE = register(OpDef("transpose", _infer_transpose, lambda x, order: x.transpose(order)))


def _infer_reshape(x: Value, *sizes: Value) -> Type:
    result = Type(x.dtype, extents(sizes))
    counts = {x.type.static_size, result.static_size} - {None}
    require(len(counts) < 2, "reshape keeps the size")
    return result


RESHAPE = register(OpDef("reshape", _infer_reshape, lambda x, *sizes: x.reshape(tuple(map(int, sizes)))))


def _infer_concatenate(total: Value, *parts: Value, axis: int) -> Type:
    types = {Type(x.dtype, (*x.shape[:axis], *extents([total]), *x.shape[axis + 1 :])) for x in parts}
    require(len(types) == 1, "concatenate needs parts that differ along one axis only")
    return types.pop()


CONCATENATE = register(
    OpDef("concatenate", _infer_concatenate, lambda total, *parts, axis: np.concatenate(parts, axis))
)
"""Join arrays along an axis. The first operand is the sum of their extents along it."""


class Padding(NamedTuple):
    """How many elements to put before, after and between those of one axis. A negative end cuts some off."""

    low: int = 0
    high: int = 0
    interior: int = 0

    def applied_to(self, extent: int) -> int:
        return self.low + extent + max(extent - 1, 0) * self.interior + self.high

    def survivors(self, extent: int) -> tuple[range, range]:
        """Return the positions of the elements that are not cut off, before and after padding."""
        step = self.interior + 1
        first, stop = max(-(self.low // step), 0), min(extent + self.high // step, extent)
        return range(first, stop), range(self.low + first * step, self.low + stop * step, step)


def _infer_pad(x: Value, fill: Value, *, padding: tuple[Padding, ...]) -> Type:
    sizes = x.type.static_shape
    require(sizes is not None and fill.type == Type(x.dtype), "pad needs constant extents and a scalar to fill with")
    shape = tuple(axis.applied_to(n) for axis, n in zip(padding, sizes or (), strict=True))
    require(min(shape, default=0) >= 0, "pad cannot cut off more than there is")
    return Type(x.dtype, shape)


def _pad(x: Data, fill: Data, *, padding: tuple[Padding, ...]) -> Data:
    result = np.full(tuple(map(Padding.applied_to, padding, x.shape)), fill, x.dtype)
    pairs = list(map(Padding.survivors, padding, x.shape))
    if all(kept for kept, _ in pairs):
        kept, places = (tuple(slice(p[side].start, p[side].stop, p[side].step) for p in pairs) for side in (0, 1))
        result[places] = x[kept]
    return result


PAD = register(OpDef("pad", _infer_pad, _pad))


def identity_of(combine: OpDef, dtype: DType) -> Any:
    """Return the number that a reduction by `combine` starts from."""
    if combine in (elementwise.MAX, elementwise.MIN):
        ends = (-np.inf, np.inf) if kind_of(dtype) == "f" else (limits(dtype).min, limits(dtype).max)
        return dtype.type(ends[combine is elementwise.MIN])
    if combine is elementwise.AND:
        return ~dtype.type(0)
    return dtype.type(combine is elementwise.MUL)


def neutral_of(combine: OpDef, dtype: DType) -> Any:
    """Return what `combine` can take in with no change at all. Adding 0.0 would clear the sign of a zero."""
    start = identity_of(combine, dtype)
    return -start if combine is elementwise.ADD and kind_of(dtype) in "fc" else start


def in_wide_sums(dtype: DType) -> DType:
    """Return the dtype to add up in. NumPy does this itself for float16, but not for the types of `ml_dtypes`."""
    return np.dtype(np.float32 if kind_of(dtype) == "f" else np.int8) if is_small_type(dtype) else dtype


def _infer_reduce(x: Value, *, axes: Axes, combine: elementwise.Elementwise) -> Type:
    require(axes and list(axes) == sorted(set(axes)) and axes[-1] < x.rank, "reduce needs sorted axes")
    require(x.kind in combine.kinds, f"{combine} cannot reduce {x.dtype}")
    return Type(x.dtype, tuple(x.shape[axis] for axis in other_axes(x.rank, axes)))


def _reduce(x: Data, *, axes: Axes, combine: Any) -> Any:
    wide = in_wide_sums(x.dtype)
    return np.asarray(combine.evaluate.reduce(x, axes, wide, initial=identity_of(combine, x.dtype))).astype(x.dtype)


REDUCE = register(OpDef("reduce", _infer_reduce, _reduce))
"""Fold `axes` away, in any order, with one of add, mul, max, min, and, or and xor."""
