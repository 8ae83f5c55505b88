"""Functions that emit ops on stacks of vectors and of matrices, which lie along the last axes."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Extent, OpDef, Shape, Type, Value, as_value
from zymase.ir.ops import Span


def emit(definition: OpDef, *operands: Extent, **attrs: object) -> Sequence[Value]:
    """Emit an op that has several results."""
    return current().emit(definition, [as_value(x) for x in operands], attrs)


# Vectors


def part(x: Value, span: Span, axis: int = -1) -> Value:
    return build.read(x, build.along(x.shape, axis % x.rank, span))


def resized(x: Value, size: Extent, axis: int = -1) -> Value:
    """Cut an axis to `size`, or fill it up with zeros."""
    axis %= x.rank
    kept = part(x, Span(0, build.least(size, x.shape[axis]), 1), axis)
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    return build.update(build.zeros(Type(x.dtype, shape)), kept, ops.whole(kept.shape))


def in_each_row(positions: Value) -> list[Value]:
    """Add the positions along the leading axes to some along the last, for a gather or a scatter."""
    return [*(build.iota(positions.shape, axis) for axis in range(positions.rank - 1)), positions]


def take(x: Value, positions: Value) -> Value:
    return build.gather(x, in_each_row(positions))


def argsort(x: Value, *, descending: bool = False) -> Value:
    return build.emit(ops.ARGSORT, x, kind="stable", ranks=None, descending=descending)


def sort(x: Value) -> Value:
    return build.emit(ops.SORT, x, kind="quicksort", ranks=None, descending=False)


# Matrices


def transpose(a: Value) -> Value:
    return build.move_axis(a, -1, -2)


def adjoint(a: Value) -> Value:
    return build.conj(transpose(a))


def _indices(shape: Shape) -> tuple[Value, Value]:
    return build.iota(shape, len(shape) - 2), build.iota(shape, len(shape) - 1)


def on_diagonal(shape: Shape) -> Value:
    return build.eq(*_indices(shape))


def identity(type: Type) -> Value:
    return build.convert(on_diagonal(type.shape), type.dtype)


def triangle(a: Value, *, lower: bool, strict: bool = False) -> Value:
    row, column = _indices(a.shape)
    return build.select((build.lt if strict else build.le)(*((column, row) if lower else (row, column))), a, 0)


def hermitian(a: Value, *, lower: bool) -> Value:
    """Return the Hermitian matrix that one triangle of `a` stands for."""
    half = triangle(a, lower=lower, strict=True)
    return build.select(on_diagonal(a.shape), build.convert(build.real(a), a.dtype), build.add(half, adjoint(half)))


def diagonal(a: Value) -> Value:
    """Return the diagonal of a square matrix."""
    size = a.shape[-1]
    if isinstance(size, int):
        return part(build.reshape(a, (*a.shape[:-2], size * size)), Span(0, size, size + 1))
    return build.reduce(ops.ADD, build.select(on_diagonal(a.shape), a, 0), [a.rank - 1])


def as_rows(x: Value, like: Value) -> Value:
    """Repeat a vector as each row of a matrix."""
    return build.broadcast(x, like.shape, [*range(like.rank - 2), like.rank - 1])


def as_columns(x: Value, like: Value) -> Value:
    return build.broadcast(x, like.shape, range(like.rank - 1))


def as_elements(x: Value, like: Value) -> Value:
    """Repeat a number all over a vector or a matrix."""
    return build.broadcast(x, like.shape, range(x.rank))


def total(a: Value) -> Value:
    return build.reduce(ops.ADD, a, [a.rank - 2, a.rank - 1])


def inverse(a: Value) -> Value:
    return build.emit(ops.SOLVE, a, identity(a.type))


def solve_triangular(a: Value, b: Value, *, lower: bool, adjoint: bool = False) -> Value:
    return build.emit(ops.TRIANGULAR_SOLVE, a, b, lower=lower, adjoint=adjoint)


def singular_values(a: Value) -> Value:
    return build.emit(ops.SVD, a, build.least(*a.shape[-2:]), vectors=False, full=False)


def unit_lower(factors: Value) -> Value:
    """Return a matrix whose lower triangle is the L of the `lu` op."""
    return build.select(on_diagonal(factors.shape), 1, factors)


def row_order(swaps: Value) -> Value:
    """Turn the swaps of the `lu` op into the row that each row of the factors comes from."""

    def swap(k: Value, order: Value) -> list[Value]:
        here = Span(k, 1, 1)
        there = in_each_row(part(swaps, here))
        moved = build.update(order, build.gather(order, there), build.along(order.shape, order.rank - 1, here))
        return [build.scatter(moved, part(order, here), there)]

    return build.loop(swaps.shape[-1], [build.iota(swaps.shape, swaps.rank - 1)], swap)[0]
