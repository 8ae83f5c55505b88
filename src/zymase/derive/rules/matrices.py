"""The derivatives of factorisations and solves.

A formula that divides by a gap between eigenvalues or singular values gives NaN or infinity where two
are equal, but only if the vectors are used, as they are by any second derivative.
"""

from __future__ import annotations

import functools

import numpy as np

from zymase.derive.rules import transpose
from zymase.derive.rules.forward import Tangents, Wanted, rule, rule_of_several, sum_of
from zymase.derive.rules.transpose import Adjoints
from zymase.errors import ZymaseError
from zymase.ir import build, ops, stacks
from zymase.ir.build import add, convert, div, matmul, mul, neg, scale, select, sub
from zymase.ir.builder import current
from zymase.ir.core import Extent, Op, Value, as_value
from zymase.ir.ops import Failure, Span
from zymase.ir.stacks import adjoint, as_columns, as_elements, as_rows, solve_triangular, triangle

_LARGEST_BY_MINORS = 4


def _chain(*matrices: Value) -> Value:
    return functools.reduce(matmul, matrices)


def _times_i(x: Value) -> Value:
    return build.apply(ops.COMPLEX, 0, x)


def _right_divided(b: Value, upper: Value) -> Value:
    return adjoint(solve_triangular(upper, adjoint(b), lower=False, adjoint=True))


def _off_diagonal_reciprocal(gaps: Value) -> Value:
    on_diagonal = stacks.on_diagonal(gaps.shape)
    return select(on_diagonal, 0, div(1, select(on_diagonal, 1, gaps)))


def _inverse_or_nan(a: Value, sign: Value | None = None) -> Value:
    """`sign` is that of the determinant, if it is at hand."""
    singular = as_elements(build.eq(sign or stacks.emit(ops.SLOGDET, a)[0], 0), a)
    return select(singular, np.nan, stacks.inverse(select(singular, stacks.identity(a.type), a)))


def _beside(left: Value, right: Value, width: Extent) -> Value:
    place = build.along(right.shape, right.rank - 1, Span(left.shape[-1], right.shape[-1], 1))
    return build.update(stacks.resized(left, width), right, place)


# Solves


@rule(ops.SOLVE, ops.TRIANGULAR_SOLVE)
def _solve(op: Op, tangents: Tangents) -> Value:
    da, db = tangents
    if da and op.definition is ops.TRIANGULAR_SOLVE:
        da = triangle(da, lower=op.attrs["lower"])
        da = adjoint(da) if op.attrs["adjoint"] else da
    return build.emit(op.definition, op.operands[0], sum_of([db, da and neg(matmul(da, op.result))]), **op.attrs)


@transpose.rule(ops.SOLVE)
def _solve_transposed(adjoints: Adjoints, op: Op, ct: Value) -> None:
    a, b = op.operands
    adjoints.add(b, lambda: build.emit(ops.SOLVE, adjoint(adjoints.primal(a)), ct))


@transpose.rule(ops.TRIANGULAR_SOLVE)
def _triangular_solve_transposed(adjoints: Adjoints, op: Op, ct: Value) -> None:
    (a, b), lower = op.operands, op.attrs["lower"]
    adjoints.add(b, lambda: solve_triangular(adjoints.primal(a), ct, lower=lower, adjoint=not op.attrs["adjoint"]))


@rule(ops.PINV)
def _pseudo_inverse(op: Op, tangents: Tangents) -> Value | None:
    """Golub and Pereyra's formula, which holds while the rank stays the same."""
    (a, cutoff), p, da = op.operands, op.result, tangents[0]
    if not da:
        return None
    s = convert(stacks.singular_values(a), float)
    s = div(s, as_elements(build.reduce(ops.MAX, s, [s.rank - 1]), s))
    dropped = build.both(build.lt(float(np.finfo(a.dtype).eps) ** 0.75, s), build.le(s, as_elements(cutoff, s)))
    reason = "a pseudo-inverse that drops singular values above rounding error has no derivative; use np.linalg.svd"
    build.check(build.invert(dropped), Failure(ZymaseError, reason))
    rows, columns = (current().ranges.estimate((n,)) for n in a.shape[-2:])
    return _tall_pinv(a, p, da) if rows >= columns else adjoint(_tall_pinv(*map(adjoint, (a, p, da))))


