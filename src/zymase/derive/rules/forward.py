"""The forward rule of each op: how its operands' tangents give its result's tangent.

A rule gets the op, rebuilt on the new primal values, and one tangent for each operand, where None
stands for zero. Everything that it does to a tangent must be linear, and have a transpose rule.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from zymase.ir import build, ops
from zymase.ir.build import add, apply, div, eq, exp, log, lt, mul, neg, power, scale, select, sqrt, sub
from zymase.ir.core import Op, OpDef, Value
from zymase.ir.ops import Span

Tangents: TypeAlias = Sequence["Value | None"]
Rule: TypeAlias = Callable[[Op, Tangents], "Value | None"]
Wanted: TypeAlias = Sequence[bool]
RuleOfSeveral: TypeAlias = Callable[[Op, Value, Wanted], Tangents]

RULES: dict[OpDef, Rule] = {}

RULES_OF_SEVERAL: dict[OpDef, RuleOfSeveral] = {}
"""For ops with several results. A rule gets the first operand's tangent, and which results need one."""

FLAT = frozenset({ops.FLOOR, ops.CEIL, ops.TRUNC, ops.ROUND, ops.ROUND_AWAY, ops.SIGN, ops.BITCAST, ops.STOP_GRADIENT})
"""The ops whose derivative is zero wherever it exists."""

rule, rule_of_several = ops.registrar(RULES), ops.registrar(RULES_OF_SEVERAL)


def dense(tangent: Value | None, primal: Value) -> Value:
    """Return a tangent as a value, even if it is zero."""
    if tangent:
        return tangent
    zeros = build.zeros(primal.type)
    return build.emit(ops.EXTEND, zeros, build.length(primal)) if primal.type.growable else zeros


def sum_of(terms: Iterable[Value | None]) -> Value:
    return functools.reduce(add, filter(None, terms))


def _square(x: Value) -> Value:
    return mul(x, x)


def _one_less_square(x: Value) -> Value:
    return mul(sub(1, x), add(1, x))


def _over_hypot_squared(numerator: Value, a: Value, b: Value) -> Value:
    radius = apply(ops.HYPOT, a, b)
    return div(div(numerator, radius), radius)


def _unless_zero(test: Value, partial: Value) -> Value:
    return select(eq(test, 0), 0, partial)


# Each partial derivative, from the result `y` and the operands.
_PARTIALS: dict[OpDef, tuple[Callable[..., Value] | None, ...]] = {
    ops.MUL: (lambda y, a, b: b, lambda y, a, b: a),
    ops.DIV: (lambda y, a, b: div(1, b), lambda y, a, b: neg(mul(y, div(1, b)))),
    ops.POW: (
        lambda y, a, b: scale(b, power(a, sub(b, 1))),
        lambda y, a, b: _unless_zero(a, mul(y, log(a))),
    ),
    ops.FMOD: (lambda y, a, b: build.full(y.type, 1), lambda y, a, b: apply(ops.ROUND, div(sub(y, a), b))),
    ops.COPYSIGN: (lambda y, a, b: mul(apply(ops.SIGN, a), apply(ops.SIGN, y)), None),
    ops.NEXTAFTER: (lambda y, a, b: build.full(y.type, 1), None),
    ops.ATAN2: (lambda y, a, b: _over_hypot_squared(b, a, b), lambda y, a, b: _over_hypot_squared(neg(a), a, b)),
    ops.HYPOT: (lambda y, a, b: _unless_zero(y, div(a, y)), lambda y, a, b: _unless_zero(y, div(b, y))),
    ops.ABS: (lambda y, x: apply(ops.SIGN, x),),
    ops.SQRT: (lambda y, x: div(0.5, y),),
    ops.RSQRT: (lambda y, x: mul(-0.5, div(y, x)),),
    ops.LOGISTIC: (lambda y, x: mul(y, sub(1, y)),),
    ops.ERF_INV: (lambda y, x: mul(math.sqrt(math.pi) / 2, exp(_square(y))),),
    ops.REDUCE_PRECISION: (lambda y, x: build.full(y.type, 1),),
    ops.CBRT: (lambda y, x: div(1 / 3, _square(y)),),
    ops.EXP: (lambda y, x: y,),
    ops.EXPM1: (lambda y, x: exp(x),),
    ops.LOG: (lambda y, x: div(1, x),),
    ops.LOG1P: (lambda y, x: div(1, add(x, 1)),),
    ops.LOG2: (lambda y, x: div(1 / math.log(2), x),),
    ops.LOG10: (lambda y, x: div(1 / math.log(10), x),),
    ops.SIN: (lambda y, x: apply(ops.COS, x),),
    ops.COS: (lambda y, x: neg(apply(ops.SIN, x)),),
    ops.TAN: (lambda y, x: add(1, _square(y)),),
    ops.ASIN: (lambda y, x: div(1, sqrt(_one_less_square(x))),),
    ops.ACOS: (lambda y, x: div(-1, sqrt(_one_less_square(x))),),
    ops.ATAN: (lambda y, x: div(1, add(1, _square(x))),),
    ops.SINH: (lambda y, x: apply(ops.COSH, x),),
    ops.COSH: (lambda y, x: apply(ops.SINH, x),),
    ops.TANH: (lambda y, x: _one_less_square(y),),
    ops.ASINH: (lambda y, x: div(1, sqrt(add(_square(x), 1))),),
    ops.ACOSH: (lambda y, x: div(1, mul(sqrt(sub(x, 1)), sqrt(add(x, 1)))),),
    ops.ATANH: (lambda y, x: div(1, _one_less_square(x)),),
    ops.ERF: (lambda y, x: mul(2 / math.sqrt(math.pi), exp(neg(_square(x)))),),
    ops.ERFC: (lambda y, x: mul(-2 / math.sqrt(math.pi), exp(neg(_square(x)))),),
    ops.LGAMMA: (lambda y, x: build.emit(ops.POLYGAMMA, x, order=0),),
    ops.GAMMA: (lambda y, x: mul(y, build.emit(ops.POLYGAMMA, x, order=0)),),
}


