"""Norms of vectors and of matrices. Where a norm is zero, so is its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import ops
from zymase.trace.library.composing import xp
from zymase.trace.operands import as_array, axes_from
from zymase.trace.table import implements
from zymase.trace.values import Array, Traced


def _inexact(x: Any) -> Array:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else as_array(x, np.dtype(float))


def _root(total: Any, order: Any) -> Any:
    """Take a root, in such a way that its infinite slope at zero is never met."""
    root = np.sqrt(total) if order == 2 else total ** total.dtype.type(1 / order)
    return np.where(total == 0, 0, root)[()] if order > 0 else root


def _vector_norm(x: Array, order: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    over: dict[str, Any] = {"axis": axes, "keepdims": keepdims}
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    order = 2.0 if order is None else float(order)
    if order == 2:
        return _root(np.sum(x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x, **over), 2)
    if order == 0:
        return np.sum(x != 0, dtype=ops.real_dtype(x.dtype), **over)
    if abs(order) == np.inf:
        return np.max(abs(x), initial=0, **over) if order > 0 else np.min(abs(x), **over)
    return np.sum(abs(x), **over) if order == 1 else _root(np.sum(abs(x) ** order, **over), order)


def _matrix_norm(x: Any, order: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    if order is None or (isinstance(order, str) and order in ("fro", "f")):
        return _vector_norm(x, 2, axes, keepdims)
    order, x = float(order) if isinstance(order, Traced) else order, np.moveaxis(x, axes, (-2, -1))
    if order not in ("nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sizes = np.linalg.svdvals(x) if order in ("nuc", 2, -2) else np.sum(abs(x), axis=-2 if order in (1, -1) else -1)
    norm = sizes.sum(-1) if order == "nuc" else sizes.max(-1, initial=0) if order > 0 else sizes.min(-1)
    return np.expand_dims(norm, axes) if keepdims else norm


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if isinstance(axis, list):
        raise TypeError("'axis' must be None, an integer or a tuple of integers")
    x = _inexact(x)
    axes = axes_from(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return _matrix_norm(x, ord, axes, keepdims)


@implements(np.linalg.vector_norm)
def _any_vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = _inexact(x)
    return _vector_norm(x, ord, axes_from(axis, x.ndim), keepdims)


implements(np.linalg.matrix_norm)(lambda x, /, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))


def _cond_takes_nan() -> bool:
    """Some versions of NumPy raise where the singular values of a matrix with NaN are needed."""
    try:
        np.linalg.cond(np.full((1, 1), np.nan))
    except np.linalg.LinAlgError:
        return False
    return True


@implements(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    x = _inexact(x)
    if x.ndim > 1 and 0 in x.extents[-2:]:
        raise np.linalg.LinAlgError("cond is not defined on empty arrays")
    has_nan, identity = np.isnan(x).any(axis=(-2, -1)), xp.eye(*x.shape[-2:], dtype=x.dtype)
    if p is None or p in (2, -2, "nuc"):
        # The SVD would raise. A matrix of zeros gives NaN in its place.
        unfit = ~np.isfinite(x).all(axis=(-2, -1)) & (_cond_takes_nan() | ~has_nan)
        x = np.where(as_array(unfit)[..., None, None], 0, x)
    if p is None or p in (2, -2):
        s = np.linalg.svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        singular = np.linalg.slogdet(x).sign == 0
        inverse = np.linalg.inv(np.where(as_array(singular)[..., None, None], identity, x))
        ratio = np.where(singular, np.nan, norm(x, p, (-2, -1)) * norm(inverse, p, (-2, -1)))
    return np.where(has_nan, np.nan, np.where(np.isnan(ratio), np.inf, ratio))[()]
