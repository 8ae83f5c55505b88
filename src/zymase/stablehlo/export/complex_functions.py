"""Spells the functions of complex numbers that XLA computes otherwise than NumPy.

Its sines lose a small part beside a large one, which is all that a complex-step derivative reads. On a branch cut it
ignores the sign of a zero, so that `sqrt(-z)` of a real `z` lands on the other side.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from zymase.ir import build, ops
from zymase.ir.build import apply, imag, neg, real, scale, select
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, OpDef, Value
from zymase.stablehlo.export.functions import is_negative


def _sin(z: Value) -> Value:
    a, b = real(z), imag(z)
    return apply(ops.COMPLEX, _product(ops.SIN, a, ops.COSH, b), _product(ops.COS, a, ops.SINH, b))


def _cos(z: Value) -> Value:
    a, b = real(z), imag(z)
    return apply(ops.COMPLEX, _product(ops.COS, a, ops.COSH, b), neg(_product(ops.SIN, a, ops.SINH, b)))


def _sinh(z: Value) -> Value:
    a, b = real(z), imag(z)
    return apply(ops.COMPLEX, _product(ops.COS, b, ops.SINH, a), _product(ops.SIN, b, ops.COSH, a))


def _cosh(z: Value) -> Value:
    a, b = real(z), imag(z)
    return apply(ops.COMPLEX, _product(ops.COS, b, ops.COSH, a), _product(ops.SIN, b, ops.SINH, a))


def _product(circular: OpDef, angle: Value, hyperbolic: OpDef, x: Value) -> Value:
    """A sine of zero gives zero, even where the other factor has overflowed."""
    return scale(apply(circular, angle), apply(hyperbolic, x))


def _mirrored(function: OpDef, part: Callable[[Value], Value], mirror: Callable[[Value], Value], z: Value) -> Value:
    """Apply a function that commutes with `mirror`, on the side of its cut where `part` has no minus sign."""
    flips = is_negative(part(z))
    result = apply(function, select(flips, mirror(z), z))
    return select(flips, mirror(result), result)


def _power(base: Value, exponent: Value) -> Value:
    vanishes = build.both(build.eq(base, 0), build.lt(0, real(exponent)))
    return select(vanishes, 0, build.power(base, exponent))


_SPELLINGS: dict[OpDef, Callable[..., Value]] = {
    ops.SIN: _sin,
    ops.COS: _cos,
    ops.SINH: _sinh,
    ops.COSH: _cosh,
    ops.POW: _power,
    **{f: functools.partial(_mirrored, f, imag, build.conj) for f in (ops.SQRT, ops.ASIN, ops.ACOS, ops.ACOSH)},
    ops.ASINH: functools.partial(_mirrored, ops.ASINH, real, neg),
}


def _is_spelled(op: Op) -> bool:
    return op.definition in _SPELLINGS and op.result.kind == "c"


def spell_complex_functions(function: Block) -> Block:
    return _Speller().copy_function(function) if any(map(_is_spelled, function.walk())) else function


class _Speller(Copier):
    def copy_op(self, op: Op) -> None:
        if not _is_spelled(op):
            return super().copy_op(op)
        self.new[op.result] = _SPELLINGS[op.definition](*self.all(op.operands))
