"""Functions that emit ops into the current builder.

Each accepts Python numbers for scalars, and emits nothing where the op would do nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from zymase.ir import ops
from zymase.ir.builder import current
from zymase.ir.core import (
    BOOL,
    GROWING,
    INDEX,
    Constant,
    Counter,
    Extent,
    OpDef,
    Shape,
    Type,
    Value,
    as_extent,
    as_value,
    constant,
)
from zymase.ir.ops import Span, Window

Operand: TypeAlias = "Value | complex"


def emit(definition: OpDef, *operands: Extent, **attrs: Any) -> Value:
    (result,) = current().emit(definition, [as_value(x) for x in operands], attrs)
    return result


# Elementwise ops


def _conform(operands: Sequence[Operand], shape: Shape = ()) -> list[Value]:
    """Give numbers the dtype of the values beside them, and scalars their shape."""
    values = [x for x in operands if isinstance(x, Value)]
    dtype = values[0].dtype if values else INDEX
    shape = next((x.shape for x in values if x.shape), shape)
    typed = (x if isinstance(x, Value) else constant(x, dtype) for x in operands)
    return [x if x.shape else broadcast(x, shape) for x in typed]


def apply(definition: OpDef, *operands: Operand) -> Value:
    return emit(definition, *_conform(operands))


def _applier(definition: OpDef) -> Callable[..., Value]:
    return functools.partial(apply, definition)


add, sub, mul, div, neg = map(_applier, (ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.NEG))
scale, power, maximum, minimum = map(_applier, (ops.SCALE, ops.POW, ops.MAX, ops.MIN))
exp, log, sqrt, absolute = map(_applier, (ops.EXP, ops.LOG, ops.SQRT, ops.ABS))
eq, ne, lt, le = map(_applier, (ops.EQ, ops.NE, ops.LT, ops.LE))
both, either, invert = map(_applier, (ops.AND, ops.OR, ops.NOT))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    sides = _conform([if_true, if_false], condition.shape)
    return emit(ops.SELECT, condition if condition.shape else broadcast(condition, sides[0].shape), *sides)


def convert(x: Value, dtype: DTypeLike) -> Value:
    """Cast as NumPy's `astype` does."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return ne(x, 0)
    return emit(ops.CONVERT, x, dtype=dtype) if x.kind != "c" or dtype.kind == "c" else convert(real(x), dtype)


def real(x: Value) -> Value:
    return emit(ops.REAL, x) if x.kind == "c" else x


def imag(x: Value) -> Value:
    return emit(ops.IMAG, x) if x.kind == "c" else zeros(x.type)


def conj(x: Value) -> Value:
    return emit(ops.COMPLEX, real(x), neg(imag(x))) if x.kind == "c" else x


def splat_of(x: Value) -> Value | None:
    """Return the scalar that fills `x`, if that is how `x` was made."""
    while op := x.made_by(ops.BROADCAST):
        x = op.operands[0]
    return None if x.shape else x


def number_of(x: Value) -> Any:
    """Return the Python number that fills `x`, or None if there is none."""
    scalar = splat_of(x)
    return scalar.data.item() if isinstance(scalar, Constant) else None


# Extents


def total(*terms: Extent | tuple[int, Extent]) -> Extent:
    """Add extents, each alone or with a factor. Equal sums give the identical value."""
    ranges = current().ranges
    form = ranges.form(0)
    for term in terms:
        factor, extent = term if isinstance(term, tuple) else (1, term)
        form += ranges.form(extent) * factor
    result: Value | None = None
    for atom in sorted(form.terms, key=lambda value: value.serial):
        part = atom if form.terms[atom] == 1 else mul(atom, _wrapped(form.terms[atom]))
        result = part if result is None else add(result, part)
    if result is None:
        return _wrapped(form.offset)
    return add(result, _wrapped(form.offset)) if form.offset else result


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def difference(a: Extent, b: Extent) -> Extent:
    return total(a, (-1, b))


def product(extents: Iterable[Extent]) -> Extent:
    factor, unknown = 1, list[Value]()
    for extent in extents:
        if isinstance(extent, int):
            factor *= extent
        else:
            unknown.append(extent)
    unknown.sort(key=lambda value: value.serial)
    return total((factor, functools.reduce(mul, unknown))) if unknown else factor


def least(a: Extent, b: Extent) -> Extent:
    ranges = current().ranges
    return a if ranges.at_most(a, b) else b if ranges.at_most(b, a) else minimum(a, b)


