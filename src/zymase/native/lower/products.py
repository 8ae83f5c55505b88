"""Gives a large product to BLAS, and spells any other as a sum of products, which fuses with its neighbours."""

from __future__ import annotations

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Type, Value
from zymase.ir.ops import Span
from zymase.llvm import blas
from zymase.native.lower import complexes
from zymase.native.own_ops import MATMUL, unset

_LEAST_BLAS_WORK = 2048
_LEAST_BLAS_MATRIX = 2**15
_SHORT = 4  # BLAS is slow on a vector, or on rows, of no more elements than this.


def dot(a: Value, b: Value, *, batch: ops.AxisPairs, contract: ops.AxisPairs, with_blas: bool = True) -> Value:
    rows, columns = ops.free_axes(a.rank, 0, batch, contract), ops.free_axes(b.rank, 1, batch, contract)
    stack, m, k, n = (
        tuple(x.shape[i] for i in axes) for x, axes in ((a, batch[0]), (a, rows), (a, contract[0]), (b, columns))
    )
    if with_blas and _suits_blas(a, b, *(current().ranges.estimate(shape) for shape in (m, k, n))):
        product = _matmul(_matrices(a, batch[0], rows, contract[0]), _matrices(b, batch[1], contract[1], columns))
        return build.reshape(product, stack + m + n)
    if a.dtype.itemsize < 4 and a.kind == "f":
        wide = (build.convert(x, np.float32) for x in (a, b))
        return build.convert(dot(*wide, batch=batch, contract=contract, with_blas=with_blas), a.dtype)
    shape, first = stack + m + k + n, len(stack + m)
    left = build.broadcast(build.transpose(a, batch[0] + rows + contract[0]), shape, range(a.rank))
    right = build.transpose(b, batch[1] + contract[1] + columns)
    right = build.broadcast(right, shape, [*range(len(stack)), *range(first, len(shape))])
    return build.reduce(ops.ADD, complexes.product(left, right), range(first, first + len(k)))


def _suits_blas(a: Value, b: Value, m: int, k: int, n: int) -> bool:
    if a.dtype.char not in "fdFD" or max(m, k, n) > blas.LARGEST_EXTENT or k <= 1:
        return False
    if min(m, n) > 1:
        return m * k * n >= _LEAST_BLAS_WORK
    return min(max(m, n), k) > _SHORT and m * k * n >= _LEAST_BLAS_MATRIX and _is_at_hand(b if m == 1 else a)


def _is_at_hand(matrix: Value) -> bool:
    """Tell whether a matrix will be in memory anyway. Otherwise a product with a vector computes it on the way."""
    while view := matrix.made_by(ops.TRANSPOSE, ops.SLICE):
        if view.attrs.get("steps", [1])[-1] != 1:
            return False
        matrix = view.operands[0]
    if matrix.op is None or matrix.made_by(ops.RESHAPE, ops.REDUCE, MATMUL, *ops.WRITES) or matrix.op.regions:
        return True
    return not matrix.made_by(ops.BROADCAST) and matrix.op not in current().scopes[-1].block.ops


def _matrices(x: Value, batch: ops.Axes, rows: ops.Axes, columns: ops.Axes) -> Value:
    """Merge axes in the order that they have in memory where that can be, as BLAS takes a transpose for free."""
    if columns < rows:
        return build.move_axis(_matrices(x, batch, columns, rows), -1, -2)
    merged = (build.product(x.shape[k] for k in axes) for axes in (rows, columns))
    return build.reshape(build.transpose(x, batch + rows + columns), (*(x.shape[k] for k in batch), *merged))


def _layer(x: Value, axis: int, index: Value) -> Value:
    """Take one position of an axis. A transpose is done afterwards, where BLAS can take it for free."""
    flip = x.made_by(ops.TRANSPOSE)
    if flip is None:
        return build.read(x, build.along(x.shape, axis, Span(index)))
    dropped = flip.attrs["order"][axis]
    order = [k - (k > dropped) for k in flip.attrs["order"] if k != dropped]
    return build.transpose(_layer(flip.operands[0], dropped, index), order)


def _matmul(a: Value, b: Value) -> Value:
    if a.rank == 2:
        return build.emit(MATMUL, a, b)

    def step(index: Value, out: Value) -> list[Value]:
        pair = (_layer(x, 0, index) for x in (a, b))
        return [build.update(out, _matmul(*pair), build.along(out.shape, 0, Span(index)))]

    return build.loop(a.shape[0], [unset(Type(a.dtype, (*a.shape[:-1], b.shape[-1])))], step)[0]
