"""The solves and factorisations of `np.linalg`."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from zymase.ir import build, ops, stacks
from zymase.ir.core import DType, Value
from zymase.trace import layout as layouts
from zymase.trace.concrete import known
from zymase.trace.context import refuse
from zymase.trace.library.composing import xp
from zymase.trace.operands import as_array, common_shape, stretch, value_of, with_shape
from zymase.trace.python import pure
from zymase.trace.table import implements
from zymase.trace.values import Array, array_or_scalar


def _named(function: Any, *items: Any) -> Any:
    """Make the named tuple that `function` returns, which NumPy does not export."""
    return type(function(np.ones((1, 1))))(*items)


def common_dtype(*arrays: Any) -> DType:
    dtypes = [as_array(x).dtype for x in arrays]
    if np.float16 in dtypes:
        raise TypeError("array type float16 is unsupported in linalg")
    return np.result_type(*(dtype if dtype.kind in "fc" else float for dtype in dtypes))


def matrices(a: Any, dtype: DType | None = None) -> Value:
    x = value_of(a, dtype or common_dtype(a))
    if x.rank < 2:
        raise LinAlgError(f"{x.rank}-dimensional array given. Array must be at least two-dimensional")
    return x


def square(x: Value, kind: type[Exception] = LinAlgError) -> Value:
    return with_shape(x, (*x.shape[:-1], x.shape[-2]), "Last 2 dimensions of the array must be square", kind)


def system(a: Value, b: Value) -> tuple[Value, Value]:
    """Give square matrices and right-hand sides one batch shape. A vector becomes a column."""
    if not b.rank:
        raise ValueError("the right-hand side needs at least one dimension")
    b = b if b.rank > 1 else build.reshape(b, (*b.shape, 1))
    b = with_shape(b, (*b.shape[:-2], a.shape[-1], b.shape[-1]), "the matrix and the right-hand side do not fit")
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    return stretch(a, batch + a.shape[-2:]), stretch(b, batch + b.shape[-2:])


def solution(x: Value, b: Value) -> Value:
    """Undo what `system` does to a vector."""
    return x if b.rank > 1 else build.reshape(x, x.shape[:-1])


def result(x: Value) -> Any:
    """Wrap a result. NumPy lays each matrix out in C order, but a stack of them as its input was."""
    return array_or_scalar(x, layouts.packed(x.shape) if x.rank < 3 else None)


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    dtype = common_dtype(a, b)
    a, b = square(matrices(a, dtype)), value_of(b, dtype)
    return result(solution(build.emit(ops.SOLVE, *system(a, b)), b))


@implements(np.linalg.inv)
def _inv(a: Any) -> Any:
    return result(stacks.inverse(square(matrices(a))))


@implements(np.linalg.det)
def _det(a: Any) -> Any:
    return result(build.emit(ops.DET, square(matrices(a))))


@implements(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    return _named(np.linalg.slogdet, *map(result, stacks.emit(ops.SLOGDET, square(matrices(a)))))


def cholesky(a: Value, *, upper: bool) -> Value:
    return stacks.transpose(cholesky(stacks.transpose(a), upper=False)) if upper else build.emit(ops.CHOLESKY, a)


@implements(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    return result(cholesky(square(matrices(a)), upper=bool(upper)))


def _eigen(a: Any, triangle: str, *, vectors: bool) -> list[Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return list(map(result, stacks.emit(ops.EIGH, square(matrices(a)), lower=triangle.upper() == "L", vectors=vectors)))


implements(np.linalg.eigh)(lambda a, UPLO="L": _named(np.linalg.eigh, *_eigen(a, UPLO, vectors=True)))
implements(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigen(a, UPLO, vectors=False)[0])


@implements(np.linalg.svd)
def _svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if hermitian and compute_uv:
        refuse("np.linalg.svd with hermitian=True is supported only with compute_uv=False; use np.linalg.eigh")
    if hermitian:
        return np.sort(abs(np.linalg.eigvalsh(a)))[..., ::-1]
    x = matrices(a)
    if not compute_uv:
        return result(stacks.singular_values(x))
    full = bool(full_matrices) and x.shape[-1] != x.shape[-2]
    s, u, vh = map(result, stacks.emit(ops.SVD, x, build.least(*x.shape[-2:]), vectors=True, full=full))
    return _named(np.linalg.svd, u, s, vh)


implements(np.linalg.svdvals)(lambda x, /: _svd(x, compute_uv=False))


@implements(np.linalg.qr)
def _qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        refuse(f"np.linalg.qr with mode={mode!r} is not supported; use 'reduced', 'complete' or 'r'")
    x = matrices(a)
    q, r = stacks.emit(ops.QR, x, x.shape[-2] if mode == "complete" else build.least(*x.shape[-2:]))
    return array_or_scalar(r) if mode == "r" else _named(np.linalg.qr, result(q), array_or_scalar(r))


def _general_eigen(function: Any, a: Any) -> Any:
    x = square(matrices(a))
    if known(x) is not None:
        return pure.call(function, (a,), {})
    dtype = np.result_type(x.dtype, 1j)
    if np.linalg.eigvals(np.ones((1, 1), x.dtype)).dtype != dtype:
        refuse(f"this NumPy chooses the dtype of {function.__name__} by the data; use eigh, or pass a complex matrix")
    values, *vectors = map(array_or_scalar, stacks.emit(ops.EIG, x, vectors=function is np.linalg.eig))
    return _named(function, values, *vectors) if vectors else values


implements(np.linalg.eig)(functools.partial(_general_eigen, np.linalg.eig))
implements(np.linalg.eigvals)(functools.partial(_general_eigen, np.linalg.eigvals))


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    a, n = as_array(a), operator.index(n)
    x = square(matrices(a, a.dtype))
    if n == 0:
        return array_or_scalar(stacks.identity(x.type))
    a = _inv(a) if n < 0 else a
    power = a
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ a if bit == "1" else power @ power
    return power


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any, *, out: Any = None) -> Any:
    factors = [as_array(x) for x in arrays]
    if len(factors) < 2:
        raise ValueError("Expecting at least two arrays.")
    ranks = [x.ndim for x in factors]
    if len(ranks) > 2 and not (set(ranks[1:-1]) == {2} and set(ranks) <= {1, 2}):
        raise LinAlgError("multi_dot needs matrices, with perhaps a vector at either end")
    return factors[0].dot(factors[1], out) if len(factors) == 2 else _cheapest_product(factors, out)


def _cheapest_product(factors: list[Array], out: Any) -> Any:
    ends = [factors[0].extents[0] if factors[0].ndim > 1 else 1, *(x.extents[0] for x in factors[1:])]
    ends.append(factors[-1].extents[1] if factors[-1].ndim > 1 else 1)
    sizes = [n if isinstance(n, int) else 100 for n in ends]

    @functools.cache
    def plan(i: int, j: int) -> tuple[int, int]:
        """Return the least work for `factors[i:j]`, and where to split them."""
        splits = ((plan(i, k)[0] + plan(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k) for k in range(i + 1, j))
        return min(splits, default=(0, i))

    def product(i: int, j: int, out: Any = None) -> Any:
        k = plan(i, j)[1]
        return factors[i] if k == i else np.dot(product(i, k), product(k, j), out=out)

    return product(0, len(factors), out)


@implements(np.linalg.tensorinv)
def _tensorinv(a: Any, ind: Any = 2) -> Any:
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    a = as_array(a)
    return _inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def _tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    a = a if axes is None else np.moveaxis(a, axes, list(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    return _solve(a.reshape(-1, math.prod(shape)), b.ravel()).reshape(shape)


# The Array API's names for what NumPy also has elsewhere


@implements(np.linalg.cross)
def _cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    x1, x2 = as_array(x1), as_array(x2)
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return np.cross(x1, x2, axis=axis)


@implements(np.linalg.outer)
def _outer(x1: Any, x2: Any, /) -> Any:
    if as_array(x1).ndim != 1 or as_array(x2).ndim != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return xp.outer(x1, x2)


implements(np.linalg.matmul)(lambda x1, x2, /: xp.matmul(x1, x2))
implements(np.linalg.tensordot)(lambda x1, x2, /, *, axes=2: xp.tensordot(x1, x2, axes))
implements(np.linalg.diagonal)(lambda x, /, *, offset=0: as_array(x).diagonal(offset, -2, -1))
implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: as_array(x).trace(offset, -2, -1, dtype))
implements(np.linalg.vecdot)(lambda x1, x2, /, *, axis=-1: xp.vecdot(x1, x2, axis=axis))
