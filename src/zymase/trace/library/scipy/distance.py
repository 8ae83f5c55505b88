"""`scipy.spatial.distance`: the distances between many points. Where one is zero, so is its derivative."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.spatial.distance

from zymase.ir import build
from zymase.ir.core import INDEX
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import xp
from zymase.trace.operands import (
    as_array,
    dtype_of,
    value_of,
    with_shape,
)
from zymase.trace.table import dispatch, implements, run
from zymase.trace.values import new_array, packed_array


def _length(x: Any, order: Any = 2) -> Any:
    return np.linalg.vector_norm(x, axis=-1, ord=order)


def _cosine(u: Any, v: Any) -> Any:
    cosine = (u * v).sum(-1) / (_length(u) * _length(v))
    return 1 - xp.where(abs(cosine) > 1, xp.sign(cosine), cosine)


def _chebyshev(u: Any, v: Any) -> Any:
    return xp.where(xp.isnan(u - v), 0, abs(u - v)).max(-1, initial=0)


def _minkowski(u: Any, v: Any, p: Any = 2) -> Any:
    if (order := float(p)) == 0:
        refuse("the metric minkowski has no meaning for p=0")
    return _chebyshev(u, v) if order == np.inf else _length(u - v, order)


def _mahalanobis(u: Any, v: Any, *, VI: Any) -> Any:
    square = (((u - v) @ as_array(VI, u.dtype)) * (u - v)).sum(-1)
    return xp.where(square == 0, 0, xp.sqrt(square))


# Each takes points along the last axis, and the keywords that SciPy has for it.
_METRICS: dict[str, Callable[..., Any]] = {
    "euclidean": lambda u, v: _length(u - v),
    "sqeuclidean": lambda u, v: xp.square(u - v).sum(-1),
    "cityblock": lambda u, v: _length(u - v, 1),
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": lambda u, v: _cosine(u - u.mean(-1, keepdims=True), v - v.mean(-1, keepdims=True)),
    "seuclidean": lambda u, v, *, V: _length((u - v) / xp.sqrt(as_array(V, u.dtype))),
    "mahalanobis": _mahalanobis,
}


def _points(x: Any) -> Any:
    if as_array(x).ndim != 2:
        raise ValueError("the points must be the rows of a 2-dimensional array")
    if dtype_of(x).kind == "c":
        refuse("distances are supported between real points only")
    return as_array(x, np.dtype(float))


def _distances(u: Any, v: Any, metric: Any, options: dict[str, Any]) -> Any:
    if not isinstance(metric, str) or metric not in _METRICS:
        refuse(f"the supported metrics are {', '.join(_METRICS)}")
    return packed_array(value_of(run(f"the metric {metric}", _METRICS[metric], (u, v), options)))


@implements(scipy.spatial.distance.cdist)
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **kwargs: Any) -> Any:
    a, b = _points(XA), _points(XB)
    b = new_array(with_shape(b.read(), (b.extents[0], a.extents[1]), "XA and XB must have the same number of columns"))
    return _distances(a[:, None], b, metric, kwargs)


def _pairs(count: Any) -> tuple[Any, Any]:
    """Return what `np.triu_indices(count, 1)` does, by a formula, so that no table of that size is stored."""
    from_end = xp.arange(count * (count - 1) // 2)[::-1]
    rows_from_end = ((xp.sqrt(8 * from_end + 1) - 1) / 2).astype(INDEX)
    return count - 2 - rows_from_end, count - 1 - from_end + rows_from_end * (rows_from_end + 1) // 2


@implements(scipy.spatial.distance.pdist)
def _pdist(X: Any, metric: Any = "euclidean", **kwargs: Any) -> Any:
    points = _points(X)
    u, v = (new_array(build.gather(points.read(), [k.read()])) for k in _pairs(points.shape[0]))
    return _distances(u, v, metric, kwargs)


@implements(scipy.spatial.distance.squareform)
def _squareform(X: Any, force: str = "no", checks: Any = True) -> Any:
    x: Any = xp.atleast_1d(X)
    if x.ndim not in {"tomatrix": [1], "tovector": [2]}.get(force.lower(), [1, 2]):
        raise ValueError(f"squareform with force={force!r} cannot take an array of {x.ndim} dimensions")
    if x.ndim == 2:
        x = new_array(with_shape(x.read(), x.extents[:1] * 2, "The matrix argument must be square."))
        if checks:
            require(value_of((x == x.T).all() & ~x.diagonal().any()), ValueError, "this is not a distance matrix")
        return x[_pairs(x.shape[0])]
    count = (1 + dispatch(math.isqrt, 1 + 8 * x.shape[0])) // 2
    require(value_of(count * (count - 1) == 2 * x.shape[0]), ValueError, "Incompatible vector size")
    rows, columns = xp.indices((count, count), sparse=True)
    low, high = xp.minimum(rows, columns), xp.maximum(rows, columns)
    places = xp.where(low == high, 0, low * (2 * count - low - 3) // 2 + high)
    return packed_array(build.gather(xp.pad(x, (1, 0)).read(), [places.read()]))
