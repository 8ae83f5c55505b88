"""Spells out the factorisations of small real matrices in scalar ops, as a call of LAPACK would cost far more.

Elimination pivots as LAPACK does. A matrix that is singular to within rounding is left to LAPACK after all,
so that it counts as singular wherever it does for NumPy.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.build import absolute, both, div, lt, mul, neg, select, sub
from zymase.ir.core import Op, OpDef, Type, Value
from zymase.ir.ops import Span
from zymase.native.lower import lapack

Vector: TypeAlias = list[Value]
Matrix: TypeAlias = list[Vector]
Rule: TypeAlias = Callable[..., Sequence[Value]]

LARGEST_SIZE = 4
_LEAST_THREADED = 100
_LEAST_PIVOT = 1e-12  # As a share of what the pivot was computed from.


def rule_for(op: Op, *, repeats: bool) -> Rule | None:
    """Find what takes the place of a factorisation of one matrix. `repeats` says that the op is in a loop.

    A call of LAPACK is worth compiling if it is made often, or if NumPy's own threads would then fight those of BLAS.
    """
    if op.definition not in lapack.RULES or op.operands[0].dtype.kind != "f":
        return None
    rows, size = op.operands[0].shape[-2:]
    if not (isinstance(rows, int) and isinstance(size, int) and rows and size):
        return None
    if size <= LARGEST_SIZE and op.definition in _RULES:
        return _RULES[op.definition]
    return lapack.RULES[op.definition] if repeats or size >= _LEAST_THREADED else None


def spell_out(rule: Rule, operands: Sequence[Value], types: Sequence[Type], **attrs: object) -> Sequence[Value]:
    """Emit results that have `types`, for one matrix at a time."""
    if operands[0].rank == 2:
        return rule(*operands, **attrs)

    def step(k: Value, *results: Value) -> list[Value]:
        one = [stacks.part(x, Span(k), 0) if x.shape else x for x in operands]
        parts = spell_out(rule, one, [Type(dtype, shape[1:]) for dtype, shape in types], **attrs)
        return [build.update(x, part, build.along(x.shape, 0, Span(k))) for x, part in zip(results, parts, strict=True)]

    return build.loop(operands[0].shape[0], list(map(build.zeros, types)), step)


def _element(x: Value, *index: int | Value) -> Value:
    """Read an element in double precision, in which NumPy factorises every matrix."""
    return build.convert(build.read(x, tuple(map(Span, index))), float)


def _elements(a: Value) -> Matrix:
    size = a.shape[0]
    assert isinstance(size, int)
    return [[_element(a, i, j) for j in range(size)] for i in range(size)]


def _with_column(x: Value, j: int | Value, column: Vector, first: int = 0) -> Value:
    for i, element in enumerate(column, first):
        x = build.update(x, build.convert(element, x.dtype), (Span(i), Span(j)))
    return x


def _by_column(b: Value, size: int, solve: Callable[[Vector], Vector]) -> list[Value]:
    def step(j: Value, x: Value) -> list[Value]:
        return [_with_column(x, j, solve([_element(b, i, j) for i in range(size)]))]

    return list(build.loop(b.shape[1], [build.zeros(b.type)], step))


def _less_products(start: Value, a: Sequence[Value], b: Sequence[Value]) -> Value:
    return functools.reduce(sub, map(mul, a, b), start)


def _substitute(a: Matrix, b: Vector, *, lower: bool) -> Vector:
    if not lower:
        return _substitute([row[::-1] for row in a[::-1]], b[::-1], lower=True)[::-1]
    x: Vector = []
    for i, row in enumerate(a):
        x.append(div(_less_products(b[i], row, x), row[i]))
    return x


class _Elimination:
    """Gaussian elimination. `upper` ends up triangular, and `apply` does the same steps to a vector."""

    def __init__(self, a: Matrix) -> None:
        self.swaps: dict[tuple[int, int], Value] = {}
        self.factors: dict[tuple[int, int], Value] = {}
        columns = [list(column) for column in zip(*a, strict=True)]
        scales = [functools.reduce(build.maximum, map(absolute, column)) for column in columns]
        for k, column in enumerate(columns):
            self._choose_step(k, column)
            for later in columns[k + 1 :]:
                self._step(k, later)
        self.upper = [list(row) for row in zip(*columns, strict=True)]
        self.pivots = [column[k] for k, column in enumerate(columns)]
        self.is_regular = _stand_out(list(map(absolute, self.pivots)), scales)

    def _choose_step(self, k: int, column: Vector) -> None:
        for i in range(k + 1, len(column)):
            self.swaps[k, i] = lt(absolute(column[k]), absolute(column[i]))
            self._swap(k, i, column)
        # Below a pivot of zero there are only zeros, or NaN.
        pivot = select(build.eq(column[k], 0), 1, column[k])
        self.factors.update(((k, i), div(column[i], pivot)) for i in range(k + 1, len(column)))

    def _swap(self, k: int, i: int, x: Vector) -> None:
        x[k], x[i] = select(self.swaps[k, i], x[i], x[k]), select(self.swaps[k, i], x[k], x[i])

    def _step(self, k: int, x: Vector) -> None:
        for i in range(k + 1, len(x)):
            self._swap(k, i, x)
        for i in range(k + 1, len(x)):
            x[i] = sub(x[i], mul(self.factors[k, i], x[k]))

    def apply(self, x: Vector) -> Vector:
        for k in range(len(x)):
            self._step(k, x)
        return x

    def signed(self, x: Value) -> Value:
        for swapped in self.swaps.values():
            x = select(swapped, neg(x), x)
        return x


def _stand_out(pivots: Vector, scales: Vector) -> Value:
    return functools.reduce(both, map(lt, (mul(scale, _LEAST_PIVOT) for scale in scales), pivots))


def _solve(a: Value, b: Value) -> Sequence[Value]:
    rows = _elements(a)
    steps = _Elimination(rows)

    def inline() -> list[Value]:
        return _by_column(b, len(rows), lambda x: _substitute(steps.upper, steps.apply(x), lower=False))

    return lapack.or_by_numpy(steps.is_regular, inline, ops.SOLVE, a, b)


def _triangular_solve(a: Value, b: Value, *, lower: bool, adjoint: bool) -> Sequence[Value]:
    rows = _elements(stacks.transpose(a) if adjoint else a)
    return _by_column(b, len(rows), lambda x: _substitute(rows, x, lower=lower != adjoint))


def _cholesky(a: Value) -> Sequence[Value]:
    rows = _elements(a)
    factor: Matrix = [[] for _ in rows]
    pivots = []
    for j, i in itertools.combinations_with_replacement(range(len(rows)), 2):
        rest = _less_products(rows[i][j], factor[i], factor[j][:j])
        pivots += [rest] * (i == j)
        factor[i].append(build.sqrt(rest) if i == j else div(rest, factor[j][j]))

    def inline() -> list[Value]:
        result = build.zeros(a.type)
        for j in range(len(rows)):
            result = _with_column(result, j, [row[j] for row in factor[j:]], j)
        return [result]

    is_regular = _stand_out(pivots, [absolute(row[k]) for k, row in enumerate(rows)])
    return lapack.or_by_numpy(is_regular, inline, ops.CHOLESKY, a)


def _determinant(a: Value) -> Sequence[Value]:
    steps = _Elimination(_elements(a))
    product = steps.signed(functools.reduce(mul, steps.pivots))
    singular = functools.reduce(build.either, (build.eq(pivot, 0) for pivot in steps.pivots))
    # LAPACK's logarithms can hold a product that overflows or underflows on the way.
    in_range = both(lt(1e-290, absolute(product)), lt(absolute(product), np.inf))
    is_sound = build.either(singular, both(steps.is_regular, in_range))
    return lapack.or_by_numpy(is_sound, lambda: [build.convert(select(singular, 0, product), a.dtype)], ops.DET, a)


def _log_determinant(a: Value) -> Sequence[Value]:
    steps = _Elimination(_elements(a))
    sign = steps.signed(functools.reduce(mul, (build.apply(ops.COPYSIGN, 1, pivot) for pivot in steps.pivots)))
    size = functools.reduce(build.add, (build.log(absolute(pivot)) for pivot in steps.pivots))
    is_sound = both(steps.is_regular, lt(size, np.inf))
    return lapack.or_by_numpy(is_sound, lambda: [build.convert(x, a.dtype) for x in (sign, size)], ops.SLOGDET, a)


_RULES: dict[OpDef, Rule] = {
    ops.SOLVE: _solve,
    ops.TRIANGULAR_SOLVE: _triangular_solve,
    ops.CHOLESKY: _cholesky,
    ops.DET: _determinant,
    ops.SLOGDET: _log_determinant,
}
