"""Direct solves with a sparse matrix. SuperLU runs them, and keeps its factors for as long as the matrix stays."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from zymase.ir import build, ops, stacks
from zymase.ir.core import Data, DType, Effect, Value
from zymase.trace.context import refuse, require
from zymase.trace.library.routines import Solver
from zymase.trace.library.scipy.sparse.formats import entries, shape_of
from zymase.trace.operands import as_array, value_of, with_shape
from zymase.trace.python.calls import Native
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array


class _Factors:
    """Remembers the last matrix, since a loop over time and a reverse sweep both solve with the same one again."""

    def __init__(self, *, raises: bool) -> None:
        self._raises = raises
        self._last: tuple[list[Data], Any] | None = None

    def __call__(self, rows: Data, columns: Data, data: Data, b: Data, *, adjoint: bool) -> Any:
        last = self._last
        if not (last and last[1].shape[0] == len(b) and all(map(np.array_equal, last[0], (data, rows, columns)))):
            try:
                factors = scipy.sparse.linalg.splu(scipy.sparse.csc_array((data, (rows, columns)), (len(b), len(b))))
            except RuntimeError:
                if self._raises:
                    raise
                return np.full_like(b, np.nan)
            last = self._last = [x.copy() for x in (data, rows, columns)], factors
        return last[1].solve(b, "H" if adjoint else "N")


def _change(x: Value, rows: Value, columns: Value, data: Value, *tangents: Value, adjoint: bool) -> Value:
    rows, columns, tangent = (columns, rows, build.conj(tangents[-1])) if adjoint else (rows, columns, tangents[-1])
    picked = build.gather(x, [columns])
    return build.scatter(build.zeros(x.type), build.mul(stacks.as_elements(tangent, picked), picked), [rows], ops.ADD)


def _solver(name: str, matrix: Any, dtype: DType, *, raises: bool) -> Callable[[Any], Array]:
    if not scipy.sparse.issparse(matrix):
        refuse(f"{name} needs a sparse matrix in compiled code; use np.linalg.solve")
    size, (rows, columns, data) = shape_of(matrix)[0], entries(matrix)
    require(value_of(matrix.shape[0] == matrix.shape[1]), ValueError, "the matrix must be square")
    effect = Effect.CHECK if raises else Effect.GUARDED
    solver = Solver(f"scipy.sparse.linalg.{name}", _Factors(raises=raises), effect=effect, change=_change)

    def solve(rhs: Any) -> Array:
        if scipy.sparse.issparse(rhs) or as_array(rhs).ndim not in (1, 2):
            refuse(f"{name} needs a dense vector or matrix on the right-hand side")
        b = as_array(rhs).astype(dtype, casting="safe").read()
        b = with_shape(b, (size, *b.shape[1:]), "the matrix and the right-hand side do not fit")
        return new_array(solver(rows, columns, build.convert(data, dtype), b))

    return solve


def _dtype(*arrays: Any) -> DType:
    return np.result_type(np.float32, *(x.dtype for x in arrays))


@implements(scipy.sparse.linalg.spsolve)
def _spsolve(A: Any, b: Any) -> Any:
    b = b if scipy.sparse.issparse(b) else as_array(b)
    x = _solver("spsolve", A, _dtype(A, b), raises=False)(b)
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x


implements(scipy.sparse.linalg.factorized)(lambda A: Native(_solver("factorized", A, _dtype(A), raises=True)))
implements(scipy.sparse.linalg.splu)(
    lambda A: types.SimpleNamespace(solve=Native(_solver("splu", A, _dtype(A), raises=True)), shape=A.shape)
)
