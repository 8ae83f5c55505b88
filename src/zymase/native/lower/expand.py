"""Spells the ops that the native engine has no code for in terms of those that it has."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np

from zymase.ir import build, expansions, ops
from zymase.ir.build import add, div, imag, mul, real, select, sub
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, DType, Op, OpDef, Type, Value
from zymase.ir.ops import Span
from zymase.ir.ops.table import extents
from zymase.llvm import blas
from zymase.native.lower import division, short_sorts, small_matrices
from zymase.native.lower.overlays import joins_lazily
from zymase.native.own_ops import MATMUL, overlay, unset

_LEAST_BLAS_WORK = 2048
_LEAST_BLAS_MATRIX = 2**15
_LONGEST_FOLDED_IN_LINE = 4
_LEAST_FOLDS_IN_LINE = 32


def expand(function: Block, *, with_blas: bool = True) -> Block:
    rules = _RULES if with_blas else _RULES | {ops.DOT: functools.partial(_dot, with_blas=False)}
    function = expansions.expand(function)
    return _Expander(rules, function).copy_function(function)


class _Expander(Copier):
    def __init__(self, rules: Mapping[OpDef, Callable[..., Value]], function: Block) -> None:
        super().__init__()
        self.rules = rules
        # A division costs nothing beside a library function, since the divider works while that runs.
        calls = (op for op in function.walk() if getattr(op.definition, "cost", 0) >= ops.LIBM_COST)
        self.hidden = {x.made_by(ops.DIV) for op in calls for x in op.operands if x.kind == "f"}

    def copy_op(self, op: Op) -> None:
        on_complex = any(value.dtype.kind == "c" for value in (*op.operands, *op.results))
        rule = (_COMPLEX_RULES.get(op.definition) if on_complex else None) or self.rules.get(op.definition)
        repeats = any(scope.repeats for scope in current().scopes)
        if rule and op not in self.hidden:
            self.new[op.result] = rule(*self.all(op.operands), **op.attrs)
        elif factorise := small_matrices.rule_for(op, repeats=repeats):
            types = [self.type(result.type) for result in op.results]
            self.bind(op.results, small_matrices.spell_out(factorise, self.all(op.operands), types, **op.attrs))
        elif repeats and short_sorts.is_short(op):
            self.new[op.result] = short_sorts.spell_out(op, self[op.operands[0]])
        else:
            super().copy_op(op)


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


def _dot(a: Value, b: Value, *, batch: ops.AxisPairs, contract: ops.AxisPairs, with_blas: bool = True) -> Value:
    rows, columns = ops.free_axes(a.rank, 0, batch, contract), ops.free_axes(b.rank, 1, batch, contract)
    stack, m, k, n = (
        tuple(x.shape[i] for i in axes) for x, axes in ((a, batch[0]), (a, rows), (a, contract[0]), (b, columns))
    )
    sizes = [current().ranges.estimate(shape) for shape in (m, k, n)]
    work = sizes[0] * sizes[1] * sizes[2]
    if min(sizes) > 1:
        suits_blas = work >= _LEAST_BLAS_WORK
    else:
        suits_blas = (
            sizes.count(1) == 1 < sizes[1] and work >= _LEAST_BLAS_MATRIX and _is_at_hand(b if sizes[0] == 1 else a)
        )
    if with_blas and suits_blas and a.dtype.char in "fdFD" and max(sizes) <= blas.LARGEST_EXTENT:
        product = _matmul(_matrices(a, batch[0], rows, contract[0]), _matrices(b, batch[1], contract[1], columns))
        return build.reshape(product, stack + m + n)
    if a.dtype.itemsize < 4 and a.kind == "f":
        wide = (build.convert(x, np.float32) for x in (a, b))
        return build.convert(_dot(*wide, batch=batch, contract=contract, with_blas=with_blas), a.dtype)
    shape, first = stack + m + k + n, len(stack + m)
    left = build.broadcast(build.transpose(a, batch[0] + rows + contract[0]), shape, range(a.rank))
    right = build.transpose(b, batch[1] + contract[1] + columns)
    right = build.broadcast(right, shape, [*range(len(stack)), *range(first, len(shape))])
    return build.reduce(ops.ADD, _product(left, right), range(first, first + len(k)))


def _is_at_hand(matrix: Value) -> bool:
    """Tell whether a matrix will be in memory anyway. Otherwise a product with a vector computes it on the way."""
    while view := matrix.made_by(ops.TRANSPOSE, ops.SLICE):
        if view.attrs.get("steps", [1])[-1] != 1:
            return False
        matrix = view.operands[0]
    if matrix.op is None or matrix.made_by(ops.RESHAPE, ops.REDUCE, MATMUL, *ops.WRITES) or matrix.op.regions:
        return True
    return not matrix.made_by(ops.BROADCAST) and matrix.op not in current().scopes[-1].block.ops


def _reduce(x: Value, *, axes: ops.Axes, combine: ops.Elementwise) -> Value:
    """A short last axis, such as that of 3-vectors, is folded element by element, which fuses with what follows."""
    count = x.shape[-1]
    is_short = axes == (x.rank - 1,) and isinstance(count, int) and 1 < count <= _LONGEST_FOLDED_IN_LINE
    if not is_short or x.dtype.char not in "fd" or current().ranges.estimate(x.shape[:-1]) < _LEAST_FOLDS_IN_LINE:
        return build.reduce(combine, x, axes)
    terms = (build.read(x, build.along(x.shape, x.rank - 1, Span(k))) for k in range(cast(int, count)))
    start = build.full(Type(x.dtype, x.shape[:-1]), ops.identity_of(combine, x.dtype))
    return functools.reduce(functools.partial(build.apply, combine), terms, start)


def _matrices(x: Value, batch: ops.Axes, rows: ops.Axes, columns: ops.Axes) -> Value:
    """Merge axes in the order that they have in memory where that can be, as BLAS takes a transpose for free."""
    if columns < rows:
        return build.move_axis(_matrices(x, batch, columns, rows), -1, -2)
    merged = (build.product(x.shape[k] for k in axes) for axes in (rows, columns))
    return build.reshape(build.transpose(x, batch + rows + columns), (*(x.shape[k] for k in batch), *merged))


def _layer(x: Value, axis: int, index: Value) -> Value:
    """Take one position of an axis. A transpose is done afterwards, where BLAS can take it for free."""
    flip = x.made_by(ops.TRANSPOSE)
    if flip is None:
        return build.read(x, build.along(x.shape, axis, Span(index)))
    dropped = flip.attrs["order"][axis]
    order = [k - (k > dropped) for k in flip.attrs["order"] if k != dropped]
    return build.transpose(_layer(flip.operands[0], dropped, index), order)


def _matmul(a: Value, b: Value) -> Value:
    if a.rank == 2:
        return build.emit(MATMUL, a, b)

    def step(index: Value, out: Value) -> list[Value]:
        pair = (_layer(x, 0, index) for x in (a, b))
        return [build.update(out, _matmul(*pair), build.along(out.shape, 0, Span(index)))]

    return build.loop(a.shape[0], [unset(Type(a.dtype, (*a.shape[:-1], b.shape[-1])))], step)[0]


# The coefficients of Giles's approximation in single precision, from the highest power down.
_ERF_INV_CENTRE = (
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087, -0.00125372503, -0.00417768164,
    0.246640727, 1.50140941,
)  # fmt: skip
_ERF_INV_TAILS = (
    -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773, -0.0076224613, 0.00943887047,
    1.00167406, 2.83297682,
)  # fmt: skip


def _erf_inv(x: Value) -> Value:
    """JAX makes its normal random numbers with this. Doubles are left to SciPy."""
    if x.dtype != np.float32:
        return build.emit(ops.ERF_INV, x)

    def polynomial(coefficients: Sequence[float], at: Value) -> Value:
        return functools.reduce(lambda p, c: add(mul(p, at), c), coefficients[1:], build.full(at.type, coefficients[0]))

    w = build.neg(build.log(mul(sub(1, x), add(1, x))))
    centre, tails = polynomial(_ERF_INV_CENTRE, sub(w, 2.5)), polynomial(_ERF_INV_TAILS, sub(build.sqrt(w), 3))
    return mul(x, select(build.eq(w, np.inf), w, select(build.lt(w, 5), centre, tails)))


_RULES: dict[OpDef, Callable[..., Value]] = {
    ops.CONCATENATE: _concatenate,
    ops.DOT: _dot,
    ops.REDUCE: _reduce,
    ops.DIV: division.divide,
    ops.ERF_INV: _erf_inv,
}


def _join(x: build.Operand, y: build.Operand) -> Value:
    return build.apply(ops.COMPLEX, x, y)


def _product(a: Value, b: Value) -> Value:
    if a.dtype.kind != "c":
        return mul(a, b)
    return _join(sub(mul(real(a), real(b)), mul(imag(a), imag(b))), add(mul(real(a), imag(b)), mul(imag(a), real(b))))


def _quotient(a: Value, b: Value) -> Value:
    """Smith's method, which avoids squaring the divisor."""
    wide = build.le(build.absolute(imag(b)), build.absolute(real(b)))
    large, small = select(wide, real(b), imag(b)), select(wide, imag(b), real(b))
    x, y = select(wide, real(a), imag(a)), select(wide, imag(a), real(a))
    ratio = select(build.eq(large, 0), 0, div(small, large))
    inverse = div(1, select(build.eq(large, 0), 0, add(large, mul(small, ratio))))
    cross = sub(y, mul(x, ratio))
    return _join(mul(add(x, mul(y, ratio)), inverse), mul(select(wide, cross, build.neg(cross)), inverse))


def _equal(a: Value, b: Value) -> Value:
    return build.both(build.eq(real(a), real(b)), build.eq(imag(a), imag(b)))


def _convert(x: Value, *, dtype: DType) -> Value:
    return _join(*(build.convert(part(x), ops.real_dtype(dtype)) for part in (real, imag)))


def _exp(z: Value) -> Value:
    size, angle = build.exp(real(z)), imag(z)
    height = select(build.eq(angle, 0), angle, mul(size, build.apply(ops.SIN, angle)))
    return _join(mul(size, build.apply(ops.COS, angle)), height)


_COMPLEX_RULES: dict[OpDef, Callable[..., Value]] = {
    ops.SUB: lambda a, b: _join(sub(real(a), real(b)), sub(imag(a), imag(b))),
    ops.NEG: lambda a: _join(build.neg(real(a)), build.neg(imag(a))),
    ops.MUL: _product,
    ops.DIV: _quotient,
    ops.SCALE: lambda t, factor: select(_equal(t, build.zeros(t.type)), 0, _product(t, factor)),
    ops.EQ: _equal,
    ops.NE: lambda a, b: build.invert(_equal(a, b)),
    ops.CONVERT: _convert,
    ops.EXP: _exp,
}
