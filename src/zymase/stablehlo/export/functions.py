"""Spells the functions of numbers that StableHLO lacks."""

from __future__ import annotations

import math

import numpy as np

from zymase.ir import build, ops
from zymase.ir.build import absolute, add, apply, both, div, eq, lt, mul, ne, select, sub
from zymase.ir.core import Value, limits
from zymase.stablehlo.export.verbatim import verbatim
from zymase.stablehlo.export.writer import SPELLINGS, spells


def _is_finite_constant(x: Value) -> bool:
    return (number := build.number_of(x)) is not None and bool(np.isfinite(number))


@spells(ops.SCALE)
def _scale(tangent: Value, factor: Value) -> Value:
    product = mul(tangent, factor)
    return product if _is_finite_constant(factor) else select(eq(tangent, 0), 0, product)


def _unless_by_zero(divisor: Value, result: Value) -> Value:
    return result if build.number_of(divisor) else select(eq(divisor, 0), 0, result)


def _overshoots(remainder: Value, divisor: Value) -> Value:
    """Tell where division toward zero has rounded up."""
    if (build.number_of(divisor) or 0) > 0:
        return lt(remainder, 0)
    return both(ne(remainder, 0), ne(lt(remainder, 0), lt(divisor, 0)))


@spells(ops.FLOOR_DIV)
def _floor_divide(a: Value, b: Value) -> Value:
    quotient = apply(ops.TRUNC_DIV, a, b)
    if a.kind == "i":
        quotient = sub(quotient, build.convert(_overshoots(apply(ops.TRUNC_MOD, a, b), b), a.dtype))
    return _unless_by_zero(b, quotient)


@spells(ops.MOD)
def _modulo(a: Value, b: Value) -> Value:
    remainder = apply(ops.TRUNC_MOD, a, b)
    if a.kind == "i":
        remainder = select(_overshoots(remainder, b), add(remainder, b), remainder)
    return _unless_by_zero(b, remainder)


@spells(ops.POW)
def _integer_power(base: Value, exponent: Value) -> Value:
    """Take six bits of the exponent at a time, which is all that XLA reads."""
    exponent, result = build.maximum(exponent, 0), build.full(base.type, 1)
    for _ in range(0, limits(base.dtype).bits, 6):
        result = mul(result, verbatim("stablehlo.power", [base, both(exponent, 63)], [base.type])[0])
        base, exponent = mul(build.power(base, 63), base), apply(ops.SHIFT_RIGHT, exponent, 6)
    return result


def is_negative(x: Value) -> Value:
    """Read the sign bit of a float."""
    return lt(build.emit(ops.BITCAST, x, dtype=np.dtype(f"i{x.dtype.itemsize}")), 0)


SPELLINGS[ops.COPYSIGN] = lambda x, sign: select(is_negative(sign), build.neg(absolute(x)), absolute(x))
SPELLINGS[ops.TRUNC] = lambda x: select(lt(x, 0), apply(ops.CEIL, x), apply(ops.FLOOR, x))


def _logarithm(x: Value, base: int) -> Value:
    """Give a whole number for a power of the base, as libm does, since programs take the floor of it."""
    rough = mul(build.log(x), 1 / math.log(base))
    if x.kind == "c":
        return rough
    whole = apply(ops.ROUND, rough)
    return select(eq(build.power(base, whole), x), whole, rough)


SPELLINGS[ops.LOG2] = lambda x: _logarithm(x, 2)
SPELLINGS[ops.LOG10] = lambda x: _logarithm(x, 10)


@spells(ops.HYPOT)
def _hypot(x: Value, y: Value) -> Value:
    x, y = absolute(x), absolute(y)
    large = build.maximum(x, y)
    # Scaling by a power of two does not round, so that a whole hypotenuse comes out whole.
    step = 2.0 ** (np.finfo(x.dtype).maxexp * 5 // 8)
    unit = select(
        lt(math.sqrt(step), large), step, select(lt(large, 1 / math.sqrt(step)), 1 / step, build.full(x.type, 1))
    )
    a, b = div(x, unit), div(y, unit)
    return select(build.either(eq(x, np.inf), eq(y, np.inf)), np.inf, mul(build.sqrt(add(mul(a, a), mul(b, b))), unit))


@spells(ops.GAMMA)
def _gamma(x: Value) -> Value:
    size, floor = build.exp(apply(ops.LGAMMA, x)), apply(ops.FLOOR, x)
    is_whole, is_odd = eq(floor, x), ne(apply(ops.FMOD, floor, 2), 0)
    positive = select(is_whole, apply(ops.ROUND, size), size)
    negative = select(is_whole, np.nan, select(is_odd, build.neg(size), size))
    return select(eq(x, 0), div(1, x), select(lt(x, 0), negative, positive))


@spells(ops.POLYGAMMA)
def _polygamma(x: Value, *, order: int) -> Value:
    if order == 0:
        return select(eq(x, 0), div(-1, x), verbatim("chlo.digamma", [x], [x.type])[0])
    return verbatim("chlo.polygamma", [build.full(x.type, order), x], [x.type])[0]
