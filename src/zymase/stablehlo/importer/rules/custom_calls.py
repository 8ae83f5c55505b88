"""The custom calls that JAX emits on CPU, in ops that every engine runs and that have derivatives.

A LAPACK routine gets the call's operands and its settings, each a flag or a letter. Like LAPACK it never raises: its
last result is not zero for a matrix that it failed on.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.errors import CompilerBug
from zymase.ir import build, ops, stacks
from zymase.ir.build import add, conj, convert, div, eq, lt, mul, real, select, sub
from zymase.ir.core import Type, Value, sizes
from zymase.ir.ops import Span
from zymase.stablehlo.importer.rules.elementwise import magnitude
from zymase.stablehlo.importer.rules.matrices import cholesky, triangular_solve
from zymase.stablehlo.importer.table import Read, give_up, reads

_MARKERS = {"Sharding", "LayoutConstraint", "xla.sdy.FuncResultSharding", "annotate_device_placement"}
"""Calls that tell XLA something about their operands, and return them."""

_FUNCTIONS: dict[str, Callable[..., Sequence[Value]]] = {
    "cpu_lgamma_ffi": lambda op, x: [build.apply(ops.LGAMMA, x)],
    "cpu_digamma_ffi": lambda op, x: [build.emit(ops.POLYGAMMA, x, order=0)],
}

_LAPACK = re.compile(r"lapack_[sdcz](\w+)_ffi")


@reads("custom_call")
def _custom_call(
    op: Read, *operands: Value, call_target_name: str, mhlo_backend_config: Any = None, backend_config: Any = None
) -> Sequence[Value]:
    name = _LAPACK.fullmatch(call_target_name)
    routine = _ROUTINES.get(name[1]) if name else _FUNCTIONS.get(call_target_name)
    if not (routine or call_target_name in _MARKERS):
        give_up()
    op.keep()
    settings = next((config for config in (mhlo_backend_config, backend_config) if isinstance(config, dict)), {})
    try:
        letters = {key: code if isinstance(code, bool) else chr(code) for key, code in settings.items()}
        results = routine(op, *operands, **letters) if routine else operands
    except (CompilerBug, TypeError, ValueError, IndexError, KeyError):
        give_up()  # MLIR checks nothing about a custom call, so this one may not be what its name says.
    return results if [x.type for x in results] == op.types else give_up()


def _is_finite(a: Value) -> Value:
    return build.reduce(ops.AND, eq(sub(a, a), 0), [a.rank - 2, a.rank - 1])


def _size(x: Value) -> Value:
    return magnitude(x) if x.kind == "c" else build.absolute(x)


def _failed(succeeded: Value) -> Value:
    """Return LAPACK's `info`."""
    return convert(build.invert(succeeded), np.int32)


def _first_where(mask: Value) -> Value:
    """Return the place of the first true element of each row, counted from 1, or 0."""
    beyond = sizes(mask)[-1] + 1
    first = build.reduce(ops.MIN, select(mask, add(build.iota(mask.shape, mask.rank - 1), 1), beyond), [mask.rank - 1])
    return convert(select(eq(first, beyond), 0, first), np.int32)


def _corner(a: Value, rows: int, columns: int) -> Value:
    """Cut a matrix to a shape, or fill it up with zeros."""
    return stacks.resized(stacks.resized(a, rows, -2), columns)


def _potrf(op: Read, a: Value, *, uplo: str) -> list[Value]:
    factor = cholesky(a, lower=uplo == "L")
    return [add(factor, stacks.triangle(a, lower=uplo != "L", strict=True)), _failed(_is_finite(factor))]


def _getrf(op: Read, a: Value) -> list[Value]:
    m, n = sizes(a)[-2:]
    size, rank = max(m, n), min(m, n)
    square = _corner(a, size, size)
    if m != n:
        # The rows or columns that are added leave the others' factors alone. These keep the whole from being singular.
        added = build.le(rank, build.iota(square.shape, square.rank - 1 - (m < n)))
        square = select(added, stacks.identity(square.type) if m < n else _completion(square), square)
    factors, swaps = stacks.emit(ops.LU, square)
    pivots = stacks.resized(stacks.diagonal(factors), rank)
    return [_corner(factors, m, n), convert(add(stacks.resized(swaps, rank), 1), np.int32), _first_where(eq(pivots, 0))]


