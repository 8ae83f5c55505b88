"""Identities of arithmetic and logic."""

import cmath
import math

from zymase.ir import build, ops
from zymase.ir.build import number_of
from zymase.ir.core import BOOL, Op, OpDef, Value, limits
from zymase.rewrite.matcher import Replacement, pattern

_LARGEST_UNROLLED_POWER = 16


def _other_than(op: Op, number: complex) -> Value | None:
    """If one operand of a commutative op is `number`, return the other."""
    a, b = op.operands
    return a if number_of(b) == number else b if number_of(a) == number else None


def _has_sign_bit(number: float) -> bool:
    return math.copysign(1, number) < 0


@pattern(ops.ADD)
def add_zero(op: Op, unsafe: bool = False) -> Replacement:
    """Drop an added zero, for integers and for -0.0. Adding 0.0 would turn -0.0 into 0.0."""
    other = _other_than(op, 0)
    if other is None or unsafe or op.result.kind in "iu":
        return other
    zero = number_of(op.operands[other is op.operands[0]])
    return other if op.result.kind == "f" and _has_sign_bit(zero) else None


@pattern(ops.SUB)
def subtract_zero(op: Op) -> Replacement:
    """Drop a subtracted zero."""
    zero = number_of(op.operands[1])
    return op.operands[0] if zero == 0 and not (_has_sign_bit(zero.real) or _has_sign_bit(zero.imag)) else None


@pattern(ops.MUL)
def multiply_by_one(op: Op) -> Replacement:
    """Drop a real factor of one."""
    return _other_than(op, 1) if op.result.kind != "c" else None


@pattern(ops.MUL, ops.DIV)
def multiply_zero(op: Op, unsafe: bool = False) -> Replacement:
    """Give zero for a product with zero, for integers."""
    factors = op.operands if op.definition is ops.MUL else op.operands[:1]
    return next((x for x in factors if number_of(x) == 0), None) if unsafe or op.result.kind in "iu" else None


@pattern(ops.SUB)
def subtract_from_zero(op: Op, unsafe: bool = False) -> Replacement:
    """Negate instead of subtracting from zero, for signed integers."""
    is_exact = op.result.kind == "i" or (unsafe and op.result.kind != "u")
    return build.neg(op.operands[1]) if is_exact and op.result.shape and number_of(op.operands[0]) == 0 else None


# What an op gives for two equal operands, unless those are NaN or infinite.
_WITH_ITSELF: dict[OpDef, int] = {ops.SUB: 0, ops.XOR: 0, ops.EQ: 1, ops.NE: 0, ops.LT: 0, ops.LE: 1}


@pattern(*_WITH_ITSELF)
def cancel_equal_operands(op: Op, unsafe: bool = False) -> Replacement:
    """Give the known result of `x - x`, `x ^ x` or a comparison of `x` with itself, for integers."""
    a, b = op.operands
    return build.full(op.result.type, _WITH_ITSELF[op.definition]) if a is b and (unsafe or a.kind in "biu") else None


@pattern(ops.MAX, ops.MIN, ops.AND, ops.OR)
def repeat_operand(op: Op) -> Replacement:
    """Give `x` for the maximum, minimum, and or or of `x` with itself."""
    return op.operands[0] if op.operands[0] is op.operands[1] else None


@pattern(ops.DIV, ops.TRUNC_DIV, ops.FLOOR_DIV, ops.TRUNC_MOD, ops.MOD)
def divide_by_one(op: Op) -> Replacement:
    """Drop a real divisor of one. Its remainder is zero, for integers."""
    if number_of(op.operands[1]) != 1 or op.result.kind == "c":
        return None
    return build.zeros(op.result.type) if op.definition in (ops.TRUNC_MOD, ops.MOD) else op.operands[0]


@pattern(ops.SHIFT_LEFT, ops.SHIFT_RIGHT, ops.SHIFT_RIGHT_LOGICAL, ops.XOR)
def change_no_bits(op: Op) -> Replacement:
    """Drop a shift by zero, or an exclusive or with it."""
    return op.operands[0] if number_of(op.operands[1]) == 0 else None


@pattern(ops.NEG, ops.NOT)
def cancel_negations(op: Op) -> Replacement:
    """Drop two negations."""
    inner = op.operands[0].made_by(op.definition)
    return inner.operands[0] if inner else None


@pattern(ops.ADD, ops.SUB)
def add_negation(op: Op) -> Replacement:
    """Subtract instead of adding a negation, and the reverse."""
    negation = op.operands[1].made_by(ops.NEG)
    opposite = ops.SUB if op.definition is ops.ADD else ops.ADD
    return build.apply(opposite, op.operands[0], negation.operands[0]) if negation else None