def _tall_pinv(a: Value, p: Value, da: Value) -> Value:
    """The products are grouped so that each square matrix on the way has the width of `a`."""
    left, right = _chain(p, adjoint(p), adjoint(da)), matmul(adjoint(da), adjoint(p))
    right = matmul(sub(right, matmul(p, matmul(a, right))), p)
    return sub(add(sub(left, _chain(left, a, p)), right), _chain(p, da, p))


# Determinants


def _cofactors(a: Value) -> Value:
    """Compute each cofactor from its minor. That is slow, but right to any order at a singular matrix."""
    *batch, n, _ = a.shape
    shape = (*batch, n, *[build.greatest(build.total(n, -1), 0)] * 2)
    *lead, column, i, j = (build.iota(shape, axis) for axis in range(len(shape)))

    def skipping(k: Value, left_out: Value) -> Value:
        return select(build.lt(k, left_out), k, add(k, 1))

    def fill(row: Value, cofactors: Value) -> list[Value]:
        minors = build.emit(ops.DET, build.gather(a, [*lead, skipping(i, row), skipping(j, column)]))
        even = build.eq(build.both(add(build.iota(minors.shape, len(batch)), row), 1), 0)
        return [build.update(cofactors, select(even, minors, neg(minors)), build.along(a.shape, len(batch), Span(row)))]

    return build.loop(n, [build.zeros(a.type)], fill)[0]


@rule(ops.DET)
def _determinant(op: Op, tangents: Tangents) -> Value:
    (a,), (da,) = op.operands, tangents
    if isinstance(a.shape[-1], int) and a.shape[-1] <= _LARGEST_BY_MINORS:
        return stacks.total(scale(da, _cofactors(a)))
    regular = build.reduce(ops.AND, build.ne(stacks.emit(ops.SLOGDET, a)[0], 0))
    (cofactors,) = build.branch(
        regular, lambda: [mul(as_elements(op.result, a), stacks.transpose(stacks.inverse(a)))], lambda: [_cofactors(a)]
    )
    return stacks.total(scale(da, cofactors))


@rule_of_several(ops.SLOGDET)
def _log_determinant(op: Op, da: Value, wanted: Wanted) -> Tangents:
    (a,), (sign, _) = op.operands, op.results
    change = stacks.total(scale(da, stacks.transpose(_inverse_or_nan(a, sign))))
    return [scale(_times_i(build.imag(change)), sign) if a.kind == "c" else None, build.real(change)]


# Factorisations


@rule(ops.CHOLESKY, ops.CHOLESKY_OR_NAN)
def _cholesky(op: Op, tangents: Tangents) -> Value:
    assert tangents[0]
    half = solve_triangular(op.result, stacks.hermitian(tangents[0], lower=True), lower=True)
    inner = solve_triangular(op.result, adjoint(half), lower=True)
    return matmul(op.result, select(stacks.on_diagonal(inner.shape), mul(inner, 0.5), triangle(inner, lower=True)))


@rule_of_several(ops.LU)
def _lu(op: Op, da: Value, wanted: Wanted) -> Tangents:
    factors, swaps = op.results
    lower, upper = triangle(stacks.unit_lower(factors), lower=True), triangle(factors, lower=False)
    inner = _right_divided(solve_triangular(lower, stacks.take(da, stacks.row_order(swaps)), lower=True), upper)
    below, above = triangle(inner, lower=True, strict=True), triangle(inner, lower=False)
    return [add(matmul(lower, below), matmul(above, upper)), None]


