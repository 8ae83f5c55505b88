"""Correlation and convolution.

SciPy builds its other linear filters from these, in Python code that is interpreted like the user's.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.ndimage

from zymase.ir import ops
from zymase.ir.core import BOOL, INDEX
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library.composing import frozen, xp
from zymase.trace.library.convolution import valid_correlation
from zymase.trace.operands import (
    as_array,
    axis_from,
    checked_dtype,
    is_single,
    result_dtype,
    value_of,
    with_shape,
)
from zymase.trace.table import implements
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


def as_output(result: Any, image: Array, output: Any, *, is_exact: Any) -> Any:
    """`output` is an array to fill, a dtype, or None for the image's own."""
    dtype = image.dtype if output is None else output.dtype if isinstance(output, Array) else checked_dtype(output)
    if dtype == np.float16 or image.dtype == np.float16:
        raise RuntimeError("data type not supported")
    if dtype.kind in "biu":
        reason = "scipy.ndimage would cut this result to integers, where rounding decides; cast the image to float"
        require(value_of(dtype != BOOL and is_exact), Refusal, reason)
    if dtype.kind in "iu":
        # Only types of under 32 bits wrap around in the same way on every processor.
        fits = abs(result) <= min(max(np.iinfo(dtype).max, 2**31 - 1), 2**53)
        require(
            value_of(fits), Refusal, f"this result of scipy.ndimage is too large for {dtype}; cast the image to float"
        )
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


def are_whole(*operands: Any) -> Any:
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
    return as_output(result, image, output, is_exact=are_whole(image, given, cval))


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
    return as_output(result, image, output, is_exact=are_whole(image, given, cval))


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