@pattern(ops.DIV)
def divide_by_power_of_two(op: Op) -> Replacement:
    """Multiply by the reciprocal of a power of two, which is exact."""
    divisor = number_of(op.operands[1])
    if not isinstance(divisor, float) or abs(math.frexp(divisor)[0]) != 0.5:
        return None
    least_normal = float(limits(op.result.dtype).tiny)
    return build.mul(op.operands[0], 1 / divisor) if least_normal <= abs(divisor) <= 1 / least_normal else None


@pattern(ops.DIV, unsafe=True)
def divide_by_reciprocal(op: Op) -> Replacement:
    """Multiply an array by the reciprocal of a number."""
    divisor = build.splat_of(op.operands[1])
    return build.mul(op.operands[0], build.div(1, divisor)) if divisor and op.result.shape else None


def _like_pow_of_half(x: Value) -> Value:
    """For an array NumPy takes the root. For a scalar it calls pow, which differs at minus infinity and at -0.0."""
    return build.select(build.eq(x, -math.inf), math.inf, build.add(build.sqrt(x), 0.0))


def _unrolled_exponents(base: Value) -> range:
    if base.kind == "f" and base.dtype.itemsize < 4:
        return range(-1, 3)  # These take one op. With so few bits, the roundings of several would show.
    return range(-_LARGEST_UNROLLED_POWER if base.kind in "fc" else 0, _LARGEST_UNROLLED_POWER + 1)


@pattern(ops.POW)
def unroll_power(op: Op) -> Replacement:
    """Make products of a small whole power, and a root of a half."""
    base, exponent = op.operands[0], number_of(op.operands[1])
    if exponent is None or exponent.imag:
        return None
    if exponent == 0.5:
        return _like_pow_of_half(base) if base.kind == "f" and not base.shape else build.sqrt(base)
    if exponent not in _unrolled_exponents(base):
        return None
    count = int(exponent.real)
    if count in (0, 1):
        return base if count else build.full(base.type, 1)
    if count < 0 and base.kind == "c":
        return build.div(1, build.power(base, -count))  # NumPy's order, which makes a NaN of an infinity.
    if count < 0:
        return build.power(build.div(1, base), -count)
    half = build.power(base, count // 2)
    square = build.mul(half, half)
    return build.mul(square, base) if count % 2 else square


@pattern(ops.SCALE)
def scale_to_multiply(op: Op) -> Replacement:
    """Make a plain product of a `scale` whose tangent is known or whose factor is finite."""
    tangent, factor = map(number_of, op.operands)
    if tangent == 0:
        return op.operands[0]
    if tangent is not None or (factor is not None and cmath.isfinite(factor)):
        return build.mul(*op.operands)
    return None


@pattern(ops.SCALE, unsafe=True)
def assume_finite_factor(op: Op) -> Replacement:
    """Make a plain product of any `scale`."""
    return build.mul(*op.operands)


@pattern(ops.SELECT)
def select_known_side(op: Op) -> Replacement:
    """Take the side of a select that a constant chooses, or that both sides are."""
    condition, if_true, if_false = op.operands
    known = True if if_true is if_false else number_of(condition)
    return None if known is None else if_true if known else if_false


@pattern(ops.SELECT)
def select_to_logic(op: Op) -> Replacement:
    """Make logic of a select between truths."""
    condition, if_true, if_false = op.operands
    if op.result.dtype != BOOL:
        return None
    return build.either(build.both(condition, if_true), build.both(build.invert(condition), if_false))


@pattern(ops.AND, ops.OR)
def logic_with_constant(op: Op) -> Replacement:
    """Simplify an and or an or with no bits or with all bits."""
    ones = ops.identity_of(ops.AND, op.result.dtype).item()
    absorbing, neutral = (ones, 0) if op.definition is ops.OR else (0, ones)
    return build.full(op.result.type, absorbing) if _other_than(op, absorbing) else _other_than(op, neutral)


@pattern(ops.IS_FINITE, unsafe=True, default=False)
def assume_finite(op: Op) -> Replacement:
    """Give true for `is_finite`."""
    return build.full(op.result.type, True)


@pattern(ops.REAL, ops.IMAG)
def part_of_complex(op: Op) -> Replacement:
    """Take a part from the op that made a complex number."""
    parts = op.operands[0].made_by(ops.COMPLEX)
    return parts.operands[op.definition is ops.IMAG] if parts else None
