"""What each ufunc computes, on operands that already have one shape and the dtypes of NumPy's loop."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from zymase.ir import build, ops
from zymase.ir.build import add, apply, both, convert, div, either, eq, imag, invert, le, lt, mul, ne, real, select, sub
from zymase.ir.core import BOOL, INDEX, Value, constant
from zymase.trace.context import refuse, require

Rule = Callable[..., Value]


def _op(definition: ops.Elementwise, on_bools: ops.Elementwise | None = None) -> Rule:
    def rule(*operands: Value) -> Value:
        kind = operands[0].dtype.kind
        if kind not in definition.kinds and not (on_bools and kind == "b"):
            refuse(f"{definition} is not supported on {operands[0].dtype}")
        return apply(on_bools if on_bools and kind == "b" else definition, *operands)

    return rule


def _by_kind(default: Rule, **special: Rule) -> Rule:
    """Choose a rule by the kind of the first operand: each keyword lists kinds by their letters."""
    return lambda *xs: next((rule for kinds, rule in special.items() if xs[0].dtype.kind in kinds), default)(*xs)


def _same(x: Value) -> Value:
    return x


def _logical(definition: ops.Elementwise) -> Rule:
    return lambda *operands: apply(definition, *(convert(x, BOOL) for x in operands))


def _is_nan(x: Value) -> Value:
    return ne(x, x)


def _is_inf(x: Value) -> Value:
    if x.dtype.kind == "c":
        return either(_is_inf(real(x)), _is_inf(imag(x)))
    return eq(build.absolute(x), np.inf) if x.dtype.kind == "f" else _is_nan(x)


def _sign_bit(x: Value) -> Value:
    return lt(apply(ops.COPYSIGN, 1, x), 0)


def _order(definition: ops.Elementwise) -> Rule:
    def rule(a: Value, b: Value) -> Value:
        if a.dtype.kind == "c":
            return select(eq(real(a), real(b)), apply(definition, imag(a), imag(b)), lt(real(a), real(b)))
        if a.dtype == b.dtype:
            return apply(definition, a, b)
        # One is int64 and the other uint64. A negative number decides the matter alone.
        unsigned = apply(definition, convert(a, np.uint64), convert(b, np.uint64))
        if definition is ops.EQ:
            return both(unsigned, le(0, a if a.dtype.kind == "i" else b))
        return either(lt(a, 0), unsigned) if a.dtype.kind == "i" else both(le(0, b), unsigned)

    return rule


_less, _at_most = _order(ops.LT), _order(ops.LE)


def _equal(a: Value, b: Value) -> Value:
    return eq(a, b) if a.dtype == b.dtype else _order(ops.EQ)(a, b)


def _remainder(a: Value, b: Value) -> Value:
    rest = apply(ops.FMOD, a, b)
    moved = select(ne(lt(b, 0), lt(rest, 0)), add(rest, b), rest)
    return select(eq(rest, 0), apply(ops.COPYSIGN, rest, b), moved)


def _floor_divide(a: Value, b: Value) -> Value:
    rest = apply(ops.FMOD, a, b)
    exact = div(sub(a, rest), b)
    quotient = apply(ops.ROUND, select(both(ne(rest, 0), ne(lt(b, 0), lt(rest, 0))), sub(exact, 1), exact))
    rough = apply(ops.FLOOR, div(a, b))
    return select(eq(b, 0), rough, select(eq(quotient, 0), apply(ops.COPYSIGN, quotient, rough), quotient))


def _truncated_remainder(a: Value, b: Value) -> Value:
    rest = apply(ops.MOD, a, b)
    return select(both(ne(rest, 0), ne(lt(a, 0), lt(b, 0))), sub(rest, b), rest)


def _integer_power(base: Value, exponent: Value) -> Value:
    require(le(0, exponent), ValueError, "Integers to negative integer powers are not allowed.")
    return build.power(base, exponent)


def _log_add_exp(factor: float) -> Rule:
    def rule(a: Value, b: Value) -> Value:
        # With selects rather than max and abs, the formula stays smooth where the two are equal.
        ascending = lt(a, b)
        high, low = select(ascending, b, a), select(ascending, a, b)
        gap = select(both(eq(a, b), _is_inf(a)), 0, sub(low, high))
        return add(high, div(apply(ops.LOG1P, build.exp(mul(gap, factor))), factor))

    return rule


def _ignoring_nan(rule: Rule) -> Rule:
    return lambda a, b: select(_is_nan(a), b, select(_is_nan(b), a, rule(a, b)))


def _modulus(z: Value) -> Value:
    return apply(ops.HYPOT, real(z), imag(z))


def _direction(z: Value) -> Value:
    size = _modulus(z)
    return select(eq(size, 0), 0, apply(ops.COMPLEX, div(real(z), size), div(imag(z), size)))


def _gcd(a: Value, b: Value) -> Value:
    def step(_: Value, go: Value, x: Value, y: Value) -> list[Value]:
        done, rest = eq(y, 0), apply(ops.MOD, x, y)
        return [build.reduce(ops.OR, ne(rest, 0)), select(done, x, y), rest]

    return build.loop(ops.NO_LIMIT, [constant(True), build.absolute(a), build.absolute(b)], step, ops.WHILE)[1]


def _ldexp(x: Value, exponent: Value) -> Value:
    """Multiply by a power of two, in three steps so that no factor overflows."""
    limit = 3 * (np.finfo(np.float64).maxexp - 2)
    rest, result = build.minimum(build.maximum(convert(exponent, INDEX), -limit), limit), convert(x, np.float64)
    for parts in (3, 2, 1):
        part = apply(ops.FLOOR_DIV, rest, parts)
        rest, result = sub(rest, part), mul(result, build.power(2, convert(part, np.float64)))
    return convert(result, x.dtype)


def _fraction_and_exponent(x: Value) -> tuple[Value, Value]:
    size = convert(build.absolute(x), np.float64)
    is_ordinary = both(lt(0, size), lt(size, np.inf))
    guess = convert(apply(ops.FLOOR, apply(ops.LOG2, select(is_ordinary, size, 1))), INDEX)
    # The logarithm may round across an integer, so the guess is put right by what it gives.
    rough = _ldexp(size, build.neg(guess))
    exponent = select(is_ordinary, add(guess, add(convert(le(1, rough), INDEX), convert(le(2, rough), INDEX))), 0)
    return _ldexp(x, build.neg(exponent)), convert(exponent, np.intc)


def _fraction_and_whole(x: Value) -> tuple[Value, Value]:
    whole = apply(ops.TRUNC, x)
    rest = select(_is_inf(x), 0, sub(x, whole))
    return select(eq(rest, 0), apply(ops.COPYSIGN, rest, x), rest), whole


def _spacing(x: Value) -> Value:
    # For float16 alone, NumPy measures upwards from a negative number too.
    away = select(lt(x, 0), build.full(x.type, np.inf if x.dtype == np.float16 else -np.inf), np.inf)
    return select(_is_inf(x), np.nan, sub(apply(ops.NEXTAFTER, x, away), x))


def _bit_count(x: Value) -> Value:
    """Add the bits in pairs, then in fours and eights. A multiplication sums the bytes."""
    size = convert(build.absolute(x), np.dtype(f"u{x.dtype.itemsize}"))
    bits, ones = convert(size, np.uint64), 2**64 - 1
    for width in (1, 2, 4):
        mask = ones // (2**width + 1)
        bits = add(both(bits, mask), both(apply(ops.SHIFT_RIGHT, bits, width), mask))
    return convert(apply(ops.SHIFT_RIGHT, mul(bits, ones // 255), 56), np.uint8)


_maximum = _by_kind(_op(ops.MAX, ops.OR), c=lambda a, b: select(either(_at_most(b, a), _is_nan(a)), a, b))
_minimum = _by_kind(_op(ops.MIN, ops.AND), c=lambda a, b: select(either(_at_most(a, b), _is_nan(a)), a, b))
_absolute = _by_kind(build.absolute, b=_same, c=_modulus)

_PLAIN = {
    np.subtract: ops.SUB,
    np.divide: ops.DIV,
    np.negative: ops.NEG,
    np.sqrt: ops.SQRT,
    np.cbrt: ops.CBRT,
    np.exp: ops.EXP,
    np.expm1: ops.EXPM1,
    np.log: ops.LOG,
    np.log1p: ops.LOG1P,
    np.log2: ops.LOG2,
    np.log10: ops.LOG10,
    np.sin: ops.SIN,
    np.cos: ops.COS,
    np.tan: ops.TAN,
    np.arcsin: ops.ASIN,
    np.arccos: ops.ACOS,
    np.arctan: ops.ATAN,
    np.sinh: ops.SINH,
    np.cosh: ops.COSH,
    np.tanh: ops.TANH,
    np.arcsinh: ops.ASINH,
    np.arccosh: ops.ACOSH,
    np.arctanh: ops.ATANH,
    np.arctan2: ops.ATAN2,
    np.hypot: ops.HYPOT,
    np.copysign: ops.COPYSIGN,
    np.nextafter: ops.NEXTAFTER,
    np.fabs: ops.ABS,
    np.float_power: ops.POW,
    np.bitwise_and: ops.AND,
    np.bitwise_or: ops.OR,
    np.bitwise_xor: ops.XOR,
    np.invert: ops.NOT,
    np.left_shift: ops.SHIFT_LEFT,
    np.right_shift: ops.SHIFT_RIGHT,
}

RULES: dict[np.ufunc, Rule] = {
    **{ufunc: _op(definition) for ufunc, definition in _PLAIN.items()},
    np.add: _op(ops.ADD, ops.OR),
    np.multiply: _op(ops.MUL, ops.AND),
    np.floor_divide: _by_kind(_op(ops.FLOOR_DIV), f=_floor_divide),
    np.remainder: _by_kind(_op(ops.MOD), f=_remainder),
    np.fmod: _by_kind(_op(ops.FMOD), iu=_truncated_remainder),
    np.power: _by_kind(build.power, i=_integer_power),
    np.positive: _same,
    np.absolute: _absolute,
    np.sign: _by_kind(_op(ops.SIGN), c=_direction),
    np.conjugate: build.conj,
    np.square: lambda x: mul(x, x),
    np.reciprocal: _by_kind(functools.partial(div, 1), iu=lambda x: select(eq(build.absolute(x), 1), x, 0)),
    np.exp2: lambda x: build.power(2, x),
    np.floor: _by_kind(_same, f=_op(ops.FLOOR)),
    np.ceil: _by_kind(_same, f=_op(ops.CEIL)),
    np.trunc: _by_kind(_same, f=_op(ops.TRUNC)),
    np.rint: _by_kind(
        _op(ops.ROUND), c=lambda z: apply(ops.COMPLEX, apply(ops.ROUND, real(z)), apply(ops.ROUND, imag(z)))
    ),
    np.maximum: _maximum,
    np.minimum: _minimum,
    np.fmax: _ignoring_nan(_maximum),
    np.fmin: _ignoring_nan(_minimum),
    np.logaddexp: _log_add_exp(1.0),
    np.logaddexp2: _log_add_exp(math.log(2)),
    np.heaviside: lambda x, at_zero: select(eq(x, 0), at_zero, build.maximum(apply(ops.SIGN, x), 0)),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: mul(x, math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: mul(x, 180 / math.pi)),
    np.gcd: _gcd,
    np.lcm: lambda a, b: mul(apply(ops.FLOOR_DIV, build.absolute(a), _gcd(a, b)), build.absolute(b)),
    np.equal: _equal,
    np.not_equal: lambda a, b: invert(_equal(a, b)),
    np.less: _less,
    np.less_equal: _at_most,
    np.greater: lambda a, b: _less(b, a),
    np.greater_equal: lambda a, b: _at_most(b, a),
    np.logical_and: _logical(ops.AND),
    np.logical_or: _logical(ops.OR),
    np.logical_xor: _logical(ops.XOR),
    np.logical_not: _logical(ops.NOT),
    np.isnan: _is_nan,
    np.isinf: _is_inf,
    np.isfinite: lambda x: invert(either(_is_nan(x), _is_inf(x))),
    np.signbit: _sign_bit,
    np.ldexp: _ldexp,
    np.spacing: _spacing,
    np.bitwise_count: _bit_count,
}

RULES_OF_SEVERAL: dict[np.ufunc, Callable[..., Sequence[Value]]] = {
    np.divmod: lambda a, b: (RULES[np.floor_divide](a, b), RULES[np.remainder](a, b)),
    np.frexp: _fraction_and_exponent,
    np.modf: _fraction_and_whole,
}
"""The ufuncs that have more than one result."""
