"""Multiplies again, in NumPy's order, where a product in XLA's may have overflowed or vanished on the way.

Otherwise `np.arange(3000.0).prod()` would be zero times infinity.
"""

from __future__ import annotations

import math

from zymase.ir import build, ops
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, Value, sizes
from zymase.ir.ops import Span

_LONGEST_UNCHECKED = 4


def keep_products_in_range(function: Block) -> Block:
    return _Checker().copy_function(function) if any(map(_is_long_product, function.walk())) else function


def _count(op: Op) -> int:
    return math.prod(sizes(op.operands[0])[axis] for axis in op.attrs["axes"])


def _is_long_product(op: Op) -> bool:
    is_product = op.definition is ops.REDUCE and op.attrs["combine"] is ops.MUL and op.result.kind in "fc"
    return is_product and _count(op) > _LONGEST_UNCHECKED


def _in_order(op: Op, x: Value) -> Value:
    axes, shape = sorted(op.attrs["axes"]), op.result.shape
    factors = build.reshape(build.transpose(x, [*axes, *ops.other_axes(x.rank, axes)]), (_count(op), *shape))

    def step(k: Value, product: Value) -> list[Value]:
        return [build.mul(product, build.read(factors, (Span(k), *ops.whole(shape))))]

    return build.loop(_count(op), [build.full(op.result.type, 1)], step)[0]


class _Checker(Copier):
    def copy_op(self, op: Op) -> None:
        if not _is_long_product(op):
            return super().copy_op(op)
        x = self[op.operands[0]]
        (quick,) = self.rebuild(op, [x])
        parts = (build.real(quick), build.imag(quick)) if quick.kind == "c" else (quick, quick)
        is_finite = build.both(*(build.apply(ops.IS_FINITE, part) for part in parts))
        in_range = build.reduce(ops.AND, build.both(is_finite, build.ne(quick, 0)))
        self.bind(op.results, build.branch(in_range, lambda: [quick], lambda: [_in_order(op, x)]))
