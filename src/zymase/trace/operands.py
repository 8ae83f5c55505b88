"""Turns what the user passes into IR values, with NumPy's promotion and broadcasting."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import BOOL, INDEX, DType, Extent, Shape, Value, as_extent, as_value, constant
from zymase.ir.ops import Span
from zymase.trace import layout as layouts
from zymase.trace.concrete import settled
from zymase.trace.context import Poison, refuse, require
from zymase.trace.lists import Rows, rows_of
from zymase.trace.values import Array, Scalar, Traced, new_array, packed_array, scalar, shape_text

PYTHON_NUMBERS = (bool, int, float, complex)
_PYTHON_TYPES = dict(zip("bifc", PYTHON_NUMBERS, strict=True))


def is_supported(dtype: DType) -> bool:
    return dtype.char in "?bBhHiIlLqQefdFD"


def checked_dtype(dtype: Any) -> DType:
    result: DType = np.dtype(dtype)
    if not is_supported(result):
        refuse(f"the dtype {result} is not supported; use booleans, integers, floats or complex numbers")
    return result.newbyteorder("=")


def python_type(x: object) -> type | None:
    """Return the type of a Python number, traced or not, and None for anything else."""
    if isinstance(x, Scalar):
        return _PYTHON_TYPES[x.dtype.kind] if x.python else None
    return (
        next((kind for kind in PYTHON_NUMBERS if isinstance(x, kind)), None) if not isinstance(x, np.generic) else None
    )


def is_scalar(x: object) -> bool:
    return isinstance(x, (Scalar, np.number, np.bool_, *PYTHON_NUMBERS))


def operand(x: Any) -> Any:
    """Leave a number as it is, and make anything else an array."""
    return x if is_scalar(x) else as_array(x)


def dtype_of(x: Any) -> DType:
    kind = python_type(x)
    return np.dtype(kind) if kind else checked_dtype(operand(x).dtype)


def result_dtype(*operands: Any) -> DType:
    """Promote as NumPy does, where a Python number gives way to the dtypes beside it."""
    return np.result_type(*(kind(0) if (kind := python_type(x)) else dtype_of(x) for x in operands))


def value_of(x: Any, dtype: DType | None = None) -> Value:
    """Read a number or an array, and cast it. A Python integer must fit the dtype."""
    x = operand(x)
    if not isinstance(x, Traced):
        if python_type(x):
            return constant(x, dtype or checked_dtype(np.asarray(x).dtype))
        return build.convert(constant(x, dtype_of(x)), dtype or x.dtype)
    value = x.read()
    if dtype and dtype.kind in "iu" and dtype != INDEX and python_type(x) is int:
        limits = np.iinfo(dtype)
        fits = build.both(build.le(limits.min, value), build.le(value, min(limits.max, 2**63 - 1)))
        require(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", value)
    return build.convert(value, dtype or value.dtype)


def check_device(device: Any) -> None:
    if device not in (None, "cpu"):
        raise ValueError(f'Device not understood. Only "cpu" is allowed, but received: {device}')


def as_array(x: Any, dtype: DType | None = None) -> Array:
    """Do what `np.asarray` does."""
    if isinstance(x, Array):
        return x if dtype is None or dtype == x.dtype else new_array(value_of(x, dtype), layout_after(x))
    if rows := rows_of(x):
        return packed_array(_rows_value(rows, dtype))
    if isinstance(x, Scalar):
        return new_array(value_of(x, dtype))
    if not holds_traced(x):
        data = np.asarray(x, dtype)
        layout = layouts.packed(data.shape) if data.flags.c_contiguous else None
        return new_array(constant(data, checked_dtype(data.dtype)), layout)
    items = [item if is_scalar(item) else as_array(item, dtype) for item in x]
    dtype = dtype or np.result_type(*map(dtype_of, items))
    return packed_array(stack([value_of(item, dtype) for item in items]))


def _rows_value(rows: Rows, dtype: DType | None) -> Value:
    value = rows.array().read()
    return build.convert(value, dtype or value.dtype)


def holds_traced(x: object) -> bool:
    if isinstance(x, Poison):
        x.refuse()
    if isinstance(x, list | tuple):
        return any(map(holds_traced, x))
    return isinstance(x, Traced) or bool(rows_of(x)) or isinstance(x, Rows)


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    shape = values[0].shape
    if any(x.rank != len(shape) for x in values):
        raise ValueError("all input arrays must have the same shape")
    wider = (*shape[:axis], 1, *shape[axis:])
    return build.concatenate([build.reshape(with_shape(x, shape), wider) for x in values], axis)


def layout_after(*operands: Any, shape: Shape | None = None) -> layouts.Layout:
    """Return the layout of an elementwise result."""
    arrays = [(x.extents, x.layout) for x in operands if isinstance(x, Array)]
    return layouts.of_result(operands[0].extents if shape is None else shape, arrays)


def plain_layout(*operands: Any, shape: Shape | None = None) -> layouts.Layout:
    """Return the layout of a result that is known to be in C order only when all its operands are."""
    plain = all(layouts.in_c_order(x.extents, x.layout) for x in operands if isinstance(x, Array))
    return layouts.packed(operands[0].extents if shape is None else shape) if plain else None


def truth(x: Any) -> Any:
    """Return `bool(x)`, as a plain bool or a traced one."""
    if rows := rows_of(x):
        return scalar(build.lt(0, rows.length), python=True)
    if not isinstance(x, Traced):
        return bool(x)
    message = "the truth value of an array with other than one element is ambiguous; use a.any() or a.all()"
    value = with_shape(x.read(), (1,) * x.ndim, message)
    return scalar(build.convert(build.reshape(value, ()), BOOL), python=True)


def index_of(x: Any) -> Extent:
    """Do what `operator.index` does."""
    if not isinstance(x, Traced):
        return operator.index(x)
    if x.extents or x.dtype.kind not in ("biu" if python_type(x) else "iu"):
        raise TypeError(f"{'an array' if x.extents else 'a number'} of {x.dtype} cannot be interpreted as an integer")
    return as_extent(value_of(x, INDEX))


def is_single(x: Any) -> bool:
    return is_scalar(x) or (isinstance(x, Array) and not x.extents)


def one_or_many(x: Any) -> list[Any]:
    """Read an argument that is a number or a sequence."""
    return [x] if is_single(x) else items_in(x)


def items_in(sequence: Any) -> list[Any]:
    """Return the items of a sequence one by one, so their number must not depend on the data."""
    if rows := rows_of(sequence):
        rows.cannot("be taken apart by this function").refuse()
    return list(sequence)


def shape_from(shape: Any) -> Shape:
    """Read a `shape` argument."""
    extents = tuple(settled(index_of(n)) for n in one_or_many(shape))
    for n in extents:
        if not current().ranges.at_most(0, n):
            require(build.le(0, n), ValueError, "negative dimensions are not allowed")
    return tuple(build.greatest(n, 0) for n in extents)


def axes_from(axis: Any, rank: int) -> tuple[int, ...]:
    """Read an `axis` argument, for which None means all."""
    if axis is None:
        return tuple(range(rank))
    return normalize_axis_tuple(tuple(map(operator.index, one_or_many(axis))), rank)


def axis_from(axis: Any, rank: int) -> int:
    return axes_from(operator.index(axis), rank)[0]


def _same_extent(a: Extent, b: Extent) -> bool:
    ranges = current().ranges
    return ranges.equal(a, b) or (ranges.at_most(a, b) and ranges.at_most(b, a))


def _may_be_one(n: Extent) -> bool:
    return n == 1 if isinstance(n, int) else not current().ranges.at_most(2, n)


def with_shape(value: Value, shape: Shape, message: str = "", kind: type[Exception] = ValueError) -> Value:
    """Check that a value has a shape of the same rank, and give it the very same extents."""
    if value.shape == shape:
        return value
    for have, want in zip(value.shape, shape, strict=True):
        if isinstance(have, int) and isinstance(want, int) and have != want:
            raise kind(message or f"shapes {shape_text(value.shape)} and {shape_text(shape)} do not match")
        if not _same_extent(have, want):
            require(build.eq(have, want), kind, message or "lengths {} and {} do not match", have, want)
    return build.read(value, ops.whole(shape))


def _includes(a: Extent, b: Extent) -> bool:
    """Tell whether `a` is what broadcasting `b` with something else gave."""
    op = a.made_by(ops.SELECT) if isinstance(a, Value) else None
    test = op and op.operands[0].made_by(ops.EQ)
    return bool(op and test and test.operands == (op.operands[2], as_value(1)) and b in op.operands[1:])


def _common_extent(a: Extent, b: Extent) -> Extent:
    if a == 1 or b == 1:
        return b if a == 1 else a
    if isinstance(a, int) or isinstance(b, int):
        return a if isinstance(a, int) else b
    if _same_extent(a, b) or _includes(a, b) or not _may_be_one(a):
        return a
    return b if _includes(b, a) or not _may_be_one(b) else build.select(build.eq(a, 1), b, a)


def common_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = list(zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True))
    if any(len({n for n in column if isinstance(n, int)} - {1}) > 1 for column in columns):
        raise ValueError(f"operands could not be broadcast together with shapes {' '.join(map(shape_text, shapes))}")
    return tuple(functools.reduce(_common_extent, column) for column in columns)


def take_along(value: Value, positions: Value, axis: int) -> Value:
    """Replace one axis by the axes of `positions`, which must be in range."""
    taken, count = build.gather(build.move_axis(value, axis, 0), [positions]), positions.rank
    return build.transpose(taken, [*range(count, count + axis), *range(count), *range(count + axis, taken.rank)])


def broadcast_step(have: Extent, want: Extent, kind: type[Exception] = ValueError) -> Extent:
    """Check that one extent broadcasts to another. Return 0 if it is repeated to do so, and otherwise 1."""
    if have == 1 or _same_extent(have, want):
        return int(have != 1)
    fits = build.eq(have, want)
    message = "could not broadcast an axis of length {} to length {}"
    require(build.either(fits, build.eq(have, 1)), kind, message, have, want)
    return build.convert(fits, INDEX) if _may_be_one(have) and want != 1 else 1


def check_broadcast(have: Shape, want: Shape) -> None:
    """Raise what the constant extents are enough to raise."""
    pairs = zip(have[::-1], (*want[::-1], *[1] * len(have)), strict=False)
    if any(isinstance(a, int) and isinstance(b, int) and a not in (1, b) for a, b in pairs):
        raise ValueError(f"could not broadcast input array from shape {shape_text(have)} into shape {shape_text(want)}")


def stretch(value: Value, shape: Shape, kind: type[Exception] = ValueError) -> Value:
    """Broadcast as NumPy does. Leading axes of length one may be in excess, as in an assignment."""
    if value.shape == shape:
        return value
    check_broadcast(value.shape, shape)
    spans, placed = [], []
    for axis, have in enumerate(value.shape):
        place = axis + len(shape) - value.rank
        want = shape[place] if place >= 0 else 1
        step = broadcast_step(have, want, kind)
        if isinstance(step, Value):
            value = take_along(value, build.mul(build.iota((want,)), step), axis)
        spans.append(Span(0, want, 1) if step and place >= 0 else Span(0))
        placed += [place] * spans[-1].step
    return build.broadcast(build.read(value, tuple(spans)), shape, placed)


def broadcast(*values: Value) -> list[Value]:
    shape = common_shape(*(value.shape for value in values))
    return [stretch(value, shape) for value in values]
