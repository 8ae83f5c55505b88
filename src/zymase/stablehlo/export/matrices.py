"""Spells linear algebra in calls of LAPACK, with the checks that NumPy makes of what LAPACK reports."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.linalg import LinAlgError

from zymase.ir import build, ops, stacks
from zymase.ir.copier import Copier
from zymase.ir.core import INDEX, Block, Op, OpDef, Type, Value
from zymase.ir.expansions import Expansion
from zymase.ir.ops import Span
from zymase.stablehlo.export import lapack
from zymase.stablehlo.export.host import InNumPy
from zymase.stablehlo.export.target import Target
from zymase.stablehlo.export.verbatim import verbatim

_Rule = TypeVar("_Rule", bound=Expansion)

_NOT_DEFINITE = "Matrix is not positive definite"

_IN_LAPACK: dict[OpDef, Expansion] = {}
_PORTABLE: dict[OpDef, Expansion] = {}
"""In StableHLO's own ops. These run anywhere, but on a CPU they are far slower than LAPACK."""


def lower_matrices(function: Block, target: Target) -> Block:
    """Replace each factorisation. A device that has no rule for one hands it to the host."""
    while any(op.definition in _IN_LAPACK for op in function.walk()):
        function = _Lowering(target).copy_function(function)
    return function


class _Lowering(Copier):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self.platform = target.platform

    def copy_op(self, op: Op) -> None:
        if op.definition not in _IN_LAPACK:
            return super().copy_op(op)
        operands = self.all(op.operands)
        if op.definition in _PORTABLE and self.platform != "cpu":
            made = _PORTABLE[op.definition](*operands, **op.attrs)
        elif self.platform in ("cpu", None):
            made = _IN_LAPACK[op.definition](*operands, **op.attrs)
        else:
            callee = InNumPy(op, [x.type for x in op.results])
            made = stacks.emit(ops.CALL, *self.all(callee.inputs), callee=callee)
        self.bind(op.results, [made] if isinstance(made, Value) else made)


def _factorises(definition: OpDef, *, if_empty: Sequence[int] = ()) -> Callable[[_Rule], _Rule]:
    """LAPACK is not asked about an empty matrix: its results are filled with `if_empty`, or are identities."""

    def register(rule: _Rule) -> _Rule:
        @functools.wraps(rule)
        def unless_empty(*operands: Value, **attrs: object) -> Value | Sequence[Value]:
            if not any(0 in x.shape for x in operands):
                return rule(*operands, **attrs)
            types = definition.infer(*operands, **attrs)
            types = [types] if isinstance(types, Type) else types
            if if_empty:
                return list(map(build.full, types, if_empty))
            return [stacks.identity(type) if len(type.shape) > 1 else build.zeros(type) for type in types]

        _IN_LAPACK[definition] = unless_empty
        return rule

    return register


def _require_success(info: Value, message: str) -> None:
    build.check(build.eq(info, 0), ops.Failure(LinAlgError, message))


def _cholesky_and_info(a: Value) -> tuple[Value, Value]:
    factor, info = lapack.potrf(a)
    factor = build.select(stacks.as_elements(build.eq(info, 0), factor), factor, np.nan)
    return stacks.triangle(factor, lower=True), info


@_factorises(ops.CHOLESKY)
def _cholesky(a: Value) -> Value:
    factor, info = _cholesky_and_info(a)
    _require_success(info, _NOT_DEFINITE)
    return factor


@_factorises(ops.CHOLESKY_OR_NAN)
def _cholesky_or_nan(a: Value) -> Value:
    return _cholesky_and_info(a)[0]


_factorises(ops.TRIANGULAR_SOLVE)(lapack.trsm)


def _portable_cholesky_or_nan(a: Value) -> Value:
    return stacks.triangle(verbatim("stablehlo.cholesky", [a], [a.type], "lower = true")[0], lower=True)


def _portable_cholesky(a: Value) -> Value:
    factor = _portable_cholesky_or_nan(a)
    build.check(build.lt(0, build.real(stacks.diagonal(factor))), ops.Failure(LinAlgError, _NOT_DEFINITE))
    return factor


def _portable_triangular_solve(a: Value, b: Value, *, lower: bool, adjoint: bool) -> Value:
    attributes = (
        f"left_side = true, lower = {str(lower).lower()}, unit_diagonal = false, "
        f"transpose_a = #stablehlo<transpose {'ADJOINT' if adjoint else 'NO_TRANSPOSE'}>"
    )
    return verbatim("stablehlo.triangular_solve", [a, b], [b.type], attributes)[0]


