"""Hides from XLA the pairs of ops that it would rewrite as if they acted on real numbers.

It would turn `x / 49` into `x * (1 / 49)`, whose floor is 0 at 49, and `log(exp(x))` into `x`. A select that changes
nothing keeps the two ops apart, and is fused with them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from zymase.ir import build, ops
from zymase.ir.copier import Copier
from zymase.ir.core import BOOL, Block, Constant, Op, OpDef, Value

_POWERS = (ops.EXP, ops.POW, ops.SQRT, ops.RSQRT)
_MERGED_WITH: dict[OpDef, Sequence[OpDef]] = {
    ops.LOG: _POWERS,
    ops.POW: _POWERS,
    ops.SQRT: (ops.MUL,),
    ops.DIV: (ops.DIV, ops.EXP, ops.POW),
}
_REGROUPED = ((ops.ADD, ops.SUB), (ops.MUL, ops.DIV))


def keep_rounding(function: Block) -> Block:
    return _Separator().copy_function(function)


def _unmoved(x: Value) -> Value:
    """Return the value in which the elements of `x` were computed."""
    while op := x.made_by(ops.BROADCAST, ops.TRANSPOSE, ops.RESHAPE):
        x = op.operands[0]
    return x


def _is_constant(x: Value) -> bool:
    return isinstance(_unmoved(x), Constant)


def _plus_zero(x: Value, zero: complex) -> Value:
    if x.kind == "c":
        return build.apply(ops.COMPLEX, _plus_zero(build.real(x), zero.real), _plus_zero(build.imag(x), zero.imag))
    return build.select(build.eq(x, 0), 0, x) if math.copysign(1, zero.real) > 0 else x


def _sum_with_zero(op: Op, operands: Sequence[Value]) -> Value | None:
    """XLA would drop a zero from a sum or a difference, though adding 0.0 turns -0.0 into 0.0."""
    if op.definition not in (ops.ADD, ops.SUB):
        return None
    (a, b), negates = operands, op.definition is ops.SUB
    if (zero := build.number_of(b)) == 0:
        return _plus_zero(a, -zero if negates else zero)
    return _plus_zero(build.neg(b) if negates else b, zero) if (zero := build.number_of(a)) == 0 else None


def _would_merge(op: Op, inner: Op) -> bool:
    """Tell whether XLA would rewrite an op together with the one that makes an operand of it."""
    if any(op.definition in kinds and inner.definition in kinds for kinds in _REGROUPED):
        if all(any(map(_is_constant, each.operands)) for each in (op, inner)):
            return True
        if op.definition is inner.definition is ops.MUL and any(map(_is_constant, inner.operands)):
            return any(x.made_by(ops.BROADCAST) for x in op.operands)
    elif op.definition is ops.MUL and inner.definition is ops.CONVERT:
        return inner.operands[0].dtype == BOOL
    elif op.definition is ops.MUL and inner.definition is ops.EXP:
        return all(_unmoved(x).made_by(ops.EXP) for x in op.operands)
    return inner.definition in _MERGED_WITH.get(op.definition, ())


def _would_invert(divisor: Value) -> bool:
    """XLA multiplies by the reciprocal of a constant or a repeated divisor, which is exact only for a power of two."""
    number = build.number_of(divisor)
    is_exact = number is not None and abs(math.frexp(number)[0]) == 0.5
    return not is_exact and bool(isinstance(divisor, Constant) or divisor.made_by(ops.BROADCAST))


class _Separator(Copier):
    def copy_op(self, op: Op) -> None:
        if not isinstance(op.definition, ops.Elementwise) or op.result.kind not in "fc":
            return super().copy_op(op)
        operands = self.all(op.operands)
        if total := _sum_with_zero(op, operands):
            return self.bind(op.results, [total])
        if op.result.kind == "c":
            return super().copy_op(op)
        for k, inner in enumerate(_unmoved(x).op for x in op.operands):
            if inner and _would_merge(op, inner):
                operands[k] = build.select(build.ne(operands[k], operands[k]), np.nan, operands[k])
        if op.definition is ops.DIV and _would_invert(op.operands[1]):
            # The test must be one that XLA cannot fold.
            tested = operands[not _is_constant(op.operands[1])]
            operands[1] = build.select(build.ne(tested, tested), build.add(*operands), operands[1])
        self.bind(op.results, self.rebuild(op, operands))
