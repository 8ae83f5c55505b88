"""Spells the ops that the native engine has no code for in terms of those that it has."""

from __future__ import annotations

from collections.abc import Callable

from zymase.ir import build, ops
from zymase.ir.build import add, div, imag, mul, real, select, sub
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, DType, Op, OpDef, Type, Value
from zymase.ir.ops import Span
from zymase.ir.ops.table import extents
from zymase.llvm import blas
from zymase.native import small_matrices
from zymase.native.overlays import joins_lazily, overlay

UNSET = OpDef("unset", lambda *sizes, dtype: Type(dtype, extents(sizes)), None)
"""An array of which every element will be written before it is read."""

_LEAST_BLAS_WORK = 2048


def expand(function: Block) -> Block:
    return _Expander().copy_function(function)


class _Expander(Copier):
    def copy_op(self, op: Op) -> None:
        on_complex = any(value.dtype.kind == "c" for value in (*op.operands, *op.results))
        rule = _RULES.get(op.definition) or (_COMPLEX_RULES.get(op.definition) if on_complex else None)
        if rule:
            self.new[op.result] = rule(*self.all(op.operands), **op.attrs)
        elif small_matrices.is_small(op):
            types = [self.type(result.type) for result in op.results]
            self.bind(op.results, small_matrices.spell_out(op, self.all(op.operands), types))
        else:
            super().copy_op(op)


def unset(type: Type) -> Value:
    return build.emit(UNSET, *type.shape, dtype=type.dtype)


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


def _matmul(a: Value, b: Value) -> Value:
    *batch, m, k = a.shape
    n = b.shape[-1]
    sizes = [current().ranges.estimate((extent,)) for extent in (m, k, n)]
    work = sizes[0] * sizes[1] * sizes[2]
    if a.dtype.char not in "fdFD" or min(sizes) < 2 or max(sizes) > blas.LARGEST_EXTENT or work < _LEAST_BLAS_WORK:
        shape, rank = (*batch, m, k, n), len(batch)
        left = build.broadcast(a, shape, range(rank + 2))
        right = build.broadcast(b, shape, [*range(rank), rank + 1, rank + 2])
        return build.reduce(ops.ADD, _product(left, right), [rank + 1])
    if not batch:
        return build.matmul(a, b)

    def step(index: Value, out: Value) -> list[Value]:
        pair = (build.read(x, build.along(x.shape, 0, Span(index))) for x in (a, b))
        return [build.update(out, _matmul(*pair), build.along(out.shape, 0, Span(index)))]

    return build.loop(batch[0], [unset(Type(a.dtype, (*batch, m, n)))], step)[0]


_RULES: dict[OpDef, Callable[..., Value]] = {ops.CONCATENATE: _concatenate, ops.MATMUL: _matmul}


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
