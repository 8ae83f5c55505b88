"""The exponential and the square root of a matrix."""

from __future__ import annotations

import math
import operator
import warnings
from typing import Any

import numpy as np
import scipy.linalg

from zymase.ir import build, ops, stacks
from zymase.ir.core import INDEX, Data, Effect, Value
from zymase.trace.context import Refusal
from zymase.trace.library import linalg, norms
from zymase.trace.library.composing import frozen, with_slope_of
from zymase.trace.library.routines import Routine
from zymase.trace.library.scipy.linalg.arguments import require_single
from zymase.trace.library.scipy.linalg.equations import SYLVESTER
from zymase.trace.operands import as_array, stretch, value_of
from zymase.trace.table import implements
from zymase.trace.values import array_or_scalar, new_array

_PADE_DEGREE = 13
_PADE = [math.comb(_PADE_DEGREE, k) / math.perm(2 * _PADE_DEGREE, k) for k in range(_PADE_DEGREE + 1)]
_PADE_REACH = 4.25  # Up to this size, the approximant is right to double precision (Al-Mohy and Higham, 2009).


def _halvings(a: Any) -> Any:
    """Count how often to halve a matrix. The roots of its powers' norms ask for less than its own norm does."""
    second = a @ a
    fourth = second @ second
    first, root4, root6 = (
        norms.norm(x, 1, (-2, -1)) ** (1 / k) for k, x in ((1, a), (4, fourth), (6, fourth @ second))
    )
    count = np.ceil(np.log2(np.fmin(first, np.maximum(root4, root6)) / _PADE_REACH))
    return np.where(np.isfinite(count) & (count > 0), count, 0)[..., None, None]


def _squared_back(start: Value, small: Any, halvings: Any) -> Value:
    """Square the exponential of a `small` matrix once for each halving.

    Halving for a fast rate rounds the slow ones away. In a triangular matrix, such as that of a chain of decays, the
    diagonal is known at each step, and putting it right restores the rest.
    """
    is_triangular = ~(np.triu(small, 1).any((-2, -1), keepdims=True) & np.tril(small, -1).any((-2, -1), keepdims=True))
    is_known = build.both(stacks.on_diagonal(start.shape), stretch(value_of(is_triangular), start.shape))
    rates, remaining = np.linalg.diagonal(small)[..., None], stretch(value_of(halvings, INDEX), start.shape)

    def squared(k: Value, power: Value) -> list[Value]:
        square = build.matmul(power, power)
        exact = frozen(stretch(value_of(np.exp(rates * np.exp2(new_array(k) + 1.0))), start.shape))
        mended = build.select(is_known, with_slope_of(square, exact), square)
        return [build.select(build.lt(k, remaining), mended, power)]

    return build.loop(build.reduce(ops.MAX, remaining), [start], squared)[0]


@implements(scipy.linalg.expm)
def _expm(A: Any) -> Any:
    """Halve the matrix until a Padé approximant fits, then square the result as often."""
    a = as_array(A)
    a = a.reshape(1, 1) if a.ndim < 2 and a.size == 1 else a
    dtype = a.dtype if a.dtype.kind in "fc" else np.dtype(float)
    x = linalg.square(linalg.matrices(a, np.result_type(dtype, float)))
    halvings = _halvings(new_array(x))
    small = new_array(x) * 2.0**-halvings
    powers = [new_array(stacks.identity(x.type)), small @ small]
    powers += [powers[1] @ powers[1], powers[1] @ powers[1] @ powers[1]]

    def in_squares(coefficients: list[float]) -> Any:
        low, high = (sum(map(operator.mul, *pair)) for pair in ((coefficients, powers), (coefficients[4:], powers[1:])))
        return low + powers[3] @ high

    even, odd = in_squares(_PADE[::2]), small @ in_squares(_PADE[1::2])
    start = build.emit(ops.SOLVE, value_of(even - odd), value_of(even + odd))
    return array_or_scalar(build.convert(_squared_back(start, small, halvings), np.result_type(dtype, np.float32)))


def _root(a: Data) -> Data:
    with warnings.catch_warnings(action="ignore"):
        root: Data = scipy.linalg.sqrtm(a)
    if root.dtype.kind != a.dtype.kind:
        raise Refusal("the square root of this real matrix is complex; pass scipy.linalg.sqrtm a complex matrix")
    return root


_ROOT = Routine("scipy.linalg.sqrtm", _root, lambda root, a, tangent: SYLVESTER(root, root, tangent), Effect.CHECK)


@implements(scipy.linalg.sqrtm)
def _sqrtm(A: Any) -> Any:
    x = linalg.square(linalg.matrices(A, np.result_type(np.result_type(as_array(A).dtype, 1.0), np.float32)))
    require_single("sqrtm", x)
    return new_array(_ROOT(x))