def greatest(a: Extent, b: Extent) -> Extent:
    ranges = current().ranges
    return b if ranges.at_most(a, b) else a if ranges.at_most(b, a) else maximum(a, b)


def proven_position(index: Extent, extent: Extent) -> Extent | None:
    """Turn a Python index into a position, if range analysis shows that it needs no check."""
    ranges = current().ranges
    if ranges.at_most(0, index):
        return as_extent(index) if ranges.at_most(index, extent, 1) else None
    if not ranges.at_most(ranges.form(extent) * -1, index):
        return None
    if ranges.at_most(index, -1):
        return total(index, extent)
    return emit(ops.MOD, index, extent) if ranges.at_most(index, extent, 1) else None


def position(index: Extent, extent: Extent, axis: int) -> Extent:
    proven = proven_position(index, extent)
    return emit(ops.POSITION, index, extent, axis=axis) if proven is None else proven


def checked(combine: ops.Elementwise, a: Extent, b: Extent) -> Value:
    if current().ranges.never_wraps(combine, a, b):
        return emit(combine, a, b)
    return emit(ops.CHECKED, a, b, combine=combine)


def check(holds: Value, failure: Callable[..., BaseException], *shown: Extent) -> None:
    if not number_of(holds):
        holds = reduce(ops.AND, holds)
        current().emit(ops.CHECK, [holds, *map(as_value, shown)], {"failure": failure})


# Whole arrays


def full(type: Type, fill: complex) -> Value:
    return broadcast(constant(fill, type.dtype), type.shape)


def zeros(type: Type) -> Value:
    """Zeros of a type; for a growable type, an array with no rows."""
    return emit(ops.GROWABLE, *type.shape[1:], dtype=type.dtype) if type.growable else full(type, 0)


def iota(shape: Shape, axis: int = 0) -> Value:
    return broadcast(emit(ops.IOTA, shape[axis]), shape, (axis,))


def broadcast(x: Value, shape: Shape, axes: Sequence[int] | None = None) -> Value:
    """Add axes to `x`. Its own go to `axes`, by default the last ones."""
    if x.rank == len(shape):
        return x
    placed = range(len(shape) - x.rank, len(shape)) if axes is None else axes
    return emit(ops.BROADCAST, x, *shape, axes=tuple(placed))


