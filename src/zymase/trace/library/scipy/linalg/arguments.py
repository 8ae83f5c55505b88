"""Reads the arrays that a function of `scipy.linalg` is given."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir.core import Value
from zymase.trace.context import refuse
from zymase.trace.library import linalg
from zymase.trace.library.composing import require_finite
from zymase.trace.operands import as_array, value_of


def lapack_operands(*given: Any, check_finite: Any) -> list[Value]:
    """Read a matrix and some other arrays, in the least of LAPACK's dtypes that holds them all."""
    arrays = list(map(as_array, given))
    dtype = np.result_type(*(np.result_type(x.dtype, np.float32) for x in arrays))
    if arrays[0].ndim < 2:
        refuse("scipy.linalg needs a matrix in compiled code; pass it through np.atleast_2d")
    for x in arrays if check_finite else ():
        require_finite(x)
    return [value_of(x, dtype) for x in arrays]


def square_operands(*given: Any, check_finite: Any) -> list[Value]:
    matrix, *rest = lapack_operands(*given, check_finite=check_finite)
    return [linalg.square(matrix, ValueError), *rest]


def require_single(name: str, *matrices: Value) -> None:
    if any(x.rank > 2 for x in matrices):
        refuse(f"scipy.linalg.{name} is supported on one matrix at a time; use a loop or zy.vmap")