_PORTABLE[ops.CHOLESKY] = _portable_cholesky
_PORTABLE[ops.CHOLESKY_OR_NAN] = _portable_cholesky_or_nan
_PORTABLE[ops.TRIANGULAR_SOLVE] = _portable_triangular_solve


@_factorises(ops.LU)
def _lu(a: Value) -> Sequence[Value]:
    factors, pivots, _ = lapack.getrf(a)
    return factors, build.convert(build.sub(pivots, 1), INDEX)


@_factorises(ops.SOLVE)
def _solve(a: Value, b: Value) -> Value:
    factors, swaps = _lu(a)
    build.check(build.ne(stacks.diagonal(factors), 0), ops.Failure(LinAlgError, "Singular matrix"))
    swapped = build.gather(b, stacks.in_each_row(stacks.row_order(swaps)))
    halfway = stacks.solve_triangular(stacks.unit_lower(factors), swapped, lower=True)
    return stacks.solve_triangular(factors, halfway, lower=False)


def _signed_pivots(a: Value) -> Value:
    """Return numbers whose product is the determinant."""
    factors, swaps = _lu(a)
    pivots = stacks.diagonal(factors)
    return build.select(build.eq(swaps, build.iota(swaps.shape, swaps.rank - 1)), pivots, build.neg(pivots))


@_factorises(ops.SLOGDET, if_empty=(1, 0))
def _slogdet(a: Value) -> Sequence[Value]:
    pivots, last = _signed_pivots(a), [a.rank - 2]
    size = build.apply(ops.HYPOT, build.real(pivots), build.imag(pivots)) if a.kind == "c" else build.absolute(pivots)
    if a.kind == "c":
        signs = build.div(pivots, build.convert(size, a.dtype))
    else:
        signs = build.select(build.lt(pivots, 0), -1, build.full(pivots.type, 1))
    is_singular = build.reduce(ops.OR, build.eq(size, 0), last)
    sign = build.select(is_singular, 0, build.reduce(ops.MUL, signs, last))
    return sign, build.select(is_singular, -np.inf, build.reduce(ops.ADD, build.log(size), last))


@_factorises(ops.DET, if_empty=(1,))
def _det(a: Value) -> Value:
    # As in NumPy, by logarithms: a product of pivots could overflow on the way.
    sign, logarithm = _slogdet(a)
    return build.mul(sign, build.convert(build.exp(logarithm), a.dtype))


@_factorises(ops.EIGH)
def _eigh(a: Value, *, lower: bool, vectors: bool) -> Sequence[Value]:
    basis, values, info = lapack.syevd(a, lower=lower, vectors=vectors)
    _require_success(info, "Eigenvalues did not converge")
    return [values, *[basis] * vectors]


@_factorises(ops.EIG)
def _eig(a: Value, *, vectors: bool) -> Sequence[Value]:
    build.check(build.eq(build.sub(a, a), 0), ops.Failure(LinAlgError, "Array must not contain infs or NaNs"))
    values, basis, info = lapack.geev(a, vectors=vectors)
    _require_success(info, "Eigenvalues did not converge")
    return [values, *[basis] * vectors]


@_factorises(ops.SVD)
def _svd(a: Value, _least: Value | None = None, *, vectors: bool, full: bool) -> Sequence[Value]:
    values, u, vh, info = lapack.gesdd(a, vectors=vectors, full=full)
    _require_success(info, "SVD did not converge")
    return [values, *[u, vh] * vectors]


@_factorises(ops.QR)
def _qr(a: Value, inner: Value) -> Sequence[Value]:
    packed, factors = lapack.geqrf(a)
    count = build.number_of(inner)
    r = stacks.triangle(stacks.part(packed, Span(0, count, 1), -2), lower=False)
    return lapack.orgqr(stacks.resized(packed, count), factors), r


@_factorises(ops.PINV)
def _pinv(a: Value, cutoff: Value) -> Value:
    values, u, vh = _svd(a, vectors=True, full=False)
    least = build.mul(build.convert(cutoff, values.dtype), stacks.part(values, Span(0)))
    inverses = build.select(build.lt(stacks.as_elements(least, values), values), build.div(1, values), 0)
    right = stacks.adjoint(u)
    return build.matmul(
        stacks.adjoint(vh), build.mul(stacks.as_columns(build.convert(inverses, a.dtype), right), right)
    )
