"""Reading an image between its pixels."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.ndimage

from zymase.ir import build
from zymase.ir.core import INDEX
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library.composing import xp
from zymase.trace.library.padding import mirrored_places
from zymase.trace.library.scipy.ndimage.filters import are_whole, as_output
from zymase.trace.operands import (
    as_array,
    result_dtype,
    value_of,
)
from zymase.trace.table import dispatch, implements, like
from zymase.trace.values import Array, new_array

# Where each mode finds the samples that lie beyond the ends.
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "constant": mirrored_places,
    "nearest": lambda k, size: xp.clip(k, 0, size - 1),
    "mirror": mirrored_places,
    "reflect": functools.partial(mirrored_places, skipped=0),
    "grid-wrap": operator.mod,
}
_MODES_OF_ORDER = {0: ("constant", "nearest"), 1: tuple(_FOLDS), 3: ("constant", "mirror")}


def _spline_weights(order: int, x: Any) -> list[tuple[Any, Any]]:
    """List the samples that count at `x`, each with its weight."""
    whole = xp.floor(x + 0.5 if order == 0 else x)
    t, s = x - whole, 1 - (x - whole)
    cubic = (s * s * s / 6, (4 + t * t * (3 * t - 6)) / 6, (4 + s * s * (3 * s - 6)) / 6, t * t * t / 6)
    return [(whole.astype(INDEX) + k - order // 2, w) for k, w in enumerate({0: (1,), 1: (s, t), 3: cubic}[order])]


def _spline_coefficients(image: Any) -> Any:
    """Find the cubic spline that passes through the samples, with mirrored ends."""
    for axis in (axis for axis, size in enumerate(image.extents) if size != 1):
        rows = xp.moveaxis(image, axis, 0)
        bands = xp.ones((3, rows.shape[0])) * [[1], [4], [1]]
        bands[0, 1] = bands[2, -2] = 2
        solved = dispatch(
            scipy.linalg.solve_banded, (1, 1), bands / 6, rows.reshape(rows.shape[0], -1), check_finite=False
        )
        image = xp.moveaxis(solved.reshape(rows.shape), 0, axis)
    return image


@implements(scipy.ndimage.map_coordinates)
def _map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    image, points, order = as_array(input), as_array(coordinates, np.dtype(float)), operator.index(order)
    if mode not in _MODES_OF_ORDER.get(order, ()):
        refuse(f"map_coordinates is supported for these orders and modes: {_MODES_OF_ORDER}")
    if not image.ndim or points.ndim < 2 or points.extents[0] != image.ndim:
        raise RuntimeError("invalid shape for coordinate array")
    require(value_of(image.size > 0), Refusal, "map_coordinates needs an image that is not empty")
    samples = as_array(image, result_dtype(image, points))
    samples = _spline_coefficients(samples) if order > 1 and prefilter else samples
    taps = [
        [(value_of(_FOLDS[mode](k, size)), weight) for k, weight in _spline_weights(order, x)]
        for x, size in zip(points, image.shape, strict=True)
    ]
    corners = (zip(*corner, strict=True) for corner in itertools.product(*taps))
    result: Any = sum(math.prod(weights) * new_array(build.gather(samples.read(), at)) for at, weights in corners)
    for x, size in zip(points, image.shape, strict=True) if mode == "constant" else ():
        result = xp.where((x >= 0) & (x <= size - 1), result, cval)
    return as_output(result, image, output, is_exact=order == 0 and are_whole(image, cval))


def _shift(input: Any, shift: Any, *args: Any, **kwargs: Any) -> Any:
    places = xp.moveaxis(xp.indices(as_array(input).shape, float), 0, -1)
    return _map_coordinates(input, xp.moveaxis(places - shift, -1, 0), *args, **kwargs)


def _affine_transform(
    input: Any, matrix: Any, offset: Any = 0.0, output_shape: Any = None, output: Any = None, *args: Any, **kwargs: Any
) -> Any:
    image, matrix = as_array(input), as_array(matrix)
    if matrix.extents != (image.ndim, image.ndim):
        refuse("affine_transform is supported with a square matrix that has a row for each axis, and an offset")
    shape = (output if isinstance(output, Array) else image).shape if output_shape is None else output_shape
    # The terms are added in SciPy's order, as the last bit decides whether a point on the edge is inside.
    terms = (place[..., None] * column for place, column in zip(xp.indices(shape, float), matrix.T, strict=True))
    return _map_coordinates(image, xp.moveaxis(sum(terms, as_array(offset)), -1, 0), output, *args, **kwargs)


for _function, _implementation in ((scipy.ndimage.shift, _shift), (scipy.ndimage.affine_transform, _affine_transform)):
    implements(_function)(like(_function, _implementation))
