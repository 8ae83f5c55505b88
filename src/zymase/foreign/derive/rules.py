"""The partial derivatives of LLVM's arithmetic and of C's maths library."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from zymase.foreign.code.builder import PURE, Builder
from zymase.foreign.code.module import Value, float_of
from zymase.foreign.code.types import suffix_of

_INTRINSICS = frozenset(
    ("sin", "cos", "exp", "log", "sqrt", "pow", "fabs", "copysign", "round", "floor", "powi", "ldexp")
)


class Number:
    """A primal value with Python's operators, which emit instructions."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    def like(self, other: Operand) -> Value:
        return other.value if isinstance(other, Number) else self.builder.real(other, self.value.type)

    def _apply(self, opcode: str, a: Operand, b: Operand) -> Number:
        return Number(self.builder, self.builder.binary(opcode, self.like(a), self.like(b)))

    def __add__(self, other: Operand) -> Number:
        return self._apply("fadd", self, other)

    def __sub__(self, other: Operand) -> Number:
        return self._apply("fsub", self, other)

    def __mul__(self, other: Operand) -> Number:
        return self._apply("fmul", self, other)

    def __truediv__(self, other: Operand) -> Number:
        return self._apply("fdiv", self, other)

    def __rsub__(self, other: Operand) -> Number:
        return self._apply("fsub", other, self)

    def __rtruediv__(self, other: Operand) -> Number:
        return self._apply("fdiv", other, self)

    def __neg__(self) -> Number:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: Operand) -> Value:
        return self._apply("fcmp oeq", self, other).value

    def unless(self, condition: Value, other: Operand) -> Number:
        return Number(self.builder, self.builder.select(condition, self.like(other), self.value))

    def call(self, name: str, *arguments: Number) -> Number:
        """Call a maths function in this number's precision, on the arguments or else on this number."""
        type, values = self.value.type, [x.value for x in arguments or [self]]
        if name in _INTRINSICS:
            name = ".".join(["llvm", name, *map(suffix_of, dict.fromkeys(x.type for x in values))])
        else:
            name += {"float": "f", "double": ""}.get(type.text, "l")
        return Number(self.builder, self.builder.call(type, name, *values, attributes=PURE))

    def shifted(self, step: int) -> Number:
        return Number(self.builder, self.builder.binary("add", self.value, step))

    def as_float(self, like: Number) -> Number:
        return Number(self.builder, self.builder.cast("sitofp", self.value, like.value.type))

    def filled(self, number: float) -> Number:
        return Number(self.builder, self.like(number))


Operand: TypeAlias = Number | float
Rule: TypeAlias = Sequence[float | Callable[..., Number]]
"""One partial for each operand: a constant, or a function of the result and the operands."""


def _power_by_base(r: Number, x: Number, y: Number) -> Number:
    known = float_of(y.value)
    slope = y * x.call("pow", x, y - 1 if known is None else y.filled(known - 1))
    return slope.unless(y.equals(0), 0)


def _integer_power(r: Number, x: Number, n: Number) -> Number:
    count = n.as_float(x)
    return (count * x.call("powi", x, n.shifted(-1))).unless(count.equals(0), 0)


def _sign(x: Number) -> Number:
    return x.call("copysign", x.filled(1), x)


def _share(r: Number, x: Number, other: Number) -> Number:
    """A tie is shared equally."""
    return r.filled(0).unless(r.equals(x), r.filled(1).unless(r.equals(other), 0.5))


def _bessel(kind: str) -> dict[str, Rule]:
    def slope(r: Number, n: Number, x: Number) -> Number:
        return (x.call(f"{kind}n", n.shifted(-1), x) - x.call(f"{kind}n", n.shifted(1), x)) * 0.5

    def first(r: Number, x: Number) -> Number:
        return (x.call(f"{kind}0") - r / x).unless(x.equals(0), 0.5)

    return {f"{kind}0": [lambda r, x: -x.call(f"{kind}1")], f"{kind}1": [first], f"{kind}n": [0, slope]}


def _named(names: str, *rule: Any) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


