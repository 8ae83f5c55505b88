"""Spells the ops that the native engine has no code for in terms of those that it has."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from zymase.ir import build, expansions, ops
from zymase.ir.build import add, mul, select, sub
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, OpDef, Type, Value
from zymase.ir.ops import Span
from zymase.ir.ops.table import extents
from zymase.native.kinds import cost_of
from zymase.native.lower import complexes, division, products, searches, short_sorts, small_matrices, ufuncs
from zymase.native.lower.overlays import joins_lazily
from zymase.native.lower.reshapes import reshape_early
from zymase.native.own_ops import overlay, unset

_LONGEST_FOLDED_IN_LINE = 4
_LEAST_FOLDS_IN_LINE = 32


def expand(function: Block, *, with_libraries: bool = True) -> Block:
    """Without libraries, no product goes to BLAS and no op to a loop of NumPy's."""
    function = reshape_early(expansions.expand(function))
    return _Expander(function, with_libraries).copy_function(function)


class _Expander(Copier):
    def __init__(self, function: Block, with_libraries: bool) -> None:
        super().__init__()
        self.rules = _RULES | {ops.DOT: functools.partial(products.dot, with_blas=with_libraries)}
        self.with_libraries = with_libraries
        # A division costs nothing beside a library function, since the divider works while that runs.
        calls = (op for op in function.walk() if cost_of(op) >= ops.LIBM_COST)
        self.free_divisions = {x.made_by(ops.DIV) for op in calls for x in op.operands if x.kind == "f"}

    def copy_op(self, op: Op) -> None:
        if op.regions or op in self.free_divisions or not (results := self._spelt_out(op, self.all(op.operands))):
            super().copy_op(op)
        else:
            self.bind(op.results, results)

    def _spelt_out(self, op: Op, operands: Sequence[Value]) -> Sequence[Value] | None:
        on_complex = any(value.kind == "c" for value in (*op.operands, *op.results))
        rule = (complexes.RULES.get(op.definition) if on_complex else None) or self.rules.get(op.definition)
        if rule and (result := rule(*operands, **op.attrs)):
            return [result]
        repeats = any(scope.repeats for scope in current().scopes)
        if factorise := small_matrices.rule_for(op, repeats=repeats):
            return small_matrices.spell_out(factorise, operands, [self.type(x.type) for x in op.results], **op.attrs)
        if repeats and short_sorts.is_short(op):
            return [short_sorts.spell_out(op, operands[0])]
        return ufuncs.spell_out(op, operands, repeats=repeats) if self.with_libraries else None


def _concatenate(total: Value, *parts: Value, axis: int) -> Value:
    (type,) = {Type(x.dtype, (*x.shape[:axis], *extents([total]), *x.shape[axis + 1 :])) for x in parts}
    result, span = unset(type), Span(0, 0, 1)
    parts = tuple(part for part in parts if part.shape[axis] != 0)
    for part in parts:
        span = Span(build.total(span.start, span.size), part.shape[axis], 1)
        if joins_lazily(parts) and isinstance(span.start, int):
            result = overlay(result, part, [span.start * (k == axis) for k in range(part.rank)])
        else:
            result = build.update(result, part, build.along(type.shape, axis, span))
    return result


def _reduce(x: Value, *, axes: ops.Axes, combine: ops.Elementwise) -> Value | None:
    """A short last axis, such as that of 3-vectors, is folded element by element, which fuses with what follows."""
    if combine is ops.MIN and (position := searches.first_best(x)):
        return position
    count = x.shape[-1]
    is_short = axes == (x.rank - 1,) and isinstance(count, int) and 1 < count <= _LONGEST_FOLDED_IN_LINE
    if not is_short or x.dtype.char not in "fd" or current().ranges.estimate(x.shape[:-1]) < _LEAST_FOLDS_IN_LINE:
        return None
    terms = (build.read(x, build.along(x.shape, x.rank - 1, Span(k))) for k in range(cast(int, count)))
    start = build.full(Type(x.dtype, x.shape[:-1]), ops.identity_of(combine, x.dtype))
    return functools.reduce(functools.partial(build.apply, combine), terms, start)


# The coefficients of Giles's approximation in single precision, from the highest power down.
_ERF_INV_CENTRE = (
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087, -0.00125372503, -0.00417768164,
    0.246640727, 1.50140941,
)  # fmt: skip
_ERF_INV_TAILS = (
    -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773, -0.0076224613, 0.00943887047,
    1.00167406, 2.83297682,
)  # fmt: skip


def _erf_inv(x: Value) -> Value | None:
    """JAX makes its normal random numbers with this. Doubles are left to SciPy."""
    if x.dtype != np.float32:
        return None

    def polynomial(coefficients: Sequence[float], at: Value) -> Value:
        return functools.reduce(lambda p, c: add(mul(p, at), c), coefficients[1:], build.full(at.type, coefficients[0]))

    w = build.neg(build.log(mul(sub(1, x), add(1, x))))
    centre, tails = polynomial(_ERF_INV_CENTRE, sub(w, 2.5)), polynomial(_ERF_INV_TAILS, sub(build.sqrt(w), 3))
    return mul(x, select(build.eq(w, np.inf), w, select(build.lt(w, 5), centre, tails)))


_RULES: dict[OpDef, Callable[..., Value | None]] = {
    ops.CONCATENATE: _concatenate,
    ops.REDUCE: _reduce,
    ops.DIV: division.divide,
    ops.ERF_INV: _erf_inv,
}
"""Each emits what takes the place of an op, or returns None to keep the op."""
