"""The derivatives of ops that are linear in each of two operands."""

from __future__ import annotations

from typing import Any

from zymase.derive.rules import transpose
from zymase.derive.rules.forward import Tangents, rule, sum_of
from zymase.derive.rules.transpose import Adjoints
from zymase.ir import build, ops
from zymase.ir.core import Op, Value
from zymase.ir.ops import Padding, Sliding


@rule(ops.DOT, ops.CONVOLVE)
def _product_rule(op: Op, tangents: Tangents) -> Value:
    (a, b), (da, db) = op.operands, tangents
    terms = [da and build.emit(op.definition, da, b, **op.attrs), db and build.emit(op.definition, a, db, **op.attrs)]
    return sum_of(terms)


@transpose.rule(ops.DOT)
def _dot(adjoints: Adjoints, op: Op, ct: Value) -> None:
    side = int(op.operands[1] in adjoints.linear)
    batch, contract = op.attrs["batch"], op.attrs["contract"]
    free = [ops.free_axes(x.rank, k, batch, contract) for k, x in enumerate(op.operands)]
    other, shared = build.conj(adjoints.primal(op.operands[1 - side])), range(len(batch[0]))
    summed = [own for _, own in sorted(zip(contract[1 - side], contract[side], strict=True))]
    # Each operand keeps its side, so that a plain matrix product needs no transpose.
    if side:
        first = len(shared)
        product = build.dot(other, ct, (free[0], range(first, first + len(free[0]))), (batch[0], shared))
        axes = [*batch[1], *summed, *free[1]]
    else:
        product = build.dot(ct, other, (range(ct.rank - len(free[1]), ct.rank), free[1]), (shared, batch[1]))
        axes = [*batch[0], *free[0], *summed]
    adjoints.add(op.operands[side], lambda: build.transpose(product, build.inverse_order(axes)))


def _swap(x: Value, a: int, b: int) -> Value:
    order = list(range(x.rank))
    order[a], order[b] = order[b], order[a]
    return build.transpose(x, order)


@transpose.rule(ops.CONVOLVE)
def _convolve(adjoints: Adjoints, op: Op, ct: Value) -> None:
    x, kernel = op.operands
    axes: list[Any] = list(zip(op.attrs["sliding"], x.shape[1:], kernel.shape, ct.shape[1:], strict=False))

    def for_images() -> Value:
        sliding = []
        for axis, extent, points, places in axes:
            step, low = axis.padding.interior + 1, axis.reach(points) - 1 - axis.padding.low
            high = (extent - 1) * step + axis.reach(points) - low - ((places - 1) * axis.stride + 1)
            sliding.append(Sliding(step, Padding(low, high, axis.stride - 1), axis.dilation))
        flipped = build.reverse(build.conj(adjoints.primal(kernel)), range(len(axes)))
        return build.emit(ops.CONVOLVE, ct, _swap(flipped, -3, -1), sliding=tuple(sliding))

    def for_kernel() -> Value:
        sliding = []
        for axis, extent, points, places in axes:
            unused = axis.padding.applied_to(extent) - axis.reach(points) - (places - 1) * axis.stride
            sliding.append(Sliding(axis.dilation, axis.padding._replace(high=axis.padding.high - unused), axis.stride))
        images = _swap(build.conj(adjoints.primal(x)), 0, -1)
        return build.move_axis(
            build.emit(ops.CONVOLVE, images, build.move_axis(ct, 0, -3), sliding=tuple(sliding)), 0, -3
        )

    if 0 not in (*x.shape, *kernel.shape, *ct.shape):
        adjoints.add(x, for_images)
        adjoints.add(kernel, for_kernel)
