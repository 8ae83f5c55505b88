"""Stand-ins for the compiled kernels that evaluate the interpolants of `scipy.interpolate`.

The classes themselves are Python code, which is interpreted like the user's.
"""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

import numpy as np
from scipy.interpolate import _dierckx, _interpnd, _ppoly, _rgi, _rgi_cython

from zymase.trace.context import Refusal, require
from zymase.trace.library.composing import xp
from zymase.trace.operands import as_array, value_of
from zymase.trace.table import implements, refused
from zymase.trace.values import Array, packed_array


def _interval(knots: Any, x: Any, first: Any, last: Any) -> Any:
    """Find the interval of rising knots that holds each point. The `first` and the `last` reach outwards."""
    return xp.clip(xp.searchsorted(knots, x, "right") - 1, first, last)


@implements(_ppoly.evaluate)
def _piecewise_polynomial(c: Any, knots: Any, x: Any, order: Any, extrapolate: Any, out: Array) -> None:
    order = operator.index(order)
    if order < 0:
        raise ValueError("Order of derivative cannot be negative")
    direction = xp.where(knots[-1] < knots[0], -1, 1)
    piece = _interval(direction * knots, direction * x, 0, knots.shape[0] - 2)
    offset, total = (x - knots[piece])[:, None], 0
    for power, row in zip(range(len(c) - 1, order - 1, -1), c, strict=False):
        term = math.perm(power, order) * row[piece]
        total = total * offset + term if power < len(c) - 1 else term
    is_defined = x == x if extrapolate else (direction * (x - knots[0]) >= 0) & (direction * (x - knots[-1]) <= 0)
    out[...] = xp.where(is_defined[:, None], total, np.nan)


@implements(_dierckx.evaluate_spline)
def _basis_spline(knots: Any, c: Any, degree: Any, x: Any, order: Any, extrapolate: Any) -> Any:
    """Evaluate by de Boor's scheme, whose first steps take differences if a derivative is wanted."""
    degree, order = operator.index(degree), operator.index(order)
    if order < 0:
        raise ValueError("Order of derivative cannot be negative")
    count = knots.shape[0] - degree - 1
    piece, at = _interval(knots, x, degree, count - 1), x[:, None]
    near = {k: knots[piece + k][:, None] for k in range(1 - degree, degree + 1)}
    points = [c[piece + k] for k in range(-degree, 1)]
    for left in range(degree, 0, -1):
        spans = [(near[k + 1 - left], near[k + 1]) for k in range(left)]
        points = [
            (left * (b - a) if degree - left < order else (high - at) * a + (at - low) * b)
            / xp.where(high > low, high - low, np.inf)
            for (a, b), (low, high) in zip(itertools.pairwise(points), spans, strict=True)
        ]
    is_defined = x == x if extrapolate else (x >= knots[degree]) & (x <= knots[count])
    return packed_array(xp.where(is_defined[:, None], points[0] * (order <= degree), np.nan).read())


refused(_dierckx._coloc, reason="a B-spline cannot be fitted in compiled code; fit it beforehand, or use CubicSpline")


@implements(_rgi._check_points)
def _rising_grid(points: Any) -> tuple[Any, ...]:
    """SciPy also lists the axes whose points fall, which only the data could tell."""
    grid = tuple(as_array(knots, np.dtype(float)) for knots in points)
    for knots in grid:
        is_rising = (knots[1:] > knots[:-1]).all()
        require(
            value_of(is_rising | (knots[1:] < knots[:-1]).all()), ValueError, "the points must strictly rise or fall"
        )
        require(value_of(is_rising), Refusal, "a grid that is made in compiled code must rise; flip it and its values")
    return grid, ()


@implements(_interpnd._ndim_coords_from_arrays)
def _coordinates(points: Any, ndim: Any = None) -> Any:
    """Read points that come as an array, or as a tuple with an array for each coordinate."""
    points = points[0] if isinstance(points, tuple) and len(points) == 1 else points
    if isinstance(points, tuple):
        return xp.stack(xp.broadcast_arrays(*points), -1, dtype=float)
    return as_array(points).reshape(-1, ndim or 1) if as_array(points).ndim == 1 else as_array(points)


@implements(_rgi_cython.find_indices)
def _cells(grid: Any, points: Any) -> tuple[Any, Any]:
    """Return the cell of each point along each axis, and how far into it the point lies."""
    cells, shares = [], []
    for knots, x in zip(grid, points, strict=True):
        cell = xp.full(x.shape, -1) if knots.extents == (1,) else _interval(knots, x, 0, knots.shape[0] - 2)
        share = xp.zeros(x.shape) if knots.extents == (1,) else (x - knots[cell]) / (knots[cell + 1] - knots[cell])
        cells.append(cell)
        shares.append(xp.where(x == x, share, np.nan))
    return xp.stack(cells), xp.stack(shares)


@implements(_rgi_cython.evaluate_linear_2d)
def _bilinear(values: Any, cells: Any, shares: Any, grid: Any, out: Array) -> Array:
    rows, columns = ([(cell, 1 - share), (cell + 1, share)] for cell, share in zip(cells, shares, strict=True))
    out[...] = sum(values[i, j] * (a * b) for (i, a), (j, b) in itertools.product(rows, columns))
    return out