@rule_of_several(ops.QR)
def _qr(op: Op, da: Value, wanted: Wanted) -> Tangents:
    (q, r), (m, n) = op.results, da.shape[-2:]
    k = build.least(m, n)
    if q.shape[-1] == k:
        return _reduced_qr(q, r, da)
    first = stacks.resized(q, k)
    dq, dr = _reduced_qr(first, stacks.resized(r, k, -2), da)
    return [_completed(first, dq) if wanted[0] else None, stacks.resized(dr, m, -2)]


def _completed(q: Value, dq: Value) -> Value:
    """Add the columns that complete Q. Reflections make them `I + w @ adjoint(z)`, in terms of those before."""
    m, k = q.shape[-2:]
    top, bottom = Span(0, k, 1), Span(k, build.difference(m, k), 1)
    w = sub(q, stacks.identity(q.type))
    # A column that was already reduced has no reflection, and Q jumps there.
    inverse = _inverse_or_nan(stacks.part(w, top, -2))
    z = matmul(stacks.part(w, bottom, -2), inverse)
    dz = matmul(sub(stacks.part(dq, bottom, -2), matmul(z, stacks.part(dq, top, -2))), inverse)
    return _beside(dq, add(matmul(dq, adjoint(z)), matmul(w, adjoint(dz))), m)


def _reduced_qr(q: Value, r: Value, da: Value) -> list[Value]:
    k = q.shape[-1]
    moved = _right_divided(stacks.resized(da, k), stacks.resized(r, k))
    inner = matmul(adjoint(q), moved)
    below = triangle(inner, lower=True, strict=True)
    turn = sub(below, adjoint(below))
    if da.kind == "c":  # The diagonal of R stays real.
        turn = select(stacks.on_diagonal(turn.shape), _times_i(build.imag(inner)), turn)
    return [add(moved, matmul(q, sub(turn, inner))), sub(matmul(adjoint(q), da), matmul(turn, r))]


def _along_each(vectors: Value, moved: Value) -> Value:
    """Return the real part of the inner product of each pair of columns."""
    return build.real(build.reduce(ops.ADD, mul(moved, build.conj(vectors)), [moved.rank - 2]))


def _turn(entries: Value, dentries: Value) -> Value:
    """Return how fast the phase of each vector turns. LAPACK fixes it by keeping one of its `entries` real."""
    height = build.real(entries)
    return _times_i(scale(build.imag(dentries), select(build.eq(height, 0), 0, div(-1, height))))


def _turned(vectors: Value, moved: Value, turn: Value) -> Value:
    return add(moved, scale(as_rows(turn, vectors), vectors))


@rule_of_several(ops.EIGH)
def _eigh(op: Op, da: Value, wanted: Wanted) -> Tangents:
    lower = op.attrs["lower"]
    w, v = op.results if op.attrs["vectors"] else stacks.emit(ops.EIGH, *op.operands, lower=lower, vectors=True)
    moved = matmul(stacks.hermitian(da, lower=lower), v)
    if not any(wanted[1:]):
        return [_along_each(v, moved), None][: len(wanted)]
    reciprocals = _off_diagonal_reciprocal(sub(as_rows(w, v), as_columns(w, v)))
    dv = matmul(v, scale(matmul(adjoint(v), moved), convert(reciprocals, v.dtype)))
    if v.kind == "c" and v.shape[-1] != 0:
        end = Span(0 if lower else build.total(v.shape[-1], -1))
        dv = _turned(v, dv, _turn(stacks.part(v, end, -2), stacks.part(dv, end, -2)))
    return [_along_each(v, moved), dv]


def _squared_size(z: Value) -> Value:
    return build.real(mul(z, build.conj(z)))