def _completion(square: Value) -> Value:
    """Return the matrix in which each column has a one on the row that it pivots on."""
    order = stacks.row_order(stacks.emit(ops.LU, square)[1])
    return convert(eq(build.iota(square.shape, square.rank - 2), stacks.as_rows(order, square)), square.dtype)


def _trsm(op: Read, a: Value, b: Value, *alpha: Value, side: str, uplo: str, trans_x: str, diag: str) -> list[Value]:
    b = mul(b, *alpha) if alpha else b
    return [triangular_solve(a, b, left=side == "L", lower=uplo == "L", unit=diag == "U", form=trans_x)]


def _guarded(a: Value, factorise: Callable[[Value], Sequence[Value]]) -> list[Value]:
    """Factorise by an op that would raise on a NaN. Such a matrix gets factors of NaN, and a mark of failure last."""
    finite = _is_finite(a)
    factors = factorise(select(stacks.as_elements(finite, a), a, 0))
    return [*(select(stacks.as_elements(finite, x), x, np.nan) for x in factors), _failed(finite)]


def _syevd(op: Read, a: Value, *, mode: str, uplo: str) -> list[Value]:
    lower = uplo == "L"
    half = stacks.triangle(a, lower=lower)
    values, *vectors, info = _guarded(half, lambda x: stacks.emit(ops.EIGH, x, lower=lower, vectors=mode == "V"))
    return [*(vectors or [a]), values, info]


def _geev(op: Read, a: Value, *, compute_left: str, compute_right: str) -> list[Value]:
    if compute_left != "N":
        give_up()
    values, *vectors, info = _guarded(a, lambda x: stacks.emit(ops.EIG, x, vectors=compute_right == "V"))
    unasked = build.zeros(Type(values.dtype, a.shape))
    return [
        *([values] if a.kind == "c" else [real(values), build.imag(values)]),
        unasked,
        *(vectors or [unasked]),
        info,
    ]


def _gesdd(op: Read, a: Value, *, mode: str) -> list[Value]:
    rank, settings = min(sizes(a)[-2:]), {"vectors": {"A": True, "S": True, "N": False}[mode], "full": mode == "A"}
    values, *vectors, info = _guarded(a, lambda x: stacks.emit(ops.SVD, x, rank, **settings))
    return [a, values, *(vectors or map(build.zeros, op.types[2:4])), info]


# Householder's form of QR


def _column(a: Value, k: Value) -> Value:
    return stacks.part(a, Span(k))


def _reflector(below: Value, k: Value) -> Value:
    row = build.iota(below.shape, below.rank - 1)
    return select(lt(k, row), below, convert(eq(row, k), below.dtype))


def _reflected(a: Value, vector: Value, tau: Value) -> Value:
    """Multiply by `I - tau * vector * adjoint(vector)`."""
    along = build.reduce(ops.ADD, mul(stacks.as_columns(conj(vector), a), a), [a.rank - 2])
    return sub(a, mul(stacks.as_columns(mul(stacks.as_elements(tau, vector), vector), a), stacks.as_rows(along, a)))


def _geqrf(op: Read, a: Value) -> Sequence[Value]:
    def step(k: Value, a: Value, taus: Value) -> list[Value]:
        column = _column(a, k)
        row, head = build.iota(column.shape, column.rank - 1), _column(column, k)
        size = select(build.le(k, row), _size(column), 0)
        done = build.both(
            eq(build.reduce(ops.MAX, select(eq(k, row), 0, size), [size.rank - 1]), 0), eq(build.imag(head), 0)
        )
        # Scaled by the largest element, the squares neither overflow nor vanish.
        largest = select(done, 1, build.reduce(ops.MAX, size, [size.rank - 1]))
        scaled = div(size, stacks.as_elements(largest, size))
        norm = mul(largest, build.sqrt(select(done, 1, build.reduce(ops.ADD, mul(scaled, scaled), [size.rank - 1]))))
        beta = convert(build.neg(build.apply(ops.COPYSIGN, norm, real(head))), a.dtype)
        tau = select(done, 0, div(sub(beta, head), beta))
        vector = _reflector(div(column, stacks.as_elements(sub(head, beta), column)), k)
        a = select(build.le(k, build.iota(a.shape, a.rank - 1)), _reflected(a, vector, conj(tau)), a)
        stored = select(lt(k, row), vector, _column(a, k))
        return [_with_column(a, stored, k), _with_column(taus, tau, k)]

    rank = min(sizes(a)[-2:])
    return build.loop(rank, [a, build.zeros(Type(a.dtype, (*a.shape[:-2], rank)))], step)