@rule(*_PARTIALS)
def _chain(op: Op, tangents: Tangents) -> Value | None:
    if op.definition is ops.MUL and op.operands[0] is op.operands[1] and tangents[0] is tangents[1]:
        return scale(tangents[0], add(*op.operands))
    pairs = zip(tangents, _PARTIALS[op.definition], strict=True)
    terms = [scale(tangent, partial(op.result, *op.operands)) for tangent, partial in pairs if tangent and partial]
    return sum_of(terms) if terms else None


@rule(ops.POLYGAMMA)
def _polygamma(op: Op, tangents: Tangents) -> Value:
    return scale(tangents[0], build.emit(ops.POLYGAMMA, *op.operands, order=op.attrs["order"] + 1))


@rule(ops.ADD)
def _add(op: Op, tangents: Tangents) -> Value:
    return sum_of(tangents)


@rule(ops.SUB)
def _subtract(op: Op, tangents: Tangents) -> Value | None:
    a, b = tangents
    return a if b is None else neg(b) if a is None else sub(a, b)


@rule(ops.SCALE, ops.STRONG_MUL)
def _scale(op: Op, tangents: Tangents) -> Value:
    # A select on `t == 0` would give the same values, but would lose a term of the next derivative there.
    (t, factor), (dt, dfactor) = op.operands, tangents
    return sum_of([dt and apply(op.definition, dt, factor), dfactor and apply(ops.STRONG_MUL, dfactor, t)])


@rule(ops.MAX, ops.MIN)
def _extremum(op: Op, tangents: Tangents) -> Value:
    a, b = op.operands
    share = select(eq(a, b), build.full(a.type, 0.5), 1)
    pairs = ((a, b), (b, a)) if op.definition is ops.MAX else ((b, a), (a, b))
    return sum_of(t and select(lt(*pair), 0, mul(t, share)) for t, pair in zip(tangents, pairs, strict=True))


def linear(op: Op, tangents: Tangents) -> Value:
    """The rule of an op that is linear in all its inexact operands together."""
    operands = (dense(t, x) if x.kind in "fc" else x for x, t in zip(op.operands, tangents, strict=True))
    return build.emit(op.definition, *operands, **op.attrs)


