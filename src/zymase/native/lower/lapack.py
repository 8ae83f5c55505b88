"""Factorises real matrices by calling LAPACK from the compiled code, which saves a visit to Python.

A matrix that LAPACK finds fault with goes to NumPy after all, which raises its own error or gives its own NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.core import INDEX, Extent, OpDef, Type, Value, as_extent, constant
from zymase.native.own_ops import ROUTINE

_INTEGER = np.dtype(np.int32)
_BLOCK = 64  # LAPACK wants scratch for this many columns.
_LEAST_PIVOT = 1e-14  # As a share of the largest.


def _call(name: str, *args: Extent | str | float) -> Sequence[Value]:
    def as_operand(x: Extent | str | float) -> Value:
        if isinstance(x, Value):
            return build.convert(x, _INTEGER) if x.dtype == INDEX else x
        if isinstance(x, str):
            return constant(ord(x), np.uint8)
        return constant(x, _INTEGER if isinstance(x, int) else float)

    return stacks.emit(ROUTINE, *map(as_operand, args), name=name)


def _by_columns(a: Value) -> Value:
    """NumPy factorises every matrix in double precision."""
    return stacks.transpose(build.convert(a, float))


def _by_rows(a: Value, like: Value) -> Value:
    return build.convert(stacks.transpose(a), like.dtype)


def _integers(count: Extent) -> Value:
    return build.zeros(Type(_INTEGER, (count,)))


def _is_regular(pivots: Value, status: Value) -> Value:
    """Whether a pivot that is lost in rounding is exactly zero can differ between two builds of LAPACK."""
    least, most = (build.reduce(combine, build.absolute(pivots)) for combine in (ops.MIN, ops.MAX))
    return build.both(build.eq(build.read(status, (ops.Span(0),)), 0), build.lt(build.mul(most, _LEAST_PIVOT), least))


def or_by_numpy(
    is_sound: Value, results: Callable[[], Sequence[Value]], definition: OpDef, *operands: Value, **attrs: object
) -> Sequence[Value]:
    """Emit some results, and in case they are not sound, the op that they stand for."""
    return build.branch(is_sound, results, lambda: stacks.emit(definition, *operands, **attrs))


def _eliminate(a: Value) -> tuple[Value, Value, Value]:
    """Return the factors by columns, the row that each row was swapped with, and whether all went well."""
    n = a.shape[0]
    factors, swaps, status = _call("dgetrf", n, n, _by_columns(a), n, _integers(n), _integers(1))
    return factors, swaps, _is_regular(stacks.diagonal(factors), status)


def _solve(a: Value, b: Value) -> Sequence[Value]:
    (n, count), (factors, swaps, is_regular) = b.shape, _eliminate(a)

    def substitute() -> list[Value]:
        return [_by_rows(_call("dgetrs", "N", n, count, factors, n, swaps, _by_columns(b), n, _integers(1))[2], b)]

    return or_by_numpy(is_regular, substitute, ops.SOLVE, a, b)


def _lu(a: Value) -> Sequence[Value]:
    factors, swaps, is_regular = _eliminate(a)
    return or_by_numpy(is_regular, lambda: [_by_rows(factors, a), build.sub(build.convert(swaps, INDEX), 1)], ops.LU, a)


def _sign_and_size(a: Value) -> tuple[Value, Value, Value]:
    factors, swaps, is_regular = _eliminate(a)
    pivots = stacks.diagonal(factors)
    swapped = build.ne(build.convert(swaps, INDEX), build.add(build.iota(swaps.shape), 1))
    is_negative = build.reduce(ops.XOR, build.ne(swapped, build.lt(pivots, 0)))
    size = build.reduce(ops.ADD, build.log(build.absolute(pivots)))
    return build.select(is_negative, constant(-1.0), 1), size, is_regular


def _log_determinant(a: Value) -> Sequence[Value]:
    sign, size, is_regular = _sign_and_size(a)
    return or_by_numpy(is_regular, lambda: [build.convert(x, a.dtype) for x in (sign, size)], ops.SLOGDET, a)


def _determinant(a: Value) -> Sequence[Value]:
    sign, size, is_regular = _sign_and_size(a)
    return or_by_numpy(is_regular, lambda: [build.convert(build.mul(sign, build.exp(size)), a.dtype)], ops.DET, a)


def _cholesky(definition: OpDef) -> Callable[[Value], Sequence[Value]]:
    def factorise(a: Value) -> Sequence[Value]:
        factor, status = _call("dpotrf", "L", a.shape[0], _by_columns(a), a.shape[0], _integers(1))
        lower = stacks.triangle(_by_rows(factor, a), lower=True)
        roots = stacks.diagonal(factor)
        return or_by_numpy(_is_regular(build.mul(roots, roots), status), lambda: [lower], definition, a)

    return factorise


def _triangular_solve(a: Value, b: Value, *, lower: bool, adjoint: bool) -> Sequence[Value]:
    """By columns, both matrices are their transposes, so the system is solved from the right."""
    (n, count), shape = b.shape, ("R", "U" if lower else "L", "T" if adjoint else "N", "N")
    wide_a, wide_b = (build.convert(x, float) for x in (a, b))
    return [
        build.convert(_call("dtrsm", *shape, count, n, 1.0, wide_a, n, wide_b, build.greatest(count, 1))[1], b.dtype)
    ]


def _qr(a: Value, inner: Value) -> Sequence[Value]:
    (m, n), columns = a.shape, as_extent(inner)
    count, room = build.least(m, n), build.product([_BLOCK, build.greatest(n, columns)])
    scales, scratch = (build.zeros(Type(np.dtype(float), (size,))) for size in (count, room))
    factors, scales, _, _ = _call("dgeqrf", m, n, _by_columns(a), m, scales, scratch, room, _integers(1))
    reflectors = stacks.resized(factors, columns, 0)
    q, *_ = _call("dorgqr", m, columns, count, reflectors, m, scales, scratch, room, _integers(1))
    return [_by_rows(q, a), stacks.triangle(_by_rows(stacks.resized(factors, columns), a), lower=False)]


RULES: dict[OpDef, Callable[..., Sequence[Value]]] = {
    ops.SOLVE: _solve,
    ops.TRIANGULAR_SOLVE: _triangular_solve,
    ops.CHOLESKY: _cholesky(ops.CHOLESKY),
    ops.CHOLESKY_OR_NAN: _cholesky(ops.CHOLESKY_OR_NAN),
    ops.LU: _lu,
    ops.QR: _qr,
    ops.DET: _determinant,
    ops.SLOGDET: _log_determinant,
}
"""Each takes one matrix, of a constant size that is not zero."""
