"""Spells complex arithmetic in real arithmetic, which can run in SIMD lanes."""

from __future__ import annotations

import math
from collections.abc import Callable

from zymase.ir import build, ops
from zymase.ir.build import add, div, imag, mul, real, select, sub
from zymase.ir.core import DType, OpDef, Value


def _join(x: build.Operand, y: build.Operand) -> Value:
    return build.apply(ops.COMPLEX, x, y)


def product(a: Value, b: Value) -> Value:
    if a.dtype.kind != "c":
        return mul(a, b)
    return _join(sub(mul(real(a), real(b)), mul(imag(a), imag(b))), add(mul(real(a), imag(b)), mul(imag(a), real(b))))


def _quotient(a: Value, b: Value) -> Value:
    """Smith's method, which avoids squaring the divisor."""
    wide = build.le(build.absolute(imag(b)), build.absolute(real(b)))
    large, small = select(wide, real(b), imag(b)), select(wide, imag(b), real(b))
    x, y = select(wide, real(a), imag(a)), select(wide, imag(a), real(a))
    is_zero, ratio = build.both(wide, build.eq(large, 0)), div(small, large)

    def scaled(part: Value) -> Value:
        return select(is_zero, 0, mul(part, ratio))

    inverse, cross = div(1, add(large, scaled(small))), sub(y, scaled(x))
    return _join(mul(add(x, scaled(y)), inverse), mul(select(wide, cross, build.neg(cross)), inverse))


def _equal(a: Value, b: Value) -> Value:
    return build.both(build.eq(real(a), real(b)), build.eq(imag(a), imag(b)))


def convert(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype or dtype.kind != "c":
        return build.convert(x, dtype)
    return _join(*(build.convert(part(x), ops.real_dtype(dtype)) for part in (real, imag)))


def _exp(z: Value) -> Value:
    """An infinite real part decides the size even where the angle is lost, so `exp(-z * inf)` can be zero."""
    size = build.exp(real(z))
    is_lost = build.both(build.eq(build.absolute(real(z)), math.inf), build.ne(sub(imag(z), imag(z)), 0))
    angle = select(build.both(is_lost, build.eq(size, 0)), 0, imag(z))
    height = select(build.eq(angle, 0), angle, mul(size, build.apply(ops.SIN, angle)))
    return _join(select(is_lost, size, mul(size, build.apply(ops.COS, angle))), height)


RULES: dict[OpDef, Callable[..., Value]] = {
    ops.SUB: lambda a, b: _join(sub(real(a), real(b)), sub(imag(a), imag(b))),
    ops.NEG: lambda a: _join(build.neg(real(a)), build.neg(imag(a))),
    ops.MUL: product,
    ops.DIV: _quotient,
    ops.SCALE: lambda t, factor: select(_equal(t, build.zeros(t.type)), 0, product(t, factor)),
    ops.EQ: _equal,
    ops.NE: lambda a, b: build.invert(_equal(a, b)),
    ops.CONVERT: convert,
    ops.EXP: _exp,
}