def _with_column(a: Value, column: Value, k: Value) -> Value:
    return build.update(a, column, build.along(a.shape, a.rank - 1, Span(k)))


def _orgqr(op: Read, a: Value, taus: Value) -> Sequence[Value]:
    count = sizes(taus)[-1]

    def step(counter: Value, q: Value) -> list[Value]:
        k = sub(count - 1, counter)
        return [_reflected(q, _reflector(_column(a, k), k), _column(taus, k))]

    return build.loop(count, [stacks.identity(a.type)], step)


def _ormqr(op: Read, a: Value, taus: Value, c: Value, *, left: bool, transpose: bool) -> list[Value]:
    (q,) = _orgqr(op, stacks.resized(a, sizes(a)[-2]), taus)
    q = stacks.adjoint(q) if transpose else q
    return [build.matmul(q, c) if left else build.matmul(c, q)]


def _gtsv(op: Read, below: Value, middle: Value, above: Value, b: Value) -> list[Value]:
    """Solve a tridiagonal system by elimination with partial pivoting. Each band is as long as the diagonal."""
    size = sizes(middle)[-1]
    bands = (below, middle, stacks.resized(stacks.resized(above, size - 1), size))
    # A row holds three elements from its first on, then its right-hand sides.
    rows = build.concatenate([*(build.broadcast(x, (*x.shape, 1), range(x.rank)) for x in bands), b], b.rank - 1)

    def row(a: Value, k: Any) -> Value:
        return stacks.part(a, Span(k), -2)

    def with_row(a: Value, new: Value, k: Any) -> Value:
        return build.update(a, new, build.along(a.shape, a.rank - 2, Span(k)))

    def shifted(x: Value) -> Value:
        rest = stacks.part(x, Span(3, sizes(b)[-1], 1))
        return build.concatenate([stacks.resized(stacks.part(x, Span(1, 2, 1)), 3), rest], x.rank - 1)

    def times(x: Value, source: Value, k: int) -> Value:
        return mul(x, stacks.as_elements(stacks.part(source, Span(k)), x))

    def eliminate(k: Value, upper: Value, pending: Value) -> list[Value]:
        following = row(rows, add(k, 1))
        swaps = stacks.as_elements(lt(*(_size(stacks.part(x, Span(0))) for x in (pending, following))), pending)
        pivot, other = select(swaps, following, pending), select(swaps, pending, following)
        return [with_row(upper, pivot, k), shifted(sub(other, times(pivot, div(other, pivot), 0)))]

    upper, last = build.loop(size - 1, [build.zeros(rows.type), shifted(row(rows, 0))], eliminate)
    upper = with_row(upper, last, size - 1)

    def substitute(counter: Value, x: Value, next_one: Value, after_next: Value) -> list[Value]:
        k = sub(size - 1, counter)
        own = row(upper, k)
        rest = sub(stacks.part(own, Span(3, sizes(b)[-1], 1)), add(times(next_one, own, 1), times(after_next, own, 2)))
        solved = div(rest, stacks.as_elements(stacks.part(own, Span(0)), rest))
        return [with_row(x, solved, k), solved, next_one]

    nothing = build.zeros(row(b, 0).type)
    x = build.loop(size, [build.zeros(b.type), nothing, nothing], substitute)[0]
    return [below, middle, above, x, _first_where(eq(stacks.part(upper, Span(0)), 0))]


_ROUTINES: dict[str, Callable[..., Sequence[Value]]] = {
    "potrf": _potrf,
    "getrf": _getrf,
    "trsm": _trsm,
    "syevd": _syevd,
    "heevd": _syevd,
    "geev": _geev,
    "gesdd": _gesdd,
    "gesvd": _gesdd,
    "geqrf": _geqrf,
    "orgqr": _orgqr,
    "ungqr": _orgqr,
    "ormqr": _ormqr,
    "unmqr": _ormqr,
    "gtsv": _gtsv,
}
