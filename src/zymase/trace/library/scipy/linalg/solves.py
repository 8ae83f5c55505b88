"""Dense solves, and the LU and Cholesky factors that they use."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from zymase.ir import build, ops, stacks
from zymase.ir.core import INDEX, Value
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library import linalg, norms
from zymase.trace.library.composing import require_finite
from zymase.trace.library.indexing import checked_positions
from zymase.trace.library.linalg import solution, system
from zymase.trace.library.scipy.linalg.arguments import lapack_operands, require_single, square_operands
from zymase.trace.operands import as_array, stretch, value_of, with_shape
from zymase.trace.python import pure
from zymase.trace.table import implements
from zymase.trace.values import array_or_scalar, scalar


def _solve_triangle(a: Value, b: Value, trans: Any, *, lower: bool) -> Value:
    """Solve with a triangle, its transpose or its adjoint, as LAPACK's `trans` says."""
    if trans in (1, "T"):
        return build.conj(_solve_triangle(a, build.conj(b), "C", lower=lower))
    if trans not in (0, "N", 2, "C"):
        raise ValueError("trans must be 0, 1, 2, 'N', 'T' or 'C'")
    return stacks.solve_triangular(a, b, lower=lower, adjoint=trans in (2, "C"))


@implements(scipy.linalg.solve_triangular)
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    a, b = square_operands(a, b, check_finite=check_finite)
    a = build.select(stacks.on_diagonal(a.shape), 1, a) if unit_diagonal else a
    require(build.ne(stacks.diagonal(a), 0), LinAlgError, "singular matrix: there is a zero on the diagonal")
    trans = trans if isinstance(trans, str) else int(trans)
    return array_or_scalar(solution(_solve_triangle(*system(a, b), trans, lower=bool(lower)), b))


def _transposed(a: Value, transposed: Any) -> Value:
    return stacks.transpose(a) if transposed else a


def _solve_with_cholesky(factor: Value, b: Value, *, lower: bool) -> Value:
    half = stacks.solve_triangular(factor, b, lower=lower, adjoint=not lower)
    return stacks.solve_triangular(factor, half, lower=lower, adjoint=lower)


def _assumed(a: Value, structure: Any, *, lower: bool) -> Value:
    """Return the matrix that SciPy takes `a` for, when it is told to assume a structure."""
    if structure in ("her", "hermitian", "pos", "positive definite"):
        a = stacks.hermitian(a, lower=lower)
        if structure.startswith("pos"):
            linalg.cholesky(a, upper=False)  # This raises unless the matrix is positive definite.
        return a
    if structure in ("sym", "symmetric"):
        return build.add(
            stacks.triangle(a, lower=lower), stacks.transpose(stacks.triangle(a, lower=lower, strict=True))
        )
    if structure in ("lower triangular", "upper triangular"):
        return stacks.triangle(a, lower=structure.startswith("lower"))
    if structure not in (None, "gen", "general"):
        refuse(f"assume_a={structure!r} is not supported; leave it out")
    return a


@implements(scipy.linalg.solve)
def _solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    a, b = as_array(a), as_array(b)
    with warnings.catch_warnings(action="ignore"):  # How small integers are promoted depends on the version.
        dtype = scipy.linalg.solve(np.eye(2, dtype=a.dtype), np.ones(2, b.dtype)).dtype
    a, b = square_operands(as_array(a, dtype), as_array(b, dtype), check_finite=check_finite)
    if transposed and (a.dtype.kind == "c" or assume_a not in (None, "gen", "general")):
        refuse("transposed=True is supported only for general real matrices; pass a.T instead")
    if assume_a in ("pos", "positive definite"):
        x = _solve_with_cholesky(*system(linalg.cholesky(a, upper=not lower), b), lower=bool(lower))
    else:
        x = build.emit(ops.SOLVE, *system(_transposed(_assumed(a, assume_a, lower=bool(lower)), transposed), b))
    return array_or_scalar(solution(x, b))


@implements(scipy.linalg.inv)
def _inv(
    a: Any, overwrite_a: Any = False, check_finite: Any = True, *, assume_a: Any = None, lower: Any = False
) -> Any:
    (x,) = square_operands(a, check_finite=check_finite)
    return array_or_scalar(stacks.inverse(_assumed(x, assume_a, lower=bool(lower))))


@implements(scipy.linalg.det)
def _det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    (x,) = square_operands(a, check_finite=check_finite)
    return array_or_scalar(build.emit(ops.DET, build.convert(x, np.result_type(x.dtype, float))))


@implements(scipy.linalg.norm)
def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True) -> Any:
    a = as_array(a)
    if check_finite:
        require_finite(a)
    ord = ord if ord is None or isinstance(ord, str) else float(ord)
    sample = np.ones([n if n in (0, 1) else 2 for n in a.extents], a.dtype)
    if type(scipy.linalg.norm(sample, ord, axis, keepdims)) is not float:
        return norms.norm(a, ord, axis, keepdims)
    # SciPy takes the plain cases to BLAS or LAPACK, which avoid overflow and give a Python float.
    largest = np.max(abs(a), initial=0)
    unit = np.where((largest > 0) & np.isfinite(largest), largest, 1)
    return scalar(value_of(unit * norms.norm(a / unit, ord), np.dtype(float)), python=True)


@implements(scipy.linalg.cholesky)
def _cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return array_or_scalar(linalg.cholesky(*square_operands(a, check_finite=check_finite), upper=not lower))


@implements(scipy.linalg.cho_factor)
def _cho_factor(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    (x,) = square_operands(a, check_finite=check_finite)
    require_single("cho_factor", x)
    factor = linalg.cholesky(x, upper=not lower)
    # What the other triangle holds, and the type of the flag, differ between versions of SciPy.
    sample, flag = scipy.linalg.cho_factor(np.eye(2) + 1, bool(lower))
    rest = stacks.triangle(x, lower=not lower, strict=True)
    return array_or_scalar(build.add(factor, rest) if sample.all() else factor), pure.absorb(flag)


@implements(scipy.linalg.cho_solve)
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    factor, lower = c_and_lower
    factor, b = square_operands(factor, b, check_finite=check_finite)
    return array_or_scalar(solution(_solve_with_cholesky(*system(factor, b), lower=bool(lower)), b))


@implements(scipy.linalg.lu_factor)
def _lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    (x,) = lapack_operands(a, check_finite=check_finite)
    reason = "scipy.linalg.lu_factor is supported on square matrices only"
    factors, swaps = stacks.emit(ops.LU, with_shape(x, (*x.shape[:-1], x.shape[-2]), reason, Refusal))
    return array_or_scalar(factors), array_or_scalar(build.convert(swaps, scipy.linalg.lu_factor(np.eye(1))[1].dtype))


@implements(scipy.linalg.lu_solve)
def _lu_solve(lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    if check_finite:
        require_finite(b)
    factors, b = square_operands(lu_and_piv[0], b, check_finite=False)
    swaps = stretch(checked_positions(value_of(lu_and_piv[1], INDEX), factors.shape[-1], 0), factors.shape[:-1])
    (factors, x), trans = system(factors, b), int(trans)
    order, lower = stretch(stacks.row_order(swaps), factors.shape[:-1]), stacks.unit_lower(factors)
    if trans == 0:
        x = _solve_triangle(factors, _solve_triangle(lower, stacks.take(x, order), 0, lower=True), 0, lower=False)
    else:
        x = _solve_triangle(lower, _solve_triangle(factors, x, trans, lower=False), trans, lower=True)
        x = stacks.take(x, stacks.argsort(order))
    return array_or_scalar(solution(x, b))
