"""The solves and factorisations of `scipy.linalg`.

`overwrite_a` and its kin allow SciPy to spoil an argument. Compiled code leaves the argument as it was.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from zymase.ir import build, stacks
from zymase.ir.core import Value
from zymase.trace.context import require
from zymase.trace.library import linalg
from zymase.trace.library.linalg import solution, system
from zymase.trace.operands import as_array, value_of
from zymase.trace.table import implements
from zymase.trace.values import array_or_scalar


def _require_finite(x: Any) -> None:
    require(value_of(np.isfinite(as_array(x))), ValueError, "array must not contain infs or NaNs")


def _operands(a: Any, *others: Any, check_finite: Any) -> list[Value]:
    """Read a square matrix and some other arrays, in the least of LAPACK's dtypes that holds them all."""
    arrays = [as_array(x) for x in (a, *others)]
    dtype = np.result_type(*(np.result_type(x.dtype, np.float32) for x in arrays))
    if arrays[0].ndim < 2:
        raise ValueError("expected a square matrix")
    for x in arrays if check_finite else ():
        _require_finite(x)
    matrix, *rest = (value_of(x, dtype) for x in arrays)
    return [linalg.square(matrix, ValueError), *rest]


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
    a, b = _operands(a, b, check_finite=check_finite)
    a = build.select(stacks.on_diagonal(a.shape), 1, a) if unit_diagonal else a
    require(build.ne(stacks.diagonal(a), 0), LinAlgError, "singular matrix: there is a zero on the diagonal")
    trans = trans if isinstance(trans, str) else int(trans)
    return array_or_scalar(solution(_solve_triangle(*system(a, b), trans, lower=bool(lower)), b))
