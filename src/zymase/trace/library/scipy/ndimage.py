"""The linear filters and the interpolation of `scipy.ndimage`.

SciPy builds its other linear filters from these, in Python code that is interpreted like the user's.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.linalg
import scipy.ndimage

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library.composing import frozen, xp
from zymase.trace.library.convolution import valid_correlation
from zymase.trace.library.padding import mirrored_places
from zymase.trace.operands import (
    as_array,
    axis_from,
    checked_dtype,
    is_single,
    result_dtype,
    value_of,
    with_shape,
)
from zymase.trace.table import dispatch, implements
from zymase.trace.values import Array, new_array, packed_array

_DOUBLE = np.dtype(float)

# What `np.pad` calls each way to extend an array.
_PAD_MODES = {
    **dict.fromkeys(("reflect", "grid-mirror"), "symmetric"),
    **dict.fromkeys(("constant", "grid-constant"), "constant"),
    **dict.fromkeys(("wrap", "grid-wrap"), "wrap"),
    "nearest": "edge",
    "mirror": "reflect",
}


def _output(result: Any, image: Array, output: Any, *, is_exact: Any) -> Any:
    """`output` is an array to fill, a dtype, or None for the image's own."""
    dtype = image.dtype if output is None else output.dtype if isinstance(output, Array) else checked_dtype(output)
    if dtype == np.float16 or image.dtype == np.float16:
        raise RuntimeError("data type not supported")
    if dtype.kind in "biu":
        reason = "scipy.ndimage would cut this result to integers, where rounding decides; cast the image to float"
        require(value_of(dtype != BOOL and is_exact), Refusal, reason)
    if result.dtype.kind == "c" and dtype.kind != "c":
        if output is not None:
            refuse("a complex result needs a complex output=")
        dtype = np.result_type(dtype, np.complex64)
    value = value_of(result.astype(INDEX) if dtype.kind in "iu" else result, dtype)
    if not isinstance(output, Array):
        return packed_array(value)
    output.write(with_shape(value, output.extents, "output shape not correct", RuntimeError))
    return output


def _correlated(
    image: Array, kernel: Any, origins: Sequence[Any], mode: Any, cval: Any, multiply: ops.Elementwise
) -> Any:
    """Correlate in double precision, with a kernel of the image's rank."""
    if not isinstance(mode, str) or mode not in _PAD_MODES:
        raise RuntimeError("boundary mode not supported")
    widths = [(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in zip(kernel.shape, origins, strict=True)]
    require(value_of(kernel.size > 0), RuntimeError, "no filter weights given")
    require(value_of(xp.min(widths) >= 0), ValueError, "Invalid origin; it must lie within the weights")
    dtype, fill = result_dtype(image, kernel, _DOUBLE.type(0)), {"constant_values": cval}
    if 0 in image.extents:
        return as_array(image, dtype)
    padded = xp.pad(as_array(image, dtype), widths, _PAD_MODES[mode], **(fill if "constant" in mode else {}))
    result = valid_correlation(padded.read(), value_of(kernel, dtype), multiply)
    return new_array(with_shape(result, image.extents))


def _oriented(weights: Any, origins: Sequence[Any], *, convolving: bool) -> tuple[Any, Sequence[Any]]:
    """Return the kernel and the origins of the correlation that does the job."""
    if not convolving:
        return weights.conj(), origins
    return xp.flip(weights), [n % 2 - 1 - origin for n, origin in zip(weights.shape, origins, strict=True)]


def _are_whole(*operands: Any) -> Any:
    return xp.all([(x == xp.rint(x)).all() if x.dtype.kind in "fc" else True for x in map(as_array, operands)])


def _filter(
    convolving: bool,
    input: Any,
    weights: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    image, given = as_array(input), as_array(weights)
    origins: Sequence[Any] = [origin] * image.ndim if is_single(origin) else list(origin)
    if given.ndim != image.ndim or len(origins) != image.ndim:
        raise RuntimeError("the weights and the origin must have an entry for each axis of the input")
    kernel, origins = _oriented(as_array(given, result_dtype(given, _DOUBLE.type(0))), origins, convolving=convolving)
    # SciPy skips the weights that are nearly zero, and so any NaN beneath them. They still have a derivative.
    kernel = xp.where(
        abs(kernel) > np.finfo(float).eps, kernel, xp.nan_to_num(kernel - new_array(frozen(kernel.read())))
    )
    result = _correlated(image, kernel, origins, mode, cval, ops.SCALE)
    return _output(result, image, output, is_exact=_are_whole(image, given, cval))


def _filter_along(
    convolving: bool,
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    image, given = as_array(input), as_array(weights)
    if given.ndim != 1:
        raise RuntimeError("no filter weights given")
    axis, (kernel, (origin,)) = axis_from(axis, image.ndim), _oriented(given, [origin], convolving=convolving)
    kernel = kernel.arranged([0 if k == axis else None for k in range(image.ndim)])
    result = _correlated(image, kernel, [origin if k == axis else 0 for k in range(image.ndim)], mode, cval, ops.MUL)
    return _output(result, image, output, is_exact=_are_whole(image, given, cval))


implements(scipy.ndimage.correlate)(functools.partial(_filter, False))
implements(scipy.ndimage.convolve)(functools.partial(_filter, True))
implements(scipy.ndimage.correlate1d)(functools.partial(_filter_along, False))
implements(scipy.ndimage.convolve1d)(functools.partial(_filter_along, True))


@implements(scipy.ndimage.uniform_filter1d)
def _uniform_filter(
    input: Any, size: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    reason = "what scipy.ndimage.uniform_filter makes of a NaN or an infinity is an accident; use correlate"
    require(value_of(xp.isfinite(input)), Refusal, reason)
    return _filter_along(False, input, xp.ones(size) / size, axis, output, mode, cval, origin)


# Interpolation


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
    image, points, order = as_array(input), as_array(coordinates, _DOUBLE), operator.index(order)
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
    return _output(result, image, output, is_exact=order == 0 and _are_whole(image, cval))