rule(ops.NEG, ops.SELECT, ops.CONVERT, ops.REAL, ops.IMAG, ops.COMPLEX)(linear)
rule(ops.BROADCAST, ops.TRANSPOSE, ops.RESHAPE, ops.CONCATENATE, ops.PAD)(linear)
rule(ops.SLICE, ops.UPDATE, ops.GATHER, ops.EXTEND)(linear)


@rule(ops.ACCUMULATE, ops.SCATTER)
def _combining_write(op: Op, tangents: Tangents) -> Value | None:
    combine = op.attrs.get("combine", ops.ADD)
    if combine not in (None, ops.ADD):
        dx, dparts = map(dense, tangents[:2], op.operands)
        return (_scattered_product if combine is ops.MUL else _scattered_extremum)(op, dx, dparts)
    return tangents[0] if combine and not tangents[1] else linear(op, tangents)


def _scattered_extremum(op: Op, dx: Value, dparts: Value) -> Value:
    """The winners at each place share the derivative."""
    x, parts, *positions = op.operands

    def wins(entry: Value, best: Value) -> Value:
        return build.invert(lt(entry, best) if op.attrs["combine"] is ops.MAX else lt(best, entry))

    old, new = wins(x, op.result), wins(parts, build.gather(op.result, positions))
    count = build.scatter(build.convert(old, x.dtype), build.convert(new, x.dtype), positions, ops.ADD)
    return scale(build.scatter(select(old, dx, 0), select(new, dparts, 0), positions, ops.ADD), div(1, count))


def _scattered_product(op: Op, dx: Value, dparts: Value) -> Value:
    x, parts, *positions = op.operands
    flat, row = [build.flatten(p) for p in positions], x.shape[len(positions) :]
    parts, dparts = (build.reshape(v, (*flat[0].shape, *row)) for v in (parts, dparts))

    def step(k: Value, *arrays: Value) -> list[Value]:
        place = (*(Span(build.read(p, (Span(k),))) for p in flat), *ops.whole(row))
        factors = (build.read(v, (Span(k), *ops.whole(row))) for v in (parts, dparts))
        products = _times(*(build.read(array, place) for array in arrays), *factors)
        return [build.update(array, product, place) for array, product in zip(arrays, products, strict=True)]

    return build.loop(flat[0].shape[0], [x, dx], step)[1]


def _times(a: Value, da: Value, b: Value, db: Value) -> list[Value]:
    return [mul(a, b), add(scale(da, b), scale(db, a))]


@rule(ops.APPEND)
def _append(op: Op, tangents: Tangents) -> Value:
    # Written with the primal's lengths, since the transpose has no tangent array to measure.
    (x, rows), (dx, drows) = op.operands, tangents
    start = build.length(x)
    longer = build.emit(ops.EXTEND, dense(dx, x), build.add(start, rows.shape[0]))
    return build.update(longer, drows, build.along(x.shape, 0, Span(start, rows.shape[0], 1))) if drows else longer


@rule(ops.REDUCE)
def _reduce(op: Op, tangents: Tangents) -> Value:
    x, axes, combine = op.operands[0], op.attrs["axes"], op.attrs["combine"]
    if combine is ops.ADD:
        return linear(op, tangents)
    dx = dense(tangents[0], x)
    if combine is ops.MUL:
        return _product_tangent(x, dx, axes, op.result)
    # The winners share the derivative. Where the result is NaN, nothing wins and it is NaN too.
    wins = eq(x, build.broadcast(op.result, x.shape, ops.other_axes(x.rank, axes)))
    count = build.reduce(ops.ADD, build.convert(wins, x.dtype), axes)
    return scale(build.reduce(ops.ADD, select(wins, dx, 0), axes), div(1, count))


def _product_tangent(x: Value, dx: Value, axes: Sequence[int], result: Value) -> Value:
    """Apply the product rule factor by factor. With no division, it is right at zeros, to any order."""
    shape = (build.product(x.shape[axis] for axis in axes), *result.shape)
    x, dx = (build.reshape(build.transpose(v, [*axes, *ops.other_axes(x.rank, axes)]), shape) for v in (x, dx))

    def step(k: Value, product: Value, tangent: Value) -> list[Value]:
        return _times(product, tangent, *(build.read(v, build.along(shape, 0, Span(k))) for v in (x, dx)))

    return build.loop(shape[0], [build.full(result.type, 1), build.zeros(result.type)], step)[1]
