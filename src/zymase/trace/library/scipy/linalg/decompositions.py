"""Eigenvalues, singular values, QR and least squares, in terms of `np.linalg`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import scipy.linalg

from zymase.ir import stacks
from zymase.ir.core import Data, Value
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library import linalg
from zymase.trace.library.composing import fresh, frozen, like_sample, xp
from zymase.trace.library.routines import Routine
from zymase.trace.library.scipy.linalg.arguments import lapack_operands, require_single, square_operands
from zymase.trace.operands import as_array, value_of, with_shape
from zymase.trace.table import dispatch, implements
from zymase.trace.values import new_array


def _as_scipy_chooses(vectors: Any, duals: Any, operands: list[Value], kept: slice, **options: Any) -> Any:
    """SciPy's drivers give other signs than NumPy's, and other bases where an eigenvalue repeats.

    So SciPy is asked too, and its vectors are written as constant combinations of those that have a derivative.
    `duals` finds the combinations.
    """

    def eigenvectors(*given: Data) -> Any:
        return scipy.linalg.eigh(*given[:-1], check_finite=False, **options)[1]

    theirs = Routine("scipy.linalg.eigh", eigenvectors)(*operands, vectors[..., kept].read())
    return vectors @ new_array(frozen(value_of(duals.conj().mT @ new_array(theirs))))


@implements(scipy.linalg.eigh)
def _eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    operands = square_operands(*(x for x in (a, b) if x is not None), check_finite=check_finite)
    lower, subset, kept = bool(lower), None, slice(None)
    if subset_by_index is not None:
        first, last = subset = list(map(operator.index, subset_by_index))
        kept, is_valid = slice(first, last + 1), (0 <= first <= last) & (last < as_array(a).shape[-1])
        require(value_of(is_valid), ValueError, "Requested eigenvalue indices are not valid.")
    scipy.linalg.eigh(*[np.eye(1)] * len(operands), subset_by_index=subset and [0, 0], driver=driver)  # This may raise.
    matrix: Any = new_array(stacks.hermitian(operands[0], lower=lower))
    if b is not None:
        # With the factor of `b` taken out on both sides, the problem is an ordinary one.
        operands[1] = with_shape(operands[1], operands[0].shape, "wrong b dimensions")
        factor = linalg.cholesky(stacks.hermitian(operands[1], lower=lower), upper=False)
        for _ in range(2):
            matrix = new_array(stacks.adjoint(stacks.solve_triangular(factor, matrix.read(), lower=True)))
    if eigvals_only:
        return fresh(np.linalg.eigvalsh(matrix)[..., kept])
    values, vectors = dispatch(np.linalg.eigh, matrix)
    duals = vectors
    if b is not None:
        duals = new_array(factor) @ vectors
        vectors = new_array(stacks.solve_triangular(factor, value_of(vectors), lower=True, adjoint=True))
    vectors = _as_scipy_chooses(vectors, duals, operands, kept, lower=lower, subset_by_index=subset, driver=driver)
    return (list if vectors.ndim > 2 else tuple)(map(fresh, (values[..., kept], vectors)))


@implements(scipy.linalg.eigvalsh)
def _eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    options = {"lower": lower, "check_finite": check_finite, "subset_by_index": subset_by_index, "driver": driver}
    return _eigh(a, b, eigvals_only=True, **options)


def _matrix(a: Any, check_finite: Any) -> Any:
    return new_array(lapack_operands(a, check_finite=check_finite)[0])


@implements(scipy.linalg.svd)
def _svd(
    a: Any, full_matrices: Any = True, compute_uv: Any = True, overwrite_a: Any = False, check_finite: Any = True
) -> Any:
    found = np.linalg.svd(_matrix(a, check_finite), full_matrices, compute_uv)
    return tuple(map(fresh, found)) if compute_uv else found


implements(scipy.linalg.svdvals)(
    lambda a, overwrite_a=False, check_finite=True: _svd(a, False, False, False, check_finite)
)


@implements(scipy.linalg.qr)
def _qr(a: Any, overwrite_a: Any = False, *, mode: str = "full", check_finite: Any = True) -> Any:
    if mode not in ("full", "economic", "r"):
        refuse(f"scipy.linalg.qr with mode={mode!r} is not supported; use 'full', 'economic' or 'r'")
    q, r = map(fresh, np.linalg.qr(_matrix(a, check_finite), "reduced" if mode == "economic" else "complete"))
    return (r,) if mode == "r" else (q, r)


@implements(scipy.linalg.pinv)
def _pinv(a: Any, *, atol: Any = None, rtol: Any = None, check_finite: Any = True) -> Any:
    a = _matrix(a, check_finite)
    require(
        value_of(xp.all([x >= 0 for x in (atol, rtol) if x is not None])), ValueError, "atol and rtol must be positive"
    )
    rtol = xp.maximum(*a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    if atol is not None:
        largest = np.linalg.norm(a, 2, (-2, -1))
        rtol = rtol + atol / xp.where(largest > 0, largest, 1)
    return fresh(np.linalg.pinv(a, rtol))


@implements(scipy.linalg.lstsq)
def _lstsq(
    a: Any, b: Any, cond: Any = None, overwrite_a: Any = False, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    operands = lapack_operands(a, b, check_finite=check_finite)
    require_single("lstsq", *operands)
    a, b = map(new_array, operands)
    x, _, rank, s = np.linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    is_tall = bool(a.shape[0] > a.shape[1])

    def sample(matrix: Data) -> Any:
        return scipy.linalg.lstsq(matrix.astype(a.dtype), np.ones((len(matrix), *[1] * (b.ndim - 1)), a.dtype))

    _, residues, plain_rank, _ = sample(np.ones((1 + is_tall, 1)))
    if not is_tall:
        return x, as_array(residues), like_sample(plain_rank, rank), s
    if not np.size(sample(np.zeros((2, 1)))[1]):
        reason = "this SciPy shapes the residues of lstsq by the rank, which is not full here; use np.linalg.lstsq"
        require(value_of(rank == a.shape[1]), Refusal, reason)
    miss = b - a @ x
    errors = xp.where(rank == a.shape[1], xp.sum((miss * miss.conj()).real, axis=0), np.nan)
    return x, like_sample(residues, errors), like_sample(plain_rank, rank), s