@rule_of_several(ops.EIG)
def _eig(op: Op, da: Value, wanted: Wanted) -> Tangents:
    w, v = op.results if op.attrs["vectors"] else stacks.emit(ops.EIG, *op.operands, vectors=True)
    inner = _chain(_inverse_or_nan(v), convert(da, v.dtype), v)
    dw, rows = stacks.diagonal(inner), [v.rank - 2]
    if not op.attrs["vectors"]:
        # Asked for the vectors too, LAPACK may find the eigenvalues in another order.
        distances = _squared_size(sub(as_columns(w, v), as_rows(op.result, v)))
        nearest = convert(build.eq(distances, as_rows(build.reduce(ops.MIN, distances, rows), v)), v.dtype)
        shares = div(nearest, as_rows(build.reduce(ops.ADD, nearest, rows), v))
        return [build.reduce(ops.ADD, mul(as_columns(dw, v), shares), rows)]
    if not wanted[1]:
        return [dw, None]
    dv = matmul(v, scale(inner, _off_diagonal_reciprocal(sub(as_rows(w, v), as_columns(w, v)))))
    # Each vector keeps a length of one, and its largest entry stays real.
    dv = sub(dv, scale(as_rows(convert(_along_each(v, dv), v.dtype), v), v))
    sizes = select(build.eq(build.imag(v), 0), _squared_size(v), 0)
    largest = build.eq(sizes, as_rows(build.reduce(ops.MAX, sizes, rows), v))
    signed = select(largest, convert(build.apply(ops.SIGN, build.real(v)), v.dtype), 0)
    return [dw, _turned(v, dv, _turn(*(build.reduce(ops.ADD, mul(x, signed), rows) for x in (v, dv))))]


@rule_of_several(ops.SVD)
def _svd(op: Op, da: Value, wanted: Wanted) -> Tangents:
    thin = op.attrs["vectors"] and not op.attrs["full"]
    s, u, vh = op.results if thin else stacks.emit(ops.SVD, *op.operands, vectors=True, full=False)
    v = adjoint(vh)
    moved = matmul(da, v)
    # A singular value of zero is at a kink, like an absolute value.
    ds = select(build.eq(s, 0), 0, _along_each(u, moved))
    if not any(wanted[1:]):
        return [ds, None, None][: len(wanted)]
    du, dv = _singular_vectors(convert(s, da.dtype), u, v, da)
    dvh = adjoint(_with_last(adjoint(op.results[2]), v, dv)) if wanted[2] else None
    return [ds, _with_last(op.results[1], u, du) if wanted[1] else None, dvh]


def _with_last(every: Value, vectors: Value, moved: Value) -> Value:
    """Add the tangent of the extra vector of a full SVD. Several, or a complex one, could turn among themselves."""
    if every.type == vectors.type:
        return moved
    if every.kind == "c" or build.difference(every.shape[-1], vectors.shape[-1]) != 1:
        raise ZymaseError("the extra singular vectors of this full SVD have no derivative; pass full_matrices=False")
    last = stacks.part(every, Span(vectors.shape[-1], 1, 1))
    return _beside(moved, neg(matmul(vectors, matmul(adjoint(moved), last))), every.shape[-1])


def _singular_vectors(s: Value, u: Value, v: Value, da: Value) -> tuple[Value, Value]:
    moved = matmul(da, v)
    inner = matmul(adjoint(u), moved)
    across, down = as_rows(s, inner), as_columns(s, inner)
    reciprocals = _off_diagonal_reciprocal(mul(sub(across, down), add(across, down)))

    def side(vectors: Value, moved: Value, inner: Value) -> Value:
        weighted = mul(inner, across)
        within = matmul(vectors, scale(add(weighted, adjoint(weighted)), reciprocals))
        if vectors.shape[-1] == vectors.shape[-2]:
            return within
        return add(within, scale(sub(moved, matmul(vectors, inner)), as_rows(div(1, s), vectors)))

    du, dv = side(u, moved, inner), side(v, matmul(adjoint(da), u), adjoint(inner))
    if da.kind != "c" or 0 in da.shape:
        return du, dv
    # The phases of a pair keep its singular value real, and the first entry of its shorter vector too.
    du = _turned(u, du, scale(_times_i(build.imag(stacks.diagonal(inner))), div(1, s)))
    is_wide = as_elements(build.lt(*map(as_value, da.shape[-2:])), s)
    turn = select(is_wide, *(_turn(*(stacks.part(x, Span(0), -2) for x in pair)) for pair in ((u, du), (v, dv))))
    return _turned(u, du, turn), _turned(v, dv, turn)
