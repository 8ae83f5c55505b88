"""Pseudo-inverses, ranks and least-squares fits."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from zymase.ir import build, ops, stacks
from zymase.ir.core import DType, Value
from zymase.trace.context import require
from zymase.trace.library.composing import UNSET
from zymase.trace.library.linalg import common_dtype, matrices, result, solution, square
from zymase.trace.operands import as_array, stretch, value_of, with_shape
from zymase.trace.table import implements
from zymase.trace.values import array_or_scalar, new_array, packed_array, python_int, scalar


def _rounding_error(x: Value, dtype: DType | None = None) -> Any:
    """Return the share of the largest singular value below which rounding hides the others."""
    return python_int(build.greatest(*x.shape[-2:])) * np.finfo(dtype or x.dtype).eps


def _pseudo_inverse(x: Value, cutoff: Any) -> Value:
    return build.emit(ops.PINV, x, stretch(value_of(cutoff, np.dtype(float)), x.shape[:-2]))


@implements(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = UNSET) -> Any:
    if rcond is not None and rtol is not UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    x = stacks.hermitian(square(matrices(a)), lower=True) if hermitian else matrices(a)
    if rcond is None:
        rcond = 1e-15 if rtol is UNSET else _rounding_error(x) if rtol is None else rtol
    return result(_pseudo_inverse(x, rcond))


def _count_above(s: Any, share: Any) -> Any:
    return np.count_nonzero(s > s.max(-1, keepdims=True, initial=0) * as_array(share)[..., None], axis=-1)


@implements(np.linalg.matrix_rank)
def _matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if as_array(A).ndim < 2:
        return scalar(value_of(np.any(as_array(A)), np.dtype(int)), python=True)
    s = np.linalg.svd(as_array(A), compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.count_nonzero(s > as_array(tol)[..., None], axis=-1)
    return _count_above(s, _rounding_error(matrices(A)) if rtol is None else rtol)


@implements(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    dtype = common_dtype(a, b)
    wide = np.result_type(dtype, float)
    a, b = matrices(a, wide), value_of(b, wide)
    if a.rank != 2 or b.rank not in (1, 2):
        raise LinAlgError("lstsq needs a two-dimensional matrix, and a right-hand side of one or two dimensions")
    (m, n), sides = a.shape, b if b.rank == 2 else build.reshape(b, (*b.shape, 1))
    if isinstance(m, int) and isinstance(b.shape[0], int) and m != b.shape[0]:
        raise LinAlgError("Incompatible dimensions")
    sides = with_shape(sides, (m, sides.shape[1]))
    # LAPACK takes a cutoff outside (0, 1) to mean the unit of rounding.
    cutoff = _rounding_error(a, dtype) if rcond is None else np.where((rcond > 0) & (rcond < 1), rcond, 2.0**-53)
    require(value_of(np.isfinite(packed_array(a))), LinAlgError, "SVD did not converge in Linear Least Squares")
    inverse = _pseudo_inverse(a, cutoff)
    x = build.matmul(inverse, sides)
    # One step of refinement makes the residual as small as a factorisation would leave it.
    x = build.add(x, build.matmul(inverse, build.sub(sides, build.matmul(a, x))))
    miss, s = packed_array(build.sub(sides, build.matmul(a, x))), result(stacks.singular_values(a))
    rank, real = _count_above(s, cutoff), ops.real_dtype(dtype)
    errors = np.sum((miss * miss.conj()).real, axis=0).astype(real)
    overdetermined = (rank == python_int(n)) & (rank < python_int(m))
    kept = errors[: 0 if isinstance(m, int) and isinstance(n, int) and m <= n else overdetermined * errors.shape[0]]
    return array_or_scalar(build.convert(solution(x, b), dtype)), kept, rank.astype(np.int32), s.astype(real)


@implements(np.polyfit)
def _polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False) -> Any:
    x, y, count = as_array(x) + 0.0, as_array(y) + 0.0, operator.index(deg) + 1
    if count < 1:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or y.ndim not in (1, 2) or x.extents == (0,):
        raise TypeError("expected a non-empty vector for x, and a vector or a matrix for y")
    weights = np.ones_like(x) if w is None else as_array(w) + 0.0
    powers = np.vander(x, count) * weights[:, None]
    # Columns of one length make the fit far better conditioned.
    lengths = np.sqrt(np.sum(powers * powers, axis=0))
    scaled, rcond = powers / lengths, x.shape[0] * np.finfo(x.dtype).eps if rcond is None else rcond
    fit, residuals, rank, s = _lstsq(scaled, (y.T * weights).T, rcond)
    fit = (fit.T / lengths).T
    if full or not cov:
        return (fit, residuals, rank, s, rcond) if full else fit
    spread, variance = np.linalg.inv(scaled.T @ scaled) / np.outer(lengths, lengths), 1
    if cov != "unscaled":
        require(value_of(x.shape[0] > count), ValueError, "the number of data points must exceed order")
        variance = new_array(with_shape(residuals.read(), y.extents[1:] or (1,))) / (x.shape[0] - count)
    return fit, (spread if y.ndim == 1 else spread[..., None]) * variance