EXTREMES = ("fmax", "fmin", "maxnum", "minnum", "maximum", "minimum", "maximumnum", "minimumnum")
_GAUSSIAN = 2 / math.sqrt(math.pi)

BOUNDED: dict[str, Rule] = {
    **_named("fadd", 1, 1),
    **_named("fsub", 1, -1),
    **_named("fneg", -1),
    **_named("fpext fptrunc canonicalize", 1),
    **_named("nextafter nexttoward", 1, 0),
    **_named("fmul scale", lambda r, a, b: b, lambda r, a, b: a),
    **_named("fma fmuladd", lambda r, a, b, c: b, lambda r, a, b, c: a, 1),
    **_named("sin", lambda r, x: x.call("cos")),
    **_named("cos", lambda r, x: -x.call("sin")),
    **_named("tanh", lambda r, x: 1 - r * r),
    **_named("atan", lambda r, x: 1 / (1 + x * x)),
    **_named("asinh", lambda r, x: 1 / x.call("hypot", x, x.filled(1))),
    **_named("erf", lambda r, x: (-x * x).call("exp") * _GAUSSIAN),
    **_named("erfc", lambda r, x: (-x * x).call("exp") * -_GAUSSIAN),
    **_named("fabs", lambda r, x: _sign(x).unless(x.equals(0), 0)),
    **_named("copysign", lambda r, x, y: _sign(x) * _sign(y), 0),
    **dict.fromkeys(EXTREMES, (_share, lambda r, a, b: _share(r, b, a))),
    **_named("fdim", *(lambda r, a, b, k=k: r.filled(k).unless(r.equals(0), 0) for k in (1, -1))),
}
"""Rules whose partials are finite wherever the operands are."""

RULES: dict[str, Rule] = {
    **BOUNDED,
    **_named("fdiv", lambda r, a, b: 1 / b, lambda r, a, b: -r * (1 / b)),
    **_named("frem fmod remainder remquo", 1, lambda r, a, b, *_: ((r - a) / b).call("round")),
    **_named("sqrt", lambda r, x: 0.5 / r),
    **_named("cbrt", lambda r, x: 1 / (3 * r * r)),
    **_named("exp", lambda r, x: r),
    **_named("exp2", lambda r, x: r * math.log(2)),
    **_named("exp10", lambda r, x: r * math.log(10)),
    **_named("expm1", lambda r, x: x.call("exp")),
    **_named("log", lambda r, x: 1 / x),
    **_named("log2", lambda r, x: 1 / math.log(2) / x),
    **_named("log10", lambda r, x: 1 / math.log(10) / x),
    **_named("log1p", lambda r, x: 1 / (1 + x)),
    **_named("pow", _power_by_base, lambda r, x, y: (r * x.call("log")).unless(r.equals(0), 0)),
    **_named("powi", _integer_power),
    **_named("tan", lambda r, x: 1 + r * r),
    **_named("asin", lambda r, x: 1 / ((1 - x) * (1 + x)).call("sqrt")),
    **_named("acos", lambda r, x: -1 / ((1 - x) * (1 + x)).call("sqrt")),
    **_named("atan2", lambda r, y, x: x / (x * x + y * y), lambda r, y, x: -y / (x * x + y * y)),
    **_named("sinh", lambda r, x: x.call("cosh")),
    **_named("cosh", lambda r, x: x.call("sinh")),
    **_named("acosh", lambda r, x: 1 / ((x - 1).call("sqrt") * (x + 1).call("sqrt"))),
    **_named("atanh", lambda r, x: 1 / ((1 - x) * (1 + x))),
    **_named("hypot", *(lambda r, *xs, k=k: (xs[k] / r).unless(r.equals(0), 0) for k in (0, 1))),
    **_named("ldexp scalbn scalbln", lambda r, x, n: x.call("ldexp", x.filled(1), n)),
    **_named("frexp", lambda r, x, *_: (r / x).unless(x.equals(0), 1)),
    **_named("attach", 1, lambda r, value, x, slope: slope),
    **_bessel("j"),
    **_bessel("y"),
}
