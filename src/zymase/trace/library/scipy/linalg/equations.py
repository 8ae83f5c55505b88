"""Banded systems, and the equations of Sylvester and Lyapunov. SciPy solves them at run time."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import LinAlgError, lapack

from zymase.ir import build, stacks
from zymase.ir.core import Data, Effect, Value
from zymase.ir.ops import Span
from zymase.trace.library import linalg
from zymase.trace.library.composing import xp
from zymase.trace.library.routines import Solver
from zymase.trace.library.scipy.linalg.arguments import lapack_operands, require_single, square_operands
from zymase.trace.operands import as_array, result_dtype, with_shape
from zymase.trace.table import implements
from zymase.trace.values import new_array, python_int


def _banded(lower: int, upper: int, bands: Data, b: Data, *, adjoint: bool) -> Any:
    """Call LAPACK as SciPy does, without the checks that cost more than a small solve."""
    prefix = "sdcz"["fdFD".index(b.dtype.char)]
    if (lower, upper) == (1, 1) and len(b) > 1:
        diagonals = bands[2, :-1], bands[1], bands[0, 1:]
        *_, x, zero_pivot = getattr(lapack, f"{prefix}gtsv")(
            *(map(np.conj, diagonals[::-1]) if adjoint else diagonals), b
        )
    else:
        roomy = np.concatenate([np.zeros((lower, len(b)), b.dtype), bands])
        factors, swaps, zero_pivot = getattr(lapack, f"{prefix}gbtrf")(roomy, lower, upper)
        x, _ = getattr(lapack, f"{prefix}gbtrs")(factors, lower, upper, b, swaps, trans=2 * adjoint)
    if zero_pivot and len(b) > 1:
        raise LinAlgError("singular matrix")
    return x


def _banded_product(upper: int, x: Value, bands: Value, tangent: Value, *, adjoint: bool) -> Value:
    total, size, tangent = build.zeros(x.type), x.shape[0], build.conj(tangent) if adjoint else tangent
    for k in range(operator.index(python_int(bands.shape[0]))):
        count = build.greatest(build.total(size, -abs(k - upper)), 0)
        columns, rows = (Span(build.least(max(start, 0), size), count, 1) for start in (upper - k, k - upper))
        part = stacks.part(x, rows if adjoint else columns, 0)
        term = build.mul(stacks.as_elements(build.read(tangent, (Span(k), columns)), part), part)
        total = build.accumulate(total, term, build.along(x.shape, 0, columns if adjoint else rows))
    return total


@functools.cache
def _band_solver(lower: int, upper: int) -> Solver:
    solve, change = functools.partial(_banded, lower, upper), functools.partial(_banded_product, upper)
    return Solver("scipy.linalg.solve_banded", solve, effect=Effect.CHECK, change=change)


@implements(scipy.linalg.solve_banded)
def _solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: Any = False, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    lower, upper = map(operator.index, l_and_u)
    inexact = (as_array(x, result_dtype(as_array(x), 1.0)) for x in (ab, b))
    bands, b = lapack_operands(*inexact, check_finite=check_finite)
    require_single("solve_banded", bands, b)
    bands = with_shape(bands, (lower + upper + 1, bands.shape[1]), "l + u + 1 does not equal ab.shape[0]")
    b = with_shape(b, (bands.shape[1], *b.shape[1:]), "shapes of ab and b are not compatible.")
    return new_array(_band_solver(lower, upper)(bands, b))


def _sylvester(a: Data, b: Data, q: Data, *, adjoint: bool) -> Any:
    if not all(np.isfinite(x).all() for x in (a, b, q)):
        return np.full_like(q, np.nan)  # Only a tangent can be such, as the arguments have been checked.
    return scipy.linalg.solve_sylvester(*(x.conj().T if adjoint else x for x in (a, b)), q)


def _sylvester_change(x: Value, a: Value, b: Value, *tangents: Value | None, adjoint: bool) -> Value:
    left, right = (t and stacks.adjoint(t) if adjoint else t for t in tangents)
    return functools.reduce(build.add, filter(None, [left and build.matmul(left, x), right and build.matmul(x, right)]))


SYLVESTER = Solver("scipy.linalg.solve_sylvester", _sylvester, change=_sylvester_change)


@implements(scipy.linalg.solve_sylvester)
def _solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = square_operands(*map(xp.atleast_2d, (a, b, q)), check_finite=True)
    require_single("solve_sylvester", a, b, q)
    return new_array(SYLVESTER(a, linalg.square(b, ValueError), with_shape(q, (a.shape[0], b.shape[0]))))


implements(scipy.linalg.solve_continuous_lyapunov)(lambda a, q: _solve_sylvester(a, xp.atleast_2d(a).conj().mT, q))