def transpose(x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == list(range(x.rank)) else emit(ops.TRANSPOSE, x, order=tuple(order))


def inverse_order(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source % x.rank]
    order.insert(destination % x.rank, source % x.rank)
    return transpose(x, order)


def reshape(x: Value, shape: Shape) -> Value:
    if x.shape == shape:
        return x
    kept = [axis for axis, n in enumerate(shape) if n != 1]
    if [shape[axis] for axis in kept] != [n for n in x.shape if n != 1]:
        return emit(ops.RESHAPE, x, *shape)
    # Only axes of length one come or go. As a slice and a broadcast, that fuses with anything.
    return broadcast(read(x, tuple(Span(0) if n == 1 else Span(0, n, 1) for n in x.shape)), shape, kept)


def flatten(x: Value) -> Value:
    return reshape(x, (product(x.shape),))


def concatenate(parts: Sequence[Value], axis: int = 0) -> Value:
    if len(parts) == 1:
        return parts[0]
    return emit(ops.CONCATENATE, total(*(x.shape[axis] for x in parts)), *parts, axis=axis)


def reduce(combine: ops.Elementwise, x: Value, axes: Iterable[int] | None = None) -> Value:
    axes = tuple(range(x.rank) if axes is None else sorted(axes))
    return emit(ops.REDUCE, x, axes=axes, combine=combine) if axes else x


def pad(x: Value, fill: Operand, padding: Iterable[ops.Padding]) -> Value:
    padding = tuple(padding)
    if not any(map(any, padding)):
        return x
    return emit(ops.PAD, x, fill if isinstance(fill, Value) else constant(fill, x.dtype), padding=padding)


def dot(a: Value, b: Value, contract: Iterable[Iterable[int]], batch: Iterable[Iterable[int]] = ((), ())) -> Value:
    """Sum over the axes in `contract`, which like `batch` lists some of `a`, then their partners in `b`."""
    return emit(ops.DOT, a, b, batch=tuple(map(tuple, batch)), contract=tuple(map(tuple, contract)))


def matmul(a: Value, b: Value) -> Value:
    """Multiply two stacks of matrices."""
    return dot(a, b, ([a.rank - 1], [b.rank - 2]), (range(a.rank - 2), range(b.rank - 2)))


# Windows


def along(shape: Shape, axis: int, span: Span) -> Window:
    """Return the window that takes `span` of one axis, and all of the others."""
    return tuple(span if k == axis else Span(0, n, 1) for k, n in enumerate(shape))


def read(x: Value, window: Window) -> Value:
    if window == ops.whole(x.shape):
        return x
    starts, steps = [span.start for span in window], tuple(span.step for span in window)
    return emit(ops.SLICE, x, *starts, *ops.window_shape(window), steps=steps)


def window(positions: Iterable[range]) -> Window:
    return tuple(Span(axis.start, len(axis), axis.step) for axis in positions)


def reverse(x: Value, axes: Iterable[int]) -> Value:
    axes = {axis for axis in axes if x.shape[axis] not in (0, 1)}
    return read(x, tuple(Span(total(n, -1), n, -1) if k in axes else Span(0, n, 1) for k, n in enumerate(x.shape)))


def _write(definition: OpDef, x: Value, part: Operand, window: Window) -> Value:
    part = part if isinstance(part, Value) else constant(part, x.dtype)
    starts, steps = [span.start for span in window], tuple(span.step for span in window)
    return emit(definition, x, broadcast(part, ops.window_shape(window)), *starts, steps=steps)


def update(x: Value, part: Operand, window: Window) -> Value:
    if window == ops.whole(x.shape):
        return _conform([x, part])[1]
    return _write(ops.UPDATE, x, part, window)


def accumulate(x: Value, part: Operand, window: Window) -> Value:
    return _write(ops.ACCUMULATE, x, part, window) if x.shape else add(x, part)


def gather(x: Value, positions: Sequence[Value]) -> Value:
    return emit(ops.GATHER, x, *positions)


def scatter(x: Value, parts: Value, positions: Sequence[Value], combine: OpDef | None = None) -> Value:
    return emit(ops.SCATTER, x, parts, *positions, combine=combine)


def length(x: Value) -> Extent:
    return emit(ops.LENGTH, x) if x.type.growable else x.shape[0]


def push(x: Value, row: Value) -> Value:
    return emit(ops.APPEND, x, broadcast(row, (1, *row.shape)))


def contents(x: Value) -> Value:
    """Return the rows that a growable array has now, as an array of fixed shape."""
    return read(x, along(x.shape, 0, Span(0, length(x), 1)))


def growable(rows: Value) -> Value:
    """Return a growable array that holds `rows`. It undoes `contents`."""
    if rows.type.growable:
        return rows
    return emit(ops.APPEND, zeros(Type(rows.dtype, (GROWING, *rows.shape[1:]))), rows)


# Control flow


def loop(
    limit: Extent,
    initial: Sequence[Value],
    body: Callable[..., Sequence[Value]],
    definition: OpDef = ops.FOR,
) -> Sequence[Value]:
    """Emit a loop around `body(counter, *carried)`."""
    builder, limit = current(), as_value(limit)
    with builder.region([Counter(limit), *(Value(x.type) for x in initial)], repeats=True) as block:
        block.results = tuple(body(*block.args))
    return builder.emit(definition, [limit, *initial], {}, (block,))


def in_chunks(
    count: Extent, most: int, initial: Sequence[Value], body: Callable[..., Sequence[Value]]
) -> Sequence[Value]:
    """Emit a loop around `body(span, *carried)`, over spans of at most `most` that cover `count` positions."""
    size = most
    if isinstance(count, int) and count > 0:
        # Chunks of one size have constant shapes, which make better code.
        size = count if count <= most else next((n for n in range(most, most // 2, -1) if count % n == 0), most)
    at_once = current().ranges.at_most(count, size)

    def step(number: Value, *carried: Value) -> Sequence[Value]:
        first = 0 if at_once else total((size, number))
        even = isinstance(count, int) and count % size == 0
        return body(Span(first, size if even else greatest(least(difference(count, first), size), 0), 1), *carried)

    return loop(
        least(count, 1) if at_once else add(apply(ops.FLOOR_DIV, as_value(total(count, -1)), size), 1), initial, step
    )


def branch(
    condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
) -> Sequence[Value]:
    if isinstance(condition, Constant):
        return then() if condition.data else otherwise()
    builder, blocks = current(), []
    for holds, side in ((True, then), (False, otherwise)):
        with builder.region(given=(condition, holds)) as block:
            block.results = tuple(side())
        blocks.append(block)
    return builder.emit(ops.IF, [condition], {}, tuple(blocks))
